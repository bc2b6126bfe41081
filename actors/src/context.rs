//! What every actor of one run can read.

use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::gateway::Caller;
use rook_io::workspace::recordings::{Recordings, Reel};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rook_core::Result;
use rook_core::observe::evidence::EarlierTries;
use rook_core::run::machine::admission::AdmissionLimits;
use rook_core::run::machine::grading::GradingContext;
use rook_core::run::record::{AttemptId, Folders, JournalEvent, PlanEntry};
use rook_core::secret::Masker;
use rook_core::spec::scenario::Scenario;
use rook_core::template::Scope;
use rook_io::Target;
use rook_io::agent::transport::Transport;
use rook_io::model::{Model, Panel};
use rook_io::scripts::Scripts;
use rook_io::store::run::{AttemptRecord, MaskedLine, RunStore, Snapshots, StoredAttempt};
use rook_io::workspace::Workspace;
use tokio::sync::mpsc::WeakUnboundedSender;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::messages::ReadyRecord;
use crate::progress::Progress;
use crate::slots::SlotBoard;
use crate::slow_checks::SlowChecks;

/// The facts of a run, which do not change once it has started, and its two halt signals.
pub(crate) struct RunContext {
    pub(crate) workspace: Workspace,
    pub(crate) store: Arc<RunStore>,
    pub(crate) folders: Folders,
    pub(crate) is_recorded: bool,
    pub(crate) run_id: String,
    pub(crate) entries: Arc<Vec<PlanEntry>>,
    pub(crate) snapshots: Snapshots,
    /// The first scenarios of the plan, kept once compiled if they are repeated.
    pub(crate) compiled: Vec<OnceLock<Arc<Scenario>>>,
    pub(crate) masker: Arc<Masker>,
    /// The variables whose masks in saved evidence cannot be turned back.
    pub(crate) lost_secrets: Vec<String>,
    /// Those that each attempt's evidence is given.
    pub(crate) secret_tags: BTreeMap<String, String>,
    /// `None` where saved evidence is only graded.
    pub(crate) agent: Option<Arc<AgentClient>>,
    /// Plays the user, under `--simulate-user`.
    pub(crate) user: Option<Model>,
    pub(crate) judge: Option<Panel>,
    /// Those of the judge's and the simulated user's calls.
    pub(crate) recordings: Option<Arc<Recordings>>,
    pub(crate) judge_concurrency: usize,
    pub(crate) slow_checks: SlowChecks,
    /// The workers of the `script` checks.
    pub(crate) scripts: Scripts,
    pub(crate) limits: AdmissionLimits,
    pub(crate) slots: SlotBoard,
    pub(crate) reports_states: bool,
    pub(crate) reports_jobs: bool,
    pub(crate) gives_evidence: bool,
    /// Weak, so that the channel closes if the Supervisor, which holds it open, should die.
    pub(crate) progress: WeakUnboundedSender<Progress>,
    /// When this process took the run up.
    pub(crate) started: Instant,
    /// How long earlier processes worked on it.
    pub(crate) earlier_time: Duration,
    /// What the tries that they gave up had said, which the new tries' evidence must hold too.
    pub(crate) earlier_tries: HashMap<AttemptId, EarlierTries>,
    /// Once cancelled, no request leaves.
    pub(crate) hold: CancellationToken,
    /// Once cancelled, requests in flight are dropped.
    pub(crate) cancel: CancellationToken,
}

/// How the agent under test is reached.
pub(crate) struct AgentClient {
    pub(crate) target: Arc<Target>,
    pub(crate) transport: Box<dyn Transport>,
    /// The most requests a second.
    pub(crate) rate: Option<f64>,
}

impl RunContext {
    /// The time on the run's own clock.
    pub(crate) fn now(&self) -> Duration {
        self.earlier_time + self.started.elapsed()
    }

    pub(crate) fn entry(&self, attempt_id: AttemptId) -> &PlanEntry {
        &self.entries[attempt_id.scenario]
    }

    pub(crate) fn stored(&self, attempt_id: AttemptId) -> StoredAttempt {
        self.store.place(self.folders, self.entry(attempt_id), attempt_id.attempt)
    }

    /// An attempt's scenario: at most one read of a file that is in the page cache.
    pub(crate) fn scenario(&self, attempt_id: AttemptId) -> Result<Arc<Scenario>> {
        let entry = self.entry(attempt_id);
        let kept = self.compiled.get(attempt_id.scenario).filter(|_| entry.attempts > 1);
        if let Some(scenario) = kept.and_then(OnceLock::get) {
            return Ok(scenario.clone());
        }
        let lookup = |name: &str| self.workspace.variables.get(name);
        let scenario = Arc::new(self.snapshots.scenario(entry, &self.masker, &mut Scope::new(&lookup))?.0);
        Ok(kept.map_or(&scenario, |kept| kept.get_or_init(|| scenario.clone())).clone())
    }

    pub(crate) fn reel(&self, scenario: &Scenario, attempt: u32, caller: Caller) -> Result<Option<Reel>, Failure> {
        let reel = self.recordings.as_ref().map(|recordings| recordings.reel(scenario, attempt, caller));
        reel.transpose().map_err(|problem| FailureKind::NotRecorded.because(problem.sentence()))
    }

    pub(crate) fn line(&self, attempt_id: Option<AttemptId>, event: JournalEvent) -> MaskedLine {
        let about = attempt_id.map(|attempt_id| (&self.entry(attempt_id).scenario_id, attempt_id.attempt));
        MaskedLine::event(&self.masker, about, event.with_masks_as_typed())
    }

    /// `event` vouches for `record`.
    pub(crate) fn ready(&self, attempt_id: AttemptId, event: JournalEvent, record: AttemptRecord) -> ReadyRecord {
        let line = self.line(Some(attempt_id), event).with_record(&record);
        let has_files = self.folders == Folders::All || record.has_loose_files();
        ReadyRecord { line, files: has_files.then_some((attempt_id, record)) }
    }

    pub(crate) fn grading<'a>(&'a self, lost_secret: Option<&'a str>) -> GradingContext<'a> {
        let panel = self.judge.as_ref().map(|panel| &panel.rules);
        GradingContext { run_id: &self.run_id, panel, masker: &self.masker, lost_secret }
    }

    pub(crate) fn report(&self, progress: Progress) {
        // A caller that has stopped listening is on its way out.
        if let Some(channel) = self.progress.upgrade() {
            let _ = channel.send(progress);
        }
    }
}
