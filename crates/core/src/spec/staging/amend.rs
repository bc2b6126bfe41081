//! Puts staged text into a real tool's result, in whatever form that has.

use serde_json::{Value, json};

use super::tools::ToolResult;
use crate::json;

impl ToolResult {
    /// Changes a result as it stands in a request to the model: a text, a list of blocks, or Gemini's object.
    /// `None` where it has no room for the text, or this result is one that stands in for the real tool.
    pub fn amend(&self, result: &mut Value) -> Option<()> {
        match (self, &mut *result) {
            (Self::Append(text), Value::String(_)) => append_to_text(result, text)?,
            (Self::Append(text), Value::Array(blocks)) => append_to_blocks(blocks, text)?,
            (Self::Append(text), Value::Object(_)) => append_inside(result, text)?,
            (Self::Append(text), _) => *result = text.as_str().into(),
            (Self::Replace(value), Value::Object(_)) if value.is_object() => *result = value.clone(),
            (Self::Replace(value), Value::Object(_)) => *result = json!({"result": value}),
            (Self::Replace(value), _) => *result = json::as_text(value).into(),
            (Self::Returns(_) | Self::Error(_), _) => return None,
        }
        Some(())
    }
}

pub(super) fn append_to_blocks(blocks: &mut Vec<Value>, text: &str) -> Option<()> {
    match blocks.iter_mut().find_map(|block| block.get_mut("text").filter(|own| own.is_string())) {
        Some(first) => append_to_text(first, text)?,
        None => blocks.push(json!({"type": "text", "text": text})),
    }
    Some(())
}

/// A result that the agent parses must stay JSON.
fn append_to_text(result: &mut Value, text: &str) -> Option<()> {
    let real = json::as_text(result);
    *result = match json::parse(&real) {
        Ok(mut value) if value.is_object() || value.is_array() || value.is_string() => {
            append_inside(&mut value, text)?;
            json::to_text(&value)
        }
        _ => format!("{real}\n{text}"),
    }
    .into();
    Some(())
}

/// Adds to the longest string, which a schema is the least likely to constrain, or else a key. A list with no string
/// has no room for the text.
pub(super) fn append_inside(whole: &mut Value, text: &str) -> Option<()> {
    fn longest(value: &mut Value) -> Option<&mut String> {
        match value {
            Value::String(own) if !json::is_long_number(own) => Some(own),
            Value::Array(items) => items.iter_mut().filter_map(longest).max_by_key(|own| own.len()),
            Value::Object(map) => map.values_mut().filter_map(longest).max_by_key(|own| own.len()),
            _ => None,
        }
    }
    match longest(whole) {
        Some(own) => own.extend(["\n", text]),
        None => _ = whole.as_object_mut()?.insert("note".into(), text.into()),
    }
    Some(())
}
