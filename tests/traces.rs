//! OpenTelemetry spans as evidence.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::*;

/// Posts in chunks, as Node's exporter does, and gives the whole response.
pub(crate) fn post(url: &str, headers: &str, body: &[u8]) -> String {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let Ok(mut socket) = TcpStream::connect(address) else { return String::new() };
    let head =
        format!("POST /{path} HTTP/1.1\r\nhost: x\r\nconnection: close\r\ntransfer-encoding: chunked\r\n{headers}\r\n");
    let _ = socket.write_all(&[format!("{head}{:x}\r\n", body.len()).as_bytes(), body, b"\r\n0\r\n\r\n"].concat());
    let mut response = String::new();
    let _ = socket.read_to_string(&mut response);
    response
}

/// The spans of one turn. Each has a number, and its parent's; 0 stands for rook's own.
#[derive(Clone)]
struct Exporter {
    address: String,
    traceparent: String,
}

impl Exporter {
    fn span(&self, number: u64, parent: u64, attributes: Value) -> Value {
        let parts: Vec<_> = self.traceparent.split('-').collect();
        let attribute = |(key, value): (&String, &Value)| match value {
            Value::Number(_) => json!({"key": key, "value": {"intValue": value}}),
            Value::String(_) => json!({"key": key, "value": {"stringValue": value}}),
            Value::Null => json!({"key": key, "value": {}}),
            _ => json!({"key": key, "value": {"stringValue": value.to_string()}}),
        };
        json!({
            "traceId": parts[1],
            "spanId": format!("{number:016x}"),
            "parentSpanId": if parent == 0 { parts[2].to_owned() } else { format!("{parent:016x}") },
            "name": format!("<b>span {number}"),
            "startTimeUnixNano": (number * 1000).to_string(),
            "endTimeUnixNano": 9_000_000,
            "attributes": attributes.as_object().unwrap().iter().map(attribute).collect::<Value>(),
        })
    }

    fn agent(&self) -> Value {
        self.span(
            1,
            0,
            json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 10, "empty": null}),
        )
    }

    fn model(&self, more: Value) -> Value {
        let mut attributes =
            json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5});
        attributes.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.span(2, 1, attributes)
    }

    fn tool(&self, name: &str, arguments: Value) -> Value {
        self.span(3, 1, json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.arguments": arguments}))
    }

    fn export(&self, spans: &[Value]) -> String {
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(zipped, "{}", json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})).unwrap();
        let headers = "content-type: application/json\r\ncontent-encoding: gzip\r\n";
        post(&format!("{}/v1/traces", self.address), headers, &zipped.finish().unwrap())
    }

    fn export_later(&self, spans: Vec<Value>) {
        let exporter = self.clone();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(50));
            exporter.export(&spans);
        });
    }
}

/// `observe` is what the profile observes beside its traces.
fn traced(
    wait: f64,
    observe: &str,
    answer: impl Fn(&Request, Exporter) -> Reply + Send + Sync + 'static,
) -> (Space, Server) {
    let address = free_address();
    let profile = format!(
        "conversation: {{kind: session}}\nobserve: {{traces: {{listen: '{address}', wait_seconds: {wait}}}, {observe}}}"
    );
    let server = Server::start(move |request| {
        answer(request, Exporter { address: address.clone(), traceparent: request.header("traceparent").into() })
    });
    (Space::calling(&server, &profile), server)
}

#[test]
fn spans_become_each_turns_calls_tokens_and_documents_and_are_saved_masked() {
    let (space, _server) = traced(20.0, "", |request, to| {
        let mut tool = to.tool(&request.message(), json!({"key": "the-secret-token"}));
        tool["status"] = json!({"code": 2, "message": "it is down"});
        let retriever = to.span(
            4,
            3,
            json!({"retrieval.documents.0.document.content": "Thirty days.", "http.request.header.cookie": "a=b"}),
        );
        to.export(&[retriever, tool.clone()]);
        to.export_later(vec![tool, to.model(json!({})), to.agent()]);
        Reply::says("ok")
    });
    space.set("OPENAI_API_KEY", "the-secret-token").scenario(
        "S1",
        "turns:
  - {say: lookup, expect: [{called: {tool: lookup, times: 1}}, {not_called: refund}, {tokens: 15}]}
  - {say: refund, expect: [{called: {tool: refund, arguments: {key: the-secret-token}}}]}
expect: [{call_order: [lookup, refund]}, {tokens: 30}, {judge: It knows the policy.}]",
    );
    let judge = Server::start(|_| completion(ruling(&[("C4", "Thirty days.", PASS)])));
    let evidence =
        space.model(&judge).set("OPENAI_API_KEY", "the-secret-token").run("--html r.html").passes(1).response("S1");
    assert_eq!(
        (&evidence["calls"][1]["error"], &evidence["usage"]["output_tokens"]),
        (&json!("it is down"), &json!(10))
    );
    assert_ne!(evidence["traces"][0]["trace_id"], evidence["traces"][1]["trace_id"]);
    space.sh("! grep -r -e the-secret-token -e a=b -e '<b>span' r.html; ! grep -r -e the-secret-token -e a=b .testmuai/rook/projects/p/agents/a/runs").ok();
    space.rook("judge rerun latest --json").passes(1);
    space.rook("show latest S1").ok().says(&[
        "failed: it is down",
        "was called 1 time, and failed 1 time",
        "retrieved  Thirty days.",
        "turn 2: 4 spans, complete",
    ]);
}

