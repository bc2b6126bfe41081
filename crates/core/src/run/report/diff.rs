//! What changed between two runs, and whether it is more than chance.

use crate::observe::evidence::{Evidence, conduct_diff};
use crate::run::record::Outcome;
use crate::spec::scenario::ScenarioId;
use serde::Serialize;
use std::collections::BTreeMap;

use super::statistics::{mean, sign_test};
use super::{Percentiles, amount, percent, share};
use crate::grade::verdict::Status;
use crate::run::record::{PlanEntry, RunState, ScenarioState};

/// A run beside its baseline.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub baseline: String,
    /// Its name, or else its id.
    #[serde(skip)]
    pub baseline_name: String,
    pub run_id: String,
    pub newly_failing: Vec<String>,
    pub fixed: Vec<String>,
    pub flaky: Vec<String>,
    pub redefined: Vec<String>,
    /// Those of the redefined that fail now.
    pub redefined_failing: Vec<String>,
    /// How many failed in both, whether or not they were redefined. Only these are excused.
    #[serde(skip)]
    pub still_failing: usize,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Passed in the baseline, and has no decision now.
    pub now_undecided: Vec<String>,
    /// Passed in both, and makes other calls now.
    pub calls_changed: Vec<String>,
    /// Passed in both, and says something else now. It is filled only on request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replies_changed: Vec<String>,
    /// How each of those has changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changes: BTreeMap<String, String>,
    /// Those that passed in both, under one definition.
    #[serde(skip)]
    pub still_passing: Vec<ScenarioId>,
    /// How many scenarios are in both with one definition. The figures below are over those.
    pub shared: usize,
    /// How many of those the baseline did not decide, so that they cannot show a regression.
    pub undecided_before: usize,
    pub changed: RunDifferences,
    /// Those of the two runs that were replayed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replayed: Vec<String>,
    pub pass_rate: Change,
    pub p_value: f64,
    pub significant: bool,
    pub latency_p50_ms: Change,
    pub tokens_per_attempt: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_attempt: Option<Change>,
    /// The share by which the cost has grown, or else the tokens. It takes the whole figure of every shared scenario.
    #[serde(skip)]
    pub growth: Option<(&'static str, f64)>,
}

/// What differs between the runs, apart from how the agent behaved.
#[derive(Debug, Default, Serialize)]
pub struct RunDifferences {
    pub agent: bool,
    pub tests: bool,
    pub profile: bool,
    pub judge: bool,
}

/// One figure in both runs.
#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct Change {
    pub before: Option<f64>,
    pub after: Option<f64>,
}

