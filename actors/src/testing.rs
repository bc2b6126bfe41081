//! What the actors' tests share: a workspace in a temporary folder, and an agent and a model that are only functions.
//!
//! The tests run on paused time, so every moment that they assert is exact.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use ractor::{ActorRef, Message};
use rook_core::grade::judge::{Completion, Prompt};
use rook_core::observe::evidence::Answer;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::{Reply, ReplyKind, Step};
use rook_core::run::halt::HaltLevel;
use rook_core::run::record::{AttemptId, PlanEntry, RunHeader, RunState};
use rook_core::run::resume::Work;
use rook_core::secret::Masker;
use rook_core::spec::profile::{Profile, ProfileFile};
use rook_core::spec::scenario::{Scenario, ScenarioFile};
use rook_core::template::{Bindings, Scope};
use rook_io::agent::transport::{Exchange, Transport};
use rook_io::model::{Backend, Model};
use rook_io::store::planner::Plan;
use rook_io::store::run::{Journal, RunStore};
use rook_io::workspace::home::Home;
use rook_io::workspace::{Agent, Workspace};
use rook_io::{Attempt, Deadline, Target, lock};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep};

use crate::engine::EngineBuilder;
use crate::handler::{self, SyncHandler};
use crate::progress::{Finished, Progress};

const WANTS_OK: &str = "goal: hi\nacceptance_criteria: [{check: equals, params: {value: ok}}]";

/// A request as the fake agent saw it.
pub(crate) struct Seen {
    /// From 0, in the order of arrival.
    pub(crate) number: usize,
    /// Seconds since the fixture was made.
    pub(crate) at: f64,
    pub(crate) scenario: String,
    pub(crate) step: Step,
}

/// How long the agent takes over a request, and what it then gives.
type Behaviour = Box<dyn Fn(&Seen) -> (Duration, Result<ReplyKind, Failure>) + Send>;

/// A plan, a target and a fake agent, ready to be run.
pub(crate) struct Fixture {
    target: Arc<Target>,
    plan: Plan,
    agent: Arc<FakeAgent>,
    folder: tempfile::TempDir,
}

struct FakeAgent {
    began: Instant,
    behaviour: Mutex<Behaviour>,
    request_times: Mutex<Vec<f64>>,
}

struct FakeTransport(Arc<FakeAgent>);

/// All that an engine reported.
#[derive(Default)]
pub(crate) struct Reported {
    /// In the order of the scenarios.
    pub(crate) finished: Vec<Finished>,
    pub(crate) states: Vec<String>,
    pub(crate) halts: Vec<String>,
    pub(crate) abandoned: usize,
    pub(crate) ended_at: f64,
}

pub(crate) fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub(crate) fn answer(text: &str) -> Result<ReplyKind, Failure> {
    Ok(ReplyKind::Answered(Answer { text: text.into(), ..Answer::default() }))
}

fn scenario(n: usize, yaml: &str) -> Scenario {
    let file = ScenarioFile::parse("s.yaml", yaml).unwrap().file;
    Scenario::compile(format!("S{n}").try_into().unwrap(), file, &mut Scope::new(&|_| None)).unwrap()
}

impl Fixture {
    /// The scenarios `S0` and on, which pass on the reply `ok`. `profile` is YAML that follows `invoke`.
    pub(crate) fn new(profile: &str, scenarios: usize) -> Self {
        Self::of(profile, &vec![WANTS_OK; scenarios])
    }

