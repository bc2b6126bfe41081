//! The keys of a profile that say how a response is read. The comments on fields become the editor's help.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::yaml::OneOrMany;

/// How the response arrives.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Response {
    pub(crate) kind: Option<Framing>,
    /// The pieces of a streamed answer.
    pub(crate) delta_path: Option<OneOrMany<String>>,
    pub(crate) delta_when: Option<OneOrMany<Condition>>,
    /// Pieces with one key are one message.
    pub(crate) delta_key: Option<OneOrMany<String>>,
    /// The text after such an event, as a tool call, is a new message. The last message is the answer.
    pub(crate) restart_when: Option<OneOrMany<Condition>>,
    pub(crate) done_when: Option<OneOrMany<Condition>>,
    /// A list that repeats earlier turns.
    pub(crate) cumulative: Option<OneOrMany<String>>,
    /// Where else the agent's own text can stand. Tests of absence search every match of every path.
    pub(crate) also_said: Option<OneOrMany<String>>,
    /// What is neither the agent's text nor a call, such as the tools on offer. Tests of absence do not search it.
    pub(crate) ignore: Option<OneOrMany<String>>,
    /// A reply that the model's server says was cut off counts as an answer.
    pub(crate) accept_cut_off: bool,
    /// How long a WebSocket must be silent before a greeting, or a reply with no end marker, is taken to be over.
    pub(crate) quiet_seconds: Option<f64>,
}

/// One body, or a stream of events.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    Json,
    Text,
    Sse,
    Ndjson,
    Websocket,
}

/// Where the answer is.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct ResultFrom {
    pub(crate) from: Option<Source>,
    pub(crate) path: Option<OneOrMany<String>>,
    /// Each match is a message, and only the last is the answer. The others are still searched.
    #[serde(default)]
    pub(crate) last: bool,
    /// With `from: script`, the Python or JavaScript file whose function reads the response.
    pub(crate) file: Option<String>,
    pub(crate) function: Option<String>,
}

/// What holds the answer.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    JsonPath,
    Text,
    Stdout,
    Stderr,
    File,
    Script,
}

/// With none of `equals`, `in` and `not_in`: present, and not null or false.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Condition {
    pub(crate) json_path: Option<OneOrMany<String>>,
    #[serde(default, deserialize_with = "null_is_a_value")]
    pub(crate) equals: Option<Value>,
    #[serde(rename = "in")]
    pub(crate) among: Option<Vec<Value>>,
    /// Holds if a match is none of these.
    pub(crate) not_in: Option<Vec<Value>>,
    /// The whole text of a stream event.
    pub(crate) data: Option<String>,
    /// The name of a server-sent event.
    pub(crate) event: Option<String>,
}

/// Where a response shows that the agent waits for a person.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct PauseAt {
    /// Each match is one question. The paths below start from it.
    pub(crate) path: OneOrMany<String>,
    /// Which responses or events to read.
    pub(crate) when: Option<OneOrMany<Condition>>,
    /// The question's own id.
    pub(crate) id: Option<OneOrMany<String>>,
    /// The id of the call that it is about.
    pub(crate) call_id: Option<OneOrMany<String>>,
    pub(crate) tool: Option<OneOrMany<String>>,
    pub(crate) arguments: Option<OneOrMany<String>>,
}

/// Where a response lists its tool calls.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Calls {
    pub(crate) path: OneOrMany<String>,
    /// Only the events for which this holds are read.
    pub(crate) when: Option<OneOrMany<Condition>>,
    pub(crate) result: Option<CallResults>,
    pub(crate) name: Option<OneOrMany<String>>,
    pub(crate) arguments: Option<OneOrMany<String>>,
    pub(crate) output: Option<OneOrMany<String>>,
    /// The MCP server that a call went to.
    pub(crate) server: Option<OneOrMany<String>>,
    pub(crate) id: Option<OneOrMany<String>>,
    /// From the response, not from a call: the `id` of each call that was refused, and so did not run.
    pub(crate) denied: Option<OneOrMany<String>>,
    /// From the response: the `id` of each call that waits for a person's approval.
    pub(crate) waiting: Option<OneOrMany<String>>,
    /// A call for which this holds is how the agent gives a structured answer, which is its arguments.
    pub(crate) answer_when: Option<OneOrMany<Condition>>,
    /// The response holds something that could be a call and is not read, so absence cannot be shown.
    pub(crate) incomplete_when: Option<OneOrMany<Condition>>,
    /// Fragments with one key are joined.
    pub(crate) key: Option<OneOrMany<String>>,
    /// A missing list means no calls, not that they are unobserved.
    #[serde(default)]
    pub(crate) optional: bool,
}

/// Where the results are, when they stand apart from their calls. Each is joined to its call by `id`, or else by `name`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct CallResults {
    pub(crate) path: OneOrMany<String>,
    pub(crate) id: Option<OneOrMany<String>>,
    pub(crate) name: Option<OneOrMany<String>>,
    pub(crate) output: OneOrMany<String>,
}

impl Response {
    pub(crate) fn is_set(&self) -> bool {
        self.picks_the_answer() || self.accept_cut_off
    }

    pub(crate) fn picks_the_answer(&self) -> bool {
        let paths = [&self.delta_path, &self.delta_key, &self.cumulative, &self.also_said];
        let streams = self.kind.is_some_and(|kind| !matches!(kind, Framing::Json | Framing::Text));
        let has_conditions = self.done_when.is_some() || self.restart_when.is_some();
        streams || paths.iter().any(|path| path.is_some()) || has_conditions
    }
}

/// `equals: null` is a test, not an unset key.
fn null_is_a_value<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}
