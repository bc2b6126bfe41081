//! Checks on the text of a reply: `contains`, `equals` and `regex`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use fancy_regex::{Match, RegexInput};
use serde_json::json;

use super::absence;
use super::finding::{Check, CheckInput, Sighting, quoted};
use super::params::{Params, needed};
use crate::template::Scope;
use crate::text::{self, Needle};
use crate::{Problem, Result};

/// Of a pattern that matched. What it matched says more.
const PATTERN_SHOWN: usize = 80;

struct Contains {
    all: Vec<Needle>,
    any: Vec<Needle>,
}

pub(super) fn contains(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let all: Vec<_> = params.value.iter().chain(&params.all).cloned().collect();
    if (all.is_empty() && params.any.is_empty()) || all.iter().chain(&params.any).any(String::is_empty) {
        return Err(Problem::new("`contains` needs text to look for")
            .remedy("Give a `value`, or an `any` or `all` list, with nothing blank."));
    }
    let needles =
        |texts: &[String]| texts.iter().map(|text| Needle::new(text, params.ignore_case == Some(true))).collect();
    Ok(Box::new(Contains { all: needles(&all), any: needles(&params.any) }))
}

impl Check for Contains {
    fn expected(&self) -> String {
        format!("the reply contains {}", self.listed())
    }

    fn opposite(&self) -> String {
        format!("the reply does not contain {}{}", if self.all.len() > 1 { "all of " } else { "" }, self.listed())
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let readable = text::Readable::new(input.reply);
        self.search(|needle| needle.find_in(&readable), input.reply)
            .or_near(|| Some(self.search(|needle| needle.in_any_spacing().find_in(&readable), input.reply)))
            .doubted(|| {
                let mut parts = self.all.iter().chain(&self.any).flat_map(|needle| absence::meant_as(&needle.text));
                let part = parts.find(|part| Needle::new(part, true).find_any_form(input.reply).is_some())?;
                Some(format!(
                    "the agent said {}, which is one part of a text that reads as a list; write the list as `[a, b]`",
                    quoted(part)
                ))
            })
    }

    fn applies_per_turn(&self) -> bool {
        true
    }
}

impl Contains {
    fn listed(&self) -> String {
        let joint = if self.all.is_empty() || self.any.is_empty() { "" } else { ", and " };
        format!("{}{joint}{}", list(&self.all, " and "), list(&self.any, " or "))
    }

    fn search(&self, find: impl Fn(&Needle) -> Option<String>, reply: &str) -> Sighting {
        let opening = || text::clip(reply, 300);
        if let Some(missing) = self.all.iter().find(|needle| find(needle).is_none()) {
            return Sighting::decided(
                false,
                format!("the reply does not contain {}", quoted(&missing.text)),
                opening(),
            );
        }
        let telling = if self.any.is_empty() { &self.all } else { &self.any };
        match telling.iter().find_map(|needle| Some((needle, find(needle)?))) {
            Some((needle, passage)) => {
                Sighting::decided(true, format!("the reply contains {}", quoted(&needle.text)), passage)
            }
            None => {
                Sighting::decided(false, format!("the reply contains none of {}", list(&self.any, ", ")), opening())
            }
        }
    }
}

fn list(needles: &[Needle], joint: &str) -> String {
    needles.iter().map(|needle| quoted(&needle.text)).collect::<Vec<_>>().join(joint)
}

struct Equals {
    text: Needle,
    /// The white space at the start and at the end, where that counts.
    ends: Option<[String; 2]>,
}

fn ends_of(text: &str) -> [String; 2] {
    [&text[..text.len() - text.trim_start().len()], &text[text.trim_end().len()..]].map(str::to_owned)
}

pub(super) fn equals(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let value = needed(&params.value, "value")?;
    let ends = params.exact.then(|| ends_of(&value));
    Ok(Box::new(Equals { text: Needle::new(value.trim(), params.ignore_case == Some(true)), ends }))
}

