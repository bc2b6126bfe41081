//! Why an exchange with the agent gave no answer, and whether the request can have arrived.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::turn::EarlierTries;
use crate::text;

/// A server that asks for a longer wait than this has no capacity for this run.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// An exchange that gave no answer.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// What the agent had said before it failed.
    pub partial: Option<String>,
    /// Its other texts of that turn.
    pub also_said: Vec<String>,
    /// The calls and the unread strings of the response that failed.
    pub rest: Option<Box<EarlierTries>>,
    pub retry_after: Option<Duration>,
    pub exit_code: Option<i32>,
    /// The HTTP status with which the request itself was answered, and not a redirect of it.
    pub status: Option<u16>,
}

/// The cause of a failure, which decides whether the request may be sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// No connection was made.
    Connect,
    /// The request could not be made at all: a bad certificate, a missing program.
    Setup,
    /// Turned away with "come back later".
    Throttled,
    /// Turned away for longer than a run can wait.
    Quota,
    /// There is no token or cookie to send.
    SignIn,
    /// A halt came before the request left.
    Held,
    Cancelled,
    Timeout,
    /// The connection or stream broke off.
    Broken,
    ServerError,
    Status,
    Exit,
    /// The agent itself reported an error.
    Agent,
    /// The response held no answer.
    Unreadable,
    Limit,
    /// Two open attempts were given one conversation or job.
    SharedId,
    /// An earlier process was stopped after it sent the request.
    Interrupted,
    Simulator,
    /// A replay has no answer for one of the agent's requests to its model.
    NotRecorded,
    /// The gateway could not pass a request on, or save it.
    Gateway,
    /// The agent broke on a failure that the scenario staged, and so has failed.
    Unhandled,
    Crash,
}

impl FailureKind {
    /// Whether the agent cannot have acted on the request.
    pub fn never_arrived(self) -> bool {
        matches!(self, Self::Connect | Self::Setup | Self::Throttled | Self::Quota | Self::SignIn | Self::Held)
    }

    /// Whether another try could go differently.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Connect | Self::Throttled | Self::Timeout | Self::Broken | Self::ServerError)
    }

    pub fn name(self) -> String {
        crate::json::as_text(&serde_json::json!(self))
    }

    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            kind: self,
            message: message.into(),
            partial: None,
            also_said: Vec::new(),
            rest: None,
            retry_after: None,
            exit_code: None,
            status: None,
        }
    }
}

impl Failure {
    pub fn cancelled() -> Self {
        FailureKind::Cancelled.because("the run was halted")
    }

    /// Whether the server says that it has more requests than it can serve.
    pub fn is_overload(&self) -> bool {
        matches!(self.status, Some(429 | 503))
    }

    /// How long a server that turned the request away asked every client to wait.
    pub fn retry_delay(&self) -> Option<Duration> {
        let asked = self.retry_after.filter(|_| self.kind == FailureKind::Throttled)?;
        Some(asked.max(back_off(1)))
    }

    /// Reads an HTTP status that is not an answer.
    pub fn of_status(status: u16, retry_after: Option<Duration>, body: &str) -> Self {
        let retry_after = retry_after.or_else(|| retry_delay_in(body));
        let turned_away = status == 429 || (status == 503 && retry_after.is_some());
        let too_long = retry_after.filter(|wait| *wait > LONGEST_WAIT);
        let kind = match status {
            _ if turned_away && (too_long.is_some() || body.contains("insufficient_quota")) => FailureKind::Quota,
            _ if turned_away => FailureKind::Throttled,
            408 | 500.. => FailureKind::ServerError,
            _ => FailureKind::Status,
        };
        let wait = too_long.map(|wait| format!(" with Retry-After of {} s", wait.as_secs())).unwrap_or_default();
        let message = format!("HTTP {status}{wait}: {}", text::clip(body.trim(), 500));
        Self { retry_after, status: Some(status), ..kind.because(message.trim_end_matches([':', ' '])) }
    }

    /// This as the agent's own fault, where it followed a staged failure and is no trouble of rook's.
    pub fn after_a_staged_failure(self) -> Self {
        use FailureKind::*;
        match self.kind {
            Throttled | Quota | Timeout | Broken | ServerError | Status | Exit | Agent | Unreadable => {
                Self { kind: Unhandled, status: None, retry_after: None, ..self }
            }
            _ => self,
        }
    }

    pub fn with_partial(mut self, said: String) -> Self {
        self.partial = self.partial.or((!said.is_empty()).then_some(said));
        self
    }

    /// Names the step that failed.
    pub fn during(mut self, step: &str) -> Self {
        self.message = format!("{step}: {}", self.message);
        self
    }
}

/// The pause before try number `tries + 1`, where the server named none.
pub fn back_off(tries: u32) -> Duration {
    Duration::from_millis(200 << tries.saturating_sub(1).min(6))
}

/// Google's APIs ask for a wait in the body, as `"retryDelay": "34s"`.
fn retry_delay_in(body: &str) -> Option<Duration> {
    let seconds = body.split_once("retryDelay")?.1.trim_start_matches(['"', '\\', ':', ' ']).split_once('s')?.0;
    Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
}
