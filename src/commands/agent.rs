//! `rook agent`.

use rook_core::Result;
use rook_io::workspace::Agent;
use serde_json::json;

use crate::app::App;
use crate::ui::CommandOutput;

/// List, create or select the project's agents
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook agent use support-bot")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the agents
    #[command(after_help = "Example:\n  rook agent list --json")]
    List,
    /// Make an agent, and select it
    #[command(after_help = "Example:\n  rook agent create support-bot")]
    Create { name: String },
    /// Select an agent
    #[command(after_help = "Example:\n  rook agent use support-bot")]
    Use { id: String },
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace()?;
        let agent = match self.verb {
            Some(Verb::Create { name }) => Agent::create(&workspace, &workspace.project()?, &name)?,
            Some(Verb::Use { id }) => workspace.agent(Some(&id))?,
            Some(Verb::List) | None => {
                let agents = app.agents(&workspace)?;
                let active = workspace.agent(None).ok().map(|agent| agent.id);
                let row =
                    |agent: &Agent| [super::mark(Some(&agent.id) == active.as_ref()), agent.id.clone(), agent.name()];
                app.ui.table(["", "id", "name"], agents.iter().map(row));
                let agents: Vec<_> =
                    agents.iter().map(|agent| json!({"local_id": agent.id, "name": agent.name()})).collect();
                return Ok(app.ui.output(&json!({"agent_id": active, "agents": agents})));
            }
        };
        agent.select()?;
        app.ui.say(&format!("The agent `{}` is selected.", agent.id));
        Ok(app.ui.output(&json!({"agent_id": agent.id, "name": agent.name()})))
    }
}
