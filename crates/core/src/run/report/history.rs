//! Which scenarios change their result from run to run, though the test and the profile stay the same.

use std::collections::HashMap;

use serde::Serialize;

use crate::grade::verdict::Status;
use crate::run::record::{Definition, RunState};

/// A fold over one agent's runs, from the oldest.
#[derive(Default)]
pub struct Flakiness {
    /// By profile, then by scenario.
    tracks: HashMap<String, HashMap<String, Track>>,
}

struct Track {
    last: (Definition, Status),
    flips: usize,
    runs: usize,
    passes: usize,
}

/// A scenario whose result is not steady.
#[derive(Debug, Clone, Serialize)]
pub struct Flaky {
    pub scenario_id: String,
    pub profile_id: String,
    /// Changes between Pass and Fail from one run to the next, and runs whose own attempts disagreed.
    pub flips: usize,
    /// Those that decided it.
    pub runs: usize,
    pub passes: usize,
}

impl Flakiness {
    /// A run that only graded old evidence again, or replayed a model, says nothing of the agent.
    pub fn add(&mut self, run_state: &RunState) {
        if run_state.header.regraded_from.is_some() || run_state.header.is_replayed() {
            return;
        }
        let tracks = self.tracks.entry(run_state.header.pins.profile_id.clone()).or_default();
        for row in &run_state.rows {
            let Some(status @ (Status::Pass | Status::Fail)) = run_state.status(row) else { continue };
            let now = (row.entry.definition, status);
            let track = tracks.entry(row.entry.scenario_id.to_string()).or_insert(Track {
                last: now,
                flips: 0,
                runs: 0,
                passes: 0,
            });
            let has_flipped = track.last.0 == now.0 && track.last.1 != status;
            track.flips += usize::from(has_flipped || row.is_flaky());
            track.runs += 1;
            track.passes += usize::from(status == Status::Pass);
            track.last = now;
        }
    }

    pub fn flakiest(&self, most: usize) -> Vec<Flaky> {
        let mut found = Vec::new();
        for (profile_id, tracks) in &self.tracks {
            for (scenario_id, &Track { flips, runs, passes, .. }) in tracks.iter().filter(|(_, track)| track.flips > 0)
            {
                found.push(Flaky {
                    scenario_id: scenario_id.clone(),
                    profile_id: profile_id.clone(),
                    flips,
                    runs,
                    passes,
                });
            }
        }
        found.sort_by(|a, b| (b.flips, &a.scenario_id, &a.profile_id).cmp(&(a.flips, &b.scenario_id, &b.profile_id)));
        found.truncate(most);
        found
    }
}
