//! Calls and results that stand in a message's text, where some frameworks read and write them.

use std::collections::BTreeSet;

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

/// The words of `text` that stand as a tool's name does in code or in data: before a bracket, or between quotes or tags.
pub(super) fn names(text: &str) -> BTreeSet<&str> {
    let is_of_a_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut names = BTreeSet::new();
    let mut start = 0;
    for (end, after) in text.char_indices().filter(|(_, c)| !is_of_a_name(*c)) {
        let before = text[..start].trim_end_matches(' ');
        let is_a_value =
            |quote| before.strip_suffix(quote).is_some_and(|rest| rest.trim_end().ends_with([':', '=', '[', ',']));
        let is_one = match after {
            '(' => !text[end..].starts_with("(s)"),
            '"' | '\'' => is_a_value(after),
            '<' => before.ends_with('>'),
            '>' => before.ends_with('<'),
            _ => false,
        };
        names.extend((is_one && start < end).then(|| &text[start..end]));
        start = end + after.len_utf8();
    }
    names
}

/// The message that answers the call `id`, for an agent that tells its model of calls in words: the last one, where it is
/// in the user's role and the message before it quotes the id.
pub(super) fn result_of<'a>(id: &str, messages: &'a [PromptMessage]) -> Option<&'a str> {
    let [.., told, last] = messages else { return None };
    let quotes_it = ['\'', '"'].iter().any(|quote| told.content.contains(&format!("{quote}{id}{quote}")));
    if told.role != "assistant" || last.role != "user" || !quotes_it {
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
        for text in ["x = refund(7)", "{'name': 'refund', broken", "<tool>refund</tool>", "<refund>7</refund>"] {
            assert!(names(text).contains("refund"), "{text}");
        }
        for text in ["Your refund (of 7 dollars) is due.", "No refund(s), and no \"refund\" either.", "refund"] {
            assert!(!names(text).contains("refund"), "{text}");
        }
    }
}
