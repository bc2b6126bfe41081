//! Masks secrets in every encoding, by name, so that a mask can be turned back for grading.

use std::borrow::Cow;
use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde::Serialize;
use serde_json::Value;

use crate::text::{self, CUT};

const MASK_START: &str = "[secret:";
/// A shorter value is likely an ordinary word or number.
const MIN_SECRET_CHARS: usize = 8;
/// Fields that hold rook's own vocabulary or an id, which readers of a file depend on.
const OWN_FIELDS: [&str; 17] = [
    "status",
    "event",
    "role",
    "kind",
    "state",
    "confidence",
    "unverifiable_reason",
    "error_kind",
    "scenario_id",
    "run_id",
    "criterion_id",
    "check",
    "expect",
    "secrets",
    "stored_as",
    "phase",
    "level",
];
/// Fields whose whole content, keys included, comes from outside.
const EXTERNAL_FIELDS: [&str; 6] = ["arguments", "output", "data", "collected", "body", "carried"];

/// Knows a command's secrets, and replaces them in whatever is about to leave.
#[derive(Default)]
pub struct Masker {
    names: Vec<String>,
    forms: Vec<Form>,
    finder: Option<AhoCorasick>,
    /// Finds the forms inside serialized JSON, so that clean documents are not walked.
    json_finder: Option<AhoCorasick>,
}

struct Form {
    name: String,
    text: String,
    mask: String,
    short: bool,
}

/// Whether a variable, header or field with this name holds a credential.
pub fn names_a_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    ["key", "token", "secret", "password"].iter().any(|word| name.contains(word))
}

impl Masker {
    /// Takes each variable with its value.
    pub fn new(values: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut masker = Self::default();
        for (name, value) in values {
            let short = value.chars().count() < MIN_SECRET_CHARS;
            if value.trim().is_empty() || (short && !names_a_credential(&name)) || masker.names.contains(&name) {
                continue;
            }
            let of_parts = (1..).zip(inner_credentials(&value)).flat_map(|(n, inner)| {
                encodings(inner, false).into_iter().map(move |(encoding, text)| (format!(":inner-{n}{encoding}"), text))
            });
            for (encoding, text) in encodings(&value, short).into_iter().chain(of_parts) {
                if !masker.forms.iter().any(|form| form.text == text) {
                    masker.forms.push(Form {
                        name: name.clone(),
                        text,
                        mask: format!("{MASK_START}{name}{encoding}]"),
                        short,
                    });
                }
            }
            masker.names.push(name);
        }
        // A full automaton takes longer to build than a small run spends searching.
        let finder = |texts: Vec<String>| {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(texts)
                .ok()
        };
        if !masker.forms.is_empty() {
            masker.finder = finder(masker.forms.iter().map(|form| form.text.clone()).collect());
            masker.json_finder =
                finder(masker.forms.iter().map(|f| text::escape_json(&f.text)).chain([CUT.into()]).collect());
        }
        masker
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(finder) = self.finder.as_ref().filter(|finder| finder.is_match(bytes)) else { return bytes.into() };
        let mut masked = Vec::with_capacity(bytes.len());
        finder.replace_all_with_bytes(bytes, &mut masked, |found, text, masked| {
            let form = &self.forms[found.pattern()];
            let before = &bytes[..found.start()];
            let after_escape = matches!(before, [.., b'\\', _] | [.., b'%', _, _]);
            let in_word = (before.last().is_some_and(u8::is_ascii_alphanumeric) && !after_escape)
                || bytes.get(found.end()).is_some_and(u8::is_ascii_alphanumeric);
            // A key of one to three letters, as local servers take, must not shred every word.
            let keep = (form.short && form.text.len() < 4 && in_word) || before.ends_with(MASK_START.as_bytes());
            masked.extend_from_slice(if keep { text } else { form.mask.as_bytes() });
            true
        });
        masked.into()
    }

