//! A profile as users write it. The comments on fields become the editor's help.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::auth::Auth;
use super::serve::Serve;
use crate::evidence::Pricing;
use crate::yaml::{self, OneOrMany, nullable};
use crate::{Problem, Result};

/// A recipe for invoking one agent.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "rook profile")]
pub struct ProfileFile {
    /// Runs pin this. It defaults to the file's stem.
    pub id: Option<String>,
    pub name: Option<String>,
    /// `http`, `command`, `mcp` or `script`. A profile with `hooks` needs none.
    pub(crate) kind: Option<String>,
    pub(crate) mode: Option<Mode>,
    /// Bounds one turn, polling included. The default is 120.
    pub(crate) timeout_seconds: Option<f64>,
    pub(crate) invoke: Option<Invoke>,
    /// How to get the token that requests carry.
    pub(crate) auth: Option<Auth>,
    /// Each attempt keeps the cookies that it is given, starting from the login's.
    pub(crate) cookies: bool,
    /// The agent's server, which rook starts and stops.
    pub(crate) serve: Option<Serve>,
    pub(crate) poll: Option<Poll>,
    pub(crate) result: Option<ResultFrom>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) response: Response,
    #[serde(deserialize_with = "nullable")]
    pub(crate) conversation: Conversation,
    /// An error inside a successful response.
    pub(crate) error_when: Option<OneOrMany<Condition>>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) observe: Observe,
    /// Runs before each scenario.
    pub(crate) reset: Option<Reset>,
    pub(crate) attachments: Option<Attachments>,
    pub(crate) workdir: Option<Workdir>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) retry: Retry,
    pub(crate) rate_limit: Option<RateLimit>,
    /// The price of a million tokens, which gives each attempt a cost.
    pub(crate) pricing: Option<Pricing>,
    /// Variables that are not secret.
    #[serde(deserialize_with = "nullable")]
    pub public_env: Vec<String>,
    /// The most that this target may be given at once.
    pub(crate) concurrency: Option<usize>,
    /// Set by `rook profile test`.
    pub(crate) verified: Option<bool>,
    /// Scripts by phase, relative to the agent's folder.
    pub(crate) hooks: Option<Hooks>,
    /// Variables that the hooks need.
    #[serde(deserialize_with = "nullable")]
    pub(crate) env: Vec<Variable>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) capabilities: Capabilities,
    /// Fixed values for the hooks that are not secret.
    #[serde(deserialize_with = "nullable")]
    pub(crate) hook_env: IndexMap<String, String>,
    /// A description of the target, for people.
    pub target: Option<Value>,
    /// An unknown key that could change a verdict, so that the profile cannot be run.
    #[serde(skip)]
    pub(crate) typo: Option<Problem>,
}

impl ProfileFile {
    /// The JSON Schema that names the known key nearest to an unknown one.
    pub(crate) fn schema() -> &'static Value {
        static SCHEMA: std::sync::LazyLock<Value> = std::sync::LazyLock::new(yaml::schema_of::<ProfileFile>);
        &SCHEMA
    }

    pub fn is_verified(&self) -> bool {
        self.verified.unwrap_or(self.hooks.is_some())
    }

    pub fn kind(&self) -> &str {
        let invoke = self.invoke.as_ref();
        match &self.kind {
            _ if self.hooks.is_some() => "hooks",
            Some(kind) => kind,
            None if invoke.is_some_and(|invoke| invoke.argv.is_some()) => "command",
            None if invoke.is_some_and(|invoke| invoke.server.is_some()) => "mcp",
            None if invoke.is_some_and(|invoke| invoke.file.is_some()) => "script",
            None => "http",
        }
    }
}

/// Whether the agent answers at once, or takes the turn as a job to be polled.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    Sync,
    Async,
}

