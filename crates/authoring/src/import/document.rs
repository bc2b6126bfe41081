//! Loads a file to import, of any syntax, as a tree in which each value knows its file and line.

use rook_core::spec::script::Language;
use rook_core::yaml::{Node, Place};
use rook_core::{Problem, Result, json};
use serde_json::Value;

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

/// A document takes many times its size once it is parsed.
const MOST_BYTES: usize = 16 << 20;

/// A table, or JSON Lines, is a list of maps.
pub(super) fn load(files: &dyn Files, path: &str) -> Result<Node> {
    let at = |line| Place::in_file(path, line);
    let ending = ending(path);
    if ["csv", "tsv", "txt", "xlsx", "xlsm", "xls", "ods"].contains(&ending.as_str()) {
        let row = |(line, cells): TableRow| Node::at(&Value::from_iter(cells), &at(line));
        return Ok(Node::list(files.rows(path)?.into_iter().map(row).collect(), &at(1)));
    }
    if Language::of_file(path).is_some() {
        return Err(Problem::new(format!("{path} is a program, and an import runs no code"))
            .remedy("Save what it makes as YAML or JSON, and import that."));
    }
    let text = files.read(path)?;
    if text.len() > MOST_BYTES {
        return Err(Problem::new(format!("{path} is larger than the limit of 16 MiB for an import"))
            .remedy("Split it, or if it is a table, name it in a suite's `each`."));
    }
    let has_several = || json::each_value(text.as_bytes()).take(2).flatten().count() == 2;
    if !(ending == "jsonl" || ending == "ndjson" || (ending == "json" && has_several())) {
        return Node::parse(path, &text, &at(1));
    }
    let mut values = Vec::new();
    let mut line = 1;
    let mut counted = 0;
    for value in json::each_value(text.as_bytes()) {
        let (start, value) = value.map_err(|p| Problem { message: format!("{path}: {}", p.message), ..p })?;
        line += text.as_bytes()[counted..start].iter().filter(|byte| **byte == b'\n').count();
        counted = start;
        values.push(Node::parse(path, value.get(), &at(line))?);
    }
    Ok(Node::list(values, &at(1)))
}

/// A file name's ending, in lower case.
pub(super) fn ending(path: &str) -> String {
    path.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).unwrap_or_default()
}
