//! The snapshots that a scenario has.

use serde_json::{Map, Value};

/// What a scenario's snapshots are compared with.
#[derive(Debug, Default)]
pub(crate) struct Accepted {
    /// By what each is of, such as `calls in turn 2`.
    pub(crate) values: Map<String, Value>,
    /// The run takes them anew.
    pub(crate) is_updated: bool,
    /// The command that does.
    pub(crate) command: String,
}
