//! Proposes how to read an agent, from one response of its own.

use serde_json::{Value, json};

use super::draft::{names_a_session, squeezed};
use crate::json::{self, JsonPath};
use crate::profile::reading::{INPUT_TOKENS, OUTPUT_TOKENS};
use crate::{Problem, Result, text};

/// In order of likelihood.
const ANSWER_NAMES: [&str; 14] = [
    "answer",
    "reply",
    "outputtext",
    "content",
    "text",
    "response",
    "output",
    "completion",
    "result",
    "summary",
    "delta",
    "token",
    "chunk",
    "message",
];
const NEVER_THE_ANSWER: [&str; 17] = [
    "status",
    "state",
    "role",
    "type",
    "kind",
    "model",
    "object",
    "event",
    "version",
    "name",
    "code",
    "error",
    "reason",
    "url",
    "arguments",
    "created",
    "timestamp",
];

/// `profile` without its rules for reading, so that a probe gives the response whole.
pub fn for_raw_probe(profile: &Value) -> Value {
    let mut raw = profile.clone();
    if let Some(keys) = raw.as_object_mut() {
        keys.retain(|key, _| !["result", "response", "error_when"].contains(&key.as_str()));
    }
    raw
}

/// The top-level keys of `profile` to set. `sent` is the goal and the session of the probe that got `response`.
pub fn propose(
    profile: &Value,
    response: &str,
    sent: (&str, &str),
    answer_path: Option<&str>,
) -> Result<Vec<(&'static str, Value)>> {
    let (framing, events) = frames(response);
    let mut leaves: Vec<(String, &Value)> = events.iter().flat_map(json::leaves).collect();
    leaves.retain(|(_, value)| !value.is_null());
    let (streams, command) = (matches!(framing, "sse" | "ndjson"), profile["kind"] == "command");
    let mut keys = Vec::new();
    let mut reading = json!({"kind": framing});
    if events.is_empty() && answer_path.is_none() {
        if framing == "text"
            && (response.trim().is_empty() || response.trim_start().to_lowercase().starts_with("<!doctype html"))
        {
            return Err(Problem::new("the response is empty or a web page, not an answer")
                .remedy("Check the address, or give the agent's API."));
        }
        keys.extend((!streams).then(|| ("result", json!({"from": if command { "stdout" } else { "text" }}))));
    } else {
        let path = answer_path.map(str::to_owned).or_else(|| best_answer(&leaves, &events, sent.0)).ok_or_else(|| {
            Problem::new(format!("no field of the response looks like an answer: {}", text::clip(response.trim(), 300)))
                .remedy("Name it with --answer-path. If this is a job's receipt, add a `poll` block and run `rook profile test`.")
        })?;
        let is_piece = ["delta", "token", "chunk"].iter().any(|word| path.contains(word));
        if streams && (is_piece || leaves.iter().filter(|(own, _)| *own == path).count() > 1) {
            reading["delta_path"] = path.into();
        } else {
            keys.push(("result", json!({"from": "json_path", "path": path})));
        }
    }
    if let Some(done) = end_marker(response, &events).filter(|_| streams) {
        reading["done_when"] = done;
    }
    keys.push(("response", reading));
    let mut observe = profile.get("observe").cloned().unwrap_or_else(|| json!({}));
    for (key, found) in [("usage", usage(&leaves)), ("calls", calls(&leaves, streams))] {
        if let (Some(found), Some(observe)) = (found, observe.as_object_mut()) {
            observe.entry(key).or_insert(found);
        }
    }
    keys.extend((observe != json!({})).then_some(("observe", observe)));
    keys.extend(conversation(profile, &leaves, sent.1).into_iter().flatten());
    keys.retain(|(key, value)| profile[key] != *value);
    Ok(keys)
}

