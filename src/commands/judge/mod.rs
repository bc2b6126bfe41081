//! `rook judge`.

mod calibrate;
mod rerun;

use rook_core::Result;

use crate::app::App;
use crate::ui::CommandOutput;

/// Grade saved evidence again, or measure a judge
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook judge rerun latest --judge openai:gpt-5")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    Rerun(Box<rerun::Args>),
    Calibrate(Box<calibrate::Args>),
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        match self.verb {
            Verb::Rerun(args) => args.execute(app).await,
            Verb::Calibrate(args) => args.execute(app).await,
        }
    }
}
