//! Several runs side by side, each tested against the first.

use super::diff::described_changes;
use std::collections::BTreeMap;
use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Diff, Report, Standing, percent, percent_range, wilson};
use crate::run::record::RunState;
use crate::text;

/// The figures of some runs, and how each scenario stands in each.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub runs: Vec<ComparedRun>,
    /// The scenarios that do not stand alike in all the runs. Those that one passed and another failed come first.
    pub differing: Vec<ComparedScenario>,
    #[serde(skip)]
    pub alike: Vec<ComparedScenario>,
}

/// One run's figures.
#[derive(Debug, Serialize)]
pub struct ComparedRun {
    /// Its name, or else its profile, or else its id: the first that tells the runs apart.
    pub label: String,
    pub run_id: String,
    pub profile_id: String,
    pub incomplete: bool,
    #[serde(skip_serializing_if = "crate::yaml::is_default")]
    pub replayed: bool,
    pub scenarios: usize,
    pub passed: usize,
    pub failed: usize,
    pub undecided: usize,
    /// Of the scenarios that were decided.
    pub pass_rate: Option<f64>,
    /// At 95%.
    pub pass_rate_interval: Option<[f64; 2]>,
    pub latency_p50_ms: Option<u64>,
    pub latency_p95_ms: Option<u64>,
    pub tokens_in: u64,
    pub tokens_out: u64,
    pub cost: Option<f64>,
    #[serde(skip)]
    cost_in_words: Option<String>,
    #[serde(skip)]
    tokens_bound: &'static str,
    pub against_first: Option<PairedTest>,
}

/// An exact sign test over the scenarios that two runs both decided, under one definition.
#[derive(Debug, Serialize)]
pub struct PairedTest {
    pub shared: usize,
    pub fixed: usize,
    pub newly_failing: usize,
    pub now_undecided: usize,
    pub redefined: usize,
    /// The scenarios that pass in both and have changed, each with how.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changes: BTreeMap<String, String>,
    /// The change in the share of attempts that passed. `None` where no scenario was decided in both.
    pub change: Option<f64>,
    pub p_value: f64,
    pub significant: bool,
}

/// One scenario, in each run.
#[derive(Debug, Serialize)]
pub struct ComparedScenario {
    pub scenario_id: String,
    pub title: String,
    pub results: Vec<Standing>,
    /// In each run that repeated it: how many attempts passed, and how many were planned.
    #[serde(skip)]
    scores: BTreeMap<usize, [usize; 2]>,
    /// It is not the same test in all the runs.
    pub redefined: bool,
}

impl Comparison {
    pub const COLUMNS: [&str; 9] = [
        "run",
        "passed",
        "undecided",
        "pass rate",
        "95% interval",
        "against the first",
        "p50 / p95 ms",
        "tokens",
        "cost",
    ];

    /// `diffs` are those of every run after the first, from the first.
    pub fn of(runs: &[(&RunState, &Report)], diffs: &[Diff]) -> Self {
        let tests = [None].into_iter().chain(diffs.iter().map(|diff| Some(PairedTest::of(diff))));
        let figures = runs.iter().zip(labels(runs)).zip(tests);
        let redefined: HashSet<_> = diffs.iter().flat_map(|diff| &diff.redefined).map(String::as_str).collect();
        let mut scenarios = IndexMap::<&str, ComparedScenario>::new();
        for (n, (run_state, _)) in runs.iter().enumerate() {
            let planned = run_state
                .rows
                .iter()
                .map(|row| (row.entry.scenario_id.as_str(), &*row.entry.title, Standing::of(run_state, row)));
            let unrunnable =
                run_state.header.unrunnable.iter().map(|item| (item.scenario_id.as_str(), "", Standing::Unrunnable));
            for (id, title, standing) in planned.chain(unrunnable) {
                let new = || ComparedScenario {
                    scenario_id: id.to_owned(),
                    title: title.to_owned(),
                    results: vec![Standing::Absent; runs.len()],
                    scores: BTreeMap::new(),
                    redefined: redefined.contains(id),
                };
                scenarios.entry(id).or_insert_with(new).results[n] = standing;
            }
            for row in run_state.rows.iter().filter(|row| row.attempts.len() > 1) {
                scenarios[row.entry.scenario_id.as_str()].scores.insert(n, [row.score().0, row.attempts.len()]);
            }
        }
        let (mut alike, mut differing): (Vec<_>, Vec<_>) =
            scenarios.into_values().partition(ComparedScenario::is_alike);
        differing.sort_by_key(|own| (own.results.contains(&Standing::Absent), own.worst()));
        alike.sort_by_key(ComparedScenario::worst);
        let runs = figures.map(|(((run_state, report), label), test)| ComparedRun::of(label, run_state, report, test));
        Self { runs: runs.collect(), differing, alike }
    }

    pub fn cautions_about_runs(&self) -> impl Iterator<Item = String> {
        let cautions = |run: &ComparedRun| {
            let own = [(run.incomplete, "is not complete"), (run.replayed, "was replayed")];
            own.map(|(applies, what)| applies.then(|| format!("The run {} {what}.", run.label)))
        };
        self.runs.iter().flat_map(cautions).flatten()
    }

