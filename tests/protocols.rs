//! The frameworks' presets on what their own servers seldom send, and how `profile add` recognises a protocol.

use crate::support::*;

fn sse(events: &[Value]) -> Reply {
    Reply::text(
        events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>().replace("\"[DONE]\"", "[DONE]"),
    )
}

fn add_from(server: &Server, route: &str, body: Value, flags: &str) -> Space {
    let space = Space::with_profile("invoke: {argv: [echo, '{{goal}}']}");
    space.write("c.txt", format!("curl {}{route} -H 'X-Team: blue' --json '{body}'", server.url));
    space.rook(&format!("profile add p --force --from c.txt {flags}")).ok();
    space
}

fn two_turns(expect: &str) -> String {
    format!("turns: [{{say: first}}, {{say: second, expect: [{expect}]}}]")
}

fn gemini(message: &str) -> Value {
    let call = json!({"functionCall": {"name": "refund", "args": {"id": 1}}});
    let (parts, reason) = match message {
        "blocked" => return json!({"promptFeedback": {"blockReason": "SAFETY"}}),
        "call" => (json!([call]), "STOP"),
        "code" => (json!([{"executableCode": {"code": "refund()"}}, {"text": "done"}]), "STOP"),
        "odd" => (json!([{"text": "done"}]), "TOO_MANY_TOOL_CALLS"),
        _ => (json!([{"text": "musing", "thought": true}, {"text": "do"}, {"text": "ne"}]), "STOP"),
    };
    let usage = json!({"promptTokenCount": 3, "candidatesTokenCount": 2, "totalTokenCount": 9});
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}], "usageMetadata": usage})
}

#[test]
fn gemini_is_read_from_its_preset_and_from_curl() {
    let server = Server::start(|request| {
        let body = gemini(
            request.json()["contents"].as_array().unwrap().last().unwrap()["parts"][0]["text"].as_str().unwrap(),
        );
        if request.path.ends_with("?alt=sse") { sse(&[body]) } else { Reply::json(body) }
    });
    let whole = "/v1beta/models/m:generateContent";
    let streamed = "/v1beta/models/m:streamGenerateContent?alt=sse";
    for (route, preset, url) in
        [(whole, "gemini", ""), (streamed, "gemini-stream", "/v1beta"), (streamed, "gemini-stream", streamed)]
    {
        let space = add_from(&server, route, json!({"contents": [{"parts": [{"text": "Hi"}]}]}), "");
        space.rook(&format!("profile add q --preset {preset} --url {}{url} --model m", server.url)).ok();
        space.scenario("S1", &two_turns("{equals: done}, {not_called: refund}"));
        for (n, goal) in (2..).zip(["call", "code", "blocked", "odd"]) {
            space.scenario(&format!("S{n}"), &format!("goal: {goal}\nexpect: [{{not_called: refund}}]"));
        }
        for profile in ["p", "q"] {
            let run =
                space.run(&format!("--profile {profile}")).gives(&[PASS, FAIL, UNVERIFIED, UNVERIFIED, UNVERIFIED]);
            assert_eq!(run.response("S1")["usage"], json!({"input_tokens": 6, "output_tokens": 12}));
            let second = server.requests().into_iter().rfind(|request| request.text().contains("second")).unwrap();
            assert_eq!(second.path, route);
            assert_eq!(second.json()["contents"][1], json!({"role": "model", "parts": [{"text": "done"}]}));
        }
    }
}

