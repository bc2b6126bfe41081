//! A model with its retries, timeout and count of tokens.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rook_core::failure::{Failure, FailureKind, back_off};
use rook_core::judge::{Completion, Prompt};
use rook_core::permission::Action;
use tokio_util::sync::CancellationToken;

use super::backend::Backend;
use crate::Deadline;

const MOST_TRIES: u32 = 4;

/// A model that rook itself calls: the judge, the simulated user, or an author.
pub struct Model {
    pub spec: String,
    backend: Box<dyn Backend>,
    /// Set for a `command:` model that the workspace named, which needs a grant.
    pub action: Option<Action>,
    timeout: Duration,

    meter: Arc<TokenMeter>,
}

/// The tokens that all of a command's model calls have used, against `--budget`.
#[derive(Debug, Default)]
pub struct TokenMeter {
    tokens: AtomicU64,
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

    /// Why no further call may be made, if none may.
    fn exhausted(&self) -> Option<String> {
        self.budget
            .filter(|budget| rook_core::report::credits(self.tokens()) >= *budget)
            .map(|budget| format!("the budget of {budget} credits was reached"))
    }
}

impl Model {
    pub fn new(spec: String, backend: impl Backend + 'static, timeout: Duration, meter: Arc<TokenMeter>) -> Self {
        Self { spec, backend: Box::new(backend), action: None, timeout, meter }
    }

    pub fn meter(&self) -> &TokenMeter {
        &self.meter
    }

    /// `prompt` must already be masked. A call changes nothing, so any passing fault is tried again.
    pub async fn complete(&self, prompt: &Prompt, cancel: &CancellationToken) -> Result<Completion, Failure> {
        if let Some(why) = self.meter.exhausted() {
            return Err(FailureKind::Quota.because(why));
        }
        let mut tries = 1;
        let mut reply = loop {
            match self.backend.ask(prompt, &Deadline::new("the model", self.timeout, cancel)).await {
                Err(failure)
                    if failure.kind.is_transient() && failure.kind != FailureKind::Timeout && tries < MOST_TRIES =>
                {
                    tracing::debug!(model = %self.spec, tries, %failure, "the model will be asked again");
                    let pause = tokio::time::sleep(failure.retry_after.unwrap_or_else(|| back_off(tries)));
                    cancel.run_until_cancelled(pause).await.ok_or_else(Failure::cancelled)?;
                    tries += 1;
                }
                Err(failure) if failure.kind == FailureKind::Timeout => {
                    return Err(Failure {
                        message: format!("{}; --model-timeout gives it longer", failure.message),
                        ..failure
                    });
                }
                reply => break reply?,
            }
        };
        if reply.tokens == 0 {
            // Where the model reports no usage, four bytes count as a token, so that a budget still holds.
            reply.tokens = (prompt.system.len() + prompt.user.len() + reply.text.len()).div_ceil(4) as u64;
        }
        self.meter.add(reply.tokens);
        Ok(reply)
    }
}
