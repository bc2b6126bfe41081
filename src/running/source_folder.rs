//! The files round one that is imported, and the writing of what comes of it.

use std::path::{Component, Path, PathBuf};

use rook_authoring::import::{Files, TableRow};
use rook_core::{Context, Problem, Result};

use rook_io::sys::files;
use rook_io::workspace::table;
use rook_io::workspace::variables::Variables;

/// An import holds its files in memory many times over.
const MOST_BYTES: u64 = 64 << 20;

/// The folder of the file that is imported.
pub(crate) struct SourceFolder<'a> {
    pub(crate) path: PathBuf,
    pub(crate) variables: &'a Variables,
    /// Columns that the user has named, which tell a table's header from a title.
    pub(crate) columns: Vec<String>,
}

impl SourceFolder<'_> {
    fn file(&self, path: &str) -> Result<PathBuf> {
        let file = self.path.join(path);
        match std::fs::metadata(&file).context(|| format!("cannot read {path}"))? {
            found if !found.is_file() => Err(Problem::new(format!("{path} is not a file"))),
            found if found.len() > MOST_BYTES => {
                Err(Problem::new(format!("{path} is past an import's limit of 64 MiB")).remedy("Split it."))
            }
            _ => Ok(file),
        }
    }
}

impl Files for SourceFolder<'_> {
    fn read(&self, path: &str) -> Result<String> {
        Ok(files::read_text(&self.file(path)?)?.replace("\r\n", "\n"))
    }

    fn rows(&self, path: &str) -> Result<Vec<TableRow>> {
        let usual = ["goal", "input", "question", "prompt", "query", "__expected"].map(String::from);
        table::texts(&self.file(path)?, path, &usual.iter().chain(&self.columns).collect::<Vec<_>>())
    }

    fn matching(&self, pattern: &str) -> Vec<String> {
        if self.path.join(pattern).is_file() {
            return vec![pattern.to_owned()];
        }
        let pattern = pattern.trim_start_matches("./");
        let Some(wildcard) = pattern.find(['*', '?', '{', '[']) else { return Vec::new() };
        let Ok(glob) = globset::GlobBuilder::new(pattern).literal_separator(true).build() else { return Vec::new() };
        let matcher = glob.compile_matcher();
        let start = &pattern[..pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1)];
        let folder = self.path.join(start);
        let below = files::linked_below(&folder).unwrap_or_default();
        let named = below.iter().map(|file| format!("{start}{}", files::relative(file, &folder)));
        let mut found: Vec<_> = named.filter(|name| matcher.is_match(name)).collect();
        found.sort();
        found
    }

    fn is_set(&self, variable: &str) -> bool {
        self.variables.get(variable).is_some()
    }
}

/// The relative path from the folder `from`, which need not exist yet, to the folder `to`.
pub(crate) fn way(from: &Path, to: &Path) -> Result<String> {
    let real = |path: &Path| {
        let whole =
            std::path::absolute(Path::new(".").join(path)).context(|| format!("cannot find {}", path.display()))?;
        let existing =
            whole.ancestors().find_map(|own| Some((own.canonicalize().ok()?, whole.strip_prefix(own).ok()?)));
        Ok::<_, Problem>(existing.map_or(whole.clone(), |(start, rest)| start.join(rest)))
    };
    let from = real(from)?;
    let to = real(to)?;
    let shared = from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(to.components().skip(shared)).collect();
    Ok(if way.as_os_str().is_empty() { ".".into() } else { way.to_string_lossy().into_owned() })
}

/// Refuses the files that would replace one with another content, and gives those that are not there yet.
pub(crate) fn not_yet_written(wanted: Vec<(PathBuf, String)>, remedy: &str) -> Result<Vec<(PathBuf, String)>> {
    let (there, new): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|(path, _)| path.symlink_metadata().is_ok());
    let differs = |(path, content): &&(PathBuf, String)| files::read_text(path).ok().as_ref() != Some(content);
    let refusal = |(path, _): &(PathBuf, _)| {
        Problem::new(format!("{} exists, and an import overwrites nothing", path.display())).remedy(remedy)
    };
    Problem::all(there.iter().filter(differs).map(refusal).collect())?;
    Ok(new)
}
