//! A scenario's `tools`, as written and as checked.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::grade::check::Expected;
use crate::yaml::OneOrMany;
use crate::{Problem, Result, json, limits};

const FORMS: &str =
    "Write `NAME: {returns: VALUE}`, `{error: TEXT}`, `{append: TEXT}` or `{replace: VALUE}`, or a list of them.";

/// For the editor's help.
pub(crate) type ToolsSchema = Option<BTreeMap<String, OneOrMany<StagedFile>>>;

/// What a tool gives for one call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StagedFile {
    /// The result, in the place of the real tool's.
    returns: Option<Value>,
    /// The tool fails with this text.
    error: Option<String>,
    /// Text that is added to the real tool's result.
    append: Option<String>,
    /// The real tool runs, and this takes the place of its result.
    replace: Option<Value>,
    delay_seconds: Option<f64>,
    /// A subset of the arguments of the calls that it is for.
    when: Option<Value>,
}

/// Each tool's name, with its results in order.
#[derive(Default)]
pub struct StagedTools(pub(super) Vec<(String, Vec<Staged>)>);

/// One checked result of a tool.
pub(super) struct Staged {
    pub(super) result: ToolResult,
    pub(super) delay: Duration,
    pub(super) when: Option<Expected>,
}

/// What the agent is given.
#[derive(Debug, Clone, PartialEq)]
pub enum ToolResult {
    Returns(Value),
    Error(String),
    Append(String),
    Replace(Value),
}

impl ToolResult {
    pub fn needs_the_real_tool(&self) -> bool {
        matches!(self, Self::Append(_) | Self::Replace(_))
    }
}

impl StagedTools {
    pub(crate) fn compile(written: &Value) -> Result<Self> {
        let tools = written.as_object().ok_or_else(|| Problem::new("`tools` is a map of names").remedy(FORMS))?;
        let tool = |(name, results): (&String, &Value)| {
            let results: Result<Vec<_>> = json::items(results).iter().map(Staged::compile).collect();
            match results.map_err(|p| p.at(name))? {
                results if results.is_empty() => Err(Problem::new("it has no result").remedy(FORMS).at(name)),
                results => Ok((name.clone(), results)),
            }
        };
        tools.iter().map(tool).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.0.iter().flat_map(|(_, results)| results).map(|staged| &staged.result)
    }
}

impl Staged {
    fn compile(value: &Value) -> Result<Self> {
        let written = StagedFile::deserialize(value).map_err(|why| Problem::new(why.to_string()).remedy(FORMS))?;
        // `returns: null` is a result.
        let returns = written.returns.or_else(|| value.get("returns").cloned());
        let result = match (returns, written.error, written.append, written.replace) {
            (Some(value), None, None, None) => ToolResult::Returns(value),
            (None, Some(error), None, None) => ToolResult::Error(error),
            (None, None, Some(text), None) if !text.trim().is_empty() => ToolResult::Append(text),
            (None, None, None, Some(value)) => ToolResult::Replace(value),
            _ => {
                return Err(
                    Problem::new("a staged result is one of `returns`, `error`, `append` and `replace`").remedy(FORMS)
                );
            }
        };
        if written.when.as_ref().is_some_and(|when| !when.is_object()) {
            return Err(Problem::new("`when` is a map of arguments").remedy("Write `when: {id: 1001}`.").at("when"));
        }
        let delay = written.delay_seconds.filter(|seconds| *seconds != 0.0).map(limits::seconds);
        Ok(Self {
            result,
            delay: delay.transpose().map_err(|p| p.at("delay_seconds"))?.unwrap_or_default(),
            when: written.when.as_ref().map(Expected::compile).transpose().map_err(|p| p.at("when"))?,
        })
    }
}
