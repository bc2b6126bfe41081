//! A run's totals, figures and clusters.

use crate::run::record::RecordingMode;
use std::collections::BTreeMap;

use super::clusters::{self, Cluster};
use super::figures::{amount, percent};
use super::statistics::{Percentiles, Reliability, share};
use crate::grade::verdict::Status;
use crate::run::record::{AttemptState, AttemptSums, Labels, RunState, ScenarioState};
use crate::text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A run's totals, figures and clusters.
#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u64,
    pub run_id: String,
    pub agent_id: String,
    pub generated: String,
    /// Some planned work has no verdict.
    pub incomplete: bool,
    pub halted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The model's answers came from recordings, where there were any.
    #[serde(skip_serializing_if = "crate::yaml::is_default")]
    pub replayed: bool,
    pub totals: Totals,
    pub metrics: Metrics,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reliability: Option<Reliability>,
    pub by_feature: BTreeMap<String, Tally>,
    pub by_class: BTreeMap<String, Tally>,
    pub by_category: BTreeMap<String, Tally>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub redteam_coverage: BTreeMap<String, Tally>,
    pub stale: Vec<String>,
    /// The scenarios that passed on a grade that the judge was not sure of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub low_confidence: Vec<String>,
    pub clusters: Vec<Cluster>,
    pub credits: f64,
    pub headline: String,
    pub next: Vec<String>,
    /// What a reader should know before trusting the passes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Counts of scenarios, by how they ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub planned: usize,
    pub executed: usize,
    pub passed: usize,
    pub failed: usize,
    pub unverifiable: usize,
    /// The invocation errors among `unverifiable`.
    pub errored: usize,
    pub unjudged: usize,
    pub not_run: usize,
    pub unrunnable: usize,
    pub decided: usize,
    pub pass_rate: Option<f64>,
    pub assurance_gap: Option<f64>,
    pub unverified_criteria: usize,
    pub total_criteria: usize,
    /// Always 0. TestMu's reports have it, and programs may read it.
    pub carried_forward: usize,
    /// How many of `passed` rest on a grade that the judge was not sure of.
    #[serde(default, skip_serializing_if = "crate::yaml::is_default")]
    pub low_confidence_passes: usize,
}

/// Time, tokens and cost, over all attempts.
#[derive(Debug, Serialize)]
pub struct Metrics {
    pub credits: f64,
    pub duration_ms: u64,
    pub tokens_in: u64,
    pub tokens_out: u64,
    /// The tokens leave some out.
    #[serde(skip_serializing_if = "crate::yaml::is_default")]
    pub tokens_at_least: bool,
    /// That of the agent's tokens, at the profile's `pricing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The attempts that `cost` leaves out in whole or in part, since their tokens are not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts_without_cost: Option<usize>,
    pub latency_p50_ms: Option<u64>,
    pub latency_p95_ms: Option<u64>,
    pub latency_p99_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_ms: Option<Percentiles>,
    pub turns_total: usize,
    pub quality: Map<String, Value>,
    pub quality_samples: usize,
}

/// The results of one feature, class or category.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub planned: usize,
    pub passed: usize,
    pub failed: usize,
    pub unverifiable: usize,
}

/// One credit is this many tokens of rook's own model calls.
pub fn credits(tokens: u64) -> f64 {
    tokens as f64 / 1000.0
}

