//! Lines of the home transcript, version 2: `$` keys are escaped, and long strings move to blobs.

use serde_json::{Value, json};

use crate::text;

const BLOB_BYTES: usize = 4096;
const VERSION: u64 = 2;

/// The line for a call to a model, from the call as masked JSON.
pub fn model_call(at: u64, call: &str) -> String {
    format!(r#"{{"v":{VERSION},"at":{at},"event":"model_call","call":{call}}}"#)
}

/// The transcript's form of a masked journal line. Each string that moves out goes to `blob`, with its hex hash.
pub fn line(journal_line: &str, blob: &mut dyn FnMut(&str, &str)) -> String {
    // Most lines need only their version changed, which spares parsing them.
    let after_version = journal_line.strip_prefix(r#"{"v":"#).and_then(|rest| rest.split_once(','));
    match after_version {
        Some((_, rest)) if rest.len() < BLOB_BYTES && !rest.contains("\"$") => format!(r#"{{"v":{VERSION},{rest}"#),
        _ => {
            let mut value = convert(serde_json::from_str(journal_line).unwrap_or_else(|_| json!({})), blob);
            value["v"] = VERSION.into();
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
