//! A scenario that has been checked, with its criteria ready to examine evidence.

use std::time::Duration;

use super::file::ScenarioFile;
use super::id::ScenarioId;
use crate::check::{Criterion, Probe};
use crate::permission::Action;
use crate::template::{Binding, Scope};
use crate::{Problem, Result};

/// A scenario that can be run: it has a goal, and something in it can fail.
pub struct Scenario {
    pub id: ScenarioId,
    pub file: ScenarioFile,
    /// The acceptance criteria, then the `calls` items, then the `verification_requires` items.
    pub criteria: Vec<Criterion>,
    pub timeout: Option<Duration>,
    /// Those that its checks use.
    pub(crate) bindings: Vec<Binding>,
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
        for (n, written) in file.acceptance_criteria.iter().enumerate() {
            criteria.push(Criterion::compile(n, written, scope).map_err(|p| p.at(n).at("acceptance_criteria"))?);
        }
        for (n, written) in file.calls.iter().enumerate() {
            criteria.push(Criterion::of_call(n, written).map_err(|p| p.at(n).at("calls"))?);
        }
        if file.forbidden.is_empty() && !criteria.iter().any(|criterion| criterion.required) {
            return Err(Problem::new("nothing in it can fail")
                .remedy("Add a required criterion, a `calls` item or a `forbidden` string.")
                .at("acceptance_criteria"));
        }
        let timeout =
            file.timeout_seconds.map(crate::limits::seconds).transpose().map_err(|p| p.at("timeout_seconds"))?;
        Ok(Self { id, file, criteria, timeout, bindings: scope.used[used_before..].to_vec() })
    }

    /// Each probe that the checks ask for, with the key that its result is saved under.
    pub fn probes(&self) -> impl Iterator<Item = (&str, &Probe)> {
        self.criteria.iter().filter_map(|criterion| Some((criterion.fingerprint.as_str(), criterion.probe()?)))
    }

    pub(crate) fn needs_files(&self) -> bool {
        matches!(self.file.output_kind.as_deref(), Some("file" | "image"))
            || self.probes().any(|(_, probe)| matches!(probe, Probe::Files(_)))
    }

    /// What its checks would do that needs a grant.
    pub fn actions(&self) -> Vec<Action> {
        self.probes().flat_map(|(_, probe)| probe.actions()).collect()
    }
}

impl AsRef<Scenario> for Scenario {
    fn as_ref(&self) -> &Self {
        self
    }
}
