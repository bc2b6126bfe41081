//! The calls that passed through an attempt's MCP proxy.

use rook_core::evidence::{CallReport, Coverage, Evidence};

use crate::{Attempt, Target, lock};

/// Stops the attempt's recording proxy, and takes the calls that passed through it.
pub fn take_proxied_calls(target: &Target, attempt: &Attempt, evidence: &mut Evidence) {
    let mut resources = lock(&attempt.resources);
    resources.socket = None;
    let Some(proxy) = resources.proxy.take() else { return };
    match proxy.finish() {
        // An agent that never connected may be using its own servers, unseen.
        (_, servers) if servers.is_empty() => {
            evidence.notes.push("the agent never connected to a server in {{mcp_config}}".into())
        }
        (record, servers) => {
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
