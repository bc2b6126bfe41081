//! Gathers tool calls from a body, or from the fragments that a stream sends them in.

use serde_json::Value;

use super::file;
use crate::Result;
use crate::evidence::Call;
use crate::json::{self, JsonPath};
use crate::yaml::OneOrMany;

/// The parsed paths of `observe.calls`.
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

/// The calls of one response so far.
#[derive(Debug, Default)]
pub(super) struct CallLog {
    pub(super) list_seen: bool,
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
        for item in found.into_iter().flat_map(json::items) {
            let key = self.key.as_ref().and_then(|key| key.text(item, ""));
            let name = self.name.text(item, "").filter(|name| !name.is_empty());
            let next = log.fragments.len();
            let at = key.map_or(next, |key| {
                let at = log.by_key.entry(key).or_insert(next);
                // Some servers give every call the same number.
                if log
                    .fragments
                    .get(*at)
                    .is_some_and(|open| open.ends_before(name.as_deref(), self.arguments.first(item)))
                {
                    *at = next;
                }
                *at
            });
            if at == next {
                log.fragments.push(Fragment { keyed: self.key.is_some(), ..Fragment::default() });
            }
            let fragment = &mut log.fragments[at];
            fragment.name = fragment.name.take().or(name);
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

impl Fragment {
    /// Whether an item with this name and these arguments begins another call.
    fn ends_before(&self, name: Option<&str>, arguments: Option<&Value>) -> bool {
        let is_whole = || self.argument_text.ends_with('}') && parsed(&self.argument_text).is_object();
        self.name.as_deref().zip(name).is_some_and(|(own, name)| own != name || (arguments.is_some() && is_whole()))
    }
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
