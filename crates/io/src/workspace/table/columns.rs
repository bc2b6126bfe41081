//! A table's header, and the rows below it.

use rook_core::{Problem, Result};

const MOST_ROWS: usize = 1_000_000;

/// A row's number, and its texts.
pub(super) type Cells = (usize, Vec<String>);

/// The names of a table's columns.
pub(super) struct Header {
    written: Vec<String>,
    names: Vec<String>,
}

impl Header {
    pub(super) fn new(written: Vec<String>) -> Result<Self> {
        let names: Vec<_> = written.iter().map(|cell| cell.trim().to_owned()).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(twice) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(Problem::new(format!("two columns are named `{twice}`"))
                .remedy("Keep one; put several values in one cell, a line each."));
        }
        Ok(Self { written, names })
    }

    /// Whether `cells` are data: not a blank row, and not the header again, as where two files were joined.
    pub(super) fn is_data(&self, cells: &[String]) -> bool {
        cells != self.written && filled(cells) > 0
    }

    /// Each cell with its column's name. `place` names the row in an error.
    pub(super) fn named(
        &self,
        cells: Vec<String>,
        place: impl FnOnce() -> String,
    ) -> Result<impl Iterator<Item = (String, String)>> {
        if filled(cells.get(self.names.len()..).unwrap_or_default()) > 0 {
            return Err(Problem::new(format!("{} has more cells than the header", place()))
                .remedy("Put quotes round a cell that holds the separator."));
        }
        let padded = cells.into_iter().chain(std::iter::repeat(String::new()));
        Ok(self.names.iter().cloned().zip(padded).filter(|(name, _)| !name.is_empty()))
    }
}

/// How many of `cells` are not blank.
pub(super) fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

pub(super) fn ensure_few_enough(rows: usize) -> Result<()> {
    if rows > MOST_ROWS {
        return Err(Problem::new("it has more rows than the limit of 1,000,000").remedy("Split the file."));
    }
    Ok(())
}
