//! What the viewer shows across runs: their list, the scenarios that are flaky or broken, and one scenario's history.

use crate::reports::html::{cost_of, latency_of};
use rook_core::Result;
use rook_core::run::record::{Outcome, RunState};
use rook_core::run::report::Standing;
use rook_core::run::report::history::{Change, History};
use rook_core::spec::scenario::ScenarioId;
use rook_io::store::run::RunStore;
use serde_json::{Value, json};

use super::library::{Library, key_of};
use super::query::Query;

/// How many of an agent's latest runs are searched for flaky scenarios, and for a scenario's history.
const FLAKY_RUNS: usize = 30;
const HISTORY_RUNS: usize = 200;
const MOST_LISTED: usize = 1000;

/// Every run, from each agent's oldest.
pub(super) fn runs(library: &Library, _: &Query) -> Result<Value> {
    let mut runs = Vec::new();
    for agent in library.agents()? {
        for run in agent.runs() {
            let key = key_of(&agent, &run);
            let mut figures = library.remembered(&key, &Value::Null, &[&run], || match run.brief_state() {
                Ok(run_state) => figures(&run, &run_state),
                Err(problem) => json!({"error": problem.sentence()}),
            });
            figures["key"] = key.into();
            figures["agent"] = agent.id.as_str().into();
            runs.push(figures);
        }
    }
    Ok(json!({"workspace": rook_io::sys::files::name(&library.workspace.root), "runs": runs}))
}

fn figures(run: &RunStore, run_state: &RunState) -> Value {
    let report = run.report(run_state);
    let header = &run_state.header;
    json!({
        "id": header.id,
        "name": header.name,
        "created": header.created,
        "profile": header.pins.profile_id,
        "live": run.is_live(),
        "incomplete": report.incomplete,
        "partial": run.is_partial(header),
        "suites": header.suites,
        "regraded": header.regraded_from.is_some(),
        "replayed": header.is_replayed(),
        "sentence": report.totals.sentence().replace("not run", if run.is_live() { "to go" } else { "not run" }),
        "totals": report.totals,
        "p50": report.metrics.latency_p50_ms,
        "p95": report.metrics.latency_p95_ms,
        "cost": report.metrics.cost,
        "cost_text": report.metrics.cost_in_brief(),
    })
}

/// A run in progress is left out, or the whole would be read again every second.
pub(super) fn unsteady(library: &Library, _: &Query) -> Result<Value> {
    let mut found = Vec::new();
    for agent in library.agents()? {
        let runs = agent.runs();
        let latest: Vec<_> =
            runs[runs.len().saturating_sub(FLAKY_RUNS)..].iter().filter(|run| !run.is_live()).collect();
        found.push(library.remembered(&format!("unsteady {}", agent.id), &Value::Null, &latest, || {
            let mut history = History::default();
            let mut named = Vec::new();
            for (run, run_state) in latest.iter().filter_map(|run| Some((run, run.results().ok()?))) {
                history.add(&run_state);
                named.push(json!({"key": key_of(&agent, run), "label": run_state.header.label(), "created": run_state.header.created}));
            }
            let listed = |changes: Vec<Change>| {
                let first = changes.iter().take(MOST_LISTED).map(|change| json!({"change": change, "since": named[change.since]}));
                json!({"count": changes.len(), "first": first.collect::<Value>()})
            };
            json!({"agent": agent.id, "flaky": listed(history.flaky()), "broken": listed(history.broken())})
        }));
    }
    Ok(json!({"runs_searched": FLAKY_RUNS, "agents": found}))
}

/// From the newest run. A run that was replayed or only graded again did not ask the agent and its model.
pub(super) fn history(library: &Library, query: &Query) -> Result<Value> {
    let id = ScenarioId::try_from(query.get("scenario").to_owned())?;
    let mut results = Vec::new();
    for agent in library.agents()?.iter().filter(|agent| agent.id == query.get("agent")) {
        for run in agent.runs().iter().rev().take(HISTORY_RUNS) {
            let Ok(run_state) = run.state_with(id.as_str()) else { continue };
            let header = &run_state.header;
            let Some(row) = run_state.row(&id).filter(|_| !header.is_replayed() && header.regraded_from.is_none())
            else {
                continue;
            };
            let standing = Standing::of(&run_state, row);
            let outcome = run_state.result(row).map(|(.., outcome)| outcome);
            results.push(json!({
                "key": key_of(agent, run),
                "id": header.id,
                "name": header.name,
                "created": header.created,
                "profile": header.pins.profile_id,
                "title": row.entry.title,
                "definition": row.entry.definition,
                "badge": {"tone": standing, "text": standing.name()},
                "score": format!("{} of {}", row.score().0, row.attempts.len()),
                "summary": outcome.map_or("", Outcome::sentence),
                "latency": latency_of(row),
                "cost": cost_of(row),
            }));
        }
    }
    Ok(json!({"runs_searched": HISTORY_RUNS, "results": results}))
}
