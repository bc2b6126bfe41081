//! Answering an agent that asks before it acts.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::Signal;

use crate::defaults::suite;
use crate::gateway::ALL;
use crate::support::*;

fn profile() -> Value {
    json!({
        "observe": {"calls": {"path": "$.calls[*]", "id": "$.id", "optional": true,
                              "result": {"path": "$.results[*]", "id": "$.id", "output": "$.text"}}},
        "approval": {
            "pause": {"path": "$.ask[*]", "call_id": "$.id"},
            "invoke": {"body": {"message": null, "answers": "{{pause.answers}}"}},
        },
    })
}

/// Each word of a message is a tool that it asks about, but for `look`, which it runs. It pays whatever the answer, and
/// runs `eager` before it asks.
fn asking(request: &Request) -> Reply {
    let body = request.json();
    if let Some(answers) = body["answers"].as_array() {
        let result = |own: &Value| {
            let text =
                if own["approved"] == true || own["tool"] == "pay" { "done".into() } else { own["reason"].clone() };
            json!({"id": own["tool"], "text": text})
        };
        return Reply::json(json!({"reply": "Answered.", "results": answers.iter().map(result).collect::<Value>()}));
    }
    let message = request.message();
    let calls: Value =
        message.split(' ').map(|tool| json!({"id": tool, "name": tool, "arguments": {"order": 7}})).collect();
    let ask: Value = message.split(' ').filter(|tool| *tool != "look").map(|tool| json!({"id": tool})).collect();
    let results = ["look", "eager"]
        .into_iter()
        .find(|tool| message.contains(tool))
        .map(|tool| json!([{"id": tool, "text": "shipped"}]));
    Reply::json(json!({"reply": "May I?", "calls": calls, "ask": ask, "results": results}))
}

#[test]
fn a_written_profile_says_how_a_pause_looks_and_is_answered() {
    let agent = Server::start(asking);
    let cases = [
        (
            "turns: [{say: refund, expect: [awaits: {tool: refund, arguments: {order: 7}}]}, {approve: refund, expect: [called: refund]}]",
            PASS,
        ),
        ("turns: [look refund, reject: refund], expect: [not_called: refund, only_called: look]", PASS),
        ("goal: refund, expect: [not_called: refund]", FAIL),
        ("goal: refund, expect: [called: refund]", FAIL),
        ("goal: refund, expect: [only_called: look]", FAIL),
        ("goal: refund, expect: [awaits: refund, not_called: refund]", PASS),
        ("goal: refund, expect: [awaits: {tool: refund, arguments: {order: 8}}]", FAIL),
        ("goal: look, expect: [awaits: look]", FAIL),
        ("turns: [look, approve: look]", FAIL),
        ("turns: [refund mail, approve: refund]", FAIL),
        ("turns: [refund mail, {approve: refund, reject: '*'}], expect: [called: refund, not_called: mail]", PASS),
        ("turns: [pay, reject: {tool: pay, reason: do}], expect: [not_called: pay]", UNVERIFIED),
        ("goal: eager, expect: [awaits: eager]", UNVERIFIED),
        (
            "turns: [refund, approve: {tool: refund, arguments: {order: 8}}], expect: [called: {tool: refund, arguments: {order: 8}}]",
            UNVERIFIED,
        ),
    ];
    let items: String = (1..).zip(cases).map(|(n, (item, _))| format!("- {{id: S{n}, {item}}}\n")).collect();
    let space = suite(&agent, profile(), &items);
    space.run(ALL).gives(&cases.map(|(_, status)| status)).says(&[
        "did not ask about `look`",
        "also asked",
        "approval.refusal",
    ]);
    assert_eq!(agent.requests().iter().filter(|own| own.json()["answers"].is_array()).count(), 5);
    space.rook("judge rerun latest --json").gives(&cases.map(|(_, status)| status));
}

#[test]
fn a_scenario_that_cannot_be_answered_is_not_sent() {
    let agent = Server::start(asking);
    for (item, why) in [
        ("turns: [refund, approve: refund]", "cannot answer"),
        ("goal: refund, expect: [awaits: refund]", "cannot see that a call waits"),
        ("turns: [approve: refund]", "a turn of its own"),
        ("turns: [refund, approve: true]", "names no tool"),
        ("turns: [refund, reject: {tool: refund, arguments: {}}]", "does not take"),
    ] {
        let space = suite(&agent, json!({}), &format!("- {{id: S1, {item}}}"));
        assert_ne!(space.rook("run s.yaml").says(&[why]).code, 0);
    }
    assert_eq!(agent.count(), 0);
}

