//! The Poller: owns the timers of the jobs that wait for their next poll, and the polls in flight.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ractor::ActorRef;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::Endpoint;
use crate::handler::{SyncHandler, spawn_task};
use crate::messages::{AgentRequest, AgentResponse, PollerMessage, ReplyTo, tell};

/// A waiting job costs an entry in a map, not a task. Whether to poll again is the conversation machine's decision.
pub(crate) struct Poller {
    endpoint: Arc<Endpoint>,
    hold: CancellationToken,
    /// By when they are due, and then by id.
    waiting: BTreeMap<(Instant, u64), Box<AgentRequest>>,
    /// The one timer, set for the first of `waiting`.
    alarm: Option<Alarm>,
    /// Who awaits each poll that has left, by id.
    in_flight: HashMap<u64, ReplyTo>,
    next_id: u64,
}

struct Alarm {
    at: Instant,
    _timer: AbortOnDropHandle<()>,
}

impl SyncHandler for Poller {
    type Message = PollerMessage;

    fn handle(&mut self, message: PollerMessage, myself: &ActorRef<PollerMessage>) {
        match message {
            PollerMessage::Schedule { pause, request } => {
                self.next_id += 1;
                self.waiting.insert((Instant::now() + pause, self.next_id), request);
            }
            PollerMessage::Wake => self.alarm = None,
            PollerMessage::PollFinished { id, response } => {
                if let Some(reply_to) = self.in_flight.remove(&id) {
                    reply_to.send(response.result, Some(response.took));
                }
            }
        }
        self.send_due_polls(myself);
        self.set_alarm(myself);
    }
}

impl Poller {
    pub(crate) fn new(endpoint: Arc<Endpoint>, hold: CancellationToken) -> Self {
        Self { endpoint, hold, waiting: BTreeMap::new(), alarm: None, in_flight: HashMap::new(), next_id: 0 }
    }

    fn send_due_polls(&mut self, myself: &ActorRef<PollerMessage>) {
        let now = Instant::now();
        // After a halt every poll is due: the endpoint turns each back unsent, which ends its conversation.
        while let Some(first) = self.waiting.first_entry()
            && (first.key().0 <= now || self.hold.is_cancelled())
        {
            let ((_, id), request) = first.remove_entry();
            self.in_flight.insert(id, request.reply_to.clone());
            let endpoint = self.endpoint.clone();
            let myself = myself.clone();
            spawn_task(async move { endpoint.send(request).await }, move |sent| {
                let response = Box::new(sent.unwrap_or_else(AgentResponse::failed));
                tell(&myself, PollerMessage::PollFinished { id, response });
            });
        }
    }

    fn set_alarm(&mut self, myself: &ActorRef<PollerMessage>) {
        let Some(&(at, _)) = self.waiting.keys().next() else { return };
        if self.alarm.as_ref().is_some_and(|alarm| alarm.at <= at) {
            return;
        }
        let hold = self.hold.clone();
        let myself = myself.clone();
        let timer = tokio::spawn(async move {
            hold.run_until_cancelled(sleep_until(at)).await;
            tell(&myself, PollerMessage::Wake);
        });
        self.alarm = Some(Alarm { at, _timer: AbortOnDropHandle::new(timer) });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rook_core::observe::evidence::failure::FailureKind;
    use rook_core::observe::reply::{ReplyKind, Step};
    use rook_core::run::halt::HaltLevel;

    use crate::testing::{Fixture, Seen, answer, seconds};

    const JOB: &str =
        "poll: {invoke: {url: 'http://127.0.0.1:1/{{handle}}'}, handle_path: $.id, ready_when: {json_path: $.done}";

    /// An agent whose jobs are ready at the moment that `ready_at` gives for their scenario.
    fn jobs(more: &str, count: usize, ready_at: fn(&str) -> f64) -> Fixture {
        Fixture::new(&format!("{JOB}, {more}"), count).replying(move |seen: &Seen| {
            let reply = match seen.step {
                Step::Invoke => Ok(ReplyKind::Pending(Some(seen.scenario.clone()))),
                _ if seen.at >= ready_at(&seen.scenario) => answer("ok"),
                _ => Ok(ReplyKind::Pending(None)),
            };
            (Duration::ZERO, reply)
        })
    }

    #[tokio::test(start_paused = true)]
    async fn each_job_is_polled_at_its_own_times_until_it_is_ready() {
        let fixture =
            jobs("interval_seconds: 2}\nrate_limit: {per_second: 2}", 2, |id| if id == "S0" { 5.0 } else { 1.0 });
        assert_eq!(fixture.run(2).await.errors(), [None, None]);
        assert_eq!(fixture.request_times(), [0.0, 0.5, 2.0, 2.5, 4.0, 6.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn polling_stops_at_max_attempts() {
        let fixture = jobs("max_attempts: 3}", 1, |_| f64::MAX);
        let run = fixture.run(1).await;
        assert_eq!(run.states, ["Invoking", "Polling 1/3", "Polling 2/3", "Polling 3/3", "Collecting"]);
        assert_eq!(run.finished[0].verdict.summary, "the job was not ready after 3 polls (`poll.max_attempts`)");
    }

    #[tokio::test(start_paused = true)]
    async fn the_timeout_bounds_a_turn_with_all_its_polls() {
        let fixture = jobs("interval_seconds: 4}\ntimeout_seconds: 10", 1, |_| f64::MAX);
        let run = fixture.run(1).await;
        assert_eq!(run.errors(), [Some(FailureKind::Timeout)]);
        assert_eq!(run.finished[0].verdict.summary, "polling: the job was not ready within the timeout of 10 s");
        assert_eq!(run.latencies_ms(), [10_000]);
        assert_eq!(fixture.request_times(), [0.0, 4.0, 8.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_handle_is_claimed_even_by_a_job_that_has_no_time_to_be_polled() {
        let profile = format!("{JOB}, interval_seconds: 2}}\ntimeout_seconds: 3");
        let fixture = Fixture::new(&profile, 2).replying(|seen| match (seen.step, seen.scenario.as_str()) {
            (Step::Invoke, "S0") => (Duration::ZERO, Ok(ReplyKind::Pending(Some("same".into())))),
            (Step::Invoke, _) => (seconds(1.5), Ok(ReplyKind::Pending(Some("same".into())))),
            _ => (Duration::ZERO, answer("ok")),
        });
        let run = fixture.run(2).await;
        assert_eq!(run.errors(), [Some(FailureKind::SharedId), Some(FailureKind::Timeout)]);
        assert!(run.states.contains(&"TimingOut".to_owned()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_halt_does_not_wait_for_the_timers() {
        let fixture = jobs("interval_seconds: 100}", 2, |_| 0.0);
        let run = fixture.run_and_halt(fixture.engine(2), seconds(1.0), HaltLevel::Hold).await;
        assert_eq!((run.abandoned, run.ended_at), (2, 1.0));
        assert_eq!(fixture.request_times(), [0.0, 0.0]);
    }
}
