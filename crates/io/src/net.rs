//! HTTP for everything that rook calls: trust, redirects, size limits, and what a failure says about delivery.

use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use reqwest::{Certificate, Client, Identity, RequestBuilder, Response, redirect};
use rook_core::failure::{Failure, FailureKind};
use rook_core::limits;
use rook_core::profile::{Body, Part, Request, Tls};
use url::Url;

/// A body or a pipe, piece by piece.
pub(crate) type Chunks = BoxStream<'static, Result<Bytes, Failure>>;

/// A pool of connections with one set of TLS settings.
#[derive(Default)]
pub(crate) struct HttpClient {
    tls: Tls,
    root: PathBuf,
    http1_only: bool,
    /// Without TLS, and with: loading the system's certificates takes longer than a small run does.
    clients: [OnceLock<Result<Client, Failure>>; 2],
    /// For the requests that have `tls` settings of their own.
    others: Mutex<HashMap<Arc<Tls>, Arc<HttpClient>>>,
}

impl HttpClient {
    pub(crate) fn new(tls: Tls, root: &Path, http1_only: bool) -> Self {
        Self { tls, root: root.to_owned(), http1_only, ..Self::default() }
    }

    pub(crate) fn client(&self, url: &Url) -> Result<Client, Failure> {
        let secure = matches!(url.scheme(), "https" | "wss");
        self.clients[usize::from(secure)]
            .get_or_init(|| self.build(secure).map_err(|why| FailureKind::Setup.because(why)))
            .clone()
    }

    fn client_for(&self, request: &Request) -> Result<Client, Failure> {
        let Some(tls) = request.tls.as_ref().filter(|tls| ***tls != self.tls) else { return self.client(&request.url) };
        let new = || Arc::new(Self::new(Tls::clone(tls), &self.root, self.http1_only));
        let other = crate::lock(&self.others).entry(tls.clone()).or_insert_with(new).clone();
        other.client(&request.url)
    }

    fn build(&self, secure: bool) -> Result<Client, String> {
        install_crypto();
        let read =
            |path: &String| std::fs::read(self.root.join(path)).map_err(|error| format!("cannot read {path}: {error}"));
        // Headers such as x-api-key would follow a redirect to another origin.
        let same_origin = redirect::Policy::custom(|step| match step.previous() {
            // A 307 or 308 to the same place would send the agent one request twice.
            visited if step.status().as_u16() >= 307 && visited.contains(step.url()) => step.stop(),
            [first, rest @ ..] if first.origin() == step.url().origin() && rest.len() < 5 => step.follow(),
            _ => step.stop(),
        });
        let mut builder = Client::builder()
            .user_agent(concat!("rook/", env!("CARGO_PKG_VERSION")))
            .redirect(same_origin)
            .retry(reqwest::retry::never())
            .tls_danger_accept_invalid_certs(self.tls.insecure);
        if self.http1_only {
            builder = builder.http1_only();
        }
        let mut roots = Vec::new();
        if let Some(path) = &self.tls.ca_file {
            roots = Certificate::from_pem_bundle(&read(path)?).unwrap_or_default();
            roots.first().ok_or_else(|| format!("{path} holds no PEM certificate"))?;
        }
        let with_system = secure && (roots.is_empty() || self.tls.trust.as_deref() == Some("system"));
        builder = if with_system { builder.tls_certs_merge(roots) } else { builder.tls_certs_only(roots) };
        if let Some(path) = &self.tls.cert_file {
            let pem =
                [read(path)?, b"\n".into(), self.tls.key_file.as_ref().map(read).transpose()?.unwrap_or_default()]
                    .concat();
            builder = builder.identity(
                Identity::from_pem(&pem).map_err(|error| format!("{path} and its key: {}", innermost_cause(&error)))?,
            );
        }
        builder.build().map_err(|error| format!("cannot set up TLS: {}", innermost_cause(&error)))
    }

    /// The method, URL and headers of `request`, without its body.
    pub(crate) fn head(&self, request: &Request) -> Result<RequestBuilder, Failure> {
        let method = request
            .method
            .parse()
            .map_err(|_| FailureKind::Setup.because(format!("`{}` is not an HTTP method", request.method)))?;
        let multipart = matches!(request.body, Body::Multipart(_));
        // A multipart body names its own boundary.
        let headers =
            request.headers.iter().filter(|(name, _)| !(multipart && name.eq_ignore_ascii_case("content-type")));
        let builder = self.client_for(request)?.request(method, request.url.clone());
        Ok(headers.fold(builder, |builder, (name, value)| builder.header(name, value)))
    }