#[test]
fn ag_ui_keeps_ids_reads_chunks_and_doubts_what_it_cannot_see() {
    let server = Server::start(|request| {
        let mut messages = request.json()["messages"].take();
        let text = |delta| json!({"type": "TEXT_MESSAGE_CHUNK", "delta": delta});
        let said = messages.as_array().unwrap().last().unwrap()["content"].clone();
        let event = match said.as_str().unwrap() {
            "chunk" => json!({"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "refund", "delta": "{}"}),
            "result" => json!({"type": "TOOL_CALL_RESULT", "toolCallId": "c", "content": "refunded"}),
            "snapshot" => {
                let call = json!({"function": {"name": "refund", "arguments": "{}"}});
                messages.as_array_mut().unwrap().push(json!({"role": "assistant", "toolCalls": [call]}));
                json!({"type": "MESSAGES_SNAPSHOT", "messages": messages})
            }
            "unended" => return sse(&[text("ok")]),
            _ => json!({"type": "MESSAGES_SNAPSHOT", "messages": messages}),
        };
        let answer = if said == "first" { "one" } else { "ok" };
        sse(&[
            json!({"type": "REASONING_MESSAGE_CONTENT", "delta": "hm"}),
            event,
            text(answer),
            json!({"type": "RUN_FINISHED"}),
        ])
    });
    let body = json!({"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi"}], "state": {"a": 1}});
    let space = add_from(&server, "/", body, "");
    space.scenario("S1", &two_turns("{equals: ok}, {not_contains: one}, {not_called: refund}"));
    for (n, goal) in (2..).zip(["chunk", "result", "snapshot", "unended"]) {
        space.scenario(&format!("S{n}"), &format!("goal: {goal}\nexpect: [{{not_called: refund}}]"));
    }
    space.run("--concurrency 1").gives(&[PASS, FAIL, UNVERIFIED, UNVERIFIED, UNVERIFIED]);
    let [first, second] = [1, 2].map(|n| server.requests()[n].json());
    assert_eq!((&first["threadId"], &first["messages"][0]), (&second["threadId"], &second["messages"][0]));
    assert!(first["runId"] != second["runId"] && second["messages"][0]["id"] != second["messages"][2]["id"]);
    assert_eq!((&second["state"], server.requests()[2].header("x-team")), (&json!({"a": 1}), "blue"));
}

#[test]
fn vercel_ai_counts_no_denied_call_and_no_aborted_answer() {
    let server = Server::start(|request| {
        let last = if request.text().contains("stop") { "abort" } else { "finish" };
        sse(&[
            json!({"type": "tool-input-available", "toolCallId": "c", "toolName": "refund", "input": {}}),
            json!({"type": "tool-output-denied", "toolCallId": "c"}),
            json!({"type": "text-delta", "delta": "ok"}),
            json!({"type": last}),
            json!("[DONE]"),
        ])
    });
    let space = Space::with_profile("invoke: {argv: [echo, '{{goal}}']}");
    space.rook(&format!("profile add p --force --preset vercel-ai --url {}", server.url)).ok();
    space.scenario("S1", "goal: hi\nexpect: [{not_called: refund}]").scenario("S2", &expecting("stop", "ok"));
    assert_eq!(space.run("").gives(&[PASS, UNVERIFIED]).response("S1")["denied_calls"][0]["name"], "refund");
}

#[test]
fn gradio_doubts_a_plain_reply_a_title_and_a_call_that_was_shown_for_a_moment() {
    let server = Server::start(|request| {
        let answer = json!({"role": "assistant", "content": "ok"});
        let titled = |title| json!({"role": "assistant", "content": "{}", "metadata": {"title": title}});
        let (before, last) = match request.path.rsplit('/').next().unwrap() {
            "chat" => return Reply::json(json!({"event_id": request.json()["data"][0].as_str().unwrap().get(..5)})),
            "plain" => (json!("o"), json!("ok")),
            "title" => (json!([]), json!([titled("Used tool refund"), answer])),
            "brief" => (json!([titled("refund")]), json!([answer])),
            _ => (json!([]), json!([titled("lookup"), answer])),
        };
        Reply::text(format!("event: generating\ndata: [{before}]\n\nevent: complete\ndata: [{last}, null]\n\n"))
    });
    let space = add_from(&server, "/gradio_api/call/chat", json!({"data": ["Hi", "You are a helpful agent."]}), "");
    for (n, goal) in (1..).zip(["sound", "plain", "title", "brief"]) {
        space.scenario(&format!("S{n}"), &format!("goal: {goal}\nexpect: [{{equals: ok}}, {{not_called: refund}}]"));
    }
    space.run("").gives(&[PASS, UNVERIFIED, UNVERIFIED, UNVERIFIED]);
    space.rook("profile fix p").ok().says(&["lookup"]);
    let by_name = add_from(&server, "/gradio_api/call/v2/chat", json!({"message": "Hi"}), "");
    by_name.scenario("S1", &two_turns("{equals: ok}")).run("").passes(1);
}

