//! The page of `rook bench --html`: throughput and latency against concurrency. It has no script.

use rook_core::report::Percentiles;
use rook_core::report::bench::{Isolation, Level};
use rook_core::report::sweep::Sweep;
use rook_core::text::escape_markup;

/// A line's name, its class in the style sheet, and its value at each level.
type Series = (&'static str, &'static str, fn(&Level) -> Option<f64>);

pub(crate) fn bench_page(profile: &str, sweep: &Sweep, isolation: Option<&Isolation>) -> String {
    fn latency(level: &Level, pick: fn(Percentiles) -> f64) -> Option<f64> {
        level.latency_ms.map(pick)
    }
    let levels = &sweep.levels;
    let knee = sweep.knee().map(|level| level.concurrency);
    let throughput = chart(levels, knee, &[("answered a second", "agent", |level| Some(level.throughput_per_s))]);
    let latencies: [Series; 3] = [
        ("p50", "agent", |level| latency(level, |all| all.p50)),
        ("p95", "polling", |level| latency(level, |all| all.p95)),
        ("p99", "back_off", |level| latency(level, |all| all.p99)),
    ];
    let row = |tag: &str, cells: &[String]| {
        format!(
            "<tr>{}</tr>\n",
            cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape_markup(cell))).collect::<String>()
        )
    };
    let table: String = [row("th", &Level::COLUMNS.map(String::from))]
        .into_iter()
        .chain(levels.iter().map(|level| row("td", &level.cells())))
        .collect();
    let headline = sweep.conclusion().unwrap_or("The agent under load".into());
    let notes: String = [sweep.slowdown_at_knee(), isolation.map(Isolation::sentence)]
        .into_iter()
        .flatten()
        .chain(sweep.cautions().iter().map(|caution| format!("Warning: {caution}.")))
        .map(|note| format!("<p>{}</p>\n", escape_markup(&note)))
        .collect();
    format!(
        "{}<main>\n<p class=\"about\">rook bench · profile {}</p>\n<h1>{headline}</h1>\n{notes}<div class=\"pair\">\n\
         <section><h2>Throughput</h2>{throughput}</section>\n<section><h2>Latency, ms</h2>{}</section>\n</div>\n\
         <section><table>\n{table}</table></section>\n</main>\n</html>\n",
        super::head("rook bench"),
        escape_markup(profile),
        chart(levels, knee, &latencies),
    )
}

/// Levels stand at even steps, since they are usually chosen by doubling.
fn chart(levels: &[Level], knee: Option<usize>, series: &[Series]) -> String {
    let most = series.iter().flat_map(|(.., value)| levels.iter().filter_map(value)).fold(1.0, f64::max);
    // Each of these has round quarters.
    let unit = 10_f64.powf(most.log10().floor());
    let top = unit * [1.2, 2.0, 4.0, 6.0, 8.0].into_iter().find(|round| round * unit > most).unwrap_or(12.0);
    let x = |n: usize| 60.0 + 440.0 * (n as f64 + 0.5) / levels.len() as f64;
    let y = |value: f64| 210.0 - 200.0 * value / top;
    let grid = (0..=4).map(|step| top * f64::from(step) / 4.0).map(|value| {
        format!("<path class=\"grid\" d=\"M60 {0:.1}H500\"/><text x=\"52\" y=\"{0:.1}\" dy=\"4\" text-anchor=\"end\">{1}</text>", y(value), (value * 10.0).round() / 10.0)
    });
    let ticks = levels.iter().enumerate().map(|(n, level)| {
        let mark = if Some(level.concurrency) == knee {
            format!("<path class=\"grid knee\" d=\"M{:.1} 10V210\"/>", x(n))
        } else {
            String::new()
        };
        format!("{mark}<text x=\"{:.1}\" y=\"228\" text-anchor=\"middle\">{}</text>", x(n), level.concurrency)
    });
    let lines = series.iter().map(|(_, class, value)| {
        let points = || levels.iter().enumerate().filter_map(|(n, level)| Some((x(n), y(value(level)?))));
        let (path, dots): (String, String) = points()
            .map(|(x, y)| (format!("{x:.1},{y:.1} "), format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3.5\"/>")))
            .unzip();
        format!("<g class=\"{class}\"><polyline points=\"{path}\"/>{dots}</g>")
    });
    let legend: String =
        series.iter().map(|(name, class, _)| format!("<span class=\"key {class}\">{name}</span>")).collect();
    let drawing: String = grid.chain(ticks).chain(lines).collect();
    format!(
        "<svg viewBox=\"0 0 510 250\" role=\"img\" aria-label=\"The figures of the table below\">{drawing}<text x=\"280\" y=\"246\" text-anchor=\"middle\">concurrency</text></svg><p>{legend}</p>"
    )
}
