//! Reads a request to a model: its messages, the tools on offer, and the results of earlier calls.

use serde_json::{Value, json};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::api::Api;
use crate::observe::evidence::{Call, PromptMessage};
use crate::{json, text};

/// A shorter id may well be a counter that every conversation has.
const SHORTEST_ID: usize = 8;

/// One request that came to the gateway.
#[derive(Debug, Clone)]
pub struct Request {
    /// The method unless it is POST, the path, and the query without any key.
    pub path: String,
    /// `None` for a request that the gateway only passes on.
    pub api: Option<Api>,
    /// A body that is not JSON is here by its hash.
    pub body: Value,
}

/// What a request tells the model.
#[derive(Debug, Default)]
pub(super) struct Prompt {
    pub(super) messages: Vec<PromptMessage>,
    pub(super) results: Vec<ToolOutput>,
    /// The calls that the messages show.
    calls: Vec<Call>,
}

/// A tool's result, as the agent gave it to the model.
#[derive(Debug)]
pub(super) struct ToolOutput {
    /// As much of its call as the request shows, with this result.
    pub(super) call: Call,
    /// Its place in the body.
    pub(super) pointer: String,
    /// No message of the model's follows it.
    pub(super) is_new: bool,
}

impl Request {
    pub fn new(method: &str, path: &str, query: Option<&str>, content_type: &str, bytes: &[u8]) -> Self {
        let written = String::from_utf8_lossy(bytes);
        let parsed = json::parse(&written).ok();
        let api = Api::of(method, path).filter(|_| parsed.as_ref().is_some_and(Value::is_object));
        let body = parsed.unwrap_or_else(|| match content_type.split_once("boundary=") {
            _ if bytes.is_empty() => Value::Null,
            // A client draws a new boundary for each request.
            Some((_, boundary)) => json!({"hash": text::revision(written.replace(boundary, ""))}),
            None => json!({"hash": text::revision(bytes)}),
        });
        let is_public = |pair: &&str| !crate::secret::names_a_credential(pair.split('=').next().unwrap_or_default());
        let query: Vec<_> = query.into_iter().flat_map(|query| query.split('&')).filter(is_public).collect();
        let method = if method == "POST" { String::new() } else { format!("{method} ") };
        Self { path: format!("{method}{path}?{}", query.join("&")).trim_end_matches('?').into(), api, body }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        json::to_text(&self.body).into()
    }

    pub fn wants_a_stream(&self) -> bool {
        self.body["stream"] == true || self.path.contains(":streamGenerateContent")
    }

    /// Whether it may ask a model for calls, in a form that the gateway cannot read.
    pub fn is_an_unread_prompt(&self) -> bool {
        let path = self.path.split('?').next().unwrap_or_default();
        let has_a_prompt = ["messages", "tools", "contents"].iter().any(|key| self.body.get(key).is_some());
        let only_counts = ["count_tokens", "countTokens", "input_tokens"].iter().any(|ending| path.ends_with(ending));
        self.api.is_none() && !only_counts && (has_a_prompt || Api::of("POST", path).is_some() && !path.contains(' '))
    }

    pub(super) fn model(&self) -> String {
        let in_path =
            || self.path.split_once("/models/").or(self.path.split_once("/deployments/"))?.1.split([':', '/']).next();
        self.body["model"].as_str().or_else(in_path).unwrap_or_default().to_owned()
    }

    pub(super) fn offered(&self) -> Vec<String> {
        let mut names = Vec::new();
        for tool in json::children(&self.body["tools"]).chain(json::children(&self.body["functions"])) {
            let lists = ["functionDeclarations", "function_declarations", "tools"].map(|key| &tool[key]);
            let inner: Vec<_> = lists.into_iter().flat_map(json::children).collect();
            for tool in if inner.is_empty() { vec![tool] } else { inner } {
                // A provider's own tool has only a type.
                let places = [&tool["function"]["name"], &tool["custom"]["name"], &tool["name"], &tool["type"]];
                names.extend(
                    places.into_iter().find_map(Value::as_str).map(|name| name.trim_end_matches("_preview").to_owned()),
                );
            }
        }
        names
    }