    /// `text` masked, also where one of rook's own cuts runs through a secret.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let masked: Cow<str> = match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        };
        if self.forms.is_empty() || !masked.contains(CUT) {
            return masked;
        }
        let mut pieces: Vec<String> = masked.split(CUT).map(str::to_owned).collect();
        let last = pieces.len() - 1;
        for (n, piece) in pieces.iter_mut().enumerate() {
            for form in self.forms.iter().filter(|form| !form.short) {
                form.mask_cut_ends(piece, n > 0, n < last);
            }
        }
        pieces.join(&CUT.to_string()).into()
    }

    /// `value` as compact JSON, masked.
    pub fn json(&self, value: &impl Serialize) -> String {
        let json = serde_json::to_string(value).expect("rook's own types have only text keys");
        if self.finds(&json) { self.value(value).to_string() } else { json }
    }

    /// A JSON document that is already text, masked.
    pub fn json_text(&self, json: String) -> String {
        let parsed = self.finds(&json).then(|| serde_json::from_str::<Value>(&json).ok()).flatten();
        parsed.map_or(json, |value| self.value(&value).to_string())
    }

    pub fn pretty_json(&self, value: &impl Serialize) -> String {
        let json = serde_json::to_string_pretty(value).expect("rook's own types have only text keys");
        if self.finds(&json) { format!("{:#}\n", self.value(value)) } else { json + "\n" }
    }

    pub fn yaml(&self, value: &impl Serialize) -> String {
        let holds_one = self.finder.is_some() && serde_json::to_string(value).is_ok_and(|json| self.finds(&json));
        if holds_one { crate::yaml::to_string(&self.value(value)) } else { crate::yaml::to_string(value) }
    }

    pub fn value(&self, value: &impl Serialize) -> Value {
        let mut value = serde_json::to_value(value).expect("rook's own types have only text keys");
        rewrite(&mut value, false, &|text| self.text(text));
        value
    }

    fn finds(&self, json: &str) -> bool {
        self.json_finder.as_ref().is_some_and(|finder| finder.is_match(json))
    }

    /// `text` with the masks of the variables that are set turned back into their values.
    pub fn restore<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !text.contains(MASK_START) {
            return text.into();
        }
        self.forms.iter().fold(text.to_owned(), |text, form| text.replace(&form.mask, &form.text)).into()
    }

    pub fn restore_json<T: serde::de::DeserializeOwned>(&self, json: &str) -> serde_json::Result<T> {
        if !json.contains(MASK_START) {
            return serde_json::from_str(json);
        }
        let mut value = serde_json::from_str(json)?;
        rewrite(&mut value, true, &|text| self.restore(text));
        serde_json::from_value(value)
    }

    /// Those of `names` whose masks cannot be turned back, since they are not set.
    pub fn unset(&self, names: &[String]) -> Vec<String> {
        names.iter().filter(|name| !self.names.contains(name)).cloned().collect()
    }

    /// For each value, a tag that shows when it has changed. A short value has none, since its tag would give it away.
    pub fn tags(&self, salt: &str) -> BTreeMap<String, String> {
        self.names.iter().filter_map(|name| Some((name.clone(), self.tag(name, salt)?))).collect()
    }

    /// The variables that are set to another value than the one that was tagged.
    pub fn changed(&self, tags: &BTreeMap<String, String>) -> Vec<String> {
        let differs = |name: &String, tag: &String| {
            self.tag(name, tag.rsplit_once('-').map_or("", |(salt, _)| salt)).as_ref() != Some(tag)
        };
        tags.iter()
            .filter(|(name, tag)| self.names.contains(name) && differs(name, tag))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Sixteen bits tell two values apart, and are too few to confirm a guess.
    fn tag(&self, name: &str, salt: &str) -> Option<String> {
        let plain = self.forms.iter().find(|form| form.name == name && !form.short)?;
        Some(format!("{salt}-{}", &text::revision(format!("{salt}{}", plain.text))[7..11]))
    }
}

/// The first of `names` whose mask stands in `text`.
pub fn first_masked<'a>(text: &str, names: &'a [String]) -> Option<&'a String> {
    names.iter().find(|name| [']', ':'].iter().any(|end| text.contains(&format!("{MASK_START}{name}{end}"))))
}

/// What an agent would repeat of a value such as `Bearer TOKEN`, or a line of cookies.
fn inner_credentials(value: &str) -> Vec<&str> {
    let is_scheme = |word: &str| ["bearer", "basic", "token", "apikey", "key"].contains(&word.to_lowercase().as_str());
    let after_scheme =
        value.trim().split_once(' ').filter(|(scheme, _)| is_scheme(scheme)).map(|(_, rest)| rest.trim());
    let pairs = value.split(';').filter_map(|pair| pair.trim().split_once('='));
    let of_cookies = pairs
        .filter(|(name, own)| own.len() >= 2 * MIN_SECRET_CHARS || names_a_credential(name) || name.contains("sess"));
    after_scheme
        .into_iter()
        .chain(of_cookies.map(|(_, own)| own))
        .filter(|inner| inner.len() >= MIN_SECRET_CHARS)
        .take(20)
        .collect()
}

impl Form {
    /// An excerpt can end or begin in the middle of a secret.
    fn mask_cut_ends(&self, piece: &mut String, cut_before: bool, cut_after: bool) {
        const MIN_FRAGMENT_BYTES: usize = 4;
        let mask = format!("{MASK_START}{}:part]", self.name);
        if cut_before && cut_after && piece.len() >= MIN_SECRET_CHARS && self.text.contains(piece.as_str()) {
            *piece = mask;
            return;
        }
        let splits = || self.text.char_indices().map(|(at, _)| self.text.split_at(at));
        if let Some((head, _)) =
            splits().rev().find(|(head, _)| cut_after && head.len() >= MIN_FRAGMENT_BYTES && piece.ends_with(head))
        {
            piece.replace_range(piece.len() - head.len().., &mask);
        }
        if let Some((_, tail)) =
            splits().find(|(_, tail)| cut_before && tail.len() >= MIN_FRAGMENT_BYTES && piece.starts_with(tail))
        {
            piece.replace_range(..tail.len(), &mask);
        }
    }
}

