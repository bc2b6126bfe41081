//! Reads a scenario file, and finds the slips that keep it from running.

use std::sync::Arc;

use super::file::ScenarioFile;
use super::row::Row;
use super::short_form;
use super::templated::{Templated, Templating};
use crate::yaml::{Node, Source, UnknownKey};
use crate::{Problem, Result};

/// Lists whose items a slip of the indentation would join into a text that is never found.
pub(crate) const LISTS_OF_TEXTS: [&str; 4] = ["forbidden", "any", "all", "not_contains"];

/// A scenario file as it was read.
pub struct ParsedScenario {
    pub file: ScenarioFile,
    /// An unknown key, or another slip that could change the verdict.
    pub typo: Option<Problem>,
    /// Where the file has a short form, this tells which line each key of the long form came from.
    pub origin: Option<Templated>,
}

/// The keys that are rewritten in the long form.
const SHORT_FORMS: [&str; 3] = ["expect", "turns", "vars"];

impl ScenarioFile {
    pub fn parse(path: &str, text: &str) -> Result<ParsedScenario> {
        let source = Arc::new(Source::new(path, text));
        let mut tree = source.parse()?;
        let has_short_form = SHORT_FORMS.iter().filter_map(|key| tree.child(key)).any(|own| !own.is_null());
        let (file, unknown, origin) = match has_short_form.then(|| long_form(&source, &tree)) {
            None => source.read_noting_unknown(&tree, Self::schema).map(|(file, unknown)| (file, unknown, None))?,
            Some(Ok(lowered)) => lowered,
            // Another tool's file may use these keys in its own way, which must not keep the other scenarios from running.
            Some(Err(typo)) => {
                for key in SHORT_FORMS {
                    tree.take(key);
                }
                return Ok(ParsedScenario { file: source.read(&tree)?, typo: Some(typo), origin: None });
            }
        };
        let placed = |key: &UnknownKey| match &origin {
            Some(templated) => templated.locate(key.problem()),
            None => source.locate(&tree, key.problem()),
        };
        let typo = unknown.iter().find(|key| !is_a_label(key)).map(placed);
        let typo =
            typo.or_else(|| source.joined_items(&tree, &LISTS_OF_TEXTS)).or_else(|| source.cut_by_comment(&tree));
        Ok(ParsedScenario { typo: typo.or_else(|| blank_key(&source, &tree)), file, origin })
    }
}

fn long_form(source: &Arc<Source>, tree: &Node) -> Result<(ScenarioFile, Vec<UnknownKey>, Option<Templated>)> {
    let (templated, unknown) =
        Templated::compile(source.clone(), short_form::lower(source, &[tree])?, Templating::Captures)?;
    Ok((templated.expand(Row::default())?.file, unknown, Some(templated)))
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

/// A test that is left blank reads as none, and a blank `negate` or `expect` as its default, which turns the test round.
fn blank_key(source: &Source, tree: &Node) -> Option<Problem> {
    let list = |key| tree.child(key).map_or(&[][..], Node::items);
    let blank_test = |criterion: &'_ Node| {
        let check = criterion.child("check")?.text()?;
        // TestMu's tool spells out an unset `pattern` or `path`.
        let is_spelt_out = |key: &str| matches!(key, "pattern" | "path") && check != "file";
        let has_optional_tests = matches!(check, "json_path" | "http_probe" | "mcp_probe" | "file" | "image");
        let mut params = criterion.child("params").filter(|_| has_optional_tests)?.entries().iter();
        let (key, value) = params.find(|(key, value)| value.is_null() && !is_spelt_out(key))?;
        let remedy = "Give it one, or remove it. `exists: false` asserts that a value is absent or null.";
        Some(source.on(value, Problem::new(format!("`{key}` has no value")).remedy(remedy)))
    };
    // Generated files spell unset keys out as `null`, which is no slip.
    let blank_switch = |(items, key)| {
        let value = list(items).iter().filter_map(|item| item.child(key)).find(|value| value.is_blank())?;
        Some(source.on(value, Problem::new(format!("`{key}` has no value")).remedy("Give it one, or remove it.")))
    };
    let switches = [("acceptance_criteria", "negate"), ("calls", "expect")];
    list("acceptance_criteria").iter().find_map(blank_test).or_else(|| switches.into_iter().find_map(blank_switch))
}

/// Whether it is a note, or one of TestMu's keys that only describe a scenario.
fn is_a_label(key: &UnknownKey) -> bool {
    let in_a_test =
        ["acceptance_criteria.", "calls.", "verification_requires."].iter().any(|list| key.path.starts_with(list));
    let is_ours = key.name.starts_with("x-");
    is_ours || (!in_a_test && (key.is_note() || ["id", "type", "objective", "standards"].contains(&key.name.as_str())))
}
