//! `rook merge`.

use std::path::PathBuf;

use rook_core::Result;
use rook_io::store::run::Shards;
use serde_json::json;

use crate::app::App;
use crate::running::reporter::ReportFlags;
use crate::ui::CommandOutput;
use rook_core::run::record::Gate;

/// Join the shards of one plan into one ordinary run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook merge shards/* --junit results.xml")]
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
    /// Exit 0 whatever the verdicts, though the shards are of named suites
    #[arg(long, conflicts_with_all = ["strict", "fail_on", "min_pass_rate", "max_cost_increase", "tolerate_errors"])]
    no_gate: bool,
    #[command(flatten)]
    reporter: ReportFlags,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let mut runs = Vec::new();
        for name in self.runs {
            let run = app.run(&name)?;
            runs.push((name, run));
        }
        let shards = Shards::open(runs)?;
        let mut header = shards.header(self.name.unwrap_or_default());
        // A shard's own gate was for a part, and its baseline may be on another machine.
        header.gate = if self.no_gate { Some(Gate::default()) } else { header.gate.filter(|gate| !gate.is_set()) };
        let reporter = self.reporter.or_gate(header.usual_gate()).prepare(app)?;
        header.gate = reporter.gate().cloned().or(header.gate);
        let runs_folder = match self.out {
            Some(_) => PathBuf::new(),
            None => app.agent_of_run(&header.agent_id, &header.suites)?.runs_folder()?,
        };
        let run = shards.merge(header, &runs_folder, self.out.as_deref())?;
        Ok(reporter.conclude(app, &run, &reporter.read(&run)?, json!({})))
    }
}
