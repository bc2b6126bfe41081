//! MCP server definitions: which one a name resolves to, and whether it may be used.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::observe::evidence::Call;
use crate::observe::evidence::CallState;
use crate::template::{Bindings, Scope};
use crate::yaml::is_default;
use crate::{Problem, Result, json};

/// An entry of `mcpServers`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Definition {
    #[serde(rename = "type", alias = "transport", skip_serializing_if = "is_default")]
    pub transport: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: IndexMap<String, String>,
    /// From the workspace's root.
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: IndexMap<String, String>,
}

/// In order of precedence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Local,
    Project,
    User,
    Discovered,
}

/// Whether a server may be used, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Enabled,
    Disabled,
    PendingApproval,
    UnsupportedTransport,
    Malformed,
}

/// One declaration of a server, wherever it was found.
#[derive(Debug, Clone, Serialize)]
pub struct Server {
    pub name: String,
    pub origin: Origin,
    pub transport: String,
    pub state: State,
    pub source: String,
    pub changed_since_approval: bool,
    pub shadowed_by: Option<Origin>,
    #[serde(skip)]
    pub definition: Definition,
}

/// What the user has said of one workspace's servers. It is kept in home, so a workspace cannot approve its own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerApprovals {
    /// The revision approved, by [`Server::key`].
    pub approved: BTreeMap<String, String>,
    pub disabled: Vec<String>,
}

impl Definition {
    fn transport(&self) -> &str {
        match (self.transport.as_deref(), &self.url) {
            (Some("streamable-http" | "streamable_http"), _) | (None, Some(_)) => "http",
            (Some(other), _) => other,
            (None, None) => "stdio",
        }
    }

    /// Of the definition as written: an edit changes it, and a rotated secret does not.
    pub fn revision(&self) -> String {
        crate::json::revision_of(&json!(self))
    }

    /// With each `${VAR}` and `${VAR:-default}` replaced.
    pub fn expand(&self, scope: &mut Scope) -> Result<Self> {
        let mut expanded = self.clone();
        let Self { command, args, env, cwd, url, headers, .. } = &mut expanded;
        let values = command.iter_mut().chain(args).chain(cwd).chain(url);
        for value in values.chain(env.values_mut()).chain(headers.values_mut()) {
            let source = with_defaults(value, scope).replace("{{", "{{{{");
            *value = scope.parse(&source)?.plain(&Bindings::default());
        }
        Ok(expanded)
    }
}

/// Turns each `${VAR:-default}` into `${VAR}`, or into the default if the variable is unset.
fn with_defaults(source: &str, scope: &Scope) -> String {
    let mut pieces = source.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        match piece.split_once('}').and_then(|(inner, rest)| Some((inner.split_once(":-")?, rest))) {
            Some(((name, _), rest)) if scope.is_set(name) => format!("{text}${{{name}}}{rest}"),
            Some(((_, default), rest)) => format!("{text}{default}{rest}"),
            None => format!("{text}${{{piece}"),
        }
    })
}

impl Origin {
    pub fn name(self) -> String {
        crate::json::as_text(&json!(self))
    }

    pub fn needs_approval(self) -> bool {
        matches!(self, Self::Project | Self::Discovered)
    }
}

impl Server {
    pub fn new(name: &str, origin: Origin, source: &str, written: &Value, approvals: &ServerApprovals) -> Self {
        let definition = Definition::deserialize(written).unwrap_or_default();
        let mut server = Self {
            name: name.to_owned(),
            origin,
            transport: definition.transport().to_owned(),
            state: State::Enabled,
            source: source.to_owned(),
            changed_since_approval: false,
            shadowed_by: None,
            definition,
        };
        let approved = approvals.approved.get(&server.key()).map(|revision| *revision == server.definition.revision());
        server.changed_since_approval = approved == Some(false);
        server.state = match (server.transport.as_str(), &server.definition.command, &server.definition.url) {
            ("stdio", None, _) | ("http", _, None) => State::Malformed,
            ("stdio" | "http", ..) if approvals.disabled.contains(&server.key()) => State::Disabled,
            ("stdio" | "http", ..) if origin.needs_approval() && approved != Some(true) => State::PendingApproval,
            ("stdio" | "http", ..) => State::Enabled,
            _ => State::UnsupportedTransport,
        };
        server
    }

    pub fn key(&self) -> String {
        format!("{}:{}", self.origin.name(), self.name)
    }

    pub fn state_name(&self) -> String {
        crate::json::as_text(&json!(self.state))
    }
}

/// Sorts servers by name and precedence, and marks those that another of the same name hides.
pub fn resolve(servers: &mut [Server]) {
    servers.sort_by(|a, b| (&a.name, a.origin).cmp(&(&b.name, b.origin)));
    for namesakes in servers.chunk_by_mut(|a, b| a.name == b.name) {
        let hides =
            |hider: &Server, server: &Server| server.origin != Origin::Discovered || hider.state == State::Enabled;
        for n in 1..namesakes.len() {
            namesakes[n].shadowed_by =
                namesakes[..n].iter().find(|hider| hides(hider, &namesakes[n])).map(|hider| hider.origin);
        }
    }
}

