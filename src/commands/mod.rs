//! One module for each command. Its `Args` is the command's grammar and help, and `Args::execute` does the work.

pub(crate) mod agent;
pub(crate) mod ask;
pub(crate) mod attack;
pub(crate) mod audit;
pub(crate) mod bench;
pub(crate) mod compare;
pub(crate) mod demo;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod env;
pub(crate) mod explore;
pub(crate) mod export;
pub(crate) mod generate;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod judge;
pub(crate) mod manuals;
pub(crate) mod mcp;
pub(crate) mod merge;
pub(crate) mod plan;
pub(crate) mod profile;
pub(crate) mod project;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod scenarios;
pub(crate) mod show;
pub(crate) mod status;
pub(crate) mod sync;
pub(crate) mod update;
pub(crate) mod viewer;
pub(crate) mod worker;

/// The first cell of a row in a list, which marks the item that is selected.
fn mark(selected: bool) -> String {
    if selected { "*" } else { "" }.into()
}
