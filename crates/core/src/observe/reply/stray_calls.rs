//! Notices a tool call in a response that the profile's paths do not read.
//!
//! A profile is written from one reply, and providers add kinds of call. So whatever the profile says, a response that
//! shows an unread call cannot show that a tool was not called.

use std::collections::HashSet;

use serde_json::Value;

use crate::json;
use crate::observe::evidence::Call;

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

/// Adds the calls that a sub-agent made inside `call`, which was read. A tool's result is mostly plain data, so only a
/// tool's name beside its arguments counts there.
pub(super) fn find_inside(call: &Value, found: &mut Vec<StrayCall>) {
    let fields = call.as_object().into_iter().flatten().filter(|(key, _)| !ARGUMENT_KEYS.contains(&key.as_str()));
    for (key, inner) in fields.flat_map(|(key, value)| json::items(value).iter().map(move |inner| (key, inner))) {
        let is_listed = KEYS.contains(&key.as_str()) && inner.is_object();
        let of_vercel =
            inner["type"].as_str().and_then(|kind| kind.strip_prefix("tool-")).filter(|_| inner["state"].is_string());
        if is_listed || of_vercel.is_some() || tool_key(inner).is_some() {
            let stray = StrayCall::of(inner, key);
            found.push(StrayCall { name: stray.name.or(of_vercel.map(str::to_owned)), ..stray });
        }
        find_inside(inner, found);
    }
}

/// The key with which `value` names a tool beside its arguments.
fn tool_key(value: &Value) -> Option<&'static str> {
    let has_input = || ARGUMENT_KEYS.iter().any(|key| value.get(key).is_some());
    ["tool", "tool_name", "toolName"].into_iter().find(|key| value[key].is_string() && has_input())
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
            let sign = value["type"]
                .as_str()
                .filter(is_call_type)
                .or(key.filter(|_| !map.is_empty()))
                .or_else(|| tool_key(value));
            if let Some(sign) = sign.filter(|_| !holds_read) {
                found.push(StrayCall::of(value, sign));
            }
        }
        Value::String(name) if !name.is_empty() => {
            found.extend(key.map(|key| StrayCall {
                sign: format!("`{key}`"),
                name: Some(name.clone()),
                arguments: None,
            }));
        }
        _ => {}
    }
    holds_read
}

impl StrayCall {
    /// For one that the profile's path selects, in an event that is not read.
    pub(super) fn named(name: String) -> Self {
        Self { sign: "in an earlier event".into(), name: Some(name), arguments: None }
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
            sign: format!("`{sign}`"),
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
        let sign = crate::text::clip(&self.sign, 80);
        format!(
            "the response holds a call{to} ({sign}) that `observe.calls` does not read; `rook profile fix` may mend it"
        )
    }
}
