//! The `params` of a criterion, as users write them.

use super::times::Times;
use serde_json::Value;

use crate::spec::profile::invoke::Invoke;
use crate::{Problem, Result};

crate::yaml::sparse! {
    /// Each check takes some of these.
    pub struct Params {
        #[schemars(with = "Option<Value>")]
        pub value: Option<String>,
        pub any: Vec<String>,
        pub all: Vec<String>,
        /// The default is `true` for `not_contains`, and otherwise `false`.
        pub ignore_case: Option<bool>,
        pub pattern: Option<String>,
        pub path: Option<String>,
        pub equals: Option<Value>,
        pub min: Option<f64>,
        pub max: Option<f64>,
        pub exists: Option<bool>,
        /// `reply` (the default) or `response`.
        #[serde(rename = "in")]
        pub within: Option<String>,
        /// Inline, or a path from the workspace's root.
        pub schema: Option<Value>,
        pub max_ms: Option<f64>,
        pub tools: Vec<String>,
        pub state: Option<crate::observe::evidence::FileState>,
        pub contains: Option<String>,
        pub width: Option<u32>,
        pub height: Option<u32>,
        pub min_width: Option<u32>,
        pub min_height: Option<u32>,
        pub max_bytes: Option<u64>,
        pub argv: Vec<String>,
        #[serde(serialize_with = "crate::base::released::serialize_request")]
        pub request: Option<Box<Invoke>>,
        pub server: Option<String>,
        pub tool: Option<String>,
        pub arguments: Option<Value>,
        pub result: Option<Value>,
pub times: Option<Times>,
/// `calls` or `reply`.
pub of: Option<String>,
/// The names of arguments, and the patterns, that may vary.
pub ignore: Vec<String>,
        /// Find the JSON in a code fence or in prose.
        pub extract: bool,
        /// White space at the ends counts too.
        pub exact: bool,
        pub file: Option<String>,
        pub function: Option<String>,
        /// Given to a script as `options` in its context.
        pub options: Option<Value>,
        /// A right answer, for the judge to compare with.
        pub reference: Option<String>,
        /// Files that tell the judge what is true, each as a path or as `{file, text}`.
        pub context: Vec<Value>,
    }
}

/// A param that the check cannot do without.
pub(super) fn needed<T: Clone>(param: &Option<T>, name: &str) -> Result<T> {
    param.clone().ok_or_else(|| {
        Problem::new(format!("this check needs `params.{name}`")).remedy(format!("Add `{name}` under `params`."))
    })
}

impl Params {
    pub(super) fn needed_tools(&self) -> Result<Vec<String>> {
        needed(&Some(self.tools.clone()).filter(|tools| !tools.is_empty()), "tools")
    }

    /// Look-around and back-references backtrack, a schema can hold both, and a path's filter can hold a pattern.
    pub(super) fn may_take_long(&self) -> bool {
        let backtracks = |pattern: &String| pattern.contains('(');
        self.schema.is_some()
            || self.arguments.iter().chain(&self.result).any(|matched| matched.to_string().contains("$regex"))
            || self.pattern.as_ref().is_some_and(backtracks)
            || self.path.as_ref().is_some_and(|path| path.contains('?'))
    }
}
