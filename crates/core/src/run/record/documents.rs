//! An attempt's documents as they are packed, and the files that they become in its folder.

use std::borrow::Cow;

use serde_json::Value;

use crate::yaml;

/// One line for each document: the path of its file, a space, and its masked content as compact JSON.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Documents(String);

impl Documents {
    pub fn add(&mut self, path: &str, json: &str) {
        // Room for all three documents of a short attempt.
        let usual = if self.0.is_empty() { 1536 } else { 0 };
        self.0.reserve(usual.max(path.len() + json.len() + 2));
        self.0.extend([path, " ", json, "\n"]);
    }

    /// Adds a document from its file's text. Returns `false` if that does not parse.
    pub fn add_file(&mut self, path: &str, text: &str) -> bool {
        let parsed: Option<Value> =
            if path.ends_with(".yaml") { yaml::parse(path, text).ok() } else { serde_json::from_str(text).ok() };
        parsed.map(|document| self.add(path, &document.to_string())).is_some()
    }

    /// Each path, with its JSON.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(' '))
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.iter().find(|(own, _)| *own == path).map(|(_, json)| json)
    }

    pub fn without(&self, paths: &[&str]) -> Self {
        let mut kept = Self::default();
        for (path, json) in self.iter().filter(|(path, _)| !paths.contains(path)) {
            kept.add(path, json);
        }
        kept
    }

    /// These, and those of `earlier` that they do not replace.
    pub fn over<'a>(&'a self, earlier: &Self) -> Cow<'a, str> {
        if earlier.0.is_empty() {
            return self.0.as_str().into();
        }
        let own: Vec<_> = self.iter().map(|(path, _)| path).collect();
        (earlier.without(&own).0 + &self.0).into()
    }

    /// Each path, with its file's text. A folder is only ever written from this, so an export cannot differ from a run.
    pub fn files(&self) -> impl Iterator<Item = (&str, String)> {
        self.iter().map(|(path, json)| {
            let as_yaml = path.ends_with(".yaml").then(|| serde_json::from_str::<Value>(json).ok()).flatten();
            (path, as_yaml.map_or_else(|| indented(json), |document| yaml::to_string(&document)))
        })
    }
}

impl From<String> for Documents {
    fn from(lines: String) -> Self {
        Self(lines)
    }
}

/// Compact JSON as serde_json prints it prettily. Parsing it would limit its depth, and could round its numbers.
fn indented(json: &str) -> String {
    let bytes = json.as_bytes();
    let mut pretty = String::with_capacity(json.len() + json.len() / 4 + 1);
    let mut depth = 0_usize;
    let mut at = 0;
    let new_line =
        |pretty: &mut String, depth| pretty.extend(["\n"].into_iter().chain(std::iter::repeat_n("  ", depth)));
    while let Some(first) = bytes.get(at) {
        let length = match first {
            b'"' => crate::json::string_length(&bytes[at..]).unwrap_or(bytes.len() - at),
            b'{' | b'[' if matches!(bytes.get(at + 1), Some(b'}' | b']')) => 2,
            b'{' | b'[' | b'}' | b']' | b',' | b':' => 1,
            _ => bytes[at..].iter().take_while(|byte| !b",]}".contains(byte)).count(),
        };
        let token = &json[at..at + length];
        at += length;
        if matches!(token, "}" | "]") {
            depth = depth.saturating_sub(1);
            new_line(&mut pretty, depth);
        }
        pretty.push_str(token);
        match token {
            "{" | "[" => {
                depth += 1;
                new_line(&mut pretty, depth);
            }
            "," => new_line(&mut pretty, depth),
            ":" => pretty.push(' '),
            _ => {}
        }
    }
    pretty + "\n"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[a"\\{}\[\],: é\n]{0,6}"#;
        let scalar = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.prop_map(Value::from)];
        scalar.prop_recursive(4, 30, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_file_is_the_pretty_form_of_its_document(document in any_json()) {
            let mut documents = Documents::default();
            documents.add("a.json", &document.to_string());
            prop_assert_eq!(documents.files().collect::<Vec<_>>(), [("a.json", format!("{document:#}\n"))]);
        }
    }
}
