//! The checks for what test files record: a right answer, and the calls that were made.

use serde_json::{Value, json};

use super::draft::{literal, literally};
use rook_core::yaml::Node;

/// Whether `answer` is one that a right reply would hold word for word.
pub(super) fn is_short(answer: &str) -> bool {
    let is_a_sentence = answer.ends_with(['.', '!', '?']) && answer.split_whitespace().count() > 3;
    answer.len() <= 60 && answer.split_whitespace().count() <= 6 && !is_a_sentence
}

/// The reply holds one of `answers`, in any case.
pub(super) fn holding(answers: &[String]) -> Value {
    if answers.iter().any(|answer| is_a_choice(answer)) {
        return choosing(answers);
    }
    // `4` is in `14`, `-4`, `4.5` and `1/4`, `valid` is in `invalid`, and `World War I` in `World War II`.
    let is_a_digit = |c: char| c.is_ascii_digit();
    let has_an_edge = |answer: &String| {
        let is_of_a_word = |c: char| c.is_ascii_alphanumeric();
        answer.trim_start_matches('-').starts_with(is_of_a_word) || answer.ends_with(is_of_a_word)
    };
    let as_a_word = |answer: &String| {
        // Not `\w` or `\b`, since Chinese and Japanese put no space beside a number or a name.
        let edge = |c: Option<char>, of_a_number, of_a_word| match c {
            Some('0'..='9') => of_a_number,
            Some('a'..='z' | 'A'..='Z') => of_a_word,
            _ => "",
        };
        let unsigned = answer.strip_prefix('-').filter(|rest| rest.starts_with(is_a_digit)).unwrap_or(answer);
        let before = edge(unsigned.chars().next(), r"(?<![\p{Latin}\d_−-])(?<!\d[.,/])", r"(?<![\p{Latin}\d_])");
        let after = edge(answer.chars().next_back(), r"(?![\p{Latin}\d_]|[.,/]\d)", r"(?![\p{Latin}\d_])");
        format!("{before}{}{after}", in_any_notation(answer))
    };
    literally(&match answers {
        _ if answers.iter().any(has_an_edge) => {
            json!({"regex": format!("(?i){}", answers.iter().map(as_a_word).collect::<Vec<_>>().join("|"))})
        }
        [only] => json!({"contains": {"value": only, "ignore_case": true}}),
        several => json!({"contains": {"any": several, "ignore_case": true}}),
    })
}

/// A pattern for `answer`. A whole number may also have separators for its thousands, or zeros after a point.
fn in_any_notation(answer: &str) -> String {
    let (sign, digits) = answer.strip_prefix('-').map_or(("", answer), |digits| ("[−-]", digits));
    if digits.is_empty() || !digits.chars().all(|c| c.is_ascii_digit()) {
        return fancy_regex::escape(answer).into_owned();
    }
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    // Three zeros after a point are a thousand in much of the world.
    format!(r"{sign}{}(?:\.00?)?", groups.join(",?"))
}

/// Whether `answer` is a letter, or a yes or a no, which stand in many a wrong reply too.
fn is_a_choice(answer: &str) -> bool {
    let word = answer.trim_matches(|c: char| !c.is_alphanumeric()).to_ascii_lowercase();
    (word.len() == 1 && word.chars().all(|c| c.is_ascii_alphabetic()))
        || ["yes", "no", "true", "false"].contains(&word.as_str())
}

/// The reply is one of `answers` and little else, or a model finds that it gives one.
fn choosing(answers: &[String]) -> Value {
    let choices =
        answers.iter().map(|answer| fancy_regex::escape(answer.trim_end_matches('.'))).collect::<Vec<_>>().join("|");
    let alone = format!(r"(?i)^\W*(?:(?:the )?(?:correct )?answer(?: is)?\W+)?(?:{choices})[\s.!*)]*$");
    json!({"any_of": [literally(&json!({"regex": alone})), agreeing_with(&answers.join("\n\nOr else:\n\n"))]})
}

/// A model finds that the reply says what `reference` does.
pub(super) fn agreeing_with(reference: &str) -> Value {
    let statement = "The reply gives the same answer as the reference, and contradicts nothing in it.";
    json!({"judge": {"statement": statement, "reference": literal(reference)}})
}

/// These calls are made, each with at least its arguments.
pub(super) fn calling(calls: &[(String, Value)]) -> Vec<Value> {
    let call = |(tool, arguments): &(String, Value)| match arguments.as_object().filter(|own| !own.is_empty()) {
        Some(_) => json!({"called": {"tool": tool, "arguments": arguments}}),
        None => json!({"called": tool}),
    };
    calls.iter().map(call).map(|check| literally(&check)).collect()
}

pub(super) fn calling_in_order(calls: &[(String, Value)]) -> Vec<Value> {
    let tools: Vec<_> = calls.iter().map(|(tool, _)| literal(tool)).collect();
    calling(calls).into_iter().chain((calls.len() > 1).then(|| json!({"call_order": tools}))).collect()
}

/// These calls are made in this order, and no others.
pub(super) fn calling_only(calls: &[(String, Value)]) -> Vec<Value> {
    if calls.is_empty() {
        return vec![json!({"not_called": "*"})];
    }
    let mut checks = calling_in_order(calls);
    checks.push(json!({"called": {"tool": "*", "times": calls.len()}}));
    checks
}

/// A message's text, whether it is one text or a list of parts. `None` if a part is something else, such as an image.
pub(super) fn text_of(content: &Node) -> Option<String> {
    content.items().iter().map(|part| part.text().or(part.text_at("text"))).collect()
}

/// A suite's `turns`, or for only one its `goal` and `expect`.
pub(super) fn conversation(turns: Vec<(String, Vec<Value>)>) -> serde_json::Map<String, Value> {
    let turn = |key: &str, (message, checks): &(String, Vec<Value>)| {
        let checks = (!checks.is_empty()).then(|| ("expect".to_owned(), json!(checks)));
        [(key.to_owned(), json!(literal(message)))].into_iter().chain(checks).collect::<serde_json::Map<_, _>>()
    };
    match turns.as_slice() {
        [] => Default::default(),
        [only] => turn("goal", only),
        several => [("turns".to_owned(), several.iter().map(|own| turn("say", own)).collect())].into_iter().collect(),
    }
}
