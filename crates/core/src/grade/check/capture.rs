//! A value that is taken from one reply, for later messages and checks.

use serde_json::Value;

use super::extract;
use super::finding::{Check, CheckInput, Sighting};
use super::wording::Pattern;
use crate::json::{self, JsonPath};
use crate::{Problem, Result, text};

crate::yaml::sparse! {
    /// One entry of a turn's `capture`.
    pub struct CaptureFile {
        pub(crate) name: String,
        pub(crate) turn: usize,
        /// Its first group is the value, or all that it matches if it has none.
        pub(crate) regex: Option<String>,
        /// A JSONPath into the JSON in the reply, or else into the whole response.
        pub(crate) path: Option<String>,
    }
}

/// A capture that is ready to read a reply. As a check, it passes if it finds a value.
pub(crate) struct Capture {
    pub(crate) name: String,
    /// From 1.
    pub(crate) turn: usize,
    finder: Finder,
}

enum Finder {
    Regex(Pattern),
    Path(JsonPath),
}

impl Capture {
    pub(crate) fn compile(written: &CaptureFile) -> Result<Self> {
        let finder = match (&written.regex, &written.path) {
            (Some(regex), None) => Finder::Regex(Pattern::compile(regex)?),
            (None, Some(path)) => Finder::Path(JsonPath::parse(path)?),
            _ => return Err(Problem::new("a capture has either `regex` or `path`").remedy("Give one of them.")),
        };
        Ok(Self { name: written.name.clone(), turn: written.turn.max(1), finder })
    }

    /// The value in a turn's reply or in its whole response, or why there is none.
    pub(crate) fn read(&self, reply: &str, raw: &str) -> Result<Value, Sighting> {
        match &self.finder {
            Finder::Regex(pattern) => match pattern.capture(reply) {
                Ok(Some(found)) if !found.trim().is_empty() => Ok(found.into()),
                Ok(_) => {
                    let why = format!("the reply has nothing to capture as `{}`", self.name);
                    Err(Sighting::decided(false, why, text::clip(reply, 300)))
                }
                Err(()) => Err(Sighting::unknown("the pattern reached its backtrack limit; simplify it")),
            },
            Finder::Path(path) => {
                let in_reply = extract::json_in(reply, false).unwrap_or_default();
                let found = match values_at(path, &in_reply)? {
                    found if found.is_empty() => values_at(path, json::parse(raw).ok().as_slice())?,
                    found => found,
                };
                match found.as_slice() {
                    [] => Err(Sighting::unknown(format!("{} has nothing to capture as `{}`", path.source, self.name))),
                    [first, rest @ ..] if rest.iter().all(|other| other == first) => Ok(first.clone()),
                    _ => Err(Sighting::unknown(format!("{} matches {} values, not one", path.source, found.len()))),
                }
            }
        }
    }
}

fn values_at(path: &JsonPath, bodies: &[Value]) -> Result<Vec<Value>, Sighting> {
    let mut found = Vec::new();
    for body in bodies {
        path.ensure_affordable(body).map_err(Sighting::unknown)?;
        let values = path.select(body).into_iter().filter(|value| !json::is_blank(value));
        found.extend(values.cloned().map(json::long_numbers_as_strings));
    }
    Ok(found)
}

impl Check for Capture {
    fn expected(&self) -> String {
        match &self.finder {
            Finder::Regex(pattern) => format!("`{}` is captured by /{}/", self.name, pattern.source),
            Finder::Path(path) => format!("`{}` is captured at {}", self.name, path.source),
        }
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        match self.read(input.reply, input.raw) {
            Ok(value) => {
                let shown = text::clip(&json::as_text(&value), 200);
                Sighting::decided(true, format!("`{}` is {shown}", self.name), shown)
            }
            Err(sighting) => sighting,
        }
    }

    fn applies_per_turn(&self) -> bool {
        true
    }
}
