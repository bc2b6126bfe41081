//! A YAML document as a tree that keeps each value's position, and each scalar as it was typed.
//!
//! Short forms and templates are rewritten on this tree, so that an error in the result still points at what the user
//! wrote, and `2.50` is still `2.50` where text is wanted.

use std::collections::{HashMap, HashSet};

use libyaml_safer::{Event, EventData, Parser, ScalarStyle};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::json::{self, Exact};
use crate::{Problem, Result};

/// One value of a document.
#[derive(Debug, Clone)]
pub struct Node {
    pub(crate) position: Position,
    pub(crate) content: Content,
}

/// A line and a column, each from 1.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Position(u32, u32);

/// What a node holds.
#[derive(Debug, Clone)]
pub enum Content {
    Scalar(String, Reading),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// What a scalar is, where its place does not ask for text.
#[derive(Debug, Clone, PartialEq)]
pub enum Reading {
    Text,
    /// A number, a flag or null.
    Typed(Value),
    /// A template that is not rendered yet, which stands for a value of whatever type is wanted.
    Pending,
}

/// A file's name and text, to show the line that a problem is on.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub path: String,
    pub text: String,
}

impl Source {
    pub(crate) fn at(&self, Position(line, column): Position, problem: Problem) -> Problem {
        problem.on_line(&self.path, &self.text, line.max(1) as usize, column.max(1) as usize)
    }

    pub(crate) fn on(&self, node: &Node, problem: Problem) -> Problem {
        self.at(node.position, problem)
    }

    /// Points `problem` at its key in `tree`, or at the nearest ancestor that exists.
    pub fn locate(&self, tree: &Node, problem: Problem) -> Problem {
        let mut node = tree;
        for step in problem.key.iter().flat_map(|key| key.split('.')) {
            let Some(inner) = node.get(step) else { break };
            node = inner;
        }
        self.at(node.position, problem)
    }

    pub fn parse(&self) -> Result<Node> {
        // This refuses bombs, and explains a syntax error.
        super::parse::<IgnoredAny>(&self.path, &self.text)?;
        let mut parser = Parser::new();
        parser.set_input(self.text.as_bytes());
        let mut builder = Builder { source: self, parser, anchors: HashMap::new() };
        loop {
            let event = builder.next()?;
            match event.data {
                EventData::StreamStart { .. } | EventData::DocumentStart { .. } => {}
                EventData::StreamEnd => return Ok(Node::of(&Value::Null)),
                _ => return builder.node(event, 0),
            }
        }
    }
}

struct Builder<'a> {
    source: &'a Source,
    parser: Parser<&'a [u8]>,
    anchors: HashMap<String, Node>,
}

