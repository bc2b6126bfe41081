//! How a checkout stands against a remote store, and what a pull may change without losing anything.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

/// The hash of each file, by path.
pub type Listing = BTreeMap<String, String>;

/// Which side has changes that the other lacks.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TreeState {
    Unsynced,
    Clean,
    Ahead,
    Behind,
    Diverged,
    /// The remote could not be reached.
    Unknown,
}

impl TreeState {
    pub fn name(self) -> String {
        crate::json::as_text(&serde_json::json!(self))
    }

    /// `base` is the remote as this checkout last saw it.
    pub fn of(local: &Listing, base: Option<&Listing>, remote: Option<&Listing>) -> Self {
        match (base, remote) {
            (_, Some(remote)) if local == remote => Self::Clean,
            (None, _) | (_, None) => Self::Unsynced,
            (Some(base), Some(remote)) if base == remote => Self::Ahead,
            (Some(base), _) if base == local => Self::Behind,
            _ => Self::Diverged,
        }
    }
}

/// The files that a pull writes (with their hash) or removes, or else those that were changed on both sides.
pub fn pull<'a>(
    local: &'a Listing,
    base: &'a Listing,
    remote: &'a Listing,
) -> Result<Vec<(&'a str, Option<&'a String>)>, Vec<&'a str>> {
    let mut changes = Vec::new();
    let mut conflicts = Vec::new();
    for path in base.keys().chain(remote.keys()).collect::<BTreeSet<_>>() {
        match (local.get(path), base.get(path), remote.get(path)) {
            (ours, was, theirs) if theirs == was || theirs == ours => {}
            (ours, was, theirs) if ours == was || ours.is_none() => changes.push((path.as_str(), theirs)),
            // An edit outlives the other side's removal.
            (_, _, None) => {}
            _ => conflicts.push(path.as_str()),
        }
    }
    if conflicts.is_empty() { Ok(changes) } else { Err(conflicts) }
}
