//! One attempt's files in a run. Every byte that is written goes through the masker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rook_core::check::GradingInput;
use rook_core::evidence::{Artifact, Evidence};
use rook_core::secret::{Masker, first_masked};
use rook_core::verdict::Verdict;
use rook_core::{Context, Result, yaml};
use serde_json::Value;

use crate::files;

const SNAPSHOT: &str = "snapshot.yaml";
const REQUEST: &str = "request.json";
const RESPONSE: &str = "response.json";
const VERDICT: &str = "verdict.yaml";
const HOOKS: &str = "hooks.json";
const JUDGE_WORKING: &str = "evidence/judge-working.json";
const ARTIFACTS: &str = "artifacts";
pub(super) const HOOK_STATE: &str = "hook-state";

/// An attempt's place in a run, as [`RunStore::attempt`](super::RunStore::attempt) gives it.
#[derive(Debug, Clone)]
pub struct StoredAttempt {
    dir: PathBuf,
}

/// Some of an attempt's files. They count only once the journal says so, so they are written in place.
#[derive(Default)]
pub struct AttemptFiles {
    /// The scenario's text.
    pub snapshot: Option<String>,
    pub request: Option<Value>,
    pub evidence: Option<Evidence>,
    pub verdict: Option<Verdict>,
    /// What each hook did.
    pub hooks: Option<Value>,
    /// The judge's prompts and raw replies.
    pub judge_working: Option<Value>,
    /// What a worker wrote and masked.
    pub imported: PackedFiles,
}

/// All of an attempt's files by their paths, as they travel from a worker to its coordinator.
#[derive(Default)]
pub struct PackedFiles(pub(crate) BTreeMap<String, Vec<u8>>);

impl PackedFiles {
    pub fn verdict(&self) -> Option<Verdict> {
        yaml::parse(VERDICT, &String::from_utf8_lossy(self.0.get(VERDICT)?)).ok()
    }

    pub fn drop_verdict(&mut self) {
        self.0.remove(VERDICT);
    }
}

impl StoredAttempt {
    pub(super) fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub(super) fn below(mut self, path: &str) -> Self {
        self.dir.push(path);
        self
    }

    /// Where a person finds its files.
    pub fn location(&self) -> &Path {
        &self.dir
    }

    /// The folder that its hooks keep their state in.
    pub(crate) fn hook_state(&self) -> PathBuf {
        self.dir.join(HOOK_STATE)
    }

