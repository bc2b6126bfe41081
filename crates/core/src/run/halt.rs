//! Why a run stops early, and how abruptly.

use serde::{Deserialize, Serialize};

/// Halts only escalate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HaltLevel {
    /// Open conversations finish; none starts.
    Drain,
    /// Requests in flight finish; none is sent.
    Hold,
    /// Requests in flight are dropped, and processes get TERM and then KILL.
    Cancel,
    /// Nothing is waited for.
    Kill,
}

/// A decision to stop, with the reason that the report gives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub level: HaltLevel,
    pub reason: String,
}

impl HaltLevel {
    pub fn because(self, reason: impl Into<String>) -> Halt {
        Halt { level: self, reason: reason.into() }
    }
}
