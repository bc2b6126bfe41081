//! Reads JSON as agents really write it, and writes it back with no digit changed.
//!
//! A `Value` rounds a number that 64 bits cannot hold, and such numbers are ids and card numbers. So they are kept as
//! strings that start with [`EXACT`], which [`as_text`] and [`to_text`] write as numbers again.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A code point that Unicode keeps for a program's internal use.
pub(crate) const EXACT: char = '\u{fdd0}';
/// A double keeps every number of up to so many digits.
const SAFE_DIGITS: usize = 15;
/// A parsed value takes about a hundred bytes, so a text of small ones would take fifty times its size.
const VALUES_ALWAYS_READ: usize = 500_000;
const BYTES_PER_FURTHER_VALUE: usize = 64;

/// The value that `text` holds, with long numbers as text, or else `text` itself.
pub fn parse_or_text(text: &str) -> Value {
    parse(text).map_or_else(|_| text.into(), long_numbers_as_strings)
}

/// Parses `text`, or says why not as the end of a sentence about it. A byte-order mark is skipped, and half a
/// surrogate pair, which JavaScript writes when it cuts a string, reads as U+FFFD.
pub fn parse(text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(&prepare(text)?).map_err(|error| match error.to_string() {
        why if why.starts_with("recursion limit") => "is nested past the limit of 128".to_owned(),
        why => format!("is not JSON ({why})"),
    })
}

/// One pass that marks long numbers, mends lone surrogates and counts values.
fn prepare(text: &str) -> Result<Cow<'_, str>, String> {
    let bytes = text.as_bytes();
    let most_values = VALUES_ALWAYS_READ + bytes.len() / BYTES_PER_FURTHER_VALUE;
    let mut edited = String::new();
    let mut copied = 0;
    let mut replace = |range: std::ops::Range<usize>, with: &str| {
        edited.extend([&text[copied..range.start], with]);
        copied = range.end;
    };
    let mut values = 0;
    let mut in_string = false;
    let mut at = 0;
    while let Some(byte) = bytes.get(at) {
        let mut end = at + 1;
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => match (escaped_unit(text, at), escaped_unit(text, at + 6)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => end = at + 12,
                (Some(0xd800..0xe000), _) => {
                    end = at + 6;
                    replace(at..end, "\\ufffd");
                }
                _ => end = at + 2,
            },
            (true, _) => end = memchr::memchr2(b'"', b'\\', &bytes[at..]).map_or(bytes.len(), |length| at + length),
            (false, b',' | b'[' | b'{' | b':') => values += 1,
            (false, b'-' | b'0'..=b'9') => {
                end += bytes[end..].iter().take_while(|byte| b"0123456789.eE+-".contains(byte)).count();
                if would_be_rounded(&text[at..end]) {
                    replace(at..end, &format!("\"{EXACT}{}\"", &text[at..end]));
                }
            }
            _ => {}
        }
        at = end;
    }
    if values > most_values && text.trim_start().starts_with(['{', '[']) {
        return Err(format!("holds {values} JSON values, past the limit of {most_values} for its size"));
    }
    Ok(if copied == 0 { text.into() } else { (edited + &text[copied..]).into() })
}

/// The first half of a surrogate pair that ended a string of an earlier event. JavaScript cuts a text so.
#[derive(Default)]
pub(crate) struct CutPair(Option<u16>);

impl CutPair {
    /// `event` with that half put before the other, if a string of it starts with the other.
    pub(crate) fn mend(&mut self, event: &str) -> Option<String> {
        let mut mended = None;
        for at in memchr::memchr_iter(b'\\', event.as_bytes()) {
            match (escaped_unit(event, at), self.0) {
                (Some(0xdc00..0xe000), Some(first)) if mended.is_none() && event[..at].ends_with('"') => {
                    mended = Some(format!("{}\\u{first:x}{}", &event[..at], &event[at..]));
                    self.0 = None;
                }
                (Some(first @ 0xd800..0xdc00), _) if event[at + 6..].starts_with('"') => self.0 = Some(first),
                _ => {}
            }
        }
        mended
    }
}

