//! Reads an agent's scenario files, in parallel and without holding them all.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rook_core::profile::Profile;
use rook_core::scenario::{Scenario, ScenarioFile, ScenarioId};
use rook_core::template::Scope;
use rook_core::{Problem, Result, limits, plan, yaml};

use super::{Agent, Feature};
use crate::files;

/// A scenario with the file that defines it, for errors that point there.
pub struct StoredScenario {
    pub id: ScenarioId,
    pub path: PathBuf,
    pub shown: String,
    pub text: String,
    pub file: ScenarioFile,
    typo: Option<Problem>,
}

impl StoredScenario {
    /// The scenario, and a warning for each harmless unknown key.
    pub fn parse(path: PathBuf, shown: String, text: String) -> Result<(Self, Vec<Problem>)> {
        let parsed = ScenarioFile::parse(&shown, &text)?;
        let id = ScenarioId::try_from(parsed.file.local_id.clone().unwrap_or_else(|| files::stem(&path)));
        let id = id.map_err(|problem| problem.at("local_id").in_file(&shown, &text))?;
        Ok((Self { id, path, shown, text, file: parsed.file, typo: parsed.typo }, parsed.warnings))
    }

    pub fn locate(&self, problem: Problem) -> Problem {
        if problem.place.is_some() { problem } else { problem.in_file(&self.shown, &self.text) }
    }

