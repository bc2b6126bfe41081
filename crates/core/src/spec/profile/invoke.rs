//! An `invoke` block as users write it, and which of its keys each kind takes.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::yaml::nullable;
use crate::{Problem, Result};

/// An HTTP request, a command, an MCP call or a function.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Invoke {
    pub(crate) method: Option<String>,
    pub(crate) url: Option<String>,
    /// A path that is added to `url`, as far as that does not end in it already.
    pub(crate) route: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) headers: IndexMap<String, String>,
    /// A map is sent as JSON, and text as it is.
    #[serde(deserialize_with = "crate::json::exact_option")]
    pub(crate) body: Option<Value>,
    pub(crate) form: Option<IndexMap<String, String>>,
    /// Each value is text, `{file: PATH, type, filename}`, or a list of them.
    pub(crate) multipart: Option<IndexMap<String, Value>>,
    pub(crate) tls: Option<Tls>,
    pub(crate) insecure: Option<bool>,
    pub(crate) ok_statuses: Option<Vec<u16>>,
    pub(crate) argv: Option<Vec<String>>,
    pub(crate) cwd: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) env: IndexMap<String, String>,
    /// Without it, stdin is closed.
    pub(crate) stdin: Option<String>,
    pub(crate) ok_exit_codes: Option<Vec<i32>>,
    pub(crate) server: Option<String>,
    pub(crate) tool: Option<String>,
    #[serde(deserialize_with = "crate::json::exact_option")]
    pub(crate) arguments: Option<Value>,
    /// A Python or JavaScript file.
    pub(crate) file: Option<String>,
    pub(crate) function: Option<String>,
    /// Given to the function as `options` in its context.
    pub(crate) options: Option<Value>,
}

/// Which certificates are trusted, and which is presented.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tls {
    /// `system`, or `file` to trust `ca_file` alone.
    pub trust: Option<String>,
    pub ca_file: Option<String>,
    pub cert_file: Option<String>,
    pub key_file: Option<String>,
    pub insecure: bool,
}

/// What an `invoke` block is for. They share one type, and each takes only its own keys.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum InvokeKind {
    Request,
    Command,
    McpCall,
    Function,
}

impl Invoke {
    pub(super) fn ensure_only_keys_of(&self, kind: InvokeKind) -> Result<()> {
        use InvokeKind::{Command, Function, McpCall, Request};
        let keys = [
            (Request, "method", self.method.is_some()),
            (Request, "url", self.url.is_some()),
            (Request, "route", self.route.is_some()),
            (Request, "headers", !self.headers.is_empty()),
            (Request, "body", self.body.is_some()),
            (Request, "form", self.form.is_some()),
            (Request, "multipart", self.multipart.is_some()),
            (Request, "tls", self.tls.is_some()),
            (Request, "insecure", self.insecure.is_some()),
            (Request, "ok_statuses", self.ok_statuses.is_some()),
            (Command, "argv", self.argv.is_some()),
            (Command, "cwd", self.cwd.is_some()),
            (Command, "env", !self.env.is_empty()),
            (Command, "stdin", self.stdin.is_some()),
            (Command, "ok_exit_codes", self.ok_exit_codes.is_some()),
            (McpCall, "server", self.server.is_some()),
            (McpCall, "tool", self.tool.is_some()),
            (McpCall, "arguments", self.arguments.is_some()),
            (Function, "file", self.file.is_some()),
            (Function, "function", self.function.is_some()),
            (Function, "options", self.options.is_some()),
        ];
        let place = match kind {
            Request => "on an HTTP request",
            Command => "on a command",
            McpCall => "on an MCP call",
            Function => "on a function",
        };
        refuse_set(&keys.map(|(owner, key, is_set)| (key, is_set && owner != kind)), place)
    }
}

pub(super) fn refuse_set(keys: &[(&str, bool)], place: &str) -> Result<()> {
    match keys.iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(no_effect(key, place)),
        None => Ok(()),
    }
}

pub(super) fn no_effect(key: &str, place: &str) -> Problem {
    Problem::new(format!("`{key}` has no effect {place}")).remedy("Remove it, or move it to where it applies.").at(key)
}
