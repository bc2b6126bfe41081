//! Rows with named columns, from CSV, a spreadsheet or JSON Lines, as people really save them.

use std::collections::BTreeMap;
use std::path::Path;

use rook_core::onboard::Row;
use rook_core::{Context, Problem, Result};
use serde_json::value::RawValue;

use crate::files;
use crate::spreadsheet::Cells;

const MOST_ROWS: usize = 1_000_000;

/// The header is the first row with a `goal` column; anything above it is a title.
pub fn read(path: &Path) -> Result<Vec<Row>> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let rows = match ending.as_str() {
        "xlsx" | "xlsm" | "xls" | "ods" => sheets(path).and_then(under_header),
        "jsonl" | "ndjson" | "json" => json_lines(&files::read_text(path)?),
        _ => delimited(&files::read_text(path)?).and_then(under_header),
    };
    rows.map_err(|problem| Problem { message: format!("{}: {}", path.display(), problem.message), ..problem })
}

fn column(name: &str) -> String {
    name.trim().to_lowercase()
}

fn is_header((_, cells): &Cells) -> bool {
    cells.iter().any(|cell| column(cell) == "goal")
}

fn delimited(text: &str) -> Result<Vec<Cells>> {
    const END: &str = "\u{1}";
    // A quote that is never closed swallows the rest of the file, and this last line with it.
    let ended = format!("{text}\n{END}\n");
    let split = |delimiter, most| {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(ended.as_bytes());
        let cells = |record: csv::StringRecord| {
            (record.position().map_or(0, |at| at.line() as usize), record.iter().map(str::to_owned).collect())
        };
        reader.records().flatten().take(most).map(cells).collect::<Vec<Cells>>()
    };
    let width = |delimiter: &u8| split(*delimiter, 1000).into_iter().find(is_header).map(|(_, cells)| cells.len());
    let delimiter = [b'|', b'\t', b';', b','].into_iter().max_by_key(width).unwrap_or(b',');
    let mut rows = split(delimiter, MOST_ROWS + 3);
    ensure_few_enough(rows.len().saturating_sub(2))?;
    let opens_late = |cell: &String| cell.starts_with(' ') && cell.trim_start().starts_with('"');
    // A cell that is properly quoted may start in the same way, and then the file has its quotes doubled.
    let is_as_written = |cell: &&String| text.contains(&format!("{}{cell}", char::from(delimiter)));
    let late = rows
        .iter()
        .flat_map(|(line, cells)| cells.iter().filter(|cell| opens_late(cell)).map(move |cell| (line, cell)));
    if let Some((line, _)) = late.take(100).find(|(_, cell)| is_as_written(cell)) {
        return Err(Problem::new(format!(
            "line {line} has a space before a quoted cell, which makes the quotes part of its text"
        ))
        .remedy("Remove the spaces after the separators."));
    }
    match rows.pop() {
        Some((line, cells)) if cells != [END] => {
            Err(Problem::new(format!("a quote opens on line {line} and is never closed"))
                .remedy("Close it, or double it: \"\"."))
        }
        _ => Ok(rows),
    }
}

fn ensure_few_enough(rows: usize) -> Result<()> {
    if rows > MOST_ROWS {
        return Err(Problem::new("it has more rows than the limit of 1,000,000").remedy("Split the file."));
    }
    Ok(())
}

fn sheets(path: &Path) -> Result<Vec<Cells>> {
    let mut tables = crate::spreadsheet::read(path)?;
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
    let names: Vec<_> = header.iter().map(|name| column(name)).collect();
    if let Some(twice) = names.iter().enumerate().find(|(n, name)| !name.is_empty() && names[..*n].contains(name)) {
        return Err(Problem::new(format!("two columns are named `{}`", twice.1))
            .remedy("Keep one; put several values in one cell, a line each."));
    }
    let row = |(line, cells): Cells| {
        if cells.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()) {
            return Err(Problem::new(format!("line {line} has more cells than the header"))
                .remedy("Put quotes round a cell that holds the separator."));
        }
        Ok(Row { line, cells: names.iter().cloned().zip(cells).filter(|(name, _)| !name.is_empty()).collect() })
    };
    rows.filter(|(_, cells)| *cells != header && cells.iter().any(|cell| !cell.trim().is_empty())).map(row).collect()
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
