//! `rook status`.

use rook_core::Result;
use rook_core::run::report::Totals;
use rook_core::run::sync::TreeState;
use rook_io::store::run::RunStore;
use rook_io::store::sync::{Remote, SyncState};
use rook_io::workspace::Agent;
use serde::Serialize;
use serde_json::json;

use crate::app::App;
use crate::ui::CommandOutput;

const RUNS_SHOWN: usize = 10;

/// Show each agent's files and runs, and how they stand against the remote
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook status --json")]
pub(crate) struct Args {
    /// The store to compare with [default: the one that `rook sync` uses]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
}

#[derive(Serialize)]
struct AgentStatus {
    local_id: String,
    name: String,
    tree: TreeState,
    offline: bool,
    features: usize,
    scenarios: usize,
    profiles: usize,
    unfinished_runs: usize,
    owed_runs: usize,
}

#[derive(Serialize)]
struct RunStatus {
    agent_id: String,
    run_id: String,
    name: String,
    /// `finished`, `unfinished`, `running` or `unreadable`.
    state: &'static str,
    totals: Option<Totals>,
}

impl Args {
    pub(crate) async fn execute(self, app: &App) -> Result<CommandOutput> {
        let workspace = app.workspace()?;
        let project = workspace.project()?;
        let agents = app.agents(&workspace)?;
        let url = self.remote.or_else(|| super::sync::usual_remote(&workspace, &agents));
        let remote = url.as_ref().map(|url| Remote::open(url, workspace.variables.all())).transpose()?;
        let mut statuses = Vec::new();
        let mut runs = Vec::new();
        for agent in &agents {
            let tree = if let Some(remote) = &remote { remote.state(agent).await? } else { TreeState::Unsynced };
            let own: Vec<_> = agent.runs().iter().map(|run| RunStatus::of(app, agent, run)).collect();
            statuses.push(AgentStatus {
                local_id: agent.id.clone(),
                name: agent.name(),
                offline: tree == TreeState::Unknown,
                features: agent.count("features"),
                scenarios: count_scenarios(agent),
                profiles: agent.count("profiles"),
                unfinished_runs: own.iter().filter(|run| run.state != "finished").count(),
                owed_runs: SyncState::of(agent)?.pending(agent).len(),
                tree,
            });
            runs.extend(own);
        }
        let row = |own: &AgentStatus| {
            let [features, scenarios, profiles, unfinished, pending] =
                [own.features, own.scenarios, own.profiles, own.unfinished_runs, own.owed_runs].map(|n| n.to_string());
            [own.local_id.clone(), own.tree.name(), features, scenarios, profiles, unfinished, pending]
        };
        app.ui.table(
            ["agent", "tree", "features", "scenarios", "profiles", "unfinished runs", "owed runs"],
            statuses.iter().map(row),
        );
        if !runs.is_empty() {
            let row = |run: &RunStatus| {
                [
                    run.run_id.clone(),
                    run.name.clone(),
                    run.state.into(),
                    run.totals.as_ref().map(Totals::sentence).unwrap_or_default(),
                ]
            };
            app.ui.say("");
            app.ui.table(["run", "name", "state", "result"], runs.iter().rev().take(RUNS_SHOWN).map(row));
        }
        let offline = statuses.iter().any(|own| own.offline);
        Ok(app.ui.output(
            &json!({"project_id": project.id, "offline": offline, "remote": url, "agents": statuses, "runs": runs}),
        ))
    }
}

impl RunStatus {
    fn of(app: &App, agent: &Agent, run: &RunStore) -> Self {
        let run_state = run.brief_state().inspect_err(|problem| app.ui.warning(problem)).ok();
        let state = match &run_state {
            _ if run.is_live() => "running",
            Some(run_state) if run_state.is_complete() => "finished",
            Some(_) => "unfinished",
            None => "unreadable",
        };
        let name = run_state.as_ref().map(|run_state| run_state.header.name.clone()).unwrap_or_default();
        Self {
            agent_id: agent.id.clone(),
            run_id: rook_io::sys::files::name(&run.dir),
            name,
            state,
            totals: run_state.as_ref().map(Totals::of),
        }
    }
}

/// Files are only counted, so that one which does not parse is no error here.
fn count_scenarios(agent: &Agent) -> usize {
    let expanded = (agent.count("suites") > 0).then(|| agent.scenarios(|_| Some(())).ok()).flatten();
    expanded.map_or_else(|| agent.count("scenarios"), |(all, _)| all.len())
}
