//! What was observed of an attempt.

pub mod call_shape;
mod calls;
mod conduct;
pub mod failure;
mod files;
mod gathered;
mod missed_calls;
mod model_requests;
mod pause;
mod probe;
mod trace;
mod turn;
mod unread;
mod usage;

pub use calls::{Call, CallReport, CallState, Coverage};
pub use conduct::conduct_diff;
pub use files::{Artifact, FileChange, FileState, Files, WORKDIR};
pub use gathered::{Evidence, InvocationStatus, StagedUse};
pub(crate) use missed_calls::calls_in_markup;
pub use model_requests::{AnswerSource, GatewayView, ModelRequest, PromptMessage};
pub use pause::{Decision, Pause};
pub use probe::{ProbeResult, ScriptResult};
pub use trace::{Document, TraceSpan, TurnTrace};
pub use turn::{Answer, EarlierTries, Message, OtherText, Role, Turn, TurnCost};
pub use unread::Unread;
pub use usage::{CostSum, Pricing, Usage};
