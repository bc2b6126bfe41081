//! An agent behind a WebSocket. One socket serves all of an attempt's turns.

use std::future::ready;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, SinkExt, Stream, StreamExt, TryStreamExt};
use reqwest_websocket::{Error, Message, Upgrade, WebSocket};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::{Framing, Reply, ResponseReader, Step};
use rook_core::run::record::wire::{Purpose, SOCKET_MESSAGE};
use rook_core::spec::profile::Request;
use rook_core::template::Binding;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use super::http::Http;
use super::stream;
use super::{Exchange, Transport};
use crate::http::body;
use crate::http::client;
use crate::http::events::StreamEvent;
use crate::http::received::Received;
use crate::lock;

/// A greeting is awaited for so many times `quiet_seconds`, and may go on for so many.
const QUIETS_TO_GREET: u32 = 8;
const QUIETS_IN_A_GREETING: u32 = 20;

/// Sends turns over a socket, and the other steps over HTTP.
pub(super) struct WebSocketTransport {
    http: Http,
    /// Whether the server speaks first. Only the run's first socket waits long to find out.
    greets: OnceCell<bool>,
}

impl Transport for WebSocketTransport {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        let mut reader = exchange.reader();
        if reader.framing() != Framing::Websocket {
            return self.http.exchange(exchange);
        }
        Box::pin(async move {
            let outcome = exchange.deadline.run(self.turn(exchange, &mut reader)).await;
            reader.finish(outcome)
        })
    }
}

impl WebSocketTransport {
    pub(super) fn new(http: Http) -> Self {
        Self { http, greets: OnceCell::new() }
    }

    /// Reads what a new socket says before it is asked, which would otherwise be taken for the answer.
    async fn read_greeting(
        &self,
        socket: &mut WebSocket,
        exchange: &Exchange<'_>,
        reader: &mut ResponseReader<'_>,
    ) -> Result<(), Failure> {
        let quiet = exchange.target.profile.response.quiet;
        let ends = Instant::now() + (quiet * QUIETS_IN_A_GREETING).min(exchange.deadline.timeout / 2).max(quiet);
        let long_wait = (quiet * QUIETS_TO_GREET).min(exchange.deadline.timeout / 4).max(quiet);
        let mut unprompted = Box::pin(messages(socket, exchange.limit()));
        let mut listen = async |patience: Duration| -> Result<bool, Failure> {
            let Ok(Some(message)) = timeout(patience, unprompted.next()).await else { return Ok(false) };
            reader.unprompted(&message?.data);
            Ok(true)
        };
        let mut own_finding = None;
        let finding_out = async || Ok::<_, Failure>(*own_finding.insert(listen(long_wait).await?));
        let greets = *self.greets.get_or_try_init(finding_out).await?;
        let mut is_speaking = match own_finding {
            Some(heard) => heard,
            None => listen(if greets { long_wait } else { quiet }).await?,
        };
        while is_speaking && Instant::now() <= ends {
            is_speaking = listen(quiet).await?;
        }
        Ok(())
    }

    async fn turn(&self, exchange: &Exchange<'_>, reader: &mut ResponseReader<'_>) -> Result<(), Failure> {
        let unsigned = self.http.request(exchange).await?;
        let mut signed = exchange.http().sign(&unsigned, None).await?;
        let profile = &exchange.target.profile;
        let names_conversation =
            profile.conversation.needs_id || profile.uses(Binding::Session) || profile.uses(Binding::Messages);
        let mut kept = lock(&exchange.attempt.resources).socket.take();
        if let Some(socket) = &mut kept
            && has_closed(socket, reader, exchange.limit())?
        {
            kept = None;
        }
        let rules = &profile.response;
        // A request with no body is all in its address, so whatever comes is the answer to it.
        let may_greet = kept.is_none() && unsigned.encoded_body().is_some();
        let mut socket = match kept {
            Some(socket) => socket,
            None if exchange.bindings.turn == 1 || names_conversation => match connect(exchange, &signed.request).await
            {
                Err(failure) if signed.is_refused(&failure) => {
                    signed = exchange.http().sign(&unsigned, Some(&signed)).await?;
                    Box::new(connect(exchange, &signed.request).await?)
                }
                socket => Box::new(socket?),
            },
            None => return Err(FailureKind::Setup.because("the socket that held this conversation has closed")),
        };
        let listening_since = Instant::now();
        if may_greet {
            self.read_greeting(&mut socket, exchange, reader).await?;
        }
        let greeting_time = listening_since.elapsed();
        exchange.attempt.add_idle_time(greeting_time);

        let message = Request { method: SOCKET_MESSAGE.into(), ..signed.request };
        let tap = exchange.attempt.tap(exchange.purpose(), &message);
        if let Some((body, _)) = message.encoded_body() {
            socket.send(Message::Text(body)).await.map_err(broke)?;
        }
        let patience = if rules.has_end_marker() { stream::AFTER_THE_END } else { rules.quiet };
        let sent_at = exchange.deadline.started + greeting_time;
        let replies = messages(&mut socket, exchange.limit())
            .inspect_ok(|reply| tap.iter().for_each(|tap| tap.receive(format!("{}\n", reply.data).as_bytes())));
        let idle = stream::feed(replies, reader, sent_at, Some(patience)).await?;
        exchange.attempt.add_idle_time(idle);
        lock(&exchange.attempt.resources).socket = Some(socket);
        Ok(())
    }
}

