//! Feeds a body to a reader: whole, as server-sent events, or line by line.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::{Framing, ResponseReader};
use tokio::time::{Instant, timeout};

use crate::http::body;
use crate::http::body::Chunks;
use crate::http::events::{self, StreamEvent};

/// How long a connection that stays open after its end marker is listened to, in case more follows.
pub(super) const AFTER_THE_END: Duration = Duration::from_millis(50);
/// A server that sends keep-alives for ever is not waited for beyond so many such pauses.
const MOST_PAUSES: u32 = 20;

/// Reads to the end of `chunks`, or with `patience`, until they are silent that long after the end marker. Returns the
/// time that was spent in such silence, which is not the agent's.
pub(super) async fn decode(
    chunks: &mut Chunks,
    reader: &mut ResponseReader<'_>,
    started: Instant,
    patience: Option<Duration>,
) -> Result<Duration, Failure> {
    match reader.framing() {
        Framing::Sse => Box::pin(feed(events::server_sent(chunks), reader, started, patience)).await,
        Framing::Ndjson => Box::pin(feed(events::lines(chunks), reader, started, patience)).await,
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
        let next = match ended_at.zip(patience) {
            None => events.next().await,
            Some((ended_at, patience)) if ended_at.elapsed() > patience * MOST_PAUSES => return Ok(ended_at.elapsed()),
            // The reply is whole, so a connection that now breaks or lingers has lost nothing of it.
            Some((_, patience)) => {
                let waiting_since = Instant::now();
                match timeout(patience, events.next()).await {
                    Ok(Some(Ok(event))) => Some(Ok(event)),
                    Ok(Some(Err(failure))) if failure.kind == FailureKind::Limit => return Err(failure),
                    Ok(Some(Err(_)) | None) | Err(_) => return Ok(waiting_since.elapsed()),
                }
            }
        };
        let Some(StreamEvent { name, data }) = next.transpose()? else { return Ok(Duration::ZERO) };
        if reader.event(name.as_deref(), &data, || started.elapsed())? {
            ended_at.get_or_insert_with(Instant::now);
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures_util::stream;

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
