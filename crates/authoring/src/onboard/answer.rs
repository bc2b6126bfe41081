//! Finds the answer in a response, and writes the rules that read it.

use serde_json::{Value, json};

use super::names::normalized;
use super::positions::{AnswerPath, answer_anywhere, has_fixed_position};
use rook_core::json::{JsonPath, key_of};
use rook_core::{Problem, Result, text};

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

        if let Some(list) = profile["response"].get("cumulative") {
            reading["cumulative"] = list.clone();
        }
        let result = if events.is_empty() && path.is_none() {
            if !streams
                && (response.trim().is_empty() || response.trim_start().to_lowercase().starts_with("<!doctype html"))
            {
                return Err(Problem::new("the response is empty or a web page, not an answer")
                    .remedy("Check the address, or give the agent's API."));
            }
            (!streams).then(|| json!({"from": if profile["kind"] == "command" { "stdout" } else { "text" }}))
        } else {
            let guessed = path.is_none();
            let path = path.map(str::to_owned).or_else(|| best_answer(leaves, events, goal)).ok_or_else(|| {
                Problem::new(format!("no field of the response looks like an answer: {}", text::clip(response.trim(), 300)))
                    .remedy("Name it with --answer-path. If this is a job's receipt, add a `poll` block and run `rook profile test`.")
            })?;
            self.rules_for(&path, guessed.then_some(goal), &mut reading)
        };
        if let Some(paths) = self.other_texts(result.as_ref()) {
            reading["also_said"] = paths;
        }
        if let Some(done) = end_marker(response, events).filter(|_| streams) {
            reading["done_when"] = done;
        }
        Ok(result.map(|result| ("result", result)).into_iter().chain([("response", reading)]).collect())
    }

    /// Paths to what else the agent says in a response of this shape: its messages in a list, or Rasa's rich replies.
    fn other_texts(&self, result: Option<&Value>) -> Option<Value> {
        let answer = result?["path"].as_str()?;
        let of_list = |(path, role): &(String, &Value)| {
            let list = path.strip_suffix("].role")?.rsplit_once('[')?.0;
            (*role == "assistant" && !answer.starts_with(list)).then(|| format!("{list}[?@.role=='assistant'].content"))
        };
        let mut paths: std::collections::BTreeSet<_> = self.leaves.iter().filter_map(of_list).collect();
        if self.leaves.iter().any(|(path, _)| path == "$[0].recipient_id") {
            paths.insert("$[*]['custom','buttons']".to_owned());
        }
        // LangChain's agents put what they say before a call in each step's `log`.
        for key in ["intermediate_steps", "intermediateSteps"] {
            if self.leaves.iter().any(|(path, _)| path.contains(key)) {
                paths.insert(format!("$..{key}..log"));
            }
        }
        (!paths.is_empty()).then(|| json!(paths))
    }

    /// The `result` and `response` of a profile that reads this response, changed to read any other.
    pub(super) fn rereading(&self, profile: &Value, goal: &str) -> Vec<(&'static str, Value)> {
        let is_flawed = |path: &&str| has_fixed_position(path, true) || may_grade_last_piece(profile);
        let Some(path) = profile["result"]["path"].as_str().filter(is_flawed) else { return Vec::new() };
        let mut reading = profile["response"].clone();
        let result = self.rules_for(path, Some(goal), &mut reading);
        vec![("result", result.unwrap_or_default()), ("response", reading)]
    }

    /// Gives `result`, or puts the pieces' path in `response`. With the probe's `goal`, positions are made general.
    fn rules_for(&self, path: &str, goal: Option<&str>, response: &mut Value) -> Option<Value> {
        let parsed = JsonPath::parse(path).ok();
        let holders: Vec<_> =
            self.events.iter().filter_map(|event| Some((event, parsed.as_ref()?.first(event)?))).collect();
        let general = match (goal, holders.last()) {
            (Some(goal), Some((event, _))) => answer_anywhere(path, event, goal),
            _ => AnswerPath { path: path.to_owned(), last: false, transcript: None },
        };
        if self.streams() && general.transcript.is_none() && are_pieces(path, &holders) {
            if let Some(when) = text_events(&general.path, self.events) {
                response["delta_when"] = when;
            }
            response["delta_path"] = general.path.into();
            return None;
        }
        if let Some(list) = general.transcript {
            response["cumulative"] = list.into();
        }
        let mut result = json!({"from": "json_path", "path": general.path});
        if general.last || self.streams() {
            result["last"] = true.into();
        }
        Some(result)
    }
}

/// Whether the texts at `path`, each with its event, are pieces of the answer. A short reply is one piece, so even one
/// is, unless its event says that it is the whole.
fn are_pieces(path: &str, holders: &[(&Value, &Value)]) -> bool {
    if ["delta", "token", "chunk"].iter().any(|word| path.contains(word)) {
        return true;
    }
    let says_whole =
        |label: &str| ["final", "result", "complete"].iter().any(|word| label.to_lowercase().contains(word));
    let texts: Vec<_> = holders.iter().filter_map(|(_, text)| text.as_str()).filter(|text| !text.is_empty()).collect();
    match holders {
        [(event, _)] => {
            !says_whole(key_of(path)) && !["type", "event"].iter().filter_map(|key| event[key].as_str()).any(says_whole)
        }
        _ => texts.len() < 2 || !texts.windows(2).all(|pair| pair[1].starts_with(pair[0])),
    }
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
        let echoes = said == goal && named.is_none_or(|_| ["message", "text", "content"].contains(&key));
        let ruled_out = is_label || is_receipt || echoes || (is_status && ["result", "message"].contains(&key));
        let plausible = !ruled_out && (named.is_some() || said.contains(' '));
        let repeats = leaves.iter().take(2000).filter(|(own, _)| own == path).count();
        plausible.then_some((said != goal, named.is_some(), repeats.min(3), named, said.len()))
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

/// Whether a stream is read with `result.path` alone, by a profile that does not say that this is meant.
fn may_grade_last_piece(profile: &Value) -> bool {
    let response = &profile["response"];
    (response["kind"] == "sse" || response["kind"] == "ndjson")
        && response["delta_path"].is_null()
        && !profile["result"]["path"].is_null()
        && profile["result"]["last"].is_null()
}
