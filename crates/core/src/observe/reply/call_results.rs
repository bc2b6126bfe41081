//! The results of tool calls, where a response gives them apart from the calls.

use serde_json::Value;

use super::format::CallResults;
use super::places::Placed;
use crate::json::{self, JsonPath};
use crate::{Problem, Result};

/// The parsed paths of `observe.calls.result`.
#[derive(Debug)]
pub(super) struct ResultPaths {
    pub(super) path: JsonPath,
    id: Option<JsonPath>,
    name: Option<JsonPath>,
    output: JsonPath,
}

/// A result, with what tells whose it is.
#[derive(Debug)]
pub(super) struct CallResult {
    pub(super) id: Option<String>,
    pub(super) name: Option<String>,
    pub(super) output: Option<String>,
}

impl ResultPaths {
    pub(super) fn compile(written: &CallResults, calls_have_ids: bool) -> Result<Self> {
        if written.name.is_none() && !(written.id.is_some() && calls_have_ids) {
            return Err(Problem::new("nothing joins a result to its call")
                .remedy("Give `id` here and beside the calls' `path`, or `name` here."));
        }
        Ok(Self {
            path: JsonPath::any_of(&written.path).map_err(|p| p.at("path"))?,
            id: written.id.as_deref().map(JsonPath::any_of).transpose().map_err(|p| p.at("id"))?,
            name: written.name.as_deref().map(JsonPath::any_of).transpose().map_err(|p| p.at("name"))?,
            output: JsonPath::any_of(&written.output).map_err(|p| p.at("output"))?,
        })
    }

    pub(super) fn read(&self, item: &Value, placed: &mut Placed) -> CallResult {
        let mut text_at =
            |path: Option<&JsonPath>| path?.first(item).inspect(|value| placed.add(value)).map(json::as_text);
        CallResult {
            id: text_at(self.id.as_ref()).filter(|id| !id.is_empty()),
            name: text_at(self.name.as_ref()).filter(|name| !name.is_empty()),
            output: text_at(Some(&self.output)),
        }
    }
}
