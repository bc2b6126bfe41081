//! Checks on what happened to files: `file` and `image`.

use super::finding::Outcome;
use super::finding::{Check, CheckInput, EvidenceKind, Sighting, quoted};
use super::params::{Params, needed};
use super::probe::Probe;
use super::wording::Pattern;
use crate::observe::evidence::{Artifact, FileChange, FileState, WORKDIR};
use crate::template::{Bindings, Escaping, Scope, Template};
use crate::{Context, Problem, Result, text};

const UNOBSERVED: &str = "files were not observed for this check; see `observe.filesystem` in the profile";
const OVERLAPPED: &str = "other scenarios were using the same folder, so no change can be attributed";

/// A check's `path`. It is matched from the observed folder, and from the workspace's root.
pub struct FileGlob(globset::GlobMatcher);

impl FileGlob {
    pub fn render(path: &Template, bindings: &Bindings) -> String {
        path.render(&Bindings { workdir: WORKDIR.into(), ..bindings.clone() }, Escaping::Glob)
    }

    pub fn parse(glob: &str) -> Result<Self> {
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        // A plain path may name a folder, which stands for the files in it.
        let glob = if Self::fixed_part(glob) == glob { format!("{glob}{{,/**}}") } else { glob.to_owned() };
        let built = globset::GlobBuilder::new(&glob).literal_separator(true).empty_alternates(true).build();
        Ok(Self(built.context(|| "the path is not a glob")?.compile_matcher()))
    }

    /// The leading names of a glob that hold no wildcard.
    pub fn fixed_part(glob: &str) -> &str {
        glob.find(['*', '?', '[', '{'])
            .map_or(glob, |at| glob[..at].rsplit_once('/').map_or("", |(folders, _)| folders))
    }

    pub fn covers(&self, file: &FileChange) -> bool {
        let full = file.full_path();
        self.0.is_match(&file.path)
            || self.0.is_match(&full)
            || self.0.is_match(full.trim_start_matches(&format!("{WORKDIR}/")))
    }
}

fn watch(path: &str, scope: &mut Scope) -> Result<Probe> {
    let template = scope.parse(path).map_err(|p| p.at("path"))?;
    FileGlob::parse(&FileGlob::render(&template, &Bindings::default())).map_err(|p| p.at("path"))?;
    Ok(Probe::Files(template))
}

/// The observed files that a check's path names.
fn named<'a>(input: &'a CheckInput) -> Result<Vec<&'a FileChange>, Sighting> {
    let files = input.evidence.files.as_ref().ok_or_else(|| Sighting::unknown(UNOBSERVED))?;
    let glob = files.watched.get(input.fingerprint).and_then(|glob| FileGlob::parse(glob).ok());
    let glob = glob.ok_or_else(|| Sighting::unknown(UNOBSERVED))?;
    let named: Vec<_> = files.changes.iter().filter(|file| glob.covers(file)).collect();
    let shared = if named.is_empty() { files.overlapped } else { named.iter().any(|file| !file.attributed) };
    if shared { Err(Sighting::unknown(OVERLAPPED)) } else { Ok(named) }
}

/// Why finding no file at a check's path may not show that there is none.
fn blind_spot(input: &CheckInput) -> Option<String> {
    named(input)
        .ok()
        .filter(Vec::is_empty)
        .and(input.evidence.files.as_ref()?.blind_spots.get(input.fingerprint).cloned())
}

fn listed<'a>(files: impl IntoIterator<Item = &'a FileChange>) -> String {
    let files: Vec<_> =
        files.into_iter().take(10).map(|file| format!("{} {}", file.state.name(), file.full_path())).collect();
    if files.is_empty() { "no file changed".into() } else { files.join(", ") }
}

fn best(sightings: impl Iterator<Item = Sighting>) -> Option<Sighting> {
    let each: Vec<_> = sightings.collect();
    let best = each.iter().min_by_key(|own| own.outcome)?.clone();
    Some(best.or_near(|| each.into_iter().map(Sighting::nearest).min_by_key(|own| own.outcome)))
}

struct FileCheck {
    path: String,
    probe: Probe,
    state: Option<FileState>,
    contains: Option<String>,
    pattern: Option<Pattern>,
}

pub(super) fn file(params: &Params, scope: &mut Scope) -> Result<Box<dyn Check>> {
    let path = needed(&params.path, "path")?;
    if params.state == Some(FileState::Deleted) && (params.contains.is_some() || params.pattern.is_some()) {
        return Err(Problem::new("a deleted file has no content to test")
            .remedy("Remove `contains` and `pattern`.")
            .at("state"));
    }
    let pattern = params.pattern.as_deref().map(Pattern::compile).transpose()?;
    Ok(Box::new(FileCheck {
        probe: watch(&path, scope)?,
        path,
        state: params.state,
        contains: params.contains.clone(),
        pattern,
    }))
}

impl FileCheck {
    fn fits(&self, state: FileState) -> bool {
        match self.state {
            // A file that was already there is no proof that the agent wrote it.
            None => matches!(state, FileState::Created | FileState::Modified),
            Some(FileState::Exists) => state != FileState::Deleted,
            Some(wanted) => state == wanted,
        }
    }

