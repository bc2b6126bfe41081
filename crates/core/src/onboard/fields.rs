//! A request's query and body as named fields, and back.

use serde_json::{Map, Value};

use super::curl::Curl;
use crate::text;

/// The profile's key for the body, and its fields.
pub(super) fn body_of(curl: &mut Curl) -> (&'static str, Value) {
    let Some(data) = curl.data.take() else {
        return ("multipart", if curl.multipart.is_empty() { Value::Null } else { grouped(curl.multipart.drain(..)) });
    };
    let is_form = curl.header_value("content-type").is_none_or(|kind| kind.contains("urlencoded"));
    match crate::json::parse(&data) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => ("body", json),
        _ if is_form && data.split('&').all(|pair| pair.contains('=')) && !data.starts_with('{') => {
            ("form", pairs(&data))
        }
        _ => ("body", data.into()),
    }
}

pub(super) fn pairs(encoded: &str) -> Value {
    grouped(url::form_urlencoded::parse(encoded.as_bytes()).map(|(name, value)| (name.into_owned(), value.into())))
}

/// A map in which a repeated name has a list.
fn grouped(pairs: impl Iterator<Item = (String, Value)>) -> Value {
    let mut lists = indexmap::IndexMap::<_, Vec<_>>::new();
    for (name, value) in pairs {
        lists.entry(name).or_default().push(value);
    }
    lists
        .into_iter()
        .map(|(name, mut list)| (name, if list.len() == 1 { list.remove(0) } else { list.into() }))
        .collect()
}

pub(super) fn query_text(pairs: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| {
        let value = crate::json::as_text(value);
        format!(
            "{}={}",
            text::escape_url(name),
            if value.contains("{{") || value.contains("${") { value } else { text::escape_url(&value) }
        )
    };
    let lists = pairs.as_object().into_iter().flatten();
    lists
        .flat_map(|(name, value)| crate::json::items(value).iter().map(move |item| (name, item)))
        .map(pair)
        .collect::<Vec<_>>()
        .join("&")
}

/// Turns a list of chat messages into its system messages and then the conversation. Returns whether there was one.
pub(super) fn replay_history(body: &mut Value) -> bool {
    let is_chat =
        |list: &&mut Vec<Value>| list.iter().any(|item| item["role"] == "user" && item["content"].is_string());
    let Some(list) =
        body.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Value::as_array_mut).find(is_chat)
    else {
        return false;
    };
    list.retain(|item| item["role"] == "system" || item["role"] == "developer");
    list.push("{{messages}}".into());
    true
}
