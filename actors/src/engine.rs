//! The engine as its callers see it: work goes in, and progress comes out.

use rook_io::workspace::recordings::Recordings;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ractor::Actor;
use rook_core::observe::evidence::EarlierTries;
use rook_core::run::halt::Halt;
use rook_core::run::machine::admission::AdmissionLimits;
use rook_core::run::machine::conversation::State;
use rook_core::run::record::{AttemptId, Folders, PlanEntry, RunHeader};
use rook_core::run::resume::Work;
use rook_core::secret::Masker;
use rook_core::{Context, Result};
use rook_io::Target;
use rook_io::agent::transport::{self, Transport};
use rook_io::model::{Model, Panel};
use rook_io::scripts::Scripts;
use rook_io::store::run::{BusySlot, Journal, RunStore, Snapshots};
use rook_io::workspace::Workspace;
use tempfile::TempDir;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::context::{AgentClient, RunContext};
use crate::messages::{SupervisorMessage, tell};
use crate::progress::Progress;
use crate::slots::SlotBoard;
use crate::slow_checks::SlowChecks;
use crate::supervisor::Supervisor;

/// A compiled scenario can weigh a megabyte, so only so many are kept.
const MOST_COMPILED: usize = 256;

/// A running engine. [`EngineBuilder`] starts one.
pub struct Engine {
    pub(crate) send: Box<dyn Fn(SupervisorMessage) + Send + Sync>,
    pub(crate) progress: UnboundedReceiver<Progress>,
    pub(crate) run: Arc<RunContext>,
    /// Holds the artifacts of a run that is not recorded.
    pub(crate) _scratch: Option<TempDir>,
}

/// The one way to start an engine. It begins with one slot, no agent to call and no judge.
pub struct EngineBuilder {
    run: RunContext,
    sender: UnboundedSender<Progress>,
    progress: UnboundedReceiver<Progress>,
    journal: Option<Journal>,
    scratch: Option<TempDir>,
}

impl EngineBuilder {
    /// An engine that records to `store`, whose plan is `header` and `entries`.
    pub fn recorded(
        workspace: &Workspace,
        store: &RunStore,
        journal: Journal,
        header: &RunHeader,
        entries: Vec<PlanEntry>,
        masker: Arc<Masker>,
    ) -> Result<Self> {
        let mut builder = Self::new(workspace, store.clone(), &header.id, entries, store.snapshots()?, masker);
        builder.run.lost_secrets = header.lost_secrets(&builder.run.masker);
        if !builder.run.lost_secrets.is_empty() {
            builder = builder.tag_secrets();
        }
        builder.run.folders = header.folders;
        builder.journal = Some(journal);
        Ok(builder)
    }

    /// An engine that keeps nothing.
    pub fn unrecorded(
        workspace: &Workspace,
        run_id: &str,
        entries: Vec<PlanEntry>,
        snapshots: Snapshots,
        masker: Arc<Masker>,
    ) -> Result<Self> {
        let scratch =
            tempfile::Builder::new().prefix("rook-").tempdir().context(|| "cannot make a temporary folder")?;
        let store = RunStore { dir: scratch.path().into() };
        let builder = Self::new(workspace, store, run_id, entries, snapshots, masker);
        Ok(Self { scratch: Some(scratch), ..builder })
    }

    /// Asks for each attempt's evidence with its verdict.
    pub fn give_evidence(mut self) -> Self {
        self.run.gives_evidence = true;
        self
    }

    /// Asks for [`Progress::Polling`].
    #[cfg(feature = "fleet")]
    pub(crate) fn report_jobs(mut self) -> Self {
        self.run.reports_jobs = true;
        self
    }

    /// Records in the temporary folder after all, as a worker does until it has uploaded each attempt.
    pub fn with_journal(mut self, open: impl FnOnce(&RunStore) -> Result<Journal>) -> Result<Self> {
        let dir = &self.run.store.dir;
        let store = RunStore::claim(dir, Some(dir), &mut RunHeader::default())?;
        self.journal = Some(open(&store)?);
        Ok(self)
    }

