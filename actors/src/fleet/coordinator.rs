//! The coordinator: offers jobs to the queue, and feeds what comes back to an engine that calls no agent.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use rook_core::Result;
use rook_core::grade::verdict::NO_JUDGE;
use rook_core::run::fleet::{Dispatch, DispatchEffect, FleetEvent, LEASE, QueuedAttempt};
use rook_core::run::halt::{Halt, HaltLevel};
use rook_core::run::record::{AttemptId, JournalEvent, Outcome};
use rook_core::run::resume::Work;
use rook_io::fleet::{Queue, with_retries};
use rook_io::store::run::{AttemptFiles, AttemptRecord};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::context::RunContext;
use crate::engine::{Engine, EngineBuilder};
use crate::messages::{SupervisorMessage, WorkerResult};
use crate::progress::{Finished, Progress};

const TICK: Duration = Duration::from_secs(1);
/// How many offers, or downloads, are in flight.
const AT_ONCE: usize = 64;

/// An engine whose conversations run on workers. `restarted` are the jobs whose earlier results no longer count.
pub async fn coordinate(builder: EngineBuilder, queue: Queue, restarted: &[AttemptId]) -> Result<Engine> {
    for attempt_id in restarted {
        queue.forget(QueuedAttempt::new(*attempt_id, false)).await?;
    }
    queue.announce(&FleetEvent::HaltOrder { halt: None }).await?;
    let last_old_event = queue.latest().await?;
    let engine = builder.start().await?;
    let run = engine.run.clone();
    let (messages, inbox) = mpsc::unbounded_channel();
    let (progress, outbox) = mpsc::unbounded_channel();
    let coordinator = Coordinator {
        dispatch: Dispatch::new(run.limits.slots, last_old_event),
        run: run.clone(),
        engine,
        queue,
        progress,
        last_event: 0,
        last_event_at: Instant::now(),
        offering: None,
    };
    tokio::spawn(coordinator.run(inbox));
    let send = Box::new(move |message| drop(messages.send(message)));
    Ok(Engine { send, progress: outbox, run, _scratch: None })
}

struct Coordinator {
    dispatch: Dispatch,
    run: Arc<RunContext>,
    /// It records and judges what the workers send.
    engine: Engine,
    queue: Queue,
    progress: UnboundedSender<Progress>,
    /// The number of the last event taken from the queue.
    last_event: u64,
    last_event_at: Instant,
    offering: Option<AbortOnDropHandle<Result<()>>>,
}

/// An event from the queue, with the files that it names.
struct Received {
    number: u64,
    event: FleetEvent,
    files: Result<AttemptFiles>,
}

impl Coordinator {
    async fn run(mut self, mut inbox: UnboundedReceiver<SupervisorMessage>) {
        // Events are followed from when all the work is known until the run is over.
        let mut is_following = false;
        let mut events: BoxStream<Received> = stream::pending().boxed();
        let mut ticks = tokio::time::interval(TICK);
        loop {
            tokio::select! {
                Some(message) = inbox.recv() => match message {
                    SupervisorMessage::Submit(work) => self.offer(work),
                    SupervisorMessage::Close => {
                        is_following = true;
                        events = self.follow();
                    }
                    other => (self.engine.send)(other),
                },
                progress = self.engine.next() => match progress {
                    Progress::Ended => return self.end().await,
                    Progress::Halted(halt) => self.order_halt(halt).await,
                    other => self.report(other),
                },
                received = events.next() => match received {
                    Some(received) => self.receive(received),
                    None => events = self.follow(),
                },
                _ = ticks.tick(), if is_following => {
                    self.check_offers().await;
                    if self.is_stalled().await {
                        events = self.follow();
                    }
                }
            }
            if is_following && self.dispatch.is_over(self.run.now()) {
                is_following = false;
                events = stream::pending().boxed();
                self.engine.close();
            }
        }
    }

    fn offer(&mut self, work: Vec<Work>) {
        let mut attempt_ids = Vec::new();
        for work in work {
            match work {
                Work::Converse(attempt_id, checkpoint) => {
                    self.dispatch.offer(attempt_id);
                    attempt_ids.push(QueuedAttempt::new(attempt_id, checkpoint.is_some()));
                }
                Work::Judge(_) => self.engine.submit(vec![work]),
            }
        }
        let queue = self.queue.clone();
        let offer = move |attempt_id| {
            let queue = queue.clone();
            async move { with_retries(|| queue.offer(attempt_id)).await }
        };
        let offering = stream::iter(attempt_ids).map(offer).buffered(AT_ONCE).try_collect();
        self.offering = Some(AbortOnDropHandle::new(tokio::spawn(offering)));
    }

