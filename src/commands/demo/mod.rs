//! `rook demo`.

mod assistant;
mod shop;

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::Parser;
use rook_actors::Interrupts;
use rook_core::{Context, Problem, Result};
use rook_io::sys::files;
use rook_io::workspace::{Agent, Workspace};
use serde_json::json;

use super::run;
use crate::app::App;
use crate::ui::{BOLD, CommandOutput, quoted};

const ADDRESS: &str = "DEMO_AGENT_URL";
const PROJECT: &str = "demo";
const SUITE: &str = include_str!("suite.yaml");
const ORDERS: &str = "id,status\n1001,shipped\n1002,delivered\n1003,packed\n";

/// Write a sample workspace, start its agent on loopback, and run it; no key or network is needed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook demo")]
pub(crate) struct Args {
    /// Where the workspace goes
    #[arg(default_value = "rook-demo")]
    dir: PathBuf,
    /// Only keep the sample agent running, for other commands to call, until Ctrl-C
    #[arg(long)]
    serve: bool,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let dir = app.start.join(&self.dir);
        std::fs::create_dir_all(&dir).context(|| format!("cannot make {}", dir.display()))?;
        let workspace = Workspace::at(&dir, &app.given)?;
        write_workspace(&workspace)?;
        let (url, _serving) = shop::serve().await.context(|| "cannot start the sample agent on loopback")?;
        let place = quoted(
            dir.strip_prefix(".")
                .ok()
                .filter(|rest| !rest.as_os_str().is_empty())
                .unwrap_or(&dir)
                .to_string_lossy()
                .as_ref(),
        );
        if self.serve {
            let mut interrupts = Interrupts::new(None)?;
            workspace.home.set_value(&workspace.root, ADDRESS, Some(&url))?;
            app.ui.say(&format!("The sample agent is at {url} until Ctrl-C. In another terminal:\n  rook -C {place} run\n  rook -C {place} run orders.yaml\n  rook -C {place} run assistant.yaml --replay\n  rook -C {place} bench --duration 2 --isolation"));
            interrupts.next().await;
            workspace.home.set_value(&workspace.root, ADDRESS, None)?;
            return Ok(app.ui.output(&json!({"url": url})).exit(interrupts.status.unwrap_or(0)));
        }
        let inside = app.within(&dir, app.given.over([(ADDRESS.to_owned(), url)].into()));
        let run = async |flags: &[&OsStr]| {
            let args = run::Args::try_parse_from(["run".as_ref()].iter().chain(flags));
            args.context(|| "the demo's own flags are wrong")?.execute(&inside).await
        };
        let assistant = dir.join("assistant.yaml");
        let steps = [
            ("--record", "First rook stands between an agent and its model, and records the model's answers."),
            ("--replay", "Then it replays them, with no model and no key."),
        ];
        for (flag, what) in steps {
            app.ui.styled(BOLD, what);
            let output = run(&[assistant.as_os_str(), flag.as_ref()]).await?;
            if output.status > 128 {
                return Ok(output);
            }
            app.ui.say("");
        }
        app.ui.styled(BOLD, "Now it tests a shop's agent, which reports its own calls.");
        let output = run(&["--concurrency=8".as_ref(), "--html".as_ref(), dir.join("report.html").as_os_str()]).await?;
        if output.status == 0 {
            app.ui.styled(
                BOLD,
                "\nThe failures are planted: the sample agent has five defects, each with a scenario tagged `planted`.",
            );
            app.ui.say(&format!(
                "Tests can also be one visible file. orders.yaml runs each row of orders.csv:\n\n{SUITE}"
            ));
            app.ui.say(&format!(
                "Try next:\n  cd {place}\n  rook show latest SC-012      # the agent claims a write that it did not make\n  rook report --strict         # the gate that CI would apply\n  rook demo . --serve          # keep the agent up, for `rook run orders.yaml` and `rook bench`\nThen test your own agent, from an empty folder: rook init"
            ));
        }
        Ok(output)
    }
}

/// Files that are there already stay as they are, since the user may have edited them.
fn write_workspace(workspace: &Workspace) -> Result<()> {
    if workspace.projects().iter().any(|project| project.id != PROJECT) {
        return Err(Problem::new(format!("{} is another workspace", workspace.root.display()))
            .remedy("Give the demo a folder of its own."));
    }
    workspace.ignore_local_files()?;
    let agent = Agent::create(workspace, &workspace.create_project(PROJECT)?, "shop")?;
    let scenarios = (1..)
        .zip(include_str!("scenarios.yaml").split("---\n"))
        .map(|(n, text)| ("scenario", agent.dir.join(format!("scenarios/SC-{n:03}.yaml")), text));
    let profile = ("profile", agent.dir.join("profiles/local.yaml"), include_str!("profile.yaml"));
    let suite = ("suite", workspace.root.join("orders.yaml"), SUITE);
    let assistant = ("suite", workspace.root.join("assistant.yaml"), include_str!("assistant.yaml"));
    let commented = scenarios
        .chain([profile, suite, assistant])
        .map(|(kind, path, text)| (workspace.with_schema_comment(kind, &path, text), path));
    let all = commented.chain([(ORDERS.to_owned(), workspace.root.join("orders.csv"))]);
    all.filter(|(_, path)| !path.exists()).try_for_each(|(text, path)| files::write(&path, text))?;
    workspace.write_schemas()
}
