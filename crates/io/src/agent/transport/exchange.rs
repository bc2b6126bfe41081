//! What a transport is, and what it is given for one request and its reply.

use std::time::Duration;

use futures_util::future::BoxFuture;
use rook_core::observe::evidence::Evidence;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::reply::{ConversationContext, Reply, ResponseReader, Step};
use rook_core::run::record::wire::Purpose;
use rook_core::template::Bindings;
use tokio_util::sync::CancellationToken;

use crate::agent::requests::AgentHttp;
use crate::store::run::RunStore;
use crate::{Attempt, Deadline, Target};

/// One way to reach an agent.
pub trait Transport: Send + Sync {
    /// Makes one exchange, within its deadline. A stream is a decoder on this, not another transport.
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
        _: &'a Target,
        _attempt: &'a Attempt,
        _evidence: &'a mut Evidence,
        _cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }
}

/// The run that a hook is told about.
#[derive(Clone, Copy)]
pub struct RunLocation<'a> {
    pub id: &'a str,
    pub store: &'a RunStore,
}

/// One request to make, with all that its templates can refer to.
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

impl Exchange<'_> {
    pub(super) fn reader(&self) -> ResponseReader<'_> {
        ResponseReader::new(&self.target.profile.response, self.step, self.conversation.clone())
    }

    pub(super) fn http(&self) -> AgentHttp<'_> {
        AgentHttp { target: self.target, attempt: self.attempt }
    }

    /// That of a turn, if the profile observes traces.
    pub(super) fn traceparent(&self) -> Option<&str> {
        Some(self.bindings.traceparent.as_str()).filter(|own| !own.is_empty())
    }

    pub(super) fn purpose(&self) -> Purpose {
        Purpose::Step(self.step, self.bindings.turn)
    }

    pub(super) fn limit(&self) -> usize {
        self.target.limits().reply_bytes
    }
}
