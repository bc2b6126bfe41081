//! A profile's `serve`: the command that starts the agent's server, and the address that tells when it is up.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::invoke::Invoke;
use super::{CommandTemplate, HttpTemplate};
use crate::template::Scope;
use crate::yaml::nullable;
use crate::{Problem, Result, limits};

/// The agent's server, which rook starts and stops.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Serve {
    argv: Option<Vec<String>>,
    cwd: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pub(super) env: IndexMap<String, String>,
    /// An address that answers a GET, with any status below 500, once the server is up. The default is the origin of
    /// `invoke`.
    ready: Option<String>,
    /// How long it may take to start. The default is 60.
    timeout_seconds: Option<f64>,
    /// Test a server that already answers at that address, and start none.
    reuse: bool,
}

/// A checked `serve` block.
#[derive(Debug)]
pub struct ServerRules {
    pub command: CommandTemplate,
    pub ready: HttpTemplate,
    pub timeout: Duration,
    pub reuse: bool,
}

impl ServerRules {
    pub(super) fn compile(serve: Serve, is_http: bool, scope: &mut Scope) -> Result<Self> {
        let command = Invoke { argv: serve.argv, cwd: serve.cwd, env: serve.env, ..Invoke::default() };
        let ready = Invoke { url: serve.ready.or(Some("/".into())), ..Invoke::default() };
        let ready = HttpTemplate::compile(&ready, scope).map_err(|p| p.at("ready"))?;
        if !is_http && ready.is_relative() {
            return Err(Problem::new("there is no address to tell when the server is up")
                .remedy("Give a whole URL as `ready`.")
                .at("ready"));
        }
        Ok(Self {
            command: CommandTemplate::compile(&command, scope)?,
            ready,
            reuse: serve.reuse,
            timeout: limits::seconds(serve.timeout_seconds.unwrap_or(60.0)).map_err(|p| p.at("timeout_seconds"))?,
        })
    }
}
