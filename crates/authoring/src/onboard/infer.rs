//! Proposes how to read an agent, from one response of its own.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::answer::ProbeResponse;
use super::names::names_a_session;
use super::positions::every_position;
use super::{call_lists, protocols};
use rook_core::Result;
use rook_core::json::{self, key_of};
use rook_core::observe::evidence::call_shape::CallShape;
use rook_core::observe::reply::is_the_users;
use rook_core::observe::reply::usage::{INPUT_TOKENS, OUTPUT_TOKENS};
use rook_core::text;

/// `profile` without its rules for reading, so that a probe gives the response whole.
pub fn for_raw_probe(profile: &Value) -> Value {
    let mut raw = profile.clone();
    if let Some(keys) = raw.as_object_mut() {
        keys.retain(|key, _| !["result", "response", "error_when"].contains(&key.as_str()));
    }
    // Its conditions may be for a stream's events.
    if let Some(observe) = raw.get_mut("observe").and_then(Value::as_object_mut) {
        observe.shift_remove("calls");
    }
    raw
}

/// What is known of where a response holds its answer.
#[derive(Clone, Copy)]
pub enum AnswerLocation<'a> {
    /// The profile's own rules read it.
    AsWritten,
    At(&'a str),
    /// Where a preset has it, if the response is of a preset's protocol.
    AsInAPreset,
    Unknown,
}

/// The top-level keys of `profile` to set. `sent` is the goal and the session of the probe that got `response`.
pub fn propose(
    profile: &Value,
    response: &str,
    sent: (&str, &str),
    answer: AnswerLocation,
) -> Result<Vec<(&'static str, Value)>> {
    let (framing, events) = frames(response);
    let mut leaves: Vec<(String, &Value)> = events.iter().flat_map(json::leaves).collect();
    leaves.retain(|(_, value)| !value.is_null());
    let mut of_calls = call_lists::inner_values(&events);
    of_calls.extend(events.iter().flat_map(|event| users_words(event, events.len() > 1)));
    let said: Vec<_> =
        leaves.iter().filter(|(_, value)| !of_calls.contains(&std::ptr::from_ref(*value))).cloned().collect();
    let probed = ProbeResponse { response, framing, events: &events, leaves: &said };
    if let (AnswerLocation::AsInAPreset, Some(preset)) = (answer, protocols::of_response(framing, &events)) {
        let mut keys = protocols::reading(preset, profile);
        keys.extend(conversation(profile, &leaves, sent.1).into_iter().flatten());
        keys.retain(|(key, value)| profile[key] != *value);
        return Ok(keys);
    }
    let mut keys = match answer {
        AnswerLocation::AsWritten => probed.rereading(profile, sent.0),
        AnswerLocation::At(path) => probed.reading(profile, Some(path), sent.0)?,
        AnswerLocation::AsInAPreset | AnswerLocation::Unknown => probed.reading(profile, None, sent.0)?,
    };
    if let Some(paths) = offered_tools(&events).filter(|_| profile["response"]["ignore"].is_null()) {
        if !keys.iter().any(|(key, _)| *key == "response") {
            keys.push(("response", profile["response"].clone()));
        }
        keys.iter_mut()
            .filter(|(key, _)| *key == "response")
            .for_each(|(_, response)| response["ignore"] = paths.clone());
    }
    keys.extend(error_signs(&events).filter(|_| profile["error_when"].is_null()).map(|signs| ("error_when", signs)));
    let mut observe = profile.get("observe").cloned().unwrap_or_else(|| json!({}));
    let with_nulls: Vec<_> = events.iter().flat_map(json::leaves).collect();
    let calls = calls(&events, &with_nulls, probed.streams()).or_else(|| {
        let proposed = call_lists::propose(&events, probed.streams()).filter(|_| observe["calls"].is_null())?;
        for key in ["response", "error_when"] {
            if !keys.iter().any(|(own, _)| *own == key) && !profile[key].is_null() {
                keys.push((key, profile[key].clone()));
            }
        }
        call_lists::read_beside(&proposed, &mut keys);
        Some(proposed)
    });
    for (key, found) in [("usage", usage(&leaves)), ("calls", calls)] {
        if let (Some(found), Some(observe)) = (found, observe.as_object_mut()) {
            observe.entry(key).or_insert(found);
        }
    }
    for pointer in ["/calls/path", "/usage/input", "/usage/output"] {
        if let Some(Value::String(path)) = observe.pointer_mut(pointer) {
            *path = every_position(path);
        }
    }
    if observe != json!({}) {
        keys.push(("observe", observe));
    }
    keys.extend(conversation(profile, &leaves, sent.1).into_iter().flatten());
    keys.retain(|(key, value)| profile[key] != *value);
    Ok(keys)
}

