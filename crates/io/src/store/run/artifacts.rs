//! The files that an agent produced, as a run keeps them.

use std::collections::BTreeMap;
use std::io;

use rook_core::observe::evidence::{Artifact, Evidence};
use rook_core::secret::Masker;

use super::stored_attempt::StoredAttempt;
use crate::sys::files;

impl StoredAttempt {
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

const ARTIFACTS: &str = "artifacts";
