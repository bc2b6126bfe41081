//! Lines of the home transcript, version 2: `$` keys are escaped, and long strings move to blobs.

use crate::{json, text};

const BLOB_BYTES: usize = 4096;
const LINE_START: &str = r#"{"v":2,"#;

/// The line for a call to a model, from the call as masked JSON.
pub fn model_call(at: u64, call: &str) -> String {
    format!(r#"{LINE_START}"at":{at},"event":"model_call","call":{call}}}"#)
}

/// Appends the transcript's form of a masked journal line. Each string that moves out goes to `blob`, with its hex hash.
pub fn add_line(to: &mut String, journal_line: &str, blob: &mut dyn FnMut(&str, &str)) {
    let mut rest = journal_line.split_once(',').map_or("}", |(_, after_version)| after_version);
    to.push_str(LINE_START);
    let may_change = rest.len() >= BLOB_BYTES || rest.contains('$');
    while let Some(at) = may_change.then(|| memchr::memchr(b'"', rest.as_bytes())).flatten() {
        let Some(length) = json::string_length(&rest.as_bytes()[at..]) else { break };
        let (before, literal) = rest[..at + length].split_at(at);
        rest = &rest[at + length..];
        to.push_str(before);
        let is_a_key = rest.starts_with(':');
        let text = (!is_a_key && length > BLOB_BYTES).then(|| serde_json::from_str::<String>(literal).ok()).flatten();
        match text.filter(|text| text.len() >= BLOB_BYTES) {
            Some(long) => {
                let id = text::revision(&long);
                blob(id.trim_start_matches("sha256:"), &long);
                to.push_str(&serde_json::json!({"$blob": id, "bytes": long.len()}).to_string());
            }
            None if is_a_key && literal.starts_with("\"$") => to.extend(["\"$", &literal[1..]]),
            None => to.push_str(literal),
        }
    }
    to.push_str(rest);
    to.push('\n');
}
