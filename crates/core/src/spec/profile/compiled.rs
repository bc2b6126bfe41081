//! A profile that has been checked: how to reach the agent, and how to read what it returns.

use super::approval::ApprovalRules;
use super::gateway::GatewayRules;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use indexmap::IndexMap;

use super::auth::Login;
use super::auth::SignIn;
use super::bindings::BEFORE_THE_TURNS;
use super::conversation::ConversationRules;
use super::effects::{AttachmentDelivery, Observation, Reset};
use super::file::{Mode, ProfileFile, Retry};
use super::history::History;
use super::http::HttpTemplate;
use super::invocation::Invocation;
use super::invoke::Tls;
use super::serve::ServerRules;
use crate::limits::seconds;
use crate::observe::evidence::Pricing;
use crate::observe::reply::ResponseRules;
use crate::observe::reply::format::Framing;
use crate::spec::permission::Action;
use crate::spec::script::Script;
use crate::template::{self, Binding, Bindings, Lookup, Scope, SentVars, Vars};
use crate::{Problem, Result, json};

/// A profile whose templates and paths are parsed, so that nothing in it can be wrong later.
#[derive(Debug)]
pub struct Profile {
    pub id: String,
    pub invocation: Invocation,
    /// The address, command, tool or script, as written.
    pub invoked: String,
    pub timeout: Duration,
    pub polling: Option<Polling>,
    pub response: ResponseRules,
    pub conversation: ConversationRules,
    pub history: History,
    pub approval: Option<ApprovalRules>,
    pub sign_in: Option<SignIn>,
    pub keeps_cookies: bool,
    pub server: Option<ServerRules>,
    pub gateway: Option<GatewayRules>,
    pub observe: Observation,
    pub reset: Option<Reset>,
    pub attachments: Option<AttachmentDelivery>,
    pub tls: Tls,
    pub retry: Retry,
    pub rate: Option<f64>,
    pub pricing: Option<Pricing>,
    pub concurrency: Option<usize>,
    /// Every variable that the profile names, with its value if it is set.
    pub variables: IndexMap<String, Option<String>>,
    pub public_env: Vec<String>,
    /// What the profile says each variable is for.
    purposes: Vec<(String, String)>,
    used: Vec<Binding>,
    /// The names in its `{{vars.NAME}}` bindings.
    vars: Vec<String>,
    /// The texts that every turn's request holds, such as a system prompt.
    fixed_texts: Vec<String>,
    /// Where its paths start, from the workspace's root. It is a suite's folder, or empty.
    pub folder: String,
}

/// How often, and how many times, a job is asked about.
#[derive(Debug, Clone, Copy)]
pub struct Polling {
    pub interval: Duration,
    /// With none, only the timeout ends the polling.
    pub max_attempts: Option<u32>,
}

