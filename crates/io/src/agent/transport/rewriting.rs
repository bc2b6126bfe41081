//! The functions that stand round an exchange: a scenario's `compose`, a profile's reader, and a `transform`.

use crate::sys::mutex::lock;
use std::path::Path;
use std::time::Duration;

use rook_core::json;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::evidence::{Answer, CallReport, Coverage, Usage};
use rook_core::observe::returned::Returned;
use rook_core::spec::script::{Script, ScriptFile};
use rook_core::template::Binding;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Exchange;
use crate::scripts::Invocation;

/// Puts the message that the scenario's `compose` makes in the place of its goal, with `links` after it, and returns it.
pub(super) async fn compose(exchange: &mut Exchange<'_>, script: &Script, links: &str) -> Result<String, Failure> {
    let attempt = exchange.attempt;
    let context = json!({"vars": exchange.bindings.vars, "options": options(attempt.scenario.file.compose.as_ref())});
    let called = call(exchange, script, &scenario_folder(exchange), &exchange.bindings.goal, &context).await;
    let mut composed =
        called.and_then(Returned::message).map_err(|failure| blame(script, FailureKind::Setup, failure))?;
    let profile = &exchange.target.profile;
    exchange.bindings.goal = format!("{}{links}", composed.text);
    if let Some((_, last)) = composed.messages.iter_mut().flatten().last() {
        last.push_str(links);
    }
    if profile.uses(Binding::Messages) {
        let chat = composed.messages.iter().flatten().map(|(role, content)| (role.as_str(), content.as_str()));
        exchange.bindings.messages = match composed.messages {
            Some(_) => profile.history.render(&chat.collect::<Vec<_>>(), &exchange.bindings),
            None => profile.history.messages(&[], &exchange.bindings),
        };
    }
    exchange.deadline = exchange.deadline.restarted();
    Ok(composed.text)
}

/// Applies the profile's reader, and then the scenario's transforms.
pub(super) async fn rewrite(exchange: &Exchange<'_>, answer: &mut Answer) -> Result<(), Failure> {
    let rewritten = apply(exchange, answer).await;
    // The agent has answered, so what it said is still searched.
    rewritten
        .map_err(|failure| Failure { also_said: answer.also_said.clone(), ..failure }.with_partial(answer.text.clone()))
}

async fn apply(exchange: &Exchange<'_>, answer: &mut Answer) -> Result<(), Failure> {
    let response = json::parse(&answer.raw).map(json::long_numbers_as_strings).ok();
    let mut context = json!({"vars": exchange.bindings.vars, "message": exchange.bindings.goal});
    if let Some(script) = &exchange.target.profile.response.reader {
        let mut context = context.clone();
        context["json"] = json!(response);
        let called = call(exchange, script, exchange.target.root(), &answer.raw, &context).await;
        let read = called.and_then(|returned| returned.answer(&exchange.target.profile.response));
        take_over(answer, read.map_err(|failure| blame(script, FailureKind::Unreadable, failure))?);
    }
    context["response"] = response.unwrap_or_else(|| answer.raw.as_str().into());
    let scenario = &exchange.attempt.scenario;
    for (script, written) in scenario.transforms.iter().zip(&scenario.file.transform) {
        context["value"] = answer.value();
        context["options"] = options(Some(written));
        let called = call(exchange, script, &scenario_folder(exchange), &answer.text, &context).await;
        let replaced = called.and_then(|returned| returned.replace(answer));
        replaced.map_err(|failure| blame(script, FailureKind::Unreadable, failure))?;
    }
    Ok(())
}

/// The reader's text replaces the whole response. Its calls and usage add to those that paths found.
fn take_over(answer: &mut Answer, read: Answer) {
    let calls = CallReport::listed(answer.calls.take()).merged_with(CallReport::listed(read.calls));
    answer.calls_unordered |= calls.is_unordered;
    answer.calls = (calls.coverage != Coverage::Unobserved).then_some(calls.calls);
    answer.calls_gap = answer.calls_gap.take().or(read.calls_gap);
    answer.usage = Usage::larger(answer.usage, read.usage);
    answer.also_said.extend(read.also_said);
    answer.unread.extend(read.unread);
    answer.text = read.text;
    answer.structured = read.structured;
}

/// None of its time is the agent's.
async fn call(
    exchange: &Exchange<'_>,
    script: &Script,
    folder: &Path,
    text: &str,
    context: &Value,
) -> Result<Returned, Failure> {
    let limit = Duration::try_from_secs_f64(exchange.target.limits().script_seconds).unwrap_or_default();
    let deadline = &exchange.deadline.with_timeout(limit).labelled("it");
    let started = Instant::now();
    let invocation = Invocation { script, folder, text, context, unknown: Vec::new(), deadline };
    let called = exchange.target.rewriters.call(invocation, &mut None).await;
    exchange.attempt.add_idle_time(started.elapsed());
    lock(&exchange.attempt.resources).printed += &called.printed;
    called.result
}

/// A script's timeout must not pass for the agent's, after which the turn may be sent again.
fn blame(script: &Script, kind: FailureKind, failure: Failure) -> Failure {
    let kind = if failure.kind == FailureKind::Cancelled { failure.kind } else { kind };
    Failure { kind, ..failure }.during(&script.to_string())
}

fn options(written: Option<&ScriptFile>) -> Value {
    written.and_then(|written| written.options.clone()).unwrap_or_else(|| json!({}))
}

fn scenario_folder(exchange: &Exchange<'_>) -> std::path::PathBuf {
    exchange.target.agent.workspace.root.join(&exchange.attempt.scenario.file.expanded.folder)
}
