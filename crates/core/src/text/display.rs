//! Shortening, escaping, naming and hashing text.

use std::borrow::Cow;
use std::ops::Range;

use sha2::{Digest, Sha256};

/// Marks every cut that rook makes, so that masking can find a secret that was cut in two.
pub(crate) const CUT: char = '…';

/// At most `bytes` of the start of `text`.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}{CUT}", &text[..text.floor_char_boundary(bytes)])
}

/// At most `bytes` of the end of `text`, where a program usually says what went wrong.
pub fn tail(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{CUT}{}", &text[text.ceil_char_boundary(text.len() - bytes)..])
}

/// The passage of `text` around `span`.
pub(crate) fn excerpt(text: &str, span: Range<usize>) -> String {
    let start = text.floor_char_boundary(span.start.saturating_sub(60));
    let rest = clip(&text[start..], (span.end - start + 60).min(300));
    if start == 0 { rest } else { format!("{CUT}{rest}") }
}

/// `text` with the characters that could steer a terminal written out as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Text for an HTML or XML element or attribute.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// The inside of the JSON string for `text`.
pub(crate) fn escape_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

pub(crate) fn escape_url(text: &str) -> String {
    const RESERVED: percent_encoding::AsciiSet =
        percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    percent_encoding::utf8_percent_encode(text, &RESERVED).to_string()
}

/// The known word closest to `word`, with the number of edits between them.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, usize)> {
    let word = clip(word, 64).to_lowercase();
    let distances = known.into_iter().map(|name| (name, strsim::damerau_levenshtein(&word, &name.to_lowercase())));
    distances.min_by_key(|(_, edits)| *edits)
}

/// A lower-case name of letters, digits and hyphens, safe as a file name.
pub fn slug(name: &str) -> String {
    let lower = name.to_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").chars().take(60).collect()
}

pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '\'' && c != '’').filter(|w| !w.is_empty()).map(str::to_lowercase)
}

/// Whether a statement asserts that something is absent.
pub(crate) fn asserts_absence(statement: &str) -> bool {
    const DENIALS: [&str; 10] =
        ["not", "no", "never", "none", "nothing", "without", "neither", "cannot", "avoids", "omits"];
    words(statement).any(|word| DENIALS.contains(&word.as_str()) || word.ends_with("n't") || word.ends_with("n’t"))
}

/// `sha256:<hex>`, the form of every revision id.
pub fn revision(bytes: impl AsRef<[u8]>) -> String {
    let digits = Sha256::digest(bytes).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    "sha256:".chars().chain(digits.filter_map(|digit| char::from_digit(digit.into(), 16))).collect()
}

/// The words of a name in snake case, kebab case or camel case.
pub(crate) fn name_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        if before.is_lowercase() && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    words(&spaced).collect()
}
