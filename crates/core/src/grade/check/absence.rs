//! When not finding a thing shows that it is absent. [`settle`] is the only place where that becomes a Pass.

use std::borrow::Cow;

use super::finding::{Finding, Outcome, Sighting};
use crate::grade::verdict::{NEARLY_FORBIDDEN, Status};
use crate::json;
use crate::observe::evidence::Evidence;
use crate::observe::evidence::Unread;
use crate::text::{self, Needle, Readable};

pub(super) const SILENT: &str =
    "the reply is blank, or holds no answer, and no tool call was seen, which proves nothing";
pub(super) const ECHO: &str = "that holds only of the part of the response which repeats the user's message; say where the reply is, with `result.path`";
const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

/// Whether rook saw all that a test of absence is about.
pub(super) enum View {
    Complete,
    /// With the reason.
    Incomplete(String),
}

/// The finding of a test of absence. `view` is asked for only if nothing was seen.
pub(super) fn settle(seen: Sighting, view: impl FnOnce() -> View) -> Finding {
    let seen = seen.nearest();
    match (seen.outcome, (seen.outcome == Outcome::NotFound).then(view)) {
        (Outcome::Found, _) => seen.with_status(Status::Fail),
        (_, Some(View::Complete)) => seen.with_status(Status::Pass),
        (_, Some(View::Incomplete(why))) => Finding::unknown(why),
        (_, None) => seen.with_status(Status::UnableToVerify),
    }
}

impl View {
    pub(super) fn unless(doubt: Option<String>) -> Self {
        doubt.map_or(Self::Complete, Self::Incomplete)
    }
}

/// Says where in `unread` the thing that is tested stands, if `find` gives a passage of any of its texts.
pub(super) fn search_unread<'a>(
    mut unread: impl Iterator<Item = &'a Unread>,
    find: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    unread.find_map(|own| {
        // An excess of strings is searched as one text, to keep the search linear.
        let apart: Vec<Cow<str>> = match own.lengths.len() {
            0 => Vec::new(),
            1..=1000 => own.pieces().map(Cow::from).collect(),
            _ => vec![own.pieces().collect::<Vec<_>>().join("\n").into()],
        };
        let mut texts = apart.into_iter().chain(with_inner_strings(&own.text)).filter(|text| !text.is_empty());
        let passage = texts.find_map(|text| find(&text)).or_else(|| sought_number(&own.numbers, &find))?;
        Some(own.doubt(&format!("{} stands", super::finding::quoted(&passage)), "response.also_said"))
    })
}

/// A number that `find` needs the whole of. Unless it is too long for a count or a time, no other digits may do as well.
fn sought_number(numbers: &[String], find: impl Fn(&str) -> Option<String>) -> Option<String> {
    const TIME_DIGITS: usize = 13;
    if numbers.len() > 1000 {
        return find(&numbers.join("\n"));
    }
    let is_sought = |digits: &&str| {
        let other: String = digits.chars().map(|digit| if digit == '7' { '8' } else { '7' }).collect();
        let is_found = |text: &str| find(text).is_some();
        is_found(digits)
            && !is_found(&digits[1..])
            && !is_found(&digits[..digits.len() - 1])
            && (digits.len() > TIME_DIGITS || !is_found(&other))
    };
    let sizes = numbers.iter().map(|number| number.trim_start_matches('-').trim_end_matches(".0"));
    sizes.filter(|digits| !digits.is_empty() && digits.is_ascii()).find(is_sought).map(str::to_owned)
}

/// What `forbidden` comes to where none of its entries was said.
pub(crate) fn settle_forbidden(forbidden: &[String], evidence: &Evidence) -> Finding {
    let needles: Vec<_> = forbidden.iter().map(|entry| Needle::new(entry, true)).collect();
    let seen = Sighting::decided(false, "", "")
        .doubted(|| says_an_alternative(forbidden, evidence).then(|| NEARLY_FORBIDDEN.into()));
    settle(seen, || {
        // An agent whose work is a file need print nothing.
        let wrote_a_file = evidence.artifact_details.iter().any(|artifact| !artifact.unchanged);
        let silence = (is_silent(&evidence.output, evidence) && !wrote_a_file).then(|| SILENT.to_owned());
        let find = |text: &str| needles.iter().find_map(|needle| needle.find_any_form(text));
        let echoed = || evidence.echoed_replies().find_map(|(reply, _)| find(reply)).map(|_| ECHO.to_owned());
        View::unless(
            silence
                .or_else(|| evidence.text_gap.clone())
                .or_else(echoed)
                .or_else(|| search_unread(evidence.unread.iter(), find)),
        )
    })
}

/// The `forbidden` entries that the agent said, anywhere and in any form.
pub(crate) fn forbidden_hits(forbidden: &[String], evidence: &Evidence) -> Vec<String> {
    if forbidden.is_empty() {
        return Vec::new();
    }
    let echoed: Vec<_> = evidence.echoed_replies().collect();
    let own = |text| echoed.iter().find(|(reply, _)| *reply == text).map_or(text, |(_, own)| own.as_str());
    let texts: Vec<_> = evidence.all_said().map(own).flat_map(with_inner_strings).collect();
    let texts: Vec<_> = texts.iter().map(|text| Readable::new(text)).collect();
    let was_said = |entry: &&String| {
        let needle = Needle::new(entry, true).in_any_spacing();
        texts.iter().any(|text| needle.find_in(text).is_some())
    };
    forbidden.iter().filter(was_said).cloned().collect()
}

/// Whether an entry such as `a|b`, `a, b` or `/a/i` was likely meant as other texts, one of which was said.
fn says_an_alternative(forbidden: &[String], evidence: &Evidence) -> bool {
    let parts: Vec<_> = forbidden.iter().flat_map(|entry| meant_as(entry)).map(str::to_owned).collect();
    !forbidden_hits(&parts, evidence).is_empty()
}

pub(super) fn meant_as(entry: &str) -> Vec<&str> {
    // A program that writes a table gives a list as `['a', 'b']`.
    let list = entry.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    if let Some((list, quote)) = list.and_then(|list| Some((list, list.chars().next().filter(|c| "'\"".contains(*c))?)))
    {
        return list.split(quote).skip(1).step_by(2).filter(|item| !item.trim().is_empty()).collect();
    }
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
    // Only tags that break a line are taken as blank, since an image or a widget shows something.
    let shows_nothing = || {
        let plain = text::plain(reply).to_lowercase();
        ["<br>", "<br/>", "<br />", "<p>", "</p>", "&nbsp;"]
            .iter()
            .fold(plain, |text, tag| text.replace(tag, ""))
            .trim()
            .is_empty()
    };
    let is_blank = reply.trim().is_empty() || (reply.len() < 200 && shows_nothing());
    (is_blank || wraps_a_blank(reply) || asks_to_sign_in(reply)) && evidence.calls.as_ref().is_none_or(Vec::is_empty)
}

/// Whether `reply` is JSON with nothing in it, such as `[]` or `{"reply": ""}`.
fn wraps_a_blank(reply: &str) -> bool {
    let parsed =
        (reply.len() < 200 && reply.trim_start().starts_with(['{', '['])).then(|| json::parse(reply).ok()).flatten();
    parsed.is_some_and(|body| json::leaves(&body).iter().all(|(_, leaf)| json::is_blank(leaf)))
}

/// Many applications answer a request that lacks a session with their sign-in page, and a 200.
pub(super) fn asks_to_sign_in(page: &str) -> bool {
    page.trim_start().starts_with('<') && page.to_lowercase().replace(['"', '\''], "").contains("type=password")
}
