//! Notices that files which tests may be made of have changed.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rook_core::{Problem, Result};

use crate::sys::files;

/// What a plan is made from.
const TESTS: [&str; 10] = ["yaml", "yml", "jsonl", "ndjson", "csv", "tsv", "xlsx", "xlsm", "xls", "ods"];
/// What a script or an agent may load: code, prompts and settings.
const LOADED: [&str; 13] = ["py", "js", "mjs", "cjs", "ts", "sh", "md", "txt", "json", "toml", "jinja", "j2", "prompt"];
const MOST_ENTRIES: usize = 200_000;

/// The size and time of every such file below some folders.
#[derive(Clone, PartialEq)]
pub struct FileStamps(HashMap<PathBuf, (u64, Option<SystemTime>)>);

pub fn may_be_loaded(path: &Path) -> bool {
    has_ending(path, &LOADED)
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    files::name(path).rsplit_once('.').is_some_and(|(_, ending)| endings.contains(&ending.to_lowercase().as_str()))
}

/// Leaves out runs, hidden folders other than the workspace's own, and what package managers fill.
fn may_hold_tests(folder: &Path) -> bool {
    let name = files::name(folder);
    let is_hidden = name.starts_with('.') && name != ".testmuai";
    let is_generated = ["node_modules", "__pycache__", "runs"].contains(&name.as_str())
        || ["run.yaml", "pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|marker| folder.join(marker).exists());
    !is_hidden && !is_generated && !files::is_kept_beside_a_suite(folder)
}

impl FileStamps {
    pub fn below(folders: &BTreeSet<PathBuf>) -> Result<Self> {
        let mut stamps = HashMap::new();
        for folder in folders {
            let mut walk = ignore::WalkBuilder::new(folder);
            walk.standard_filters(false).follow_links(true);
            walk.filter_entry(|entry| {
                entry.file_type().is_none_or(|kind| !kind.is_dir()) || may_hold_tests(entry.path())
            });
            for (n, entry) in walk.build().flatten().enumerate() {
                if n >= MOST_ENTRIES {
                    return Err(Problem::new(format!(
                        "{} holds over {MOST_ENTRIES} files, which is too many to watch",
                        folder.display()
                    ))
                    .remedy("Keep the tests in a folder of their own, and start there."));
                }
                let is_watched = may_be_loaded(entry.path()) || has_ending(entry.path(), &TESTS);
                if let Some(file) = is_watched.then(|| entry.metadata().ok()).flatten() {
                    stamps.insert(entry.into_path(), (file.len(), file.modified().ok()));
                }
            }
        }
        Ok(Self(stamps))
    }

    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// The files that were added, changed or removed.
    pub fn changed_since(&self, earlier: &Self) -> BTreeSet<PathBuf> {
        let all = self.0.keys().chain(earlier.0.keys());
        all.filter(|path| self.0.get(*path) != earlier.0.get(*path)).cloned().collect()
    }
}
