//! The lines of `plan.jsonl` and `snapshots.jsonl`: what a run set out to do.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::gate::Gate;
use crate::secret::{Masker, as_typed};
use crate::spec::scenario::ScenarioId;
use crate::template::SentVars;
use crate::yaml::is_default;

/// The version of every file that rook adds to a run's folder.
pub const FORMAT: u64 = 1;
/// The version of a plan. Every attempt of version 1 has a folder, and may have no packed record.
pub const PLAN_FORMAT: u64 = 2;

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
    /// `concurrency` is only the most that may be used.
    #[serde(skip_serializing_if = "is_default")]
    pub auto_concurrency: bool,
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
    #[serde(skip_serializing_if = "is_default")]
    pub panel: PanelRecord,
    pub simulate_user: bool,
    pub rate: Option<f64>,
    /// Names the run's streams, if it runs on a fleet.
    pub queue_key: Option<String>,
    /// The run whose evidence this one graded again.
    pub regraded_from: Option<String>,
    /// The suites that were named, from the workspace's root. With none, the run is of the agent's own files.
    #[serde(skip_serializing_if = "is_default")]
    pub suites: Vec<String>,
    /// The suite that the profile is written in, if it is.
    #[serde(skip_serializing_if = "is_default")]
    pub profile_suite: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub sent_vars: SentVars,
    #[serde(skip_serializing_if = "is_default")]
    pub folders: Folders,
    /// The gate that it began with. One that is not set stands for `--no-gate`.
    #[serde(skip_serializing_if = "is_default")]
    pub gate: Option<Gate>,
    /// Its scenarios hold credentials, which their snapshots have as masks.
    #[serde(skip_serializing_if = "is_default")]
    pub has_credentials: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub recordings: Option<RecordingMode>,
    #[serde(skip_serializing_if = "is_default")]
    pub updates_snapshots: bool,
    /// A scenario answers a pause, so that only `--resend` starts an attempt again, whatever the profile says.
    #[serde(skip_serializing_if = "is_default")]
    pub answers_pauses: bool,
}

/// How a run uses the recordings of its model's answers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordingMode {
    /// No model is asked.
    Replay,
    /// The model is asked only for what is not recorded.
    Missing,
    All,
}

impl RecordingMode {
    pub fn flag(self) -> &'static str {
        if self == Self::Replay { "--replay" } else { "--record" }
    }
}

/// What a run's plan keeps of its panel, beside the first judge.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PanelRecord {
    pub other_judges: Vec<String>,
    /// Set where it is more than one.
    pub votes: Option<usize>,
    pub needs_high_confidence: bool,
    /// Whether an unsure Pass gets a second look. Earlier releases did not record it.
    #[serde(skip_serializing_if = "is_default")]
    pub second_look: Option<bool>,
}

/// Which scenarios get a folder beside their packed record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Folders {
    None,
    /// All that did not pass.
    Failed,
    #[default]
    All,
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

/// One planned scenario: a further line of `plan.jsonl`. A million of them are held at once, so it is kept small.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlanEntry {
    pub scenario_id: ScenarioId,
    /// A very large plan leaves it empty in memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub title: Box<str>,
    /// Shared between the entries that have the same.
    #[serde(flatten)]
    pub labels: Arc<Labels>,
    pub definition: Definition,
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

/// What a report groups a scenario by.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Labels {
    #[serde(default, skip_serializing_if = "is_default")]
    pub feature_id: Option<String>,
    pub class: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub category: Option<String>,
    /// Its OWASP tags.
    #[serde(default, skip_serializing_if = "is_default")]
    pub standards: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
}

/// Keeps one copy of each set of labels.
#[derive(Default)]
pub struct LabelPool(std::collections::HashSet<Arc<Labels>>);

impl LabelPool {
    pub fn share(&mut self, mut entry: PlanEntry) -> PlanEntry {
        match self.0.get(&entry.labels) {
            Some(known) => entry.labels = known.clone(),
            None => drop(self.0.insert(entry.labels.clone())),
        }
        entry
    }
}

/// The start of a scenario's definition hash. It is written as 24 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Definition([u8; 12]);

impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:024x}", self.0.iter().fold(0, |number: u128, byte| number << 8 | u128::from(*byte)))
    }
}

