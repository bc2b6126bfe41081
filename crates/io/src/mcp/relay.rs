//! Passes one connection's messages between the agent and a real server, with the staged results in their places.

use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures_util::{SinkExt, StreamExt, TryStreamExt, future, stream};
use rmcp::transport::Transport;
use rook_core::json;
use rook_core::spec::staging::{Interception, McpStage, Stage};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinSet;
use tokio_util::codec::{Framed, FramedRead, FramedWrite, LinesCodec};

use super::client::{Connection, Endpoint};
use crate::lock;
use crate::sys::os::LocalStream;

pub(super) type Agent = Framed<LocalStream, LinesCodec>;

/// Takes the messages that the scenario has staged a result for out of the flow.
struct Interceptor<'a> {
    server: &'a str,
    stage: Option<Arc<Mutex<Stage>>>,
    connection: Mutex<McpStage>,
    to_agent: UnboundedSender<String>,
    delays: Mutex<JoinSet<()>>,
}

/// Goes on until either side closes. Each message is noted as the agent sends or gets it.
pub(super) async fn relay(
    agent: Agent,
    endpoint: &Endpoint,
    stage: Option<Arc<Mutex<Stage>>>,
    record_message: &(dyn Fn(&str) + Sync),
) -> Option<()> {
    let (mut to_agent, mut from_agent) = agent.split::<String>();
    let (sender, mut staged) = mpsc::unbounded_channel();
    let interceptor = Interceptor {
        server: &endpoint.name,
        stage,
        connection: Mutex::default(),
        to_agent: sender,
        delays: Mutex::default(),
    };
    let upward = |line: String| {
        record_message(&line);
        interceptor.pass(line, |connection, stage, message| connection.answer(stage, interceptor.server, message))
    };
    let downward = |line: String| interceptor.pass(line, McpStage::amend);
    match endpoint.open_connection().ok()? {
        Connection::Stdio { stdout, stdin, process: _process, .. } => {
            let up = from_agent.try_filter_map(|line| future::ok(upward(line)));
            let real = FramedRead::new(stdout, LinesCodec::new_with_max_length(endpoint.limit));
            // The agent must see the end of the server's output, although more could be staged.
            let real = real.try_filter_map(|line| future::ok(downward(line))).map(Some).chain(stream::iter([None]));
            let staged = stream::poll_fn(|context| staged.poll_recv(context)).map(|line| Some(Ok(line)));
            let down = stream::select(real, staged).scan((), |(), line| future::ready(line));
            let down = down.inspect_ok(|line| record_message(line)).forward(to_agent);
            tokio::try_join!(up.forward(FramedWrite::new(stdin, LinesCodec::new())), down).ok().map(drop)
        }
        Connection::Http(mut server) => {
            let mut sending = JoinSet::new();
            loop {
                let for_the_agent = tokio::select! {
                    line = from_agent.next() => {
                        let Some(line) = upward(line?.ok()?) else { continue };
                        let sent = server.send(serde_json::from_str(&line).ok()?);
                        let mut refusal = Box::pin(async move { error_reply(&line, &sent.await.err()?) });
                        // The first poll queues the message, which keeps the agent's order.
                        match futures_util::poll!(&mut refusal) {
                            Poll::Pending => sending.spawn(refusal),
                            Poll::Ready(refusal) => sending.spawn(std::future::ready(refusal)),
                        };
                        None
                    }
                    Some(refusal) = sending.join_next() => refusal.ok().flatten(),
                    message = server.receive() => downward(json!(message?).to_string()),
                    line = staged.recv() => line,
                };
                if let Some(line) = for_the_agent {
                    record_message(&line);
                    to_agent.send(line).await.ok()?;
                }
            }
        }
    }
}

impl Interceptor<'_> {
    /// What is left of `line`, which may be a batch, to be passed on.
    fn pass(
        &self,
        line: String,
        intercept: impl Fn(&mut McpStage, &mut Stage, &Value) -> Option<Interception>,
    ) -> Option<String> {
        let Some((stage, Ok(parsed))) = self.stage.as_ref().map(|stage| (stage, json::parse(&line))) else {
            return Some(line);
        };
        let is_left = |message: &Value| {
            let interception = intercept(&mut lock(&self.connection), &mut lock(stage), message);
            interception.map(|interception| self.send_later(interception)).is_none()
        };
        match parsed {
            Value::Array(mut batch) => {
                batch.retain(is_left);
                (!batch.is_empty()).then(|| json::as_text(&batch.into()))
            }
            message => is_left(&message).then_some(line),
        }
    }

    fn send_later(&self, Interception { message, delay }: Interception) {
        let to_agent = self.to_agent.clone();
        lock(&self.delays).spawn(async move {
            tokio::time::sleep(delay).await;
            let _ = to_agent.send(json::as_text(&message));
        });
    }
}

/// The answer to a request that could not be passed on. Without one, the agent would wait for ever.
fn error_reply(request: &str, error: &dyn std::fmt::Display) -> Option<String> {
    let request = json::parse(request).ok()?;
    let id = request.get("id").filter(|_| request.get("method").is_some())?;
    let error = json!({"code": -32603, "message": format!("the MCP server failed: {error}")});
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string())
}