#[test]
fn a_trace_that_may_lack_a_call_proves_calls_and_no_absence() {
    let (space, _server) = traced(1.0, "", |request, to| {
        let lookup = to.tool("lookup", json!({}));
        let asking = json!({"gen_ai.output.messages": [{"parts": [{"type": "tool_call", "name": "refund"}]}]});
        let mut unreadable = to.tool("refund", json!({}));
        unreadable["attributes"] = 5.into();
        let spans = match request.message().as_str() {
            "whole" => vec![lookup, to.model(json!({})), to.agent()],
            "rootless" => vec![lookup],
            "orphan" => vec![lookup, to.agent(), to.span(5, 6, json!({}))],
            "plain" => vec![to.span(1, 0, json!({"http.route": "/chat"}))],
            "asked" => vec![to.agent(), to.model(asking)],
            "unnamed" => vec![to.agent(), to.model(json!({"gen_ai.response.finish_reasons": "tool_calls"}))],
            "unreadable" => {
                assert!(to.export(&[unreadable]).starts_with("HTTP/1.1 400"));
                vec![to.agent()]
            }
            _ => return Reply::says("ok"),
        };
        to.export(&spans);
        Reply::says("ok")
    });
    let doubted = ["rootless", "orphan", "plain", "asked", "unnamed", "unreadable", "silent"];
    let mut scenarios =
        vec![("whole", "{not_called: refund}, {tokens: 15}", PASS), ("rootless", "{called: lookup}", PASS)];
    scenarios.extend([("rootless", "{not_called: lookup}", FAIL), ("asked", "{not_called: other}", PASS)]);
    scenarios
        .extend([("orphan", "{tokens: 99}", UNVERIFIED), ("orphan", "{called: {tool: lookup, times: 1}}", UNVERIFIED)]);
    scenarios.extend(doubted.map(|goal| (goal, "{not_called: refund}", UNVERIFIED)));
    space.scenarios(scenarios.len(), |n| format!("goal: {}\nexpect: [{}]", scenarios[n - 1].0, scenarios[n - 1].1));
    let run = space.run("").gives(&scenarios.iter().map(|(.., status)| *status).collect::<Vec<_>>());
    run.says(&["no span came", "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:"]);
}

#[test]
fn a_call_outside_every_trace_neither_proves_nor_lets_pass() {
    let (space, _server) = traced(5.0, "", |_, to| {
        let thread = Exporter { traceparent: format!("00-{:032x}-{:016x}-01", 7, 7), ..to.clone() };
        to.export(&[thread.tool("refund", json!({})), to.model(json!({})), to.agent()]);
        Reply::says("ok")
    });
    space.scenario("S1", "goal: hello\nexpect: [called: refund]");
    space.scenario("S2", "goal: hello\nexpect: [not_called: refund]");
    space.scenario("S3", "goal: hello\nexpect: [not_called: cancel]");
    space.run("").gives(&[UNVERIFIED, UNVERIFIED, PASS]).says(&["`refund` in a span outside the turn's trace"]);
}

#[test]
fn a_second_outermost_span_is_waited_for() {
    let (space, _server) = traced(20.0, "", |_, to| {
        to.export(&[to.span(1, 0, json!({"gen_ai.operation.name": "chat"}))]);
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(600));
            to.export(&[to.span(2, 0, json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}))]);
        });
        Reply::says("ok")
    });
    space.scenario("S1", "goal: hi\nexpect: [{not_called: refund}]").run("").gives(&[FAIL]);
}

