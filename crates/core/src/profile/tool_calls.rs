//! Gathers tool calls from a body, or from the fragments that a stream sends them in.

use serde_json::Value;

use super::file;
use crate::Result;
use crate::evidence::Call;
use crate::json::{self, JsonPath};
use crate::yaml::OneOrMany;

#[derive(Debug)]
pub(super) struct CallPaths {
    path: JsonPath,
    list: JsonPath,
    name: JsonPath,
    arguments: JsonPath,
    output: Option<JsonPath>,
    key: Option<JsonPath>,
    optional: bool,
}

#[derive(Debug, Default)]
pub(super) struct CallLog {
    list_seen: bool,
    /// Something other than a list stood in its place.
    unreadable: bool,
    fragments: Vec<Fragment>,
    by_key: std::collections::HashMap<String, usize>,
}

#[derive(Debug, Default)]
struct Fragment {
    keyed: bool,
    name: Option<String>,
    argument_text: String,
    arguments: Option<Value>,
    output: Option<Value>,
}

impl CallPaths {
    pub(super) fn compile(written: &file::Calls) -> Result<Self> {
        let optional = |source: &Option<OneOrMany<String>>, key| {
            source.as_ref().map(JsonPath::any_of).transpose().map_err(|p| p.at(key))
        };
        let path = JsonPath::any_of(&written.path).map_err(|p| p.at("path"))?;
        Ok(Self {
            list: path.list(),
            path,
            name: optional(&written.name, "name")?.map_or_else(|| JsonPath::parse("$.name"), Ok)?,
            arguments: optional(&written.arguments, "arguments")?.map_or_else(|| JsonPath::parse("$.arguments"), Ok)?,
            output: optional(&written.output, "output")?,
            key: optional(&written.key, "key")?,
            optional: written.optional,
        })
    }

    pub(super) fn read(&self, body: &Value, log: &mut CallLog) {
        let list = self.list.first(body);
        log.list_seen |= list.is_some();
        log.unreadable |= list.is_some_and(|list| !list.is_array() && !list.is_object() && list != "");
        let found = self.path.select(body);
        for item in
            found.into_iter().flat_map(|found| found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice))
        {
            let key = self.key.as_ref().and_then(|key| key.text(item, ""));
            let next = log.fragments.len();
            let at = key.map_or(next, |key| *log.by_key.entry(key).or_insert(next));
            if at == next {
                log.fragments.push(Fragment { keyed: self.key.is_some(), ..Fragment::default() });
            }
            let fragment = &mut log.fragments[at];
            fragment.name = fragment.name.take().or_else(|| self.name.text(item, "").filter(|name| !name.is_empty()));
            match self.arguments.first(item) {
                Some(Value::String(piece)) => fragment.argument_text.push_str(piece),
                Some(whole) => fragment.arguments = Some(whole.clone()),
                None => {}
            }
            if let Some(output) = self.output.as_ref().and_then(|path| path.first(item)) {
                fragment.output = Some(parsed(&json::as_text(output)));
            }
        }
    }

    /// `None` where the calls could not be observed.
    pub(super) fn finish(&self, log: CallLog) -> Option<Vec<Call>> {
        if log.unreadable || (!log.list_seen && !self.optional) {
            return None;
        }
        // A keyed stream also numbers its text blocks, which have neither a name nor arguments.
        let is_call =
            |f: &Fragment| !f.keyed || f.name.is_some() || f.arguments.is_some() || !f.argument_text.is_empty();
        let call = |fragment: Fragment| {
            let arguments = match fragment.argument_text.trim() {
                "" => fragment.arguments.unwrap_or_else(|| serde_json::json!({})),
                text => parsed(text),
            };
            // A call whose name cannot be read might be the one that a test forbids.
            Some(Call { name: fragment.name?, arguments, output: fragment.output, ..Call::default() })
        };
        log.fragments.into_iter().filter(is_call).map(call).collect()
    }
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
