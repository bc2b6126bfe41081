//! Reads a run that TestMu's Rook wrote, which has verdict files and no journal.

use rook_core::run::record::{AttemptState, FORMAT, Folders, Outcome, Pins, PlanEntry, RunHeader, RunState, Skipped};
use rook_core::spec::scenario::{ScenarioFile, ScenarioId};
use rook_core::{Result, json, known_version};
use serde_json::Value;

use super::store::RunStore;
use crate::sys::files;

pub(super) fn manifest(run: &RunStore) -> Result<(RunHeader, Vec<Skipped>)> {
    let written: Value = files::parse_yaml(&run.dir.join("run.yaml"))?;
    known_version("run.yaml", written["version"].as_u64().unwrap_or(1), FORMAT)?;
    let text = |value: &Value| if value.is_null() { String::new() } else { json::as_text(value) };
    let item =
        |item: &Value| Skipped { scenario_id: text(item.get("scenario_id").unwrap_or(item)), why: text(&item["why"]) };
    let listed = |key: &str| written[key].as_array().into_iter().flatten().map(item).collect();
    let header = RunHeader {
        version: FORMAT,
        id: text(&written["id"]),
        name: text(&written["name"]),
        agent_id: text(&written["agent_id"]),
        created: text(&written["created"]),
        test_mode: written["test_mode"] == true,
        concurrency: written["concurrency"].as_u64().unwrap_or(1) as usize,
        pins: Pins { profile_id: text(&written["pins"]["profile_id"]), ..Pins::default() },
        unrunnable: listed("unrunnable"),
        ..RunHeader::default()
    };
    Ok((header, listed("included")))
}

pub(super) fn run_state(run: &RunStore) -> Result<RunState> {
    let (header, included) = manifest(run)?;
    let entry = |included: Skipped| {
        let id = ScenarioId::try_from(included.scenario_id)?;
        let file: ScenarioFile =
            files::parse_yaml(&run.dir.join(format!("scenarios/{id}/snapshot.yaml"))).unwrap_or_default();
        // Of several attempts, that tool keeps only the last.
        Ok(PlanEntry { attempts: 1, ..PlanEntry::of(id, &file) })
    };
    let unrunnable = |item: &Skipped| header.unrunnable.iter().any(|other| other.scenario_id == item.scenario_id);
    let entries = included.into_iter().filter(|item| !unrunnable(item)).map(entry).collect::<Result<_>>()?;
    let mut run_state = RunState::new(header, entries);
    for row in &mut run_state.rows {
        let stored = run.place(Folders::All, &row.entry, 1);
        if stored.has_verdict() {
            row.attempts[0] = AttemptState::Graded(Box::new(Outcome::of(&stored.verdict()?, None)));
        } else if stored.has_evidence() {
            row.attempts[0] = AttemptState::Saved { slot: 0, spans: Vec::new() };
        }
    }
    let report = run.foreign_report()?.unwrap_or_default();
    let generated = report["generated"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
    run_state.last_at = generated.map_or(0, |time| time.as_millisecond().unsigned_abs());
    run_state.duration_ms = report["metrics"]["duration_ms"].as_u64().unwrap_or(0);
    run_state.ended = !report.is_null();
    Ok(run_state)
}
