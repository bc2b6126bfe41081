//! The one door to YAML: reading with positions and limits, writing, and editing in place.

mod document;
mod edit;
mod keys;
mod parser;
mod shapes;
mod tree;
mod typed;

pub use document::{Source, parse, parse_exactly, to_string, to_string_exactly};
pub use edit::set_top_level;
pub(crate) use keys::schema_of;
pub use keys::{UnknownKey, read_noting_unknown};
pub(crate) use shapes::{OneOrMany, is_default, nullable, sparse};
pub use tree::{Content, Node, Place, Reading};
