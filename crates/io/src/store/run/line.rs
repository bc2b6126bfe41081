//! A line of the journal or the transcript, masked and ready to be written.

use rook_core::run::record::{JournalEvent, JournalLine, PackedAt, transcript};
use rook_core::secret::Masker;
use rook_core::spec::scenario::ScenarioId;

use super::pack::Frame;
use super::record::AttemptRecord;
use crate::sys::clock::now_ms;

/// A masked line of JSON, which knows where it belongs.
pub struct MaskedLine {
    pub(super) json: String,
    pub(super) destination: Destination,
    /// The documents that it vouches for.
    pub(super) frame: Option<Frame>,
    /// Where they went, once it has been appended.
    pub packed: Option<PackedAt>,
}

/// Which files a line goes to.
#[derive(PartialEq)]
pub(super) enum Destination {
    JournalAndTranscript,
    TranscriptOnly,
}

impl MaskedLine {
    /// An event of one attempt, or of the run.
    pub fn event(masker: &Masker, about: Option<(&ScenarioId, u32)>, event: JournalEvent) -> Self {
        let scenario_id = about.map(|(id, _)| id.clone());
        let attempt = about.map_or(0, |(_, attempt)| attempt);
        Self::of(masker, &JournalLine { scenario_id, attempt, ..JournalLine::about_the_run(now_ms(), event) })
    }

    pub fn of(masker: &Masker, line: &JournalLine) -> Self {
        Self { json: masker.json(line), destination: Destination::JournalAndTranscript, frame: None, packed: None }
    }

    /// The same line, which now also says where `record` is packed.
    pub fn with_record(self, record: &AttemptRecord) -> Self {
        Self { frame: Some(record.frame()), ..self }
    }

    /// A call that rook made to a model. Prompts are large and no resume needs them, so the journal does not keep it.
    pub fn model_call(masker: &Masker, call: &serde_json::Value) -> Self {
        let json = transcript::model_call(now_ms(), &masker.json(call));
        Self { json, destination: Destination::TranscriptOnly, frame: None, packed: None }
    }
}
