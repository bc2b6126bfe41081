//! `rook diff`.

use rook_core::Result;

use crate::app::App;
use crate::ui::{CommandOutput, results};

/// Compare two runs: what newly fails, what is fixed, and whether that is more than chance
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook diff main latest")]
pub(crate) struct Args {
    /// The earlier run
    before: String,
    /// The later run
    after: String,
    /// Also list the scenarios that pass in both with another reply
    #[arg(long)]
    replies: bool,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let before = app.run(&self.before)?;
        let after = app.run(&self.after)?;
        let diff = after.diff_from(&after.verdicts()?, (&before, &before.verdicts()?), self.replies);
        results::comparison(&app.ui, &diff);
        Ok(app.ui.output(&diff))
    }
}
