//! One agent's folder: its description, features and runs.

use std::path::{Path, PathBuf};

use rook_core::{Context, Problem, Result, json, yaml};
use serde_json::{Value, json};

use super::{Project, Workspace};
use crate::store::run::{FrozenFiles, RunStore};
use crate::sys::files;

/// One agent under test, with its profiles, scenarios and runs.
#[derive(Clone)]
pub struct Agent {
    pub workspace: Workspace,
    pub project: Project,
    pub id: String,
    pub dir: PathBuf,
}

/// Something that the agent does, which scenarios are written against.
#[derive(Debug, Clone)]
pub struct Feature {
    pub id: String,
    pub revision: String,
    pub content: Value,
    pub path: PathBuf,
}

impl Agent {
    pub fn new(workspace: &Workspace, project: &Project, id: &str) -> Self {
        Self {
            workspace: workspace.clone(),
            project: project.clone(),
            id: id.to_owned(),
            dir: project.dir.join("agents").join(id),
        }
    }

    pub fn create(workspace: &Workspace, project: &Project, name: &str) -> Result<Self> {
        let agent = Self::new(workspace, project, &super::id_for(name)?);
        if !agent.dir.join("agent.yaml").exists() {
            files::write(&agent.dir.join("agent.yaml"), yaml::to_string(&json!({"local_id": agent.id, "name": name})))?;
        }
        Ok(agent)
    }

    pub fn select(&self) -> Result<()> {
        files::write(&self.project.dir.join("active"), format!("{}\n", self.id))
    }

    /// A path as messages give it: from the workspace's root.
    pub fn shown(&self, path: &Path) -> String {
        files::relative(path, &self.workspace.root)
    }

    pub(super) fn read_yaml(&self, path: &Path) -> Result<String> {
        files::read_yaml(path, self.workspace.limits.yaml_bytes)
    }

    /// `agent.yaml`, which is optional.
    pub fn description(&self) -> Result<Value> {
        let path = self.dir.join("agent.yaml");
        let written: Value =
            if path.is_file() { yaml::parse(&self.shown(&path), &self.read_yaml(&path)?)? } else { Value::Null };
        Ok(if written.is_object() { written } else { json!({"local_id": self.id}) })
    }

    pub fn name(&self) -> String {
        self.description()
            .ok()
            .and_then(|agent| Some(agent["name"].as_str()?.to_owned()))
            .unwrap_or_else(|| self.id.clone())
    }

    pub fn findings(&self) -> Result<Vec<serde_json::Value>> {
        let path = self.dir.join("findings.yaml");
        let listed =
            files::read_text_if_any(&path)?.map(|text| rook_core::yaml::parse::<Option<_>>(&self.shown(&path), &text));
        Ok(listed.transpose()?.flatten().unwrap_or_default())
    }

    pub fn features(&self) -> Result<Vec<Feature>> {
        let read = |path: PathBuf| {
            let content: Value = yaml::parse(&self.shown(&path), &self.read_yaml(&path)?)?;
            let id = content.get("local_id").map_or_else(|| files::stem(&path), json::as_text);
            Ok(Feature { id, revision: json::revision_of(&content), content, path })
        };
        files::yaml_below(&self.dir.join("features"))?.into_iter().map(read).collect()
    }

    /// How many YAML files one of its folders holds.
    pub fn count(&self, folder: &str) -> usize {
        files::yaml_below(&self.dir.join(folder)).map_or(0, |found| found.len())
    }

    /// The folder for its runs. An agent that exists only for a suite gets its workspace now.
    pub fn runs_folder(&self) -> Result<PathBuf> {
        self.workspace.make_for_runs()?;
        let runs = self.dir.join("runs");
        if !self.dir.exists() {
            std::fs::create_dir_all(&runs).context(|| format!("cannot make {}", runs.display()))?;
        }
        Ok(runs)
    }

    /// What a run keeps of this agent and of its profile.
    pub fn frozen_files(&self, profile_text: &str) -> Result<FrozenFiles> {
        let features = self.features()?.into_iter().map(|feature| feature.content).collect();
        Ok(FrozenFiles::of(&self.description()?, &features, profile_text))
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<RunStore> {
        let mut runs: Vec<_> = files::subfolders(&self.dir.join("runs")).into_iter().filter_map(RunStore::at).collect();
        runs.sort_by_cached_key(|run| {
            let id = files::name(&run.dir);
            let (second, n) = id.split_once("Z-").unwrap_or((id.trim_end_matches('Z'), ""));
            (second.to_owned(), n.len(), n.to_owned())
        });
        runs
    }

    /// The run with this id or name, or `latest`.
    pub fn run(&self, wanted: &str) -> Result<RunStore> {
        let by_id = files::inside(&self.dir.join("runs"), wanted).and_then(RunStore::at);
        let named = |run: &RunStore| wanted == "latest" || run.header().is_ok_and(|header| header.name == wanted);
        by_id.or_else(|| self.runs().into_iter().rev().find(named)).ok_or_else(|| match self.runs().last() {
            None => Problem::new(format!("the agent `{}` has no runs", self.id)).remedy("Start one with `rook run`."),
            Some(last) => Problem::new(format!("there is no run `{wanted}`")).remedy(format!(
                "Give an id, a name, `latest` or a run's folder. The latest is {}.",
                files::name(&last.dir)
            )),
        })
    }
}

impl Workspace {
    pub fn agents(&self, project: &Project) -> Vec<Agent> {
        files::subfolders(&project.dir.join("agents"))
            .iter()
            .map(|dir| Agent::new(self, project, &files::name(dir)))
            .collect()
    }

    /// The agent that holds the runs of suites. Where there is none, it is one that has no folder yet.
    pub fn agent_for_suites(&self, asked: Option<&str>) -> Result<Agent> {
        let new_project =
            || Project { id: "default".into(), name: "default".into(), dir: self.dir().join("projects/default") };
        let project = if self.projects().is_empty() { new_project() } else { self.project()? };
        if self.agents(&project).is_empty() {
            return Ok(Agent::new(self, &project, &super::id_for(asked.unwrap_or("agent"))?));
        }
        self.agent(asked)
    }

    /// The agent that was asked for, else the selected one, else the only one.
    pub fn agent(&self, asked: Option<&str>) -> Result<Agent> {
        let project = self.project()?;
        let active =
            files::read_text_if_any(&project.dir.join("active"))?.or_else(|| self.settings.active_entity.clone());
        super::root::choose("agent", self.agents(&project), asked, active.as_deref().map(str::trim), |agent| {
            agent.id.clone()
        })
    }
}
