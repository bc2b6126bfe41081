//! A scenario as users write it. The comments on fields become the editor's help.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::check::Params;
use crate::yaml::{is_default, nullable};

/// Fields that may be absent or `null`, and are left out when unset.
macro_rules! sparse {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident {
        $($(#[$note:meta])* $field_visibility:vis $field:ident: $kind:ty,)*
    }) => {
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$note])* #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default")] $field_visibility $field: $kind,)*
        }
    };
}
pub(crate) use sparse;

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
    pub struct CriterionFile {
        pub id: Option<String>,
        pub statement: String,
        /// Defaults to `llm_judge`.
        #[schemars(extend("examples" = crate::check::names()))]
        pub check: Option<String>,
        pub params: Params,
        pub negate: bool,
        pub required: Option<bool>,
        /// A number from 1, `last`, `any` or `all`.
        #[schemars(with = "Option<Value>")]
        pub turn: Option<String>,
    }
}

sparse! {
    pub struct CallExpectation {
        pub tool: String,
        /// `called` (the default), `not_called` or `called_with`.
        pub expect: Option<String>,
        /// A subset of the call's arguments.
        pub arguments: Option<Value>,
        /// Exactly this many, over all turns.
        pub times: Option<usize>,
    }
}

sparse! {
    pub struct Requirement {
        #[serde(rename = "type")]
        pub kind: String,
        pub field: Option<String>,
        pub server: Option<String>,
        pub op: Option<String>,
    }
}

sparse! {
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
