//! The ways to reach an agent. To add one: a type that implements [`Transport`], and an arm in [`for_profile`].

mod attachments;
mod command;
mod hooks;
mod http;
mod mcp;
mod stream;
mod websocket;

use std::path::Path;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rook_core::evidence::Evidence;
use rook_core::failure::Failure;
use rook_core::profile::{ConversationContext, Framing, Invocation, Profile, Reply, ReplyKind, ResponseReader, Step};
use rook_core::template::Bindings;
use tokio_util::sync::CancellationToken;

pub(crate) use attachments::upload as upload_attachments;
pub(crate) use hooks::HookLog;

use crate::observe::AnswerFile;
use crate::workspace::Agent;
use crate::{Attempt, Deadline, Target};

pub trait Transport: Send + Sync {
    /// Makes one exchange, within its bound. A stream is a decoder on this, not another transport.
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Runs once, before the first attempt.
    fn begin_run<'a>(
        &'a self,
        _run: RunLocation<'a>,
        _cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async { Ok(()) })
    }

    /// How long to wait before an exchange, apart from the agent's own time.
    fn pause_before(&self, _attempt: &Attempt, _step: Step) -> Duration {
        Duration::ZERO
    }

    /// Closes an attempt's conversation, and adds what that brings to its evidence.
    fn end_attempt<'a>(
        &'a self,
        _attempt: &'a Attempt,
        _evidence: &'a mut Evidence,
        _cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

#[derive(Clone, Copy)]
pub struct RunLocation<'a> {
    pub id: &'a str,
    pub dir: &'a Path,
}

pub struct Exchange<'a> {
    pub target: &'a Target,
    pub attempt: &'a Attempt,
    pub step: Step,
    pub bindings: Bindings,
    pub conversation: ConversationContext,
    /// This is the turn that attachments travel with.
    pub at_goal: bool,
    pub deadline: Deadline,
}

pub(crate) fn for_profile(profile: &Profile, agent: &Agent) -> rook_core::Result<Box<dyn Transport>> {
    Ok(match &profile.invocation {
        Invocation::Http(steps) if profile.response.framing == Framing::Websocket => {
            Box::new(websocket::WebSocketTransport(http::Http(steps.clone())))
        }
        Invocation::Http(steps) => Box::new(http::Http(steps.clone())),
        Invocation::Command(steps) => Box::new(command::Command(steps.clone())),
        Invocation::Mcp(call) => Box::new(mcp::McpTransport(call.clone())),
        Invocation::Hooks(hooks) => Box::new(hooks::HookTransport::new(hooks, agent)?),
    })
}

/// Reads a response that was recorded whole, as `profile` would read it from the wire.
pub async fn replay(profile: &Profile, response: &str) -> Result<Reply, Failure> {
    let mut reader = ResponseReader::new(
        profile,
        if profile.polling.is_some() { Step::Fetch } else { Step::Invoke },
        ConversationContext::default(),
    );
    let mut chunks = futures_util::StreamExt::boxed(futures_util::stream::iter([Ok(response.to_owned().into())]));
    let outcome = stream::decode(&mut chunks, &mut reader, tokio::time::Instant::now()).await;
    reader.finish(outcome)
}

impl Exchange<'_> {
    pub async fn run(mut self) -> Result<Reply, Failure> {
        attachments::mention_links(&mut self);
        let answer_file = AnswerFile::before(&self);
        let mut reply = self.target.transport.exchange(&self).await?;
        if let (Some(file), ReplyKind::Answered(answer)) = (answer_file, &mut reply.kind) {
            answer.text = file.read(&self, &answer.text)?;
        }
        Ok(reply)
    }

    fn reader(&self) -> ResponseReader<'_> {
        ResponseReader::new(&self.target.profile, self.step, self.conversation.clone())
    }

    fn limit(&self) -> usize {
        self.target.limits().reply_bytes
    }
}
