//! Joins the pieces of a streamed answer, so that a secret or an id which was sent in two is found whole.

use std::collections::HashMap;

use serde_json::Value;

use super::api::Api;
use super::body::Body;
use crate::json;

/// A string in an event, and the text that it is a piece of.
struct Piece {
    text: String,
    pointer: String,
}

impl Body {
    /// Moves each text into its first piece, and drops the events that then tell nothing.
    pub fn join_pieces(&mut self, api: Api) {
        match self {
            Self::Events(events) => {
                let mut is_kept = join(api, events.iter_mut().map(|event| &mut event.data).collect()).into_iter();
                events.retain(|_| is_kept.next() == Some(true));
            }
            // Gemini streams a list unless it is asked for events.
            Self::Json(Value::Array(events)) => {
                let mut is_kept = join(api, events.iter_mut().collect()).into_iter();
                events.retain(|_| is_kept.next() == Some(true));
            }
            _ => {}
        }
    }
}

/// Gives, for each event, whether it is still needed.
fn join(api: Api, mut events: Vec<&mut Value>) -> Vec<bool> {
    let mut first_pieces = HashMap::<String, (usize, String)>::new();
    let mut calls_so_far = 0;
    let mut is_kept = Vec::new();
    for n in 0..events.len() {
        let (pieces, tells_more) = pieces_of(api, events[n], &mut calls_so_far);
        let mut is_needed = tells_more || pieces.is_empty() || n + 1 == events.len();
        for Piece { text, pointer } in pieces {
            let (at, first) = first_pieces.entry(text).or_insert_with(|| (n, pointer.clone()));
            if (*at, &*first) == (n, &pointer) {
                is_needed = true;
            } else if let Some(Value::String(piece)) =
                events[n].pointer_mut(&pointer).map(|own| std::mem::replace(own, "".into()))
                && let Some(Value::String(whole)) = events[*at].pointer_mut(first)
            {
                whole.push_str(&piece);
            }
        }
        is_kept.push(is_needed);
    }
    is_kept
}

/// The pieces in `event`, and whether it holds anything else that a client needs.
fn pieces_of(api: Api, event: &Value, calls_so_far: &mut usize) -> (Vec<Piece>, bool) {
    let mut pieces = Vec::new();
    let mut tells_more = false;
    let mut add = |text: String, pointer: String| {
        let is_a_piece = event.pointer(&pointer).and_then(Value::as_str).is_some_and(|piece| !piece.is_empty());
        pieces.extend(is_a_piece.then_some(Piece { text, pointer }));
    };
    match api {
        Api::Chat => {
            tells_more = !event["usage"].is_null();
            for (n, choice) in json::children(&event["choices"]).enumerate() {
                let index = &choice["index"];
                tells_more |= !choice["finish_reason"].is_null() || !choice["logprobs"].is_null();
                for (key, value) in choice["delta"].as_object().into_iter().flatten() {
                    match (key.as_str(), value) {
                        ("role", _) | (_, Value::Null) => {}
                        (_, Value::String(_)) => add(format!("{index} {key}"), format!("/choices/{n}/delta/{key}")),
                        ("tool_calls", Value::Array(calls)) => {
                            for (at, call) in calls.iter().enumerate() {
                                // Some servers give every call the same number.
                                let begins = !json::is_blank(&call["function"]["name"]);
                                *calls_so_far += usize::from(begins);
                                tells_more |= begins || !json::is_blank(&call["id"]);
                                let number = call["index"].as_u64().filter(|number| *number > 0);
                                let text =
                                    format!("{index} {number:?} {}", if number.is_none() { *calls_so_far } else { 0 });
                                add(text, format!("/choices/{n}/delta/tool_calls/{at}/function/arguments"));
                            }
                        }
                        _ => tells_more = true,
                    }
                }
            }
        }
        Api::Responses if !event["type"].as_str().is_some_and(|kind| kind.contains("audio")) => {
            let place =
                ["type", "item_id", "output_index", "content_index", "summary_index"].map(|key| event[key].to_string());
            add(place.concat(), "/delta".into());
        }
        Api::Responses => {}
        Api::Messages => {
            for key in ["text", "partial_json", "thinking"] {
                add(format!("{} {key}", event["index"]), format!("/delta/{key}"));
            }
        }
        Api::Gemini => {
            for (n, candidate) in json::children(&event["candidates"]).enumerate() {
                tells_more |=
                    candidate.as_object().into_iter().flatten().any(|(key, _)| key != "content" && key != "index");
                for (at, part) in json::children(&candidate["content"]["parts"]).enumerate() {
                    *calls_so_far += usize::from(part.get("text").is_none());
                    tells_more |=
                        part.as_object().into_iter().flatten().any(|(key, _)| key != "text" && key != "thought");
                    let text = format!("{} {} {calls_so_far}", candidate["index"], part["thought"]);
                    add(text, format!("/candidates/{n}/content/parts/{at}/text"));
                }
            }
        }
    }
    (pieces, tells_more)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::observe::gateway::{Event, ModelReply};

    #[test]
    fn joining_changes_nothing_that_a_client_reads() {
        let delta = |delta| json!({"choices": [{"index": 0, "delta": delta}]});
        let call = |index, name: Value, piece| {
            delta(json!({"tool_calls": [{"index": index, "function": {"name": name, "arguments": piece}}]}))
        };
        let events = [
            delta(json!({"role": "assistant", "content": "sk-12"})),
            delta(json!({"content": "34"})),
            call(0, "a".into(), ""),
            call(0, Value::Null, "{\"n\""),
            call(0, Value::Null, ":1}"),
            call(1, "b".into(), "{"),
            call(1, Value::Null, "}"),
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}),
            "[DONE]".into(),
        ];
        let mut body = Body::Events(events.map(|data| Event { name: None, data }).into());
        let before = ModelReply::read(Api::Chat, &body);
        body.join_pieces(Api::Chat);
        assert_eq!(ModelReply::read(Api::Chat, &body), before);
        assert_eq!((before.said.as_str(), before.calls.len(), body.values().len()), ("sk-1234", 2, 6));
        assert!(String::from_utf8(body.to_bytes()).unwrap().contains("sk-1234"));
    }
}
