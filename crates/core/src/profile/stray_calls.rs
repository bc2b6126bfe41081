//! Notices a tool call in a response that the profile's paths do not read.
//!
//! A profile is written from one reply, and providers add kinds of call. So whatever the profile says, a response that
//! shows an unread call cannot show that a tool was not called.

use std::collections::HashSet;

use serde_json::Value;

use crate::evidence::Call;
use crate::json;

/// Keys that hold a call or a list of calls.
#[rustfmt::skip]
const KEYS: [&str; 13] = [
    "tool_calls", "toolCalls", "invalid_tool_calls", "tool_call", "toolCall", "function_call", "functionCall", "toolUse",
    "executed_tools", "tools_used", "toolsUsed", "used_tools", "tools_called",
];
const ARGUMENT_KEYS: [&str; 5] = ["arguments", "args", "input", "tool_input", "toolInput"];
/// How the `type` of an item that is a call ends, in lower case.
const TYPE_ENDINGS: [&str; 6] =
    ["_call", "tool_use", "tool-call", "tool_call_start", "tool-input-start", "tool-input-available"];

/// Something that looks like a call, and that no path selected.
#[derive(Debug)]
pub(super) struct StrayCall {
    /// The key or type that gave it away.
    sign: String,
    name: Option<String>,
    arguments: Option<Value>,
}

/// Adds the calls in `value` that are not in, or around, one of the values that were `read`.
pub(super) fn find(value: &Value, read: &HashSet<*const Value>, found: &mut Vec<StrayCall>) {
    visit(value, None, read, found);
}

/// Returns whether anything in `value` was read. `key` is the key of [`KEYS`] that it stands under, if any.
fn visit(value: &Value, key: Option<&str>, read: &HashSet<*const Value>, found: &mut Vec<StrayCall>) -> bool {
    if read.contains(&std::ptr::from_ref(value)) {
        return true;
    }
    let mut holds_read = false;
    match value {
        Value::Array(items) => {
            for item in items {
                holds_read |= visit(item, key, read, found);
            }
        }
        Value::Object(map) => {
            for (own_key, item) in map {
                holds_read |= visit(item, KEYS.into_iter().find(|known| known == own_key), read, found);
            }
            let is_call_type = |kind: &&str| TYPE_ENDINGS.iter().any(|ending| kind.to_lowercase().ends_with(ending));
            let has_input = || ARGUMENT_KEYS.iter().any(|key| map.contains_key(*key));
            let names_a_tool =
                || ["tool", "tool_name", "toolName"].into_iter().find(|key| value[key].is_string() && has_input());
            let sign =
                value["type"].as_str().filter(is_call_type).or(key.filter(|_| !map.is_empty())).or_else(names_a_tool);
            if let Some(sign) = sign.filter(|_| !holds_read) {
                found.push(StrayCall::of(value, sign));
            }
        }
        Value::String(name) if !name.is_empty() => {
            found.extend(key.map(|key| StrayCall { sign: key.to_owned(), name: Some(name.clone()), arguments: None }));
        }
        _ => {}
    }
    holds_read
}

impl StrayCall {
    /// For one that the profile's path selects, in an event that is not read.
    pub(super) fn named(name: String) -> Self {
        Self { sign: "outside `when`".into(), name: Some(name), arguments: None }
    }

    fn of(item: &Value, sign: &str) -> Self {
        let inner = item.get("function").unwrap_or(item);
        let name = ["name", "tool", "tool_name", "toolName", "toolCallName"].iter().find_map(|key| inner[key].as_str());
        let arguments = ARGUMENT_KEYS.iter().find_map(|key| inner.get(key));
        let arguments = arguments.map(|written| match written.as_str() {
            Some(text) => json::parse(text).unwrap_or_default(),
            None => written.clone(),
        });
        let arguments = arguments.filter(|whole| whole.as_object().is_some_and(|keys| !keys.is_empty()));
        Self {
            sign: sign.to_owned(),
            name: name.map(str::to_owned),
            arguments: arguments.map(json::long_numbers_as_strings),
        }
    }

    /// Frameworks often give a call twice, once in their own form and once in the provider's.
    pub(super) fn repeats(&self, call: &Call) -> bool {
        self.name.as_ref() == Some(&call.name)
            && self.arguments.as_ref().is_none_or(|own| json::same(own, &call.arguments))
    }

    pub(super) fn describe(&self) -> String {
        let to = self.name.as_ref().map(|name| format!(" to `{}`", crate::text::clip(name, 80))).unwrap_or_default();
        format!(
            "the response holds a call{to} (`{}`) that `observe.calls` does not read; `rook profile fix` may mend it",
            crate::text::clip(&self.sign, 80)
        )
    }
}
