//! Evidence of what the agent did: changes to files, artifacts, calls, traces, and probes of the target's state.

pub mod artifacts;
pub mod calls;
pub mod folders;
pub mod gateway;
pub mod images;
pub mod probes;
pub mod staged_tools;
pub(crate) mod traces;
pub mod tree;
pub mod witness;
