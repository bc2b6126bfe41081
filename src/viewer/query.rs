//! A request's parameters.

use std::collections::HashMap;

/// A request's parameters. One that is missing is empty.
pub(super) struct Query(pub(super) HashMap<String, String>);

impl Query {
    pub(super) fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub(super) fn number(&self, key: &str) -> Option<usize> {
        self.get(key).parse().ok()
    }
}
