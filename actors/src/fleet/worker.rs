//! A worker's part in one run: takes jobs, claims each before anything is sent, and acks only after the upload.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use rook_core::machine::admission::{Halt, HaltLevel, Job};
use rook_core::machine::conversation::Checkpoint;
use rook_core::profile::ConversationContext;
use rook_core::record::{AttemptState, PlanEntry};
use rook_core::secret::Masker;
use rook_core::{Context, Result};
use rook_io::fleet::{Event, LEASE, Lease, Queue, with_retries};
use rook_io::run::{Journal, RunStore};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::job_of;
use crate::engine::{Engine, Finished, Progress, Setup, Work};

pub struct WorkerOptions {
    pub queue: Queue,
    /// Cancelled when the worker is told to stop: open jobs are finished, and no more are taken.
    pub leaving: CancellationToken,
    pub idempotent: bool,
}

struct Desk {
    shift: WorkerOptions,
    run: RunStore,
    entries: Arc<Vec<PlanEntry>>,
    masker: Arc<Masker>,
    requests: mpsc::UnboundedSender<(Work, oneshot::Sender<Box<Finished>>)>,
    stopping: CancellationToken,
}

/// Works until the run ends or halts, and returns how many attempts it finished.
pub async fn work(setup: Setup, journal: Journal, shift: WorkerOptions) -> Result<usize> {
    let (requests, mut inbox) = mpsc::unbounded_channel();
    let slots = setup.rules.slots;
    let stopping = shift.leaving.child_token();
    let desk = Arc::new(Desk {
        run: setup.run.clone(),
        entries: setup.entries.clone(),
        masker: setup.masker.clone(),
        shift,
        requests,
        stopping,
    });
    let mut engine = Engine::start(setup, Some(journal)).await?;
    let (orders, mut ordered) = mpsc::unbounded_channel();
    let _watching = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(watch_orders(desk.clone(), orders)));
    let mut taking = tokio::spawn(take_jobs(desk.clone(), slots));
    let mut waiting = HashMap::new();
    let mut started = std::collections::HashSet::new();
    let mut halted = false;
    let mut by_order = false;
    let finished = loop {
        tokio::select! {
            finished = &mut taking => break finished.context(|| "the worker failed")?,
            Some((work, reply)) = inbox.recv() => if let (Work::Converse(job, _), false) = (&work, halted) {
                waiting.insert(*job, reply);
                engine.submit(vec![work]);
            },
            Some(halt) = ordered.recv() => {
                by_order = true;
                engine.halt(halt);
            }
            progress = engine.next() => match progress {
                Progress::Started(job) => drop(started.insert(job)),
                Progress::Finished(finished) => {
                    started.remove(&finished.job);
                    if let Some(reply) = waiting.remove(&finished.job) {
                        let _ = reply.send(finished);
                    }
                }
                Progress::Abandoned(job) => drop(waiting.remove(&job)),
                Progress::Halted(halt) => {
                    halted = true;
                    desk.stopping.cancel();
                    waiting.retain(|job, _| started.contains(job));
                    if !by_order {
                        let halt = Halt { reason: desk.masker.text(&halt.reason).into_owned(), ..halt };
                        desk.shift.queue.announce(&Event::WorkerHalted { halt }).await?;
                    }
                }
                Progress::Ended => return Err(rook_core::Problem::new("the worker's engine stopped")),
                Progress::Released(_) | Progress::Notice(_) => {}
            },
        }
    };
    engine.close();
    while !matches!(engine.next().await, Progress::Ended) {}
    desk.shift.queue.flush().await;
    Ok(finished)
}