    pub fn write(&self, files: &AttemptFiles, masker: &Masker) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        for (path, bytes) in &files.imported.0 {
            self.write_file(path, &masker.bytes(bytes))?;
        }
        if let Some(source) = &files.snapshot {
            self.write_file(SNAPSHOT, masked_yaml(source, masker).as_bytes())?;
        }
        if let Some(evidence) = &files.evidence {
            self.write_file(RESPONSE, masker.pretty_json(evidence).as_bytes())?;
        }
        for (path, document) in
            [(REQUEST, &files.request), (HOOKS, &files.hooks), (JUDGE_WORKING, &files.judge_working)]
        {
            if let Some(document) = document {
                self.write_file(path, masker.pretty_json(document).as_bytes())?;
            }
        }
        if let Some(verdict) = &files.verdict {
            self.write_file(VERDICT, masker.yaml(verdict).as_bytes())?;
        }
        Ok(())
    }

    fn write_file(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let outside = || io::Error::other("a worker sent a path outside its folder");
        let file = files::inside(&self.dir, path).ok_or_else(outside)?;
        if let Some((folder, _)) = path.rsplit_once('/') {
            fs::create_dir_all(self.dir.join(folder))?;
        }
        fs::write(file, bytes)
    }

    /// Stores a file that the agent produced, and returns its `stored_as`.
    pub(crate) fn write_artifact(
        &self,
        number: usize,
        name: &str,
        bytes: &[u8],
        masker: &Masker,
    ) -> io::Result<String> {
        // The agent chose the name, so only harmless characters of it are kept.
        let harmless = |c: char| if c.is_ascii_alphanumeric() || "._-".contains(c) { c } else { '_' };
        let name: String = masker.text(name).chars().map(harmless).collect();
        let stored_as = format!("{ARTIFACTS}/{number:02}-{}", &name[name.len().saturating_sub(80)..]);
        self.write_file(&stored_as, &masker.bytes(bytes))?;
        Ok(stored_as)
    }

    /// Writes the verdict of a scenario's attempts together, beside the snapshot of the one that decided it.
    pub(super) fn write_roll_up(&self, verdict: &Verdict, deciding: &Self) -> Result<()> {
        files::write(&self.dir.join(VERDICT), yaml::to_string(verdict))?;
        files::write(&self.dir.join(SNAPSHOT), deciding.snapshot()?.1)
    }

    /// Takes another run's evidence for this attempt, without what was concluded from it.
    pub(crate) fn copy_evidence_from(&self, other: &Self) -> io::Result<()> {
        files::copy_tree(&other.dir, &self.dir)?;
        for conclusion in [VERDICT, JUDGE_WORKING].map(|name| self.dir.join(name)) {
            if conclusion.exists() {
                fs::remove_file(conclusion)?;
            }
        }
        Ok(())
    }

    /// Removes its files, if it has any.
    pub fn remove(&self) {
        if let Err(error) = fs::remove_dir_all(&self.dir)
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(%error, dir = %self.dir.display(), "cannot remove an attempt's files");
        }
    }

    pub fn pack(&self) -> Result<PackedFiles> {
        let cannot = || "cannot read the evidence";
        let mut packed = PackedFiles::default();
        for path in files::below(&self.dir).context(cannot)? {
            packed.0.insert(files::relative(&path, &self.dir), fs::read(&path).context(cannot)?);
        }
        Ok(packed)
    }

    pub(super) fn has_verdict(&self) -> bool {
        self.dir.join(VERDICT).is_file()
    }

    pub(super) fn has_evidence(&self) -> bool {
        self.dir.join(RESPONSE).is_file()
    }

    /// The scenario as it was run: its path, and its text.
    pub(crate) fn snapshot(&self) -> Result<(PathBuf, String)> {
        let path = self.dir.join(SNAPSHOT);
        let text = files::read_text(&path)?;
        Ok((path, text))
    }

    pub fn verdict(&self) -> Result<Verdict> {
        files::parse_yaml(&self.dir.join(VERDICT))
    }

    /// Its evidence as it was saved, masks and all.
    pub fn evidence(&self) -> Result<Evidence> {
        self.restore(&self.saved_evidence()?, &Masker::default())
    }

    /// Its evidence with the masks turned back, and the first of the `lost` variables whose mask it holds.
    pub fn grading_input(
        &self,
        masker: &Masker,
        lost: &[String],
        max_bytes: usize,
    ) -> Result<(GradingInput, Option<String>)> {
        let saved = self.saved_evidence()?;
        let evidence = self.restore(&saved, masker)?;
        let mut first_lost = first_masked(&saved, lost);
        if first_lost.is_none() && !lost.is_empty() {
            let as_saved = self.artifact_texts(&evidence, &Masker::default(), max_bytes);
            first_lost = as_saved.values().find_map(|text| first_masked(text, lost));
        }
        let texts = self.artifact_texts(&evidence, masker, max_bytes);
        Ok((GradingInput { evidence, texts }, first_lost.cloned()))
    }

    fn saved_evidence(&self) -> Result<String> {
        files::read_text(&self.dir.join(RESPONSE))
    }

    fn restore(&self, saved: &str, masker: &Masker) -> Result<Evidence> {
        masker.restore_json(saved).context(|| format!("{} is damaged", self.dir.join(RESPONSE).display()))
    }

    /// An artifact's bytes, if it is there and no larger than `max_bytes`.
    pub fn artifact(&self, artifact: &Artifact, max_bytes: usize) -> Option<Vec<u8>> {
        files::read_regular(&files::inside(&self.dir, &artifact.stored_as)?, max_bytes).ok()
    }

    /// The artifacts that are text, with masks turned back, up to `max_bytes` in all.
    pub fn artifact_texts(
        &self,
        evidence: &Evidence,
        masker: &Masker,
        mut max_bytes: usize,
    ) -> BTreeMap<String, String> {
        let text_of = |artifact: &Artifact| {
            let bytes = self.artifact(artifact, max_bytes)?;
            let text = files::decode(&bytes, &"").ok().filter(|text| !text.contains('\0'))?;
            max_bytes -= bytes.len();
            Some((artifact.stored_as.clone(), masker.restore(&text).into_owned()))
        };
        evidence.artifact_details.iter().filter(|artifact| artifact.width.is_none()).filter_map(text_of).collect()
    }
}

/// A mask in place of a bare value would read as a list, so a file that holds a secret is written anew.
fn masked_yaml(source: &str, masker: &Masker) -> String {
    let masked = masker.text(source);
    let parsed = (masked != source).then(|| yaml::parse::<Value>("", source).ok()).flatten();
    parsed.map_or_else(|| masked.into_owned(), |document| masker.yaml(&document))
}
