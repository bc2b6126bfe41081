//! What a call's arguments must be: a subset of them, in which a value may be a matcher such as `{$regex: …}`.

use std::sync::atomic::AtomicBool;

use serde_json::{Map, Value};

use super::wording::Pattern;
use crate::{Problem, Result, json, text};

const MATCHERS: [&str; 6] = ["$regex", "$equals", "$in", "$min", "$max", "$any"];

/// An expected value, with its matchers compiled.
pub(crate) enum Expected {
    /// It holds no matcher.
    Plain(Value),
    Map(Vec<(String, Expected)>),
    List(Vec<Expected>),
    Matcher(Box<Matcher>),
}

/// Tests that one value must all meet.
pub(crate) struct Matcher {
    /// A tool may take a query with the same keys, as MongoDB's do, and that matches too.
    written: Value,
    pattern: Option<Pattern>,
    /// The whole value, with no key more.
    whole: Option<Value>,
    among: Option<Vec<Value>>,
    min: Option<f64>,
    max: Option<f64>,
    /// It has a `$` key that is not rook's, so it matches only as it is written.
    is_foreign: bool,
}

impl Expected {
    pub(crate) fn compile(written: &Value) -> Result<Self> {
        Ok(match written {
            _ if !written.to_string().contains("\"$") => Self::Plain(written.clone()),
            Value::Object(map) if map.keys().any(|key| key.starts_with('$')) => {
                Self::Matcher(Box::new(Matcher::compile(map)?))
            }
            Value::Object(map) => {
                let entry = |(key, item): (&String, _)| Ok((key.clone(), Self::compile(item).map_err(|p| p.at(key))?));
                Self::Map(map.iter().map(entry).collect::<Result<_>>()?)
            }
            Value::Array(items) => Self::List(items.iter().map(Self::compile).collect::<Result<_>>()?),
            _ => Self::Plain(written.clone()),
        })
    }

    /// As it follows "with" or "gives". `whole` is what to call the value if a matcher tests all of it.
    pub(super) fn described(&self, whole: &str) -> String {
        match self {
            Self::Plain(expected) => json::to_text(expected),
            Self::Map(entries) => {
                let entry = |(key, own): &(String, Self)| match own {
                    Self::Map(_) => format!("`{key}` holding ({})", own.described("")),
                    _ => format!("`{key}` {}", own.described("")),
                };
                Vec::from_iter(entries.iter().map(entry)).join(" and ")
            }
            Self::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|own| own.described("a value"))).join(", "))
            }
            Self::Matcher(matcher) if matcher.is_foreign => json::to_text(&matcher.written),
            Self::Matcher(matcher) => format!("{whole} {}", matcher.described()).trim_start().into(),
        }
    }

    pub(crate) fn matches(&self, actual: &Value, stop: &AtomicBool) -> bool {
        match self {
            Self::Plain(expected) => json::subset(expected, actual),
            Self::Map(entries) => {
                entries.iter().all(|(key, expected)| actual.get(key).is_some_and(|own| expected.matches(own, stop)))
            }
            Self::List(items) => actual.as_array().is_some_and(|own| {
                own.len() == items.len() && items.iter().zip(own).all(|(expected, own)| expected.matches(own, stop))
            }),
            Self::Matcher(matcher) => matcher.matches(actual, stop),
        }
    }

    /// Whether it resembles `actual` or an item of it, where an argument may also have a longer name.
    pub(super) fn may_be_in(&self, actual: &Value, stop: &AtomicBool) -> bool {
        let holds = |key: &str, expected: &Self| {
            let words = text::name_words(key);
            let is_longer = |own: &str| {
                actual.get(key).is_none()
                    && words.iter().all(|word| {
                        text::name_words(own).iter().any(|own| own.trim_end_matches('s') == word.trim_end_matches('s'))
                    })
            };
            let mut found = actual.as_object().into_iter().flatten().filter(|(own, _)| *own == key || is_longer(own));
            found.any(|(_, value)| expected.may_be_in(value, stop))
        };
        self.resembles(actual, stop)
            || match (self, actual) {
                (_, Value::Array(items)) => items.iter().any(|item| self.may_be_in(item, stop)),
                (_, Value::String(list)) => {
                    list.split([',', ';']).any(|item| self.resembles(&item.trim().into(), stop))
                }
                (Self::Map(entries), _) => entries.iter().all(|(key, expected)| holds(key, expected)),
                (Self::Plain(Value::Object(map)), _) => {
                    map.iter().all(|(key, own)| holds(key, &Self::Plain(own.clone())))
                }
                _ => false,
            }
    }

    /// Whether `actual` has none of its keys, and wraps an object that resembles it.
    pub(super) fn resembles_deeper(&self, actual: &Value, stop: &AtomicBool) -> bool {
        let Some(found) = actual.as_object() else { return false };
        let has_a_key = match self {
            Self::Plain(Value::Object(expected)) => expected.keys().any(|key| found.contains_key(key)),
            Self::Map(entries) => entries.iter().any(|(key, _)| found.contains_key(key)),
            _ => return false,
        };
        let mut inner = found.values().flat_map(json::items);
        !has_a_key
            && inner.any(|own| {
                (own.is_object() && self.may_be_in(own, stop))
                    || self.resembles(own, stop)
                    || self.resembles_deeper(own, stop)
            })
    }

    /// Whether it would match if case, types and the spelling of keys were set aside.
    pub(super) fn resembles(&self, actual: &Value, stop: &AtomicBool) -> bool {
        match (self, actual) {
            (Self::Plain(expected), _) => json::resembles(expected, actual),
            (Self::Matcher(matcher), _) => matcher.resembles(actual, stop),
            (_, Value::String(text)) => {
                json::parse(text).is_ok_and(|inner| !inner.is_string() && self.resembles(&inner, stop))
            }
            (Self::Map(entries), Value::Object(found)) => entries.iter().all(|(key, expected)| {
                let is_key = |own: &str| own == key || (!found.contains_key(key) && text::is_near_miss(key, own));
                found.iter().any(|(own, value)| is_key(own) && expected.resembles(value, stop))
            }),
            (Self::List(items), Value::Array(found)) => {
                items.iter().all(|expected| found.iter().any(|own| expected.resembles(own, stop)))
            }
            _ => false,
        }
    }
}

