//! `rook merge`.

use std::path::PathBuf;

use rook_core::Result;
use rook_io::store::run::Shards;
use serde_json::json;

use crate::app::App;
use crate::running::reporter::ReportFlags;
use crate::ui::CommandOutput;

/// Join the shards of one plan into one ordinary run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook merge shards/* --strict --junit results.xml")]
pub(crate) struct Args {
    /// Every shard, each by id, name or folder
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// A name to find the merged run by
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Make this the merged run's folder; no workspace is then needed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reporter: ReportFlags,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let reporter = self.reporter.prepare(app)?;
        let mut runs = Vec::new();
        for name in self.runs {
            let run = app.run(&name)?;
            runs.push((name, run));
        }
        let shards = Shards::open(runs)?;
        let header = shards.header(self.name.unwrap_or_default());
        let runs_folder = match self.out {
            Some(_) => PathBuf::new(),
            None => app.agent_of_run(&header.agent_id, &header.suites)?.runs_folder()?,
        };
        let run = shards.merge(header, &runs_folder, self.out.as_deref())?;
        Ok(reporter.conclude(app, &run, &reporter.read(&run)?, json!({})))
    }
}
