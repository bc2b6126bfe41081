//! Finds a list of chat messages in a request, and keeps the form that its messages have.

use serde_json::{Value, json};

use super::names::{names_a_session, normalized};
use rook_core::json::{self, key_of};

/// Where a message's text can be, as JSON pointers.
const TEXT_PLACES: [&str; 4] = ["/content", "/parts/0/text", "/content/0/text", "/text"];
const GOAL_KEYS: [&str; 7] = ["message", "input", "question", "query", "prompt", "text", "userinput"];

/// Turns a list of chat messages into its system messages and then `{{messages}}`, and gives the profile's
/// `conversation`. `has_thread` says that the address names a conversation.
pub(super) fn replay_history(body: &mut Value, has_thread: bool) -> Option<Value> {
    let has_session = json::leaves(body).iter().any(|(path, _)| names_a_session(key_of(path)));
    // LangChain's servers take the messages one level down, and keep them if they are told whose they are.
    let is_wrapped = body["input"].is_object() && !has_thread && !has_session;
    let fields = if is_wrapped { &mut body["input"] } else { body }.as_object_mut()?;
    let sample_in = |(key, list): (&String, &Value)| {
        let sample = match list.as_array()?.as_slice() {
            [] if is_wrapped && key == "chat_history" => json!({"type": "human", "content": ""}),
            items => items.iter().rfind(|item| is_users(key, item))?.clone(),
        };
        Some((key.clone(), conversation(key, sample)?))
    };
    let (key, mut conversation) = fields.iter().find_map(sample_in)?;
    let is_goal = |key: &str, value: &Value| value.is_string() && GOAL_KEYS.contains(&normalized(key).as_str());
    if key.to_lowercase().contains("history")
        && let Some((_, goal)) = fields.iter_mut().find(|(key, value)| is_goal(key, value))
    {
        *goal = "{{goal}}".into();
        conversation["earlier_only"] = true.into();
    }
    let list = fields.get_mut(&key)?.as_array_mut()?;
    list.retain(|item| item["role"] == "system" || item["role"] == "developer" || item["type"] == "system");
    list.push("{{messages}}".into());
    Some(conversation)
}

fn is_users(list: &str, item: &Value) -> bool {
    let is_geminis = list == "contents" && item["parts"].is_array() && item["role"].is_null();
    item["role"] == "user" || item["role"] == "human" || item["type"] == "human" || is_geminis
}

/// `None` if the agent's own messages could not be sent in the form of `message`.
fn conversation(list: &str, mut message: Value) -> Option<Value> {
    let is_one_text = |key: &&str| {
        let is_text = |block: &Value| block["type"].is_null() || block["type"] == "text";
        message[key].as_array().is_none_or(|blocks| blocks.len() == 1 && is_text(&blocks[0]))
    };
    if !["content", "parts"].iter().all(is_one_text) {
        return None;
    }
    let places: Vec<_> = TEXT_PLACES.iter().filter(|at| message.pointer(at).is_some_and(Value::is_string)).collect();
    places.first()?;
    for place in places {
        *message.pointer_mut(place)? = "{{content}}".into();
    }
    let role_key = if message["type"] == "human" { "type" } else { "role" };
    let is_human = std::mem::replace(&mut message[role_key], "{{role}}".into()) == "human";
    if message["id"].is_string() {
        message["id"] = "{{message_id}}".into();
    }
    let mut conversation = json!({"kind": "history"});
    if message != json!({"role": "{{role}}", "content": "{{content}}"}) {
        conversation["message"] = message;
    }
    if is_human {
        conversation["roles"] = json!({"user": "human", "assistant": "ai"});
    } else if list == "contents" {
        conversation["roles"] = json!({"assistant": "model"});
    }
    Some(conversation)
}
