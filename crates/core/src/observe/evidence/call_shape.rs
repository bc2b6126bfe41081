//! The keys under which frameworks keep a tool call's name, arguments and result.

use serde_json::Value;

use super::calls::Call;
use crate::json;

const NAME_KEYS: [&str; 7] = ["tool", "tool_name", "toolName", "toolCallName", "function_name", "name", "action"];
#[rustfmt::skip]
pub const ARGUMENT_KEYS: [&str; 10] = [
    "arguments", "args", "input", "tool_input", "toolInput", "action_input", "input_parameters", "inputParameters", "params",
    "parameters",
];
pub const OUTPUT_KEYS: [&str; 6] = ["output", "result", "observation", "response", "tool_output", "toolOutput"];

/// Where one item keeps the parts of a call.
pub struct CallShape<'a> {
    /// The item, or in OpenAI's form its `function`.
    holder: &'a Value,
    pub is_in_function: bool,
    pub name: &'static str,
    pub arguments: Option<&'static str>,
    pub output: Option<&'static str>,
}

impl<'a> CallShape<'a> {
    /// `None` if `item` names no tool.
    pub fn of(item: &'a Value) -> Option<Self> {
        let function = item.get("function").filter(|function| function.is_object());
        let holder = function.unwrap_or(item);
        Some(Self {
            holder,
            is_in_function: function.is_some(),
            name: NAME_KEYS.into_iter().find(|key| holder[key].as_str().is_some_and(|name| !name.trim().is_empty()))?,
            arguments: ARGUMENT_KEYS.into_iter().find(|key| holder.get(key).is_some()),
            output: OUTPUT_KEYS.into_iter().find(|key| item.get(key).is_some()),
        })
    }

    /// Whether `item` reads as the use of a tool, where nothing else says that it is one.
    pub fn is_a_use(&self, item: &Value) -> bool {
        let arguments = self.written_arguments();
        let is_a_definition = self.holder.get("description").is_some() && self.arguments == Some("parameters");
        // As where an agent gives its own name beside the user's input.
        let is_an_echo = self.name == "name" && self.arguments == Some("input") && arguments.is_string();
        let is_typed_so = item["type"].as_str().is_some_and(|kind| kind.ends_with("tool_use"));
        (self.arguments.is_some() || is_typed_so)
            && !is_a_definition
            && !arguments["properties"].is_object()
            && !is_an_echo
    }

    pub fn written_name(&self) -> &'a Value {
        &self.holder[self.name]
    }

    /// As written, which may be JSON in a string.
    pub fn written_arguments(&self) -> &'a Value {
        self.arguments.map_or(&Value::Null, |key| &self.holder[key])
    }
}

impl Call {
    /// Reads a call that a hook, a script or a transcript lists.
    pub fn of(item: &Value) -> Option<Self> {
        let shape = CallShape::of(item)?;
        let arguments = match shape.written_arguments() {
            Value::String(text) => json::parse_or_text(text),
            whole => json::long_numbers_as_strings(whole.clone()),
        };
        Some(Self {
            name: json::as_text(shape.written_name()),
            arguments,
            output: shape.output.map(|key| item[key].clone()).filter(|output| !output.is_null()),
            server: item["server"].as_str().map(str::to_owned),
            turn: item["turn"].as_u64().map(|turn| turn as usize),
            id: item["id"].as_str().map(str::to_owned),
            state: serde::Deserialize::deserialize(&item["state"]).unwrap_or_default(),
            error: item["error"].as_str().map(str::to_owned),
        })
    }

    /// The calls of a list that can be read, and whether those are all of them.
    pub(crate) fn all_in(list: &Value) -> (Vec<Self>, bool) {
        let calls: Vec<_> = json::items(list).iter().filter_map(Self::of).collect();
        let are_all = list.as_array().is_some_and(|items| items.len() == calls.len());
        (calls, are_all)
    }
}