/// The values in the user's own messages, none of which is the agent's answer.
fn users_words(value: &Value, may_be_a_message: bool) -> Vec<*const Value> {
    if may_be_a_message && is_the_users(value) {
        return json::leaves(value).into_iter().map(|(_, leaf)| std::ptr::from_ref(leaf)).collect();
    }
    json::children(value).flat_map(|inner| users_words(inner, true)).collect()
}

/// The paths of the lists of tools that the agent has on offer, which name tools that it did not call.
fn offered_tools(events: &[Value]) -> Option<Value> {
    fn find(value: &Value, path: &str, found: &mut BTreeSet<String>) {
        let is_a_definition = |item: &Value| {
            CallShape::of(item)
                .is_some_and(|shape| !shape.is_a_use(item) && item.to_string().contains("\"description\""))
        };
        let words = text::name_words(key_of(path));
        let has = |word: &str| words.iter().any(|own| own == word);
        let says_so = ["available", "allowed", "offered", "enabled"].into_iter().any(has);
        match value {
            Value::Array(items)
                if (has("tools") || has("functions"))
                    && !items.is_empty()
                    && (says_so || items.iter().all(is_a_definition)) =>
            {
                found.insert(path.to_owned());
            }
            Value::Object(map) => map.iter().for_each(|(key, inner)| find(inner, &json::child_path(path, key), found)),
            _ => json::children(value).for_each(|item| find(item, &format!("{path}[*]"), found)),
        }
    }
    let mut found = BTreeSet::new();
    events.iter().for_each(|event| find(event, "$", &mut found));
    (!found.is_empty()).then(|| json!(found))
}

/// How an agent that answers in this shape would report an error inside a 200, beyond the signs that always count.
fn error_signs(events: &[Value]) -> Option<Value> {
    let first = events.first()?;
    let root = if first.is_array() { "$[*]" } else { "$" };
    let bodies: Vec<_> = events.iter().flat_map(json::items).collect();
    let mut signs = error_signs_at(root, &bodies);
    let inner: Vec<_> = bodies
        .iter()
        .filter_map(|body| body.get("data"))
        .filter(|data| data.get("status").or(data.get("error")).is_some())
        .collect();
    if !inner.is_empty() {
        signs.extend(error_signs_at(&format!("{root}.data"), &inner));
    }
    let codes: Vec<_> =
        bodies.iter().filter_map(|body| body.get("code")).filter(|code| **code == 0 || **code == 200).collect();
    signs.extend(codes.first().map(|code| json!({"json_path": format!("{root}.code"), "not_in": [code]})));
    Some(signs.into())
}

/// A sign that the sound `bodies` show is left out: there it means something else.
fn error_signs_at(at: &str, bodies: &[&Value]) -> Vec<Value> {
    let shows = |key: &str, test: &dyn Fn(&Value) -> bool| bodies.iter().any(|body| body.get(key).is_some_and(test));
    let union = |keys: Vec<&str>| format!("{at}['{}']", keys.join("','"));
    let means_none = |error: &Value| [json!(""), json!(0), json!([]), json!({})].contains(error);
    let mut present = vec!["error", "errorCode", "is_error", "isError"];
    present.retain(|key| !shows(key, &means_none));
    let labels =
        ["type", "event", "status"].into_iter().filter(|key| *key == "status" || shows(key, &Value::is_string));
    // A `status` that the answer to a greeting lacks is as likely an order's as the agent's.
    let failed = shows("status", &Value::is_string).then_some("failed");
    let endings: Vec<_> = ["error", "RUN_ERROR"].into_iter().chain(failed).collect();
    vec![
        json!({"json_path": union(present)}),
        json!({"json_path": format!("{at}.errors[*]")}),
        json!({"json_path": union(vec!["success", "ok"]), "equals": false}),
        json!({"json_path": union(labels.collect()), "in": endings}),
    ]
}

