//! `rook sync`.

use rook_core::text::count;
use rook_core::{Problem, Result};
use rook_io::store::sync::{Remote, SyncState};
use rook_io::sys::files;
use rook_io::workspace::{Agent, Project, Workspace};
use serde_json::json;

use crate::app::App;
use crate::ui::CommandOutput;

/// Copy agents and finished runs to a store of your own, or from it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook sync --remote s3://my-bucket/rook")]
pub(crate) struct Args {
    /// file://, s3://, gs:// or az:// [default: `sync.remote` in settings.json, else the last one used]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Bring the store's changes and runs into this checkout
    #[arg(long)]
    pull: bool,
}

/// The remote that is set for the workspace, or that one of its agents last used.
pub(crate) fn usual_remote(workspace: &Workspace, agents: &[Agent]) -> Option<String> {
    let set = workspace.settings.sync.remote.clone().or_else(|| workspace.home.settings.sync.remote.clone());
    agents.iter().find_map(|agent| SyncState::of(agent).ok()?.remote).filter(|_| set.is_none()).or(set)
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = if self.pull { app.workspace_or_here() } else { app.workspace() }?;
        let here = if self.pull { app.agents(&workspace).unwrap_or_default() } else { app.agents(&workspace)? };
        let url = self.remote.or_else(|| usual_remote(&workspace, &here));
        let url = url.ok_or_else(|| {
            Problem::new("no remote is set")
                .remedy("Give --remote URL, or set `sync.remote` in settings.json.")
                .at("--remote")
        })?;
        let remote = Remote::open(&url, workspace.variables.all())?;
        if let Some(warning) = &remote.warning {
            app.ui.warning(warning);
        }
        let agents = if self.pull { to_pull(app, &workspace, &remote).await? } else { here };
        let mut moved = Vec::new();
        for agent in &agents {
            let own = if self.pull { remote.pull(agent).await } else { remote.push(agent).await }?;
            let verb = if self.pull { "pulled" } else { "pushed" };
            app.ui.say(&format!(
                "{}: {verb} {} and {}; {}",
                agent.id,
                count(own.files, "file"),
                count(own.runs, "run"),
                own.tree.name()
            ));
            moved.push(own);
        }
        if agents.is_empty() {
            app.ui.say("There is no agent to sync.");
        }
        Ok(app.ui.output(&json!({"remote": url, "pulled": self.pull, "agents": moved})))
    }
}

/// The remote's agents of the selected project, or all of them for a checkout that has none.
async fn to_pull(app: &App, workspace: &Workspace, remote: &Remote) -> Result<Vec<Agent>> {
    let selected = workspace.project().ok().map(|project| files::name(&project.dir));
    let mut found = remote.agents().await?;
    found.retain(|(project, agent)| {
        selected.as_ref().is_none_or(|own| own == project) && app.asked_agent.as_ref().is_none_or(|own| own == agent)
    });
    if found.is_empty() {
        let wanted = app
            .asked_agent
            .iter()
            .map(|id| format!(" `{id}`"))
            .chain(selected.map(|own| format!(" of the project `{own}`")));
        return Err(Problem::new(format!("{} holds no agent{}", remote.url, wanted.collect::<String>()))
            .remedy("Check the address, or push to it first with `rook sync`."));
    }
    if selected.is_none() {
        workspace.ignore_local_files()?;
    }
    let agent = |(project, agent): (String, String)| {
        Agent::new(
            workspace,
            &Project { dir: workspace.dir().join("projects").join(&project), id: project.clone(), name: project },
            &agent,
        )
    };
    Ok(found.into_iter().map(agent).collect())
}