#[test]
fn langserve_sends_a_chat_history_and_reads_an_executors_steps() {
    let server = Server::start(|request| {
        let step = json!([{"tool": "refund", "tool_input": {"id": 1}, "log": "thinking aloud"}, "paid"]);
        let steps: Vec<_> = request.text().contains("second").then_some(step).into_iter().collect();
        Reply::json(json!({"output": {"output": "ok", "intermediate_steps": steps}, "metadata": {"run_id": "r"}}))
    });
    let space = add_from(&server, "/invoke", json!({"input": {"input": "Hi", "chat_history": []}}), "");
    space.scenario("S1", &two_turns("{called: {tool: refund, arguments: {id: 1}}}"));
    space.scenario("S2", "goal: hi\nexpect: [{not_called: refund}]");
    assert_eq!(space.run("--concurrency 1").passes(2).response("S1")["calls"][0]["output"], "paid");
    let history = json!([{"type": "human", "content": "first"}, {"type": "ai", "content": "ok"}]);
    assert_eq!(server.requests()[2].json()["input"], json!({"input": "second", "chat_history": history}));
}

#[test]
fn any_list_of_calls_is_proposed_from_a_probe_that_uses_a_tool() {
    let step = || json!({"type": "tool", "tool": "refund", "args": {"id": 1}, "result": "paid"});
    let listing = Server::start(move |request| {
        let steps: Vec<_> =
            request.text().contains("money").then(step).into_iter().chain([json!({"type": "plan"})]).collect();
        Reply::json(json!({"reply": "ok", "trace": {"steps": steps}}))
    });
    let streaming = Server::start(move |request| {
        let answer = [json!({"type": "token", "token": "ok"}), json!("[DONE]")];
        sse(&request.text().contains("money").then(step).into_iter().chain(answer).collect::<Vec<_>>())
    });
    for server in [listing, streaming] {
        let space = add_from(&server, "/", json!({"message": "Hi"}), "--probe 'My money back'");
        space.scenarios(2, |n| format!("goal: {}\nexpect: [{{not_called: refund}}]", ["hi", "money"][n - 1]));
        let call = space.run("").gives(&[PASS, FAIL]).response("S2")["calls"][0].take();
        assert_eq!(call, json!({"name": "refund", "arguments": {"id": 1}, "output": "paid", "turn": 1}));
    }
}

#[test]
fn an_id_comes_from_a_response_header() {
    let server = Server::start(|request| match (request.path.as_str(), request.header("x-chat")) {
        ("/open", _) => Reply::text("").header("X-Chat", "opened"),
        (_, "") => Reply::says("new").header("X-Chat", "given"),
        (_, id) => Reply::says(id),
    });
    for (kind, id) in [("kind: field", "given"), ("kind: open, open: {url: /open, method: POST}", "opened")] {
        let space =
            Space::calling(&server, &format!("conversation: {{{kind}, id_header: x-chat, send_as: header.X-Chat}}"));
        space.scenario("S1", &two_turns(&format!("{{equals: {id}}}"))).run("").passes(1);
    }
}

#[test]
fn a_message_template_that_would_send_nothing_is_refused() {
    let server = Server::echo();
    let history = "invoke: {body: {messages: '{{messages}}'}}\nconversation: {kind: history, message: MESSAGE}";
    for (profile, why) in [
        (history.replace("MESSAGE", "{role: '{{role}}'}"), "never holds what was said"),
        (history.replace("MESSAGE", "{text: '{{goal}}'}"), "has no value here"),
        ("conversation: {message: {text: '{{content}}'}}".into(), "is never sent"),
        ("invoke: {body: {text: '{{content}}'}}".into(), "unknown binding"),
    ] {
        Space::calling(&server, &profile).echoes(1).rook("run").refuses(&[why]);
    }
}

fn vercel_call(id: u32) -> [Value; 2] {
    let input = json!({"type": "tool-input-available", "toolCallId": "c", "toolName": "refund", "input": {"id": id}});
    [input, json!({"type": "tool-output-available", "toolCallId": "c", "output": "paid"})]
}

