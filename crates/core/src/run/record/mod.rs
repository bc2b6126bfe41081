//! The stored record of a run: its plan, the lines of its journal, and what they add up to.

mod brief;
mod columns;
mod documents;
mod gate;
mod journal;
pub mod merge;
mod outcome;
mod plan;
mod run_state;
mod sums;
pub mod transcript;
pub mod wire;

pub use brief::BriefFold;
pub use documents::Documents;
pub use gate::{FailOn, Gate};
pub use journal::{JournalEvent, JournalLine, PackedAt};
pub use outcome::{Outcome, Phase, Span};
pub use plan::{
    AttemptId, Definition, FORMAT, Folders, LabelPool, Labels, PLAN_FORMAT, PanelRecord, Pins, PlanEntry,
    RecordingMode, RunHeader, Shard, Skipped, Snapshot,
};
pub use run_state::{AttemptState, Checkpoint, RunState, ScenarioState};
pub use sums::{AttemptSums, PlainPasses};
