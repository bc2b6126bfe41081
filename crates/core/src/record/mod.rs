//! The stored record of a run: its plan, the lines of its journal, and what they add up to.

mod journal;
pub mod merge;
mod outcome;
mod plan;
mod run_state;
pub mod transcript;

pub use journal::{JournalEvent, JournalLine};
pub use outcome::{Outcome, Phase, Span};
pub use plan::{
    AttemptId, Definition, FORMAT, LabelPool, Labels, Pins, PlanEntry, RunHeader, Shard, Skipped, Snapshot,
};
pub use run_state::{AttemptState, Checkpoint, RunState, ScenarioState};
