//! The recording proxy. In an attempt's configuration each server is rook itself, bridging stdio to a socket of
//! that attempt's own; the run starts the real server and notes the calls. No server's secret is written down.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures_util::{SinkExt, StreamExt};
use rmcp::transport::Transport;
use rook_core::mcp::CallRecord;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio_util::codec::{Framed, FramedRead, FramedWrite, LinesCodec};
use tokio_util::task::AbortOnDropHandle;

use super::client::{Connection, Endpoint, Servers};
use crate::lock;
use crate::os::{LocalListener, LocalStream};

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

type Agent = Framed<LocalStream, LinesCodec>;

impl Proxy {
    /// Writes the configuration to `config`, and listens beside it.
    pub(crate) fn start(servers: &Servers, config: &Path) -> io::Result<Self> {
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
                let connection = relays.len();
                relays.spawn(async move {
                    let mut agent = Framed::new(stream, LinesCodec::new_with_max_length(limit));
                    let endpoint = endpoints.get(&agent.next().await?.ok()?)?;
                    relay(agent, endpoint, &|line| {
                        let mut seen = lock(&seen);
                        seen.servers.insert(endpoint.name.clone());
                        seen.record.record_message(
                            connection,
                            &endpoint.name,
                            &rook_core::json::parse(line).unwrap_or_default(),
                        );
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

/// Passes messages both ways until either side closes. Each is noted before it is passed on.
async fn relay(agent: Agent, endpoint: &Endpoint, record_message: &(dyn Fn(&str) + Sync)) -> Option<()> {
    let (mut to_agent, mut from_agent) = agent.split::<String>();
    match endpoint.open_connection().ok()? {
        Connection::Stdio { stdout, stdin, process: _process, .. } => {
            let noted = |line: &Result<String, _>| line.iter().for_each(|line| record_message(line));
            let up = from_agent.inspect(noted).forward(FramedWrite::new(stdin, LinesCodec::new()));
            let down = FramedRead::new(stdout, LinesCodec::new_with_max_length(endpoint.limit))
                .inspect(noted)
                .forward(to_agent);
            tokio::try_join!(up, down).ok().map(drop)
        }
        Connection::Http(mut server) => {
            let mut sending = JoinSet::new();
            loop {
                tokio::select! {
                    line = from_agent.next() => {
                        let line = line?.ok()?;
                        record_message(&line);
                        let sent = server.send(serde_json::from_str(&line).ok()?);
                        let mut refusal = Box::pin(async move { error_reply(&line, &sent.await.err()?) });
                        // The first poll queues the message, which keeps the agent's order.
                        match futures_util::poll!(&mut refusal) {
                            Poll::Pending => sending.spawn(refusal),
                            Poll::Ready(refusal) => sending.spawn(std::future::ready(refusal)),
                        };
                    }
                    Some(refusal) = sending.join_next() => {
                        if let Ok(Some(line)) = refusal {
                            record_message(&line);
                            to_agent.send(line).await.ok()?;
                        }
                    }
                    message = server.receive() => {
                        let line = json!(message?).to_string();
                        record_message(&line);
                        to_agent.send(line).await.ok()?;
                    }
                }
            }
        }
    }
}

/// The answer to a request that could not be passed on. Without one, the agent would wait for ever.
fn error_reply(request: &str, error: &dyn std::fmt::Display) -> Option<String> {
    let request = rook_core::json::parse(request).ok()?;
    let id = request.get("id").filter(|_| request.get("method").is_some())?;
    let error = json!({"code": -32603, "message": format!("the MCP server failed: {error}")});
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string())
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
