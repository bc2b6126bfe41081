//! Keeps text as text in a terminal, in markup, in JSON and in a URL.

use std::borrow::Cow;

/// `text` with the characters that could steer a terminal written out as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Text for an HTML or XML element or attribute.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// The inside of the JSON string for `text`.
pub fn escape_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

pub fn escape_url(text: &str) -> String {
    const RESERVED: percent_encoding::AsciiSet =
        percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    percent_encoding::utf8_percent_encode(text, &RESERVED).to_string()
}

/// One of rook's own sentences, without the backticks round its names. What it quotes stays as it is.
pub fn without_code_marks(sentence: &str) -> String {
    let mut is_quoted = false;
    let mut is_code = false;
    let is_kept = |c: &char| {
        is_quoted ^= *c == '"' && !is_code;
        is_code ^= *c == '`' && !is_quoted;
        *c != '`' || is_quoted
    };
    sentence.chars().filter(is_kept).collect()
}
