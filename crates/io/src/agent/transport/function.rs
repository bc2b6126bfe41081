//! An agent that is a Python or JavaScript function.

use futures_util::future::BoxFuture;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::reply::{Reply, ReplyKind};
use rook_core::spec::profile::AgentFunction;
use tokio::time::Instant;

use super::{Exchange, Transport};
use crate::lock;
use crate::scripts::Invocation;

/// Calls the function for each turn, always in the same process for one attempt.
pub(super) struct Function(pub(super) Box<AgentFunction>);

impl Transport for Function {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let Exchange { target, attempt, bindings, deadline, .. } = exchange;
            let script = &self.0.script;
            let context = &self.0.context(bindings);
            let invocation = Invocation {
                script,
                folder: target.root(),
                text: &bindings.goal,
                context,
                unknown: Vec::new(),
                deadline,
            };
            let mut seat = lock(&attempt.resources).seat.take();
            let started = Instant::now();
            let called = target.scripts.call(invocation, &mut seat).await;
            lock(&attempt.resources).seat = seat;
            lock(&attempt.resources).printed += &called.printed;
            attempt.add_idle_time(started.elapsed().saturating_sub(called.took));
            let answer = called.result.and_then(|returned| returned.answer(&target.profile.response));
            let answer = answer.map_err(|failure| failure.during(&script.to_string()))?;
            Ok(Reply { conversation: exchange.conversation.clone(), kind: ReplyKind::Answered(answer) })
        })
    }
}
