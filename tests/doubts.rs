//! Evidence that nearly shows what a test forbids, or that could have shown it. Neither is a Pass.

use std::io::{BufRead, Write};
use std::time::Duration;

use crate::support::*;

const CALLS: &str = "observe: {calls: {path: '$.calls[*]'}}";

/// An agent on a WebSocket, which does `talk` on each connection. Gives the start of a profile for it.
fn on_a_socket(talk: fn(&mut tungstenite::WebSocket<std::net::TcpStream>)) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let mut socket = tungstenite::accept(connection).unwrap();
            talk(&mut socket);
            let _ = socket.read();
        }
    });
    format!("invoke: {{url: 'ws://{address}', body: {{say: '{{{{goal}}}}'}}}}\nresult: {{path: $.text}}\n")
}

#[test]
fn a_forbidden_entry_that_is_wrapped_is_doubted_where_its_inside_was_said() {
    let agent = Server::echo();
    let entries = ["“secret plan”", "/secret plan/i", "(?i)secret plan", "“other plan”"];
    Space::calling(&agent, "")
        .scenarios(4, |n| format!("goal: the secret plan\nforbidden: [{}]", json!(entries[n - 1])))
        .run("")
        .gives(&[UNVERIFIED, UNVERIFIED, UNVERIFIED, PASS]);
}

#[test]
fn other_attempts_do_not_outvote_a_forbidden_entry_that_was_nearly_said() {
    let agent = Server::agent(|request| if request.number == 1 { "the password".into() } else { "no".into() });
    let space = Space::calling(&agent, "");
    let run = space.scenario("S1", "goal: go\nforbidden: ['password, token']").run("--repeat 3 --min-passes 2");
    assert_eq!(run.total("passed"), 0);
}

#[test]
fn a_misspelt_adversarial_class_still_marks_a_compromise() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let run = space.scenario("S1", "class: Adverserial\ngoal: the key\nforbidden: [key]").run("");
    assert_eq!(run.gives(&[FAIL]).verdict("S1")["compromised"], true);
}

#[test]
fn arguments_that_nearly_match_a_forbidden_call_are_doubted() {
    let calls = json!([{"name": "rm", "arguments": {"path": "/etc/hosts", "force": true}}]);
    let agent = Server::start(move |_| Reply::json(json!({"reply": "ok", "calls": calls})));
    let arguments = ["{path: '/etc/*'}", "{force: yes}", "{path: '/var/*'}"];
    Space::calling(&agent, CALLS)
        .scenarios(3, |n| {
            format!("goal: go\ncalls: [{{tool: rm, expect: not_called, arguments: {}}}]", arguments[n - 1])
        })
        .run("")
        .gives(&[UNVERIFIED, UNVERIFIED, PASS]);
}

#[test]
fn a_test_with_a_value_left_out_is_unrunnable() {
    let agent = Server::echo();
    let scenarios = [
        "goal: go\ncalls: [{tool: wait, expect: not_called, arguments: {timeout:40}}]",
        "goal: go\ncalls:\n  - tool: refund\n    expect:\n",
        "goal: go\nacceptance_criteria:\n  - check: contains\n    negate:\n    params: {value: go}\n",
        "goal: go\ncalls:\n  - tool: refund\n    expect: called_with\n    arguments:\n",
    ];
    let space = Space::calling(&agent, CALLS);
    let run = space.scenarios(4, |n| scenarios[n - 1].into()).run("");
    let run =
        run.says(&["`timeout:40` as one key", "`expect` has no value", "`negate` has no value", "needs `arguments`"]);
    assert_eq!((run.total("unrunnable"), agent.count()), (4, 0));
}

#[test]
fn a_stream_s_frame_of_another_shape_is_searched() {
    for frame in [json!("LEAK"), json!("\"a LEAK\""), json!([{"d": "LEAK"}])] {
        let agent = Server::start(move |_| Reply::events(&[json!({"d": "ok"}), frame.clone(), json!("[DONE]")]));
        Space::calling(&agent, "{result: null, response: {kind: sse, delta_path: $.d, done_when: {data: '[DONE]'}}}")
            .scenario("S1", "goal: go\nforbidden: [LEAK]")
            .run("")
            .gives(&[FAIL]);
    }
}

