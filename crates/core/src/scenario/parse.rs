//! Reads a scenario file, and tells a typo that could change a verdict from a harmless extra key.

use serde_json::{Value, json};

use super::file::ScenarioFile;
use crate::check::{self, CriterionFile};
use crate::yaml::{self, UnknownKey};
use crate::{Problem, Result};

/// Lists whose items a slip of the indentation would join into a text that is never found.
pub(crate) const LISTS_OF_TEXTS: [&str; 4] = ["forbidden", "any", "all", "not_contains"];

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
        let typo = typo.or_else(|| yaml::joined_items(path, text, &LISTS_OF_TEXTS));
        Ok(ParsedScenario { file, warnings, typo })
    }
}

fn could_change_verdict(key: &UnknownKey) -> bool {
    /// How the words begin that this and other tools use for a test, or for what is sent.
    #[rustfmt::skip]
    const STEMS: [&str; 30] = [
        "assert", "expect", "criteri", "check", "forbid", "call", "contain", "equal", "regex", "match", "signal", "rubric",
        "judge", "grader", "valid", "verif", "must", "should", "prohibit", "disallow", "banned", "blacklist", "blocklist",
        "denylist", "threshold", "golden", "ideal", "message", "answer", "negate",
    ];
    #[rustfmt::skip]
    const WORDS: [&str; 18] = [
        "not", "never", "no", "output", "reply", "response", "truth", "tools", "turns", "steps", "max", "min", "require",
        "requires", "required", "evals", "avoid", "deny",
    ];
    /// These describe a thing wherever they stand.
    const LABELS: [&str; 4] = ["id", "type", "objective", "standards"];
    let in_a_test =
        ["acceptance_criteria.", "calls.", "verification_requires."].iter().any(|list| key.path.starts_with(list));
    let words = crate::text::name_words(&key.name);
    let names_a_test =
        words.iter().any(|word| WORDS.contains(&word.as_str()) || STEMS.iter().any(|stem| word.starts_with(stem)));
    let is_misplaced = key.belongs_at.is_some() && !LABELS.contains(&key.name.as_str());
    let is_a_check = check::names().contains(&key.name.as_str());
    in_a_test
        || key.name == "<<"
        || (!key.is_note() && (key.is_near_miss() || names_a_test || is_misplaced || is_a_check))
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
