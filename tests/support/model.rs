//! A model server that speaks OpenAI's chat format.

use super::{Reply, Request, json};

/// A finished reply, which counts as 1,000 tokens.
pub(crate) fn completion(text: impl ToString) -> Reply {
    let choice = json!({"message": {"content": text.to_string()}, "finish_reason": "stop"});
    Reply::json(json!({"choices": [choice], "usage": {"prompt_tokens": 900, "completion_tokens": 100}}))
}

/// A judge's answer, from each criterion's id, quote and status.
pub(crate) fn ruling(criteria: &[(&str, &str, &str)]) -> String {
    let item = |(id, quote, status): &(&str, &str, &str)| json!({"id": id, "evidence": quote, "achieved": "as quoted", "status": status, "confidence": "High"});
    json!({"criteria": criteria.iter().map(item).collect::<Vec<_>>()}).to_string()
}

pub(crate) fn prompt_of(request: &Request) -> String {
    request.json()["messages"].as_array().unwrap().iter().map(|message| message["content"].as_str().unwrap()).collect()
}
