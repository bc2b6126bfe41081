//! OTLP in JSON, with all the forms that protobuf's JSON mapping allows.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList, any_value};
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use rook_core::json;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// A batch, a resource or a scope, with its spans not yet parsed.
#[derive(Deserialize)]
struct Level<'a> {
    #[serde(borrow, rename = "resourceSpans", alias = "scopeSpans", alias = "resource_spans", alias = "scope_spans")]
    below: Option<Vec<Level<'a>>>,
    #[serde(borrow)]
    spans: Option<Vec<&'a RawValue>>,
}

pub(super) fn each_span(batch: &[u8], take: &mut dyn FnMut(&[u8]) -> Result<(), String>) -> Result<(), String> {
    let batch: Level = serde_json::from_slice(batch).map_err(|why| why.to_string())?;
    let scopes = batch.below.iter().flatten().flat_map(|resource| resource.below.iter().flatten());
    scopes.flat_map(|scope| scope.spans.iter().flatten()).try_for_each(|span| take(span.get().as_bytes()))
}

pub(super) fn span(bytes: &[u8]) -> Option<Span> {
    let span = json::parse(str::from_utf8(bytes).ok()?).ok()?;
    let time = |key: &str| if span[key].is_null() { Some(0) } else { text(&span[key]).parse().ok() };
    let is = |value: &Value, number: i32, name: &str| if *value == number || *value == name { number } else { 0 };
    let event = |event: &Value| {
        Some(Event { name: text(&event["name"]), attributes: pairs(&event["attributes"])?, ..Event::default() })
    };
    let status = &span["status"];
    Some(Span {
        trace_id: id(&span["traceId"])?,
        span_id: id(&span["spanId"])?,
        parent_span_id: id(&span["parentSpanId"])?,
        name: text(&span["name"]),
        kind: is(&span["kind"], SpanKind::Client as i32, "SPAN_KIND_CLIENT"),
        start_time_unix_nano: time("startTimeUnixNano")?,
        end_time_unix_nano: time("endTimeUnixNano")?,
        attributes: pairs(&span["attributes"])?,
        events: list(&span["events"])?.iter().map(event).collect::<Option<_>>()?,
        status: Some(Status {
            message: text(&status["message"]),
            code: is(&status["code"], StatusCode::Error as i32, "STATUS_CODE_ERROR"),
        }),
        ..Span::default()
    })
}

/// Null stands for any field's default.
fn text(value: &Value) -> String {
    if value.is_null() { String::new() } else { json::as_text(value) }
}

fn list(value: &Value) -> Option<&[Value]> {
    if value.is_null() { Some(&[]) } else { value.as_array().map(Vec::as_slice) }
}

/// OTLP asks for hex, and a plain protobuf library writes base64.
fn id(value: &Value) -> Option<Vec<u8>> {
    let written = text(value);
    match (written.len(), u128::from_str_radix(&written, 16)) {
        (length @ (16 | 32), Ok(number)) => Some(number.to_be_bytes()[16 - length / 2..].to_vec()),
        _ => STANDARD_PAD_INDIFFERENT.decode(written).ok(),
    }
}

fn pairs(value: &Value) -> Option<Vec<KeyValue>> {
    let pair =
        |pair: &Value| KeyValue { key: text(&pair["key"]), value: Some(any(&pair["value"])), ..KeyValue::default() };
    Some(list(value)?.iter().map(pair).collect())
}

fn any(value: &Value) -> AnyValue {
    use any_value::Value::*;
    let read = |(kind, own): (&String, &Value)| match kind.as_str() {
        _ if own.is_null() => None,
        "boolValue" => own.as_bool().map(BoolValue),
        "intValue" => text(own).parse().ok().map(IntValue),
        "doubleValue" => text(own).parse().ok().map(DoubleValue),
        "arrayValue" => Some(ArrayValue(self::ArrayValue { values: list(&own["values"])?.iter().map(any).collect() })),
        "kvlistValue" => Some(KvlistValue(KeyValueList { values: pairs(&own["values"])? })),
        "bytesValue" => STANDARD_PAD_INDIFFERENT.decode(text(own)).ok().map(BytesValue),
        _ => Some(StringValue(text(own))),
    };
    AnyValue { value: value.as_object().into_iter().flatten().find_map(read) }
}
