//! Reading users' text files, and replacing files whole.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rook_core::{Context, Problem, Result, limits};
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::PoisonError;
use walkdir::WalkDir;

type Content<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// Text in UTF-8, or in the encoding that a byte-order mark names.
pub fn decode(bytes: &[u8], name: &dyn std::fmt::Display) -> Result<String> {
    let mut text = String::with_capacity(bytes.len());
    decoding(bytes).read_to_string(&mut text).map_err(|_| not_text(name))?;
    Ok(text)
}

fn decoding<R: Read>(bytes: R) -> impl Read + use<R> {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub(crate) fn not_text(name: &dyn std::fmt::Display) -> Problem {
    Problem::new(format!("{name} is not UTF-8 text")).remedy("Save it with the UTF-8 encoding.")
}

/// As [`read_text`], for a file that is too large to hold. Its reader checks that it is UTF-8.
pub(crate) fn open_text(path: &Path) -> Result<impl Read + use<>> {
    note_read(path);
    File::open(path).map(decoding).context(|| format!("cannot read {}", path.display()))
}

/// The files that this process has taken as input. YAML files, of which there can be very many, are not listed.
static READ: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(crate) fn note_read(path: &Path) {
    READ.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned());
}

pub fn all_read() -> Vec<PathBuf> {
    READ.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(|path| fs::canonicalize(path).ok()).collect()
}

pub fn was_read(path: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|path| all_read().contains(&path))
}

pub fn read_text(path: &Path) -> Result<String> {
    note_read(path);
    decode(&fs::read(path).context(|| format!("cannot read {}", path.display()))?, &path.display())
}

/// Reads a YAML file, and refuses one past `limit` without reading it all.
pub(crate) fn read_yaml(path: &Path, limit: usize) -> Result<String> {
    let mut bytes = Vec::with_capacity(4096);
    let read = File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    if read.context(|| format!("cannot read {}", path.display()))? > limit {
        return Err(Problem::new(limits::exceeded(&path.display().to_string(), limit, "yaml_bytes")));
    }
    decode(&bytes, &path.display())
}

pub fn read_text_if_any(path: &Path) -> Result<Option<String>> {
    path.is_file().then(|| read_text(path)).transpose()
}

/// Replaces a file in one step, so that no reader or crash sees half of it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, &|file| file.write_all(content.as_ref()))
}

/// As [`write`], for content too large to hold.
pub fn write_with(path: &Path, content: Content) -> Result<()> {
    let mode = fs::metadata(path).map_or(0o644, |existing| super::os::mode(&existing));
    replace(path, content, mode).context(|| format!("cannot write {}", path.display()))
}

pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, &|file| file.write_all(content.as_ref()), 0o600)
        .context(|| format!("cannot write {}", path.display()))
}

pub fn pretty(value: &impl Serialize) -> String {
    format!("{:#}\n", serde_json::json!(value))
}

fn replace(path: &Path, content: Content, mode: u32) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    // A device or pipe, such as /dev/stdout, is written to and never replaced.
    if fs::metadata(&path).is_ok_and(|existing| !existing.is_file()) {
        return content(&mut File::create(path)?);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(super::os::permissions(mode)).tempfile_in(folder)?;
    let mut buffered = io::BufWriter::new(&mut file);
    content(&mut buffered).and_then(|()| buffered.flush())?;
    drop(buffered);
    file.persist(&path).map(drop).map_err(|error| error.error)
}

/// The files below `folder`, in no set order. A missing folder has none, and links are not followed.
pub fn below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = folder.is_dir().then(|| WalkDir::new(folder)).into_iter().flatten();
    let files =
        entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.depth() == 0 || entry.file_type().is_dir()));
    files.map(|entry| Ok(entry?.into_path())).collect()
}

/// The YAML files below `folder`, in order.
pub(crate) fn yaml_below(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(linked_below(folder)?.into_iter().filter(|path| is_yaml(path)).collect())
}

pub(crate) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
}

/// The files below `folder` in order, but for those that are hidden, installed, recorded or of a run. Links to folders are followed, each folder once.
pub fn linked_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut seen = std::collections::HashSet::new();
    let is_left_out = |folder: &Path| {
        name(folder).starts_with('.')
            || name(folder) == "node_modules"
            || is_kept_beside_a_suite(folder)
            || folder.join("journal.jsonl").is_file()
    };
    let is_new = |entry: &walkdir::DirEntry| {
        !entry.file_type().is_dir()
            || ((entry.depth() == 0 || !is_left_out(entry.path())) && seen.insert(entry.path().canonicalize().ok()))
    };
    let walk = folder.is_dir().then(|| WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_new));
    let mut found = Vec::new();
    for entry in walk.into_iter().flatten() {
        match entry {
            Ok(entry) => found.extend((!entry.file_type().is_dir()).then(|| entry.into_path())),
            Err(error) if error.loop_ancestor().is_some() => {}
            // A broken link is listed, so that whoever wants its file is told.
            Err(error) if error.path().is_some_and(|path| !path.exists()) => {
                found.extend(error.path().map(Path::to_owned))
            }
            Err(error) => return Err(error).context(|| format!("cannot list {}", folder.display())),
        }
    }
    found.retain(|path| !name(path).starts_with('.'));
    found.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(found)
}

/// Whether `folder` holds a suite's recordings or snapshots.
pub(crate) fn is_kept_beside_a_suite(folder: &Path) -> bool {
    folder.extension().is_some_and(|ending| ending == "recordings" || ending == "snapshots")
}

pub(crate) fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<_> = entries.filter(|path| path.is_dir() && !name(path).starts_with('.')).collect();
    found.sort();
    found
}

pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let kind = entry.file_type();
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if kind.is_dir() || entry.depth() == 0 {
            fs::create_dir_all(target)?;
        } else if kind.is_symlink() {
            // An earlier copy may have left it.
            let _ = fs::remove_file(&target);
            super::os::symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// `path` below `folder`, if it is a plain relative path that cannot lead out of it.
pub fn inside(folder: &Path, path: &str) -> Option<PathBuf> {
    let plain = Path::new(path).components().all(|part| matches!(part, std::path::Component::Normal(_)));
    (plain && !path.is_empty()).then(|| folder.join(path))
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn relative(path: &Path, base: &Path) -> String {
    path.strip_prefix(base).unwrap_or(path).to_string_lossy().into_owned()
}

/// Reads a file that an agent may have made or swapped: no link is followed, and no FIFO waited on.
pub(crate) fn read_regular(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let (file, metadata) = super::os::open_regular(path)?;
    if metadata.len() > limit as u64 {
        return Err(io::Error::other(limits::exceeded("it", limit, "artifact_bytes")));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut bytes).map(|_| bytes)
}

/// Parses a YAML file that rook or TestMu's Rook wrote.
pub(crate) fn parse_yaml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    rook_core::yaml::parse(&path.display().to_string(), &read_text(path)?)
}