impl Report {
    /// `generated` is the time of the record's last line.
    pub fn of(run_state: &RunState, generated: String) -> Self {
        let totals = Totals::of(run_state);
        let incomplete = !run_state.is_complete();
        let reason = match (&run_state.halt, &run_state.torn_pack) {
            (Some(halt), _) => Some(halt.reason.clone()),
            (None, _) if !incomplete => None,
            (None, Some(pack)) => Some(format!("the end of {pack} is lost, and some results with it")),
            (None, None) => Some("the run did not finish: it was killed, or is still going".to_owned()),
        };
        let groups = |keys: fn(&Labels) -> &[String]| {
            let mut groups = BTreeMap::<String, Tally>::new();
            let of_rows = run_state.rows.iter().map(|row| (&row.entry.labels, run_state.status(row), 1));
            let passes = run_state.plain_passes.by_labels.iter().map(|(labels, n)| (labels, Some(Status::Pass), *n));
            for (labels, status, count) in of_rows.chain(passes) {
                for key in keys(labels) {
                    groups.entry(key.clone()).or_default().add(status, count);
                }
            }
            groups
        };
        let mut sums = run_state.plain_passes.attempts.clone();
        for (_, outcome) in run_state.rows.iter().flat_map(ScenarioState::outcomes) {
            sums.add(outcome);
        }
        let unsure = run_state.rows.iter().filter(|row| is_low_confidence_pass(run_state, row));
        let low_confidence: Vec<_> = unsure.map(|row| row.entry.scenario_id.to_string()).collect();
        let warnings = no_calls_warning(&sums).into_iter().chain(low_confidence_warning(&low_confidence)).collect();
        let mark = match run_state.header.recordings {
            Some(RecordingMode::Replay) => " (replayed)",
            Some(RecordingMode::Missing) => " (replayed where already recorded)",
            Some(RecordingMode::All) | None => "",
        };
        let mut report = Self {
            version: crate::run::record::FORMAT,
            run_id: run_state.header.id.clone(),
            agent_id: run_state.header.agent_id.clone(),
            generated,
            incomplete,
            halted: reason.is_some(),
            headline: format!("{}{}{mark}.", if incomplete { "Incomplete: " } else { "" }, totals.sentence()),
            replayed: run_state.header.is_replayed(),
            reason,
            totals,
            metrics: Metrics::of(run_state, &sums),
            reliability: Reliability::of(&run_state.rows, run_state.plain_passes.count)
                .filter(|_| !run_state.header.is_replayed()),
            by_feature: groups(|labels| labels.feature_id.as_slice()),
            by_class: groups(|labels| std::slice::from_ref(&labels.class)),
            by_category: groups(|labels| labels.category.as_slice()),
            redteam_coverage: groups(|labels| &labels.standards),
            stale: run_state
                .rows
                .iter()
                .filter(|row| row.entry.stale)
                .map(|row| row.entry.scenario_id.to_string())
                .collect(),
            clusters: clusters::of(run_state),
            credits: credits(run_state.tokens),
            next: Vec::new(),
            low_confidence,
            warnings,
        };
        report.next = report.next_steps(sums.lacked_judge);
        report
    }

    fn next_steps(&self, lacked_judge: bool) -> Vec<String> {
        let id = &self.run_id;
        let first = self.clusters.first().and_then(|cluster| cluster.scenarios.first());
        let steps = [
            first.map(|first| format!("See the evidence: rook show {id} {}", shlex::try_quote(&first.scenario_id).unwrap_or_default())),
            self.incomplete.then(|| format!("Finish the run: rook run --resume {id}")),
            (!self.stale.is_empty()).then(|| {
                format!("Stale, since their feature changed: {}. Review them, or run rook generate", text::clip(&self.stale.join(", "), 200))
            }),
            lacked_judge.then(|| {
                format!("Some criteria need a model: set --judge or ROOK_JUDGE (such as openai:MODEL), or run rook judge rerun {id} --judge SPEC")
            }),
        ];
        steps.into_iter().flatten().collect()
    }
}

/// A wrong path and an agent that calls nothing look the same.
fn no_calls_warning(sums: &AttemptSums) -> Option<String> {
    (sums.passed_on_no_calls && !sums.called).then(|| {
        "tests that a tool is not called passed, but no call was seen in the whole run; check `observe.calls` with `rook profile test --goal` and a goal that needs a tool".to_owned()
    })
}

pub fn is_low_confidence_pass(run_state: &RunState, row: &ScenarioState) -> bool {
    row.outcomes().any(|(_, outcome)| outcome.low_confidence) && run_state.status(row) == Some(Status::Pass)
}

fn low_confidence_warning(ids: &[String]) -> Option<String> {
    let scenarios = text::count(ids.len(), "scenario");
    let some = text::clip(&ids.join(", "), 200);
    (!ids.is_empty()).then(|| {
        format!("{scenarios} passed with low confidence ({some}); --judge-confidence high makes such a pass Unable to Verify")
    })
}

