//! Writes the run's roll-ups and report, from files and lines that were masked when they were recorded.

use rook_core::Result;
use rook_core::record::RunState;
use rook_core::report::Report;
use rook_core::verdict::AttemptResult;

use super::RunStore;
use crate::files;

impl RunStore {
    /// Writes `report.yaml`, and the `verdict.yaml` of each scenario that had several attempts.
    pub fn conclude(&self, run_state: &RunState, report: &Report) -> Result<()> {
        for row in run_state.rows.iter().filter(|row| row.attempts.len() > 1) {
            let Some((_, shown, _)) = run_state.result(row) else { continue };
            let deciding = self.attempt(&row.entry, shown);
            let mut verdict = deciding.verdict()?;
            verdict.attempts =
                row.outcomes().map(|(attempt, outcome)| AttemptResult { attempt, status: outcome.status }).collect();
            verdict.summary = format!(
                "{} of {} attempts passed. Attempt {shown}: {}",
                row.score().0,
                row.attempts.len(),
                verdict.summary
            );
            self.scenario(&row.entry).write_roll_up(&verdict, &deciding)?;
        }
        files::write(&self.dir.join("report.yaml"), rook_core::yaml::to_string(report))
    }
}
