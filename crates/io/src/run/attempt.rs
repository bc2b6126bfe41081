//! One attempt's place in a run: its record in a pack, its loose files, and the folder that it may have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use rook_core::check::GradingInput;
use rook_core::evidence::{Artifact, Evidence};
use rook_core::record::wire::WireExchange;
use rook_core::record::{Documents, Folders, PackedAt};
use rook_core::scenario::ScenarioId;
use rook_core::secret::{Masker, SIGN_IN_TOKEN, first_masked};
use rook_core::verdict::Verdict;
use rook_core::{Context, Result, yaml};

use super::pack;
use super::record::{AttemptFiles, AttemptRecord, DOCUMENTS, JUDGE_WORKING, REQUEST, RESPONSE, SNAPSHOT, VERDICT};
use crate::files;

const ARTIFACTS: &str = "artifacts";
pub(super) const HOOK_STATE: &str = "hook-state";
pub(super) const SCENARIOS: &str = "scenarios";
/// Holds the loose files of a run in which not every attempt has a folder.
pub(super) const LOOSE: &str = "files";

/// An attempt's place in a run, as [`RunStore::attempt`](super::RunStore::attempt) gives it.
#[derive(Debug, Clone)]
pub struct StoredAttempt {
    pub(super) run: Arc<Path>,
    pub(super) folders: Folders,
    pub(super) id: ScenarioId,
    /// Set where the scenario has several attempts.
    pub(super) number: Option<u32>,
    pub(super) packed: Option<PackedAt>,
}

/// The folder of a run that holds its attempts' artifacts and hook state.
pub(super) fn loose_root(folders: Folders) -> &'static str {
    if folders == Folders::All { SCENARIOS } else { LOOSE }
}

impl StoredAttempt {
    pub fn packed_at(self, packed: Option<PackedAt>) -> Self {
        Self { packed, ..self }
    }

    /// Where a person finds its files, if it has a folder.
    pub fn folder(&self) -> PathBuf {
        self.below(SCENARIOS)
    }

    /// Where the files are that are not packed.
    pub(crate) fn loose_folder(&self) -> PathBuf {
        self.below(loose_root(self.folders))
    }

    fn below(&self, root: &str) -> PathBuf {
        let id = &self.id;
        self.run.join(self.number.map_or_else(|| format!("{root}/{id}"), |n| format!("{root}/{id}/attempts/{n}")))
    }

    /// The folder that its hooks keep their state in.
    pub(crate) fn hook_state(&self) -> PathBuf {
        self.loose_folder().join(HOOK_STATE)
    }

    /// Writes what of `record` is not only packed. It counts once the journal says so, so it is written in place.
    pub fn write_files(&self, record: &AttemptRecord, snapshot: impl FnOnce() -> Result<String>) -> io::Result<()> {
        if self.folders == Folders::All {
            let snapshot = (record.earlier == Documents::default()).then(snapshot).transpose();
            self.write_folder(&record.documents, snapshot.map_err(io::Error::other)?.as_deref())?;
        }
        record.loose.iter().try_for_each(|(path, bytes)| self.write_loose(path, bytes))
    }

    /// Writes its folder from its record, if it has one. Returns whether it has a folder then.
    pub(super) fn export(&self, snapshot: &str) -> Result<bool> {
        let documents = if self.is_lost() { None } else { self.packed_documents()? };
        let Some(documents) = documents else { return Ok(self.folder().is_dir()) };
        let cannot = || format!("cannot write {}", self.folder().display());
        self.write_folder(&documents, Some(snapshot)).context(cannot)?;
        if self.folders != Folders::All && self.loose_folder().is_dir() {
            files::copy_tree(&self.loose_folder(), &self.folder()).context(cannot)?;
        }
        Ok(true)
    }

    /// Whether its pack ends before its record does.
    pub(super) fn is_lost(&self) -> bool {
        self.packed.is_some_and(|at| !pack::PackLengths::of(&self.run).holds(at))
    }

