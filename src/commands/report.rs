//! `rook report`.

use rook_core::Result;
use serde_json::json;

use crate::app::App;
use crate::running::models::{ModelFlags, ModelSession, general_or_judge};
use crate::running::permissions::PermissionFlags;
use crate::running::reporter::ReportFlags;
use crate::running::root_cause;
use crate::ui::CommandOutput;
use crate::ui::results::some_of;

/// Summarise a saved run, write its reports and apply gates
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook report latest --html report.html")]
pub(crate) struct Args {
    /// An id, a name, `latest` or a run's folder
    #[arg(default_value = "latest")]
    run: String,
    /// Ask --model for the root cause of each cluster of failures
    #[arg(long)]
    rca: bool,
    #[command(flatten)]
    models: ModelFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
    #[command(flatten)]
    reporter: ReportFlags,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        if !self.rca && (self.models.model.is_some() || self.models.budget.is_some()) {
            return Err(rook_core::Problem::new("a report calls a model only under --rca")
                .remedy("Add --rca.")
                .at("--rca"));
        }
        let run = app.run(&self.run)?;
        let reporter = self.reporter.prepare(app)?;
        let run_state = reporter.read(&run)?;
        let mut signal = 0;
        let mut more = json!({});
        if self.rca {
            let workspace = app.workspace_or_here()?;
            let options = self.models.options(&workspace);
            let model = general_or_judge(&options, &workspace, "--rca")?;
            let session = ModelSession::new(app, &workspace, model, &self.permissions, "run")?;
            root_cause::explain(app, &session, &run, &run_state).await?;
            signal = session.status();
            more = json!({"rca_credits": session.credits()});
        }
        let report = run.report(&run_state);
        let saved =
            if self.rca && run.has_journal() && !run.is_live() { run.conclude(&run_state, &report) } else { Ok(()) };
        if !run_state.header.unrunnable.is_empty() {
            app.ui.say(&format!(
                "Unrunnable: {}",
                some_of(run_state.header.unrunnable.iter().map(|item| item.scenario_id.as_str()))
            ));
        }
        let output = reporter.present(app, &run, &run_state, &report, saved, more);
        Ok(if signal == 0 { output } else { output.exit(signal) })
    }
}
