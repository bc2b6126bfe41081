//! CSV, with one row for each attempt.

use std::io::{self, Write};

use rook_core::run::record::{AttemptState, RunState, ScenarioState};
use rook_core::run::report::Standing;
use rook_core::text::{clip, printable};
use rook_io::store::run::RunStore;

use super::ReportInput;

const COLUMNS: [&str; 19] = [
    "run_id",
    "profile_id",
    "scenario_id",
    "title",
    "tags",
    "attempt",
    "status",
    "scenario_status",
    "error_kind",
    "summary",
    "low_confidence",
    "latency_ms",
    "turns",
    "input_tokens",
    "output_tokens",
    "cost",
    "message",
    "reply",
    "replayed",
];
/// A spreadsheet's cell holds 32,767 characters.
const CELL_BYTES: usize = 32_000;

pub(super) fn write(input: &ReportInput, file: &mut dyn Write) -> io::Result<()> {
    write_runs([(input.run, input.run_state)], file)
}

pub(super) fn write_runs<'a>(
    runs: impl IntoIterator<Item = (&'a RunStore, &'a RunState)>,
    file: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(COLUMNS)?;
    for (run, run_state) in runs {
        for (attempt_id, _) in run_state.attempts() {
            let row = &run_state.rows[attempt_id.scenario];
            writer.write_record(cells(run, run_state, row, attempt_id.attempt).map(|cell| as_text(&cell)))?;
        }
        let header = &run_state.header;
        for item in &header.unrunnable {
            writer.write_record(COLUMNS.map(|column| {
                as_text(match column {
                    "run_id" => &header.id,
                    "profile_id" => &header.pins.profile_id,
                    "scenario_id" => &item.scenario_id,
                    "status" | "scenario_status" => "Unrunnable",
                    "summary" => &item.why,
                    _ => "",
                })
            }))?;
        }
    }
    writer.flush()
}

fn cells(run: &RunStore, run_state: &RunState, row: &ScenarioState, attempt: u32) -> [String; 19] {
    fn or_empty(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let entry = &row.entry;
    let outcome =
        if let AttemptState::Graded(outcome) = &row.attempts[attempt as usize - 1] { Some(outcome) } else { None };
    let evidence = run.attempt(run_state, row, attempt).evidence().unwrap_or_default();
    let usage = outcome.and_then(|outcome| outcome.usage);
    let last_message =
        evidence.transcript.iter().rfind(|message| message.role == rook_core::observe::evidence::Role::User);
    let bound = if usage.is_some_and(|usage| usage.at_least) { "at least " } else { "" };
    let no_verdict = || Standing::Unfinished.name().to_owned();
    [
        run_state.header.id.clone(),
        run_state.header.pins.profile_id.clone(),
        entry.scenario_id.to_string(),
        entry.title.to_string(),
        entry.labels.tags.join(", "),
        attempt.to_string(),
        outcome.map_or_else(no_verdict, |outcome| outcome.status.to_string()),
        run_state.status(row).map_or_else(no_verdict, |status| status.to_string()),
        or_empty(outcome.and_then(|outcome| outcome.error_kind).map(|kind| kind.name())),
        or_empty(outcome.map(|outcome| &outcome.summary)),
        or_empty(outcome.map(|outcome| outcome.low_confidence)),
        or_empty(outcome.map(|outcome| outcome.latency_us as f64 / 1000.0)),
        or_empty(outcome.map(|outcome| outcome.turns)),
        or_empty(usage.map(|usage| format!("{bound}{}", usage.input_tokens))),
        or_empty(usage.map(|usage| format!("{bound}{}", usage.output_tokens))),
        or_empty(outcome.and_then(|outcome| outcome.cost).map(|cost| format!("{bound}{cost}"))),
        or_empty(last_message.map(|message| &message.content)),
        evidence.output.clone(),
        run_state.header.is_replayed().to_string(),
    ]
}

/// Puts an apostrophe where a formula could start. A spreadsheet that splits at `;` or a tab starts a cell there too.
fn as_text(cell: &str) -> String {
    let starts_a_formula = |piece: &str| {
        let is_padding = |c: char| c.is_whitespace() || "\"\u{feff}\u{200b}".contains(c);
        piece.trim_start_matches(is_padding).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let text = printable(cell);
    let guarded =
        text.split_inclusive([';', '\t']).flat_map(|piece| [if starts_a_formula(piece) { "'" } else { "" }, piece]);
    clip(&guarded.collect::<String>(), CELL_BYTES)
}