    /// The tools on offer that are no function of the agent's.
    pub(super) fn hosted(&self) -> Vec<String> {
        let name = |tool: &Value| match tool["type"].as_str() {
            Some("function" | "custom" | "namespace") => None,
            Some(kind) => Some(tool["name"].as_str().unwrap_or(kind).trim_end_matches("_preview").to_owned()),
            // Gemini has a key for each kind.
            None if tool.get("name").is_none() => {
                tool.as_object()?.keys().find(|key| !key.starts_with("function")).cloned()
            }
            None => None,
        };
        json::children(&self.body["tools"]).filter_map(name).collect()
    }

    /// A hash of its tools and its system prompt, if it offers any tool.
    pub(super) fn frame(&self) -> Option<u64> {
        let offered = Some(self.offered()).filter(|tools| !tools.is_empty())?;
        let system = self.prompt().messages.into_iter().find(|message| message.role == "system");
        Some(BuildHasherDefault::<DefaultHasher>::new().hash_one((offered, system)))
    }

    /// The ids that it holds, which may be those of earlier answers.
    pub(super) fn ids(&self) -> Vec<&str> {
        let mut ids = ids_in(&self.body);
        // Where an agent names its session to the provider.
        let labels = ["user", "prompt_cache_key", "safety_identifier", "conversation", "metadata"];
        ids.extend(labels.into_iter().flat_map(|key| json::strings(&self.body[key])));
        ids
    }

    /// What it holds in the user's role and in tools' results.
    pub(super) fn texts(&self) -> Vec<String> {
        if self.api.is_none() {
            return json::strings(&self.body).into_iter().map(str::to_owned).collect();
        }
        let messages = self.prompt().messages.into_iter();
        messages.filter(|message| ["user", "tool"].contains(&&*message.role)).map(|message| message.content).collect()
    }

    /// Puts `new` for `old` in the messages that have the user's role and follow one of the model's. Returns whether any held it.
    pub(super) fn replace_users_text(&mut self, old: &str, new: &str) -> bool {
        let has_changed = std::cell::Cell::new(false);
        let replace = |text: &mut String| {
            has_changed.set(has_changed.get() || text.contains(old));
            *text = text.replacen(old, new, 1);
        };
        for key in ["messages", "input", "contents"] {
            let messages = self.body.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten();
            let later =
                messages.skip_while(|message| !["assistant", "model"].iter().any(|role| message["role"] == *role));
            for message in later.filter(|message| message["role"] == "user").filter_map(Value::as_object_mut) {
                let contents = message.iter_mut().filter(|(key, _)| ["content", "parts"].contains(&key.as_str()));
                for content in contents.map(|(_, content)| content) {
                    match content {
                        Value::Array(parts) => parts
                            .iter_mut()
                            .filter_map(|part| part.get_mut("text"))
                            .for_each(|text| json::change_strings(text, &replace)),
                        text => json::change_strings(text, &replace),
                    }
                }
            }
        }
        has_changed.get()
    }

    pub(super) fn prompt(&self) -> Prompt {
        let body = &self.body;
        let mut prompt = Prompt::default();
        let list = |key: &str| json::items(&body[key]).iter().enumerate();
        match self.api {
            None => {}
            Some(Api::Chat) => list("messages").for_each(|(n, message)| prompt.add_chat(n, message)),
            Some(Api::Responses) => {
                prompt.say("system", &body["instructions"]);
                list("input").for_each(|(n, item)| prompt.add_item(n, item));
            }
            Some(Api::Messages) => {
                prompt.say("system", &body["system"]);
                list("messages").for_each(|(n, message)| prompt.add_blocks(n, message));
            }
            Some(Api::Gemini) => {
                for system in [&body["systemInstruction"], &body["system_instruction"]] {
                    prompt.say("system", system.get("parts").unwrap_or(system));
                }
                list("contents").for_each(|(n, content)| prompt.add_parts(n, content));
            }
        }
        prompt
    }
}

