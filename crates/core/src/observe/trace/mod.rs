//! Turns OpenTelemetry spans into evidence: tool calls, tokens and retrieved documents.

mod conventions;
mod evidence;
mod tree;

pub use conventions::ReadSpan;
pub use evidence::add_to_evidence;
pub use tree::Trace;
