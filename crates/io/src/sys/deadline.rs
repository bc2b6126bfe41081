//! How long one operation may take, and what ends it early.

use std::time::Duration;

use rook_core::observe::evidence::failure::{Failure, FailureKind};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// When an operation must have ended.
#[derive(Clone)]
pub struct Deadline {
    label: &'static str,
    pub(crate) started: Instant,
    pub(crate) timeout: Duration,
    cancel: CancellationToken,
}

impl Deadline {
    /// `label` names the step in the message for a timeout.
    pub fn new(label: &'static str, timeout: Duration, cancel: &CancellationToken) -> Self {
        Self { label, started: Instant::now(), timeout, cancel: cancel.clone() }
    }

    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub(crate) fn labelled(self, label: &'static str) -> Self {
        Self { label, ..self }
    }

    /// The same time, from now.
    pub(crate) fn restarted(&self) -> Self {
        Self { started: Instant::now(), ..self.clone() }
    }

    /// Drops `work` if the run is cancelled first, however long it takes.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Failure::cancelled()))
    }

    /// As [`Deadline::run`], with more time by what `excused` gives at each moment.
    pub(crate) async fn run_excusing<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
        excused: impl Fn() -> Duration,
    ) -> Result<T, Failure> {
        const LEAST_STEP: Duration = Duration::from_millis(10);
        let mut work = std::pin::pin!(work);
        let mut granted = Duration::ZERO;
        loop {
            let later = Self { started: self.started + granted, ..self.clone() };
            match later.run(async { Ok(work.as_mut().await) }).await {
                Ok(outcome) => return outcome,
                Err(failure) if failure.kind == FailureKind::Timeout && excused() > granted => {
                    granted = excused() + LEAST_STEP;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Drops `work` if the deadline passes or the run is cancelled first.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            result = work => result,
            () = self.cancel.cancelled() => Err(Failure::cancelled()),
            () = tokio::time::sleep_until(self.started + self.timeout) => {
                let seconds = (self.timeout.as_secs_f64() * 100.0).round() / 100.0;
                Err(FailureKind::Timeout.because(format!("{} timed out after {seconds} s", self.label)))
            }
        }
    }
}
