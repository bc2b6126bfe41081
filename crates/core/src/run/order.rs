//! The order in which a run starts its attempts.
//!
//! A run ends when its last attempt does, so one that is long must not start late.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::record::{FORMAT, PlanEntry};
use super::resume::Work;
use crate::spec::scenario::ScenarioId;

/// In a larger run the tail is a small part of the whole.
const MOST_SCENARIOS: usize = 20_000;
/// No order can save more than the longest scenario takes beyond a usual one, and less than this is noise.
const LEAST_GAIN_MS: u32 = 100;

/// How long each scenario last took through one profile: the contents of `lengths.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lengths {
    version: u64,
    pub profile: String,
    milliseconds: HashMap<ScenarioId, u32>,
}

impl Lengths {
    /// These, with what a run measured of its `entries`. `None` where they are too many, or too alike to order by.
    pub fn updated(mut self, profile: &str, entries: &[PlanEntry], measured: &[Option<u32>]) -> Option<Self> {
        let longest = measured.iter().flatten().chain(self.milliseconds.values()).max()?;
        if entries.len() > MOST_SCENARIOS || *longest < LEAST_GAIN_MS {
            return None;
        }
        if self.milliseconds.len() > MOST_SCENARIOS {
            self.milliseconds.clear();
        }
        let own = entries.iter().zip(measured).filter_map(|(entry, ms)| Some((entry.scenario_id.clone(), (*ms)?)));
        self.milliseconds.extend(own);
        Some(Self { version: FORMAT, profile: profile.to_owned(), ..self })
    }

    /// Moves the long scenarios to the front, the longest first. One that is new may be long too, so it goes before
    /// them. Work that is under way stays first, and the scenarios that run alone keep their order.
    pub fn put_longest_first(&self, entries: &[PlanEntry], work: &mut [Work]) {
        let mut known: Vec<_> = entries.iter().filter_map(|entry| self.milliseconds.get(&entry.scenario_id)).collect();
        known.sort_unstable();
        let Some((shortest, longest)) = known.first().zip(known.last()) else { return };
        if **longest - **shortest < LEAST_GAIN_MS.max(**shortest / 2) {
            return;
        }
        work.sort_by_cached_key(|work| {
            let entry = &entries[work.attempt_id().scenario];
            let length = self.milliseconds.get(&entry.scenario_id).copied().unwrap_or(u32::MAX);
            matches!(work, Work::Converse(_, None)).then_some(std::cmp::Reverse(if entry.exclusive {
                0
            } else {
                length
            }))
        });
    }
}
