//! Transports, the workspace and run stores, file hashing and model clients.
//!
//! Internal to rook. Nothing here knows of actors or of the terminal.

pub mod agent;
#[cfg(feature = "fleet")]
pub mod fleet;
mod http;
pub mod mcp;
pub mod model;
pub mod observe;
pub mod scripts;
pub mod store;
pub mod sys;
pub mod workspace;

pub use agent::open_attempt::Attempt;
pub use agent::target::Target;
pub use sys::deadline::Deadline;
pub use sys::mutex::lock;
