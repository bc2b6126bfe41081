//! Reaching the agent under test: starting it, signing in, and sending it turns.

mod hook_log;
pub mod lifecycle;
pub(crate) mod open_attempt;
pub(crate) mod requests;
pub mod server;
mod server_log;
mod sign_in;
pub(crate) mod target;
pub mod transport;
