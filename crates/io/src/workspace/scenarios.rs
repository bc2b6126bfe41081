//! A scenario with the place that defines it: a file of its own, or an item of a suite and a row of its table.

use rook_core::spec::scenario::FromDefaults;
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rook_core::grade::check::{ContextFile, CriterionFile};
use rook_core::run::plan;
use rook_core::spec::profile::Profile;
use rook_core::spec::scenario::{Scenario, ScenarioFile, ScenarioId, Templated, VarNames};
use rook_core::template::Scope;
use rook_core::{Problem, Result, limits, yaml};

use super::{Agent, Feature};
use crate::sys::files;

/// A scenario with the file that defines it, for errors that point there.
pub struct StoredScenario {
    pub id: ScenarioId,
    pub path: PathBuf,
    pub shown: String,
    /// Empty for a scenario of a suite.
    pub text: String,
    pub file: ScenarioFile,
    /// The id of the suite's item that it comes from, which all of that item's rows share.
    pub item: Option<ScenarioId>,
    /// The profiles of its suite that it is not sent through.
    pub not_for: Arc<[String]>,
    /// Set for a scenario of a suite.
    pub of_defaults: Option<Arc<FromDefaults>>,
    /// A row that does not fit its templates may have no tags, class or category to be selected by.
    pub has_labels: bool,
    /// Such as `orders.csv, row 3`.
    pub(super) row: Option<String>,
    pub(super) origin: Option<Arc<Templated>>,
    /// Those of its item, and its row's columns.
    pub(super) var_names: Option<(Arc<VarNames>, Vec<String>)>,
    /// Why it cannot run, whatever the profile.
    pub(super) flaw: Option<Problem>,
}

impl StoredScenario {
    pub fn parse(path: PathBuf, shown: String, text: String) -> Result<Self> {
        let parsed = ScenarioFile::parse(&shown, &text)?;
        let id = ScenarioId::try_from(parsed.file.local_id.clone().unwrap_or_else(|| files::stem(&path)));
        let id = id.map_err(|problem| problem.at("local_id").in_file(&shown, &text))?;
        let origin = parsed.origin.map(Arc::new);
        Ok(Self {
            has_labels: true,
            id,
            path,
            shown,
            text,
            file: parsed.file,
            item: None,
            row: None,
            not_for: Arc::default(),
            of_defaults: None,
            origin,
            var_names: None,
            flaw: parsed.typo,
        })
    }

    pub fn locate(&self, problem: Problem) -> Problem {
        match &self.origin {
            _ if problem.place.is_some() => problem,
            Some(origin) => in_row(origin.locate(problem), self.row.as_deref()),
            None => problem.in_file(&self.shown, &self.text),
        }
    }

    /// Its file's text, or for a scenario of a suite, the long form that it expands to.
    pub fn as_yaml(&self) -> Cow<'_, str> {
        if self.text.is_empty() { yaml::to_string(&self.file).into() } else { self.text.as_str().into() }
    }

    /// The ids that select it: its own, and its item's.
    pub fn names(&self) -> [&ScenarioId; 2] {
        [&self.id, self.item.as_ref().unwrap_or(&self.id)]
    }

    /// Refuses a change that would rewrite or remove the whole suite that it is in.
    pub fn ensure_own_file(&self) -> Result<()> {
        let Some(item) = &self.item else { return Ok(()) };
        Err(Problem::new(format!("{item} is in the suite {}, which rook does not edit", self.shown))
            .remedy("Change it there; `excluded: true` keeps an item out of every run."))
    }

    /// Fails with the reason that the scenario is unrunnable, on its own or with `profile`.
    pub fn compile(&self, agent: &Agent, profile: Option<&Profile>, scope: &mut Scope) -> Result<Scenario> {
        let compile = |scope: &mut Scope| {
            self.flaw.clone().map_or(Ok(()), Err)?;
            if let Some((names, columns)) = &self.var_names {
                names.ensure_no_slip(&self.file.vars, columns, &profile.map(Profile::sent_vars).unwrap_or_default())?;
            }
            let mut file = self.file.clone();
            if file.executable == Some(false) {
                let why = file.skip_reason.as_deref().unwrap_or("it is marked `executable: false`");
                return Err(Problem::new(why).at("executable"));
            }
            let typed = self.origin.as_ref().map_or(&self.file, |origin| &origin.outline);
            file.ensure_tests_hold(typed, self.item.is_some(), scope)?;
            file.judge_descriptions();
            file.expanded.table = self.item.iter().filter(|_| self.row.is_some()).map(ScenarioId::as_str).collect();
            let folder = PathBuf::from(&file.expanded.folder);
            for (n, criterion) in file.acceptance_criteria.iter_mut().enumerate() {
                inline_files(agent, &folder, criterion).map_err(|p| p.at(n).at("acceptance_criteria"))?;
            }
            for path in &mut file.attachments {
                *path = folder.join(&*path).to_string_lossy().into_owned();
            }
            if file.has_snapshots() {
                file.expanded.source.clone_from(&self.shown);
                file.expanded.snapshots = super::accepted::read(&agent.workspace.root, &file, &self.id)?;
            }
            let scenario = Scenario::compile(self.id.clone(), file, scope)?;
            profile.map(|profile| plan::ensure_runnable(&scenario, profile)).transpose()?;
            for (n, path) in scenario.file.attachments.iter().enumerate() {
                ensure_attachable(agent, path).map_err(|problem| problem.at(n).at("attachments"))?;
            }
            for script in scenario.scripts() {
                crate::scripts::ensure_exists(script, &agent.workspace.root.join(&folder))?;
            }
            Ok(scenario)
        };
        compile(scope).map_err(|problem| self.locate(problem))
    }

    /// Whether the feature that it is pinned to has changed or gone.
    pub fn is_stale(&self, features: &[Feature]) -> bool {
        let Some((id, pinned)) = self.file.feature_id.as_ref().zip(self.file.feature_revision_id.as_ref()) else {
            return false;
        };
        !features.is_empty() && !features.iter().any(|feature| feature.id == *id && feature.revision == *pinned)
    }
}