impl Profile {
    /// Checks a profile, and fills its variables in. One that is unset is refused only by `ensure_sendable`.
    pub fn compile(id: &str, file: &ProfileFile, lookup: Lookup) -> Result<Self> {
        file.ensure_every_key_counts()?;
        let scope = &mut Scope::new(lookup);
        let invocation = Invocation::compile(file, scope)?;
        let invoked_with = scope.used.clone();

        let timeout = match &invocation {
            Invocation::Hooks(hooks) => hooks.execute.timeout,
            _ => seconds(file.timeout_seconds.unwrap_or(120.0)).map_err(|p| p.at("timeout_seconds"))?,
        };
        let rate = file.rate_limit.as_ref().map(|limit| limit.per_second);
        rate.map(|rate| seconds(1.0 / rate).map_err(|_| at_least("more than 0", "rate_limit.per_second")))
            .transpose()?;
        if file.concurrency == Some(0) || file.retry.max_attempts == 0 {
            return Err(at_least(
                "1 or more",
                if file.concurrency == Some(0) { "concurrency" } else { "retry.max_attempts" },
            ));
        }
        let response = ResponseRules::compile(file, scope)?;
        let sees_waiting = response.calls.iter().any(|calls| calls.sees_waiting());
        let approval = file
            .approval
            .as_ref()
            .map(|own| ApprovalRules::compile(own, file.kind(), sees_waiting, &invoked_with, scope));
        let profile = Self {
            approval: approval.transpose().map_err(|p| p.at("approval"))?,
            id: id.to_owned(),
            invoked: invocation.describe(file),
            timeout,
            polling: Polling::compile(file)?,
            response,
            conversation: ConversationRules::compile(file, &invoked_with).map_err(|p| p.at("conversation"))?,
            history: History::compile(&file.conversation, &invoked_with, scope).map_err(|p| p.at("conversation"))?,
            sign_in: scope
                .before_any_attempt(|scope| {
                    file.auth.as_ref().map(|auth| SignIn::compile(auth, file.cookies, scope)).transpose()
                })
                .map_err(|p| p.at("auth"))?,
            keeps_cookies: file.cookies,
            server: scope
                .before_any_attempt(|scope| {
                    file.serve
                        .clone()
                        .map(|serve| ServerRules::compile(serve, file.kind() == "http", scope))
                        .transpose()
                })
                .map_err(|p| p.at("serve"))?,
            gateway: GatewayRules::compile(file, lookup, scope).map_err(|p| p.at("gateway"))?,
            observe: Observation::compile(file, scope)?,
            reset: file
                .reset
                .as_ref()
                .map(|reset| {
                    scope.without(&BEFORE_THE_TURNS, |scope| Reset::compile(reset, scope)).map_err(|p| p.at("reset"))
                })
                .transpose()?,
            attachments: scope
                .without(&BEFORE_THE_TURNS, |scope| AttachmentDelivery::compile(file, scope))
                .map_err(|p| p.at("attachments"))?,
            tls: Tls::compile(file.invoke.as_ref(), scope).map_err(|p| p.at("invoke.tls"))?,
            retry: file.retry,
            rate,
            pricing: file.pricing.map(Pricing::checked).transpose().map_err(|p| p.at("pricing"))?,
            concurrency: file.concurrency.or(file.hooks.as_ref().map(|_| 1)),
            variables: std::mem::take(&mut scope.variables),
            public_env: file.public_env.clone(),
            purposes: file.env.iter().filter_map(|v| Some((v.variable.clone(), v.purpose.clone()?))).collect(),
            used: std::mem::take(&mut scope.used),
            vars: std::mem::take(&mut scope.used_vars),
            fixed_texts: file
                .invoke
                .iter()
                .flat_map(|invoke| [&invoke.body, &invoke.arguments, &invoke.options])
                .flatten()
                .flat_map(json::strings)
                .map(str::to_owned)
                .collect(),
            folder: String::new(),
            invocation,
        };
        if profile.observe.proxies_mcp != profile.uses(Binding::McpConfig) && file.hooks.is_none() {
            return Err(Problem::new("`observe.mcp: proxy` and `{{mcp_config}}` go together")
                .remedy("Set both: the agent's calls are recorded only if it reads its servers from {{mcp_config}}.")
                .at("observe.mcp"));
        }
        if profile.pricing.is_some() && !profile.observe.sees_usage {
            return Err(Problem::new("`pricing` has no tokens to price")
                .remedy("Set `observe.usage`, `observe.traces` or `gateway`.")
                .at("pricing"));
        }
        profile.ensure_traceparent_is_sent()?;
        Ok(profile)
    }

    fn ensure_traceparent_is_sent(&self) -> Result<()> {
        let has_no_place = self.response.framing == Framing::Websocket || matches!(self.invocation, Invocation::Mcp(_));
        let (why, remedy) = match (self.observe.traces, self.uses(Binding::Traceparent)) {
            (None, true) => ("`{{traceparent}}` has no value without `observe.traces`", "Set `observe.traces: true`."),
            (Some(_), false) if has_no_place => (
                "a turn of this profile has no header to carry its trace",
                "Put \"{{traceparent}}\" in the message, for the agent to continue.",
            ),
            _ => return Ok(()),
        };
        Err(Problem::new(why).remedy(remedy).at("observe.traces"))
    }

