//! Why a call could have been made without rook seeing it.

use super::calls::Call;
use super::gathered::Evidence;

impl Evidence {
    /// Why a call to `tool` could have been made unseen.
    pub(crate) fn why_call_could_be_missed(&self, tool: &str) -> Option<String> {
        if self.calls_gap.is_some() {
            return self.calls_gap.clone();
        }
        if self.calls_partial {
            return self.trace_gap.clone().or(Some("only some of the tool calls were observed".into()));
        }
        let may_be_it = |name: &&String| {
            let call = Call { name: (*name).clone(), ..Call::default() };
            call.is(tool) || call.is_nearly(tool)
        };
        if let Some(name) = self.untraced_tools.iter().find(may_be_it) {
            return Some(format!("the model asked for `{name}`, and no span shows whether it ran"));
        }
        // A pattern that starts with a wildcard, or with no server, could name a tool of any.
        let names =
            |server: &&String| tool.starts_with(&format!("{server}.")) || tool.starts_with(&format!("mcp__{server}__"));
        let is_placed = self.mcp_servers.iter().any(|server| names(&server))
            || (!tool.contains(['*', '?']) && self.calls.iter().flatten().any(|call| call.is(tool)));
        let Some(server) = self.unseen_servers.iter().find(|server| names(server) || !is_placed) else {
            return self.why_not_proxied(tool);
        };
        let remedy = if names(&server) { "" } else { "; if the tool is another server's, name it as SERVER.TOOL" };
        Some(format!(
            "the agent never connected to `{server}` through the proxy, so calls to it were not observed{remedy}"
        ))
    }

    fn why_not_proxied(&self, tool: &str) -> Option<String> {
        let offers = |(server, tools): (&String, &Vec<String>)| {
            let call_to = |name: &String| Call { name: name.clone(), server: Some(server.clone()), ..Call::default() };
            tools.iter().any(|name| call_to(name).is(tool))
        };
        let is_seen = self.proxied_tools.is_empty()
            || self.proxied_tools.iter().any(offers)
            || self.calls.iter().flatten().any(|call| call.is(tool));
        (!is_seen)
            .then(|| format!("only calls through the MCP proxy were observed, and no server behind it lists `{tool}`"))
    }
}
