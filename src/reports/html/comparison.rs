//! The page of several runs, with each scenario's replies side by side.

use rook_core::run::report::{ComparedScenario, Comparison, Standing};
use rook_core::spec::scenario::ScenarioId;

use super::attempt_view::{AttemptView, Room};
use super::badge::Badge;
use super::page::{Mark, Page, Row, Summary};
use crate::reports::{ComparisonInput, ReadRun};

pub(crate) struct ComparisonPage<'a>(pub &'a ComparisonInput);

impl ComparisonPage<'_> {
    fn scenario(&self, number: usize) -> &ComparedScenario {
        let Comparison { differing, alike, .. } = &self.0.comparison;
        differing.get(number).unwrap_or_else(|| &alike[number - differing.len()])
    }
}

impl Page for ComparisonPage<'_> {
    fn summary(&self) -> Summary {
        let comparison = &self.0.comparison;
        let heading = Comparison::COLUMNS.map(String::from).to_vec();
        let cautions = comparison.cautions().map(|text| Badge { tone: Standing::Unverified, text });
        Summary {
            about: comparison.runs.iter().map(|run| format!("run {} through {}", run.run_id, run.profile_id)).collect(),
            headline: comparison.headline(),
            alerts: cautions.chain(self.0.gate.as_ref().map(Badge::from)).collect(),
            table: [heading].into_iter().chain(comparison.runs.iter().map(|run| run.cells().to_vec())).collect(),
            is_comparison: true,
            ..Summary::default()
        }
    }

    fn row_count(&self) -> usize {
        self.0.comparison.differing.len() + self.0.comparison.alike.len()
    }

    fn row(&self, number: usize) -> Row {
        let scenario = self.scenario(number);
        let is_different = number < self.0.comparison.differing.len();
        let goes = |from: Standing, to: Standing| scenario.results[0] == from && scenario.results.contains(&to);
        let named = [
            ("newly failing", goes(Standing::Pass, Standing::Fail) && !scenario.redefined),
            ("fixed", goes(Standing::Fail, Standing::Pass) && !scenario.redefined),
            ("redefined", scenario.redefined),
        ];
        let kind = Mark { text: String::new(), ..Mark::named(if is_different { "different" } else { "alike" }) };
        let results = self.0.comparison.runs.iter().zip(&scenario.results);
        Row {
            id: scenario.scenario_id.clone(),
            title: scenario.title.clone(),
            summary: String::new(),
            badges: results
                .map(|(run, result)| Badge { tone: *result, text: format!("{}: {}", run.label, result.name()) })
                .collect(),
            marks: [kind]
                .into_iter()
                .chain(named.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| Mark::named(name)))
                .collect(),
            facts: String::new(),
            shown: 1,
        }
    }

    /// For each run, the attempt that decided the scenario there.
    fn attempts(&self, number: usize, room: &Room) -> Vec<AttemptView> {
        let scenario = self.scenario(number);
        let deciding = |ReadRun { run, run_state, .. }: &ReadRun| {
            let row = run_state.row(&ScenarioId::try_from(scenario.scenario_id.clone()).ok()?)?;
            AttemptView::of(run, run_state, row, run_state.result(row).map_or(1, |(_, attempt, _)| attempt), room)
        };
        let columns = self.0.runs.iter().zip(&self.0.comparison.runs).zip(&scenario.results);
        let column = columns.map(|((read, compared), result)| AttemptView {
            run: compared.label.clone(),
            ..deciding(read).unwrap_or_else(|| AttemptView::without_evidence(*result))
        });
        column.collect()
    }

    fn attempt_count(&self) -> usize {
        self.row_count() * self.0.runs.len()
    }
}
