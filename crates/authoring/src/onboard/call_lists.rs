//! Finds tool calls in a response that follows no known protocol.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use rook_core::json::{self, JsonPath};
use rook_core::observe::evidence::call_shape::{ARGUMENT_KEYS, CallShape, OUTPUT_KEYS};

/// The types of the steps that are known to be no calls.
const NO_CALLS: [&str; 8] = ["message", "text", "thought", "thinking", "reasoning", "plan", "error", "tool_result"];

/// Something in a response that names a tool and its arguments.
struct Sample<'a> {
    item: &'a Value,
    name: &'static str,
    arguments: &'static str,
}

/// A block of `observe.calls` for the first call in `events`.
pub(super) fn propose(events: &[Value], streams: bool) -> Option<Value> {
    let (event, (path, sample)) = events.iter().find_map(|event| Some((event, find(event, "$")?)))?;
    let mut calls =
        json!({"path": path, "name": format!("$.{}", sample.name), "arguments": format!("$.{}", sample.arguments)});
    if let Some(output) = output_path(sample.item) {
        calls["output"] = output.into();
    }
    if let Some(list) = list_of(&calls) {
        let types = JsonPath::parse(&format!("{list}[*].type")).ok()?;
        let seen = events.iter().flat_map(|event| types.select(event)).filter_map(Value::as_str);
        let known: BTreeSet<_> = seen.chain(NO_CALLS).collect();
        if known.len() > NO_CALLS.len() {
            calls["incomplete_when"] =
                json!({"json_path": format!("{list}[?!@.{}].type", sample.name), "not_in": known});
        }
    }
    // A stream that makes no call has no event of this kind.
    if streams && !path.ends_with(']') {
        let label = ["type", "event", "kind"].into_iter().find(|key| event[key].is_string());
        calls["when"] = match label {
            Some(key) => json!({"json_path": format!("$.{key}"), "equals": event[key]}),
            None => json!({"json_path": format!("{path}.{}", sample.name)}),
        };
    }
    // The list has been seen, so a response that leaves it out made no call.
    calls["optional"] = true.into();
    Some(calls)
}

/// The path of the list that a proposed block picks its calls from, if that has items of other kinds too.
fn list_of(calls: &Value) -> Option<String> {
    Some(calls["path"].as_str()?.rsplit_once("[?@.")?.0.to_owned())
}

/// Adds the rules for what stands beside the proposed `calls`: the agent's texts and errors in the same list, or the
/// text before a call in the same stream.
pub(super) fn read_beside(calls: &Value, keys: &mut [(&'static str, Value)]) {
    let add = |list: &mut Value, item: Value| {
        *list = json::items(list).iter().filter(|own| !own.is_null()).cloned().chain([item]).collect();
    };
    for (key, rules) in keys {
        match (*key, list_of(calls)) {
            ("response", Some(list)) => {
                let name = calls["name"].as_str().unwrap_or_default().replace('$', "@");
                let said = format!("{list}[?!{name} && @.role!='user' && @.type!='user']['text','content','message']");
                add(&mut rules["also_said"], said.into());
            }
            ("response", None) if !rules["delta_path"].is_null() && !calls["when"].is_null() => {
                rules["restart_when"] = calls["when"].clone();
            }
            ("error_when", Some(list)) => {
                add(rules, json!({"json_path": format!("{list}[*].type"), "equals": "error"}))
            }
            _ => {}
        }
    }
}

/// The values in the arguments and results of the calls in `events`, none of which is the agent's answer.
pub(super) fn inner_values(events: &[Value]) -> HashSet<*const Value> {
    fn add(value: &Value, is_whole_body: bool, found: &mut HashSet<*const Value>) {
        match value {
            _ if !is_whole_body && Sample::of(value).is_some() => {
                let inner = ARGUMENT_KEYS.iter().chain(&OUTPUT_KEYS).filter_map(|key| value.get(key));
                found.extend(inner.flat_map(json::leaves).map(|(_, leaf)| std::ptr::from_ref(leaf)));
            }
            Value::Array(items) => items.iter().for_each(|item| add(item, false, found)),
            Value::Object(map) => map.values().for_each(|item| add(item, false, found)),
            _ => {}
        }
    }
    let mut found = HashSet::new();
    for event in events {
        add(event, events.len() == 1, &mut found);
    }
    found
}

pub(super) fn output_path(call: &Value) -> Option<String> {
    Some(format!("$.{}", CallShape::of(call)?.output?))
}

fn find<'a>(value: &'a Value, path: &str) -> Option<(String, Sample<'a>)> {
    if let Some(sample) = Sample::of(value) {
        return Some((path.to_owned(), sample));
    }
    match value {
        Value::Array(items) => match items.iter().find_map(Sample::of) {
            Some(sample) => Some((format!("{path}{}", sample.selector(items)), sample)),
            None => items.iter().find_map(|item| find(item, &format!("{path}[*]"))),
        },
        Value::Object(map) => map.iter().find_map(|(key, item)| find(item, &json::child_path(path, key))),
        _ => None,
    }
}

impl<'a> Sample<'a> {
    fn of(item: &'a Value) -> Option<Self> {
        let shape = CallShape::of(item).filter(|shape| !shape.is_in_function)?;
        let (name, arguments) = Some(shape.name).zip(shape.arguments)?;
        (shape.is_a_use(item) && item.get("description").is_none()).then_some(Self { item, name, arguments })
    }

    /// Picks the calls out of its list, which may have other steps if it has any now, or if they have types.
    fn selector(&self, items: &[Value]) -> String {
        if items.iter().all(|item| item[self.name].is_string() && item["type"].is_null()) {
            "[*]".into()
        } else {
            format!("[?@.{}]", self.name)
        }
    }
}
