//! A worker's part in one run: takes jobs, claims each before anything is sent, and acks only after the upload.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use rook_core::run::fleet::{ClaimResult, FleetEvent, LEASE, QueuedAttempt};
use rook_core::run::halt::{Halt, HaltLevel};
use rook_core::run::record::{AttemptId, AttemptState, Checkpoint};
use rook_core::run::resume::Work;
use rook_core::{Context, Problem, Result};
use rook_io::fleet::{Lease, Queue, with_retries};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::context::RunContext;
use crate::engine::EngineBuilder;
use crate::progress::{Finished, Progress};

/// What the tasks that hold jobs share.
struct Worker {
    run: Arc<RunContext>,
    queue: Queue,
    /// To the loop that owns the engine. A reply that is dropped means that the attempt was halted.
    submissions: UnboundedSender<(Work, oneshot::Sender<Box<Finished>>)>,
    /// Once cancelled, open jobs are finished and no more are taken.
    stopping: CancellationToken,
    /// How many of the simulated user's tokens the coordinator has been told of.
    tokens_told: AtomicU64,
}

/// What became of a job that this worker held.
#[derive(PartialEq)]
enum LeaseEnd {
    Completed,
    CompletedByAnother,
    GivenBack,
}

/// Works until the run ends or halts, or `leaving` is cancelled. Returns how many attempts it finished.
pub async fn work(builder: EngineBuilder, queue: Queue, leaving: CancellationToken) -> Result<usize> {
    let mut engine = builder.report_jobs().start().await?;
    let (submissions, mut submitted) = mpsc::unbounded_channel();
    let worker = Arc::new(Worker {
        run: engine.run.clone(),
        queue,
        submissions,
        stopping: leaving.child_token(),
        tokens_told: AtomicU64::new(0),
    });
    let (orders, mut ordered) = mpsc::unbounded_channel();
    let _watching = AbortOnDropHandle::new(tokio::spawn(worker.clone().watch_orders(orders)));
    let mut taking = tokio::spawn(worker.clone().take_attempts());
    let mut replies = HashMap::new();
    let mut started = HashSet::new();
    let mut is_halted = false;
    let mut was_ordered = false;
    let finished = loop {
        tokio::select! {
            finished = &mut taking => break finished.context(|| "the worker failed")?,
            Some((work, reply)) = submitted.recv() => if !is_halted {
                replies.insert(work.attempt_id(), reply);
                engine.submit(vec![work]);
            },
            Some(halt) = ordered.recv() => {
                was_ordered = true;
                engine.halt(halt);
            }
            progress = engine.next() => match progress {
                Progress::Started(attempt_id) => _ = started.insert(attempt_id),
                Progress::Finished(finished) => {
                    started.remove(&finished.attempt_id);
                    if let Some(reply) = replies.remove(&finished.attempt_id) {
                        let _ = reply.send(finished);
                    }
                }
                Progress::Polling(attempt_id, checkpoint) => {
                    tokio::spawn(worker.clone().announce_job(attempt_id, checkpoint));
                }
                Progress::Abandoned(attempt_id) => drop(replies.remove(&attempt_id)),
                Progress::Halted(halt) => {
                    is_halted = true;
                    worker.stopping.cancel();
                    // What has not started never will.
                    replies.retain(|attempt_id, _| started.contains(attempt_id));
                    if !was_ordered {
                        worker.announce_halt(halt).await?;
                    }
                }
                Progress::Ended => return Err(Problem::new("the worker's engine stopped")),
                Progress::StateChanged { .. } | Progress::Released(_) | Progress::Notice(_) | Progress::Concurrency(_) => {}
            },
        }
    };
    engine.close();
    while !matches!(engine.next().await, Progress::Ended) {}
    worker.queue.flush().await;
    Ok(finished)
}

