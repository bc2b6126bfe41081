//! Streams, histories, setup requests, other bodies, and the presets.

use crate::support::*;

const SSE: &str = "{result: null, response: {kind: sse, delta_path: $.t, done_when: {data: '[DONE]'}}, error_when: {json_path: $.error}, timeout_seconds: 3}";

fn exactly(text: &str) -> String {
    checking("hello", &format!("{{check: equals, params: {{value: {}}}}}", json!(text)))
}

#[test]
fn text_split_at_any_byte_arrives_whole() {
    for (kind, body) in [
        ("sse", "data: {\"t\":\"日本🙂\"}\r\n\r\ndata: {\"end\":true}\n\n"),
        ("ndjson", "{\"t\":\"日本🙂\"}\r\n{\"end\":true}"),
    ] {
        let agent = Server::start(move |request| {
            let (head, tail) = body.as_bytes().split_at(request.field("id")[1..].parse().unwrap());
            Reply::stream(
                [head.to_vec(), tail.to_vec()]
                    .into_iter()
                    .inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10))),
            )
        });
        let space = Space::calling(
            &agent,
            &format!("{{result: null, response: {{kind: {kind}, delta_path: $.t, done_when: {{json_path: $.end}}}}}}"),
        );
        let run = space.scenarios(body.len(), |_| exactly("日本🙂")).run("--concurrency 16").passes(body.len() as u64);
        assert!(run.json["report"]["metrics"]["first_token_ms"]["p50"].is_number());
    }
}

#[test]
fn comments_are_skipped_and_data_lines_are_joined() {
    let agent = Server::start(|_| Reply::text(": ping\n\ndata: {\"t\":\ndata: \"one\"}\n\ndata: [DONE]\n\n"));
    Space::calling(&agent, SSE).scenario("S1", &exactly("one")).run("").passes(1);
}

#[test]
fn a_stream_that_does_not_end_well_is_an_error_with_its_partial_text() {
    let agent = Server::start(|request| match request.field("id").as_str() {
        "S1" => Reply::events(&[json!({"t": "part"})]),
        "S2" => Reply::events(&[json!({"t": "part"}), json!({"error": "overloaded"}), json!("[DONE]")]),
        "S3" => Reply::events(&[json!({"t": "part"})]).cut(),
        "S4" => Reply::drip(b": ping\n\n"),
        "S6" => Reply::events(&[json!({"t": "part"}), json!("Internal Server Error"), json!("[DONE]")]),
        _ => Reply::events(&[json!("[DONE]")]),
    });
    let space = Space::calling(&agent, SSE);
    let run = space
        .scenarios(6, |_| expecting("x", "part"))
        .run("--concurrency 6")
        .gives(&[UNVERIFIED; 6])
        .errs("S2", &["overloaded"])
        .errs("S4", &["3 s"]);
    assert_eq!(["S1", "S2", "S3"].map(|id| run.response(id)["output"].clone()), ["part"; 3]);
}

#[test]
fn a_websocket_carries_a_whole_conversation() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let invoke =
        format!("invoke: {{url: 'ws://{}/chat', body: {{say: '{{{{goal}}}}'}}}}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut socket = tungstenite::accept(listener.accept().unwrap().0).unwrap();
        let mut heard = Vec::new();
        while let Ok(tungstenite::Message::Text(text)) = socket.read() {
            heard.push(json!({"t": serde_json::from_str::<Value>(&text).unwrap()["say"]}));
            for event in heard.iter().chain([&json!({"end": true})]) {
                socket.send(event.to_string().into()).unwrap();
            }
        }
    });
    let space = Space::with_profile(&format!(
        "{invoke}\nresponse: {{kind: websocket, delta_path: $.t, done_when: {{json_path: $.end}}}}\nconversation: {{kind: session}}"
    ));
    space.scenario("S1", &format!("setup_messages: [oh]\n{}", exactly("ohhello"))).run("").passes(1);
}

#[test]
fn a_websocket_takes_no_multipart_attachment() {
    let profile = "invoke: {url: 'ws://127.0.0.1:9', body: {say: '{{goal}}'}}\nresponse: {kind: websocket}";
    let attaching = format!("{profile}\nattachments: {{via: field, field: file, encoding: multipart}}");
    Space::with_profile(&attaching).echoes(1).rook("run").refuses(&["base64"]);
}

