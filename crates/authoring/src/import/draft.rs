//! A suite in the making, and what there is to say of it.

use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Map, Value};

use rook_core::jinja;
use rook_core::template::Vars;
use rook_core::yaml::Place;

/// What to import, and where its suite will be.
pub struct Request<'a> {
    /// Its name in its own folder.
    pub file: &'a str,
    /// The suite's name without its ending. The files beside it are named after it.
    pub stem: &'a str,
    /// The way from the folder of the files beside the suite to that of the imported file.
    pub way_back: &'a str,
    /// From `--map`: each role with its column.
    pub map: &'a [(String, String)],
    /// Where the scenarios go into an agent that has its own profile, the folder for their scripts.
    pub scripts_folder: Option<&'a str>,
}

/// What a translator fills in.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) description: Option<String>,
    pub(super) profiles: Vec<(String, Value)>,
    pub(super) items: Vec<Item>,
    /// Each file's name and content.
    pub(super) beside: Vec<(String, String)>,
    pub(super) remarks: IndexSet<Remark>,
    pub(super) ignored_columns: Vec<String>,
}

/// One scenario.
#[derive(Clone, Default)]
pub(super) struct Item {
    pub(super) id: String,
    /// Its row has an `id` cell.
    pub(super) is_named: bool,
    pub(super) title: String,
    /// That of its row.
    pub(super) place: Option<Place>,
    /// These are data, and the writer keeps them from being read as templates.
    pub(super) vars: Vars,
    /// The rest, as a suite has it.
    pub(super) keys: Map<String, Value>,
    /// What of it could not be carried over, so that it must not run.
    pub(super) losses: Vec<Remark>,
}

/// Something that the user should know of an import.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Remark {
    pub kind: RemarkKind,
    pub at: Option<Place>,
    pub message: String,
}

/// What a remark is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RemarkKind {
    /// It keeps scenarios from running.
    NotCarried,
    /// The other tool does not read it either.
    Ignored,
    Note,
}

/// The result of carrying one thing over.
pub(super) type Carried<T> = Result<T, Remark>;

/// Makes remarks about a place in a file.
pub(super) trait Remarking {
    fn remark(&self, kind: RemarkKind, message: impl Into<String>) -> Remark;

    fn loss(&self, message: impl Into<String>) -> Remark {
        self.remark(RemarkKind::NotCarried, message)
    }
}

impl Remarking for Place {
    fn remark(&self, kind: RemarkKind, message: impl Into<String>) -> Remark {
        Remark { kind, at: Some(self.clone()), message: message.into() }
    }
}

impl Draft {
    pub(super) fn note(&mut self, message: impl Into<String>) {
        self.remarks.insert(Remark { kind: RemarkKind::Note, at: None, message: message.into() });
    }
}

impl Item {
    pub(super) fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    /// Gives what was carried, or notes the loss.
    pub(super) fn keep<T>(&mut self, carried: Carried<T>) -> Option<T> {
        carried.map_err(|loss| self.losses.push(loss)).ok()
    }

    /// Sets a key, unless its value is an empty list.
    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        if value.as_array().is_none_or(|items| !items.is_empty()) {
            self.keys.insert(key.to_owned(), value);
        }
    }
}

/// `text` as a suite's template that renders to exactly that text.
pub(super) fn literal(text: &str) -> String {
    match text {
        _ if !jinja::is_template(text) => text.to_owned(),
        _ if text.contains("endraw") => format!("{{{{ {} }}}}", Value::from(text)),
        _ => format!("{{% raw %}}{text}{{% endraw %}}"),
    }
}

/// `value` with [`literal`] applied to each of its texts.
pub(super) fn literally(value: &Value) -> Value {
    match value {
        Value::String(text) => literal(text).into(),
        Value::Array(items) => items.iter().map(literally).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), literally(item))).collect(),
        other => other.clone(),
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.at {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
