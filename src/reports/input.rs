//! What every report is made from.

use std::sync::Arc;

use rook_core::Result;
use rook_core::run::record::RunState;
use rook_core::run::report::{Comparison, Diff, GateResult, Report};
use rook_io::store::run::RunStore;

/// What a report is made from. All of it was masked when it was recorded.
pub(crate) struct ReportInput<'a> {
    pub run: &'a RunStore,
    pub run_state: &'a RunState,
    pub report: &'a Report,
    pub diff: Option<&'a Diff>,
    pub gate: Option<&'a GateResult>,
}

/// A run with all of its results read.
pub(crate) struct ReadRun {
    pub run: RunStore,
    pub run_state: RunState,
    pub report: Report,
    /// More may have been written since it was read.
    pub was_live: bool,
}

impl ReadRun {
    pub(crate) fn of(run: RunStore) -> Result<Self> {
        let was_live = run.is_live();
        let run_state = run.results()?;
        Ok(Self { report: run.report(&run_state), run, run_state, was_live })
    }

    pub(crate) fn diff_from(&self, baseline: &Self, with_replies: bool) -> Diff {
        self.run.diff_from(&self.run_state, (&baseline.run, &baseline.run_state), with_replies)
    }
}

/// What a comparison's reports are made from.
pub(crate) struct ComparisonInput {
    pub runs: Vec<Arc<ReadRun>>,
    pub comparison: Comparison,
    /// That of all the runs together, where one command made them.
    pub gate: Option<GateResult>,
}

impl ComparisonInput {
    pub(crate) fn of(runs: Vec<Arc<ReadRun>>, with_replies: bool) -> Self {
        let diffs: Vec<_> = runs.iter().skip(1).map(|own| own.diff_from(&runs[0], with_replies)).collect();
        let parts: Vec<_> = runs.iter().map(|own| (&own.run_state, &own.report)).collect();
        Self { comparison: Comparison::of(&parts, &diffs), runs, gate: None }
    }

    pub(crate) fn read(runs: Vec<RunStore>, with_replies: bool) -> Result<Self> {
        runs.into_iter()
            .map(|run| ReadRun::of(run).map(Arc::new))
            .collect::<Result<_>>()
            .map(|runs| Self::of(runs, with_replies))
    }
}
