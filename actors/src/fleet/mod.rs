//! A run across machines: one coordinator that keeps the record, and workers that call the agent.
//!
//! What they decide is in `rook_core::run::fleet`. These carry it out on the queue.

mod coordinator;
mod worker;

pub use coordinator::coordinate;
pub use worker::work;
