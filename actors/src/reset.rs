//! The Reset actor. Admission sees to it that a reset never overlaps an attempt that it could disturb.

use std::sync::Arc;

use ractor::ActorRef;
use rook_core::machine::conversation::Event;
use rook_io::{Attempt, Target};
use tokio_util::sync::CancellationToken;

use crate::helper::{Helper, task, tell};
use crate::scenario::Input;

pub(crate) struct Reset {
    pub(crate) target: Arc<Target>,
    pub(crate) cancel: CancellationToken,
}

pub(crate) struct ResetFor {
    pub(crate) op: u32,
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) reply_to: ActorRef<Input>,
}

impl Helper for Reset {
    type Request = ResetFor;

    fn take(&mut self, ResetFor { op, attempt, reply_to }: ResetFor, _: &ActorRef<ResetFor>) {
        let target = self.target.clone();
        let cancel = self.cancel.clone();
        task(async move { target.reset(&attempt, &cancel).await }, move |result| {
            tell(&reply_to, Input::Event(Box::new(Event::Done { op, result: result.flatten() })));
        });
    }
}