impl From<Definition> for String {
    fn from(definition: Definition) -> Self {
        definition.to_string()
    }
}

impl TryFrom<String> for Definition {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        let [_, _, _, _, bytes @ ..] = u128::from_str_radix(&hex, 16)?.to_be_bytes();
        Ok(Self(bytes))
    }
}

/// A line of `snapshots.jsonl`: a scenario's text, and its parsed form with referenced schemas inlined.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// Empty for a scenario of a suite, which has no text of its own.
    pub source: String,
    pub scenario: crate::spec::scenario::ScenarioFile,
}

impl RunHeader {
    /// Whether any of its model's answers may have come from a recording, so that it shows nothing of today's model.
    pub fn is_replayed(&self) -> bool {
        matches!(self.recordings, Some(RecordingMode::Replay | RecordingMode::Missing))
    }

    /// What a person calls the run: its name, or else its id.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }

    /// The gate where no flag gives one. A whole run of named suites is strict.
    pub fn usual_gate(&self) -> Gate {
        let is_strict = !self.suites.is_empty() && self.shard.is_none();
        self.gate.clone().or_else(|| is_strict.then(Gate::strict)).unwrap_or_default()
    }

    /// The variables whose masks in this run `masker` cannot turn back into what the agent said.
    pub fn lost_secrets(&self, masker: &Masker) -> Vec<String> {
        [masker.unset(&self.secrets), masker.changed(&self.secret_tags)].concat()
    }

    /// Lists and tags the variables that `masker` hides. One that is tagged already keeps its tag.
    pub fn note_secrets(&mut self, masker: &Masker, salt: &str) {
        let new: Vec<_> = masker.names().iter().filter(|name| !self.secrets.contains(name)).cloned().collect();
        self.secrets.extend(new);
        for (name, tag) in masker.tags(salt) {
            self.secret_tags.entry(name).or_insert(tag);
        }
    }
}

impl Snapshot {
    /// The title of the scenario on this line, which is read no further.
    pub fn title_in(line: &str) -> Box<str> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Heading {
            title: String,
            goal: String,
        }
        #[derive(Default, Deserialize)]
        struct Line {
            scenario: Heading,
        }
        let Line { scenario } = serde_json::from_str(line).unwrap_or_default();
        crate::spec::scenario::short_title(&scenario.title, &scenario.goal).into()
    }

    /// The `snapshot.yaml` of the scenario on this masked line.
    pub fn file_of(line: &str) -> serde_json::Result<String> {
        #[derive(Deserialize)]
        struct Source {
            source: String,
        }
        let Source { source } = serde_json::from_str(line)?;
        // A mask in place of a bare value would read as a list, so a file that holds a secret is written anew.
        let text = if source.is_empty() || crate::secret::holds_a_mask(&source) {
            crate::yaml::to_string(&serde_json::from_str::<serde_json::Value>(line)?["scenario"])
        } else {
            source
        };
        Ok(Masker::default().restore(&text).into_owned())
    }

    /// Its line, before masking.
    pub fn to_line(&self) -> String {
        let mut line = Vec::with_capacity(512);
        let _ = serde_json::to_writer(&mut line, self);
        let line = String::from_utf8(line).unwrap_or_default();
        if let Cow::Owned(marked) = as_typed(&line) { marked } else { line }
    }
}

impl PlanEntry {
    pub fn of(id: ScenarioId, file: &crate::spec::scenario::ScenarioFile) -> Self {
        Self {
            scenario_id: id,
            title: file.short_title().into(),
            labels: Arc::new(Labels {
                feature_id: file.feature_id.clone(),
                class: file.class().to_owned(),
                category: file.category.clone(),
                standards: file.tags.iter().filter(|tag| tag.starts_with("owasp:")).cloned().collect(),
                tags: file.tags.clone(),
            }),
            definition: file.definition()[7..31].to_owned().try_into().unwrap_or(Definition([0; 12])),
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

impl PanelRecord {
    /// A rule that one of them did not record is no difference.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        let known = |own: &Self| Self {
            second_look: self.second_look.and(other.second_look).and(own.second_look),
            ..own.clone()
        };
        known(self) != known(other)
    }
}
