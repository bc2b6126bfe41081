//! The ways to put one prompt to a model: a service over HTTP, or a command.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use rook_core::grade::judge::{Completion, Prompt};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::spec::profile::CommandLine;

use super::providers::Service;
use super::replies;
use super::requests::RequestOptions;
use crate::Deadline;
use crate::http::body;
use crate::http::client::HttpClient;
use crate::sys::process::{self, OrphanPolicy};

/// Makes one try at a prompt. Retries and the count of tokens are the model's.
pub trait Backend: Send + Sync {
    fn ask<'a>(&'a self, prompt: &'a Prompt, deadline: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>>;
}

/// A program that takes the prompt on stdin, and answers on stdout.
pub(super) struct CommandBackend {
    pub(super) argv: Vec<String>,
    pub(super) root: PathBuf,
    pub(super) max_bytes: usize,
}

/// A provider's API.
pub(super) struct ServiceBackend {
    service: Service,
    http: HttpClient,
    /// The server has rejected structured output, so it is not asked for again.
    plain: AtomicBool,
    /// The model has run out of room once, so it is given more from the start.
    roomy: AtomicBool,
    max_bytes: usize,
}

impl Backend for CommandBackend {
    fn ask<'a>(&'a self, prompt: &'a Prompt, deadline: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(async move {
            if !prompt.images.is_empty() {
                return Err(FailureKind::Unreadable.because("a `command:` model takes only text"));
            }
            let stdin = Some(format!("{}\n{}", prompt.system, prompt.user));
            let line = CommandLine { argv: self.argv.clone(), stdin, ..CommandLine::default() };
            let (exit, stdout) =
                process::output(line, &self.root, deadline, self.max_bytes, OrphanPolicy::Killed).await?;
            exit.ensure(&[0], &[])?;
            Ok(Completion { text: body::text(stdout)?, ..Completion::default() })
        })
    }
}

impl ServiceBackend {
    pub(super) fn new(service: Service, max_bytes: usize) -> Self {
        Self {
            service,
            http: HttpClient::default(),
            plain: AtomicBool::new(false),
            roomy: AtomicBool::new(false),
            max_bytes,
        }
    }

    async fn post(&self, prompt: &Prompt, options: RequestOptions, deadline: &Deadline) -> Result<Completion, Failure> {
        self.service
            .api
            .read(&deadline.run(self.http.fetch(self.service.request(prompt, options), self.max_bytes)).await?)
    }

    /// A server that does not say is tried with the images.
    async fn is_known_to_lack_vision(&self, deadline: &Deadline) -> bool {
        let Some(request) = self.service.capabilities_request() else { return false };
        let body = deadline.run(self.http.fetch(request, self.max_bytes)).await.unwrap_or_default();
        let shown = rook_core::json::parse(&body).unwrap_or_default();
        shown["capabilities"].as_array().is_some_and(|capabilities| capabilities.iter().all(|own| own != "vision"))
    }

    async fn post_and_adapt(&self, prompt: &Prompt, deadline: &Deadline) -> Result<Completion, Failure> {
        let mut options =
            RequestOptions { plain: self.plain.load(Ordering::Relaxed), roomy: self.roomy.load(Ordering::Relaxed) };
        let reply = match self.post(prompt, options, deadline).await {
            Err(failure) if !options.plain && replies::rejects_an_option(&failure) => {
                tracing::debug!(%failure, "asking the model again without structured output");
                options.plain = true;
                let reply = self.post(prompt, options, deadline).await?;
                self.plain.store(true, Ordering::Relaxed);
                reply
            }
            reply => reply?,
        };
        if options.roomy || !self.service.api.ran_out_of_room(&reply) {
            return Ok(reply);
        }
        match self.post(prompt, RequestOptions { roomy: true, ..options }, deadline).await {
            Ok(longer) => {
                self.roomy.store(true, Ordering::Relaxed);
                Ok(Completion { tokens: longer.tokens + reply.tokens, ..longer })
            }
            Err(failure) if replies::rejects_an_option(&failure) => Ok(reply),
            Err(failure) => Err(failure),
        }
    }
}

impl Backend for ServiceBackend {
    fn ask<'a>(&'a self, prompt: &'a Prompt, deadline: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(async move {
            let has_images = !prompt.images.is_empty();
            if has_images && self.is_known_to_lack_vision(deadline).await {
                return Err(FailureKind::Unreadable.because(format!("{} has no vision", self.service.model)));
            }
            self.post_and_adapt(prompt, deadline).await.map_err(|failure| match failure {
                _ if replies::is_about_the_account(&failure) => Failure { kind: FailureKind::Quota, ..failure },
                _ if has_images && replies::rejects_images(&failure) => {
                    Failure { kind: FailureKind::Unreadable, ..failure }
                }
                _ => failure,
            })
        })
    }
}
