//! Evidence of what the agent did: changes to files, artifacts, and probes of the target's state.

mod answer_file;
mod artifacts;
mod probes;
mod tree;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rook_core::check::{FileGlob, Probe};
use rook_core::evidence::{Evidence, FileChange, FileState, Files, WORKDIR};
use rook_core::profile::Observation;
use rook_core::template::{Bindings, Template};

pub(crate) use answer_file::{AnswerFile, TurnStart};
pub(crate) use artifacts::keep_hook_state;
pub use artifacts::{artifact_texts, fetch_links, mask_in_place};
pub use probes::{command_checks, probe_target};
pub use tree::Tree;

use crate::{Attempt, Rig, lock};

/// The last snapshot of each shared folder, which spares the next one from reading every file again.
#[derive(Default)]
pub(crate) struct Trees(Mutex<HashMap<PathBuf, Arc<Tree>>>);

/// An observed folder, as it was before the attempt.
pub(crate) struct Watched {
    shown: String,
    path: PathBuf,
    private: bool,
    before: Arc<Tree>,
}

fn snapshot(
    rig: &Rig,
    attempt: &Attempt,
    path: &Path,
    own_last: Option<&Arc<Tree>>,
    private: bool,
) -> Result<Arc<Tree>, String> {
    let previous = own_last.cloned().or_else(|| lock(&rig.trees.0).get(path).cloned());
    // rook's own writes are not the agent's.
    let skip = [rig.agent.workspace.dir(), rig.agent.workspace.home.dir.clone(), attempt.run_dir.to_path_buf()];
    let tree = Tree::take(path, previous.as_deref(), &skip, rig.limits().observed_files);
    let tree = Arc::new(tree.map_err(|error| format!("{} could not be observed: {error}", path.display()))?);
    if !private {
        lock(&rig.trees.0).insert(path.to_owned(), tree.clone());
    }
    Ok(tree)
}

/// Hashes the observed folders before the first turn. It blocks.
pub fn before(rig: &Rig, attempt: &Attempt) {
    let named = Bindings { workdir: WORKDIR.into(), ..attempt.bindings.clone() };
    let watch = |folder: &Template| {
        let (path, private) = (rig.root().join(folder.plain(&attempt.bindings)), Observation::is_private(folder));
        let shown = folder.plain(&named).trim_start_matches("./").trim_end_matches('/').to_owned();
        Ok(Watched { before: snapshot(rig, attempt, &path, None, private)?, shown, path, private })
    };
    let baseline = rig.profile.observe.folders.iter().map(watch).collect();
    lock(&attempt.held).baseline = Some(baseline);
}

/// Hashes them again, notes the changes, and copies the artifacts. It blocks.
pub fn after(rig: &Rig, attempt: &Attempt, evidence: &mut Evidence) {
    let baseline = lock(&attempt.held).baseline.take();
    let lost = || Err("the folders' state from before the attempt was lost when rook was stopped".to_owned());
    if let Err(why) = baseline.unwrap_or_else(lost).and_then(|watched| compare(rig, attempt, &watched, evidence)) {
        evidence.notes.push(why.clone());
        evidence.fs_note = Some(why);
    }
}

fn compare(rig: &Rig, attempt: &Attempt, watched: &[Watched], evidence: &mut Evidence) -> Result<(), String> {
    let bindings = final_bindings(attempt, evidence);
    let rendered = |(key, probe): (&str, &Probe)| {
        if let Probe::Files(path) = probe { Some((key.to_owned(), FileGlob::render(path, &bindings))) } else { None }
    };
    let watched_globs: BTreeMap<_, _> = attempt.scenario.probes().filter_map(rendered).collect();
    let globs: Vec<_> = watched_globs.values().filter_map(|glob| FileGlob::parse(glob).ok()).collect();
    let mentions = artifacts::mentions(evidence);
    let mut found = Vec::new();
    for folder in watched {
        let now = snapshot(rig, attempt, &folder.path, Some(&folder.before), folder.private)?;
        for (name, state, regular) in now.since(&folder.before) {
            if state == FileState::Unchanged && globs.is_empty() && mentions.is_empty() {
                continue;
            }
            let (path, attributed) = (name.to_string_lossy().into_owned(), folder.private || attempt.alone);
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
            artifacts::keep_file(
                file,
                change.full_path(),
                change.state == FileState::Unchanged,
                attempt,
                evidence,
                rig.limits(),
            );
        }
    }
    let overlapped = !attempt.alone && watched.iter().any(|folder| !folder.private);
    evidence.fs_note = overlapped
        .then(|| "other scenarios ran at the same time, so changes in shared folders are unattributed".into());
    let blind = |(key, glob): (&String, &String)| Some((key.clone(), blind_spot(rig.root(), watched, glob)?));
    evidence.files = Some(Files {
        blind_spots: watched_globs.iter().filter_map(blind).collect(),
        changes: found.into_iter().map(|(_, change, _)| change).collect(),
        watched: watched_globs,
        overlapped,
    });
    Ok(())
}

/// Why a file that `glob` names could have been written unseen.
fn blind_spot(root: &Path, watched: &[Watched], glob: &str) -> Option<String> {
    if !watched.iter().any(|folder| folder.path.exists()) {
        return Some(format!("the observed folder {} does not exist", watched.first()?.shown));
    }
    let fixed = Some(FileGlob::fixed_part(glob)).filter(|fixed| !fixed.is_empty())?;
    let from_root = root.join(fixed);
    // An agent with a folder of its own is taken to work there.
    let seen = watched.iter().any(|folder| folder.private || from_root.starts_with(&folder.path));
    (!seen && from_root.exists()).then(|| format!("{fixed} exists outside the observed folders"))
}

/// The attempt's bindings, with what its conversation came to know.
fn final_bindings(attempt: &Attempt, evidence: &Evidence) -> Bindings {
    Bindings {
        conversation: evidence.conversation.clone().unwrap_or_else(|| evidence.execution.clone()),
        handle: evidence.handle.clone().unwrap_or_default(),
        turn: evidence.turns,
        ..attempt.bindings.clone()
    }
}

/// Stops the attempt's recording proxy, and takes the calls that passed through it.
pub fn take_proxied_calls(rig: &Rig, attempt: &Attempt, evidence: &mut Evidence) {
    let mut held = lock(&attempt.held);
    held.socket = None;
    let Some(proxy) = held.proxy.take() else { return };
    match proxy.finish() {
        // An agent that never connected may be using its own servers, unseen.
        (_, servers) if servers.is_empty() => {
            evidence.notes.push("the agent never connected to a server in {{mcp_config}}".into())
        }
        (calls, servers) => {
            if evidence.calls.is_none() || evidence.calls_partial {
                evidence.unseen_servers =
                    rig.mcp.names().filter(|name| !servers.contains(*name)).map(str::to_owned).collect();
            }
            evidence.merge_calls(calls);
            evidence.mcp_servers.extend(servers);
        }
    }
}
