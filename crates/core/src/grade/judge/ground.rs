//! What a grade rests on: passages that were found in the evidence, and images that the judge was shown.

use serde_json::Value;

use super::evidence::Source;
use super::{JudgeEvidence, Quote};
use crate::grade::check::{Criterion, Image};
use crate::grade::verdict::BETWEEN_QUOTES;
use crate::{json, text};

/// The quotes of an answer's `evidence`, which is one text or a list of them.
pub(super) fn claimed_quotes(evidence: &Value) -> Vec<&str> {
    json::items(evidence).iter().filter_map(Value::as_str).map(str::trim).filter(|quote| !quote.is_empty()).collect()
}

/// The ground as a verdict gives it, or what is wrong with it. Every quote must be found.
pub(super) fn find(
    claimed: &[&str],
    criterion: &Criterion,
    is_about_pixels: bool,
    evidence: &JudgeEvidence,
) -> Result<String, String> {
    let id = &criterion.id;
    let mut quotes = Vec::new();
    let mut images = Vec::new();
    let mut unfound = Vec::new();
    for claim in claimed {
        match (evidence.image_named(claim), evidence.quote(claim, criterion.only_reply(evidence.replies))) {
            (Some(image), _) => images.push(image),
            (None, Some(quote)) => quotes.push(quote.into_text()),
            (None, None) => unfound.push(*claim),
        }
    }
    let made: Vec<_> = evidence.images.iter().filter(|image| image.is_the_agents).collect();
    if is_about_pixels && !made.is_empty() {
        if images.is_empty() && unfound.is_empty() && !quotes.is_empty() {
            return Err(format!("the ground for {id} is text, which does not show what an image depicts"));
        }
        // Such words describe the picture, which has no text to find them in.
        unfound.clear();
        if images.is_empty() {
            images = made;
        }
    } else if is_about_pixels && images.is_empty() {
        images = evidence.images.iter().collect();
    }
    if let Some(claim) = unfound.first() {
        return Err(not_found(claim, criterion));
    }
    if quotes.is_empty() && !images.iter().any(|image| image.is_the_agents) {
        return Err(format!("the judge quoted no evidence for {id}"));
    }
    let named = images.into_iter().map(|Image { name, hash, .. }| format!("image {name} ({hash})"));
    Ok(named.chain(quotes).collect::<Vec<_>>().join(BETWEEN_QUOTES))
}

/// Refuses a Pass whose quotes are all of something other than what the criterion is about.
pub(super) fn ensure_fitting(claimed: &[&str], criterion: &Criterion, evidence: &JudgeEvidence) -> Result<(), String> {
    let sources: Vec<_> = claimed.iter().flat_map(|claim| evidence.sources_of(claim)).collect();
    let fits = |source: &Source| match source {
        Source::Reply(_) => true,
        Source::Record => !criterion.speaks_of_the_reply(),
        Source::Measurements => criterion.speaks_of_a_measurement(),
        Source::User | Source::Unread => false,
    };
    let has_an_image = !evidence.images.is_empty() && claimed.iter().any(|claim| evidence.quote(claim, None).is_none());
    if has_an_image || sources.iter().any(fits) {
        return Ok(());
    }
    Err(format!("the ground for {} holds no words of the agent's; quote its reply", criterion.id))
}

fn not_found(claim: &str, criterion: &Criterion) -> String {
    let backgrounds = criterion.parts().iter().map(|part| &part.background);
    let told = backgrounds.flat_map(|own| own.files.iter().map(|file| &file.text).chain(&own.reference));
    let origin = match Quote::find(claim, told.map(String::as_str)) {
        Some(_) => "from the reference or context, and not in what was observed",
        None => "not in what was observed",
    };
    format!("the judge's quote for {} is {origin}: \"{}\"", criterion.id, text::clip(claim, 120))
}
