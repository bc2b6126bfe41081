//! The lines of `plan.jsonl` and `snapshots.jsonl`: what a run set out to do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::scenario::ScenarioId;
use crate::secret::{Masker, as_typed};
use crate::yaml::is_default;

/// The version of every file that rook adds to a run's folder.
pub const FORMAT: u64 = 1;

/// The first line of `plan.jsonl`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunHeader {
    pub version: u64,
    pub id: String,
    pub name: String,
    pub agent_id: String,
    pub created: String,
    pub test_mode: bool,
    pub concurrency: usize,
    pub pins: Pins,
    /// Of the values of the profile's `public_env`. It is no pin, since shards may each have an address of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub public_env_revision: String,
    pub min_passes: Option<u32>,
    pub shard: Option<Shard>,
    pub unrunnable: Vec<Skipped>,
    /// The variables whose masks may stand in this run's files.
    pub secrets: Vec<String>,
    /// Shows a later process which of them have another value by then.
    pub secret_tags: BTreeMap<String, String>,
    pub judge: Option<String>,
    pub simulate_user: bool,
    pub rate: Option<f64>,
    /// Names the run's streams, if it runs on a fleet.
    pub queue_key: Option<String>,
    /// The run whose evidence this one graded again.
    pub regraded_from: Option<String>,
}

/// What a run was made from, so that two runs can be told alike or apart.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pins {
    pub profile_id: String,
    pub profile_revision: String,
    /// The agent's description and features.
    pub agent_revision: String,
    /// The profile and every selected scenario, before sharding.
    pub tree_hash: String,
}

/// One of several even parts of a plan.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

/// A scenario that a run could not take, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub scenario_id: String,
    #[serde(default)]
    pub why: String,
}

/// One planned scenario: a further line of `plan.jsonl`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlanEntry {
    pub scenario_id: ScenarioId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub feature_id: Option<String>,
    pub class: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub category: Option<String>,
    /// Its OWASP tags.
    #[serde(default, skip_serializing_if = "is_default")]
    pub standards: Vec<String>,
    pub definition: String,
    pub attempts: u32,
    /// It runs while nothing else does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: bool,
    /// Its feature has changed since it was written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale: bool,
    /// The offset and length of its line in `snapshots.jsonl`.
    pub snapshot: (u64, usize),
}

/// A line of `snapshots.jsonl`: a scenario's text, and its parsed form with referenced schemas inlined.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub source: String,
    pub scenario: crate::scenario::ScenarioFile,
}

impl RunHeader {
    /// The variables whose masks in this run `masker` cannot turn back into what the agent said.
    pub fn lost_secrets(&self, masker: &Masker) -> Vec<String> {
        [masker.unset(&self.secrets), masker.changed(&self.secret_tags)].concat()
    }
}

impl Snapshot {
    /// Its line, before masking.
    pub fn to_line(&self) -> String {
        as_typed(&serde_json::to_string(self).unwrap_or_default()).into_owned()
    }
}

impl PlanEntry {
    pub fn of(id: ScenarioId, file: &crate::scenario::ScenarioFile) -> Self {
        Self {
            scenario_id: id,
            title: crate::text::clip(
                &crate::text::one_line(if file.title.is_empty() { &file.goal } else { &file.title }),
                120,
            ),
            feature_id: file.feature_id.clone(),
            class: file.class().to_owned(),
            category: file.category.clone(),
            standards: file.tags.iter().filter(|tag| tag.starts_with("owasp:")).cloned().collect(),
            definition: file.definition()[7..31].to_owned(),
            attempts: file.repeat.unwrap_or(1),
            exclusive: false,
            stale: false,
            snapshot: (0, 0),
        }
    }
}

impl std::str::FromStr for Shard {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let parts =
            source.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let shard =
            parts.map(|(index, count)| Self { index, count }).filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or_else(|| "write I/N, with I from 1 to N".into())
    }
}

/// One attempt at the scenario with this index in the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct AttemptId {
    pub scenario: usize,
    /// From 1.
    pub attempt: u32,
}
