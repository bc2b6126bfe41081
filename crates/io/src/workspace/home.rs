//! The user's own folder: stored values, grants, approvals and transcripts. A workspace cannot write to it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rook_core::limits::Limits;
use rook_core::{Context, Problem, Result};
use serde_json::Value;

use crate::sys::files;
use crate::workspace::settings::{self, Settings};

/// The folder, and the settings in it.
#[derive(Debug, Clone)]
pub struct Home {
    pub dir: PathBuf,
    pub settings: Settings,
}

impl Home {
    pub fn open() -> Result<Self> {
        let named = std::env::var_os("ROOK_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let dir = named.or_else(|| Some(std::env::home_dir()?.join(".testmuai/rook")));
        let dir = dir.ok_or_else(|| Problem::new("there is no home folder").remedy("Set ROOK_HOME."))?;
        Self::at(dir)
    }

    pub fn at(dir: PathBuf) -> Result<Self> {
        let dir = std::path::absolute(&dir).unwrap_or(dir);
        Ok(Self { settings: Settings::read(&dir.join("settings.json"))?, dir })
    }

    /// Changes a JSON file of home's, under a lock, so that two rooks lose nothing of each other's.
    pub fn update<T>(&self, file: &str, change: impl FnOnce(&mut Value) -> T) -> Result<T> {
        let locked =
            crate::sys::os::create_private_folder(&self.dir).and_then(|()| File::create(self.dir.join(".lock")));
        let _lock = locked
            .and_then(|lock| lock.lock().map(|()| lock))
            .context(|| format!("cannot write to {}", self.dir.display()))?;
        let path = self.dir.join(file);
        let mut document = settings::document(&path)?;
        let result = change(&mut document);
        files::write_private(&path, files::pretty(&document)).map(|()| result)
    }

    /// Changes the part of `settings.json` that belongs to the workspace at `root`.
    pub fn update_workspace<T>(&self, root: &Path, change: impl FnOnce(&mut Value) -> T) -> Result<T> {
        self.update("settings.json", |settings| {
            change(settings::section(settings, &["workspaces", &root.to_string_lossy()]))
        })
    }

    pub fn values(&self, root: &Path) -> Result<BTreeMap<String, String>> {
        let document = settings::document(&self.dir.join("env.json"))?;
        let values = document[root.to_string_lossy().as_ref()].as_object().into_iter().flatten();
        Ok(values.map(|(name, value)| (name.clone(), rook_core::json::as_text(value))).collect())
    }

    /// Stores a value for the workspace at `root`, or removes it. Returns whether there was one before.
    pub fn set_value(&self, root: &Path, name: &str, value: Option<&str>) -> Result<bool> {
        self.update("env.json", |document| {
            let values = settings::section(document, &[&root.to_string_lossy()]).as_object_mut();
            values
                .and_then(|values| match value {
                    Some(value) => values.insert(name.to_owned(), value.into()),
                    None => values.shift_remove(name),
                })
                .is_some()
        })
    }

    pub fn sessions(&self) -> PathBuf {
        self.dir.join("sessions")
    }

    /// Removes the transcripts that are too old, then the oldest until the rest fit. One being written stays.
    ///
    /// Weighing every session would slow each small run, so a tally is kept, and checked in full once an hour.
    pub fn prune_sessions(&self, limits: &Limits) {
        let tally = self.dir.join("sessions.tally");
        let now = crate::sys::clock::now_ms();
        let newest = fs::read_dir(self.sessions()).into_iter().flatten().flatten().map(|entry| entry.file_name()).max();
        let added = newest.map_or(0, |name| weight(&self.sessions().join(name)));
        let counted = fs::read(&tally).ok().and_then(|bytes| serde_json::from_slice::<(u64, u64)>(&bytes).ok());
        let counted = counted
            .map(|(at, bytes)| (at, bytes.saturating_add(added)))
            .filter(|(at, bytes)| now.abs_diff(*at) < 3_600_000 && *bytes <= limits.transcript_bytes);
        // What cannot be removed or noted now is tried again after the next run.
        let _ = fs::write(
            tally,
            serde_json::json!(counted.unwrap_or_else(|| (now, self.remove_excess(limits)))).to_string(),
        );
    }

    /// Returns the bytes that remain.
    fn remove_excess(&self, limits: &Limits) -> u64 {
        let oldest = SystemTime::now().checked_sub(Duration::from_secs(limits.transcript_days.saturating_mul(86_400)));
        let mut seen_bytes = 0;
        let mut kept_bytes = 0;
        for session in files::subfolders(&self.sessions()).into_iter().rev() {
            let Ok(transcript) = File::open(session.join("transcript.jsonl")) else { continue };
            let bytes = weight(&session);
            seen_bytes += bytes;
            let expired =
                transcript.metadata().and_then(|file| file.modified()).is_ok_and(|written| Some(written) < oldest);
            let removed = (expired || seen_bytes > limits.transcript_bytes)
                && transcript.try_lock().is_ok()
                && fs::remove_dir_all(session).is_ok();
            kept_bytes += if removed { 0 } else { bytes };
        }
        kept_bytes
    }
}

fn weight(session: &Path) -> u64 {
    files::below(session).into_iter().flatten().filter_map(|file| Some(fs::metadata(file).ok()?.len())).sum()
}
