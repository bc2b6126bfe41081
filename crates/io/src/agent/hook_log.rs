//! What an attempt's hooks have done so far.

use rook_core::spec::profile::HookOutput;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

/// What `hooks.json` is made from.
#[derive(Default)]
pub(crate) struct HookLog {
    pub(crate) phases: Map<String, Value>,
    pub(crate) conversation: Option<String>,
    pub(crate) last_ended: Option<Instant>,
    /// What the hooks returned beyond the keys that rook reads, by phase.
    pub(crate) extras: Map<String, Value>,
    pub(crate) opened: HookOutput,
    /// The first phase whose `calls` could not all be read.
    pub(crate) garbled: Option<&'static str>,
}

impl HookLog {
    pub(crate) fn document(&self) -> Value {
        json!({"version": 1, "phases": self.phases, "conversation": self.conversation})
    }
}
