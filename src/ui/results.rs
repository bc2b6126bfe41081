//! Verdicts, reports and comparisons, as the terminal shows them.

use anstyle::Style;
use rook_core::grade::verdict::{CriterionResult, Status, Unverifiable, Verdict};
use rook_core::run::report::described_changes;
use rook_core::run::report::{ComparedRun, Comparison, Diff, Report, percent_range};
use rook_core::text::without_code_marks;
use rook_core::text::{clip, count, one_line};

use super::{BAD, BOLD, Console, DIM, GOOD, UNSURE};

const CLUSTERS_SHOWN: usize = 10;
const DIFFERENCES_SHOWN: usize = 40;

pub(crate) fn style_of(status: Status) -> Style {
    match status {
        Status::Pass => GOOD,
        Status::Fail => BAD,
        Status::UnableToVerify => UNSURE,
    }
}

/// One line for the attempt, then what kept it from passing.
pub(crate) fn attempt(ui: &Console, label: &str, verdict: &Verdict) {
    let doubt = if verdict.is_low_confidence_pass() { "  (low confidence)" } else { "" };
    ui.tagged(style_of(verdict.status), &verdict.status.to_string(), &format!("  {label}{doubt}"));
    let deciding = |criterion: &&CriterionResult| criterion.required && criterion.status == verdict.status;
    let explained = verdict.forbidden_hits.is_empty()
        && verdict.attack_evidence.is_empty()
        && verdict.unverifiable_reason != Some(Unverifiable::AgentNeverRan);
    match verdict.status {
        Status::Pass => {}
        _ if explained => verdict.criteria.iter().filter(deciding).take(3).for_each(|unmet| criterion(ui, unmet, 300)),
        _ => ui.say(&format!("      {}", clip(&one_line(&without_code_marks(&verdict.summary)), 400))),
    }
}

pub(crate) fn criterion(ui: &Console, criterion: &CriterionResult, room: usize) {
    let parts = [("expected", &criterion.expected), ("achieved", &criterion.achieved), ("quote", &criterion.evidence)];
    for (n, (name, value)) in parts.into_iter().enumerate().filter(|(_, (_, value))| !value.is_empty()) {
        let id = if n == 0 { criterion.criterion_id.as_str() } else { "" };
        let value = if name == "quote" { value.clone() } else { without_code_marks(value) };
        ui.tagged(DIM, &format!("  {id:>9} {name:8}  "), &clip(&one_line(&value), room));
    }
    for vote in &criterion.votes {
        ui.tagged(DIM, &format!("  {:>9} {:8}  ", "", "vote"), &clip(&one_line(&vote.to_string()), room));
    }
    if criterion.is_low_confidence_pass() {
        ui.tagged(UNSURE, &format!("  {:>9} {:8}  ", "", "note"), "the judge passed this with low confidence");
    }
}

pub(crate) fn summary(ui: &Console, report: &Report) {
    let totals = &report.totals;
    let metrics = &report.metrics;
    if !report.clusters.is_empty() {
        ui.styled(BOLD, "\nWhat did not pass");
    }
    for cluster in report.clusters.iter().take(CLUSTERS_SHOWN) {
        let ids = some_of(cluster.scenarios.iter().map(|member| member.scenario_id.as_str()));
        let feature = cluster.feature_id.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
        let style = if cluster.kind == "unverifiable" { UNSURE } else { BAD };
        ui.tagged(
            style,
            &format!("  {:12}", cluster.kind),
            &format!("  {feature}{} ({ids})", without_code_marks(&cluster.why)),
        );
        if let Some(found) = &cluster.root_cause {
            ui.tagged(
                DIM,
                &format!("  {:>12}  ", "cause"),
                &format!(
                    "{} (at fault: the {}; confidence: {})",
                    one_line(&found.cause),
                    found.fault,
                    one_line(&found.confidence).to_lowercase()
                ),
            );
            for quote in &found.quotes {
                ui.tagged(DIM, &format!("  {:>12}  ", "quote"), &clip(&one_line(quote), 200));
            }
            ui.tagged(DIM, &format!("  {:>12}  ", "remedy"), &one_line(&found.remedy));
        }
    }
    if let Some(more @ 1..) = report.clusters.len().checked_sub(CLUSTERS_SHOWN) {
        ui.say(&format!("  and {} in report.yaml", count(more, "more cause")));
    }
    let style = if totals.failed > 0 {
        BAD
    } else if totals.passed == totals.planned + totals.unrunnable && !report.halted {
        GOOD
    } else {
        UNSURE
    };
    ui.styled(style, &format!("\n{}", report.headline));
    if let Some(reason) = &report.reason {
        ui.tagged(UNSURE, "  halted: ", &one_line(reason));
    }
    for warning in &report.warnings {
        ui.tagged(UNSURE, "  warning: ", warning);
    }
    for line in figures(report).iter() {
        ui.say(&format!("  {line}"));
    }
    for ids in flaky(report).iter() {
        ui.tagged(UNSURE, "  flaky: ", ids);
    }
    ui.styled(DIM, &format!("  run {} took {:.1} s", report.run_id, metrics.duration_ms as f64 / 1000.0));
}