    fn new(
        workspace: &Workspace,
        store: RunStore,
        run_id: &str,
        entries: Vec<PlanEntry>,
        snapshots: Snapshots,
        masker: Arc<Masker>,
    ) -> Self {
        let (sender, progress) = mpsc::unbounded_channel();
        let cancel = CancellationToken::new();
        let run = RunContext {
            workspace: workspace.clone(),
            store: Arc::new(store),
            slow_checks: SlowChecks::new(&workspace.limits),
            scripts: Scripts::new(&workspace.limits),
            folders: Folders::All,
            is_recorded: false,
            run_id: run_id.to_owned(),
            compiled: vec![OnceLock::new(); entries.len().min(MOST_COMPILED)],
            entries: Arc::new(entries),
            snapshots,
            masker,
            lost_secrets: Vec::new(),
            secret_tags: BTreeMap::new(),
            agent: None,
            user: None,
            judge: None,
            recordings: None,
            judge_concurrency: 1,
            limits: AdmissionLimits { slots: 1, ..AdmissionLimits::default() },
            slots: SlotBoard::new(),
            reports_states: false,
            reports_jobs: false,
            gives_evidence: false,
            progress: sender.downgrade(),
            started: Instant::now(),
            earlier_time: Duration::ZERO,
            earlier_tries: HashMap::new(),
            hold: cancel.child_token(),
            cancel,
        };
        Self { run, sender, progress, journal: None, scratch: None }
    }

    /// The agent to call. A `rate` stands in place of its profile's.
    pub fn target(self, target: Arc<Target>, rate: Option<f64>) -> Self {
        let transport = transport::for_target(&target);
        self.target_through(transport, target, rate)
    }

    pub(crate) fn target_through(
        mut self,
        transport: Box<dyn Transport>,
        target: Arc<Target>,
        rate: Option<f64>,
    ) -> Self {
        let rate = rate.or(target.profile.rate);
        self.run.agent = Some(Arc::new(AgentClient { target, transport, rate }));
        self
    }

    pub fn simulated_user(mut self, model: Option<Model>) -> Self {
        self.run.user = model;
        self
    }

    pub fn judge(mut self, panel: Option<Panel>, concurrency: usize) -> Self {
        self.run.judge = panel;
        self.run.judge_concurrency = concurrency;
        self
    }

    pub fn recordings(mut self, recordings: Option<Arc<Recordings>>) -> Self {
        self.run.recordings = recordings;
        self
    }

    pub fn limits(mut self, limits: AdmissionLimits) -> Self {
        self.run.limits = limits;
        self
    }

    /// So many slots, and no limit on failures or errors.
    pub fn slots(self, slots: usize) -> Self {
        self.limits(AdmissionLimits { slots, ..AdmissionLimits::default() })
    }

    /// How long earlier processes worked on this run, so that its timeline goes on from there, and what the tries that
    /// they gave up had said.
    pub fn resumed(mut self, earlier_time: Duration, earlier_tries: HashMap<AttemptId, EarlierTries>) -> Self {
        self.run.earlier_time = earlier_time;
        self.run.earlier_tries = earlier_tries;
        self
    }

    /// For a process whose variables may have other values than the run began with. One salt serves all attempts,
    /// since many tags of a value would together confirm a guess.
    pub fn tag_secrets(mut self) -> Self {
        self.run.secret_tags = self.run.masker.tags(&self.run.run_id);
        self
    }

    /// Whether to report [`Progress::StateChanged`], which more than doubles the events.
    pub fn report_states(mut self, wanted: bool) -> Self {
        self.run.reports_states = wanted;
        self
    }

    pub fn entries(&self) -> &[PlanEntry] {
        &self.run.entries
    }

    pub async fn start(mut self) -> Result<Engine> {
        self.run.started = Instant::now();
        self.run.is_recorded = self.journal.is_some();
        let run = Arc::new(self.run);
        let spawned = Actor::spawn(None, Supervisor, (run.clone(), self.journal, self.sender)).await;
        let (supervisor, _) = spawned.context(|| "cannot start the engine")?;
        let send = Box::new(move |message| tell(&supervisor, message));
        Ok(Engine { send, progress: self.progress, run, _scratch: self.scratch })
    }
}

impl Engine {
    pub fn busy_slots(&self) -> Vec<BusySlot> {
        let described = |(slot, attempt_id, state): (usize, AttemptId, State)| BusySlot {
            slot,
            scenario_id: self.run.entries[attempt_id.scenario].scenario_id.to_string(),
            state: state.to_string(),
        };
        self.run.slots.busy().map(described).collect()
    }

    /// The plan that an attempt's `scenario` is an index into.
    pub fn entries(&self) -> Arc<Vec<PlanEntry>> {
        self.run.entries.clone()
    }

    pub fn submit(&self, work: Vec<Work>) {
        (self.send)(SupervisorMessage::Submit(work));
    }

    /// Says that no more work will come. Short of a kill, the engine ends only after this.
    pub fn close(&self) {
        (self.send)(SupervisorMessage::Close);
    }

    pub fn halt(&self, halt: Halt) {
        (self.send)(SupervisorMessage::Halt(halt));
    }

    /// Whether all progress so far has been taken.
    pub fn is_quiet(&self) -> bool {
        self.progress.is_empty()
    }

    pub async fn next(&mut self) -> Progress {
        self.progress.recv().await.unwrap_or(Progress::Ended)
    }
}