    fn write_folder(&self, documents: &Documents, snapshot: Option<&str>) -> io::Result<()> {
        let folder = self.folder();
        fs::create_dir_all(&folder)?;
        snapshot.map_or(Ok(()), |snapshot| write_below(&folder, SNAPSHOT, snapshot.as_bytes()))?;
        documents.files().try_for_each(|(path, text)| write_below(&folder, path, text.as_bytes()))
    }

    fn write_loose(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let folder = self.loose_folder();
        fs::create_dir_all(&folder)?;
        write_below(&folder, path, bytes)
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
        self.write_loose(&stored_as, &masker.bytes(bytes))?;
        Ok(stored_as)
    }

    /// Writes the verdict of a scenario's attempts together, beside its snapshot.
    pub(super) fn write_roll_up(&self, verdict: &Verdict, snapshot: &str) -> Result<()> {
        let folder = Self { number: None, ..self.clone() }.folder();
        files::write(&folder.join(VERDICT), yaml::to_string(verdict))?;
        files::write(&folder.join(SNAPSHOT), snapshot)
    }

    /// Takes another run's loose files for this attempt, and gives its documents, without what was concluded from them.
    pub(crate) fn copy_evidence_from(&self, other: &Self) -> Result<AttemptRecord> {
        let documents = other.documents()?.without(&[VERDICT, JUDGE_WORKING]);
        if other.loose_folder().is_dir() {
            let cannot = || format!("cannot copy the evidence of {}", self.id);
            files::copy_tree(&other.loose_folder(), &self.loose_folder()).context(cannot)?;
            for conclusion in [VERDICT, JUDGE_WORKING].map(|name| self.loose_folder().join(name)) {
                conclusion.exists().then(|| fs::remove_file(conclusion)).transpose().context(cannot)?;
            }
        }
        Ok(AttemptRecord { documents, ..AttemptRecord::default() })
    }

    /// Removes its loose files, if it has any.
    pub fn remove_files(&self) {
        remove_folder(&self.loose_folder());
    }

    /// Removes its scenario's folder, if that is only a copy of a record that is about to change.
    pub(crate) fn remove_export(&self) {
        if self.folders != Folders::All {
            remove_folder(&Self { number: None, ..self.clone() }.folder());
        }
    }

    /// The files in its folder.
    pub fn files(&self) -> Result<AttemptFiles> {
        let cannot = || "cannot read the evidence";
        let folder = self.folder();
        let mut found = AttemptFiles::default();
        for path in files::below(&folder).context(cannot)? {
            found.0.insert(files::relative(&path, &folder), fs::read(&path).context(cannot)?);
        }
        Ok(found)
    }

    /// Whether its folder holds a verdict.
    pub(super) fn has_verdict(&self) -> bool {
        self.folder().join(VERDICT).is_file()
    }

    /// Whether its folder holds evidence.
    pub fn has_evidence(&self) -> bool {
        self.folder().join(RESPONSE).is_file()
    }

    /// The scenario as its folder has it: its path, and its text.
    pub(crate) fn snapshot(&self) -> Result<(PathBuf, String)> {
        let path = self.folder().join(SNAPSHOT);
        let text = files::read_text(&path)?;
        Ok((path, text))
    }

    /// All of its documents, wherever they are.
    pub fn documents(&self) -> Result<Documents> {
        if let Some(documents) = self.packed_documents().transpose().filter(|_| !self.is_in_its_folder(RESPONSE)) {
            return documents;
        }
        let mut documents = Documents::default();
        for name in DOCUMENTS {
            if let Some(text) = files::read_text_if_any(&self.loose_folder().join(name))? {
                documents.add_file(name, &text);
            }
        }
        Ok(documents)
    }

    fn packed_documents(&self) -> Result<Option<Documents>> {
        let Some(at) = self.packed else { return Ok(None) };
        let cannot = || format!("cannot read {} from {}", self.id, pack::path(&self.run, at.0).display());
        let documents = pack::read(&self.run, at).context(cannot);
        documents.map(Some).map_err(|problem| problem.remedy("Copy the run's folder again, or run the scenario again."))
    }

