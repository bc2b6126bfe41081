//! `rook doctor`.

use std::io::IsTerminal;

use rook_core::{Problem, Result};
use rook_io::store::planner::RunNeeds;
use rook_io::sys::os;
use rook_io::workspace::environment;
use rook_io::workspace::home::Home;
use serde_json::{Value, json};

use crate::app::App;
use crate::running::models::ModelFlags;
use crate::running::profiles;
use crate::ui::{CommandOutput, DIM};

/// Show what rook sees of this machine and workspace, and what would stop a run; it calls nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook doctor --json")]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace().ok();
        let home = Home::open().ok();
        let node =
            std::process::Command::new("node").arg("--version").output().ok().filter(|output| output.status.success());
        let judge = workspace
            .as_ref()
            .map(|workspace| ModelFlags::default().options(workspace).judge(workspace))
            .transpose()
            .map(Option::flatten);
        let ready = app.agent().and_then(|agent| {
            let stored = agent.verified_profile(None)?;
            profiles::connect(app, &agent, &stored, profiles::compile(app, &agent, &stored)?, &RunNeeds::default())
                .map(drop)
        });
        let problems: Vec<&Problem> = ready.as_ref().err().into_iter().chain(judge.as_ref().err()).collect();
        let variable = |name: &str| std::env::var(name).ok();
        let facts = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "diagnostic_session": null,
            "diagnostic_log": null,
            "upstream_session": null,
            "session_logs": home.as_ref().map(|home| home.sessions().to_string_lossy().into_owned()),
            "registration": null,
            "log_level": if app.ui.verbose { "verbose" } else { "normal" },
            "node": node.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            "os": {"name": std::env::consts::OS, "version": os::kernel_release(), "arch": std::env::consts::ARCH},
            "workspace": workspace.as_ref().map(|workspace| workspace.root.to_string_lossy()),
            "environment": environment(),
            "controller": {"url": null, "status": "not used"},
            "api": {"url": null, "status": "not used"},
            "identity": super::plan::username(),
            "auth": "not needed",
            "project": workspace.as_ref().and_then(|workspace| workspace.project().ok()).map(|project| project.id),
            "mode": if app.can_ask() { "interactive" } else { "headless" },
            "tty": std::io::stdin().is_terminal(),
            "env": {"TERM": variable("TERM"), "NO_COLOR": variable("NO_COLOR"), "CI": variable("CI")},
            "home": home.as_ref().map(|home| home.dir.to_string_lossy()),
            "profile": app.agent().and_then(|agent| agent.profile(None)).ok().map(|stored| stored.id),
            "judge": judge.as_ref().ok().and_then(Option::as_ref).map(|judge| &judge.spec),
            "open_files": os::most_open_files(),
            "problems": problems.iter().map(|problem| problem.sentence()).collect::<Vec<_>>(),
        });
        for key in [
            "version",
            "workspace",
            "environment",
            "project",
            "profile",
            "judge",
            "home",
            "session_logs",
            "node",
            "open_files",
            "mode",
        ] {
            let shown = Some(&facts[key])
                .filter(|value| **value != Value::Null)
                .map_or("none".into(), rook_core::json::as_text);
            app.ui.tagged(DIM, &format!("{:14}", key.replace('_', " ")), &shown);
        }
        for problem in &problems {
            app.ui.warning(problem);
        }
        Ok(app.ui.output(&facts))
    }
}
