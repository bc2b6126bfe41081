//! The lines of `journal.jsonl`.

use serde::{Deserialize, Serialize};

use super::outcome::{Outcome, Span};
use crate::evidence::{EarlierTries, Turn};
use crate::halt::Halt;
use crate::profile::ConversationContext;
use crate::scenario::ScenarioId;
use crate::secret::as_typed;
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
    /// The attempt's folder is whole.
    Verdict {
        outcome: Box<Outcome>,
    },
    /// A try was given up: by a halt, or to be made again. What it had given still counts against it.
    Abandoned {
        #[serde(default, skip_serializing_if = "EarlierTries::is_empty")]
        earlier: EarlierTries,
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
}
