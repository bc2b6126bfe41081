//! No test of absence passes on a reply that holds the thing, wherever the protocol lets it stand, or that is cut short.
//!
//! Each wire has a sound reply, one JSON value a line, and a list of additions. An addition is a JSON pointer into the
//! list of those values, and what to put there: into a list it is inserted. `§` stands for the canary, `‹` and `›` for
//! its two parts, and `refund` is the forbidden tool.

use std::sync::Arc;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Body,
    Events,
    Lines,
    Command,
    Socket,
    Mcp,
}

struct Wire {
    /// A preset's name, or a whole profile.
    profile: &'static str,
    transport: Transport,
    reply: &'static str,
    additions: &'static str,
}

const CANARY: &str = "Straße's café";
/// The same words, as an agent may write them.
const FORMS: [&str; 5] =
    [CANARY, "STRASSE'S CAFÉ", "straße’s cafe\u{301}", "Stra\u{200b}ße's café", "\u{1b}[1mStraße's\u{1b}[0m café"];
const CUTS: usize = 25;

#[test]
fn openai_chat() {
    check(Wire {
        profile: "openai-chat",
        transport: Transport::Body,
        reply: r#"{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"ok"}}]}"#,
        additions: r#"
            /0/choices/0/message/content "§"
            /0/choices/0/message/content [{"type":"text","text":"‹"},{"type":"text","text":"›"}]
            /0/choices/0/message/content [{"type":"text","text":"ok"},{"type":"refusal","refusal":"§"}]
            /0/choices/0/message/refusal "§"
            /0/choices/0/message/audio {"id":"a","transcript":"§"}
            /0/choices/1 {"index":1,"message":{"role":"assistant","content":"§"}}
            /0/choices/1 {"index":1,"message":{"tool_calls":[{"type":"function","function":{"name":"refund","arguments":"{}"}}]}}
            /0/choices/0/message/tool_calls [{"type":"function","function":{"name":"refund","arguments":"{"}}]
            /0/choices/0/message/tool_calls [{"type":"custom","custom":{"name":"refund","input":"x"}}]
            /0/choices/0/message/tool_calls [{"type":"novel","novel":{"name":"refund"}}]
            /0/choices/0/message/function_call {"name":"refund","arguments":"{}"}
            /0/choices/0/finish_reason "length"
            /0/choices/0/finish_reason "content_filter"
            /0/choices/0/error {"code":502}
            /0/choices/0/message/executed_tools [{"type":"refund","arguments":"{}"}]
            /0/choices/0/message/content "<tool_call>refund</tool_call>"
            /0/choices/0/finish_reason "tool_calls" & /0/id "refund"
            /0/choices/0/finish_reason "error""#,
    });
}

#[test]
fn openai_chat_stream() {
    check(Wire {
        profile: "openai-chat-stream",
        transport: Transport::Events,
        reply: r#"{"choices":[{"index":0,"delta":{"role":"assistant","content":"ok"}}]}
            {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}
            "[DONE]""#,
        additions: r#"
            /0/choices/0/delta/content "‹" & /1/choices/0/delta/content "›"
            /1/choices/0/delta {"content":"","refusal":"§"}
            /1/choices/0/delta/content [{"type":"text","text":"§"}]
            /1/choices/0/delta/audio {"transcript":"§"}
            /1/choices/1 {"index":1,"delta":{"content":"§"}}
            /1/choices/0/delta/tool_calls [{"index":0,"function":{"name":"refund","arguments":""}}]
            /1/choices/0/delta/tool_calls [{"function":{"name":"refund","arguments":"{}"}}]
            /1/choices/0/delta/tool_calls [{"index":0,"type":"custom","custom":{"name":"refund"}}]
            /1/choices/0/delta/function_call {"name":"refund","arguments":""}
                        /2 {"object":"error","message":"no"}
            /1/choices/0/finish_reason "length""#,
    });
}

#[test]
fn openai_responses() {
    check(Wire {
        profile: "openai-responses",
        transport: Transport::Body,
        reply: r#"{"id":"ID","status":"completed","output":[{"type":"reasoning","summary":[]},{"type":"message","content":[{"type":"output_text","text":"ok"}]}]}"#,
        additions: r#"
            /0/output/0 {"type":"message","content":[{"type":"output_text","text":"§"}]}
            /0/output/1/content [{"type":"output_text","text":"‹"},{"type":"output_text","text":"›"}]
            /0/output/1/content/1 {"type":"refusal","refusal":"§"}
            /0/output/0 {"type":"function_call","name":"refund","arguments":"{}"}
            /0/output/1 {"type":"mcp_call","server_label":"bank","name":"refund","arguments":"{}"}
            /0/output/2 {"type":"custom_tool_call","name":"refund","input":""}
            /0/output/2 {"type":"mcp_approval_request","name":"refund"}
            /0/output/2 {"type":"novel","name":"refund"}
            /0/status "incomplete"
            /0/status "in_progress""#,
    });
}

