//! An agent that is a tool on an MCP server.

use futures_util::future::BoxFuture;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::evidence::{Call, CallReport, Evidence};
use rook_core::observe::reply::Reply;
use rook_core::spec::mcp::{result_text, result_texts};
use rook_core::spec::profile::McpCall;
use tokio_util::sync::CancellationToken;

use super::{Exchange, Transport};
use crate::Attempt;
use crate::Target;

/// Calls the tool for each turn.
pub(super) struct McpTransport(pub(super) McpCall);

impl Transport for McpTransport {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let result = exchange.deadline.run(exchange.target.mcp.call(&self.0, &exchange.bindings)).await?;
            let mut reader = exchange.reader();
            let text = result_text(&result);
            let other_texts = result_texts(&result);
            let outcome = reader.body_with_text(result, text, other_texts);
            reader.finish(outcome)
        })
    }

    fn end_attempt<'a>(
        &'a self,
        _: &'a Target,
        attempt: &'a Attempt,
        evidence: &'a mut Evidence,
        _: &'a CancellationToken,
    ) -> BoxFuture<'a, ()> {
        evidence.mcp_servers.push(self.0.server.clone());
        if evidence.calls.is_none() && evidence.turns > 0 {
            // rook's own call is no sign that the agent did anything.
            if evidence.output.trim().is_empty() {
                evidence.text_gap.get_or_insert_with(|| "the reply is blank, which proves nothing".into());
            }
            let name = self.0.tool.clone();
            let server = Some(self.0.server.clone());
            let call = Call { name, server, arguments: self.0.arguments(&attempt.bindings), ..Call::default() };
            // The call itself is known, and came first; what the tool called in turn may not be.
            evidence.update_calls(|known| CallReport {
                is_unordered: known.is_unordered,
                ..CallReport::partial(vec![call]).merged_with(known)
            });
        }
        Box::pin(async {})
    }
}
