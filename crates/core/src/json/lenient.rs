//! Finds JSON in what a model wrote, which may have comments, trailing commas and raw line breaks.

use jsonc_parser::tokens::Token;
use jsonc_parser::{ParseOptions, Scanner, ScannerOptions};
use serde_json::Value;

/// The JSON objects with the key `key` that stand in a model's reply, whatever prose or fences surround them.
pub(crate) fn objects_with(key: &str, reply: &str) -> Vec<Value> {
    let mut found = Vec::new();
    let mut from = 0;
    // Each failed start may scan to the end, so only so many are tried.
    for _ in 0..256 {
        let Some(start) = reply[from..].find('{').map(|at| from + at) else { break };
        from = start + 1;
        if let Some((value, length)) = leading_object(&reply[start..]) {
            from = start + length;
            if value.get(key).is_some() && !found.contains(&value) {
                found.push(value);
            }
        }
    }
    found
}

/// The object that `text` starts with, and its length.
fn leading_object(text: &str) -> Option<(Value, usize)> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut depth = 0_u8;
    loop {
        depth = match scanner.scan().ok()?? {
            Token::OpenBrace | Token::OpenBracket if depth == 128 => return None,
            Token::OpenBrace | Token::OpenBracket => depth + 1,
            Token::CloseBrace | Token::CloseBracket => depth.checked_sub(1)?,
            _ => depth,
        };
        if depth == 0 {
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
