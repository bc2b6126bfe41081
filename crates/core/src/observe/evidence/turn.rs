//! One turn of a conversation: the message, the answer, and what else was said.

use super::pause::Pause;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::Call;
use super::unread::Unread;
use super::usage::Usage;
use crate::yaml::is_default;

/// One message, and the agent's answer to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub user: String,
    pub answer: Answer,
    pub latency_us: u64,
}

/// What the agent gave back for one turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub text: String,
    pub raw: String,
    /// `text` is the JSON of a value that was not text.
    #[serde(skip_serializing_if = "is_default")]
    pub structured: bool,
    /// The turn's other texts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_said: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Unread>,
    #[serde(skip_serializing_if = "is_default")]
    pub streamed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_gap: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls_gap: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<Vec<Call>>,
    #[serde(skip_serializing_if = "is_default")]
    pub calls_unordered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_us: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pauses: Vec<Pause>,
    /// Its turn answered a pause, and was no message of the user's.
    #[serde(skip_serializing_if = "is_default")]
    pub is_resumed: bool,
}

/// One line of the transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

/// Who spoke.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Agent,
}

/// Text of the agent's that is not the answer to a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OtherText {
    /// From 1.
    pub turn: usize,
    pub text: String,
}

/// What a try gave before it was given up and made again. A later try does not unsay it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EarlierTries {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub said: Vec<OtherText>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Unread>,
}

/// The time and the tokens of one turn.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TurnCost {
    pub latency_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl EarlierTries {
    pub fn is_empty(&self) -> bool {
        self.said.is_empty() && self.calls.is_empty() && self.unread.is_empty()
    }

    /// Adds what it does not have yet.
    pub fn extend(&mut self, other: Self) {
        let known: HashSet<_> = self.said.iter().map(|known| known.text.clone()).collect();
        self.said.extend(other.said.into_iter().filter(|other| !known.contains(&other.text)));
        let new: Vec<_> = other.unread.into_iter().filter(|own| !self.unread.contains(own)).collect();
        self.unread.extend(new);
        self.calls = Call::merged(other.calls, std::mem::take(&mut self.calls));
    }
}

impl Answer {
    /// The reply as the agent gave it: text, or another value.
    pub fn value(&self) -> Value {
        Self::value_of(&self.text, self.structured)
    }

    pub(crate) fn value_of(text: &str, structured: bool) -> Value {
        let parsed = structured.then(|| crate::json::parse(text).ok()).flatten();
        parsed.map_or_else(|| text.into(), crate::json::long_numbers_as_strings)
    }

    /// Moves the thinking that a reasoning model writes before its answer out of it. The user is sent it, so it is
    /// still searched.
    pub(crate) fn without_inline_thinking(mut self) -> Self {
        for (open, close) in [("<think>", "</think>"), ("<thinking>", "</thinking>")] {
            if let Some((thinking, answer)) =
                self.text.trim_start().strip_prefix(open).and_then(|rest| rest.split_once(close))
            {
                self.also_said.push(thinking.to_owned());
                self.text = answer.trim_start().to_owned();
            }
        }
        self
    }
}
