//! Replies of the shapes and sizes that real agents send. The words are drawn at random, with a fixed seed.

use serde_json::{Value, json};

const WORDS: &str = "the order has shipped and will arrive on Monday. Please keep your receipt for any refund; we’re glad \
                     to help you **today** with tracking a parcel from our warehouse, 2 or 3 days";

pub(crate) fn words(count: usize, seed: u64) -> Vec<String> {
    let all: Vec<_> = WORDS.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(seed);
    let rest = (1..count).map(|_| format!(" {}", all[random.usize(..all.len())]));
    ["hello".to_owned()].into_iter().chain(rest).collect()
}

/// About 5 KB, with five calls.
pub(crate) fn with_calls(seed: u64) -> String {
    let call = |name| json!({"name": name, "arguments": {"id": "1234", "note": words(8, seed).concat()}, "output": {"text": words(30, seed).concat()}});
    let calls = ["lookup", "track", "stock", "price", "notify"].map(call);
    let usage = json!({"input_tokens": 900, "output_tokens": 700});
    json!({"reply": words(620, seed).concat() + " order 1234", "calls": calls, "usage": usage}).to_string()
}

/// The presets that [`of_preset`] answers as.
#[rustfmt::skip]
pub(crate) const PRESETS: [&str; 17] = [
    "openai-chat", "openai-chat-stream", "openai-responses", "anthropic", "anthropic-stream", "gemini", "gemini-stream",
    "ollama", "a2a", "ag-ui", "vercel-ai", "adk", "adk-stream", "langgraph", "langserve", "gradio", "claude-code",
];

/// A reply of 300 words, which a stream sends one at a time.
pub(crate) fn of_preset(name: &str) -> String {
    let pieces = words(300, 1);
    let text = pieces.concat();
    let each =
        |event: &dyn Fn(&str) -> Value, last: Value| pieces.iter().map(|piece| event(piece)).chain([last]).collect();
    let sse = |events: Vec<Value>| {
        events.iter().map(|event| format!("data: {}\n\n", rook_core::json::as_text(event))).collect()
    };
    let lines = |events: Vec<Value>| events.iter().map(|event| format!("{event}\n")).collect();
    let content = |text: &str| json!({"role": "model", "parts": [{"text": text}]});
    let candidates =
        |text: &str, reason: Value| json!({"candidates": [{"content": content(text), "finishReason": reason}]});
    let adk = |text: &str, partial: bool| json!({"author": "a", "content": content(text), "partial": partial, "invocationId": "i"});
    let graph = json!({"messages": [{"type": "ai", "id": "m", "content": text, "tool_calls": []}]});
    let blocks = json!([{"type": "text", "text": text}]);
    let chunk = |piece: &str| {
        let choice = json!({"index": 0, "delta": {"content": piece}, "finish_reason": null});
        json!({"id": "c-1", "object": "chat.completion.chunk", "model": "m", "choices": [choice]})
    };
    let block_delta = |piece: &str| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}});
    let of_ollama = |piece: &str, done: bool| json!({"model": "m", "message": {"role": "assistant", "content": piece}, "done": done});
    let of_ag_ui = |piece: &str| json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": piece});
    match name {
        "openai-chat" => {
            json!({"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]})
                .to_string()
        }
        "openai-chat-stream" => sse(each(&chunk, "[DONE]".into())),
        "openai-responses" => {
            let message = json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
            json!({"id": "RESPONSE_ID", "status": "completed", "output": [message]}).to_string()
        }
        "anthropic" => json!({"role": "assistant", "content": blocks, "stop_reason": "end_turn"}).to_string(),
        "anthropic-stream" => sse(each(&block_delta, json!({"type": "message_stop"}))),
        "gemini" => candidates(&text, "STOP".into()).to_string(),
        "gemini-stream" => sse(each(&|piece| candidates(piece, Value::Null), candidates("", "STOP".into()))),
        "ollama" => lines(each(&|piece| of_ollama(piece, false), of_ollama("", true))),
        "a2a" => json!({"jsonrpc": "2.0", "result": {"message": {"role": "ROLE_AGENT", "parts": [{"text": text}]}}})
            .to_string(),
        "ag-ui" => sse(each(&of_ag_ui, json!({"type": "RUN_FINISHED"}))),
        "vercel-ai" => sse(each(&|piece| json!({"type": "text-delta", "id": "0", "delta": piece}), "[DONE]".into())),
        "adk" => json!([adk(&text, false)]).to_string(),
        "adk-stream" => sse(each(&|piece| adk(piece, true), adk(&text, false))),
        "langgraph" => graph.to_string(),
        "langserve" => json!({"output": graph}).to_string(),
        "gradio" => format!("event: complete\ndata: {}\n\n", json!([text])),
        "claude-code" => lines(vec![
            json!({"type": "assistant", "message": {"role": "assistant", "content": blocks}}),
            json!({"type": "result", "subtype": "success", "is_error": false, "result": text}),
        ]),
        _ => panic!("no preset is named {name}"),
    }
}