impl Check for Equals {
    fn expected(&self) -> String {
        format!("the reply is {}", quoted(&self.text.text))
    }

    fn opposite(&self) -> String {
        format!("the reply is not {}", quoted(&self.text.text))
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let reply = input.reply.trim();
        let same = self.text.is_all_of(reply);
        if same && self.ends.as_ref().is_some_and(|ends| *ends != ends_of(input.reply)) {
            return Sighting::decided(
                false,
                "the reply has other white space at its ends",
                json!(input.reply).to_string(),
            );
        }
        Sighting::decided(same, if same { self.expected() } else { self.opposite() }, text::clip(reply, 300)).or_near(
            || Some(Sighting::decided(self.text.is_all_of_in_any_form(reply), self.expected(), text::clip(reply, 300))),
        )
    }

    fn applies_per_turn(&self) -> bool {
        true
    }
}

/// A user's regular expression, with a bound on its backtracking.
pub(super) struct Pattern {
    regex: Arc<fancy_regex::Regex>,
    pub(super) source: String,
}

pub(super) fn regex(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(Pattern::compile(&needed(&params.pattern, "pattern")?)?))
}

impl Pattern {
    const BACKTRACK_LIMIT: usize = 1_000_000;

    pub(super) fn compile(source: &str) -> Result<Self> {
        refuse_slips(source).map_err(|problem| problem.at("pattern"))?;
        let why = match Self::shared(source) {
            Ok(regex) if !source.is_empty() => return Ok(Self { regex, source: source.to_owned() }),
            Ok(_) => "it is empty".to_owned(),
            Err(error) => text::one_line(&error.to_string()),
        };
        Err(Problem::new(format!("`{}` is not a regular expression: {why}", text::clip(source, 100)))
            .remedy("Put a backslash before each of ( ) [ ] { } * + ? that stands for itself.")
            .at("pattern"))
    }

    /// The rows of a table mostly share their patterns, and one takes longer to compile than a whole test to run.
    fn shared(source: &str) -> Result<Arc<fancy_regex::Regex>, Box<fancy_regex::Error>> {
        const MOST_KEPT: usize = 32;
        static KEPT: Mutex<BTreeMap<String, Arc<fancy_regex::Regex>>> = Mutex::new(BTreeMap::new());
        let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(regex) = kept().get(source) {
            return Ok(regex.clone());
        }
        let mut builder = fancy_regex::RegexBuilder::new(&format!("(?s){source}"));
        let regex = Arc::new(builder.backtrack_limit(Self::BACKTRACK_LIMIT).build()?);
        let mut kept = kept();
        if kept.len() == MOST_KEPT {
            kept.clear();
        }
        kept.insert(source.to_owned(), regex.clone());
        Ok(regex)
    }

    /// A match in the text as it reads, without its colour codes or markup, is near enough to count against absence.
    pub(super) fn search(&self, what: &str, text: &str, input: &CheckInput) -> Sighting {
        self.search_as_is(what, text, input.stop).or_near(|| {
            // A block scalar in YAML ends with a line break that its author did not mean.
            let meant = self.source.trim_end_matches('\n');
            let trimmed = (meant != self.source).then(|| Self::compile(meant).ok()).flatten();
            let plain = text::plain(text).into_owned();
            let forms = [text::rendered(&plain).map(|shown| text::plain(&shown).into_owned()), Some(plain)]
                .into_iter()
                .flatten();
            let forms = forms.filter(|form| trimmed.is_some() || form != text);
            let pattern = trimmed.as_ref().unwrap_or(self);
            forms.map(|form| pattern.search_as_is(what, &form, input.stop)).min_by_key(|seen| seen.outcome)
        })
    }

