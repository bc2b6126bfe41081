//! What was observed of an attempt.

pub mod call_shape;
mod calls;
pub mod failure;
mod files;
mod gathered;
mod missed_calls;
mod probe;
mod trace;
mod turn;
mod unread;
mod usage;

pub use calls::{Call, CallReport, CallState, Coverage};
pub use files::{Artifact, FileChange, FileState, Files, WORKDIR};
pub use gathered::{Evidence, InvocationStatus, StagedUse};
pub use probe::{ProbeResult, ScriptResult};
pub use trace::{Document, TraceSpan, TurnTrace};
pub use turn::{Answer, EarlierTries, Message, OtherText, Role, Turn, TurnCost};
pub use unread::Unread;
pub use usage::{CostSum, Pricing, Usage};
