//! Reads a scenario file, and tells a typo that could change a verdict from a harmless extra key.

use serde_json::{Value, json};

use super::file::ScenarioFile;
use crate::check::{self, CriterionFile};
use crate::yaml::{self, UnknownKey};
use crate::{Problem, Result};

/// A scenario file as it was read.
pub struct ParsedScenario {
    pub file: ScenarioFile,
    pub warnings: Vec<Problem>,
    /// An unknown key that could change the verdict.
    pub typo: Option<Problem>,
}

impl ScenarioFile {
    pub fn parse(path: &str, text: &str) -> Result<ParsedScenario> {
        let (file, unknown) = yaml::parse_noting_unknown(path, text, Self::schema)?;
        let (typos, harmless): (Vec<_>, Vec<_>) = unknown.into_iter().partition(could_change_verdict);
        let placed = |key: &UnknownKey| key.problem().in_file(path, text);
        let read = std::cell::OnceCell::new();
        let cut = yaml::cut_by_comment(path, text, |part| read.get_or_init(|| json!(file).to_string()).contains(part));
        // Finding a key's line takes a pass over the file, so a flood of them is not placed one by one.
        let warnings = harmless.iter().take(20).map(placed).chain(cut).chain(literal_credential(path, &file)).collect();
        let typo = typos.first().map(placed).or_else(|| blank_test(path, text, &file));
        Ok(ParsedScenario { file, warnings, typo })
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