    /// The events that have not been seen, in order, with downloads running ahead.
    fn follow(&self) -> BoxStream<'static, Received> {
        let queue = self.queue.clone();
        let after = self.last_event;
        let subscribing = async move {
            match queue.events(after).await {
                Ok(events) => events,
                Err(problem) => {
                    tracing::debug!(%problem, "the queue's events will be asked for again");
                    tokio::time::sleep(TICK).await;
                    stream::empty().boxed()
                }
            }
        };
        let queue = self.queue.clone();
        let pending = self.dispatch.pending().clone();
        let download = move |(number, event): (u64, FleetEvent)| {
            let queue = queue.clone();
            let is_wanted = event.completes_any_of(&pending);
            async move {
                let files = match &event {
                    FleetEvent::Completed { object, .. } if is_wanted => with_retries(|| queue.download(object)).await,
                    _ => Ok(AttemptFiles::default()),
                };
                Received { number, event, files }
            }
        };
        stream::once(subscribing).flatten().map(download).buffered(AT_ONCE).boxed()
    }

    fn receive(&mut self, Received { number, event, files }: Received) {
        self.last_event = number;
        self.last_event_at = Instant::now();
        let mut files = match files {
            Ok(files) => files,
            Err(_) if !event.completes_any_of(self.dispatch.pending()) => return,
            Err(problem) => return self.engine.halt(HaltLevel::Cancel.because(problem.message)),
        };
        for effect in self.dispatch.step(self.run.now(), number, event) {
            match effect {
                DispatchEffect::Started(attempt_id) => {
                    self.record(attempt_id, JournalEvent::sent_elsewhere());
                    self.report(Progress::Started(attempt_id));
                }
                DispatchEffect::Released(attempt_id) => self.report(Progress::Released(attempt_id)),
                DispatchEffect::NotSent(attempt_id) => self.record(attempt_id, JournalEvent::NotSent),
                DispatchEffect::Spent(attempt_id, tokens) => self.record(attempt_id, JournalEvent::Spent { tokens }),
                DispatchEffect::Import(attempt_id, outcome) => {
                    self.import(attempt_id, *outcome, std::mem::take(&mut files))
                }
                DispatchEffect::Notice(notice) => self.report(Progress::Notice(notice)),
                DispatchEffect::Halt(halt) => self.engine.halt(halt),
            }
        }
    }

    fn import(&self, attempt_id: AttemptId, outcome: Outcome, mut imported: AttemptFiles) {
        let verdict = imported.verdict().unwrap_or_default();
        let lacked_judge = verdict.verification_gaps.iter().any(|gap| gap.ends_with(NO_JUDGE));
        // A worker knows nothing of what an earlier try said, so that attempt is graded again here.
        let was_tried_before = self.run.earlier_tries.contains_key(&attempt_id);
        let needs_judge =
            was_tried_before || (lacked_judge && self.run.judge.is_some() && outcome.error_kind.is_none());
        if needs_judge {
            imported.drop_verdict();
        }
        let record = AttemptRecord::of_files(imported, &self.run.masker);
        let finished = Finished { attempt_id, outcome, verdict, at: self.run.now(), evidence: None };
        (self.engine.send)(SupervisorMessage::WorkerResult(Box::new(WorkerResult { record, finished, needs_judge })));
    }

    async fn check_offers(&mut self) {
        if let Some(offering) = self.offering.take_if(|offering| offering.is_finished())
            && let Ok(Err(problem)) = offering.await
        {
            self.engine.halt(HaltLevel::Cancel.because(problem.message));
        }
    }

    /// Whether there are events that the stream being followed is not delivering, as after a restart of the server.
    async fn is_stalled(&mut self) -> bool {
        let silence = self.last_event_at.elapsed();
        if silence >= 2 * TICK && self.dispatch.lacks_workers() {
            self.report(Progress::Notice("waiting for a worker; start one with `rook worker --queue URL`".into()));
        }
        if silence <= LEASE / 2 {
            return false;
        }
        if timeout(TICK, self.queue.is_gone()).await == Ok(true) {
            self.engine.halt(HaltLevel::Cancel.because("the NATS server has lost this run's queue"));
        }
        let is_behind = matches!(timeout(TICK, self.queue.latest()).await, Ok(Ok(latest)) if latest > self.last_event);
        if is_behind {
            self.last_event_at = Instant::now();
        }
        is_behind
    }

    async fn order_halt(&mut self, halt: Halt) {
        self.offering = None;
        self.dispatch.halt(self.run.now(), halt.level);
        // Workers that miss the order finish their jobs, and a resume finds the results.
        let _ = timeout(2 * TICK, self.queue.announce(&FleetEvent::HaltOrder { halt: Some(halt.clone()) })).await;
        self.report(Progress::Halted(halt));
    }

    async fn end(&mut self) {
        if self.dispatch.is_complete()
            && let Err(problem) = self.queue.remove().await
        {
            tracing::warn!(%problem, "the run's streams are left to expire");
        }
        self.report(Progress::Ended);
    }

    fn record(&self, attempt_id: AttemptId, event: JournalEvent) {
        (self.engine.send)(SupervisorMessage::WorkerEvent(attempt_id, Box::new(event)));
    }

    fn report(&self, progress: Progress) {
        let _ = self.progress.send(progress);
    }
}
