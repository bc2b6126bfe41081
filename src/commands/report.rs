//! `rook report`.

use rook_core::Result;
use serde_json::json;

use crate::app::{App, Done};
use crate::running::consent::Consent;
use crate::running::ending::EndingFlags;
use crate::running::models::{Counsel, ModelFlags, no_model};
use crate::running::root_cause;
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
    consent: Consent,
    #[command(flatten)]
    ending: EndingFlags,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<Done> {
        if !self.rca && (self.models.model.is_some() || self.models.budget.is_some()) {
            return Err(rook_core::Problem::new("a report calls a model only under --rca")
                .remedy("Add --rca.")
                .at("--rca"));
        }
        let (run, ending) = (app.run(&self.run)?, self.ending.prepare(app)?);
        let (ledger, mut signal, mut more) = (run.ledger()?, 0, json!({}));
        if self.rca {
            let workspace = app.workspace_or_here()?;
            let wishes = self.models.wishes(&workspace);
            let model = wishes
                .general(&workspace)?
                .map_or_else(|| wishes.judge(&workspace)?.ok_or_else(|| no_model("--rca")), Ok)?;
            let counsel = Counsel::new(app, &workspace, model, &self.consent, "run")?;
            root_cause::explain(app, &counsel, &run, &ledger).await?;
            (signal, more) = (counsel.status(), json!({"rca_credits": counsel.credits()}));
        }
        let report = run.report(&ledger);
        let saved = if self.rca && run.is_own() && !run.is_live() { run.conclude(&ledger, &report) } else { Ok(()) };
        if !ledger.header.unrunnable.is_empty() {
            app.ui.say(&format!(
                "Unrunnable: {}",
                some_of(ledger.header.unrunnable.iter().map(|item| item.scenario_id.as_str()))
            ));
        }
        let done = ending.present(app, &run, &ledger, &report, saved, more);
        Ok(if signal == 0 { done } else { done.exit(signal) })
    }
}