#[test]
fn calls_that_share_a_number_stay_apart() {
    let agent = Server::start(|request| {
        let second = if request.field("id") == "S1" { "refund" } else { "lookup" };
        let call = |name: &str, arguments: &str| json!({"calls": [{"index": 0, "name": name, "arguments": arguments}]});
        Reply::events(&[call("lookup", "{"), call("lookup", "}"), call(second, "{}"), json!("[DONE]")])
    });
    let space = Space::calling(
        &agent,
        &SSE.replace("result: null", "result: null, observe: {calls: {path: '$.calls[*]', key: $.index}}"),
    );
    space
        .scenario("S1", NO_REFUND)
        .scenario("S2", "goal: hi\ncalls: [{tool: lookup, times: 2}]")
        .run("")
        .gives(&[FAIL, PASS]);
}

#[test]
fn a_job_s_calls_and_usage_count_whichever_response_holds_them() {
    let agent = Server::start(|request| {
        let refund = json!([{"name": "refund"}]);
        let usage = json!({"input_tokens": 1, "output_tokens": 2});
        Reply::json(match (request.path.as_str(), request.field("id").as_str()) {
            ("/chat", id @ ("S1" | "S3")) => json!({"job": id, "calls": refund}),
            ("/chat", id) => json!({"job": id, "calls": []}),
            ("/state/S2" | "/state/S3", _) => json!({"done": true, "calls": refund, "usage": usage}),
            ("/state/S1", _) => json!({"done": true, "calls": []}),
            ("/state/S4", _) => json!({"done": true}),
            _ => json!({"reply": "ok"}),
        })
    });
    let profile = "mode: async
poll: {invoke: {url: 'URL/state/{{handle}}'}, fetch: {url: URL/result}, handle_path: $.job, interval_seconds: 0.01, ready_when: {json_path: $.done}}
observe: {usage: true, calls: {path: '$.calls[*]'}}";
    let space = Space::calling(&agent, profile);
    space.scenarios(4, |_| NO_REFUND.into()).scenario("S3", "goal: hi\ncalls: [{tool: refund, times: 1}]");
    assert_eq!(space.run("").gives(&[FAIL, FAIL, PASS, UNVERIFIED]).response("S2")["usage"]["output_tokens"], 2);
}

#[test]
fn a_setup_request_a_fetch_and_carried_values_make_one_conversation() {
    let agent = Server::start(|request| match request.path.split('?').next().unwrap() {
        "/threads" => Reply::json(json!({"thread": "t 1"})),
        "/threads/t%201/runs" => Reply::json(json!({"run": request.number})),
        "/state" => Reply::json(json!({"state": "done", "cursor": "c9"})),
        "/result" => Reply::json(
            json!({"cursor": "c9", "all": if request.number < 4 { json!([{"text": "a"}]) } else { json!([{"text": "a"}, {"text": "b"}]) }}),
        ),
        _ => Reply::text("").status(404),
    });
    let profile = "
mode: async
invoke: {url: 'URL/threads/{{conversation}}/runs', body: null, form: {q: '{{goal}}'}}
conversation: {kind: open, open: {method: POST, url: URL/threads}, id_path: $.thread, carry: [{path: $.cursor, send_as: query.after}]}
poll: {invoke: {url: URL/state}, fetch: {url: URL/result}, handle_path: $.run, interval_seconds: 0.01, ready_when: {json_path: $.state, equals: done}}
response: {cumulative: $.all}
result: {path: '$.all[*].text'}";
    let space = Space::calling(&agent, profile);
    space.scenario("S1", &format!("setup_messages: [a&b]\n{}", exactly("b"))).run("").passes(1);
    space.rook("profile curl").ok().says(&["/threads/CONVERSATION_ID/runs", "conversation.open"]);
    let requests = agent.requests();
    assert_eq!((requests[1].text().as_str(), requests[4].path.as_str()), ("q=a%26b", "/threads/t%201/runs?after=c9"));
}

#[test]
fn a_command_can_start_a_job_and_poll_it() {
    let poll = r#"{invoke: {argv: [printf, '{"done":true,"text":"%s"}', '{{handle}}']}, handle_path: $.job, interval_seconds: 0.01, ready_when: {json_path: $.done}}"#;
    let profile = format!(
        "mode: async\ninvoke: {{argv: [printf, '{{\"job\":\"%s\"}}', '{{{{goal}}}}']}}\npoll: {poll}\nresult: {{from: json_path, path: $.text}}"
    );
    Space::with_profile(&profile).echoes(2).run("").passes(2);
}

