//! What the engine tells its caller as a run goes on. Each event can be serialised.

use std::time::Duration;

use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::Evidence;
use rook_core::run::halt::Halt;
use rook_core::run::machine::auto_concurrency::FoundConcurrency;
use rook_core::run::machine::conversation::State;
use rook_core::run::record::{AttemptId, Checkpoint, Outcome};
use serde::Serialize;

/// One event of a run. Its text is not yet masked.
#[derive(Debug, Serialize)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
pub enum Progress {
    Started(AttemptId),
    /// Sent only to a caller that asked for it.
    StateChanged {
        attempt_id: AttemptId,
        slot: usize,
        state: State,
    },
    /// The attempt's last turn has started a job. Sent only to a caller that asked for it.
    Polling(AttemptId, Box<Checkpoint>),
    /// The attempt has given up its slot.
    Released(AttemptId),
    Finished(Box<Finished>),
    /// The attempt ended with no verdict, because of a halt.
    Abandoned(AttemptId),
    Halted(Halt),
    /// Something that the user should know, which is about no one attempt.
    Notice(String),
    /// What `--concurrency auto` came to.
    Concurrency(FoundConcurrency),
    /// Everything is on disk. Nothing follows.
    Ended,
}

/// An attempt that has its verdict.
#[derive(Debug, Serialize)]
pub struct Finished {
    pub attempt_id: AttemptId,
    pub outcome: Outcome,
    pub verdict: Verdict,
    /// On the run's clock.
    pub at: Duration,
    /// Given only to a caller that asked for it.
    pub evidence: Option<Box<Evidence>>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_serialises_under_its_name() {
        let state = State::Polling { poll: 2, max_polls: Some(60), tries: 1 };
        let changed =
            json!(Progress::StateChanged { attempt_id: AttemptId { scenario: 3, attempt: 1 }, slot: 0, state });
        assert_eq!(changed["event"], "state_changed");
        assert_eq!(changed["data"]["state"], json!({"name": "Polling", "poll": 2, "max_polls": 60, "tries": 1}));
        assert_eq!(json!(Progress::Notice("wait".into())), json!({"event": "notice", "data": "wait"}));
    }
}
