//! A model with its retries, timeout and count of tokens.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rook_core::grade::judge::{Completion, Prompt};
use rook_core::observe::evidence::failure::{Failure, FailureKind, back_off};
use rook_core::spec::permission::Action;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backend::Backend;
use crate::{Deadline, lock};

/// How long a failing model is waited for, unless its timeout is shorter.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// A model that rook itself calls: the judge, the simulated user, or an author.
pub struct Model {
    pub spec: String,
    backend: Box<dyn Backend>,
    /// Set for a `command:` model that the workspace named, which needs a grant.
    pub action: Option<Action>,
    timeout: Duration,
    meter: Arc<TokenMeter>,
    /// Since when every call has failed.
    failing_since: Mutex<Option<Instant>>,
}

/// The tokens that all of a command's model calls have used, against `--budget`.
#[derive(Debug, Default)]
pub struct TokenMeter {
    tokens: AtomicU64,
    /// Those of the command's earlier runs, which share the budget.
    earlier: AtomicU64,
    budget: Option<f64>,
}

impl TokenMeter {
    pub fn new(budget: Option<f64>) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn tokens(&self) -> u64 {
        self.tokens.load(Ordering::Relaxed)
    }

    pub fn add(&self, tokens: u64) {
        self.tokens.fetch_add(tokens, Ordering::Relaxed);
    }

    pub fn count_earlier(&self, tokens: u64) {
        self.earlier.store(tokens, Ordering::Relaxed);
    }

    /// Why no further call may be made, if none may.
    fn exhausted(&self) -> Option<String> {
        let spent = rook_core::run::report::credits(self.earlier.load(Ordering::Relaxed) + self.tokens());
        self.budget
            .filter(|budget| spent >= *budget)
            .map(|budget| format!("the budget of {budget} credits was reached"))
    }
}

impl Model {
    pub fn new(spec: String, backend: impl Backend + 'static, timeout: Duration, meter: Arc<TokenMeter>) -> Self {
        Self { spec, backend: Box::new(backend), action: None, timeout, meter, failing_since: Mutex::default() }
    }

    pub fn meter(&self) -> &TokenMeter {
        &self.meter
    }

    /// `prompt` must already be masked. A call changes nothing, so any passing fault is tried again.
    pub async fn complete(&self, prompt: &Prompt, cancel: &CancellationToken) -> Result<Completion, Failure> {
        if let Some(why) = self.meter.exhausted() {
            return Err(FailureKind::Quota.because(why));
        }
        let mut reply = self.ask_patiently(prompt, cancel).await?;
        if reply.tokens == 0 {
            // Where the model reports no usage, four bytes count as a token, so that a budget still holds.
            reply.tokens = (prompt.system.len() + prompt.user.len() + reply.text.len()).div_ceil(4) as u64;
        }
        self.meter.add(reply.tokens);
        Ok(reply)
    }

    async fn ask_patiently(&self, prompt: &Prompt, cancel: &CancellationToken) -> Result<Completion, Failure> {
        let started = Instant::now();
        let mut pause = back_off(1);
        loop {
            let failure = match self.backend.ask(prompt, &Deadline::new("the model", self.timeout, cancel)).await {
                Ok(reply) => {
                    *lock(&self.failing_since) = None;
                    return Ok(reply);
                }
                Err(failure) if failure.kind == FailureKind::Timeout => {
                    let message = format!("{}; --model-timeout gives it longer", failure.message);
                    return Err(Failure { message, ..failure });
                }
                Err(failure) if failure.kind.is_transient() => failure,
                Err(failure) => return Err(failure),
            };
            // A model that is down is waited for once, and not again for every scenario.
            let failing_since = started.min(*lock(&self.failing_since).get_or_insert(started));
            if pause > back_off(1) && failing_since.elapsed() >= PATIENCE.min(self.timeout) {
                return Err(failure);
            }
            let wait = failure.retry_after.map_or(pause, |asked| asked.clamp(back_off(1), 2 * PATIENCE));
            tracing::debug!(model = %self.spec, ?wait, %failure, "the model will be asked again");
            cancel.run_until_cancelled(tokio::time::sleep(wait)).await.ok_or_else(Failure::cancelled)?;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::BoxFuture;

    use super::*;

    struct Down;

    impl Backend for Down {
        fn ask<'a>(&'a self, _: &'a Prompt, _: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>> {
            Box::pin(async { Err(Failure::of_status(503, None, "")) })
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_model_that_is_down_is_waited_for_a_minute_and_only_once() {
        let model = Model::new("m".into(), Down, Duration::from_secs(120), Arc::default());
        let prompt = Prompt::default();
        for seconds in [60..80, 0..1] {
            let started = Instant::now();
            assert!(model.complete(&prompt, &CancellationToken::new()).await.is_err());
            assert!(seconds.contains(&started.elapsed().as_secs()));
        }
    }
}