    pub(crate) fn of(profile: &str, scenarios: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().join("home")).unwrap();
        let workspace = Workspace::with_home(folder.path(), home, &Default::default()).unwrap();
        let agent = Agent::new(&workspace, &workspace.create_project("p").unwrap(), "a");
        let text = ["invoke: {url: 'http://127.0.0.1:1', body: {m: '{{goal}}', s: '{{session}}'}}", profile].join("\n");
        let profile = Profile::compile("p", &ProfileFile::parse("p.yaml", &text).unwrap().0, &|_| None).unwrap();
        let plan = Plan::of(scenarios.iter().enumerate().map(|(n, yaml)| scenario(n, yaml)), &profile).unwrap();
        let target = Arc::new(Target::new(&agent, profile, &plan.needs).unwrap());
        let behaviour: Behaviour = Box::new(|_| (Duration::ZERO, answer("ok")));
        let agent =
            FakeAgent { began: Instant::now(), behaviour: Mutex::new(behaviour), request_times: Mutex::default() };
        Self { target, plan, agent: Arc::new(agent), folder }
    }

    pub(crate) fn replying(
        self,
        behaviour: impl Fn(&Seen) -> (Duration, Result<ReplyKind, Failure>) + Send + 'static,
    ) -> Self {
        *lock(&self.agent.behaviour) = Box::new(behaviour);
        self
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.target.root().to_owned()
    }

    pub(crate) fn now(&self) -> f64 {
        self.agent.now()
    }

    pub(crate) fn request_times(&self) -> Vec<f64> {
        lock(&self.agent.request_times).clone()
    }

    pub(crate) fn attempt(&self, slot: usize) -> Arc<Attempt> {
        let bindings = Bindings { slot, attempt: 1, ..Bindings::default() };
        let entry = &self.plan.entries[0];
        Arc::new(Attempt::new(
            &self.target,
            Arc::new(self.store()),
            self.store().place(Default::default(), entry, 1),
            scenario(0, WANTS_OK).into(),
            bindings,
            true,
            Arc::default(),
        ))
    }

    pub(crate) fn engine(&self, slots: usize) -> EngineBuilder {
        let Plan { entries, snapshots, .. } = &self.plan;
        let workspace = &self.target.agent.workspace;
        self.calling(
            EngineBuilder::unrecorded(workspace, "r", entries.clone(), snapshots.clone(), Arc::default()),
            slots,
        )
    }

    /// An engine that writes to [`Fixture::store`].
    pub(crate) fn recorded(&self, slots: usize) -> EngineBuilder {
        let mut header = RunHeader::default();
        let store = RunStore::claim(self.folder.path(), Some(&self.store().dir), &mut header).unwrap();
        let mut entries = self.plan.entries.clone();
        let frozen = self.target.agent.frozen_files("").unwrap();
        let snapshot = |entry: &PlanEntry| self.plan.snapshots.line(entry);
        store.freeze(&header, &frozen, &mut entries, &[], &Masker::default(), &snapshot).unwrap();
        let journal = Journal::open(&store, None).unwrap();
        let workspace = &self.target.agent.workspace;
        self.calling(EngineBuilder::recorded(workspace, &store, journal, &header, entries, Arc::default()), slots)
    }

    fn calling(&self, builder: rook_core::Result<EngineBuilder>, slots: usize) -> EngineBuilder {
        let transport = Box::new(FakeTransport(self.agent.clone()));
        builder
            .unwrap()
            .target_through(transport, self.target.clone(), None)
            .slots(slots)
            .report_states(true)
            .give_evidence()
    }

    pub(crate) fn store(&self) -> RunStore {
        RunStore { dir: self.folder.path().join("run").into() }
    }

    pub(crate) fn state(&self) -> RunState {
        self.store().state().unwrap()
    }

    pub(crate) async fn run(&self, slots: usize) -> Reported {
        self.run_engine(self.engine(slots)).await
    }

    pub(crate) async fn run_engine(&self, builder: EngineBuilder) -> Reported {
        self.drive(builder, None).await
    }

    pub(crate) async fn run_and_halt(&self, builder: EngineBuilder, after: Duration, level: HaltLevel) -> Reported {
        self.drive(builder, Some((after, level))).await
    }

    async fn drive(&self, builder: EngineBuilder, halt: Option<(Duration, HaltLevel)>) -> Reported {
        // Paused time jumps ahead whenever the runtime is idle, as it is while the Recorder's threads write. It stands
        // still while a blocking task runs, so one is kept for as long as any attempt is on its way to the disk.
        let mut on_the_way = if self.store().has_journal() { self.plan.entries.len() } else { 0 };
        let (clock_stopper, stopped) = std::sync::mpsc::channel::<()>();
        let mut clock_stopper = (on_the_way > 0).then_some(clock_stopper);
        tokio::task::spawn_blocking(move || stopped.recv());

        let mut engine = builder.start().await.unwrap();
        let attempt_ids =
            (0..self.plan.entries.len()).map(|scenario| Work::Converse(AttemptId { scenario, attempt: 1 }, None));
        engine.submit(attempt_ids.collect());
        engine.close();
        if let Some((after, level)) = halt {
            sleep(after).await;
            engine.halt(level.because("asked"));
        }
        let mut reported = Reported::default();
        loop {
            match engine.next().await {
                Progress::StateChanged { state, .. } => reported.states.push(state.to_string()),
                Progress::Released(_) => {
                    on_the_way = on_the_way.saturating_sub(1);
                    clock_stopper.take_if(|_| on_the_way == 0);
                }
                Progress::Finished(finished) => reported.finished.push(*finished),
                Progress::Abandoned(_) => reported.abandoned += 1,
                Progress::Halted(halt) => reported.halts.push(halt.reason),
                Progress::Ended => break,
                Progress::Started(_) | Progress::Polling(..) | Progress::Notice(_) | Progress::Concurrency(_) => {}
            }
        }
        reported.finished.sort_by_key(|finished| finished.attempt_id.scenario);
        Reported { ended_at: self.now(), ..reported }
    }
}

