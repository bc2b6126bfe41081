//! The body of a model's answer, in a form that can be searched, stored and sent again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;

/// A whole answer. In a recording, the name of its form is its key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    #[serde(rename = "response")]
    Json(Value),
    Events(Vec<Event>),
    Text(String),
    Base64(String),
}

/// One server-sent event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    #[serde(default, rename = "event", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A JSON object, or else the event's text.
    pub data: Value,
}

impl Event {
    pub fn new(name: Option<String>, data: &str) -> Self {
        Self { name, data: json::parse(data).ok().filter(Value::is_object).unwrap_or_else(|| data.into()) }
    }
}

impl Body {
    /// For a body that is no stream of events.
    pub fn of(bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes) {
            Ok(text) => json::parse(text).map_or_else(|_| Self::Text(text.into()), Self::Json),
            Err(_) => Self::Base64(STANDARD.encode(bytes)),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let written = |event: &Event| {
            let name = event.name.as_ref().map(|name| format!("event: {name}\n")).unwrap_or_default();
            format!("{name}data: {}\n\n", json::as_text(&event.data).replace('\n', "\ndata: "))
        };
        match self {
            Self::Json(value) => json::to_text(value).into(),
            Self::Events(events) => events.iter().map(written).collect::<String>().into(),
            Self::Text(text) => text.clone().into(),
            Self::Base64(encoded) => STANDARD.decode(encoded).unwrap_or_default(),
        }
    }

    pub fn usual_type(&self) -> &'static str {
        if matches!(self, Self::Events(_)) { "text/event-stream" } else { "application/json" }
    }

    /// Its JSON values.
    pub(super) fn values(&self) -> Vec<&Value> {
        match self {
            Self::Json(value) => json::items(value).iter().collect(),
            Self::Events(events) => events.iter().map(|event| &event.data).collect(),
            Self::Text(_) | Self::Base64(_) => Vec::new(),
        }
    }

    pub fn change_texts(&mut self, change: &impl Fn(&mut String)) {
        match self {
            Self::Json(value) => json::change_strings(value, change),
            Self::Events(events) => events.iter_mut().for_each(|event| json::change_strings(&mut event.data, change)),
            Self::Text(text) => change(text),
            Self::Base64(_) => {}
        }
    }
}
