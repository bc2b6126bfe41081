//! What every report is made from.

use rook_core::record::RunState;
use rook_core::report::{Diff, GateResult, Report};
use rook_io::run::RunStore;

/// What a report is made from. All of it was masked when it was recorded.
pub(crate) struct ReportInput<'a> {
    pub run: &'a RunStore,
    pub run_state: &'a RunState,
    pub report: &'a Report,
    pub diff: Option<&'a Diff>,
    pub gate: Option<&'a GateResult>,
}
