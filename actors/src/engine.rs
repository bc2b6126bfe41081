//! The engine as its callers see it: work goes in, and progress comes out.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ractor::Actor;
use rook_core::evidence::Evidence;
use rook_core::machine::admission::{AdmissionLimits, Halt, Job};
use rook_core::machine::conversation::Checkpoint;
use rook_core::machine::grading::GradingContext;
use rook_core::record::{Outcome, PlanEntry, Span};
use rook_core::scenario::Scenario;
use rook_core::secret::Masker;
use rook_core::template::Scope;
use rook_core::verdict::Verdict;
use rook_core::{Context, Result};
use rook_io::Target;
use rook_io::model::Model;
use rook_io::run::{Journal, RunStore, Snapshots};
use rook_io::workspace::Workspace;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::supervisor::{Command, Supervisor};

pub struct Setup {
    pub workspace: Workspace,
    /// `None` where saved evidence is only graded.
    pub calling: Option<Calling>,
    pub run: RunStore,
    pub run_id: String,
    pub entries: Arc<Vec<PlanEntry>>,
    pub snapshots: Snapshots,
    pub masker: Arc<Masker>,
    /// The variables whose masks in saved evidence cannot be turned back.
    pub lost_secrets: Vec<String>,
    pub judge: Option<Arc<Model>>,
    pub judge_concurrency: usize,
    pub rules: AdmissionLimits,
    /// How long earlier processes worked on this run.
    pub elapsed: Duration,
}

pub struct Calling {
    pub target: Arc<Target>,
    pub rate: Option<f64>,
    /// Plays the user, under `--simulate-user`.
    pub user: Option<Arc<Model>>,
}

#[derive(Debug)]
pub enum Work {
    Converse(Job, Option<Box<Checkpoint>>),
    /// Grade evidence that is already saved.
    Judge {
        job: Job,
        slot: usize,
        spans: Vec<Span>,
    },
}

#[derive(Debug)]
pub enum Progress {
    Started(Job),
    /// The attempt has given up its slot.
    Released(Job),
    Finished(Box<Finished>),
    /// The attempt ended with no verdict, because of a halt.
    Abandoned(Job),
    Halted(Halt),
    /// Something that the user should know, which is about no one attempt.
    Notice(String),
    /// Everything is on disk. Nothing follows.
    Ended,
}

#[derive(Debug)]
pub struct Finished {
    pub job: Job,
    pub outcome: Outcome,
    pub verdict: Verdict,
    /// Given only when there is no journal, and so no files.
    pub evidence: Option<Evidence>,
}

pub struct Engine {
    pub(crate) command: Box<dyn Fn(Command) + Send + Sync>,
    pub(crate) progress: mpsc::UnboundedReceiver<Progress>,
}

impl Setup {
    /// One slot, with no target and no judge.
    pub fn new(
        workspace: &Workspace,
        run: RunStore,
        entries: Vec<PlanEntry>,
        snapshots: Snapshots,
        masker: Arc<Masker>,
    ) -> Self {
        Self {
            workspace: workspace.clone(),
            calling: None,
            run_id: rook_io::files::name(&run.dir),
            entries: entries.into(),
            lost_secrets: Vec::new(),
            judge: None,
            judge_concurrency: 1,
            rules: AdmissionLimits { slots: 1, ..AdmissionLimits::default() },
            elapsed: Duration::ZERO,
            run,
            snapshots,
            masker,
        }
    }
}

impl Engine {
    /// Without a `journal`, nothing is recorded.
    pub async fn start(setup: Setup, journal: Option<Journal>) -> Result<Self> {
        let (sender, progress) = mpsc::unbounded_channel();
        let cancel = CancellationToken::new();
        let shared = Shared {
            run_dir: setup.run.dir.as_path().into(),
            epoch: Instant::now(),
            hold: cancel.child_token(),
            cancel,
            setup,
        };
        let (supervisor, _) = Actor::spawn(None, Supervisor, (Arc::new(shared), journal, sender))
            .await
            .context(|| "cannot start the engine")?;
        Ok(Self { command: Box::new(move |command| crate::helper::tell(&supervisor, command)), progress })
    }

    pub fn submit(&self, work: Vec<Work>) {
        (self.command)(Command::Submit(work));
    }

    /// Says that no more work will come. Short of a kill, the engine ends only after this.
    pub fn close(&self) {
        (self.command)(Command::Close);
    }

    pub fn halt(&self, halt: Halt) {
        (self.command)(Command::Halt(halt));
    }

    /// Whether all progress so far has been taken.
    pub fn is_quiet(&self) -> bool {
        self.progress.is_empty()
    }

    pub async fn next(&mut self) -> Progress {
        self.progress.recv().await.unwrap_or(Progress::Ended)
    }
}

/// What every actor of one run can read.
pub(crate) struct Shared {
    pub(crate) setup: Setup,
    pub(crate) run_dir: Arc<Path>,
    epoch: Instant,
    /// Once cancelled, no request leaves.
    pub(crate) hold: CancellationToken,
    /// Once cancelled, requests in flight are dropped.
    pub(crate) cancel: CancellationToken,
}

impl Shared {
    /// The time on the run's own clock.
    pub(crate) fn now(&self) -> Duration {
        self.setup.elapsed + self.epoch.elapsed()
    }

    pub(crate) fn entry(&self, job: Job) -> &PlanEntry {
        &self.setup.entries[job.scenario]
    }

    /// A job's scenario and its text: one read of a file that is in the page cache.
    pub(crate) fn scenario(&self, job: Job) -> Result<(Scenario, String)> {
        let lookup = |name: &str| self.setup.workspace.variables.get(name);
        self.setup.snapshots.scenario(self.entry(job), &self.setup.masker, &mut Scope::new(&lookup))
    }

    pub(crate) fn grading<'a>(&'a self, lost_secret: Option<&'a str>) -> GradingContext<'a> {
        let judge_evidence_bytes = self.setup.judge.as_ref().map(|_| self.setup.workspace.limits.judge_evidence_bytes);
        GradingContext { run_id: &self.setup.run_id, judge_evidence_bytes, masker: &self.setup.masker, lost_secret }
    }
}
