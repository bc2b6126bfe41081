//! Masks a JSON document and turns its masks back, leaving rook's own vocabulary alone.

use crate::text::CUT;
use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use super::encodings::{MASK_START, without_needless_escapes};
use super::fragments::{self};
use super::known::KnownSecrets;

impl KnownSecrets {
    /// `value` as compact JSON, masked.
    pub(super) fn json(&self, value: &impl Serialize) -> String {
        // Most documents fit, and growing a buffer costs as much as filling it.
        let mut bytes = Vec::with_capacity(768);
        // Most of a record is strings, which this escapes several times as fast as serde_json does.
        sonic_rs::to_writer(&mut bytes, value).expect("rook's own types have only text keys");
        let json = String::from_utf8(bytes).expect("JSON is text");
        if self.finds(&json) { self.value(value).to_string() } else { json }
    }

    /// A JSON document that is already text, masked.
    pub(super) fn json_text(&self, json: String) -> String {
        let parsed = self.finds(&json).then(|| serde_json::from_str::<Value>(&json).ok()).flatten();
        parsed.map_or(json, |value| self.value(&value).to_string())
    }

    pub(super) fn pretty_json(&self, value: &impl Serialize) -> String {
        let json = serde_json::to_string_pretty(value).expect("rook's own types have only text keys");
        if self.finds(&json) { format!("{:#}\n", self.value(value)) } else { json + "\n" }
    }

    pub(super) fn value(&self, value: &impl Serialize) -> Value {
        let mut value = serde_json::to_value(value).expect("rook's own types have only text keys");
        rewrite(&mut value, false, &|text| self.text(text));
        self.mask_pieces(&mut value);
        value
    }

    /// `also_said` lists a stream's messages beside their whole. If the whole held a secret, each may hold a few letters.
    fn mask_pieces(&self, value: &mut Value) {
        if let Some(Value::Array(said)) = value.get_mut("also_said") {
            let all = Value::from(said.clone()).to_string();
            let texts = said.iter_mut().map(|item| if item.is_object() { &mut item["text"] } else { item });
            let held: Vec<_> = self.forms.iter().filter(|form| !form.short && all.contains(&form.mask)).collect();
            for text in texts {
                for form in &held {
                    if let Value::String(piece) = text
                        && !piece.contains(MASK_START)
                    {
                        fragments::mask_ends(form, piece, [true, true], 2);
                    }
                }
            }
        }
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_pieces(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.mask_pieces(item)),
            _ => {}
        }
    }

    fn finds(&self, json: &str) -> bool {
        let finders = [&self.finder, &self.json_finder, &self.fragment_finder];
        let is_in = |text: &[u8]| finders.into_iter().flatten().any(|finder| finder.is_match(text));
        is_in(json.as_bytes())
            || self.may_be_cut_in(json)
            || (!self.is_empty() && without_needless_escapes(json.as_bytes()).is_some_and(|plain| is_in(&plain)))
    }

    /// Whether one of rook's own cuts in `json` could run through a secret.
    fn may_be_cut_in(&self, json: &str) -> bool {
        let is_of_a_form = |near: &[u8]| {
            let of_forms =
                || self.forms.iter().flat_map(|form| form.text.as_bytes().array_windows().copied()).collect();
            near.try_into().is_ok_and(|near: [u8; 3]| self.triples.get_or_init(of_forms).contains(&near))
        };
        let bytes = json.as_bytes();
        let near = |from: usize, to: usize| &bytes[from.min(bytes.len())..to.min(bytes.len())];
        let touches_a_form = |at: usize| {
            let after = at + CUT.len_utf8();
            // An escape hides what the bytes are.
            near(at.saturating_sub(8), after + 3).contains(&b'\\')
                || is_of_a_form(near(at.saturating_sub(3), at))
                || is_of_a_form(near(after, after + 3))
        };
        !self.is_empty() && memchr::memmem::find_iter(bytes, CUT.encode_utf8(&mut [0; 4])).any(touches_a_form)
    }

    pub(super) fn restore_json<T: serde::de::DeserializeOwned>(&self, json: &str) -> serde_json::Result<T> {
        if !json.contains(MASK_START) {
            return serde_json::from_str(json);
        }
        let mut value = serde_json::from_str(json)?;
        rewrite(&mut value, true, &|text| self.restore(text));
        // From text again, since each further deserializer compiles every large type once more.
        serde_json::from_str(&value.to_string())
    }
}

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
const EXTERNAL_FIELDS: [&str; 8] =
    ["attributes", "arguments", "output", "data", "collected", "body", "carried", "vars"];

fn rewrite(value: &mut Value, external: bool, change: &dyn for<'a> Fn(&'a str) -> Cow<'a, str>) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(changed) = change(text) {
                *text = changed;
            }
        }
        Value::Number(number) if external => {
            let digits = number.to_string();
            let changed = change(&digits);
            if changed != digits {
                *value = changed.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, external, change)),
        Value::Object(map) => {
            for (key, mut item) in std::mem::take(map) {
                if external || !OWN_FIELDS.contains(&key.as_str()) {
                    let is_agents_id = item.is_number() && ["id", "conversation"].contains(&key.as_str());
                    rewrite(&mut item, external || is_agents_id || EXTERNAL_FIELDS.contains(&key.as_str()), change);
                }
                map.insert(if external { change(&key).into_owned() } else { key }, item);
            }
        }
        _ => {}
    }
}
