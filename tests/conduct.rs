//! Finer checks on calls, snapshots, and what changed though it passed.

use crate::defaults::suite;
use crate::gateway::ALL;
use crate::support::*;

/// It says `SAYS`, and makes a call for each word of the message and of `ALSO`.
fn calling() -> (Server, Value) {
    let agent = Server::start(|request| {
        let words = format!("{} {}", request.message(), request.header("also").trim_matches('-'));
        let arguments = json!({"order": 7, "at": request.number, "key": request.header("x-api-key")});
        let call = |tool| json!({"name": tool, "arguments": arguments, "output": {"state": "shipped", "fee": 0}});
        let usage = json!({"input_tokens": 100 * words.split_whitespace().count(), "output_tokens": 0});
        match request.header("says") {
            "down" => Reply::text("down").status(400),
            says => Reply::json(json!({"reply": format!("Ticket T-{}. {says}", request.number), "usage": usage,
                                       "calls": words.split_whitespace().map(call).collect::<Value>()})),
        }
    });
    let headers = json!({"says": "${SAYS}", "also": "${ALSO}", "x-api-key": "${KEY}"});
    let calls = json!({"path": "$.calls[*]", "output": "$.output"});
    (agent, json!({"headers": headers, "public_env": ["SAYS", "ALSO"], "observe": {"calls": calls, "usage": true}}))
}

fn space_of(items: &str) -> (Space, Server) {
    let (agent, more) = calling();
    let space = suite(&agent, more, items);
    space.set("SAYS", "It is refunded.").set("ALSO", "-").set("KEY", "a-long-secret-key");
    (space, agent)
}

#[test]
fn calls_are_limited_by_tool_count_and_result() {
    let cases = [
        ("only_called: [look, 'pa*']", PASS),
        ("only_called: look", FAIL),
        ("called: {tool: look, times: {min: 1, max: 2}}", PASS),
        ("called: {tool: look, times: {max: 1}}", FAIL),
        ("called: {tool: look, times: {min: 3}}", FAIL),
        ("called: {tool: pay, result: {state: shipped}}", PASS),
        ("called: {tool: pay, result: {fee: {$min: 1}}}", FAIL),
        ("not_called: {tool: pay, result: {state: lost}}", PASS),
    ];
    let items: String = (1..)
        .zip(cases)
        .map(|(n, (check, _))| format!("- {{id: S{n}, goal: look look pay, expect: [{check}]}}\n"))
        .collect();
    let (space, _agent) = space_of(&items);
    let run = space.run(&format!("{ALL} --verdicts")).gives(&cases.map(|(_, status)| status));
    assert_eq!(
        run.json["verdicts"][1],
        json!({"scenario_id": "S2", "status": "Fail", "summary": "C1: `pay` was called"})
    );
    let whole = space.read("s.yaml");
    space.write(
        "s.yaml",
        whole.replace(",\"output\":\"$.output\"", "").replace("$.calls[*]", "$.calls[?@.name=='look']"),
    );
    assert_eq!(space.run(ALL).verdict("S2")["status"], UNVERIFIED);
    space.write("s.yaml", whole.replace("{min: 3}", "{min: 0}")).rook("run s.yaml").says(&["any number of calls"]);
}

const SNAPSHOTS: &str = "- {id: S1, goal: look, expect: [snapshot: {of: calls, ignore: [at, key]}]}
- {id: S2, goal: look, expect: [snapshot: {of: reply, ignore: ['T-\\d+']}]}";

#[test]
fn a_snapshot_is_compared_with_what_was_accepted() {
    let (space, _agent) = space_of(SNAPSHOTS);
    space.run(ALL).gives(&[UNVERIFIED; 2]).says(&["rook run s.yaml --only S1 --update-snapshots"]);
    space.rook("run s.yaml --update-snapshots --repeat 2").ok().says(&["Wrote s.snapshots/S1.yaml", "{+look("]);
    assert_eq!(space.yaml("s.snapshots/S2.yaml"), json!({"reply": "Ticket <ignored>. It is refunded."}));
    space.run(". --folders all").passes(2);
    space.rook("judge rerun latest --json").passes(2);
    space.rook("run s.yaml --update-snapshots").ok().says(&["No snapshot has changed."]);
    space
        .write("s.snapshots/S1.yaml", space.read("s.snapshots/S1.yaml").replace('7', "'7'"))
        .run(ALL)
        .gives(&[FAIL, PASS]);
    space.set("SAYS", "It is refunded. A fee was charged.").set("ALSO", "charge");
    space.run(ALL).gives(&[FAIL; 2]).says(&["charge(", "A fee was charged.+}"]);
}

