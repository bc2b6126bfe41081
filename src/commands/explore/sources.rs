//! The files of a codebase or document that `explore` may read: what git would track, less anything that holds keys.

use std::path::Path;

use rook_authoring::author::{Source, holds_keys};
use rook_core::{Context, Result};

use rook_io::sys::files;

const LARGEST: u64 = 512 << 10;
const MOST: usize = 20_000;

/// Paths are given from `root`. `readable` can veto one.
pub(crate) fn read(start: &Path, root: &Path, readable: &dyn Fn(&str) -> bool) -> Result<Vec<Source>> {
    let start = start.canonicalize().context(|| format!("cannot open {}", start.display()))?;
    let mut walk = ignore::WalkBuilder::new(start);
    walk.hidden(false).require_git(false).max_filesize(Some(LARGEST)).sort_by_file_path(Ord::cmp);
    walk.filter_entry(|entry| {
        ![".git", ".testmuai", "node_modules", ".venv"].iter().any(|name| entry.file_name() == *name)
    });
    let read = |entry: ignore::DirEntry| {
        let path = Some(files::relative(entry.path(), root)).filter(|path| readable(path))?;
        let text =
            files::read_text(entry.path()).ok().filter(|text| !text.contains('\0') && !holds_keys(&path, text))?;
        Some(Source { path, text })
    };
    Ok(walk
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .take(MOST)
        .filter_map(read)
        .collect())
}
