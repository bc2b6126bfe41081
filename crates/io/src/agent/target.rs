//! All that calling one target takes: its profile, its connections, and the grants and secrets that go with it.

use crate::observe::gateway::Gateway;
use crate::workspace::recordings::Recordings;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rook_core::limits::Limits;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::reply::Framing;
use rook_core::secret::Masker;
use rook_core::spec::permission::Action;
use rook_core::spec::profile::{Invocation, Profile, ResetBy};
use rook_core::spec::script::Script;
use rook_core::template::{Binding, Bindings};
use rook_core::{Context, Problem, Result};

use super::server::Server;
use super::sign_in::Session;
use crate::http::client::HttpClient;
use crate::observe::staged_tools::ToolServer;
use crate::observe::traces::Receiver;
use crate::scripts::Scripts;
use crate::store::planner::RunNeeds;
use crate::workspace::Agent;
use crate::{mcp, observe};

/// The agent under test, ready to be called.
pub struct Target {
    pub agent: Agent,
    pub profile: Profile,

    /// What the run will do that needs a grant.
    pub actions: BTreeSet<Action>,
    /// The values to mask, by variable.
    pub secrets: Vec<(String, String)>,
    pub(crate) net: HttpClient,
    pub(crate) session: Session,
    server: OnceLock<Server>,
    pub(crate) traces: OnceLock<Arc<Receiver>>,
    pub(crate) tools: OnceLock<ToolServer>,
    gateway: OnceLock<Arc<Gateway>>,
    serves_tools: bool,
    pub(crate) mcp: mcp::Servers,
    /// The agent's own function.
    pub(crate) scripts: Scripts,
    /// Readers and transforms have other workers, so that one that hangs costs no session.
    pub(crate) rewriters: Scripts,
    pub(crate) trees: observe::tree::TreeCache,
    root: PathBuf,
    /// Holds each attempt's working folder and proxy configuration.
    scratch: Option<tempfile::TempDir>,
}

/// The ports on which rook listens for the agent.
pub(crate) struct OwnAddresses {
    traces: Option<Arc<Receiver>>,
    gateway: Option<Arc<Gateway>>,
}

impl OwnAddresses {
    /// What a process of the agent's is given, where the profile gives it `own`. `model_url` is its attempt's, or empty.
    pub(crate) fn environment(&self, own: Vec<(String, String)>, model_url: &str) -> Vec<(String, String)> {
        let mut env = self.traces.as_ref().map(|receiver| receiver.variables()).unwrap_or_default();
        env.extend(own);
        self.gateway.iter().for_each(|gateway| gateway.redirect(&mut env, model_url.strip_suffix("/v1")));
        env
    }
}

impl Target {
    /// Refuses a target that no request could reach.
    pub fn new(agent: &Agent, profile: Profile, needs: &RunNeeds) -> Result<Self> {
        profile.ensure_sendable()?;
        needs.ensure_variables()?;
        if let Invocation::Hooks(hooks) = &profile.invocation {
            agent.ensure_hooks_exist(hooks)?;
        }
        let root =
            agent.workspace.root.components().chain(Path::new(&profile.folder).components()).collect::<PathBuf>();
        for script in profile.scripts() {
            let key = if profile.response.reader.is_some() { "result.file" } else { "invoke.file" };
            crate::scripts::ensure_exists(script, &root).map_err(|problem| problem.at(key))?;
        }
        let mut wanted = needs.mcp_servers.clone();
        if let Invocation::Mcp(call) = &profile.invocation {
            wanted.insert(call.server.clone());
        }
        let mcp = mcp::Servers::new(&agent.workspace, &wanted, profile.observe.proxies_mcp)?;
        let mut actions = needs.actions.clone();
        actions.extend(mcp.names().map(Action::mcp_start));
        if let Some(ResetBy::Command(command)) = profile.reset.as_ref().map(|reset| &reset.by) {
            actions.insert(command.action());
        }
        if let Some(from) = profile.observe.workdir_from.as_ref().filter(|from| !root.join(from).is_dir()) {
            return Err(Problem::new(format!("`workdir.from` names {from}, which is not a folder"))
                .remedy("Give its path from the workspace's root, or in a suite from the suite's folder."));
        }
        let net = HttpClient::new(profile.tls.clone(), &root, profile.response.framing == Framing::Websocket);
        if let Some(Ok(request)) =
            profile.main_request().map(|main_request| main_request.render(&Bindings::default(), None))
        {
            net.client(&request.url)
                .map_err(|failure| Problem::new(failure.message).remedy("Check `invoke.tls` in the profile."))?;
        }
        let named = profile.variables.iter().chain(&needs.variables).chain(&mcp.variables);
        let secrets = named
            .filter_map(|(name, value)| Some((name.clone(), value.clone()?)))
            .chain(agent.workspace.variables.credentials())
            .chain(needs.credentials.iter().cloned())
            .filter(|(name, _)| !profile.public_env.contains(name));
        let scratch = (profile.uses(Binding::Workdir) || profile.observe.proxies_mcp)
            .then(|| tempfile::Builder::new().prefix("rook-").tempdir());
        Ok(Self {
            secrets: secrets.collect(),
            scratch: scratch.transpose().context(|| "cannot make a temporary folder")?,
            agent: agent.clone(),
            session: Session::new(&profile, &root),
            server: OnceLock::new(),
            traces: OnceLock::new(),
            tools: OnceLock::new(),
            gateway: OnceLock::new(),
            serves_tools: profile.uses(Binding::ToolsUrl) || (needs.stages_tools && profile.gives_tools_url()),
            scripts: Scripts::new(&agent.workspace.limits),
            rewriters: Scripts::new(&agent.workspace.limits),
            trees: observe::tree::TreeCache::default(),
            profile,
            actions,
            net,
            mcp,
            root,
        })
    }

