//! The conversation machine's vocabulary: its states, the events that it takes, and the effects that it asks for.

use crate::observe::evidence::Decision;
use crate::spec::profile::ApprovalRules;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::grade::judge::user::UserTurn;
use crate::observe::evidence::failure::Failure;
use crate::observe::reply::{Reply, Step};
use crate::run::halt::Halt;
use crate::run::record::JournalEvent;
use crate::spec::profile::{Polling, Retry};
use crate::spec::scenario::Capturing;

/// What the profile and the scenario ask of one attempt.
#[derive(Debug, Clone)]
pub struct ConversationPlan {
    pub messages: Vec<String>,
    /// Writes the messages that name what an earlier reply said.
    pub capturing: Option<Arc<Capturing>>,
    /// The turns that have any of these answer a pause.
    pub decisions: Vec<Decision>,
    /// Set where there are any.
    pub approval: Option<ApprovalRules>,
    /// Above the number of messages, a simulated user carries on.
    pub max_turns: usize,
    pub timeout: Duration,
    pub retry: Retry,
    pub polling: Option<Polling>,
    pub resets: bool,
    pub needs_baseline: bool,
    pub opens: bool,
    pub needs_id: bool,
    pub survives_restart: bool,
}

/// Where an attempt stands. `tries` counts the tries at one request, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "name")]
pub enum State {
    /// It has a slot, and has not begun.
    Admitted,
    Resetting,
    /// Its working folder, proxy and uploads are being readied, and the observed folders hashed.
    Baselining,
    /// The profile's `open` request or hook is in flight.
    Opening {
        tries: u32,
    },
    /// A turn's request is in flight.
    Invoking {
        turn: usize,
        tries: u32,
    },
    /// A request that is safe to repeat has failed, and waits to be made again.
    BackingOff {
        step: Step,
        tries: u32,
    },
    /// The agent took the turn as a job. `poll` counts the turn's polls from 1, failed ones too, and
    /// starts again in a resumed run, as the timeout does.
    Polling {
        poll: u32,
        max_polls: Option<u32>,
        tries: u32,
    },
    /// The turn's time will end before the next poll is due, so only that end is waited for.
    TimingOut,
    /// The job is ready, and its result is being fetched.
    Fetching {
        tries: u32,
    },
    /// The simulated user is deciding what to say.
    Simulating,
    /// The run was cancelled, and the operation in flight has yet to let go.
    Stopping,
    /// The turns are over. Nothing follows.
    Collecting,
}

/// What happens to a conversation.
#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "most are replies, and they travel between actors in one box")]
pub enum Event {
    Start,
    /// The operation that an effect asked for has ended. For a request, `took` is the agent's own time, without
    /// waits for the rate.
    Finished {
        op: u32,
        result: Result<Output, Failure>,
        took: Option<Duration>,
    },
    Cancel,
}

/// What an operation gives when it succeeds.
#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "most are replies, and they travel between actors in one box")]
pub enum Output {
    /// A reset, a baseline or a wait has nothing to give.
    Nothing,
    Reply(Reply),
    UserTurn(UserTurn),
}

/// What the machine asks for. Each effect with an `op` is answered by one [`Event::Finished`] with the same.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Reset {
        op: u32,
    },
    Baseline {
        op: u32,
    },
    /// Open the conversation, or send a turn.
    Invoke {
        op: u32,
        step: Step,
        time_left: Duration,
    },
    /// After `pause`, poll the job or fetch its result.
    Poll {
        op: u32,
        step: Step,
        pause: Duration,
        time_left: Duration,
    },
    Wait {
        op: u32,
        pause: Duration,
    },
    AskUser {
        op: u32,
    },
    Record(JournalEvent),
    Halt(Halt),
    Collect(Ending),
}

/// How the turns came to an end.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Finished,
    Failed(Failure),
    /// Stopped by a halt, with no verdict, so that a resume can take it up.
    Abandoned(Failure),
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admitted => f.write_str("Admitted"),
            Self::Resetting => f.write_str("Resetting"),
            Self::Baselining => f.write_str("Baselining"),
            Self::Opening { .. } => f.write_str("Opening"),
            Self::Invoking { turn: 1, .. } => f.write_str("Invoking"),
            Self::Invoking { turn, .. } => write!(f, "Invoking turn {turn}"),
            Self::BackingOff { .. } => f.write_str("BackingOff"),
            Self::Polling { poll, max_polls: Some(most), .. } => write!(f, "Polling {poll}/{most}"),
            Self::Polling { poll, .. } => write!(f, "Polling {poll}"),
            Self::TimingOut => f.write_str("TimingOut"),
            Self::Fetching { .. } => f.write_str("Fetching"),
            Self::Simulating => f.write_str("Simulating"),
            Self::Stopping => f.write_str("Stopping"),
            Self::Collecting => f.write_str("Collecting"),
        }
    }
}
