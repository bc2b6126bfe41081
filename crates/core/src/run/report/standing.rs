//! How a scenario or an attempt stands, under the one name that every page and table gives it.

use serde::Serialize;

use crate::grade::verdict::Status;
use crate::run::record::{AttemptState, Outcome, RunState, ScenarioState};

/// Ordered from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Fail,
    /// Unable to Verify, because of an invocation error.
    Error,
    Unverified,
    Unfinished,
    Unrunnable,
    /// The run does not have the scenario.
    Absent,
    Pass,
}

impl Standing {
    pub fn of(run_state: &RunState, row: &ScenarioState) -> Self {
        run_state.result(row).map_or(Self::Unfinished, |(status, _, outcome)| Self::of_result(status, outcome))
    }

    pub fn of_attempt(attempt: &AttemptState) -> Self {
        match attempt {
            AttemptState::Graded(outcome) => Self::of_result(outcome.status, outcome),
            _ => Self::Unfinished,
        }
    }

    fn of_result(status: Status, outcome: &Outcome) -> Self {
        if status == Status::UnableToVerify && outcome.errored() { Self::Error } else { status.into() }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fail => "Fail",
            Self::Error => "Error",
            Self::Unverified => "Unable to Verify",
            Self::Unfinished => "No verdict",
            Self::Unrunnable => "Unrunnable",
            Self::Absent => "Not in the run",
            Self::Pass => "Pass",
        }
    }
}

impl From<Status> for Standing {
    fn from(status: Status) -> Self {
        match status {
            Status::Pass => Self::Pass,
            Status::UnableToVerify => Self::Unverified,
            Status::Fail => Self::Fail,
        }
    }
}
