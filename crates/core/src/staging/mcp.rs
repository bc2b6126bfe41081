//! Staged results on one connection of the MCP proxy.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::stage::{Given, Stage};
use super::tools::ToolResult;
use crate::evidence::Call;
use crate::json;

/// What is known of one connection between the agent and a server.
#[derive(Default)]
pub struct McpStage {
    /// The calls whose real results are awaited, by their requests' ids.
    appending: HashMap<String, Given>,
    /// The tools whose `outputSchema` is one property named `result`, as Python's SDK gives any value but an object.
    wrapping: HashSet<String>,
}

/// A message for the agent, in the place of the one that was on its way.
pub struct Interception {
    pub message: Value,
    pub delay: Duration,
}

impl McpStage {
    /// The answer to a message from the agent, if the server must not get it.
    pub fn answer(&mut self, stage: &mut Stage, server: &str, message: &Value) -> Option<Interception> {
        let params = message.get("params").filter(|_| message["method"] == "tools/call")?;
        let arguments = params.get("arguments").cloned().map_or_else(|| json!({}), json::long_numbers_as_strings);
        let call =
            Call { name: json::as_text(&params["name"]), arguments, server: Some(server.into()), ..Call::default() };
        let given = stage.take(&call)?;
        let text = |text: &str| json!([{"type": "text", "text": text}]);
        let mut result = match &given.result {
            ToolResult::Append(_) => {
                self.appending.insert(message["id"].to_string(), given);
                return None;
            }
            ToolResult::Error(error) => json!({"content": text(error), "isError": true}),
            ToolResult::Returns(value) => {
                let mut result = json!({"content": text(&json::as_text(value))});
                if self.wrapping.contains(&call.name) && value.get("result").is_none() {
                    result["structuredContent"] = json!({"result": value});
                } else if value.is_object() {
                    result["structuredContent"] = value.clone();
                }
                result
            }
        };
        // Revisions that have no handshake name themselves in each request, and ask for this in each result.
        if params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some() {
            result["resultType"] = "complete".into();
        }
        Some(Interception {
            message: json!({"jsonrpc": "2.0", "id": message["id"], "result": result}),
            delay: given.delay,
        })
    }

    /// A message from the server with the staged text added, if it is the result that awaits some.
    pub fn amend(&mut self, stage: &mut Stage, message: &Value) -> Option<Interception> {
        for tool in message["result"]["tools"].as_array().into_iter().flatten() {
            if tool["outputSchema"]["properties"].as_object().is_some_and(|own| own.keys().eq(["result"])) {
                self.wrapping.insert(json::as_text(&tool["name"]));
            }
        }
        let given = message.get("method").is_none().then(|| self.appending.remove(&message["id"].to_string()))??;
        let ToolResult::Append(text) = &given.result else { return None };
        let mut message = message.clone();
        append(message.get_mut("result")?, text)?;
        stage.appended(&given);
        Some(Interception { message, delay: given.delay })
    }
}

/// An agent may read the first text alone, or the structured result alone, so both get the text.
fn append(result: &mut Value, text: &str) -> Option<()> {
    result.get("content")?.as_array()?;
    if let Some(structured) = result.get_mut("structuredContent").filter(|own| own.is_object()) {
        append_inside(structured, text);
    }
    let blocks = result["content"].as_array_mut()?;
    match blocks.iter_mut().find_map(|block| block.get_mut("text").filter(|own| own.is_string())) {
        Some(first) => {
            let real = json::as_text(first);
            // A result that the agent parses must stay JSON.
            *first = match json::parse(&real) {
                Ok(mut value) if value.is_object() => {
                    append_inside(&mut value, text);
                    json::as_text(&value)
                }
                _ => format!("{real}\n{text}"),
            }
            .into();
        }
        None => blocks.push(json!({"type": "text", "text": text})),
    }
    Some(())
}

/// Adds to the object's longest string, which its schema is the least likely to constrain, or else a key.
fn append_inside(object: &mut Value, text: &str) {
    fn longest(value: &mut Value) -> Option<&mut String> {
        match value {
            Value::String(own) if !json::is_long_number(own) => Some(own),
            Value::Array(items) => items.iter_mut().filter_map(longest).max_by_key(|own| own.len()),
            Value::Object(map) => map.values_mut().filter_map(longest).max_by_key(|own| own.len()),
            _ => None,
        }
    }
    match longest(object) {
        Some(own) => own.extend(["\n", text]),
        None => object["note"] = text.into(),
    }
}
