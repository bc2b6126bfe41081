//! `extract: true`: finds the JSON that a reply has in a code fence or in prose.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::finding::Sighting;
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

/// Examines the JSON in `text`. With `all`, the values in the prose round a code fence count too; without it, they
/// count only against absence.
pub(super) fn examine(
    text: &str,
    extract: bool,
    all: bool,
    examine: impl Fn(Value) -> Sighting,
) -> Result<Sighting, String> {
    if !extract {
        return json::parse(text).map(examine);
    }
    let of_each = |all| json_in(text, all).map(|values| values.into_iter().map(&examine).collect::<Vec<_>>());
    let each = of_each(all)?;
    // Where they disagree, nothing tells which of them is the answer.
    let seen = match each.iter().all(|own| own.outcome == each[0].outcome) {
        true => each[0].clone(),
        false => Sighting::unknown(format!("the reply holds {} JSON values, which do not all agree", each.len())),
    };
    Ok(seen.or_near(|| match of_each(true) {
        Ok(each) => each.into_iter().map(Sighting::nearest).min_by_key(|own| own.outcome),
        Err(why) => Some(Sighting::unknown(format!("the reply {why}"))),
    }))
}
