//! The Reset actor: owns the scopes that resets act on, and keeps two resets of one scope apart.
//!
//! That no conversation is using a scope while it is reset is for admission to see to.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use ractor::ActorRef;
use rook_core::observe::evidence::failure::Failure;
use rook_core::spec::profile::ResetScope;
use rook_io::Attempt;

use crate::handler::{SyncHandler, spawn_task};
use crate::messages::{ResetMessage, ResetRequest, ResetScopeId, tell};

/// Runs the profile's reset for one attempt.
pub(crate) type RunReset = Box<dyn Fn(Arc<Attempt>) -> BoxFuture<'static, Result<(), Failure>> + Send>;

/// Runs each attempt's reset once its scope is free.
pub(crate) struct Reset {
    scope: ResetScope,
    run_reset: RunReset,
    /// The scopes that are being reset, each with the requests that wait for it.
    busy: HashMap<ResetScopeId, VecDeque<ResetRequest>>,
}

impl SyncHandler for Reset {
    type Message = ResetMessage;

    fn handle(&mut self, message: ResetMessage, myself: &ActorRef<ResetMessage>) {
        match message {
            ResetMessage::Run(request) => {
                let scope = self.scope_of(&request);
                match self.busy.entry(scope) {
                    Entry::Occupied(mut waiting) => waiting.get_mut().push_back(request),
                    Entry::Vacant(free) => {
                        free.insert(VecDeque::new());
                        self.start(scope, request, myself.clone());
                    }
                }
            }
            ResetMessage::Finished(scope) => match self.busy.get_mut(&scope).and_then(VecDeque::pop_front) {
                Some(next) => self.start(scope, next, myself.clone()),
                None => drop(self.busy.remove(&scope)),
            },
        }
    }
}

impl Reset {
    pub(crate) fn new(scope: ResetScope, run_reset: RunReset) -> Self {
        Self { scope, run_reset, busy: HashMap::new() }
    }

    fn scope_of(&self, request: &ResetRequest) -> ResetScopeId {
        match self.scope {
            ResetScope::Shared => ResetScopeId::Shared,
            ResetScope::Slot => ResetScopeId::Slot(request.attempt.bindings.slot),
        }
    }

    fn start(&self, scope: ResetScopeId, request: ResetRequest, myself: ActorRef<ResetMessage>) {
        spawn_task((self.run_reset)(request.attempt), move |result| {
            request.reply_to.done(result.flatten());
            tell(&myself, ResetMessage::Finished(scope));
        });
    }
}

#[cfg(test)]
mod tests {
    use rook_core::observe::evidence::failure::FailureKind;
    use rook_core::run::machine::conversation::Event;

    use super::*;
    use crate::messages::{ReplyTo, ScenarioMessage};
    use crate::testing::{Fixture, Inbox, seconds, spawn_alone};

    /// When each reset ended, and whether well. Each takes a second, and that of slot 9 fails.
    async fn reset_slots(scope: ResetScope, slots: &[usize]) -> Vec<(f64, bool)> {
        let fixture = Fixture::new("", 1);
        let run_reset: RunReset = Box::new(|attempt| {
            Box::pin(async move {
                tokio::time::sleep(seconds(1.0)).await;
                if attempt.bindings.slot == 9 { Err(FailureKind::Exit.because("no")) } else { Ok(()) }
            })
        });
        let actor = spawn_alone(Reset::new(scope, run_reset)).await;
        let mut inbox = Inbox::new().await;
        for slot in slots {
            let reply_to = ReplyTo { scenario: inbox.actor.clone(), serial: 1, op: 1 };
            tell(&actor, ResetMessage::Run(ResetRequest { attempt: fixture.attempt(*slot), reply_to }));
        }
        let mut ends = Vec::new();
        for _ in slots {
            let ScenarioMessage::Event(_, event) = inbox.next().await else { panic!("not an event") };
            ends.push((fixture.now(), matches!(*event, Event::Finished { result: Ok(_), .. })));
        }
        ends
    }

    #[tokio::test(start_paused = true)]
    async fn shared_resets_run_one_at_a_time_even_after_a_failure() {
        assert_eq!(reset_slots(ResetScope::Shared, &[0, 9, 2]).await, [(1.0, true), (2.0, false), (3.0, true)]);
    }

    #[tokio::test(start_paused = true)]
    async fn slots_are_reset_side_by_side_but_each_once_at_a_time() {
        assert_eq!(reset_slots(ResetScope::Slot, &[0, 1, 0]).await, [(1.0, true), (1.0, true), (2.0, true)]);
    }
}
