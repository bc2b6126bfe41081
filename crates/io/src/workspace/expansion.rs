//! Reads a set's scenarios, in parallel and without holding them all.

use std::path::PathBuf;

use rook_core::spec::scenario::{IdClaims, Row, ScenarioId, VarNames};
use rook_core::spec::suite::Item;
use rook_core::{Problem, Result};

use super::scenarios::in_row;
use super::suites::{StoredSuite, row_name};
use super::{Agent, ScenarioSet, StoredScenario};
use crate::sys::parallel::in_parallel;

/// So many scenarios are held at once.
const BATCH: usize = 1024;
const MOST_WARNINGS: usize = 100;

impl ScenarioSet {
    /// Gives each scenario to `map` on any thread, and each result to `fold` in order. Returns each warning once. Fails
    /// with every file that does not parse, every id that repeats, and the first mistake in each of a suite's items.
    pub fn each<T: Send>(
        &self,
        map: impl Fn(StoredScenario) -> T + Sync,
        mut fold: impl FnMut(T) -> Result<()>,
    ) -> Result<Vec<Problem>> {
        let agent = &self.agent;
        let mut reader = Reader { agent, map: &map, fold: &mut fold, ids: IdClaims::default(), warnings: Vec::new() };
        let mut problems = Vec::new();
        reader.warn(self.warnings.clone());
        for batch in self.files.chunks(BATCH) {
            problems.extend(reader.read_files(batch));
        }
        for stored in &self.suites {
            problems.extend(stored.suite.items.iter().filter_map(|item| reader.read_item(stored, item).err()));
        }
        Problem::all(problems)?;
        Ok(reader.warnings)
    }

    /// The scenarios that `keep` picks something from, in the order of their ids.
    pub fn scenarios<T: Send>(
        &self,
        keep: impl Fn(StoredScenario) -> Option<T> + Sync,
    ) -> Result<(Vec<T>, Vec<Problem>)> {
        let mut kept = Vec::new();
        let add = |found: Option<_>| {
            kept.extend(found);
            Ok(())
        };
        let warnings = self.each(|scenario| Some((scenario.id.clone(), keep(scenario)?)), add)?;
        kept.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok((kept.into_iter().map(|(_, item)| item).collect(), warnings))
    }
}

impl Agent {
    /// As [`ScenarioSet::scenarios`], of its own files.
    pub fn scenarios<T: Send>(
        &self,
        keep: impl Fn(StoredScenario) -> Option<T> + Sync,
    ) -> Result<(Vec<T>, Vec<Problem>)> {
        ScenarioSet::of(self)?.scenarios(keep)
    }
}

struct Reader<'a, T> {
    agent: &'a Agent,
    map: &'a (dyn Fn(StoredScenario) -> T + Sync),
    fold: &'a mut dyn FnMut(T) -> Result<()>,
    ids: IdClaims,
    warnings: Vec<Problem>,
}

impl<T: Send> Reader<'_, T> {
    fn read_files(&mut self, paths: &[PathBuf]) -> Vec<Problem> {
        let Self { agent, map, .. } = *self;
        let read = |path: &PathBuf| -> Result<_> {
            let stored = StoredScenario::parse(path.clone(), agent.shown(path), agent.read_yaml(path)?)?;
            Ok((stored.id.clone(), stored.shown.clone(), map(stored)))
        };
        let mut take = |(id, shown, mapped)| {
            self.ids.claim(&id, shown)?;
            (self.fold)(mapped)
        };
        let results = in_parallel(paths.iter().collect(), read);
        results.into_iter().filter_map(|result| result.and_then(&mut take).err()).collect()
    }

    fn read_item(&mut self, stored: &StoredSuite, item: &Item) -> Result<()> {
        self.ids.claim(&item.id, format!("{}:{}", stored.shown, item.line))?;
        let mut batch = Vec::from_iter(item.table().is_none().then(|| (item.id.clone(), Row::default())));
        let mut is_first = true;
        stored.each_row(self.agent, item, &mut |row| {
            if std::mem::take(&mut is_first) {
                let idle = VarNames::idle_columns(row.columns(), &stored.suite.source.text);
                self.warn(Vec::from_iter(idle.map(|warning| stored.suite.at_table(item, warning))));
            }
            let at_the_row =
                |problem| stored.suite.at_table(item, in_row(problem, row_name(item, row.number).as_deref()));
            batch.push((self.ids.claim_row(&item.id, &row).map_err(at_the_row)?, row));
            if batch.len() == BATCH { self.expand(stored, item, std::mem::take(&mut batch)) } else { Ok(()) }
        })?;
        self.expand(stored, item, batch)
    }

    fn expand(&mut self, stored: &StoredSuite, item: &Item, rows: Vec<(ScenarioId, Row)>) -> Result<()> {
        let map = self.map;
        let results = in_parallel(rows, |(id, row)| stored.expand(item, id, row).map(map));
        results.into_iter().try_for_each(|mapped| (self.fold)(mapped?))
    }

    fn warn(&mut self, warnings: Vec<Problem>) {
        for warning in warnings {
            let is_known = self.warnings.iter().any(|known| known.message == warning.message);
            if !is_known && self.warnings.len() < MOST_WARNINGS {
                self.warnings.push(warning);
            }
        }
    }
}
