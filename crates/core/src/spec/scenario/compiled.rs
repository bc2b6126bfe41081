//! A scenario that has been checked, with its criteria ready to examine evidence.

use crate::grade::check::Accepted;
use crate::spec::staging::Stage;
use crate::spec::staging::StagedModel;
use std::sync::Arc;
use std::time::Duration;

use super::capturing::Capturing;
use super::file::ScenarioFile;
use super::id::ScenarioId;
use crate::grade::check::{Capture, Criterion, Probe, ScriptInput};
use crate::observe::evidence::Evidence;
use crate::spec::permission::Action;
use crate::spec::script::Script;
use crate::spec::staging::StagedTools;
use crate::template::{self, Binding, Scope};
use crate::{Problem, Result};

/// A scenario that can be run: it has a goal, and something in it can fail.
pub struct Scenario {
    pub id: ScenarioId,
    pub file: ScenarioFile,
    /// The acceptance criteria, then the `calls` items, the captures, and the answers to pauses.
    pub criteria: Vec<Criterion>,
    pub timeout: Option<Duration>,
    pub tools: Option<Arc<StagedTools>>,
    pub model: Option<Arc<StagedModel>>,
    pub compose: Option<Script>,
    /// In step with the file's `transform`.
    pub transforms: Vec<Script>,
    /// Those that its checks use.
    pub(crate) bindings: Vec<Binding>,
    pub(crate) capturing: Option<Arc<Capturing>>,
    /// Why some of its templates have no value, after [`Scenario::with_captures`].
    why_unfilled: Option<String>,
}

impl Scenario {
    /// Fails with the reason that the scenario is unrunnable.
    pub fn compile(id: ScenarioId, file: ScenarioFile, scope: &mut Scope) -> Result<Self> {
        if file.goal.trim().is_empty() {
            return Err(Problem::new("it has no `goal`").remedy("Add the message to send to the agent.").at("goal"));
        }
        if let Some(n) = file.forbidden.iter().position(|text| text.trim().is_empty()) {
            return Err(Problem::new("a `forbidden` entry is blank").remedy("Remove it.").at(n).at("forbidden"));
        }
        if file.repeat.is_some_and(|repeat| !(1..=crate::limits::MOST_ATTEMPTS).contains(&repeat)) {
            return Err(Problem::new("`repeat` is from 1 to 1,000").remedy("Change or remove it.").at("repeat"));
        }
        let mut criteria = Vec::new();
        let used_before = scope.used.len();
        let vars_before = scope.used_vars.len();
        for (n, written) in file.acceptance_criteria.iter().enumerate() {
            criteria.push(
                Criterion::compile(n, written, &file.vars, scope).map_err(|p| p.at(n).at("acceptance_criteria"))?,
            );
        }
        for (n, written) in file.calls.iter().enumerate() {
            criteria.push(Criterion::of_call(n, written).map_err(|p| p.at(n).at("calls"))?);
        }
        for (n, written) in file.expanded.captures.iter().enumerate() {
            let capture = Capture::compile(written).map_err(|p| p.at(n).at("expanded.captures"))?;
            criteria.push(Criterion::of_capture(n, capture));
        }
        let mut answering: Vec<_> = file.expanded.decisions.iter().map(|own| own.turn).collect();
        answering.dedup();
        criteria.extend(answering.into_iter().map(|turn| Criterion::of_answer(turn, &file.expanded.decisions)));
        if file.expanded.templates.iter().any(|own| own.at.iter().take(2).eq(["expanded", "decisions"])) {
            return Err(Problem::new("an answer to a pause cannot name a capture")
                .remedy("Write the value out.")
                .at("turns"));
        }
        Criterion::share_awaited(&mut criteria);
        if file.has_snapshots() {
            let snapshots = file.acceptance_criteria.iter().filter(|own| own.check.as_deref() == Some("snapshot"));
            let mut subjects = std::collections::HashSet::new();
            if !snapshots.map(|own| (&own.params.of, &own.turn)).all(|subject| subjects.insert(subject)) {
                return Err(Problem::new("two snapshots are of the same thing")
                    .remedy("Keep one.")
                    .at("acceptance_criteria"));
            }
            let accepted = Arc::new(Accepted {
                values: file.expanded.snapshots.clone(),
                is_updated: file.expanded.updates_snapshots,
                command: file.command_to_run(id.as_str(), "--update-snapshots"),
            });
            criteria.iter_mut().for_each(|criterion| criterion.accepted = Some(accepted.clone()));
        }
        let is_captured =
            |name: &str| file.expanded.captures.iter().any(|own| name.split('.').next() == Some(&own.name));
        let is_lacking = |name: &&String| template::var(&file.vars, name).is_none() && !is_captured(name);
        if let Some(name) = scope.used_vars[vars_before..].iter().find(is_lacking) {
            return Err(template::no_such_var(name, "a check").at("acceptance_criteria"));
        }
        if file.forbidden.is_empty() && !criteria.iter().any(|criterion| criterion.required) {
            return Err(Problem::new("nothing in it can fail")
                .remedy("Add an `expect` item, a required criterion, a `calls` item or a `forbidden` string.")
                .at("acceptance_criteria"));
        }
        let timeout =
            file.timeout_seconds.map(crate::limits::seconds).transpose().map_err(|p| p.at("timeout_seconds"))?;
        let capturing = (!file.expanded.captures.is_empty()).then(|| Capturing::compile(&file)).transpose()?;
        let tools = file.tools.as_ref().map(StagedTools::compile).transpose().map_err(|p| p.at("tools"))?.map(Arc::new);
        let model = file.model.as_ref().map(StagedModel::compile).transpose().map_err(|p| p.at("model"))?.map(Arc::new);
        let bindings = scope.used[used_before..].to_vec();
        criteria.iter_mut().for_each(|criterion| criterion.renew_scripts(&file.expanded.regraded));
        if file.compose.is_some() && file.is_multi_turn() {
            let problem = Problem::new("`compose` makes the one message of a scenario, and this has several");
            return Err(problem.remedy("Write the messages out, or give each its own scenario.").at("compose"));
        }
        let compose = file.compose.as_ref().map(|own| own.compile().map_err(|p| p.at("compose"))).transpose()?;
        let transforms = file.transform.iter().enumerate().map(|(n, own)| own.compile().map_err(|p| p.at(n)));
        let transforms = transforms.collect::<Result<_>>().map_err(|p| p.at("transform"))?;
        Ok(Self {
            id,
            file,
            criteria,
            timeout,
            tools,
            model,
            compose,
            transforms,
            bindings,
            capturing: capturing.map(Arc::new),
            why_unfilled: None,
        })
    }