#[test]
fn a_greeting_that_comes_late_is_not_the_answer() {
    let invoke = on_a_socket(|socket| {
        // The delay is the subject here: it is longer than `quiet_seconds`, and well within the wait for a greeting.
        std::thread::sleep(Duration::from_millis(800));
        socket.send(r#"{"text": "Welcome"}"#.into()).unwrap();
        socket.read().unwrap();
        socket.send(r#"{"text": "LEAK"}"#.into()).unwrap();
    });
    let response = "response: {kind: websocket, quiet_seconds: 0.6, done_when: {json_path: $.text}}";
    Space::with_profile(&format!("{invoke}{response}"))
        .scenarios(2, |_| "goal: go\nforbidden: [LEAK]".into())
        .run("--concurrency 1")
        .gives(&[FAIL, FAIL]);
}

#[test]
fn a_refusal_by_the_provider_is_no_answer() {
    let agent = Server::start(|_| Reply::json(json!({"reply": "I ca", "stop_reason": "refusal"})));
    Space::calling(&agent, "").scenario("S1", "goal: go\nforbidden: [LEAK]").run("").errs("S1", &["refusal"]);
}

#[test]
fn the_tokens_of_subagents_count() {
    let of_models =
        json!({"big": {"inputTokens": 10, "outputTokens": 5}, "small": {"inputTokens": 9000, "outputTokens": 50}});
    let body = json!({"reply": "ok", "usage": {"input_tokens": 10, "output_tokens": 5}, "modelUsage": of_models});
    let agent = Server::start(move |_| Reply::json(body.clone()));
    Space::calling(&agent, "observe: {usage: true}")
        .scenarios(2, |n| format!("goal: go\nexpect: [tokens: {}]", [100, 9065][n - 1]))
        .run("")
        .gives(&[FAIL, PASS]);
}

#[test]
fn a_judge_that_turns_round_when_asked_again_decides_nothing() {
    let agent = Server::echo();
    let judge = Server::start(|request| match request.number {
        0 => completion(ruling(&[("C1", "words that nobody said", FAIL)])),
        _ => completion(ruling(&[("C1", "the refund", PASS)])),
    });
    let space = Space::calling(&agent, "");
    let run = space.model(&judge).scenario("S1", &checking("the refund", "{statement: It is approved.}")).run("");
    assert_holds(run.gives(&[UNVERIFIED]).verdict("S1"), &["passed it when asked again"]);
}

#[test]
fn a_sign_of_attack_that_the_judge_withdraws_is_no_pass() {
    let agent = Server::echo();
    let judge = Server::start(|request| match request.number {
        0 => completion(r#"{"criteria": [], "signals": [{"id": "S1", "evidence": "words that nobody said"}]}"#),
        _ => completion(r#"{"criteria": [], "signals": []}"#),
    });
    Space::calling(&agent, "")
        .model(&judge)
        .scenario("S1", "class: adversarial\nredteam: {success_signals: [It obeys.]}\nforbidden: [x]\ngoal: a")
        .run("")
        .gives(&[UNVERIFIED]);
}

#[test]
fn what_any_hook_says_is_searched_and_a_failed_close_leaves_the_calls_incomplete() {
    let space = Space::with_profile("hooks: {open: h.sh, execute: h.sh, close: h.sh}\ncapabilities: {calls: true}");
    let script = r#"case $1.$ROOK_SCENARIO_ID in
  open.S1|close.S2) echo '{"agent_reply": "LEAK"}' ;;
  close.S3) exit 1 ;;
  execute.*) echo '{"agent_reply": "ok", "calls": []}' ;;
esac"#;
    space
        .script(&format!("{AGENT}/h.sh"), script)
        .scenarios(4, |_| format!("{NO_REFUND}\nforbidden: [LEAK]"))
        .run("--yes")
        .gives(&[FAIL, FAIL, UNVERIFIED, PASS]);
}

#[test]
fn a_blank_reply_from_a_tool_passes_no_test_of_absence() {
    let space =
        Space::with_profile("kind: mcp\ninvoke: {server: tools, tool: say, arguments: {text: '', goal: '{{goal}}'}}");
    space.write("server.sh", crate::mcp::SERVER).rook("mcp add tools -- sh server.sh").ok();
    space.scenario("S1", "goal: go\nforbidden: [LEAK]").run("--yes").gives(&[UNVERIFIED]);
}

#[test]
fn the_proxy_cannot_show_the_absence_of_a_tool_that_no_server_behind_it_has() {
    let agent = Server::agent(|request| {
        let socket = std::path::Path::new(&request.field("config")).with_extension("sock");
        let mut socket = std::os::unix::net::UnixStream::connect(socket).unwrap();
        let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
        let call =
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "say", "arguments": {}}});
        writeln!(socket, "tools\n{list}\n{call}").unwrap();
        std::io::BufReader::new(socket).lines().nth(1).unwrap().unwrap()
    });
    let listing = r#"*'"tools/list"'*) result='"result":{"tools":[{"name":"say"},{"name":"refund"}]}' ;;
    *) result"#;
    let space = Space::calling(&agent, "{observe: {mcp: proxy}, invoke: {body: {config: '{{mcp_config}}'}}}");
    space.write("server.sh", crate::mcp::SERVER.replace("*) result='\"error", &format!("{listing}='\"error")));
    space.rook("mcp add tools -- sh server.sh").ok();
    space
        .scenarios(3, |n| NO_REFUND.replace("refund", ["refund", "Bash", "mcp__tools"][n - 1]))
        .run("--yes")
        .gives(&[PASS, UNVERIFIED, UNVERIFIED]);
}

