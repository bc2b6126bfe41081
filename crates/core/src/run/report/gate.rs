//! CI gates: the exit status that a run earns, and the one line that says why.

use serde::Serialize;

use super::{Diff, Report, percent, share};
use crate::grade::verdict::Status;
use crate::run::record::{RunState, ScenarioState};
use crate::spec::scenario::ScenarioId;
use crate::text::count;

/// A kind of scenario that fails the gate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailOn {
    Fail,
    Flaky,
    Regression,
    Unverified,
}

/// The conditions that a run must meet to exit 0.
#[derive(Debug, Clone, Default)]
pub struct Gate {
    pub fail_on: Vec<FailOn>,
    pub min_pass_rate: Option<f64>,
    pub tolerated_errors: usize,
}

/// Whether they were met, and which were not.
#[derive(Debug, Clone, Serialize)]
pub struct GateResult {
    pub passed: bool,
    pub unmet: Vec<String>,
    /// What a green gate does not show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// 2 where the agent fell short, 3 where the run cannot tell.
    pub exit: u8,
}

impl Gate {
    pub fn is_set(&self) -> bool {
        !self.fail_on.is_empty() || self.min_pass_rate.is_some()
    }

    /// An empty shard meets every gate.
    pub fn evaluate(&self, run_state: &RunState, report: &Report, diff: Option<&Diff>) -> GateResult {
        let totals = &report.totals;
        let whole = totals.planned + totals.unrunnable;
        if whole == 0 && run_state.header.shard.is_some() {
            return GateResult::of(Vec::new(), Vec::new());
        }
        let any = |n: usize, what: &str| (n > 0).then(|| format!("{} {what}", count(n, "scenario")));
        let asked = |on: FailOn, n: usize, what: &str| any(n, what).filter(|_| self.fail_on.contains(&on));
        let rate = share(totals.passed, whole);
        let on_regression = self.fail_on.contains(&FailOn::Regression);
        let fell_short = [
            asked(FailOn::Fail, totals.failed, "failed"),
            asked(FailOn::Flaky, run_state.rows.iter().filter(|row| row.is_flaky()).count(), "proved flaky"),
            asked(FailOn::Regression, diff.map_or(0, |diff| diff.newly_failing.len()), "regressed from the baseline"),
            self.min_pass_rate.filter(|least| rate.unwrap_or(0.0) < *least).map(|least| {
                format!("{} of {whole} passed ({}), below --min-pass-rate {least}", totals.passed, percent(rate))
            }),
        ];
        let faults = run_state
            .rows
            .iter()
            .flat_map(ScenarioState::outcomes)
            .filter(|(_, o)| o.error_kind.is_some() || o.judge_fault)
            .count();
        let cannot_tell = [
            asked(FailOn::Unverified, totals.unverifiable, "could not be verified"),
            asked(FailOn::Unverified, totals.unrunnable, "could not be run"),
            report.reason.as_ref().map(|reason| format!("the run halted: {reason}")),
            any(totals.unjudged + totals.not_run, "went unjudged or unrun"),
            (totals.decided == 0).then(|| "nothing was decided".to_owned()),
            (faults > self.tolerated_errors).then(|| {
                format!(
                    "{} in calling the agent or the judge, above --tolerate-errors {}",
                    count(faults, "error"),
                    self.tolerated_errors
                )
            }),
            diff.and_then(|diff| any(diff.now_undecided.len(), "that passed in the baseline went undecided")),
            diff.filter(|diff| diff.shared == 0).map(|_| "the baseline shares no scenario with this run".to_owned()),
            diff.filter(|diff| on_regression && diff.shared > 0 && diff.undecided_before == diff.shared)
                .map(|_| "the baseline decided none of the scenarios that it shares".to_owned()),
        ];
        let caveat = match diff {
            None => Some("there was no baseline, so regressions were not looked for".to_owned()),
            Some(diff) if diff.baseline == diff.run_id => Some("the baseline has this run's own id".to_owned()),
            Some(diff) => {
                let ids = crate::text::clip(&diff.redefined_failing.join(", "), 300);
                let fails = |id: &&String| {
                    let row = ScenarioId::try_from((*id).clone()).ok().and_then(|id| run_state.row(&id));
                    row.is_some_and(|row| run_state.status(row) == Some(Status::Fail))
                };
                let caveats = [
                    any(
                        diff.added.iter().filter(fails).count(),
                        "that the baseline lacks failed, which is not counted as a regression",
                    ),
                    any(
                        diff.redefined_failing.len(),
                        &format!("failed after being redefined, which is not counted as a regression: {ids}"),
                    ),
                    any(diff.undecided_before, "had no decision in the baseline to regress from"),
                ];
                caveats.into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
            }
        };
        GateResult {
            caveat: caveat.filter(|_| on_regression),
            ..GateResult::of(fell_short.into_iter().flatten().collect(), cannot_tell.into_iter().flatten().collect())
        }
    }
}

impl GateResult {
    pub fn of(fell_short: Vec<String>, cannot_tell: Vec<String>) -> Self {
        let exit = match (fell_short.is_empty(), cannot_tell.is_empty()) {
            (false, _) => 2,
            (true, false) => 3,
            (true, true) => 0,
        };
        Self { passed: exit == 0, unmet: [fell_short, cannot_tell].concat(), caveat: None, exit }
    }

    pub fn sentence(&self) -> String {
        match self.passed {
            true => format!("gate passed: {}", self.caveat.as_deref().unwrap_or("every condition is met")),
            false => format!("gate failed (exit {}): {}", self.exit, crate::text::one_line(&self.unmet.join("; "))),
        }
    }
}
