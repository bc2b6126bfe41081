//! The images that a judge is shown: those that the agent made, and those that it was sent.

use rook_core::grade::check::Image;
use rook_core::observe::evidence::{Artifact, Evidence};
use rook_core::spec::scenario::Scenario;

use super::artifacts::describe;
use crate::store::run::StoredAttempt;
use crate::sys::files;
use crate::workspace::Workspace;

const MOST_IMAGES: usize = 8;
/// All the images of one prompt may weigh as much as this many of the largest, which every provider takes.
const FULL_IMAGES: usize = 3;

/// Notes each attached image's hash, so that a judge is never shown another file than the agent was.
pub fn note_attached_images(workspace: &Workspace, scenario: &Scenario, evidence: &mut Evidence) {
    let read = |path: &String| {
        let bytes = files::read_regular(&workspace.root.join(path), workspace.limits.artifact_bytes).ok()?;
        Some(describe(&bytes, path, path)).filter(|attached| attached.width.is_some())
    };
    evidence.attached_images = scenario.file.attachments.iter().filter_map(read).collect();
}

/// The attempt's images that are within the limits, and still have the hash that was recorded.
pub fn images_for_the_judge(workspace: &Workspace, stored: &StoredAttempt, evidence: &Evidence) -> Vec<Image> {
    let max_bytes = workspace.limits.judge_image_bytes;
    let mut room = max_bytes.saturating_mul(FULL_IMAGES);
    let load = |artifact: &Artifact| {
        let limit = max_bytes.min(room);
        let bytes = match artifact.stored_as.as_str() {
            "" => files::read_regular(&workspace.root.join(&artifact.source), limit).ok()?,
            _ => stored.artifact(artifact, limit)?,
        };
        let found = Some(describe(&bytes, "", &artifact.source)).filter(|found| found.hash == artifact.hash)?;
        room -= bytes.len();
        let is_the_agents = !artifact.unchanged;
        Some(Image { name: found.source, hash: found.hash, kind: found.kind, is_the_agents, bytes: bytes.into() })
    };
    evidence.images().filter_map(load).take(MOST_IMAGES).collect()
}
