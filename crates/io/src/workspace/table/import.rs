//! The rows that `scenarios import` reads: each has a goal, and its cells are all text.

use std::collections::BTreeMap;
use std::path::Path;

use rook_core::spec::scenario::sheet_row::Row;
use rook_core::{Context, Problem, Result};
use serde_json::value::RawValue;

use super::columns::{Cells, Header, ensure_few_enough};
use super::{delimited, spreadsheet};
use crate::sys::files;

/// The header is the first row with a `goal` column; anything above it is a title.
pub fn read(path: &Path) -> Result<Vec<Row>> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let rows = match ending.as_str() {
        "xlsx" | "xlsm" | "xls" | "ods" => sheets(path).and_then(under_header),
        "jsonl" | "ndjson" | "json" => json_lines(&files::read_text(path)?),
        _ => separated(path).and_then(under_header),
    };
    rows.map_err(|problem| Problem { message: format!("{}: {}", path.display(), problem.message), ..problem })
}

fn column(name: &str) -> String {
    name.trim().to_lowercase()
}

fn is_header((_, cells): &Cells) -> bool {
    cells.iter().any(|cell| column(cell) == "goal")
}

fn separated(path: &Path) -> Result<Vec<Cells>> {
    let width = |rows: &[Cells]| rows.iter().find(|row| is_header(row)).map(|(_, cells)| cells.len());
    let mut rows = Vec::new();
    delimited::each_record(path, width, |row| {
        ensure_few_enough(rows.len())?;
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

fn sheets(path: &Path) -> Result<Vec<Cells>> {
    let mut tables = spreadsheet::read(path)?;
    tables.retain(|(_, rows)| rows.iter().any(is_header));
    if let [(first, _), (second, _), ..] = tables.as_slice() {
        return Err(Problem::new(format!("the sheets `{first}` and `{second}` both have a `goal` column"))
            .remedy("Save each as a file of its own."));
    }
    Ok(tables.pop().map(|(_, rows)| rows).unwrap_or_default())
}

fn under_header(rows: Vec<Cells>) -> Result<Vec<Row>> {
    let mut rows = rows.into_iter().skip_while(|row| !is_header(row));
    let (_, header) = rows.next().ok_or_else(|| {
        Problem::new("no row has a `goal` column").remedy("Put the column names in a row above the data.")
    })?;
    let header = Header::new(header, column)?;
    let row = |(count, (line, cells)): (usize, Cells)| {
        ensure_few_enough(count)?;
        Ok(Row { line, cells: header.named(cells, || format!("line {line}"))?.collect() })
    };
    (1..).zip(rows.filter(|(_, cells)| header.is_data(cells))).map(row).collect()
}

fn json_lines(text: &str) -> Result<Vec<Row>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut rows = Vec::new();
    let mut line = 1;
    let mut read = 0;
    while let Some(value) = values.next() {
        let value = value
            .context(|| "it is not JSON Lines")
            .map_err(|problem| problem.remedy("Write one JSON object a line."))?;
        line += text[read..values.byte_offset()].matches('\n').count();
        read = values.byte_offset();
        for item in items(value) {
            let object: BTreeMap<String, &RawValue> = serde_json::from_str(item.get()).map_err(|_| {
                Problem::new(format!("line {line} is not a JSON object")).remedy("Write one object a line.")
            })?;
            let is_list = |(name, value): &(&String, &&RawValue)| {
                let is_one_text = serde_json::from_str::<[String; 1]>(value.get()).is_ok();
                ["goal", "equals", "regex"].contains(&column(name).as_str())
                    && value.get().starts_with('[')
                    && !is_one_text
            };
            if let Some((name, _)) = object.iter().find(is_list) {
                return Err(Problem::new(format!("`{name}` on line {line} is a list, and must be one text"))
                    .remedy("Write it as a string. Earlier turns go under `setup_messages` in a scenario's file."));
            }
            ensure_few_enough(rows.len() + 1)?;
            let cell = |value| items(value).into_iter().map(as_typed).collect::<Vec<_>>().join("\n");
            rows.push(Row {
                line,
                cells: object.into_iter().map(|(name, value)| (column(&name), cell(value))).collect(),
            });
        }
    }
    Ok(rows)
}

/// The items of a list, or the one value that is not a list.
fn items(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value])
}

/// A number keeps its digits: `2.50` is not `2.5`.
fn as_typed(value: &RawValue) -> String {
    serde_json::from_str::<Option<String>>(value.get())
        .map_or_else(|_| value.get().to_owned(), Option::unwrap_or_default)
}
