//! Reads and writes a whole YAML document, with errors that say where and what to do.

use serde::{Serialize, de::DeserializeOwned};

use super::guard;
use crate::json::{EXACT, Exact};
use crate::{Problem, Result};

pub fn parse<T: DeserializeOwned>(path: &str, text: &str) -> Result<T> {
    guard::refuse_bombs(text).map_err(|problem| problem.on_line(path, text, 1, 1))?;
    serde_yaml::from_str(text).map_err(|error| explain(path, text, &error))
}

/// The first line whose text YAML cuts short, as in `goal: Where is order #12?`.
pub(crate) fn cut_by_comment(path: &str, text: &str, was_kept: impl Fn(&str) -> bool) -> Option<Problem> {
    let (n, (line, at)) = text.lines().enumerate().find_map(|(n, line)| {
        let (before, after) = line.split_once(" #")?;
        let is_open = !before.trim().is_empty()
            && !before.trim_end().ends_with(['"', '\'', ']', '}', ':', '|', '>'])
            && !before.trim_start().starts_with('#');
        let word: String = after.chars().take_while(|c| c.is_alphanumeric()).collect();
        (is_open && !word.is_empty() && !was_kept(&format!("#{word}"))).then_some((n, (line, before.chars().count())))
    })?;
    let problem =
        Problem::new(format!("YAML reads all from ` #` on as a comment, in `{}`", crate::text::clip(line.trim(), 80)));
    Some(problem.remedy("Put quotes round the text to keep it, or a space after `#` for a comment.").on_line(
        path,
        text,
        n + 1,
        at + 2,
    ))
}

/// As [`parse`], for a file that may hold a number too long for a `Value`, such as a profile with a request's body.
pub fn parse_exactly(path: &str, text: &str) -> Result<serde_json::Value> {
    parse(path, text).map(|Exact(value)| value)
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_yaml::to_string(value).expect("rook's own types have only text keys")
}

/// Writes what [`parse_exactly`] reads.
pub fn to_string_exactly(value: &serde_json::Value) -> String {
    // With the mark before it, a long number is written bare, as text that looks like nothing else.
    to_string(value).replace(EXACT, "")
}

pub(super) fn explain(path: &str, text: &str, error: &serde_yaml::Error) -> Problem {
    // A syntax error often surfaces first as a wrong type, which would send the reader to the wrong line.
    let syntax = serde_yaml::from_str::<serde::de::IgnoredAny>(text).err();
    let error = syntax.as_ref().unwrap_or(error);
    let (line, column) = error.location().map_or((1, 1), |place| (place.line(), place.column()));
    let message = error.to_string().replacen(&format!(" at line {line} column {column}"), "", 1);
    let has = |part: &str| message.contains(part);
    let remedy = if text.contains('\0') {
        "The file holds NUL bytes; save it as UTF-8."
    } else if text
        .lines()
        .nth(line.saturating_sub(1))
        .is_some_and(|line| line.trim_start_matches(' ').starts_with('\t'))
    {
        "Indent with spaces: YAML does not allow tabs there."
    } else if text.lines().any(|line| line.starts_with("```")) {
        "Remove the ``` lines: they are Markdown, not YAML."
    } else if text
        .lines()
        .any(|line| line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}'))
    {
        "The file has no-break spaces, as text copied from a web page does; type ordinary spaces in their place."
    } else if has("invalid type: string") && ["expected f64", "expected u", "expected a boolean"].into_iter().any(has) {
        "Write a plain number, or true or false, with no quotes or unit."
    } else if has("number out of range") || has("as u128") || has("as i128") {
        "Put quotes round a number this long."
    } else if has("recursion limit") {
        "Nest at most 128 levels deep."
    } else if has("more than one document") {
        "Keep one document in each file: remove the second `---` and what follows it."
    } else if has("unknown escape") || has("hexadecimal") {
        "Use single quotes round text that holds backslashes."
    } else if has("expected a sequence") {
        "Write a list here: `[a, b]`, or one `- item` a line."
    } else if has("expected a string") || has("mapping values are not allowed") {
        "Put quotes round text that holds `: ` or starts with `{` or `[`."
    } else if has("duplicate") {
        "Keep one of the two entries."
    } else if syntax.is_some() {
        "Check the indentation, quotes and brackets on this line and the one before."
    } else {
        "Change the value to what is expected; `rook schema` describes every key."
    };
    Problem::new(crate::text::clip(&message, 400)).remedy(remedy).on_line(path, text, line, column)
}

/// The first item of a list of texts, under one of `keys`, that runs on into the next line, which YAML joins to it.
pub(crate) fn joined_items(path: &str, text: &str, keys: &[&str]) -> Option<Problem> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut in_list = false;
    let mut plain_item_at = None;
    for (n, line) in (1..).zip(text.lines()) {
        let content = line.trim();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        if plain_item_at.is_some_and(|at| indent(line) > at) {
            let problem = Problem::new("YAML joins this line to the item above it, as one text");
            let remedy =
                "Line its dash up with the one above to make it an item, or put quotes round a text of several lines.";
            return Some(problem.remedy(remedy).on_line(path, text, n, indent(line) + 1));
        }
        let item = content.strip_prefix("- ");
        let key = item.unwrap_or(content).strip_suffix(':');
        in_list = key.map_or(in_list && item.is_some(), |key| keys.contains(&key));
        let is_plain =
            |item: &str| key.is_none() && !item.contains(": ") && !item.starts_with(['"', '\'', '|', '>', '[', '{']);
        // A writer of YAML folds only long lines.
        plain_item_at = item.filter(|item| in_list && line.len() < 60 && is_plain(item)).map(|_| indent(line));
    }
    None
}
