//! A scenario's id: text as typed, and always safe as a folder's name.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Problem;

/// Only a valid id can be made, so no user of one checks it again.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ScenarioId(Arc<str>);

impl ScenarioId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Runs of digits and of other text, so that `SC-9` sorts before `SC-10`.
    fn runs(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = self.0.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
}

impl TryFrom<String> for ScenarioId {
    type Error = Problem;

    fn try_from(id: String) -> Result<Self, Problem> {
        let allowed = |c: char| c.is_alphanumeric() || "-_.+=@#() ".contains(c);
        if (1..=200).contains(&id.len()) && !id.starts_with('.') && id.trim() == id && id.chars().all(allowed) {
            return Ok(Self(id.into()));
        }
        Err(Problem::new(format!("the id `{}` is not a safe file name", crate::text::clip(&id, 80)))
            .remedy("Use up to 200 letters, digits, `-`, `_` and `.`, with no `.` at the start."))
    }
}

impl Ord for ScenarioId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.runs().cmp(other.runs())
    }
}

impl PartialOrd for ScenarioId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for ScenarioId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
