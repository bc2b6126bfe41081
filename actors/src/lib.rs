//! The running engine: actors that carry out what the state machines in `rook-core` decide.
//!
//! Internal to rook, and the only crate that knows ractor. No handler awaits I/O: it starts a task that always replies.
//! Each actor has a file, and `messages` has all that they say to each other.

mod collect;
mod context;
mod endpoint;
mod engine;
#[cfg(feature = "fleet")]
pub mod fleet;
mod handler;
mod interrupts;
mod invoker;
mod judge;
pub mod load;
mod messages;
mod observer;
mod poller;
mod progress;
mod recorder;
mod reset;
mod scenario;
mod scenario_context;
mod simulated_user;
mod slots;
mod slow_checks;
mod supervisor;
#[cfg(test)]
mod testing;

pub use engine::{Engine, EngineBuilder};
pub use interrupts::Interrupts;
pub use judge::grade;
pub use progress::{Finished, Progress};