/// An HTTP request, a command, an MCP call or a function.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Invoke {
    pub(crate) method: Option<String>,
    pub(crate) url: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) headers: IndexMap<String, String>,
    /// A map is sent as JSON, and text as it is.
    #[serde(deserialize_with = "crate::json::exact_option")]
    pub(crate) body: Option<Value>,
    pub(crate) form: Option<IndexMap<String, String>>,
    /// Each value is text, `{file: PATH, type, filename}`, or a list of them.
    pub(crate) multipart: Option<IndexMap<String, Value>>,
    pub(crate) tls: Option<Tls>,
    pub(crate) insecure: Option<bool>,
    pub(crate) ok_statuses: Option<Vec<u16>>,
    pub(crate) argv: Option<Vec<String>>,
    pub(crate) cwd: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) env: IndexMap<String, String>,
    /// Without it, stdin is closed.
    pub(crate) stdin: Option<String>,
    pub(crate) ok_exit_codes: Option<Vec<i32>>,
    pub(crate) server: Option<String>,
    pub(crate) tool: Option<String>,
    #[serde(deserialize_with = "crate::json::exact_option")]
    pub(crate) arguments: Option<Value>,
    /// A Python or JavaScript file.
    pub(crate) file: Option<String>,
    pub(crate) function: Option<String>,
    /// Given to the function as `options` in its context.
    pub(crate) options: Option<Value>,
}

/// Which certificates are trusted, and which is presented.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tls {
    /// `system`, or `file` to trust `ca_file` alone.
    pub trust: Option<String>,
    pub ca_file: Option<String>,
    pub cert_file: Option<String>,
    pub key_file: Option<String>,
    pub insecure: bool,
}

/// How a job is followed until it is ready.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Poll {
    pub(crate) invoke: Invoke,
    pub(crate) handle_path: OneOrMany<String>,
    pub(crate) interval_seconds: Option<f64>,
    pub(crate) ready_when: OneOrMany<Condition>,
    pub(crate) failed_when: Option<OneOrMany<Condition>>,
    /// A request for the result, once it is ready.
    pub(crate) fetch: Option<Invoke>,
    pub(crate) max_attempts: Option<u32>,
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

/// How one turn is tied to the next.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Conversation {
    pub(crate) kind: ConversationKind,
    pub(crate) id_path: Option<OneOrMany<String>>,
    /// The response header that holds the id.
    pub(crate) id_header: Option<String>,
    /// `body.a.b`, `header.X` or `query.x`.
    pub(crate) send_as: Option<String>,
    pub(crate) resume_argv: Option<Vec<String>>,
    /// A request made first, to which `id_path` applies.
    pub(crate) open: Option<Invoke>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) carry: Vec<Carry>,
    /// The form of each item of `{{messages}}`, with `{{role}}`, `{{content}}` and `{{message_id}}`.
    #[serde(deserialize_with = "crate::json::exact_option")]
    pub(crate) message: Option<Value>,
    pub(crate) roles: Option<Roles>,
    /// `{{messages}}` ends before the new message, which `{{goal}}` sends.
    pub(crate) earlier_only: bool,
    /// A list of `{role, content}` that `{{messages}}` starts with, such as a system prompt.
    pub(crate) before: Option<Value>,
}

/// What the agent calls the two sides of a conversation.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Roles {
    pub(crate) user: String,
    pub(crate) assistant: String,
}

impl Default for Roles {
    fn default() -> Self {
        Self { user: "user".into(), assistant: "assistant".into() }
    }
}

/// How the agent knows that a turn follows another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConversationKind {
    #[default]
    None,
    Field,
    Flag,
    Session,
    History,
    Open,
}

/// A value that is read from one response and sent with the next request.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Carry {
    pub(crate) path: OneOrMany<String>,
    pub(crate) send_as: String,
    pub(crate) when: Option<OneOrMany<Condition>>,
}

