//! A file to import, of any syntax, as one tree in which each value knows its file and line.

use std::fmt;
use std::rc::Rc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use rook_core::yaml::{Node, Source};
use rook_core::{Problem, Result, json, text};

/// The folder of the file that is imported. Every path starts there.
pub trait Files {
    fn read(&self, path: &str) -> Result<String>;
    /// The rows of a CSV file or a workbook.
    fn rows(&self, path: &str) -> Result<Vec<TableRow>>;
    /// The files that a path, which may hold wildcards, names. They are in order.
    fn matching(&self, pattern: &str) -> Vec<String>;
    /// Whether an environment variable has a value. The value itself is never read.
    fn is_set(&self, variable: &str) -> bool;
}

/// A row's line, and each cell with its column's name.
pub type TableRow = (usize, Vec<(String, String)>);

/// A line of a file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Place {
    file: Rc<str>,
    line: usize,
}

/// One value. A clone shares its content.
#[derive(Clone)]
pub(super) struct Doc {
    pub(super) place: Place,
    shape: Rc<Shape>,
}

enum Shape {
    /// With its text as it was typed.
    Scalar(Value, String),
    List(Vec<Doc>),
    Map(Vec<(String, Doc)>),
}

impl Doc {
    /// A table, or JSON Lines, is a list of maps.
    pub(super) fn load(files: &dyn Files, path: &str) -> Result<Self> {
        let at = |line| Place { file: path.into(), line };
        let ending = ending(path);
        if ["csv", "tsv", "txt", "xlsx", "xlsm", "xls", "ods"].contains(&ending.as_str()) {
            let row = |(line, cells): TableRow| Self::of(&Value::from_iter(cells), &at(line));
            return Ok(Self::list(files.rows(path)?.into_iter().map(row).collect(), &at(1)));
        }
        if rook_core::spec::script::Language::of_file(path).is_some() {
            return Err(Problem::new(format!("{path} is a program, and an import runs no code"))
                .remedy("Save what it makes as YAML or JSON, and import that."));
        }
        let source = Source { path: path.to_owned(), text: files.read(path)? };
        let first_line = source.text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let has_more = source.text.trim().len() > first_line.trim().len();
        let is_json = ["json", "jsonl", "ndjson"].contains(&ending.as_str());
        if is_json && (ending != "json" || has_more) && json::parse(first_line).is_ok() {
            return Self::of_lines(&source.text, at);
        }
        // JSON is read as YAML for its lines, but YAML does not have all of JSON's escapes.
        match source.parse() {
            Ok(node) => Ok(Self::of_node(&node, &at(1).file)),
            Err(problem) => json::parse(&source.text).map(|value| Self::of(&value, &at(1))).map_err(|_| problem),
        }
    }

    fn of_lines(text: &str, at: impl Fn(usize) -> Place) -> Result<Self> {
        let read = |(number, line): (usize, &str)| match json::parse(line) {
            Ok(value) => Ok(Self::of(&json::long_numbers_as_strings(value), &at(number))),
            Err(why) => Err(at(number).refuse(format!("this line {why}")).remedy("Write one JSON value a line.")),
        };
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        Ok(Self::list(lines.map(read).collect::<Result<_>>()?, &at(1)))
    }

    fn of_node(node: &Node, file: &Rc<str>) -> Self {
        let inner = |node| Self::of_node(node, file);
        let shape = if node.is_map() {
            Shape::Map(node.entries().iter().map(|(key, value)| (key.clone(), inner(value))).collect())
        } else if node.is_list() {
            Shape::List(node.items().iter().map(inner).collect())
        } else {
            Shape::Scalar(node.to_value(), node.text().unwrap_or_default().to_owned())
        };
        Self { place: Place { file: file.clone(), line: node.line() }, shape: shape.into() }
    }

    pub(super) fn of(value: &Value, place: &Place) -> Self {
        let shape = match value {
            Value::Array(items) => Shape::List(items.iter().map(|item| Self::of(item, place)).collect()),
            Value::Object(map) => {
                Shape::Map(map.iter().map(|(key, own)| (key.clone(), Self::of(own, place))).collect())
            }
            other => Shape::Scalar(other.clone(), json::as_text(other)),
        };
        Self { place: place.clone(), shape: shape.into() }
    }

    pub(super) fn list(items: Vec<Self>, place: &Place) -> Self {
        Self { place: place.clone(), shape: Shape::List(items).into() }
    }

    pub(super) fn map(entries: Vec<(String, Self)>, place: &Place) -> Self {
        Self { place: place.clone(), shape: Shape::Map(entries).into() }
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(*self.shape, Shape::List(_))
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(*self.shape, Shape::Map(_))
    }

    fn is_null(&self) -> bool {
        matches!(*self.shape, Shape::Scalar(Value::Null, _))
    }

    /// A scalar as it was typed.
    pub(super) fn text(&self) -> Option<&str> {
        match &*self.shape {
            Shape::Scalar(value, typed) if !value.is_null() => Some(typed),
            _ => None,
        }
    }

    /// A list's items, none for null, or any other value as the only one.
    pub(super) fn items(&self) -> &[Self] {
        match &*self.shape {
            Shape::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub(super) fn entries(&self) -> &[(String, Self)] {
        if let Shape::Map(entries) = &*self.shape { entries } else { &[] }
    }

    /// The value at a key, unless it is null.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(own, value)| own == key && !value.is_null()).map(|(_, value)| value)
    }

    /// As [`Doc::get`], for a `snake_case` key that may be in `camelCase` too.
    pub(super) fn field(&self, key: &str) -> Option<&Self> {
        let is_it = |own: &str| text::name_words(own).join("_") == key;
        self.entries().iter().find(|(own, value)| is_it(own) && !value.is_null()).map(|(_, value)| value)
    }

    pub(super) fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub(super) fn items_at(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub(super) fn value(&self) -> Value {
        match &*self.shape {
            Shape::Scalar(value, _) => value.clone(),
            Shape::List(items) => items.iter().map(Self::value).collect(),
            Shape::Map(entries) => entries.iter().map(|(key, own)| (key.clone(), own.value())).collect(),
        }
    }
}

/// A file name's ending, in lower case.
pub(super) fn ending(path: &str) -> String {
    path.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).unwrap_or_default()
}

impl Place {
    pub(super) fn refuse(&self, message: impl fmt::Display) -> Problem {
        Problem::new(format!("{self}: {message}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
