//! The coordinator: offers jobs to the queue, and feeds what comes back to an engine that calls no agent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use rook_core::machine::admission::{HaltLevel, Job};
use rook_core::profile::ConversationContext;
use rook_core::record::{JournalEvent, Outcome, PlanEntry, Span};
use rook_core::verdict::Verdict;
use rook_core::{Result, yaml};
use rook_io::fleet::{Event, LEASE, Queue, QueuedJob, with_retries};
use rook_io::run::{AttemptFiles, Journal, RunStore};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::job_of;
use crate::engine::{Engine, Finished, Progress, Setup, Work};
use crate::supervisor::{Command, Import};

const TICK: Duration = Duration::from_secs(1);

/// An engine whose conversations run on workers. `restarted` are the jobs whose earlier results no longer count.
pub async fn coordinate(setup: Setup, journal: Journal, queue: Queue, restarted: Vec<Job>) -> Result<Engine> {
    for job in restarted {
        queue.forget(QueuedJob { scenario: job.scenario, attempt: job.attempt, cut_off: false }).await?;
    }
    queue.announce(&Event::HaltOrder { halt: None }).await?;
    let (commands, inbox) = mpsc::unbounded_channel();
    let (progress, outbox) = mpsc::unbounded_channel();
    let coordinator = Coordinator {
        earlier: queue.latest().await?,
        run: setup.run.clone(),
        entries: setup.entries.clone(),
        has_judge: setup.judge.is_some(),
        free_slots: (0..setup.rules.slots).rev().collect(),
        epoch: Instant::now().checked_sub(setup.elapsed).unwrap_or_else(Instant::now),
        recorder: Engine::start(setup, Some(journal)).await?,
        queue,
        progress,
        pending: HashSet::new(),
        out: HashMap::new(),
        seen: 0,
        offering: None,
        give_up_at: None,
        last_news: Instant::now(),
        said_waiting: false,
    };
    tokio::spawn(coordinator.run(inbox));
    Ok(Engine { command: Box::new(move |command| drop(commands.send(command))), progress: outbox })
}

struct Coordinator {
    queue: Queue,
    recorder: Engine,
    progress: UnboundedSender<Progress>,
    run: RunStore,
    entries: Arc<Vec<PlanEntry>>,
    has_judge: bool,
    pending: HashSet<Job>,
    /// The jobs that workers have claimed, each with the lane that it is drawn in.
    out: HashMap<Job, usize>,
    free_slots: Vec<usize>,
    epoch: Instant,
    seen: u64,
    /// Events up to this number are from before this process.
    earlier: u64,
    offering: Option<AbortOnDropHandle<Result<()>>>,
    give_up_at: Option<Instant>,
    last_news: Instant,
    said_waiting: bool,
}

/// An event, with the files that it names.
type News = (u64, Event, Result<Vec<(String, Vec<u8>)>>);

impl Coordinator {
    async fn run(mut self, mut inbox: UnboundedReceiver<Command>) {
        let (mut news, mut closed): (BoxStream<News>, _) = (stream::pending().boxed(), false);
        let mut ticks = tokio::time::interval(TICK);
        loop {
            tokio::select! {
                Some(command) = inbox.recv() => match command {
                    Command::Submit(work) => self.offer(work),
                    Command::Close => { closed = true; news = self.follow(); }
                    other => (self.recorder.command)(other),
                },
                progress = self.recorder.next() => if self.pass_on(progress).await { return },
                next = news.next() => match next {
                    Some(next) => self.take(next),
                    None => news = self.follow(),
                },
                _ = ticks.tick() => if self.is_stalled().await { news = self.follow() },
            }
            let halted = self.give_up_at.is_some_and(|moment| self.out.is_empty() || moment < Instant::now());
            if closed && (self.pending.is_empty() || halted) {
                closed = false;
                news = stream::pending().boxed();
                self.recorder.close();
            }
        }
    }

    fn offer(&mut self, work: Vec<Work>) {
        let mut tickets = Vec::new();
        for work in work {
            match work {
                Work::Converse(job, checkpoint) => tickets.push(QueuedJob {
                    scenario: job.scenario,
                    attempt: job.attempt,
                    cut_off: checkpoint.is_some(),
                }),
                judging @ Work::Judge { .. } => self.recorder.submit(vec![judging]),
            }
        }
        self.pending.extend(tickets.iter().copied().map(job_of));
        let queue = self.queue.clone();
        let offer = move |ticket| {
            let queue = queue.clone();
            async move { with_retries(|| queue.offer(ticket)).await }
        };
        let offering = stream::iter(tickets).map(offer).buffered(64).try_collect();
        self.offering = Some(AbortOnDropHandle::new(tokio::spawn(offering)));
    }

