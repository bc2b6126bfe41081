//! A snapshot of a folder: the blake3 hash of every file in it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use rayon::prelude::*;
use rook_core::limits;
use rook_core::observe::evidence::FileState;

use crate::sys::os::{self, FileStamp};

/// The files of a folder at one moment.
pub struct Tree {
    taken: SystemTime,
    /// By path from the root.
    files: HashMap<OsString, FileRecord>,
}

#[derive(Clone, Copy)]
struct FileRecord {
    stamp: FileStamp,
    hash: blake3::Hash,
    regular: bool,
}

struct Walk<'a> {
    previous: Option<&'a Tree>,
    skip: &'a [PathBuf],
    limit: usize,
    count: AtomicUsize,
}

type FoundFiles = io::Result<Vec<(OsString, FileRecord)>>;

impl Tree {
    /// A file is read again unless its stamp is as in `previous`, and was already settled when that was taken.
    pub fn take(root: &Path, previous: Option<&Tree>, skip: &[PathBuf], limit: usize) -> io::Result<Self> {
        let taken = SystemTime::now();
        let walk = Walk { previous, skip, limit, count: AtomicUsize::new(0) };
        // The root is the user's own choice, so a link there is followed. No other is.
        let found = unless_gone(
            fs::canonicalize(root).and_then(|root| walk.visit(&root, OsString::new(), &fs::metadata(&root)?)),
        )?;
        Ok(Self { taken, files: found.into_iter().collect() })
    }

    /// Every file of either snapshot, with what became of it and whether it is now a regular file.
    pub(super) fn since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = (&'a OsString, FileState, bool)> {
        let present = self.files.iter().map(|(path, now)| {
            let state = match before.files.get(path) {
                None => FileState::Created,
                Some(then) if then.hash != now.hash => FileState::Modified,
                Some(_) => FileState::Unchanged,
            };
            (path, state, now.regular)
        });
        present.chain(
            before
                .files
                .keys()
                .filter(|path| !self.files.contains_key(*path))
                .map(|path| (path, FileState::Deleted, false)),
        )
    }
}

impl Walk<'_> {
    fn visit(&self, path: &Path, name: OsString, metadata: &Metadata) -> FoundFiles {
        if !metadata.is_dir() {
            let seen = self.file_record(path, &name, metadata)?;
            return Ok(vec![(name, seen)]);
        }
        if !name.is_empty() && self.skip.iter().any(|skipped| skipped == path) {
            return Ok(Vec::new());
        }
        let entries: Vec<_> = fs::read_dir(path)?.take(self.limit + 1).collect::<io::Result<_>>()?;
        let files = entries.iter().filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_dir())).count();
        if self.count.fetch_add(files, Ordering::Relaxed) + files > self.limit || entries.len() > self.limit {
            return Err(io::Error::other(limits::exceeded("the number of files", self.limit, "observed_files")));
        }
        let child = |entry: &fs::DirEntry| {
            let name = Path::new(&name).join(entry.file_name()).into_os_string();
            unless_gone(entry.metadata().and_then(|metadata| self.visit(&entry.path(), name, &metadata)))
        };
        let found: Vec<_> = entries.par_iter().map(child).collect::<io::Result<_>>()?;
        Ok(found.into_iter().flatten().collect())
    }

    fn file_record(&self, path: &Path, name: &OsString, metadata: &Metadata) -> io::Result<FileRecord> {
        let stamp = FileStamp::of(metadata);
        let known = self
            .previous
            .and_then(|tree| tree.files.get(name).filter(|seen| seen.stamp == stamp && stamp.settled_by(tree.taken)));
        let hash = match known {
            Some(seen) => return Ok(*seen),
            None if metadata.is_symlink() => {
                blake3::derive_key("link", fs::read_link(path)?.as_os_str().as_encoded_bytes()).into()
            }
            None if !metadata.is_file() => blake3::derive_key("special", &[]).into(),
            None => match hash_file(path) {
                // A file that cannot be read still shows a change through its stamp.
                Err(error) if error.kind() != io::ErrorKind::NotFound => blake3::hash(format!("{stamp:?}").as_bytes()),
                hash => hash?,
            },
        };
        Ok(FileRecord { stamp, hash, regular: metadata.is_file() })
    }
}

/// Not through a memory map: an agent that truncated the file would crash rook.
fn hash_file(path: &Path) -> io::Result<blake3::Hash> {
    let (file, metadata) = os::open_regular(path)?;
    // Only as far as its size was, since a log can grow faster than it is read.
    Ok(blake3::Hasher::new().update_reader(file.take(metadata.len()))?.finalize())
}

fn unless_gone(found: FoundFiles) -> FoundFiles {
    found.or_else(|error| {
        if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
            Ok(Vec::new())
        } else {
            Err(error)
        }
    })
}

/// The last snapshot of each shared folder, which spares the next one from reading every file again.
#[derive(Default)]
pub(crate) struct TreeCache(pub(super) Mutex<HashMap<PathBuf, Arc<Tree>>>);

/// An observed folder, as it was before the attempt.
pub(crate) struct FolderBaseline {
    pub(super) shown: String,
    pub(super) path: PathBuf,
    pub(super) private: bool,
    pub(super) before: Arc<Tree>,
}