/// Names the table's row that `problem` is about, if it is about one.
pub(super) fn in_row(problem: Problem, row: Option<&str>) -> Problem {
    let Some(row) = row else { return problem };
    Problem { message: format!("{} ({row})", problem.message), ..problem }
}

/// Puts each schema and context file that is given as a path from `folder` in its place, so that the run freezes it.
fn inline_files(agent: &Agent, folder: &Path, criterion: &mut CriterionFile) -> Result<()> {
    for (n, alternative) in criterion.any_of.iter_mut().enumerate() {
        inline_files(agent, folder, alternative).map_err(|p| p.at(n).at("any_of"))?;
    }
    if let Some(path) = criterion.params.schema.as_ref().and_then(|schema| schema.as_str()) {
        let text = agent.read_yaml(&agent.workspace.root.join(folder).join(path));
        let schema = text.and_then(|text| yaml::parse(path, &text)).map_err(|p| p.at("params.schema"))?;
        criterion.params.schema = Some(schema);
    }
    let limit = agent.workspace.limits.judge_evidence_bytes;
    let mut bytes = criterion.params.reference.as_ref().map_or(0, String::len);
    for item in &mut criterion.params.context {
        if let Some(name) = item.as_str() {
            let file = read_context(&agent.workspace.root.join(folder), name, limit);
            *item = file.map_err(|problem| problem.at("params.context"))?.to_param();
        }
        bytes += item["text"].as_str().map_or(0, str::len);
    }
    if bytes > limit {
        let message = limits::exceeded("a criterion's reference and context", limit, "judge_evidence_bytes");
        return Err(Problem::new(message).at("params"));
    }
    Ok(())
}

/// A file of a criterion's `context`. It is never cut, since the part that was cut could be the one that matters.
pub fn read_context(folder: &Path, name: &str, limit: usize) -> Result<ContextFile> {
    let path = folder.join(name);
    let shown = format!("the context file {}", rook_core::text::clip(name, 120));
    let Some(found) = std::fs::metadata(&path).ok().filter(|found| found.is_file()) else {
        return Err(Problem::new(format!("{shown} is not there"))
            .remedy("Give its path from the workspace's root, or from the folder of its suite or table."));
    };
    if found.len() > limit as u64 {
        return Err(Problem::new(limits::exceeded(&shown, limit, "judge_evidence_bytes")));
    }
    let text = files::read_text(&path)?;
    if text.contains('\0') || text.starts_with("%PDF-") {
        return Err(Problem::new(format!("{shown} is not text")).remedy("Save it as Markdown or plain text."));
    }
    Ok(ContextFile { name: name.to_owned(), text })
}

fn ensure_attachable(agent: &Agent, path: &str) -> Result<()> {
    let limit = agent.workspace.limits.artifact_bytes;
    files::note_read(&agent.workspace.root.join(path));
    match std::fs::metadata(agent.workspace.root.join(path)).ok().filter(|file| file.is_file()) {
        None => Err(Problem::new(format!("the attachment {path} is not a file"))
            .remedy("Give its path from the workspace's root, or in a suite from the suite's folder.")),
        Some(file) if file.len() > limit as u64 => Err(Problem::new(limits::exceeded(path, limit, "artifact_bytes"))),
        Some(_) => Ok(()),
    }
}

impl Agent {
    pub fn scenario_path(&self, id: &ScenarioId) -> PathBuf {
        self.dir.join(format!("scenarios/{id}.yaml"))
    }
}
