//! A profile's `serve`: the command that starts the agent's server, and the address that tells when it is up.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::file::{Invoke, ProfileFile};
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
    env: IndexMap<String, String>,
    /// An address that answers a GET, with any status below 500, once the server is up. The default is the origin of
    /// `invoke`.
    ready: Option<String>,
    /// How long it may take to start. The default is 60.
    timeout_seconds: Option<f64>,
}

/// A checked `serve` block.
#[derive(Debug)]
pub struct ServerRules {
    pub command: CommandTemplate,
    pub ready: HttpTemplate,
    pub timeout: Duration,
}

impl ServerRules {
    pub(super) fn compile(file: &ProfileFile, scope: &mut Scope) -> Result<Option<Self>> {
        let Some(serve) = file.serve.clone() else { return Ok(None) };
        let command = Invoke { argv: serve.argv, cwd: serve.cwd, env: serve.env, ..Invoke::default() };
        let ready = Invoke { url: serve.ready.or(Some("/".into())), ..Invoke::default() };
        let ready = HttpTemplate::compile(&ready, scope).map_err(|p| p.at("ready"))?;
        if file.kind() != "http" && ready.is_relative() {
            return Err(Problem::new("there is no address to tell when the server is up")
                .remedy("Give a whole URL as `ready`.")
                .at("ready"));
        }
        Ok(Some(Self {
            command: CommandTemplate::compile(&command, scope)?,
            ready,
            timeout: limits::seconds(serve.timeout_seconds.unwrap_or(60.0)).map_err(|p| p.at("timeout_seconds"))?,
        }))
    }
}
