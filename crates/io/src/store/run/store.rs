//! Where each part of a run is kept.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rook_core::run::record::{FORMAT, Folders, JournalLine, PlanEntry, RunState, ScenarioState};
use rook_core::run::report::{Report, RootCause};
use rook_core::{Context, Problem, Result, known_version};

use super::snapshots::Snapshots;
use super::stored_attempt::{HOOK_STATE, StoredAttempt};
use crate::sys::clock::timestamp;
use crate::sys::files;

pub(super) const PLAN: &str = "plan.jsonl";
pub(crate) const JOURNAL: &str = "journal.jsonl";
pub(super) const SNAPSHOTS: &str = "snapshots.jsonl";
const ROOT_CAUSES: &str = "remedies/clusters.json";

/// A run's folder. No other type knows where in it anything is kept.
#[derive(Debug, Clone)]
pub struct RunStore {
    pub dir: Arc<Path>,
}

impl RunStore {
    /// The run in `dir`, if there is one.
    pub fn at(dir: PathBuf) -> Option<Self> {
        // `run.yaml` is written last, so a folder that is still being set up is not yet a run.
        dir.join("run.yaml").is_file().then(|| Self { dir: std::path::absolute(&dir).unwrap_or(dir).into() })
    }

    /// Whether rook wrote it, so that it has a journal.
    pub fn has_journal(&self) -> bool {
        self.dir.join(PLAN).is_file()
    }

    /// Whether a process is writing to it now.
    pub fn is_live(&self) -> bool {
        File::open(self.dir.join(JOURNAL))
            .is_ok_and(|journal| matches!(journal.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    pub fn each_line(&self, take: impl FnMut(JournalLine)) -> Result<()> {
        self.each_line_as(|line| serde_json::from_str(line), take)
    }

    pub(super) fn each_line_as(
        &self,
        parse: fn(&str) -> serde_json::Result<JournalLine>,
        mut take: impl FnMut(JournalLine),
    ) -> Result<()> {
        let mut journal = self.lines(JOURNAL)?;
        let mut bytes = Vec::new();
        // A last line with no end was being written when the process died, and nothing was done on its strength.
        while journal.read_until(b'\n', &mut bytes).context(|| self.damaged(JOURNAL))? > 0 && bytes.ends_with(b"\n") {
            let text = str::from_utf8(&bytes).context(|| self.damaged(JOURNAL))?;
            let line = parse(text).context(|| self.damaged(JOURNAL))?;
            known_version(JOURNAL, line.v, FORMAT)?;
            super::checksum::verify(text).context(|| self.damaged(JOURNAL))?;
            take(line);
            bytes.clear();
        }
        Ok(())
    }

    /// The report of the record as it stands, with any root causes found for it.
    pub fn report(&self, run_state: &RunState) -> Report {
        let mut report = Report::of(run_state, timestamp(run_state.last_at));
        let mut causes = self.root_causes();
        for cluster in &mut report.clusters {
            cluster.root_cause = causes.remove(&cluster.key());
        }
        report
    }

    /// The `report.yaml` of a run that rook did not write, exactly as it is.
    pub fn foreign_report(&self) -> Result<Option<serde_json::Value>> {
        let path = self.dir.join("report.yaml");
        (!self.has_journal() && path.is_file()).then(|| files::parse_yaml(&path)).transpose()
    }

    pub fn root_causes(&self) -> BTreeMap<String, RootCause> {
        let saved: serde_json::Value =
            serde_json::from_slice(&fs::read(self.dir.join(ROOT_CAUSES)).unwrap_or_default()).unwrap_or_default();
        serde_json::from_value(saved["clusters"].clone()).unwrap_or_default()
    }

    pub fn save_root_causes(&self, causes: &BTreeMap<String, RootCause>) -> Result<()> {
        files::write(
            &self.dir.join(ROOT_CAUSES),
            files::pretty(&serde_json::json!({"version": FORMAT, "clusters": causes})),
        )
    }

    /// What is stored of one attempt at `row`, numbered from 1.
    pub fn attempt(&self, run_state: &RunState, row: &ScenarioState, attempt: u32) -> StoredAttempt {
        self.place(run_state.header.folders, &row.entry, attempt).packed_at(row.packed(attempt))
    }

    /// Where an attempt's files go, whether or not any have been written.
    pub fn place(&self, folders: Folders, entry: &PlanEntry, attempt: u32) -> StoredAttempt {
        let number = (entry.attempts > 1).then_some(attempt);
        StoredAttempt { run: self.dir.clone(), folders, id: entry.scenario_id.clone(), number, packed: None }
    }

    /// The folder that all of a run's hooks share.
    pub fn hook_state(&self) -> PathBuf {
        self.dir.join(HOOK_STATE)
    }

    pub fn server_log(&self) -> PathBuf {
        self.dir.join("serve.log")
    }

    /// Where the run's copy of its profile is, for messages that point into it.
    pub fn profile_path(&self) -> PathBuf {
        self.dir.join("profile.yaml")
    }

    pub fn snapshots(&self) -> Result<Snapshots> {
        File::open(self.dir.join(SNAPSHOTS)).map(Snapshots::new).context(|| self.damaged(SNAPSHOTS))
    }

    /// Refuses what needs a journal.
    pub fn ensure_journal(&self, verb: &str) -> Result<()> {
        let problem = || {
            Problem::new(format!("{} has no journal, so rook cannot {verb} it", self.dir.display()))
                .remedy("If it is a copy that lacks journal.jsonl, copy it again, whole. Otherwise start a new run.")
        };
        if self.has_journal() { Ok(()) } else { Err(problem()) }
    }

    pub(super) fn lines(&self, name: &str) -> Result<BufReader<File>> {
        File::open(self.dir.join(name))
            .map(|file| BufReader::with_capacity(1 << 16, file))
            .context(|| self.damaged(name))
    }

    pub(super) fn damaged(&self, name: &str) -> String {
        format!("cannot read {}", self.dir.join(name).display())
    }
}
