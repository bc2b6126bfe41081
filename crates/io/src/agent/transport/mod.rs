//! The ways to reach an agent. To add one: a type that implements [`Transport`], and an arm in [`for_target`].

mod answer_file;
mod attachments;
mod command;
mod exchange;
mod function;
mod hooks;
mod http;
mod mcp;
mod rewriting;
mod stream;
mod websocket;

use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::reply::{ConversationContext, Framing, Reply, ReplyKind, ResponseReader, Step};
use rook_core::spec::profile::{Hooks, Invocation, Profile};

pub(crate) use attachments::upload as upload_attachments;
pub use exchange::{Exchange, RunLocation, Transport};

use crate::{Target, lock};
use answer_file::AnswerFile;
use rook_core::observe::evidence::Unread;

/// The transport that a target's profile calls for.
pub fn for_target(target: &Target) -> Box<dyn Transport> {
    let profile = &target.profile;
    match &profile.invocation {
        Invocation::Http(steps) if profile.response.framing == Framing::Websocket => {
            Box::new(websocket::WebSocketTransport::new(http::Http(steps.clone())))
        }
        Invocation::Http(steps) => Box::new(http::Http(steps.clone())),
        Invocation::Command(steps) => Box::new(command::Command(steps.clone())),
        Invocation::Mcp(call) => Box::new(mcp::McpTransport(call.clone())),
        Invocation::Function(own) => Box::new(function::Function(own.clone())),
        Invocation::Hooks(hooks) => Box::new(hooks::HookTransport {
            hooks: Hooks::clone(hooks),
            agent: target.agent.clone(),
            root: target.root().to_owned(),
            addresses: target.addresses(),
        }),
    }
}

/// Reads a response that was recorded whole, as `profile` would read it from the wire.
pub async fn replay(profile: &Profile, response: &str) -> Result<Reply, Failure> {
    let mut reader = ResponseReader::new(
        &profile.response,
        if profile.polling.is_some() { Step::Fetch } else { Step::Invoke },
        ConversationContext::default(),
    );
    let mut chunks = futures_util::StreamExt::boxed(futures_util::stream::iter([Ok(response.to_owned().into())]));
    let outcome = stream::decode(&mut chunks, &mut reader, tokio::time::Instant::now(), None).await.map(drop);
    reader.finish(outcome)
}

/// Makes one exchange, with what every transport shares: scripts, links to attachments, and an answer that is a file.
pub async fn send(transport: &dyn Transport, mut exchange: Exchange<'_>) -> Result<Reply, Failure> {
    let scenario = &exchange.attempt.scenario;
    let profile = &exchange.target.profile;
    if exchange.step == Step::Invoke {
        let links = attachments::links_after_the_goal(&exchange);
        if let Some(script) = &scenario.compose {
            let composed = Box::pin(rewriting::compose(&mut exchange, script, &links)).await?;
            lock(&exchange.attempt.resources).composed = Some(composed);
        } else if !links.is_empty() {
            exchange.bindings.goal.push_str(&links);
            profile.history.renew_goal(&mut exchange.bindings);
        }
        if profile.response.is_cumulative() {
            profile.history.note_replayed(&exchange.bindings.messages, &mut exchange.conversation);
        }
        exchange.bindings.traceparent = exchange.attempt.begin_turn(exchange.bindings.turn).unwrap_or_default();
        if let Some(seat) = &exchange.attempt.gateway {
            // An agent whose HTTP client is instrumented passes it on to its model.
            if exchange.bindings.traceparent.is_empty() && profile.main_request().is_some() {
                let [trace, span] = [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string());
                exchange.bindings.traceparent = format!("00-{trace}-{}-01", &span[..16]);
            }
            seat.begin_turn(&exchange.bindings);
        }
    }
    let answer_file = AnswerFile::before(&exchange);
    exchange.attempt.gateway_fault().map_or(Ok(()), Err)?;
    let mut outcome = transport.exchange(&exchange).await;
    let unread = match &mut outcome {
        Ok(Reply { kind: ReplyKind::Answered(answer), .. }) => answer.unread.as_mut_slice(),
        Err(Failure { rest: Some(rest), .. }) => &mut rest.unread,
        _ => &mut [],
    };
    Unread::join_secrets(unread, &exchange.attempt.masker);
    let mut reply = exchange.attempt.blame(outcome)?;
    if matches!(reply.kind, ReplyKind::Answered(_)) {
        exchange.attempt.end_turn();
    }
    if let (Some(file), ReplyKind::Answered(answer)) = (answer_file, &mut reply.kind) {
        let content = file.read(&exchange, &answer.text)?;
        let beside = std::mem::replace(&mut answer.text, content);
        if !profile.response.names_its_file() {
            answer.unread.push(Unread::of_text("what the agent sent beside its file", beside));
        }
    }
    if let ReplyKind::Answered(answer) = &mut reply.kind
        && (profile.response.reader.is_some() || !scenario.transforms.is_empty())
    {
        Box::pin(rewriting::rewrite(&exchange, answer)).await?;
    }
    if let ReplyKind::Answered(answer) = &mut reply.kind
        && !answer.unread.is_empty()
    {
        let sent = profile.sent_texts(&exchange.bindings);
        Unread::set_aside(&mut answer.unread, |text| sent.contains(text.trim()));
    }
    Ok(reply)
}
