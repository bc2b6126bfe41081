//! Scenarios: as users write them, and as a run uses them.

mod compiled;
mod file;
mod id;
mod lint;
mod parse;

pub use compiled::Scenario;
pub use file::{Redteam, ScenarioFile};
pub use id::ScenarioId;
pub use lint::lint;
