//! The way out to the agent, which the Invoker and the Poller share so that one rate covers both.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ractor::ActorRef;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::Step;
use rook_core::run::machine::conversation::Output;
use rook_core::run::machine::pacer::Pacer;
use rook_core::run::record::JournalEvent;
use rook_io::agent::transport::{self, Exchange};
use rook_io::{Deadline, lock};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::context::{AgentClient, RunContext};
use crate::messages::{AgentRequest, AgentResponse, RecorderMessage, WriteCallback, tell};

/// Sends requests at the pace that the rate and any `Retry-After` allow.
pub(crate) struct Endpoint {
    run: Arc<RunContext>,
    agent: Arc<AgentClient>,
    recorder: ActorRef<RecorderMessage>,
    pacer: Mutex<Pacer>,
}

impl Endpoint {
    pub(crate) fn new(run: Arc<RunContext>, agent: Arc<AgentClient>, recorder: ActorRef<RecorderMessage>) -> Self {
        let pacer = Mutex::new(Pacer::new(agent.rate));
        Self { run, agent, recorder, pacer }
    }

    pub(crate) async fn send(&self, request: Box<AgentRequest>) -> AgentResponse {
        // A renewal is no part of the agent's time, and must not leave the journal saying that a turn has left.
        if self.agent.target.profile.sign_in.is_some() {
            let signed_in = self.run.hold.run_until_cancelled(self.agent.target.sign_in(&self.run.masker)).await;
            if let Err(failure) = signed_in.unwrap_or_else(|| Err(held())) {
                return AgentResponse::failed(failure);
            }
        }
        let may_leave = self.run.hold.run_until_cancelled(self.pace_and_journal(&request)).await;
        if may_leave != Some(true) {
            return AgentResponse::failed(held());
        }
        let started = Instant::now();
        let AgentRequest { attempt, step, bindings, conversation, at_goal, time_left, .. } = *request;
        let deadline = Deadline::new("the agent", time_left, &self.run.cancel);
        let target = &self.agent.target;
        let exchange = Exchange { target, attempt: &attempt, step, bindings, conversation, at_goal, deadline };
        let span = tracing::debug_span!("request", scenario = %attempt.scenario.id, attempt = attempt.bindings.attempt);
        let result = transport::send(&*self.agent.transport, exchange).instrument(span).await;
        if let Err(failure) = &result {
            tracing::debug!(scenario = %attempt.scenario.id, ?step, kind = ?failure.kind, %failure, "a request failed");
            if let Some(wait) = failure.retry_delay() {
                lock(&self.pacer).pause_until(self.run.now() + wait);
            }
        }
        AgentResponse {
            result: result.map(Output::Reply),
            took: started.elapsed().saturating_sub(attempt.take_idle_time()),
        }
    }

    /// Waits for the request's moment, and for the journal to hold a turn that is about to leave. Gives `false` if it
    /// could not be written.
    async fn pace_and_journal(&self, request: &AgentRequest) -> bool {
        sleep_if_any(self.agent.transport.pause_before(&request.attempt, request.step)).await;
        loop {
            let now = self.run.now();
            let booked = lock(&self.pacer).reserve(now);
            sleep_if_any(booked - now).await;
            if !lock(&self.pacer).is_paused(self.run.now()) {
                break;
            }
        }
        if request.step != Step::Invoke || !self.run.is_recorded {
            return true;
        }
        let (written, is_written) = oneshot::channel();
        let on_written: WriteCallback = Box::new(|result| _ = written.send(result.is_ok()));
        let message = request.bindings.goal.clone();
        let event = JournalEvent::Sending { message, conversation: request.conversation.clone() };
        tell(
            &self.recorder,
            RecorderMessage::Event { attempt_id: Some(request.attempt_id), event, on_written: Some(on_written) },
        );
        is_written.await.unwrap_or(false)
    }
}

impl AgentResponse {
    /// For a request that took none of the agent's time.
    pub(crate) fn failed(failure: Failure) -> Self {
        Self { result: Err(failure), took: Duration::ZERO }
    }
}

/// The failure of a request that a halt kept from leaving.
pub(crate) fn held() -> Failure {
    FailureKind::Held.because("the run was halted before this was sent")
}

/// Even a sleep of no time waits for the timer's next tick.
async fn sleep_if_any(pause: Duration) {
    if !pause.is_zero() {
        sleep(pause).await;
    }
}