pub(crate) fn flaky(report: &Report) -> Option<String> {
    let ids = &report.reliability.as_ref()?.flaky;
    (!ids.is_empty()).then(|| some_of(ids.iter().map(String::as_str)))
}

/// The lines under the headline, for the terminal and for Markdown.
pub(crate) fn figures(report: &Report) -> Vec<String> {
    let metrics = &report.metrics;
    let mut lines = vec![report.totals.rate_with_gap()];
    if let (Some(p50), Some(p95), Some(p99)) = (metrics.latency_p50_ms, metrics.latency_p95_ms, metrics.latency_p99_ms)
    {
        let first =
            metrics.first_token_ms.map(|first| format!("; first token p50 {:.0} ms", first.p50)).unwrap_or_default();
        lines.push(format!("latency p50 {p50} ms, p95 {p95} ms, p99 {p99} ms{first}"));
    }
    if let Some(cost) = metrics.cost_in_words() {
        let bound = metrics.tokens_bound();
        lines.push(format!("cost {cost}, for {bound}{} tokens in and {} out", metrics.tokens_in, metrics.tokens_out));
    }
    if let Some(reliability) = &report.reliability {
        let known =
            (1..).zip(&reliability.pass_hat_k).filter_map(|(k, chance)| Some(format!("pass^{k} {:.3}", (*chance)?)));
        let interval =
            reliability.pass_rate_interval.map(|ends| format!("95% interval for one attempt {}", percent_range(ends)));
        let parts: Vec<_> =
            known.take(8).chain(interval).chain([format!("{} flaky", reliability.flaky.len())]).collect();
        lines.push(parts.join(", "));
        lines.extend(reliability.is_uneven.then(|| "each pass^k is over the scenarios with k decided attempts".into()));
    }
    if report.credits > 0.0 {
        lines.push(format!("{:.2} credits spent on rook's own model calls", report.credits));
    }
    lines
}

pub(crate) fn side_by_side(ui: &Console, comparison: &Comparison) {
    ui.table(Comparison::COLUMNS, comparison.runs.iter().map(ComparedRun::cells));
    ui.styled(BOLD, &format!("\n{}", comparison.headline()));
    for caution in comparison.cautions() {
        ui.styled(UNSURE, &caution);
    }
    let shown = &comparison.differing[..comparison.differing.len().min(DIFFERENCES_SHOWN)];
    let width = shown.iter().map(|scenario| scenario.scenario_id.len()).max().unwrap_or(0);
    for scenario in shown {
        let results = comparison.runs.iter().enumerate();
        let results: Vec<_> =
            results.map(|(n, run)| format!("{}: {}", one_line(&run.label), scenario.result_in_words(n))).collect();
        let note = if scenario.redefined { " (redefined)" } else { "" };
        ui.say(&format!("  {:width$}  {}{note}", scenario.scenario_id, results.join(", ")));
    }
    if let more @ 1.. = comparison.differing.len() - shown.len() {
        ui.say(&format!("  and {more} more, which --html and --json list"));
    }
}

pub(crate) fn comparison(ui: &Console, diff: &Diff) {
    ui.styled(BOLD, &format!("Against {}", one_line(&diff.baseline_name)));
    for (name, ids) in diff.lists().into_iter().filter(|(_, ids)| !ids.is_empty()) {
        let style = match name {
            "newly failing" => BAD,
            "fixed" => GOOD,
            _ => UNSURE,
        };
        ui.tagged(style, &format!("  {} {name}: ", ids.len()), &some_of(ids.iter().map(String::as_str)));
    }
    described_changes(&diff.changes).for_each(|change| ui.say(&format!("    {change}")));
    for sentence in diff.sentences().iter() {
        ui.say(&format!("  {sentence}"));
    }
}

/// The first few ids, and how many more there are.
pub(crate) fn some_of<'a>(mut ids: impl Iterator<Item = &'a str>) -> String {
    let first = ids.by_ref().take(8).collect::<Vec<_>>().join(", ");
    match ids.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
