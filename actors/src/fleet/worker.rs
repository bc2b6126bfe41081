//! A worker's part in one run: takes jobs, claims each before anything is sent, and acks only after the upload.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use rook_core::fleet::{Claim, FleetEvent, LEASE, QueuedJob};
use rook_core::halt::{Halt, HaltLevel};
use rook_core::record::{AttemptState, Job};
use rook_core::resume::Work;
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
}

/// What became of a job that this worker held.
#[derive(PartialEq)]
enum JobEnd {
    Completed,
    CompletedByAnother,
    GivenBack,
}

/// Works until the run ends or halts, or `leaving` is cancelled. Returns how many attempts it finished.
pub async fn work(builder: EngineBuilder, queue: Queue, leaving: CancellationToken) -> Result<usize> {
    let mut engine = builder.start().await?;
    let (submissions, mut submitted) = mpsc::unbounded_channel();
    let worker = Arc::new(Worker { run: engine.run.clone(), queue, submissions, stopping: leaving.child_token() });
    let (orders, mut ordered) = mpsc::unbounded_channel();
    let _watching = AbortOnDropHandle::new(tokio::spawn(worker.clone().watch_orders(orders)));
    let mut taking = tokio::spawn(worker.clone().take_jobs());
    let mut replies = HashMap::new();
    let mut started = HashSet::new();
    let mut is_halted = false;
    let mut was_ordered = false;
    let finished = loop {
        tokio::select! {
            finished = &mut taking => break finished.context(|| "the worker failed")?,
            Some((work, reply)) = submitted.recv() => if !is_halted {
                replies.insert(work.job(), reply);
                engine.submit(vec![work]);
            },
            Some(halt) = ordered.recv() => {
                was_ordered = true;
                engine.halt(halt);
            }
            progress = engine.next() => match progress {
                Progress::Started(job) => _ = started.insert(job),
                Progress::Finished(finished) => {
                    started.remove(&finished.job);
                    if let Some(reply) = replies.remove(&finished.job) {
                        let _ = reply.send(finished);
                    }
                }
                Progress::Abandoned(job) => drop(replies.remove(&job)),
                Progress::Halted(halt) => {
                    is_halted = true;
                    worker.stopping.cancel();
                    // What has not started never will.
                    replies.retain(|job, _| started.contains(job));
                    if !was_ordered {
                        worker.announce_halt(halt).await?;
                    }
                }
                Progress::Ended => return Err(Problem::new("the worker's engine stopped")),
                Progress::StateChanged { .. } | Progress::Released(_) | Progress::Notice(_) => {}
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

    /// Returns how many jobs this worker completed.
    async fn take_jobs(self: Arc<Self>) -> usize {
        let free_slots = Arc::new(Semaphore::new(self.run.limits.slots));
        let mut jobs = JoinSet::new();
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
                jobs.spawn(self.clone().hold(lease, permit));
            }
            while let Some(ended) = jobs.try_join_next() {
                completed += usize::from(matches!(ended, Ok(JobEnd::Completed)));
            }
        }
        completed + jobs.join_all().await.iter().filter(|end| **end == JobEnd::Completed).count()
    }

    /// Keeps the lease alive while the job is worked on.
    async fn hold(self: Arc<Self>, lease: Lease, _slot: OwnedSemaphorePermit) -> JobEnd {
        let renewing = async {
            loop {
                sleep(LEASE / 10).await;
                lease.renew().await;
            }
        };
        let ended = tokio::select! { ended = self.run_job(lease.ticket) => ended, never = renewing => never };
        let end = ended.unwrap_or_else(|problem| {
            tracing::warn!(%problem, "a job goes back to the queue");
            JobEnd::GivenBack
        });
        if end == JobEnd::GivenBack {
            lease.give_back().await
        } else {
            lease.finish().await
        }
        end
    }

    async fn run_job(&self, ticket: QueuedJob) -> Result<JobEnd> {
        if self.stopping.is_cancelled() || ticket.scenario >= self.run.entries.len() {
            return Ok(JobEnd::GivenBack);
        }
        let holder = uuid::Uuid::new_v4().to_string();
        let claim = self.claim(ticket, &holder).await?;
        let idempotent = self.run.agent.as_ref().is_some_and(|agent| agent.target.profile.retry.idempotent);
        let Some(work) = claim.work(ticket, idempotent, holder) else { return Ok(JobEnd::CompletedByAnother) };
        let was_sent_before = matches!(work, Work::Converse(_, Some(_)));
        let (reply, replied) = oneshot::channel();
        let _ = self.submissions.send((work, reply));
        match replied.await {
            Ok(finished) => self.complete(ticket, &finished).await,
            Err(_) => self.give_back(ticket, was_sent_before).await,
        }
    }

    async fn claim(&self, ticket: QueuedJob, holder: &str) -> Result<Claim> {
        let claim = FleetEvent::Claimed { ticket, holder: holder.to_owned() };
        if with_retries(|| self.queue.announce(&claim)).await? {
            return Ok(Claim::First);
        }
        // A claim whose acknowledgement was lost is refused when it is made again, and is still this worker's.
        if with_retries(|| self.queue.holder(ticket)).await?.as_deref() == Some(holder) {
            return Ok(Claim::First);
        }
        let has_result = with_retries(|| self.queue.has_result(ticket)).await?;
        Ok(if has_result { Claim::Completed } else { Claim::Orphaned })
    }

    async fn complete(&self, ticket: QueuedJob, finished: &Finished) -> Result<JobEnd> {
        let stored = self.run.stored(ticket.job());
        let files = stored.pack()?;
        let object = with_retries(|| self.queue.upload(&files)).await?;
        let masked = self.run.masker.value(&finished.outcome);
        let outcome = serde_json::from_value(masked).context(|| "cannot mask the result")?;
        let result = FleetEvent::Completed { ticket, object, outcome };
        let was_first = with_retries(|| self.queue.announce(&result)).await?;
        tokio::task::spawn_blocking(move || stored.remove());
        Ok(if was_first { JobEnd::Completed } else { JobEnd::CompletedByAnother })
    }

    /// The claim stays if anything can have reached the agent, so that the next holder does not send it again.
    async fn give_back(&self, ticket: QueuedJob, was_sent_before: bool) -> Result<JobEnd> {
        let sent = was_sent_before || self.has_sent(ticket.job())?;
        if !sent {
            with_retries(|| self.queue.forget(ticket)).await?;
        }
        self.queue.announce(&FleetEvent::Returned { ticket, sent }).await?;
        Ok(JobEnd::GivenBack)
    }

    fn has_sent(&self, job: Job) -> Result<bool> {
        let id = &self.run.entry(job).scenario_id;
        let mut state = AttemptState::Waiting;
        self.run.store.each_line(|line| {
            if line.scenario_id.as_ref() == Some(id) && line.attempt == job.attempt {
                state.apply(line.event);
            }
        })?;
        Ok(!matches!(state, AttemptState::Waiting))
    }
}
