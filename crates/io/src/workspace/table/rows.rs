//! The rows of a suite's table. CSV and JSON are read a row at a time, and workbooks and YAML whole.

use std::io::{BufRead, BufReader};
use std::path::Path;

use rook_core::spec::scenario::Row;
use rook_core::spec::suite::Table;
use rook_core::yaml::Source;
use rook_core::{Context, Problem, Result, json};
use serde::Deserializer;
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::columns::{Cells, Header, ensure_few_enough, filled};
use super::totals::Totals;
use super::{delimited, spreadsheet};
use crate::sys::files;

/// The header is among so many rows at the top. Those above it are a title.
const TOP_ROWS: usize = 10;

/// A row's number, and each cell with its column's name.
type TableRow = (usize, Vec<(String, String)>);
type Take<'a> = &'a mut dyn FnMut(Row) -> Result<()>;
type TakeTexts<'a> = &'a mut dyn FnMut(TableRow) -> Result<()>;

/// All the rows of a CSV file or a workbook, with their cells as they stand.
pub fn texts(path: &Path, shown: &str, names: &[&String]) -> Result<Vec<TableRow>> {
    let mut rows = Vec::new();
    let read = each_of_texts(path, names, &mut |row| {
        rows.push(row);
        ensure_few_enough(rows.len())
    });
    read.map(|()| rows).map_err(|problem| Problem { message: format!("{shown}: {}", problem.message), ..problem })
}

fn each_of_texts(path: &Path, names: &[&String], take: TakeTexts) -> Result<()> {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "xlsx" | "xlsm" | "xls" | "ods" => sheet(path, names, take),
        _ => separated(path, names, take),
    }
}

/// `names` are those that the suite's templates read, which tell the header from a title.
pub fn each_row(path: &Path, shown: &str, names: &[&String], yaml_bytes: usize, take: Take) -> Result<()> {
    if !path.is_file() {
        return Err(
            Problem::new(format!("the table {shown} is not a file")).remedy("Give its path from the suite's folder.")
        );
    }
    files::note_read(path);
    let mut count = 0;
    let mut counted = |row| {
        count += 1;
        ensure_few_enough(count)?;
        take(row)
    };
    let read = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "jsonl" | "ndjson" | "json" => json(path, &mut counted),
        "yaml" | "yml" => {
            let source = Source { path: shown.to_owned(), text: files::read_yaml(path, yaml_bytes)? };
            Table::rows_in(&source)?.into_iter().try_for_each(counted)
        }
        _ => each_of_texts(path, names, &mut |(number, cells)| {
            let tidy = |(name, cell): (String, String)| (name, cell.trim().replace("\r\n", "\n"));
            counted(Row::of_texts(number, cells.into_iter().map(tidy)))
        }),
    };
    read.map_err(|problem| match problem.place {
        Some(_) => problem,
        None => Problem { message: format!("{shown}: {}", problem.message), ..problem },
    })
}

fn separated(path: &Path, names: &[&String], take: TakeTexts) -> Result<()> {
    let score = |rows: &[Cells]| {
        let (at, header) = header_among(rows, names).map(|at| (at, &rows[at].1))?;
        Some((named_in(header, names), std::cmp::Reverse(at), header.len()))
    };
    let mut rows = BelowHeader { names, top: Vec::new(), header: None, totals: Totals::default(), take };
    // Rows are numbered as a spreadsheet shows them, whatever line breaks their cells hold.
    let mut number = 0;
    delimited::each_record(path, score, |(_, cells)| {
        number += 1;
        rows.add((number, cells))
    })?;
    rows.finish()
}

fn sheet(path: &Path, names: &[&String], take: TakeTexts) -> Result<()> {
    let mut sheets = spreadsheet::read(path)?;
    let header =
        |rows: &[Cells]| header_among(rows, names).map(|at| (named_in(&rows[at].1, names), filled(&rows[at].1)));
    let (most_named, width) = sheets.iter().filter_map(|(_, rows)| header(rows)).max().unwrap_or_default();
    // A sheet of notes is passed over. One with a slip in its header, or with none, would lose its rows unseen.
    let may_be_the_table = |(named, own_width)| named > 0 || most_named == 0 || (own_width == width && width > 1);
    sheets.retain(|(_, rows)| header(rows).is_some_and(may_be_the_table));
    if let [(first, _), (second, _), ..] = sheets.as_slice() {
        return Err(Problem::new(format!("the sheets `{first}` and `{second}` could each be the table"))
            .remedy("Save each as a file of its own."));
    }
    let mut rows = BelowHeader { names, top: Vec::new(), header: None, totals: Totals::default(), take };
    sheets.into_iter().flat_map(|(_, rows)| rows).try_for_each(|cells| rows.add(cells))?;
    rows.finish()
}

