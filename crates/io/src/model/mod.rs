//! One interface to every model that rook calls, with its own retries, timeout and count of tokens.

mod providers;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use rook_core::failure::{Failure, FailureKind, back_off};
use rook_core::judge::{Completion, Prompt};
use rook_core::permission::Action;
use rook_core::profile::CommandLine;
use rook_core::{Problem, Result};
use tokio_util::sync::CancellationToken;

use crate::Deadline;
use crate::net::{self, HttpClient};
use crate::process::{self, Leftovers};
use crate::workspace::Workspace;
use providers::Service;

const MOST_TRIES: u32 = 4;

pub struct Model {
    pub spec: String,
    backend: Backend,
    /// Set for a `command:` model that the workspace named, which needs a grant.
    pub action: Option<Action>,
    timeout: Duration,
    root: PathBuf,
    limit: usize,
    meter: Arc<TokenMeter>,
}

enum Backend {
    Service { service: Service, net: Box<HttpClient>, plain: AtomicBool },
    Command(Vec<String>),
}

/// The tokens that all of a command's model calls have used, against `--budget`.
#[derive(Debug, Default)]
pub struct TokenMeter {
    tokens: AtomicU64,
    budget: Option<f64>,
}

/// The flags that name models.
#[derive(Debug, Clone, Default)]
pub struct ModelOptions {
    pub judge: Option<String>,
    pub model: Option<String>,
    pub timeout: Option<Duration>,
    pub meter: Arc<TokenMeter>,
}

impl TokenMeter {
    pub fn new(budget: Option<f64>) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn tokens(&self) -> u64 {
        self.tokens.load(Ordering::Relaxed)
    }

    pub fn add(&self, tokens: u64) {
        self.tokens.fetch_add(tokens, Ordering::Relaxed);
    }

    /// Why no further call may be made, if none may.
    fn exhausted(&self) -> Option<String> {
        self.budget
            .filter(|budget| rook_core::report::credits(self.tokens()) >= *budget)
            .map(|budget| format!("the budget of {budget} credits was reached"))
    }
}

impl ModelOptions {
    pub fn judge(&self, workspace: &Workspace) -> Result<Option<Model>> {
        let named = self.choose(workspace, (&self.judge, "--judge"), "ROOK_JUDGE", |models| &models.judge)?;
        named.map_or_else(|| self.general(workspace), |model| Ok(Some(model)))
    }

    /// A model that a run's folder names, which is trusted no more than a workspace is.
    pub fn recorded(&self, spec: &str, workspace: &Workspace) -> Result<Model> {
        Model::new(spec.to_owned(), true, workspace, self)
    }

    /// The model for every role but the judge's.
    pub fn general(&self, workspace: &Workspace) -> Result<Option<Model>> {
        self.choose(workspace, (&self.model, "--model"), "ROOK_MODEL", |models| &models.default)
    }

    fn choose(
        &self,
        workspace: &Workspace,
        (flag, flag_name): (&Option<String>, &str),
        variable: &str,
        setting: fn(&crate::workspace::settings::Models) -> &Option<String>,
    ) -> Result<Option<Model>> {
        let sources = [
            (flag.clone(), false),
            (workspace.variables.get(variable), false),
            (setting(&workspace.settings.models).clone(), true),
            (setting(&workspace.home.settings.models).clone(), false),
        ];
        let chosen = sources.into_iter().find_map(|(spec, from_workspace)| Some((spec?, from_workspace)));
        let model = chosen.map(|(spec, from_workspace)| Model::new(spec, from_workspace, workspace, self)).transpose();
        model.map_err(|problem| if flag.is_some() { problem.at(flag_name) } else { problem })
    }
}

impl Model {
    fn new(spec: String, from_workspace: bool, workspace: &Workspace, options: &ModelOptions) -> Result<Self> {
        let unknown = || {
            Problem::new(format!("`{spec}` is not a model"))
                .remedy("Write openai:MODEL, anthropic:MODEL, ollama:MODEL or command:LINE.")
        };
        let (provider, name) = spec.split_once(':').filter(|(_, name)| !name.trim().is_empty()).ok_or_else(unknown)?;
        let backend = match provider {
            "command" => Backend::Command(shlex::split(name).ok_or_else(unknown)?),
            _ => Backend::Service {
                service: Service::new(provider, name, &workspace.variables).ok_or_else(unknown)??,
                net: Box::default(),
                plain: AtomicBool::new(false),
            },
        };
        Ok(Self {
            action: if let (Backend::Command(argv), true) = (&backend, from_workspace) {
                Some(Action::bash(argv))
            } else {
                None
            },
            timeout: options
                .timeout
                .map_or_else(|| rook_core::profile::seconds(workspace.limits.judge_timeout_seconds), Ok)?,
            root: workspace.root.clone(),
            limit: workspace.limits.reply_bytes,
            meter: options.meter.clone(),
            backend,
            spec,
        })
    }

    pub fn meter(&self) -> &TokenMeter {
        &self.meter
    }

    /// `prompt` must already be masked. A call changes nothing, so any passing fault is tried again.
    pub async fn complete(&self, prompt: &Prompt, cancel: &CancellationToken) -> Result<Completion, Failure> {
        if let Some(why) = self.meter.exhausted() {
            return Err(FailureKind::Quota.because(why));
        }
        let mut tries = 1;
        let mut reply = loop {
            match self.try_once(prompt, &Deadline::new("the model", self.timeout, cancel)).await {
                Err(failure)
                    if failure.kind.is_transient() && failure.kind != FailureKind::Timeout && tries < MOST_TRIES =>
                {
                    let pause = tokio::time::sleep(failure.retry_after.unwrap_or_else(|| back_off(tries)));
                    cancel
                        .run_until_cancelled(pause)
                        .await
                        .ok_or_else(|| FailureKind::Cancelled.because("the run was halted"))?;
                    tries += 1;
                }
                Err(failure) if failure.kind == FailureKind::Timeout => {
                    return Err(Failure {
                        message: format!("{}; --model-timeout gives it longer", failure.message),
                        ..failure
                    });
                }
                reply => break reply?,
            }
        };
        if reply.tokens == 0 {
            // Where the model reports no usage, four bytes count as a token, so that a budget still holds.
            reply.tokens = (prompt.system.len() + prompt.user.len() + reply.text.len()).div_ceil(4) as u64;
        }
        self.meter.add(reply.tokens);
        Ok(reply)
    }

    async fn try_once(&self, prompt: &Prompt, deadline: &Deadline) -> Result<Completion, Failure> {
        match &self.backend {
            Backend::Command(argv) => {
                let line = CommandLine {
                    argv: argv.clone(),
                    stdin: Some(format!("{}\n{}", prompt.system, prompt.user)),
                    ..CommandLine::default()
                };
                let (exit, stdout) = process::output(line, &self.root, deadline, self.limit, Leftovers::Killed).await?;
                exit.ensure(&[0], &[])?;
                Ok(Completion { text: net::text(stdout)?, ..Completion::default() })
            }
            Backend::Service { service, net, plain } => {
                let ask = |plain: bool| deadline.run(net.fetch(service.request(prompt, plain), self.limit));
                let was_plain = plain.load(Ordering::Relaxed);
                let body = match ask(was_plain).await {
                    Err(failure) if !was_plain && providers::rejects_an_option(&failure) => {
                        ask(true).await.inspect(|_| plain.store(true, Ordering::Relaxed))
                    }
                    body => body,
                };
                service.read(&body?)
            }
        }
    }
}
