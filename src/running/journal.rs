//! Opens a run for writing.

use rook_core::Result;
use rook_io::store::run::{Journal, RunStore, Transcript};
use rook_io::workspace::Workspace;

use crate::app::App;

/// Takes the sole right to write to a run, with a transcript in home if one can be kept.
pub(crate) fn open_journal(app: &App, workspace: &Workspace, run: &RunStore) -> Result<Journal> {
    Journal::open(run, Transcript::start(&workspace.home).inspect_err(|problem| app.ui.warning(problem)).ok())
}