impl Matcher {
    fn compile(written: &Map<String, Value>) -> Result<Self> {
        let refuse = |key: &str, what: &str| Problem::new(format!("`{key}` takes {what}")).at(key);
        let mut is_foreign = false;
        for key in written.keys().filter(|key| !MATCHERS.contains(&key.as_str())) {
            let is_slip = key.starts_with("$reg") || ["$minimum", "$maximum"].contains(&key.as_str());
            let is_slip = is_slip || MATCHERS.iter().any(|known| key.eq_ignore_ascii_case(known) || *key == known[1..]);
            if is_slip {
                let problem = Problem::new(format!("unknown matcher `{key}`"));
                return Err(problem.remedy(format!("Use one of {}.", MATCHERS.join(", "))).at(key));
            }
            is_foreign = true;
        }
        let get = |key: &str| written.get(key).filter(|_| !is_foreign);
        let bound = |key| get(key).map(|bound| number(bound).ok_or_else(|| refuse(key, "a number"))).transpose();
        if get("$any").is_some_and(|any| *any != true) {
            return Err(refuse("$any", "`true`").remedy("It matches any value that is there."));
        }
        let among = get("$in").map(|among| json::items(among).to_vec());
        if among.as_ref().is_some_and(|among| among.is_empty() || get("$in") == Some(&Value::Null)) {
            return Err(refuse("$in", "a list that is not empty"));
        }
        let source = get("$regex").map(|source| if source.is_null() { String::new() } else { json::as_text(source) });
        let pattern = source.as_deref().map(Pattern::compile).transpose();
        let matcher = Self {
            written: written.clone().into(),
            pattern: pattern.map_err(|problem| Problem { key: Some("$regex".into()), ..problem })?,
            whole: get("$equals").cloned(),
            among,
            min: bound("$min")?,
            max: bound("$max")?,
            is_foreign,
        };
        if matcher.min.zip(matcher.max).is_some_and(|(min, max)| min > max) {
            return Err(refuse("$min", "a number that is at most `$max`"));
        }
        Ok(matcher)
    }

    fn described(&self) -> String {
        let tests = [
            self.whole.as_ref().map(|whole| format!("equal to {}", json::to_text(whole))),
            self.pattern.as_ref().map(|pattern| format!("matching /{}/", pattern.source)),
            self.among.clone().map(|among| format!("among {}", json::to_text(&among.into()))),
            self.min.map(|min| format!("at least {min}")),
            self.max.map(|max| format!("at most {max}")),
        ];
        tests.into_iter().flatten().reduce(|all, next| format!("{all} and {next}")).unwrap_or("of any kind".into())
    }

    fn matches(&self, actual: &Value, stop: &AtomicBool) -> bool {
        let is_a_query = actual.as_object().is_some_and(|own| own.keys().any(|key| key.starts_with('$')));
        if json::subset(&self.written, actual) {
            return true;
        }
        let is_found = |pattern: &Pattern| {
            !is_a_query && !actual.is_null() && pattern.is_found_in(&json::as_text(actual), stop) == Some(true)
        };
        !self.is_foreign
            && (!actual.is_null() || self.among.is_some() || self.whole.is_some())
            && self.whole.as_ref().is_none_or(|whole| json::same(whole, actual))
            && self.pattern.as_ref().is_none_or(is_found)
            && self.among.as_ref().is_none_or(|among| among.iter().any(|one| json::subset(one, actual)))
            && self.is_within_bounds(actual) == Some(true)
    }

    fn resembles(&self, actual: &Value, stop: &AtomicBool) -> bool {
        if self.is_foreign {
            // Against a plain value, `{$gt: 5}` was likely meant as a matcher.
            return !actual.is_object() || json::resembles(&self.written, actual);
        }
        let may_be_found = |pattern: &Pattern| {
            let texts = json::strings(actual).into_iter().map(str::to_owned).chain([json::as_text(actual)]);
            let mut forms =
                texts.flat_map(|text| [text.to_lowercase(), text.to_uppercase(), text::plain(&text).trim().into()]);
            forms.any(|form| pattern.is_found_in(&form, stop) != Some(false))
        };
        let is_like = |one: &Value| json::items(actual).iter().chain([actual]).any(|own| json::resembles(one, own));
        !actual.is_null()
            && self.pattern.as_ref().is_none_or(may_be_found)
            && self.whole.as_ref().is_none_or(is_like)
            && self.among.as_ref().is_none_or(|among| among.iter().any(is_like))
            && self.is_within_bounds(actual) != Some(false)
    }

    /// `None` where there are bounds, and `actual` is no number.
    fn is_within_bounds(&self, actual: &Value) -> Option<bool> {
        if self.min.is_none() && self.max.is_none() {
            return Some(true);
        }
        let number = number(actual)?;
        Some(self.min.is_none_or(|min| number >= min) && self.max.is_none_or(|max| number <= max))
    }
}

fn number(value: &Value) -> Option<f64> {
    json::as_text(value).trim().parse().ok().filter(|number: &f64| number.is_finite())
}
