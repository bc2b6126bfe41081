//! The Invoker and the Poller: one actor for turns and one for polls, which share the endpoint's pacer.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ractor::ActorRef;
use rook_core::failure::{Failure, FailureKind, back_off};
use rook_core::machine::admission::Job;
use rook_core::machine::conversation::Event;
use rook_core::machine::pacer::Pacer;
use rook_core::profile::{ConversationContext, Reply, Step};
use rook_core::record::JournalEvent;
use rook_core::template::Bindings;
use rook_io::transport::Exchange;
use rook_io::{Attempt, Deadline, Target, lock};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::engine::Shared;
use crate::helper::{Helper, task, tell};
use crate::recorder::Record;
use crate::scenario::Input;

#[derive(Clone)]
pub(crate) struct Invoker(pub(crate) Arc<Endpoint>);

pub(crate) struct Endpoint {
    pub(crate) shared: Arc<Shared>,
    pub(crate) target: Arc<Target>,
    pub(crate) pacer: Mutex<Pacer>,
    pub(crate) recorder: ActorRef<Record>,
}

pub(crate) struct Call {
    pub(crate) job: Job,
    pub(crate) op: u32,
    pub(crate) step: Step,
    pub(crate) after: Duration,
    pub(crate) within: Duration,
    pub(crate) attempt: Arc<Attempt>,
    pub(crate) bindings: Bindings,
    pub(crate) conversation: ConversationContext,
    pub(crate) at_goal: bool,
    pub(crate) reply_to: ActorRef<Input>,
}

impl Helper for Invoker {
    type Request = Box<Call>;

    fn take(&mut self, call: Box<Call>, _: &ActorRef<Box<Call>>) {
        let endpoint = self.0.clone();
        let op = call.op;
        let reply_to = call.reply_to.clone();
        task(async move { endpoint.make(call).await }, move |made| {
            let (result, took) = made.unwrap_or_else(|crash| (Err(crash), Duration::ZERO));
            tell(&reply_to, Input::Event(Box::new(Event::Replied { op, result, took })));
        });
    }
}

impl Endpoint {
    async fn make(&self, call: Box<Call>) -> (Result<Reply, Failure>, Duration) {
        if self.shared.hold.run_until_cancelled(self.clear_to_send(&call)).await != Some(true) {
            return (Err(FailureKind::Held.because("the run was halted before this was sent")), Duration::ZERO);
        }
        let Call { attempt, step, bindings, conversation, at_goal, within, .. } = *call;
        let started = Instant::now();
        let deadline = Deadline::new("the agent", within, &self.shared.cancel);
        let result =
            Exchange { target: &self.target, attempt: &attempt, step, bindings, conversation, at_goal, deadline }
                .run()
                .await;
        if let Err(Failure { kind: FailureKind::Throttled, retry_after: Some(wait), .. }) = &result {
            lock(&self.pacer).hold_until(self.shared.now() + (*wait).max(back_off(1)));
        }
        (result, started.elapsed())
    }

    /// Waits for the call's turn, and for the journal to hold a turn that is about to leave.
    async fn clear_to_send(&self, call: &Call) -> bool {
        let pause = call.after + self.target.transport.pause_before(&call.attempt, call.step);
        if !pause.is_zero() {
            sleep(pause).await;
        }
        loop {
            let now = self.shared.now();
            let wait = lock(&self.pacer).reserve(now) - now;
            if !wait.is_zero() {
                sleep(wait).await;
            }
            if !lock(&self.pacer).is_held(self.shared.now()) {
                break;
            }
        }
        if call.step != Step::Invoke {
            return true;
        }
        let (written, is_written) = oneshot::channel();
        let note =
            JournalEvent::Sending { message: call.bindings.goal.clone(), conversation: call.conversation.clone() };
        tell(
            &self.recorder,
            Record::Note { job: Some(call.job), note, receipt: Some(Box::new(|ok| _ = written.send(ok))) },
        );
        is_written.await.unwrap_or(false)
    }
}
