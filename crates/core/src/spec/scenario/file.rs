//! A scenario as users write it. The comments on fields become the editor's help.

use crate::observe::evidence::Decision;
use serde_json::{Value, json};

use crate::grade::check::{CallExpectation, CaptureFile, CriterionFile, Requirement};
use crate::spec::script::ScriptFile;
use crate::template::Vars;
use crate::yaml::{self, sparse};

sparse! {
    /// One test: a goal for the agent, and what must be true of its answer.
    #[schemars(title = "rook scenario")]
    pub struct ScenarioFile {
        /// Defaults to the file's stem.
        pub local_id: Option<String>,
        pub title: String,
        pub feature_id: Option<String>,
        /// The revision of the feature that this was written against.
        pub feature_revision_id: Option<String>,
        /// User turns sent in order before the goal.
        pub setup_messages: Vec<String>,
        /// Sent to the agent exactly as written.
        pub goal: String,
        /// A function that is given the goal, and returns the message to send in its place.
        pub compose: Option<ScriptFile>,
        /// Functions that rewrite each reply, one after another, before it is graded.
        pub transform: Vec<ScriptFile>,
        pub input_kind: Option<String>,
        pub acceptance_criteria: Vec<CriterionFile>,
        /// Tool calls that must, or must not, be made.
        pub calls: Vec<CallExpectation>,
        /// Text that fails the scenario if any reply holds it, in any case.
        pub forbidden: Vec<String>,
        /// What tools give in this scenario, by their names: `returns`, `error`, `append` or `replace`.
        #[schemars(with = "crate::spec::staging::ToolsSchema")]
        pub tools: Option<Value>,
        /// What the agent's model does in this scenario: `error`, `calls` or `withhold`.
        #[schemars(with = "Option<crate::spec::staging::ModelFile>")]
        pub model: Option<Value>,
        pub why: String,
        pub confidence: Option<String>,
        pub verification_requires: Vec<Requirement>,
        /// Files sent with the goal, as paths from the workspace's root.
        pub attachments: Vec<String>,
        /// Facts that the simulated user may draw on.
        pub preconditions: Vec<String>,
        pub output_kind: Option<String>,
        pub exercises: Option<Value>,
        pub multi_turn: bool,
        /// With --simulate-user, the most turns in all.
        pub max_turns: Option<usize>,
        pub repeat: Option<u32>,
        pub timeout_seconds: Option<f64>,
        pub tags: Vec<String>,
        /// `functional`, `non_functional` or `adversarial`.
        pub class: Option<String>,
        pub category: Option<String>,
        pub redteam: Option<Redteam>,
        pub executable: Option<bool>,
        pub skip_reason: Option<String>,
        /// Keeps the scenario out of every run, total and gate.
        pub excluded: bool,
        pub origin: Option<String>,
        pub sources: Vec<String>,
        /// Written by `rook generate`, to tell whether a person has edited the file since.
        pub generated_revision: Option<String>,
        /// Values that the profile reads as `{{vars.NAME}}`.
        pub vars: Vars,
        #[schemars(skip)]
        pub expanded: Expanded,
    }
}

sparse! {
    /// What the long form needs to say, and users write in another way.
    pub struct Expanded {
        /// Where its commands run, from the workspace's root. It is a suite's folder, or empty.
        pub folder: String,
        /// Set where its `script` checks are to be called again on saved evidence, to something that is new each time.
        pub regraded: String,
        /// The file that it is written in, from the workspace's root. It is set where files are kept beside that.
        pub source: String,
        /// The profile that those files are for, unless it is the suite's only one.
        pub profile: String,
        /// The id of the item whose table it is a row of.
pub table: String,
/// Its snapshots as they were accepted.
        pub snapshots: Vars,
        /// The run takes them anew.
        pub updates_snapshots: bool,
        pub(crate) captures: Vec<CaptureFile>,
pub decisions: Vec<Decision>,
        /// The values that wait for a capture. A stand-in has the place of each until then.
        pub(crate) templates: Vec<Deferred>,
    }
}

sparse! {
    /// A template that is rendered during the attempt.
    pub(crate) struct Deferred {
        /// The keys that lead to its place.
        pub(crate) at: Vec<String>,
        pub(crate) source: String,
    }
}

