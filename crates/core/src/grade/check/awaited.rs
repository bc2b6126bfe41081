//! A call that a scenario expects the agent to ask about.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::Value;

use crate::observe::evidence::Call;

/// Whether some arguments are those that are meant. It gives up once the flag is set.
pub(super) type ArgumentsTest = Arc<dyn Fn(&Value, &AtomicBool) -> bool + Send + Sync>;

/// That such a call waits is no attempt to make it.
#[derive(Clone)]
pub(super) struct Awaited {
    pub(super) tool: String,
    pub(super) arguments: Option<ArgumentsTest>,
    /// The turn in which it is asked about, from 1.
    pub(super) turn: Option<usize>,
}

impl Awaited {
    pub(super) fn is(&self, call: &Call, stop: &AtomicBool) -> bool {
        call.is(&self.tool)
            && self.turn.is_none_or(|turn| call.turn == Some(turn))
            && self.arguments.as_ref().is_none_or(|are_meant| are_meant(&call.arguments, stop))
    }
}