impl Worker {
    async fn watch_orders(self: Arc<Self>, orders: UnboundedSender<Halt>) {
        loop {
            match self.queue.ordered_halt().await {
                // A kill would end this engine before it could hand its jobs back.
                Ok(Some(halt)) => drop(orders.send(Halt { level: halt.level.min(HaltLevel::Cancel), ..halt })),
                Err(_) if self.queue.is_gone().await => self.stopping.cancel(),
                Ok(None) | Err(_) => {}
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn announce_halt(&self, halt: Halt) -> Result<()> {
        let halt = Halt { reason: self.run.masker.text(&halt.reason).into_owned(), ..halt };
        self.queue.announce(&FleetEvent::WorkerHalted { halt }).await.map(drop)
    }

    async fn announce_job(self: Arc<Self>, attempt_id: AttemptId, checkpoint: Box<Checkpoint>) {
        let ticket = QueuedAttempt::new(attempt_id, true);
        let event = FleetEvent::Polling { ticket, checkpoint: self.run.masker.json(&checkpoint) };
        if let Err(problem) = self.queue.announce(&event).await {
            tracing::warn!(%problem, "no other worker will be able to poll a job");
        }
    }

    /// Where an earlier holder had got to with the job, if this worker can turn the masks in it back.
    async fn earlier_job(&self, ticket: QueuedAttempt) -> Result<Option<Checkpoint>> {
        let masked = with_retries(|| self.queue.polling(ticket)).await?;
        Ok(masked.and_then(|masked| self.run.masker.restore_json(&masked).ok()))
    }

    /// Returns how many jobs this worker completed.
    async fn take_attempts(self: Arc<Self>) -> usize {
        let free_slots = Arc::new(Semaphore::new(self.run.limits.slots));
        let mut attempt_ids = JoinSet::new();
        let mut completed = 0;
        // Only as many are asked for as can start at once, since a job that is held keeps a slot of the fleet's.
        while let Some(Ok(first)) = self.stopping.run_until_cancelled(free_slots.clone().acquire_owned()).await {
            let mut permits = vec![first];
            while let Ok(permit) = free_slots.clone().try_acquire_owned() {
                permits.push(permit);
            }
            let Ok(mut leases) = self.queue.take(permits.len()).await else {
                sleep(Duration::from_millis(250)).await;
                continue;
            };
            while let Some(permit) = permits.pop()
                && let Some(lease) = leases.next().await
            {
                attempt_ids.spawn(self.clone().run_with_lease(lease, permit));
            }
            while let Some(ended) = attempt_ids.try_join_next() {
                completed += usize::from(matches!(ended, Ok(LeaseEnd::Completed)));
            }
        }
        completed + attempt_ids.join_all().await.iter().filter(|end| **end == LeaseEnd::Completed).count()
    }

    /// Keeps the lease alive while the job is worked on.
    async fn run_with_lease(self: Arc<Self>, lease: Lease, _slot: OwnedSemaphorePermit) -> LeaseEnd {
        let renewing = async {
            loop {
                sleep(LEASE / 10).await;
                lease.renew().await;
            }
        };
        let ended = tokio::select! { ended = self.run_attempt(lease.ticket) => ended, never = renewing => never };
        let end = ended.unwrap_or_else(|problem| {
            tracing::warn!(%problem, "a job goes back to the queue");
            LeaseEnd::GivenBack
        });
        if end == LeaseEnd::GivenBack {
            lease.give_back().await
        } else {
            lease.finish().await
        }
        end
    }

    async fn run_attempt(&self, ticket: QueuedAttempt) -> Result<LeaseEnd> {
        if self.stopping.is_cancelled() || ticket.scenario >= self.run.entries.len() {
            return Ok(LeaseEnd::GivenBack);
        }
        let holder = uuid::Uuid::new_v4().to_string();
        let claim = self.claim(ticket, &holder).await?;
        let profile = self.run.agent.as_ref().map(|agent| &agent.target.profile);
        // No answer to a pause is sent twice, and any of this profile's scenarios may hold one.
        let idempotent = profile.is_some_and(|profile| profile.retry.idempotent && profile.approval.is_none());
        let polling = if claim == ClaimResult::Orphaned { self.earlier_job(ticket).await? } else { None };
        let Some(work) = claim.work(ticket, idempotent, holder, polling) else {
            return Ok(LeaseEnd::CompletedByAnother);
        };
        let was_sent_before = matches!(work, Work::Converse(_, Some(_)));
        let (reply, replied) = oneshot::channel();
        let _ = self.submissions.send((work, reply));
        match replied.await {
            Ok(finished) => self.complete(ticket, &finished).await,
            Err(_) => self.give_back(ticket, was_sent_before).await,
        }
    }

    async fn claim(&self, ticket: QueuedAttempt, holder: &str) -> Result<ClaimResult> {
        let claim = FleetEvent::Claimed { ticket, holder: holder.to_owned() };
        if with_retries(|| self.queue.announce(&claim)).await? {
            return Ok(ClaimResult::First);
        }
        // A claim whose acknowledgement was lost is refused when it is made again, and is still this worker's.
        if with_retries(|| self.queue.holder(ticket)).await?.as_deref() == Some(holder) {
            return Ok(ClaimResult::First);
        }
        let has_result = with_retries(|| self.queue.has_result(ticket)).await?;
        Ok(if has_result { ClaimResult::Completed } else { ClaimResult::Orphaned })
    }

    async fn complete(&self, ticket: QueuedAttempt, finished: &Finished) -> Result<LeaseEnd> {
        let stored = self.run.stored(ticket.attempt_id());
        let files = tokio::task::block_in_place(|| stored.files())?;
        let object = with_retries(|| self.queue.upload(&files)).await?;
        let masked = self.run.masker.value(&finished.outcome);
        let outcome = serde_json::from_value(masked).context(|| "cannot mask the result")?;
        let used = self.run.user.as_ref().map_or(0, |user| user.meter().tokens());
        let tokens = used.saturating_sub(self.tokens_told.fetch_max(used, Ordering::Relaxed));
        let result = FleetEvent::Completed { ticket, object, outcome, tokens };
        let was_first = with_retries(|| self.queue.announce(&result)).await?;
        tokio::task::spawn_blocking(move || stored.remove_files());
        Ok(if was_first { LeaseEnd::Completed } else { LeaseEnd::CompletedByAnother })
    }

    /// The claim stays if anything can have reached the agent, so that the next holder does not send it again.
    async fn give_back(&self, ticket: QueuedAttempt, was_sent_before: bool) -> Result<LeaseEnd> {
        let sent = was_sent_before || self.has_sent(ticket.attempt_id())?;
        if !sent {
            with_retries(|| self.queue.forget(ticket)).await?;
        }
        self.queue.announce(&FleetEvent::Returned { ticket, sent }).await?;
        Ok(LeaseEnd::GivenBack)
    }

    fn has_sent(&self, attempt_id: AttemptId) -> Result<bool> {
        let id = &self.run.entry(attempt_id).scenario_id;
        let mut state = AttemptState::Waiting;
        self.run.store.each_line(|line| {
            if line.scenario_id.as_ref() == Some(id) && line.attempt == attempt_id.attempt {
                state.apply(line.event);
            }
        })?;
        Ok(!matches!(state, AttemptState::Waiting))
    }
}