    /// Opens the ports on which the agent reaches rook, if the profile has a use for any.
    pub fn listen(&self, masker: &Arc<Masker>, recordings: Option<Arc<Recordings>>) -> Result<()> {
        if let Some(rules) = self.profile.observe.traces {
            let receiver = Receiver::start(rules, self.profile.starts_the_agent())?;
            self.traces.get_or_init(|| Arc::new(receiver));
        }
        if self.serves_tools {
            let server = ToolServer::start(self.limits().reply_bytes)?;
            self.tools.get_or_init(|| server);
        }
        if let Some(rules) = &self.profile.gateway {
            let keeps_tracing = self.profile.observe.traces.is_some();
            let gateway =
                Gateway::start(rules, recordings, masker.clone(), (self.limits().reply_bytes, keeps_tracing))?;
            self.gateway.get_or_init(|| Arc::new(gateway));
        }
        self.mcp.set_variables(&self.environment(Vec::new(), ""));
        Ok(())
    }

    pub async fn stop_receiving_traces(&self) {
        if let Some(receiver) = self.traces.get() {
            receiver.close().await;
        }
    }

    pub fn gateway(&self) -> Option<&Arc<Gateway>> {
        self.gateway.get()
    }

    /// What tells the agent's processes where rook listens.
    pub(crate) fn addresses(&self) -> OwnAddresses {
        OwnAddresses { traces: self.traces.get().cloned(), gateway: self.gateway.get().cloned() }
    }

    pub(crate) fn environment(&self, own: Vec<(String, String)>, model_url: &str) -> Vec<(String, String)> {
        self.addresses().environment(own, model_url)
    }

    /// Starts the profile's server, if it has one and none answers yet.
    pub async fn start_server(&self, masker: &Arc<Masker>) -> Result<()> {
        let Some(rules) = &self.profile.server else { return Ok(()) };
        if let Some(server) =
            Server::start(&self.profile, rules, &self.root, |own| self.environment(own, ""), masker).await?
        {
            self.server.get_or_init(|| server);
        }
        Ok(())
    }

    /// Imports the profile's functions, so that a mistake in one is found before the run.
    pub async fn load_scripts(&self) -> Result<()> {
        let refusal = |script: &Script, failure: Failure| Problem::new(format!("{script}: {failure}"));
        if let Invocation::Function(own) = &self.profile.invocation {
            self.scripts.set_env(self.environment(own.env.clone(), ""));
            self.scripts.load(&own.script, &self.root).await.map_err(|failure| refusal(&own.script, failure))?;
        }
        if let Some(reader) = &self.profile.response.reader {
            self.rewriters.load(reader, &self.root).await.map_err(|failure| refusal(reader, failure))?;
        }
        Ok(())
    }

    /// The server that this process started.
    pub fn server(&self) -> Option<&Server> {
        self.server.get()
    }

    /// Signs in, unless the profile does not or the last sign-in is still good.
    pub async fn sign_in(&self, masker: &Masker) -> Result<(), Failure> {
        let Some(rules) = &self.profile.sign_in else { return Ok(()) };
        Box::pin(self.session.credentials(&self.profile, rules, masker, None)).await.map(drop)
    }

    /// Where the profile's paths start, and its commands run.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn limits(&self) -> &Limits {
        &self.agent.workspace.limits
    }

    /// A place of one attempt's own, if the profile has a use for one.
    pub(crate) fn scratch(&self, session: &str) -> Option<PathBuf> {
        // Short, since a socket's path is limited to about a hundred bytes.
        self.scratch.as_ref().map(|scratch| scratch.path().join(session.get(24..).unwrap_or(session)))
    }

    /// How many descriptors one open attempt can hold.
    pub fn descriptors_per_slot(&self) -> u64 {
        let own = if matches!(self.profile.invocation, Invocation::Command(_) | Invocation::Hooks(_)) { 4 } else { 1 };
        let incoming = u64::from(self.serves_tools) + u64::from(self.profile.observe.traces.is_some());
        // The gateway holds two connections for a request, and a guardrail may ask beside the agent.
        own + incoming
            + 4 * u64::from(self.profile.gateway.is_some())
            + u64::from(self.profile.observe.proxies_mcp) * (1 + 5 * self.mcp.names().count() as u64)
    }
}
