//! The flags that name models, and a model as the commands outside the engine consult it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rook_core::grade::judge::{Completion, Prompt};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::run::report::credits;
use rook_core::secret::Masker;
use rook_core::{Context, Problem, Result};
use rook_io::lock;
use rook_io::model::{Model, ModelOptions, TokenMeter};
use rook_io::store::run::{self, Transcript};
use rook_io::sys::os::Signals;
use rook_io::workspace::Workspace;
use rook_io::workspace::settings::LeastConfidence;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::permissions::PermissionFlags;
use super::secrets::Secrets;
use crate::app::App;
use crate::flags;

#[derive(clap::Args, Clone, Default)]
pub(crate) struct ModelFlags {
    /// The model: openai:NAME, anthropic:NAME, gemini:NAME, bedrock:NAME, azure:DEPLOYMENT, ollama:NAME or command:LINE [env: ROOK_MODEL]
    #[arg(long, value_name = "SPEC")]
    pub model: Option<String>,
    /// Halt once rook's own model calls have used this many thousand tokens
    #[arg(long, value_name = "CREDITS", value_parser = flags::positive)]
    pub budget: Option<f64>,
    /// How long one model call may take [default: 120]
    #[arg(long, visible_alias = "judge-timeout", value_name = "SECONDS", value_parser = flags::seconds)]
    model_timeout: Option<Duration>,
}

#[derive(clap::Args, Clone, Default)]
pub(crate) struct JudgeFlags {
    /// The model that grades `llm_judge` criteria, if it is not --model; repeat it for a panel [env: ROOK_JUDGE]
    #[arg(long, value_name = "SPEC")]
    pub judge: Vec<String>,
    /// Ask each judge this many times: Pass needs every vote, and Fail a majority [default: 1]
    #[arg(long, value_name = "N", value_parser = flags::votes)]
    judge_votes: Option<usize>,
    /// A Pass that the judge is not sure of stands with `low`, and never with `high` [default: it gets a second look]
    #[arg(long, value_name = "LEVEL", value_parser = flags::confidence)]
    judge_confidence: Option<LeastConfidence>,
    /// How many judge calls are in flight at once
    #[arg(long, value_name = "N", default_value = "8", value_parser = flags::concurrency)]
    pub judge_concurrency: usize,
    #[command(flatten)]
    pub general: ModelFlags,
}

impl ModelFlags {
    pub(crate) fn options(&self, workspace: &Workspace) -> ModelOptions {
        let budget = self.budget.into_iter().chain(workspace.credits_left()).reduce(f64::min);
        ModelOptions {
            model: self.model.clone(),
            timeout: self.model_timeout,
            meter: Arc::new(TokenMeter::new(budget)),
            ..ModelOptions::default()
        }
    }
}

impl JudgeFlags {
    pub(crate) fn options(&self, workspace: &Workspace) -> ModelOptions {
        ModelOptions {
            judges: self.judge.clone(),
            votes: self.judge_votes,
            confidence: self.judge_confidence,
            ..self.general.options(workspace)
        }
    }
}

/// The judge stands in where there is no general model. `what` needs it.
pub(crate) fn general_or_judge(options: &ModelOptions, workspace: &Workspace, what: &str) -> Result<Model> {
    match options.general(workspace)? {
        Some(model) => Ok(model),
        None => options.judge(workspace)?.ok_or_else(|| no_model(what)),
    }
}

pub(crate) fn no_model(what: &str) -> Problem {
    Problem::new(format!("{what} needs a model, and none is set")).remedy(
        "Pass --model or set ROOK_MODEL, to a model such as openai:NAME, anthropic:NAME, ollama:NAME or command:LINE.",
    )
}

/// A model, with the masking, transcript, count of tokens and signal handling that every call to it needs.
pub(crate) struct ModelSession<'a> {
    pub model: Model,
    pub masker: Arc<Masker>,
    pub cancel: CancellationToken,
    app: &'a App,
    workspace: Workspace,
    transcript: Mutex<Option<Transcript>>,
    signal: Arc<Mutex<Option<u8>>>,
    tokens_before: u64,
    _listening: AbortOnDropHandle<()>,
}

impl<'a> ModelSession<'a> {
    pub(crate) fn new(
        app: &'a App,
        workspace: &Workspace,
        model: Model,
        permissions: &PermissionFlags,
        phase: &str,
    ) -> Result<Self> {
        permissions.require(app, workspace, &model.action.iter().cloned().collect(), phase)?;
        let mut signals = Signals::listen().context(|| "cannot listen for signals")?;
        let cancel = CancellationToken::new();
        let signal = Arc::new(Mutex::new(None));
        let cancelling = cancel.clone();
        let noted = signal.clone();
        let listening = tokio::spawn(async move {
            let (_, status) = signals.next().await;
            *lock(&noted) = Some(status);
            cancelling.cancel();
        });
        Ok(Self {
            masker: Secrets::of_workspace(workspace).install(app, workspace),
            transcript: Mutex::new(Transcript::start(&workspace.home).ok()),
            workspace: workspace.clone(),
            tokens_before: model.meter().tokens(),
            _listening: AbortOnDropHandle::new(listening),
            model,
            cancel,
            app,
            signal,
        })
    }

    /// Asks, and asks once more if `read` cannot use the answer.
    pub(crate) async fn ask<T>(
        &self,
        role: &str,
        prompt: Prompt,
        read: impl Fn(&Completion) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let prompt = Prompt { user: self.masker.text(&prompt.user).into_owned(), ..prompt };
        match read(&self.complete(role, &prompt).await?) {
            Ok(answer) => Ok(answer),
            Err(fault) => read(&self.complete(role, &prompt.again(&fault)).await?)
                .map_err(|fault| FailureKind::Unreadable.because(fault)),
        }
    }

    async fn complete(&self, role: &str, prompt: &Prompt) -> Result<Completion, Failure> {
        self.app.ui.event(|| format!("asking {} as {role}", self.model.spec));
        let mut reply = self.model.complete(prompt, &self.cancel).await;
        for reply in reply.iter_mut() {
            reply.text = self.masker.text(&reply.text).into_owned();
        }
        let call = json!({"prompt": prompt, "reply": reply.as_ref().ok(), "error": reply.as_ref().err().map(|failure| &failure.message)});
        self.log_calls(role, &[call]);
        reply
    }

    pub(crate) fn log_calls(&self, role: &str, calls: &[serde_json::Value]) {
        let line =
            run::MaskedLine::model_call(&self.masker, &json!({"role": role, "model": self.model.spec, "calls": calls}));
        let _ = lock(&self.transcript).as_mut().map(|transcript| transcript.append(&[line]));
    }

    pub(crate) fn tokens(&self) -> u64 {
        self.model.meter().tokens() - self.tokens_before
    }

    pub(crate) fn credits(&self) -> f64 {
        credits(self.tokens())
    }

    /// The exit status that a signal calls for, or 0.
    pub(crate) fn status(&self) -> u8 {
        lock(&self.signal).unwrap_or(0)
    }
}

/// Whether further calls are in vain: a signal came, or the budget or quota is spent.
pub(crate) fn stops_further_calls(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Cancelled | FailureKind::Quota)
}

impl Drop for ModelSession<'_> {
    fn drop(&mut self) {
        self.workspace.spend(self.tokens());
        self.workspace.home.prune_sessions(&self.workspace.limits);
    }
}