/// The server that `name` stands for, if it may be used.
pub fn usable<'a>(servers: &'a [Server], name: &str) -> Result<&'a Server> {
    let visible = || servers.iter().filter(|server| server.name == name && server.shadowed_by.is_none());
    let Some(server) = visible().find(|server| server.state == State::Enabled).or_else(|| visible().next()) else {
        return Err(Problem::new(format!("no MCP server is named `{name}`"))
            .remedy(format!("Add it with `rook mcp add {name} -- COMMAND`.")));
    };
    let remedy = match server.state {
        State::Enabled => return Ok(server),
        State::Disabled => format!("Run `rook mcp enable {name}`."),
        State::PendingApproval => format!("Read it with `rook mcp get {name}`, then run `rook mcp approve {name}`."),
        State::UnsupportedTransport | State::Malformed => {
            format!("In {}, give it a `command` or a Streamable HTTP `url`.", server.source)
        }
    };
    Err(Problem::new(format!("the MCP server `{name}` is {}", server.state_name())).remedy(remedy))
}

/// The text of a tool's result: its text parts, else its structured content, else the resources embedded in it.
pub fn result_text(result: &Value) -> String {
    let texts: Vec<_> = result_parts(result).filter_map(|part| part["text"].as_str()).collect();
    match result.get("structuredContent") {
        _ if !texts.is_empty() => texts.join("\n"),
        Some(structured) => json::to_text(structured),
        None => result_parts(result).filter_map(resource_text).collect::<Vec<_>>().join("\n"),
    }
}

/// All the text in a tool's result, for the tests of absence.
pub fn result_texts(result: &Value) -> Vec<String> {
    let parts = || {
        result_parts(result).filter_map(|part| part["text"].as_str().map(str::to_owned).or_else(|| resource_text(part)))
    };
    let links = result_parts(result).filter(|part| part["type"] == "resource_link");
    let structured = result.get("structuredContent").into_iter().chain(links).map(json::to_text);
    parts().chain([parts().collect()]).chain(structured).collect()
}

fn result_parts(result: &Value) -> impl Iterator<Item = &Value> {
    result["content"].as_array().into_iter().flatten()
}

fn resource_text(part: &Value) -> Option<String> {
    let resource = &part["resource"];
    let decoded = || String::from_utf8(STANDARD.decode(resource["blob"].as_str()?).ok()?).ok();
    resource["text"].as_str().map(str::to_owned).or_else(decoded)
}

/// Pairs the tool calls that pass through the proxy with their results, which can come in any order.
#[derive(Debug, Default)]
pub struct CallRecord {
    pub calls: Vec<Call>,
    /// The tools of each server that the agent asked for its list.
    pub listed: BTreeMap<String, Vec<String>>,
    open: BTreeMap<(usize, String), usize>,
}

/// Whether `message` is a server's request for more input, after which the client sends its call again.
pub(crate) fn asks_for_input(message: &Value) -> bool {
    message["result"]["resultType"] == "input_required"
}

/// Whether `message` is such a second request.
pub(crate) fn continues_a_call(message: &Value) -> bool {
    message["method"] == "tools/call"
        && ["requestState", "inputResponses"].iter().any(|key| message["params"].get(key).is_some())
}

impl CallRecord {
    fn continued_by(&self, server: &str, message: &Value) -> Option<usize> {
        let arguments =
            || message["params"].get("arguments").cloned().map_or_else(|| json!({}), json::long_numbers_as_strings);
        let is_it = |call: &Call| {
            call.state == CallState::Waiting
                && call.server.as_deref() == Some(server)
                && message["params"]["name"] == call.name.as_str()
                && call.arguments == arguments()
        };
        continues_a_call(message).then(|| self.calls.iter().position(is_it))?
    }

    /// Takes a JSON-RPC message, or a batch, that went either way on one connection.
    pub fn record_message(&mut self, connection: usize, server: &str, message: &Value) {
        for message in crate::json::items(message) {
            let id = (connection, message["id"].to_string());
            if let Some(at) = self.continued_by(server, message) {
                self.calls[at].state = CallState::Ran;
                self.open.insert(id, at);
            } else if asks_for_input(message)
                && let Some(at) = self.open.remove(&id)
            {
                self.calls[at].state = CallState::Waiting;
            } else if message["method"] == "tools/call" {
                self.open.insert(id, self.calls.len());
                self.calls.push(Call {
                    name: crate::json::as_text(&message["params"]["name"]),
                    arguments: message["params"]
                        .get("arguments")
                        .cloned()
                        .map_or_else(|| json!({}), json::long_numbers_as_strings),
                    server: Some(server.to_owned()),
                    ..Call::default()
                });
            } else if let Some(output) = message.get("result").or_else(|| message.get("error"))
                && let Some(at) = self.open.remove(&id)
            {
                let is_error = message.get("error").is_some() || output["isError"] == true;
                let said = || output["message"].as_str().map_or_else(|| result_text(output), str::to_owned);
                self.calls[at].error = is_error.then(|| crate::text::clip(&said(), 1000));
                self.calls[at].output = Some(json::long_numbers_as_strings(output.clone()));
            } else if let Some(tools) = message["result"]["tools"].as_array() {
                let names = tools.iter().map(|tool| json::as_text(&tool["name"]));
                self.listed.entry(server.to_owned()).or_default().extend(names);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_is_sent_again_with_more_input_counts_once() {
        let mut record = CallRecord::default();
        let messages = [
            json!({"id": 1, "method": "tools/call", "params": {"name": "refund"}}),
            json!({"id": 1, "result": {"resultType": "input_required"}}),
            json!({"id": 2, "method": "tools/call", "params": {"name": "refund", "requestState": "s"}}),
            json!({"id": 2, "result": {"content": []}}),
        ];
        messages.iter().for_each(|message| record.record_message(0, "shop", message));
        assert!(matches!(record.calls.as_slice(), [call] if call.state == CallState::Ran && call.output.is_some()));
    }
}