impl Prompt {
    fn add_chat(&mut self, n: usize, message: &Value) {
        let role = message["role"].as_str().unwrap_or("user");
        if ["tool", "function"].contains(&role) {
            let call = Call { name: text_of(&message["name"]), ..with_id(&message["tool_call_id"]) };
            return self.add_result(call, &message["content"], format!("/messages/{n}/content"));
        }
        self.say(role, &message["content"]);
        let calls = json::children(&message["tool_calls"]).chain(message.get("function_call"));
        calls.filter_map(Call::of).for_each(|call| self.add_call(call));
    }

    fn add_item(&mut self, n: usize, item: &Value) {
        let kind = item["type"].as_str().unwrap_or("message");
        if item.is_string() {
            self.say("user", item);
        } else if kind.ends_with("_output") {
            self.add_result(with_id(&item["call_id"]), &item["output"], format!("/input/{n}/output"));
        } else if kind.ends_with("_call") {
            let call = Call::of(item).unwrap_or_else(|| Call { name: kind.into(), ..Call::default() });
            self.add_call(Call { id: with_id(&item["call_id"]).id, ..call });
        } else {
            self.say(item["role"].as_str().unwrap_or("assistant"), &item["content"]);
        }
    }

    fn add_blocks(&mut self, n: usize, message: &Value) {
        for (at, block) in json::items(&message["content"]).iter().enumerate() {
            match block["type"].as_str() {
                Some("tool_result") => {
                    let error = (block["is_error"] == true).then(|| text_of(&block["content"]));
                    let call = Call { error, ..with_id(&block["tool_use_id"]) };
                    self.add_result(call, &block["content"], format!("/messages/{n}/content/{at}/content"));
                }
                Some("tool_use") => Call::of(block).into_iter().for_each(|call| self.add_call(call)),
                _ => self.say(message["role"].as_str().unwrap_or("user"), block),
            }
        }
    }

    fn add_parts(&mut self, n: usize, content: &Value) {
        for (at, part) in json::items(&content["parts"]).iter().enumerate() {
            let key = |names: [&'static str; 2]| names.into_iter().find(|name| part[name].is_object());
            if let Some(key) = key(["functionResponse", "function_response"]) {
                let call = Call { name: text_of(&part[key]["name"]), ..with_id(&part[key]["id"]) };
                self.add_result(call, &part[key]["response"], format!("/contents/{n}/parts/{at}/{key}/response"));
            } else if let Some(call) = key(["functionCall", "function_call"]).and_then(|key| Call::of(&part[key])) {
                self.add_call(call);
            } else {
                self.say(content["role"].as_str().unwrap_or("user"), part);
            }
        }
    }

    fn say(&mut self, role: &str, content: &Value) {
        let role = match role {
            "developer" => "system",
            "model" => "assistant",
            other => other,
        };
        self.add(role, text_of(content));
    }

    fn add(&mut self, role: &str, content: String) {
        if role == "assistant" {
            self.results.iter_mut().rev().take_while(|result| result.is_new).for_each(|result| result.is_new = false);
        }
        self.messages.extend((!content.is_empty()).then(|| PromptMessage { role: role.into(), content }));
    }

    fn add_call(&mut self, call: Call) {
        // The calls of an earlier step have had their results, or never will.
        if self.messages.last().is_some_and(|last| last.role != "assistant") {
            self.calls.clear();
        }
        self.add("assistant", call.written());
        self.calls.push(call);
    }

    fn add_result(&mut self, mut call: Call, output: &Value, pointer: String) {
        if let Some(at) = self.calls.iter().position(|asked| asked.is_answered_by(&call)) {
            call = Call { error: call.error, ..self.calls.remove(at) };
        }
        let content = if output.is_object() { json::as_text(output) } else { text_of(output) };
        call.output = Some(json::parse_or_text(&content));
        self.add("tool", content);
        self.results.push(ToolOutput { call, pointer, is_new: true });
    }
}

impl Call {
    /// Whether `result` is this call's: by their ids, or where one has none, by their names.
    pub(super) fn is_answered_by(&self, result: &Self) -> bool {
        self.id.as_ref().zip(result.id.as_ref()).map_or(self.name == result.name, |(one, other)| one == other)
    }
}

fn with_id(id: &Value) -> Call {
    Call { id: id.as_str().filter(|id| !id.is_empty()).map(str::to_owned), ..Call::default() }
}

/// A text, or that of a list of parts. A part such as an image stands by its type.
fn text_of(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::Array(parts) => parts.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        Value::Object(part) => match part.get("text") {
            Some(text) => text_of(text),
            None => {
                format!("[{}]", content["type"].as_str().or(part.keys().next().map(String::as_str)).unwrap_or_default())
            }
        },
        other => json::as_text(other),
    }
}

