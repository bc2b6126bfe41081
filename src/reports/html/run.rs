//! The page of one run.

use rook_core::text::without_code_marks;
use std::collections::HashMap;

use rook_core::run::record::{ScenarioState, Skipped};
use rook_core::run::report::{Cluster, Diff, Standing, is_low_confidence_pass};

use super::attempt_view::{AttemptView, Room};
use super::badge::Badge;
use super::page::{Group, GroupItem, Mark, Page, Row, Summary};
use super::{tiles, timings};
use crate::reports::ReportInput;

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
        // The gate counts an error even where the other attempts decide the scenario.
        let has_an_error = state.outcomes().any(|(_, outcome)| outcome.error_kind.is_some() || outcome.judge_fault);
        let is_an_error = Standing::of(run_state, state) == Standing::Error;
        row.marks.extend((has_an_error && !is_an_error).then(|| Mark::named("had an error")));
        row.marks.extend(is_low_confidence_pass(run_state, state).then(|| Mark::named("low confidence")));
        row.marks.extend(self.causes.get(row.id.as_str()).map(|cluster| cause_mark(cluster)));
        let class = Some(&labels.class).filter(|class| *class != "functional");
        let mut tags: Vec<_> =
            class.into_iter().chain(&labels.category).chain(&labels.feature_id).chain(&labels.tags).collect();
        tags.sort();
        tags.dedup();
        row.marks.extend(tags.into_iter().map(|tag| Mark::of_tag(tag)));
        let Some((_, attempt, outcome)) = run_state.result(state) else { return };
        let (ended, all) = (state.outcomes().count(), state.attempts.len());
        let rest = if ended < all { format!(", {} not done", all - ended) } else { String::new() };
        let score = (all > 1).then(|| format!("{} of {ended} passed{rest}", state.score().0));
        row.facts = score.into_iter().chain(tiles::facts_of(state)).collect::<Vec<_>>().join(" · ");
        row.summary = outcome.sentence().into();
        row.shown = attempt;
    }
}

fn cause_mark(cluster: &Cluster) -> Mark {
    // A menu cannot show a diff.
    let before_a_diff = cluster.why.split_once(": ").filter(|(_, rest)| rest.contains("[-") || rest.contains("{+"));
    let filter_name = without_code_marks(before_a_diff.map_or(&cluster.why, |(start, _)| start));
    Mark { key: format!("cause:{}", cluster.id), text: String::new(), filter_name }
}

fn causes(clusters: &[Cluster]) -> Group {
    let item = |cluster: &Cluster| {
        let tone = if cluster.kind == "unverifiable" { Standing::Unverified } else { Standing::Fail };
        let root = cluster.root_cause.as_ref();
        GroupItem {
            badge: Badge { tone, text: format!("{} {}", cluster.scenarios.len(), cluster.kind) },
            text: cluster.why.clone(),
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
        tiles: Vec::new(),
        items: clusters.iter().take(MOST_CAUSES).map(item).collect(),
        notes: Vec::from_iter(
            (more > 0).then(|| format!("{more} more causes are not listed here. Each scenario below gives its own.")),
        ),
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
    Group {
        id: "comparison",
        title: format!("Against the baseline, {}", diff.baseline_name),
        items,
        tiles: tiles::of_diff(diff),
        notes: diff.remarks(),
    }
}

impl Page for RunPage<'_> {
    fn summary(&self) -> Summary {
        let ReportInput { run, run_state, report, diff, gate } = *self.input;
        let header = &run_state.header;
        let doubts =
            report.reason.iter().map(|reason| format!("Halted: {reason}")).chain(report.warnings.iter().cloned());
        let gate = gate.map(Badge::from);
        let notes = [
            (!header.name.is_empty(), header.id.as_str()),
            (header.is_replayed(), "replayed from recordings"),
            (header.regraded_from.is_some(), "graded again"),
            (run.is_partial(header), "not the whole suite"),
        ];
        let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        Summary {
            name: header.label().into(),
            about: [header.agent_id.clone(), format!("profile {}", header.pins.profile_id)]
                .into_iter()
                .chain(notes)
                .collect(),
            headline: report.headline.clone(),
            alerts: doubts.map(|text| Badge { tone: Standing::Unverified, text }).chain(gate).collect(),
            tiles: tiles::of_run(run_state, report),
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
            summary: summary.into(),
            badges: vec![standing.into()],
            marks: [Mark::of_standing(standing)].into_iter().chain(changes).collect(),
            shown: 1,
            ..Row::default()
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
