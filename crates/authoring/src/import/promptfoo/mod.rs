//! promptfoo's configs and test files, with the semantics of its version 0.126.

mod assertion;
mod cases;
mod config;
mod csv;
mod http;
mod models;
mod nunjucks;
mod prompts;
mod provider;
mod providers;
mod regex;
mod scoring;
mod scripts;
mod session;
mod tests;

use indexmap::IndexSet;
use serde_json::json;

use super::document::Files;
use super::draft::{Draft, Request};
use rook_core::Result;
use rook_core::yaml::Node;
use session::Translator;

pub(super) fn is_config(doc: &Node) -> bool {
    ["prompts", "providers", "targets", "tests", "redteam"].iter().any(|key| doc.get(key).is_some())
}

/// Whether it is a file of tests alone.
pub(super) fn is_tests(doc: &Node) -> bool {
    let is_a_test = |row: &Node| csv::is_a_row(row) || row.get("assert").is_some() || row.get("vars").is_some();
    doc.is_list() && doc.items().iter().any(is_a_test)
}

pub(super) fn as_tests(doc: &Node) -> Vec<Node> {
    let is_a_table = doc.items().iter().any(csv::is_a_row);
    doc.items().iter().map(|row| if is_a_table { csv::test(row) } else { row.clone() }).collect()
}

pub(super) fn var_names(tests: &[Node]) -> Vec<String> {
    let vars = tests.iter().filter_map(|test| test.get("vars")).flat_map(Node::entries);
    vars.map(|(name, _)| name.clone()).collect::<IndexSet<_>>().into_iter().collect()
}

/// Reads tests that have no config. The var `goal` is what each sends.
pub(super) fn read_tests(
    request: &Request,
    files: &dyn Files,
    tests: Vec<Node>,
    goal: &str,
    draft: &mut Draft,
) -> Result<()> {
    let Some(place) = tests.first().map(|test| test.place.clone()) else { return Ok(()) };
    let prompt = Node::at(&json!({"raw": nunjucks::naming(goal)}), &place);
    let entries = [("prompts", vec![prompt]), ("tests", tests)];
    let config = Node::map(entries.map(|(key, items)| (key.to_owned(), Node::list(items, &place))).into(), &place);
    read_config(request, files, &config, draft)
}

pub(super) fn read_config(request: &Request, files: &dyn Files, written: &Node, draft: &mut Draft) -> Result<()> {
    let config = config::with_references(files, written)?;
    let mut translator = Translator::new(request, files, draft, &config);
    let of_all = config::losses(&mut translator, written);
    let tests = tests::read(&mut translator, &config)?;
    let prompts = prompts::read(&mut translator, &config)?;
    let providers = providers::read(&mut translator, &config, &tests)?;
    cases::add_all(&mut translator, &tests, &prompts, providers, &of_all)?;
    translator.finish(&config);
    Ok(())
}
