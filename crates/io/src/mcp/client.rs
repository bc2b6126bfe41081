//! Calls tools through rmcp. One connection to each server serves a whole run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService, ServiceError};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::spec::mcp::{self, Definition, State};
use rook_core::spec::profile::{CommandLine, McpCall, unset_variable};
use rook_core::template::{Bindings, Scope};
use rook_core::{Problem, Result, text};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};

use super::Registry;
use crate::http::body;
use crate::http::client::HttpClient;
use crate::lock;
use crate::sys::os::ProcessGroup;
use crate::sys::process;
use crate::workspace::Workspace;

/// The servers that a run may use.
#[derive(Default)]
pub(crate) struct Servers {
    pub(super) by_name: BTreeMap<String, Arc<Endpoint>>,
    pub(crate) variables: BTreeMap<String, Option<String>>,
}

/// One server, and the session with it once there is one.
pub(super) struct Endpoint {
    pub(super) name: String,
    definition: Definition,
    root: PathBuf,
    pub(super) limit: usize,
    net: HttpClient,
    /// Given to its process, beneath its own `env`.
    variables: OnceLock<Vec<(String, String)>>,
    session: tokio::sync::Mutex<Option<Arc<Session>>>,
}

struct Session {
    client: RunningService<RoleClient, ()>,
    _process: Option<ProcessGroup>,
}

/// A new line to a server, before any handshake.
pub(super) enum Connection {
    Stdio { stdout: ChildStdout, stdin: ChildStdin, process: ProcessGroup, stderr_tail: Arc<Mutex<String>> },
    Http(StreamableHttpClientTransport<reqwest::Client>),
}

impl Servers {
    /// Those in `wanted`, and with `all_enabled` every other that may be used.
    pub(crate) fn new(workspace: &Workspace, wanted: &BTreeSet<String>, all_enabled: bool) -> Result<Self> {
        if wanted.is_empty() && !all_enabled {
            return Ok(Self::default());
        }
        let registry = Registry::read(workspace);
        Problem::all(registry.errors.iter().map(Problem::new).collect())?;
        let offered =
            registry.servers.iter().filter(|server| server.shadowed_by.is_none() && server.state != State::Disabled);
        let names: BTreeSet<_> =
            wanted.iter().chain(offered.filter(|_| all_enabled).map(|server| &server.name)).collect();
        if names.is_empty() {
            return Err(Problem::new("`observe.mcp: proxy` has no MCP server to record")
                .remedy("Add the agent's servers with `rook mcp add`."));
        }
        let lookup = |name: &str| workspace.variables.get(name);
        let mut scope = Scope::new(&lookup);
        let mut by_name = BTreeMap::new();
        for name in names {
            let definition = mcp::usable(&registry.servers, name)?.definition.expand(&mut scope)?;
            let root = workspace.root.clone();
            let limit = workspace.limits.reply_bytes;
            by_name.insert(
                name.clone(),
                Arc::new(Endpoint {
                    name: name.clone(),
                    definition,
                    root,
                    limit,
                    net: HttpClient::default(),
                    variables: OnceLock::new(),
                    session: Default::default(),
                }),
            );
        }
        Problem::all(
            scope
                .variables
                .iter()
                .filter(|(_, value)| value.is_none())
                .map(|(name, _)| unset_variable(name, None))
                .collect(),
        )?;
        Ok(Self { by_name, variables: scope.variables.into_iter().collect() })
    }

