//! Finds JSON in what a model wrote, which may have comments, trailing commas and raw line breaks.

use std::collections::HashSet;

use jsonc_parser::tokens::Token;
use jsonc_parser::{ParseOptions, Scanner, ScannerOptions};
use serde_json::Value;

/// Each failed start of an object may scan to the end, so only so many are tried.
const MOST_STARTS: usize = 256;

/// The JSON objects with the key `key` that stand in a model's reply, whatever prose or fences surround them.
pub(crate) fn objects_with(key: &str, reply: &str) -> Vec<Value> {
    scan(key, reply).0
}

/// All the outermost objects in such a reply.
pub(crate) fn objects_in(reply: &str) -> Vec<Value> {
    let mut found = Vec::new();
    let mut from = 0;
    for start in memchr::memchr_iter(b'{', reply.as_bytes()).take(MOST_STARTS) {
        if let Some((value, length)) = (start >= from).then(|| leading_object(&reply[start..])).flatten() {
            from = start + length;
            found.push(value);
        }
    }
    found
}

/// What follows the last of the objects with `key`.
pub(crate) fn after_objects_with<'a>(key: &str, reply: &'a str) -> &'a str {
    &reply[scan(key, reply).1..]
}

/// The objects, and where the last one ends.
fn scan(key: &str, reply: &str) -> (Vec<Value>, usize) {
    let mut end = 0;
    let mut found = Vec::new();
    let mut from = 0;
    for _ in 0..MOST_STARTS {
        let Some(start) = reply[from..].find('{').map(|at| from + at) else { break };
        from = start + 1;
        if let Some((value, length)) = leading_object(&reply[start..]) {
            from = start + length;
            end = if value.get(key).is_some() { from } else { end };
            if value.get(key).is_some() && !found.contains(&value) {
                found.push(value);
            }
        } else if !found.is_empty() && reply[from..].trim_start().starts_with(&format!("\"{key}\"")) {
            // A further answer that cannot be read may take the first one back.
            found.push(Value::Null);
        }
    }
    (found, end)
}

/// The object that `text` starts with, and its length.
fn leading_object(text: &str) -> Option<(Value, usize)> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    // The keys of each object or list that is open.
    let mut open = Vec::<HashSet<_>>::new();
    let mut last_string = None;
    loop {
        match scanner.scan().ok()?? {
            Token::OpenBrace | Token::OpenBracket if open.len() == 128 => return None,
            Token::OpenBrace | Token::OpenBracket => open.push(HashSet::new()),
            Token::CloseBrace | Token::CloseBracket => drop(open.pop()?),
            Token::String(text) => last_string = Some(text),
            // A key with two values has no one meaning.
            Token::Colon => open.last_mut()?.insert(last_string.take()?).then_some(())?,
            _ => {}
        }
        if open.is_empty() {
            let object = &text[..scanner.token_end()];
            // A missing comma may be a quote that ended early, which would change what was meant.
            let options = ParseOptions {
                allow_missing_commas: false,
                allow_loose_object_property_names: false,
                ..ParseOptions::default()
            };
            return Some((jsonc_parser::parse_to_serde_value(object, &options).ok()?, object.len()));
        }
    }
}
