//! Text that came from outside: showing it, and searching it.

mod display;
mod search;
mod shorten;

pub use display::*;
pub(crate) use search::is_mistyped;
pub use search::is_near_miss;
pub(crate) use search::{Needle, fold, is_same_name, matches_wildcards, plain};
pub use shorten::shorten;
