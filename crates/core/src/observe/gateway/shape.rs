//! A request without the values that may differ from run to run, and how those values map between two runs.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use super::times::{self, Moment};
use crate::json;

/// A run's id, an attempt's folder and addresses, a `traceparent`, and a UUID of a kind that is drawn anew, with or without its
/// hyphens.
const IDS: &str = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}-[0-9]{2}-[0-9]{2}Z(?:-[0-9]+)?|(?:/[A-Za-z0-9_.-]+)*/rook-[A-Za-z0-9]{6}/[0-9a-f]{12}|http://127\.0\.0\.1:[0-9]+/(?:rook/)?[0-9a-f]{32}|00-[0-9a-f]{32}-[0-9a-f]{16}-01|(?i-u:[0-9a-f]{8}-[0-9a-f]{4}-[1467][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12})|[0-9a-f]{12}[47][0-9a-f]{3}[89ab][0-9a-f]{15}";

static ANY_ID: LazyLock<Option<regex::Regex>> = LazyLock::new(|| regex::Regex::new(IDS).ok());
static ANY_TIME: LazyLock<Option<regex::Regex>> =
    LazyLock::new(|| regex::Regex::new(&format!(r"(?-u:\b)(?:{})(?-u:\b)", times::pattern())).ok());

/// The patterns of `gateway.volatile`, beside those that always apply.
#[derive(Debug, Clone, Default)]
pub struct Volatile(pub Vec<fancy_regex::Regex>);

/// A request as it is matched.
#[derive(Debug, Clone)]
pub struct Shape {
    /// Of its path and its whole body, with the keys in order, and without `values`.
    pub(super) hash: u64,
    values: Vec<(Kind, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Hash)]
enum Kind {
    /// It matches a pattern of the profile's.
    Declared,
    Id,
    Time,
}

/// Which live value stands for each recorded one, within one attempt.
#[derive(Debug, Clone, Default)]
pub(super) struct Mapping {
    live_of: HashMap<String, String>,
    recorded_of: HashMap<String, String>,
    /// A clock can show one time twice in one run and not in the next, so times need not map one to one.
    times: HashMap<String, String>,
}

impl Volatile {
    /// In order, and none within another.
    fn find(&self, text: &str) -> Vec<(Range<usize>, Kind)> {
        let declared = self.0.iter().flat_map(|pattern| pattern.find_iter(text).map_while(Result::ok));
        let mut found: Vec<_> = declared.map(|own| (own.range(), Kind::Declared)).collect();
        // Every id and time has a digit, and most of a prompt's strings have none.
        if text.bytes().any(|byte| byte.is_ascii_digit()) {
            for (pattern, kind) in [(&ANY_ID, Kind::Id), (&ANY_TIME, Kind::Time)] {
                found.extend(pattern.iter().flat_map(|pattern| pattern.find_iter(text)).map(|own| (own.range(), kind)));
            }
        }
        found.sort_by_key(|(range, _)| range.start);
        found.dedup_by(|(next, _), (kept, _)| next.start < kept.end);
        found
    }

    pub fn shape(&self, path: &str, body: &Value) -> Shape {
        let mut hasher = DefaultHasher::new();
        let mut values = Vec::new();
        self.add_text(path, &mut hasher, &mut values);
        self.add(body, &mut hasher, &mut values);
        Shape { hash: hasher.finish(), values }
    }

