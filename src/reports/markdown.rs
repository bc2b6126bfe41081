//! Markdown, kept under the size of a pull-request comment.

use rook_core::run::report::described_changes;
use std::io::{self, Write};

use rook_core::run::report::{Comparison, GateResult};
use rook_core::text::{clip, count, one_line, printable};

use super::{ComparisonInput, ReportInput};
use crate::ui::results::{figures, flaky, some_of};

/// GitHub takes 65,536 characters in a comment; the rest is for the parts above the table.
const TABLE_BYTES: usize = 40_000;
const MOST_ROWS: usize = 40;

pub(super) fn write(
    ReportInput { run_state, report, diff, gate, .. }: &ReportInput,
    file: &mut dyn Write,
) -> io::Result<()> {
    writeln!(file, "## rook: {}\n", report.headline)?;
    if let Some(gate) = gate {
        writeln!(
            file,
            "**Gate {}**{}\n",
            if gate.passed { "passed." } else { "failed:" },
            gate.unmet.iter().chain(&gate.caveat).map(|why| format!("\n- {}", literal(why))).collect::<String>()
        )?;
    }
    report.reason.iter().try_for_each(|reason| writeln!(file, "**Halted:** {}\n", literal(reason)))?;
    report.warnings.iter().try_for_each(|warning| writeln!(file, "**Warning:** {}\n", literal(warning)))?;
    figures(report).iter().try_for_each(|line| writeln!(file, "- {line}"))?;
    flaky(report).iter().try_for_each(|ids| writeln!(file, "- flaky: {}", literal(ids)))?;
    if let Some(diff) = diff {
        writeln!(file, "\n### Against {}\n", literal(&diff.baseline_name))?;
        for (name, ids) in diff.lists().into_iter().filter(|(_, ids)| !ids.is_empty()) {
            writeln!(file, "- **{} {name}:** {}", ids.len(), literal(&some_of(ids.iter().map(String::as_str))))?;
        }
        described_changes(&diff.changes).try_for_each(|change| writeln!(file, "- {}", literal(&change)))?;
        diff.sentences().iter().try_for_each(|sentence| writeln!(file, "- {sentence}"))?;
    }
    let clusters = report.clusters.iter().map(|cluster| {
        let first = cluster.scenarios.first().map_or("", |member| &member.summary);
        let detail = cluster
            .root_cause
            .as_ref()
            .map_or_else(|| first.to_owned(), |found| format!("{} Remedy: {}", found.cause, found.remedy));
        (
            cluster.kind,
            some_of(cluster.scenarios.iter().map(|member| member.scenario_id.as_str())),
            cluster.why.as_str(),
            detail,
        )
    });
    let unrunnable =
        run_state.header.unrunnable.iter().map(|item| ("unrunnable", item.scenario_id.clone(), "", item.why.clone()));
    let total = report.clusters.len() + run_state.header.unrunnable.len();
    let mut room = TABLE_BYTES;
    let mut shown = 0;
    if total > 0 {
        writeln!(file, "\n### What did not pass\n\n| result | scenarios | cause | detail |\n|---|---|---|---|")?;
    }
    for (kind, ids, why, detail) in clusters.chain(unrunnable).take(MOST_ROWS) {
        let row = format!("| {kind} | {} | {} | {} |\n", literal(&ids), literal(why), literal(&detail));
        let Some(left) = room.checked_sub(row.len()) else { break };
        room = left;
        shown += 1;
        file.write_all(row.as_bytes())?;
    }
    if total > shown {
        writeln!(file, "\nThe run's `report.yaml` has {}.", count(total - shown, "more row"))?;
    }
    writeln!(file, "\nRun {}, profile {}.", literal(&report.run_id), literal(&run_state.header.pins.profile_id))
}

pub(super) fn write_comparison(
    ComparisonInput { comparison, gate, .. }: &ComparisonInput,
    file: &mut dyn Write,
) -> io::Result<()> {
    writeln!(file, "## rook: {}\n", comparison.headline())?;
    for alert in gate.iter().map(GateResult::sentence).chain(comparison.cautions()) {
        writeln!(file, "**{}**\n", literal(&alert))?;
    }
    writeln!(file, "| {} |\n{}|", Comparison::COLUMNS.join(" | "), "|---".repeat(Comparison::COLUMNS.len()))?;
    for run in &comparison.runs {
        let [label, figures @ ..] = run.cells();
        writeln!(file, "| {} | {} |", literal(&label), figures.join(" | "))?;
    }
    if comparison.differing.is_empty() {
        return Ok(());
    }
    let labels: Vec<_> = comparison.runs.iter().map(|run| literal(&run.label)).collect();
    writeln!(
        file,
        "\n### Where they differ\n\n| scenario | {} |\n{}|",
        labels.join(" | "),
        "|---".repeat(labels.len() + 1)
    )?;
    for scenario in comparison.differing.iter().take(MOST_ROWS) {
        let results: Vec<_> = (0..scenario.results.len()).map(|run| scenario.result_in_words(run)).collect();
        let note = if scenario.redefined { " (redefined)" } else { "" };
        writeln!(file, "| {}{note} | {} |", literal(&scenario.scenario_id), results.join(" | "))?;
    }
    match comparison.differing.len().saturating_sub(MOST_ROWS) {
        0 => Ok(()),
        more => writeln!(file, "\n`rook compare --html` lists {}.", count(more, "more scenario")),
    }
}

/// Text that no renderer reads as markup, a link or a mention.
pub(super) fn literal(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>|&~$!".contains(c) { format!("&#{};", u32::from(c)) } else { c.into() };
    let escaped: String = clip(&printable(&one_line(text)), 300).chars().map(escape).collect();
    if escaped.is_empty() { escaped } else { format!("<code>{escaped}</code>") }
}