/// The code unit of the `\uXXXX` at `at`, if there is one.
fn escaped_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
}

/// Only whole numbers are kept: the last digits of a long fraction are a double's own noise.
fn would_be_rounded(number: &str) -> bool {
    number.len() > SAFE_DIGITS && is_whole(number) && number.parse::<i64>().is_err() && number.parse::<u64>().is_err()
}

fn is_whole(number: &str) -> bool {
    let digits = number.strip_prefix('-').unwrap_or(number);
    digits.starts_with(|first| first != '0') && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a string of a parsed value stands for a number.
pub fn is_long_number(text: &str) -> bool {
    text.strip_prefix(EXACT).is_some_and(would_be_rounded)
}

/// A string as it is, and any other value as its JSON text.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) if !is_long_number(text) => text.clone(),
        other => to_text(other),
    }
}

/// Compact JSON, with each long number as it was written.
pub(crate) fn to_text(value: &Value) -> String {
    let json = value.to_string();
    if !json.contains(EXACT) {
        return json;
    }
    let opening = format!("\"{EXACT}");
    let mut pieces = json.split(&opening);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('"').filter(|(number, _)| would_be_rounded(number) && !text.ends_with('\\')) {
            Some((number, rest)) => text.extend([number, rest]),
            None => text.extend([opening.as_str(), piece]),
        }
    }
    text
}

/// `value` as it is stored in evidence, where a long number is a plain string of its digits.
pub fn long_numbers_as_strings(value: Value) -> Value {
    replace_long_numbers(value, |digits| digits.into())
}

/// `value` for a reader that needs to see a number as one.
pub(crate) fn long_numbers_rounded(value: Value) -> Value {
    replace_long_numbers(value, |digits| digits.parse::<f64>().unwrap_or_default().into())
}

fn replace_long_numbers(mut value: Value, with: fn(&str) -> Value) -> Value {
    let mut pending = vec![&mut value];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(map) => pending.extend(map.values_mut()),
            scalar => {
                if let Some(text) = scalar.as_str().filter(|text| is_long_number(text)) {
                    *scalar = with(text.trim_start_matches(EXACT));
                }
            }
        }
    }
    value
}

/// The name under which a `Value` asks the YAML reader to keep its long numbers.
pub(crate) const EXACT_VALUE: &str = "ExactValue";

/// For `deserialize_with`.
pub(crate) fn exact_option<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    #[derive(Deserialize)]
    struct ExactValue(Value);
    Ok(Option::<ExactValue>::deserialize(from)?.map(|exact| exact.0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn long_numbers_keep_their_digits() {
        let text =
            r#"{"a":[89000000000000000123,-18446744073709551616,18446744073709551615,2.5],"b":"89000000000000000123"}"#;
        let value = parse(text).unwrap();
        assert_eq!(to_text(&value), text);
        assert_eq!(as_text(&value["a"][0]), "89000000000000000123");
        assert_eq!(long_numbers_as_strings(value)["a"][1], "-18446744073709551616");
    }

    #[test]
    fn half_a_surrogate_pair_spoils_only_itself() {
        let parsed = parse("\u{feff}[\"\\ud83d\\ude42 \\ud83d\", \"\\\\ud83d \\ude42\"]");
        assert_eq!(parsed, Ok(json!(["🙂 \u{fffd}", "\\ud83d \u{fffd}"])));
    }

    #[test]
    fn a_flood_of_small_values_is_refused_unparsed() {
        assert!(parse(&format!("[{}0]", "0,".repeat(1_000_000))).unwrap_err().contains("past the limit"));
        assert!(parse(&format!("[\"{}\"]", "0,".repeat(1_000_000))).is_ok());
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn whatever_serde_reads_is_read_alike(text in r#"[\[\]{}",:\\u0-9dé. -]{0,14}"#) {
            let ours = parse(&text);
            if let Ok(theirs) = serde_json::from_str::<Value>(&text) {
                prop_assert_eq!(ours, Ok(theirs));
            }
        }
    }
}
