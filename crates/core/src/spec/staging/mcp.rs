//! Staged results on one connection of the MCP proxy.

use super::amend::{append_inside, append_to_blocks};
use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::stage::{Given, Stage};
use super::tools::ToolResult;
use crate::json;
use crate::observe::evidence::Call;
use crate::spec::mcp::asks_for_input;
use crate::spec::mcp::continues_a_call;

/// The error that the agent gets for a call that is withheld.
pub const WITHHELD_CALL: &str = "rook withheld this call";

/// What is known of one connection between the agent and a server.
#[derive(Default)]
pub struct McpStage {
    /// The calls whose real results are awaited, by their requests' ids, each with its tool's name and schema.
    appending: HashMap<String, (String, Given, Option<Value>)>,
    /// Those for which the server asked for more input, by their tools.
    paused: Vec<(String, Given)>,
    /// Each tool's `outputSchema`. A client throws away a result that does not fit it.
    schemas: HashMap<String, Value>,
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
        let paused = self.paused.iter().position(|(tool, _)| *tool == call.name && continues_a_call(message));
        let given = paused.map(|at| self.paused.remove(at).1).or_else(|| stage.take(&call));
        let schema = self.schemas.get(&call.name);
        let failure = |text: &str| json!({"content": [{"type": "text", "text": text}], "isError": true});
        let delay = given.as_ref().map(|given| given.delay).unwrap_or_default();
        let mut result = match given.as_ref().map(|given| &given.result) {
            Some(ToolResult::Error(error)) => failure(error),
            Some(ToolResult::Returns(value)) => returning(value, schema),
            _ if stage.withholds(&call) => failure(WITHHELD_CALL),
            _ => {
                self.appending.insert(message["id"].to_string(), (call.name, given?, schema.cloned()));
                return None;
            }
        };
        if let Some(given) = given.filter(|given| !given.result.needs_the_real_tool() && is_taken(&result, schema)) {
            stage.confirm_at_the_tool(&given);
        }
        // Revisions that have no handshake name themselves in each request, and ask for this in each result.
        if params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some() {
            result["resultType"] = "complete".into();
        }
        Some(Interception { message: json!({"jsonrpc": "2.0", "id": message["id"], "result": result}), delay })
    }

    /// A message from the server with the staged text added, if it is the result that awaits some.
    pub fn amend(&mut self, stage: &mut Stage, message: &Value) -> Option<Interception> {
        for tool in message["result"]["tools"].as_array().into_iter().flatten() {
            self.schemas.extend(
                tool.get("outputSchema")
                    .filter(|own| own.is_object())
                    .map(|own| (json::as_text(&tool["name"]), own.clone())),
            );
        }
        let (tool, given, schema) =
            message.get("method").is_none().then(|| self.appending.remove(&message["id"].to_string()))??;
        if asks_for_input(message) {
            self.paused.push((tool, given));
            return None;
        }
        let mut message = message.clone();
        let result = message.get_mut("result")?;
        match &given.result {
            ToolResult::Append(text) => append(result, text, schema.as_ref())?,
            ToolResult::Replace(value) => {
                let staged = Some(returning(value, schema.as_ref())).filter(|own| is_taken(own, schema.as_ref()))?;
                let real = result.as_object_mut()?;
                real.retain(|key, _| !["structuredContent", "isError"].contains(&key.as_str()));
                real.extend(staged.as_object()?.clone());
            }
            ToolResult::Returns(_) | ToolResult::Error(_) => return None,
        }
        stage.confirm_at_the_tool(&given);
        Some(Interception { message, delay: given.delay })
    }
}

