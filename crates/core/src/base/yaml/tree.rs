//! A YAML document as a tree that keeps each value's position, and each scalar as it was typed.
//!
//! Short forms and templates are rewritten on this tree, so that an error in the result still points at what the user
//! wrote, and `2.50` is still `2.50` where text is wanted.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{Problem, json};

/// One value of a document. A clone shares its lists and maps.
#[derive(Debug, Clone)]
pub struct Node {
    pub place: Place,
    pub(crate) content: Content,
}

/// Where a value was written.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// Set only where values of several files meet, as in an import.
    pub(super) file: Option<Arc<String>>,
    pub(super) line: u32,
    pub(super) column: u32,
    pub(super) slip: Option<Slip>,
}

/// A way in which YAML read an unquoted text that its author hardly meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Slip {
    /// As in `goal: Where is order #12?`, whose `#` is in this column.
    CutByComment(u32),
    /// A short line runs on into the next.
    Joined,
}

impl Place {
    pub fn in_file(file: &str, line: usize) -> Self {
        Self { file: Some(Arc::new(file.to_owned())), line: line as u32, ..Self::default() }
    }

    pub fn refuse(&self, message: impl fmt::Display) -> Problem {
        Problem::new(format!("{self}: {message}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.as_deref().map_or("", String::as_str), self.line)
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What a node holds.
#[derive(Debug, Clone)]
pub enum Content {
    Scalar(String, Reading),
    List(Arc<Vec<Node>>),
    Map(Arc<Vec<(String, Node)>>),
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

impl Node {
    pub(crate) fn of(value: &Value) -> Self {
        Self::at(value, &Place::default())
    }

    /// `value`, with every part of it at `place`.
    pub fn at(value: &Value, place: &Place) -> Self {
        let inner = |item| Self::at(item, place);
        let content = match value {
            Value::Array(items) => return Self::list(items.iter().map(inner).collect(), place),
            Value::Object(map) => {
                return Self::map(map.iter().map(|(key, own)| (key.clone(), inner(own))).collect(), place);
            }
            Value::String(text) => Content::Scalar(text.clone(), Reading::Text),
            other => Content::Scalar(other.to_string(), Reading::Typed(other.clone())),
        };
        Self { place: place.clone(), content }
    }

    pub fn list(items: Vec<Self>, place: &Place) -> Self {
        Self { place: place.clone(), content: Content::List(items.into()) }
    }

    pub fn map(entries: Vec<(String, Self)>, place: &Place) -> Self {
        Self { place: place.clone(), content: Content::Map(entries.into()) }
    }

    /// A new node that errors will show at this one's place.
    pub(crate) fn holding(&self, content: Content) -> Self {
        Self { place: self.place.clone(), content }
    }

    pub(crate) fn holding_text(&self, text: impl Into<String>) -> Self {
        self.holding(Content::Scalar(text.into(), Reading::Text))
    }

    pub fn line(&self) -> usize {
        self.place.line as usize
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

    /// A list's items, or a map's values.
    pub(super) fn children(&self) -> impl Iterator<Item = &Self> {
        let items = if self.is_list() { self.items() } else { &[] };
        items.iter().chain(self.entries().iter().map(|(_, value)| value))
    }

    /// The value at a key or at an index, even if it is null.
    pub(crate) fn child(&self, step: &str) -> Option<&Self> {
        match &self.content {
            Content::List(items) => items.get(step.parse::<usize>().ok()?),
            _ => self.entries().iter().find(|(key, _)| key == step).map(|(_, value)| value),
        }
    }

    /// The value at a key, unless it is null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(own, value)| own == key && !value.is_null()).map(|(_, value)| value)
    }

    /// As [`Node::get`], for a `snake_case` key that may be in `camelCase` too.
    pub fn field(&self, key: &str) -> Option<&Self> {
        let is_it = |own: &str| crate::text::name_words(own).join("_") == key;
        self.entries().iter().find(|(own, value)| is_it(own) && !value.is_null()).map(|(_, value)| value)
    }

    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn items_at(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub(crate) fn get_mut(&mut self, steps: &[String]) -> Option<&mut Self> {
        steps.iter().try_fold(self, |node, step| match &mut node.content {
            Content::List(items) => Arc::make_mut(items).get_mut(step.parse::<usize>().ok()?),
            Content::Map(entries) => {
                Arc::make_mut(entries).iter_mut().find(|(key, _)| key == step).map(|(_, value)| value)
            }
            Content::Scalar(..) => None,
        })
    }

    /// Removes a key from a map, and gives its value.
    pub(crate) fn take(&mut self, key: &str) -> Option<Self> {
        let Content::Map(entries) = &mut self.content else { return None };
        let at = entries.iter().position(|(own, _)| own == key)?;
        Some(Arc::make_mut(entries).remove(at).1)
    }

    /// Sets a key of a map.
    pub(crate) fn set(&mut self, key: &str, value: Self) {
        let Content::Map(entries) = &mut self.content else { return };
        let entries = Arc::make_mut(entries);
        match entries.iter_mut().find(|(own, _)| own == key) {
            Some(entry) => entry.1 = value,
            None => entries.push((key.to_owned(), value)),
        }
    }

    /// Adds `items` to the list at a key of a map.
    pub(crate) fn append(&mut self, key: &str, items: Vec<Self>) {
        let Some(first) = items.first() else { return };
        let known = self.child(key).map_or(&[][..], Self::items);
        let list = first.holding(Content::List([known, &items].concat().into()));
        self.set(key, list);
    }

    /// A number that 64 bits cannot hold becomes a string of its digits.
    pub fn value(&self) -> Value {
        json::long_numbers_as_strings(self.exact_value())
    }

    /// As [`Node::value`], where such a number is still written as a number.
    pub(crate) fn exact_value(&self) -> Value {
        match &self.content {
            Content::Scalar(_, Reading::Typed(value)) => value.clone(),
            Content::Scalar(text, _) => text.as_str().into(),
            Content::List(items) => items.iter().map(Self::exact_value).collect(),
            Content::Map(entries) => entries.iter().map(|(key, item)| (key.clone(), item.exact_value())).collect(),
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
                for item in items.iter() {
                    *out += &format!("\n{:indent$}-", "");
                    item.write(indent + 2, out);
                }
            }
            Content::Map(entries) => {
                for (key, item) in entries.iter() {
                    let is_word = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
                    *out += &format!("\n{:indent$}{}:", "", if is_word { key.clone() } else { quoted(key) });
                    item.write(indent + 2, out);
                }
            }
        }
    }
}
