//! The recording proxy. In an attempt's configuration each server is rook itself, bridging stdio to a socket of
//! that attempt's own; the run starts the real server and notes the calls. No server's secret is written down.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use rook_core::spec::mcp::CallRecord;
use rook_core::spec::staging::Stage;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio_util::codec::{Framed, LinesCodec};
use tokio_util::task::AbortOnDropHandle;

use super::client::Servers;
use super::relay::relay;
use crate::lock;
use crate::observe::witness::Witness;
use crate::sys::os::{LocalListener, LocalStream};

/// The hidden argument that makes the program a bridge.
pub const BRIDGE: &str = "__mcp-bridge";

/// One attempt's proxy. Dropping it stops the servers behind it.
pub(crate) struct Proxy {
    seen: Arc<Mutex<ProxyRecord>>,
    _listening: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct ProxyRecord {
    record: CallRecord,
    servers: BTreeSet<String>,
}

impl Proxy {
    /// Writes the configuration to `config`, and listens beside it.
    pub(crate) fn start(
        servers: &Servers,
        config: &Path,
        stage: Option<Arc<Mutex<Stage>>>,
        witness: Witness,
    ) -> io::Result<Self> {
        let socket = config.with_extension("sock");
        let program = std::env::current_exe()?;
        let listener = LocalListener::bind(&socket)?;
        let wrapped: Value =
            servers.names().map(|name| (name, json!({"command": program, "args": [BRIDGE, socket, name]}))).collect();
        std::fs::write(config, json!({"mcpServers": wrapped}).to_string())?;
        let seen = Arc::<Mutex<ProxyRecord>>::default();
        let endpoints = servers.by_name.clone();
        let noted = seen.clone();
        let limit = endpoints.values().map(|endpoint| endpoint.limit).max().unwrap_or_default();
        let listening = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let endpoints = endpoints.clone();
                let seen = noted.clone();
                let stage = stage.clone();
                let witness = witness.clone();
                let connection = relays.len();
                relays.spawn(async move {
                    let mut agent = Framed::new(stream, LinesCodec::new_with_max_length(limit));
                    let endpoint = endpoints.get(&agent.next().await?.ok()?)?;
                    relay(agent, endpoint, stage, &|line| {
                        let mut seen = lock(&seen);
                        seen.servers.insert(endpoint.name.clone());
                        let known = seen.record.calls.len();
                        seen.record.record_message(
                            connection,
                            &endpoint.name,
                            &rook_core::json::parse(line).unwrap_or_default(),
                        );
                        seen.record.calls[known..].iter().for_each(|call| witness.saw(call));
                    })
                    .await
                });
            }
        });
        Ok(Self { seen, _listening: AbortOnDropHandle::new(listening) })
    }

    /// The calls, and the servers that the agent connected to. The servers are stopped.
    pub(crate) fn finish(self) -> (CallRecord, BTreeSet<String>) {
        let seen = std::mem::take(&mut *lock(&self.seen));
        (seen.record, seen.servers)
    }
}

/// Joins stdin and stdout to the server `name` behind an attempt's socket.
pub async fn bridge(socket: &str, name: &str) -> io::Result<()> {
    let (mut from_run, mut to_run) = LocalStream::connect(socket).await?.into_split();
    to_run.write_all(format!("{name}\n").as_bytes()).await?;
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut to_run).await });
    let mut stdout = tokio::io::stdout();
    tokio::io::copy(&mut from_run, &mut stdout).await?;
    stdout.flush().await
}