fn rewrite(value: &mut Value, external: bool, change: &dyn for<'a> Fn(&'a str) -> Cow<'a, str>) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(changed) = change(text) {
                *text = changed;
            }
        }
        Value::Number(number) if external => {
            let digits = number.to_string();
            if let changed = change(&digits)
                && changed != digits
            {
                *value = changed.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, external, change)),
        Value::Object(map) => {
            for (key, mut item) in std::mem::take(map) {
                if external || !OWN_FIELDS.contains(&key.as_str()) {
                    rewrite(&mut item, external || EXTERNAL_FIELDS.contains(&key.as_str()), change);
                }
                map.insert(if external { change(&key).into_owned() } else { key }, item);
            }
        }
        _ => {}
    }
}

fn encodings(value: &str, short: bool) -> Vec<(String, String)> {
    let json = text::escape_json(value);
    let url = text::escape_url(value);
    let ascii_json: String = json
        .encode_utf16()
        .map(|unit| {
            u8::try_from(unit)
                .ok()
                .filter(u8::is_ascii)
                .map_or_else(|| format!("\\u{unit:04x}"), |b| char::from(b).into())
        })
        .collect();
    let lower_url: String = url
        .split('%')
        .enumerate()
        .map(|(n, piece)| match n {
            0 => piece.to_owned(),
            _ => format!("%{}{}", piece[..2].to_lowercase(), &piece[2..]),
        })
        .collect();
    let mut forms = vec![
        ("", value.to_owned()),
        (":trimmed", value.trim().to_owned()),
        (":json", json.clone()),
        (":json-twice", text::escape_json(&json)),
        (":json-slash", json.replace('/', "\\/")),
        (":json-ascii", ascii_json),
        (":json-html", json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")),
        (":url", url.clone()),
        (":url-lower", lower_url),
        (":url-path", url.replace("%2F", "/")),
        (":form", url::form_urlencoded::byte_serialize(value.as_bytes()).collect()),
        (":html", text::escape_markup(value)),
        (":yaml", value.replace('\'', "''")),
    ];
    if !short {
        forms.push((":hex", value.bytes().map(|byte| format!("{byte:02x}")).collect()));
        // Inside a longer base64 text a value can start at any of three offsets; its edge characters vary.
        for (offset, plain, web) in
            [(0, ":base64", ":base64url"), (1, ":base64-1", ":base64url-1"), (2, ":base64-2", ":base64url-2")]
        {
            let encoded = STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
            let stable = &encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6];
            forms.extend([(plain, stable.to_owned()), (web, stable.replace('+', "-").replace('/', "_"))]);
        }
    }
    forms.into_iter().map(|(encoding, text)| (encoding.to_owned(), text)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn masker(name: &str, value: &str) -> Masker {
        Masker::new([(name.to_owned(), value.to_owned())])
    }

    #[test]
    fn short_values_do_not_shred_words() {
        assert_eq!(masker("STAGE", "test").text("the latest test"), "the latest test");
        assert_eq!(masker("API_KEY", "x").text("next x"), "next [secret:API_KEY]");
    }

    #[test]
    fn the_credential_inside_a_header_value_is_masked_on_its_own() {
        for value in ["Bearer abcdefghijkl", "theme=midnight; session=abcdefghijkl"] {
            let masker = masker("K", value);
            assert_eq!(masker.text("midnight abcdefghijkl"), "midnight [secret:K:inner-1]");
            assert_eq!(masker.restore("[secret:K:inner-1]"), "abcdefghijkl");
        }
    }

    #[test]
    fn a_secret_cut_by_an_excerpt_is_masked() {
        let masker = masker("K", "abcdefghijklmnop");
        assert_eq!(masker.text(&text::clip("is abcdefghijklmnop", 12)), "is [secret:K:part]…");
        assert_eq!(masker.text(&text::tail("abcdefghijklmnop!", 8)), "…[secret:K:part]!");
    }

    #[test]
    fn own_vocabulary_survives_but_foreign_keys_and_numbers_do_not() {
        let masked = masker("K", "completed").value(&json!({"status": "completed", "arguments": {"completed": 1}}));
        assert_eq!(masked, json!({"status": "completed", "arguments": {"[secret:K]": 1}}));
        assert_eq!(
            masker("K", "123456789").json(&json!({"arguments": [123456789]})),
            r#"{"arguments":["[secret:K]"]}"#
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn every_encoding_is_masked_and_restored(value in "[!-~é]{10,30}", lead in "[a-z]{0,5}") {
            let masker = masker("K", &value);
            let basic = STANDARD_NO_PAD.encode(format!("{lead}:{value}"));
            for form in [value.clone(), text::escape_json(&value), text::escape_url(&value), basic] {
                let said = format!("here: {form} .");
                let masked = masker.text(&said);
                prop_assert!(!masked.contains(&form));
                prop_assert_eq!(masker.restore(&masked), said.as_str());
                let document = json!({"reply": said});
                prop_assert_eq!(masker.restore_json::<Value>(&masker.json(&document)).unwrap(), document);
            }
        }
    }
}
