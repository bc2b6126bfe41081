//! `run.yaml`, for people and for tools that read TestMu's format. rook itself reads `plan.jsonl`.

use super::store::RunStore;
use rook_core::run::record::RecordingMode;
use rook_core::text;
use std::io::BufRead;
use std::io::{self, Write};

use rook_core::run::record::{FORMAT, Pins, PlanEntry, RunHeader, Shard, Skipped};
use rook_core::spec::scenario::ScenarioId;
use rook_core::yaml;
use serde::Serialize;

#[derive(Serialize)]
struct Opening<'a> {
    version: u64,
    id: &'a str,
    name: &'a str,
    agent_id: &'a str,
    created: &'a str,
    test_mode: bool,
    concurrency: usize,
    pins: &'a Pins,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<Shard>,
}

#[derive(Serialize)]
struct Closing<'a> {
    unrunnable: &'a [Skipped],
    stale: Vec<&'a ScenarioId>,
    regraded_from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recordings: Option<RecordingMode>,
}

pub(super) fn write(
    header: &RunHeader,
    entries: &[PlanEntry],
    skipped: &[(ScenarioId, &str)],
    file: &mut dyn Write,
) -> io::Result<()> {
    let opening = Opening {
        version: FORMAT,
        id: &header.id,
        name: &header.name,
        agent_id: &header.agent_id,
        created: &header.created,
        test_mode: header.test_mode,
        concurrency: header.concurrency,
        pins: &header.pins,
        shard: header.shard,
    };
    let closing = Closing {
        unrunnable: &header.unrunnable,
        stale: entries.iter().filter(|entry| entry.stale).map(|entry| &entry.scenario_id).collect(),
        regraded_from: header.regraded_from.as_deref(),
        recordings: header.recordings,
    };
    file.write_all(yaml::to_string(&opening).as_bytes())?;
    write_list("included", entries.iter().map(|entry| (&entry.scenario_id, "selected")), file)?;
    write_list("skipped", skipped.iter().map(|(id, why)| (id, *why)), file)?;
    file.write_all(yaml::to_string(&closing).as_bytes())
}

/// A list may have a million items, and the first request waits for it, so the emitter is asked only about odd ids.
fn write_list<'a>(
    key: &str,
    items: impl ExactSizeIterator<Item = (&'a ScenarioId, &'a str)>,
    file: &mut dyn Write,
) -> io::Result<()> {
    writeln!(file, "{key}:{}", if items.len() == 0 { " []" } else { "" })?;
    for (id, why) in items {
        let bytes = id.as_str().as_bytes();
        let is_plainly_text = bytes[0].is_ascii_alphabetic()
            && bytes.iter().any(u8::is_ascii_digit)
            && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
        if is_plainly_text && why == "selected" {
            writeln!(file, "- scenario_id: {id}\n  why: selected")?;
        } else {
            file.write_all(yaml::to_string(&[serde_json::json!({"scenario_id": id, "why": why})]).as_bytes())?;
        }
    }
    Ok(())
}

impl RunStore {
    /// Whether it ran less than its suites: a selection, a shard, or scenarios that a command made up, such as attacks.
    pub fn is_partial(&self, header: &RunHeader) -> bool {
        let is_made_up = header.pins.tree_hash == text::revision(&header.pins.profile_revision);
        let lines = self.lines("run.yaml").into_iter().flat_map(BufRead::lines).map_while(io::Result::ok);
        let skipped =
            lines.skip_while(|line| line != "skipped:").skip(1).take_while(|line| line.starts_with([' ', '-']));
        let is_by_choice = |why: &str| !["excluded", "for other profiles"].contains(&why);
        is_made_up
            || header.shard.is_some()
            || skipped.into_iter().any(|line| line.strip_prefix("  why: ").is_some_and(is_by_choice))
    }
}