impl Diff {
    /// `test_alike` is asked about a scenario whose definition differs: its wording alone may have changed.
    pub fn between(before: &RunState, after: &RunState, test_alike: impl Fn(&PlanEntry, &PlanEntry) -> bool) -> Self {
        let mut diff = Self {
            baseline: before.header.id.clone(),
            baseline_name: before.header.label().into(),
            run_id: after.header.id.clone(),
            ..Self::default()
        };
        let mut pairs = Vec::new();
        for new in &after.rows {
            let id = || new.entry.scenario_id.to_string();
            if new.is_flaky() {
                diff.flaky.push(id());
            }
            let earlier = before.row(&new.entry.scenario_id);
            match (earlier.and_then(|old| before.status(old)), after.status(new)) {
                (Some(Status::Fail), Some(Status::Fail)) => diff.still_failing += 1,
                (Some(Status::Pass), None | Some(Status::UnableToVerify)) => diff.now_undecided.push(id()),
                _ => {}
            }
            match earlier {
                None => diff.added.push(id()),
                Some(old) if old.entry.definition != new.entry.definition && !test_alike(&old.entry, &new.entry) => {
                    diff.redefined.push(id());
                    diff.redefined_failing.extend((after.status(new) == Some(Status::Fail)).then(id));
                }
                Some(old) => {
                    pairs.push((old, new));
                    diff.undecided_before +=
                        usize::from(before.status(old).is_none_or(|status| status == Status::UnableToVerify));
                    match (before.status(old), after.status(new)) {
                        (Some(Status::Pass), Some(Status::Fail)) => diff.newly_failing.push(id()),
                        (Some(Status::Fail), Some(Status::Pass)) => diff.fixed.push(id()),
                        (Some(Status::Pass), Some(Status::Pass)) => {
                            diff.still_passing.push(new.entry.scenario_id.clone())
                        }
                        _ => {}
                    }
                }
            }
        }
        let unrunnable: std::collections::HashSet<_> =
            after.header.unrunnable.iter().map(|s| s.scenario_id.as_str()).collect();
        for old in before.rows.iter().filter(|old| after.row(&old.entry.scenario_id).is_none()) {
            let id = old.entry.scenario_id.to_string();
            match (unrunnable.contains(id.as_str()), before.status(old)) {
                (false, _) => diff.removed.push(id),
                (true, Some(Status::Pass)) => diff.now_undecided.push(id),
                (true, _) => {}
            }
        }
        let old = &before.header.pins;
        let new = &after.header.pins;
        let differs = |old: &String, new: &String| !old.is_empty() && !new.is_empty() && old != new;
        diff.changed = RunDifferences {
            agent: differs(&old.agent_revision, &new.agent_revision),
            tests: !(diff.redefined.is_empty() && diff.added.is_empty() && diff.removed.is_empty()),
            profile: old.profile_id != new.profile_id
                || differs(&old.profile_revision, &new.profile_revision)
                || differs(&before.header.public_env_revision, &after.header.public_env_revision),
            judge: before.header.judge != after.header.judge || before.header.panel.differs_from(&after.header.panel),
        };
        diff.replayed =
            [before, after].iter().filter(|run| run.header.is_replayed()).map(|run| run.header.id.clone()).collect();
        diff.measure(&pairs);
        diff
    }

    fn measure(&mut self, pairs: &[(&ScenarioState, &ScenarioState)]) {
        let rate = |row: &ScenarioState| share(row.score().0, row.score().1);
        let (old, new): (Vec<_>, Vec<_>) = pairs.iter().filter_map(|(old, new)| rate(old).zip(rate(new))).unzip();
        let count = |wanted| old.iter().zip(&new).filter(|(old, new)| new.total_cmp(old) == wanted).count();
        self.shared = pairs.len();
        self.pass_rate = Change { before: mean(&old), after: mean(&new) };
        self.p_value = sign_test(count(std::cmp::Ordering::Greater), count(std::cmp::Ordering::Less));
        self.significant = self.p_value < 0.05;
        let cost = |rows: Vec<&ScenarioState>| {
            let answered =
                || rows.iter().flat_map(|row| row.outcomes()).map(|(_, o)| o).filter(|o| o.error_kind.is_none());
            let tokens: Vec<_> = answered().filter_map(|outcome| Some(outcome.usage?.total() as f64)).collect();
            let costs: Vec<_> = answered().filter_map(|outcome| outcome.cost).collect();
            let latency = Percentiles::of(answered().map(|outcome| outcome.latency_us));
            (latency.map(|latency| latency.p50), mean(&tokens), mean(&costs))
        };
        let of_cost = growth(pairs, |outcome| outcome.cost).map(|share| ("cost", share));
        self.growth =
            of_cost.or_else(|| Some(("tokens", growth(pairs, |outcome| Some(outcome.usage?.total() as f64))?)));
        let (old, new) = pairs.iter().copied().unzip();
        let old = cost(old);
        let new = cost(new);
        self.latency_p50_ms = Change { before: old.0, after: new.0 };
        self.tokens_per_attempt = Change { before: old.1, after: new.1 };
        self.cost_per_attempt = old.2.or(new.2).map(|_| Change { before: old.2, after: new.2 });
    }

    /// Notes how a scenario that passed in both runs has changed. A run that saw no calls shows no change in them.
    pub fn add_conduct(&mut self, id: &str, old: &Evidence, new: &Evidence, with_replies: bool) {
        let calls = [old, new].map(|own| own.calls.as_ref().map(|_| own.seen_calls(None)));
        let replies = [old, new].map(|own| with_replies.then(|| own.conduct_in_words(None)));
        let mut changes = Vec::new();
        for (values, list) in [(calls, &mut self.calls_changed), (replies, &mut self.replies_changed)] {
            if let [Some(old), Some(new)] = values
                && old != new
            {
                list.push(id.into());
                changes.push(conduct_diff(&old, &new));
            }
        }
        self.changes.extend((!changes.is_empty()).then(|| (id.into(), changes.join("; "))));
    }