    /// Whether a later process finds the agent in another state: reset, started anew, or without the attempt's cookies.
    pub fn replaces_state(&self) -> bool {
        self.reset.is_some() || self.server.is_some() || self.keeps_cookies
    }

    /// Whether nothing but its cookies tells the agent which conversation a request belongs to.
    pub fn converses_by_cookies(&self) -> bool {
        let names_it = self.uses(Binding::Session) || self.uses(Binding::Messages) || self.conversation.needs_id;
        self.keeps_cookies && !names_it
    }

    /// The commands that start its server and sign in. They need no grant, but a deny rule stops them.
    pub fn own_commands(&self) -> impl Iterator<Item = Action> {
        let signing_in = self.sign_in.iter().filter_map(|rules| match &rules.login {
            Login::Command(command) => Some(command),
            _ => None,
        });
        self.server.iter().map(|rules| &rules.command).chain(signing_in).map(|command| command.action())
    }

    /// Whether rook starts the agent's process, and so can tell it where to send its spans.
    pub fn starts_the_agent(&self) -> bool {
        self.server.is_some() || !matches!(self.invocation, Invocation::Http(_))
    }

    /// Whether it could show that a call waits for a person.
    pub(crate) fn sees_pauses(&self) -> bool {
        let lists_states =
            matches!(self.invocation, Invocation::Function(_) | Invocation::Hooks(_)) || self.response.reader.is_some();
        lists_states || self.approval.is_some() || self.response.calls.iter().any(|calls| calls.sees_waiting())
    }

    /// Whether the agent is told of an address at which it can ask for staged results.
    pub fn gives_tools_url(&self) -> bool {
        self.uses(Binding::ToolsUrl) || matches!(self.invocation, Invocation::Hooks(_))
    }

    /// The same profile with its paths starting from `folder`.
    pub fn in_folder(mut self, folder: String) -> Self {
        if let Invocation::Hooks(hooks) = &mut self.invocation {
            hooks.move_to(&folder);
        }
        Self { folder, ..self }
    }

