//! A response's body: bounded, and read as text.

use std::error::Error;

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use rook_core::limits;
use rook_core::observe::evidence::failure::{Failure, FailureKind};

/// A body or a pipe, piece by piece.
pub(crate) type Chunks = BoxStream<'static, Result<Bytes, Failure>>;

/// The innermost cause, which is the one that says what happened.
pub(crate) fn innermost_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost_cause)
}

pub(crate) fn capped(chunks: impl Stream<Item = Result<Bytes, Failure>> + Send + 'static, limit: usize) -> Chunks {
    let mut total = 0;
    let within = move |chunk: Result<Bytes, Failure>| {
        total += chunk.as_ref().map_or(0, Bytes::len);
        if total > limit { Err(too_long(limit)) } else { chunk }
    };
    chunks.map(within).boxed()
}

pub(crate) fn too_long(limit: usize) -> Failure {
    FailureKind::Limit.because(limits::exceeded("the reply", limit, "reply_bytes"))
}

pub(crate) async fn bytes(chunks: &mut Chunks) -> Result<Vec<u8>, Failure> {
    let mut whole = Vec::new();
    while let Some(chunk) = chunks.next().await {
        whole.extend_from_slice(&chunk?);
    }
    Ok(whole)
}

pub(crate) fn text(bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map(without_mark).map_err(|error| {
        let partial = String::from_utf8_lossy(error.as_bytes()).into_owned();
        FailureKind::Unreadable
            .because(format!("the response is not UTF-8 text: {}", error.utf8_error()))
            .with_partial(partial)
    })
}

fn without_mark(text: String) -> String {
    text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)
}
