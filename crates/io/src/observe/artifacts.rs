//! Copies what the agent produced into the attempt's folder: files, and links that its replies name.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Cursor};
use std::path::Path;

use rook_core::limits::{self, Limits};
use rook_core::observe::evidence::failure::FailureKind;
use rook_core::observe::evidence::{Artifact, Evidence};
use rook_core::run::record::wire::Purpose;
use rook_core::secret::Masker;
use rook_core::spec::profile::Request;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::agent::requests::AgentHttp;
use crate::http::body;
use crate::sys::files;
use crate::{Attempt, Deadline, Target};

const MOST_FILES: usize = 500;
const MOST_LINKS: usize = 20;
/// A link is fetched only if it plainly names a file: a GET of any other address could do something.
const FILE_ENDINGS: [&str; 21] = [
    "pdf", "png", "jpg", "jpeg", "gif", "webp", "svg", "csv", "tsv", "xls", "xlsx", "docx", "json", "yaml", "yml",
    "md", "txt", "html", "zip", "gz", "tar",
];

/// The words in the replies that could be a path or a link.
pub(super) fn mentions(evidence: &Evidence) -> BTreeSet<String> {
    let words =
        evidence.replies().flat_map(|reply| reply.split(|c: char| c.is_whitespace() || "\"'`<>()[]{},*".contains(c)));
    let words = words.map(|word| {
        word.trim_end_matches(['.', ':', ';', '!', '?']).trim_start_matches("file://").trim_start_matches("./")
    });
    words.filter(|word| word.contains(['.', '/']) && word.len() < 2048).take(10_000).map(str::to_owned).collect()
}

pub(super) fn store_file(
    path: &Path,
    source: String,
    unchanged: bool,
    attempt: &Attempt,
    evidence: &mut Evidence,
    limits: &Limits,
) {
    if evidence.artifacts.len() >= MOST_FILES {
        let note = format!("only the first {MOST_FILES} files were copied");
        if !evidence.notes.contains(&note) {
            evidence.notes.push(note);
        }
        return;
    }
    let kept = files::read_regular(path, limits.artifact_bytes)
        .and_then(|bytes| store(&bytes, &files::name(path), &source, unchanged, attempt, evidence));
    evidence.notes.extend(kept.err().map(|error| format!("{source} was not copied: {error}")));
}

fn store(
    bytes: &[u8],
    name: &str,
    source: &str,
    unchanged: bool,
    attempt: &Attempt,
    evidence: &mut Evidence,
) -> io::Result<()> {
    let stored_as = attempt.stored.write_artifact(evidence.artifacts.len() + 1, name, bytes, &attempt.masker)?;
    evidence.artifacts.push(stored_as.clone());
    evidence.artifact_details.push(Artifact { stored_as, unchanged, ..describe(bytes, name, source) });
    Ok(())
}

/// What can be told of a file that the agent did not make, and that the run has no copy of.
pub(super) fn describe(bytes: &[u8], name: &str, source: &str) -> Artifact {
    let picture = image::ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok();
    let picture = picture.and_then(|reader| Some((reader.format()?, reader.into_dimensions().ok()?)));
    Artifact {
        source: source.to_owned(),
        stored_as: String::new(),
        kind: picture.map_or_else(
            || mime_guess::from_path(name).first_or_octet_stream().to_string(),
            |(format, _)| format.to_mime_type().into(),
        ),
        bytes: bytes.len() as u64,
        hash: format!("blake3:{}", blake3::hash(bytes)),
        width: picture.map(|(_, (width, _))| width),
        height: picture.map(|(_, (_, height))| height),
        unchanged: true,
    }
}

/// Fetches the files that the replies link to, from the profile's origin and those that it lists.
pub async fn fetch_links(target: &Target, attempt: &Attempt, evidence: &mut Evidence, cancel: &CancellationToken) {
    if !evidence.replies().any(|reply| reply.contains("://")) {
        return;
    }
    let main_request =
        target.profile.main_request().and_then(|main_request| main_request.render(&attempt.bindings, None).ok());
    let own = |url: &Url| main_request.as_ref().filter(|main_request| main_request.url.origin() == url.origin());
    let names_a_file = |url: &Url| {
        url.path().rsplit_once('.').is_some_and(|(_, ending)| FILE_ENDINGS.contains(&ending.to_lowercase().as_str()))
    };
    let allowed = |url: &Url| {
        names_a_file(url) && (own(url).is_some() || target.profile.observe.link_origins.contains(&url.origin()))
    };
    let links: Vec<_> =
        mentions(evidence).iter().filter_map(|word| Url::parse(word).ok()).filter(allowed).take(MOST_LINKS).collect();
    let limit = target.limits().artifact_bytes;
    for url in links {
        let request = Request::get(url.clone(), own(&url).map(Request::credentials).unwrap_or_default());
        let fetching = async {
            body::bytes(&mut AgentHttp { target, attempt }.send(Purpose::Link, &request, limit).await?.chunks).await
        };
        let fetched =
            Deadline::new("it", target.profile.timeout, cancel).run(Box::pin(fetching)).await.map_err(|failure| {
                match failure.kind {
                    FailureKind::Limit => limits::exceeded("it", limit, "artifact_bytes"),
                    _ => failure.message,
                }
            });
        let name = files::name(Path::new(url.path()));
        let kept = fetched.and_then(|bytes| {
            tokio::task::block_in_place(|| store(&bytes, &name, url.as_str(), false, attempt, evidence))
                .map_err(|error| error.to_string())
        });
        evidence.notes.extend(kept.err().map(|why| format!("{url} was not fetched: {why}")));
    }
}

/// Takes the files in `state` that the hooks' output names as artifacts, and masks all that the hooks left there.
pub(crate) fn store_hook_state(state: &Path, attempt: &Attempt, evidence: &mut Evidence, limits: &Limits) {
    let said = evidence.collected.as_ref().map(ToString::to_string).unwrap_or_default();
    for file in files::below(state).into_iter().flatten().filter(|file| said.contains(&files::name(file))) {
        store_file(&file, files::relative(&file, &attempt.stored.loose_folder()), false, attempt, evidence, limits);
    }
    mask_in_place(state, &attempt.masker, limits);
}

/// Masks files that other programs wrote into a run's folder.
pub fn mask_in_place(folder: &Path, masker: &Masker, limits: &Limits) {
    for file in files::below(folder).into_iter().flatten() {
        if let Ok(bytes) = files::read_regular(&file, limits.artifact_bytes)
            && let std::borrow::Cow::Owned(masked) = masker.bytes(&bytes)
            && fs::write(&file, masked).is_err()
        {
            let _ = fs::remove_file(file);
        }
    }
}
