//! The calls that rook saw for itself: through an attempt's MCP proxy, at its `{{tools_url}}`, and in its traces.

use rook_core::observe::evidence::CallState;
use rook_core::observe::evidence::{CallReport, Coverage, Evidence};
use rook_core::spec::profile::Invocation;
use rook_core::spec::staging::WITHHELD_CALL;
use tokio_util::sync::CancellationToken;

use crate::{Attempt, Target, lock};

/// Closes the attempt's proxy and its `{{tools_url}}`, and takes the calls that came to them.
pub fn take_calls(target: &Target, attempt: &Attempt, evidence: &mut Evidence, resumed: bool) {
    take_proxied_calls(target, attempt, evidence);
    let tools = lock(&attempt.resources).tools.take();
    let observe = &target.profile.observe;
    if resumed && (observe.proxies_mcp || observe.traces.is_some() || tools.is_some()) {
        evidence.calls_gap.get_or_insert_with(|| "the calls that rook saw before it was stopped are lost".into());
    }
    if let Some(tools) = tools {
        tools.add_to(evidence);
    }
    evidence.staged = attempt.stage.as_ref().map(|stage| lock(stage).uses()).unwrap_or_default();
}

/// Waits for the attempt's spans, and adds them. Gives what to set if some went astray.
pub async fn take_traces(
    target: &Target,
    attempt: &Attempt,
    evidence: &mut Evidence,
    cancel: &CancellationToken,
) -> Option<String> {
    let traces = lock(&attempt.resources).traces.take()?;
    let profile = &target.profile;
    let is_a_process = matches!(profile.invocation, Invocation::Command(_)) && profile.polling.is_none();
    cancel.run_until_cancelled(traces.wait(is_a_process && profile.server.is_none(), evidence.error.is_some())).await;
    traces.add_to(evidence)
}

fn take_proxied_calls(target: &Target, attempt: &Attempt, evidence: &mut Evidence) {
    let mut resources = lock(&attempt.resources);
    resources.socket = None;
    let Some(proxy) = resources.proxy.take() else { return };
    match proxy.finish() {
        // An agent that never connected may be using its own servers, unseen.
        (_, servers) if servers.is_empty() => {
            evidence.notes.push("the agent never connected to a server in {{mcp_config}}".into())
        }
        (mut record, servers) => {
            let withheld = record.calls.iter_mut().filter(|call| call.error.as_deref() == Some(WITHHELD_CALL));
            withheld.for_each(|call| call.state = CallState::Withheld);
            if evidence.call_coverage() != Coverage::Complete {
                evidence.unseen_servers =
                    target.mcp.names().filter(|name| !servers.contains(*name)).map(str::to_owned).collect();
                let are_all_listed = servers.iter().all(|server| record.listed.contains_key(server));
                evidence.proxied_tools = if are_all_listed { record.listed } else { Default::default() };
            }
            evidence.merge_calls(CallReport::complete(record.calls));
            evidence.mcp_servers.extend(servers);
        }
    }
}
