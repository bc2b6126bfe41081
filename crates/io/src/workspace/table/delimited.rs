//! CSV and its kin, read a row at a time.

use std::cell::{Cell, LazyCell};
use std::io::Read;
use std::path::Path;

use rook_core::{Context, Problem, Result};

use super::columns::Cells;
use crate::sys::files;

/// A quote that is never closed swallows the rest of the file, and a last line that holds only this with it.
const END: &str = "\u{1}";
/// The separator is chosen from so much of the file's start.
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 1000;
const ROW_BYTES: usize = 16 << 20;

/// Gives each row to `take`, with its line. The separator is the one that gives the first rows the best `score`.
pub(super) fn each_record<S: Ord>(
    path: &Path,
    score: impl Fn(&[Cells]) -> S,
    mut take: impl FnMut(Cells) -> Result<()>,
) -> Result<()> {
    let mut rest = files::open_text(path)?;
    let mut sample = Vec::new();
    rest.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).context(|| "it cannot be read")?;
    let first_rows = |separator| records(&*sample, separator).flatten().take(SAMPLE_ROWS).collect::<Vec<_>>();
    let separator = [b'|', b'\t', b';', b','].into_iter().max_by_key(|separator| score(&first_rows(*separator)));
    let separator = separator.unwrap_or(b',');

    let ending = format!("\n{END}\n");
    let mut rows = records(sample.chain(rest).chain(ending.as_bytes()), separator).peekable();
    let whole = LazyCell::new(|| files::read_text(path).unwrap_or_default());
    // Rows come in order, so each search goes on from where the last one ended, and the file is searched once.
    let searched = Cell::new(0);
    let is_written =
        |text: String| whole[searched.get()..].find(&text).map(|at| searched.update(|from| from + at)).is_some();
    while let Some((line, cells)) = rows.next().transpose()? {
        if rows.peek().is_none() {
            let unclosed = Problem::new(format!("a quote opens on line {line} and is never closed"));
            return if cells == [END] { Ok(()) } else { Err(unclosed.remedy("Close it, or double it: \"\".")) };
        }
        let opens_late = |cell: &&String| cell.starts_with(' ') && cell.trim_start().starts_with('"');
        // A cell that is properly quoted may start in the same way, and then the file has its quotes doubled.
        let is_well_quoted = |cell: &String| is_written(format!("\"{}\"", cell.replace('"', "\"\"")));
        // A stray quote runs on to the next quoted cell, and leaves that one's last quote in the text.
        let spans_rows = |cell: &String| cell.contains('\n') && cell.contains('"');
        match cells.iter().find(|cell| (opens_late(cell) || spans_rows(cell)) && !is_well_quoted(cell)) {
            Some(cell) if opens_late(&cell) => {
                let message =
                    format!("line {line} has a space before a quoted cell, which makes the quotes part of its text");
                return Err(Problem::new(message).remedy("Remove the spaces after the separators."));
            }
            Some(_) => {
                let message = format!("a quote opens on line {line}, and takes in the rows below it");
                return Err(Problem::new(message).remedy("Close it, or double it: \"\"."));
            }
            None => {}
        }
        take((line, cells))?;
    }
    Ok(())
}

fn records(text: impl Read, separator: u8) -> impl Iterator<Item = Result<Cells>> {
    let reader = csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
    reader.into_records().map(|record| {
        let record = record.map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { .. } => files::not_text(&"it"),
            _ => Problem::new(format!("it cannot be read: {error}")),
        })?;
        if record.as_slice().len() > ROW_BYTES {
            return Err(
                Problem::new("a row is larger than the limit of 16 MiB").remedy("Shorten it, or close its quote.")
            );
        }
        Ok((record.position().map_or(0, |at| at.line() as usize), record.iter().map(str::to_owned).collect()))
    })
}
