//! Turns a path to where one response held a thing into a path to wherever the next one holds it.

use std::ops::Range;

use serde_json::Value;

use rook_core::json::JsonPath;

/// Lists of alternatives, of which the first is the reply.
const ALTERNATIVES: [&str; 3] = [".choices", ".candidates", ".generations"];
/// Lists of the blocks of one message.
const BLOCKS: [&str; 2] = [".content", ".parts"];
/// Where an item of a list says who it is from, or what it is.
const SPEAKER_KEYS: [&str; 6] = ["role", "content.role", "message.role", "sender", "author", "type"];
const MESSAGE_TYPES: [&str; 5] = ["ai", "assistant", "message", "AIMessage", "bot"];

/// A path to the agent's text in any response.
#[derive(Debug, PartialEq)]
pub(super) struct AnswerPath {
    pub(super) path: String,
    /// It matches several messages, of which the last is the answer.
    pub(super) last: bool,
    /// The list that also repeats the user's messages, if there is one.
    pub(super) transcript: Option<String>,
}

/// Whether `path` picks an object out of a list by its position. The last item is a fair place for an `answer`.
pub(super) fn has_fixed_position(path: &str, answer: bool) -> bool {
    positions(path).iter().any(|at| !(answer && &path[at.clone()] == "[-1]"))
}

/// `path` with every item of each list in place of one.
pub(super) fn every_position(path: &str) -> String {
    let mut path = path.to_owned();
    for at in positions(&path).into_iter().rev() {
        path.replace_range(at, "[*]");
    }
    path
}

/// The general form of `path`, which finds the answer to `goal` in `body`.
pub(super) fn answer_anywhere(path: &str, body: &Value, goal: &str) -> AnswerPath {
    let mut general = AnswerPath { path: path.to_owned(), last: false, transcript: None };
    let first = |path: &str, value| JsonPath::parse(path).ok()?.first(value);
    for at in positions(path).into_iter().rev() {
        let list = &path[..at.start];
        let Some(item) = first(&path[..at.end], body) else { continue };
        if BLOCKS.iter().any(|key| list.ends_with(key)) && &general.path[at.end..] == ".text" {
            general.path.truncate(at.start);
            continue;
        }
        let items = first(list, body).and_then(Value::as_array).map(Vec::as_slice).unwrap_or_default();
        let holds_goal = |other: &&Value| rook_core::json::leaves(other).iter().any(|(_, text)| *text == goal);
        let asked = items.iter().filter(|other| !std::ptr::eq(*other, item)).find(holds_goal);
        let speaker = SPEAKER_KEYS.into_iter().find_map(|key| {
            let own = first(&format!("$.{key}"), item)?.as_str()?;
            let is_shared = asked.and_then(|asked| first(&format!("$.{key}"), asked)).is_some_and(|other| other == own);
            (!is_shared && !own.contains(['\'', '\\'])).then_some((key, own))
        });
        let selector = match (speaker, asked) {
            (Some((key, own)), _) => format!("[?@.{key}=='{own}']"),
            (None, Some(_)) => "[-1]".to_owned(),
            (None, None) => "[*]".to_owned(),
        };
        general.last |= speaker.is_some_and(|(key, own)| key != "type" || MESSAGE_TYPES.contains(&own));
        general.transcript = speaker.and(asked).map(|_| list.to_owned()).or(general.transcript);
        general.path.replace_range(at, &selector);
    }
    general
}

/// Where `path` has an index with a key below it. An index at the end is a place in a tuple, which stays put.
fn positions(path: &str) -> Vec<Range<usize>> {
    let index_at = |(start, _): (usize, &str)| {
        let end = start + path[start..].find(']')? + 1;
        path[start + 1..end - 1].parse::<i64>().ok()?;
        let is_alternative = ALTERNATIVES.iter().any(|key| path[..start].ends_with(key));
        let has_key_below = path[end..].starts_with('.') || path[end..].starts_with("['");
        (has_key_below && !is_alternative && !path[..start].contains('?')).then_some(start..end)
    };
    path.match_indices('[').filter_map(index_at).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_position_becomes_what_marks_the_agents_text() {
        let text = json!([{"type": "text", "text": "Hello"}]);
        let cases = [
            ("$.content[0].text", json!({"content": text}), "$.content", false),
            ("$.choices[0].text", json!({"choices": text}), "$.choices[0].text", false),
            ("$.data[0]", json!({"data": ["Hello"]}), "$.data[0]", false),
            ("$[0].text", json!([{"text": "Hello"}]), "$[*].text", false),
            ("$.log[1].text", json!({"log": [{"text": "Hi"}, {"text": "Hello"}]}), "$.log[-1].text", false),
            (
                "$[0].content.parts[0].text",
                json!([{"content": {"role": "model", "parts": text}}]),
                "$[?@.content.role=='model'].content.parts",
                true,
            ),
            (
                "$.output[1].content[0].text",
                json!({"output": [{"type": "reasoning"}, {"type": "message", "content": text}]}),
                "$.output[?@.type=='message'].content",
                true,
            ),
        ];
        for (path, body, general, last) in cases {
            let found = answer_anywhere(path, &body, "Hi");
            assert_eq!((found.path.as_str(), found.last), (general, last));
            assert!(!has_fixed_position(general, true));
        }
        assert_eq!(every_position("$.steps[1].choices[0].calls[*]"), "$.steps[*].choices[0].calls[*]");
    }
}
