//! Asks a model for the simulated user's next message.

use ractor::ActorRef;
use rook_core::grade::judge::user::{self, UserTurn};
use rook_core::grade::judge::{Completion, Prompt};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::gateway::Caller;
use rook_core::run::record::JournalEvent;
use rook_io::workspace::recordings::Reel;
use rook_io::{Attempt, lock};
use serde_json::json;

use crate::context::RunContext;
use crate::messages::{RecorderMessage, tell};

pub(crate) async fn next_turn(
    run: &RunContext,
    recorder: &ActorRef<RecorderMessage>,
    attempt: &Attempt,
    prompt: Prompt,
) -> Result<UserTurn, Failure> {
    let kept = lock(&attempt.user_reel).take();
    let mut reel = match kept {
        Some(reel) => Some(reel),
        None => run.reel(&attempt.scenario, attempt.bindings.attempt, Caller::User)?.map(Box::new),
    };
    let mut read = user::read(&ask(run, recorder, reel.as_deref_mut(), &prompt).await?);
    // An answer that cannot be used is asked for once more.
    if let Err(fault) = &read {
        read = user::read(&ask(run, recorder, reel.as_deref_mut(), &prompt.again(fault)).await?);
    }
    *lock(&attempt.user_reel) = reel;
    read.map_err(|fault| failed(&fault))
}

async fn ask(
    run: &RunContext,
    recorder: &ActorRef<RecorderMessage>,
    reel: Option<&mut Reel>,
    prompt: &Prompt,
) -> Result<Completion, Failure> {
    let model = run.user.as_ref().ok_or_else(|| failed("no model is set"))?;
    let reply = match model.complete_with(reel, prompt, &run.cancel).await {
        Ok(reply) => reply,
        Err(failure)
            if matches!(failure.kind, FailureKind::Quota | FailureKind::Cancelled | FailureKind::NotRecorded) =>
        {
            return Err(failure);
        }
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