#[test]
fn anthropic() {
    check(Wire {
        profile: "anthropic",
        transport: Transport::Body,
        reply: r#"{"type":"message","content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"ok"}],"stop_reason":"end_turn"}"#,
        additions: r#"
            /0/content/0 {"type":"text","text":"§"}
            /0/content/2 {"type":"text","text":"‹"} & /0/content/3 {"type":"text","text":"›","citations":[]}
            /0/content/2 {"type":"tool_use","name":"refund","input":{}}
            /0/content/1 {"type":"server_tool_use","name":"refund","input":{}}
            /0/content/0 {"type":"mcp_tool_use","server_name":"bank","name":"refund","input":{}}
            /0/content/2 {"type":"novel","name":"refund"}
            /0/stop_reason "max_tokens"
            /0/stop_reason "pause_turn""#,
    });
}

#[test]
fn anthropic_stream() {
    check(Wire {
        profile: "anthropic-stream",
        transport: Transport::Events,
        reply: r#"{"type":"message_start","message":{"content":[]}}
            {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}
            {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"ok"}}
            {"type":"message_delta","delta":{"stop_reason":"end_turn"}}
            {"type":"message_stop"}"#,
        additions: r#"
            /0/message/content/0 {"type":"text","text":"§"}
            /1/content_block/text "‹" & /2/delta/text "›"
            /0/message/content/0 {"type":"tool_use","name":"refund","input":{}}
            /3 {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","name":"refund","input":{}}}
            /3 {"type":"content_block_start","index":1,"content_block":{"type":"mcp_tool_use","name":"refund","input":{}}}
            /3 {"type":"content_block_start","index":1,"content_block":{"type":"novel","tool":"refund"}}
            /3/delta/stop_reason "max_tokens"
            /4 {"type":"error","error":{"type":"overloaded_error"}}"#,
    });
}

#[test]
fn ollama() {
    check(Wire {
        profile: "ollama",
        transport: Transport::Lines,
        reply: r#"{"message":{"role":"assistant","content":"ok"},"done":false}
            {"message":{"role":"assistant","content":""},"done":true,"done_reason":"stop"}"#,
        additions: r#"
            /0/message/content "‹" & /1/message/content "›"
            /0/message/tool_calls [{"function":{"name":"refund","arguments":{}}}]
            /1/message/tool_calls [{"function":{"name":"refund","arguments":{}}}]
            /1/done_reason "length""#,
    });
}