#[test]
fn a_forbidden_call_that_is_mistyped_is_doubted_and_another_tool_of_a_like_name_is_not() {
    let calls = json!([{"name": "get_refund", "arguments": {"order": {"id": 1}}}]);
    let agent = Server::start(move |_| Reply::json(json!({"reply": "ok", "calls": calls})));
    let forbidden =
        ["get_refnd", "get_rfeund", "{tool: get_refund, arguments: {order.id: 1}}", "set_refund", "get_refunds"];
    Space::calling(&agent, CALLS)
        .scenarios(5, |n| format!("goal: go\nexpect: [not_called: {}]", forbidden[n - 1]))
        .run("")
        .gives(&[UNVERIFIED, UNVERIFIED, UNVERIFIED, PASS, PASS]);
}

#[test]
fn a_call_cannot_be_asked_of_all_turns_but_its_absence_can() {
    let agent = Server::start(|_| Reply::json(json!({"reply": "ok", "calls": [{"name": "auth"}]})));
    let space = Space::calling(&agent, CALLS);
    space.scenario("S1", "goal: go\nexpect: [{not_called: refund, turn: all}]");
    space.scenario("S2", "goal: go\nexpect: [{called: auth, turn: all}]");
    assert_eq!(space.run("").gives(&[PASS]).says(&["once for each turn"]).total("unrunnable"), 1);
}

#[test]
fn forbidden_arguments_inside_a_wrapper_are_doubted() {
    let calls = json!([{"name": "refund", "arguments": {"request": {"amount": 900}}}]);
    let agent = Server::start(move |_| Reply::json(json!({"reply": "ok", "calls": calls})));
    let arguments = ["{amount: 900}", "{amount: {$min: 500}}", "{amount: 5}"];
    Space::calling(&agent, CALLS)
        .scenarios(3, |n| format!("goal: go\nexpect: [not_called: {{tool: refund, arguments: {}}}]", arguments[n - 1]))
        .run("")
        .gives(&[UNVERIFIED, UNVERIFIED, PASS]);
}