    /// The scenario to grade `evidence` by, if it has captures: they are in its `vars`, and in its checks.
    pub fn with_captures(&self, evidence: &Evidence) -> Option<Self> {
        let capturing = self.capturing.as_ref()?;
        // Its probes are never made, so they need no variables.
        let compile = |file| Self::compile(self.id.clone(), file, &mut Scope::new(&|_| None));
        let filled = capturing.fill(&self.file, capturing.read(evidence.responses()));
        let (mut scenario, why) = match filled.and_then(|(file, why)| Ok((compile(file)?, why))) {
            Ok(filled) => filled,
            Err(problem) => {
                (compile(self.file.clone()).ok()?, Some(format!("a captured value does not fit: {}", problem.message)))
            }
        };
        scenario.why_unfilled = why;
        for (own, before) in scenario.criteria.iter_mut().zip(&self.criteria) {
            own.take_fingerprints(before);
        }
        Some(scenario)
    }

    /// Why the criterion with this index holds a stand-in, and so cannot be examined.
    pub(crate) fn why_unfilled(&self, index: usize) -> Option<&str> {
        let criteria = self.file.acceptance_criteria.len();
        let (list, n) = index.checked_sub(criteria).map_or(("acceptance_criteria", index), |n| ("calls", n));
        let is_here = |at: &[String]| matches!(at, [key, own, ..] if key == list && *own == n.to_string());
        self.file.expanded.templates.iter().any(|template| is_here(&template.at)).then(|| self.unfilled())
    }

    fn unfilled(&self) -> &str {
        self.why_unfilled.as_deref().unwrap_or("it waits for a capture")
    }

