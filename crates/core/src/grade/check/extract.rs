//! `extract: true`: finds the JSON that a reply has in a code fence or in prose.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::finding::Finding;
use crate::json;

/// Each place that is tried may be read to the end of the reply.
const MOST_PLACES: usize = 1000;

/// The JSON values in `reply`, or why there is none, as the end of a sentence about it. A code fence shows what is
/// meant, so the prose round one is left out, unless `all` are asked for.
pub(super) fn json_in(reply: &str, all: bool) -> Result<Vec<Value>, String> {
    if let Ok(whole) = json::parse(reply) {
        return Ok(vec![whole]);
    }
    let mut fenced = Vec::new();
    let mut in_prose = Vec::new();
    for (n, part) in reply.split("```").enumerate().take(MOST_PLACES) {
        let code = part.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        match (n % 2 == 1).then(|| json::parse(code).ok()).flatten() {
            Some(value) => fenced.push(value),
            None => in_prose.push(part),
        }
    }
    // A string of the JSON may hold a fence itself, and is then cut in two above.
    if fenced.is_empty() || all {
        let texts = if fenced.is_empty() { vec![reply] } else { in_prose };
        for text in texts {
            fenced.extend(scan(text)?);
        }
    } else if let Some(broken) = in_prose.iter().find(|part| part.starts_with("json")) {
        scan(broken)?;
    }
    // `[1]` beside an object is a footnote.
    let is_mark = |value: &Value| value.as_array().is_some_and(|items| items.iter().all(Value::is_number));
    if fenced.iter().any(|value| !is_mark(value)) && !all {
        fenced.retain(|value| !is_mark(value));
    }
    if fenced.is_empty() { Err("holds no JSON".into()) } else { Ok(fenced) }
}

fn scan(text: &str) -> Result<Vec<Value>, String> {
    let mut found = Vec::new();
    let mut rest = text;
    for _ in 0..MOST_PLACES {
        let Some(start) = rest.find(['{', '[']) else { return Ok(found) };
        rest = &rest[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let mut length = 1;
        match values.next() {
            Some(Ok(_)) => {
                length = values.byte_offset();
                found.push(json::parse(&rest[..length])?);
            }
            // A whole part of a broken document must not be taken for the document.
            Some(Err(error)) if opens_a_document(rest) => {
                return Err(format!("holds JSON that is not valid ({error})"));
            }
            _ => {}
        }
        rest = &rest[length..];
    }
    Err(format!("has more than {MOST_PLACES} places where JSON could start"))
}

fn opens_a_document(text: &str) -> bool {
    let inner = text[1..].trim_start();
    let has_bare_key = inner.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').starts_with(':');
    if text.starts_with('{') {
        inner.starts_with(['"', '\'', '/']) || has_bare_key
    } else {
        inner.starts_with(['{', '"'])
    }
}

/// Examines each value. Where they disagree, nothing tells which of them is the answer.
pub(super) fn examine_each(values: Vec<Value>, negated: bool, examine: impl Fn(Value) -> Finding) -> Finding {
    let findings: Vec<_> = values.into_iter().map(examine).collect();
    let count = findings.len();
    let agree = findings.iter().all(|finding| finding.status == findings[0].status);
    // Under negation, one that meets the test is enough to fail it.
    let best = findings.into_iter().min_by_key(|finding| finding.status);
    let telling = best.filter(|best| agree || (negated && best.status == crate::grade::verdict::Status::Pass));
    telling.unwrap_or_else(|| Finding::unknown(format!("the reply holds {count} JSON values, which do not all agree")))
}

/// The JSON that a check reads in `text`.
pub(super) fn read(text: &str, extract: bool, all: bool) -> Result<Vec<Value>, String> {
    if extract { json_in(text, all) } else { json::parse(text).map(|whole| vec![whole]) }
}
