//! A workbook's cells, as the text that they show.

use std::path::Path;

use calamine::{Data, Dimensions, NumberFormat, Range, Reader, Sheets};
use rook_core::{Context, Problem, Result};
use ssfmt::{DateSystem, FormatOptions};

use super::columns::Cells;
use calamine::Xlsx;
use std::fs::File;
use std::io::BufReader;

/// Built-in formats that show a date as the reader's locale has it, which the file does not tell.
const LOCAL_DATES: [u32; 2] = [14, 22];

/// Each sheet's name and rows. Only an xlsx file gives its cells' formats.
pub(super) fn read(path: &Path) -> Result<Vec<(String, Vec<Cells>)>> {
    let mut book = calamine::open_workbook_auto(path).context(|| "it is not a spreadsheet")?;
    let mut tables = Vec::new();
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    for name in sheets.map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
        let cannot = || format!("cannot read the sheet `{name}`");
        if let Sheets::Xlsx(book) = &mut book {
            ensure_compact(book, &name)?;
        }
        let sheet = book.worksheet_range(&name).context(cannot)?;
        if has_uncalculated_formulas(&book.worksheet_formula(&name).unwrap_or_default(), &sheet) {
            return Err(Problem::new(format!("the formulas in the sheet `{name}` have never been calculated"))
                .remedy("Open it in a spreadsheet program, and save it."));
        }
        let mut options = FormatOptions::default();
        let (styles, merged) = match &mut book {
            Sheets::Xlsx(book) => {
                options.date_system = if book.has_1904_epoch() { DateSystem::Date1904 } else { DateSystem::Date1900 };
                (
                    Some(book.worksheet_style(&name).context(cannot)?),
                    book.merge_cells_by_sheet_name(&name).context(cannot)?,
                )
            }
            Sheets::Xls(book) => (None, book.merge_cells_by_sheet_name(&name).context(cannot)?),
            _ => (None, Vec::new()),
        };
        let (top, left) = sheet.start().unwrap_or_default();
        let format_at = |place| styles.as_ref()?.get(place)?.number_format.as_ref();
        let row_of = |(row, cells): (u32, &[Data])| {
            let texts = (left..).zip(cells).map(|(column, cell)| shown(cell, format_at((row, column)), &options));
            (row as usize + 1, texts.collect())
        };
        let mut rows: Vec<Cells> = (top..).zip(sheet.rows()).map(row_of).collect();
        for region in merged {
            fill_down(&mut rows, &sheet, region);
        }
        tables.push((name, rows));
    }
    Ok(tables)
}

/// A sheet is read as the whole rectangle round its cells, which one stray cell can make enormous.
fn ensure_compact(book: &mut Xlsx<BufReader<File>>, name: &str) -> Result<()> {
    const FREE_CELLS: u64 = 2_000_000;
    let cannot = || format!("cannot read the sheet `{name}`");
    let mut cells = book.worksheet_cells_reader(name).context(cannot)?;
    let mut count = 0;
    let [mut rows, mut columns] = [0, 0];
    while let Some(cell) = cells.next_cell().context(cannot)? {
        count += 1;
        rows = rows.max(u64::from(cell.get_position().0) + 1);
        columns = columns.max(u64::from(cell.get_position().1) + 1);
    }
    if rows * columns <= FREE_CELLS + 4 * count {
        return Ok(());
    }
    Err(Problem::new(format!(
        "the sheet `{name}` reaches to row {rows} and column {columns}, with over 2,000,000 empty cells"
    ))
    .remedy("Delete the stray cells outside its table, or save it as CSV."))
}

/// A script that writes a formula leaves out its value, so the cell would read as blank.
fn has_uncalculated_formulas(formulas: &Range<String>, sheet: &Range<Data>) -> bool {
    let (top, left) = formulas.start().unwrap_or_default();
    let value = |(row, column, _): (usize, usize, _)| sheet.get_value((top + row as u32, left + column as u32));
    let mut values = formulas.used_cells().map(value).peekable();
    values.peek().is_some() && values.all(|value| value.is_none_or(|value| *value == Data::Empty))
}

fn shown(cell: &Data, format: Option<&NumberFormat>, options: &FormatOptions) -> String {
    let number = match cell {
        Data::Float(number) => Some(*number),
        Data::Int(number) => Some(*number as f64),
        Data::DateTime(moment) => Some(moment.as_f64()),
        _ => None,
    };
    let says_how = |format: &&NumberFormat| {
        !["general", "@", ""].contains(&format.format_code.to_lowercase().as_str())
            && !format.format_id.is_some_and(|id| LOCAL_DATES.contains(&id))
    };
    let formatted = number
        .zip(format.filter(says_how))
        .and_then(|(number, format)| ssfmt::format(number, &format.format_code, options).ok());
    match (formatted, cell) {
        (Some(text), _) => text.trim().to_owned(),
        (None, Data::DateTime(moment)) => match moment.to_ymd_hms_milli() {
            (.., hour, minute, _, _) if moment.as_f64() < 1.0 => format!("{hour}:{minute:02}"),
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        // A spreadsheet shows 15 digits at most, which hides the error of binary fractions.
        (None, Data::Float(number)) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string()
        }
        (None, other) => other.to_string(),
    }
}

/// A cell that is merged over several rows belongs to each that has anything else in it.
fn fill_down(rows: &mut [Cells], sheet: &Range<Data>, region: Dimensions) {
    let (top, left) = sheet.start().unwrap_or_default();
    let Some((row, column)) = region.start.0.checked_sub(top).zip(region.start.1.checked_sub(left)) else { return };
    let mut rows = rows.iter_mut().skip(row as usize).take(region.end.0.saturating_sub(region.start.0) as usize + 1);
    let Some(text) = rows.next().and_then(|(_, cells)| cells.get(column as usize).cloned()) else { return };
    for (_, cells) in rows.filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty())) {
        cells[column as usize].clone_from(&text);
    }
}
