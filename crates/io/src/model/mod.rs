//! One interface to every model that rook calls.

mod backend;
mod client;
mod options;
mod panel;
mod providers;
mod recorded;
mod replies;
mod requests;

pub use backend::Backend;
pub use client::{Model, TokenMeter};
pub use options::ModelOptions;
pub use panel::Panel;
pub use providers::KEY_VARIABLES;
