//! What a judged criterion tells the judge is true. It is never evidence of what the agent did.

use serde_json::{Value, json};

use super::params::Params;
use crate::{Problem, Result};

/// A criterion's `reference` and `context`.
#[derive(Default)]
pub(crate) struct Background {
    pub(crate) reference: Option<String>,
    pub(crate) files: Vec<ContextFile>,
}

/// One file of `context`, as a run freezes it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ContextFile {
    pub name: String,
    pub text: String,
}

impl Background {
    pub(super) fn compile(params: &Params) -> Result<Self> {
        if params.reference.as_ref().is_some_and(|reference| reference.trim().is_empty()) {
            return Err(Problem::new("`reference` is blank")
                .remedy("Give a right answer, or remove it.")
                .at("reference"));
        }
        let files = params.context.iter().map(ContextFile::of).collect::<Result<_>>();
        Ok(Self { reference: params.reference.clone(), files: files.map_err(|problem| problem.at("context"))? })
    }
}

impl ContextFile {
    fn of(written: &Value) -> Result<Self> {
        let Some((name, text)) = written["file"].as_str().zip(written["text"].as_str()) else {
            return Err(Problem::new("`context` takes files").remedy("Give a path, or a list of paths."));
        };
        if text.trim().is_empty() {
            return Err(Problem::new(format!("the context file {name} is empty")).remedy("Fill it, or remove it."));
        }
        Ok(Self { name: name.to_owned(), text: text.to_owned() })
    }

    /// As an item of `context`. How a file's lines end, and the space round it, make no other test of it.
    pub fn to_param(&self) -> Value {
        json!({"file": self.name, "text": self.text.replace("\r\n", "\n").trim()})
    }
}
