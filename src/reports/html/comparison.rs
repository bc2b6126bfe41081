//! The page of several runs, with each scenario's replies side by side.

use rook_core::json;
use rook_core::observe::evidence::{Evidence, conduct_diff};
use rook_core::run::record::ScenarioState;
use rook_core::run::report::{ComparedScenario, Comparison, Standing};
use rook_core::spec::scenario::ScenarioId;
use rook_core::text::{Words, clip, one_line, tail, word_diff};
use serde::{Deserialize, Serialize};

use super::attempt_view::{AttemptView, Room};
use super::badge::Badge;
use super::page::{Mark, Page, Row, Side, Summary};
use super::tiles::{self, Tile};
use crate::reports::{ComparisonInput, ReadRun};

/// Of a reply in a row.
const REPLY_BYTES: usize = 280;

pub(crate) struct ComparisonPage<'a> {
    pub input: &'a ComparisonInput,
    /// One for each row.
    pub changes: Vec<Changed>,
}

/// Whether any run's reply, and any run's calls, differ from those of the first that has the scenario.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Changed(bool, bool);

impl ComparisonPage<'_> {
    /// It reads the evidence of every scenario.
    pub(crate) fn changes_in(input: &ComparisonInput) -> Vec<Changed> {
        let changed = |scenario: &ComparedScenario| {
            let all: Vec<_> = evidence_of(input, scenario).into_iter().flatten().collect();
            let differ =
                |differs: fn(&Evidence, &Evidence) -> bool| all.iter().skip(1).any(|own| differs(&all[0], own));
            Changed(
                differ(|old, new| old.conduct_in_words(None) != new.conduct_in_words(None)),
                differ(have_other_calls),
            )
        };
        input.comparison.differing.iter().chain(&input.comparison.alike).map(changed).collect()
    }

    fn scenario(&self, number: usize) -> &ComparedScenario {
        let Comparison { differing, alike, .. } = &self.input.comparison;
        differing.get(number).unwrap_or_else(|| &alike[number - differing.len()])
    }
}

/// The scenario in one run, with the attempt that decided it there.
fn row_in<'a>(read: &'a ReadRun, scenario: &ComparedScenario) -> Option<(&'a ScenarioState, u32)> {
    let row = read.run_state.row(&ScenarioId::try_from(scenario.scenario_id.clone()).ok()?)?;
    Some((row, read.run_state.result(row).map_or(1, |(_, attempt, _)| attempt)))
}

/// That of the deciding attempt in each run.
fn evidence_of(input: &ComparisonInput, scenario: &ComparedScenario) -> Vec<Option<Evidence>> {
    let of_run = |read: &ReadRun| {
        let (row, attempt) = row_in(read, scenario)?;
        read.run.attempt(&read.run_state, row, attempt).evidence().ok()
    };
    input.runs.iter().map(|read| of_run(read)).collect()
}

/// A run that saw no calls shows no change in them.
fn have_other_calls(old: &Evidence, new: &Evidence) -> bool {
    old.calls.is_some() && new.calls.is_some() && old.seen_calls(None) != new.seen_calls(None)
}

/// The replies, with what was said beside them, since that too makes a reply count as changed.
fn all_said(evidence: &Evidence) -> String {
    Vec::from_iter(json::items(&evidence.conduct_in_words(None)).iter().map(json::as_text)).join("\n\n")
}

/// The start of `own` from just before it first differs from `other`, with the words that `other` lacks set apart.
fn in_brief(own: &str, other: &str, unshared: fn(String) -> Words) -> Vec<Words> {
    let [own, other] = [own, other].map(one_line);
    let words = own.split_inclusive(' ').zip(other.split_inclusive(' '));
    let shared =
        if own == other { 0 } else { words.take_while(|(one, two)| one == two).map(|(word, _)| word.len()).sum() };
    let [rest, others] = [&own, &other].map(|text| clip(&text[shared..], REPLY_BYTES));
    let runs = word_diff(&others, &rest).into_iter().filter_map(|run| match run {
        Words::Added(words) => Some(unshared(words)),
        Words::Removed(_) => None,
        same => Some(same),
    });
    [Words::Same(tail(&own[..shared], 60))].into_iter().chain(runs).collect()
}

