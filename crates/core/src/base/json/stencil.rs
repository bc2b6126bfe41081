//! Finds which values of a JSON text differ from those of an earlier one, without parsing it.
//!
//! Most events of a stream repeat the one before, but for a word.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

/// A longer number could be one that [`super::parse`] keeps as text.
const MOST_DIGITS: usize = 15;

/// A JSON text, with a hole at each string and number that is a value.
#[derive(Debug)]
pub(crate) struct Stencil {
    text: String,
    holes: Vec<Range<usize>>,
}

/// What stands in one hole of a stencil.
pub(crate) struct Filling<'a> {
    /// The hole's position in [`scalars`].
    pub(crate) hole: usize,
    /// `None` for a number.
    pub(crate) text: Option<Cow<'a, str>>,
}

/// The strings and numbers in `value`, in the order of its text. Each has the key that it stands under.
pub(crate) fn scalars(value: &Value) -> Vec<(&str, &Value)> {
    fn walk<'a>(key: &'a str, value: &'a Value, found: &mut Vec<(&'a str, &'a Value)>) {
        match value {
            Value::String(_) | Value::Number(_) => found.push((key, value)),
            Value::Array(items) => items.iter().for_each(|item| walk("", item, found)),
            Value::Object(map) => map.iter().for_each(|(key, item)| walk(key, item, found)),
            Value::Null | Value::Bool(_) => {}
        }
    }
    let mut found = Vec::new();
    walk("", value, &mut found);
    found
}

/// The strings and numbers of `text` that its parsed `value` lacks, since a later key of the same name took their place.
pub(crate) fn overwritten(text: &str, value: &Value) -> Vec<String> {
    let Some((holes, _)) = holes_and_keys(text).filter(|(_, keys)| *keys != key_count(value)) else {
        return Vec::new();
    };
    let kept: HashSet<_> = scalars(value).into_iter().map(|(_, scalar)| super::as_text(scalar)).collect();
    let written = holes.into_iter().filter_map(|hole| super::parse(&text[hole]).ok());
    written.map(|scalar| super::as_text(&scalar)).filter(|scalar| !kept.contains(scalar)).collect()
}

/// Where the strings and numbers that are values stand in a JSON text, and how many keys it has.
fn holes_and_keys(text: &str) -> Option<(Vec<Range<usize>>, usize)> {
    let bytes = text.as_bytes();
    let mut holes = Vec::with_capacity(16);
    let mut keys = 0;
    let mut at = 0;
    while let Some(first) = bytes.get(at) {
        let length = match first {
            b'"' => string_length(&bytes[at..])?,
            b'-' | b'0'..=b'9' => bytes[at..].iter().take_while(|byte| b"0123456789.eE+-".contains(byte)).count(),
            b':' => {
                keys += 1;
                holes.pop();
                0
            }
            _ => 0,
        };
        holes.extend((length > 0).then_some(at..at + length));
        at += length.max(1);
    }
    Some((holes, keys))
}

impl Stencil {
    /// `value` is `text` parsed. Gives `None` if a key repeats, since the two then differ in their order.
    pub(crate) fn of(text: &str, value: &Value) -> Option<Self> {
        let (holes, keys) = holes_and_keys(text)?;
        (keys == key_count(value)).then(|| Self { text: text.to_owned(), holes })
    }

    /// Whether `other` is this text but for what is in its holes. If so, `changed` lists the holes that differ.
    pub(crate) fn fits<'a>(&self, other: &'a str, changed: &mut Vec<Filling<'a>>) -> bool {
        changed.clear();
        let mut own_at = 0;
        let mut rest = other;
        loop {
            let own = &self.text.as_bytes()[own_at..];
            let differs_at = own_at + shared_start(own, rest.as_bytes());
            if differs_at == self.text.len() && rest.len() == own.len() {
                return true;
            }
            // A number can differ just past its end, by being longer.
            let hole = self.holes.partition_point(|hole| hole.end < differs_at || hole.start < own_at);
            let Some(range) = self.holes.get(hole).filter(|range| range.start <= differs_at) else { return false };
            let is_text = self.text.as_bytes()[range.start] == b'"';
            let Some((text, after)) = rest.get(range.start - own_at..).and_then(|from| scalar_at(from, is_text)) else {
                return false;
            };
            changed.push(Filling { hole, text });
            own_at = range.end;
            rest = after;
        }
    }
}