/// What is gathered as evidence, beyond the reply.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Observe {
    /// `true`, or `{input, output}` paths.
    pub(crate) usage: Option<Value>,
    pub(crate) calls: Option<OneOrMany<Calls>>,
    /// Receive the agent's OpenTelemetry spans: `true`, or `{listen, wait_seconds}`.
    #[schemars(with = "Option<super::traces::TracesOrSwitch>")]
    pub(crate) traces: Option<Value>,
    /// `proxy` records the calls made through `{{mcp_config}}`.
    pub(crate) mcp: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) filesystem: Vec<String>,
    /// Other origins whose links may be fetched.
    #[serde(deserialize_with = "nullable")]
    pub(crate) link_origins: Vec<String>,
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

/// A command or request that puts the target back.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Reset {
    pub(crate) argv: Option<Vec<String>>,
    pub(crate) cwd: Option<String>,
    pub(crate) env: IndexMap<String, String>,
    pub(crate) request: Option<Invoke>,
    pub(crate) scope: ResetScope,
}

/// Whether a reset touches what all slots use, or one slot's own.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResetScope {
    #[default]
    Shared,
    Slot,
}

/// How a scenario's files reach the agent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Attachments {
    pub(crate) via: Via,
    /// Where the file or its link goes: `body.a.b`, or `argv` for a command.
    pub(crate) field: Option<String>,
    pub(crate) encoding: Option<Encoding>,
    pub(crate) upload: Option<Invoke>,
    pub(crate) link_path: Option<OneOrMany<String>>,
}

/// In the turn's own request, or by an upload before it.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Via {
    Field,
    Endpoint,
}

/// The form in which a file is sent.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Path,
    Base64,
    Multipart,
}

/// Each attempt's private folder.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Workdir {
    /// A folder that each attempt's `{{workdir}}` starts as a copy of.
    pub(crate) from: Option<String>,
}

/// When a failed request is made again.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retry {
    pub max_attempts: u32,
    /// A request that may have arrived can be sent again.
    pub idempotent: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_attempts: 3, idempotent: false }
    }
}

/// The most requests that the agent may be sent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct RateLimit {
    pub(crate) per_second: f64,
}

/// Each is a script's path, or `{script, timeout_seconds, delay_seconds}`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Hooks {
    pub(crate) prepare: Value,
    pub(crate) open: Value,
    pub(crate) execute: Value,
    pub(crate) close: Value,
    pub(crate) collect: Value,
}

/// A variable that the hooks need, and what for.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub(crate) struct Variable {
    pub(crate) variable: String,
    pub(crate) purpose: Option<String>,
}

/// What the hooks can do, and report truly.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Capabilities {
    pub(crate) multi_turn: Option<bool>,
    pub(crate) calls: Option<bool>,
    pub(crate) usage: Option<bool>,
}

/// `equals: null` is a test, not an unset key.
fn null_is_a_value<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

impl Response {
    pub(super) fn is_set(&self) -> bool {
        self.picks_the_answer() || self.accept_cut_off
    }

    pub(super) fn picks_the_answer(&self) -> bool {
        let paths = [&self.delta_path, &self.delta_key, &self.cumulative, &self.also_said];
        let streams = self.kind.is_some_and(|kind| !matches!(kind, Framing::Json | Framing::Text));
        let has_conditions = self.done_when.is_some() || self.restart_when.is_some();
        streams || paths.iter().any(|path| path.is_some()) || has_conditions
    }
}

impl Conversation {
    pub(super) fn is_set(&self) -> bool {
        self.kind != ConversationKind::None
            || self.open.is_some()
            || self.reads_id()
            || !self.carry.is_empty()
            || self.shapes_messages()
    }

    pub(super) fn reads_id(&self) -> bool {
        self.id_path.is_some() || self.id_header.is_some()
    }

    pub(super) fn shapes_messages(&self) -> bool {
        self.message.is_some() || self.roles.is_some() || self.earlier_only || self.before.is_some()
    }
}