    /// Those about the runs, and then the first scenarios that pass in both and have changed.
    pub fn cautions(&self) -> impl Iterator<Item = String> {
        let changes = self.runs.iter().flat_map(|run| {
            let changes = run.against_first.iter().flat_map(|test| described_changes(&test.changes));
            changes.map(|change| format!("Passing in both, but changed in {}: {change}", run.label))
        });
        self.cautions_about_runs().chain(changes)
    }

    pub fn headline(&self) -> String {
        let all = text::count(self.differing.len() + self.alike.len(), "scenario");
        format!("{} differ on {} of {all}.", text::count(self.runs.len(), "run"), self.differing.len())
    }
}

fn labels(runs: &[(&RunState, &Report)]) -> Vec<String> {
    let each = |label: fn(&RunState) -> &String| {
        runs.iter().map(|(run_state, _)| label(run_state).clone()).collect::<Vec<_>>()
    };
    let candidates =
        [each(|run| &run.header.name), each(|run| &run.header.pins.profile_id), each(|run| &run.header.id)];
    let tells_apart = |labels: &Vec<String>| {
        labels.iter().filter(|label| !label.is_empty()).collect::<HashSet<_>>().len() == runs.len()
    };
    let numbered = || (1..).zip(runs).map(|(n, (run_state, _))| format!("{n}: {}", run_state.header.id)).collect();
    candidates.into_iter().find(tells_apart).unwrap_or_else(numbered)
}

impl ComparedScenario {
    /// It stands alike in all the runs, and the same share of its attempts passed in each.
    fn is_alike(&self) -> bool {
        let score =
            |n: usize| self.scores.get(&n).copied().unwrap_or([usize::from(self.results[n] == Standing::Pass), 1]);
        let [passed, planned] = score(0);
        (0..self.results.len())
            .all(|n| self.results[n] == self.results[0] && score(n)[0] * planned == passed * score(n)[1])
    }

    /// How it stands in the run with this number, from 0.
    pub fn result_in_words(&self, run: usize) -> String {
        let score = self.scores.get(&run).map(|[passed, planned]| format!(" ({passed} of {planned} passed)"));
        self.results[run].name().to_owned() + &score.unwrap_or_default()
    }

    pub fn worst(&self) -> Standing {
        self.results.iter().copied().min().unwrap_or(Standing::Absent)
    }
}

impl ComparedRun {
    fn of(label: String, run_state: &RunState, report: &Report, against_first: Option<PairedTest>) -> Self {
        let Report { totals, metrics, .. } = report;
        let scenarios = totals.planned + totals.unrunnable;
        Self {
            label,
            run_id: report.run_id.clone(),
            profile_id: run_state.header.pins.profile_id.clone(),
            incomplete: report.incomplete,
            replayed: report.replayed,
            scenarios,
            passed: totals.passed,
            failed: totals.failed,
            undecided: scenarios - totals.decided,
            pass_rate: totals.pass_rate,
            pass_rate_interval: totals.pass_rate.map(|rate| wilson(rate, totals.decided as f64)),
            latency_p50_ms: metrics.latency_p50_ms,
            latency_p95_ms: metrics.latency_p95_ms,
            tokens_in: metrics.tokens_in,
            tokens_out: metrics.tokens_out,
            tokens_bound: metrics.tokens_bound(),
            cost: metrics.cost,
            cost_in_words: metrics.cost_in_brief(),
            against_first,
        }
    }

    pub fn cells(&self) -> [String; 9] {
        let or_a_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let tokens = self.tokens_in.saturating_add(self.tokens_out);
        [
            self.label.clone(),
            format!("{} of {}", self.passed, self.scenarios),
            self.undecided.to_string(),
            percent(self.pass_rate),
            or_a_dash(self.pass_rate_interval.map(percent_range)),
            or_a_dash(self.against_first.as_ref().map(PairedTest::in_words)),
            or_a_dash(self.latency_p50_ms.zip(self.latency_p95_ms).map(|(p50, p95)| format!("{p50} / {p95}"))),
            or_a_dash((tokens > 0).then(|| format!("{}{tokens}", self.tokens_bound))),
            or_a_dash(self.cost_in_words.clone()),
        ]
    }
}

impl PairedTest {
    fn of(diff: &Diff) -> Self {
        Self {
            shared: diff.shared,
            fixed: diff.fixed.len(),
            newly_failing: diff.newly_failing.len(),
            now_undecided: diff.now_undecided.len(),
            redefined: diff.redefined.len(),
            changes: diff.changes.clone(),
            change: diff.pass_rate.after.zip(diff.pass_rate.before).map(|(after, before)| after - before),
            p_value: diff.p_value,
            significant: diff.significant,
        }
    }

    fn in_words(&self) -> String {
        let Some(change) = self.change else { return "no scenario decided in both".into() };
        if change == 0.0 && !self.significant {
            return "as many attempts passed".into();
        }
        format!(
            "attempts passed {:+.1} points, {}",
            change * 100.0,
            super::figures::by_chance(self.significant, self.p_value)
        )
    }
}
