//! One attempt's place in a run: its record in a pack, its loose files, and the folder that it may have.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use rook_core::grade::verdict::Verdict;
use rook_core::run::record::{Documents, Folders, PackedAt};
use rook_core::spec::scenario::ScenarioId;
use rook_core::{Context, Result, yaml};

use super::pack;
use super::record::{AttemptFiles, AttemptRecord, JUDGE_WORKING, RESPONSE, SNAPSHOT, VERDICT};
use crate::sys::files;

pub(super) const HOOK_STATE: &str = "hook-state";
pub(super) const SCENARIOS: &str = "scenarios";
/// Holds the loose files of a run in which not every attempt has a folder.
pub(super) const LOOSE: &str = "files";

/// An attempt's place in a run, as [`RunStore::attempt`](super::RunStore::attempt) gives it.
#[derive(Debug, Clone)]
pub struct StoredAttempt {
    pub(super) run: Arc<Path>,
    pub(super) folders: Folders,
    pub(super) id: ScenarioId,
    /// Set where the scenario has several attempts.
    pub(super) number: Option<u32>,
    pub(super) packed: Option<PackedAt>,
}

/// The folder of a run that holds its attempts' artifacts and hook state.
pub(super) fn loose_root(folders: Folders) -> &'static str {
    if folders == Folders::All { SCENARIOS } else { LOOSE }
}

impl StoredAttempt {
    pub fn packed_at(self, packed: Option<PackedAt>) -> Self {
        Self { packed, ..self }
    }

    /// Where a person finds its files, if it has a folder.
    pub fn folder(&self) -> PathBuf {
        self.below(SCENARIOS)
    }

    /// Where the files are that are not packed.
    pub(crate) fn loose_folder(&self) -> PathBuf {
        self.below(loose_root(self.folders))
    }

    fn below(&self, root: &str) -> PathBuf {
        let id = &self.id;
        self.run.join(self.number.map_or_else(|| format!("{root}/{id}"), |n| format!("{root}/{id}/attempts/{n}")))
    }

    /// The folder that its hooks keep their state in.
    pub(crate) fn hook_state(&self) -> PathBuf {
        self.loose_folder().join(HOOK_STATE)
    }

    /// Writes what of `record` is not only packed. It counts once the journal says so, so it is written in place.
    pub fn write_files(&self, record: &AttemptRecord, snapshot: impl FnOnce() -> Result<String>) -> io::Result<()> {
        if self.folders == Folders::All {
            let snapshot = (record.earlier == Documents::default()).then(snapshot).transpose();
            self.write_folder(&record.documents, snapshot.map_err(io::Error::other)?.as_deref())?;
        }
        record.loose.iter().try_for_each(|(path, bytes)| self.write_loose(path, bytes))
    }

    /// Writes its folder from its record, if it has one. Returns whether it has a folder then.
    pub(super) fn export(&self, snapshot: &str) -> Result<bool> {
        let documents = if self.is_lost() { None } else { self.packed_documents()? };
        let Some(documents) = documents else { return Ok(self.folder().is_dir()) };
        let cannot = || format!("cannot write {}", self.folder().display());
        self.write_folder(&documents, Some(snapshot)).context(cannot)?;
        if self.folders != Folders::All && self.loose_folder().is_dir() {
            files::copy_tree(&self.loose_folder(), &self.folder()).context(cannot)?;
        }
        Ok(true)
    }

    /// Whether its pack ends before its record does.
    pub(super) fn is_lost(&self) -> bool {
        self.packed.is_some_and(|at| !pack::PackLengths::of(&self.run).holds(at))
    }

    fn write_folder(&self, documents: &Documents, snapshot: Option<&str>) -> io::Result<()> {
        let folder = self.folder();
        fs::create_dir_all(&folder)?;
        snapshot.map_or(Ok(()), |snapshot| write_below(&folder, SNAPSHOT, snapshot.as_bytes()))?;
        documents.files().try_for_each(|(path, text)| write_below(&folder, path, text.as_bytes()))
    }

    pub(super) fn write_loose(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let folder = self.loose_folder();
        fs::create_dir_all(&folder)?;
        write_below(&folder, path, bytes)
    }

    /// Writes the verdict of a scenario's attempts together, beside its snapshot.
    pub(super) fn write_roll_up(&self, verdict: &Verdict, snapshot: &str) -> Result<()> {
        let folder = Self { number: None, ..self.clone() }.folder();
        files::write(&folder.join(VERDICT), yaml::to_string(verdict))?;
        files::write(&folder.join(SNAPSHOT), snapshot)
    }

    /// Takes another run's loose files for this attempt, and gives its documents, without what was concluded from them.
    pub(crate) fn copy_evidence_from(&self, other: &Self) -> Result<AttemptRecord> {
        let documents = other.documents()?.without(&[VERDICT, JUDGE_WORKING]);
        if other.loose_folder().is_dir() {
            let cannot = || format!("cannot copy the evidence of {}", self.id);
            files::copy_tree(&other.loose_folder(), &self.loose_folder()).context(cannot)?;
            for conclusion in [VERDICT, JUDGE_WORKING].map(|name| self.loose_folder().join(name)) {
                conclusion.exists().then(|| fs::remove_file(conclusion)).transpose().context(cannot)?;
            }
        }
        Ok(AttemptRecord { documents, ..AttemptRecord::default() })
    }

    /// Removes its loose files, if it has any.
    pub fn remove_files(&self) {
        remove_folder(&self.loose_folder());
    }

    /// Removes its scenario's folder, if that is only a copy of a record that is about to change.
    pub(crate) fn remove_export(&self) {
        if self.folders != Folders::All {
            remove_folder(&Self { number: None, ..self.clone() }.folder());
        }
    }

    /// The files in its folder.
    pub fn files(&self) -> Result<AttemptFiles> {
        let cannot = || "cannot read the evidence";
        let folder = self.folder();
        let mut found = AttemptFiles::default();
        for path in files::below(&folder).context(cannot)? {
            found.0.insert(files::relative(&path, &folder), fs::read(&path).context(cannot)?);
        }
        Ok(found)
    }

    /// Whether its folder holds a verdict.
    pub(super) fn has_verdict(&self) -> bool {
        self.folder().join(VERDICT).is_file()
    }

    /// Whether its folder holds evidence.
    pub fn has_evidence(&self) -> bool {
        self.folder().join(RESPONSE).is_file()
    }

    /// The scenario as its folder has it: its path, and its text.
    pub(crate) fn snapshot(&self) -> Result<(PathBuf, String)> {
        let path = self.folder().join(SNAPSHOT);
        let text = files::read_text(&path)?;
        Ok((path, text))
    }
}

fn write_below(folder: &Path, path: &str, bytes: &[u8]) -> io::Result<()> {
    let outside = || io::Error::other("a record names a path outside its folder");
    let file = files::inside(folder, path).ok_or_else(outside)?;
    if let Some((inner, _)) = path.rsplit_once('/') {
        fs::create_dir_all(folder.join(inner))?;
    }
    fs::write(file, bytes)
}

fn remove_folder(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(%error, dir = %folder.display(), "cannot remove an attempt's files");
    }
}
