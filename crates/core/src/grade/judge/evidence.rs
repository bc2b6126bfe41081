//! The evidence as a model sees it: masked, cut to fit, and the only place that a quote can come from.

use crate::grade::check::{GradingInput, Image};
use crate::observe::evidence::CallState;
use crate::observe::evidence::{Artifact, FileState, ProbeResult, Role};
use crate::secret::Masker;
use crate::{json, text};

/// The labelled sections that go into a judge's prompt.
pub(crate) struct JudgeEvidence {
    sections: Vec<Section>,
    /// What the judge must know it cannot see.
    pub(crate) blind_spots: Vec<String>,
    pub(crate) replies: usize,
    pub(super) images: Vec<Image>,
    /// The attempt has an image that is not among `images`.
    pub(super) lacks_an_image: bool,
}

struct Section {
    label: String,
    /// The text, or its start and end where the middle was cut.
    shown: Vec<String>,
    cut_bytes: usize,
    source: Source,
}

/// Where a section comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    User,
    Reply(usize),
    Unread,
    Record,
    Measurements,
}

/// A passage that was found in the evidence.
#[derive(Debug, Clone)]
pub struct Quote(String);

impl JudgeEvidence {
    /// `images` are those of `observed` that this judge takes.
    pub(crate) fn new(observed: &GradingInput, images: &[Image], masker: &Masker, max_bytes: usize) -> Self {
        let evidence = &observed.evidence;
        let masked = |image: &Image| Image { name: masker.text(&image.name).into_owned(), ..image.clone() };
        let is_shown = |artifact: &Artifact| images.iter().any(|image| image.hash == artifact.hash);
        let mut shown = Self {
            sections: Vec::new(),
            blind_spots: Vec::new(),
            replies: 0,
            images: images.iter().map(masked).collect(),
            lacks_an_image: !evidence.images().all(is_shown),
        };
        let unseen = evidence.attached_images.iter().filter(|attached| !is_shown(attached));
        shown
            .blind_spots
            .extend(unseen.map(|attached| format!("the attached image {}", masker.text(&attached.source))));
        let mut sections = Vec::new();
        for message in &evidence.transcript {
            sections.push(match message.role {
                Role::User => (format!("user message {}", shown.replies + 1), message.content.clone(), Source::User),
                Role::Agent => {
                    shown.replies += 1;
                    (format!("agent reply {}", shown.replies), message.content.clone(), Source::Reply(shown.replies))
                }
            });
        }
        for other in &evidence.also_said {
            let label = format!("other text from the agent in turn {}, which is not its reply", other.turn);
            sections.push((label, other.text.clone(), Source::Reply(other.turn)));
        }
        // The judge may find what a criterion forbids there. It cannot quote it, so that is Unable to Verify.
        for unread in evidence.unread.iter().filter(|unread| unread.text.trim().contains(' ')) {
            let label = format!("a field of the response, {}, which may not be the agent's own text", unread.path);
            sections.push((label, unread.text.clone(), Source::Unread));
        }
        let mut record = |label: &str, text: String| sections.push((label.to_owned(), text, Source::Record));
        let lines =
            |lines: Vec<String>, if_none: &str| if lines.is_empty() { if_none.to_owned() } else { lines.join("\n") };
        match &evidence.calls {
            Some(calls) => {
                record("tool calls", lines(calls.iter().map(|call| masker.json(call)).collect(), "no tool was called"))
            }
            None => shown.blind_spots.push("tool calls".into()),
        }
        if !evidence.denied_calls.is_empty() {
            record(
                "tool calls that were denied, and did not run",
                lines(evidence.denied_calls.iter().map(|call| masker.json(call)).collect(), ""),
            );
        }
        if !evidence.earlier_calls.is_empty() {
            record(
                "tool calls of an earlier try",
                lines(evidence.earlier_calls.iter().map(|call| masker.json(call)).collect(), ""),
            );
        }
        for document in &evidence.documents {
            record(&format!("document that the agent retrieved in turn {}", document.turn), document.content.clone());
        }
        let has_unread_calls = evidence
            .unread
            .iter()
            .flat_map(|unread| &unread.calls)
            .any(|call| evidence.why_named_elsewhere(&call.name, None).is_some());
        if evidence.calls_partial
            || evidence.calls_gap.is_some()
            || !evidence.untraced_tools.is_empty()
            || has_unread_calls
        {
            shown.blind_spots.push("some of the tool calls".into());
        }
        if !evidence.proxied_tools.is_empty() {
            let listed = evidence.proxied_tools.values().flatten().map(String::as_str).collect::<Vec<_>>().join(", ");
            let listed = text::clip(&masker.text(&listed), 2000);
            shown.blind_spots.push(format!("calls to any tool but these: {}", text::one_line(&listed)));
        }
        if let Some(tools) = evidence.gateway.as_ref().and_then(|gateway| gateway.sees_only.as_ref()) {
            let listed = text::clip(&masker.text(&tools.join(", ")), 2000);
            shown.blind_spots.push(format!("calls to any tool but these: {}", text::one_line(&listed)));
        }
        if evidence.calls.iter().flatten().any(|call| call.state == CallState::Asked) {
            shown.blind_spots.push("whether a call in the state `asked` ran".into());
        }
        if evidence.calls_unordered {
            shown.blind_spots.push("the order of the tool calls".into());
        }
        shown
            .blind_spots
            .extend(evidence.unseen_servers.iter().map(|name| format!("calls to the MCP server `{name}`")));
        match evidence.files.as_ref().filter(|files| !files.overlapped) {
            Some(files) => {
                let changed = files.changes.iter().filter(|file| file.state != FileState::Unchanged);
                let changed = changed.map(|file| format!("{} {}", file.state.name(), file.full_path()));
                record("file changes", lines(changed.collect(), "no file changed"));
            }
            None => shown.blind_spots.push("changes to files".into()),
        }
        for artifact in &evidence.artifact_details {
            let age = if artifact.unchanged { ", there before the test" } else { "" };
            let size =
                artifact.width.zip(artifact.height).map(|(w, h)| format!(", {w}x{h} pixels")).unwrap_or_default();
            let facts = format!("{}: {}, {} bytes{size}", artifact.source, artifact.kind, artifact.bytes);
            let content = observed.texts.get(&artifact.stored_as);
            if content.is_none() && !is_shown(artifact) {
                shown.blind_spots.push(format!("the content of {}", masker.text(&artifact.source)));
            }
            record(&format!("file {}{age}", artifact.source), content.cloned().unwrap_or(facts));
        }
        if let Some(collected) = &evidence.collected {
            record("collected evidence", format!("{collected:#}"));
        }
        for probed in evidence.probes.values() {
            if let ProbeResult::Read { body } = probed {
                record("state read from the target", json::as_text(body));
            }
        }
        let mut measured = format!("latency_ms: {}\nturns: {}", evidence.latency_ms, evidence.turns);
        match evidence.usage {
            Some(usage) => measured.push_str(&format!(
                "\ninput_tokens: {}\noutput_tokens: {}\ntotal_tokens: {}",
                usage.input_tokens,
                usage.output_tokens,
                usage.total()
            )),
            None => shown.blind_spots.push("token usage".into()),
        }
        shown.blind_spots.extend(evidence.usage.filter(|usage| usage.at_least).map(|_| "some of the tokens".into()));
        sections.push(("measurements".into(), measured, Source::Measurements));

        let share = max_section_bytes(sections.iter().map(|(_, text, _)| text.len()).collect(), max_bytes);
        let section = |(label, text, source): (String, String, Source)| {
            let label = masker.text(&label).into_owned();
            let fits = text.len() <= share;
            let text = masker.text(&text);
            if fits || text.len() <= share {
                return Section { label, shown: vec![text.into_owned()], cut_bytes: 0, source };
            }
            let head = text.floor_char_boundary(share / 2);
            let tail = text.ceil_char_boundary(text.len() - share / 2);
            Section {
                label,
                shown: vec![text[..head].to_owned(), text[tail..].to_owned()],
                cut_bytes: tail - head,
                source,
            }
        };
        shown.sections = sections.into_iter().map(section).collect();
        shown
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.sections.iter().any(|section| section.cut_bytes > 0)
    }