/// Finds the header among the first rows, and passes on those below it.
struct BelowHeader<'a> {
    names: &'a [&'a String],
    top: Vec<Cells>,
    header: Option<Header>,
    totals: Totals,
    take: TakeTexts<'a>,
}

impl BelowHeader<'_> {
    fn add(&mut self, (number, cells): Cells) -> Result<()> {
        let Some(header) = &self.header else {
            self.top.extend((filled(&cells) > 0).then_some((number, cells)));
            return if self.top.len() == TOP_ROWS { self.settle_header() } else { Ok(()) };
        };
        if !header.is_data(&cells) {
            return Ok(());
        }
        self.totals.add(number, &cells);
        (self.take)((number, header.named(cells, || format!("row {number}"))?.collect()))
    }

    fn finish(mut self) -> Result<()> {
        self.settle_header()?;
        let Some(number) = self.totals.last else { return Ok(()) };
        Err(Problem::new(format!("row {number} holds the totals of the rows above it, and would be sent as a test"))
            .remedy("Remove it. If it is a test, move it up from the last place."))
    }

    fn settle_header(&mut self) -> Result<()> {
        let top = std::mem::take(&mut self.top);
        let Some(at) = header_among(&top, self.names) else { return Ok(()) };
        self.header = Some(Header::new(top[at].1.clone())?);
        top.into_iter().skip(at + 1).try_for_each(|cells| self.add(cells))
    }
}

/// A title is narrower than its table, so no row of data is ever passed over for one that happens to hold a name.
fn header_among(rows: &[Cells], names: &[&String]) -> Option<usize> {
    let top: Vec<_> = (0..rows.len()).filter(|n| filled(&rows[*n].1) > 0).take(TOP_ROWS).collect();
    let width = |n: &usize| filled(&rows[*n].1);
    let is_widest_yet = |n: &usize| top.iter().take_while(|above| *above < n).all(|above| width(above) < width(n));
    let named = top.iter().find(|n| named_in(&rows[**n].1, names) > 0 && is_widest_yet(n));
    named.or_else(|| top.iter().find(|n| width(n) > 1)).or(top.first()).copied()
}

fn named_in(cells: &[String], names: &[&String]) -> usize {
    cells.iter().filter(|cell| names.iter().any(|name| name.eq_ignore_ascii_case(cell.trim()))).count()
}

/// One list of objects, or objects one after another.
fn json(path: &Path, take: Take) -> Result<()> {
    let mut text = BufReader::new(files::open_text(path)?);
    let is_list = text.fill_buf().context(|| "it cannot be read")?.trim_ascii_start().starts_with(b"[");
    if !is_list {
        return (1..)
            .zip(json::each_value(text))
            .try_for_each(|(number, row)| take(Row::of_json(number, row?.1.get())?));
    }
    let mut objects = Objects { number: 0, take, refusal: None };
    let mut reader = serde_json::Deserializer::from_reader(text);
    let read = reader.deserialize_seq(&mut objects).and_then(|()| reader.end());
    objects.refusal.map_or(Ok(()), Err)?;
    read.context(|| "it is not JSON")
        .map_err(|problem| problem.remedy("Write one object a line, or one list of objects."))
}

struct Objects<'a> {
    number: usize,
    take: Take<'a>,
    /// Why the reading was stopped, which the parser's own error cannot carry.
    refusal: Option<Problem>,
}

impl<'de> Visitor<'de> for &mut Objects<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(object) = items.next_element::<Box<RawValue>>()? {
            self.number += 1;
            self.refusal = Row::of_json(self.number, object.get()).and_then(&mut *self.take).err();
            self.refusal.as_ref().map_or(Ok(()), |_| Err(serde::de::Error::custom("stopped")))?;
        }
        Ok(())
    }
}
