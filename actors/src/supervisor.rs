//! The Supervisor: drives admission, spawns scenarios, and owns halts and the failures of its children.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use rook_core::evidence::Evidence;
use rook_core::machine::admission::{Admission, Effect, Event, Halt, HaltLevel, Job};
use rook_core::machine::conversation::{self, Checkpoint};
use rook_core::machine::pacer::Pacer;
use rook_core::record::{JournalEvent, Outcome, Phase, Span};
use rook_core::verdict::{Status, Verdict};
use rook_io::lock;
use rook_io::run::{AttemptFiles, Journal};
use rook_io::transport::RunLocation;
use tokio::sync::mpsc::UnboundedSender;

use crate::engine::{Calling, Finished, Progress, Shared, Work};
use crate::helper::{self, crash, task, tell};
use crate::invoker::{Endpoint, Invoker};
use crate::judge::{Case, Docket, Judge};
use crate::observer::FilesystemObserver;
use crate::recorder::{Record, Recorder};
use crate::reset::Reset;
use crate::scenario::{Admitted, Collected, Crew, Input, Scenario};

/// What an attempt's files weigh apart from its replies.
const BASE_WEIGHT: usize = 8 << 10;

pub(crate) struct Supervisor;

pub(crate) enum Command {
    Submit(Vec<Work>),
    Close,
    Halt(Halt),
    /// The transport is ready for its first attempt.
    Prepared,
    Collected {
        slot: usize,
        collected: Box<Collected>,
    },
    Written {
        bytes: usize,
        then: Then,
    },
    Judged(Job, Option<Box<Finished>>),
    /// Something that happened to an attempt on a worker.
    Noted(Job, JournalEvent),
    Import(Box<Import>),
    Closed,
}

/// An attempt that a worker ran.
pub(crate) struct Import {
    pub(crate) files: AttemptFiles,
    pub(crate) finished: Finished,
    /// Workers grade what needs no model, and the judge here does the rest.
    pub(crate) for_the_judge: bool,
}

/// What follows once an attempt's files are on disk.
pub(crate) enum Then {
    Finish(Box<Finished>),
    Judge(Case),
    Abandon(Job),
}

pub(crate) struct State {
    shared: Arc<Shared>,
    myself: ActorRef<Command>,
    progress: UnboundedSender<Progress>,
    recorder: ActorRef<Record>,
    judge: ActorRef<Docket>,
    crew: Option<Arc<Crew>>,
    admission: Admission,
    running: HashMap<usize, (Job, ActorRef<Input>)>,
    checkpoints: HashMap<Job, Box<Checkpoint>>,
    /// Commands that wait for the transport to be prepared.
    early: Option<Vec<Command>>,
    judging: usize,
    last_start: Option<Duration>,
    recording: bool,
    closing: bool,
}

type Outcomes = Result<(), ActorProcessingErr>;

impl Actor for Supervisor {
    type Msg = Command;
    type State = State;
    type Arguments = (Arc<Shared>, Option<Journal>, UnboundedSender<Progress>);

    async fn pre_start(
        &self,
        myself: ActorRef<Command>,
        (shared, journal, progress): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let recording = journal.is_some();
        let supervisor = myself.clone();
        let alarm = Arc::new(move |error| {
            tell(
                &supervisor,
                Command::Halt(HaltLevel::Cancel.because(format!("the run cannot be written to disk: {error}"))),
            )
        });
        let recorder = helper::spawn(Recorder::start(&shared, journal, alarm)?, myself.get_cell()).await?;
        tell(&recorder, Record::Note { job: None, note: JournalEvent::Start, receipt: None });
        let crew = match &shared.setup.calling {
            Some(calling) => Some(Arc::new(hire(&shared, calling, &myself, &recorder).await?)),
            None => None,
        };
        let preparing = crew.clone();
        let supervisor = myself.clone();
        task(prepare(preparing), move |prepared| {
            prepared
                .flatten()
                .unwrap_or_else(|failure| tell(&supervisor, Command::Halt(HaltLevel::Drain.because(failure.message))));
            tell(&supervisor, Command::Prepared);
        });
        Ok(State {
            judge: helper::spawn(Judge::new(shared.clone(), recorder.clone(), myself.clone()), myself.get_cell())
                .await?,
            admission: Admission::new(shared.setup.rules),
            running: HashMap::new(),
            checkpoints: HashMap::new(),
            early: Some(Vec::new()),
            judging: 0,
            last_start: None,
            closing: false,
            shared,
            myself,
            progress,
            recorder,
            crew,
            recording,
        })
    }

