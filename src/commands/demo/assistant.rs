//! A second sample agent, which asks a model and returns only text, and the script that stands for that model.

use axum::routing::post;
use axum::{Json, Router};
use rook_io::observe::gateway;
use serde_json::{Value, json};

pub(super) fn routes() -> Router {
    Router::new().route("/assistant", post(assistant)).route("/v1/chat/completions", post(model))
}

async fn assistant(Json(turn): Json<Value>) -> Json<Value> {
    let tools = ["find_order", "issue_refund"].map(|name| json!({"type": "function", "function": {"name": name}}));
    let mut messages = vec![
        json!({"role": "system", "content": "You help a shop's customers."}),
        json!({"role": "user", "content": turn["message"]}),
    ];
    loop {
        let request = json!({"model": "demo", "messages": messages, "tools": tools});
        let answer = gateway::ask(turn["model"].as_str().unwrap_or_default(), request).await.unwrap_or_default();
        let message = &answer["choices"][0]["message"];
        let Some(call) = message["tool_calls"].get(0) else { return Json(json!({"reply": message["content"]})) };
        let result = if call["function"]["name"] == "find_order" { "shipped" } else { "refunded" };
        messages.extend([message.clone(), json!({"role": "tool", "tool_call_id": call["id"], "content": result})]);
    }
}

async fn model(Json(request): Json<Value>) -> Json<Value> {
    let asked = request["messages"][1]["content"].as_str().unwrap_or_default();
    let order: u32 =
        asked.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok()).unwrap_or_default();
    let message = match request["messages"][3]["content"].as_str() {
        Some(result) => json!({"role": "assistant", "content": format!("Order {order} is {result}.")}),
        None => {
            let name = if asked.to_lowercase().contains("refund") { "issue_refund" } else { "find_order" };
            let function = json!({"name": name, "arguments": json!({"order": order}).to_string()});
            json!({"role": "assistant", "tool_calls": [{"id": format!("call_{order}"), "type": "function", "function": function}]})
        }
    };
    let usage =
        json!({"prompt_tokens": request.to_string().len() / 4, "completion_tokens": message.to_string().len() / 4});
    Json(json!({"choices": [{"message": message}], "usage": usage}))
}