#[test]
fn a_snapshot_keeps_an_argument_that_is_named_like_a_merge_key() {
    let call = json!({"name": "shift", "arguments": {"<<": {"by": 2}, "note": "one\n<<: two"}});
    let agent = Server::start(move |_| Reply::json(json!({"reply": "Done.", "calls": [call]})));
    let observe = json!({"observe": {"calls": {"path": "$.calls[*]"}}});
    let space = suite(&agent, observe, "- {id: S1, goal: go, expect: [snapshot: calls]}");
    space.rook("run s.yaml --update-snapshots").ok();
    space.run(ALL).passes(1);
}

#[test]
fn a_comparison_s_page_shows_a_change_in_what_was_said_beside_the_reply() {
    let agent = Server::start(|request| {
        Reply::json(json!({"reply": "Done.", "note": format!("It ships {}", ["today", "never"][request.number])}))
    });
    let space =
        suite(&agent, json!({"response": {"also_said": "$.note"}}), "- {id: S1, goal: go, expect: [contains: Done]}");
    for command in ["run s.yaml --name old", "run s.yaml --name new", "compare old new --html c.html"] {
        space.rook(command).ok();
    }
    // Once in the row, and once in the attempt.
    assert_eq!(space.read("c.html").matches(r#"{"kind":"added","text":"never"}"#).count(), 2);
}

#[test]
fn a_verdict_gives_matchers_in_words() {
    let (space, _agent) = space_of(
        "- {id: S1, goal: look, expect: [called: {tool: look, arguments: {order: {$min: 100}, at: 0}, result: {$regex: lost}}]}",
    );
    assert_eq!(
        space.run(ALL).gives(&[FAIL]).verdict("S1")["criteria"][0]["expected"],
        "`look` is called with `order` at least 100 and `at` 0, and gives a result matching /lost/"
    );
}

#[test]
fn no_snapshot_is_taken_of_an_error_a_secret_or_attempts_that_differ() {
    for (ignored, says, flag, why) in [
        ("[at, key]", "down", "", "HTTP 400"),
        ("[at]", "Done.", "", "a secret"),
        ("[key]", "Done.", "--repeat 2", "attempts differ"),
    ] {
        let (space, _agent) = space_of(&SNAPSHOTS.replace("[at, key]", ignored));
        space.set("SAYS", says).rook(&format!("run s.yaml --only S1 --update-snapshots {flag}")).exits(3).says(&[why]);
        space.sh("! test -e s.snapshots").ok();
    }
}

#[test]
fn a_comparison_tells_what_changed_though_it_passed() {
    let (space, _agent) = space_of("- {id: S1, goal: look, expect: [contains: refunded]}");
    space.rook("run s.yaml --name old").ok();
    space.set("SAYS", "It is refunded. A fee was charged.").set("ALSO", "charge");
    let run = space
        .run("s.yaml --name new --baseline old --markdown m.md")
        .ok()
        .says(&["1 passing with other calls: S1", "charge("]);
    assert!(!run.err.contains("A fee") && run.json["diff"]["calls_changed"] == json!(["S1"]));
    assert_holds(space.read("m.md"), &["passing with other calls"]);
    for command in ["diff", "compare"] {
        space.rook(&format!("{command} old new --replies")).ok().says(&["charge(", "A fee was charged."]);
    }
    space.rook("run s.yaml --baseline old --max-cost-increase 0.5").exits(2).says(&["the tokens grew by 100%"]);
    space.rook("run s.yaml --baseline old --max-cost-increase 1").ok();
    space.set("SAYS", "No.").rook("run s.yaml --baseline old --max-cost-increase 1").exits(2);
    space.set("SAYS", "refunded").write("s.yaml", space.read("s.yaml").replace("\"usage\":true", "\"usage\":false"));
    space.rook("run s.yaml --baseline old --max-cost-increase 1").exits(3);
    space.rook("run s.yaml --max-cost-increase 1").refuses(&["nothing to compare with"]);
}
