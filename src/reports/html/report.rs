//! The HTML report: data as JSON that the page's own script draws as text, so that no reply can become markup.

use std::cell::Cell;
use std::io::{self, Write};

use base64::Engine;
use rook_core::evidence::{Artifact, Evidence, FileState, TurnTrace};
use rook_core::record::{AttemptState, ScenarioState};
use rook_core::text::clip;
use rook_core::verdict::Status;
use serde_json::{Value, json};

use super::templates::Templates;
use crate::reports::ReportInput;
use crate::ui::results::figures;

/// Shared out among the attempts, so that the page stays quick however much was said.
const TEXT_BYTES: usize = 24 << 20;
const UNREAD: &str = "The evidence of this attempt is lost or damaged, so it cannot be shown.";
const WATERFALL_SPANS: usize = 100;
const IMAGE_BYTES: u64 = 16 << 20;

/// Writes a scenario at a time, so that memory does not follow the size of the run.
pub(crate) fn write(input: &ReportInput, file: &mut dyn Write) -> io::Result<()> {
    let templates = Templates::new()?;
    let title = format!("rook: {}", input.report.headline);
    templates.render("report-start", json!({"title": title, "run": summary(input)}), file)?;
    let text_bytes = TEXT_BYTES / input.run_state.attempts().count().max(1);
    let image_bytes = Cell::new(IMAGE_BYTES);
    for (number, row) in input.run_state.rows.iter().enumerate() {
        let numbered = (1..).zip(&row.attempts);
        let attempts: Value =
            numbered.filter_map(|(n, state)| details(input, row, n, state, text_bytes, &image_bytes)).collect();
        templates.render(
            "report-row",
            json!({"number": number, "overview": overview(input, row), "attempts": attempts}),
            file,
        )?;
    }
    templates.render("report-end", json!({}), file)
}

fn summary(ReportInput { run_state, report, diff, gate, .. }: &ReportInput) -> Value {
    let header = &run_state.header;
    let about = [
        header.agent_id.clone(),
        format!("profile {}", header.pins.profile_id),
        format!("run {} {}", header.id, header.name),
    ];
    json!({
        "report": report,
        "about": about,
        "figures": figures(report),
        "gate": gate.map(|gate| json!({"passed": gate.passed, "sentence": gate.sentence()})),
        "comparison": diff.map(|diff| json!({"baseline": diff.baseline, "lists": diff.lists(), "sentences": diff.sentences()})),
        "unrunnable": header.unrunnable,
    })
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
    let labels: Vec<_> = [Some(&entry.labels.class), entry.labels.category.as_ref(), entry.labels.feature_id.as_ref()]
        .into_iter()
        .flatten()
        .collect();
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
    text_bytes: usize,
    image_bytes: &Cell<u64>,
) -> Option<Value> {
    let stored = input.run.attempt(input.run_state, row, attempt);
    let evidence = matches!(attempt_state, AttemptState::Graded(_) | AttemptState::Saved { .. })
        .then(|| stored.evidence())?
        .unwrap_or_else(|_| Evidence { notes: vec![UNREAD.to_owned()], ..Evidence::default() });
    let verdict = stored.verdict().ok().filter(|_| matches!(attempt_state, AttemptState::Graded(_)));
    let pieces = evidence.transcript.len()
        + evidence.also_said.len()
        + evidence.documents.len()
        + evidence.calls.as_ref().map_or(0, Vec::len);
    let cut = |text: &str| clip(text, (text_bytes / pieces.max(1)).clamp(400, 64 << 10));
    let image = |artifact: &Artifact| {
        let left = image_bytes.get().checked_sub(artifact.bytes).filter(|_| artifact.width.is_some())?;
        let bytes = stored.artifact(artifact, IMAGE_BYTES as usize)?;
        image_bytes.set(left);
        // A browser tells the kind of a raster image from its bytes.
        Some(format!("data:image/png;base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes)))
    };
    let changes = evidence
        .files
        .iter()
        .flat_map(|files| &files.changes)
        .filter(|change| change.state != FileState::Unchanged)
        .take(200);
    let call = |call: &rook_core::evidence::Call| json!({"name": call.name, "arguments": cut(&call.arguments.to_string()), "error": call.error.as_deref().map(cut), "output": call.output.as_ref().map(|output| cut(&output.to_string()))});
    Some(json!({
        "attempt": attempt,
        "status": verdict.as_ref().map(|verdict| verdict.status),
        "criteria": verdict.as_ref().map_or(&[][..], |verdict| &verdict.criteria),
        "hits": verdict.as_ref().map(|verdict| [verdict.forbidden_hits.clone(), verdict.attack_evidence.clone()].concat()).unwrap_or_default(),
        "transcript": evidence.transcript.iter().map(|message| json!({"role": message.role, "content": cut(&message.content)})).collect::<Value>(),
        "calls": evidence.calls.iter().flatten().take(200).map(call).collect::<Value>(),
        "denied_calls": evidence.denied_calls.iter().take(200).map(call).collect::<Value>(),
        "also_said": evidence.also_said.iter().take(200).map(|said| cut(&said.text)).collect::<Value>(),
        "changes": changes.map(|change| format!("{} {}{}", change.state.name(), change.full_path(), if change.attributed { "" } else { " (unattributed)" })).collect::<Value>(),
        "artifacts": evidence.artifact_details.iter().map(|artifact| json!({"name": artifact.stored_as, "bytes": artifact.bytes, "image": image(artifact)})).collect::<Value>(),
        "documents": evidence.documents.iter().take(50).map(|document| cut(&document.content)).collect::<Value>(),
        "traces": evidence.traces.iter().map(waterfall).collect::<Value>(),
        "notes": evidence.error.iter().chain(&evidence.notes).collect::<Vec<_>>(),
    }))
}

/// A turn's first spans, each under its parent, with times in milliseconds from the earliest start.
fn waterfall(trace: &TurnTrace) -> Value {
    let start = trace.spans.iter().map(|span| span.start_us).min().unwrap_or(0);
    let spans = trace.as_a_tree().into_iter().take(WATERFALL_SPANS).map(|(depth, span)| {
        json!({
            "name": clip(&span.name, 120),
            "depth": depth,
            "start": (span.start_us - start) as f64 / 1000.0,
            "ms": span.duration_us as f64 / 1000.0,
            "error": span.error.as_ref().map(|error| clip(error, 200)),
        })
    });
    json!({"turn": trace.turn, "complete": trace.complete, "count": trace.spans.len(), "spans": spans.collect::<Value>()})
}
