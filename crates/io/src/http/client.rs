//! HTTP for everything that rook calls: trust, redirects, size limits, and what a failure says about delivery.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use reqwest::{Client, RequestBuilder, Response, Version, redirect};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::spec::profile::{Body, Part, Request, Tls};
use rustls::ClientConfig;
use url::Url;

use super::body::innermost_cause;
use super::received::Received;
use super::{proxies, tls};
use crate::lock;

/// A pool of connections with one set of TLS settings.
#[derive(Default)]
pub(crate) struct HttpClient {
    tls: Tls,
    root: PathBuf,
    http1_only: bool,
    /// It follows no redirect.
    stays: bool,
    /// Without TLS, and with: loading the system's certificates takes longer than a small run does.
    pools: [Mutex<Option<Pool>>; 2],
    /// The certificates are read once, however often a pool is replaced.
    tls_config: OnceLock<Result<ClientConfig, String>>,
    /// For the requests that have `tls` settings of their own.
    others: Mutex<HashMap<Arc<Tls>, Arc<HttpClient>>>,
}

/// Open connections. It is shared, so that a request can tell whether the one that it used is still current.
type Pool = Arc<Client>;

impl HttpClient {
    pub(crate) fn new(tls: Tls, root: &Path, http1_only: bool) -> Self {
        Self { tls, root: root.to_owned(), http1_only, ..Self::default() }
    }

    /// For a login, whose cookies often come with a redirect.
    pub(crate) fn without_redirects(self) -> Self {
        Self { stays: true, ..self }
    }

    pub(crate) fn client(&self, url: &Url) -> Result<Client, Failure> {
        self.pool(url).map(Arc::unwrap_or_clone)
    }

    fn pool(&self, url: &Url) -> Result<Pool, Failure> {
        let mut pool = lock(&self.pools[usize::from(is_secure(url))]);
        if let Some(pool) = &*pool {
            return Ok(pool.clone());
        }
        let client = self.build(is_secure(url)).map_err(|why| FailureKind::Setup.because(why))?;
        Ok(pool.insert(Arc::new(client)).clone())
    }

    /// Later requests get new connections. reqwest cannot close just the one, and those in use are left to finish.
    fn retire(&self, url: &Url, used: &Pool) {
        lock(&self.pools[usize::from(is_secure(url))]).take_if(|current| Arc::ptr_eq(current, used));
    }

    /// The client for a request that has `tls` settings of its own.
    fn other_for(&self, request: &Request) -> Option<Arc<Self>> {
        let tls = request.tls.as_ref().filter(|tls| ***tls != self.tls)?;
        let new = || Arc::new(Self { stays: self.stays, ..Self::new(Tls::clone(tls), &self.root, self.http1_only) });
        Some(lock(&self.others).entry(tls.clone()).or_insert_with(new).clone())
    }

    fn build(&self, secure: bool) -> Result<Client, String> {
        // Headers such as x-api-key would follow a redirect to another origin, and a loop would repeat the request.
        let same_origin = redirect::Policy::custom(|step| match step.previous() {
            visited if visited.contains(step.url()) => step.stop(),
            visited if visited.iter().filter(|url| url.path() == step.url().path()).count() > 1 => step.stop(),
            [first, rest @ ..] if first.origin() == step.url().origin() && rest.len() < 5 => step.follow(),
            _ => step.stop(),
        });
        let mut builder = Client::builder()
            .user_agent(concat!("rook/", env!("CARGO_PKG_VERSION")))
            .redirect(if self.stays { redirect::Policy::none() } else { same_origin })
            .retry(reqwest::retry::never())
            .no_proxy();
        for proxy in proxies::from_environment() {
            builder = builder.proxy(proxy);
        }
        if self.http1_only {
            builder = builder.http1_only();
        }
        install_crypto();
        builder = match secure {
            true => builder.tls_backend_preconfigured(
                self.tls_config.get_or_init(|| tls::config(&self.tls, &self.root, self.http1_only)).clone()?,
            ),
            false => builder.tls_certs_only([]),
        };
        builder.build().map_err(|error| format!("cannot set up TLS: {}", innermost_cause(&error)))
    }

    /// The method, URL and headers of `request`, without its body.
    pub(crate) fn head(&self, request: &Request) -> Result<RequestBuilder, Failure> {
        head(&*self.other_for(request).as_deref().unwrap_or(self).pool(&request.url)?, request)
    }

