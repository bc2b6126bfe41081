//! The gateway's port: what the agent is told of it, and the first look at each request.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use axum::Router;
use axum::extract::State;
use axum::http::header;
use axum::response::Response;
use bytes::Bytes;
use rook_core::observe::gateway::Request;
use rook_core::run::record::RecordingMode;
use rook_core::secret::Masker;
use rook_core::spec::profile::{GatewayRules, PLACEHOLDER_KEY, unset_variable};
use rook_core::spec::provider::Provider;
use rook_core::{Problem, Result, limits};
use tokio::sync::oneshot;

use super::hub::{Hub, count};
use super::passage::Passage;
use super::seat::{GatewaySeat, Opening};
use super::upstream::{self, Outlet};
use crate::http::client::HttpClient;
use crate::sys::clock;
use crate::sys::listener::Listener;
use crate::sys::mutex::lock;
use crate::workspace::recordings::Recordings;

/// A run's one port for the agent's model requests.
pub struct Gateway {
    hub: Arc<Hub>,
    listener: Listener,
    /// The agent's spans are wanted, so its tracing must stay on.
    keeps_tracing: bool,
}

/// What became of a run's model requests.
pub struct GatewaySummary {
    pub requests: usize,
    pub unassigned: usize,
    pub fetched: usize,
    pub replayed: usize,
    pub files_written: usize,
    /// The replayed attempts that left some of their recording unused.
    pub with_unused: usize,
    /// What went wrong with a request, and no attempt's verdict tells.
    pub fault: Option<String>,
}

#[derive(Clone)]
struct Shared {
    hub: Arc<Hub>,
    /// Under load, the answers to requests in which nothing may differ, by their paths and bytes.
    ready: Arc<RwLock<HashMap<(String, Bytes), Ready>>>,
}

/// A status, a content type and a body.
type Ready = (u16, String, Bytes);

impl Gateway {
    pub(crate) fn start(
        rules: &GatewayRules,
        recordings: Option<Arc<Recordings>>,
        masker: Arc<Masker>,
        (limit, keeps_tracing): (usize, bool),
    ) -> Result<Self> {
        if recordings.as_ref().is_none_or(|recordings| recordings.mode != RecordingMode::Replay)
            && let Some(name) = rules.unset_variables().next()
        {
            return Err(unset_variable(name, Some("the address of the agent's model")));
        }
        let common = recordings.as_ref().map(|recordings| recordings.common_tape()).transpose()?;
        let hub = Arc::new(Hub {
            rules: rules.clone(),
            client: HttpClient::default().without_redirects(),
            masker,
            limit,
            recordings,
            common: RwLock::new(common.unwrap_or_default()),
            board: Mutex::default(),
            has_staged: false.into(),
            counts: Default::default(),
            keys: Mutex::default(),
        });
        let address = rules.listen.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let routes = Router::new().fallback(receive).with_state(Shared { hub: hub.clone(), ready: Arc::default() });
        let listener = Listener::start(address, routes).map_err(|why| {
            Problem::new(format!("the gateway cannot listen on {address}: {why}"))
                .remedy("Stop what listens there, or change `gateway.listen`.")
        })?;
        Ok(Self { hub, listener, keeps_tracing })
    }

    pub(crate) fn open(&self, opening: Opening) -> GatewaySeat {
        GatewaySeat::open(self.hub.clone(), &self.listener.url(), opening)
    }

    pub fn recordings(&self) -> Option<&Arc<Recordings>> {
        self.hub.recordings.as_ref()
    }

