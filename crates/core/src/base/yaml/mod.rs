//! The one door to YAML: reading with positions and limits, writing, and editing in place.

mod document;
mod edit;
mod guard;
mod keys;
mod locate;
mod shapes;
mod tree;
mod tree_reader;

pub(crate) use document::{cut_by_comment, joined_items};
pub use document::{parse, parse_exactly, to_string, to_string_exactly};
pub use edit::set_top_level;
pub use keys::{UnknownKey, read_noting_unknown};
pub(crate) use keys::{parse_noting_unknown, schema_of};
pub(crate) use shapes::{OneOrMany, is_default, nullable, sparse};
pub use tree::Content;
pub use tree::Reading;
pub use tree::{Node, Source};
