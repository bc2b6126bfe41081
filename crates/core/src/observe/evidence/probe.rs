//! What came of looking at the target after the last turn.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::yaml::is_default;

/// What came of a probe, or of a `command` or `script` check.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeResult {
    Read {
        body: Value,
    },
    Exited {
        code: i32,
        output: String,
        /// It wrote nothing to stderr, where a crash would have.
        #[serde(default, skip_serializing_if = "is_default")]
        quiet: bool,
    },
    Returned {
        results: Vec<ScriptResult>,
    },
    Failed {
        why: String,
    },
}

/// What a `script` check made of one text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScriptResult {
    /// From 1.
    pub turn: usize,
    /// `None` where it did not decide.
    pub holds: Option<bool>,
    pub detail: String,
    /// Set where the text was unread, to the doubt that a match there raises.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of_unread: Option<String>,
}