    /// Sends `request`, and gives the body of a response whose status counts as an answer.
    pub(crate) async fn send(&self, request: Request, limit: usize) -> Result<Chunks, Failure> {
        let mut builder = self.head(&request)?;
        if let Some((body, usual_type)) = request.encoded_body() {
            let typed = request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
            builder = usual_type
                .filter(|_| !typed)
                .into_iter()
                .fold(builder.body(body), |b, kind| b.header("content-type", kind));
        } else if let Body::Multipart(parts) = &request.body {
            builder = builder.multipart(Box::pin(self.multipart(parts)).await?);
        }
        let response = builder.send().await.map_err(|error| failure(error, &request.url))?;
        tracing::debug!(
            method = request.method,
            host = request.url.host_str(),
            port = request.url.port(),
            status = response.status().as_u16(),
            "HTTP"
        );
        if request.accepts(response.status().as_u16()) {
            return Ok(body(response, limit));
        }
        let redirected = response.url() != &request.url;
        let mut status_failure = Box::pin(status_failure(response)).await;
        // After a redirect, the first request has arrived whatever became of the second.
        if redirected && status_failure.kind.never_arrived() {
            status_failure.kind = FailureKind::Status;
        }
        Err(status_failure)
    }

    pub(crate) async fn fetch(&self, request: Request, limit: usize) -> Result<String, Failure> {
        text(bytes(&mut self.send(request, limit).await?).await?)
    }

    async fn multipart(&self, parts: &[(String, Part)]) -> Result<reqwest::multipart::Form, Failure> {
        let mut form = reqwest::multipart::Form::new();
        for (name, part) in parts {
            form = match part {
                Part::Text(text) => form.text(name.clone(), text.clone()),
                Part::File(path, labels) => {
                    let unfit = |why: String| FailureKind::Setup.because(format!("cannot read {path}: {why}"));
                    let file = reqwest::multipart::Part::file(self.root.join(path)).await;
                    let mut part = file.map_err(|error| unfit(error.to_string()))?;
                    if let Some(kind) = &labels.media_type {
                        part = part.mime_str(kind).map_err(|_| unfit(format!("`{kind}` is not a media type")))?;
                    }
                    form.part(name.clone(), labels.name.iter().fold(part, |part, name| part.file_name(name.clone())))
                }
            };
        }
        Ok(form)
    }
}

/// Chooses the one TLS provider in the build. A second call changes nothing.
#[allow(deprecated, reason = "ring needs no build tool beyond a C compiler, and object_store and async-nats share it")]
pub(crate) fn install_crypto() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub(crate) async fn status_failure(response: Response) -> Failure {
    let status = response.status();
    let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()).and_then(retry_delay);
    let mut said = Vec::new();
    let mut chunks = body(response, 64 << 10);
    while let Some(Ok(chunk)) = chunks.next().await {
        said.extend(chunk);
    }
    let note = if status.is_redirection() {
        "a redirect is followed only to another place in the origin, and five times. "
    } else {
        ""
    };
    Failure::of_status(status.as_u16(), retry_after, &format!("{note}{}", String::from_utf8_lossy(&said)))
}

fn retry_delay(header: &str) -> Option<Duration> {
    match header.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}

pub(crate) fn failure(error: reqwest::Error, sent_to: &Url) -> Failure {
    let first_hop = error.url().is_none_or(|url| url == sent_to);
    let unbuilt = error.is_builder();
    let unconnected = error.is_connect() && first_hop;
    let why = innermost_cause(&error.without_url());
    let host = &sent_to[url::Position::BeforeHost..url::Position::AfterPort];
    if unconnected && why.contains("certificate") {
        FailureKind::Setup.because(format!(
            "the TLS certificate of {host} is not trusted ({why}); for a private CA, set `invoke.tls.ca_file`"
        ))
    } else if unconnected {
        FailureKind::Connect.because(format!("cannot connect to {host}: {why}"))
    } else if unbuilt && first_hop {
        FailureKind::Setup.because(format!("the request cannot be built: {why}"))
    } else {
        FailureKind::Broken.because(format!("the connection to {host} broke: {why}"))
    }
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn innermost_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost_cause)
}

fn body(response: Response, limit: usize) -> Chunks {
    let broke = |error: reqwest::Error| {
        FailureKind::Broken.because(format!("the response broke off: {}", innermost_cause(&error.without_url())))
    };
    capped(response.bytes_stream().map(move |chunk| chunk.map_err(broke)), limit)
}

pub(crate) fn capped(chunks: impl Stream<Item = Result<Bytes, Failure>> + Send + 'static, limit: usize) -> Chunks {
    let mut total = 0;
    let within = move |chunk: Result<Bytes, Failure>| {
        total += chunk.as_ref().map_or(0, Bytes::len);
        if total > limit { Err(too_long(limit)) } else { chunk }
    };
    chunks.map(within).boxed()
}

pub(crate) fn too_long(limit: usize) -> Failure {
    FailureKind::Limit.because(limits::exceeded("the reply", limit, "reply_bytes"))
}

pub(crate) async fn bytes(chunks: &mut Chunks) -> Result<Vec<u8>, Failure> {
    let mut whole = Vec::new();
    while let Some(chunk) = chunks.next().await {
        whole.extend_from_slice(&chunk?);
    }
    Ok(whole)
}

pub(crate) fn text(bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map_err(|error| {
        let partial = String::from_utf8_lossy(error.as_bytes()).into_owned();
        FailureKind::Unreadable
            .because(format!("the response is not UTF-8 text: {}", error.utf8_error()))
            .with_partial(partial)
    })
}
