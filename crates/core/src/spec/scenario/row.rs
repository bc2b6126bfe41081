//! One row of a suite's table.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::template::Vars;
use crate::yaml::Node;
use crate::{Problem, Result, json, text};

/// A row's cells, which become its scenario's `vars`.
#[derive(Debug, Clone, Default)]
pub struct Row {
    /// As the user counts it: a spreadsheet's row, or an item of a list, from 1.
    pub number: usize,
    pub(super) cells: Vars,
    /// How each number was typed, by its shortest form, so that `2.50` is not sent as `2.5`.
    pub(super) spellings: BTreeMap<String, String>,
}

impl Row {
    pub fn of_texts(number: usize, cells: impl Iterator<Item = (String, String)>) -> Self {
        Self { number, cells: cells.map(|(name, cell)| (name, cell.into())).collect(), ..Self::default() }
    }

    pub fn of_json(number: usize, object: &str) -> Result<Self> {
        let Ok(Value::Object(cells)) = json::parse(object).map(json::long_numbers_as_strings) else {
            return Err(not_a_map(number));
        };
        let mut row = Self { number, cells, ..Self::default() };
        if row.cells.values().any(Value::is_f64) {
            let as_typed: BTreeMap<String, &RawValue> = serde_json::from_str(object).unwrap_or_default();
            for (name, typed) in as_typed {
                row.note_spelling(&name, typed.get());
            }
        }
        Ok(row)
    }

    pub(crate) fn of_node(number: usize, map: &Node) -> Result<Self> {
        let mut row = Self { number, ..Self::default() };
        for (name, value) in map.entries() {
            row.set(name, value);
        }
        if map.is_map() { Ok(row) } else { Err(not_a_map(number)) }
    }

    pub(super) fn set(&mut self, name: &str, value: &Node) {
        self.cells.insert(name.to_owned(), value.value());
        self.note_spelling(name, value.text().unwrap_or_default());
    }

    fn note_spelling(&mut self, name: &str, typed: &str) {
        let Some(shortest) = self.cells.get(name).filter(|cell| cell.is_number()).map(Value::to_string) else { return };
        let known = self.spellings.entry(shortest.clone()).or_insert_with(|| typed.to_owned());
        // Two spellings of one number cannot be told apart in a template's output.
        if known != typed {
            *known = shortest;
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.cells.keys()
    }

    /// The text of a cell, whatever the case of its column's name. A list gives one item a line.
    pub fn cell(&self, column: &str) -> String {
        let cells = self.cells.iter().filter(|(name, _)| name.trim().eq_ignore_ascii_case(column));
        let items = cells.flat_map(|(_, cell)| json::items(cell)).filter(|item| !item.is_null()).map(json::as_text);
        items.collect::<Vec<_>>().join("\n").trim().to_owned()
    }

    /// Its `id` cell, if that is not blank.
    pub fn own_key(&self) -> Option<String> {
        let (_, cell) = self.cells.iter().find(|(name, _)| name.eq_ignore_ascii_case("id"))?;
        (!json::is_blank(cell)).then(|| json::as_text(cell).trim().to_owned())
    }

    /// A short hash, which does not depend on the table's format, the order of its columns, or its blank cells.
    pub fn hash(&self) -> String {
        let filled = self.cells.iter().filter(|(_, cell)| !json::is_blank(cell));
        let texts: BTreeMap<_, _> = filled.map(|(name, cell)| (name, json::as_text(cell))).collect();
        text::revision(serde_json::to_vec(&texts).unwrap_or_default())[7..17].to_owned()
    }
}

fn not_a_map(number: usize) -> Problem {
    Problem::new(format!("row {number} is not a map of names and values"))
        .remedy("Write each row as `{NAME: VALUE, …}`.")
}
