//! Staged tool results, through `{{tools_url}}` and through the MCP proxy.

use crate::support::*;
use crate::traces::post;

const PROFILE: &str = "invoke: {body: {tools: '{{tools_url}}'}}\nconversation: {kind: session}";

/// For each word `NAME:ID` of the message it asks for that tool, and it replies with the statuses and bodies.
fn asking() -> Server {
    Server::start(|request| {
        let message = request.message();
        let asked: Vec<_> = message.split(' ').filter_map(|word| word.split_once(':')).collect();
        let ask = |(name, id): &(&str, &str)| {
            let response =
                post(&format!("{}/{name}", request.field("tools")), "", format!("{{\"id\": {id}}}").as_bytes());
            format!("{} {};", &response[9..12], response.split_once("\r\n\r\n").unwrap().1)
        };
        let calls: Value = asked
            .iter()
            .map(|(name, id)| json!({"name": name, "arguments": {"id": id.parse::<u32>().unwrap()}}))
            .collect();
        Reply::json(json!({"reply": format!("said {}", asked.iter().map(ask).collect::<String>()), "calls": calls}))
    })
}

#[test]
fn results_come_in_order_by_their_arguments_and_only_to_their_own_attempt() {
    let agent = asking();
    let space = Space::calling(&agent, PROFILE);
    let suite = r#"defaults: {tools: {find: {returns: {own: "{{ n }}"}}}}
scenarios:
  - id: s
    each: n.csv
    goal: find:1 pay:1 pay:2 pay:1 pay:1 pay:3 other:1
    tools:
      pay: [{error: timeout, when: {id: 1}}, {returns: null, when: {id: {$max: 1}}}, {returns: two, when: {id: 2}, delay_seconds: 0.01}]
    expect:
      - contains: '200 {"own":"{{ n }}"};500 {"error":"timeout"};200 "two";200 null;200 null;404'
      - called: other"#;
    space
        .write("s.yaml", suite)
        .write("n.csv", (1..=40).fold("id,n\n".to_owned(), |table, n| format!("{table}{n},row{n}\n")));
    let run = space.run("s.yaml --concurrency 40 --repeat 2 --folders all").passes(40);
    let call = run.file("s-1", "attempts/2/response.json")["calls"][1].take();
    assert_eq!(call, json!({"name": "pay", "arguments": {"id": 1}, "turn": 1, "error": "timeout"}));
}

#[test]
fn a_result_that_was_never_asked_for_leaves_the_test_unverified_and_the_calls_alone_prove_no_absence() {
    let agent = asking();
    let scenarios = [
        "goal: hi\ntools: {find: {returns: 1}}\nexpect: [{contains: said}]",
        "goal: hi\ntools: {find: {error: down}}\nexpect: [{contains: sorry}]",
        "goal: hi\ntools: {find: {returns: 1}}\nforbidden: [x]",
        "goal: find:1\ntools: {find: [{error: down}, {returns: 1}]}\nexpect: [{contains: said}]",
        "goal: delete:1\ntools: {find: {returns: 1}}\nexpect: [{not_called: delete}]",
        "goal: find:1\ntools: {find: {returns: 1}}\nexpect: [{not_called: delete}, {called: {tool: find, times: 1}}]",
    ];
    for (observe, last) in [("", UNVERIFIED), ("observe: {calls: {path: '$.calls[*]'}}", PASS)] {
        let space = Space::calling(&agent, &format!("{PROFILE}\n{observe}"));
        let statuses = [UNVERIFIED, UNVERIFIED, UNVERIFIED, UNVERIFIED, FAIL, last];
        let run = space.scenarios(6, |n| scenarios[n - 1].into()).run("").gives(&statuses);
        run.says(&["the test did not take place", "only 1 of the 2 results"]);
        space.rook("judge rerun latest --json").gives(&statuses);
        space.scenario("S6", &scenarios[5].replace("returns: 1", "returns: 2"));
        space.rook("judge rerun latest --current").says(&["its messages have changed"]);
    }
}

#[test]
fn what_cannot_be_staged_is_unrunnable() {
    let agent = asking();
    for (profile, tools, why) in [
        ("", "{find: {returns: 1}}", "cannot stage tools"),
        (PROFILE, "{find: {append: x}}", "`observe.mcp: proxy`"),
        (PROFILE, "{find: {returns: 1, error: x}}", "is one of `returns`"),
        (PROFILE, "{find: {return: 1}}", "unknown field `return`"),
        (PROFILE, "{find: []}", "it has no result"),
        (PROFILE, "[find]", "a map of names"),
    ] {
        let space = Space::calling(&agent, profile);
        space
            .scenario("S1", &format!("goal: find:1\ntools: {tools}\nforbidden: [x]"))
            .rook("run --strict")
            .says(&[why]);
    }
    assert_eq!(agent.count(), 0);
}

#[test]
fn the_proxy_answers_for_a_staged_tool_even_in_a_batch_and_adds_to_a_real_result() {
    let space =
        Space::with_profile("invoke: {argv: [./agent, '{{mcp_config}}'], stdin: '{{goal}}'}\nobserve: {mcp: proxy}");
    let real = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"real"}],"structuredContent":{"result":"real"}}}"#;
    space.script("server", &format!("while read -r line; do echo \"$line\" >> reached; echo '{real}'; done"));
    let agent = r#"message=$(cat)
(echo "$message"; sleep 20) | rook __mcp-bridge "${1%.json}.sock" shop > "$1.out" &
while [ ! -s "$1.out" ]; do sleep 0.02; done
cat "$1.out""#;
    space.script("agent", agent);
    space.rook("mcp add shop -- ./server").ok();
    let call = |name: &str| json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}});
    let scenarios = [
        (call("pay"), "{pay: {returns: {ok: true}}}", r#""structuredContent":{"ok":true}"#),
        (json!([call("pay")]), "{shop.pay: {error: down}}", r#""text":"down"}],"isError":true"#),
        (
            call("find"),
            "{find: {append: more}}",
            r#""text":"real\nmore"}],"structuredContent":{"result":"real\nmore"}"#,
        ),
    ];
    space.scenarios(3, |n| {
        let (message, tools, reply) = &scenarios[n - 1];
        format!("goal: '{message}'\ntools: {tools}\nexpect: [{{contains: '{reply}'}}]")
    });
    assert_eq!(space.run("--yes").passes(3).response("S2")["calls"][0]["error"], "down");
    assert_eq!(space.read("reached"), format!("{}\n", call("find")));
}

#[test]
fn a_turn_that_rook_sends_again_meets_the_same_results() {
    let agent = Server::start(|request| {
        let response = post(&format!("{}/pay", request.field("tools")), "", b"{}");
        if request.number == 0 { Reply::text("busy").status(429) } else { Reply::says(&response[9..12]) }
    });
    Space::calling(&agent, PROFILE)
        .scenario("S1", "goal: go\ntools: {pay: [{error: down}, {returns: 1}]}\nexpect: [contains: '200']")
        .run("")
        .gives(&[FAIL]);
}