impl Page for ComparisonPage<'_> {
    fn summary(&self) -> Summary {
        let comparison = &self.input.comparison;
        let heading = Comparison::COLUMNS.map(String::from).to_vec();
        let cautions = comparison.cautions_about_runs().map(|text| Badge { tone: Standing::Unverified, text });
        let having = |name: &str| {
            (0..self.row_count()).filter(|number| self.row(*number).has_mark(&Mark::named(name).key)).count()
        };
        let tiles = [
            ("newly failing", "passed in the first run"),
            ("fixed", "failed in the first run"),
            ("changed reply", "whatever the verdict"),
            ("changed calls", "whatever the verdict"),
        ];
        Summary {
            name: comparison.runs.iter().map(|run| run.label.as_str()).collect::<Vec<_>>().join(" against "),
            about: comparison.runs.iter().map(|run| format!("{} through {}", run.run_id, run.profile_id)).collect(),
            headline: comparison.headline(),
            alerts: cautions.chain(self.input.gate.as_ref().map(Badge::from)).collect(),
            tiles: tiles.map(|(name, note)| Tile::new(&Mark::named(name).filter_name, having(name), note)).into(),
            table: [heading].into_iter().chain(comparison.runs.iter().map(|run| run.cells().to_vec())).collect(),
            is_comparison: true,
            ..Summary::default()
        }
    }

    fn row_count(&self) -> usize {
        self.changes.len()
    }

    fn row(&self, number: usize) -> Row {
        let scenario = self.scenario(number);
        let Changed(has_another_reply, has_other_calls) = self.changes[number];
        let is_different = number < self.input.comparison.differing.len();
        let goes = |from: Standing, to: Standing| scenario.results[0] == from && scenario.results.contains(&to);
        let unlabelled =
            [("different result", is_different), ("alike", !(is_different || has_another_reply || has_other_calls))];
        let labelled = [
            ("newly failing", goes(Standing::Pass, Standing::Fail) && !scenario.redefined),
            ("fixed", goes(Standing::Fail, Standing::Pass) && !scenario.redefined),
            ("redefined", scenario.redefined),
            ("changed reply", has_another_reply),
            ("changed calls", has_other_calls),
        ];
        let mark = |(name, holds): (&str, bool)| holds.then(|| Mark::named(name));
        let unlabelled = unlabelled.into_iter().filter_map(mark).map(|mark| Mark { text: String::new(), ..mark });
        Row {
            id: scenario.scenario_id.clone(),
            title: scenario.title.clone(),
            marks: unlabelled.chain(labelled.into_iter().filter_map(mark)).collect(),
            ..Row::default()
        }
    }

    fn whole_row(&self, number: usize) -> Row {
        let scenario = self.scenario(number);
        let evidence = evidence_of(self.input, scenario);
        let replies: Vec<_> = evidence.iter().map(|own| own.as_ref().map(all_said)).collect();
        let side = |(n, read): (usize, &ReadRun)| {
            let own = replies[n].as_deref().unwrap_or_default();
            let other = replies.get(usize::from(n == 0)).and_then(Option::as_deref).unwrap_or(own);
            let calls = evidence[0].as_ref().zip(evidence[n].as_ref()).filter(|(old, new)| have_other_calls(old, new));
            Side {
                run: self.input.comparison.runs[n].label.clone(),
                badge: Badge { tone: scenario.results[n], text: scenario.result_in_words(n) },
                facts: row_in(read, scenario)
                    .into_iter()
                    .flat_map(|(row, _)| tiles::facts_of(row))
                    .collect::<Vec<_>>()
                    .join(" · "),
                reply: in_brief(own, other, if n == 0 { Words::Removed } else { Words::Added }),
                calls: calls
                    .map(|(old, new)| clip(&conduct_diff(&old.seen_calls(None), &new.seen_calls(None)), 600))
                    .unwrap_or_default(),
            }
        };
        Row { sides: self.input.runs.iter().map(|read| &**read).enumerate().map(side).collect(), ..self.row(number) }
    }

    fn attempts(&self, number: usize, room: &Room) -> Vec<AttemptView> {
        let scenario = self.scenario(number);
        let mut first_reply = None::<String>;
        let mut views = Vec::new();
        for (n, read) in self.input.runs.iter().enumerate() {
            let found = row_in(read, scenario);
            let of_row = |(row, _): (&ScenarioState, _)| {
                (1..=row.entry.attempts)
                    .filter_map(|attempt| AttemptView::of(&read.run, &read.run_state, row, attempt, room))
                    .collect()
            };
            let own = found.map(of_row).filter(|own: &Vec<_>| !own.is_empty());
            for mut view in own.unwrap_or_else(|| vec![AttemptView::without_evidence(scenario.results[n])]) {
                view.run.clone_from(&self.input.comparison.runs[n].label);
                view.is_shown = found.is_none_or(|(_, deciding)| deciding == view.attempt);
                let replies = view
                    .passages
                    .iter()
                    .filter(|passage| ["agent", "aside"].contains(&passage.role))
                    .map(|passage| passage.text.as_str());
                let reply = replies.collect::<Vec<_>>().join("\n\n");
                match &first_reply {
                    Some(first) if n > 0 && view.is_shown && *first != reply => view.diff = word_diff(first, &reply),
                    None if n == 0 && view.is_shown && !reply.is_empty() => first_reply = Some(reply),
                    _ => {}
                }
                views.push(view);
            }
        }
        views
    }

    fn attempt_count(&self) -> usize {
        self.input.runs.iter().map(|read| read.run_state.attempts().count()).sum()
    }
}