    async fn handle(&self, _: ActorRef<Command>, command: Command, state: &mut State) -> Outcomes {
        let commands = match (command, &mut state.early) {
            (Command::Prepared, early) => early.take().unwrap_or_default(),
            (command @ (Command::Submit(_) | Command::Close), Some(early)) => {
                early.push(command);
                return Ok(());
            }
            (command, _) => vec![command],
        };
        for command in commands {
            for event in state.take(command) {
                state.step(event).await?;
            }
        }
        if state.early.is_none() && state.admission.is_finished() && state.judging == 0 {
            state.close();
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Command>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Outcomes {
        // A child's exit event can overtake its last message, so a clean exit tells us nothing.
        let SupervisionEvent::ActorFailed(child, cause) = event else { return Ok(()) };
        let crashed = state.running.iter().find(|(_, (_, actor))| actor.get_id() == child.get_id());
        let command = match crashed {
            Some((slot, (job, _))) => Command::Collected { slot: *slot, collected: state.wreck(*job, *slot, &cause) },
            // A helper's work is in tasks that survive a panic. If the helper itself dies, its mailbox is lost with it.
            None => Command::Halt(HaltLevel::Kill.because(format!("rook itself failed: {cause}"))),
        };
        tell(&myself, command);
        Ok(())
    }
}

async fn hire(
    shared: &Arc<Shared>,
    calling: &Calling,
    supervisor: &ActorRef<Command>,
    recorder: &ActorRef<Record>,
) -> Result<Crew, ractor::SpawnErr> {
    let target = calling.target.clone();
    let parent = || supervisor.get_cell();
    let pacer = Mutex::new(Pacer::new(calling.rate));
    let invoker = Invoker(Arc::new(Endpoint {
        shared: shared.clone(),
        target: target.clone(),
        pacer,
        recorder: recorder.clone(),
    }));
    let observes = !target.profile.observe.folders.is_empty();
    Ok(Crew {
        poller: helper::spawn(invoker.clone(), parent()).await?,
        invoker: helper::spawn(invoker, parent()).await?,
        observer: if observes {
            Some(helper::spawn(FilesystemObserver::new(target.clone()), parent()).await?)
        } else {
            None
        },
        reset: helper::spawn(Reset { target: target.clone(), cancel: shared.cancel.clone() }, parent()).await?,
        shared: shared.clone(),
        user: calling.user.clone(),
        supervisor: supervisor.clone(),
        recorder: recorder.clone(),
        claims: Mutex::default(),
        target,
    })
}

async fn prepare(crew: Option<Arc<Crew>>) -> Result<(), rook_core::failure::Failure> {
    let Some(Crew { shared, target, .. }) = crew.as_deref() else { return Ok(()) };
    target.transport.begin_run(RunLocation { id: &shared.setup.run_id, dir: &shared.run_dir }, &shared.cancel).await
}

impl State {
    /// Acts on a command, and gives the events that it means for admission.
    fn take(&mut self, command: Command) -> Vec<Event> {
        match command {
            Command::Submit(work) => work.into_iter().filter_map(|work| self.accept(work)).collect(),
            Command::Close => vec![Event::Closed],
            Command::Halt(halt) => vec![Event::Halt(halt)],
            Command::Collected { slot, collected } => self.record(slot, *collected),
            Command::Written { bytes, then } => {
                match then {
                    Then::Finish(finished) => self.report(Progress::Finished(finished)),
                    Then::Judge(case) => self.send_to_judge(case),
                    Then::Abandon(job) => self.report(Progress::Abandoned(job)),
                }
                vec![Event::Written { bytes }]
            }
            Command::Judged(job, finished) => {
                self.judging -= 1;
                let failed = finished.as_ref().is_some_and(|finished| finished.outcome.status == Status::Fail);
                self.report(finished.map_or(Progress::Abandoned(job), Progress::Finished));
                Vec::from_iter(failed.then_some(Event::Failed { scenario: job.scenario }))
            }
            Command::Closed => {
                self.report(Progress::Ended);
                self.myself.stop(None);
                Vec::new()
            }
            Command::Noted(job, note) => {
                tell(&self.recorder, Record::Note { job: Some(job), note, receipt: None });
                Vec::new()
            }
            Command::Import(import) => {
                let Import { files, finished, for_the_judge } = *import;
                let job = finished.job;
                let errored = finished.outcome.error_kind.is_some();
                let case = Case { job, slot: finished.outcome.slot, spans: finished.outcome.spans.clone() };
                let then = if for_the_judge { Then::Judge(case) } else { Then::Finish(Box::new(finished)) };
                self.save(job, files, BASE_WEIGHT, then)
                    .into_iter()
                    .chain([Event::Imported { errored, bytes: BASE_WEIGHT }])
                    .collect()
            }
            Command::Prepared => Vec::new(),
        }
    }

    fn accept(&mut self, work: Work) -> Option<Event> {
        match work {
            Work::Converse(job, checkpoint) => {
                self.checkpoints.extend(checkpoint.map(|checkpoint| (job, checkpoint)));
                Some(Event::Queued { job, exclusive: self.shared.entry(job).exclusive })
            }
            Work::Judge { job, slot, spans } => {
                self.send_to_judge(Case { job, slot, spans });
                None
            }
        }
    }

    async fn step(&mut self, event: Event) -> Outcomes {
        for effect in self.admission.step(event) {
            match effect {
                Effect::Start { job, slot, alone } => {
                    let crew = self.crew.clone().ok_or("there is no target to call")?;
                    let now = self.shared.now();
                    let mut waited = Vec::new();
                    if let Some(since) = self.last_start.replace(now).filter(|_| self.shared.entry(job).exclusive) {
                        Span::extend(&mut waited, Phase::Lease, since, now);
                    }
                    self.last_start = self.last_start.filter(|_| !alone);
                    let admitted =
                        Admitted { crew, job, slot, alone, checkpoint: self.checkpoints.remove(&job), waited };
                    let (actor, _) = Actor::spawn_linked(None, Scenario, admitted, self.myself.get_cell()).await?;
                    self.running.insert(slot, (job, actor));
                    self.report(Progress::Started(job));
                }
                Effect::Halt(halt) => self.halt(halt),
            }
        }
        Ok(())
    }

    fn halt(&mut self, halt: Halt) {
        tell(
            &self.recorder,
            Record::Note { job: None, note: JournalEvent::Halt { halt: halt.clone() }, receipt: None },
        );
        if halt.level >= HaltLevel::Cancel {
            for (_, actor) in self.running.values() {
                tell(actor, Input::Event(Box::new(conversation::Event::Cancel)));
            }
            self.shared.cancel.cancel();
        }
        if halt.level >= HaltLevel::Hold {
            self.shared.hold.cancel();
        }
        if halt.level == HaltLevel::Kill {
            self.close();
        }
        self.report(Progress::Halted(halt));
    }

    /// Sends an attempt's files to the Recorder, and frees its slot without waiting for them.
    fn record(&mut self, slot: usize, Collected { mut files, spans, abandoned }: Collected) -> Vec<Event> {
        let Some((job, _)) = self.running.remove(&slot) else { return Vec::new() };
        self.report(Progress::Released(job));
        let bytes = BASE_WEIGHT + files.evidence.as_ref().map_or(0, Evidence::weight);
        let errored = files.evidence.as_ref().filter(|_| !abandoned).map(|evidence| evidence.error.is_some());
        let then = match files.verdict.clone() {
            Some(verdict) => {
                let outcome = Outcome { slot, spans, ..Outcome::of(&verdict, files.evidence.as_ref()) };
                Then::Finish(Box::new(Finished {
                    job,
                    outcome,
                    verdict,
                    evidence: files.evidence.take_if(|_| !self.recording),
                }))
            }
            None if abandoned => Then::Abandon(job),
            None => Then::Judge(Case { job, slot, spans }),
        };
        self.save(job, files, bytes, then).into_iter().chain([Event::Released { slot, errored, bytes }]).collect()
    }

    /// Gives the event for admission if the attempt failed.
    fn save(&self, job: Job, files: AttemptFiles, bytes: usize, then: Then) -> Option<Event> {
        let (note, failed) = match &then {
            Then::Finish(finished) => (
                JournalEvent::Verdict { outcome: Box::new(finished.outcome.clone()) },
                finished.outcome.status == Status::Fail,
            ),
            Then::Judge(case) => (JournalEvent::Saved { slot: case.slot, spans: case.spans.clone() }, false),
            Then::Abandon(_) => (JournalEvent::Abandoned, false),
        };
        let myself = self.myself.clone();
        let receipt = Box::new(move |written| {
            tell(&myself, Command::Written { bytes, then: if written { then } else { Then::Abandon(job) } })
        });
        tell(&self.recorder, Record::Files { job, files: Box::new(files), note, receipt });
        failed.then_some(Event::Failed { scenario: job.scenario })
    }

    /// The files of an attempt whose actor crashed. It is not replayed: its request may have been sent.
    fn wreck(&self, job: Job, slot: usize, cause: &ActorProcessingErr) -> Box<Collected> {
        let setup = &self.shared.setup;
        let entry = self.shared.entry(job);
        if let Some(crew) = &self.crew {
            drop(lock(&crew.claims).release(slot));
        }
        let mut evidence =
            Evidence { scenario_id: entry.scenario_id.to_string(), attempt: job.attempt, ..Evidence::default() };
        evidence.fail(crash(cause));
        let files = AttemptFiles {
            dir: setup.run.attempt_dir(entry, job.attempt),
            snapshot: Some(self.shared.scenario(job).map(|(_, source)| source).unwrap_or_default()),
            verdict: Some(Verdict::of_error(&setup.run_id, &evidence)),
            evidence: Some(evidence),
            ..AttemptFiles::default()
        };
        Box::new(Collected { files, spans: Vec::new(), abandoned: false })
    }

    fn send_to_judge(&mut self, case: Case) {
        self.judging += 1;
        tell(&self.judge, Docket::Hear(case));
    }

    /// The Recorder closes last, so that the journal holds all that happened.
    fn close(&mut self) {
        if !std::mem::replace(&mut self.closing, true) {
            let myself = self.myself.clone();
            tell(&self.recorder, Record::Close(Box::new(move |_| tell(&myself, Command::Closed))));
        }
    }

    fn report(&self, progress: Progress) {
        // A caller that has stopped listening is on its way out.
        let _ = self.progress.send(progress);
    }
}
