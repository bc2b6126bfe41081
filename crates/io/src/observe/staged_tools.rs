//! `{{tools_url}}`: the address at which an agent asks for its attempt's staged results.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use rook_core::observe::evidence::{Call, CallReport, Evidence};
use rook_core::spec::profile::{Body, Request};
use rook_core::spec::staging::{Stage, ToolResult};
use rook_core::{Context, Result, json};
use serde_json::{Value, json};

use crate::http::client::HttpClient;
use crate::lock;
use crate::observe::witness::Witness;
use crate::sys::listener::Listener;

/// Past this, an attempt's calls are answered and not kept.
const MOST_CALLS: usize = 10_000;

type Desks = Arc<Mutex<HashMap<String, Arc<Mutex<Desk>>>>>;

/// A run's one port, with a path for each open attempt.
pub(crate) struct ToolServer {
    listener: Listener,
    desks: Desks,
}

/// One attempt's path, which is gone when this is dropped.
pub(crate) struct AttemptTools {
    pub(crate) url: String,
    key: String,
    desk: Arc<Mutex<Desk>>,
    desks: Desks,
}

struct Desk {
    stage: Arc<Mutex<Stage>>,
    witness: Witness,
    turn: Option<usize>,
    calls: Vec<Call>,
}

impl ToolServer {
    pub(crate) fn start(body_bytes: usize) -> Result<Self> {
        let desks = Desks::default();
        let routes = Router::new().route("/{key}/{*name}", post(answer)).layer(DefaultBodyLimit::max(body_bytes));
        let listener = Listener::start((Ipv4Addr::LOCALHOST, 0).into(), routes.with_state(desks.clone()));
        Ok(Self { listener: listener.context(|| "cannot listen on loopback for {{tools_url}}")?, desks })
    }

    pub(crate) fn open(&self, stage: Arc<Mutex<Stage>>, witness: Witness) -> AttemptTools {
        let key = uuid::Uuid::new_v4().simple().to_string();
        let desk = Arc::new(Mutex::new(Desk { stage, witness, turn: None, calls: Vec::new() }));
        lock(&self.desks).insert(key.clone(), desk.clone());
        AttemptTools { url: format!("http://{}/{key}", self.listener.address), key, desk, desks: self.desks.clone() }
    }
}

impl AttemptTools {
    pub(crate) fn begin_turn(&self, turn: usize) {
        lock(&self.desk).turn = Some(turn);
    }

    /// The agent need not ask about every call, so these show none to be absent.
    pub(crate) fn add_to(self, evidence: &mut Evidence) {
        let calls = std::mem::take(&mut lock(&self.desk).calls);
        if calls.len() == MOST_CALLS {
            evidence.calls_gap = Some(format!("only the first {MOST_CALLS} calls to {{{{tools_url}}}} were kept"));
        }
        if !calls.is_empty() {
            evidence.update_calls(|known| known.merged_with(CallReport::partial(calls)));
        }
    }
}

impl Drop for AttemptTools {
    fn drop(&mut self) {
        lock(&self.desks).remove(&self.key);
    }
}

impl Desk {
    /// Notes the call, and gives the status, the body and the delay of its answer.
    fn answer(&mut self, name: String, arguments: Value) -> (StatusCode, Value, std::time::Duration) {
        let mut call = Call { name, arguments, turn: self.turn, ..Call::default() };
        let mut stage = lock(&self.stage);
        let given = stage.take(&call).filter(|given| !given.result.needs_the_real_tool());
        if let Some(given) = &given {
            stage.confirm_at_the_tool(given);
        }
        let delay = given.as_ref().map(|given| given.delay).unwrap_or_default();
        let (status, body) = match given.map(|given| given.result) {
            Some(ToolResult::Returns(value)) => (StatusCode::OK, call.output.insert(value).clone()),
            Some(ToolResult::Error(error)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, json!({"error": call.error.insert(error)}))
            }
            Some(ToolResult::Append(_) | ToolResult::Replace(_)) | None => {
                (StatusCode::NOT_FOUND, json!({"error": "no result is staged for this call"}))
            }
        };
        if self.calls.len() < MOST_CALLS {
            self.witness.saw(&call);
            self.calls.push(call);
        }
        (status, body, delay)
    }
}

async fn answer(State(desks): State<Desks>, Path((key, name)): Path<(String, String)>, body: Bytes) -> Response {
    // Not 404, which would send the agent on to the real tool.
    let Some(desk) = lock(&desks).get(&key).cloned() else {
        return (StatusCode::GONE, "this attempt is over").into_response();
    };
    let arguments = match String::from_utf8_lossy(&body).trim() {
        "" => json!({}),
        text => json::parse_or_text(text),
    };
    let (status, body, delay) = lock(&desk).answer(name.trim_matches('/').into(), arguments);
    tokio::time::sleep(delay).await;
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// What an agent does with its `{{tools_url}}`, for the demo's. Gives `None` unless a value is staged.
pub async fn ask(tools_url: &str, name: &str, arguments: Value) -> Option<Value> {
    let url =
        format!("{tools_url}/{name}").parse::<url::Url>().ok().filter(|url| url.host_str() == Some("127.0.0.1"))?;
    let request = Request { method: "POST".into(), body: Body::Json(arguments), ..Request::get(url, Vec::new()) };
    json::parse(&HttpClient::default().fetch(request, 1 << 20).await.ok()?).ok()
}
