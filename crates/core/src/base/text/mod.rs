//! Text that came from outside: showing it, and searching it.

mod cut;
mod diff;
mod escape;
mod names;
mod revision;
mod search;
mod shorten;

pub use cut::*;
pub(crate) use diff::list_diff;
pub use diff::{Words, short_diff, word_diff};
pub use escape::*;
pub use names::*;
pub use revision::revision;
pub(crate) use search::{Needle, Readable, fold, plain, rendered};
pub use shorten::shorten;
