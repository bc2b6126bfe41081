//! A whole document: reading a type from it, writing one, and pointing a problem at one of its lines.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::keys::{UnknownKey, note_unknown};
use super::parser::syntax_remedy;
use super::tree::{Node, Place, Slip};
use super::typed::ReadError;
use crate::json::EXACT;
use crate::{Problem, Result, text};

/// A file's name and text, to show the line that a problem is on.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub path: String,
    pub text: String,
}

impl Source {
    pub fn new(path: &str, text: &str) -> Self {
        Self { path: path.to_owned(), text: text.to_owned() }
    }

    pub fn parse(&self) -> Result<Node> {
        Node::parse(&self.path, &self.text, &Place::default())
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, tree: &Node) -> Result<T> {
        T::deserialize(tree).map_err(|error| self.explain(error))
    }

    /// As `read`, with the keys that `T` does not know. `schema` is asked for only if there are any.
    pub(crate) fn read_noting_unknown<T: DeserializeOwned>(
        &self,
        tree: &Node,
        schema: fn() -> &'static Value,
    ) -> Result<(T, Vec<UnknownKey>)> {
        let mut unknown = Vec::new();
        let value = serde_ignored::deserialize(tree, |at| note_unknown(&at, schema, &mut unknown));
        Ok((value.map_err(|error| self.explain(error))?, unknown))
    }

    fn explain(&self, error: ReadError) -> Problem {
        let problem =
            Problem::new(text::clip(&error.message, 400)).remedy(syntax_remedy(&self.text, "", &error.message));
        self.at(&error.place.unwrap_or_default(), problem)
    }

    fn at(&self, place: &Place, problem: Problem) -> Problem {
        problem.on_line(&self.path, &self.text, place.line.max(1) as usize, place.column.max(1) as usize)
    }

    pub(crate) fn on(&self, node: &Node, problem: Problem) -> Problem {
        self.at(&node.place, problem)
    }

    /// Points `problem` at its key in `tree`, or at the nearest ancestor that exists.
    pub fn locate(&self, tree: &Node, problem: Problem) -> Problem {
        let mut node = tree;
        for step in problem.key.iter().flat_map(|key| key.split('.')) {
            let Some(inner) = node.child(step) else { break };
            node = inner;
        }
        self.on(node, problem)
    }

    /// The first text in `tree` that YAML cuts short, as in `goal: Where is order #12?`.
    pub(crate) fn cut_by_comment(&self, tree: &Node) -> Option<Problem> {
        let Some(Slip::CutByComment(column)) = tree.place.slip else {
            return tree.children().find_map(|inner| self.cut_by_comment(inner));
        };
        let kept = text::clip(tree.text().unwrap_or_default(), 80);
        let problem = Problem::new(format!("YAML reads all from ` #` on as a comment, and keeps only `{kept}`"))
            .remedy("Put quotes round the text to keep it, or a space after `#` for a comment.");
        Some(self.at(&Place { column, ..tree.place.clone() }, problem))
    }

    /// The first item of a list under one of `keys` that runs on into the next line, which YAML joins to it.
    pub(crate) fn joined_items(&self, tree: &Node, keys: &[&str]) -> Option<Problem> {
        let lists = tree.entries().iter().filter(|(key, list)| keys.contains(&key.as_str()) && list.is_list());
        let Some(item) = lists.flat_map(|(_, list)| list.items()).find(|item| item.place.slip == Some(Slip::Joined))
        else {
            return tree.children().find_map(|inner| self.joined_items(inner, keys));
        };
        let problem = Problem::new("YAML joins this line to the item above it, as one text").remedy(
            "Line its dash up with the one above to make it an item, or put quotes round a text of several lines.",
        );
        Some(self.at(&Place { line: item.place.line + 1, ..item.place.clone() }, problem))
    }
}

impl Problem {
    /// Finds the key at fault in the YAML text that it came from.
    pub fn in_file(self, path: &str, text: &str) -> Self {
        let source = Source::new(path, text);
        source.locate(&source.parse().unwrap_or_else(|_| Node::of(&Value::Null)), self)
    }
}

pub fn parse<T: DeserializeOwned>(path: &str, text: &str) -> Result<T> {
    let source = Source::new(path, text);
    source.read(&source.parse()?)
}

/// As [`parse`], for a file that may hold a number too long for a `Value`, such as a profile with a request's body.
pub fn parse_exactly(path: &str, text: &str) -> Result<Value> {
    Ok(Node::parse(path, text, &Place::default())?.exact_value())
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_yaml::to_string(value).expect("rook's own types have only text keys")
}

/// Writes what [`parse_exactly`] reads.
pub fn to_string_exactly(value: &Value) -> String {
    // With the mark before it, a long number is written bare, as text that looks like nothing else.
    to_string(&with_merge_keys_quoted(value)).replace(EXACT, "")
}

/// A bare `<<` would be read as an order to merge its value into the map.
fn with_merge_keys_quoted(value: &Value) -> Value {
    let key = |key: &String| if key == "<<" { format!("{EXACT}'<<'") } else { key.clone() };
    match value {
        Value::Object(map) => map.iter().map(|(own, item)| (key(own), with_merge_keys_quoted(item))).collect(),
        Value::Array(items) => items.iter().map(with_merge_keys_quoted).collect(),
        other => other.clone(),
    }
}
