//! CI gates: the exit status that a run earns, and the one line that says why.

use serde::Serialize;

use super::{Diff, Report, percent, share};
use crate::grade::verdict::Status;
use crate::run::record::FailOn;
use crate::run::record::Gate;
use crate::run::record::{RunState, ScenarioState};
use crate::text::count;
use std::collections::HashSet;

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
    /// The scenarios that did not fail, and that the gate still failed on.
    #[serde(skip)]
    pub culprits: HashSet<String>,
}

impl Gate {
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
        let regressed = diff.map_or(0, |diff| diff.newly_failing.len());
        let unexcused = totals.failed - diff.map_or(0, |diff| diff.still_failing);
        let fell_short = [
            asked(FailOn::Fail, totals.failed, "failed"),
            asked(FailOn::Flaky, run_state.rows.iter().filter(|row| row.is_flaky()).count(), "proved flaky"),
            asked(FailOn::Regression, regressed, "regressed from the baseline"),
            asked(FailOn::Regression, unexcused - regressed, "failed, with no failure in a baseline to excuse it"),
            self.min_pass_rate.filter(|least| rate.unwrap_or(0.0) < *least).map(|least| {
                format!("{} of {whole} passed ({}), below --min-pass-rate {least}", totals.passed, percent(rate))
            }),
            self.max_cost_increase
                .zip(diff.and_then(|diff| diff.growth))
                .filter(|(most, (_, grown))| *grown > most + 1e-9)
                .map(|(most, (what, grown))| {
                    format!("the {what} grew by {}, above --max-cost-increase {most}", percent(Some(grown)))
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
            (self.fail_on.contains(&FailOn::Flaky) && run_state.rows.iter().all(|row| row.attempts.len() < 2))
                .then(|| "no scenario was repeated, so none could prove flaky".to_owned()),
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
            diff.filter(|diff| self.max_cost_increase.is_some() && diff.growth.is_none()).map(|_| {
                "--max-cost-increase needs every token of both runs, which `gateway` or `observe.traces` counts"
                    .to_owned()
            }),
            diff.filter(|diff| diff.shared == 0).map(|_| "the baseline shares no scenario with this run".to_owned()),
            diff.filter(|diff| on_regression && diff.shared > 0 && diff.undecided_before == diff.shared)
                .map(|_| "the baseline decided none of the scenarios that it shares".to_owned()),
        ];
        let of_the_baseline = match diff {
            None => Some("there was no baseline, so every failure counts".to_owned()),
            Some(diff) if diff.baseline == diff.run_id => Some("the baseline has this run's own id".to_owned()),
            Some(diff) => any(diff.still_failing, "failed, as in the baseline"),
        };
        let failed = any(totals.failed, "let through failing").filter(|_| !on_regression);
        let undecided = any(totals.unverifiable + totals.unrunnable, "let through undecided");
        let uncompared =
            self.max_cost_increase.filter(|_| diff.is_none()).map(|_| "the cost was compared with nothing".to_owned());
        let caveats =
            of_the_baseline.filter(|_| on_regression).into_iter().chain(uncompared).chain(failed).chain(undecided);
        let mut result =
            GateResult::of(fell_short.into_iter().flatten().collect(), cannot_tell.into_iter().flatten().collect());
        if result.passed {
            result.caveat = caveats.reduce(|first, second| format!("{first}; {second}"));
        } else {
            let counts_undecided = self.fail_on.contains(&FailOn::Unverified)
                || totals.decided == 0
                || self.min_pass_rate.is_some_and(|least| rate.unwrap_or(0.0) < least);
            result.culprits = self.culprits(run_state, counts_undecided, faults > self.tolerated_errors);
            result.culprits.extend(diff.iter().flat_map(|diff| diff.now_undecided.clone()));
        }
        result
    }

    fn culprits(&self, run_state: &RunState, counts_undecided: bool, counts_faults: bool) -> HashSet<String> {
        let is_one = |row: &&ScenarioState| {
            (counts_undecided && run_state.status(row) == Some(Status::UnableToVerify))
                || (self.fail_on.contains(&FailOn::Flaky) && row.is_flaky())
                || (counts_faults && row.outcomes().any(|(_, own)| own.error_kind.is_some() || own.judge_fault))
        };
        let unrunnable = run_state.header.unrunnable.iter().filter(|_| counts_undecided);
        let of_rows = run_state.rows.iter().filter(is_one).map(|row| row.entry.scenario_id.to_string());
        of_rows.chain(unrunnable.map(|item| item.scenario_id.clone())).collect()
    }
}

impl GateResult {
    pub fn of(fell_short: Vec<String>, cannot_tell: Vec<String>) -> Self {
        let exit = match (fell_short.is_empty(), cannot_tell.is_empty()) {
            (false, _) => 2,
            (true, false) => 3,
            (true, true) => 0,
        };
        Self {
            passed: exit == 0,
            unmet: [fell_short, cannot_tell].concat(),
            caveat: None,
            exit,
            culprits: HashSet::new(),
        }
    }

    pub fn sentence(&self) -> String {
        match self.passed {
            true => format!("gate passed: {}", self.caveat.as_deref().unwrap_or("every condition is met")),
            false => format!("gate failed (exit {}): {}", self.exit, crate::text::one_line(&self.unmet.join("; "))),
        }
    }
}
