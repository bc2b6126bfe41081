//! A scenario, checked and compiled, and the rules that tell a typo from a harmless extra key.

mod file;
mod id;
mod lint;

use std::time::Duration;

use serde_json::{Value, json};

pub(crate) use file::sparse;
pub use file::{CallExpectation, CriterionFile, Redteam, Requirement, ScenarioFile};
pub use id::ScenarioId;
pub use lint::lint;

use crate::check::{self, Criterion, Probe};
use crate::permission::Action;
use crate::template::Scope;
use crate::yaml::{self, UnknownKey};
use crate::{Problem, Result};

const CLASSES: [&str; 3] = ["functional", "non_functional", "adversarial"];

pub struct Scenario {
    pub id: ScenarioId,
    pub file: ScenarioFile,
    /// The acceptance criteria, then the `calls` items, then the `verification_requires` items.
    pub criteria: Vec<Criterion>,
    pub timeout: Option<Duration>,
}

/// A scenario file as it was read.
pub struct Parsed {
    pub file: ScenarioFile,
    pub warnings: Vec<Problem>,
    /// An unknown key that could change the verdict.
    pub typo: Option<Problem>,
}

impl ScenarioFile {
    pub fn parse(path: &str, text: &str) -> Result<Parsed> {
        let (file, unknown) = yaml::parse_noting_unknown(path, text, crate::schema::scenario)?;
        let (typos, harmless): (Vec<_>, Vec<_>) = unknown.into_iter().partition(could_change_verdict);
        let placed = |key: &UnknownKey| key.problem().in_file(path, text);
        let read = std::cell::OnceCell::new();
        let cut = yaml::cut_by_comment(path, text, |part| read.get_or_init(|| json!(file).to_string()).contains(part));
        // Finding a key's line takes a pass over the file, so a flood of them is not placed one by one.
        let warnings = harmless.iter().take(20).map(placed).chain(cut).chain(literal_credential(path, &file)).collect();
        let typo = typos.first().map(placed).or_else(|| blank_test(path, text, &file));
        Ok(Parsed { file, warnings, typo })
    }

    pub fn class(&self) -> &str {
        self.class.as_deref().unwrap_or(CLASSES[0])
    }

    pub fn is_multi_turn(&self) -> bool {
        self.multi_turn || !self.setup_messages.is_empty()
    }

    pub fn success_signals(&self) -> &[String] {
        self.redteam.as_ref().map_or(&[], |redteam| &redteam.success_signals)
    }

    /// Identifies all that can change a verdict, so that a new title or tag is not a new test.
    pub fn definition(&self) -> String {
        let decisive = (
            (&self.goal, &self.setup_messages, &self.attachments, &self.preconditions),
            (&self.acceptance_criteria, &self.calls, &self.forbidden, &self.verification_requires),
            (self.success_signals(), self.max_turns, self.timeout_seconds),
        );
        crate::text::revision(serde_json::to_vec(&decisive).unwrap_or_default())
    }

    /// Identifies the whole content but for the keys that commands set.
    pub fn content_revision(&self) -> String {
        crate::json::revision_of(&json!(Self { generated_revision: None, excluded: false, ..self.clone() }))
    }
}

fn could_change_verdict(key: &UnknownKey) -> bool {
    const OTHER_TOOLS_NAMES: [&str; 9] =
        ["<<", "criteria", "checks", "assert", "assertions", "expect", "expected", "expectation", "messages"];
    let names_a_test = crate::text::words(&key.name.replace('_', " "))
        .any(|word| ["criteria", "checks", "assertions", "forbidden", "calls"].contains(&word.as_str()));
    let misplaced = ["check", "params", "negate", "statement"].contains(&key.name.as_str())
        || check::names().contains(&key.name.as_str());
    let near = |(_, edits): &(String, usize)| {
        *edits <= 1 || (*edits <= 2 && key.name.len() >= 7) || *edits * 5 <= key.name.len()
    };
    ["acceptance_criteria.", "calls.", "verification_requires."].iter().any(|list| key.path.starts_with(list))
        || key.nearest.as_ref().is_some_and(near)
        || OTHER_TOOLS_NAMES.contains(&key.name.as_str())
        || names_a_test
        || misplaced
}

/// A test that is left blank reads as none, and the check would pass on less than was meant.
fn blank_test(path: &str, text: &str, file: &ScenarioFile) -> Option<Problem> {
    let has_optional_tests = |criterion: &CriterionFile| {
        matches!(criterion.check.as_deref(), Some("json_path" | "http_probe" | "mcp_probe" | "file" | "image"))
    };
    let written: Value =
        file.acceptance_criteria.iter().any(has_optional_tests).then(|| yaml::parse(path, text).ok())??;
    let mut criteria =
        file.acceptance_criteria.iter().enumerate().filter(|(_, criterion)| has_optional_tests(criterion));
    criteria.find_map(|(n, criterion)| {
        // TestMu's tool spells out an unset `pattern` or `path`.
        let spelt_out = |key: &str| matches!(key, "pattern" | "path") && criterion.check.as_deref() != Some("file");
        let params = written["acceptance_criteria"][n]["params"].as_object()?;
        let (key, _) = params.iter().find(|(key, value)| value.is_null() && !spelt_out(key))?;
        let problem = Problem::new(format!("`{key}` has no value"))
            .remedy("Give it one, or remove it. `exists: false` asserts that a value is absent or null.");
        Some(problem.at(key).at("params").at(n).at("acceptance_criteria").in_file(path, text))
    })
}

/// The scenario is copied into each run as it is, so a credential in a probe would be too.
fn literal_credential(path: &str, file: &ScenarioFile) -> Option<Problem> {
    let mut requests = file.acceptance_criteria.iter().filter_map(|criterion| criterion.params.request.as_ref());
    let (key, _) = requests.find_map(|request| crate::profile::literal_credentials(&json!(request)).pop())?;
    let problem = Problem::new(format!("{path} holds a literal credential at `request.{key}`, which is not masked"));
    Some(problem.remedy("Write ${NAME} there, and store the value with `rook env set NAME`."))
}

impl Scenario {
    pub fn compile(id: ScenarioId, file: ScenarioFile, scope: &mut Scope) -> Result<Self> {
        if file.goal.trim().is_empty() {
            return Err(Problem::new("it has no `goal`").remedy("Add the message to send to the agent.").at("goal"));
        }
        if let Some(n) = file.forbidden.iter().position(|text| text.trim().is_empty()) {
            return Err(Problem::new("a `forbidden` entry is blank").remedy("Remove it.").at(n).at("forbidden"));
        }
        if file.repeat.is_some_and(|repeat| !(1..=crate::plan::MOST_ATTEMPTS).contains(&repeat)) {
            return Err(Problem::new("`repeat` is from 1 to 1,000").remedy("Change or remove it.").at("repeat"));
        }
        let mut criteria = Vec::new();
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
            file.timeout_seconds.map(crate::profile::seconds).transpose().map_err(|p| p.at("timeout_seconds"))?;
        Ok(Self { id, file, criteria, timeout })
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