async fn watch_orders(desk: Arc<Desk>, orders: mpsc::UnboundedSender<Halt>) {
    loop {
        match desk.shift.queue.ordered_halt().await {
            // A kill would end this engine before it could hand its jobs back.
            Ok(Some(halt)) => drop(orders.send(Halt { level: halt.level.min(HaltLevel::Cancel), ..halt })),
            Err(_) if desk.shift.queue.is_gone().await => desk.stopping.cancel(),
            Ok(None) | Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn take_jobs(desk: Arc<Desk>, slots: usize) -> usize {
    let room = Arc::new(Semaphore::new(slots));
    let mut jobs = JoinSet::new();
    let mut finished = 0;
    // Only as many are asked for as can start at once, since a job that is held keeps a slot of the fleet's.
    while let Some(Ok(first)) = desk.stopping.run_until_cancelled(room.clone().acquire_owned()).await {
        let mut permits = vec![first];
        permits.extend(std::iter::from_fn(|| room.clone().try_acquire_owned().ok()));
        let Ok(mut leases) = desk.shift.queue.take(permits.len()).await else {
            tokio::time::sleep(Duration::from_millis(250)).await;
            continue;
        };
        while let Some(permit) = permits.pop()
            && let Some(lease) = leases.next().await
        {
            jobs.spawn(hold(desk.clone(), lease, permit));
        }
        finished += std::iter::from_fn(|| jobs.try_join_next()).filter(|done| matches!(done, Ok(true))).count();
    }
    finished + jobs.join_all().await.into_iter().filter(|done| *done).count()
}

/// Keeps the lease alive while the job is worked on. Returns whether this worker gave it its result.
async fn hold(desk: Arc<Desk>, lease: Lease, _permit: tokio::sync::OwnedSemaphorePermit) -> bool {
    let renewing = async {
        loop {
            tokio::time::sleep(LEASE / 10).await;
            lease.renew().await;
        }
    };
    let settled = tokio::select! { settled = desk.settle(&lease) => settled, never = renewing => never };
    match settled {
        Ok(Some(_)) => lease.finish().await,
        Ok(None) | Err(_) => lease.give_back().await,
    }
    matches!(settled, Ok(Some(true)))
}

impl Desk {
    /// `None` if the job goes back to the queue; else whether its result is this worker's.
    async fn settle(&self, lease: &Lease) -> Result<Option<bool>> {
        let queue = &self.shift.queue;
        let ticket = lease.ticket;
        let job = job_of(lease.ticket);
        let Some(entry) = self.entries.get(job.scenario).filter(|_| !self.stopping.is_cancelled()) else {
            return Ok(None);
        };
        let me = uuid::Uuid::new_v4().to_string();
        let claim = Event::Claimed { ticket, holder: me.clone() };
        // A claim whose acknowledgement was lost is refused when it is made again, and is still this worker's.
        let first = with_retries(|| queue.announce(&claim)).await?
            || matches!(with_retries(|| queue.about(ticket, "claim")).await?, Some(Event::Claimed { holder, .. }) if holder == me);
        if !first && with_retries(|| queue.about(ticket, "done")).await?.is_some() {
            return Ok(Some(false));
        }
        let cut_off = (!first || ticket.cut_off) && !self.shift.idempotent;
        let checkpoint = cut_off.then(|| {
            Box::new(Checkpoint {
                conversation: ConversationContext::new(me),
                sent: Some(String::new()),
                ..Checkpoint::default()
            })
        });
        let (reply, answered) = oneshot::channel();
        let _ = self.requests.send((Work::Converse(job, checkpoint), reply));
        let Ok(finished) = answered.await else {
            let sent = cut_off || self.has_sent(job)?;
            if !sent {
                with_retries(|| queue.forget(ticket)).await?;
            }
            return queue.announce(&Event::Returned { ticket, sent }).await.map(|_| None);
        };
        let folder = self.run.attempt_dir(entry, job.attempt);
        let object = with_retries(|| queue.upload(&folder)).await?;
        let outcome =
            serde_json::from_value(self.masker.value(&finished.outcome)).context(|| "cannot mask the result")?;
        let done = Event::Completed { ticket, object, outcome };
        let own = with_retries(|| queue.announce(&done)).await?;
        // What stays goes with the worker's temporary folder.
        let _ = tokio::fs::remove_dir_all(folder).await;
        Ok(Some(own))
    }

    fn has_sent(&self, job: Job) -> Result<bool> {
        let id = &self.entries[job.scenario].scenario_id;
        let mut attempt_state = AttemptState::Waiting;
        self.run.each_line(|line| {
            if line.scenario_id.as_ref() == Some(id) && line.attempt == job.attempt {
                attempt_state.apply(line.event);
            }
        })?;
        Ok(!matches!(attempt_state, AttemptState::Waiting))
    }
}
