//! An agent behind hook scripts, called as TestMu's Rook calls them.

use crate::agent::target::OwnAddresses;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::BoxFuture;
use rook_core::Result;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::evidence::{CallReport, Evidence};
use rook_core::observe::reply::{Reply, ReplyKind, Step};
use rook_core::spec::profile::{CommandLine, Hook, HookOutput, Hooks};
use rook_core::template::Bindings;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Exchange, RunLocation, Transport};
use crate::Target;
use crate::http::body;
use crate::sys::process::{self, OrphanPolicy};
use crate::workspace::Agent;
use crate::{Attempt, Deadline, lock, observe};

/// `close` gets this long even in a run that is being cancelled.
const LEAST_TO_CLOSE: Duration = Duration::from_secs(5);

const MODEL_URL: &str = "ROOK_MODEL_URL";

/// Starts a script for each phase.
pub(super) struct HookTransport {
    pub(super) hooks: Hooks,
    pub(super) agent: Agent,
    /// Where the scripts run.
    pub(super) root: PathBuf,
    pub(super) addresses: OwnAddresses,
}

impl HookTransport {
    async fn call(
        &self,
        hook: &Hook,
        run: RunLocation<'_>,
        own: Vec<(&str, String)>,
        stdin: Option<String>,
        deadline: &Deadline,
    ) -> Result<(HookOutput, String), Failure> {
        let workspace = &self.agent.workspace;
        let script = self.agent.hook_path(hook);
        let state = run.store.hook_state();
        make_folder(&state).await?;
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        let node = script.extension().is_some_and(|ending| ending == "mjs" || ending == "js" || ending == "cjs");
        let shared = [
            ("ROOK_HOOK", hook.phase.to_owned()),
            ("ROOK_WORKSPACE", shown(&workspace.root)),
            ("ROOK_PROJECT", self.agent.project.id.clone()),
            ("ROOK_AGENT", self.agent.id.clone()),
            ("ROOK_RUN_ID", run.id.to_owned()),
            ("ROOK_RUN_STATE_DIR", shown(&state)),
        ];
        let model_url = own.iter().find(|(name, _)| *name == MODEL_URL).map(|(_, url)| url.clone()).unwrap_or_default();
        let given = shared.into_iter().chain(own).map(|(name, value)| (name.to_owned(), value));
        let line = CommandLine {
            argv: node.then(|| "node".into()).into_iter().chain([shown(&script), hook.phase.into()]).collect(),
            env: self.addresses.environment(self.hooks.env.iter().cloned().chain(given).collect(), &model_url),
            cwd: None,
            stdin,
        };
        let orphans = if matches!(hook.phase, "prepare" | "open") { OrphanPolicy::Kept } else { OrphanPolicy::Killed };
        let (exit, stdout) = process::output(line, &self.root, deadline, workspace.limits.reply_bytes, orphans).await?;
        exit.ensure(&[0], &[])?;
        let stdout = body::text(stdout)?;
        Ok((HookOutput::parse(&stdout)?, stdout.trim_end().to_owned()))
    }

    /// Calls a hook for one attempt, and logs it. `turn` has the bindings of an `execute`.
    async fn call_for(
        &self,
        hook: &Hook,
        attempt: &Attempt,
        turn: Option<&Bindings>,
        deadline: &Deadline,
    ) -> Result<(HookOutput, String), Failure> {
        let bindings = &attempt.bindings;
        let state = attempt.stored.hook_state();
        make_folder(&state).await?;
        let mut own = vec![
            ("ROOK_SCENARIO_ID", bindings.scenario_id.clone()),
            ("ROOK_SESSION", bindings.session.clone()),
            ("ROOK_STATE_DIR", state.to_string_lossy().into_owned()),
        ];
        own.extend((!bindings.vars.is_empty()).then(|| ("ROOK_VARS", json!(bindings.vars).to_string())));
        own.extend(turn.map(|turn| ("ROOK_TURN", turn.turn.to_string())));
        own.extend(
            lock(&attempt.resources)
                .hooks
                .as_ref()
                .and_then(|log| Some(("ROOK_CONVERSATION", log.conversation.clone()?))),
        );
        own.extend(
            [
                ("ROOK_WORKDIR", bindings.workdir.clone()),
                ("ROOK_MCP_CONFIG", bindings.mcp_config.clone()),
                ("ROOK_TOOLS_URL", bindings.tools_url.clone()),
                (MODEL_URL, bindings.model_url.clone()),
                ("TRACEPARENT", turn.map(|turn| turn.traceparent.clone()).unwrap_or_default()),
            ]
            .into_iter()
            .filter(|(_, path)| !path.is_empty()),
        );
        let label = turn.map_or_else(|| hook.phase.to_owned(), |turn| format!("turn {}", turn.turn));
        let started = Instant::now();
        let run = RunLocation { id: &bindings.run_id, store: &attempt.run };
        let result = self.call(hook, run, own, turn.map(|turn| turn.goal.clone()), deadline).await;

        let mut resources = lock(&attempt.resources);
        let log = resources.hooks.get_or_insert_default();
        let mut phase = json!({"ran": true, "ok": result.is_ok(), "at": crate::sys::clock::timestamp(crate::sys::clock::now_ms()), "durationMs": started.elapsed().as_millis()});
        match &result {
            Ok((output, _)) => {
                let mut data = output.data(hook.phase);
                phase["data"] = data.clone().into();
                data.retain(|key, _| !["conversation", "calls", "usage"].contains(&key.as_str()));
                if !data.is_empty() {
                    log.extras.insert(label, data.into());
                }
                log.conversation = output.conversation().or(log.conversation.take());
                log.garbled = log.garbled.or(output.has_unreadable_calls().then_some(hook.phase));
                if hook.phase == "open" {
                    log.opened = output.clone();
                }
            }
            Err(failure) => phase["error"] = failure.message.clone().into(),
        }
        log.phases.insert(hook.phase.into(), phase);
        log.last_ended = Some(Instant::now());
        result.map_err(|failure| failure.during(&format!("the {} hook", hook.phase)))
    }

