//! What is put before the judges about one attempt.

use crate::grade::check::{Criterion, GradingInput};
use crate::secret::Masker;
use crate::spec::scenario::Scenario;

const IMAGE_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];

/// What every judge of a panel is asked about one attempt.
pub(crate) struct Case<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) observed: &'a GradingInput,
    pub(crate) masker: &'a Masker,
    pub(crate) evidence_bytes: usize,
    pub(crate) asked: Vec<&'a Criterion>,
    pub(crate) wants_signals: bool,
    pub(crate) second_look: bool,
}

impl Case<'_> {
    pub(crate) fn is_about_pixels(&self, criterion: &Criterion) -> bool {
        let file = &self.scenario.file;
        let names_an_image = |path: &String| IMAGE_ENDINGS.iter().any(|ending| path.to_lowercase().ends_with(ending));
        let has_image = file.output_kind.as_deref() == Some("image")
            || self.observed.evidence.images().next().is_some()
            || file.attachments.iter().any(names_an_image);
        // A drawing may be text, as an SVG is.
        let has_none = self.observed.texts.is_empty() && criterion.has_a_picture_for_subject();
        has_none || (has_image && criterion.speaks_of_a_picture())
    }

    /// Whether a Pass could rest on a picture. Any statement may be about one that the agent made, whatever its words.
    pub(crate) fn may_need_an_image(&self, criterion: &Criterion) -> bool {
        let has_made_one = self.observed.evidence.images().any(|image| !image.unchanged);
        self.is_about_pixels(criterion) || (has_made_one && !criterion.speaks_of_the_reply())
    }

    /// Whether it is about a picture that no judge can be shown.
    pub(crate) fn is_out_of_sight(&self, criterion: &Criterion) -> bool {
        let must_be_made = self.scenario.file.output_kind.as_deref() == Some("image");
        let has_one = self.observed.images.iter().any(|image| image.is_the_agents || !must_be_made);
        !has_one && self.is_about_pixels(criterion)
    }
}
