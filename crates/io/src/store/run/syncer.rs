//! Gets a run onto the disk itself. It syncs in groups: a sync for each file costs about ten times as much.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rook_core::run::record::Folders;

use super::pack;
use super::store::{JOURNAL, RunStore};
use super::stored_attempt::{HOOK_STATE, loose_root};
use crate::sys::{files, os};

/// Syncing the whole file system also waits for other programs' data, which a run of so few attempts should not.
const FEW_ATTEMPTS: usize = 20;

/// Syncs one run.
pub struct FileSyncer {
    run: Arc<Path>,
    loose: PathBuf,
    is_small: bool,
}

impl FileSyncer {
    pub fn new(run: &RunStore, folders: Folders, attempts: usize) -> Self {
        Self { run: run.dir.clone(), loose: run.dir.join(loose_root(folders)), is_small: attempts <= FEW_ATTEMPTS }
    }

    /// The packs go first, since the journal points into them.
    pub fn sync_journal(&self) -> io::Result<()> {
        let newest = pack::numbers(&self.run).into_iter().max().map(|number| pack::path(&self.run, number));
        newest.into_iter().chain([self.run.join(JOURNAL)]).try_for_each(|path| File::open(path)?.sync_data())
    }

    pub fn sync_all(&self) -> io::Result<()> {
        let folder = File::open(&self.run)?;
        if !self.is_small && self.loose.exists() {
            return os::sync_file_system(&folder);
        }
        let at_the_top = fs::read_dir(&self.run)?.flatten().map(|entry| entry.path());
        let paths = at_the_top.chain(files::below(&self.loose)?).chain(files::below(&self.run.join(HOOK_STATE))?);
        let files: Vec<_> = paths.filter_map(|path| Some(os::open_regular(&path).ok()?.0)).chain([folder]).collect();
        // Syncs that wait together share one flush of the disk.
        std::thread::scope(|scope| {
            let syncing = files
                .chunks(files.len().div_ceil(4))
                .map(|own| scope.spawn(|| own.iter().try_for_each(File::sync_data)));
            syncing.collect::<Vec<_>>().into_iter().try_for_each(|thread| thread.join().unwrap_or(Ok(())))
        })
    }
}