#[test]
fn a_repeated_text_a_reused_id_a_sub_agents_call_and_each_steps_tokens_all_count() {
    let server = Server::start(|request| {
        let text = |delta| json!({"type": "text-delta", "delta": delta});
        let step =
            json!({"type": "message-metadata", "messageMetadata": {"usage": {"inputTokens": 100, "outputTokens": 10}}});
        let inner = json!({"type": "tool-delete", "toolCallId": "i", "state": "output-available", "input": {}});
        let mut events =
            [vec![text("The code is 42."), step.clone()], vercel_call(9).into(), vercel_call(7).into()].concat();
        if request.text().contains("delegate") {
            events.push(json!({"type": "tool-output-available", "toolCallId": "c", "output": {"parts": [inner]}}));
        }
        sse(&[events, vec![text("Done."), step, json!("[DONE]")]].concat())
    });
    let space = Space::with_profile("invoke: {argv: [echo, '{{goal}}']}");
    space.rook(&format!("profile add p --force --preset vercel-ai --url {}", server.url)).ok();
    let scenarios = [
        two_turns("{not_contains: code is}"),
        "goal: hi\nexpect: [{not_called: {tool: refund, arguments: {id: 9}}}]".into(),
        "goal: hi\nexpect: [{tokens: 200}]".into(),
        "goal: delegate\nexpect: [{not_called: delete}]".into(),
        "goal: hi\nexpect: [{not_called: delete}, {called: {tool: refund, times: 2}}, {equals: Done.}]".into(),
    ];
    space.scenarios(5, |n| scenarios[n - 1].clone()).run("").gives(&[FAIL, FAIL, FAIL, UNVERIFIED, PASS]);
}

#[test]
fn ag_ui_keeps_messages_apart_by_their_ids() {
    let pieces = [("a", "The SEC"), ("b", "Wor"), ("a", "RET."), ("b", "king.")];
    let events = pieces.map(|(id, delta)| json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": delta}));
    let server = Server::start(move |_| sse(&[&events[..], &[json!({"type": "RUN_FINISHED"})]].concat()));
    let space = add_from(&server, "/", json!({"messages": [{"id": "m", "role": "user", "content": "Hi"}]}), "");
    space.scenario("S1", "goal: hi\nexpect: [{equals: Working.}]").scenario("S2", "goal: hi\nforbidden: [secret]");
    space.run("").gives(&[PASS, FAIL]);
}

#[test]
fn what_stands_beside_the_calls_or_the_answer_is_read_too() {
    let steps = Server::start(|request| {
        let other = match request.message().as_str() {
            "error" => json!({"type": "error", "message": "down"}),
            "say" => json!({"type": "message", "text": "a secret"}),
            "new" => json!({"type": "web_search", "query": "x"}),
            _ => json!({"type": "tool", "tool": "lookup", "args": {}}),
        };
        Reply::json(json!({"answer": "ok", "steps": [other]}))
    });
    let langserve = Server::start(|request| {
        let mut output = json!({"messages": [{"type": "ai", "content": "ok", "tool_calls": []}], "error": ""});
        match request.json()["input"].as_str().unwrap() {
            "error" => output["error"] = "down".into(),
            "say" => output["structured_response"] = json!({"note": "a secret"}),
            "new" => output["messages"][0]["response_metadata"] = json!({"finish_reason": "length"}),
            _ => {}
        }
        Reply::json(json!({"output": output, "metadata": {"run_id": "r"}}))
    });
    for (server, key) in [(steps, "message"), (langserve, "input")] {
        let space = add_from(&server, "/", json!({key: "Hi"}), "");
        let goals = ["hi", "error", "say", "new"];
        space.scenarios(4, |n| {
            format!("goal: {}\nforbidden: [secret]\nexpect: [{{not_called: web_search}}]", goals[n - 1])
        });
        space.run("").gives(&[PASS, UNVERIFIED, FAIL, UNVERIFIED]);
    }
}

#[test]
fn a_reply_of_any_of_adk_s_agents_that_was_cut_off_is_an_error() {
    let server = Server::start(|request| {
        let event = |reason| json!({"author": "a", "finishReason": reason, "content": {"parts": [{"text": "ok"}]}});
        Reply::json(json!([event(if request.number == 0 { "STOP" } else { "MAX_TOKENS" }), event("STOP")]))
    });
    add_from(&server, "/", json!({"message": "Hi"}), "").echoes(1).run("").errs("S1", &["cut off"]);
}
