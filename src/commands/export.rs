//! `rook export`.

use rook_core::run::record::{RunState, ScenarioState};
use rook_core::{Problem, Result, text};
use serde_json::json;

use crate::app::App;
use crate::flags;
use crate::ui::CommandOutput;

/// Write the folders of a run's scenarios from its packed record
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rook export latest --only SC-003")]
pub(crate) struct Args {
    /// An id, a name, `latest` or a run's folder
    run: String,
    /// Only the scenarios with these ids; that of a suite's item stands for all of its rows
    #[arg(long, value_name = "IDS", num_args = 1..)]
    only: Vec<String>,
}

impl Args {
    pub(crate) fn execute(self, app: &App) -> Result<CommandOutput> {
        let run = app.run(&self.run).map_err(|problem| match self.run.as_str() {
            "logs" => problem.remedy("`export logs` belongs to TestMu's Rook; docs/from-testmu.md says what differs."),
            _ => problem,
        })?;
        if run.is_live() {
            return Err(Problem::new(format!("{} is still running", self.run))
                .remedy("Wait for it to end; `rook show` reads a scenario meanwhile."));
        }
        let run_state = run.state()?;
        let rows = if self.only.is_empty() { run_state.rows.iter().collect() } else { self.selected(&run_state)? };
        let exported = run.export(&run_state, &rows)?;
        if let Some(lacking @ 1..) = rows.len().checked_sub(exported) {
            app.ui.warn(&format!("{} had no record to write", text::count(lacking, "scenario")));
        }
        let dir = run.dir.to_string_lossy();
        app.ui.say(&format!("Wrote {} below {dir}", text::count(exported, "folder")));
        Ok(app.ui.output(&json!({"run_id": run_state.header.id, "dir": dir, "exported": exported})))
    }

    fn selected<'a>(&self, run_state: &'a RunState) -> Result<Vec<&'a ScenarioState>> {
        let exactly = |id: &str| run_state.row(&id.to_owned().try_into().ok()?);
        let mut rows = Vec::new();
        for written in self.only.iter().flat_map(|ids| ids.split(',')) {
            // An id can itself hold a space.
            let ids =
                if exactly(written).is_some() { vec![written.to_owned()] } else { flags::list(&[written.into()]) };
            for id in ids {
                rows.extend(exactly(&id).map_or_else(|| rows_of_item(run_state, &id), |row| Ok(vec![row]))?);
            }
        }
        rows.sort_by_key(|row| &row.entry.scenario_id);
        rows.dedup_by_key(|row| &row.entry.scenario_id);
        if rows.is_empty() { Err(Problem::new("--only names no scenario").at("--only")) } else { Ok(rows) }
    }
}

fn rows_of_item<'a>(run_state: &'a RunState, item: &str) -> Result<Vec<&'a ScenarioState>> {
    let id_of = |row: &'a ScenarioState| row.entry.scenario_id.as_str();
    let start = format!("{item}-");
    let rows: Vec<_> = run_state.rows.iter().filter(|row| id_of(row).starts_with(&start)).collect();
    if rows.is_empty() {
        let remedy =
            text::nearest(item, run_state.rows.iter().map(id_of)).map(|(id, _)| format!("The nearest is {id}."));
        let problem = Problem::new(format!("the run {} has no scenario {item}", run_state.header.id));
        return Err(Problem { remedy, ..problem }.at("--only"));
    }
    Ok(rows)
}
