//! Transports, the workspace and run stores, file hashing and model clients.
//!
//! Internal to rook. Nothing here knows of actors or of the terminal.

mod agent_http;
mod attempt;
pub mod changes;
pub mod clock;
mod cloud;
mod cookies;
mod deadline;
pub mod files;
#[cfg(feature = "fleet")]
pub mod fleet;
pub mod home;
mod hook_log;
pub mod import;
pub mod lifecycle;
mod listener;
pub mod mcp;
pub mod model;
mod mutex;
mod net;
pub mod observe;
pub mod os;
pub mod planner;
mod process;
mod proxies;
pub mod regrade;
pub mod resume;
pub mod run;
pub mod scripts;
pub mod server;
mod server_log;
mod sign_in;
pub mod sources;
pub mod sync;
pub mod table;
mod target;
mod tls;
pub mod tools;
mod traces;
pub mod transport;
pub mod variables;
mod wire;
pub mod workspace;

pub use attempt::Attempt;
pub use deadline::Deadline;
pub use target::Target;

pub use mutex::lock;
