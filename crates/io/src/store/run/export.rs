//! Writes scenarios' folders from their packed records.

use rayon::prelude::*;
use rook_core::Result;
use rook_core::grade::verdict::AttemptResult;
use rook_core::run::record::{RunState, ScenarioState};
use rook_core::secret::Masker;

use super::snapshots::Snapshots;
use super::store::RunStore;

impl RunStore {
    /// Returns how many of `rows` have a folder then. One that was never started has none.
    pub fn export(&self, run_state: &RunState, rows: &[&ScenarioState]) -> Result<usize> {
        if rows.is_empty() || !self.has_journal() {
            return Ok(rows.iter().filter(|row| self.attempt(run_state, row, 1).has_evidence()).count());
        }
        let snapshots = self.snapshots()?;
        let export_row = |row: &&ScenarioState| {
            let snapshot = snapshots.file(&row.entry, &Masker::default())?;
            let mut has_folder = false;
            for attempt in 1..=row.entry.attempts {
                has_folder |= self.attempt(run_state, row, attempt).export(&snapshot)?;
            }
            self.write_roll_up(run_state, row, &snapshots)?;
            Ok(usize::from(has_folder))
        };
        rows.par_iter().map(export_row).sum()
    }

    /// Writes the `verdict.yaml` of a scenario that had several attempts, once they decide it.
    pub(super) fn write_roll_up(&self, run_state: &RunState, row: &ScenarioState, snapshots: &Snapshots) -> Result<()> {
        let Some((_, shown, _)) = run_state.result(row).filter(|_| row.attempts.len() > 1) else { return Ok(()) };
        let deciding = self.attempt(run_state, row, shown);
        let mut verdict = match deciding.verdict() {
            Err(_) if deciding.is_lost() => return Ok(()),
            verdict => verdict?,
        };
        verdict.attempts =
            row.outcomes().map(|(attempt, outcome)| AttemptResult { attempt, status: outcome.status }).collect();
        verdict.summary = format!(
            "{} of {} attempts passed. Attempt {shown}: {}",
            row.score().0,
            row.attempts.len(),
            verdict.summary
        );
        deciding.write_roll_up(&verdict, &snapshots.file(&row.entry, &Masker::default())?)
    }
}
