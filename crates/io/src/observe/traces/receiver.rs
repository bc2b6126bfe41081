//! The OTLP endpoint. One port takes HTTP and gRPC alike.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use rook_core::spec::profile::TraceRules;
use rook_core::{Problem, Result};
use tokio::sync::Semaphore;

use super::inbox::Inbox;
use super::otlp;
use crate::sys::listener::Listener;

const HTTP_PORT: u16 = 4318;
const GRPC_PORT: u16 = 4317;
/// For one batch, once it is unzipped.
const BATCH_BYTES: usize = 64 << 20;
const BATCHES_AT_ONCE: usize = 8;
const BATCH_TIME: Duration = Duration::from_secs(30);
/// A flag for compression, and a length.
const GRPC_HEAD_BYTES: usize = 5;

/// A run's receiver.
pub(crate) struct Receiver {
    pub(super) inbox: Arc<Inbox>,
    pub(super) wait: Duration,
    listener: Listener,
    on_grpc_port: Option<Listener>,
}

#[derive(Clone)]
struct Shared {
    inbox: Arc<Inbox>,
    room: Arc<Semaphore>,
}

impl Receiver {
    /// Any port will do where `tells_the_agent`, if the usual one is taken.
    pub(crate) fn start(rules: TraceRules, tells_the_agent: bool) -> Result<Self> {
        let inbox = Arc::<Inbox>::default();
        let routes = Router::new()
            .fallback(receive)
            .with_state(Shared { inbox: inbox.clone(), room: Semaphore::new(BATCHES_AT_ONCE).into() });
        let on_loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let address = rules.listen.unwrap_or(on_loopback(HTTP_PORT));
        let listener = match Listener::start(address, routes.clone()) {
            Err(_) if tells_the_agent && rules.listen.is_none() => Listener::start(on_loopback(0), routes.clone()),
            listener => listener,
        };
        let listener = listener.map_err(|why| {
            Problem::new(format!("cannot receive traces on {address}: {why}"))
                .remedy("Stop what listens there, or set `observe.traces.listen` and point the agent's exporter at it.")
        })?;
        let is_usual = rules.listen.is_none() && listener.address == address;
        let on_grpc_port = is_usual.then(|| Listener::start(on_loopback(GRPC_PORT), routes).ok()).flatten();
        Ok(Self { inbox, wait: rules.wait, listener, on_grpc_port })
    }

    fn url(&self) -> String {
        self.listener.url()
    }

    /// What makes an OpenTelemetry SDK send every span here, and soon.
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", self.url()),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", self.url() + "/v1/traces"),
            ("OTEL_TRACES_EXPORTER", "otlp".into()),
            ("OTEL_TRACES_SAMPLER", "parentbased_always_on".into()),
            ("OTEL_BSP_SCHEDULE_DELAY", "100".into()),
            // A full queue drops spans, and nothing shows that a tool's was among them.
            ("OTEL_BSP_MAX_QUEUE_SIZE", "262144".into()),
        ];
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// The call's attempt has its verdict already.
    pub(super) fn late_call_warning(&self) -> Option<String> {
        let tool = self.inbox.late_tool.get()?;
        Some(format!(
            "a call to `{tool}` came after its trace had ended, so no check saw it; the agent must finish its tools within the turn"
        ))
    }

    /// What to set, for a turn that had no span.
    pub(super) fn advice(&self) -> String {
        if self.inbox.has_had_strays.load(Relaxed) {
            return "spans came, but none of this turn's trace in time; the agent must continue the `traceparent` header, or \
                    TRACEPARENT for a command, and export within `observe.traces.wait_seconds`"
                .into();
        }
        format!(
            "no span came; turn the agent's OpenTelemetry on, with OTEL_EXPORTER_OTLP_ENDPOINT={} and OTEL_BSP_SCHEDULE_DELAY=100",
            self.url()
        )
    }
}

/// Metrics and logs come to the same address. They are taken and dropped, so that the agent logs no errors.
async fn receive(State(Shared { inbox, room }): State<Shared>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let says = |name: &str, word: &str| {
        head.headers.get(name).is_some_and(|own| own.to_str().is_ok_and(|own| own.contains(word)))
    };
    let is_grpc = says("content-type", "grpc");
    let is_json = says("content-type", "json");
    let is_zipped = says("content-encoding", "gzip");
    let is_deflated = says("content-encoding", "deflate") || says("grpc-encoding", "deflate");
    let path = head.uri.path();
    let is_of_spans =
        head.method == "POST" && !["metrics", "logs", "profiles"].iter().any(|other| path.contains(other));
    let _room = room.acquire().await;
    let body =
        tokio::time::timeout(BATCH_TIME, axum::body::to_bytes(body, BATCH_BYTES)).await.ok().and_then(Result::ok);
    let deliver = move || match body.and_then(|body| unwrapped(body, is_grpc, is_zipped || is_deflated, is_deflated)) {
        _ if !is_of_spans => Ok(()),
        Some(batch) => otlp::deliver(&inbox, &batch, is_json),
        None => {
            inbox.lose_batch(&[]);
            Err("the batch is cut short, larger than 64 MiB, or compressed with something other than gzip or deflate"
                .to_owned())
        }
    };
    let delivered = tokio::task::spawn_blocking(deliver).await.unwrap_or_else(|crash| Err(crash.to_string()));
    match delivered {
        _ if is_grpc => grpc_response(delivered.is_ok()),
        Ok(()) if is_json => ([(header::CONTENT_TYPE, "application/json")], "{}").into_response(),
        Ok(()) => ([(header::CONTENT_TYPE, "application/x-protobuf")], "").into_response(),
        Err(why) if is_json => (
            StatusCode::BAD_REQUEST,
            [(header::CONTENT_TYPE, "application/json")],
            serde_json::json!({"code": 3, "message": why}).to_string(),
        )
            .into_response(),
        Err(why) => (StatusCode::BAD_REQUEST, [(header::CONTENT_TYPE, "application/x-protobuf")], otlp::refusal(&why))
            .into_response(),
    }
}

fn unwrapped(mut body: Bytes, is_grpc: bool, mut is_zipped: bool, is_deflated: bool) -> Option<Bytes> {
    if is_grpc {
        is_zipped = *body.get(..GRPC_HEAD_BYTES)?.first()? == 1;
        body = body.slice(GRPC_HEAD_BYTES..);
    }
    if !is_zipped {
        return Some(body);
    }
    let mut batch = Vec::new();
    let unzipped: Box<dyn Read> = match is_deflated {
        true => Box::new(flate2::read::ZlibDecoder::new(&*body)),
        false => Box::new(flate2::read::MultiGzDecoder::new(&*body)),
    };
    unzipped.take(BATCH_BYTES as u64 + 1).read_to_end(&mut batch).ok()?;
    (batch.len() <= BATCH_BYTES).then(|| batch.into())
}

/// An empty message, and then the status: OK or INVALID_ARGUMENT.
fn grpc_response(is_ok: bool) -> Response {
    let status = HeaderValue::from_static(if is_ok { "0" } else { "3" });
    let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), status)]);
    let body =
        Full::new(Bytes::from_static(&[0; GRPC_HEAD_BYTES])).with_trailers(std::future::ready(Some(Ok(trailers))));
    ([(header::CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
}

impl Receiver {
    pub(crate) async fn close(&self) {
        for listener in [&self.listener].into_iter().chain(&self.on_grpc_port) {
            listener.close().await;
        }
    }
}
