//! Finds the answer in a response, and writes the rules that read it.

use serde_json::{Value, json};

use super::roles::normalized;
use crate::json::{JsonPath, key_of};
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

/// One response, taken apart.
#[derive(Clone, Copy)]
pub(super) struct ProbeResponse<'a> {
    pub(super) response: &'a str,
    pub(super) framing: &'static str,
    pub(super) events: &'a [Value],
    pub(super) leaves: &'a [(String, &'a Value)],
}

impl ProbeResponse<'_> {
    pub(super) fn streams(&self) -> bool {
        matches!(self.framing, "sse" | "ndjson")
    }

    /// The profile's `result` and `response`.
    pub(super) fn reading(
        &self,
        profile: &Value,
        path: Option<&str>,
        goal: &str,
    ) -> Result<Vec<(&'static str, Value)>> {
        let Self { response, events, leaves, .. } = *self;
        let streams = self.streams();
        let mut reading = json!({"kind": self.framing});
        let mut result = None;
        if let Some(list) = profile["response"].get("cumulative") {
            reading["cumulative"] = list.clone();
        }
        if events.is_empty() && path.is_none() {
            if !streams
                && (response.trim().is_empty() || response.trim_start().to_lowercase().starts_with("<!doctype html"))
            {
                return Err(Problem::new("the response is empty or a web page, not an answer")
                    .remedy("Check the address, or give the agent's API."));
            }
            result = (!streams).then(|| json!({"from": if profile["kind"] == "command" { "stdout" } else { "text" }}));
        } else {
            let guessed = path.is_none();
            let mut path = path.map(str::to_owned).or_else(|| best_answer(leaves, events, goal)).ok_or_else(|| {
                Problem::new(format!("no field of the response looks like an answer: {}", text::clip(response.trim(), 300)))
                    .remedy("Name it with --answer-path. If this is a job's receipt, add a `poll` block and run `rook profile test`.")
            })?;
            if let Some((list, own)) = in_transcript(&path, events, goal).filter(|_| guessed && !streams) {
                reading["cumulative"] = list.into();
                path = own;
            }
            let is_piece = ["delta", "token", "chunk"].iter().any(|word| path.contains(word));
            if streams && (is_piece || leaves.iter().filter(|(own, _)| *own == path).count() > 1) {
                reading["delta_path"] = path.clone().into();
                if let Some(when) = text_events(&path, events) {
                    reading["delta_when"] = when;
                }
            } else {
                result = Some(json!({"from": "json_path", "path": path}));
            }
        }
        if let Some(done) = end_marker(response, events).filter(|_| streams) {
            reading["done_when"] = done;
        }
        Ok(result.map(|result| ("result", result)).into_iter().chain([("response", reading)]).collect())
    }
}

/// In a list that repeats the user's messages, the last one is the user's own whenever the agent says nothing. Gives
/// the list, and a path to the agent's messages alone.
fn in_transcript(path: &str, events: &[Value], goal: &str) -> Option<(String, String)> {
    let (list, below) = path.split_once("[-1]")?;
    let messages = JsonPath::parse(list).ok()?.first(events.first()?)?.as_array()?;
    let text = JsonPath::parse(&format!("${below}")).ok()?;
    let asked = messages.iter().find(|message| text.first(message).is_some_and(|said| said == goal))?;
    let answered = messages.last()?;
    let key =
        ["role", "type", "sender"].into_iter().find(|key| answered[key].is_string() && answered[key] != asked[key])?;
    Some((list.to_owned(), format!("{list}[?@.{key}=={} && @{below}!='']{below}", answered[key])))
}

/// Which events hold the answer, where reasoning and tool arguments can come in the same field.
fn text_events(path: &str, events: &[Value]) -> Option<Value> {
    let path = JsonPath::parse(path).ok()?;
    let holders: Vec<_> = events.iter().filter(|event| path.first(event).is_some()).collect();
    let key = ["type", "event"].into_iter().find(|key| holders.iter().all(|event| event[key].is_string()))?;
    let is_aside = |kind: &str| {
        ["reason", "think", "thought", "tool", "argument"].iter().any(|word| kind.to_lowercase().contains(word))
    };
    let kinds: std::collections::BTreeSet<_> =
        holders.iter().filter_map(|event| event[key].as_str()).filter(|kind| !is_aside(kind)).collect();
    (!kinds.is_empty()).then(|| json!({"json_path": format!("$.{key}"), "in": kinds}))
}

fn best_answer(leaves: &[(String, &Value)], events: &[Value], goal: &str) -> Option<String> {
    let score = |(path, value): &(String, &Value)| {
        let said = value.as_str().filter(|said| !said.trim().is_empty())?;
        let key = key_of(path);
        let named = ANSWER_NAMES.iter().rev().position(|name| *name == normalized(key));
        let last_word = text::words(&key.replace("Id", " id")).last().unwrap_or_default();
        let is_label = last_word == "id"
            || NEVER_THE_ANSWER.contains(&last_word.as_str())
            || path.contains("error")
            || path.contains("tool");
        let is_status = ["ok", "success", "accepted", "queued", "pending", "done", "completed"]
            .contains(&said.to_lowercase().as_str());
        let is_receipt = key == "message"
            && leaves.iter().any(|(path, _)| ["jobid", "taskid"].contains(&normalized(key_of(path)).as_str()));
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
