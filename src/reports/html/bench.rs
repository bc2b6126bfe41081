//! The page of `rook bench --html`: throughput and latency against concurrency. It has no script.

use std::io::{self, Write};

use rook_core::run::report::bench::{Isolation, Level};
use rook_core::run::report::sweep::Sweep;
use rook_core::secret::Masker;
use rook_core::spec::profile::Profile;
use serde_json::{Value, json};

use super::templates::Templates;
use super::tiles::Tile;
use super::timings::{axis_top, duration};

/// A line's name, its class in the style sheet, and its value at each level.
type Series = (&'static str, &'static str, fn(&Level) -> Option<f64>);

const THROUGHPUT: [Series; 1] = [("answered a second", "agent", |level| Some(level.throughput_per_s))];
const TROUBLE: [Series; 2] = [
    ("errors", "fail", |level| Some(100.0 * level.error_rate?)),
    ("failed their checks", "unverified", |level| Some(100.0 * (1.0 - level.pass_rate?))),
];
const LATENCY: [Series; 3] = [
    ("p50", "agent", |level| Some(level.latency_ms?.p50)),
    ("p95", "polling", |level| Some(level.latency_ms?.p95)),
    ("p99", "back_off", |level| Some(level.latency_ms?.p99)),
];

/// What the page is made from.
pub(crate) struct BenchPage<'a> {
    pub profile: &'a Profile,
    pub started: &'a str,
    pub sweep: &'a Sweep,
    pub isolation: Option<&'a Isolation>,
}

impl BenchPage<'_> {
    /// A leak comes before everything else, and no concurrency is advised beside one.
    pub(crate) fn write(&self, masker: &Masker, file: &mut dyn Write) -> io::Result<()> {
        let Self { sweep, isolation, .. } = *self;
        let levels = &sweep.levels;
        let leaking = isolation.filter(|isolation| isolation.leaked > 0);
        let knee = sweep.knee().map(|level| level.concurrency).filter(|_| leaking.is_none() && levels.len() > 1);
        let tick = |(n, level): (usize, &Level)| json!({"x": x_of(n, levels), "concurrency": level.concurrency, "is_knee": Some(level.concurrency) == knee, "has_fault": sweep.fault(level).is_some()});
        let notes = [sweep.slowdown_at_knee(), isolation.map(Isolation::sentence)]
            .into_iter()
            .flatten()
            .filter(|_| leaking.is_none());
        let headline = leaking.map(Isolation::sentence).or_else(|| sweep.conclusion());
        let values = json!({
            "title": "rook bench",
            "about": self.about(),
            "headline": headline.unwrap_or("The agent under load".into()),
            "leaks": leaking.map_or(&[][..], |isolation| &isolation.leaks),
            "gate": sweep.gate_result().map(|gate| json!({"passed": gate.passed, "sentence": gate.sentence()})),
            "tiles": self.tiles(knee),
            "notes": notes.collect::<Value>(),
            "faults": sweep.passed_over(),
            "width": to_tenths(440.0 / levels.len().max(1) as f64),
            "cautions": sweep.cautions(),
            "ticks": levels.iter().enumerate().map(tick).collect::<Value>(),
            "charts": [chart("Throughput", "answers a second", levels, &THROUGHPUT), chart("Latency", "milliseconds", levels, &LATENCY), chart("Errors and failures", "% of conversations", levels, &TROUBLE)],
            "columns": Level::COLUMNS,
            "rows": levels.iter().map(Level::cells).collect::<Vec<_>>(),
            "faulty_rows": levels.iter().map(|level| sweep.fault(level).is_some()).collect::<Value>(),
        });
        Templates::new()?.render("bench", serde_json::from_str::<Value>(&masker.json(&values))?, file)
    }

    fn tiles(&self, knee: Option<usize>) -> Vec<Tile> {
        let levels = &self.sweep.levels;
        let Some(at_knee) = levels.iter().find(|level| Some(level.concurrency) == knee && levels.len() > 1) else {
            return Vec::new();
        };
        let sound = levels.iter().filter(|level| self.sweep.fault(level).is_none()).count();
        let latency = at_knee.latency_ms.map(|own| {
            Tile::new("Median latency", duration(own.p50), format!("at the knee; p95 {}", duration(own.p95)))
        });
        let tiles = [
            Some(Tile::new("Knee", at_knee.concurrency, "conversations at once")),
            Some(Tile::new("Throughput", format!("{:.1}", at_knee.throughput_per_s), "answers a second at the knee")),
            latency,
            Some(Tile::new("Levels that hold up", format!("{sound} of {}", levels.len()), "")),
        ];
        tiles.into_iter().flatten().collect()
    }

    fn about(&self) -> String {
        let Self { profile, started, sweep, .. } = self;
        let mut target = profile.invoked.clone();
        for name in &profile.public_env {
            if let Some(Some(value)) = profile.variables.get(name) {
                target = target.replace(&format!("${{{name}}}"), value);
            }
        }
        let pace = sweep.rate.map_or("as fast as it answers".into(), |rate| format!("--rate {rate} a second"));
        format!("rook bench · profile {} · {target} · {started} · {} s a level · {pace}", profile.id, sweep.duration_s)
    }
}

fn chart(title: &str, unit: &str, levels: &[Level], series: &[Series]) -> Value {
    let values = series.iter().flat_map(|(.., value)| levels.iter().filter_map(value));
    let top = axis_top(values.fold(1.0, f64::max)).min(if unit.starts_with('%') { 100.0 } else { f64::MAX });
    let y_of = |value: f64| to_tenths(210.0 - 200.0 * value / top);
    let rule = |quarter: u8| {
        let value = top * f64::from(quarter) / 4.0;
        json!({"y": y_of(value), "label": to_tenths(value).to_string()})
    };
    let line = |(name, class, value): &Series| {
        let point = |(n, level)| Some([x_of(n, levels), y_of(value(level)?)]);
        let points: Vec<_> = levels.iter().enumerate().filter_map(point).collect();
        json!({"name": name, "class": class, "points": points})
    };
    json!({"title": title, "unit": unit, "grid": (0..=4).map(rule).collect::<Value>(), "lines": series.iter().map(line).collect::<Value>()})
}

/// Levels stand at even steps, since they are usually chosen by doubling.
fn x_of(n: usize, levels: &[Level]) -> f64 {
    to_tenths(60.0 + 440.0 * (n as f64 + 0.5) / levels.len() as f64)
}

fn to_tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