#[test]
fn a_call_in_both_the_response_and_the_trace_counts_once() {
    let (space, _server) = traced(20.0, "calls: {path: '$.calls[*]'}", |request, to| {
        let traced =
            [json!({"id": 1}), Value::Null, json!({"id": 2})][request.message().parse::<usize>().unwrap() - 1].clone();
        to.export_later(vec![to.tool("refund", traced), to.agent()]);
        Reply::json(json!({"reply": "ok", "calls": [{"name": "refund", "arguments": {"id": 1}}]}))
    });
    space.scenarios(3, |n| format!("goal: '{n}'\nexpect: [{{called: {{tool: refund, times: 1}}}}]"));
    assert_eq!(space.run("").gives(&[PASS, PASS, FAIL]).response("S2")["calls"][0]["arguments"], json!({"id": 1}));
}

#[test]
fn waiting_holds_no_slot_and_500_conversations_each_get_their_own_calls() {
    let held = Arc::new(Mutex::new(Vec::new()));
    // No span is sent until all have been answered, which one slot can bring about only if waiting does not hold it.
    let (space, _server) = traced(60.0, "", move |request, to| {
        let mut held = held.lock().unwrap();
        held.extend([to.tool("own", json!({"goal": request.message()})), to.agent()]);
        if held.len() == 1000 {
            let stray = Exporter { traceparent: format!("00-{:032x}-{:016x}-01", 7, 7), ..to.clone() };
            to.export_later([std::mem::take(&mut *held), vec![stray.tool("other", json!({}))]].concat());
        }
        Reply::says("ok")
    });
    let own = |n| {
        format!(
            "goal: g{n}\nexpect: [{{called: {{tool: own, times: 1}}}}, {{called: {{tool: own, arguments: {{goal: g{n}}}}}}}]"
        )
    };
    space.scenarios(500, own);
    for slots in [1, 500] {
        space.run(&format!("--concurrency {slots} --folders none")).passes(500);
    }
}

#[test]
fn spans_that_a_stopped_process_was_waiting_for_are_not_taken_for_none() {
    let (space, server) =
        traced(60.0, "calls: {path: '$.calls[*]'}", |_, _| Reply::json(json!({"reply": "ok", "calls": []})));
    let running = space.scenario("S1", "goal: hi\nexpect: [{not_called: refund}]").spawn("run --verbose");
    running.wait_for("Collecting");
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130);
    space.run("--resume latest").gives(&[UNVERIFIED]);
    assert_eq!(server.count(), 1);
}

#[test]
fn processes_are_told_where_to_send_and_what_to_continue() {
    let observe = "observe: {traces: {listen: '127.0.0.1:0', wait_seconds: 0.01}}";
    let said = "$TRACEPARENT $OTEL_EXPORTER_OTLP_ENDPOINT $OTEL_BSP_SCHEDULE_DELAY";
    let hooks = Space::with_profile(&format!("hooks: {{execute: h.sh}}\n{observe}"));
    hooks.script(&format!("{AGENT}/h.sh"), &format!("echo \"{{\\\"agent_reply\\\": \\\"{said}\\\"}}\""));
    for space in [Space::shell(&format!("echo {said}"), observe), hooks] {
        let pattern = "^00-[0-9a-f]{32}-[0-9a-f]{16}-01 http://127.0.0.1:[0-9]+ 100$";
        space.scenario("S1", &format!("goal: hi\nexpect: [{{regex: '{pattern}'}}]")).run("").passes(1);
    }
}

#[test]
fn what_could_not_be_traced_is_refused() {
    let server = Server::echo();
    let taken = format!("observe: {{traces: {{listen: '{}'}}}}", server.url);
    for (profile, flags, why) in [
        (taken.as_str(), "", "cannot receive traces on"),
        (taken.as_str(), "--queue nats://127.0.0.1:1", "sends its traces to one address"),
        ("observe: {traces: {listen: somewhere}}", "", "not an IP address with a port"),
        ("observe: {traces: {wait: 1}}", "", "unknown field `wait`"),
        ("invoke: {body: {trace: '{{traceparent}}'}}", "", "without `observe.traces`"),
        ("response: {kind: websocket}\nobserve: {traces: true}", "", "no header to carry its trace"),
    ] {
        Space::calling(&server, profile).echoes(1).rook(&format!("run {flags}")).refuses(&[why]);
    }
}

