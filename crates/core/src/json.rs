//! Paths into JSON, and the comparisons that checks and conditions make on what they find.

use jsonpath_rust::parser::model::{JpQuery, Segment, Selector};
use serde_json::Value;

use crate::{Problem, Result, text, yaml::OneOrMany};

/// RFC 9535 paths, parsed once. The first that matches wins.
#[derive(Debug, Clone)]
pub(crate) struct JsonPath {
    choices: Vec<JpQuery>,
    pub(crate) source: String,
}

impl JsonPath {
    pub(crate) fn parse(source: &str) -> Result<Self> {
        Self::any_of(&OneOrMany(vec![source.to_owned()]))
    }

    pub(crate) fn any_of(sources: &OneOrMany<String>) -> Result<Self> {
        let parse = |source: &String| {
            jsonpath_rust::parser::parse_json_path(source.trim()).map_err(|_| {
                let remedy = match source.starts_with('$') {
                    true => "Write a key that holds a hyphen or a space in brackets, as in $['a-b'].".to_owned(),
                    false => format!("A path starts at `$`: try `$.{source}`."),
                };
                Problem::new(format!("`{source}` is not a JSON path")).remedy(remedy)
            })
        };
        Ok(Self { choices: sources.0.iter().map(parse).collect::<Result<_>>()?, source: sources.0.join(" or ") })
    }

    /// The matches that are not null.
    pub(crate) fn select<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let present = |query| matches(query, value).into_iter().filter(|found| !found.is_null()).collect::<Vec<_>>();
        self.choices.iter().map(present).find(|found| !found.is_empty()).unwrap_or_default()
    }

    pub(crate) fn select_with_nulls<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        self.choices.iter().map(|query| matches(query, value)).find(|found| !found.is_empty()).unwrap_or_default()
    }

    pub(crate) fn first<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        self.select(value).first().copied()
    }

    /// The matches as text, joined by `separator`.
    pub(crate) fn text(&self, value: &Value, separator: &str) -> Option<String> {
        let found = self.select(value);
        (!found.is_empty()).then(|| found.into_iter().map(as_text).collect::<Vec<_>>().join(separator))
    }

    /// The path of the list that this one selects items from.
    pub(crate) fn list(&self) -> Self {
        let parent = |query: &JpQuery| {
            let picks_items = |segment: &Segment| !matches!(segment, Segment::Selector(Selector::Name(_)));
            let end = query.segments.iter().rposition(picks_items).unwrap_or(query.segments.len());
            JpQuery::new(query.segments[..end].to_vec())
        };
        Self { choices: self.choices.iter().map(parent).collect(), source: self.source.clone() }
    }

    /// Drops the first `count` items of the list at this path, and returns its length before that.
    pub(crate) fn drop_items(&self, value: &mut Value, count: usize) -> Option<usize> {
        fn at(value: &mut Value, address: *const Value) -> Option<&mut Value> {
            if std::ptr::eq(value, address) {
                return Some(value);
            }
            match value {
                Value::Array(items) => items.iter_mut().find_map(|item| at(item, address)),
                Value::Object(map) => map.values_mut().find_map(|item| at(item, address)),
                _ => None,
            }
        }
        let address: *const Value = self.first(value)?;
        let items = at(value, address)?.as_array_mut()?;
        let length = items.len();
        items.drain(..count.min(length));
        Some(length)
    }

    /// Why this path found nothing in `value`, naming what is there.
    pub(crate) fn miss(&self, value: &Value) -> String {
        let keys: Vec<String> = leaves(value).into_iter().take(200).map(|(path, _)| path).collect();
        let shown: Vec<_> = keys.iter().take(12).map(|path| path.trim_start_matches("$.")).collect();
        let has = if keys.is_empty() { "no keys".to_owned() } else { text::clip(&shown.join(", "), 400) };
        let near =
            text::nearest(&self.source, keys.iter().map(String::as_str)).filter(|(_, edits)| (1..=3).contains(edits));
        let hint = near.map(|(path, _)| format!("; try {path}")).unwrap_or_default();
        format!("`{}` matched nothing; the response has: {has}{hint}", self.source)
    }
}

fn matches<'a>(query: &JpQuery, value: &'a Value) -> Vec<&'a Value> {
    let found = jsonpath_rust::query::js_path_process(query, value).unwrap_or_default();
    found.into_iter().map(|found| found.val).collect()
}

/// A string as it is, and any other value as its JSON text.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The scalars and empty containers in `value` (the first few items of each list), each with its path.
pub(crate) fn leaves(value: &Value) -> Vec<(String, &Value)> {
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
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(crate) fn child_path(parent: &str, key: &str) -> String {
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

/// The JSON objects with the key `key` that stand in a model's reply, whatever prose or fences surround them.
pub(crate) fn objects_with(key: &str, reply: &str) -> Vec<Value> {
    let mut found = Vec::new();
    let mut from = 0;
    // Each failed start may scan to the end, so only so many are tried.
    for _ in 0..256 {
        let Some(start) = reply[from..].find('{').map(|at| from + at) else { break };
        let mut values = serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Value>();
        from = start + 1;
        if let Some(Ok(value)) = values.next() {
            from = start + values.byte_offset();
            if value.get(key).is_some() && !found.contains(&value) {
                found.push(value);
            }
        }
    }
    found
}

/// The last key of a path that [`leaves`] gives.
pub(crate) fn key_of(path: &str) -> &str {
    let named = path.trim_end_matches(|c: char| c.is_ascii_digit() || "[]'".contains(c));
    named.rsplit(['.', '\'']).next().unwrap_or_default()
}
