//! Sets a run beside an earlier one.

use rook_core::grade::verdict::Status;
use rook_core::run::record::{PlanEntry, RunState, Snapshot};
use rook_core::run::report::Diff;
use rook_core::spec::scenario::ScenarioId;

use super::snapshots::Snapshots;
use super::store::RunStore;

impl RunStore {
    /// This run, whose state is `run_state`, beside `baseline`.
    pub fn diff_from(
        &self,
        run_state: &RunState,
        (baseline, its_state): (&RunStore, &RunState),
        with_replies: bool,
    ) -> Diff {
        let before = baseline.snapshots().ok();
        let after = self.snapshots().ok();
        let tested = |snapshots: &Option<Snapshots>, entry: &PlanEntry| {
            let snapshot: Snapshot = serde_json::from_str(&snapshots.as_ref()?.line(entry).ok()?).ok()?;
            Some(snapshot.scenario.what_is_tested(&run_state.header.sent_vars))
        };
        let mut diff = Diff::between(its_state, run_state, |old, new| {
            tested(&before, old).is_some_and(|old| Some(old) == tested(&after, new))
        });
        let sides = [(baseline, its_state), (self, run_state)];
        let called = |run_state: &RunState, id: &ScenarioId| {
            run_state.row(id).is_some_and(|row| row.outcomes().any(|(_, own)| own.called))
        };
        for id in std::mem::take(&mut diff.still_passing) {
            let first_pass = |(run, run_state): (&RunStore, &RunState)| {
                let row = run_state.row(&id)?;
                let (attempt, _) = row.outcomes().find(|(_, own)| own.status == Status::Pass)?;
                run.attempt(run_state, row, attempt).evidence().ok()
            };
            if (with_replies || sides.iter().any(|(_, run_state)| called(run_state, &id)))
                && let [Some(old), Some(new)] = sides.map(first_pass)
            {
                diff.add_conduct(id.as_str(), &old, &new, with_replies);
            }
        }
        diff
    }
}
