//! `report.yaml`: a fold over the record, made without a model.

pub mod bench;
mod clusters;
mod comparison;
mod diff;
mod figures;
mod gate;
pub mod history;
mod standing;
mod statistics;
mod summary;
pub mod sweep;

pub use clusters::{Cluster, RootCause};
pub use comparison::{ComparedRun, ComparedScenario, Comparison};
pub use diff::{Change, Diff, described_changes};
pub use figures::{amount, percent, percent_range};
pub use gate::GateResult;
pub use standing::Standing;
pub use statistics::{Percentiles, Reliability, share, wilson};
pub use summary::{Metrics, Report, Tally, Totals, credits, is_low_confidence_pass};
