//! Rows with named columns, from CSV, a spreadsheet or JSON, as people really save them.

mod columns;
mod delimited;
mod rows;
mod spreadsheet;
mod totals;

pub use rows::{each_row, texts};