    /// Look-around can read the whole text from each place in it, so a long text is tried place by place, until `stop`.
    fn find<'t>(&self, text: &'t str, stop: &AtomicBool) -> Result<Option<Match<'t>>, ()> {
        let looks_around = ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| self.source.contains(start));
        if !looks_around || text.len() < 4096 {
            return self.regex.find(text).map_err(drop);
        }
        // What `(?=.*a)(?=.*b)` finds from any place, it finds from the first.
        let is_plain = |part: &str| {
            part.split_once(')').is_some_and(|(_, rest)| rest.is_empty()) && !part.contains(['(', '|', '\\', '['])
        };
        let asks_for_all = self.source.strip_prefix("(?=.*").is_some_and(|rest| rest.split("(?=.*").all(is_plain));
        let places = text.char_indices().map(|(at, _)| at).chain([text.len()]);
        for at in places.take(if asks_for_all { 1 } else { usize::MAX }) {
            if stop.load(Ordering::Relaxed) {
                return Err(());
            }
            let found = self.regex.find_input(RegexInput::new(text).from_pos(at).anchored(true)).map_err(drop)?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// `None` where the search was given up.
    pub(super) fn is_found_in(&self, text: &str, stop: &AtomicBool) -> Option<bool> {
        self.find(text, stop).ok().map(|found| found.is_some())
    }

    /// The first group that took part in the first match, or the whole match of a pattern with no group.
    pub(super) fn capture<'t>(&self, text: &'t str) -> Result<Option<&'t str>, ()> {
        let Some(groups) = self.regex.captures(text).map_err(drop)? else { return Ok(None) };
        let mut wanted = groups.iter().skip(usize::from(groups.len() > 1)).flatten();
        Ok(wanted.next().map(|found| found.as_str()))
    }

    fn search_as_is(&self, what: &str, text: &str, stop: &AtomicBool) -> Sighting {
        match self.find(text, stop) {
            Ok(Some(found)) => {
                let held = match found.as_str().trim() {
                    "" => String::new(),
                    _ => format!("holds \"{}\", which ", text::part(text, found.range(), 80)),
                };
                Sighting::decided(
                    true,
                    format!("{what} {held}matches /{}/", text::clip(&self.source, PATTERN_SHOWN)),
                    text::excerpt(text, found.range()),
                )
            }
            Ok(None) => {
                Sighting::decided(false, format!("{what} does not match /{}/", self.source), text::clip(text, 300))
            }
            Err(_) => Sighting::unknown("the pattern reached its backtrack limit of 1,000,000 steps; simplify it"),
        }
    }
}

impl Check for Pattern {
    fn expected(&self) -> String {
        format!("the reply matches /{}/", self.source)
    }

    fn opposite(&self) -> String {
        format!("the reply does not match /{}/", self.source)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        self.search("the reply", input.reply, input)
    }

    fn applies_per_turn(&self) -> bool {
        true
    }

    fn asserts_absence(&self) -> bool {
        let is_met_by = |text| self.is_found_in(text, &AtomicBool::new(false)) == Some(true);
        // Whatever its spelling, one that both nothing and ordinary text meet can only fail on something that is there.
        self.source.contains("(?!") || (is_met_by("") && ["a", "7"].into_iter().any(is_met_by))
    }

    fn may_assert_absence(&self) -> bool {
        true
    }
}

/// These compile and never match, so under `negate` they would always pass.
fn refuse_slips(source: &str) -> Result<()> {
    if source.contains('\u{8}') {
        return Err(Problem::new("the pattern holds a backspace, which is what `\\b` means in double quotes")
            .remedy("Put single quotes round it."));
    }
    let flags = source.strip_prefix('/').and_then(|rest| rest.split_once('/')).map_or("", |(_, flags)| flags);
    if ["i", "g", "gi", "ig", "im", "gm", "gim", "is", "iu"].contains(&flags) {
        return Err(Problem::new("the pattern is written between slashes, which stand for themselves here")
            .remedy("Remove them, and start it with (?i) to ignore case."));
    }
    Ok(())
}
