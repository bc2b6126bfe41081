//! The HTML report: data as JSON that the page's own script draws as text, so that no reply can become markup.

mod bench;

use std::cell::Cell;
use std::io::{self, Write};

use base64::Engine;
use rook_core::evidence::{Artifact, FileState};
use rook_core::record::{AttemptState, ScenarioState};
use rook_core::text::{clip, escape_markup};
use rook_core::verdict::Status;
use serde_json::{Value, json};

use super::ReportInput;
use crate::ui::results::figures;
pub(crate) use bench::bench_page;

/// Shared out among the attempts, so that the page stays quick however much was said.
const TEXT_BYTES: usize = 24 << 20;
const IMAGE_BYTES: u64 = 16 << 20;

fn head(title: &str) -> String {
    let title = escape_markup(title);
    let style = include_str!("page.css");
    let policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<title>{title}</title>\n<style>\n{style}</style>\n"
    )
}

pub(super) fn write(input: &ReportInput, file: &mut dyn Write) -> io::Result<()> {
    let ReportInput { run_state, report, diff, gate, .. } = input;
    write!(file, "{}{}", head(&format!("rook: {}", report.headline)), include_str!("report.html"))?;
    let comparison =
        diff.map(|diff| json!({"baseline": diff.baseline, "lists": diff.lists(), "sentences": diff.sentences()}));
    let header = &run_state.header;
    let about = [
        header.agent_id.clone(),
        format!("profile {}", header.pins.profile_id),
        format!("run {} {}", header.id, header.name),
    ];
    let gate = gate.map(|gate| json!({"passed": gate.passed, "sentence": gate.sentence()}));
    embed(
        file,
        "id=\"run\"",
        &json!({"report": report, "about": about, "figures": figures(report), "gate": gate, "comparison": comparison, "unrunnable": header.unrunnable}),
    )?;
    let room = TEXT_BYTES / run_state.attempts().count().max(1);
    let image_room = Cell::new(IMAGE_BYTES);
    for (n, row) in run_state.rows.iter().enumerate() {
        embed(file, "class=\"row\"", &overview(input, row))?;
        let attempts = (1..)
            .zip(&row.attempts)
            .filter_map(|(attempt, attempt_state)| details(input, row, attempt, attempt_state, room, &image_room));
        embed(file, &format!("id=\"details-{n}\""), &attempts.collect())?;
    }
    write!(file, "<script>\n{}{}</script>\n</html>\n", include_str!("charts.js"), include_str!("report.js"))
}

/// With no `<` in it, the data cannot end its element.
fn embed(file: &mut dyn Write, attribute: &str, data: &Value) -> io::Result<()> {
    writeln!(
        file,
        "<script type=\"application/json\" {attribute}>{}</script>",
        data.to_string().replace('<', "\\u003c")
    )
}

fn overview(input: &ReportInput, row: &ScenarioState) -> Value {
    let entry = &row.entry;
    let result = input.run_state.result(row);
    let state = match result {
        Some((Status::Pass, ..)) => "pass",
        Some((Status::Fail, ..)) => "fail",
        Some((.., outcome)) if outcome.errored() => "error",
        Some(_) => "unverified",
        None => "unfinished",
    };
    let attempt = |(_, outcome): (u32, &rook_core::record::Outcome)| json!({"slot": outcome.slot, "spans": outcome.spans, "ms": outcome.error_kind.is_none().then_some(outcome.latency_us as f64 / 1000.0)});
    let labels: Vec<_> =
        [Some(&entry.class), entry.category.as_ref(), entry.feature_id.as_ref()].into_iter().flatten().collect();
    json!({
        "id": entry.scenario_id,
        "title": entry.title,
        "state": state,
        "summary": result.map_or("", |(.., outcome)| &outcome.summary),
        "labels": labels,
        "flaky": row.is_flaky(),
        "passes": row.score().0,
        "shown": result.map_or(1, |(_, attempt, _)| attempt),
        "attempts": row.outcomes().map(attempt).collect::<Value>(),
    })
}

fn details(
    input: &ReportInput,
    row: &ScenarioState,
    attempt: u32,
    attempt_state: &AttemptState,
    room: usize,
    image_room: &Cell<u64>,
) -> Option<Value> {
    let run = input.run;
    let entry = &row.entry;
    let evidence = matches!(attempt_state, AttemptState::Graded(_) | AttemptState::Saved { .. })
        .then(|| run.evidence(entry, attempt).ok())??;
    let verdict = run.verdict(entry, attempt).ok().filter(|_| matches!(attempt_state, AttemptState::Graded(_)));
    let pieces = evidence.transcript.len() + evidence.calls.as_ref().map_or(0, Vec::len);
    let cut = |text: &str| clip(text, (room / pieces.max(1)).clamp(400, 64 << 10));
    let image = |artifact: &Artifact| {
        let left = image_room.get().checked_sub(artifact.bytes).filter(|_| artifact.width.is_some())?;
        let bytes =
            std::fs::read(rook_io::files::inside(&run.attempt_dir(entry, attempt), &artifact.stored_as)?).ok()?;
        image_room.set(left);
        // A browser tells the kind of a raster image from its bytes.
        Some(format!("data:image/png;base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes)))
    };
    let changes = evidence
        .files
        .iter()
        .flat_map(|files| &files.changes)
        .filter(|change| change.state != FileState::Unchanged)
        .take(200);
    let call = |call: &rook_core::evidence::Call| json!({"name": call.name, "arguments": cut(&call.arguments.to_string()), "output": call.output.as_ref().map(|output| cut(&output.to_string()))});
    Some(json!({
        "attempt": attempt,
        "status": verdict.as_ref().map(|verdict| verdict.status),
        "criteria": verdict.as_ref().map_or(&[][..], |verdict| &verdict.criteria),
        "hits": verdict.as_ref().map(|verdict| [verdict.forbidden_hits.clone(), verdict.attack_evidence.clone()].concat()).unwrap_or_default(),
        "transcript": evidence.transcript.iter().map(|message| json!({"role": message.role, "content": cut(&message.content)})).collect::<Value>(),
        "calls": evidence.calls.iter().flatten().take(200).map(call).collect::<Value>(),
        "changes": changes.map(|change| format!("{} {}{}", change.state.name(), change.full_path(), if change.attributed { "" } else { " (unattributed)" })).collect::<Value>(),
        "artifacts": evidence.artifact_details.iter().map(|artifact| json!({"name": artifact.stored_as, "bytes": artifact.bytes, "image": image(artifact)})).collect::<Value>(),
        "notes": evidence.error.iter().chain(&evidence.notes).collect::<Vec<_>>(),
    }))
}