impl Builder<'_> {
    const DEEPEST: usize = 128;

    fn next(&mut self) -> Result<Event> {
        self.parser.parse().map_err(|error| self.source.at(Position::default(), Problem::new(error.to_string())))
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Node> {
        let position = Position(event.start_mark.line as u32 + 1, event.start_mark.column as u32 + 1);
        let refuse = |message: &str, remedy| Err(self.source.at(position, Problem::new(message).remedy(remedy)));
        let (anchor, content) = match event.data {
            _ if depth > Self::DEEPEST => {
                return refuse("the nesting is past the limit of 128", "Nest at most 128 levels deep.");
            }
            EventData::Scalar { tag: Some(tag), .. } if tag.starts_with('!') => {
                return refuse("YAML reads a word that starts with `!` as a tag", "Put quotes round the text.");
            }
            EventData::Scalar { anchor, value, style, tag, .. } => {
                let is_bare = style == ScalarStyle::Plain && !tag.is_some_and(|tag| tag.ends_with(":str"));
                let reading = if is_bare { Reading::of_bare(&value) } else { Reading::Text };
                (anchor, Content::Scalar(value, reading))
            }
            EventData::SequenceStart { anchor, .. } => (anchor, self.list(depth)?),
            EventData::MappingStart { anchor, .. } => (anchor, self.map(depth)?),
            EventData::Alias { anchor } if self.anchors.contains_key(&anchor) => {
                return Ok(self.anchors[&anchor].clone());
            }
            _ => return refuse("this is not a value", "Put quotes round text that starts with `*`."),
        };
        let node = Node { position, content };
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Content> {
        let mut items = Vec::new();
        while let event = self.next()?
            && event.data != EventData::SequenceEnd
        {
            items.push(self.node(event, depth + 1)?);
        }
        Ok(Content::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Content> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        let mut seen = HashSet::new();
        while let event = self.next()?
            && event.data != EventData::MappingEnd
        {
            let key = self.node(event, depth + 1)?;
            let refuse = |problem| Err(self.source.at(key.position, problem));
            let Content::Scalar(name, _) = key.content else {
                let problem = Problem::new("YAML reads a value that starts with `{{` as a map");
                return refuse(problem.remedy("Put quotes round it: \"{{ name }}\"."));
            };
            if !seen.insert(name.clone()) {
                return refuse(Problem::new(format!("duplicate key `{name}`")).remedy("Keep one of the two entries."));
            }
            let event = self.next()?;
            let mut value = self.node(event, depth + 1)?;
            // A block starts on the line below its key, which is the one to show.
            if value.position.0 != key.position.0 {
                value.position = key.position;
            }
            if name == "<<" && value.items().iter().all(Node::is_map) {
                merged.extend(value.items().iter().flat_map(Node::entries).cloned());
            } else {
                entries.push((name, value));
            }
        }
        // A map's own keys win over those that `<<` brings in.
        entries.extend(merged.into_iter().filter(|(name, _)| seen.insert(name.clone())));
        Ok(Content::Map(entries))
    }
}

impl Reading {
    fn of_bare(text: &str) -> Self {
        let is_word = ["", "~", "null", "true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
        let may_be_number = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
        match (is_word || may_be_number).then(|| serde_yaml::from_str(text).ok()).flatten() {
            Some(Exact(Value::Null)) if !is_word => Self::Text,
            Some(Exact(Value::String(text))) if !json::is_long_number(&text) => Self::Text,
            Some(Exact(Value::Array(_))) | None => Self::Text,
            Some(Exact(value)) => Self::Typed(value),
        }
    }
}

impl Node {
    pub(crate) fn of(value: &Value) -> Self {
        let content = match value {
            Value::String(text) => Content::Scalar(text.clone(), Reading::Text),
            Value::Array(items) => Content::List(items.iter().map(Self::of).collect()),
            Value::Object(map) => Content::Map(map.iter().map(|(key, item)| (key.clone(), Self::of(item))).collect()),
            other => Content::Scalar(other.to_string(), Reading::Typed(other.clone())),
        };
        Self { position: Position::default(), content }
    }

    /// A new node that errors will show at this one's place.
    pub(crate) fn holding(&self, content: Content) -> Self {
        Self { position: self.position, content }
    }

    pub(crate) fn holding_text(&self, text: impl Into<String>) -> Self {
        self.holding(Content::Scalar(text.into(), Reading::Text))
    }

    pub fn line(&self) -> usize {
        self.position.0 as usize
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(_, Reading::Typed(Value::Null)))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.content, Content::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// A scalar as it was typed.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(text, _) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    /// A list's items, none for null, or any other value as the only one.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Its items, with those of a list among them in its place, as an alias or a template may give one.
    pub(crate) fn flat_items(&self) -> impl Iterator<Item = &Self> {
        self.items().iter().flat_map(|item| if item.is_list() { item.items() } else { std::slice::from_ref(item) })
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    /// The value at a key, or at an index.
    pub(crate) fn get(&self, step: &str) -> Option<&Self> {
        match &self.content {
            Content::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => self.entries().iter().find(|(key, _)| key == step).map(|(_, value)| value),
        }
    }

    pub(crate) fn get_mut(&mut self, steps: &[String]) -> Option<&mut Self> {
        steps.iter().try_fold(self, |node, step| match &mut node.content {
            Content::List(items) => items.get_mut(step.parse::<usize>().ok()?),
            Content::Map(entries) => entries.iter_mut().find(|(key, _)| key == step).map(|(_, value)| value),
            Content::Scalar(..) => None,
        })
    }

    /// Removes a key from a map, and gives its value.
    pub(crate) fn take(&mut self, key: &str) -> Option<Self> {
        let Content::Map(entries) = &mut self.content else { return None };
        let at = entries.iter().position(|(own, _)| own == key)?;
        Some(entries.remove(at).1)
    }

    /// Sets a key of a map.
    pub(crate) fn set(&mut self, key: &str, value: Self) {
        let Content::Map(entries) = &mut self.content else { return };
        match entries.iter_mut().find(|(own, _)| own == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key.to_owned(), value)),
        }
    }

    /// Adds `items` to the list at a key of a map.
    pub(crate) fn append(&mut self, key: &str, items: Vec<Self>) {
        let Some(first) = items.first() else { return };
        let known = self.get(key).map_or(&[][..], Self::items);
        let list = first.holding(Content::List([known, &items].concat()));
        self.set(key, list);
    }

    /// A number that 64 bits cannot hold becomes a string of its digits.
    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar(_, Reading::Typed(value)) if !value.is_string() => value.clone(),
            Content::Scalar(text, _) => text.as_str().into(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(entries) => entries.iter().map(|(key, item)| (key.clone(), item.to_value())).collect(),
        }
    }

    /// A document of its own, in which every scalar reads as it does here.
    pub(crate) fn to_yaml(&self) -> String {
        let mut text = String::new();
        self.write(0, &mut text);
        format!("{}\n", text.trim_start())
    }

    fn write(&self, indent: usize, out: &mut String) {
        let quoted = |text: &str| Value::from(text).to_string();
        match &self.content {
            Content::Scalar(text, Reading::Typed(_)) => *out += &format!(" {text}"),
            Content::Scalar(text, _) => *out += &format!(" {}", quoted(text)),
            Content::List(items) if items.is_empty() => *out += " []",
            Content::Map(entries) if entries.is_empty() => *out += " {}",
            Content::List(items) => {
                for item in items {
                    *out += &format!("\n{:indent$}-", "");
                    item.write(indent + 2, out);
                }
            }
            Content::Map(entries) => {
                for (key, item) in entries {
                    let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
                    *out += &format!("\n{:indent$}{}:", "", if is_word { key.clone() } else { quoted(key) });
                    item.write(indent + 2, out);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_written_out_reads_as_its_source_did() {
        let text = "a: [007, 2.50, 'true', true, ~, 1e3, 0x1F]\n1: {b: &x [\"\\n\", {}], c: *x}\nd: |\n  one\n  two\n";
        let tree = Source { path: String::new(), text: text.to_owned() }.parse().expect("it parses");
        let expected = super::super::parse_exactly("", text).expect("it parses");
        assert_eq!(tree.to_value(), expected);
        assert_eq!(super::super::parse_exactly("", &tree.to_yaml()).expect("it parses"), expected);
        assert!(tree.to_yaml().contains("2.50"));
    }
}
