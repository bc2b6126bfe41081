//! A suite's file: its profile, and the scenarios that its items and their rows expand to.

use std::path::{Path, PathBuf};

use rook_core::spec::scenario::{Row, ScenarioId};
use rook_core::spec::suite::{InlineProfile, Item, Suite, SuiteProfile, Table};
use rook_core::yaml::Source;
use rook_core::{Problem, Result};

use super::profiles::folder_of;
use super::scenarios::in_row;
use super::{Agent, StoredProfile, StoredScenario, table};
use crate::sys::files;

/// A suite with the file that it was read from.
pub(super) struct StoredSuite {
    path: PathBuf,
    /// From the workspace's root, if it is inside.
    pub(super) shown: String,
    pub(super) suite: Suite,
}

impl StoredSuite {
    pub(super) fn parse(agent: &Agent, path: &Path, text: String) -> Result<Self> {
        let shown = agent.shown(path);
        Ok(Self { suite: Suite::parse(Source { path: shown.clone(), text })?, path: path.to_owned(), shown })
    }

    /// The profiles that are written out in it.
    pub(super) fn inline_profiles(&self) -> Vec<StoredProfile> {
        let stored = |id: String, inline: &InlineProfile| StoredProfile {
            id,
            path: self.path.clone(),
            shown: self.shown.clone(),
            text: inline.text.clone(),
            file: inline.file.clone(),
            warnings: inline.warnings.clone(),
            suite: Some(self.shown.clone()),
            inline: Some(Box::new(inline.clone())),
        };
        match &self.suite.profile {
            SuiteProfile::Inline(inline) => {
                vec![stored(inline.file.id.clone().unwrap_or_else(|| files::stem(&self.path)), inline)]
            }
            SuiteProfile::Several(several) => several.iter().map(|(name, own)| stored(name.clone(), own)).collect(),
            SuiteProfile::Active | SuiteProfile::Stored(_) => Vec::new(),
        }
    }

    /// The one of its `profiles` that has this name.
    pub(super) fn named_profile(&self, name: &str) -> Option<StoredProfile> {
        let has_several = matches!(self.suite.profile, SuiteProfile::Several(_));
        self.inline_profiles().into_iter().find(|own| has_several && own.id == name)
    }

    /// Gives each row of the item's table to `take`.
    pub(super) fn each_row(&self, agent: &Agent, item: &Item, take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let mut is_empty = true;
        let mut noting = |row| {
            is_empty = false;
            take(row)
        };
        let read = match item.table() {
            None => return Ok(()),
            Some(Table::Inline(rows)) => rows.iter().cloned().try_for_each(noting),
            Some(Table::File(path)) => {
                let names: Vec<_> = item.templated.names().collect();
                let file = self.path.with_file_name("").join(path);
                table::each_row(&file, path, &names, agent.workspace.limits.yaml_bytes, &mut noting)
            }
        };
        let empty = || {
            Problem::new(format!("the table of `{}` has no rows, so it would test nothing", item.id))
                .remedy("Add a row below its header, or remove `each`.")
        };
        read.and_then(|()| if is_empty { Err(empty()) } else { Ok(()) })
            .map_err(|problem| self.suite.at_table(item, problem))
    }

    /// The scenario for one row, or for an item that has no table.
    pub(super) fn expand(&self, item: &Item, id: ScenarioId, row: Row) -> Result<StoredScenario> {
        let row_name = row_name(item, row.number);
        let in_its_row = |problem| in_row(problem, row_name.as_deref());
        let columns = row.columns().cloned().collect();
        let idle = item.var_names.idle_prohibition(&row, &self.suite.source.text);
        let mut expansion = item.templated.expand(row).map_err(in_its_row)?;
        expansion.file.expanded.folder = folder_of(&self.shown);
        Ok(StoredScenario {
            id,
            path: self.path.clone(),
            shown: self.shown.clone(),
            text: String::new(),
            file: expansion.file,
            item: Some(item.id.clone()),
            origin: Some(item.templated.clone()),
            has_labels: expansion.has_labels,
            flaw: item.flaw.clone().or(expansion.misfit.or(idle).map(in_its_row)),
            row: row_name,
            not_for: item.not_for.clone(),
            of_defaults: Some(item.of_defaults.clone()),
            var_names: Some((item.var_names.clone(), columns)),
        })
    }
}

pub(super) fn row_name(item: &Item, number: usize) -> Option<String> {
    item.table().map(|table| match table {
        Table::File(path) => format!("{path}, row {number}"),
        Table::Inline(_) => format!("row {number}"),
    })
}
