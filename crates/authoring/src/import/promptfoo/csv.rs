//! A row of a CSV file as a test: `__expected` cells are assertions, and cells without `__` are vars.

use serde_json::{Map, Value, json};

use super::scripts::file_and_function;
use rook_core::spec::script::Language;
use rook_core::yaml::Node;

#[rustfmt::skip]
const TYPES: [&str; 53] = [
    "agent-rubric", "answer-relevance", "bleu", "classifier", "contains", "contains-all", "contains-any", "contains-html",
    "contains-json", "contains-sql", "contains-xml", "conversation-relevance", "cost", "equals", "factuality",
    "finish-reason", "g-eval", "gleu", "guardrails", "icontains", "icontains-all", "icontains-any", "is-html", "is-json",
    "is-refusal", "is-sql", "is-xml", "javascript", "latency", "levenshtein", "llm-rubric", "pi", "meteor",
    "model-graded-closedqa", "model-graded-factuality", "moderation", "perplexity", "perplexity-score", "python", "regex",
    "rouge-l", "rouge-n", "rouge-s", "ruby", "similar", "starts-with", "tool-call-f1", "skill-used", "search-rubric",
    "webhook", "word-count", "trajectory", "is-valid-function-call",
];

pub(super) fn is_a_row(row: &Node) -> bool {
    row.entries().iter().any(|(name, _)| name.starts_with("__expected"))
}

pub(super) fn test(row: &Node) -> Node {
    let mut test = json!({"vars": {}, "assert": [], "options": {}});
    let mut assertions = Vec::new();
    for (name, cell) in row.entries() {
        let text = cell.text().unwrap_or_default();
        match name.strip_prefix("__") {
            None if name.starts_with("_expected") && !text.trim().is_empty() => test[name] = text.into(),
            None => test["vars"][name] = cell.value(),
            Some(own) if own.starts_with("expected") && (cell.is_list() || cell.is_map()) => test[name] = cell.value(),
            Some(_) if text.trim().is_empty() => {}
            Some(own) if own.starts_with("expected") => assertions.push(assertion(text.trim())),
            Some(own @ ("prefix" | "suffix")) => test["options"][own] = text.into(),
            Some(own @ ("description" | "providerOutput")) => test[own] = text.into(),
            Some("threshold") => test["threshold"] = text.trim().parse::<f64>().map_or(text.into(), Value::from),
            Some(own) if own.starts_with("config") => test["options"][name] = text.into(),
            Some(own) if own.starts_with("metadata") || own == "metric" => {}
            Some(_) => test[name] = text.into(),
        }
    }
    test["assert"] = assertions.into();
    Node::at(&test, &row.place)
}

/// `type:value`, `type(threshold):value` or a bare type. Anything else is a text to equal.
fn assertion(cell: &str) -> Value {
    let (head, value) = cell.split_once(':').map_or((cell, None), |(head, value)| (head, Some(value.trim())));
    let language = cell.strip_prefix("file://").and_then(file_and_function).map(|(.., language)| language);
    match (head, value, language) {
        (.., Some(Language::Python)) => return json!({"type": "python", "value": cell}),
        (.., Some(Language::JavaScript)) => return json!({"type": "javascript", "value": cell}),
        ("fn" | "eval", Some(code), _) => return json!({"type": "javascript", "value": code}),
        ("grade", Some(rubric), _) => return json!({"type": "llm-rubric", "value": rubric}),
        ("python", Some(path), _) if !path.contains([' ', '(']) && file_and_function(path).is_some() => {
            return json!({"type": "python", "value": format!("file://{}", path.trim_start_matches("file://"))});
        }
        _ => {}
    }
    let with_threshold = head.strip_suffix(')').and_then(|rest| rest.split_once('('));
    let with_threshold = with_threshold.and_then(|(kind, number)| Some((kind, number.parse::<f64>().ok()?)));
    let kind = with_threshold.map_or(head, |(kind, _)| kind);
    let plain = kind.strip_prefix("not-").unwrap_or(kind);
    if !TYPES.contains(&plain)
        && !["context-", "trace-", "is-valid-openai-"].iter().any(|start| plain.starts_with(start))
    {
        return json!({"type": "equals", "value": cell});
    }
    let mut assertion = Map::from_iter([("type".to_owned(), json!(kind))]);
    assertion.extend(value.map(|value| ("value".into(), value.into())));
    assertion.extend(with_threshold.map(|(_, threshold)| ("threshold".into(), threshold.into())));
    assertion.into()
}