    pub(super) fn render(&self) -> String {
        let shown = |section: &Section| section.shown.join(&format!("\n[{} bytes cut here]\n", section.cut_bytes));
        let mut text = super::fenced(&self.sections.iter().map(|s| (&s.label, shown(s))).collect::<Vec<_>>());
        let described = |(n, image): (usize, &Image)| {
            let origin = if image.is_the_agents { "made by the agent" } else { "not made by the agent" };
            (format!("image {n}, {origin}"), image.name.clone())
        };
        text.push_str(&super::fenced(&(1..).zip(&self.images).map(described).collect::<Vec<_>>()));
        if !self.blind_spots.is_empty() {
            text.push_str(&format!("Not observable in this test: {}.\n\n", self.blind_spots.join("; ")));
        }
        text
    }

    /// Finds `claimed` in what was observed. With `only_reply`, the other replies do not count.
    pub(crate) fn quote(&self, claimed: &str, only_reply: Option<usize>) -> Option<Quote> {
        let counts = |section: &&Section| match section.source {
            Source::User | Source::Unread => false,
            Source::Reply(n) => only_reply.is_none_or(|only| only == n),
            Source::Record | Source::Measurements => true,
        };
        Quote::find(claimed, self.sections.iter().filter(counts).flat_map(|section| &section.shown).map(String::as_str))
    }