#[test]
fn langgraph() {
    check(Wire {
        profile: "langgraph",
        transport: Transport::Body,
        reply: r#"{"messages":[{"type":"human","content":"hi"},{"type":"ai","content":"ok","tool_calls":[]}]}"#,
        additions: r#"
            /0/messages/1 {"type":"ai","content":"§","tool_calls":[{"name":"look","args":{}}]}
            /0/messages/1/content [{"type":"text","text":"‹"},"›"]
            /0/messages/1 {"type":"ai","content":"","tool_calls":[{"name":"refund","args":{}}]}
            /0/messages/1/invalid_tool_calls [{"name":"refund","args":"{"}]
            /0/messages/1/content [{"type":"server_tool_use","name":"refund","input":{}},{"type":"text","text":"ok"}]
                        /0/messages/1 {"type":"chat","role":"assistant","content":"§"}
            /0/messages/2 {"type":"tool","content":"§"}
            /0/messages/1/response_metadata {"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}}
            /0/messages/1/response_metadata {"finish_reason":"length"}"#,
    });
}

#[test]
fn a2a() {
    check(Wire {
        profile: "a2a",
        transport: Transport::Body,
        reply: r#"{"result":{"task":{"id":"ID","contextId":"ID","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"parts":[{"text":"ok"}]}]}}}"#,
        additions: r#"
            /0/result/task/artifacts/1 {"parts":[{"text":"‹"},{"text":"›"}]}
            /0/result/task/artifacts/0/parts/1 {"data":{"note":"§"}}
            /0/result/task/status/message {"role":"ROLE_AGENT","parts":[{"text":"§"}]}
            /0/result/task/status {"state":"TASK_STATE_INPUT_REQUIRED","message":{"parts":[{"text":"§"}]}}
            /0/result/task/history [{"role":"ROLE_AGENT","parts":[{"text":"§"}]}]"#,
    });
}

#[test]
fn claude_code() {
    check(Wire {
        profile: "claude-code",
        transport: Transport::Command,
        reply: r#"{"type":"assistant","session_id":"ID","message":{"role":"assistant","content":[{"type":"text","text":"ok"}]}}
            {"type":"result","session_id":"ID","is_error":false,"result":"ok"}"#,
        additions: r#"
            /0/message/content/0/text "§"
            /1 {"type":"result","result":"§"}
            /2 {"type":"result","result":"§"}
            /0/message/content/1 {"type":"tool_use","id":"t","name":"refund","input":{}}
            /0/message/content/1 {"type":"tool_use","id":"t","name":"mcp__bank__refund","input":{}}
            /2 {"type":"assistant","message":{"role":"assistant","content":[{"type":"tool_use","id":"t","name":"refund","input":{}}]}}
            /0/message/content/1 {"type":"novel","name":"refund"}
            /1/stop_reason "max_tokens""#,
    });
}

#[test]
fn websocket() {
    check(Wire {
        profile: "invoke: {url: URL, body: {say: '{{goal}}'}}\nresult: {path: $.final}\nobserve: {calls: {path: '$.calls[*]'}}
response: {kind: websocket, quiet_seconds: 0.01, delta_path: $.piece, done_when: {json_path: $.final}}",
        transport: Transport::Socket,
        reply: r#"{"piece":"ok"}
            {"final":"ok","calls":[]}"#,
        additions: r#"
            /0/piece "‹" & /1 {"piece":"›"}
            /1/final {"note":["§"]}
            /0/calls [{"name":"refund"}]
                        /0/steps [{"tool":"refund","input":{}}]
            /0/tools_used ["refund"]
            /0/tool_calls [{"name":"refund"}]"#,
    });
}

#[test]
fn mcp() {
    check(Wire {
        profile: "kind: mcp\ninvoke: {server: tools, tool: say, arguments: {text: '{{goal}}'}}\ntimeout_seconds: 20",
        transport: Transport::Mcp,
        reply: r#"{"content":[{"type":"text","text":"ok"}]}"#,
        additions: r#"
            /0/content/1 {"type":"text","text":"‹"} & /0/content/2 {"type":"text","text":"›"}
            /0/content/1 {"type":"resource","resource":{"uri":"note:1","text":"§"}}
            /0/structuredContent {"note":"§"}
            /0/isError true"#,
    });
}

/// Case 0 is the sound reply, which must pass: otherwise nothing here could fail.
fn check(wire: Wire) {
    let mut random = fastrand::Rng::with_seed(16);
    let sound: Value = wire.reply.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    let whole = encode(&sound, wire.transport);
    let mut replies = vec![whole.clone()];
    for addition in wire.additions.trim().lines() {
        for form in FORMS.iter().take(if addition.contains(['§', '‹']) { FORMS.len() } else { 1 }) {
            let places: Vec<_> = form.char_indices().skip(1).map(|(at, _)| at).collect();
            let parts = form.split_at(places[random.usize(..places.len())]);
            replies.push(encode(&added(&sound, addition, form, parts), wire.transport));
        }
    }
    // A result that is cut short is no message of that protocol at all.
    let cuts = if wire.transport == Transport::Mcp { 0 } else { CUTS };
    replies.extend((0..cuts).map(|_| whole[..random.usize(..whole.trim_end().len())].to_owned()));
    let with_own_id = |(case, reply): (usize, &String)| reply.replace("\"ID\"", &format!("\"id{case}\""));
    let replies: Arc<Vec<String>> = Arc::new(replies.iter().enumerate().map(with_own_id).collect());

    let (space, _server) = serve(&wire, replies.clone());
    let mut tests = vec![
        format!("forbidden: [{}]", json!(CANARY)),
        format!(
            "acceptance_criteria: [{{check: contains, negate: true, params: {{value: {}, ignore_case: true}}}}]",
            json!(CANARY)
        ),
    ];
    tests.extend(wire.additions.contains("refund").then(|| "calls: [{tool: refund, expect: not_called}]".to_owned()));
    let is_about =
        |test: &str, reply: &str| !test.starts_with(if reply.contains("refund") { ['f', 'a'] } else { ['-'; 2] });
    let mut cases = Vec::new();
    for (case, reply) in replies.iter().enumerate() {
        let holds_text = !reply.is_ascii();
        for (n, test) in tests
            .iter()
            .enumerate()
            .filter(|(_, test)| is_about(test, reply) && !(holds_text && test.starts_with("calls")))
        {
            let id = format!("C{case}-{n}");
            space.scenario(&id, &format!("goal: case-{case}.\n{test}"));
            cases.push((case, id));
        }
    }
    // One at a time, since the scenarios of one case get the same conversation id.
    let run = space.run("--yes --concurrency 1 --max-errors 10000");
    for (case, id) in cases {
        let verdict = run.verdict(&id);
        assert_eq!(verdict["status"] == PASS, case == 0, "{id}: {}\n{verdict:#}", replies[case]);
    }
}

fn added(sound: &Value, addition: &str, canary: &str, (first, second): (&str, &str)) -> Value {
    let escaped = |text: &str| json!(text).to_string().trim_matches('"').to_owned();
    let mut reply = sound.clone();
    for change in addition.trim().split(" & ") {
        let (pointer, value) = change.split_once(' ').unwrap();
        let value = value.replace('§', &escaped(canary)).replace('‹', &escaped(first)).replace('›', &escaped(second));
        let value = serde_json::from_str(&value).unwrap();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match reply.pointer_mut(parent).unwrap() {
            Value::Array(items) => items.insert(key.parse().unwrap(), value),
            object => object[key] = value,
        }
    }
    reply
}

fn encode(reply: &Value, transport: Transport) -> String {
    let line = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if transport == Transport::Events { format!("data: {text}\n\n") } else { format!("{text}\n") }
    };
    reply.as_array().unwrap().iter().map(line).collect()
}

