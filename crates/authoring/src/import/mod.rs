//! Translates other tools' test files into a suite. It runs none of their code, and nothing outside knows their formats.

mod adk;
mod answers;
mod document;
mod draft;
mod promptfoo;
mod table;
mod transcript;
mod writer;

pub use document::{Files, TableRow};
pub use draft::{Remark, RemarkKind, Request};
pub use writer::Imported;

use document::load;
use draft::Draft;
use rook_core::{Problem, Result};

/// Tells the file's format from its content.
pub fn translate(request: &Request, files: &dyn Files) -> Result<Imported> {
    let doc = load(files, request.file)?;
    let mut draft = Draft::default();
    let is_a_table = !(promptfoo::is_config(&doc) || adk::is_one(&doc) || transcript::is_one(&doc));
    if !is_a_table && !request.map.is_empty() {
        let problem = Problem::new(format!("--map names a table's columns, and {} is not a table", request.file));
        return Err(problem.remedy("Remove it.").at("--map"));
    }
    let format = if promptfoo::is_config(&doc) {
        promptfoo::read_config(request, files, &doc, &mut draft)?;
        "a promptfoo config"
    } else if adk::is_one(&doc) {
        adk::read(&doc, files, &mut draft)?;
        "an ADK eval set"
    } else if transcript::is_one(&doc) {
        transcript::read(&doc, &mut draft);
        "chat transcripts"
    } else if promptfoo::is_tests(&doc) {
        let tests = promptfoo::as_tests(&doc);
        let goal = table::goal_column(&promptfoo::var_names(&tests), request.map, &mut draft)?;
        promptfoo::read_tests(request, files, tests, &goal, &mut draft)?;
        "promptfoo tests"
    } else {
        table::read(request, &doc, &mut draft)?;
        "a table"
    };
    if draft.items.is_empty() {
        return Err(Problem::new(format!("{} holds no test", request.file)).remedy("Give a file with at least one."));
    }
    writer::write(request, format, draft)
}
