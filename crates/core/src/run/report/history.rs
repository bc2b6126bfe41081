//! Which scenarios change their result from run to run, though the test and the profile stay the same.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::grade::verdict::Status;
use crate::run::record::{Definition, RunState};

/// A result that holds for so many runs is a break or a mend, and no chance.
const STEADY_RUNS: usize = 3;

/// A fold over one agent's runs, from the oldest.
#[derive(Default)]
pub struct History {
    /// By profile, then by scenario.
    tracks: BTreeMap<String, BTreeMap<String, Track>>,
    runs: usize,
}

struct Track {
    definition: Definition,
    status: Status,
    /// The attempts of one run have disagreed, or a result has come and soon gone.
    is_flaky: bool,
    /// How many runs in a row have had `status`.
    stretch: usize,
    /// Its figures so far. `since` is the run in which it last took another result.
    change: Change,
}

/// A scenario whose result has not been steady, counted since its test last changed.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Change {
    pub scenario_id: String,
    pub profile_id: String,
    /// Changes between Pass and Fail from one run to the next, and runs whose own attempts disagreed.
    pub flips: usize,
    /// Those that decided it.
    pub runs: usize,
    pub passes: usize,
    /// The number, from 0, of the run since which it has had its result.
    #[serde(skip)]
    pub since: usize,
}

impl History {
    /// A run that only graded old evidence again, or replayed a model, says nothing of the agent.
    pub fn add(&mut self, run_state: &RunState) {
        let number = self.runs;
        self.runs += 1;
        if run_state.header.regraded_from.is_some() || run_state.header.is_replayed() {
            return;
        }
        let tracks = self.tracks.entry(run_state.header.pins.profile_id.clone()).or_default();
        for row in &run_state.rows {
            let Some(status @ (Status::Pass | Status::Fail)) = run_state.status(row) else { continue };
            let definition = row.entry.definition;
            let new = || Track { definition, status, is_flaky: false, stretch: 0, change: Change::default() };
            let track = tracks.entry(row.entry.scenario_id.to_string()).or_insert_with(new);
            if track.definition != definition {
                *track = new();
            }
            if track.status != status {
                track.is_flaky |= track.change.flips > 0 && track.stretch < STEADY_RUNS;
                track.change.since = number;
                track.stretch = 0;
            }
            track.stretch += 1;
            track.change.flips += usize::from(track.status != status || row.is_flaky());
            track.change.runs += 1;
            track.change.passes += usize::from(status == Status::Pass);
            track.is_flaky |= row.is_flaky();
            track.status = status;
        }
    }

    /// Those that went back and forth, or whose attempts disagreed, with the most flips first.
    pub fn flaky(&self) -> Vec<Change> {
        let mut found = self.changes(|track| track.is_flaky);
        found.sort_by_key(|change| std::cmp::Reverse(change.flips));
        found
    }

    /// Those that passed, then failed, and have failed ever since, with the latest to break first.
    pub fn broken(&self) -> Vec<Change> {
        let mut found = self.changes(|track| !track.is_flaky && track.change.flips > 0 && track.status == Status::Fail);
        found.sort_by_key(|change| std::cmp::Reverse(change.since));
        found
    }

    fn changes(&self, is_wanted: impl Fn(&Track) -> bool) -> Vec<Change> {
        let all =
            self.tracks.iter().flat_map(|(profile, tracks)| tracks.iter().map(move |(id, track)| (profile, id, track)));
        let named = |(profile, id, track): (&String, &String, &Track)| Change {
            scenario_id: id.clone(),
            profile_id: profile.clone(),
            ..track.change.clone()
        };
        all.filter(|(.., track)| is_wanted(track)).map(named).collect()
    }
}