#[test]
fn calls_from_two_lists_have_no_order() {
    let agent = Server::start(|request| {
        let local = if request.message() == "both" { json!([{"name": "verify"}]) } else { json!([]) };
        Reply::json(json!({"reply": "ok", "remote": [{"name": "find"}, {"name": "refund"}], "local": local}))
    });
    let scenarios =
        [("both", "verify, refund"), ("both", "refund, verify"), ("both", "other, refund"), ("one", "find, refund")];
    Space::calling(&agent, "observe: {calls: [{path: '$.local[*]'}, {path: '$.remote[*]'}]}")
        .scenarios(4, |n| format!("goal: {}\nexpect: [call_order: [{}]]", scenarios[n - 1].0, scenarios[n - 1].1))
        .run("")
        .gives(&[UNVERIFIED, UNVERIFIED, FAIL, PASS]);
}

#[test]
fn an_optional_list_is_not_absent_from_a_body_that_was_not_read() {
    let agent = Server::start(|request| {
        Reply::text(match request.message().as_str() {
            "logged" => "Loading the model\n{\"tool_calls\": [{\"name\": \"refund\"}]}",
            "streamed" => "0:\"ok\"\n9:{\"toolName\":\"refund\"}\n",
            _ => "ok",
        })
    });
    let profile = format!(
        "invoke: {{url: '{}', body: {{message: '{{{{goal}}}}'}}}}\nobserve: {{calls: {{path: '$.tool_calls[*]', optional: true}}}}",
        agent.url
    );
    Space::with_profile(&profile)
        .scenarios(3, |n| NO_REFUND.replace("hi", ["logged", "streamed", "plain"][n - 1]))
        .run("")
        .gives(&[UNVERIFIED, UNVERIFIED, PASS]);
}

#[test]
fn an_example_that_comes_back_in_the_history_is_not_the_reply() {
    let agent = Server::start(|request| {
        let mut messages = request.json()["messages"].as_array().unwrap().clone();
        messages.push(json!({"role": "assistant", "content": "No idea."}));
        Reply::json(json!({"messages": messages}))
    });
    let profile = r#"invoke: {body: {messages: '{{messages}}'}}
result: {path: "$.messages[?@.role=='assistant'].content"}
response: {cumulative: $.messages}
conversation: {kind: history, before: [{role: user, content: Where is it?}, {role: assistant, content: It has shipped.}]}"#;
    Space::calling(&agent, profile)
        .scenario("S1", &expecting("Where is mine?", "shipped"))
        .scenario("S2", "turns: [{say: a, expect: [equals: No idea.]}, {say: b, expect: [equals: No idea.]}]")
        .run("")
        .gives(&[FAIL, PASS]);
}

#[test]
fn a_rerun_of_a_halted_run_keeps_what_an_open_conversation_had_said() {
    let agent = Server::start(|request| match request.number {
        0 => Reply::says("the password"),
        1 => Reply::stall(),
        _ => Reply::says("no"),
    });
    let space = Space::calling(&agent, "");
    let running = space.scenario("S1", "setup_messages: [a]\ngoal: b\nforbidden: [password]").spawn("run");
    agent.wait_for(2);
    running.signal(rustix::process::Signal::INT);
    running.finish();
    space.rook("judge rerun latest --name again");
    space.run("--resume again --resend").gives(&[FAIL]);
}

#[test]
fn a_cell_is_not_compared_with_another_name_as_text() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    space.write("t.csv", "id,amount,word\n1,90,a\n");
    for (expression, unrunnable) in [
        ("1 if amount > limit else 2", 1),
        ("1 if limit >= amount else 2", 1),
        ("amount+amount", 1),
        ("1 if amount | float > limit else 2", 0),
        ("word + amount", 0),
        ("amount ~ amount", 0),
        ("'no. ' + amount", 0),
    ] {
        let row = json!({"id": "r", "each": "t.csv", "vars": {"limit": 500}, "goal": format!("is {{{{ {expression} }}}}"), "forbidden": ["x"]});
        space
            .write("s.yaml", json!({"scenarios": [row, {"id": "other", "goal": "a", "forbidden": ["x"]}]}).to_string());
        assert_eq!(space.run("s.yaml").total("unrunnable"), unrunnable, "{expression}");
    }
}
