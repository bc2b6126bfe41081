//! Masks secrets in every encoding, by name, so that a mask can be turned back for grading.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::encodings::{Form, MASK_START, encodings, without_needless_escapes};
use super::fragments::{self, Fragments};
use super::names::names_a_credential;
use crate::text::{self, CUT};

/// Stands for the start of a mask that was in a text before it was masked, and so hides nothing.
const TYPED_START: &str = "[secret::]";
/// A shorter value is likely an ordinary word or number.
const MIN_SECRET_CHARS: usize = 8;
/// A fixed set of secrets, with the searches for them.
#[derive(Default)]
pub(super) struct KnownSecrets {
    pub(super) names: Vec<String>,
    pub(super) forms: Vec<Form>,
    pub(super) finder: Option<AhoCorasick>,
    /// Finds the forms that serialized JSON writes in another way, so that clean documents are not walked.
    pub(super) json_finder: Option<AhoCorasick>,
    /// Every three bytes of a form. A cut that has none of them beside it ran through no secret.
    pub(super) triples: OnceLock<HashSet<[u8; 3]>>,
    fragments: Fragments,
    /// Finds the start of any of those.
    pub(super) fragment_finder: Option<AhoCorasick>,
}

impl KnownSecrets {
    /// Takes each variable with its value.
    pub(super) fn new(values: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut masker = Self::default();
        for (name, value) in values {
            let short = value.chars().count() < MIN_SECRET_CHARS;
            if value.trim().is_empty() || (short && !names_a_credential(&name)) || masker.names.contains(&name) {
                continue;
            }
            let of_parts = (1..).zip(inner_credentials(&value)).flat_map(|(n, inner)| {
                encodings(inner, false).into_iter().map(move |(encoding, text)| (format!(":inner-{n}{encoding}"), text))
            });
            // The pieces of an address or of a prompt are ordinary text.
            let is_credential =
                !short && (names_a_credential(&name) || !value.contains(['/', ' ']) || value.contains("-----BEGIN"));
            for (encoding, text) in encodings(&value, short).into_iter().chain(of_parts) {
                if masker.forms.iter().any(|form| form.text == text) {
                    continue;
                }
                let form = Form { name: name.clone(), text, mask: format!("{MASK_START}{name}{encoding}]"), short };
                if is_credential
                    && (encoding.is_empty() || encoding.starts_with(":base64") || encoding.starts_with(":hex"))
                {
                    masker.fragments.add(masker.forms.len(), &form, !encoding.is_empty());
                }
                masker.forms.push(form);
            }
            masker.names.push(name);
        }
        // A full automaton takes longer to build than a small run spends searching.
        let finder = |texts: Vec<&[u8]>| {
            texts.first()?;
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(texts)
                .ok()
        };
        if !masker.forms.is_empty() {
            let escaped = masker.forms.iter().map(|form| (text::escape_json(&form.text), form));
            let in_json: Vec<_> = escaped.filter(|(own, form)| *own != form.text).map(|(own, _)| own).collect();
            masker.finder = finder(masker.forms.iter().map(|form| form.text.as_bytes()).collect());
            masker.json_finder = finder(in_json.iter().map(String::as_bytes).collect());
            masker.fragment_finder = finder(masker.fragments.runs().collect());
        }
        masker
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    pub(super) fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let masked = self.as_written(bytes);
        let hides_more = |plain: Vec<u8>| *self.as_written(&plain) != plain;
        if self.is_empty() || !without_needless_escapes(&masked).is_some_and(hides_more) {
            return masked;
        }
        without_needless_escapes(bytes).map_or(masked, |plain| self.as_written(&plain).into_owned().into())
    }

    /// The positions of those of `pieces` that spell a secret out, whatever other pieces fall between them.
    pub(super) fn spelt_in<'a>(&self, pieces: impl Iterator<Item = &'a str> + Clone) -> Vec<usize> {
        let is_plain = |form: &&Form| !form.short && form.mask.len() == MASK_START.len() + form.name.len() + 1;
        self.forms.iter().filter(is_plain).flat_map(|form| fragments::spelling(form, pieces.clone())).collect()
    }

    fn as_written<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let text = self.whole_forms(bytes);
        if !self.fragment_finder.as_ref().is_some_and(|finder| finder.is_match(&*text)) {
            return text;
        }
        let mut masked = Vec::new();
        let mut from = 0;
        for found in self.fragments.find(&self.forms, &text) {
            masked.extend_from_slice(&text[from..found.in_text.start]);
            masked.extend_from_slice(found.mask.as_bytes());
            from = found.in_text.end;
        }
        masked.extend_from_slice(&text[from..]);
        masked.into()
    }

    fn whole_forms<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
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
    pub(super) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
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
                fragments::mask_ends(form, piece, [n > 0, n < last], 4);
            }
        }
        pieces.join(&CUT.to_string()).into()
    }

    /// `text` with the masks of the variables that are set turned back into their values.
    pub(super) fn restore<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !text.contains(MASK_START) {
            return text.into();
        }
        let restore = |text: String, form: &Form| fragments::restore(form, text.replace(&form.mask, &form.text));
        self.forms.iter().fold(text.to_owned(), restore).replace(TYPED_START, MASK_START).into()
    }
}

/// `text` from a user or an agent, with what looks like a mask marked so that no secret is ever put in its place.
pub fn as_typed(text: &str) -> Cow<'_, str> {
    if text.contains(MASK_START) { text.replace(MASK_START, TYPED_START).into() } else { text.into() }
}

/// Whether `text` holds a mask that stands for a secret.
pub(crate) fn holds_a_mask(text: &str) -> bool {
    text.match_indices(MASK_START).any(|(at, _)| !text[at..].starts_with(TYPED_START))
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

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
    use proptest::prelude::*;
    use serde_json::json;

    use serde_json::Value;

    use super::*;
    use crate::secret::Masker;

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
        assert_eq!(masker.text(&text::clip("is abcdefghijklmnop", 12)), "is [secret:K:bytes-0-9]…");
        assert_eq!(masker.text(&text::tail("abcdefghijklmnop!", 8)), "…[secret:K:bytes-9-16]!");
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
        fn a_secret_in_lines_of_any_width_is_masked_and_restored(value in "([a-z]{3}[0-9]){10,30}", width in 8_usize..40) {
            let masker = masker("KEY", &value);
            let lines: Vec<_> = value.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
            let said = lines.join("\n");
            let masked = masker.text(&said);
            prop_assert!(lines.iter().filter(|line| line.len() >= 8).all(|line| !masked.contains(&**line)));
            prop_assert_eq!(masker.text(&masked), &*masked);
            prop_assert_eq!(masker.restore(&masked), said.as_str());
        }

        #[test]
        fn a_document_is_written_as_serde_json_writes_it(text in "(?s).{0,80}", whole: i64, fraction in -1e9..1e9_f64) {
            let document = json!({"text": text, "list": [whole, fraction, null, 1.0, {}]});
            prop_assert_eq!(KnownSecrets::default().json(&document), document.to_string());
        }

        #[test] fn every_encoding_is_masked_and_restored(value in "[!-~é]{10,30}", lead in "[a-z]{0,5}") {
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
