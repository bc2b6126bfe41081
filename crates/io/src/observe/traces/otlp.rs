//! Reads a batch of spans, in protobuf or JSON.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use rook_core::observe::evidence::TraceSpan;
use rook_core::observe::trace::ReadSpan;
use serde_json::{Map, Value};

use super::inbox::Inbox;

/// Gives `inbox` the spans in `batch`, or says why it cannot be read.
pub(super) fn deliver(inbox: &Inbox, batch: &[u8], is_json: bool) -> Result<(), String> {
    let request: Result<ExportTraceServiceRequest, _> = match is_json {
        true => serde_json::from_slice(batch).map_err(|why| why.to_string()),
        false => Message::decode(batch).map_err(|why| why.to_string()),
    };
    let request = request.inspect_err(|_| inbox.lose_batch(batch))?;
    let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
    for span in scopes.flat_map(|scope| scope.spans) {
        let id = span.trace_id.as_slice().try_into().map_or(0, u128::from_be_bytes);
        inbox.add(id, ReadSpan::of(converted(span)));
    }
    Ok(())
}

fn converted(span: Span) -> TraceSpan {
    let hex = |id: &[u8]| id.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
    let attributes = map_of(span.attributes);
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