    /// What an agent that the user starts must be given, as the words of a shell.
    pub fn advice(&self) -> String {
        let is_the_main_one = |name: &str| self.hub.rules.providers().any(|own| own.address_variables()[0].0 == name);
        let variables =
            self.hub.rules.variables(&self.listener.url()).into_iter().filter(|(name, _)| is_the_main_one(name));
        variables.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// Points a process that has `env` at the gateway: at an attempt's own `address`, or else at the shared one.
    pub(crate) fn redirect(&self, env: &mut Vec<(String, String)>, address: Option<&str>) {
        let shared = self.listener.url();
        let value_of = |env: &[(String, String)], name: &str| {
            let given = env.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone());
            given.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
        };
        for (name, value) in self.hub.rules.variables(address.unwrap_or(&shared)) {
            // The profile may have given it `{{model_url}}`.
            if !env.iter().any(|(own, value)| *own == name && value.starts_with(&format!("{shared}/rook/"))) {
                env.push((name, value));
            }
        }
        if ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].iter().any(|name| value_of(env, name).is_some()) {
            let others = value_of(env, "no_proxy").or_else(|| value_of(env, "NO_PROXY"));
            let hosts = others.into_iter().chain(["127.0.0.1".into()]).collect::<Vec<_>>().join(",");
            env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.to_owned(), hosts.clone())));
        }
        if self.recordings().is_some_and(|recordings| recordings.mode == RecordingMode::Replay) {
            for keys in self.hub.rules.providers().map(Provider::key_variables) {
                if keys.iter().all(|name| value_of(env, name).is_none()) {
                    env.extend(keys.iter().map(|name| ((*name).to_owned(), PLACEHOLDER_KEY.to_owned())));
                }
            }
            // The Agents SDK sends its traces to OpenAI, whatever address it has for the model.
            env.extend((!self.keeps_tracing).then(|| ("OPENAI_AGENTS_DISABLE_TRACING".into(), "1".into())));
        }
    }

    /// Frees its port, and saves the recorded requests that belonged to no one attempt.
    pub async fn finish(&self) -> GatewaySummary {
        self.listener.close().await;
        let counts = &self.hub.counts;
        let mut common = self.hub.common.write().unwrap_or_else(PoisonError::into_inner);
        let unsaved = self.recordings().and_then(|recordings| recordings.save_common(&mut common).err());
        let number = |counter: &AtomicUsize| counter.load(Ordering::Relaxed);
        GatewaySummary {
            requests: number(&counts.requests),
            unassigned: number(&counts.unassigned),
            fetched: number(&counts.fetched),
            replayed: number(&counts.replayed),
            files_written: number(&counts.files_written),
            with_unused: number(&counts.with_unused),
            fault: unsaved.map(|problem| problem.sentence()).or_else(|| lock(&counts.stray_fault).take()),
        }
    }
}

async fn receive(State(shared): State<Shared>, request: axum::extract::Request) -> Response {
    let hub = &shared.hub;
    let (head, body) = request.into_parts();
    let content = axum::body::to_bytes(body, hub.limit).await;
    let Ok(content) = content else {
        let error = Request::error(413, &limits::exceeded("the request", hub.limit, "reply_bytes"));
        return upstream::response(413, error.usual_type(), error.to_bytes());
    };
    count(&hub.counts.requests);
    let uri = head.uri.clone();
    let own = uri.path().strip_prefix("/rook/").and_then(|rest| rest.split_at_checked(32));
    let (key, path) = own.map_or((None, uri.path()), |(key, path)| (Some(key), path));
    // `{{model_url}}` ends in a version, and some SDKs add their own.
    let path =
        path.strip_prefix("/v1").filter(|rest| rest.starts_with("/v1") || rest.starts_with("/openai/")).unwrap_or(path);
    let read = || {
        let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|own| own.to_str().ok()).unwrap_or_default();
        Request::new(head.method.as_str(), path, uri.query(), content_type, &content)
    };
    // What is staged belongs to one attempt, so then each request must be assigned.
    if key.is_none()
        && !hub.has_staged.load(Ordering::Relaxed)
        && let Some((status, kind, bytes)) =
            shared.answer_under_load(&(format!("{} {uri}", head.method), content.clone()), read)
    {
        count(&hub.counts.replayed);
        return upstream::response(status, &kind, bytes);
    }
    hub.mask_keys(&head.headers, uri.query());
    let request = read();
    let passage = Passage::new(hub.clone(), head, (key, path), content, request);
    // In a task of its own, so that an answer is noted and recorded even if the agent hangs up.
    let (sender, response) = oneshot::channel();
    tokio::spawn(passage.serve(Outlet::new(sender)));
    response.await.unwrap_or_else(|_| upstream::response(504, "text/plain", "the attempt is over"))
}

impl Shared {
    fn answer_under_load(&self, key: &(String, Bytes), read: impl Fn() -> Request) -> Option<Ready> {
        let hub = &self.hub;
        let recordings = hub.recordings.as_ref().filter(|recordings| recordings.is_for_load)?;
        if let Some(ready) = self.ready.read().unwrap_or_else(PoisonError::into_inner).get(key) {
            return Some(ready.clone());
        }
        let request = read();
        let shape = recordings.volatile.shape(&request.path, &hub.masker.value(&request.body));
        let played = hub.common.read().unwrap_or_else(PoisonError::into_inner).peek(&shape, clock::moment())?;
        let mut body = played.exchange.body;
        body.change_texts(&|text| *text = hub.masker.restore(text).into_owned());
        let kind = played.exchange.content_type.unwrap_or_else(|| body.usual_type().into());
        let ready = (played.exchange.status, kind, Bytes::from(body.to_bytes()));
        if shape.is_fixed() {
            // A copy, since the request's bytes keep the whole buffer of its connection.
            let key = (key.0.clone(), Bytes::copy_from_slice(&key.1));
            self.ready.write().unwrap_or_else(PoisonError::into_inner).insert(key, ready.clone());
        }
        Some(ready)
    }
}