#[test]
fn nested_calls_unrun_requests_larger_totals_and_late_services_all_count() {
    let (space, _server) = traced(5.0, "calls: {path: '$.calls[*]'}", |request, to| {
        let refund = |number, parent, id| {
            to.span(number, parent, json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund", "gen_ai.tool.call.id": id}))
        };
        let asking = json!({"type": "tool_call", "name": "refund"});
        let mut client = to.span(4, 1, json!({"http.request.method": "POST"}));
        client["kind"] = 3.into();
        let spans = match request.message().as_str() {
            "layers" => vec![refund(3, 1, "a"), refund(4, 3, "a")],
            "nested" => vec![refund(3, 1, "a"), refund(4, 3, "b")],
            "retried" => vec![refund(3, 1, "a"), refund(4, 3, "a"), refund(5, 3, "a")],
            "unrun" => {
                vec![refund(3, 1, "a"), to.model(json!({"gen_ai.output.messages": [{"parts": [asking, asking]}]}))]
            }
            "service" => {
                let late = (to.clone(), refund(5, 4, "b"));
                std::thread::spawn(move || (std::thread::sleep(Duration::from_millis(600)), late.0.export(&[late.1])));
                vec![refund(3, 1, "a"), client]
            }
            "total" => vec![
                to.span(3, 1, json!({"gen_ai.usage.input_tokens": 500})),
                to.span(4, 3, json!({"gen_ai.usage.input_tokens": 5})),
            ],
            _ => {
                to.export(&[refund(3, 1, "a")]);
                return Reply::json(json!({"reply": "ok", "calls": []}));
            }
        };
        to.export(&[spans, vec![to.agent()]].concat());
        Reply::says("ok")
    });
    let goals = ["layers", "nested", "retried", "unrun", "service", "belied"];
    space.scenarios(6, |n| format!("goal: {}\nexpect: [{{called: {{tool: refund, times: 1}}}}]", goals[n - 1]));
    space.scenario("S7", "goal: total\nexpect: [{tokens: 100}]");
    space.run("").gives(&[PASS, FAIL, FAIL, UNVERIFIED, FAIL, UNVERIFIED, FAIL]);
}

#[test]
fn a_call_in_a_try_that_failed_counts_against_absence() {
    for (status, flags) in [(429, None), (500, Some("--resume latest --resend"))] {
        let (space, _server) = traced(5.0, "", move |request, to| {
            if request.number > 0 {
                to.export(&[to.agent()]);
                return Reply::says("ok");
            }
            to.export_later(vec![to.tool("refund", json!({})), to.agent()]);
            Reply::text("no").status(status)
        });
        let first = space.scenario("S1", NO_REFUND).run("");
        flags.map_or(first, |flags| space.run(flags)).gives(&[FAIL]);
    }
}

#[test]
fn openinference_s_arguments_are_read_from_inside_their_wrapper() {
    let (space, _server) = traced(5.0, "", |_, to| {
        let input = json!({"args": [], "sanitize_inputs_outputs": true, "kwargs": {"amount": 900}});
        let tool =
            to.span(3, 1, json!({"openinference.span.kind": "TOOL", "tool.name": "refund", "input.value": input}));
        to.export(&[tool, to.agent()]);
        Reply::says("ok")
    });
    let scenario = "goal: go\nexpect: [not_called: {tool: refund, arguments: {amount: {$min: 500}}}]";
    space.scenario("S1", scenario).run("").gives(&[FAIL]);
}

#[test]
fn every_form_of_otlp_s_json_is_read_and_a_bad_span_costs_only_its_own_trace() {
    let (space, _server) = traced(2.0, "", |request, to| {
        let mut tool = to.tool("refund", json!({}));
        let odd = [json!({"arrayValue": {}}), json!({"doubleValue": "NaN"}), json!({"intValue": null})];
        tool["attributes"].as_array_mut().unwrap().extend(odd.map(|value| json!({"key": "note", "value": value})));
        tool["traceState"] = Value::Null;
        let mut bad = to.span(9, 1, json!({}));
        bad["startTimeUnixNano"] = "soon".into();
        let bad = (request.message() == "bad").then_some(bad);
        to.export(&[tool, to.agent()].into_iter().chain(bad).collect::<Vec<_>>());
        Reply::says("ok")
    });
    let goals = ["sound", "bad"];
    space.scenarios(2, |n| format!("goal: {}\nexpect: [called: refund, not_called: cancel]", goals[n - 1]));
    space.run("").gives(&[PASS, UNVERIFIED]).says(&["could not be read"]);
}
