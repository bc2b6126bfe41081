//! Folds a journal while it reads the plan, and lets go of each plain pass, so that memory follows what did not pass.

use std::collections::HashMap;

use super::journal::{JournalEvent, JournalLine};
use super::outcome::Outcome;
use super::plan::{PlanEntry, RunHeader};
use super::run_state::{RunState, ScenarioState};
use crate::grade::verdict::Status;
use crate::spec::scenario::ScenarioId;

/// Gives a state that is enough for a report and a gate, and not for anything that lists every scenario.
pub struct BriefFold<P> {
    /// It has no rows until the end.
    state: RunState,
    unread: P,
    held: HashMap<ScenarioId, ScenarioState>,
    is_sound: bool,
}

impl<P: Iterator<Item = PlanEntry>> BriefFold<P> {
    pub fn new(header: RunHeader, plan: P) -> Self {
        Self { state: RunState::new(header, Vec::new()), unread: plan, held: HashMap::new(), is_sound: true }
    }

    pub fn apply(&mut self, mut line: JournalLine) {
        let is_about_an_attempt = !matches!(line.event, JournalEvent::Spent { .. });
        let Some(id) = line.scenario_id.take().filter(|_| is_about_an_attempt) else { return self.state.apply(line) };
        self.state.advance_clock(&line);
        let Some(mut row) = self.take_row(&id).filter(|row| (1..=row.entry.attempts).contains(&line.attempt)) else {
            self.is_sound = false;
            return;
        };
        row.apply(line);
        match plain_pass(&row) {
            Some(outcome) => self.state.plain_passes.add(row.entry.labels.clone(), outcome),
            None => drop(self.held.insert(id, row)),
        }
    }

    fn take_row(&mut self, id: &ScenarioId) -> Option<ScenarioState> {
        if let Some(row) = self.held.remove(id) {
            return Some(row);
        }
        for row in self.unread.by_ref().map(ScenarioState::new) {
            if row.entry.scenario_id == *id {
                return Some(row);
            }
            self.held.insert(row.entry.scenario_id.clone(), row);
        }
        None
    }

    /// `None` if a line was about a scenario that had been let go, or that the plan lacks. Only a whole fold tells which.
    pub fn finish(mut self) -> Option<RunState> {
        let mut rows: Vec<_> = self.held.into_values().chain(self.unread.map(ScenarioState::new)).collect();
        // Snapshots are in the plan's order.
        rows.sort_unstable_by_key(|row| row.entry.snapshot.0);
        self.state.set_rows(rows);
        self.is_sound.then_some(self.state)
    }
}

fn plain_pass(row: &ScenarioState) -> Option<&Outcome> {
    let (_, outcome) = row.outcomes().next().filter(|_| row.attempts.len() == 1 && !row.entry.stale)?;
    let is_remarkable = outcome.error_kind.is_some()
        || outcome.judge_fault
        || outcome.low_confidence
        || outcome.forbidden
        || outcome.nearly_forbidden
        || outcome.compromised;
    (outcome.status == Status::Pass && !is_remarkable).then_some(outcome)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::run::report::Report;
    use crate::spec::scenario::ScenarioFile;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_brief_state_gives_the_report_of_the_whole_one(
            attempts in prop::collection::vec(prop_oneof![4 => Just(1), 1 => Just(2_u32)], 1..12),
            results in prop::collection::vec((0..12_usize, 1..3_u32, 0..6_usize, 0..9000_u64), 0..14),
        ) {
            let entry = |(n, attempts): (usize, &u32)| {
                let file = ScenarioFile { category: Some(format!("c{}", n % 3)), ..ScenarioFile::default() };
                let entry = PlanEntry::of(format!("S{n}").try_into().unwrap(), &file);
                PlanEntry { attempts: *attempts, snapshot: (n as u64, 0), ..entry }
            };
            let entries: Vec<_> = attempts.iter().enumerate().map(entry).collect();
            let mut whole = RunState::new(RunHeader::default(), entries.clone());
            let mut brief = BriefFold::new(RunHeader::default(), entries.clone().into_iter());
            for (at, (n, attempt, status, latency_us)) in (1..).zip(results) {
                let Some(entry) = entries.get(n) else { continue };
                let status = [Status::Fail, Status::UnableToVerify].get(status).copied().unwrap_or(Status::Pass);
                let outcome = Outcome { status, latency_us, criteria: 2, turns: 1, ..Outcome::default() };
                let line = JournalLine {
                    scenario_id: Some(entry.scenario_id.clone()),
                    attempt: attempt.min(entry.attempts),
                    ..JournalLine::about_the_run(at, JournalEvent::Verdict { outcome: outcome.into() })
                };
                brief.apply(JournalLine::parse_for_results(&json!(line).to_string()).unwrap());
                whole.apply(line);
            }
            if let Some(brief) = brief.finish() {
                prop_assert_eq!(json!(Report::of(&brief, String::new())), json!(Report::of(&whole, String::new())));
            }
        }
    }
}
