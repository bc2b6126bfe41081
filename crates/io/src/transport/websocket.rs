//! An agent behind a WebSocket. One socket serves all of an attempt's turns.

use futures_util::future::BoxFuture;
use futures_util::{SinkExt, StreamExt};
use reqwest_websocket::{Error, Message, Upgrade, WebSocket};
use rook_core::failure::{Failure, FailureKind};
use rook_core::profile::{Framing, Reply, Request, ResponseReader};
use rook_core::template::Binding;

use super::http::Http;
use super::{Exchange, Transport};
use crate::{lock, net};

/// Sends turns over a socket, and the other steps over HTTP.
pub(super) struct WebSocketTransport(pub(super) Http);

impl Transport for WebSocketTransport {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        let mut reader = exchange.reader();
        if reader.framing() != Framing::Websocket {
            return self.0.exchange(exchange);
        }
        Box::pin(async move {
            let outcome = exchange.deadline.run(self.turn(exchange, &mut reader)).await;
            reader.finish(outcome)
        })
    }
}

impl WebSocketTransport {
    async fn turn(&self, exchange: &Exchange<'_>, reader: &mut ResponseReader<'_>) -> Result<(), Failure> {
        let request = self.0.request(exchange).await?;
        let profile = &exchange.target.profile;
        let names_conversation =
            profile.conversation.needs_id || profile.uses(Binding::Session) || profile.uses(Binding::Messages);
        let resources = lock(&exchange.attempt.resources).socket.take();
        let mut socket = match resources {
            Some(socket) => socket,
            None if exchange.bindings.turn == 1 || names_conversation => Box::new(connect(exchange, &request).await?),
            None => return Err(FailureKind::Setup.because("the socket that held this conversation has closed")),
        };
        let broke =
            |error: Error| FailureKind::Broken.because(format!("the socket broke: {}", net::innermost_cause(&error)));
        if let Some((body, _)) = request.encoded_body() {
            socket.send(Message::Text(body)).await.map_err(broke)?;
        }
        let mut room = exchange.limit();
        while let Some(message) = socket.next().await {
            let text = match message.map_err(broke)? {
                Message::Text(text) => text,
                Message::Binary(bytes) => net::text(bytes.into())?,
                Message::Close { .. } => break,
                Message::Ping(_) | Message::Pong(_) => continue,
            };
            room = room.checked_sub(text.len()).ok_or_else(|| net::too_long(exchange.limit()))?;
            if reader.event(None, &text, exchange.deadline.started.elapsed())? {
                lock(&exchange.attempt.resources).socket = Some(socket);
                break;
            }
        }
        Ok(())
    }
}

async fn connect(exchange: &Exchange<'_>, request: &Request) -> Result<WebSocket, Failure> {
    // No message has been sent until the handshake is over, so its failures are safe to try again.
    let unsent = |error| match error {
        Error::Reqwest(error) => net::failure(error, &request.url),
        other => {
            FailureKind::Connect.because(format!("the WebSocket handshake failed: {}", net::innermost_cause(&other)))
        }
    };
    let handshake = Request::get(request.url.clone(), request.headers.clone());
    let response = exchange.target.net.head(&handshake)?.upgrade().send().await.map_err(unsent)?;
    if response.status() != 101 {
        return Err(net::status_failure(response.into_inner()).await.during("the WebSocket handshake"));
    }
    response.into_websocket().await.map_err(unsent)
}
