//! `rook project`.

use rook_core::Result;
use serde_json::json;

use crate::app::App;
use crate::ui::CommandOutput;

/// List, create or select projects, which group agents
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook project use billing")]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the projects
    #[command(after_help = "Example:\n  rook project list --json")]
    List,
    /// Make a project, and select it
    #[command(after_help = "Example:\n  rook project create billing")]
    Create { name: String },
    /// Select a project, by id or name
    #[command(after_help = "Example:\n  rook project use billing")]
    Use { id: String },
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace =
            if matches!(self.verb, Some(Verb::Create { .. })) { app.workspace_or_here() } else { app.workspace() }?;
        let project = match self.verb {
            Some(Verb::Create { name }) => {
                workspace.ignore_local_files().and_then(|()| workspace.create_project(&name))?
            }
            Some(Verb::Use { id }) => workspace.project_named(&id)?,
            Some(Verb::List) | None => {
                let projects = workspace.projects();
                let active = workspace.project().ok().map(|project| project.id);
                let row = |project: &rook_io::workspace::Project| {
                    [super::mark(Some(&project.id) == active.as_ref()), project.id.clone(), project.name.clone()]
                };
                app.ui.table(["", "id", "name"], projects.iter().map(row));
                return Ok(app.ui.output(&json!({"project_id": active, "projects": projects})));
            }
        };
        workspace.select_project(&project)?;
        app.ui.say(&format!("The project `{}` is selected.", project.id));
        Ok(app.ui.output(&json!({"project_id": project.id, "name": project.name})))
    }
}
