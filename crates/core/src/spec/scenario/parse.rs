//! Reads a scenario file, and tells a typo that could change a verdict from a harmless extra key.

use std::sync::Arc;

use serde_json::{Value, json};

use super::file::ScenarioFile;
use super::row::Row;
use super::short_form;
use super::templated::{Templated, Templating};
use crate::grade::check::{self, CriterionFile};
use crate::yaml::{self, Source, UnknownKey};
use crate::{Problem, Result};

/// Lists whose items a slip of the indentation would join into a text that is never found.
pub(crate) const LISTS_OF_TEXTS: [&str; 4] = ["forbidden", "any", "all", "not_contains"];

/// A scenario file as it was read.
pub struct ParsedScenario {
    pub file: ScenarioFile,
    pub warnings: Vec<Problem>,
    /// An unknown key that could change the verdict.
    pub typo: Option<Problem>,
    /// Where the file has a short form, this tells which line each key of the long form came from.
    pub origin: Option<Templated>,
}

/// The keys that are read on a tree, which keeps their values as they were typed.
const SHORT_FORMS: [&str; 3] = ["expect", "turns", "vars"];

impl ScenarioFile {
    pub fn parse(path: &str, text: &str) -> Result<ParsedScenario> {
        let read = yaml::parse_noting_unknown::<Self>(path, text, Self::schema);
        let has_short_form = match &read {
            Ok((file, unknown)) => {
                !file.vars.is_empty() || unknown.iter().any(|key| SHORT_FORMS.contains(&key.path.as_str()))
            }
            Err(_) => text.contains("vars"),
        };
        if has_short_form {
            return parse_short_form(Arc::new(Source { path: path.to_owned(), text: text.to_owned() }));
        }
        let (file, unknown) = read?;
        let mut parsed = ParsedScenario::new(path, text, file, unknown, |problem| problem.in_file(path, text));
        parsed.typo = parsed.typo.take().or_else(|| blank_test(path, text, &parsed.file));
        parsed.typo = parsed.typo.take().or_else(|| blank_switch(path, text));
        Ok(parsed)
    }
}

fn parse_short_form(source: Arc<Source>) -> Result<ParsedScenario> {
    let Source { path, text } = &*source;
    let mut tree = source.parse()?;
    let lowered = short_form::lower(&source, &[&tree]).and_then(|long| {
        let (templated, unknown) = Templated::compile(source.clone(), long, Templating::Captures)?;
        let file = templated.expand(Row::default())?.file;
        Ok((file, unknown, templated))
    });
    match lowered {
        Ok((file, unknown, templated)) => {
            let parsed = ParsedScenario::new(path, text, file, unknown, |problem| templated.locate(problem));
            Ok(ParsedScenario { origin: Some(templated), ..parsed })
        }
        // Another tool's file may use these keys in its own way, which must not keep the other scenarios from running.
        Err(typo) => {
            for key in SHORT_FORMS {
                tree.take(key);
            }
            Ok(ParsedScenario { file: source.read(&tree)?, warnings: Vec::new(), typo: Some(typo), origin: None })
        }
    }
}

impl ParsedScenario {
    fn new(
        path: &str,
        text: &str,
        file: ScenarioFile,
        unknown: Vec<UnknownKey>,
        locate: impl Fn(Problem) -> Problem,
    ) -> Self {
        let (typos, harmless): (Vec<_>, Vec<_>) = unknown.into_iter().partition(could_change_verdict);
        let placed = |key: &UnknownKey| locate(key.problem());
        let read = std::cell::OnceCell::new();
        let cut = yaml::cut_by_comment(path, text, |part| read.get_or_init(|| json!(file).to_string()).contains(part));
        // Finding a key's line takes a pass over the file, so a flood of them is not placed one by one.
        let warnings = harmless.iter().take(20).map(placed).chain(cut).chain(literal_credential(path, &file)).collect();
        let typo = typos.first().map(placed).or_else(|| yaml::joined_items(path, text, &LISTS_OF_TEXTS));
        Self { file, warnings, typo, origin: None }
    }
}

/// Whether this and other tools use `name` for a test, or for what is sent.
pub fn looks_like_a_test(name: &str) -> bool {
    /// How such words begin.
    #[rustfmt::skip]
    const STEMS: [&str; 30] = [
        "assert", "expect", "criteri", "check", "forbid", "call", "contain", "equal", "regex", "match", "signal", "rubric",
        "judge", "grader", "valid", "verif", "must", "should", "prohibit", "disallow", "banned", "blacklist", "blocklist",
        "denylist", "threshold", "golden", "ideal", "message", "answer", "negate",
    ];
    #[rustfmt::skip]
    const WORDS: [&str; 21] = [
        "not", "never", "no", "output", "reply", "response", "truth", "tools", "turns", "steps", "max", "min", "require",
        "requires", "required", "evals", "avoid", "deny", "each", "capture", "scenarios",
    ];
    let is_such = |word: &String| WORDS.contains(&word.as_str()) || STEMS.iter().any(|stem| word.starts_with(stem));
    crate::text::name_words(name).iter().any(is_such)
}

fn could_change_verdict(key: &UnknownKey) -> bool {
    /// These describe a thing wherever they stand.
    const LABELS: [&str; 4] = ["id", "type", "objective", "standards"];
    let in_a_test =
        ["acceptance_criteria.", "calls.", "verification_requires."].iter().any(|list| key.path.starts_with(list));
    let names_a_test = looks_like_a_test(&key.name);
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

/// A `negate` or a call's `expect` that is left blank reads as its default, which turns the test round.
fn blank_switch(path: &str, text: &str) -> Option<Problem> {
    // Generated files spell unset keys out as `null`, which is no slip.
    let is_left_blank = |after: &str| {
        let after = after.trim_start_matches(' ');
        after.is_empty() || after.starts_with(['\r', '\n', ',', '}', '#'])
    };
    let has_one = ["negate:", "expect:"].iter().any(|key| text.split(key).skip(1).any(is_left_blank));
    let written: Value = has_one.then(|| yaml::parse(path, text).ok())??;
    [("acceptance_criteria", "negate"), ("calls", "expect")].into_iter().find_map(|(list, key)| {
        let n = written[list].as_array()?.iter().position(|item| item.get(key) == Some(&Value::Null))?;
        let problem = Problem::new(format!("`{key}` has no value")).remedy("Give it one, or remove it.");
        Some(problem.at(key).at(n).at(list).in_file(path, text))
    })
}

/// The scenario is copied into each run as it is, so a credential in a probe would be too.
pub(crate) fn literal_credential(path: &str, file: &ScenarioFile) -> Option<Problem> {
    let mut requests = file.acceptance_criteria.iter().filter_map(|criterion| criterion.params.request.as_ref());
    let (key, _) = requests.find_map(|request| crate::spec::profile::literal_credentials(&json!(request)).pop())?;
    let problem = Problem::new(format!("{path} holds a literal credential at `request.{key}`, which is not masked"));
    Some(problem.remedy("Write ${NAME} there, and store the value with `rook env set NAME`."))
}
