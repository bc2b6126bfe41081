//! What models' servers have in common, whatever the profile: roles, content in blocks, thinking and inline files.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::Value;

use crate::json::{self};

const THINKING: [&str; 4] = ["thinking", "redacted_thinking", "reasoning", "reasoning_content"];
const TEXT: [&str; 4] = ["text", "output_text", "text_delta", "refusal"];
const CALL_KEYS: [&str; 4] = ["functionCall", "function_call", "functionResponse", "toolUse"];
/// Whether `value` is a message in the user's role.
pub fn is_the_users(value: &Value) -> bool {
    let is_the_role = |role: &str| ["user", "human", "ROLE_USER"].iter().any(|own| role.eq_ignore_ascii_case(own));
    let mut roles = ["role", "type", "author", "sender"].into_iter().filter_map(|key| value.get(key)?.as_str());
    // Gemini's messages carry a tool's result in that role.
    let is_a_result = || json::items(&value["parts"]).iter().any(|part| part.get("functionResponse").is_some());
    roles.next().is_some_and(is_the_role) && contents(value).next().is_some() && !is_a_result()
}

/// What a message says, apart from its labels.
pub(super) fn contents(message: &Value) -> impl Iterator<Item = &Value> {
    ["content", "parts", "text", "message"].into_iter().filter_map(|key| message.get(key))
}

/// The text of a file, if `value` is its bytes: in base64 beside its type in `holder`, or in a `data:` address. A file
/// that is not text gives an empty one.
pub(super) fn inline_file(holder: &Value, value: &Value) -> Option<String> {
    let written = value.as_str()?;
    let in_an_address = written.strip_prefix("data:").and_then(|rest| Some(rest.split_once(";base64,")?.1));
    let is_the_content = || ["raw", "bytes", "data", "blob"].iter().any(|key| std::ptr::eq(&holder[key], value));
    let is_labelled =
        || ["mediaType", "mimeType", "mime_type", "media_type", "filename"].iter().any(|key| holder[key].is_string());
    let is_alone = || holder.as_object().is_some_and(|keys| keys.len() == 1 && holder["data"].is_null());
    let encoded = in_an_address.or_else(|| (is_the_content() && (is_labelled() || is_alone())).then_some(written))?;
    let bytes = STANDARD_PAD_INDIFFERENT.decode(encoded.replace('-', "+").replace('_', "/")).ok()?;
    // A word can happen to be base64, and a picture is longer than any word.
    String::from_utf8(bytes).ok().or_else(|| (encoded.len() > 200).then(String::new))
}

/// The text of a message's `content`, which is a string or a list of blocks. Any other value gives its JSON text.
pub fn content_text(content: &Value) -> String {
    match blocks_in(content) {
        Some(blocks) => {
            blocks.iter().filter(|block| !is_thinking(block)).filter_map(|block| text_of(block)?.as_str()).collect()
        }
        None => json::as_text(content),
    }
}

pub(super) fn blocks_in(content: &Value) -> Option<&Vec<Value>> {
    let is_block = |block: &Value| {
        let kind = block["type"].as_str().unwrap_or_default();
        let is_call = kind.ends_with("tool_use")
            || kind.ends_with("_call")
            || CALL_KEYS.iter().any(|key| block.get(key).is_some());
        text_of(block).is_some() || is_thinking(block) || is_call
    };
    content
        .as_array()
        .filter(|blocks| blocks.is_empty() || blocks.iter().any(|block| block.is_object() && is_block(block)))
}

pub(super) fn text_of(block: &Value) -> Option<&Value> {
    let is_text = block["type"].as_str().is_none_or(|kind| TEXT.contains(&kind));
    [block, &block["text"], &block["refusal"], &block["text"]["value"]]
        .into_iter()
        .find(|text| is_text && text.is_string())
}

pub(super) fn is_thinking(block: &Value) -> bool {
    block["thought"] == true || block["type"].as_str().is_some_and(|kind| THINKING.contains(&kind))
}