    fn add(&self, value: &Value, hasher: &mut DefaultHasher, values: &mut Vec<(Kind, String)>) {
        std::mem::discriminant(value).hash(hasher);
        match value {
            Value::String(text) => self.add_text(text, hasher, values),
            Value::Array(items) => {
                items.len().hash(hasher);
                items.iter().for_each(|item| self.add(item, hasher, values));
            }
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                entries.len().hash(hasher);
                for (key, item) in entries {
                    key.hash(hasher);
                    self.add(item, hasher, values);
                }
            }
            other => other.hash(hasher),
        }
    }

    fn add_text(&self, text: &str, hasher: &mut DefaultHasher, values: &mut Vec<(Kind, String)>) {
        let mut done = 0;
        for (range, kind) in self.find(text) {
            (&text[done..range.start], kind).hash(hasher);
            done = range.end;
            values.push((kind, text[range].to_owned()));
        }
        text[done..].hash(hasher);
    }

    /// Each scalar of `body` by its path, as it is written and without what may differ.
    pub(super) fn leaves(&self, body: &Value) -> Vec<(String, String, u64)> {
        let mut leaves = Vec::new();
        let mut pending = vec![("$".to_owned(), body)];
        while let Some((path, value)) = pending.pop() {
            match value {
                Value::Array(items) if !items.is_empty() => {
                    pending.extend(items.iter().enumerate().rev().map(|(n, item)| (format!("{path}[{n}]"), item)));
                }
                Value::Object(map) if !map.is_empty() => {
                    pending.extend(map.iter().rev().map(|(key, item)| (json::child_path(&path, key), item)));
                }
                leaf => leaves.push((path, json::as_text(leaf), self.shape("", leaf).hash)),
            }
        }
        leaves
    }
}

impl Shape {
    /// Whether no value of it may differ, so that the same bytes always get the same answer.
    pub fn is_fixed(&self) -> bool {
        self.values.is_empty()
    }
}

impl Mapping {
    /// This with the values of one more pair of requests, or else the first two values that cannot stand for each
    /// other. `fixed` is the scenario's text, whose ids are part of the test.
    pub(super) fn with<'a>(
        &self,
        (recorded, then): (&'a Shape, Moment),
        (live, now): (&'a Shape, Moment),
        fixed: &str,
    ) -> Result<Self, (&'a str, &'a str)> {
        let mut mapping = self.clone();
        for ((kind, old), (_, new)) in recorded.values.iter().zip(&live.values) {
            let fits = match kind {
                Kind::Time => mapping.add_time((old, then), (new, now)),
                Kind::Id if old != new && (fixed.contains(old) || fixed.contains(new)) => false,
                Kind::Id | Kind::Declared => {
                    mapping.live_of.entry(old.clone()).or_insert_with(|| new.clone()) == new
                        && mapping.recorded_of.entry(new.clone()).or_insert_with(|| old.clone()) == old
                }
            };
            if !fits {
                return Err((old, new));
            }
        }
        Ok(mapping)
    }

    fn add_time(&mut self, (old, then): (&str, Moment), (new, now): (&str, Moment)) -> bool {
        let fits = old == new
            || self.times.get(old).is_some_and(|known| known == new)
            || times::are_both_current((old, then), (new, now));
        for (old, new) in [(old, new), (times::date_in(old), times::date_in(new))] {
            // A date that has once stayed as it was is a fixed one, which only happened to be that of the recording.
            if !old.is_empty() && self.times.get(old).is_none_or(|known| known != old) {
                self.times.insert(old.into(), new.into());
            }
        }
        fits
    }

    /// What puts the live values into a recorded text, if any differ.
    pub(super) fn putting_back(&self) -> Option<impl Fn(&mut String)> {
        let (old, new): (Vec<_>, Vec<_>) =
            self.live_of.iter().chain(&self.times).filter(|(old, new)| old != new).unzip();
        let builder = (!old.is_empty()).then(AhoCorasick::builder);
        let finder = builder?.match_kind(MatchKind::LeftmostLongest).build(old).ok()?;
        Some(move |text: &mut String| {
            let mut changed = String::new();
            finder.replace_all_with(text, &mut changed, |found, old, changed| {
                let is_inside_a_word = text[..found.start()].ends_with(|c: char| c.is_ascii_alphanumeric())
                    || text[found.end()..].starts_with(|c: char| c.is_ascii_alphanumeric());
                // A short value is part of many others.
                changed.push_str(if is_inside_a_word && old.len() < 10 { old } else { new[found.pattern()] });
                true
            });
            *text = changed;
        })
    }
}
