//! What the actors beside the Supervisor and the Scenarios share: a handler that only starts tasks, and tasks that reply even after a panic.

use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr};
use rook_core::observe::evidence::failure::{Failure, FailureKind};

/// The state of an actor whose handler never waits.
pub(crate) trait SyncHandler: Send + Sized + 'static {
    type Message: ractor::Message;

    fn handle(&mut self, message: Self::Message, myself: &ActorRef<Self::Message>);
}

/// The ractor actor that a handler runs as.
pub(crate) struct ActorAdapter<H>(PhantomData<fn() -> H>);

impl<H> Default for ActorAdapter<H> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<H: SyncHandler> Actor for ActorAdapter<H> {
    type Msg = H::Message;
    type State = H;
    type Arguments = H;

    async fn pre_start(&self, _: ActorRef<H::Message>, handler: H) -> Result<H, ActorProcessingErr> {
        Ok(handler)
    }

    async fn handle(
        &self,
        myself: ActorRef<H::Message>,
        message: H::Message,
        handler: &mut H,
    ) -> Result<(), ActorProcessingErr> {
        handler.handle(message, &myself);
        Ok(())
    }
}

/// Spawns a handler as a child of `parent`. It has no name, since names are global to the process.
pub(crate) async fn spawn<H: SyncHandler>(handler: H, parent: ActorCell) -> Result<ActorRef<H::Message>, SpawnErr> {
    Actor::spawn_linked(None, ActorAdapter::default(), handler, parent).await.map(|(actor, _)| actor)
}

/// Runs `work` in a task of its own, and gives `reply` its result, or the failure if it panicked.
pub(crate) fn spawn_task<T: Send + 'static>(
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

/// The invocation error for a fault of rook's own.
pub(crate) fn crash(cause: impl std::fmt::Display) -> Failure {
    FailureKind::Crash.because(format!("rook itself failed on this attempt: {cause}"))
}
