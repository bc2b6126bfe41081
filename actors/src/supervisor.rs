//! The Supervisor: drives admission, spawns the other actors, and owns halts and the failures of its children.

use ractor::ActorId;
use rook_core::observe::gateway::TextKeys;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use rook_core::grade::verdict::{Status, Verdict};
use rook_core::observe::evidence::Evidence;
use rook_core::run::halt::{Halt, HaltLevel};
use rook_core::run::machine::admission::{Admission, Effect, Event};
use rook_core::run::record::{AttemptId, Checkpoint, JournalEvent, Outcome, Phase, Span};
use rook_core::run::resume::{JudgeRequest, Work};
use rook_io::agent::lifecycle;
use rook_io::agent::transport::RunLocation;
use rook_io::lock;
use rook_io::store::run::{AttemptRecord, Journal};
use tokio::sync::mpsc::UnboundedSender;

use crate::collect::BASE_WEIGHT;
use crate::context::{AgentClient, RunContext};
use crate::endpoint::Endpoint;
use crate::handler::{self, crash, spawn_task};
use crate::invoker::Invoker;
use crate::judge::Judge;
use crate::messages::{
    Admitted, AfterWrite, Collected, JudgeMessage, ReadyRecord, RecorderMessage, ScenarioMessage, SupervisorMessage,
    WorkerResult, WriteFailed, tell,
};
use crate::observer::FilesystemObserver;
use crate::poller::Poller;
use crate::progress::{Finished, Progress};
use crate::recorder::{OnDiskError, Recorder};
use crate::reset::{Reset, RunReset};
use crate::scenario::Scenario;
use crate::scenario_context::ScenarioContext;

/// So many attempts get going before more are started. Requests that left together would wait for each other here, and
/// that would count as the agent's latency.
const STARTS_AT_ONCE: usize = 8;

const KEPT_APART: &str = "note: attempts that begin with the same message run one after another, so that the gateway can \
    tell their requests apart; send the agent {{model_url}} to run them together";
const RUNS_ALONE: &str = "note: a scenario whose first message is short or common runs alone, since the gateway could not \
    tell its requests from others; `rook run --dry-run` lists them";

/// The actor itself, which ractor keeps apart from its state.
pub(crate) struct Supervisor;

/// The admission machine, and the children that carry out what it decides.
pub(crate) struct State {
    run: Arc<RunContext>,
    myself: ActorRef<SupervisorMessage>,
    recorder: ActorRef<RecorderMessage>,
    judge: ActorRef<JudgeMessage>,
    /// `None` in a run that calls no agent.
    context: Option<Arc<ScenarioContext>>,
    admission: Admission,
    /// By slot.
    running: HashMap<usize, (AttemptId, ActorRef<ScenarioMessage>)>,
    /// Those that wait for their spans, with the slots that they had.
    vacated: HashMap<AttemptId, (usize, ActorRef<ScenarioMessage>)>,
    /// Those that wait for another attempt.
    idle: Vec<ActorRef<ScenarioMessage>>,
    crashed: Vec<ActorId>,
    /// Of the resumed attempts that wait for a slot.
    checkpoints: HashMap<AttemptId, Box<Checkpoint>>,
    /// Work that was submitted before the transport was ready; `None` once it is.
    deferred: Option<Vec<SupervisorMessage>>,
    /// How many attempts are with the Judge.
    judging: usize,
    /// When the last attempt that shared the pool began. An exclusive one has waited since then.
    last_shared_start: Option<Duration>,
    /// What admission has decided, and is yet to be done.
    effects: VecDeque<Effect>,
    has_told_of_waiting: bool,
    is_closing: bool,
    /// Keeps the channel open for as long as the Supervisor lives.
    _progress: UnboundedSender<Progress>,
}

impl Actor for Supervisor {
    type Msg = SupervisorMessage;
    type State = State;
    type Arguments = (Arc<RunContext>, Option<Journal>, UnboundedSender<Progress>);

