//! The forms in which common libraries write a value. Saved runs name them in their masks, so none is ever renamed.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};

use crate::text;

pub(super) const MASK_START: &str = "[secret:";

/// A secret in one encoding.
pub(super) struct Form {
    pub(super) name: String,
    pub(super) text: String,
    pub(super) mask: String,
    pub(super) short: bool,
}

/// Each form's name, with its text. A `short` value has no hex or base64 form, which would match by chance.
pub(super) fn encodings(value: &str, short: bool) -> Vec<(String, String)> {
    let mut forms = vec![("", value.to_owned()), (":trimmed", value.trim().to_owned())];
    forms.extend(in_json(value));
    forms.extend(in_urls(value));
    forms.extend(in_markup(value));
    forms.extend([(":yaml", value.replace('\'', "''")), (":folded", text::one_line(value))]);
    if !short {
        forms.extend(in_hex_and_base64(value));
    }
    let mut forms: Vec<_> = forms.into_iter().map(|(name, text)| (name.to_owned(), text)).collect();
    // An escaped form is itself escaped when the body that holds it is quoted.
    let twice = forms.iter().filter(|(name, text)| name.starts_with(":json-") && text.contains('\\'));
    forms.extend(twice.map(|(name, text)| (format!("{name}-quoted"), text::escape_json(text))).collect::<Vec<_>>());
    forms
}

/// JSON may write any character as `\u0041`, which no list of forms can cover. `None` if `text` has no such escape.
pub(super) fn without_needless_escapes(text: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    let mut copied = 0;
    for at in memchr::memchr_iter(b'\\', text) {
        let digits = text[at..].strip_prefix(br"\u00").and_then(|rest| str::from_utf8(rest.get(..2)?).ok());
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        if let Some(byte) = byte.filter(|byte| (b' '..=b'~').contains(byte) && !br#""\"#.contains(byte)) {
            // Each time that the text was quoted, it gained more backslashes.
            let quoting = text[copied..at].iter().rev().take_while(|own| **own == b'\\').count();
            plain.extend_from_slice(&text[copied..at - quoting]);
            plain.push(byte);
            copied = at + 6;
        }
    }
    (copied > 0).then(|| [&plain, &text[copied..]].concat())
}

fn in_json(value: &str) -> [(&'static str, String); 8] {
    let json = text::escape_json(value);
    let ascii = unicode_escaped(&json, |c| !c.is_ascii(), false);
    let dotnet = unicode_escaped(&json.replace("\\\"", "\""), |c| !c.is_ascii() || "+<>&'\"`".contains(c), true);
    [
        (":json", json.clone()),
        (":json-twice", text::escape_json(&json)),
        (":json-slash", json.replace('/', "\\/")),
        (":json-ascii", ascii.clone()),
        (":json-html", unicode_escaped(&json, |c| "<>&".contains(c), false)),
        (":json-gson", unicode_escaped(&json, |c| "<>&='".contains(c), false)),
        (":json-dotnet", dotnet),
        (":json-php", ascii.replace('/', "\\/")),
    ]
}

fn unicode_escaped(text: &str, is_escaped: fn(char) -> bool, upper: bool) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if !is_escaped(c) {
            escaped.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            escaped += &if upper { format!("\\u{unit:04X}") } else { format!("\\u{unit:04x}") };
        }
    }
    escaped
}

fn in_urls(value: &str) -> [(&'static str, String); 8] {
    let url = text::escape_url(value);
    let keeping =
        |kept: &str| kept.chars().fold(url.clone(), |url, c| url.replace(&format!("%{:02X}", c as u8), &c.to_string()));
    let lower = |(n, piece): (usize, &str)| match n {
        0 => piece.to_owned(),
        _ => format!("%{}{}", piece[..2].to_lowercase(), &piece[2..]),
    };
    [
        (":url", url.clone()),
        (":url-lower", url.split('%').enumerate().map(lower).collect()),
        (":url-path", keeping("/")),
        (":form", url::form_urlencoded::byte_serialize(value.as_bytes()).collect()),
        (":url-component", keeping("!'()*")),
        (":url-whole", keeping("!'()*;/?:@&=+$,#")),
        (":url-twice", text::escape_url(&url)),
        (":url-plus", url.replace("%20", "+")),
    ]
}

fn in_markup(value: &str) -> [(&'static str, String); 8] {
    let html = text::escape_markup(value);
    [
        (":html", html.clone()),
        (":html-hex", html.replace("&#39;", "&#x27;")),
        (":html-padded", html.replace("&#39;", "&#039;")),
        (":html-numeric", html.replace("&quot;", "&#34;")),
        (":html-all", value.chars().map(|c| format!("&#{};", u32::from(c))).collect()),
        (":html-apos", html.replace("&#39;", "&apos;")),
        (":html-attribute", html.replace("&#39;", "'")),
        (":html-text", html.replace("&#39;", "'").replace("&quot;", "\"")),
    ]
}

fn in_hex_and_base64(value: &str) -> Vec<(&'static str, String)> {
    let bytes: Vec<_> = value.bytes().map(|byte| format!("{byte:02x}")).collect();
    let mut forms = Vec::new();
    for (joint, lower, upper) in
        [("", ":hex", ":hex-upper"), (":", ":pairs", ":pairs-upper"), (" ", ":spaced", ":spaced-upper")]
    {
        forms.extend([(lower, bytes.join(joint)), (upper, bytes.join(joint).to_uppercase())]);
    }
    // Inside a longer base64 text a value can start at any of three offsets; its edge characters vary.
    for (offset, plain, web) in
        [(0, ":base64", ":base64url"), (1, ":base64-1", ":base64url-1"), (2, ":base64-2", ":base64url-2")]
    {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        let stable = &encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6];
        forms.extend([(plain, stable.to_owned()), (web, stable.replace('+', "-").replace('/', "_"))]);
    }
    forms
}
