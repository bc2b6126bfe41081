//! Reads an attempt's documents, from its pack or else from its folder.

use rook_core::grade::check::GradingInput;
use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::Evidence;
use rook_core::run::record::wire::WireExchange;
use rook_core::run::record::{Documents, Folders};
use rook_core::secret::{Masker, SIGN_IN_TOKEN, first_masked};
use rook_core::{Context, Result};

use super::pack;
use super::record::{DOCUMENTS, REQUEST, RESPONSE, VERDICT};
use super::stored_attempt::StoredAttempt;
use crate::sys::files;

impl StoredAttempt {
    /// All of its documents, wherever they are.
    pub fn documents(&self) -> Result<Documents> {
        if let Some(documents) = self.packed_documents().transpose() {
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

    pub(super) fn packed_documents(&self) -> Result<Option<Documents>> {
        // A run that was copied without its packs still has every folder.
        let Some(at) = self.packed.filter(|_| self.folders != Folders::All || !self.is_lost()) else { return Ok(None) };
        let cannot = || format!("cannot read {} from {}", self.id, pack::path(&self.run, at.0).display());
        let documents = pack::read(&self.run, at).context(cannot);
        documents.map(Some).map_err(|problem| problem.remedy("Copy the run's folder again, or run the scenario again."))
    }

    /// A document's JSON, unless it is to be read from a file.
    fn packed_document(&self, name: &str) -> Result<Option<String>> {
        Ok(self.packed_documents()?.and_then(|documents| documents.get(name).map(str::to_owned)))
    }

    pub fn verdict(&self) -> Result<Verdict> {
        match self.packed_document(VERDICT)? {
            Some(json) => serde_json::from_str(&json).context(|| self.damaged(VERDICT)),
            None => files::parse_yaml(&self.loose_folder().join(VERDICT)),
        }
    }

    /// Its HTTP exchanges, masked. An agent that is not behind HTTP has none.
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
}
