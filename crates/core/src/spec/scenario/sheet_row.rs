//! A row of a table, as a scenario.

use std::collections::BTreeMap;

use crate::grade::check::{CriterionFile, Params};
use crate::spec::scenario::ScenarioFile;

pub const COLUMNS: [&str; 9] = ["id", "title", "goal", "contains", "equals", "regex", "criterion", "forbidden", "tags"];

/// One row of a table, with the line that errors point to.
#[derive(Debug, Clone, Default)]
pub struct Row {
    pub line: usize,
    /// By lower-case column name.
    pub cells: BTreeMap<String, String>,
}

impl Row {
    pub fn cell(&self, column: &str) -> String {
        self.cells.get(column).map(|cell| cell.replace("\r\n", "\n").trim().to_owned()).unwrap_or_default()
    }

    /// A cell of `contains`, `criterion` or `forbidden` holds one value a line.
    pub fn scenario(&self) -> ScenarioFile {
        let filled = |column| Some(self.cell(column)).filter(|cell| !cell.is_empty());
        let split = |column, at: &[char]| {
            self.cell(column)
                .split(at)
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let check = |name: &str, params| CriterionFile { check: Some(name.into()), params, ..CriterionFile::default() };
        let of_value = |name, value| check(name, Params { value: Some(value), ..Params::default() });
        let criteria = (split("contains", &['\n']).into_iter().map(|value| of_value("contains", value)))
            .chain(filled("equals").map(|value| of_value("equals", value)))
            .chain(
                filled("regex").map(|pattern| check("regex", Params { pattern: Some(pattern), ..Params::default() })),
            )
            .chain(
                split("criterion", &['\n'])
                    .into_iter()
                    .map(|statement| CriterionFile { statement, ..check("llm_judge", Params::default()) }),
            );
        ScenarioFile {
            local_id: filled("id"),
            title: self.cell("title"),
            goal: self.cell("goal"),
            acceptance_criteria: criteria.collect(),
            forbidden: split("forbidden", &['\n', '|']),
            tags: split("tags", &['\n', ',', ';', '|']),
            origin: Some("authored".into()),
            ..ScenarioFile::default()
        }
    }
}