    pub fn lists(&self) -> [(&'static str, &[String]); 10] {
        [
            ("newly failing", &self.newly_failing),
            ("now undecided", &self.now_undecided),
            ("fixed", &self.fixed),
            ("flaky", &self.flaky),
            ("passing with other calls", &self.calls_changed),
            ("passing with another reply", &self.replies_changed),
            ("redefined", &self.redefined),
            ("redefined and failing", &self.redefined_failing),
            ("added", &self.added),
            ("removed", &self.removed),
        ]
    }

    pub fn by_chance(&self) -> String {
        if self.pass_rate.before == self.pass_rate.after && !self.significant {
            return "no change".into();
        }
        super::figures::by_chance(self.significant, self.p_value)
    }

    /// Its figures, and then its remarks.
    pub fn sentences(&self) -> Vec<String> {
        let moved = |name: &str, change: Change, unit: &str| {
            Some(format!("{name}: {:.0}{unit} → {:.0}{unit}", change.before?, change.after?))
        };
        let figures = [
            self.pass_rate.before.map(|_| {
                format!(
                    "attempts passed, on the scenarios decided in both: {} → {}, {}; {} now undecided",
                    percent(self.pass_rate.before),
                    percent(self.pass_rate.after),
                    self.by_chance(),
                    self.now_undecided.len()
                )
            }),
            moved("median latency", self.latency_p50_ms, " ms"),
            moved("tokens an attempt", self.tokens_per_attempt, ""),
            self.cost_per_attempt
                .and_then(|cost| Some(format!("cost an attempt: {} → {}", amount(cost.before?), amount(cost.after?)))),
        ];
        figures.into_iter().flatten().chain(self.remarks()).collect()
    }

    /// What a reader should know before trusting its figures.
    pub fn remarks(&self) -> Vec<String> {
        let causes = [
            (self.changed.agent, "the agent's description"),
            (self.changed.tests, "the tests or their selection"),
            (self.changed.judge, "the judge"),
            (self.changed.profile, "the profile"),
        ];
        let causes: Vec<_> = causes.into_iter().filter_map(|(changed, name)| changed.then_some(name)).collect();
        let remarks = [
            (self.undecided_before > 0).then(|| {
                format!(
                    "the baseline left {} of the {} shared scenarios undecided, and those cannot show a regression",
                    self.undecided_before, self.shared
                )
            }),
            (!self.replayed.is_empty())
                .then(|| format!("replayed, with the recorded model time: {}", self.replayed.join(", "))),
            Some(match causes.as_slice() {
                [] => "the tests, the profile and the judge are the same".to_owned(),
                _ => format!("changed between the runs: {}", causes.join(", ")),
            }),
        ];
        remarks.into_iter().flatten().collect()
    }
}

/// `None` unless every attempt has its whole `figure`.
fn growth(pairs: &[(&ScenarioState, &ScenarioState)], figure: fn(&Outcome) -> Option<f64>) -> Option<f64> {
    let of_row = |row: &ScenarioState| {
        let whole = |(_, own): (u32, &Outcome)| figure(own).filter(|_| own.usage.is_none_or(|usage| !usage.at_least));
        mean(&row.outcomes().map(whole).collect::<Option<Vec<_>>>()?)
    };
    let before: f64 = pairs.iter().map(|(old, _)| of_row(old)).sum::<Option<_>>()?;
    let after: f64 = pairs.iter().map(|(_, new)| of_row(new)).sum::<Option<_>>()?;
    (before > 0.0).then(|| (after - before) / before)
}

/// A line for each of the first few.
pub fn described_changes(changes: &BTreeMap<String, String>) -> impl Iterator<Item = String> {
    const SHOWN: usize = 10;
    let more = changes.len().saturating_sub(SHOWN);
    let lines = changes.iter().take(SHOWN).map(|(id, change)| format!("{id}: {change}"));
    lines.chain((more > 0).then(|| format!("and {more} more, which --json lists")))
}
