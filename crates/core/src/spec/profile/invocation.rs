//! How a profile reaches its agent: the requests, commands, tool or hooks of each step.

use super::bindings;
use super::command::CommandTemplate;
use super::file::ProfileFile;
use super::function::AgentFunction;
use super::hooks::Hooks;
use super::http::HttpTemplate;
use super::invoke::{Invoke, InvokeKind};
use crate::observe::reply::Step;
use crate::template::{Binding, Bindings, JsonTemplate, Scope};
use crate::{Problem, Result};

/// The kind of agent, with what is sent to it.
#[derive(Debug)]
pub enum Invocation {
    Http(Box<Steps<HttpTemplate>>),
    Command(Box<Steps<CommandTemplate>>),
    Mcp(McpCall),
    Function(Box<AgentFunction>),
    Hooks(Box<Hooks>),
}

/// The request, or command, of each step that a profile has.
#[derive(Debug, Clone)]
pub struct Steps<T> {
    pub invoke: T,
    resume: Option<T>,
    pub(super) open: Option<T>,
    poll: Option<T>,
    fetch: Option<T>,
    /// One for each of the ways in `approval`.
    answers: Vec<T>,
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
            (Self::Function(own), _) => format!("{}:{}", own.script.file, own.script.function),
            (Self::Mcp(call), _) => format!("{}.{}", call.server, call.tool),
            (Self::Command(_), Some(Invoke { argv: Some(argv), .. })) => argv.join(" "),
            (_, invoke) => invoke
                .as_ref()
                .and_then(|invoke| Some(invoke.url.clone()? + invoke.route.as_deref().unwrap_or_default()))
                .unwrap_or_default(),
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
            "mcp" => {
                let call = scope.without(&bindings::IN_A_TURN, |scope| McpCall::compile(invoke, scope));
                let call = call.and_then(|call| ensure_goal_is_sent(&scope.used).map(|()| call));
                Ok(Self::Mcp(call.map_err(|p| p.at("invoke"))?))
            }
            "script" => Ok(Self::Function(AgentFunction::compile(invoke, scope).map_err(|p| p.at("invoke"))?.into())),
            other => Err(Problem::new(format!("unknown kind `{other}`"))
                .remedy("Use http, command, mcp or script.")
                .at("kind")),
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
        let mut step = |source: &Invoke, key: &str, unbound: &[Binding], is_turn: bool| {
            let before = scope.used.len();
            let compiled = scope.without(unbound, |scope| compile(source, scope)).map_err(|p| p.at(key))?;
            if is_turn {
                ensure_goal_is_sent(&scope.used[before..]).map_err(|p| p.at(key))?;
            }
            Ok::<_, Problem>(compiled)
        };
        let poll = file.poll.as_ref();
        let open = file.conversation.open.as_ref();
        let mut steps = Box::new(Self {
            answers: Vec::new(),
            open: open.map(|open| step(open, "conversation.open", &bindings::IN_OPEN, false)).transpose()?,
            invoke: step(invoke, "invoke", &bindings::IN_A_TURN, true)?,
            resume: resume
                .map(|resume| step(&resume, "conversation.resume_argv", &bindings::IN_A_TURN, true))
                .transpose()?,
            poll: poll.map(|poll| step(&poll.invoke, "poll.invoke", &bindings::IN_A_POLL, false)).transpose()?,
            fetch: poll
                .and_then(|poll| poll.fetch.as_ref())
                .map(|fetch| step(fetch, "poll.fetch", &bindings::IN_A_POLL, false))
                .transpose()?,
        });
        for request in file.approval.iter().flat_map(|approval| approval.requests(invoke)) {
            let compiled =
                scope.with_a_pause(|scope| scope.without(&bindings::IN_A_TURN, |scope| compile(&request, scope)));
            steps.answers.push(compiled.map_err(|p| p.at("approval.invoke"))?);
        }
        Ok(steps)
    }

    /// The template of `step`. A command resumes with other arguments from its second turn.
    pub fn get(&self, step: Step, bindings: &Bindings) -> &T {
        if let Some(answer) =
            bindings.answers_by.filter(|_| step == Step::Invoke).and_then(|rule| self.answers.get(rule))
        {
            return answer;
        }
        let own = match step {
            Step::Invoke if bindings.turn > 1 => &self.resume,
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
        invoke.ensure_only_keys_of(InvokeKind::McpCall)?;
        let Some((server, tool)) = invoke.server.clone().zip(invoke.tool.clone()) else {
            return Err(
                Problem::new("an MCP call needs `server` and `tool`").remedy("`rook mcp list` shows the servers.")
            );
        };
        let arguments = invoke.arguments.clone().unwrap_or_else(|| serde_json::json!({}));
        Ok(Self { server, tool, arguments: scope.parse_json(&arguments).map_err(|p| p.at("arguments"))? })
    }

    pub fn arguments(&self, bindings: &Bindings) -> serde_json::Value {
        crate::json::long_numbers_as_strings(self.arguments.render(bindings))
    }
}

/// `used` are the bindings of the one request that carries a turn.
fn ensure_goal_is_sent(used: &[Binding]) -> Result<()> {
    if used.contains(&Binding::Goal) || used.contains(&Binding::Messages) {
        return Ok(());
    }
    Err(Problem::new("the profile never sends the scenario's goal")
        .remedy("Put \"{{goal}}\" where the agent expects its input."))
}
