//! What a run's two charts are drawn from. Its size does not follow the run's.

use rook_core::run::record::{Outcome, RunState, ScenarioState, Span};
use serde_json::{Value, json};

const BARS: usize = 40;
/// More than this would be thinner than a pixel.
const MOST_DRAWN: usize = 10_000;

pub(super) fn duration(ms: f64) -> String {
    match ms {
        1000.0.. => format!("{:.1} s", ms / 1000.0),
        10.0.. => format!("{ms:.0} ms"),
        _ => format!("{ms:.1} ms"),
    }
}

/// The least number above `most` whose quarters are round.
pub(super) fn axis_top(most: f64) -> f64 {
    let unit = 10_f64.powf(most.log10().floor());
    let round = [1.2, 2.0, 4.0, 6.0, 8.0].into_iter().find(|round| round * unit > most);
    unit * round.unwrap_or(12.0)
}

pub(super) fn of(run_state: &RunState) -> Value {
    let outcomes = || run_state.rows.iter().flat_map(ScenarioState::outcomes).map(|(_, outcome)| outcome);
    let latencies =
        || outcomes().filter(|outcome| outcome.error_kind.is_none()).map(|outcome| outcome.latency_us as f64 / 1000.0);
    let top = axis_top(latencies().fold(1.0, f64::max));
    let mut counts = vec![0_usize; BARS];
    for ms in latencies() {
        counts[((ms / top * BARS as f64) as usize).min(BARS - 1)] += 1;
    }
    let mut phases = Vec::new();
    for Span(phase, from, to) in outcomes().flat_map(|outcome| &outcome.spans) {
        let took = u64::from(to.saturating_sub(*from));
        match phases.iter_mut().find(|(known, _)| known == phase) {
            Some((_, total)) => *total += took,
            None => phases.push((*phase, took)),
        }
    }
    let stride = outcomes().count().div_ceil(MOST_DRAWN).max(1);
    let drawn = |outcome: &Outcome| json!([outcome.slot, outcome.spans]);
    let attempts: Value = outcomes().step_by(stride).map(drawn).collect();
    let slots = outcomes().map(|outcome| outcome.slot + 1).max().unwrap_or(1);
    json!({"top": top, "counts": counts, "phases": phases, "slots": slots, "stride": stride, "attempts": attempts})
}
