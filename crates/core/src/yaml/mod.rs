//! The one door to YAML: reading with positions and limits, writing, and editing in place.

mod document;
mod edit;
mod guard;
mod keys;
mod locate;
mod shapes;

pub(crate) use document::cut_by_comment;
pub use document::{parse, to_string};
pub use edit::set_top_level;
pub(crate) use keys::{UnknownKey, parse_noting_unknown, schema_of};
pub(crate) use shapes::{OneOrMany, is_default, nullable, sparse};
