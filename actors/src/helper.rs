//! What the helper actors share: a handler that only starts tasks, and tasks that reply even after a panic.

use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, Message, SpawnErr};
use rook_core::failure::{Failure, FailureKind};

/// The state of an actor whose handler never waits.
pub(crate) trait Helper: Send + Sized + 'static {
    type Request: Message;

    fn take(&mut self, request: Self::Request, myself: &ActorRef<Self::Request>);
}

struct Host<H>(PhantomData<fn() -> H>);

impl<H: Helper> Actor for Host<H> {
    type Msg = H::Request;
    type State = H;
    type Arguments = H;

    async fn pre_start(&self, _: ActorRef<H::Request>, helper: H) -> Result<H, ActorProcessingErr> {
        Ok(helper)
    }

    async fn handle(
        &self,
        myself: ActorRef<H::Request>,
        request: H::Request,
        helper: &mut H,
    ) -> Result<(), ActorProcessingErr> {
        helper.take(request, &myself);
        Ok(())
    }
}

/// Spawns a helper as a child of `parent`. It has no name, since names are global to the process.
pub(crate) async fn spawn<H: Helper>(helper: H, parent: ActorCell) -> Result<ActorRef<H::Request>, SpawnErr> {
    Actor::spawn_linked(None, Host(PhantomData), helper, parent).await.map(|(actor, _)| actor)
}

/// Sends a message. An actor that has stopped wanted no more: its supervisor has been told why.
pub(crate) fn tell<M: Message>(actor: &ActorRef<M>, message: M) {
    let _ = actor.cast(message);
}

/// Runs `work` in a task of its own, and gives `reply` its result, or the failure if it panicked.
pub(crate) fn task<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
    reply: impl FnOnce(Result<T, Failure>) + Send + 'static,
) {
    // Boxed, so that the task holds the future once.
    let work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
    tokio::spawn(work.map(|result| {
        reply(result.map_err(|panic| {
            let said =
                panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
            crash(said.unwrap_or("a panic"))
        }));
    }));
}

pub(crate) fn crash(cause: impl std::fmt::Display) -> Failure {
    FailureKind::Crash.because(format!("rook itself failed on this attempt: {cause}"))
}
