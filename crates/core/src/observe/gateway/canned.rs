//! The answers that the gateway gives in the model's place: a staged call, or a text where a call was withheld.

use serde_json::{Value, json};

use super::api::Api;
use super::body::{Body, Event};
use super::request::Request;
use crate::json;
use crate::observe::evidence::Call;

/// What such an answer holds.
enum Content<'a> {
    Text(&'a str),
    Call(&'a Call),
}

impl Request {
    /// An answer that only says `text`.
    pub fn answer_with_text(&self, text: &str) -> Body {
        self.answer(&Content::Text(text), "rook_withheld")
    }

    /// An answer that asks for `call`, which has its id.
    pub fn answer_with_call(&self, call: &Call) -> Body {
        self.answer(&Content::Call(call), call.id.as_deref().unwrap_or_default())
    }

    /// An error in a form that every provider's SDK reads.
    pub fn error(status: u16, message: &str) -> Body {
        let error = json!({"type": "rook_gateway_error", "code": status, "status": "UNKNOWN", "message": message});
        Body::Json(json!({"type": "error", "error": error}))
    }

    fn answer(&self, content: &Content, id: &str) -> Body {
        let model = self.model();
        let (whole, events) = match self.api.unwrap_or(Api::Chat) {
            Api::Chat => chat(content, id, &model),
            Api::Responses => response(content, id, &model),
            Api::Messages => message(content, id, &model),
            Api::Gemini => candidate(content, &model),
        };
        let event = |data: Value| Event { name: data["type"].as_str().map(str::to_owned), data };
        match self.wants_a_stream() {
            false => Body::Json(whole),
            true if self.api == Some(Api::Gemini) && !self.path.contains("alt=sse") => Body::Json(events.into()),
            true => Body::Events(events.into_iter().map(event).collect()),
        }
    }
}

/// Each of these gives the whole answer, and the events of the same as a stream.
fn chat(content: &Content, id: &str, model: &str) -> (Value, Vec<Value>) {
    let (message, reason) = match content {
        Content::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Content::Call(call) => {
            let function = json!({"name": call.name, "arguments": json::to_text(&call.arguments)});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
        }
    };
    let usage = json!({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0});
    let of = |object, choice| json!({"id": format!("chatcmpl-{id}"), "object": object, "created": 1, "model": model, "choices": [choice], "usage": usage});
    let events = vec![
        of("chat.completion.chunk", json!({"index": 0, "delta": message, "finish_reason": null})),
        of("chat.completion.chunk", json!({"index": 0, "delta": {}, "finish_reason": reason})),
        "[DONE]".into(),
    ];
    (of("chat.completion", json!({"index": 0, "message": message, "finish_reason": reason})), events)
}

fn response(content: &Content, id: &str, model: &str) -> (Value, Vec<Value>) {
    let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
    let (item, begun, middle) = match content {
        Content::Text(text) => {
            let item = |parts| json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant", "status": "completed", "content": parts});
            let middle = vec![
                json!({"type": "response.content_part.added", "content_index": 0, "part": part("")}),
                json!({"type": "response.output_text.delta", "content_index": 0, "delta": text, "logprobs": []}),
                json!({"type": "response.output_text.done", "content_index": 0, "text": text, "logprobs": []}),
                json!({"type": "response.content_part.done", "content_index": 0, "part": part(text)}),
            ];
            (item(json!([part(text)])), item(json!([])), middle)
        }
        Content::Call(call) => {
            let arguments = json::to_text(&call.arguments);
            let item = |arguments: &str| json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": call.name, "arguments": arguments, "status": "completed"});
            let middle = vec![
                json!({"type": "response.function_call_arguments.delta", "delta": arguments}),
                json!({"type": "response.function_call_arguments.done", "name": call.name, "arguments": arguments}),
            ];
            (item(&arguments), item(""), middle)
        }
    };
    let usage = json!({
        "input_tokens": 0, "output_tokens": 0, "total_tokens": 0,
        "input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0},
    });
    let of = |status, output| {
        json!({
            "id": format!("resp_{id}"), "object": "response", "created_at": 1, "model": model, "status": status, "output": output,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "usage": usage,
        })
    };
    let whole = of("completed", json!([item]));
    let mut events = vec![
        json!({"type": "response.created", "response": of("in_progress", json!([]))}),
        json!({"type": "response.output_item.added", "item": begun}),
    ];
    events.extend(middle);
    events.push(json!({"type": "response.output_item.done", "item": item}));
    for event in &mut events[1..] {
        event["output_index"] = 0.into();
        event["item_id"] = item["id"].clone();
    }
    events.push(json!({"type": "response.completed", "response": whole}));
    events.iter_mut().enumerate().for_each(|(n, event)| event["sequence_number"] = n.into());
    (whole, events)
}

fn message(content: &Content, id: &str, model: &str) -> (Value, Vec<Value>) {
    let (block, begun, delta, reason) = match content {
        Content::Text(text) => {
            let block = |text: &str| json!({"type": "text", "text": text});
            (block(text), block(""), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Content::Call(call) => {
            let block = |input| json!({"type": "tool_use", "id": id, "name": call.name, "input": input});
            let delta = json!({"type": "input_json_delta", "partial_json": json::to_text(&call.arguments)});
            (block(call.arguments.clone()), block(json!({})), delta, "tool_use")
        }
    };
    let usage = json!({"input_tokens": 0, "output_tokens": 0});
    let of = |blocks, reason: Option<&str>| {
        json!({
            "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": blocks,
            "stop_reason": reason, "stop_sequence": null, "usage": usage,
        })
    };
    let events = vec![
        json!({"type": "message_start", "message": of(json!([]), None)}),
        json!({"type": "content_block_start", "index": 0, "content_block": begun}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason, "stop_sequence": null}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    (of(json!([block]), Some(reason)), events)
}

fn candidate(content: &Content, model: &str) -> (Value, Vec<Value>) {
    let part = match content {
        Content::Text(text) => json!({"text": text}),
        // Gemini takes this text for the signature of a call that it did not make itself.
        Content::Call(call) => json!({
            "functionCall": {"name": call.name, "args": call.arguments},
            "thoughtSignature": "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=",
        }),
    };
    let whole = json!({
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
        "modelVersion": model,
    });
    (whole.clone(), vec![whole])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observe::gateway::ModelReply;

    #[test]
    fn each_is_read_back_whole_and_streamed() {
        let call = Call {
            name: "refund".into(),
            arguments: json!({"order": 7}),
            id: Some("call_0001".into()),
            ..Call::default()
        };
        let paths = [
            "/chat/completions",
            "/responses",
            "/messages",
            "/models/m:generateContent",
            "/models/m:streamGenerateContent",
        ];
        for (path, stream) in paths.into_iter().flat_map(|path| [(path, false), (path, true)]) {
            let body = json!({"stream": stream && !path.contains(':')}).to_string();
            let request = Request::new("POST", path, stream.then_some("alt=sse"), "", body.as_bytes());
            let read = |body| ModelReply::read(request.api.unwrap(), &body);
            let asked = read(request.answer_with_call(&call));
            assert_eq!((asked.written(), &asked.gap), (call.written(), &None), "{path}");
            assert!(path.contains(':') || asked.calls[0].id == call.id, "{path}: {asked:?}");
            let said = read(request.answer_with_text("No."));
            assert_eq!((said.written(), said.gap), ("No.".into(), None), "{path}");
            assert_eq!(read(request.answer_with_text("")).gap, None, "{path}");
            assert!(read(Body::Json(json!({"other": "form"}))).gap.is_some(), "{path}");
        }
    }
}
