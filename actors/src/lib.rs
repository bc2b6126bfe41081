//! The running engine: actors that carry out what the state machines in `rook-core` decide.
//!
//! Internal to rook, and the only crate that knows ractor. No handler awaits I/O: it starts a task that always replies.

mod engine;
pub mod fleet;
mod helper;
mod invoker;
mod judge;
mod observer;
mod recorder;
mod reset;
mod scenario;
mod supervisor;

pub use engine::{Calling, Engine, Finished, Progress, Setup, Work};
pub use judge::grade;