impl Reported {
    pub(crate) fn errors(&self) -> Vec<Option<FailureKind>> {
        self.finished.iter().map(|finished| finished.outcome.error_kind).collect()
    }

    pub(crate) fn latencies_ms(&self) -> Vec<u64> {
        self.finished.iter().map(|finished| finished.verdict.latency_ms).collect()
    }
}

impl FakeAgent {
    fn now(&self) -> f64 {
        self.began.elapsed().as_millis() as f64 / 1000.0
    }
}

impl Transport for FakeTransport {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(exchange.deadline.run(async {
            let agent = &self.0;
            let number = lock(&agent.request_times).len();
            lock(&agent.request_times).push(agent.now());
            let seen =
                Seen { number, at: agent.now(), scenario: exchange.bindings.scenario_id.clone(), step: exchange.step };
            let (took, kind) = lock(&agent.behaviour)(&seen);
            if !took.is_zero() {
                sleep(took).await;
            }
            Ok(Reply { conversation: exchange.conversation.clone(), kind: kind? })
        }))
    }
}

/// The calls that a fake model has had.
#[derive(Default)]
pub(crate) struct ModelCalls {
    all: AtomicUsize,
    open: AtomicUsize,
    peak: AtomicUsize,
}

impl ModelCalls {
    /// The most that were in flight at once.
    pub(crate) fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

struct FakeModel {
    takes: Duration,
    reply: fn(usize) -> Result<&'static str, Failure>,
    calls: Arc<ModelCalls>,
}

/// A model that takes so long over each call, and answers by the call's number from 0.
pub(crate) fn fake_model(
    takes: Duration,
    reply: fn(usize) -> Result<&'static str, Failure>,
) -> (Model, Arc<ModelCalls>) {
    let calls = Arc::<ModelCalls>::default();
    let backend = FakeModel { takes, reply, calls: calls.clone() };
    (Model::new("fake".into(), backend, seconds(120.0), Arc::default()), calls)
}

impl Backend for FakeModel {
    fn ask<'a>(&'a self, _: &'a Prompt, deadline: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(deadline.run(async {
            let number = self.calls.all.fetch_add(1, SeqCst);
            self.calls.peak.fetch_max(self.calls.open.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(self.takes).await;
            self.calls.open.fetch_sub(1, SeqCst);
            Ok(Completion { text: (self.reply)(number)?.into(), ..Completion::default() })
        }))
    }
}

/// Stands in for an actor, and keeps what it is sent.
pub(crate) struct Inbox<M> {
    pub(crate) actor: ActorRef<M>,
    received: UnboundedReceiver<M>,
}

struct Forwarder<M>(UnboundedSender<M>);

impl<M: Message> SyncHandler for Forwarder<M> {
    type Message = M;

    fn handle(&mut self, message: M, _: &ActorRef<M>) {
        let _ = self.0.send(message);
    }
}

impl<M: Message> Inbox<M> {
    pub(crate) async fn new() -> Self {
        let (sender, received) = mpsc::unbounded_channel();
        Self { actor: spawn_alone(Forwarder(sender)).await, received }
    }

    pub(crate) async fn next(&mut self) -> M {
        self.received.recv().await.unwrap()
    }
}

/// Spawns a handler with no Supervisor.
pub(crate) async fn spawn_alone<H: SyncHandler>(handler: H) -> ActorRef<H::Message> {
    ractor::Actor::spawn(None, handler::ActorAdapter::default(), handler).await.unwrap().0
}
