//! What the viewer shows across runs: their list, the flakiest scenarios, and one scenario's history.

use rook_core::Result;
use rook_core::run::record::RunState;
use rook_core::run::report::history::Flakiness;
use rook_core::run::report::{Standing, amount};
use rook_core::spec::scenario::ScenarioId;
use rook_io::store::run::RunStore;
use serde_json::{Value, json};

use super::library::{Library, key_of};
use super::query::Query;

/// How many of an agent's latest runs are searched for flaky scenarios, and for a scenario's history.
const FLAKY_RUNS: usize = 30;
const HISTORY_RUNS: usize = 200;
const FLAKY_SHOWN: usize = 15;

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
        "regraded": header.regraded_from.is_some(),
        "replayed": header.is_replayed(),
        "sentence": report.totals.sentence(),
        "totals": report.totals,
        "p50": report.metrics.latency_p50_ms,
        "p95": report.metrics.latency_p95_ms,
        "cost": report.metrics.cost,
        "cost_text": report.metrics.cost_in_brief(),
    })
}

/// A run in progress is left out, or the whole would be read again every second.
pub(super) fn flakiest(library: &Library, _: &Query) -> Result<Value> {
    let mut found = Vec::new();
    for agent in library.agents()? {
        let runs = agent.runs();
        let latest: Vec<_> =
            runs[runs.len().saturating_sub(FLAKY_RUNS)..].iter().filter(|run| !run.is_live()).collect();
        let scenarios = library.remembered(&format!("flakiest {}", agent.id), &Value::Null, &latest, || {
            let mut flakiness = Flakiness::default();
            for run_state in latest.iter().filter_map(|run| run.results().ok()) {
                flakiness.add(&run_state);
            }
            json!(flakiness.flakiest(FLAKY_SHOWN))
        });
        found.push(json!({"agent": agent.id, "scenarios": scenarios}));
    }
    Ok(json!({"runs_searched": FLAKY_RUNS, "agents": found}))
}

/// From the newest run.
pub(super) fn history(library: &Library, query: &Query) -> Result<Value> {
    let id = ScenarioId::try_from(query.get("scenario").to_owned())?;
    let mut results = Vec::new();
    for agent in library.agents()?.iter().filter(|agent| agent.id == query.get("agent")) {
        for run in agent.runs().iter().rev().take(HISTORY_RUNS) {
            let Ok(run_state) = run.state_with(id.as_str()) else { continue };
            let Some(row) = run_state.row(&id).filter(|_| !run_state.header.is_replayed()) else { continue };
            let standing = Standing::of(&run_state, row);
            let outcome = run_state.result(row).map(|(.., outcome)| outcome);
            let header = &run_state.header;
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
                "summary": outcome.map_or("", |outcome| &outcome.summary),
                "ms": outcome.filter(|outcome| outcome.error_kind.is_none()).map(|outcome| outcome.latency_us as f64 / 1000.0),
                "cost_text": outcome.and_then(|outcome| outcome.cost).map(amount),
            }));
        }
    }
    Ok(json!({"runs_searched": HISTORY_RUNS, "results": results}))
}
