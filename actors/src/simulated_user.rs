//! Asks a model for the simulated user's next message.

use ractor::ActorRef;
use rook_core::grade::judge::user::{self, UserTurn};
use rook_core::grade::judge::{Completion, Prompt};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::run::record::JournalEvent;
use serde_json::json;

use crate::context::RunContext;
use crate::messages::{RecorderMessage, tell};

/// An answer that cannot be used is asked for once more.
pub(crate) async fn next_turn(
    run: &RunContext,
    recorder: &ActorRef<RecorderMessage>,
    prompt: Prompt,
) -> Result<UserTurn, Failure> {
    let reply = ask(run, recorder, &prompt).await?;
    let fault = match user::read(&reply) {
        Ok(turn) => return Ok(turn),
        Err(fault) => fault,
    };
    let reply = ask(run, recorder, &prompt.again(&fault)).await?;
    user::read(&reply).map_err(|fault| failed(&fault))
}

async fn ask(run: &RunContext, recorder: &ActorRef<RecorderMessage>, prompt: &Prompt) -> Result<Completion, Failure> {
    let model = run.user.as_ref().ok_or_else(|| failed("no model is set"))?;
    let reply = match model.complete(prompt, &run.cancel).await {
        Ok(reply) => reply,
        Err(failure) if matches!(failure.kind, FailureKind::Quota | FailureKind::Cancelled) => return Err(failure),
        Err(failure) => return Err(failed(&failure.message)),
    };
    tell(recorder, RecorderMessage::event(None, JournalEvent::Spent { tokens: reply.tokens }));
    let call = json!({"role": "user", "model": model.spec, "calls": [{"prompt": prompt, "reply": reply}]});
    tell(recorder, RecorderMessage::ModelCall(call));
    Ok(reply)
}

fn failed(why: &str) -> Failure {
    FailureKind::Simulator.because(format!("the simulated user failed: {why}"))
}
