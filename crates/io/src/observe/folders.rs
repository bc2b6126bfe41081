//! What changed in the observed folders during an attempt.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rook_core::grade::check::{FileGlob, Probe};
use rook_core::observe::evidence::{Evidence, FileChange, FileState, Files, WORKDIR};
use rook_core::spec::profile::Observation;
use rook_core::template::{Bindings, Template};

use super::artifacts;
use super::probes::final_bindings;
use super::tree::{FolderBaseline, Tree};
use crate::{Attempt, Target, lock};

fn snapshot(
    target: &Target,
    attempt: &Attempt,
    path: &Path,
    own_last: Option<&Arc<Tree>>,
    private: bool,
) -> Result<Arc<Tree>, String> {
    let previous = own_last.cloned().or_else(|| lock(&target.trees.0).get(path).cloned());
    // rook's own writes are not the agent's.
    let skip = [target.agent.workspace.dir(), target.agent.workspace.home.dir.clone(), attempt.run.dir.to_path_buf()];
    let tree = Tree::take(path, previous.as_deref(), &skip, target.limits().observed_files);
    let tree = Arc::new(tree.map_err(|error| format!("{} could not be observed: {error}", path.display()))?);
    if !private {
        lock(&target.trees.0).insert(path.to_owned(), tree.clone());
    }
    Ok(tree)
}

/// Hashes the observed folders before the first turn. It blocks.
pub fn before(target: &Target, attempt: &Attempt) {
    let named = Bindings { workdir: WORKDIR.into(), ..attempt.bindings.clone() };
    let watch = |folder: &Template| {
        let path = target.root().join(folder.plain(&attempt.bindings));
        let private = Observation::is_private(folder);
        let shown = folder.plain(&named).trim_start_matches("./").trim_end_matches('/').to_owned();
        Ok(FolderBaseline { before: snapshot(target, attempt, &path, None, private)?, shown, path, private })
    };
    let baseline = target.profile.observe.folders.iter().map(watch).collect();
    lock(&attempt.resources).baseline = Some(baseline);
}

/// Hashes them again, notes the changes, and copies the artifacts. It blocks.
pub fn after(target: &Target, attempt: &Attempt, evidence: &mut Evidence) {
    let baseline = lock(&attempt.resources).baseline.take();
    let lost = || Err("the folders' state from before the attempt was lost when rook was stopped".to_owned());
    if let Err(why) = baseline.unwrap_or_else(lost).and_then(|watched| compare(target, attempt, &watched, evidence)) {
        evidence.notes.push(why.clone());
        evidence.fs_note = Some(why);
    }
}

fn compare(
    target: &Target,
    attempt: &Attempt,
    watched: &[FolderBaseline],
    evidence: &mut Evidence,
) -> Result<(), String> {
    let bindings = final_bindings(attempt, evidence);
    let rendered = |(key, probe): (&str, &Probe)| {
        if let Probe::Files(path) = probe { Some((key.to_owned(), FileGlob::render(path, &bindings))) } else { None }
    };
    let watched_globs: BTreeMap<_, _> = attempt.scenario.probes().filter_map(rendered).collect();
    let globs: Vec<_> = watched_globs.values().filter_map(|glob| FileGlob::parse(glob).ok()).collect();
    let mentions = artifacts::mentions(evidence);
    let mut found = Vec::new();
    for folder in watched {
        let now = snapshot(target, attempt, &folder.path, Some(&folder.before), folder.private)?;
        for (name, state, regular) in now.since(&folder.before) {
            if state == FileState::Unchanged && globs.is_empty() && mentions.is_empty() {
                continue;
            }
            let path = name.to_string_lossy().into_owned();
            let attributed = folder.private || attempt.alone;
            let change = FileChange { folder: folder.shown.clone(), path, state, attributed };
            let file: PathBuf = folder.path.join(name).components().collect();
            let checked = globs.iter().any(|glob| glob.covers(&change));
            let named = !mentions.is_empty()
                && [&change.path, &change.full_path(), &*file.to_string_lossy()]
                    .iter()
                    .any(|path| mentions.contains(*path));
            if state != FileState::Unchanged || checked || named {
                found.push((!checked, change, regular.then_some(file)));
            }
        }
    }
    // What a check names comes first, since only so many artifacts are kept.
    found.sort_by_cached_key(|(unchecked, change, _)| (*unchecked, change.full_path()));
    for (_, change, file) in found.iter().filter(|(_, change, _)| change.attributed) {
        if let Some(file) = file {
            artifacts::store_file(
                file,
                change.full_path(),
                change.state == FileState::Unchanged,
                attempt,
                evidence,
                target.limits(),
            );
        }
    }
    let overlapped = !attempt.alone && watched.iter().any(|folder| !folder.private);
    evidence.fs_note = overlapped
        .then(|| "other scenarios ran at the same time, so changes in shared folders are unattributed".into());
    let blind = |(key, glob): (&String, &String)| Some((key.clone(), why_unobservable(target.root(), watched, glob)?));
    evidence.files = Some(Files {
        blind_spots: watched_globs.iter().filter_map(blind).collect(),
        changes: found.into_iter().map(|(_, change, _)| change).collect(),
        watched: watched_globs,
        overlapped,
    });
    Ok(())
}

/// Why a file that `glob` names could have been written unseen.
fn why_unobservable(root: &Path, watched: &[FolderBaseline], glob: &str) -> Option<String> {
    if !watched.iter().any(|folder| folder.path.exists()) {
        return Some(format!("the observed folder {} does not exist", watched.first()?.shown));
    }
    let fixed = Some(FileGlob::fixed_part(glob)).filter(|fixed| !fixed.is_empty())?;
    let from_root = root.join(fixed);
    // An agent with a folder of its own is taken to work there.
    let seen = watched.iter().any(|folder| folder.private || from_root.starts_with(&folder.path));
    (!seen && from_root.exists()).then(|| format!("{fixed} exists outside the observed folders"))
}
