//! How a profile reaches its agent: the requests, commands, tool or hooks of each step.

use super::command::CommandTemplate;
use super::file::{Invoke, ProfileFile};
use super::hooks::Hooks;
use super::http::HttpTemplate;
use crate::template::{Bindings, JsonTemplate, Scope};
use crate::{Problem, Result};

/// The kind of agent, with what is sent to it.
#[derive(Debug)]
pub enum Invocation {
    Http(Box<Steps<HttpTemplate>>),
    Command(Box<Steps<CommandTemplate>>),
    Mcp(McpCall),
    Hooks(Box<Hooks>),
}

/// The exchanges that a conversation is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Open,
    Invoke,
    Poll,
    Fetch,
}

/// The request, or command, of each step that a profile has.
#[derive(Debug, Clone)]
pub struct Steps<T> {
    pub invoke: T,
    resume: Option<T>,
    pub(super) open: Option<T>,
    poll: Option<T>,
    fetch: Option<T>,
}

/// A tool on an MCP server, with a template for its arguments.
#[derive(Debug, Clone)]
pub struct McpCall {
    pub server: String,
    pub tool: String,
    arguments: JsonTemplate,
}

impl Invocation {
    pub(super) fn describe(&self, file: &ProfileFile) -> String {
        match (self, &file.invoke) {
            (Self::Hooks(hooks), _) => hooks.execute.script.clone(),
            (Self::Mcp(call), _) => format!("{}.{}", call.server, call.tool),
            (Self::Command(_), Some(Invoke { argv: Some(argv), .. })) => argv.join(" "),
            (_, invoke) => invoke.as_ref().and_then(|invoke| invoke.url.clone()).unwrap_or_default(),
        }
    }

    pub(super) fn compile(file: &ProfileFile, scope: &mut Scope) -> Result<Self> {
        if let Some(hooks) = &file.hooks {
            return Ok(Self::Hooks(Box::new(Hooks::compile(file, hooks, scope)?)));
        }
        let invoke = file.invoke.as_ref().ok_or_else(|| {
            Problem::new("a profile needs `invoke` or `hooks`")
                .remedy("`rook profile add` writes one from a cURL command.")
        })?;
        match file.kind() {
            "http" => Ok(Self::Http(Steps::compile(file, invoke, scope, HttpTemplate::compile)?)),
            "command" => Ok(Self::Command(Steps::compile(file, invoke, scope, CommandTemplate::compile)?)),
            "mcp" if file.poll.is_some() || file.conversation.open.is_some() => {
                Err(Problem::new("an MCP target is one call")
                    .remedy("Remove `poll` and `conversation.open`.")
                    .at("kind"))
            }
            "mcp" => Ok(Self::Mcp(McpCall::compile(invoke, scope).map_err(|p| p.at("invoke"))?)),
            other => {
                Err(Problem::new(format!("unknown kind `{other}`")).remedy("Use http, command or mcp.").at("kind"))
            }
        }
    }
}

impl<T> Steps<T> {
    fn compile(
        file: &ProfileFile,
        invoke: &Invoke,
        scope: &mut Scope,
        compile: fn(&Invoke, &mut Scope) -> Result<T>,
    ) -> Result<Box<Self>> {
        let resume = file.conversation.resume_argv.clone().map(|argv| Invoke { argv: Some(argv), ..invoke.clone() });
        let main = compile(invoke, scope).map_err(|p| p.at("invoke"))?;
        let mut step =
            |source: Option<&Invoke>, key| source.map(|s| compile(s, scope).map_err(|p| p.at(key))).transpose();
        Ok(Box::new(Self {
            invoke: main,
            resume: step(resume.as_ref(), "conversation.resume_argv")?,
            open: step(file.conversation.open.as_ref(), "conversation.open")?,
            poll: step(file.poll.as_ref().map(|poll| &poll.invoke), "poll.invoke")?,
            fetch: step(file.poll.as_ref().and_then(|poll| poll.fetch.as_ref()), "poll.fetch")?,
        }))
    }

    /// The template of `step`. A command resumes with other arguments from its second turn.
    pub fn get(&self, step: Step, turn: usize) -> &T {
        let own = match step {
            Step::Invoke if turn > 1 => &self.resume,
            Step::Invoke => &None,
            Step::Open => &self.open,
            Step::Poll => &self.poll,
            Step::Fetch => &self.fetch,
        };
        own.as_ref().unwrap_or(&self.invoke)
    }
}

impl McpCall {
    pub(crate) fn compile(invoke: &Invoke, scope: &mut Scope) -> Result<Self> {
        let Some((server, tool)) = invoke.server.clone().zip(invoke.tool.clone()) else {
            return Err(
                Problem::new("an MCP call needs `server` and `tool`").remedy("`rook mcp list` shows the servers.")
            );
        };
        let arguments = invoke.arguments.clone().unwrap_or_else(|| serde_json::json!({}));
        Ok(Self { server, tool, arguments: scope.parse_json(&arguments).map_err(|p| p.at("arguments"))? })
    }

    pub fn arguments(&self, bindings: &Bindings) -> serde_json::Value {
        self.arguments.render(bindings)
    }
}

impl Step {
    /// What rook is doing in this step, for the start of an error.
    pub(crate) fn activity(self) -> &'static str {
        match self {
            Self::Open => "opening the conversation",
            Self::Invoke => "sending a turn",
            Self::Poll => "polling",
            Self::Fetch => "fetching the result",
        }
    }
}
