//! How long one operation may take, and what ends it early.

use std::time::Duration;

use rook_core::failure::{Failure, FailureKind};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// When an operation must have ended.
#[derive(Clone)]
pub struct Deadline {
    who: &'static str,
    pub(crate) started: Instant,
    within: Duration,
    cancel: CancellationToken,
}

impl Deadline {
    /// `who` names the step in the message for a timeout.
    pub fn new(who: &'static str, within: Duration, cancel: &CancellationToken) -> Self {
        Self { who, started: Instant::now(), within, cancel: cancel.clone() }
    }

    pub(crate) fn lasting(&self, within: Duration) -> Self {
        Self { within, ..self.clone() }
    }

    /// Drops `work` if the deadline passes or the run is cancelled first.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            result = work => result,
            () = self.cancel.cancelled() => Err(Failure::cancelled()),
            () = tokio::time::sleep_until(self.started + self.within) => {
                let seconds = (self.within.as_secs_f64() * 100.0).round() / 100.0;
                Err(FailureKind::Timeout.because(format!("{} timed out after {seconds} s", self.who)))
            }
        }
    }
}