    /// Where every attempt has a folder, that is what people and their programs know as the record, so it comes first.
    fn is_in_its_folder(&self, name: &str) -> bool {
        self.folders == Folders::All && fs::metadata(self.folder().join(name)).is_ok_and(|file| file.len() > 0)
    }

    /// A document's JSON, unless it is to be read from a file.
    fn packed_document(&self, name: &str) -> Result<Option<String>> {
        if self.is_in_its_folder(name) {
            return Ok(None);
        }
        Ok(self.packed_documents()?.and_then(|documents| documents.get(name).map(str::to_owned)))
    }

    pub fn verdict(&self) -> Result<Verdict> {
        match self.packed_document(VERDICT)? {
            Some(json) => serde_json::from_str(&json).context(|| self.damaged(VERDICT)),
            None => files::parse_yaml(&self.loose_folder().join(VERDICT)),
        }
    }

    /// Its HTTP exchanges, masked. An earlier rook, and an agent that is not behind HTTP, leave none.
    pub fn exchanges(&self) -> Result<Vec<WireExchange>> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Saved {
            exchanges: Vec<WireExchange>,
        }
        let documents = self.documents()?;
        let saved = documents.get(REQUEST).map(serde_json::from_str::<Saved>).transpose();
        Ok(saved.context(|| self.damaged(REQUEST))?.unwrap_or_default().exchanges)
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
        let tagged: Vec<_> = evidence.secret_tags.keys().cloned().collect();
        let lost = &[lost, &masker.unset(&tagged), &masker.changed(&evidence.secret_tags)].concat();
        let mut first_lost = first_masked(&saved, lost);
        if first_lost.is_none() && !lost.is_empty() {
            let as_saved = self.artifact_texts(&evidence, &Masker::default(), max_bytes);
            first_lost = as_saved.values().find_map(|text| first_masked(text, lost));
        }
        let texts = self.artifact_texts(&evidence, masker, max_bytes);
        let lacks_a_token = masker.lacks_a_token_of(&saved) || texts.values().any(|text| masker.lacks_a_token_of(text));
        let first_lost = first_lost.cloned().or_else(|| lacks_a_token.then(|| SIGN_IN_TOKEN.to_owned()));
        Ok((GradingInput { evidence, texts, images: Vec::new() }, first_lost))
    }

    fn saved_evidence(&self) -> Result<String> {
        self.packed_document(RESPONSE)?.map_or_else(|| files::read_text(&self.loose_folder().join(RESPONSE)), Ok)
    }

    fn restore(&self, saved: &str, masker: &Masker) -> Result<Evidence> {
        masker.restore_json(saved).context(|| self.damaged(RESPONSE))
    }

    fn damaged(&self, name: &str) -> String {
        format!("{} is damaged", self.folder().join(name).display())
    }

    /// An artifact's bytes, if it is there and no larger than `max_bytes`.
    pub fn artifact(&self, artifact: &Artifact, max_bytes: usize) -> Option<Vec<u8>> {
        // A run may come from elsewhere, with a link that leads out of it.
        let path = files::inside(&self.loose_folder(), &artifact.stored_as)?.canonicalize().ok()?;
        path.starts_with(self.run.canonicalize().ok()?).then(|| files::read_regular(&path, max_bytes).ok())?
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

fn write_below(folder: &Path, path: &str, bytes: &[u8]) -> io::Result<()> {
    let outside = || io::Error::other("a record names a path outside its folder");
    let file = files::inside(folder, path).ok_or_else(outside)?;
    if let Some((inner, _)) = path.rsplit_once('/') {
        fs::create_dir_all(folder.join(inner))?;
    }
    fs::write(file, bytes)
}

fn remove_folder(folder: &Path) {
    if let Err(error) = fs::remove_dir_all(folder)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(%error, dir = %folder.display(), "cannot remove an attempt's files");
    }
}
