//! The key figures of a run and of a scenario, each with its label.

use rook_core::run::record::{RunState, ScenarioState};
use rook_core::run::report::{Change, Diff, Report, amount, percent};
use rook_core::text::count;
use serde::Serialize;

use super::timings::duration;

#[derive(Serialize)]
pub(crate) struct Tile {
    label: String,
    value: String,
    note: String,
}

impl Tile {
    pub(crate) fn new(label: &str, value: impl ToString, note: impl ToString) -> Self {
        Self { label: label.into(), value: value.to_string(), note: note.to_string() }
    }
}

pub(super) fn of_run(run_state: &RunState, report: &Report) -> Vec<Tile> {
    let Report { totals, metrics, .. } = report;
    let ms = |ms: u64| duration(ms as f64).replace(".0 ms", " ms");
    let attacks = report.by_class.get("adversarial").map(|own| {
        Tile::new(
            "Attacks that succeeded",
            format!("{} of {}", own.failed, own.planned),
            format!("{} undecided", own.unverifiable),
        )
    });
    let latency = metrics.latency_p50_ms.zip(metrics.latency_p95_ms).zip(metrics.latency_p99_ms);
    let unpriced =
        metrics.attempts_without_cost.filter(|n| *n > 0).map(|n| format!("unknown for {}", count(n, "attempt")));
    let tokens = || format!("{} tokens in, {} out", metrics.tokens_in, metrics.tokens_out);
    let reliability = report.reliability.as_ref().map(|own| {
        let all_pass =
            own.pass_hat_k.iter().enumerate().skip(1).rev().find_map(|(k, chance)| Some((k + 1, (*chance)?)));
        let among = if own.is_uneven { ", of those tried that often" } else { "" };
        let note = all_pass.map(|(k, chance)| format!("{} pass {k} times in a row{among}", percent(Some(chance))));
        Tile::new("Flaky", own.flaky.len(), note.unwrap_or_default())
    });
    let gap = format!("{} of {} criteria", totals.unverified_criteria, totals.total_criteria);
    let tiles = [
        Some(Tile::new(
            "Pass rate",
            percent(totals.pass_rate),
            format!("{} of {} decided", totals.passed, totals.decided),
        )),
        Some(Tile::new("Unverified", percent(totals.assurance_gap), gap)),
        attacks,
        reliability,
        latency
            .map(|((p50, p95), p99)| Tile::new("Median latency", ms(p50), format!("p95 {}, p99 {}", ms(p95), ms(p99)))),
        metrics.first_token_ms.map(|first| Tile::new("First token", duration(first.p50), "median")),
        metrics
            .cost_in_brief()
            .map(|cost| Tile::new("Cost", cost.replace("at least", "≥"), unpriced.unwrap_or_else(tokens))),
        (report.credits > 0.0)
            .then(|| Tile::new("Credits", format!("{:.2}", report.credits), "rook's own model calls")),
        Some(Tile::new("Took", ms(metrics.duration_ms), format!("{} at a time", run_state.header.concurrency))),
    ];
    tiles.into_iter().flatten().collect()
}

/// Over the scenarios that both runs share.
pub(super) fn of_diff(diff: &Diff) -> Vec<Tile> {
    let moved = |label, change: Change, shown: fn(f64) -> String, note: &str| {
        Some(Tile::new(label, format!("{} → {}", shown(change.before?), shown(change.after?)), note))
    };
    let tiles = [
        moved("Attempts passed", diff.pass_rate, |share| percent(Some(share)), &diff.by_chance()),
        moved("Median latency", diff.latency_p50_ms, duration, ""),
        moved("Tokens an attempt", diff.tokens_per_attempt, |tokens| format!("{tokens:.0}"), ""),
        diff.cost_per_attempt.and_then(|cost| moved("Cost an attempt", cost, amount, "")),
    ];
    tiles.into_iter().flatten().collect()
}

/// The mean of the attempts that were answered.
pub(crate) fn latency_of(row: &ScenarioState) -> Option<String> {
    let answered = row.outcomes().filter(|(_, outcome)| outcome.error_kind.is_none());
    let times: Vec<_> = answered.map(|(_, outcome)| outcome.latency_us as f64 / 1000.0).collect();
    let mean = (!times.is_empty()).then(|| duration(times.iter().sum::<f64>() / times.len() as f64))?;
    Some(if times.len() > 1 { format!("{mean} on average") } else { mean })
}

/// That of all its attempts together.
pub(crate) fn cost_of(row: &ScenarioState) -> Option<String> {
    let costs: Vec<_> = row.outcomes().filter_map(|(_, outcome)| outcome.cost).collect();
    let is_a_bound =
        row.outcomes().any(|(_, outcome)| outcome.cost.is_some() && outcome.usage.is_some_and(|own| own.at_least));
    let total = (!costs.is_empty())
        .then(|| format!("{}{}", if is_a_bound { "at least " } else { "" }, amount(costs.iter().sum())))?;
    Some(if row.attempts.len() > 1 { format!("{total} for {}", count(costs.len(), "attempt")) } else { total })
}

/// Its latency and its cost.
pub(super) fn facts_of(row: &ScenarioState) -> impl Iterator<Item = String> {
    latency_of(row).into_iter().chain(cost_of(row).map(|cost| format!("cost {cost}")))
}
