//! What was observed of an attempt.

mod attempt;
mod calls;
mod files;
mod trace;
mod usage;

pub use attempt::{
    Answer, EarlierTries, Evidence, InvocationStatus, Message, OtherText, ProbeResult, Role, ScriptResult, StagedUse,
    Turn, TurnCost,
};
pub use calls::{Call, CallReport, Coverage};
pub use files::{Artifact, FileChange, FileState, Files, WORKDIR};
pub use trace::{Document, TraceSpan, TurnTrace};
pub use usage::{CostSum, Pricing, Usage};
