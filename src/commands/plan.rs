//! `rook plan`.

use rook_core::Result;
use serde_json::json;

use crate::app::App;
use crate::ui::CommandOutput;

/// Show the local user, and the credits left under a stored budget
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook plan --json")]
pub(crate) struct Args {}

pub(crate) fn username() -> Option<String> {
    ["USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok())
        .or_else(|| Some(rook_io::sys::files::name(&std::env::home_dir()?)))
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace_or_here()?;
        let name = username().unwrap_or_else(|| "local".into());
        let left = workspace.credits_left();
        let spent = rook_core::run::report::credits(workspace.user_choices().tokens);
        let budget = left.map_or("no `budget` is set in settings.json".into(), |left| format!("{left:.2} are left"));
        app.ui.say(&format!("{name}, with no account. This workspace has spent {spent:.2} credits, and {budget}."));
        Ok(app.ui.output(&json!({"username": name, "user_id": null, "org_name": null, "org_id": null, "subscription": "local", "credits": left, "credits_spent": spent})))
    }
}
