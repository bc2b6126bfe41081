//! Transports, the workspace and run stores, file hashing and model clients.
//!
//! Internal to rook. Nothing here knows of actors or of the terminal.

mod attempt;
mod deadline;
pub mod files;
pub mod fleet;
pub mod home;
pub mod mcp;
pub mod model;
mod net;
pub mod observe;
pub mod os;
pub mod planner;
mod process;
pub mod run;
pub mod sources;
pub mod sync;
pub mod table;
mod target;
pub mod transport;
pub mod variables;
pub mod workspace;

pub use attempt::Attempt;
pub use deadline::Deadline;
pub use target::Target;

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