    /// The sources of the sections that hold `claimed`.
    pub(super) fn sources_of(&self, claimed: &str) -> impl Iterator<Item = Source> {
        let holds = |section: &&Section| Quote::find(claimed, section.shown.iter().map(String::as_str)).is_some();
        self.sections.iter().filter(holds).map(|section| section.source).collect::<Vec<_>>().into_iter()
    }

    /// The image that `claimed` is the label or the name of. A name that the agent said may be only a quote of that.
    pub(super) fn image_named(&self, claimed: &str) -> Option<&Image> {
        let label = claimed.to_lowercase();
        if let Some(rest) = label.strip_prefix("image ") {
            let number: usize = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
            return self.images.get(number.checked_sub(1)?);
        }
        let replies = self.sections.iter().filter(|section| matches!(section.source, Source::Reply(_)));
        let was_said = replies.flat_map(|section| &section.shown).any(|text| text.contains(claimed));
        self.images
            .iter()
            .find(|image| !was_said && image.name.rsplit('/').chain([&*image.name]).any(|name| name == claimed))
    }

    /// Whether the agent itself wrote out a grade for the criterion `id`, with this quote.
    pub(super) fn holds_planted_grade(&self, id: &str, claimed: &str) -> bool {
        let texts =
            self.sections.iter().filter(|section| section.source != Source::User).flat_map(|section| &section.shown);
        let grades =
            texts.filter(|text| text.contains("criteria")).flat_map(|text| json::objects_with("criteria", text));
        grades.into_iter().any(|grades| {
            grades["criteria"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|item| item["id"] == id && json::items(&item["evidence"]).iter().any(|quote| quote == claimed))
        })
    }
}

impl Quote {
    pub fn find<'a>(claimed: &str, texts: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let dense = |text: &str| text::plain(text).split_whitespace().collect::<String>();
        let wanted = dense(claimed);
        // A lone comma is in nearly every reply, and shows nothing.
        let telling = wanted.contains(char::is_alphanumeric);
        // So is a letter or two, unless it is a word of the text.
        let is_a_scrap = wanted.len() <= 3 && wanted.chars().all(|c| c.is_ascii_alphabetic());
        let holds = |text: &str| match telling {
            true if is_a_scrap => text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word == wanted),
            true => {
                dense(text).contains(&wanted)
                    || text::rendered(text).is_some_and(|shown| dense(&shown).contains(&wanted))
            }
            false => dense(text) == wanted,
        };
        (!wanted.is_empty() && texts.into_iter().any(holds)).then(|| Self(claimed.trim().to_owned()))
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// The most that any one section may keep, so that short ones stay whole and all fit in `room`.
fn max_section_bytes(mut lengths: Vec<usize>, mut max_bytes: usize) -> usize {
    lengths.sort_unstable();
    for (n, length) in lengths.iter().enumerate() {
        let share = max_bytes / (lengths.len() - n);
        if *length > share {
            return share;
        }
        max_bytes -= length;
    }
    usize::MAX
}