    /// The events that have not been seen, in order, with downloads running ahead.
    fn follow(&self) -> BoxStream<'static, News> {
        let queue = self.queue.clone();
        let for_downloads = self.queue.clone();
        let seen = self.seen;
        let pending = self.pending.clone();
        let events = async move {
            let events = queue.events(seen).await;
            if events.is_err() {
                tokio::time::sleep(TICK).await;
            }
            events.unwrap_or_else(|_| stream::empty().boxed())
        };
        let download = move |(number, event): (u64, Event)| {
            let object = if let Event::Completed { ticket, object, .. } = &event {
                pending.contains(&job_of(*ticket)).then(|| object.clone())
            } else {
                None
            };
            let queue = for_downloads.clone();
            async move {
                let files = match object {
                    Some(object) => with_retries(|| queue.download(&object)).await,
                    None => Ok(Vec::new()),
                };
                (number, event, files)
            }
        };
        stream::once(events).flatten().map(download).buffered(64).boxed()
    }

    fn take(&mut self, (number, event, files): News) {
        self.seen = number;
        self.last_news = Instant::now();
        match event {
            Event::Claimed { ticket, .. }
                if self.pending.contains(&job_of(ticket)) && !self.out.contains_key(&job_of(ticket)) =>
            {
                let job = job_of(ticket);
                self.out.insert(job, self.free_slots.pop().unwrap_or_default());
                (self.recorder.command)(Command::Noted(
                    job,
                    JournalEvent::Sending { message: String::new(), conversation: ConversationContext::default() },
                ));
                self.report(Progress::Started(job));
            }
            Event::Returned { ticket, sent } if self.out.contains_key(&job_of(ticket)) => {
                self.release(job_of(ticket));
                if !sent {
                    (self.recorder.command)(Command::Noted(job_of(ticket), JournalEvent::NotSent));
                }
            }
            Event::Completed { ticket, outcome, .. } if self.pending.contains(&job_of(ticket)) => match files {
                Ok(files) => self.import(job_of(ticket), *outcome, files),
                Err(problem) => self.recorder.halt(HaltLevel::Cancel.because(problem.message)),
            },
            Event::Refused { worker, why } if number > self.earlier => {
                self.report(Progress::Notice(format!("the worker {worker} refused this run: {why}")))
            }
            Event::WorkerHalted { halt } if number > self.earlier => self.recorder.halt(halt),
            _ => {}
        }
    }

    fn import(&mut self, job: Job, mut outcome: Outcome, mut imported: Vec<(String, Vec<u8>)>) {
        self.pending.remove(&job);
        outcome.slot = self.release(job);
        // A worker's clock is its own, so its spans are moved to end now.
        let now = self.epoch.elapsed().as_millis() as u32;
        let end = outcome.spans.last().map_or(0, |span| span.2);
        for Span(_, from, to) in &mut outcome.spans {
            *from = (*from + now).saturating_sub(end);
            *to = (*to + now).saturating_sub(end);
        }
        let written =
            imported.iter().find(|(path, _)| path == "verdict.yaml").map(|(_, bytes)| String::from_utf8_lossy(bytes));
        let verdict: Verdict = written.and_then(|text| yaml::parse("verdict.yaml", &text).ok()).unwrap_or_default();
        let unjudged = verdict.verification_gaps.iter().any(|gap| gap.ends_with(rook_core::machine::grading::NO_JUDGE));
        let for_the_judge = self.has_judge && unjudged && outcome.error_kind.is_none();
        imported.retain(|(path, _)| !for_the_judge || path != "verdict.yaml");
        let files = AttemptFiles {
            dir: self.run.attempt_dir(&self.entries[job.scenario], job.attempt),
            imported,
            ..AttemptFiles::default()
        };
        (self.recorder.command)(Command::Import(Box::new(Import {
            files,
            finished: Finished { job, outcome, verdict, evidence: None },
            for_the_judge,
        })));
    }

    fn release(&mut self, job: Job) -> usize {
        let Some(slot) = self.out.remove(&job) else { return 0 };
        self.free_slots.push(slot);
        self.report(Progress::Released(job));
        slot
    }

    /// Whether there are events that the stream being followed is not delivering, as after a restart of the server.
    async fn is_stalled(&mut self) -> bool {
        if let Some(offering) = self.offering.take_if(|offering| offering.is_finished())
            && let Ok(Err(problem)) = offering.await
        {
            self.recorder.halt(HaltLevel::Cancel.because(problem.message));
        }
        if self.last_news.elapsed() < 2 * TICK || self.pending.is_empty() {
            return false;
        }
        let waiting = self.out.is_empty() && self.give_up_at.is_none();
        if waiting && !self.said_waiting {
            self.report(Progress::Notice("waiting for a worker; start one with `rook worker --queue URL`".into()));
        }
        self.said_waiting = waiting;
        let behind = self.last_news.elapsed() > LEASE / 2
            && tokio::time::timeout(TICK, self.queue.latest()).await.is_ok_and(|n| n.is_ok_and(|n| n > self.seen));
        self.last_news = if behind { Instant::now() } else { self.last_news };
        behind
    }

    /// Returns whether the run is over.
    async fn pass_on(&mut self, progress: Progress) -> bool {
        match &progress {
            Progress::Halted(halt) => {
                self.offering = None;
                self.give_up_at =
                    Some(Instant::now() + if halt.level >= HaltLevel::Cancel { LEASE / 2 } else { 60 * LEASE });
                // Workers that miss the order finish their jobs, and a resume finds the results.
                let _ =
                    tokio::time::timeout(2 * TICK, self.queue.announce(&Event::HaltOrder { halt: Some(halt.clone()) }))
                        .await;
            }
            // What cannot be removed now expires by itself.
            Progress::Ended if self.pending.is_empty() && self.give_up_at.is_none() => drop(self.queue.remove().await),
            _ => {}
        }
        let ended = matches!(progress, Progress::Ended);
        self.report(progress);
        ended
    }

    fn report(&self, progress: Progress) {
        let _ = self.progress.send(progress);
    }
}
