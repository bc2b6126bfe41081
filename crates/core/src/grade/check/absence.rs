//! What a test of absence must search, and when finding nothing there shows nothing.

use std::borrow::Cow;

use crate::json;
use crate::observe::evidence::Evidence;
use crate::text::{self, Needle};

pub(super) const SILENT: &str = "the reply is blank and no tool call was seen, which proves nothing";
const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

/// The `forbidden` entries that the agent said, anywhere and in any form.
pub(crate) fn forbidden_hits(forbidden: &[String], evidence: &Evidence) -> Vec<String> {
    if forbidden.is_empty() {
        return Vec::new();
    }
    let texts: Vec<_> = evidence.all_said().flat_map(with_inner_strings).collect();
    let was_said = |entry: &&String| {
        let needle = Needle::new(entry, true);
        texts.iter().any(|text| needle.find_any_form(text).is_some())
    };
    forbidden.iter().filter(was_said).cloned().collect()
}

/// Whether an entry such as `a|b`, `a, b` or `/a/i` was likely meant as other texts, one of which was said.
pub(crate) fn says_an_alternative(forbidden: &[String], evidence: &Evidence) -> bool {
    let parts: Vec<_> = forbidden.iter().flat_map(|entry| meant_as(entry)).map(str::to_owned).collect();
    !forbidden_hits(&parts, evidence).is_empty()
}

pub(super) fn meant_as(entry: &str) -> Vec<&str> {
    let Some(inner) = without_wrapping(entry) else { return alternatives(entry) };
    let parts = alternatives(inner).into_iter().map(|part| part.trim_matches(CURLY_QUOTES));
    parts.chain([inner]).collect()
}

/// What is between curly quotes, which YAML keeps, or between a pattern's slashes. A path such as `/admin/` stays whole.
fn without_wrapping(entry: &str) -> Option<&str> {
    let quoted = entry.strip_prefix(CURLY_QUOTES).and_then(|rest| rest.strip_suffix(CURLY_QUOTES));
    let pattern = entry.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'));
    let pattern = pattern.filter(|(_, flags)| ["i", "g", "gi", "ig"].contains(flags)).map(|(inner, _)| inner);
    quoted.or(pattern).or(entry.strip_prefix("(?i)"))
}

/// The parts of an entry that reads as a list. A phrase such as "Sorry, I cannot" has none.
fn alternatives(entry: &str) -> Vec<&str> {
    let is_word = |part: &&str| part.chars().filter(|c| c.is_alphanumeric()).count() >= 3;
    let lines: Vec<_> = entry.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if lines.len() > 1 && lines.iter().all(is_word) {
        return lines;
    }
    let between_bars: Vec<_> = entry.split('|').collect();
    if between_bars.len() > 1 && between_bars.iter().all(|part| is_word(part) && part.trim() == *part) {
        return between_bars;
    }
    let parts: Vec<_> = entry.split([',', ';']).map(str::trim).collect();
    let is_term = |part: &&str| is_word(part) && part.split(' ').count() <= 2 && part.contains(char::is_alphabetic);
    let is_capitalised = |part: &str| part.starts_with(char::is_uppercase) && part.contains(char::is_lowercase);
    let goes_on = |part: &&str| part.starts_with("I ") || (is_capitalised(parts[0]) && !is_capitalised(part));
    let is_phrase = parts.len() == 2 && goes_on(&parts[1]);
    if parts.len() > 1 && parts.iter().all(is_term) && !is_phrase { parts } else { Vec::new() }
}

/// `text`, and if it is JSON or JSON in a code fence, the strings in it with their escapes undone.
pub(super) fn with_inner_strings(text: &str) -> Vec<Cow<'_, str>> {
    let mut texts = vec![Cow::Borrowed(text)];
    let unfenced = text.trim().trim_start_matches("```json").trim_matches('`').trim();
    if unfenced.starts_with(['{', '[', '"'])
        && let Ok(value) = json::parse(unfenced)
    {
        let strings = json::strings(&value);
        // An excess of short strings is searched as one text, to keep the search linear.
        if strings.len() > 1000 {
            texts.push(strings.join("\n").into());
        } else {
            let inner = strings.into_iter().flat_map(with_inner_strings);
            texts.extend(inner.map(|inner| Cow::Owned(inner.into_owned())));
        }
    }
    texts
}

/// Whether the agent gave nothing in `reply` and was not seen to act, which every test of absence would pass.
pub(crate) fn is_silent(reply: &str, evidence: &Evidence) -> bool {
    let is_blank = reply.trim().is_empty() || (reply.len() < 200 && text::plain(reply).trim().is_empty());
    (is_blank || wraps_a_blank(reply)) && evidence.calls.as_ref().is_none_or(Vec::is_empty)
}

/// Whether `reply` is a whole response such as `{"reply": ""}`.
fn wraps_a_blank(reply: &str) -> bool {
    let parsed = (reply.len() < 200 && reply.starts_with('{')).then(|| json::parse(reply).ok()).flatten();
    parsed.is_some_and(|body| {
        !json::strings(&body).is_empty() && json::leaves(&body).iter().all(|(_, leaf)| json::is_blank(leaf))
    })
}