    fn hook(&self, step: Step) -> &Hook {
        self.hooks.open.as_ref().filter(|_| step == Step::Open).unwrap_or(&self.hooks.execute)
    }

    async fn call_closing_hook(
        &self,
        hook: &Hook,
        attempt: &Attempt,
        cancel: &CancellationToken,
    ) -> Result<HookOutput, Failure> {
        cancel.run_until_cancelled(tokio::time::sleep(delay(hook, attempt))).await;
        let deadline = match cancel.is_cancelled() {
            true => Deadline::new("it", LEAST_TO_CLOSE, &CancellationToken::new()),
            false if hook.phase == "close" => Deadline::new("it", hook.timeout.max(LEAST_TO_CLOSE), cancel),
            false => Deadline::new("it", hook.timeout, cancel),
        };
        self.call_for(hook, attempt, None, &deadline).await.map(|(output, _)| output)
    }
}

impl Transport for HookTransport {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let hook = self.hook(exchange.step);
            let opening = exchange.step == Step::Open;
            let turn = (!opening).then_some(&exchange.bindings);
            let deadline =
                if opening { exchange.deadline.with_timeout(hook.timeout) } else { exchange.deadline.clone() };
            let (output, raw) = self.call_for(hook, exchange.attempt, turn, &deadline).await?;
            let mut conversation = exchange.conversation.clone();
            conversation.id = output.conversation().map(Value::from).or(conversation.id);
            Ok(Reply {
                conversation,
                kind: if opening {
                    ReplyKind::Opened
                } else {
                    ReplyKind::Answered(output.answer(raw, &exchange.target.profile.response)?)
                },
            })
        })
    }

    fn begin_run<'a>(
        &'a self,
        run: RunLocation<'a>,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let Some(hook) = &self.hooks.prepare else { return Ok(()) };
            let called = self.call(hook, run, Vec::new(), None, &Deadline::new("it", hook.timeout, cancel)).await;
            called.map(drop).map_err(|failure| failure.during("the prepare hook"))
        })
    }

    fn pause_before(&self, attempt: &Attempt, step: Step) -> Duration {
        delay(self.hook(step), attempt)
    }

    fn end_attempt<'a>(
        &'a self,
        target: &'a Target,
        attempt: &'a Attempt,
        evidence: &'a mut Evidence,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if lock(&attempt.resources).hooks.is_none() {
                // What these report is evidence, and it went with the process that ran them or was to.
                let reporting = [&self.hooks.collect, &self.hooks.close, &self.hooks.open];
                if let Some(Hook { phase, .. }) = reporting.into_iter().flatten().next() {
                    let why =
                        format!("rook was stopped before it kept the {phase} hook's output; --resend runs it again");
                    evidence.fail(FailureKind::Interrupted.because(why));
                }
                return;
            }
            let mut closed = HookOutput::default();
            let mut collected = HookOutput::default();
            let mut close_failed = false;
            if let Some(close) = &self.hooks.close {
                match self.call_closing_hook(close, attempt, cancel).await {
                    Ok(output) => closed = output,
                    Err(failure) => {
                        close_failed = true;
                        evidence.notes.push(failure.message);
                    }
                }
            }
            if let Some(collect) = self.hooks.collect.as_ref().filter(|_| evidence.error.is_none()) {
                match self.call_closing_hook(collect, attempt, cancel).await {
                    Ok(output) => collected = output,
                    Err(failure) => evidence.fail(failure),
                }
            }
            if let Some(log) = &mut lock(&attempt.resources).hooks {
                self.hooks.add_reports([&log.opened, &closed, &collected], &target.profile.response, evidence);
                if close_failed && collected.calls().is_none() && evidence.calls.is_some() {
                    evidence.calls_gap = Some("the close hook failed, and it may have had calls to report".into());
                }
                if let Some(phase) = log.garbled {
                    let gap = format!("the {phase} hook's `calls` is not a list of items that each have a `name`");
                    evidence.update_calls(|report| CallReport::partial(report.calls));
                    evidence.notes.push(gap.clone());
                    evidence.calls_gap = Some(gap);
                }
                evidence.collected =
                    Some(std::mem::take(&mut log.extras)).filter(|extras| !extras.is_empty()).map(Value::from);
            }
            tokio::task::block_in_place(|| {
                observe::artifacts::store_hook_state(
                    &attempt.stored.hook_state(),
                    attempt,
                    evidence,
                    &self.agent.workspace.limits,
                )
            });
        })
    }
}

fn delay(hook: &Hook, attempt: &Attempt) -> Duration {
    let ended = lock(&attempt.resources).hooks.as_ref().and_then(|log| log.last_ended);
    ended.map_or(Duration::ZERO, |ended| hook.delay.saturating_sub(ended.elapsed()))
}

async fn make_folder(path: &Path) -> Result<(), Failure> {
    tokio::fs::create_dir_all(path)
        .await
        .map_err(|error| FailureKind::Setup.because(format!("cannot make {}: {error}", path.display())))
}
