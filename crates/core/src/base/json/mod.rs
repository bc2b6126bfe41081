//! JSON from outside: reading it exactly, finding things in it, and comparing them.

mod evaluate;
mod exact;
mod lenient;
mod lines;
mod path;
mod repeats;
mod stencil;
mod value;

pub(crate) use evaluate::Node;
pub use exact::is_long_number;
pub(crate) use exact::{CutPair, EXACT, EXACT_VALUE, exact_option, long_numbers_rounded, to_text};
pub use exact::{as_text, long_numbers_as_strings, parse, parse_or_text};
pub use path::JsonPath;
pub use value::is_blank;
pub use value::items;
pub use value::leaves;
pub use value::revision_of;

pub use value::strings;
pub(crate) use value::{holds_one_of, resembles, same, subset};

pub(crate) use lenient::{after_objects_with, objects_in, objects_with};
pub use lines::each_value;
pub use repeats::{fold_repeats, unfold_repeats};
pub use value::{change_strings, children};
pub use value::{child_path, key_of};

pub(crate) use stencil::{Filling, Stencil, overwritten, scalars, string_length};