    pub(crate) fn set_variables(&self, variables: &[(String, String)]) {
        for endpoint in self.by_name.values() {
            endpoint.variables.get_or_init(|| variables.to_vec());
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// The tool's result. One with `isError` is a failure.
    pub(crate) async fn call(&self, call: &McpCall, bindings: &Bindings) -> Result<Value, Failure> {
        let endpoint = self
            .by_name
            .get(&call.server)
            .ok_or_else(|| FailureKind::Setup.because(format!("no MCP server is named `{}`", call.server)))?;
        let mut params = CallToolRequestParams::new(call.tool.clone());
        params.arguments = call.arguments(bindings).as_object().cloned();
        let result =
            Box::pin(endpoint.session()).await?.client.peer().call_tool(params).await.map_err(|error| match error {
                ServiceError::McpError(error) => {
                    FailureKind::Agent.because(format!("the MCP server refused the call: {}", error.message))
                }
                other => FailureKind::Broken.because(format!("the MCP call broke off: {other}")),
            })?;
        let mut result = json!(result);
        let said = mcp::result_text(&result);
        if mcp::result_texts(&result).iter().any(|text| text.len() > endpoint.limit) {
            return Err(body::too_long(endpoint.limit));
        }
        if result["isError"] == true {
            let failure = FailureKind::Agent.because(format!("the tool returned isError: {}", text::clip(&said, 500)));
            return Err(Failure { also_said: mcp::result_texts(&result), ..failure.with_partial(said) });
        }
        // Most servers put their JSON in a text part, where no path could reach it.
        if let (None, Ok(parsed @ (Value::Object(_) | Value::Array(_)))) =
            (result.get("structuredContent"), rook_core::json::parse(&said))
        {
            result["structuredContent"] = parsed;
        }
        Ok(result)
    }
}

impl Endpoint {
    async fn session(&self) -> Result<Arc<Session>, Failure> {
        let mut held = self.session.lock().await;
        if let Some(session) = held.as_ref().filter(|session| !session.client.peer().is_transport_closed()) {
            return Ok(session.clone());
        }
        // A server of the 2026-07-28 revision may know no handshake at all.
        let session = match self.connect(ClientLifecycleMode::Initialize).await {
            Ok(session) => session,
            Err(first) => self
                .connect(ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] })
                .await
                .map_err(|_| first)?,
        };
        Ok(held.insert(Arc::new(session)).clone())
    }

    async fn connect(&self, mode: ClientLifecycleMode) -> Result<Session, Failure> {
        let (started, process, stderr_tail) = match self.open_connection()? {
            Connection::Stdio { stdout, stdin, process, stderr_tail } => {
                (().serve_with_lifecycle((stdout, stdin), mode).await, Some(process), stderr_tail)
            }
            Connection::Http(transport) => (().serve_with_lifecycle(transport, mode).await, None, Arc::default()),
        };
        let unready = |error| {
            FailureKind::Connect.because(format!(
                "the MCP server `{}` did not start: {error} {}",
                self.name,
                lock(&stderr_tail).trim()
            ))
        };
        Ok(Session { client: started.map_err(unready)?, _process: process })
    }

    pub(super) fn open_connection(&self) -> Result<Connection, Failure> {
        let Some(program) = &self.definition.command else { return self.over_http().map(Connection::Http) };
        let argv = [program].into_iter().chain(&self.definition.args).cloned().collect();
        start(
            &CommandLine {
                argv,
                env: self.variables.get().into_iter().flatten().cloned().chain(self.definition.env.clone()).collect(),
                cwd: self.definition.cwd.clone(),
                stdin: None,
            },
            &self.root,
        )
    }

    fn over_http(&self) -> Result<StreamableHttpClientTransport<reqwest::Client>, Failure> {
        let unfit = |what: &str| FailureKind::Setup.because(format!("the MCP server `{}` has a bad {what}", self.name));
        let url = url::Url::parse(self.definition.url.as_deref().unwrap_or_default()).map_err(|_| unfit("`url`"))?;
        let header =
            |(name, value): (&String, &String)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(
                self.definition.headers.iter().map(header).collect::<Option<_>>().ok_or_else(|| unfit("header"))?,
            )
            .max_concurrent_requests(10_000)
            .max_sse_event_size(self.limit)
            .max_json_response_size(self.limit)
            // Only a call that got a 404 for its session is sent again, and the server has not acted on that.
            .reinit_on_expired_session(true);
        Ok(StreamableHttpClientTransport::with_client(self.net.client(&url)?, config))
    }
}

fn start(line: &CommandLine, root: &Path) -> Result<Connection, Failure> {
    let (mut child, process) = process::spawn(line, root, true)?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((stdin, stdout), mut stderr) =
        pipes.ok_or_else(|| FailureKind::Setup.because("the server's pipes did not open"))?;
    let stderr_tail = Arc::new(Mutex::new(String::new()));
    let latest = stderr_tail.clone();
    tokio::spawn(async move {
        let mut chunk = [0; 1024];
        while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
            let mut latest = lock(&latest);
            *latest = text::tail(&format!("{latest}{}", String::from_utf8_lossy(&chunk[..read])), 600);
        }
        child.wait().await
    });
    Ok(Connection::Stdio { stdout, stdin, process, stderr_tail })
}
