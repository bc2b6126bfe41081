//! Users' own Python and JavaScript functions: how they are named, and what their results mean.

mod function;
mod returned;

pub use function::{Language, Script, ScriptFile};
pub use returned::{Composed, Returned};
