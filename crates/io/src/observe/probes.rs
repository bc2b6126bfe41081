//! Reads the target's state, and runs `command` checks, while the attempt still holds its slot.

use std::time::Duration;

use rook_core::grade::check::Probe;
use rook_core::observe::evidence::failure::{Failure, FailureKind, back_off};
use rook_core::observe::evidence::{Evidence, ProbeResult};
use rook_core::run::record::wire::Purpose;
use rook_core::spec::profile::{CommandLine, Request};
use rook_core::spec::scenario::Scenario;
use rook_core::template::Bindings;
use rook_core::{json, text};
use tokio_util::sync::CancellationToken;

use crate::agent::requests::AgentHttp;
use crate::sys::files;
use crate::sys::process::{self, OrphanPolicy};
use crate::workspace::Workspace;
use crate::{Attempt, Deadline, Target};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// Makes every probe that the scenario's checks ask for. In a `resumed` attempt, shared state has moved on. It fails
/// only where a probe could not sign in, which says nothing of the agent.
pub async fn probe_target(
    target: &Target,
    attempt: &Attempt,
    evidence: &mut Evidence,
    resumed: bool,
    cancel: &CancellationToken,
) -> Result<(), Failure> {
    let bindings = final_bindings(attempt, evidence);
    for (key, probe) in attempt.scenario.probes() {
        let deadline = Deadline::new("it", attempt.scenario.timeout.unwrap_or(target.profile.timeout), cancel);
        let read = match probe {
            Probe::Command(_) | Probe::Script { .. } if resumed && target.profile.replaces_state() => {
                Err(state_is_gone())
            }
            Probe::Files(_) | Probe::Command(_) | Probe::Script { .. } => continue,
            _ if evidence.probes.contains_key(key) => continue,
            Probe::Http { shared, .. } | Probe::Mcp { shared, .. }
                if resumed && (*shared || target.profile.replaces_state()) =>
            {
                Err(state_is_gone())
            }
            Probe::Http { request, .. } => {
                deadline
                    .run(async {
                        read(AgentHttp { target, attempt }, request.render(&bindings, target.profile.main_request())?)
                            .await
                    })
                    .await
            }
            Probe::Mcp { call, .. } => deadline
                .run(target.mcp.call(call, &bindings))
                .await
                .inspect(|_| evidence.mcp_servers.push(call.server.clone())),
        };
        let is_error = |body: &serde_json::Value| {
            [body, &body["structuredContent"]].iter().any(|body| target.profile.response.is_error(body))
        };
        let result = match read {
            Ok(body) if is_error(&body) => ProbeResult::Failed {
                why: format!(
                    "its response meets the profile's `error_when`: {}",
                    text::clip(&json::as_text(&body), 300)
                ),
            },
            Ok(body) => ProbeResult::Read { body: json::long_numbers_as_strings(body) },
            Err(failure) if failure.kind == FailureKind::SignIn => return Err(failure),
            Err(failure) => failed(failure),
        };
        evidence.probes.insert(key.to_owned(), result);
    }
    command_checks(&target.agent.workspace, &attempt.scenario, &bindings, evidence, cancel).await;
    Ok(())
}

async fn read(http: AgentHttp<'_>, request: Request) -> Result<serde_json::Value, Failure> {
    let target = http.target;
    let mut tries = 1;
    loop {
        match async { http.send(Purpose::Probe, &request, target.limits().reply_bytes).await?.text().await }.await {
            Err(failure)
                if failure.kind.never_arrived()
                    && failure.kind.is_transient()
                    && tries < target.profile.retry.max_attempts =>
            {
                tokio::time::sleep(failure.retry_after.unwrap_or_else(|| back_off(tries))).await;
                tries += 1;
            }
            body => return body.map(|body| json::parse(&body).unwrap_or_else(|_| body.into())),
        }
    }
}

/// Runs the `command` checks that `evidence` has no result for. Each gets `response.json` on stdin.
pub async fn command_checks(
    workspace: &Workspace,
    scenario: &Scenario,
    bindings: &Bindings,
    evidence: &mut Evidence,
    cancel: &CancellationToken,
) {
    for (key, probe) in scenario.probes() {
        let Probe::Command(command) = probe else { continue };
        if evidence.probes.contains_key(key) {
            continue;
        }
        let line = CommandLine { stdin: Some(files::pretty(evidence)), ..command.render(bindings) };
        let deadline = Deadline::new("it", scenario.timeout.unwrap_or(COMMAND_TIMEOUT), cancel);
        let folder = workspace.root.join(&scenario.file.expanded.folder);
        let ran = process::output(line, &folder, &deadline, workspace.limits.reply_bytes, OrphanPolicy::Killed).await;
        let probed = ran.map_or_else(failed, |(exit, stdout)| match exit.code {
            Some(code) => ProbeResult::Exited {
                code,
                quiet: exit.stderr.trim().is_empty(),
                output: text::tail(format!("{}{}", String::from_utf8_lossy(&stdout), exit.stderr).trim(), 600),
            },
            None => ProbeResult::Failed { why: "a signal ended it".into() },
        });
        evidence.probes.insert(key.to_owned(), probed);
    }
}

fn state_is_gone() -> Failure {
    FailureKind::Interrupted.because("rook was stopped before it read the state, which may have changed since")
}

fn failed(failure: Failure) -> ProbeResult {
    ProbeResult::Failed { why: failure.message }
}

/// The attempt's bindings, with what its conversation came to know.
pub(super) fn final_bindings(attempt: &Attempt, evidence: &Evidence) -> Bindings {
    let bindings = Bindings {
        conversation: evidence.conversation.clone().unwrap_or_else(|| evidence.execution.clone()),
        handle: evidence.handle.clone().unwrap_or_default(),
        turn: evidence.turns,
        ..attempt.bindings.clone()
    };
    match attempt.scenario.with_captures(evidence) {
        Some(Scenario { file, .. }) => Bindings { goal: file.goal, vars: file.vars.into(), ..bindings },
        None => bindings,
    }
}
