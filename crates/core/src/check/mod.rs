//! Deterministic checks. To add one: a type that implements [`Check`], its keys in [`Params`], and a row in
//! [`KINDS`].

mod calls;
mod cost;
mod criterion;
mod files;
mod probes;
mod requirement;
mod structure;
mod wording;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use criterion::Criterion;
pub use files::FileGlob;
pub use probes::Probe;
pub(crate) use requirement::unmet_requirements;

use crate::evidence::Evidence;
use crate::profile::file::Invoke;
use crate::template::Scope;
use crate::verdict::Status;
use crate::yaml::{is_default, nullable};
use crate::{Problem, Result};

struct CheckKind {
    name: &'static str,
    params: &'static [&'static str],
    compile: fn(&Params, &mut Scope) -> Result<Box<dyn Check>>,
}

const MODEL_CHECK: &str = "llm_judge";

#[rustfmt::skip]
const KINDS: &[CheckKind] = &[
    CheckKind { name: "contains", params: &["value", "any", "all", "ignore_case"], compile: wording::contains },
    CheckKind { name: "equals", params: &["value", "ignore_case"], compile: wording::equals },
    CheckKind { name: "regex", params: &["pattern"], compile: wording::regex },
    CheckKind { name: "json_path", params: &["path", "pattern", "equals", "min", "max", "exists", "in"], compile: structure::json_path },
    CheckKind { name: "json_schema", params: &["schema"], compile: structure::json_schema },
    CheckKind { name: "latency", params: &["max_ms"], compile: cost::latency },
    CheckKind { name: "tokens", params: &["max"], compile: cost::tokens },
    CheckKind { name: "call_order", params: &["tools"], compile: calls::call_order },
    CheckKind { name: "file", params: &["path", "state", "contains", "pattern"], compile: files::file },
    CheckKind { name: "image", params: &["path", "width", "height", "min_width", "min_height", "max_bytes"], compile: files::image },
    CheckKind { name: "command", params: &["argv"], compile: probes::command },
    CheckKind { name: "http_probe", params: &["request", "path", "pattern", "equals", "min", "max", "exists"], compile: probes::http },
    CheckKind { name: "mcp_probe", params: &["server", "tool", "arguments", "path", "pattern", "equals", "min", "max", "exists"], compile: probes::mcp },
];

pub(crate) fn names() -> Vec<&'static str> {
    KINDS.iter().map(|kind| kind.name).chain([MODEL_CHECK]).collect()
}

crate::scenario::sparse! {
    /// Each check takes some of these.
    pub struct Params {
        #[schemars(with = "Option<Value>")]
        pub value: Option<String>,
        pub any: Vec<String>,
        pub all: Vec<String>,
        pub ignore_case: bool,
        pub pattern: Option<String>,
        pub(crate) path: Option<String>,
        pub(crate) equals: Option<Value>,
        pub(crate) min: Option<f64>,
        pub(crate) max: Option<f64>,
        pub(crate) exists: Option<bool>,
        /// `reply` (the default) or `response`.
        #[serde(rename = "in")]
        pub(crate) within: Option<String>,
        /// Inline, or a path from the workspace's root.
        pub schema: Option<Value>,
        pub(crate) max_ms: Option<f64>,
        pub(crate) tools: Vec<String>,
        pub(crate) state: Option<crate::evidence::FileState>,
        pub(crate) contains: Option<String>,
        pub(crate) width: Option<u32>,
        pub(crate) height: Option<u32>,
        pub(crate) min_width: Option<u32>,
        pub(crate) min_height: Option<u32>,
        pub(crate) max_bytes: Option<u64>,
        pub(crate) argv: Vec<String>,
        #[serde(serialize_with = "crate::profile::released::serialize_request")]
        pub(crate) request: Option<Box<Invoke>>,
        pub(crate) server: Option<String>,
        pub(crate) tool: Option<String>,
        pub(crate) arguments: Option<Value>,
    }
}

trait Check: Send + Sync {
    /// What passes, as the end of a sentence about the agent.
    fn expected(&self) -> String;

    fn examine(&self, input: &CheckInput) -> Finding;

    /// Whether it looks at one reply at a time, so that `turn` applies.
    fn applies_per_turn(&self) -> bool {
        false
    }

    /// Whether it passes on something being absent, which an agent that said nothing would satisfy.
    fn asserts_absence(&self) -> bool {
        false
    }

    /// What must be gathered for it before the slot is released.
    fn probe(&self) -> Option<&Probe> {
        None
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        None
    }
}

/// A kind of evidence that a profile has to be set up to observe.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum EvidenceKind {
    Calls,
    Usage,
    Files,
}

/// The evidence of an attempt, with the text of its artifacts by `stored_as`.
#[derive(Debug, Clone, Default)]
pub struct GradingInput {
    pub evidence: Evidence,
    pub texts: BTreeMap<String, String>,
}

struct CheckInput<'a> {
    observed: &'a GradingInput,
    evidence: &'a Evidence,
    reply: &'a str,
    raw: &'a str,
    fingerprint: &'a str,
    /// A Fail will be turned into a Pass, so it must rest on as much.
    negated: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub(crate) status: Status,
    pub(crate) achieved: String,
    pub(crate) quote: String,
}

impl Finding {
    fn decided(met: bool, achieved: impl Into<String>, quote: impl Into<String>) -> Self {
        Self { status: if met { Status::Pass } else { Status::Fail }, achieved: achieved.into(), quote: quote.into() }
    }

    pub(crate) fn unknown(why: impl Into<String>) -> Self {
        Self { status: Status::UnableToVerify, achieved: why.into(), quote: String::new() }
    }
}

fn needed<T: Clone>(param: &Option<T>, name: &str) -> Result<T> {
    param.clone().ok_or_else(|| {
        Problem::new(format!("this check needs `params.{name}`")).remedy(format!("Add `{name}` under `params`."))
    })
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", crate::text::clip(text, 200))
}
