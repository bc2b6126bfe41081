//! Writes what follows from a run's record, which was masked when it was written: the report, folders and the index.

use rook_core::Result;
use rook_core::grade::verdict::Status;
use rook_core::run::record::{Folders, RunState};
use rook_core::run::report::Report;

use super::RunStore;
use crate::sys::files;

impl RunStore {
    pub fn conclude(&self, run_state: &RunState, report: &Report) -> Result<()> {
        let folders = self.write_folders(run_state);
        files::write(&self.dir.join("report.yaml"), rook_core::yaml::to_string(report))?;
        folders.and_then(|()| self.write_index())
    }

    /// Writes what of the scenarios' folders could not be known while they ran.
    fn write_folders(&self, run_state: &RunState) -> Result<()> {
        let mut rows = run_state.rows.iter();
        match run_state.header.folders {
            Folders::None => Ok(()),
            Folders::Failed => {
                let not_passed: Vec<_> = rows.filter(|row| run_state.status(row) != Some(Status::Pass)).collect();
                self.export(run_state, &not_passed).map(drop)
            }
            Folders::All => {
                let snapshots = self.snapshots()?;
                rows.try_for_each(|row| self.write_roll_up(run_state, row, &snapshots))
            }
        }
    }
}
