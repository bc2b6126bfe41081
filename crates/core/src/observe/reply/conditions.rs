//! The conditions of a profile, such as `error_when` and `done_when`.

use super::watch::Watch;
use serde_json::Value;

use super::format::Condition;
use crate::json::{self, JsonPath};
use crate::{Problem, Result};

/// A list of conditions, of which any may hold.
#[derive(Debug)]
pub(crate) struct Conditions(Vec<Test>);

#[derive(Debug)]
enum Test {
    Data(String),
    Event(String),
    Present(JsonPath),
    Among(JsonPath, Vec<Value>),
    NotAmong(JsonPath, Vec<Value>),
}

impl Conditions {
    /// For a place where only a body is seen.
    pub(crate) fn compile(written: &[Condition]) -> Result<Self> {
        Self::compile_for(written, false)
    }

    /// `data` and `event` can hold only where there are `events`.
    pub(crate) fn compile_for(written: &[Condition], events: bool) -> Result<Self> {
        if written.is_empty() {
            return Err(Problem::new("an empty list of conditions never holds").remedy("Add one, or remove the key."));
        }
        written.iter().map(|condition| Test::compile(condition, events)).collect::<Result<_>>().map(Self)
    }

    pub(super) fn hold(&self, body: &Value) -> bool {
        self.hold_for_event(None, None, body)
    }

    pub(super) fn hold_for_event(&self, name: Option<&str>, data: Option<&str>, body: &Value) -> bool {
        self.0.iter().any(|test| match test {
            Test::Data(wanted) => data.is_some_and(|data| data.trim() == wanted),
            Test::Event(wanted) => name == Some(wanted),
            test => test.witness(body).is_some(),
        })
    }

    /// Whether they hold for the event, unless its changing values could change that.
    pub(super) fn steady_result(&self, event: &Watch) -> Option<bool> {
        let is_steady = |test: &Test| match test {
            // An event with a piece has a string in it.
            Test::Data(wanted) => !wanted.contains('"'),
            Test::Event(_) => true,
            Test::Present(path) => event.matches(path).is_some(),
            Test::Among(path, _) | Test::NotAmong(path, _) => event.keeps(path),
        };
        self.0.iter().all(is_steady).then(|| self.hold_for_event(event.name, None, event.body))
    }

    /// The first value in `body` that makes one of them hold.
    pub(super) fn witness<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        self.0.iter().find_map(|test| test.witness(body))
    }

    /// The value in `body` that one of them lists, if any.
    pub(super) fn listed_value<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        self.0.iter().filter(|test| matches!(test, Test::Among(..))).find_map(|test| test.witness(body))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &JsonPath> {
        self.0.iter().filter_map(|test| match test {
            Test::Present(path) | Test::Among(path, _) | Test::NotAmong(path, _) => Some(path),
            Test::Data(_) | Test::Event(_) => None,
        })
    }
}

impl Test {
    fn compile(written: &Condition, events: bool) -> Result<Self> {
        let wanted: Vec<_> = written.equals.iter().chain(written.among.iter().flatten()).cloned().collect();
        let tests_a_value = written.equals.is_some() || written.among.is_some() || written.not_in.is_some();
        let example = "For example: `{json_path: $.status, equals: done}`.";
        match (&written.json_path, &written.data, &written.event, &written.not_in) {
            (Some(path), None, None, _) if !tests_a_value => Ok(Self::Present(JsonPath::any_of(path)?)),
            (Some(path), None, None, None) if !wanted.is_empty() => Ok(Self::Among(JsonPath::any_of(path)?, wanted)),
            (Some(path), None, None, Some(known)) if wanted.is_empty() => {
                Ok(Self::NotAmong(JsonPath::any_of(path)?, known.clone()))
            }
            (Some(_), None, None, _) => {
                Err(Problem::new("a condition needs values for `in`, or for `not_in`, and not for both")
                    .remedy(example))
            }
            (None, Some(_), None, _) | (None, None, Some(_), _) if !events => {
                Err(Problem::new("`data` and `event` never hold here, since they are for a stream's events")
                    .remedy(example))
            }
            (None, Some(data), None, _) if !tests_a_value => Ok(Self::Data(data.clone())),
            (None, None, Some(event), _) if !tests_a_value => Ok(Self::Event(event.clone())),
            _ => Err(Problem::new(
                "a condition has one of `json_path`, `data` and `event`, and only the first takes a value",
            )
            .remedy(example)),
        }
    }

    fn witness<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        let is_among = |values: &[Value], found: &Value| values.iter().any(|value| is_meant(value, found));
        match self {
            Self::Present(path) => path.select(body).into_iter().find(|found| **found != false),
            Self::Among(path, values) if values.contains(&Value::Null) => {
                path.select_with_nulls(body).into_iter().find(|found| is_among(values, found))
            }
            Self::Among(path, values) => path.select(body).into_iter().find(|found| is_among(values, found)),
            Self::NotAmong(path, values) => path.select(body).into_iter().find(|found| !is_among(values, found)),
            Self::Data(_) | Self::Event(_) => None,
        }
    }
}

/// Quotes round a number, or a list under `equals`, must not make a condition one that never holds.
fn is_meant(written: &Value, found: &Value) -> bool {
    let is_scalar = !found.is_array() && !found.is_object() && !found.is_null();
    let reads_alike = |item: &Value| json::as_text(item) == json::as_text(found);
    json::same(written, found) || (is_scalar && json::items(written).iter().any(reads_alike))
}