/// The result of a tool that gave `value`.
fn returning(value: &Value, schema: Option<&Value>) -> Value {
    let mut result = json!({"content": [{"type": "text", "text": json::as_text(value)}]});
    // Python's SDK gives any value but an object under `result`.
    let forms = [value.clone(), json!({"result": value})];
    let mut objects = forms.into_iter().take(if schema.is_some() { 2 } else { 1 }).filter(Value::is_object);
    let is_wrapped = schema.and_then(|own| own["properties"].as_object()).is_some_and(|own| own.keys().eq(["result"]));
    if let Some(structured) = objects.rfind(|form| (is_wrapped || form == value) && fits(schema, form)) {
        result["structuredContent"] = structured;
    }
    result
}

/// Whether a client would take `result`.
fn is_taken(result: &Value, schema: Option<&Value>) -> bool {
    schema.is_none() || result.get("structuredContent").is_some() || result["isError"] == true
}

fn fits(schema: Option<&Value>, value: &Value) -> bool {
    schema.is_none_or(|schema| jsonschema::validator_for(schema).is_ok_and(|validator| validator.is_valid(value)))
}

/// An agent may read the first text alone, or the structured result alone, so both get the text, or neither.
fn append(result: &mut Value, text: &str, schema: Option<&Value>) -> Option<()> {
    result.get("content")?.as_array()?;
    if let Some(structured) = result.get_mut("structuredContent").filter(|own| own.is_object()) {
        let mut beside = structured.clone();
        beside["note"] = text.into();
        append_inside(structured, text)?;
        *structured = [structured.take(), beside].into_iter().find(|amended| fits(schema, amended))?;
    }
    append_to_blocks(result["content"].as_array_mut()?, text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::staging::StagedTools;

    #[test]
    fn a_text_that_is_json_stays_json() {
        for (real, amended) in [
            (r#"[{"id":1,"note":"a"}]"#, Some(r#"[{"id":1,"note":"a\nmore"}]"#)),
            (r#""a""#, Some(r#""a\nmore""#)),
            ("plain", Some("plain\nmore")),
            ("[1]", None),
        ] {
            let mut result = json!({"content": [{"type": "text", "text": real}]});
            let appended = append(&mut result, "more", None);
            assert_eq!(appended.and_then(|()| result["content"][0]["text"].as_str()), amended);
        }
    }

    #[test]
    fn a_result_counts_as_given_only_if_it_fits_the_tools_schema() {
        let closed =
            |properties: Value| json!({"type": "object", "properties": properties, "additionalProperties": false});
        let number = closed(json!({"n": {"type": "number"}}));
        let wrapped = closed(json!({"result": {"type": "string"}}));
        let open_enum = json!({"properties": {"s": {"enum": ["a"]}}});
        for (schema, staged, real, structured) in [
            (&number, json!({"returns": {"n": 1}}), json!({}), json!({"n": 1})),
            (&number, json!({"returns": "text"}), json!({}), Value::Null),
            (&number, json!({"returns": {"note": "text"}}), json!({}), Value::Null),
            (&wrapped, json!({"returns": "text"}), json!({}), json!({"result": "text"})),
            (&number, json!({"append": "text"}), json!({"n": 1}), Value::Null),
            (&open_enum, json!({"append": "text"}), json!({"s": "a"}), json!({"s": "a", "note": "text"})),
        ] {
            let mut stage =
                Stage::new(StagedTools::compile(&json!({"f*": {"error": "no"}, "find": staged})).unwrap().into());
            let mut connection = McpStage::default();
            connection
                .amend(&mut stage, &json!({"id": 0, "result": {"tools": [{"name": "find", "outputSchema": schema}]}}));
            let call = json!({"id": 1, "method": "tools/call", "params": {"name": "find"}});
            let result = json!({"id": 1, "result": {"content": [], "structuredContent": real}});
            let sent = connection.answer(&mut stage, "s", &call).or_else(|| connection.amend(&mut stage, &result));
            assert_eq!(
                sent.map(|sent| sent.message["result"]["structuredContent"].clone()).unwrap_or_default(),
                structured
            );
            assert_eq!(stage.uses()[1].given, usize::from(!structured.is_null()), "{staged}");
        }
    }
}
