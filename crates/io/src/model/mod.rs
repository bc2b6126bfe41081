//! One interface to every model that rook calls.

mod backend;
mod client;
mod options;
mod providers;

pub use backend::Backend;
pub use client::{Model, TokenMeter};
pub use options::ModelOptions;