    async fn pre_start(
        &self,
        myself: ActorRef<SupervisorMessage>,
        (run, journal, progress): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let recorder = Recorder::start(&run, journal, halt_on_disk_error(myself.clone()));
        let recorder = handler::spawn(recorder, myself.get_cell()).await?;
        tell(&recorder, RecorderMessage::event(None, JournalEvent::Start));
        let judge = Judge::new(run.clone(), recorder.clone(), myself.clone());
        let judge = handler::spawn(judge, myself.get_cell()).await?;
        let context = match &run.agent {
            Some(agent) => Some(Arc::new(spawn_helpers(&run, agent, &myself, &recorder).await?)),
            None => None,
        };
        halt_if_the_server_dies(&run, myself.clone());
        begin_run(run.clone(), myself.clone());
        Ok(State {
            admission: Admission::new(run.limits),
            running: HashMap::new(),
            vacated: HashMap::new(),
            idle: Vec::new(),
            crashed: Vec::new(),
            checkpoints: HashMap::new(),
            deferred: Some(Vec::new()),
            judging: 0,
            last_shared_start: None,
            has_told_of_waiting: false,
            is_closing: false,
            _progress: progress,
            run,
            myself,
            recorder,
            judge,
            context,
            effects: VecDeque::new(),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<SupervisorMessage>,
        message: SupervisorMessage,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.receive(message);
        while let Some(effect) = state.effects.pop_front() {
            if state.effects.len() % STARTS_AT_ONCE == STARTS_AT_ONCE - 1 {
                tokio::task::yield_now().await;
            }
            match effect {
                Effect::Start { attempt_id, slot, alone } => state.start(attempt_id, slot, alone).await?,
                Effect::Halt(halt) => state.halt(halt),
            }
        }
        if !state.has_told_of_waiting && state.admission.is_keeping_attempts_apart() {
            state.has_told_of_waiting = true;
            state.run.report(Progress::Notice(KEPT_APART.into()));
        }
        if state.deferred.is_none() && state.admission.is_finished() && state.judging == 0 {
            state.close();
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<SupervisorMessage>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        // A child's exit event can overtake its last message, so a clean exit tells us nothing.
        let SupervisionEvent::ActorFailed(child, cause) = event else { return Ok(()) };
        tracing::error!(%cause, "an actor crashed");
        state.crashed.push(child.get_id());
        let running = state.running.iter().map(|(slot, (attempt_id, actor))| (*slot, *attempt_id, actor));
        let vacated = state.vacated.iter().map(|(attempt_id, (slot, actor))| (*slot, *attempt_id, actor));
        let message = match running.chain(vacated).find(|(.., actor)| actor.get_id() == child.get_id()) {
            Some((slot, attempt_id, _)) => {
                SupervisorMessage::Collected { slot, collected: state.crashed(attempt_id, slot, &cause) }
            }
            // The other actors' work is in tasks that survive a panic. If one itself dies, its mailbox is lost with it.
            None => SupervisorMessage::Halt(HaltLevel::Kill.because(format!("rook itself failed: {cause}"))),
        };
        tell(&myself, message);
        Ok(())
    }
}

fn halt_on_disk_error(supervisor: ActorRef<SupervisorMessage>) -> OnDiskError {
    Arc::new(move |error| {
        let halt = HaltLevel::Cancel.because(format!("the run cannot be written to disk: {error}"));
        tell(&supervisor, SupervisorMessage::Halt(halt));
    })
}

fn halt_if_the_server_dies(run: &RunContext, supervisor: ActorRef<SupervisorMessage>) {
    let Some(server) = run.agent.as_ref().and_then(|agent| agent.target.server()) else { return };
    spawn_task(server.death(), move |death| {
        if let Ok(Some(death)) = death {
            tell(&supervisor, SupervisorMessage::Halt(HaltLevel::Hold.because(death)));
        }
    });
}

/// Spawns the actors that only a run with an agent to call needs.
async fn spawn_helpers(
    run: &Arc<RunContext>,
    agent: &Arc<AgentClient>,
    supervisor: &ActorRef<SupervisorMessage>,
    recorder: &ActorRef<RecorderMessage>,
) -> Result<ScenarioContext, SpawnErr> {
    let profile = &agent.target.profile;
    let endpoint = Arc::new(Endpoint::new(run.clone(), agent.clone(), recorder.clone()));
    let poller = Poller::new(endpoint.clone(), run.hold.clone());
    let reset_scope = profile.reset.as_ref().map(|reset| reset.scope).unwrap_or_default();
    let reset = Reset::new(reset_scope, run_reset(run, agent));
    let mut observer = None;
    if !profile.observe.folders.is_empty() {
        observer = Some(handler::spawn(FilesystemObserver::new(agent.target.clone()), supervisor.get_cell()).await?);
    }
    Ok(ScenarioContext {
        invoker: handler::spawn(Invoker { endpoint }, supervisor.get_cell()).await?,
        poller: handler::spawn(poller, supervisor.get_cell()).await?,
        reset: handler::spawn(reset, supervisor.get_cell()).await?,
        observer,
        run: run.clone(),
        agent: agent.clone(),
        supervisor: supervisor.clone(),
        recorder: recorder.clone(),
        ids_in_use: Mutex::default(),
    })
}

fn run_reset(run: &RunContext, agent: &AgentClient) -> RunReset {
    let target = agent.target.clone();
    let cancel = run.cancel.clone();
    Box::new(move |attempt| {
        let target = target.clone();
        let cancel = cancel.clone();
        Box::pin(async move { lifecycle::reset(&target, &attempt, &cancel).await })
    })
}

/// Runs what the transport does once a run, such as a `prepare` hook. If that fails, no attempt starts.
fn begin_run(run: Arc<RunContext>, supervisor: ActorRef<SupervisorMessage>) {
    let beginning = async move {
        let Some(agent) = &run.agent else { return Ok(()) };
        agent.transport.begin_run(RunLocation { id: &run.run_id, store: &run.store }, &run.cancel).await
    };
    spawn_task(beginning, move |result| {
        if let Err(failure) = result.flatten() {
            tell(&supervisor, SupervisorMessage::Halt(HaltLevel::Drain.because(failure.message)));
        }
        tell(&supervisor, SupervisorMessage::TransportReady);
    });
}

impl State {
    fn receive(&mut self, message: SupervisorMessage) {
        if let (SupervisorMessage::Submit(_) | SupervisorMessage::Close, Some(deferred)) =
            (&message, &mut self.deferred)
        {
            return deferred.push(message);
        }
        match message {
            SupervisorMessage::TransportReady => {
                for message in self.deferred.take().unwrap_or_default() {
                    self.receive(message);
                }
            }
            SupervisorMessage::Submit(work) => work.into_iter().for_each(|work| self.accept(work)),
            SupervisorMessage::Close => self.admit(Event::Closed),
            SupervisorMessage::Halt(halt) => self.admit(Event::Halt(halt)),
            SupervisorMessage::Vacated { slot, bytes } => self.vacate(slot, bytes),
            SupervisorMessage::Load(event) => self.admit(event),
            SupervisorMessage::Collected { slot, collected } => self.release(slot, *collected),
            SupervisorMessage::Written { bytes, next } => self.go_on(bytes, next),
            SupervisorMessage::Judged(attempt_id, finished) => {
                self.judging -= 1;
                if let Some(finished) = &finished {
                    self.count_failure(finished);
                }
                self.run.report(finished.map_or(Progress::Abandoned(attempt_id), Progress::Finished));
            }
            SupervisorMessage::WorkerEvent(attempt_id, event) => {
                let event = *event;
                tell(&self.recorder, RecorderMessage::event(Some(attempt_id), event));
            }
            SupervisorMessage::WorkerResult(result) => self.import(*result),
            SupervisorMessage::RecorderClosed => {
                self.run.report(Progress::Ended);
                self.myself.stop(None);
            }
        }
    }

    fn admit(&mut self, event: Event) {
        self.effects.extend(self.admission.step(event));
    }

    fn accept(&mut self, work: Work) {
        match work {
            Work::Converse(attempt_id, checkpoint) => {
                if let Some(checkpoint) = checkpoint {
                    self.checkpoints.insert(attempt_id, checkpoint);
                }
                self.note_texts(attempt_id);
                self.admit(Event::Queued { attempt_id, exclusive: self.run.entry(attempt_id).exclusive });
            }
            Work::Judge(request) => self.send_to_judge(*request),
        }
    }

    /// Tells admission what an attempt will send, where that is all that the gateway can know it by.
    fn note_texts(&mut self, attempt_id: AttemptId) {
        let gateway = self.run.agent.as_ref().and_then(|agent| agent.target.profile.gateway.as_ref());
        if self.run.limits.slots == 1 || gateway.is_none_or(|gateway| !gateway.keeps_attempts_apart) {
            return;
        }
        // One that cannot be read fails when it is opened.
        match self.run.scenario(attempt_id).map(|scenario| TextKeys::of(&scenario)) {
            Ok(Some(keys)) => self.admit(Event::Sends(attempt_id, keys)),
            Ok(None) => self.run.report(Progress::Notice(RUNS_ALONE.into())),
            Err(_) => {}
        }
    }

    async fn start(&mut self, attempt_id: AttemptId, slot: usize, alone: bool) -> Result<(), ActorProcessingErr> {
        let now = self.run.now();
        let mut spans = Vec::new();
        if let Some(since) = self.last_shared_start.filter(|_| self.run.entry(attempt_id).exclusive) {
            Span::extend(&mut spans, Phase::Lease, since, now);
        }
        self.last_shared_start = (!alone).then_some(now);
        self.run.report(Progress::Started(attempt_id));
        let admitted = Admitted { attempt_id, slot, alone, checkpoint: self.checkpoints.remove(&attempt_id), spans };
        let actor = match self.idle.pop() {
            Some(actor) => actor,
            None => {
                let context = self.context.clone().ok_or("there is no target to call")?;
                Actor::spawn_linked(None, Scenario, context, self.myself.get_cell()).await?.0
            }
        };
        tell(&actor, ScenarioMessage::Start(Box::new(admitted)));
        self.running.insert(slot, (attempt_id, actor));
        Ok(())
    }

    fn halt(&mut self, halt: Halt) {
        tracing::info!(level = ?halt.level, reason = %halt.reason, "halting");
        tell(&self.recorder, RecorderMessage::event(None, JournalEvent::Halt { halt: halt.clone() }));
        if halt.level >= HaltLevel::Cancel {
            for (_, actor) in self.running.values() {
                tell(actor, ScenarioMessage::Cancel);
            }
            self.run.cancel.cancel();
        }
        if halt.level >= HaltLevel::Hold {
            self.run.hold.cancel();
        }
        if halt.level == HaltLevel::Kill {
            self.close();
        }
        self.run.report(Progress::Halted(halt));
    }

    fn vacate(&mut self, slot: usize, bytes: usize) {
        let Some((attempt_id, actor)) = self.running.remove(&slot) else { return };
        self.vacated.insert(attempt_id, (slot, actor));
        self.run.slots.set(slot, None);
        self.run.report(Progress::Released(attempt_id));
        self.admit(Event::Vacated { slot, bytes });
    }

    /// Sends an attempt's record to the Recorder, and frees its slot without waiting for it.
    fn release(&mut self, slot: usize, Collected { record, bytes, errored, next }: Collected) {
        let (event, actor) = if let Some((_, actor)) = self.vacated.remove(&next.attempt_id()) {
            (Event::Traced { errored, bytes }, actor)
        } else {
            let Some((attempt_id, actor)) = self.running.remove(&slot) else { return };
            self.run.slots.set(slot, None);
            self.run.report(Progress::Released(attempt_id));
            (Event::Released { slot, errored, bytes }, actor)
        };
        if self.crashed.extract_if(.., |id| *id == actor.get_id()).count() == 0 {
            self.idle.push(actor);
        }
        if let AfterWrite::Finish(finished) = &next {
            self.count_failure(finished);
        }
        self.admit(event);
        match record {
            Some(record) => self.save(record, bytes, next),
            None => self.go_on(bytes, next),
        }
    }

    fn import(&mut self, WorkerResult { record, finished, needs_judge }: WorkerResult) {
        let attempt_id = finished.attempt_id;
        let errored = finished.outcome.error_kind.is_some();
        let next = if needs_judge {
            let Outcome { slot, spans, .. } = finished.outcome;
            AfterWrite::Judge(JudgeRequest { attempt_id, slot, spans, packed: None })
        } else {
            self.count_failure(&finished);
            AfterWrite::Finish(Box::new(finished))
        };
        self.admit(Event::Imported { errored, bytes: BASE_WEIGHT });
        self.save(self.run.ready(attempt_id, next.event(), record), BASE_WEIGHT, next);
    }

    fn count_failure(&mut self, finished: &Finished) {
        if finished.outcome.status == Status::Fail {
            self.admit(Event::Failed { scenario: finished.attempt_id.scenario });
        }
    }

    fn save(&self, record: ReadyRecord, bytes: usize, next: AfterWrite) {
        let myself = self.myself.clone();
        let on_written = Box::new(move |written| {
            let next = match (written, next) {
                (Ok(packed), AfterWrite::Judge(request)) => AfterWrite::Judge(JudgeRequest { packed, ..request }),
                (Ok(_), next) => next,
                (Err(WriteFailed), next) => AfterWrite::Abandon(next.attempt_id()),
            };
            tell(&myself, SupervisorMessage::Written { bytes, next });
        });
        tell(&self.recorder, RecorderMessage::Record(Box::new(record), on_written));
    }

    /// Follows an attempt whose record is on disk.
    fn go_on(&mut self, bytes: usize, next: AfterWrite) {
        match next {
            AfterWrite::Finish(finished) => self.run.report(Progress::Finished(finished)),
            AfterWrite::Judge(request) => self.send_to_judge(request),
            AfterWrite::Abandon(attempt_id) => self.run.report(Progress::Abandoned(attempt_id)),
        }
        self.admit(Event::Written { bytes });
    }

    /// The result of an attempt whose actor crashed. It is not replayed: its request may have been sent.
    fn crashed(&self, attempt_id: AttemptId, slot: usize, cause: &ActorProcessingErr) -> Box<Collected> {
        if let Some(context) = self.context.as_ref().filter(|_| !self.vacated.contains_key(&attempt_id)) {
            lock(&context.ids_in_use).release(slot);
        }
        let run = &self.run;
        let scenario_id = run.entry(attempt_id).scenario_id.to_string();
        let mut evidence = Evidence { scenario_id, attempt: attempt_id.attempt, ..Evidence::default() };
        evidence.fail(crash(cause));
        let verdict = Verdict::of_error(&run.run_id, &evidence);
        let record = AttemptRecord::builder(&run.masker).evidence(Some(&evidence)).verdict(Some(&verdict)).build();
        let outcome = Outcome { slot, ..Outcome::of(&verdict, Some(&evidence)) };
        let evidence = run.gives_evidence.then(|| Box::new(evidence));
        let next = AfterWrite::Finish(Box::new(Finished { attempt_id, outcome, verdict, at: run.now(), evidence }));
        let record = run.is_recorded.then(|| run.ready(attempt_id, next.event(), record));
        Box::new(Collected { record, bytes: BASE_WEIGHT, errored: Some(true), next })
    }

    fn send_to_judge(&mut self, request: JudgeRequest) {
        self.judging += 1;
        tell(&self.judge, JudgeMessage::Grade(request));
    }

    /// The Recorder closes last, so that the journal holds all that happened.
    fn close(&mut self) {
        if self.is_closing {
            return;
        }
        self.is_closing = true;
        if let Some(found) = self.admission.found_concurrency() {
            self.run.report(Progress::Concurrency(found));
        }
        let myself = self.myself.clone();
        let on_written = Box::new(move |_| tell(&myself, SupervisorMessage::RecorderClosed));
        tell(&self.recorder, RecorderMessage::Close(on_written));
    }
}

#[cfg(test)]
mod tests {
    use rook_core::run::halt::HaltLevel;
    use rook_core::run::machine::admission::AdmissionLimits;

    use crate::testing::{Fixture, answer, seconds};

    fn slow_agent(scenarios: usize, says: &'static str) -> Fixture {
        Fixture::new("", scenarios).replying(move |_| (seconds(10.0), answer(says)))
    }

    #[tokio::test(start_paused = true)]
    async fn a_slot_is_filled_as_soon_as_it_is_free_and_never_twice() {
        let fixture = slow_agent(5, "ok");
        assert_eq!(fixture.run(2).await.finished.len(), 5);
        assert_eq!(fixture.request_times(), [0.0, 0.0, 10.0, 10.0, 20.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_drain_lets_open_turns_finish_and_a_cancel_does_not() {
        for (level, finished, abandoned, ended_at) in [(HaltLevel::Drain, 2, 0, 10.0), (HaltLevel::Cancel, 0, 2, 1.0)] {
            let fixture = slow_agent(5, "ok");
            let run = fixture.run_and_halt(fixture.engine(2), seconds(1.0), level).await;
            assert_eq!((run.finished.len(), run.abandoned, run.ended_at), (finished, abandoned, ended_at));
            assert_eq!(fixture.request_times(), [0.0, 0.0]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn max_failures_halts_before_the_next_attempt_starts() {
        let fixture = slow_agent(5, "wrong");
        let limits = AdmissionLimits { slots: 1, max_failures: Some(2), ..AdmissionLimits::default() };
        let run = fixture.run_engine(fixture.engine(1).limits(limits)).await;
        assert_eq!(run.halts, ["--max-failures 2 was reached"]);
        assert_eq!(fixture.request_times().len(), 2);
    }
}
