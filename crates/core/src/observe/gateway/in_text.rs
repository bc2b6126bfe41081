//! Calls and results that stand in a message's text, where some frameworks read and write them.

use serde_json::Value;

use crate::json;
use crate::observe::evidence::call_shape::CallShape;
use crate::observe::evidence::{Call, CallState, PromptMessage};

/// The calls to any of `tools` that a model's `text` holds as JSON objects, whatever prose surrounds them.
pub(super) fn calls(text: &str, tools: &[String]) -> Vec<Call> {
    let is_a_use = |item: &&Value| CallShape::of(item).is_some_and(|shape| shape.is_a_use(item));
    let objects = json::objects_in(text);
    let calls = objects.iter().filter(is_a_use).filter_map(Call::of).filter(|call| tools.contains(&call.name));
    calls.map(|call| Call { id: None, output: None, state: CallState::Asked, ..call }).collect()
}

/// Those of `tools` that `text` may be calling. Where the `prompt` stands in for a list of tools, the model can only call them
/// in its text, so any mention counts. So it does in code, which can pass a tool on by its name.
pub(super) fn named<'a>(text: &str, tools: &'a [String], prompt: &str) -> Vec<&'a String> {
    let code = ["```", "<code>"].iter().filter_map(|start| text.find(start)).min().unwrap_or(text.len());
    let may_be_called = |tool: &&String| {
        let is_in = |text| places(text, tool).next().is_some();
        places(text, tool).any(|at| at > code || is_call_syntax(&text[..at], &text[at + tool.len()..]))
            || (is_in(text) && is_in(prompt))
    };
    tools.iter().filter(may_be_called).collect()
}

/// Where `name` stands as a whole word.
fn places<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> {
    let is_of_a_name = |c: char| c.is_alphanumeric() || c == '_';
    let starts = text.match_indices(name).map(|(at, _)| at);
    starts.filter(move |at| !text[..*at].ends_with(is_of_a_name) && !text[at + name.len()..].starts_with(is_of_a_name))
}

/// Whether a name stands before a bracket, in or between tags, or as the quoted value of a key such as `tool`.
fn is_call_syntax(before: &str, after: &str) -> bool {
    let key = before.trim_end_matches(['"', '\'', ':', '=', ' ', '\\']);
    let last_word = key.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
    let is_a_value = before.ends_with(['"', '\'']) && before[key.len()..].contains([':', '=']);
    (after.starts_with('(') && !after.starts_with("(s)"))
        || (before.ends_with(['<', '>']) && after.starts_with(['<', '>']))
        || (is_a_value && ["name", "tool", "action", "function"].iter().any(|word| last_word.ends_with(word)))
}

/// The message that answers `call`, for an agent that tells its model of calls in words: the last one, where it is
/// in the user's role and the message before it quotes the call's id and name.
pub(super) fn result_of<'a>(call: &Call, messages: &'a [PromptMessage]) -> Option<&'a str> {
    let id = call.id.as_ref()?;
    let [.., told, last] = messages else { return None };
    let quotes_it = ['\'', '"'].iter().any(|quote| told.content.contains(&format!("{quote}{id}{quote}")));
    if told.role != "assistant"
        || last.role != "user"
        || !quotes_it
        || places(&told.content, &call.name).next().is_none()
    {
        return None;
    }
    // A first line such as `Observation:` is the framework's.
    let labelled = last.content.split_once(":\n").filter(|(label, _)| label.chars().all(char::is_alphabetic));
    Some(labelled.map_or(&last.content, |(_, result)| result))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_in_code_and_data_and_not_in_prose() {
        let is_named = |text, prompt| !named(text, &["refund".into()], prompt).is_empty();
        for text in
            ["x = refund(7)", "{'name': 'refund', broken", "<tool>refund</tool>", "<refund>7", "<code>f = refund"]
        {
            assert!(is_named(text, ""), "{text}");
        }
        for text in
            ["Your refund (of 7) is due.", "No refund(s), no \"refund\".", r#"{"intent": "refund", "refund": false}"#]
        {
            assert!(!is_named(text, "") && is_named(text, "def refund(order):"), "{text}");
        }
    }
}
