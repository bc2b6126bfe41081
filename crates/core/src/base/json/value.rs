//! Walking, comparing and hashing JSON values.

use serde_json::Value;

use super::exact::as_text;
use crate::text;

/// The scalars and empty containers in `value` (the first few items of each list), each with its path.
pub fn leaves(value: &Value) -> Vec<(String, &Value)> {
    fn walk<'a>(value: &'a Value, path: String, found: &mut Vec<(String, &'a Value)>) {
        match value {
            Value::Object(map) if !map.is_empty() => {
                for (key, item) in map.iter().take(200) {
                    walk(item, child_path(&path, key), found);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for (n, item) in items.iter().take(8).enumerate() {
                    walk(item, format!("{path}[{n}]"), found);
                }
            }
            Value::Object(_) if path == "$" => {}
            _ => found.push((path, value)),
        }
    }
    let mut found = Vec::new();
    walk(value, "$".to_owned(), &mut found);
    found
}

/// A list's items, or any other value as the only one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn child_path(parent: &str, key: &str) -> String {
    let plain =
        key.starts_with(|c: char| !c.is_ascii_digit()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if plain {
        format!("{parent}.{key}")
    } else {
        format!("{parent}['{}']", key.replace('\\', "\\\\").replace('\'', "\\'"))
    }
}

/// Whether `actual` is what a user typed as `expected`. YAML reads a bare `2.50` or `true` as a number or a
/// flag, so those also equal the same thing in a string.
pub(crate) fn same(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Number(a), Value::Number(b)) => a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()),
        (Value::Number(_) | Value::Bool(_), Value::String(text)) => {
            serde_json::from_str(text).is_ok_and(|inner: Value| !inner.is_string() && same(expected, &inner))
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => expected == actual,
    }
}

/// Like [`same`], but maps in `actual` may hold further keys.
pub(crate) fn subset(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(wanted), _) => wanted.iter().all(|(key, a)| actual.get(key).is_some_and(|b| subset(a, b))),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| subset(a, b)),
        _ => same(expected, actual),
    }
}

/// The revision id of a document: empty entries dropped, keys sorted, hashed as compact JSON.
pub fn revision_of(value: &Value) -> String {
    fn canonical(value: &Value) -> Value {
        let empty = |value: &Value| {
            value.is_null()
                || value == ""
                || value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(serde_json::Map::is_empty)
        };
        match value {
            Value::Object(map) => {
                let entries = map.iter().map(|(key, item)| (key.clone(), canonical(item)));
                let mut kept: serde_json::Map<_, _> = entries.filter(|(_, item)| !empty(item)).collect();
                kept.sort_keys();
                kept.into()
            }
            Value::Array(items) => items.iter().map(canonical).collect(),
            other => other.clone(),
        }
    }
    text::revision(canonical(value).to_string())
}

/// The last key of a path that [`leaves`] gives.
pub fn key_of(path: &str) -> &str {
    let named = path.trim_end_matches(|c: char| c.is_ascii_digit() || "[]'".contains(c));
    named.rsplit(['.', '\'']).next().unwrap_or_default()
}

/// Whether `actual` would hold `expected` if case, types, wildcards and the spelling of keys were set aside. A test that
/// a value is absent cannot rest on so small a difference.
pub(crate) fn resembles(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(wanted), Value::Object(found)) => wanted.iter().all(|(key, wanted)| {
            let is_key = |own: &str| own == key || (!found.contains_key(key) && text::is_near_miss(key, own));
            let by_path = key.contains('.').then(|| actual.pointer(&format!("/{}", key.replace('.', "/")))).flatten();
            found.iter().any(|(own, found)| is_key(own) && resembles(wanted, found))
                || by_path.is_some_and(|found| resembles(wanted, found))
        }),
        (Value::Object(_) | Value::Array(_), Value::String(json)) if json.trim_start().starts_with(['{', '[']) => {
            super::exact::parse(json).map_or(true, |inner| resembles(expected, &inner))
        }
        // Against a plain value, a map such as `{min: 5}` was likely meant as a matcher, and a list as `$in`.
        (Value::Object(_), Value::String(_) | Value::Number(_) | Value::Bool(_)) => true,
        (Value::Array(wanted), Value::String(_) | Value::Number(_) | Value::Bool(_)) => {
            wanted.iter().any(|wanted| resembles(wanted, actual))
        }
        (Value::Array(wanted), Value::Array(found)) if !wanted.is_empty() => {
            wanted.iter().all(|wanted| found.iter().any(|found| resembles(wanted, found)))
        }
        // Older YAML reads these words as flags.
        (Value::String(word), Value::Bool(flag)) => {
            let words = if *flag { ["true", "yes", "on"] } else { ["false", "no", "off"] };
            words.iter().any(|known| word.trim().eq_ignore_ascii_case(known))
        }
        _ => {
            let wanted = text::fold(as_text(expected).trim());
            let found = text::fold(as_text(actual).trim());
            // A `*` is plain text here, and was likely meant as a wildcard.
            let pattern = wanted.contains('*').then(|| wanted.replace(".*", "*"));
            same(expected, actual)
                || wanted == found
                || pattern.is_some_and(|pattern| text::matches_wildcards(&pattern, &found))
        }
    }
}

/// Every string in `value`, however deep.
pub fn strings(value: &Value) -> Vec<&str> {
    let mut found = Vec::new();
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => found.push(text.as_str()),
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Object(map) => pending.extend(map.values().rev()),
            _ => {}
        }
    }
    found
}

/// Whether `value` is null, or a text, list or map with nothing in it.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// A list's items, or a map's values.
pub fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let of_list = value.as_array().into_iter().flatten();
    of_list.chain(value.as_object().into_iter().flat_map(|map| map.values()))
}

/// Applies `change` to every string in `value`, however deep.
pub fn change_strings(value: &mut Value, change: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| change_strings(item, change)),
        Value::Object(map) => map.values_mut().for_each(|item| change_strings(item, change)),
        _ => {}
    }
}

/// Whether one of these very values is `value`, or is inside it.
pub(crate) fn holds_one_of(value: &Value, inner: &[&Value]) -> bool {
    inner.iter().any(|own| std::ptr::eq(*own, value)) || children(value).any(|child| holds_one_of(child, inner))
}
