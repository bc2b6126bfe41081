//! JSON from outside: reading it exactly, finding things in it, and comparing them.

mod evaluate;
mod exact;
mod lenient;
mod path;
mod value;

pub(crate) use evaluate::Node;
pub(crate) use exact::{EXACT, Exact, exact_option, is_long_number, long_numbers_rounded, to_text};
pub use exact::{as_text, long_numbers_as_strings, parse, parse_or_text};
pub(crate) use path::JsonPath;
pub use value::revision_of;
pub(crate) use value::{child_path, is_blank, items, key_of, leaves, resembles, same, strings, subset};

pub(crate) use lenient::objects_with;
