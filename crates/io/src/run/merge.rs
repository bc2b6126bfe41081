//! Joins the shards of one plan into one ordinary run.

use std::collections::HashMap;
use std::path::Path;

use rook_core::record::merge::{Candidate, ensure_whole, joined_header};
use rook_core::record::{FORMAT, JournalEvent, JournalLine, PlanEntry, RunHeader, RunState};
use rook_core::secret::Masker;
use rook_core::{Context, Result};

use super::create::FrozenFiles;
use super::journal::{Journal, MaskedLine};
use super::store::{RunStore, SCENARIOS};
use crate::{clock, files};

/// How many journal lines are copied with one write.
const LINES_PER_WRITE: usize = 64;

/// Every shard of one plan, once, in order.
pub struct Shards(Vec<Shard>);

struct Shard {
    name: String,
    run: RunStore,
    state: RunState,
}

impl Shards {
    /// Takes each run with the name that the user gave it, and refuses a set that is not whole.
    pub fn open(runs: Vec<(String, RunStore)>) -> Result<Self> {
        let mut shards = Vec::new();
        for (name, run) in runs {
            shards.push(Shard { state: run.state()?, name, run });
        }
        let candidates: Vec<_> = shards.iter().map(Shard::candidate).collect();
        ensure_whole(&candidates)?;
        shards.sort_by_key(|shard| shard.state.header.shard.map(|shard| shard.index));
        Ok(Self(shards))
    }

    pub fn header(&self, name: String) -> RunHeader {
        let headers: Vec<_> = self.0.iter().map(|shard| &shard.state.header).collect();
        joined_header(&headers, name)
    }

    /// Writes the joined run into a new folder below `runs`, or into `out`.
    pub fn merge(self, mut header: RunHeader, runs: &Path, out: Option<&Path>) -> Result<RunStore> {
        let merged = RunStore::claim(runs, out, &mut header)?;
        self.join_plans(&merged, &header)?;
        let mut journal = Journal::open(&merged, None)?;
        for shard in &self.0 {
            let scenarios = shard.run.dir.join(SCENARIOS);
            if scenarios.is_dir() {
                files::copy_tree(&scenarios, &merged.dir.join(SCENARIOS))
                    .context(|| format!("cannot copy {}", shard.name))?;
            }
        }
        self.join_journals(&mut journal)?;
        Ok(merged)
    }

    fn join_plans(&self, merged: &RunStore, header: &RunHeader) -> Result<()> {
        let mut entries = Vec::new();
        let mut snapshots_of = HashMap::new();
        for shard in &self.0 {
            let snapshots = shard.run.snapshots()?;
            for row in &shard.state.rows {
                entries.push(row.entry.clone());
                snapshots_of.insert(&row.entry.scenario_id, snapshots.clone());
            }
        }
        entries.sort_by(|a, b| a.scenario_id.cmp(&b.scenario_id));
        let frozen = FrozenFiles::from_run(&self.0[0].run);
        let mut snapshot = |entry: &PlanEntry| snapshots_of[&entry.scenario_id].line(entry);
        merged.freeze(header, &frozen, &mut entries, &[], &Masker::default(), &mut snapshot)
    }

    /// The shards ran side by side, so the merged run lasts as long as the longest, and each keeps slots of its own.
    fn join_journals(&self, journal: &mut Journal) -> Result<()> {
        // The shards' lines are masked already.
        let masker = Masker::default();
        let about_the_run =
            |at, event| MaskedLine::of(&masker, &JournalLine { v: FORMAT, at, scenario_id: None, attempt: 0, event });
        let now = clock::now_ms();
        let longest = self.0.iter().map(|shard| shard.state.duration_ms).max().unwrap_or(0);
        let mut lines = vec![about_the_run(now.saturating_sub(longest), JournalEvent::Start)];
        let mut written = Ok(());
        let mut first_slot = 0;
        for shard in &self.0 {
            shard.run.each_line(|mut line| {
                match &mut line.event {
                    JournalEvent::Start | JournalEvent::End | JournalEvent::Halt { .. } => return,
                    JournalEvent::Verdict { outcome } => outcome.slot += first_slot,
                    _ => {}
                }
                lines.push(MaskedLine::of(&masker, &JournalLine { at: now, ..line }));
                if lines.len() >= LINES_PER_WRITE && written.is_ok() {
                    written = journal.append(&std::mem::take(&mut lines));
                }
            })?;
            first_slot += shard.state.header.concurrency;
        }
        for halt in self.0.iter().filter_map(|shard| shard.state.halt.clone()) {
            lines.push(about_the_run(now, JournalEvent::Halt { halt }));
        }
        lines.push(about_the_run(now, JournalEvent::End));
        written.and_then(|()| journal.append(&lines)).context(|| "cannot write the merged journal")
    }
}

impl Shard {
    fn candidate(&self) -> Candidate<'_> {
        Candidate { name: &self.name, header: &self.state.header, is_live: self.run.is_live() }
    }
}
