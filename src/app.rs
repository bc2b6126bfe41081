//! What every command starts from: the global flags, the workspace that they lead to, and the console.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Once;

use rook_core::{Problem, Result};
use rook_io::store::run::RunStore;
use rook_io::workspace::variables::Variables;
use rook_io::workspace::{Agent, ScenarioSet, Workspace};

use crate::ui::Console;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Globals {
    /// Look for the workspace from this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// The agent, where the project has several
    #[arg(long, alias = "entity", global = true, value_name = "ID")]
    agent: Option<String>,
    /// Take values for ${VAR} from this file; the environment wins
    #[arg(long, global = true, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    /// Write one JSON document to stdout, and all prose to stderr
    #[arg(long, global = true)]
    json: bool,
    /// Never ask: confirm every step, and grant whatever no deny rule forbids
    #[arg(long, short, global = true)]
    yes: bool,
    /// Write events to stderr as they happen
    #[arg(long, global = true)]
    verbose: bool,
}

/// What a command knows before it reads its own flags.
pub(crate) struct App {
    pub ui: Console,
    pub start: PathBuf,
    /// The values of `--env-file`.
    pub given: Variables,
    pub asked_agent: Option<String>,
    pub yes: bool,
    env_files: Vec<PathBuf>,
    warned_of_settings: Once,
}

impl App {
    pub(crate) fn new(globals: Globals) -> Self {
        Self {
            ui: Console::new(globals.json, globals.verbose),
            start: globals.directory.unwrap_or_else(|| ".".into()),
            given: Variables::default(),
            asked_agent: globals.agent,
            yes: globals.yes,
            env_files: globals.env_file,
            warned_of_settings: Once::new(),
        }
    }

    /// The same flags, in another folder and with other values.
    pub(crate) fn within(&self, start: &Path, given: Variables) -> Self {
        let ui = Console::new(self.ui.json, self.ui.verbose);
        Self {
            ui,
            start: start.to_owned(),
            given,
            asked_agent: self.asked_agent.clone(),
            yes: self.yes,
            env_files: Vec::new(),
            warned_of_settings: Once::new(),
        }
    }

    pub(crate) fn quiet(&self) -> Self {
        let mut quiet = self.within(&self.start, self.given.clone());
        quiet.ui.is_quiet = true;
        quiet
    }

    /// A later file wins over an earlier one.
    pub(crate) fn load_variables(&mut self) -> Result<()> {
        for path in &self.env_files {
            self.given = Variables::read(path)
                .map_err(|problem| problem.at("--env-file"))?
                .over(std::mem::take(&mut self.given).into_values());
        }
        Ok(())
    }

    pub(crate) fn can_ask(&self) -> bool {
        let in_ci = ["CI", "GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "JENKINS_URL"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        !self.yes && !in_ci && std::io::stdin().is_terminal()
    }

    pub(crate) fn workspace(&self) -> Result<Workspace> {
        let workspace = Workspace::find(&self.start, &self.given)?;
        self.ui.event(|| format!("workspace {}", workspace.root.display()));
        self.warned_of_settings.call_once(|| {
            for warning in workspace.home.settings.warnings.iter().chain(&workspace.settings.warnings) {
                self.ui.warning(warning);
            }
        });
        Ok(workspace)
    }

    /// For a command that makes a workspace, or can do without one.
    pub(crate) fn workspace_or_here(&self) -> Result<Workspace> {
        Workspace::find_or_here(&self.start, &self.given)
    }

    pub(crate) fn agent(&self) -> Result<Agent> {
        self.workspace()?
            .agent(self.asked_agent.as_deref())
            .inspect(|agent| self.ui.event(|| format!("agent {}", agent.id)))
    }

    /// The scenarios in the files that were named, which need no workspace, or else the agent's own.
    pub(crate) fn scenario_set(&self, named: &[PathBuf]) -> Result<ScenarioSet> {
        if named.is_empty() {
            return ScenarioSet::of(&self.agent()?);
        }
        let found = |path: &PathBuf| Some(self.start.join(path)).filter(|there| there.exists()).unwrap_or(path.clone());
        let agent = self.workspace_for_suites()?.agent_for_suites(self.asked_agent.as_deref())?;
        ScenarioSet::named(&agent, &named.iter().map(found).collect::<Vec<_>>())
    }

    /// The agent of a run that was planned earlier or elsewhere. One of named `suites` needs no workspace.
    pub(crate) fn agent_of_run(&self, agent_id: &str, suites: &[String]) -> Result<Agent> {
        if suites.is_empty() {
            self.workspace()?.agent(Some(agent_id))
        } else {
            self.workspace_for_suites()?.agent_for_suites(Some(agent_id))
        }
    }

    fn workspace_for_suites(&self) -> Result<Workspace> {
        self.workspace().or_else(|_| self.workspace_or_here())
    }

    /// The agent that was asked for, or else all of the project's.
    pub(crate) fn agents(&self, workspace: &Workspace) -> Result<Vec<Agent>> {
        match &self.asked_agent {
            Some(id) => Ok(vec![workspace.agent(Some(id))?]),
            None => Ok(workspace.agents(&workspace.project()?)),
        }
    }

    /// A run by its id, its name, `latest` or its folder. A folder needs no workspace.
    pub(crate) fn run(&self, wanted: &str) -> Result<RunStore> {
        let by_path = || RunStore::at(wanted.into()).or_else(|| RunStore::at(self.start.join(wanted)));
        if wanted.contains('/') {
            let missing = || {
                Problem::new(format!("{wanted} is not a run's folder")).remedy("Give the folder that holds run.yaml.")
            };
            return by_path().ok_or_else(missing);
        }
        self.agent().and_then(|agent| agent.run(wanted)).or_else(|problem| by_path().ok_or(problem))
    }
}