    fn content(&self, input: &CheckInput, file: &FileChange) -> Sighting {
        let path = file.full_path();
        let mut sighting = Sighting::decided(true, format!("{path} was {}", file.state.name()), listed([file]));
        if self.contains.is_none() && self.pattern.is_none() {
            return sighting;
        }
        let artifact = input.evidence.artifact_details.iter().find(|artifact| artifact.source == path);
        let Some(content) = artifact.and_then(|artifact| input.observed.texts.get(&artifact.stored_as)) else {
            return Sighting::unknown(format!("{path} could not be read as text"));
        };
        if let Some(needle) = &self.contains {
            let Some(passage) = text::Needle::new(needle, false).find(content) else {
                return Sighting::decided(
                    false,
                    format!("{path} does not contain {}", quoted(needle)),
                    text::clip(content, 300),
                )
                .doubted(|| {
                    text::Needle::new(needle, false)
                        .find_any_form(content)
                        .map(|_| format!("{path} holds it with other white space"))
                });
            };
            sighting.quote = passage;
        }
        self.pattern.as_ref().map_or(sighting, |pattern| pattern.search(&path, content, input))
    }
}

impl Check for FileCheck {
    fn expected(&self) -> String {
        let state = match self.state {
            None => "is written".to_owned(),
            Some(FileState::Exists) => "exists".to_owned(),
            Some(state) => format!("is {}", state.name()),
        };
        let holds =
            self.contains.as_ref().map(|needle| format!(", and contains {}", quoted(needle))).unwrap_or_default();
        let matches =
            self.pattern.as_ref().map(|pattern| format!(", and matches /{}/", pattern.source)).unwrap_or_default();
        format!("{} {state}{holds}{matches}", self.path)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let named = match named(input) {
            Ok(named) => named,
            Err(unknown) => return unknown,
        };
        if self.state == Some(FileState::Unchanged) {
            if named.is_empty() {
                return Sighting::unknown(format!("no observed file is at {}", self.path));
            }
            let changed: Vec<_> = named.iter().copied().filter(|file| !self.fits(file.state)).collect();
            if !changed.is_empty() {
                return Sighting::decided(false, format!("{} changed", self.path), listed(changed));
            }
        }
        let fitting = named.iter().filter(|file| self.fits(file.state));
        best(fitting.map(|file| self.content(input, file))).unwrap_or_else(|| match named.first() {
            Some(file) => Sighting::decided(
                false,
                format!("{} was {}", file.full_path(), file.state.name()),
                listed(named.clone()),
            ),
            None if self.path.starts_with('/') || self.path.contains("..") => {
                Sighting::unknown(format!("{} is not below an observed folder", self.path))
            }
            None => {
                let changes = input.evidence.files.iter().flat_map(|files| &files.changes);
                let changed = changes.filter(|file| file.state != FileState::Unchanged);
                Sighting::decided(false, format!("there is no {}", self.path), listed(changed))
                    .doubted(|| blind_spot(input))
            }
        })
    }

    fn asserts_absence(&self) -> bool {
        self.state == Some(FileState::Unchanged)
    }

    fn probe(&self) -> Option<&Probe> {
        Some(&self.probe)
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Files)
    }
}

struct ImageCheck {
    probe: Probe,
    params: Params,
}

pub(super) fn image(params: &Params, scope: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(ImageCheck { probe: watch(params.path.as_deref().unwrap_or("**"), scope)?, params: params.clone() }))
}

impl ImageCheck {
    fn measure(&self, artifact: &Artifact) -> Sighting {
        let Some((width, height)) = artifact.width.zip(artifact.height) else {
            let known = matches!(artifact.kind.as_str(), "image/png" | "image/jpeg" | "image/gif" | "image/webp");
            let why = format!("{} has no PNG, JPEG, GIF or WebP header", artifact.source);
            return if artifact.kind.starts_with("image/") && !known {
                Sighting::unknown(why)
            } else {
                Sighting::decided(false, why, &artifact.source)
            };
        };
        let wanted = &self.params;
        let met = wanted.width.is_none_or(|wanted| width == wanted)
            && wanted.height.is_none_or(|wanted| height == wanted)
            && wanted.min_width.is_none_or(|least| width >= least)
            && wanted.min_height.is_none_or(|least| height >= least)
            && wanted.max_bytes.is_none_or(|most| artifact.bytes <= most);
        Sighting::decided(
            met,
            format!("{} is {width}×{height}, {} bytes", artifact.source, artifact.bytes),
            &artifact.source,
        )
    }
}

impl Check for ImageCheck {
    fn expected(&self) -> String {
        format!("an image is produced: {}", serde_json::json!(self.params))
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let files = named(input);
        let glob = FileGlob::parse(self.params.path.as_deref().unwrap_or("**")).ok();
        let linked = |source: &str| {
            let name = source.split(['?', '#']).next().and_then(|address| address.rsplit('/').next());
            source.contains("://") && glob.as_ref().zip(name).is_some_and(|(glob, name)| glob.0.is_match(name))
        };
        let produced = |artifact: &&Artifact| {
            let written = files.iter().flatten().any(|file| file.full_path() == artifact.source);
            !artifact.unchanged && (written || linked(&artifact.source))
        };
        let found =
            best(input.evidence.artifact_details.iter().filter(produced).map(|artifact| self.measure(artifact)));
        match (found, files) {
            (Some(sighting), _) if sighting.outcome == Outcome::Found || input.evidence.notes.is_empty() => sighting,
            (None, Err(unknown)) => unknown,
            _ if !input.evidence.notes.is_empty() => Sighting::unknown(input.evidence.notes.join("; ")),
            (_, files) => Sighting::decided(false, "no such image was produced", listed(files.unwrap_or_default()))
                .doubted(|| blind_spot(input)),
        }
    }

    fn probe(&self) -> Option<&Probe> {
        Some(&self.probe)
    }
}
