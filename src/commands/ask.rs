//! `rook ask`.

use clap::CommandFactory;
use rook_authoring::author::explain;
use rook_core::{Problem, Result};
use rook_io::workspace::Agent;
use serde_json::{Value, json};

use crate::app::App;
use crate::running::models::{ModelFlags, ModelSession, no_model};
use crate::running::permissions::PermissionFlags;
use crate::ui::{CommandOutput, DIM};

/// Ask a model about this workspace; a command that it suggests is never run
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook ask 'why did the last run fail?'")]
pub(crate) struct Args {
    #[arg(required = true, value_name = "TEXT")]
    question: Vec<String>,
    #[command(flatten)]
    models: ModelFlags,
    #[command(flatten)]
    permissions: PermissionFlags,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace_or_here()?;
        let model = self.models.options(&workspace).general(&workspace)?.ok_or_else(|| no_model("ask"))?;
        let session = ModelSession::new(app, &workspace, model, &self.permissions, "ask")?;
        let about =
            |command: &clap::Command| (command.get_name().to_owned(), command.get_about().map(ToString::to_string));
        let mut facts = vec![("rook's commands", crate::cli::Cli::command().get_subcommands().map(about).collect())];
        let known = app.agent().and_then(|agent| facts_of(&agent));
        let blocked_by = known.as_ref().err().map(Problem::sentence);
        facts.extend(known.unwrap_or_else(|problem| vec![("the workspace", problem.sentence().into())]));
        app.ui.progress(&format!("asking {}", session.model.spec));
        let (answer, command) =
            match session.ask("ask", explain::question(&self.question.join(" "), &facts), explain::read_answer).await {
                Ok(answered) => answered,
                Err(failure) => {
                    return Ok(app
                        .ui
                        .failed(&Problem::new(format!("there is no answer: {failure}")), json!({}))
                        .exit(session.status().max(1)));
                }
            };
        app.ui.say(&answer);
        if let Some(command) = &command {
            app.ui.tagged(DIM, "Suggested, and not run: ", command);
        }
        Ok(app.ui.output(
            &json!({"answer": answer, "command": command, "blocked_by": blocked_by, "credits": session.credits()}),
        ))
    }
}

fn facts_of(agent: &Agent) -> Result<Vec<(&'static str, Value)>> {
    let profile = |stored: rook_io::workspace::StoredProfile| json!({"id": stored.id, "kind": stored.file.kind(), "verified": stored.file.is_verified()});
    let (scenarios, _) = agent.scenarios(|stored| {
        Some(format!("{}: {}", stored.id, rook_core::run::record::PlanEntry::of(stored.id.clone(), &stored.file).title))
    })?;
    let latest = agent.runs().pop().map(|run| run.brief_state().map(|run_state| run.report(&run_state))).transpose()?;
    let latest = latest.map(|report| json!({"run_id": report.run_id, "headline": report.headline, "halted": report.reason, "clusters": report.clusters}));
    Ok(vec![
        ("the agent", json!({"id": agent.id, "declared": agent.description()?["declared"]})),
        (
            "features",
            agent.features()?.into_iter().map(|feature| (feature.id, feature.content["name"].clone())).collect(),
        ),
        ("profiles", agent.profiles()?.into_iter().map(profile).collect()),
        ("scenarios", scenarios.into()),
        ("the latest run", latest.into()),
    ])
}
