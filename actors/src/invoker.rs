//! The Invoker: opens conversations and sends turns, each in a task of its own.

use std::sync::Arc;

use ractor::ActorRef;

use crate::endpoint::Endpoint;
use crate::handler::{SyncHandler, spawn_task};
use crate::messages::{AgentRequest, AgentResponse};

/// It keeps nothing between requests, so one serves every slot.
pub(crate) struct Invoker {
    pub(crate) endpoint: Arc<Endpoint>,
}

impl SyncHandler for Invoker {
    type Message = Box<AgentRequest>;

    fn handle(&mut self, request: Box<AgentRequest>, _: &ActorRef<Self::Message>) {
        let endpoint = self.endpoint.clone();
        let reply_to = request.reply_to.clone();
        spawn_task(async move { endpoint.send(request).await }, move |sent| {
            let response = sent.unwrap_or_else(AgentResponse::failed);
            reply_to.send(response.result, Some(response.took));
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rook_core::observe::evidence::failure::{Failure, FailureKind};

    use crate::testing::{Fixture, answer, seconds};

    #[tokio::test(start_paused = true)]
    async fn turns_run_side_by_side_and_the_rate_spaces_them() {
        let fixture = Fixture::new("rate_limit: {per_second: 2}", 3).replying(|_| (seconds(10.0), answer("ok")));
        let run = fixture.run(3).await;
        assert_eq!(fixture.request_times(), [0.0, 0.5, 1.0]);
        assert_eq!(run.latencies_ms(), [10_000; 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_holds_back_every_slot_and_is_not_latency() {
        let fixture = Fixture::new("", 3).replying(|seen| match seen.number {
            0 => (Duration::ZERO, Err(Failure::of_status(429, Some(seconds(30.0)), ""))),
            _ => (seconds(1.0), answer("ok")),
        });
        let run = fixture.run(2).await;
        assert_eq!(fixture.request_times().iter().filter(|at| (0.1..30.0).contains(*at)).count(), 0);
        assert_eq!(fixture.request_times().len(), 4);
        assert_eq!(run.latencies_ms(), [1000; 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_turn_that_timed_out_is_not_sent_again() {
        let fixture = Fixture::new("timeout_seconds: 5", 1).replying(|_| (seconds(60.0), answer("ok")));
        assert_eq!(fixture.run(1).await.errors(), [Some(FailureKind::Timeout)]);
        assert_eq!(fixture.request_times(), [0.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_transport_that_panics_costs_one_attempt() {
        let fixture = Fixture::new("", 2).replying(|seen| {
            assert_ne!(seen.number, 0, "a fault in the transport");
            (Duration::ZERO, answer("ok"))
        });
        assert_eq!(fixture.run(1).await.errors(), [Some(FailureKind::Crash), None]);
    }
}
