//! Reads a batch of spans, in protobuf or JSON.

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use rook_core::observe::evidence::TraceSpan;
use rook_core::observe::trace::ReadSpan;
use serde_json::{Map, Value};

use super::inbox::Inbox;
use super::otlp_json;
use prost::encoding;

/// No trace keeps more, and a span takes many times its size to decode.
const SPAN_BYTES: usize = 16 << 20;
/// A batch with more is given up whole.
const MOST_BAD_SPANS: usize = 100;

/// Gives `inbox` the spans in `batch`, one at a time, or says why it cannot be read. A bad span costs its own trace.
pub(super) fn deliver(inbox: &Inbox, batch: &[u8], is_json: bool) -> Result<(), String> {
    let mut bad_spans = 0;
    let mut take = |bytes: &[u8]| {
        if !is_json && is_of_no_use(inbox, bytes) {
            return Ok(());
        }
        let decode = || if is_json { otlp_json::span(bytes) } else { Span::decode(bytes).ok() };
        let span = (bytes.len() <= SPAN_BYTES).then(decode).flatten();
        match span.and_then(|span| Some((span.trace_id.as_slice().try_into().ok()?, span))) {
            Some((id, span)) => inbox.add(u128::from_be_bytes(id), ReadSpan::of(converted(span))),
            None if bad_spans == MOST_BAD_SPANS => return Err("too many of its spans cannot be read".to_owned()),
            None => {
                bad_spans += 1;
                inbox.lose_batch(bytes);
            }
        }
        Ok(())
    };
    let read = if is_json { otlp_json::each_span(batch, &mut take) } else { each_field(batch, &[1, 2, 2], &mut take) };
    read.inspect_err(|_| inbox.lose_batch(batch))
}

/// A busy agent exports far more spans than are of rook's traces. Of the others, only a tool's matters.
fn is_of_no_use(inbox: &Inbox, span: &[u8]) -> bool {
    // The trace's id is the first field, with its key and its length.
    let id = span.strip_prefix(&[0x0a, 16]).and_then(<[u8]>::first_chunk).map(|id| u128::from_be_bytes(*id));
    let may_be_a_tools = || [&b"ool"[..], b"OOL"].iter().any(|mark| memchr::memmem::find(span, mark).is_some());
    id.is_some_and(|id| inbox.is_foreign(id)) && !may_be_a_tools()
}

/// Gives `take` each message that the field numbers in `path` lead to.
fn each_field(
    mut message: &[u8],
    path: &[u32],
    take: &mut dyn FnMut(&[u8]) -> Result<(), String>,
) -> Result<(), String> {
    let Some((wanted, below)) = path.split_first() else { return take(message) };
    let failed = |why: prost::DecodeError| why.to_string();
    while !message.is_empty() {
        let (number, kind) = encoding::decode_key(&mut message).map_err(failed)?;
        if number != *wanted || kind != encoding::WireType::LengthDelimited {
            encoding::skip_field(kind, number, &mut message, Default::default()).map_err(failed)?;
            continue;
        }
        let length = encoding::decode_varint(&mut message).map_err(failed)?;
        each_field(message.split_off(..length as usize).ok_or("it is cut short")?, below, take)?;
    }
    Ok(())
}

/// A `google.rpc.Status` with the code INVALID_ARGUMENT.
pub(super) fn refusal(why: &String) -> Vec<u8> {
    let mut status = Vec::new();
    encoding::int32::encode(1, &3, &mut status);
    encoding::string::encode(2, why, &mut status);
    status
}

fn converted(span: Span) -> TraceSpan {
    let hex = |id: &[u8]| id.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
    let mut attributes = map_of(span.attributes);
    // Strands records a tool's arguments in an event.
    if let Some(event) = span.events.iter().find(|event| event.name == "gen_ai.tool.message")
        && attributes.get("gen_ai.operation.name").is_some_and(|kind| kind == "execute_tool")
        && let Some(content) = map_of(event.attributes.clone()).remove("content")
    {
        attributes.entry("gen_ai.tool.call.arguments").or_insert(content);
    }
    let failed = span.status.filter(|status| status.code == StatusCode::Error as i32);
    let error = failed.map(|status| {
        let exception =
            span.events.into_iter().find(|event| event.name == "exception").map(|event| map_of(event.attributes));
        let said = [exception.as_ref().and_then(|own| own.get("exception.message")), attributes.get("error.type")];
        let mut said =
            [status.message.as_str()].into_iter().chain(said.into_iter().flatten().filter_map(Value::as_str));
        said.find(|text| !text.is_empty()).unwrap_or("error").to_owned()
    });
    TraceSpan {
        span_id: hex(&span.span_id),
        parent_span_id: hex(&span.parent_span_id),
        name: span.name,
        is_client: span.kind == SpanKind::Client as i32,
        start_us: span.start_time_unix_nano / 1000,
        duration_us: span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano) / 1000,
        error,
        attributes,
    }
}

fn map_of(pairs: Vec<KeyValue>) -> Map<String, Value> {
    pairs.into_iter().filter_map(|pair| Some((pair.key, value_of(pair.value?)?))).collect()
}

fn value_of(value: AnyValue) -> Option<Value> {
    use any_value::Value::*;
    Some(match value.value? {
        StringValue(text) => text.into(),
        BoolValue(flag) => flag.into(),
        IntValue(number) => number.into(),
        DoubleValue(number) => number.into(),
        ArrayValue(list) => list.values.into_iter().map(|item| value_of(item).unwrap_or_default()).collect(),
        KvlistValue(map) => map_of(map.values).into(),
        BytesValue(bytes) => String::from_utf8_lossy(&bytes).into(),
        StringValueStrindex(_) => return None,
    })
}