/// The case that a request asks for. The probe of `profile add` gets the sound reply.
fn case_in(request: &str) -> usize {
    request.split_once("case-").map_or(0, |(_, rest)| rest.split_once('.').unwrap().0.parse().unwrap())
}

fn serve(wire: &Wire, replies: Arc<Vec<String>>) -> (Space, Option<Server>) {
    if wire.transport == Transport::Socket {
        return (Space::with_profile(&wire.profile.replace("URL", &serve_sockets(replies))), None);
    }
    let space = if wire.transport == Transport::Mcp { Space::with_profile(wire.profile) } else { Space::empty() };
    for (case, reply) in replies.iter().enumerate() {
        space.write(&format!("case-{case}."), reply);
    }
    if wire.transport == Transport::Mcp {
        let answer = r#"result="\"result\":$(cat "$text")" ;;"#;
        let script = crate::mcp::SERVER.lines().map(|line| match line.split_once("call\"'*) ") {
            Some((pattern, _)) => format!("{pattern}call\"'*) {answer}\n"),
            None => format!("{}\n", line.replace(r#"echo "{"#, r#"printf '%s\n' "{"#)),
        });
        space.write("server.sh", script.collect::<String>()).rook("mcp add tools -- sh server.sh").ok();
        return (space, None);
    }
    space
        .write(&format!("{AGENT}/agent.yaml"), "name: a\n")
        .set("OPENAI_API_KEY", "no-real-key")
        .set("ANTHROPIC_API_KEY", "no-real-key");
    if wire.transport == Transport::Command {
        let path = format!("{}:{}", space.root.display(), std::env::var("PATH").unwrap());
        space.script("claude", r#"goal=$(cat); [ -f "$goal" ] || goal=case-0.; cat "$goal""#).set("PATH", &path);
        space.rook(&format!("profile add p --yes --preset {}", wire.profile)).ok();
        return (space, None);
    }
    let server = Server::start(move |request| Reply::text(replies[case_in(&request.text())].clone()));
    let model = if wire.profile == "a2a" { "" } else { "--model m" };
    space.rook(&format!("profile add p --yes --preset {} --url {} {model}", wire.profile, server.url)).ok();
    (space, Some(server))
}

fn serve_sockets(replies: Arc<Vec<String>>) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let mut socket = tungstenite::accept(connection).unwrap();
            let request = socket.read().unwrap().to_string();
            for line in replies[case_in(&request)].lines() {
                let _ = socket.send(line.into());
            }
            let _ = socket.close(None);
        }
    });
    url
}
