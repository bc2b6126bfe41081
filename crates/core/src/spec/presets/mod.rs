//! The presets: profiles for known protocols, which a user's profile names and adds to.

mod endpoint;
mod expand;
mod table;

pub use endpoint::endpoint;
pub(crate) use expand::expand;
pub use table::{PRESETS, parse};
