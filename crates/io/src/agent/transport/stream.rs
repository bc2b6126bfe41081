//! Feeds a body to a reader: whole, as server-sent events, or line by line.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::{Framing, ResponseReader};
use tokio::time::{Instant, timeout};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::http::body;
use crate::http::body::Chunks;

/// How long a connection that stays open after its end marker is listened to, in case more follows.
pub(super) const AFTER_THE_END: Duration = Duration::from_millis(50);
/// A server that sends keep-alives for ever is not waited for beyond so many such pauses.
const MOST_PAUSES: u32 = 20;

/// One event of a stream, or one message of a socket.
pub(super) struct StreamEvent {
    pub(super) name: Option<String>,
    pub(super) data: String,
}

/// Reads to the end of `chunks`, or with `patience`, until they are silent that long after the end marker. Returns the
/// time that was spent in such silence, which is not the agent's.
pub(super) async fn decode(
    chunks: &mut Chunks,
    reader: &mut ResponseReader<'_>,
    started: Instant,
    patience: Option<Duration>,
) -> Result<Duration, Failure> {
    match reader.framing() {
        Framing::Sse => Box::pin(feed(sse_events(chunks), reader, started, patience)).await,
        Framing::Ndjson => Box::pin(feed(lines(chunks), reader, started, patience)).await,
        Framing::Json | Framing::Text | Framing::Websocket => {
            reader.body(body::text(body::bytes(chunks).await?)?)?;
            Ok(Duration::ZERO)
        }
    }
}

/// As [`decode`], for events that are already apart.
pub(super) async fn feed(
    events: impl Stream<Item = Result<StreamEvent, Failure>>,
    reader: &mut ResponseReader<'_>,
    started: Instant,
    patience: Option<Duration>,
) -> Result<Duration, Failure> {
    let mut events = std::pin::pin!(events);
    let mut ended_at: Option<Instant> = None;
    loop {
        let waiting_since = Instant::now();
        let next = match ended_at.zip(patience) {
            None => events.next().await,
            Some((ended_at, patience)) if ended_at.elapsed() > patience * MOST_PAUSES => return Ok(ended_at.elapsed()),
            // The reply is whole, so a connection that now breaks or lingers has lost nothing of it.
            Some((_, patience)) => match timeout(patience, events.next()).await {
                Ok(Some(Ok(event))) => Some(Ok(event)),
                Ok(Some(Err(failure))) if failure.kind == FailureKind::Limit => return Err(failure),
                Ok(Some(Err(_)) | None) | Err(_) => return Ok(waiting_since.elapsed()),
            },
        };
        let Some(StreamEvent { name, data }) = next.transpose()? else { return Ok(Duration::ZERO) };
        if reader.event(name.as_deref(), &data, started.elapsed())? {
            ended_at.get_or_insert_with(Instant::now);
        }
    }
}

fn sse_events(chunks: &mut Chunks) -> impl Stream<Item = Result<StreamEvent, Failure>> {
    // Many servers close without the blank line that would end their last event.
    let ended = chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let events = sse_stream::SseByteStream::new(ended).map_err(|error| match error {
        sse_stream::Error::Body(cause) => cause.downcast().map_or_else(unreadable, |failure: Box<Failure>| *failure),
        other => unreadable(other),
    });
    let without_comments = events.try_filter(|event| std::future::ready(event.data.is_some() || event.event.is_some()));
    without_comments.map_ok(|event| StreamEvent { name: event.event, data: event.data.unwrap_or_default() })
}

fn lines(chunks: &mut Chunks) -> impl Stream<Item = Result<StreamEvent, Failure>> {
    let lines = FramedRead::new(StreamReader::new(chunks.map_err(io::Error::other)), LinesCodec::new());
    let lines = lines.map_err(|error| match error {
        LinesCodecError::Io(cause) => cause.downcast().unwrap_or_else(unreadable),
        other => unreadable(other),
    });
    lines.try_filter(|line| std::future::ready(!line.trim().is_empty())).map_ok(|data| StreamEvent { name: None, data })
}

fn unreadable(error: impl std::fmt::Display) -> Failure {
    FailureKind::Unreadable.because(format!("the stream cannot be read: {error}"))
}

#[cfg(test)]
mod tests {
    use rook_core::observe::reply::{ConversationContext, ReplyKind, Step};
    use rook_core::spec::profile::{Profile, ProfileFile};

    use super::*;

    #[tokio::test]
    async fn text_split_at_every_byte_offset_is_exact() {
        for (kind, wire) in [("sse", "data: {\"t\":\"日本🙂\"}\r\n\r\n"), ("ndjson", "{\"t\":\"日本🙂\"}\r\n")]
        {
            let text = format!(
                "invoke: {{url: 'http://x', body: '{{{{goal}}}}'}}\nresponse: {{kind: {kind}, delta_path: $.t}}"
            );
            let profile = Profile::compile("p", &ProfileFile::parse("p", &text).unwrap().0, &|_| None).unwrap();
            for offset in 0..wire.len() {
                let (head, tail) = wire.as_bytes().split_at(offset);
                let mut chunks = stream::iter([head, tail].map(|piece| Ok(Bytes::from_static(piece)))).boxed();
                let mut reader = ResponseReader::new(&profile.response, Step::Invoke, ConversationContext::default());
                let outcome = decode(&mut chunks, &mut reader, Instant::now(), None).await.map(drop);
                let ReplyKind::Answered(answer) = reader.finish(outcome).unwrap().kind else { panic!("no answer") };
                assert_eq!(answer.text, "日本🙂", "{kind} at {offset}");
            }
        }
    }
}