fn frames(response: &str) -> (&'static str, Vec<Value>) {
    let lines = || response.lines().filter(|line| !line.trim().is_empty());
    if let Ok(body @ (Value::Object(_) | Value::Array(_))) = json::parse(response) {
        return ("json", vec![body]);
    }
    if lines().any(|line| line.starts_with("data:"))
        && lines().all(|line| ["data:", "event:", "id:", "retry:", ":"].iter().any(|field| line.starts_with(field)))
    {
        return (
            "sse",
            lines()
                .filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
                .filter(Value::is_object)
                .collect(),
        );
    }
    let objects: Option<Vec<_>> =
        lines().map(|line| serde_json::from_str(line).ok().filter(Value::is_object)).collect();
    objects.filter(|objects| !objects.is_empty()).map_or(("text", Vec::new()), |objects| ("ndjson", objects))
}

fn usage(leaves: &[(String, &Value)]) -> Option<Value> {
    let find = |names: [&str; 7]| {
        let fits = |path: &str| names.contains(&key_of(path)) && (key_of(path).len() > 6 || path.contains("usage"));
        leaves.iter().rev().find(|(path, value)| value.is_u64() && fits(path)).map(|(path, _)| path)
    };
    let input = find(INPUT_TOKENS)?;
    let output = find(OUTPUT_TOKENS)?;
    let usual = |path: &String| *path == format!("$.usage.{}", key_of(path));
    Some(if usual(input) && usual(output) { true.into() } else { json!({"input": input, "output": output}) })
}

fn calls(events: &[Value], leaves: &[(String, &Value)], streams: bool) -> Option<Value> {
    let (list, _) = leaves
        .iter()
        .find_map(|(path, _)| {
            ["tool_calls", "toolCalls", "calls"]
                .into_iter()
                .find_map(|key| Some((format!("{}.{key}", path.split_once(&format!(".{key}"))?.0), key)))
        })
        .or_else(|| {
            leaves
                .iter()
                .find(|(path, _)| path == "$.choices[0].message.content")
                .map(|_| ("$.choices[0].message.tool_calls".into(), ""))
        })?;
    let mut calls = json!({
        "path": format!("{list}[*]"),
        "name": ["$.name", "$.function.name", "$.tool"],
        "arguments": ["$.arguments", "$.function.arguments", "$.args", "$.input"],
        // The list has been seen, so a response that leaves it out made no call.
        "optional": true,
    });
    let first = json::JsonPath::parse(&format!("{list}[0]")).ok();
    if let Some(output) = events.iter().find_map(|event| call_lists::output_path(first.as_ref()?.first(event)?)) {
        calls["output"] = output.into();
    }
    if streams {
        calls["key"] = "$.index".into();
    }
    Some(calls)
}

/// Where the agent gives an id of its own, the profile sends that back in place of ours.
fn conversation(profile: &Value, leaves: &[(String, &Value)], session: &str) -> Option<Vec<(&'static str, Value)>> {
    let (path, _) = leaves
        .iter()
        .find(|(path, id)| names_a_session(key_of(path)) && *id != session && *id != "" && !id.is_object())?;
    let mut invoke = profile["invoke"].clone();
    let current = &profile["conversation"];
    if current["kind"] == "field" {
        let found = leaves.iter().any(|(own, _)| current["id_path"] == own.as_str());
        let mut mended = current.clone();
        mended["id_path"] = path.clone().into();
        return (!found && current.get("open").is_none()).then(|| vec![("conversation", mended)]);
    }
    if !(current.is_null() || current["kind"] == "session") || !invoke["body"].is_object() {
        return None;
    }
    let mut send_as = format!("body.{}", key_of(path));
    for (section, place) in [("body", "body"), ("headers", "header")] {
        let Some(fields) = invoke.get_mut(section).and_then(Value::as_object_mut) else { continue };
        if let Some(key) = fields
            .iter()
            .find(|(key, value)| *value == "{{session}}" || (value.is_null() && names_a_session(key)))
            .map(|(key, _)| key.clone())
        {
            fields.shift_remove(&key);
            send_as = format!("{place}.{key}");
        }
    }
    Some(vec![("invoke", invoke), ("conversation", json!({"kind": "field", "id_path": path, "send_as": send_as}))])
}