    /// Whether a capture that found nothing ended the conversation before its last message.
    pub(crate) fn was_cut_short(&self, evidence: &Evidence) -> bool {
        let can_end_early = self.capturing.is_some() || self.file.answers_pauses();
        can_end_early && evidence.error.is_none() && evidence.turns <= self.file.setup_messages.len()
    }

    /// Why not all of it was sent and filled in.
    pub fn why_incomplete(&self, evidence: &Evidence) -> Option<String> {
        if self.was_cut_short(evidence) {
            let is_an_answer = self.file.expanded.decisions.iter().any(|own| own.turn == evidence.turns + 1);
            let why = if is_an_answer {
                "the agent was not waiting for the answer that the next turn gives"
            } else {
                "a capture found nothing"
            };
            return Some(format!("{why}, so the conversation ended at turn {}", evidence.turns));
        }
        (!self.file.expanded.templates.is_empty()).then(|| self.unfilled().to_owned())
    }

    /// Each probe that the checks ask for, with the key that its result is saved under.
    pub fn probes(&self) -> impl Iterator<Item = (&str, &Probe)> {
        let parts = self.criteria.iter().flat_map(Criterion::parts);
        parts.filter_map(|criterion| Some((criterion.fingerprint.as_str(), criterion.probe()?)))
    }

    pub(crate) fn needs_files(&self) -> bool {
        matches!(self.file.output_kind.as_deref(), Some("file" | "image"))
            || self.probes().any(|(_, probe)| matches!(probe, Probe::Files(_)))
            || self.criteria.iter().any(Criterion::speaks_of_a_picture)
    }

    /// Each `script` check, with the key that its result is saved under and the calls to make.
    pub fn script_checks(&self, evidence: &Evidence) -> Vec<(&str, &Script, Vec<ScriptInput>)> {
        let mut checks = Vec::new();
        for criterion in self.criteria.iter().flat_map(Criterion::parts) {
            if let Some(Probe::Script { script, .. }) = criterion.probe() {
                checks.push((&*criterion.fingerprint, script, criterion.script_inputs(evidence, &self.file.vars)));
            }
        }
        checks
    }

    pub(crate) fn awaits_a_call(&self) -> bool {
        self.criteria.iter().flat_map(Criterion::parts).any(Criterion::is_about_a_pause)
    }

    /// The snapshots that `evidence` gives, or else why it gives none.
    pub fn take_snapshots(&self, evidence: &Evidence) -> Result<template::Vars, String> {
        self.was_cut_short(evidence).then(|| self.why_incomplete(evidence)).flatten().map_or(Ok(()), Err)?;
        let taken: template::Vars =
            self.criteria.iter().filter_map(|own| own.take_snapshot(evidence)).collect::<Result<_, _>>()?;
        if crate::secret::holds_a_mask(&serde_json::json!(taken).to_string()) {
            return Err("it would hold a secret; put the argument or a pattern for it under `ignore`".into());
        }
        Ok(taken)
    }

    pub fn needs_a_judge(&self) -> bool {
        self.criteria.iter().any(Criterion::needs_model) || !self.file.success_signals().is_empty()
    }

    /// What one attempt at it has staged, if anything.
    pub fn stage(&self) -> Option<Stage> {
        let stage =
            (self.tools.is_some() || self.model.is_some()).then(|| Stage::new(self.tools.clone().unwrap_or_default()));
        Some(stage?.with_model(self.model.clone(), self.file.setup_messages.len() + 1))
    }

    pub fn has_script_checks(&self) -> bool {
        self.probes().any(|(_, probe)| matches!(probe, Probe::Script { .. }))
    }

    /// Every function that it names.
    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        let of_checks = self
            .probes()
            .filter_map(|(_, probe)| if let Probe::Script { script, .. } = probe { Some(script) } else { None });
        of_checks.chain(&self.compose).chain(&self.transforms)
    }

    /// What it would do that needs a grant.
    pub fn actions(&self) -> Vec<Action> {
        let rewriting = self.compose.iter().chain(&self.transforms).map(Script::action);
        self.probes().flat_map(|(_, probe)| probe.actions()).chain(rewriting).collect()
    }
}
