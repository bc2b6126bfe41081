//! The state machines of a run. Each takes an event and returns effects; actors carry the effects out.

pub mod admission;
pub mod auto_concurrency;
#[cfg(test)]
mod canaries;
pub mod conversation;
pub mod grading;
pub mod ids_in_use;
pub mod pacer;
#[cfg(test)]
mod properties;
mod text_locks;
