//! The ways to put one prompt to a model: a service over HTTP, or a command.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use rook_core::failure::Failure;
use rook_core::judge::{Completion, Prompt};
use rook_core::profile::CommandLine;

use super::providers::{self, Service};
use crate::Deadline;
use crate::net::{self, HttpClient};
use crate::process::{self, OrphanPolicy};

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
    max_bytes: usize,
}

impl Backend for CommandBackend {
    fn ask<'a>(&'a self, prompt: &'a Prompt, deadline: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(async move {
            let stdin = Some(format!("{}\n{}", prompt.system, prompt.user));
            let line = CommandLine { argv: self.argv.clone(), stdin, ..CommandLine::default() };
            let (exit, stdout) =
                process::output(line, &self.root, deadline, self.max_bytes, OrphanPolicy::Killed).await?;
            exit.ensure(&[0], &[])?;
            Ok(Completion { text: net::text(stdout)?, ..Completion::default() })
        })
    }
}

impl ServiceBackend {
    pub(super) fn new(service: Service, max_bytes: usize) -> Self {
        Self { service, http: HttpClient::default(), plain: AtomicBool::new(false), max_bytes }
    }

    async fn post(&self, prompt: &Prompt, plain: bool, deadline: &Deadline) -> Result<String, Failure> {
        deadline.run(self.http.fetch(self.service.request(prompt, plain), self.max_bytes)).await
    }
}

impl Backend for ServiceBackend {
    fn ask<'a>(&'a self, prompt: &'a Prompt, deadline: &'a Deadline) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(async move {
            let was_plain = self.plain.load(Ordering::Relaxed);
            let body = match self.post(prompt, was_plain, deadline).await {
                Err(failure) if !was_plain && providers::rejects_an_option(&failure) => {
                    tracing::debug!(%failure, "asking the model again without structured output");
                    let body = self.post(prompt, true, deadline).await?;
                    self.plain.store(true, Ordering::Relaxed);
                    body
                }
                body => body?,
            };
            self.service.read(&body)
        })
    }
}
