//! What was observed of an attempt.

mod attempt;
mod calls;
mod files;
mod trace;

pub use attempt::{
    Answer, EarlierTries, Evidence, InvocationStatus, Message, OtherText, ProbeResult, Role, ScriptResult, StagedUse,
    Turn, TurnCost, Usage,
};
pub use calls::{Call, CallReport, Coverage};
pub use files::{Artifact, FileChange, FileState, Files, WORKDIR};
pub use trace::{Document, TraceSpan, TurnTrace};