    /// Refuses what would make every request fail.
    pub fn ensure_sendable(&self) -> Result<()> {
        let unset = |name: &String| {
            let purpose = self.purposes.iter().find(|(named, _)| named == name);
            unset_variable(name, purpose.map(|(_, purpose)| purpose.as_str()))
        };
        Problem::all(
            self.variables.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| unset(name)).collect(),
        )?;
        match self.main_request().map(|request| request.render(&Bindings::default(), None)) {
            Some(Err(failure)) => {
                Err(Problem::new(failure.message).remedy("Give the agent's full address.").at("invoke.url"))
            }
            _ => Ok(()),
        }
    }

    /// Identifies the values of its variables that are no secrets, such as an address. Empty if it has none.
    pub fn public_env_revision(&self) -> String {
        let public: BTreeMap<_, _> = self.variables.iter().filter(|(name, _)| self.public_env.contains(name)).collect();
        if public.is_empty() { String::new() } else { crate::json::revision_of(&serde_json::json!(public)) }
    }

    /// Whether any of its templates names `binding`.
    pub fn uses(&self, binding: Binding) -> bool {
        self.used.contains(&binding)
    }

    /// Refuses `vars` that lack one which it would send.
    pub fn ensure_vars(&self, vars: &Vars) -> Result<()> {
        match self.vars.iter().find(|name| template::var(vars, name).is_none()) {
            Some(name) => Err(template::no_such_var(name, &format!("the profile `{}`", self.id)).at("vars")),
            None => Ok(()),
        }
    }

    /// Each whole text that a turn with these `bindings` sent, trimmed. An echo of one is not the agent's.
    pub fn sent_texts<'a>(&'a self, bindings: &'a Bindings) -> HashSet<&'a str> {
        let own = [&bindings.goal, &bindings.session, &bindings.conversation].into_iter().chain(&self.fixed_texts);
        let sends_all = self.sent_vars().all;
        let vars =
            bindings.vars.iter().filter(|(name, _)| sends_all || self.vars.contains(name)).map(|(_, value)| value);
        own.map(String::as_str)
            .chain(bindings.messages.iter().chain(vars).flat_map(json::strings))
            .map(str::trim)
            .collect()
    }

    /// The `vars` that reach the agent.
    pub fn sent_vars(&self) -> SentVars {
        let all = matches!(self.invocation, Invocation::Hooks(_)) || self.scripts().next().is_some();
        SentVars { all, names: self.vars.clone() }
    }

    /// The functions that it names.
    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        let agent = if let Invocation::Function(own) = &self.invocation { Some(&own.script) } else { None };
        agent.into_iter().chain(&self.response.reader)
    }

    /// The request whose origin and headers relative URLs take.
    pub fn main_request(&self) -> Option<&HttpTemplate> {
        match &self.invocation {
            Invocation::Http(steps) => Some(&steps.invoke),
            _ => None,
        }
    }

    /// Whether an `open` step comes before the first turn.
    pub fn opens(&self) -> bool {
        match &self.invocation {
            Invocation::Http(steps) => steps.open.is_some(),
            Invocation::Command(steps) => steps.open.is_some(),
            Invocation::Hooks(hooks) => hooks.open.is_some(),
            Invocation::Mcp(_) | Invocation::Function(_) => false,
        }
    }

    /// Whether all of a conversation's state is in the journal, so that another process can send its next turn.
    pub fn survives_restart(&self) -> bool {
        !self.replaces_state()
            && !self.uses(Binding::Workdir)
            && !self.observe.proxies_mcp
            && !self.uses(Binding::ToolsUrl)
            && !self.uses(Binding::ModelUrl)
            && self.response.framing != Framing::Websocket
            && matches!(self.invocation, Invocation::Http(_) | Invocation::Command(_))
    }

    /// Whether a probe or a `command` check, which follow the last turn, has a value for `binding`.
    pub(crate) fn binds_after_the_turns(&self, binding: Binding) -> bool {
        match binding {
            Binding::Messages | Binding::Traceparent | Binding::ToolsUrl | Binding::ModelUrl => false,
            Binding::Handle => self.polling.is_some(),
            Binding::Workdir => self.uses(Binding::Workdir),
            Binding::McpConfig => self.observe.proxies_mcp,
            _ => true,
        }
    }

    pub fn goal_can_be_option(&self) -> bool {
        matches!(&self.invocation, Invocation::Command(steps) if steps.invoke.goal_can_be_option())
    }
}

impl Polling {
    fn compile(file: &ProfileFile) -> Result<Option<Self>> {
        match (file.mode, &file.poll) {
            (Some(Mode::Async), None) => {
                Err(Problem::new("`mode: async` needs `poll`").remedy("Add a `poll` block.").at("mode"))
            }
            (Some(Mode::Sync), Some(_)) => {
                Err(Problem::new("`poll` needs `mode: async`").remedy("Change the mode.").at("mode"))
            }
            (_, None) => Ok(None),
            (_, Some(poll)) if poll.max_attempts == Some(0) => Err(at_least("1 or more", "poll.max_attempts")),
            (_, Some(poll)) => {
                let interval = Some(poll.interval_seconds.unwrap_or(1.0)).filter(|interval| *interval != 0.0);
                let interval = interval.map(seconds).transpose().map_err(|p| p.at("poll.interval_seconds"))?;
                Ok(Some(Self { interval: interval.unwrap_or_default(), max_attempts: poll.max_attempts }))
            }
        }
    }
}

pub fn unset_variable(name: &str, purpose: Option<&str>) -> Problem {
    let purpose = purpose.map(|purpose| format!(" ({purpose})")).unwrap_or_default();
    Problem::new(format!("the variable {name}{purpose} is not set"))
        .remedy(format!("Export it, pass --env-file, or store it with `rook env set {name}`."))
}

fn at_least(range: &str, key: &str) -> Problem {
    Problem::new(format!("`{key}` must be {range}")).remedy("Raise it, or remove the key.").at(key)
}
