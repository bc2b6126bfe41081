//! Reads a run's plan and journal into its state, whichever tool wrote it.

use std::io::BufRead;

use rook_core::record::{FORMAT, LabelPool, PlanEntry, RunHeader, RunState, Snapshot};
use rook_core::report::Diff;
use rook_core::{Context, Problem, Result, known_version};

use super::store::{PLAN, RunStore, SNAPSHOTS};
use super::{Snapshots, foreign};

impl RunStore {
    /// Folds the journal. Memory follows the number of attempts, not the size of their replies.
    pub fn state(&self) -> Result<RunState> {
        if !self.has_journal() {
            return foreign::run_state(self);
        }
        let mut plan = self.lines(PLAN)?;
        let header = self.read_header(&mut plan)?;
        let mut labels = LabelPool::default();
        let entry =
            |line: std::io::Result<String>| Ok::<_, std::io::Error>(labels.share(serde_json::from_str(&line?)?));
        let entries = plan.lines().map(entry).collect::<Result<_, _>>().context(|| self.damaged(PLAN))?;
        let mut run_state = RunState::new(header, entries);
        self.each_line(|line| run_state.apply(line))?;
        self.ensure_whole_plan(&run_state)?;
        Ok(run_state)
    }

    /// A plan that lost lines would leave their results out, failures and all.
    fn ensure_whole_plan(&self, run_state: &RunState) -> Result<()> {
        let planned_bytes: u64 = run_state.rows.iter().map(|row| row.entry.snapshot.1 as u64 + 1).sum();
        let is_larger = std::fs::metadata(self.dir.join(SNAPSHOTS)).is_ok_and(|file| file.len() > planned_bytes);
        let why = match &run_state.unplanned {
            Some(id) => format!("the journal tells of {id}, which the plan lacks"),
            None if is_larger && self.lines(SNAPSHOTS)?.split(b'\n').count() > run_state.rows.len() => {
                format!("it has fewer scenarios than {SNAPSHOTS}")
            }
            None => return Ok(()),
        };
        Err(Problem::new(format!("{}: {why}", self.damaged(PLAN)))
            .remedy("Copy the run's folder again, whole, or start a new run."))
    }

    /// This run, whose state is `run_state`, beside an earlier one.
    pub fn diff_from(&self, run_state: &RunState, baseline: &RunStore, baseline_state: &RunState) -> Diff {
        let before = baseline.snapshots().ok();
        let after = self.snapshots().ok();
        let tested = |snapshots: &Option<Snapshots>, entry: &PlanEntry| {
            let snapshot: Snapshot = serde_json::from_str(&snapshots.as_ref()?.line(entry).ok()?).ok()?;
            Some(snapshot.scenario.what_is_tested(&run_state.header.sent_vars))
        };
        Diff::between(baseline_state, run_state, |old, new| {
            tested(&before, old).is_some_and(|old| Some(old) == tested(&after, new))
        })
    }

    pub fn header(&self) -> Result<RunHeader> {
        if self.has_journal() {
            self.read_header(&mut self.lines(PLAN)?)
        } else {
            foreign::manifest(self).map(|(header, _)| header)
        }
    }

    /// Whether every planned attempt has its verdict, and nothing is writing to it.
    pub fn is_finished(&self) -> bool {
        !self.is_live() && self.state().is_ok_and(|run_state| run_state.is_complete())
    }

    fn read_header(&self, plan: &mut impl BufRead) -> Result<RunHeader> {
        let mut line = String::new();
        plan.read_line(&mut line).context(|| self.damaged(PLAN))?;
        let header: serde_json::Value = serde_json::from_str(&line).context(|| self.damaged(PLAN))?;
        known_version(&format!("the run {}", self.dir.display()), header["version"].as_u64().unwrap_or(1), FORMAT)?;
        serde_json::from_value(header).context(|| self.damaged(PLAN))
    }
}
