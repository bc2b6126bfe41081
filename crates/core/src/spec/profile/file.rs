//! A profile as users write it. The comments on fields become the editor's help.

use super::approval::Approval;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::auth::Auth;
use super::invoke::Invoke;
use super::serve::Serve;
use crate::Problem;
use crate::observe::evidence::Pricing;
use crate::observe::reply::format::{Calls, Condition, Response, ResultFrom};
use crate::yaml::{self, OneOrMany, nullable};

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
    /// Stand between the agent and its model: `true`, or `{upstream, listen, tools, volatile}`.
    #[schemars(with = "Option<GatewayOrSwitch>")]
    pub(crate) gateway: Option<Value>,
    pub(crate) poll: Option<Poll>,
    pub(crate) result: Option<ResultFrom>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) response: Response,
    #[serde(deserialize_with = "nullable")]
    pub(crate) conversation: Conversation,
    /// How the agent asks a person before a call, and how a scenario's answer is sent.
    pub(crate) approval: Option<Approval>,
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
    /// The whole profile, if it names a preset.
    #[serde(skip)]
    pub written_out: Option<String>,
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

    pub(super) fn has_a_gateway(&self) -> bool {
        self.gateway.as_ref().is_some_and(|gateway| *gateway != false)
    }

    /// What it gives the agent's process for a variable, as written.
    pub(super) fn env_value(&self, name: &str) -> Option<&str> {
        let maps = self.serve.iter().map(|serve| &serve.env).chain(self.invoke.iter().map(|invoke| &invoke.env));
        maps.chain([&self.hook_env]).find_map(|env| env.get(name)).map(String::as_str)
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

/// rook stands between the agent and its model.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Gateway {
    /// A provider's name, a list of names, a URL, or a map from names to URLs.
    pub(crate) upstream: Option<Value>,
    /// An IP address and a port, for an agent that you start yourself.
    pub(crate) listen: Option<String>,
    /// Tools that the agent runs only if its model asks, though not every conversation is offered them.
    pub(crate) tools: Vec<String>,
    /// Patterns for the parts of a request that differ from run to run.
    pub(crate) volatile: Vec<String>,
}

/// For the editor's help.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) enum GatewayOrSwitch {
    Switch(bool),
    Gateway(Gateway),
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