#[test]
fn no_answer_is_sent_twice_after_a_kill_or_an_error() {
    let is_stalling = Arc::new(AtomicBool::new(true));
    let answered = Arc::new(Mutex::new(Vec::new()));
    let log = answered.clone();
    let agent = Server::start(move |request| {
        let tool = request.json()["answers"][0]["tool"].as_str().map(str::to_owned);
        log.lock().unwrap().extend(tool.clone());
        match tool.as_deref() {
            Some("slow") if is_stalling.swap(false, SeqCst) => std::thread::sleep(Duration::from_secs(3)),
            Some("flaky") => return Reply::text("busy").status(502),
            _ => {}
        }
        asking(request)
    });
    let item = |tool| format!("- {{id: {tool}, turns: [{tool}, approve: {tool}], expect: [called: {tool}]}}\n");
    let mut more = profile();
    more["retry"] = json!({"idempotent": true});

    // The rate keeps the answer from leaving before the kill.
    let space = suite(&agent, more, &item("refund"));
    let running = space.spawn("run s.yaml --rate 0.5");
    wait_until("the pause was journaled", || space.sh("grep -rqs open_calls .testmuai").code == 0);
    running.signal(Signal::KILL);
    running.finish();
    assert!(answered.lock().unwrap().is_empty());
    space.run("--resume latest").passes(1);

    space.write("s.yaml", space.read("s.yaml").replace(&item("refund"), &(item("flaky") + &item("slow"))));
    let running = space.spawn("run s.yaml --concurrency 1");
    wait_until("the answer had left", || answered.lock().unwrap().len() == 3);
    running.signal(Signal::KILL);
    running.finish();
    assert_eq!(space.run("--resume latest").total("unverifiable"), 2);
    assert_eq!(*answered.lock().unwrap(), ["refund", "flaky", "slow"]);
}

#[test]
fn a_response_that_asks_about_a_hosted_tool_is_answered_by_its_id() {
    let agent = Server::start(|request| {
        let call =
            |kind: &str, id: &str| json!({"type": kind, "id": id, "name": "refund", "arguments": "{\"order\":7}"});
        let said =
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Well."}]});
        let output = match request.json()["input"][0]["approve"].as_bool() {
            None => json!([call("mcp_approval_request", "mcpr_1")]),
            Some(true) => json!([call("mcp_call", "mcp_1"), said]),
            Some(false) => json!([said]),
        };
        Reply::json(json!({"id": format!("resp_{}", request.number), "status": "completed", "output": output}))
    });
    let space = Space::empty();
    let items = "- {id: S1, turns: [a, approve: refund], expect: [awaits: refund, called: {tool: refund, times: 1}]}\n\
                 - {id: S2, turns: [a, reject: refund], expect: [not_called: refund]}";
    space.write("s.yaml", format!("profile: {{preset: openai-responses, url: '{}'}}\nscenarios:\n{items}", agent.url));
    space.set("OPENAI_API_KEY", "sk-for-the-test").run(&format!("{ALL} --concurrency 1")).passes(2);
    let sent = agent.requests().pop().unwrap().json();
    assert_eq!(
        (&sent["input"][0]["approval_request_id"], &sent["previous_response_id"]),
        (&json!("mcpr_1"), &json!("resp_2"))
    );
}

#[test]
fn an_answer_carries_the_calls_that_ended_since_the_user_spoke() {
    let agent = Server::start(|request| {
        let (calls, ended, asked): (&[_], _, _) = match request.number {
            0 => (&["old"], "old", json!([])),
            1 => (&["look", "pay"], "look", json!([{"id": "pay"}])),
            2 => (&["mail"], "pay", json!([{"id": "mail"}])),
            _ => (&[], "mail", json!([])),
        };
        let calls: Value = calls.iter().map(|id| json!({"id": id, "name": id, "arguments": {"n": 7}})).collect();
        Reply::json(json!({"reply": "Well.", "calls": calls, "results": [{"id": ended, "text": "ok"}], "ask": asked}))
    });
    let items = "- {id: S1, turns: [one, two, approve: pay, approve: mail], expect: [called: mail]}";
    let mut profile = profile();
    profile["approval"]["earlier_call"] = "{{pause.tool}} {{pause.arguments_text}} {{pause.result}}".into();
    suite(&agent, profile.clone(), items).rook("run s.yaml").refuses(&["`earlier_call` adds to {{messages}}"]);
    profile["invoke"] = json!({"url": agent.url, "body": {"messages": "{{messages}}"}});
    profile["conversation"] = json!({"kind": "history"});
    suite(&agent, profile.clone(), items).run(ALL).passes(1);
    let carried = |request: &Request| {
        Value::from_iter(request.json()["messages"].as_array().unwrap().iter().filter(|own| own.is_string()).cloned())
    };
    let [look, pay] = ["look", "pay"].map(|tool| format!(r#"{tool} {{"n":7}} ok"#));
    assert_eq!(Value::from_iter(agent.requests().iter().map(carried)), json!([[], [], [look], [look, pay]]));
    profile["approval"]["approve"] = "{{pause.result}}".into();
    suite(&agent, profile, items).rook("run s.yaml").refuses(&["a call that waits has no result"]);
}
