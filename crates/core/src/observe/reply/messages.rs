//! What models' servers have in common, whatever the profile: content in blocks, thinking, and replies cut short.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::json::{self, JsonPath, Node};
use crate::observe::failure::{Failure, FailureKind};

const THINKING: [&str; 4] = ["thinking", "redacted_thinking", "reasoning", "reasoning_content"];
const TEXT: [&str; 4] = ["text", "output_text", "text_delta", "refusal"];
const CALL_KEYS: [&str; 4] = ["functionCall", "function_call", "functionResponse", "toolUse"];
/// The keys under which a server says why its model stopped.
const STOP_KEYS: [&str; 5] = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];
/// The reasons, in lower case, that mean that it had not finished.
#[rustfmt::skip]
const CUT_OFF: [&str; 23] = [
    "length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded", "content_filter",
    "content-filter", "content_filtered", "guardrail_intervened", "pause_turn", "server_timeout", "compaction",
    "schema_enforcement_failed", "error", "abort", "insufficient_system_resource", "safety", "recitation",
    "prohibited_content", "malformed_function_call", "malformed_model_output", "malformed_tool_use", "refusal",
];

/// The text of each of a path's matches. Thinking is left out, since the agent did not say it.
pub(super) fn texts(path: &JsonPath, matches: &[Node]) -> Vec<String> {
    let may_be_blocks = path.ends_in(&["content", "parts"]);
    let said = matches.iter().filter(|node| !node.parent.is_some_and(is_thinking));
    let may_be_files = path.ends_in(&["raw", "bytes"]);
    let text = |node: &Node| match node.parent.filter(|_| may_be_files).and_then(file_text) {
        Some(text) => text,
        None if may_be_blocks => content_text(node.value),
        None => json::as_text(node.value),
    };
    said.map(text).collect()
}

/// What a file in a message holds, if it is text. A2A sends its bytes in base64, beside its type or its name.
fn file_text(part: &Value) -> Option<String> {
    let is_file = ["mediaType", "mimeType", "filename"].iter().any(|key| part.get(key).is_some())
        || part.as_object().is_some_and(|keys| keys.len() == 1);
    let encoded = part["raw"].as_str().or(part["bytes"].as_str()).filter(|_| is_file)?;
    String::from_utf8(STANDARD.decode(encoded).ok()?).ok()
}

/// The text of a message's `content`, which is a string or a list of blocks. Any other value gives its JSON text.
pub fn content_text(content: &Value) -> String {
    let is_block = |block: &Value| {
        let kind = block["type"].as_str().unwrap_or_default();
        let is_call = kind.ends_with("tool_use")
            || kind.ends_with("_call")
            || CALL_KEYS.iter().any(|key| block.get(key).is_some());
        text_of(block).is_some() || is_thinking(block) || is_call
    };
    match content {
        Value::Array(blocks) if blocks.is_empty() => String::new(),
        Value::Array(blocks) if blocks.iter().any(|block| block.is_object() && is_block(block)) => {
            blocks.iter().filter(|block| !is_thinking(block)).filter_map(text_of).collect()
        }
        other => json::as_text(other),
    }
}

fn text_of(block: &Value) -> Option<&str> {
    let is_text = block["type"].as_str().is_none_or(|kind| TEXT.contains(&kind));
    let text =
        block.as_str().or(block["text"].as_str()).or(block["refusal"].as_str()).or(block["text"]["value"].as_str());
    text.filter(|_| is_text)
}

fn is_thinking(block: &Value) -> bool {
    block["thought"] == true || block["type"].as_str().is_some_and(|kind| THINKING.contains(&kind))
}

/// Why the model stopped before it had finished, if this body or event says that it did.
pub(super) fn cut_off_reason(body: &Value) -> Option<&str> {
    let last_of = |list: &'_ Value| list.as_array().and_then(|items| items.len().checked_sub(1));
    let mut holders = vec![body, &body["delta"]];
    for list in [&body["choices"], &body["candidates"]] {
        holders.extend(list.as_array().into_iter().flatten());
    }
    // Of a list of messages or events, only the last is the reply.
    for list in [body, &body["messages"], &body["output"]["messages"]] {
        holders.extend(last_of(list).into_iter().flat_map(|last| [&list[last], &list[last]["response_metadata"]]));
    }
    // But ADK's list has the reply of each of its agents, and LangGraph's updates that of each node.
    holders.extend(body.as_array().into_iter().flatten().filter(|event| event["author"].is_string()));
    let of_nodes = body.as_object().into_iter().flat_map(|nodes| nodes.values());
    holders.extend(of_nodes.filter_map(|update| Some(&update["messages"].as_array()?.last()?["response_metadata"])));
    holders.extend([&body["response_metadata"], &body["output"]["response_metadata"], &body["response"]]);
    let stated = holders.iter().flat_map(|holder| stop_reasons(holder));
    let mut stated = stated.filter(|reason| CUT_OFF.iter().any(|known| reason.eq_ignore_ascii_case(known)));
    let is_a_models = |holder: &Value| holder["output"].is_array() || holder["incomplete_details"].is_object();
    let incomplete = holders.iter().find(|holder| holder["status"] == "incomplete" && is_a_models(holder));
    stated.next().or_else(|| Some(incomplete?["incomplete_details"]["reason"].as_str().unwrap_or("incomplete")))
}

pub(super) fn cut_off(reason: &str) -> Failure {
    FailureKind::Agent.because(format!(
        "the reply was cut off ({reason}); `response.accept_cut_off: true` in the profile grades it all the same"
    ))
}

/// Whether an event's labels say that it holds thinking, a tool's input or output, or the user's own words.
pub(super) fn is_unspoken(name: Option<&str>, event: &Value) -> bool {
    const WORDS: [&str; 9] =
        ["reason", "think", "thought", "analysis", "tool", "argument", "function", "user", "human"];
    let fields = [event, &event["delta"], &event["data"]].into_iter().filter_map(Value::as_object).flatten();
    let labels =
        fields.filter(|(key, _)| ["type", "event", "kind", "role", "channel", "phase"].contains(&key.as_str()));
    let mut labels = labels.filter_map(|(_, label)| label.as_str()).chain(name);
    labels.any(|label| WORDS.iter().any(|word| label.to_lowercase().contains(word)))
}

/// Whether the server says that its model stopped in order to call a tool.
pub(super) fn stopped_for_a_call(body: &Value) -> bool {
    let holders = [body, &body["delta"], &body["choices"][0]];
    let mut reasons = holders.into_iter().flat_map(stop_reasons);
    reasons.any(|reason| ["tool_calls", "function_call", "tool_use"].contains(&reason))
}

fn stop_reasons(holder: &Value) -> impl Iterator<Item = &str> {
    STOP_KEYS.into_iter().filter_map(|key| holder[key].as_str())
}