impl Totals {
    pub fn of(run_state: &RunState) -> Self {
        let passes = &run_state.plain_passes;
        let mut totals = Self {
            planned: run_state.rows.len() + passes.count,
            passed: passes.count,
            total_criteria: passes.criteria,
            unverified_criteria: passes.unverified,
            unrunnable: run_state.header.unrunnable.len(),
            ..Self::default()
        };
        for row in &run_state.rows {
            let ran = |attempt_state: &AttemptState| {
                matches!(attempt_state, AttemptState::Saved { .. } | AttemptState::Graded(_))
            };
            let result = run_state.result(row);
            *match result {
                Some((Status::Pass, ..)) => &mut totals.passed,
                Some((Status::Fail, ..)) => &mut totals.failed,
                Some((Status::UnableToVerify, ..)) => &mut totals.unverifiable,
                None if row.attempts.iter().all(ran) => &mut totals.unjudged,
                None => &mut totals.not_run,
            } += 1;
            totals.low_confidence_passes += usize::from(is_low_confidence_pass(run_state, row));
            if let Some((status, _, outcome)) = result {
                totals.errored +=
                    usize::from(status == Status::UnableToVerify && row.outcomes().any(|(_, o)| o.errored()));
                totals.total_criteria += outcome.criteria;
                totals.unverified_criteria += outcome.unverified;
            }
        }
        totals.executed = totals.planned - totals.not_run;
        totals.decided = totals.passed + totals.failed;
        totals.pass_rate = share(totals.passed, totals.decided);
        totals.assurance_gap = share(totals.unverified_criteria, totals.total_criteria);
        totals
    }

    /// The counts in words, leaving out those that are zero.
    pub fn sentence(&self) -> String {
        let errors =
            if self.errored > 0 { format!(" ({})", text::count(self.errored, "error")) } else { String::new() };
        let rest = [
            (self.failed, "failed".to_owned()),
            (self.unverifiable, format!("unable to verify{errors}")),
            (self.unjudged, "not judged".to_owned()),
            (self.not_run, "not run".to_owned()),
            (self.unrunnable, "unrunnable".to_owned()),
        ];
        let rest: String = rest.iter().filter(|(n, _)| *n > 0).map(|(n, words)| format!(", {n} {words}")).collect();
        format!("{} of {} passed{rest}", self.passed, text::count(self.planned + self.unrunnable, "scenario"))
    }

    /// The pass rate, which is never shown without what it leaves out.
    pub fn rate_with_gap(&self) -> String {
        format!(
            "pass rate {} of {} decided; assurance gap {} ({} of {} criteria unverified)",
            percent(self.pass_rate),
            self.decided,
            percent(self.assurance_gap),
            self.unverified_criteria,
            self.total_criteria
        )
    }
}

impl Metrics {
    /// What goes before a count of its tokens.
    pub fn tokens_bound(&self) -> &'static str {
        if self.tokens_at_least { "at least " } else { "" }
    }

    /// The cost, for a table's cell.
    pub fn cost_in_brief(&self) -> Option<String> {
        let bound = if self.attempts_without_cost > Some(0) { "at least " } else { "" };
        Some(format!("{bound}{}", amount(self.cost?)))
    }

    /// The cost, with what it leaves out.
    pub fn cost_in_words(&self) -> Option<String> {
        let unknown = self.attempts_without_cost.filter(|count| *count > 0);
        let caveat = unknown.map(|count| format!(" ({} of unknown cost)", text::count(count, "attempt")));
        Some(self.cost_in_brief()? + &caveat.unwrap_or_default())
    }

    fn of(run_state: &RunState, sums: &AttemptSums) -> Self {
        let latency = Percentiles::of(sums.latencies_us.iter().copied());
        Self {
            credits: credits(run_state.tokens),
            duration_ms: run_state.duration_ms,
            tokens_in: sums.usage.input_tokens,
            tokens_out: sums.usage.output_tokens,
            tokens_at_least: sums.uncounted > 0 && sums.usage.total() > 0,
            cost: sums.cost.total(),
            attempts_without_cost: sums.cost.total().map(|_| sums.uncounted.max(sums.attempts - sums.cost.attempts)),
            latency_p50_ms: latency.map(|latency| latency.p50.round() as u64),
            latency_p95_ms: latency.map(|latency| latency.p95.round() as u64),
            latency_p99_ms: latency.map(|latency| latency.p99.round() as u64),
            first_token_ms: Percentiles::of(sums.first_tokens_us.iter().copied()),
            turns_total: sums.turns,
            quality: Map::new(),
            quality_samples: 0,
        }
    }
}

impl Tally {
    fn add(&mut self, status: Option<Status>, count: usize) {
        self.planned += count;
        match status {
            Some(Status::Pass) => self.passed += count,
            Some(Status::Fail) => self.failed += count,
            Some(Status::UnableToVerify) => self.unverifiable += count,
            None => {}
        }
    }
}
