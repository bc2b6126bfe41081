//! `rook run`.

mod args;
mod fresh;
mod launch;
mod resources;
mod resume;

use rook_core::{Problem, Result};
use serde_json::json;

use crate::app::App;
use crate::running::reporter::RunReporter;
use crate::ui::CommandOutput;
pub(crate) use args::Args;
use launch::Prepared;

impl Args {
    pub(crate) async fn execute(&self, app: &App) -> Result<CommandOutput> {
        let nothing_run = |discarded: &str| json!({"discarded": discarded, "halted": false, "credits": 0});
        let (reporter, prepared) = match self.prepare(app).await {
            Ok(ready) => ready,
            Err(problem) => return Ok(app.ui.failed(&problem, nothing_run("refused"))),
        };
        match prepared {
            Prepared::Launch(launch) => launch.run(app, self, &reporter).await,
            Prepared::Declined => Ok(reporter.without_a_run(app, "permission was declined", nothing_run("declined"))),
            Prepared::DryRun(plan, list) => {
                Ok(CommandOutput { list, ..reporter.without_a_run(app, "this is a dry run", plan) })
            }
        }
    }

    /// All that can be refused is refused here, before the first request.
    async fn prepare(&self, app: &App) -> Result<(RunReporter, Prepared)> {
        // Not clap's `requires`, which it waives beside any flag that conflicts with --resume.
        if self.resend && self.resume.is_none() {
            return Err(Problem::new("--resend applies to a run that is resumed")
                .remedy("Add --resume RUN.")
                .at("--resend"));
        }
        let reporter = self.reporter.prepare(app)?;
        let prepared = match &self.resume {
            Some(run) => resume::prepare(app, self, run).await?,
            None => fresh::prepare(app, self).await?,
        };
        Ok((reporter, prepared))
    }
}