/// The ids that a provider gives and takes back. One inside a call's arguments or a result is the user's data.
pub(super) fn ids_in(value: &Value) -> Vec<&str> {
    const KEYS: [&str; 6] =
        ["id", "call_id", "tool_call_id", "tool_use_id", "previous_response_id", "thoughtSignature"];
    let Some(map) = value.as_object() else { return json::children(value).flat_map(ids_in).collect() };
    let is_data = |key: &str| {
        ["tools", "args"].contains(&key) || (map.contains_key("name") && ["input", "response"].contains(&key))
    };
    let own = KEYS.into_iter().filter_map(|key| value[key].as_str()).filter(|id| id.len() >= SHORTEST_ID);
    own.chain(map.iter().filter(|(key, _)| !is_data(key)).flat_map(|(_, inner)| ids_in(inner))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_api_gives_the_same_prompt() {
        let arguments = json!({"id": "order-0007"});
        let bodies = [
            (
                "/v1/chat/completions",
                json!({"tools": [{"type": "function", "function": {"name": "find"}}], "messages": [
                    {"role": "system", "content": "Help."}, {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
                    {"role": "assistant", "tool_calls": [{"id": "call_0001", "function": {"name": "find", "arguments": arguments.to_string()}}]},
                    {"role": "tool", "tool_call_id": "call_0001", "content": "{\"ok\":true}"},
                ]}),
            ),
            (
                "/v1/responses",
                json!({"tools": [{"type": "function", "name": "find"}], "instructions": "Help.", "input": [
                    {"role": "user", "content": "Hi"},
                    {"type": "function_call", "call_id": "call_0001", "name": "find", "arguments": arguments.to_string()},
                    {"type": "function_call_output", "call_id": "call_0001", "output": "{\"ok\":true}"},
                ]}),
            ),
            (
                "/v1/messages",
                json!({"tools": [{"name": "find"}], "system": "Help.", "messages": [
                    {"role": "user", "content": "Hi"},
                    {"role": "assistant", "content": [{"type": "tool_use", "id": "call_0001", "name": "find", "input": arguments}]},
                    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_0001", "content": "{\"ok\":true}"}]},
                ]}),
            ),
            (
                "/v1beta/models/m:generateContent",
                json!({"tools": [{"functionDeclarations": [{"name": "find"}]}],
                    "systemInstruction": {"parts": [{"text": "Help."}]}, "contents": [
                    {"role": "user", "parts": [{"text": "Hi"}]},
                    {"role": "model", "parts": [{"functionCall": {"name": "find", "args": arguments}}]},
                    {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"ok": true}}}]},
                ]}),
            ),
        ];
        for (path, body) in bodies {
            let request = Request::new("POST", path, Some("key=abc"), "", body.to_string().as_bytes());
            let Prompt { messages, results, .. } = request.prompt();
            let lines: Vec<_> = messages.iter().map(|own| format!("{}: {}", own.role, own.content)).collect();
            assert_eq!(
                lines,
                ["system: Help.", "user: Hi", r#"assistant: find({"id":"order-0007"})"#, r#"tool: {"ok":true}"#]
            );
            assert_eq!((request.offered(), request.path.as_str()), (vec!["find".to_owned()], path));
            assert!(
                results[0].is_new
                    && results[0].call.arguments == arguments
                    && body.pointer(&results[0].pointer).is_some()
            );
            assert!(!request.ids().contains(&"order-0007"), "{path}");
        }
    }
}