fn frames(response: &str) -> (&'static str, Vec<Value>) {
    let lines = || response.lines().filter(|line| !line.trim().is_empty());
    if let Ok(body @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(response) {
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

fn key_of(path: &str) -> &str {
    let named = path.trim_end_matches(|c: char| c.is_ascii_digit() || "[]'".contains(c));
    named.rsplit(['.', '\'']).next().unwrap_or_default()
}

fn best_answer(leaves: &[(String, &Value)], events: &[Value], goal: &str) -> Option<String> {
    let score = |(path, value): &(String, &Value)| {
        let (said, key) = (value.as_str().filter(|said| !said.trim().is_empty())?, key_of(path));
        let named = ANSWER_NAMES.iter().rev().position(|name| *name == squeezed(key));
        let last_word = text::words(&key.replace("Id", " id")).last().unwrap_or_default();
        let is_label = last_word == "id"
            || NEVER_THE_ANSWER.contains(&last_word.as_str())
            || path.contains("error")
            || path.contains("tool");
        let is_status = ["ok", "success", "accepted", "queued", "pending", "done", "completed"]
            .contains(&said.to_lowercase().as_str());
        let is_receipt = key == "message"
            && leaves.iter().any(|(path, _)| ["jobid", "taskid"].contains(&squeezed(key_of(path)).as_str()));
        let echoes =
            said == goal && named.is_none_or(|_| leaves.iter().any(|(_, value)| *value == "user") || key == "message");
        let ruled_out = is_label || is_receipt || echoes || (is_status && ["result", "message"].contains(&key));
        let plausible = !ruled_out && (named.is_some() || said.contains(' '));
        let repeats = leaves.iter().take(2000).filter(|(own, _)| own == path).count();
        plausible.then_some((named.is_some(), said != goal, repeats.min(3), named, said.len()))
    };
    let (path, _) = leaves.iter().take(2000).filter(|leaf| score(leaf).is_some()).max_by_key(|leaf| score(leaf))?;
    // In a list of messages the answer is the last, wherever that is next time.
    let last = path
        .split_once("messages[")
        .and_then(|(head, rest)| Some(format!("{head}messages[-1]{}", rest.split_once(']')?.1)));
    let finds_text = |path: &String| {
        JsonPath::parse(path)
            .is_ok_and(|path| events.iter().any(|event| path.first(event).is_some_and(|said| said != goal)))
    };
    Some(last.filter(finds_text).unwrap_or_else(|| path.clone()))
}

fn end_marker(response: &str, events: &[Value]) -> Option<Value> {
    let last_data = response.lines().rev().find_map(|line| line.strip_prefix("data:")).map(str::trim);
    if let Some(marker) = last_data.filter(|data| data.to_uppercase().trim_matches(['[', ']']) == "DONE") {
        return Some(json!({"data": marker}));
    }
    let (last, before) = events.split_last()?;
    let only_last = |key: &&str| {
        (last[key] == true || last[key].is_string())
            && !before.is_empty()
            && before.iter().all(|event| event[key] != last[key])
    };
    if let Some(key) = ["done", "type", "event"].into_iter().find(only_last) {
        return Some(json!({"json_path": format!("$.{key}"), "equals": last[key]}));
    }
    let names: Vec<_> = response.lines().filter_map(|line| line.strip_prefix("event:")).map(str::trim).collect();
    names
        .split_last()
        .filter(|(last, before)| !before.contains(last) && ["done", "end", "complete"].contains(last))
        .map(|(last, _)| json!({"event": last}))
}

fn usage(leaves: &[(String, &Value)]) -> Option<Value> {
    let find = |names: [&str; 5], also: &str| {
        let fits = |path: &str| {
            (names.contains(&key_of(path)) && (key_of(path).len() > 6 || path.contains("usage")))
                || key_of(path) == also
        };
        leaves.iter().rev().find(|(path, value)| value.is_u64() && fits(path)).map(|(path, _)| path)
    };
    let (input, output) = (find(INPUT_TOKENS, "prompt_eval_count")?, find(OUTPUT_TOKENS, "eval_count")?);
    let usual = |path: &String| *path == format!("$.usage.{}", key_of(path));
    Some(if usual(input) && usual(output) { true.into() } else { json!({"input": input, "output": output}) })
}

fn calls(leaves: &[(String, &Value)], streams: bool) -> Option<Value> {
    let (list, key) = leaves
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
    });
    if key.is_empty() {
        calls["optional"] = true.into();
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
    let (mut invoke, current) = (profile["invoke"].clone(), &profile["conversation"]);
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
