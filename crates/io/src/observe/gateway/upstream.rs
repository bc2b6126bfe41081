//! Sends a request on to the model, and passes its answer back as it comes.

use std::io;

use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use rook_core::json;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::gateway::{Api, Body, Event};
use rook_core::spec::profile;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use crate::http::body::{self, Chunks};
use crate::http::client::{self, HttpClient};
use crate::http::events;

/// These are about one connection, and not about the request or its answer.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];

/// The way back to the agent, for one request.
pub(super) struct Outlet {
    head: Option<oneshot::Sender<Response>>,
    pieces: Option<mpsc::Sender<io::Result<Bytes>>>,
    /// The agent was still there when the answer began.
    pub(super) was_heard: bool,
}

/// An answer of the model's whose body is yet to be read.
pub(super) struct Fetched {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) chunks: Chunks,
    /// The body so far.
    pub(super) received: Vec<u8>,
}

pub(super) async fn fetch(
    client: &HttpClient,
    (method, url): (Method, Url),
    mut headers: HeaderMap,
    content: Bytes,
    limit: usize,
) -> Result<Fetched, Failure> {
    for name in HOP_BY_HOP.into_iter().chain(["host", "content-length"]) {
        headers.remove(name);
    }
    // A compressed stream would be held back until a block of it is full.
    headers.insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
    let sending = client.client(&url)?.request(method, url.clone()).headers(headers).body(content).send();
    let mut response = sending.await.map_err(|error| client::failure(error, &url))?;
    let mut headers = std::mem::take(response.headers_mut());
    HOP_BY_HOP.into_iter().for_each(|name| drop(headers.remove(name)));
    let status = response.status();
    let chunks = body::capped(response.bytes_stream().map_err(move |error| client::failure(error, &url)), limit);
    Ok(Fetched { status, headers, chunks, received: Vec::new() })
}

impl Fetched {
    pub(super) fn content_type(&self) -> &str {
        self.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn is_a_stream(&self) -> bool {
        self.content_type().starts_with("text/event-stream")
    }

    /// Whether the agent could act on what has been received, without waiting for the connection to end.
    pub(super) fn is_whole(&self, api: Option<Api>) -> bool {
        if let Some(length) = self.headers.get(header::CONTENT_LENGTH).and_then(|own| own.to_str().ok()?.parse().ok()) {
            return self.received.len() >= length;
        }
        let whole = self.received.trim_ascii_end();
        let Some(api) = api.filter(|_| self.is_a_stream() && self.received[whole.len()..].contains(&b'\n')) else {
            return false;
        };
        let last_line = &whole[memchr::memrchr(b'\n', whole).map_or(0, |at| at + 1)..];
        events_in(last_line).first().is_some_and(|event| api.ends_with(event))
    }

    pub(super) fn body(&self) -> Body {
        if self.is_a_stream() { Body::Events(events_in(&self.received)) } else { Body::of(&self.received) }
    }
}

fn events_in(bytes: &[u8]) -> Vec<Event> {
    let mut chunks = stream::iter([Ok(Bytes::copy_from_slice(bytes))]).boxed();
    let read = events::server_sent(&mut chunks).filter_map(|event| std::future::ready(event.ok()));
    read.map(|event| Event::new(event.name, &event.data)).collect().now_or_never().unwrap_or_default()
}

pub(super) fn response(status: u16, content_type: &str, content: impl Into<axum::body::Body>) -> Response {
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, content_type)
        .body(content.into())
        .unwrap_or_default()
}

impl Outlet {
    pub(super) fn new(head: oneshot::Sender<Response>) -> Self {
        Self { head: Some(head), pieces: None, was_heard: false }
    }

    pub(super) fn send(&mut self, response: Response) {
        self.was_heard |= self.head.take().is_some_and(|head| head.send(response).is_ok());
    }

    pub(super) fn send_body(&mut self, status: u16, body: &Body) {
        self.send(response(status, body.usual_type(), body.to_bytes()));
    }

    /// Sends the head of an answer whose pieces follow.
    pub(super) fn begin(&mut self, status: StatusCode, headers: HeaderMap) {
        let (sender, mut pieces) = mpsc::channel(16);
        let mut response =
            Response::new(axum::body::Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context))));
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        self.pieces = Some(sender);
        self.send(response);
    }

    /// An agent that has hung up takes nothing, and the answer is still read to its end.
    pub(super) async fn pass(&mut self, piece: Bytes) {
        if let Some(pieces) = &self.pieces {
            let _ = pieces.send(Ok(piece)).await;
        }
    }

    /// Breaks the connection in the middle of the body.
    pub(super) async fn cut(&mut self) {
        if let Some(pieces) = self.pieces.take() {
            // The server would drop what it has not written yet.
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            let _ = pieces.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
        }
    }

    /// Whether the agent hung up before the answer began.
    pub(super) fn is_abandoned(&self) -> bool {
        self.head.as_ref().map_or(!self.was_heard, oneshot::Sender::is_closed)
    }

    pub(super) async fn hung_up(&mut self) {
        if let Some(head) = &mut self.head {
            head.closed().await;
        }
    }
}

/// What an agent does with its `{{model_url}}`, for the demo's. Gives `None` unless the model answers.
pub async fn ask(model_url: &str, request: Value) -> Option<Value> {
    let url = format!("{model_url}/chat/completions")
        .parse::<Url>()
        .ok()
        .filter(|url| url.host_str() == Some("127.0.0.1"))?;
    let body = profile::Body::Json(request);
    let request = profile::Request { method: "POST".into(), body, ..profile::Request::get(url, Vec::new()) };
    json::parse(&HttpClient::default().fetch(request, 1 << 20).await.ok()?).ok()
}
