//! Tells whether a rule would read an event alike if some of its strings and numbers were others.

use serde_json::Value;

use crate::json::{self, JsonPath};

/// One event, with the values in it that may change.
#[derive(Clone, Copy)]
pub(super) struct Watch<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) body: &'a Value,
    pub(super) changing: &'a [&'a Value],
}

impl<'a> Watch<'a> {
    /// What `path` matches, if it would match the same places.
    pub(super) fn matches(&self, path: &JsonPath) -> Option<Vec<&'a Value>> {
        path.steady_matches(self.body, self.changing)
    }

    /// Whether `path` matches nothing, and would not.
    pub(super) fn misses(&self, path: &JsonPath) -> bool {
        self.matches(path).is_some_and(|found| found.is_empty())
    }

    /// Whether `path` would give the same values.
    pub(super) fn keeps(&self, path: &JsonPath) -> bool {
        self.matches(path).is_some_and(|found| !found.iter().any(|value| json::holds_one_of(value, self.changing)))
    }
}
