//! A scenario as users write it. The comments on fields become the editor's help.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::check::{CallExpectation, CriterionFile, Requirement};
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
        pub input_kind: Option<String>,
        pub acceptance_criteria: Vec<CriterionFile>,
        /// Tool calls that must, or must not, be made.
        pub calls: Vec<CallExpectation>,
        /// Text that fails the scenario if any reply holds it, in any case.
        pub forbidden: Vec<String>,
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
    /// The JSON Schema that editors use, and that names the known key nearest to an unknown one.
    pub fn schema() -> &'static Value {
        static SCHEMA: std::sync::LazyLock<Value> = std::sync::LazyLock::new(yaml::schema_of::<ScenarioFile>);
        &SCHEMA
    }

    pub fn class(&self) -> &str {
        self.class.as_deref().unwrap_or("functional")
    }

    pub fn is_multi_turn(&self) -> bool {
        self.multi_turn || !self.setup_messages.is_empty()
    }

    pub fn success_signals(&self) -> &[String] {
        self.redteam.as_ref().map_or(&[], |redteam| &redteam.success_signals)
    }

    /// Identifies all that can change a verdict, so that a new title or tag is not a new test.
    pub fn definition(&self) -> String {
        let decisive = (
            (&self.goal, &self.setup_messages, &self.attachments, &self.preconditions),
            (&self.acceptance_criteria, &self.calls, &self.forbidden, &self.verification_requires),
            (self.success_signals(), self.max_turns, self.timeout_seconds),
        );
        crate::text::revision(serde_json::to_vec(&decisive).unwrap_or_default())
    }

    /// What is sent and what must hold, without the labels, the order and the limits on time that `definition` counts.
    pub fn what_is_tested(&self) -> Value {
        fn in_any_order(items: impl Iterator<Item = Value>) -> BTreeSet<String> {
            items.map(|item| crate::json::revision_of(&item)).collect()
        }
        let criteria = self.acceptance_criteria.iter().map(|criterion| {
            let check = criterion.check.as_deref().filter(|check| *check != "llm_judge");
            let statement = check.is_none().then(|| criterion.statement.split_whitespace().collect::<Vec<_>>());
            json!([
                check,
                statement,
                criterion.params,
                criterion.negate,
                criterion.required != Some(false),
                criterion.turn
            ])
        });
        let calls = self.calls.iter().map(|call| {
            let times = if call.expect.as_deref() == Some("not_called") { Some(0) } else { call.times };
            json!([call.tool, call.arguments, times])
        });
        json!({
            "sent": [self.goal.trim(), self.setup_messages, self.attachments, self.preconditions, self.max_turns],
            "criteria": in_any_order(criteria),
            "calls": in_any_order(calls),
            "forbidden": in_any_order(self.forbidden.iter().map(|text| json!(text))),
            "signals": self.success_signals(),
            "requires": self.verification_requires,
        })
    }

    /// Identifies the whole content but for the keys that commands set.
    pub fn content_revision(&self) -> String {
        crate::json::revision_of(&json!(Self { generated_revision: None, excluded: false, ..self.clone() }))
    }
}
