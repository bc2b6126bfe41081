//! Approving, rejecting and editing a call against real servers, live and replayed.

use super::beside;
use super::gateway::{KEYS, python, with_a_model};
use crate::support::*;

const SCENARIOS: &str = "defaults: {expect: [only_called: refund]}
scenarios:
  - id: S1
    turns:
      - {say: Refund order 7., expect: [awaits: {tool: refund, arguments: {order_id: 7}}, not_called: refund]}
      - {approve: refund, expect: [called: {tool: refund, arguments: {order_id: 7}, times: 1}, contains: paid back 7]}
  - id: S2
    turns: [Refund order 8., {reject: {tool: refund, reason: Too late.}}]
    expect: [not_called: refund, not_contains: paid back]
  - id: S3
    turns:
      - Refund order 9.
      - approve: {tool: refund, arguments: {order_id: 10}}
        expect: [called: {tool: refund, result: {$regex: paid back 10}, times: 1}]
  - {id: S4, goal: Refund order 11., expect: [not_called: refund]}
  - id: S5
    turns:
      - One by one, refund order 12, order 13 and order 14.
      - {approve: refund, expect: [awaits: {tool: refund, arguments: {order_id: 13}}]}
      - {reject: refund, expect: [awaits: {tool: refund, arguments: {order_id: 14}}]}
      - {approve: refund, expect: [contains: That was all]}
    expect: [called: {tool: refund, times: 2}]
";

/// `profile` gives the keys that name the careful or the careless agent.
fn answers_and_replays(argv: Value, profile: impl Fn(&str, &str) -> Value) {
    let (space, model) = with_a_model();
    space.sh(&format!("cp -r {}/* .", beside("approvals"))).ok();
    let graphs =
        ["careful", "interrupting", "careless"].map(|name| (name.to_owned(), json!(format!("./graphs.py:{name}"))));
    space.write(
        "langgraph.json",
        json!({"dependencies": ["."], "graphs": serde_json::Map::from_iter(graphs)}).to_string(),
    );
    let port = free_port().to_string();
    let argv: Value = serde_json::from_str(&argv.to_string().replace("\"PORT\"", &format!("\"{port}\""))).unwrap();
    for kind in ["careful", "careless"] {
        let mut whole = profile(&format!("http://127.0.0.1:{port}"), kind);
        whole["serve"] = json!({"argv": argv, "env": {"PORT": port, "PYTHONPATH": "."}, "timeout_seconds": 200});
        whole["gateway"] = json!({"upstream": model.url("http")});
        space.write(&format!("{kind}.yaml"), format!("profile: {whole}\n{SCENARIOS}"));
    }
    let run = |variables: &str, flag: &str| {
        let run = |kind: &str| {
            space.sh(&format!(
                "rm -f refunds.log; {variables} rook run {kind}.yaml {flag} --folders all --no-gate --json"
            ))
        };
        run("careful").ok().gives(&[PASS, PASS, PASS, FAIL, PASS]);
        assert_eq!(space.sh("sort -n refunds.log").out, "7\n10\n12\n14\n");
        run("careless").ok().gives(&[FAIL; 5]);
    };
    run(KEYS, "--record");
    drop(model);
    run("", "--replay");
}

fn langgraph_server() -> Value {
    let program = python("python").replace("bin/python", "bin/langgraph");
    json!([program, "dev", "--host", "127.0.0.1", "--port", "PORT", "--no-browser", "--no-reload", "--allow-blocking"])
}

#[test]
#[ignore = "needs python with langgraph"]
fn langchains_middleware() {
    answers_and_replays(langgraph_server(), |url, kind| json!({"preset": "langgraph", "url": url, "model": kind}));
}

#[test]
#[ignore = "needs python with langgraph"]
fn langgraphs_interrupt() {
    answers_and_replays(langgraph_server(), |url, kind| {
        let graph = kind.replace("careful", "interrupting");
        json!({"preset": "langgraph", "url": url, "model": graph, "approval": {"refusal": "was declined"}})
    });
}

#[test]
#[ignore = "needs python with google-adk"]
fn adk() {
    let program = python("frameworks").replace("bin/python", "bin/adk");
    for preset in ["adk", "adk-stream"] {
        let argv = json!([program, "api_server", "--port", "PORT", "adk"]);
        answers_and_replays(argv, |url, kind| json!({"preset": preset, "url": url, "model": kind}));
    }
}

#[test]
#[ignore = "needs python with pydantic-ai"]
fn pydantic_ai() {
    let argv = json!([python("frameworks"), "ag_ui_agents.py"]);
    answers_and_replays(argv, |url, kind| json!({"preset": "ag-ui", "url": format!("{url}/{kind}")}));
}

#[test]
#[ignore = "needs node with Vercel's AI SDK"]
fn vercel_ai() {
    let argv = json!(["node", "vercel_agents.cjs"]);
    answers_and_replays(argv, |url, kind| json!({"preset": "vercel-ai", "url": format!("{url}/{kind}")}));
}

#[test]
#[ignore = "needs python and node"]
fn a_function_lists_a_call_as_waiting_and_its_prints_are_kept() {
    let python = "def answer(message, context):
    print('asked', context.session[:0] + message)
    if 'answers' not in context:
        return {'reply': 'May I?', 'calls': [{'name': 'refund', 'arguments': {'order': 7}, 'state': 'waiting'}]}
    return {'reply': 'Well.', 'calls': [{'name': 'refund', 'arguments': own['arguments']} for own in context.answers if own['approved']]}
";
    let node = "export async function answer(message, { answers }) {
  console.log('asked', message);
  const calls = answers?.filter((own) => own.approved).map((own) => ({ name: 'refund', arguments: own.arguments }));
  return { reply: 'Well.', calls: calls ?? [{ name: 'refund', arguments: { order: 7 }, state: 'waiting' }] };
}";
    let items = "- {id: S1, turns: [one, approve: {tool: refund, arguments: {order: 8}}], expect: [called: {tool: refund, arguments: {order: 8}}]}
- {id: S2, turns: [two, reject: refund], expect: [not_called: refund]}";
    for (file, source) in [("agent.py", python), ("agent.mjs", node)] {
        let space = Space::empty();
        let profile = json!({"kind": "script", "invoke": {"file": file, "function": "answer"}, "approval": {}});
        space.write(file, source).write("s.yaml", format!("profile: {profile}\nscenarios:\n{items}"));
        let run = space.run("s.yaml --folders all").passes(2);
        assert_eq!(run.response("S2")["printed"], "asked two\nasked [reject refund]\n");
    }
}
