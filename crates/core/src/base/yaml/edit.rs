//! Changes one top-level key of a user's file, and leaves its comments and order alone.

use serde_json::{Value, json};

use super::document::{parse_exactly, to_string_exactly};
use crate::{Problem, Result};

/// A null removes the key.
pub fn set_top_level(path: &str, text: &str, key: &str, value: &Value) -> Result<String> {
    let mut wanted = parse_exactly(path, text)?;
    let keys = wanted.as_object_mut().ok_or_else(|| Problem::new(format!("{path} does not hold a map of keys")))?;
    if value.is_null() {
        keys.shift_remove(key)
    } else {
        keys.insert(key.to_owned(), value.clone())
    };
    let edited = splice(text, key, value);
    // A file in flow style has no line for each key; it is written anew, with every value kept.
    let kept = parse_exactly(path, &edited).is_ok_and(|found| found == wanted);
    Ok(if kept { edited } else { to_string_exactly(&wanted) })
}

fn splice(text: &str, key: &str, value: &Value) -> String {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let entry = to_string_exactly(&json!({key: value}));
    let mut entry: Vec<String> = entry.lines().filter(|_| !value.is_null()).map(str::to_owned).collect();
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let opens =
        |line: &String| line.split_once(':').is_some_and(|(name, _)| name.trim_end().trim_matches(['"', '\'']) == key);
    match lines.iter().position(opens) {
        Some(start) => {
            let inside = |line: &&String| line.starts_with([' ', '-']) || line.is_empty();
            let block: Vec<_> = lines[start + 1..].iter().take_while(inside).collect();
            let holds_data = |line: &&String| !line.trim().is_empty() && !line.trim_start().starts_with('#');
            let end = start + 1 + block.iter().rposition(holds_data).map_or(0, |last| last + 1);
            if let (Some(at), Some(first)) = (lines[start].find(" #"), entry.first_mut()) {
                first.push_str(&lines[start][lines[start][..at].trim_end().len()..]);
            }
            lines.splice(start..end, entry);
        }
        None => lines.extend(entry),
    }
    lines.join(newline) + newline
}
