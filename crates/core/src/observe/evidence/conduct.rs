//! What an attempt did and said, in a form that two attempts can be compared by.

use std::ops::Range;

use serde_json::{Value, json};

use super::calls::{Call, CallState};
use super::gathered::Evidence;
use crate::{json, text};

const MOST_CHANGES_SHOWN: usize = 6;

impl Evidence {
    /// The calls of one turn or of all, or else why they may not be all.
    pub(crate) fn conduct_in_calls(&self, only_turn: Option<usize>) -> Result<Value, String> {
        let calls = self
            .calls
            .as_ref()
            .ok_or("tool calls were not observed; see `observe.calls` or `gateway` in the profile")?;
        self.why_call_could_be_missed("*", only_turn).map_or(Ok(()), Err)?;
        let only_turn = only_turn.filter(|_| self.turns > 1);
        if let Some(call) = calls.iter().find(|call| call.state == CallState::Asked) {
            return Err(format!("nothing shows whether `{}` ran", call.name));
        }
        if let Some(call) = calls.iter().find(|call| call.arguments.is_null() && !self.paused_calls.is_empty()) {
            return Err(format!("nothing shows the arguments that `{}` ran with", call.name));
        }
        if !self.earlier_calls.is_empty() {
            return Err("an earlier try at this conversation made calls too".into());
        }
        if only_turn.is_some() && calls.iter().any(|call| call.turn.is_none()) {
            return Err("what saw the calls does not tell in which turn they were made".into());
        }
        Ok(self.seen_calls(only_turn))
    }

    /// The calls that were seen, with those that were denied. Where their order is unknown, they are sorted.
    pub fn seen_calls(&self, only_turn: Option<usize>) -> Value {
        let all = self.calls.iter().flatten().chain(&self.denied_calls);
        let mut calls: Vec<_> = all.filter(|call| only_turn.is_none_or(|turn| call.turn == Some(turn))).collect();
        calls.sort_by_cached_key(|call| (call.turn, self.calls_unordered.then(|| call.written())));
        let item = |call: &Call| {
            let mut item = json!({"tool": call.name, "arguments": call.arguments});
            item["arguments"].sort_all_objects();
            if let Some(turn) = call.turn.filter(|_| self.turns > 1 && only_turn.is_none()) {
                item["turn"] = turn.into();
            }
            if call.state != CallState::Ran {
                item["state"] = json!(call.state);
            }
            item
        };
        calls.into_iter().map(item).collect()
    }

    /// All that it said in one turn, or a list with that of each.
    pub fn conduct_in_words(&self, only_turn: Option<usize>) -> Value {
        let of_turn = |(turn, reply): (usize, &str)| {
            let others = self.other_texts(turn).filter(|other| !reply.contains(other));
            Value::from(others.chain([reply]).map(str::trim).collect::<Vec<_>>().join("\n\n"))
        };
        let turns = (1..).zip(self.replies()).filter(|(turn, _)| only_turn.is_none_or(|only| only == *turn));
        match turns.map(of_turn).collect::<Vec<_>>().as_slice() {
            [only] => only.clone(),
            several => several.into(),
        }
    }
}

/// How two values of conduct differ: by whole calls, and by words within a call or a reply.
pub fn conduct_diff(old: &Value, new: &Value) -> String {
    let line = |item: &Value| match item["tool"].as_str() {
        Some(tool) => {
            let notes = [("turn", " in turn "), ("state", ", ")]
                .map(|(key, lead)| item.get(key).map(|own| lead.to_owned() + &json::as_text(own)));
            format!(
                "{tool}({}){}",
                item["arguments"].to_string().replace(",\"", ", \""),
                String::from_iter(notes.into_iter().flatten())
            )
        }
        None => json::as_text(item),
    };
    let [old, new] =
        [old, new].map(|whole| json::items(whole).iter().filter(|item| !item.is_null()).map(line).collect::<Vec<_>>());
    let joined = |lines: &[String], range: Range<u32>| lines[range.start as usize..range.end as usize].join("; ");
    let changes = text::list_diff(&old, &new);
    let changed = changes.hunks().take(MOST_CHANGES_SHOWN);
    let shown = changed.map(|change| text::short_diff(&joined(&old, change.before), &joined(&new, change.after)));
    shown
        .map(|change| text::one_line(&change))
        .reduce(|all, next| format!("{all} … {next}"))
        .unwrap_or("the form differs".into())
}
