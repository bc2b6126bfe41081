//! The HTML pages, saved or served. Data goes into one as JSON, which its script draws as text, never as markup.

mod attempt_view;
mod badge;
mod bench;
mod comparison;
mod deciding;
mod page;
mod passages;
mod run;
mod templates;
mod tiles;
mod timings;

use std::io::{self, Write};

use super::{ComparisonInput, ReportInput};
pub(crate) use attempt_view::{AttemptView, Room};
pub(crate) use bench::BenchPage;
pub(crate) use comparison::ComparisonPage;
pub(crate) use page::{Page, Row, summary_of};
pub(crate) use run::RunPage;
pub(crate) use templates::Templates;
pub(crate) use tiles::{Tile, cost_of, latency_of};

pub(super) fn write(input: &ReportInput, file: &mut dyn Write) -> io::Result<()> {
    page::save(&RunPage::of(input), file)
}

pub(super) fn write_comparison(input: &ComparisonInput, file: &mut dyn Write) -> io::Result<()> {
    page::save(&ComparisonPage { input, changes: ComparisonPage::changes_in(input) }, file)
}

/// The one page of `rook ui`, which asks the server for all that it shows.
pub(crate) fn viewer_page() -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    Templates::new()?.render("viewer", serde_json::json!({"title": "rook"}), &mut page)?;
    Ok(page)
}
