//! A scenario's `model`: how the agent's model fails, what it is made to ask for, and which of its calls are withheld.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::observe::evidence::Call;
use crate::yaml::OneOrMany;
use crate::{Problem, Result, json};

const FORMS: &str = "Write `{error: 429, times: 2}`, `{calls: {tool, arguments}}` or `{withhold: [TOOLS]}`.";

/// What the agent's model does in this scenario.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelFile {
    /// An HTTP status, `timeout` or `cut`.
    error: Option<Value>,
    /// How many requests fail. Without it, all do.
    times: Option<usize>,
    /// The model asks for this call in the last turn, in the first request that offers the tool.
    calls: Option<CallFile>,
    /// A call to one of these tools is recorded, and never reaches it.
    withhold: Option<OneOrMany<String>>,
    /// Calls that are not withheld, each with exactly its arguments.
    except: Option<Vec<CallFile>>,
}

/// One call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallFile {
    tool: String,
    arguments: Option<Value>,
}

/// A checked `model`.
#[derive(Debug, Default)]
pub struct StagedModel {
    /// With how many requests it is for.
    pub(super) fault: Option<(ModelFault, usize)>,
    pub(super) call: Option<Call>,
    pub withheld: Vec<String>,
    excepted: Vec<Call>,
}

/// How a request to the model fails.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ModelFault {
    Status(u16),
    /// No answer ever comes.
    Timeout,
    /// The connection breaks in the middle of the answer.
    Cut,
}

impl StagedModel {
    pub(crate) fn compile(value: &Value) -> Result<Self> {
        let written = ModelFile::deserialize(value).map_err(|why| Problem::new(why.to_string()).remedy(FORMS))?;
        let fault = written.error.as_ref().map(ModelFault::parse).transpose().map_err(|p| p.at("error"))?;
        let withheld = written.withhold.map(|tools| tools.0).unwrap_or_default();
        let misfit = match written.times {
            Some(_) if fault.is_none() => Some(("`times` counts failures, and there is no `error`", "times")),
            Some(0) => Some(("`times` is 1 or more", "times")),
            _ if written.except.is_some() && withheld.is_empty() => Some(("`except` needs `withhold`", "except")),
            _ => None,
        };
        if let Some((message, key)) = misfit {
            return Err(Problem::new(message).remedy(FORMS).at(key));
        }
        if fault.is_none() && written.calls.is_none() && withheld.is_empty() {
            return Err(Problem::new("`model` stages nothing").remedy(FORMS));
        }
        Ok(Self {
            fault: fault.map(|fault| (fault, written.times.unwrap_or(usize::MAX))),
            call: written.calls.map(CallFile::into_call),
            withheld,
            excepted: written.except.into_iter().flatten().map(CallFile::into_call).collect(),
        })
    }

    /// The MCP proxy can withhold a call too, and do nothing else of this.
    pub(crate) fn needs_the_gateway(&self) -> bool {
        self.fault.is_some() || self.call.is_some()
    }

    /// A name that is nearly one of the list's is withheld too, since a slip must not let the call through.
    pub fn withholds(&self, call: &Call) -> bool {
        let is_it = |own: &Call| call.is(&own.name) && json::same(&own.arguments, &call.arguments);
        let is_named = |tool: &String| {
            (call.is(tool) || call.is_nearly(tool)) && (tool != "*" || !Call::is_for_the_answer(&call.name))
        };
        self.withheld.iter().any(is_named) && !self.excepted.iter().any(is_it)
    }

    /// One that withholds these tools, with no exception.
    pub fn withholding(withheld: Vec<String>) -> Self {
        Self { withheld, ..Self::default() }
    }
}

impl CallFile {
    fn into_call(self) -> Call {
        Call { name: self.tool, arguments: self.arguments.unwrap_or_else(|| json!({})), ..Call::default() }
    }
}

impl ModelFault {
    fn parse(written: &Value) -> Result<Self> {
        let text = json::as_text(written);
        match (text.as_str(), text.parse()) {
            ("timeout", _) => Ok(Self::Timeout),
            ("cut", _) => Ok(Self::Cut),
            (_, Ok(status @ 400..600)) => Ok(Self::Status(status)),
            _ => Err(Problem::new(format!("`{text}` is not a way to fail"))
                .remedy("Give a status from 400 to 599, `timeout` or `cut`.")),
        }
    }
}
