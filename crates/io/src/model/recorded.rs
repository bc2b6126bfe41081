//! rook's own model calls under `--record` and `--replay`.

use std::time::Instant;

use futures_util::future::BoxFuture;
use rook_core::grade::judge::{Completion, Prompt};
use rook_core::json;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::gateway::{Body, Exchange};
use rook_core::run::record::RecordingMode;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::backend::Backend;
use super::client::Model;
use crate::sys::clock;
use crate::sys::deadline::Deadline;
use crate::workspace::recordings::Reel;

/// Stands for a model in a replay, which needs neither its key nor its address.
pub(super) struct Unreachable;

impl Backend for Unreachable {
    fn ask<'a>(&'a self, _: &'a Prompt, _: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(async { Err(FailureKind::NotRecorded.because("a replay asks no model")) })
    }
}

impl Model {
    /// As `complete`, but from the recording where `reel` has the answer.
    pub async fn complete_with(
        &self,
        reel: Option<&mut Reel>,
        prompt: &Prompt,
        cancel: &CancellationToken,
    ) -> Result<Completion, Failure> {
        let Some(reel) = reel else { return self.complete(prompt, cancel).await };
        let recordings = reel.recordings.clone();
        let path = recordings.masker.text(&self.spec).into_owned();
        let request = prompt.as_recorded();
        let at = clock::moment();
        if let Some(played) = reel.tape.play(&recordings.volatile.shape(&path, &request), at, 0) {
            let answer = if let Body::Json(answer) = &played.exchange.body { answer } else { &json!({}) };
            let reply = Completion {
                text: json::as_text(&answer["text"]),
                cut_off: answer["cut_off"].as_str().map(str::to_owned),
                tokens: 0,
            };
            reel.tape.note(Exchange { request, at, ..played.exchange }, false);
            return Ok(reply);
        }
        if recordings.mode == RecordingMode::Replay {
            return Err(FailureKind::NotRecorded.because(reel.missed(&reel.tape.why_missed(&path, &request, at))));
        }
        let started = Instant::now();
        let reply = self.complete(prompt, cancel).await?;
        let exchange = Exchange {
            by: reel.caller,
            turn: 0,
            at,
            path,
            request,
            status: 200,
            content_type: None,
            body: Body::Json(recordings.masker.value(&reply)),
            ms: started.elapsed().as_millis() as u64,
            overlap_ms: 0,
            abandoned: false,
        };
        reel.tape.note(exchange, true);
        Ok(reply)
    }
}