/// The string or the whole number that `json` starts with, and what follows it.
fn scalar_at(json: &str, is_text: bool) -> Option<(Option<Cow<'_, str>>, &str)> {
    if !is_text {
        let digits = json.bytes().take_while(u8::is_ascii_digit).count();
        let is_valid = digits == 1 || ((2..=MOST_DIGITS).contains(&digits) && !json.starts_with('0'));
        return is_valid.then(|| (None, &json[digits..]));
    }
    let inside = json.strip_prefix('"')?;
    let plain = inside.bytes().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count();
    if let Some(after) = inside[plain..].strip_prefix('"') {
        return Some((Some(inside[..plain].into()), after));
    }
    let (literal, after) = json.split_at(string_length(json.as_bytes())?);
    Some((Some(serde_json::from_str::<String>(literal).ok()?.into()), after))
}

/// That of the string which `bytes` start with, with both quotes.
pub(crate) fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
        if bytes[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

fn shared_start(one: &[u8], other: &[u8]) -> usize {
    let blocks = one.as_chunks::<16>().0.iter().zip(other.as_chunks::<16>().0);
    let whole = 16 * blocks.take_while(|(one, other)| one == other).count();
    whole + one[whole..].iter().zip(&other[whole..]).take_while(|(one, other)| one == other).count()
}

fn key_count(value: &Value) -> usize {
    value.as_object().map_or(0, |map| map.len()) + super::children(value).map(key_count).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(first: &str, second: &str) -> Option<Vec<(usize, Option<String>)>> {
        let stencil = Stencil::of(first, &super::super::parse(first).unwrap())?;
        let mut changed = Vec::new();
        let fits = stencil.fits(second, &mut changed);
        fits.then(|| changed.into_iter().map(|own| (own.hole, own.text.map(String::from))).collect())
    }

    #[test]
    fn only_values_may_differ() {
        let first = r#"{"n":1,"a":["x",true],"t":"é"}"#;
        assert_eq!(changes(first, first), Some(vec![]));
        assert_eq!(
            changes(first, r#"{"n":10,"a":["x",true],"t":"è\"\n"}"#),
            Some(vec![(0, None), (2, Some("è\"\n".into()))])
        );
        for other in [
            r#"{"m":1,"a":["x",true],"t":"é"}"#,
            r#"{"n":1,"a":["x",false],"t":"é"}"#,
            r#"{"n":1,"a":["x",true],"t":"é","u":"y"}"#,
            r#"{"n":1,"a":["x",true],"t":"é"} x"#,
            r#"{"n":1,"a":["x",true],"t":"é"#,
            r#"{"n":"1","a":["x",true],"t":"é"}"#,
            r#"{"n":01,"a":["x",true],"t":"é"}"#,
            r#"{"n":1.5,"a":["x",true],"t":"é"}"#,
            r#"{"n":1,"a":["x",true],"t":"\q"}"#,
            "{\"n\":1,\"a\":[\"x\",true],\"t\":\"\t\"}",
        ] {
            assert_eq!(changes(first, other), None, "{other}");
        }
    }

    #[test]
    fn a_text_with_a_repeated_key_has_no_stencil() {
        let text = r#"{"a":"x","b":"y","a":"z"}"#;
        assert_eq!(changes(text, text), None);
        assert_eq!(overwritten(text, &super::super::parse(text).unwrap()), ["x"]);
    }
}
