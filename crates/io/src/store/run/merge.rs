//! Joins the shards of one plan into one ordinary run.

use std::collections::HashMap;
use std::path::Path;

use rook_core::run::record::merge::{Candidate, ensure_whole, joined_header};
use rook_core::run::record::{AttemptState, Folders, JournalEvent, JournalLine, PlanEntry, RunHeader, RunState};
use rook_core::secret::Masker;
use rook_core::{Context, Result};

use super::create::FrozenFiles;
use super::journal::{Journal, last_pack};
use super::line::MaskedLine;
use super::pack;
use super::store::RunStore;
use super::stored_attempt::loose_root;
use crate::sys::{clock, files};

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
        let mut packs_before = vec![0_u32];
        for (n, shard) in self.0.iter().enumerate() {
            shard
                .copy_files(&merged, header.folders, packs_before[n])
                .context(|| format!("cannot copy {}", shard.name))?;
            packs_before.push(packs_before[n].saturating_add(last_pack(&shard.run)?));
        }
        self.join_journals(&mut journal, &packs_before)?;
        if self.0.iter().any(|shard| shard.state.header.folders < Folders::All) && header.folders == Folders::All {
            let run_state = merged.state()?;
            merged.export(&run_state, &run_state.rows.iter().collect::<Vec<_>>())?;
        }
        merged.publish().map(|()| merged)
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
        let snapshot = |entry: &PlanEntry| snapshots_of[&entry.scenario_id].line(entry);
        merged.freeze(header, &frozen, &mut entries, &[], &Masker::default(), &snapshot)
    }

    /// The shards ran side by side, so the merged run lasts as long as the longest, and each keeps slots of its own.
    fn join_journals(&self, journal: &mut Journal, packs_before: &[u32]) -> Result<()> {
        // The shards' lines are masked already.
        let masker = Masker::default();
        let about_the_run = |at, event| MaskedLine::of(&masker, &JournalLine::about_the_run(at, event));
        let now = clock::now_ms();
        let longest = self.0.iter().map(|shard| shard.state.duration_ms).max().unwrap_or(0);
        let mut lines = vec![about_the_run(now.saturating_sub(longest), JournalEvent::Start)];
        let mut written = Ok(());
        let mut first_slot = 0;
        for (shard, packs_before) in self.0.iter().zip(packs_before) {
            shard.run.each_line(|mut line| {
                if let Some(at) = &mut line.packed {
                    at.0 = at.0.saturating_add(*packs_before);
                }
                match &mut line.event {
                    JournalEvent::Start | JournalEvent::End | JournalEvent::Halt { .. } => return,
                    JournalEvent::Verdict { outcome } => outcome.slot += first_slot,
                    _ => {}
                }
                lines.push(MaskedLine::of(&masker, &JournalLine { at: now, ..line }));
                if lines.len() >= LINES_PER_WRITE && written.is_ok() {
                    written = journal.append(&mut std::mem::take(&mut lines));
                }
            })?;
            let unknown = shard.state.attempts().filter(|_| shard.state.may_have_sent_more());
            for (attempt_id, _) in unknown.filter(|(_, state)| matches!(state, AttemptState::Waiting)) {
                let about = (&shard.state.rows[attempt_id.scenario].entry.scenario_id, attempt_id.attempt);
                lines.push(MaskedLine::event(&masker, Some(about), JournalEvent::sent_elsewhere()));
            }
            first_slot += shard.state.header.concurrency;
        }
        for halt in self.0.iter().filter_map(|shard| shard.state.halt.clone()) {
            lines.push(about_the_run(now, JournalEvent::Halt { halt }));
        }
        lines.push(about_the_run(now, JournalEvent::End));
        written.and_then(|()| journal.append(&mut lines)).context(|| "cannot write the merged journal")
    }
}

impl Shard {
    /// Copies its loose files, and its packs under numbers that follow `packs_before`.
    fn copy_files(&self, merged: &RunStore, folders: Folders, packs_before: u32) -> std::io::Result<()> {
        let loose = self.run.dir.join(loose_root(self.state.header.folders));
        if loose.is_dir() {
            files::copy_tree(&loose, &merged.dir.join(loose_root(folders)))?;
        }
        for number in pack::numbers(&self.run.dir) {
            let copy = pack::path(&merged.dir, packs_before.saturating_add(number));
            std::fs::copy(pack::path(&self.run.dir, number), copy)?;
        }
        Ok(())
    }

    fn candidate(&self) -> Candidate<'_> {
        Candidate { name: &self.name, header: &self.state.header, is_live: self.run.is_live() }
    }
}
