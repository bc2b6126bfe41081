//! What is written of one attempt. It can only be made through the masker.

use std::collections::BTreeMap;

use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::Evidence;
use rook_core::run::record::Documents;
use rook_core::secret::Masker;
use rook_core::yaml;
use serde::Serialize;
use serde_json::Value;

use super::pack::Frame;

pub(super) const SNAPSHOT: &str = "snapshot.yaml";
pub(super) const REQUEST: &str = "request.json";
pub(super) const RESPONSE: &str = "response.json";
pub(super) const VERDICT: &str = "verdict.yaml";
const HOOKS: &str = "hooks.json";
pub(super) const JUDGE_WORKING: &str = "evidence/judge-working.json";
/// The files that are packed. Any other is loose.
pub(super) const DOCUMENTS: [&str; 5] = [REQUEST, RESPONSE, VERDICT, HOOKS, JUDGE_WORKING];

/// An attempt's new documents and files, masked.
#[derive(Default)]
pub struct AttemptRecord {
    pub(super) documents: Documents,
    /// Those that were written before. They are packed again with the new ones, so that every record is whole.
    pub(super) earlier: Documents,
    pub(super) loose: BTreeMap<String, Vec<u8>>,
}

/// Adds documents to a record.
pub struct RecordBuilder<'a> {
    record: AttemptRecord,
    masker: &'a Masker,
}

/// All of an attempt's files by their paths, as they travel from a worker to its coordinator.
#[derive(Default)]
pub struct AttemptFiles(pub(crate) BTreeMap<String, Vec<u8>>);

impl AttemptRecord {
    pub fn builder(masker: &Masker) -> RecordBuilder<'_> {
        RecordBuilder { record: Self::default(), masker }
    }

    /// `masker` may know of secrets that the files' writer did not.
    pub fn of_files(files: AttemptFiles, masker: &Masker) -> Self {
        let mut record = Self::default();
        for (path, bytes) in files.0.into_iter().filter(|(path, _)| path != SNAPSHOT) {
            let bytes = masker.bytes(&bytes);
            let text = str::from_utf8(&bytes).ok().filter(|_| DOCUMENTS.contains(&path.as_str()));
            if !text.is_some_and(|text| record.documents.add_file(&path, text)) {
                record.loose.insert(path, bytes.into_owned());
            }
        }
        record
    }

    pub fn frame(&self) -> Frame {
        Frame::of(&self.documents.over(&self.earlier))
    }

    pub fn has_loose_files(&self) -> bool {
        !self.loose.is_empty()
    }
}

impl RecordBuilder<'_> {
    pub fn after(mut self, earlier: Documents) -> Self {
        self.record.earlier = earlier;
        self
    }

    pub fn request(self, request: &impl Serialize) -> Self {
        self.with(REQUEST, Some(request))
    }

    pub fn evidence(self, evidence: Option<&Evidence>) -> Self {
        self.with(RESPONSE, evidence)
    }

    pub fn verdict(self, verdict: Option<&Verdict>) -> Self {
        self.with(VERDICT, verdict)
    }

    /// What each hook did.
    pub fn hooks(self, hooks: Option<&Value>) -> Self {
        self.with(HOOKS, hooks)
    }

    /// The judge's prompts and raw replies.
    pub fn judge_working(self, working: Option<&Value>) -> Self {
        self.with(JUDGE_WORKING, working)
    }

    pub fn build(self) -> AttemptRecord {
        self.record
    }

    fn with(mut self, path: &str, document: Option<&impl Serialize>) -> Self {
        if let Some(document) = document {
            self.record.documents.add(path, &self.masker.json(document));
        }
        self
    }
}

impl AttemptFiles {
    pub fn verdict(&self) -> Option<Verdict> {
        yaml::parse(VERDICT, &String::from_utf8_lossy(self.0.get(VERDICT)?)).ok()
    }

    pub fn drop_verdict(&mut self) {
        self.0.remove(VERDICT);
    }
}
