//! Cuts a body into server-sent events, or into lines.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use super::body::Chunks;

/// One event of a stream, or one message of a socket.
pub(crate) struct StreamEvent {
    pub(crate) name: Option<String>,
    pub(crate) data: String,
}

pub(crate) fn server_sent(chunks: &mut Chunks) -> impl Stream<Item = Result<StreamEvent, Failure>> {
    // Many servers close without the blank line that would end their last event.
    let ended = chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let events = sse_stream::SseByteStream::new(ended).map_err(|error| match error {
        sse_stream::Error::Body(cause) => cause.downcast().map_or_else(unreadable, |failure: Box<Failure>| *failure),
        other => unreadable(other),
    });
    let without_comments = events.try_filter(|event| std::future::ready(event.data.is_some() || event.event.is_some()));
    without_comments.map_ok(|event| StreamEvent { name: event.event, data: event.data.unwrap_or_default() })
}

pub(crate) fn lines(chunks: &mut Chunks) -> impl Stream<Item = Result<StreamEvent, Failure>> {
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
