//! What models' servers have in common, whatever the profile: content in blocks, thinking, and replies cut short.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::json::{self, JsonPath, Node};

const THINKING: [&str; 4] = ["thinking", "redacted_thinking", "reasoning", "reasoning_content"];
const TEXT: [&str; 4] = ["text", "output_text", "text_delta", "refusal"];
const CALL_KEYS: [&str; 4] = ["functionCall", "function_call", "functionResponse", "toolUse"];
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