/// Reads what has come since the last turn, without waiting.
fn has_closed(socket: &mut WebSocket, reader: &mut ResponseReader, limit: usize) -> Result<bool, Failure> {
    let mut late = std::pin::pin!(messages(socket, limit));
    loop {
        match late.next().now_or_never() {
            None => return Ok(false),
            Some(Some(Ok(message))) => reader.unprompted(&message.data),
            Some(Some(Err(failure))) if failure.kind == FailureKind::Limit => return Err(failure),
            Some(Some(Err(_)) | None) => return Ok(true),
        }
    }
}

/// The socket's messages until it closes, up to `limit` bytes in all.
fn messages(socket: &mut WebSocket, limit: usize) -> impl Stream<Item = Result<StreamEvent, Failure>> {
    let mut total = 0;
    let open = socket.map_err(broke).try_take_while(|message| ready(Ok(!matches!(message, Message::Close { .. }))));
    open.try_filter_map(move |message| {
        let text = match message {
            Message::Text(text) => Ok(text),
            Message::Binary(bytes) => body::text(bytes.into()),
            Message::Close { .. } | Message::Ping(_) | Message::Pong(_) => return ready(Ok(None)),
        };
        total += text.as_ref().map_or(0, String::len);
        ready(if total > limit {
            Err(body::too_long(limit))
        } else {
            text.map(|data| Some(StreamEvent { name: None, data }))
        })
    })
}

fn broke(error: Error) -> Failure {
    FailureKind::Broken.because(format!("the socket broke: {}", body::innermost_cause(&error)))
}

async fn connect(exchange: &Exchange<'_>, request: &Request) -> Result<WebSocket, Failure> {
    // No message has been sent until the handshake is over, so its failures are safe to try again.
    let unsent = |error| match error {
        Error::Reqwest(error) => client::failure(error, &request.url),
        other => {
            FailureKind::Connect.because(format!("the WebSocket handshake failed: {}", body::innermost_cause(&other)))
        }
    };
    let (offers, headers): (Vec<_>, _) =
        request.headers.iter().cloned().partition(|(name, _)| name.eq_ignore_ascii_case("sec-websocket-protocol"));
    let protocols: Vec<_> = offers.iter().flat_map(|(_, offer)| offer.split(',')).map(str::trim).collect();
    if !protocols.iter().all(|protocol| protocol.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(FailureKind::Setup.because("`Sec-WebSocket-Protocol` takes names with commas between them"));
    }
    let handshake = Request { tls: request.tls.clone(), ..Request::get(request.url.clone(), headers) };
    let tap = exchange.attempt.tap(Purpose::Step(Step::Open, 0), &handshake);
    let upgrade = exchange.target.net.head(&handshake)?.upgrade().protocols(protocols);
    let response = upgrade.send().await.map_err(unsent)?;
    exchange.http().keep_cookies(request, response.headers());
    if let Some(tap) = tap {
        tap.head(response.status().as_u16(), response.headers());
    }
    if response.status() != 101 {
        let refusal = Received::of(response.into_inner(), exchange.limit());
        return Err(refusal.failure().await.during("the WebSocket handshake"));
    }
    response.into_websocket().await.map_err(unsent)
}
