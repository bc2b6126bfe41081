//! Reads a run's plan and journal into its state, whichever tool wrote it.

use std::io::BufRead;

use rook_core::record::{FORMAT, PlanEntry, RunHeader, RunState};
use rook_core::{Context, Result, known_version};

use super::foreign;
use super::store::{PLAN, RunStore};

impl RunStore {
    /// Folds the journal. Memory follows the number of attempts, not the size of their replies.
    pub fn state(&self) -> Result<RunState> {
        if !self.has_journal() {
            return foreign::run_state(self);
        }
        let mut plan = self.lines(PLAN)?;
        let header = self.read_header(&mut plan)?;
        let entry = |line: std::io::Result<String>| Ok::<PlanEntry, std::io::Error>(serde_json::from_str(&line?)?);
        let mut run_state =
            RunState::new(header, plan.lines().map(entry).collect::<Result<_, _>>().context(|| self.damaged(PLAN))?);
        self.each_line(|line| run_state.apply(line))?;
        Ok(run_state)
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
