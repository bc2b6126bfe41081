//! `--update-snapshots`: takes a run's conduct for what is accepted.

use std::path::Path;

use rook_core::observe::evidence::conduct_diff;
use rook_core::run::record::{RunState, ScenarioState};
use rook_core::secret::Masker;
use rook_core::template::{Scope, Vars};
use rook_core::{Result, json};
use serde_json::Value;

use super::run::RunStore;
use crate::workspace::accepted;

/// What became of one scenario's snapshots.
pub enum Update {
    /// With how each has changed.
    Written {
        file: String,
        changes: Vec<String>,
    },
    Refused {
        scenario_id: String,
        why: String,
    },
}

impl RunStore {
    /// Those that are as they were give no update. `run_state` has every scenario.
    pub fn accept_snapshots(&self, root: &Path, run_state: &RunState) -> Result<Vec<Update>> {
        let frozen = self.snapshots()?;
        let mut updates = Vec::new();
        for row in &run_state.rows {
            let id = row.entry.scenario_id.as_str();
            let (scenario, _) = frozen.scenario(&row.entry, &Masker::default(), &mut Scope::new(&|_| None))?;
            let Some(file) = scenario.file.snapshot_file(id) else { continue };
            let take = |attempt| {
                let evidence = self.attempt(run_state, row, attempt).evidence().map_err(|problem| problem.message)?;
                scenario.take_snapshots(&evidence)
            };
            match agreed(row, take) {
                Err(why) => updates.push(Update::Refused { scenario_id: id.into(), why }),
                Ok(taken) => {
                    let changes = changes(&accepted::read(root, &scenario.file, &scenario.id)?, &taken);
                    if !changes.is_empty() {
                        accepted::write(&root.join(&file), taken)?;
                        updates.push(Update::Written { file, changes });
                    }
                }
            }
        }
        Ok(updates)
    }
}

fn agreed(row: &ScenarioState, take: impl Fn(u32) -> Result<Vars, String>) -> Result<Vars, String> {
    if row.outcomes().count() < row.attempts.len() {
        return Err("it did not finish".into());
    }
    let first = take(1)?;
    for (attempt, _) in row.outcomes().skip(1) {
        if let Some(change) = changes(&first, &take(attempt)?).first() {
            return Err(format!("its attempts differ in their {change}"));
        }
    }
    Ok(first)
}

fn changes(old: &Vars, new: &Vars) -> Vec<String> {
    let change = |(key, value): (&String, &Value)| match old.get(key) {
        Some(before) if before == value => None,
        None if json::is_blank(value) => Some(format!("{key}: none")),
        before => Some(format!("{key}: {}", conduct_diff(before.unwrap_or(&Value::Null), value))),
    };
    let gone = old.keys().filter(|key| !new.contains_key(*key)).map(|key| format!("{key}: no longer checked"));
    new.iter().filter_map(change).chain(gone).collect()
}
