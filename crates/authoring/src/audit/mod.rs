//! How strong a suite is: which tools it checks, and which changes to its saved evidence it would catch.

mod changes;
mod coverage;
mod survivors;

pub use changes::{Change, changes};
pub use coverage::{Coverage, ToolUse};
pub use survivors::{Strength, Survivor, Weakness, is_caught, ungraded};