    /// Sends `request`, and gives its response whatever the status.
    pub(crate) async fn receive(&self, request: &Request, limit: usize) -> Result<Received, Failure> {
        let response = self.send_once(request).await?;
        if !self.stays && is_sent_to_its_result(request, &response) {
            let fetch =
                Request { tls: request.tls.clone(), ..Request::get(request.url.clone(), request.credentials()) };
            let fetched = Box::pin(self.send_once(&fetch)).await;
            let fetched = fetched.map_err(|failure| FailureKind::Broken.because(failure.message))?;
            return Ok(Received { redirected_to: Some(fetched.url().clone()), ..Received::of(fetched, limit) });
        }
        Ok(Received {
            redirected_to: (response.url() != &request.url).then(|| response.url().clone()),
            ..Received::of(response, limit)
        })
    }

    async fn send_once(&self, request: &Request) -> Result<Response, Failure> {
        let other = self.other_for(request);
        let owner = other.as_deref().unwrap_or(self);
        let pool = owner.pool(&request.url)?;
        let mut builder = head(&pool, request)?;
        if let Some((body, usual_type)) = request.encoded_body() {
            let is_typed = request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
            if let Some(kind) = usual_type.filter(|_| !is_typed) {
                builder = builder.header("content-type", kind);
            }
            builder = builder.body(body);
        } else if let Body::Multipart(parts) = &request.body {
            builder = builder.multipart(Box::pin(self.multipart(parts)).await?);
        }
        let response = builder.send().await.map_err(|error| failure(error, &request.url))?;
        let status = response.status();
        tracing::debug!(
            method = request.method,
            host = request.url.host_str(),
            port = request.url.port(),
            status = status.as_u16(),
            "HTTP"
        );
        // After an unhandled exception some servers close the connection a little later, without saying so.
        if status.is_server_error() && response.version() == Version::HTTP_11 {
            owner.retire(&request.url, &pool);
        }
        Ok(response)
    }

    pub(crate) async fn fetch(&self, request: Request, limit: usize) -> Result<String, Failure> {
        self.receive(&request, limit).await?.accepted(&request).await?.text().await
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

fn is_secure(url: &Url) -> bool {
    matches!(url.scheme(), "https" | "wss")
}

fn head(client: &Client, request: &Request) -> Result<RequestBuilder, Failure> {
    let not_a_method = |_| FailureKind::Setup.because(format!("`{}` is not an HTTP method", request.method));
    let builder = client.request(request.method.parse().map_err(not_a_method)?, request.url.clone());
    let multipart = matches!(request.body, Body::Multipart(_));
    // A multipart body names its own boundary.
    let headers = request.headers.iter().filter(|(name, _)| !(multipart && name.eq_ignore_ascii_case("content-type")));
    Ok(headers.fold(builder, |builder, (name, value)| builder.header(name, value)))
}

/// Whether a POST is told to GET its own address, which repeats nothing unless the message is in the query.
fn is_sent_to_its_result(request: &Request, response: &Response) -> bool {
    let location = || request.url.join(response.headers().get("location")?.to_str().ok()?).ok();
    matches!(response.status().as_u16(), 301..=303)
        && request.method == "POST"
        && request.url.query().is_none()
        && *response.url() == request.url
        && location().as_ref() == Some(&request.url)
}

/// Chooses the one TLS provider in the build. A second call changes nothing.
pub(crate) fn install_crypto() {
    let _ = tls::provider().install_default();
}

pub(crate) fn failure(error: reqwest::Error, sent_to: &Url) -> Failure {
    let first_hop = error.url().is_none_or(|url| url == sent_to);
    let unbuilt = error.is_builder();
    let unconnected = error.is_connect() && first_hop;
    let why = innermost_cause(&error.without_url());
    let host = &sent_to[url::Position::BeforeHost..url::Position::AfterPort];
    if unconnected && why.contains("certificate") {
        FailureKind::Setup.because(format!(
            "the TLS certificate of {host} is not trusted ({why}); it must name that host, and `invoke.tls.ca_file` must hold it or its private CA"
        ))
    } else if unconnected {
        FailureKind::Connect.because(format!("cannot connect to {host}: {why}"))
    } else if unbuilt && first_hop {
        FailureKind::Setup.because(format!("the request cannot be built: {why}"))
    } else {
        FailureKind::Broken.because(format!("the connection to {host} broke: {why}"))
    }
}
