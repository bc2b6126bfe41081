//! Feeds a body to a reader: whole, as server-sent events, or line by line.

use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use rook_core::failure::{Failure, FailureKind};
use rook_core::profile::{Framing, ResponseReader};
use tokio::time::Instant;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use crate::net::{self, Chunks};

/// Stops at the stream's end marker, which may be before the end of `chunks`.
pub(super) async fn decode(
    chunks: &mut Chunks,
    reader: &mut ResponseReader<'_>,
    started: Instant,
) -> Result<(), Failure> {
    match reader.framing() {
        Framing::Sse => Box::pin(events(chunks, reader, started)).await,
        Framing::Ndjson => Box::pin(lines(chunks, reader, started)).await,
        Framing::Json | Framing::Text | Framing::Websocket => reader.body(net::text(net::bytes(chunks).await?)?),
    }
}

async fn events(chunks: &mut Chunks, reader: &mut ResponseReader<'_>, started: Instant) -> Result<(), Failure> {
    // Many servers close without the blank line that would end their last event.
    let ended = chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let mut events = sse_stream::SseByteStream::new(ended);
    while let Some(event) = events.next().await {
        let event = event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => {
                cause.downcast().map_or_else(unreadable, |failure: Box<Failure>| *failure)
            }
            other => unreadable(other),
        })?;
        let is_comment = event.data.is_none() && event.event.is_none();
        if !is_comment && reader.event(event.event.as_deref(), &event.data.unwrap_or_default(), started.elapsed())? {
            break;
        }
    }
    Ok(())
}

async fn lines(chunks: &mut Chunks, reader: &mut ResponseReader<'_>, started: Instant) -> Result<(), Failure> {
    let mut lines = FramedRead::new(StreamReader::new(chunks.map_err(io::Error::other)), LinesCodec::new());
    while let Some(line) = lines.next().await {
        let line = line.map_err(|error| match error {
            LinesCodecError::Io(cause) => cause.downcast().unwrap_or_else(unreadable),
            other => unreadable(other),
        })?;
        if !line.trim().is_empty() && reader.event(None, &line, started.elapsed())? {
            break;
        }
    }
    Ok(())
}

pub(super) async fn discard(chunks: &mut Chunks) -> Result<(), Failure> {
    chunks.try_for_each(|_| std::future::ready(Ok(()))).await
}

fn unreadable(error: impl std::fmt::Display) -> Failure {
    FailureKind::Unreadable.because(format!("the stream cannot be read: {error}"))
}

#[cfg(test)]
mod tests {
    use rook_core::profile::{ConversationContext, Profile, ProfileFile, ReplyKind, Step};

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
                let mut reader = ResponseReader::new(&profile, Step::Invoke, ConversationContext::default());
                let outcome = decode(&mut chunks, &mut reader, Instant::now()).await;
                let ReplyKind::Answered(answer) = reader.finish(outcome).unwrap().kind else { panic!("no answer") };
                assert_eq!(answer.text, "日本🙂", "{kind} at {offset}");
            }
        }
    }
}
