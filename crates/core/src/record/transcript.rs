//! Lines of the home transcript, version 2: `$` keys are escaped, and long strings move to blobs.

use serde_json::{Value, json};

use crate::text;

const BLOB_BYTES: usize = 4096;
const JOURNAL_START: &str = "{\"v\":1,";

/// The transcript's form of a masked journal line. Each string that moves out goes to `blob`, with its hex hash.
pub fn line(journal_line: &str, blob: &mut dyn FnMut(&str, &str)) -> String {
    match journal_line.strip_prefix(JOURNAL_START) {
        Some(rest) if rest.len() < BLOB_BYTES && !rest.contains("\"$") => format!("{{\"v\":2,{rest}"),
        _ => {
            let mut value = convert(serde_json::from_str(journal_line).unwrap_or_else(|_| json!({})), blob);
            value["v"] = 2.into();
            value.to_string()
        }
    }
}

fn convert(value: Value, blob: &mut dyn FnMut(&str, &str)) -> Value {
    match value {
        Value::String(long) if long.len() >= BLOB_BYTES => {
            let id = text::revision(&long);
            blob(id.trim_start_matches("sha256:"), &long);
            json!({"$blob": id, "bytes": long.len()})
        }
        Value::Array(items) => items.into_iter().map(|item| convert(item, blob)).collect(),
        Value::Object(map) => {
            let escape = |key: String| if key.starts_with('$') { format!("${key}") } else { key };
            map.into_iter().map(|(key, item)| (escape(key), convert(item, blob))).collect()
        }
        other => other,
    }
}