    /// Fails with the reason that the scenario is unrunnable, on its own or with `profile`.
    pub fn compile(&self, agent: &Agent, profile: Option<&Profile>, scope: &mut Scope) -> Result<Scenario> {
        let compile = |scope: &mut Scope| {
            self.typo.clone().map_or(Ok(()), Err)?;
            let mut file = self.file.clone();
            if file.executable == Some(false) {
                let why = file.skip_reason.as_deref().unwrap_or("it is marked `executable: false`");
                return Err(Problem::new(why).at("executable"));
            }
            for (n, criterion) in file.acceptance_criteria.iter_mut().enumerate() {
                if let Some(path) = criterion.params.schema.as_ref().and_then(|schema| schema.as_str()) {
                    let schema =
                        agent.read_yaml(&agent.workspace.root.join(path)).and_then(|text| yaml::parse(path, &text));
                    criterion.params.schema =
                        Some(schema.map_err(|p| p.at("params.schema").at(n).at("acceptance_criteria"))?);
                }
            }
            let scenario = Scenario::compile(self.id.clone(), file, scope)?;
            profile.map(|profile| plan::ensure_runnable(&scenario, profile)).transpose()?;
            for (n, path) in scenario.file.attachments.iter().enumerate() {
                ensure_attachable(agent, path).map_err(|problem| problem.at(n).at("attachments"))?;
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

fn ensure_attachable(agent: &Agent, path: &str) -> Result<()> {
    let limit = agent.workspace.limits.artifact_bytes;
    match std::fs::metadata(agent.workspace.root.join(path)).ok().filter(|file| file.is_file()) {
        None => Err(Problem::new(format!("the attachment {path} is not a file"))
            .remedy("Give its path from the workspace's root.")),
        Some(file) if file.len() > limit as u64 => Err(Problem::new(limits::exceeded(path, limit, "artifact_bytes"))),
        Some(_) => Ok(()),
    }
}

impl Agent {
    /// Gives each scenario to `map` on any thread, and each result to `fold` in the order of the files. Returns a
    /// warning for each unknown key, once. Fails with every file that does not parse or that repeats an id.
    pub(crate) fn each_scenario<T: Send>(
        &self,
        map: impl Fn(StoredScenario) -> T + Sync,
        mut fold: impl FnMut(T),
    ) -> Result<Vec<Problem>> {
        let (paths, others): (Vec<_>, Vec<_>) =
            files::linked_below(&self.dir.join("scenarios"))?.into_iter().partition(|path| files::is_yaml(path));
        let read = |path: &PathBuf| -> Result<_> {
            let (scenarios, warnings) = self.scenarios_in(path)?;
            let mapped: Vec<_> = scenarios.into_iter().map(|scenario| (scenario.id.clone(), map(scenario))).collect();
            Ok((mapped, warnings))
        };
        let mut findings = LoadFindings::default();
        findings.warnings.extend(others.iter().filter_map(|path| self.passed_over(path)).take(20));
        for batch in paths.chunks(1024) {
            let results: Vec<_> =
                if batch.len() < 16 { batch.iter().map(read).collect() } else { batch.par_iter().map(read).collect() };
            for (path, result) in batch.iter().zip(results) {
                match result {
                    Ok((scenarios, warnings)) => {
                        findings.warn(warnings);
                        for (id, mapped) in scenarios {
                            findings.claim_id(self, &id, path);
                            fold(mapped);
                        }
                    }
                    Err(problem) => findings.problems.push(problem),
                }
            }
        }
        Problem::all(findings.problems)?;
        Ok(findings.warnings)
    }

    /// A warning for a file among the scenarios that is not read, unless it is plainly something else.
    fn passed_over(&self, path: &Path) -> Option<Problem> {
        let name = files::name(path).to_lowercase();
        let shown = self.shown(path);
        if !path.exists() {
            return Some(Problem::new(format!("{shown} is a link to nothing")).remedy("Mend it, or remove it."));
        }
        let is_misnamed = !name.contains('.')
            || [".yaml.txt", ".yml.txt", ".yam", ".ymal", ".yalm"].iter().any(|ending| name.ends_with(ending));
        let has_a_goal = || files::read_text(path).is_ok_and(|text| text.contains("\"goal\""));
        (is_misnamed || (name.ends_with(".json") && has_a_goal())).then(|| {
            Problem::new(format!("{shown} is not read as a scenario")).remedy("A scenario's name ends in .yaml.")
        })
    }

    /// The scenarios that one file defines, and its warnings. Nothing beyond this counts on there being one a file.
    fn scenarios_in(&self, path: &Path) -> Result<(Vec<StoredScenario>, Vec<Problem>)> {
        let (scenario, warnings) = StoredScenario::parse(path.to_owned(), self.shown(path), self.read_yaml(path)?)?;
        Ok((vec![scenario], warnings))
    }

    /// The scenarios that `keep` picks something from, in the order of their ids.
    pub fn scenarios<T: Send>(
        &self,
        keep: impl Fn(StoredScenario) -> Option<T> + Sync,
    ) -> Result<(Vec<T>, Vec<Problem>)> {
        let mut kept = Vec::new();
        let warnings =
            self.each_scenario(|scenario| Some((scenario.id.clone(), keep(scenario)?)), |item| kept.extend(item))?;
        kept.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok((kept.into_iter().map(|(_, item)| item).collect(), warnings))
    }

    pub fn scenario_path(&self, id: &ScenarioId) -> PathBuf {
        self.dir.join(format!("scenarios/{id}.yaml"))
    }
}

/// What is wrong with an agent's scenario files, gathered so that one run names it all.
#[derive(Default)]
struct LoadFindings<'a> {
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
    /// The file that defines each id, in lower case: ids name folders, and some file systems ignore case.
    files_by_id: HashMap<String, &'a Path>,
}

impl<'a> LoadFindings<'a> {
    const MOST_WARNINGS: usize = 100;

    fn warn(&mut self, warnings: Vec<Problem>) {
        for warning in warnings {
            let is_known = self.warnings.iter().any(|known| known.message == warning.message);
            if !is_known && self.warnings.len() < Self::MOST_WARNINGS {
                self.warnings.push(warning);
            }
        }
    }

    fn claim_id(&mut self, agent: &Agent, id: &ScenarioId, path: &'a Path) {
        if let Some(other) = self.files_by_id.insert(id.as_str().to_lowercase(), path) {
            let message = format!("{} and {} both have the id `{id}`", agent.shown(other), agent.shown(path));
            self.problems.push(Problem::new(message).remedy("Give each scenario its own `local_id`."));
        }
    }
}
