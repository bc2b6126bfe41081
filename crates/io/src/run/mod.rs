//! A run's folder, opened for reading: rook's own, finished or not, and those that TestMu's Rook wrote.

mod create;
mod foreign;
mod journal;
mod results;
mod snapshots;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use rook_core::check::GradingInput;
use rook_core::evidence::Evidence;
use rook_core::record::{FORMAT, JournalLine, PlanEntry, RunHeader, RunState};
use rook_core::report::{Report, RootCause};
use rook_core::secret::{Masker, first_masked};
use rook_core::verdict::Verdict;
use rook_core::{Context, Problem, Result, known_version, yaml};

pub use create::{FrozenFiles, timestamp};
pub use journal::{Durability, Journal, MaskedLine, Transcript, now_ms};
pub use results::AttemptFiles;
pub use snapshots::{Snapshots, SnapshotsWriter};

use crate::files;
use crate::observe::artifact_texts;

const PLAN: &str = "plan.jsonl";
const JOURNAL: &str = "journal.jsonl";
const SNAPSHOTS: &str = "snapshots.jsonl";
const ROOT_CAUSES: &str = "remedies/clusters.json";

#[derive(Debug, Clone)]
pub struct RunStore {
    pub dir: PathBuf,
}

impl RunStore {
    pub fn at(dir: PathBuf) -> Option<Self> {
        // `run.yaml` is written last, so a folder that is still being set up is not yet a run.
        dir.join("run.yaml").is_file().then(|| Self { dir: std::path::absolute(&dir).unwrap_or(dir) })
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

    /// Whether every planned attempt has its verdict, and nothing is writing to it.
    pub fn is_finished(&self) -> bool {
        !self.is_live() && self.state().is_ok_and(|run_state| run_state.is_complete())
    }

    pub fn header(&self) -> Result<RunHeader> {
        if self.has_journal() {
            self.read_header(&mut self.lines(PLAN)?)
        } else {
            foreign::manifest(self).map(|(header, _)| header)
        }
    }

    fn read_header(&self, plan: &mut impl BufRead) -> Result<RunHeader> {
        let mut line = String::new();
        plan.read_line(&mut line).context(|| self.damaged(PLAN))?;
        let header: serde_json::Value = serde_json::from_str(&line).context(|| self.damaged(PLAN))?;
        known_version(&format!("the run {}", self.dir.display()), header["version"].as_u64().unwrap_or(1), FORMAT)?;
        serde_json::from_value(header).context(|| self.damaged(PLAN))
    }

    /// Folds the journal. Memory follows the number of attempts, not the size of their replies.
    pub fn state(&self) -> Result<RunState> {
        if !self.has_journal() {
            return foreign::run_state(self);
        }
        let mut plan = self.lines(PLAN)?;
        let header = self.read_header(&mut plan)?;
        let entry = |line: std::io::Result<String>| Ok::<PlanEntry, std::io::Error>(serde_json::from_str(&line?)?);
        let mut run_state =
            RunState::new(header, plan.lines().map(entry).collect::<Result<_, _>>().context(|| self.damaged(PLAN))?);
        self.each_line(|line| run_state.apply(line))?;
        Ok(run_state)
    }

    pub fn each_line(&self, mut take: impl FnMut(JournalLine)) -> Result<()> {
        let mut journal = self.lines(JOURNAL)?;
        let mut bytes = Vec::new();
        // A last line with no end was being written when the process died, and nothing was done on its strength.
        while journal.read_until(b'\n', &mut bytes).context(|| self.damaged(JOURNAL))? > 0 && bytes.ends_with(b"\n") {
            let line: JournalLine = serde_json::from_slice(&bytes).context(|| self.damaged(JOURNAL))?;
            known_version(JOURNAL, line.v, FORMAT)?;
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
        (!self.has_journal() && path.is_file()).then(|| read_yaml(&path)).transpose()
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

    pub fn attempt_dir(&self, entry: &PlanEntry, attempt: u32) -> PathBuf {
        self.dir.join(entry.folder(attempt))
    }

    pub fn verdict(&self, entry: &PlanEntry, attempt: u32) -> Result<Verdict> {
        read_yaml(&self.attempt_dir(entry, attempt).join("verdict.yaml"))
    }

    /// An attempt's evidence as it was saved, masks and all.
    pub fn evidence(&self, entry: &PlanEntry, attempt: u32) -> Result<Evidence> {
        self.restored(entry, attempt, &Masker::default()).map(|(evidence, _)| evidence)
    }

    /// An attempt's evidence for grading, with its masks turned back, and the first of `lost` that it holds.
    pub fn observed(
        &self,
        entry: &PlanEntry,
        attempt: u32,
        masker: &Masker,
        lost: &[String],
        max_bytes: usize,
    ) -> Result<(GradingInput, Option<String>)> {
        let (evidence, saved) = self.restored(entry, attempt, masker)?;
        let dir = self.attempt_dir(entry, attempt);
        let as_saved = if lost.is_empty() {
            BTreeMap::new()
        } else {
            artifact_texts(&dir, &evidence, &Masker::default(), max_bytes)
        };
        let lost = as_saved.values().chain([&saved]).find_map(|text| first_masked(text, lost)).cloned();
        let texts = artifact_texts(&dir, &evidence, masker, max_bytes);
        Ok((GradingInput { evidence, texts }, lost))
    }

    fn restored(&self, entry: &PlanEntry, attempt: u32, masker: &Masker) -> Result<(Evidence, String)> {
        let path = self.attempt_dir(entry, attempt).join("response.json");
        let saved = files::read_text(&path)?;
        Ok((masker.restore_json(&saved).context(|| format!("{} is damaged", path.display()))?, saved))
    }

    pub fn snapshots(&self) -> Result<Snapshots> {
        File::open(self.dir.join(SNAPSHOTS)).map(Snapshots::new).context(|| self.damaged(SNAPSHOTS))
    }

    /// Refuses what needs a journal.
    pub fn ensure_journal(&self, verb: &str) -> Result<()> {
        let problem = || {
            Problem::new(format!("{} has no journal, so rook cannot {verb} it", self.dir.display()))
                .remedy("Start a new run.")
        };
        self.has_journal().then_some(()).ok_or_else(problem)
    }

    fn lines(&self, name: &str) -> Result<BufReader<File>> {
        File::open(self.dir.join(name))
            .map(|file| BufReader::with_capacity(1 << 16, file))
            .context(|| self.damaged(name))
    }

    fn damaged(&self, name: &str) -> String {
        format!("cannot read {}", self.dir.join(name).display())
    }
}

fn read_yaml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    yaml::parse(&path.display().to_string(), &files::read_text(path)?)
}
