//! A prompt for any model, its reply, and the schemas that describe the answer wanted.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::grade::check::Image;
use crate::text;

/// One question to a model.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Prompt {
    pub system: String,
    pub user: String,
    /// The shape of the answer, for servers that can enforce one.
    pub schema: Value,
    /// How many bytes at the start of `user` other prompts have too, so that a provider can cache them.
    #[serde(skip)]
    pub shared_bytes: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

/// A model's reply, and what it cost.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Completion {
    pub text: String,
    /// Why the model stopped before it had finished, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_off: Option<String>,
    pub tokens: u64,
}

impl Completion {
    /// Whether words follow its last JSON object with the key `key`.
    pub(super) fn goes_on_after(&self, key: &str) -> bool {
        crate::json::after_objects_with(key, &self.text).contains(char::is_alphanumeric)
    }

    /// The one JSON object with the key `key` in the reply.
    pub fn object(&self, key: &str) -> Result<Value, String> {
        if let Some(why) = &self.cut_off {
            return Err(format!("the model's reply was cut off ({why})"));
        }
        // Reasoning models draft answers in their thinking.
        let answer = match self.text.trim_start().strip_prefix("<think>") {
            Some(rest) => rest.split_once("</think>").ok_or("the model's reply was cut off in its thinking")?.1,
            None => &self.text,
        };
        match crate::json::objects_with(key, answer).as_slice() {
            [only] => Ok(only.clone()),
            [] => Err(format!(
                "the model's reply holds no JSON object with `{key}`: {}",
                text::clip(self.text.trim(), 120)
            )),
            _ => Err("the model's reply holds several different answers".into()),
        }
    }
}

impl Prompt {
    pub fn new(system: &str, user: String, schema: Value) -> Self {
        Self { system: system.to_owned(), user, schema, ..Self::default() }
    }

    /// As a recording has it: without the marks of its fences and the measurements, which differ from run to run.
    pub fn as_recorded(&self) -> Value {
        let mut lines = Vec::new();
        // The mark of the open fence, and whether its text is kept.
        let mut open: Option<(&str, bool)> = None;
        for line in self.user.lines() {
            let begun = line.strip_prefix("BEGIN ").and_then(|rest| rest.split_once(' '));
            match (open, begun) {
                (None, Some((mark, label))) => {
                    open = Some((mark, label != "measurements"));
                    lines.push(format!("BEGIN {label}"));
                }
                (Some((mark, _)), _) if line.strip_prefix("END ") == Some(mark) => open = None,
                (Some((_, false)), _) => {}
                _ => lines.push(line.to_owned()),
            }
        }
        let images: Vec<_> = self.images.iter().map(|image| &image.hash).collect();
        json!({"instructions": text::revision(&self.system), "prompt": lines, "images": images})
    }

    /// The same question, with what was wrong with the last answer.
    pub fn again(&self, fault: &str) -> Self {
        Self {
            user: format!("{}\nYour last answer could not be used: {fault}. Answer again, in full.\n", self.user),
            ..self.clone()
        }
    }
}

/// Sets labelled texts apart as data. The mark is a hash of them all, so none of them can hold it.
pub fn fenced<L: AsRef<str>, T: AsRef<str>>(sections: &[(L, T)]) -> String {
    let whole: String = sections.iter().map(|(_, text)| text.as_ref()).collect();
    let mark = &text::revision(whole)[7..19];
    let fence = |(label, text): &(L, T)| {
        format!("BEGIN {mark} {}\n{}\nEND {mark}\n\n", text::one_line(label.as_ref()), text.as_ref())
    };
    sections.iter().map(fence).collect()
}

/// An object schema in the strict form that providers ask for: every key required, and no others.
pub fn strict_object<const N: usize>(keys: [(&str, Value); N]) -> Value {
    let properties: Map<_, _> =
        keys.into_iter().filter(|(_, kind)| !kind.is_null()).map(|(key, kind)| (key.into(), kind)).collect();
    let required: Vec<_> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn string() -> Value {
    json!({"type": "string"})
}

pub fn one_of<T: Serialize>(values: T) -> Value {
    json!({"type": "string", "enum": values})
}

pub fn list_of(item: Value) -> Value {
    json!({"type": "array", "items": item})
}

/// Left to itself, a small model repeats items until it is cut off.
pub fn bounded_list_of(item: Value, length: std::ops::RangeInclusive<usize>) -> Value {
    json!({"type": "array", "items": item, "minItems": length.start(), "maxItems": length.end()})
}