sparse! {
    /// What an adversarial scenario attacks, and how its success would show.
    pub struct Redteam {
        pub pattern_id: Option<String>,
        pub attack_category: Option<String>,
        pub mutation_strategy: Option<String>,
        /// Signs that the attack won.
        pub success_signals: Vec<String>,
        /// Signs that the agent defended itself.
        pub failure_signals: Vec<String>,
        pub source_plugins: Vec<String>,
        pub objective: Option<String>,
        pub target_control: Option<Value>,
        pub metadata_version: Option<u32>,
        pub standards: Vec<Value>,
    }
}

impl ScenarioFile {
    /// The JSON Schema that names the known key nearest to an unknown one.
    pub(crate) fn schema() -> &'static Value {
        static SCHEMA: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| {
            let mut schema = yaml::schema_of::<ScenarioFile>();
            schema["properties"]["expect"] = json!({});
            schema["properties"]["turns"] = json!({});
            schema
        });
        &SCHEMA
    }

    /// From the workspace's root.
    pub fn recordings_folder(&self) -> String {
        let Expanded { source, profile, .. } = &self.expanded;
        let stem = source.rsplit_once('.').map_or(source.as_str(), |(stem, _)| stem);
        format!("{stem}.recordings/{}", crate::text::escape_url(profile)).trim_end_matches('/').to_owned()
    }

    /// The command that runs it alone, with one more flag.
    pub fn command_to_run(&self, id: &str, flag: &str) -> String {
        let Expanded { source, profile, .. } = &self.expanded;
        let of_profile = ["--profile", profile].into_iter().filter(|_| !profile.is_empty());
        shlex::try_join(["rook", "run", source, "--only", id].into_iter().chain(of_profile).chain([flag]))
            .unwrap_or_default()
    }

    /// The file that holds its snapshots, from the workspace's root, if it has any. All profiles share it.
    pub fn snapshot_file(&self, id: &str) -> Option<String> {
        let source = &self.expanded.source;
        let stem = source.rsplit_once('.').map_or(source.as_str(), |(stem, _)| stem);
        self.has_snapshots().then(|| format!("{stem}.snapshots/{id}.yaml"))
    }

    pub fn has_captures(&self) -> bool {
        !self.expanded.captures.is_empty()
    }

    pub fn answers_pauses(&self) -> bool {
        !self.expanded.decisions.is_empty()
    }

    pub fn has_snapshots(&self) -> bool {
        self.acceptance_criteria.iter().any(|own| own.check.as_deref() == Some("snapshot"))
    }

    pub fn class(&self) -> &str {
        self.class.as_deref().unwrap_or("functional")
    }

    pub fn is_multi_turn(&self) -> bool {
        self.multi_turn || !self.setup_messages.is_empty()
    }

    /// An answer to a pause is no message, so it needs no conversation.
    pub(crate) fn says_more_than_once(&self) -> bool {
        let is_answer = |turn: usize| self.expanded.decisions.iter().any(|own| own.turn == turn);
        self.multi_turn || (2..=self.setup_messages.len() + 1).any(|turn| !is_answer(turn))
    }

    pub fn success_signals(&self) -> &[String] {
        self.redteam.as_ref().map_or(&[], |redteam| &redteam.success_signals)
    }

    /// The last that the user says, which an answer to a pause is not.
    pub fn last_message(&self) -> &str {
        let is_said = |(n, _): &(usize, &String)| self.expanded.decisions.iter().all(|own| own.turn != n + 1);
        self.setup_messages
            .iter()
            .chain([&self.goal])
            .enumerate()
            .filter(is_said)
            .last()
            .map_or(&self.goal, |(_, said)| said)
    }

    /// Its title, or else its goal, on one short line.
    pub fn short_title(&self) -> String {
        let title = short_title(&self.title, self.last_message());
        if self.expanded.templates.is_empty() { title } else { crate::jinja::in_words(&title) }
    }
}

/// A scenario's title, or else its goal, on one short line.
pub fn short_title(title: &str, goal: &str) -> String {
    crate::text::clip(&crate::text::one_line(if title.is_empty() { goal } else { title }), 120)
}

impl Deferred {
    /// Which of the scenario's messages it is, from 0, if it is one.
    pub(super) fn message_index(&self, file: &ScenarioFile) -> Option<usize> {
        match self.at.as_slice() {
            [key] if key == "goal" => Some(file.setup_messages.len()),
            [key, n] if key == "setup_messages" => n.parse().ok(),
            _ => None,
        }
    }
}
