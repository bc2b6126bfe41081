//! Rows with named columns, from CSV, a spreadsheet or JSON, as people really save them.

mod columns;
mod delimited;
mod import;
mod rows;
mod spreadsheet;

pub use import::read;
pub(crate) use rows::each_row;
pub use rows::texts;
