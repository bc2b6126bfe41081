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
use rook_core::profile::{Framing, Profile, Progress, Reader, Reply, Step, Target, Thread};
use rook_core::template::Bindings;
use tokio_util::sync::CancellationToken;

pub(crate) use attachments::upload as upload_attachments;
pub(crate) use hooks::HookLog;

use crate::observe::AnswerFile;
use crate::workspace::Agent;
use crate::{Attempt, Bound, Rig};

pub trait Transport: Send + Sync {
    /// Makes one exchange, within its bound. A stream is a decoder on this, not another transport.
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Runs once, before the first attempt.
    fn begin_run<'a>(
        &'a self,
        _run: RunPlace<'a>,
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
pub struct RunPlace<'a> {
    pub id: &'a str,
    pub dir: &'a Path,
}

pub struct Exchange<'a> {
    pub rig: &'a Rig,
    pub attempt: &'a Attempt,
    pub step: Step,
    pub bindings: Bindings,
    pub thread: Thread,
    /// This is the turn that attachments travel with.
    pub at_goal: bool,
    pub bound: Bound,
}

pub(crate) fn for_profile(profile: &Profile, agent: &Agent) -> rook_core::Result<Box<dyn Transport>> {
    Ok(match &profile.target {
        Target::Http(steps) if profile.reading.framing == Framing::Websocket => {
            Box::new(websocket::Socket(http::Http(steps.clone())))
        }
        Target::Http(steps) => Box::new(http::Http(steps.clone())),
        Target::Command(steps) => Box::new(command::Command(steps.clone())),
        Target::Mcp(call) => Box::new(mcp::Tool(call.clone())),
        Target::Hooks(hooks) => Box::new(hooks::Scripts::new(hooks, agent)?),
    })
}

/// Reads a response that was recorded whole, as `profile` would read it from the wire.
pub async fn replay(profile: &Profile, response: &str) -> Result<Reply, Failure> {
    let mut reader =
        Reader::new(profile, if profile.polling.is_some() { Step::Fetch } else { Step::Invoke }, Thread::default());
    let mut chunks = futures_util::StreamExt::boxed(futures_util::stream::iter([Ok(response.to_owned().into())]));
    let outcome = stream::decode(&mut chunks, &mut reader, tokio::time::Instant::now()).await;
    reader.finish(outcome)
}

impl Exchange<'_> {
    pub async fn run(mut self) -> Result<Reply, Failure> {
        attachments::mention_links(&mut self);
        let answer_file = AnswerFile::before(&self);
        let mut reply = self.rig.transport.exchange(&self).await?;
        if let (Some(file), Progress::Answered(answer)) = (answer_file, &mut reply.progress) {
            answer.text = file.read(&self, &answer.text)?;
        }
        Ok(reply)
    }

    fn reader(&self) -> Reader<'_> {
        Reader::new(&self.rig.profile, self.step, self.thread.clone())
    }

    fn limit(&self) -> usize {
        self.rig.limits().reply_bytes
    }
}
