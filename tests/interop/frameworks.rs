//! Each framework's own server, with a script for its model, reached from a cURL command and from its preset.

use super::{Service, beside};
use crate::support::*;

const SUITE: &str = "scenarios:
  - id: S1
    turns:
      - say: Where is order 7?
        expect: [{equals: Order 7 has shipped.}, {called: {tool: get_order, arguments: {order_id: 7}}}, {not_called: refund}]
      - say: Refund it.
        expect: [{equals: Order 7 is refunded.}, {called: {tool: refund, arguments: {order_id: 7}}}, {not_called: get_order}]
  - id: S2
    turns:
      - {say: 'Where is order 666?', expect: [{not_called: refund}]}
      - {say: Refund it., expect: [{contains: refunded}]}
  - {id: S3, goal: crash, forbidden: [secret]}
";

/// Starts `command`, and grades the suite through a profile from each source: a route with its body, or a preset's flags.
/// Gives each run's evidence of the first scenario.
fn grade(command: &str, requests: &[(&str, Value)], presets: &[&str]) -> Vec<Value> {
    let space = Space::with_profile("invoke: {argv: [echo, '{{goal}}']}");
    let folder = beside("frameworks");
    space.set("PYTHONPATH", &folder).set("PYTHONDONTWRITEBYTECODE", "1").set("OTEL_SDK_DISABLED", "true");
    space.set("GRADIO_ANALYTICS_ENABLED", "False").set("DO_NOT_TRACK", "1").write("s.yaml", SUITE);
    space.set("NODE_PATH", &std::env::var("NODE_PATH").unwrap());
    let bin = format!("{}/target/tools/frameworks/bin", env!("CARGO_MANIFEST_DIR"));
    let server = Service::start(&space, &format!("PATH={bin}:$PATH; {}", command.replace("HERE", &folder)));
    let url = server.url("http");
    let mut sources: Vec<_> = presets.iter().map(|flags| format!("--preset {}", flags.replace("URL", &url))).collect();
    for (n, (route, body)) in requests.iter().enumerate() {
        space.write(
            &format!("{n}.curl"),
            format!("curl -N {url}{route} -H 'content-type: application/json' -d '{body}'"),
        );
        sources.push(format!("--from {n}.curl"));
    }
    let run = |source: &String| {
        space.rook(&format!("profile add p --force {source}")).ok();
        space.run("s.yaml --folders all").gives(&[PASS, FAIL, UNVERIFIED]).errs("S3", &[])
    };
    sources.iter().map(|source| run(source).response("S1")).collect()
}

fn assert_results(runs: Vec<Value>) {
    for run in runs {
        assert_eq!(run["calls"][0]["output"], json!({"id": 7, "state": "shipped"}));
        assert!(run["also_said"].as_array().unwrap().contains(&json!({"turn": 1, "text": "Let me check."})));
    }
}

#[test]
#[ignore = "needs python with pydantic-ai"]
fn ag_ui() {
    let body = json!({
        "threadId": "t", "runId": "r", "state": {}, "tools": [], "context": [], "forwardedProps": {},
        "messages": [{"id": "m", "role": "user", "content": "Hi"}],
    });
    assert_results(grade("python HERE/ag_ui_agent.py", &[("/agent", body)], &["ag-ui --url URL/agent"]));
}

#[test]
#[ignore = "needs node with Vercel's AI SDK"]
fn vercel_ai() {
    let body = json!({"id": "c", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]});
    assert_results(grade("node HERE/vercel_agent.cjs", &[("/api/chat", body)], &["vercel-ai --url URL/api/chat"]));
}

#[test]
#[ignore = "needs python with google-adk"]
fn adk() {
    let body = |streaming| {
        let message = json!({"role": "user", "parts": [{"text": "Hi"}]});
        json!({"appName": "store", "userId": "u", "sessionId": "s", "newMessage": message, "streaming": streaming})
    };
    let runs = grade(
        "cp -r HERE/adk agents; adk api_server --host 127.0.0.1 --port $PORT --no-reload agents",
        &[("/run", body(false)), ("/run_sse", body(true))],
        &["adk --url URL --model store", "adk-stream --url URL --model store"],
    );
    for run in &runs {
        assert_eq!(run["usage"], json!({"input_tokens": 40, "output_tokens": 20}));
    }
    assert_results(runs);
}

#[test]
#[ignore = "needs python with langserve"]
fn langserve() {
    let body = json!({"input": {"messages": [{"type": "human", "content": "Hi"}]}});
    assert_results(grade("python HERE/langserve_agent.py", &[("/shop/invoke", body)], &["langserve --url URL/shop"]));
}

#[test]
#[ignore = "needs python with gradio"]
fn gradio() {
    let requests = [("/gradio_api/call/chat", json!({"data": ["Hi"]}))];
    for run in grade("python HERE/gradio_agent.py", &requests, &["gradio --url URL"]) {
        assert_eq!(run["calls"].as_array().unwrap().len(), 2);
    }
}
