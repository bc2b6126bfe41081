//! The lines of `journal.jsonl`.

use serde::{Deserialize, Serialize};

use super::outcome::{Outcome, Span};
use crate::observe::evidence::{Call, EarlierTries, Turn};
use crate::observe::reply::ConversationContext;
use crate::run::halt::Halt;
use crate::secret::as_typed;
use crate::spec::scenario::ScenarioId;
use crate::yaml::is_default;

/// A line of `journal.jsonl`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalLine {
    pub v: u64,
    /// Milliseconds since 1970.
    pub at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scenario_id: Option<ScenarioId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    #[serde(flatten)]
    pub event: JournalEvent,
    /// The attempt's documents as they were at this event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed: Option<PackedAt>,
}

/// Where an attempt's documents are: the number of a pack, and an offset and a length in it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PackedAt(pub u32, pub u64, pub u32);

/// The keys that most lines are read for. Reading them alone is several times as fast as reading a tagged enum.
#[derive(Deserialize)]
struct Head<'a> {
    v: u64,
    at: u64,
    scenario_id: Option<ScenarioId>,
    #[serde(default)]
    attempt: u32,
    event: &'a str,
    outcome: Option<Box<Outcome>>,
    packed: Option<PackedAt>,
}

impl JournalLine {
    pub fn about_the_run(at: u64, event: JournalEvent) -> Self {
        Self { v: super::plan::FORMAT, at, scenario_id: None, attempt: 0, event, packed: None }
    }

    /// A line that tells only the time.
    pub fn without_effect(&self) -> Self {
        Self::about_the_run(self.at, JournalEvent::Spent { tokens: 0 })
    }

    /// For a reader that wants only results. A line about a conversation's progress is read as one that changes nothing.
    pub fn parse_for_results(line: &str) -> serde_json::Result<Self> {
        if let Some(line) = Self::of_progress(line) {
            return Ok(line);
        }
        let Head { v, at, scenario_id, attempt, event, outcome, packed } = serde_json::from_str(line)?;
        match (event, outcome) {
            ("verdict", Some(outcome)) => {
                Ok(Self { v, at, scenario_id, attempt, event: JournalEvent::Verdict { outcome }, packed })
            }
            _ => serde_json::from_str(line),
        }
    }

    /// Such a line holds a whole reply, so only its first keys are read. An id has no comma or quote.
    fn of_progress(line: &str) -> Option<Self> {
        let mut keys = line.splitn(6, ',');
        let v = keys.next()?.strip_prefix(r#"{"v":"#)?.parse().ok()?;
        let at = keys.next()?.strip_prefix(r#""at":"#)?.parse().ok()?;
        let event = keys.nth(2)?.strip_prefix(r#""event":""#)?.strip_suffix('"')?;
        let is_progress = ["sending", "not_sent", "handle", "turn", "seen"].contains(&event);
        is_progress.then(|| Self { v, ..Self::about_the_run(at, JournalEvent::Spent { tokens: 0 }) })
    }
}

/// Something that happened to an attempt or to the run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum JournalEvent {
    /// A process began to work on the run.
    Start,
    /// Written before the request leaves, so that a resume knows that it may have arrived.
    Sending {
        message: String,
        #[serde(rename = "thread")]
        conversation: ConversationContext,
    },
    NotSent,
    Handle {
        handle: String,
        #[serde(rename = "thread")]
        conversation: ConversationContext,
    },
    Turn {
        turn: Box<Turn>,
        #[serde(rename = "thread")]
        conversation: ConversationContext,
    },
    /// The attempt's evidence is whole on disk, and awaits the judge.
    Saved {
        slot: usize,
        spans: Vec<Span>,
    },
    /// The attempt's record is whole.
    Verdict {
        outcome: Box<Outcome>,
    },
    /// A try was given up: by a halt, or to be made again. What it had given still counts against it.
    Abandoned {
        #[serde(default, skip_serializing_if = "EarlierTries::is_empty")]
        earlier: EarlierTries,
    },
    /// A call that rook saw for itself. It counts against the attempt even if no evidence is ever saved.
    Seen {
        call: Box<Call>,
    },
    /// The attempt starts again as a new conversation.
    Restart,
    /// Tokens of rook's own model calls.
    Spent {
        tokens: u64,
    },
    Halt {
        halt: Halt,
    },
    End,
}

impl JournalEvent {
    /// A resume sends turns back to the agent, so a mask that one of them holds must not become a secret then.
    pub fn with_masks_as_typed(self) -> Self {
        let Self::Turn { turn, .. } = &self else { return self };
        if [&turn.user, &turn.answer.text, &turn.answer.raw].iter().all(|text| as_typed(text).len() == text.len()) {
            return self;
        }
        serde_json::from_str(&as_typed(&serde_json::json!(self).to_string())).unwrap_or(self)
    }

    /// Something of the attempt may have reached the agent from a process that keeps its own journal.
    pub fn sent_elsewhere() -> Self {
        Self::Sending { message: String::new(), conversation: Default::default() }
    }
}
