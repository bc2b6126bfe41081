//! The page of one run.

use std::collections::HashMap;

use rook_core::run::record::{ScenarioState, Skipped};
use rook_core::run::report::{Cluster, Diff, Standing, amount, is_low_confidence_pass};

use super::attempt_view::{AttemptView, Room};
use super::badge::Badge;
use super::page::{Group, GroupItem, Mark, Page, Row, Summary};
use super::timings;
use crate::reports::ReportInput;
use crate::ui::results::figures;

const IDS_SHOWN: usize = 8;
const MOST_CAUSES: usize = 200;

pub(crate) struct RunPage<'a> {
    input: &'a ReportInput<'a>,
    rows: Vec<(Standing, Listed<'a>)>,
    causes: HashMap<&'a str, &'a Cluster>,
    /// The lists of the baseline's comparison that each scenario is in.
    changes: HashMap<&'a str, Vec<&'static str>>,
}

#[derive(Clone, Copy)]
enum Listed<'a> {
    Planned(&'a ScenarioState),
    Unrunnable(&'a Skipped),
    /// Only the baseline has it.
    Removed(&'a str),
}

impl<'a> RunPage<'a> {
    pub(crate) fn of(input: &'a ReportInput<'a>) -> Self {
        let ReportInput { run_state, report, diff, .. } = *input;
        let planned = run_state.rows.iter().map(|row| (Standing::of(run_state, row), Listed::Planned(row)));
        let unrunnable =
            run_state.header.unrunnable.iter().map(|item| (Standing::Unrunnable, Listed::Unrunnable(item)));
        let removed = diff.iter().flat_map(|diff| &diff.removed).map(|id| (Standing::Absent, Listed::Removed(id)));
        let mut rows: Vec<_> = planned.chain(unrunnable).collect();
        rows.sort_by_key(|(standing, _)| *standing);
        rows.extend(removed);
        let members =
            |cluster: &'a Cluster| cluster.scenarios.iter().map(move |member| (member.scenario_id.as_str(), cluster));
        let mut changes = HashMap::<_, Vec<_>>::new();
        for (name, ids) in diff.into_iter().flat_map(Diff::lists).filter(|(name, _)| *name != "flaky") {
            for id in ids {
                changes.entry(id.as_str()).or_default().push(name);
            }
        }
        Self { input, rows, causes: report.clusters.iter().flat_map(members).collect(), changes }
    }

    fn describe(&self, state: &ScenarioState, row: &mut Row) {
        let run_state = self.input.run_state;
        let labels = &state.entry.labels;
        row.title = state.entry.title.to_string();
        row.marks.extend(state.is_flaky().then(|| Mark::named("flaky")));
        row.marks.extend(is_low_confidence_pass(run_state, state).then(|| Mark::named("low confidence")));
        row.marks.extend(self.causes.get(row.id.as_str()).map(|cluster| cause_mark(cluster)));
        let class = Some(&labels.class).filter(|class| *class != "functional");
        let mut tags: Vec<_> =
            class.into_iter().chain(&labels.category).chain(&labels.feature_id).chain(&labels.tags).collect();
        tags.sort();
        tags.dedup();
        row.marks.extend(tags.into_iter().map(|tag| Mark::of_tag(tag)));
        let Some((_, attempt, outcome)) = run_state.result(state) else { return };
        let score =
            (state.attempts.len() > 1).then(|| format!("{} of {} passed", state.score().0, state.attempts.len()));
        let latency = outcome.error_kind.is_none().then(|| timings::duration(outcome.latency_us as f64 / 1000.0));
        let cost = outcome.cost.map(|cost| format!("cost {}", amount(cost)));
        row.facts = [score, latency, cost].into_iter().flatten().collect::<Vec<_>>().join(" · ");
        row.summary.clone_from(&outcome.summary);
        row.shown = attempt;
    }
}

fn cause_mark(cluster: &Cluster) -> Mark {
    Mark {
        key: format!("cause:{}", cluster.id),
        text: cluster.id.clone(),
        filter_name: format!("{}: {}", cluster.id, cluster.why),
    }
}

fn causes(clusters: &[Cluster]) -> Group {
    let item = |cluster: &Cluster| {
        let tone = if cluster.kind == "unverifiable" { Standing::Unverified } else { Standing::Fail };
        let root = cluster.root_cause.as_ref();
        GroupItem {
            badge: Badge { tone, text: format!("{} {}", cluster.scenarios.len(), cluster.kind) },
            text: format!("{}: {}", cluster.id, cluster.why),
            note: root
                .map(|root| format!("{} (at fault: the {}). {}", root.cause, root.fault, root.remedy))
                .unwrap_or_default(),
            ids: cluster.scenarios.iter().take(IDS_SHOWN).map(|member| member.scenario_id.clone()).collect(),
            count: cluster.scenarios.len(),
            filter: cause_mark(cluster).key,
        }
    };
    let more = clusters.len().saturating_sub(MOST_CAUSES);
    Group {
        id: "causes",
        title: "What did not pass".into(),
        items: clusters.iter().take(MOST_CAUSES).map(item).collect(),
        notes: Vec::from_iter((more > 0).then(|| format!("{more} more causes are marked on their scenarios below."))),
    }
}

fn changes(diff: &Diff) -> Group {
    let item = |(name, ids): (&str, &[String])| {
        let tone = match name {
            "newly failing" | "redefined and failing" => Standing::Fail,
            "fixed" => Standing::Pass,
            _ => Standing::Unverified,
        };
        GroupItem {
            badge: Badge { tone, text: format!("{} {name}", ids.len()) },
            text: String::new(),
            note: String::new(),
            ids: ids.iter().take(IDS_SHOWN).cloned().collect(),
            count: ids.len(),
            filter: Mark::named(name).key,
        }
    };
    let items = diff.lists().into_iter().filter(|(_, ids)| !ids.is_empty()).map(item).collect();
    Group { id: "comparison", title: format!("Against {}", diff.baseline), items, notes: diff.sentences() }
}

impl Page for RunPage<'_> {
    fn summary(&self) -> Summary {
        let ReportInput { run_state, report, diff, gate, .. } = *self.input;
        let header = &run_state.header;
        let doubts =
            report.reason.iter().map(|reason| format!("Halted: {reason}")).chain(report.warnings.iter().cloned());
        let gate = gate.map(Badge::from);
        let took = timings::duration(report.metrics.duration_ms as f64);
        Summary {
            about: vec![
                header.agent_id.clone(),
                format!("profile {}", header.pins.profile_id),
                format!("run {} {}", header.id, header.name).trim_end().into(),
                took,
            ],
            headline: report.headline.clone(),
            alerts: doubts.map(|text| Badge { tone: Standing::Unverified, text }).chain(gate).collect(),
            figures: figures(report),
            groups: diff
                .map(changes)
                .into_iter()
                .chain((!report.clusters.is_empty()).then(|| causes(&report.clusters)))
                .collect(),
            timings: Some(timings::of(run_state)),
            ..Summary::default()
        }
    }

    fn row_count(&self) -> usize {
        self.rows.len()
    }

    fn row(&self, number: usize) -> Row {
        let (standing, listed) = self.rows[number];
        let (id, summary) = match listed {
            Listed::Planned(state) => (state.entry.scenario_id.as_str(), ""),
            Listed::Unrunnable(item) => (item.scenario_id.as_str(), item.why.as_str()),
            Listed::Removed(id) => (id, ""),
        };
        let changes = self.changes.get(id).into_iter().flatten().map(|name| Mark::named(name));
        let mut row = Row {
            id: id.into(),
            title: String::new(),
            summary: summary.into(),
            badges: vec![standing.into()],
            marks: [Mark::of_standing(standing)].into_iter().chain(changes).collect(),
            facts: String::new(),
            shown: 1,
        };
        if let Listed::Planned(state) = listed {
            self.describe(state, &mut row);
        }
        row
    }

    fn attempts(&self, number: usize, room: &Room) -> Vec<AttemptView> {
        let (_, Listed::Planned(row)) = self.rows[number] else { return Vec::new() };
        (1..=row.entry.attempts)
            .filter_map(|attempt| AttemptView::of(self.input.run, self.input.run_state, row, attempt, room))
            .collect()
    }

    fn attempt_count(&self) -> usize {
        self.input.run_state.attempts().count()
    }
}
