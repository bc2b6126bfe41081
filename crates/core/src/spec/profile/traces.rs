//! A profile's `observe.traces`.

use core::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::template::{Bindings, Scope};
use crate::{Context, Problem, Result, limits};

/// Where rook receives the agent's spans, and how long it waits for them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Traces {
    /// An IP address and a port, for OTLP over HTTP and gRPC alike. The default is 127.0.0.1:4318.
    listen: Option<String>,
    /// How long after the last answer its spans may come. The default is 10.
    wait_seconds: Option<f64>,
}

/// For the editor's help.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) enum TracesOrSwitch {
    Switch(bool),
    Traces(Traces),
}

/// A checked `observe.traces`.
#[derive(Debug, Clone, Copy)]
pub struct TraceRules {
    /// `None` for OTLP's usual ports.
    pub listen: Option<SocketAddr>,
    pub wait: Duration,
}

impl TraceRules {
    pub(super) fn compile(written: Option<&Value>, scope: &mut Scope) -> Result<Option<Self>> {
        let written = match written {
            None | Some(Value::Bool(false)) => return Ok(None),
            Some(Value::Bool(true)) => Traces::default(),
            Some(written) => {
                Traces::deserialize(written).context(|| "`traces` is `true`, or `{listen, wait_seconds}`")?
            }
        };
        Ok(Some(Self {
            listen: listening_address(written.listen.as_deref(), scope).map_err(|p| p.at("listen"))?,
            wait: limits::seconds(written.wait_seconds.unwrap_or(10.0)).map_err(|p| p.at("wait_seconds"))?,
        }))
    }
}

/// An address of rook's own.
pub(super) fn listening_address(written: Option<&str>, scope: &mut Scope) -> Result<Option<SocketAddr>> {
    let template = written.map(|written| scope.before_any_attempt(|scope| scope.parse(written))).transpose()?;
    let listen = template.map(|template| template.plain(&Bindings::default()));
    // An unset variable is reported by name, once the profile is about to be used.
    listen.filter(|listen| !listen.contains("${")).map(|listen| address(&listen)).transpose()
}

fn address(written: &str) -> Result<SocketAddr> {
    let address = written
        .trim_start_matches("http://")
        .trim_end_matches('/')
        .replace("localhost", &Ipv4Addr::LOCALHOST.to_string());
    address.parse().map_err(|_| {
        Problem::new(format!("`{written}` is not an IP address with a port")).remedy("Write it as \"127.0.0.1:4318\".")
    })
}