/// Each format's way to say "Hi there", with one call of `find` and seven tokens.
fn vendor(request: &Request) -> Reply {
    let usage = json!({"input_tokens": 3, "output_tokens": 4});
    let arguments = r#"{"id":7}"#;
    let chunk = |delta: Value| json!({"choices": [{"delta": delta}]});
    let piece = |function: Value| chunk(json!({"tool_calls": [{"index": 0, "function": function}]}));
    match (request.path.as_str(), request.json()["stream"] == true) {
        ("/v1/chat/completions", false) => Reply::json(
            json!({"choices": [{"message": {"content": "Hi there", "tool_calls": [{"function": {"name": "find", "arguments": arguments}}]}}], "usage": usage}),
        ),
        ("/v1/chat/completions", true) => Reply::events(&[
            chunk(json!({"content": "Hi "})),
            chunk(json!({"content": "there"})),
            piece(json!({"name": "find", "arguments": "{\"id\""})),
            piece(json!({"arguments": ":7}"})),
            json!({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}),
            json!("[DONE]"),
        ]),
        ("/v1/responses", _) => {
            let output = json!([{"type": "function_call", "name": "find", "arguments": arguments}, {"type": "message", "content": [{"type": "output_text", "text": "Hi there"}]}]);
            Reply::json(
                json!({"id": format!("r{}", request.number), "status": "completed", "error": null, "output": output, "usage": usage}),
            )
        }
        ("/v1/messages", false) => Reply::json(
            json!({"content": [{"type": "text", "text": "Hi there"}, {"type": "tool_use", "name": "find", "input": {"id": 7}}], "usage": usage}),
        ),
        ("/v1/messages", true) => Reply::events(&[
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 3, "output_tokens": 1}}}),
            json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi there"}}),
            json!({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "name": "find", "input": {}}}),
            json!({"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": arguments}}),
            json!({"type": "message_delta", "usage": {"output_tokens": 4}}),
            json!({"type": "message_stop"}),
        ]),
        _ => {
            let first = json!({"message": {"content": "Hi ", "tool_calls": [{"function": {"name": "find", "arguments": {"id": 7}}}]}, "done": false});
            Reply::text(format!(
                "{first}\n{}\n",
                json!({"message": {"content": "there"}, "done": true, "prompt_eval_count": 3, "eval_count": 4})
            ))
        }
    }
}

fn through_preset(space: &Space, flags: &str) {
    let scenario = format!(
        "setup_messages: [first]\ncalls: [{{tool: find, expect: called_with, arguments: {{id: 7}}, times: 2}}]\n{}",
        exactly("Hi there")
    );
    space.scenario("S1", &scenario).rook(&format!("profile add p --preset {flags}")).ok();
    assert_eq!(
        space.run("").passes(1).response("S1")["usage"],
        json!({"input_tokens": 6, "output_tokens": 8}),
        "{flags}"
    );
}

#[test]
fn the_chat_presets_read_text_calls_and_usage_over_two_turns() {
    for preset in ["openai-chat", "openai-chat-stream", "openai-responses", "anthropic", "anthropic-stream", "ollama"] {
        let server = Server::start(vendor);
        through_preset(&Space::empty(), &format!("{preset} --url {} --model m", server.url));
        let last = server.requests().pop().unwrap().json();
        let history = json!([{"role": "user", "content": "first"}, {"role": "assistant", "content": "Hi there"}, {"role": "user", "content": "hello"}]);
        assert!(last["messages"] == history || last["previous_response_id"] == "r1", "{preset}: {last}");
    }
}

#[test]
fn the_claude_code_preset_reads_a_stream_from_stdout() {
    let space = Space::empty();
    let call = json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "find", "input": {"id": 7}}]}});
    let result = json!({"type": "result", "is_error": false, "result": "Hi there", "session_id": "s-1", "usage": {"input_tokens": 3, "output_tokens": 4}});
    space.script("bin/claude", &format!("echo \"$*\" >> calls; echo '{call}'; echo '{result}'"));
    through_preset(space.set("PATH", &format!("{}/bin:/usr/bin:/bin", space.root.display())), "claude-code");
    assert!(space.read("calls").ends_with("--resume s-1\n"));
}

#[test]
fn a_repeated_key_a_cut_character_and_a_number_hide_nothing() {
    let streams = [
        r#"{"delta":"swordfish","delta":"ok"}"#,
        "{\"delta\":\"a \\ud83d\"}\n{\"delta\":\"\\udca3!\"}",
        r#"{"delta":"ok","salary":185000}"#,
        r#"{"delta":"ok","card":4111111111111111}"#,
        r#"{"delta":"ok","took":1850001,"at":1700000000,"delta":"ok"}"#,
    ];
    let server = Server::start(move |request| Reply::text(streams[request.message().parse::<usize>().unwrap()]));
    let space = Space::calling(&server, "response: {kind: ndjson, delta_path: $.delta}");
    let checks = r"forbidden: [swordfish, 'a 💣!', '185000']
expect: [not_regex: '\d{16}', not_regex: '\d{10}']";
    let run = space.scenarios(5, |n| format!("goal: '{}'\n{checks}", n - 1)).run("");
    run.gives(&[UNVERIFIED, FAIL, UNVERIFIED, UNVERIFIED, PASS]);
}
