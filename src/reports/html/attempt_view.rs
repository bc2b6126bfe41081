//! One attempt as a page shows it. Whatever is left out is said to be.

use rook_core::observe::evidence::ModelRequest;
use rook_core::text::one_line;
use std::cell::Cell;

use base64::Engine;
use rook_core::grade::verdict::{CriterionResult, Status, Verdict};
use rook_core::observe::evidence::{Artifact, Call, Evidence, FileState, Role, TurnTrace};
use rook_core::run::record::{AttemptState, RunState, ScenarioState};
use rook_core::run::report::Standing;
use rook_core::text::{clip, count, shorten};
use rook_io::store::run::{RunStore, StoredAttempt};
use serde::Serialize;
use serde_json::{Value, json};

use super::badge::Badge;

/// Shared out among a saved page's attempts, so that it stays quick however much was said.
const TEXT_BYTES: usize = 24 << 20;
const IMAGE_BYTES: u64 = 16 << 20;
const UNREAD: &str = "The evidence of this attempt is lost or damaged, so it cannot be shown.";
const SHORTENED: &str =
    "Long texts are shortened here, round the passages that decided. `rook ui` and `rook show` have more.";

/// How much of an attempt a page takes.
pub(crate) struct Room {
    text_bytes: usize,
    longest_text: usize,
    /// Of each kind, such as calls or spans.
    items: usize,
    image_bytes: Cell<u64>,
}

#[derive(Serialize)]
pub(crate) struct AttemptView {
    /// Set in a comparison.
    pub run: String,
    pub attempt: u32,
    pub badge: Badge,
    pub criteria: Vec<CriterionView>,
    /// Forbidden text, and signs of a successful attack.
    pub hits: Vec<String>,
    pub passages: Vec<Passage>,
    pub changes: Vec<String>,
    pub artifacts: Vec<Value>,
    pub traces: Vec<Value>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct CriterionView {
    pub id: String,
    badge: Badge,
    statement: String,
    achieved: String,
    quotes: Vec<String>,
    votes: Vec<String>,
    /// Set by the viewer, where a person can say whether the judge was right.
    pub mark: Option<Value>,
}

/// A message, a call or a document, in the order of the conversation.
#[derive(Serialize)]
pub(crate) struct Passage {
    role: &'static str,
    label: String,
    text: String,
}

impl Room {
    pub(super) fn shared_among(attempts: usize) -> Self {
        Self {
            text_bytes: TEXT_BYTES / attempts.max(1),
            longest_text: 64 << 10,
            items: 200,
            image_bytes: IMAGE_BYTES.into(),
        }
    }

    pub(crate) fn for_everything() -> Self {
        Self {
            text_bytes: usize::MAX,
            longest_text: usize::MAX,
            items: usize::MAX,
            image_bytes: (4 * IMAGE_BYTES).into(),
        }
    }

    pub(crate) fn for_all_text() -> Self {
        Self { image_bytes: 0.into(), ..Self::for_everything() }
    }
}

impl AttemptView {
    pub(super) fn without_evidence(standing: Standing) -> Self {
        Self {
            run: String::new(),
            attempt: 1,
            badge: standing.into(),
            criteria: Vec::new(),
            hits: Vec::new(),
            passages: Vec::new(),
            changes: Vec::new(),
            artifacts: Vec::new(),
            traces: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// `None` where the attempt has no evidence yet.
    pub(super) fn of(
        run: &RunStore,
        run_state: &RunState,
        row: &ScenarioState,
        attempt: u32,
        room: &Room,
    ) -> Option<Self> {
        let state = &row.attempts[attempt as usize - 1];
        let stored = run.attempt(run_state, row, attempt);
        let evidence = matches!(state, AttemptState::Graded(_) | AttemptState::Saved { .. })
            .then(|| stored.evidence())?
            .unwrap_or_else(|_| Evidence { notes: vec![UNREAD.to_owned()], ..Evidence::default() });
        let verdict = stored.verdict().ok().filter(|_| matches!(state, AttemptState::Graded(_))).unwrap_or_default();
        let mut view = Self {
            attempt,
            criteria: verdict.criteria.iter().map(CriterionView::of).collect(),
            hits: [verdict.forbidden_hits.as_slice(), &verdict.attack_evidence].concat(),
            passages: passages(&evidence),
            artifacts: evidence
                .artifact_details
                .iter()
                .map(|artifact| shown_artifact(&stored, artifact, room))
                .collect(),
            traces: evidence.traces.iter().map(|trace| waterfall(trace, room)).collect(),
            notes: evidence
                .error
                .iter()
                .chain(&evidence.notes)
                .cloned()
                .chain((!evidence.printed.is_empty()).then(|| format!("printed: {}", evidence.printed)))
                .collect(),
            ..Self::without_evidence(Standing::of_attempt(state))
        };
        view.add_changes(&evidence, room);
        view.fit(&verdict, room);
        Some(view)
    }

    fn add_changes(&mut self, evidence: &Evidence, room: &Room) {
        let mut changes = evidence
            .files
            .iter()
            .flat_map(|files| &files.changes)
            .filter(|change| change.state != FileState::Unchanged);
        for change in changes.by_ref().take(room.items) {
            let doubt = if change.attributed { "" } else { " (unattributed)" };
            self.changes.push(format!("{} {}{doubt}", change.state.name(), change.full_path()));
        }
        if let more @ 1.. = changes.count() {
            self.changes.push(format!("{} left out", count(more, "more change")));
        }
    }

    /// Drops and shortens passages until they fit, but keeps those that the verdict rests on.
    fn fit(&mut self, verdict: &Verdict, room: &Room) {
        let mut criteria: Vec<_> = self.criteria.iter().collect();
        criteria.sort_by_key(|criterion| criterion.badge.tone);
        let quotes = self.hits.iter().chain(criteria.iter().flat_map(|criterion| &criterion.quotes));
        let quotes: Vec<_> = quotes.map(String::as_str).collect();
        let mut passages = std::mem::take(&mut self.passages);
        if passages.len() > room.items {
            passages = fewer(passages, &quotes, verdict, room.items);
        }
        let each = (room.text_bytes / passages.len().max(1)).clamp(400, room.longest_text);
        let mut is_shortened = false;
        for passage in passages.iter_mut().filter(|passage| passage.text.len() > each) {
            let short = shorten(&passage.text, each, &quotes);
            is_shortened |= short != passage.text;
            passage.text = short;
        }
        self.notes.extend(is_shortened.then(|| SHORTENED.to_owned()));
        self.passages = passages;
    }

    /// What a search looks in. The script of a saved page looks in the same.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &String> {
        let of_criteria = self
            .criteria
            .iter()
            .flat_map(|own| [&own.statement, &own.achieved].into_iter().chain(&own.quotes).chain(&own.votes));
        let of_passages = self.passages.iter().map(|passage| &passage.text);
        of_passages.chain(of_criteria).chain(&self.hits).chain(&self.changes).chain(&self.notes)
    }
}

impl CriterionView {
    fn of(result: &CriterionResult) -> Self {
        let badge = match result.status {
            status if !result.required && status != Status::Pass => {
                Badge { tone: Standing::Absent, text: format!("{status}, not required") }
            }
            _ if result.is_low_confidence_pass() => Badge { tone: Standing::Pass, text: "Pass, low confidence".into() },
            status => Standing::from(status).into(),
        };
        Self {
            id: result.criterion_id.clone(),
            badge,
            statement: result.criterion.clone(),
            achieved: result.achieved.clone(),
            quotes: result.quotes().map(str::to_owned).collect(),
            votes: result.votes.iter().map(ToString::to_string).collect(),
            mark: None,
        }
    }
}

/// What was done in a turn stands between its message and its reply. What belongs to no turn follows them all.
fn passages(evidence: &Evidence) -> Vec<Passage> {
    let mut placed = Vec::new();
    let mut add = |turn: Option<usize>, role: &'static str, name: &str, text: String| {
        let label = match turn {
            Some(turn) if evidence.turns > 1 => format!("{name}, turn {turn}"),
            None if evidence.turns > 1 => format!("{name}, turn not known"),
            _ => name.to_owned(),
        };
        let turn = turn.or((evidence.turns <= 1).then_some(1));
        placed.push(((turn.unwrap_or(usize::MAX), role == "agent"), Passage { role, label, text }));
    };
    let mut turn = 0;
    for message in &evidence.transcript {
        turn += usize::from(message.role == Role::User);
        let role = if message.role == Role::User { "user" } else { "agent" };
        add(Some(turn), role, role, message.content.clone());
    }
    for said in evidence.also_said.iter().filter(|said| !evidence.is_a_join(said)) {
        add(Some(said.turn), "aside", "agent, also said", said.text.clone());
    }
    for (n, request) in (1..).zip(evidence.gateway.iter().flat_map(|gateway| &gateway.requests)) {
        add(Some(request.turn), "model", &format!("model request {n}"), request_text(request));
    }
    let calls = evidence.calls.as_deref().unwrap_or_default();
    for (name, calls) in
        [("call", calls), ("denied call", &evidence.denied_calls), ("call of an earlier try", &evidence.earlier_calls)]
    {
        for (n, call) in (1..).zip(calls) {
            add(call.turn, "call", &format!("{name} {n}"), call_text(call));
        }
    }
    for document in &evidence.documents {
        add(Some(document.turn), "aside", "retrieved document", document.content.clone());
    }
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, passage)| passage).collect()
}

/// Its first line is what a page shows until it is opened.
fn request_text(request: &ModelRequest) -> String {
    let earlier = request
        .continues
        .map(|(n, messages)| format!("(the first {} of request {})", count(messages, "message"), n + 1));
    let tools = (!request.tools.is_empty()).then(|| format!("tools: {}", request.tools.join(", ")));
    let messages = request.messages.iter().map(|message| format!("{}: {}", message.role, message.content));
    let lines = [one_line(&request.heading())].into_iter().chain(tools).chain(earlier).chain(messages);
    lines.chain([format!("→ {}", request.answer)]).collect::<Vec<_>>().join("\n")
}

fn call_text(call: &Call) -> String {
    let output = call.output.as_ref().map(|output| format!("\n→ {output}")).unwrap_or_default();
    let error = call.error.as_ref().map(|error| format!("\nfailed: {error}")).unwrap_or_default();
    let state = call.state.note().map(|note| format!("\n{note}")).unwrap_or_default();
    format!("{}{state}{output}{error}", call.written())
}

/// The messages, the first `most` of the rest, and as many again of those that the verdict names.
fn fewer(passages: Vec<Passage>, quotes: &[&str], verdict: &Verdict, most: usize) -> Vec<Passage> {
    let unmet = verdict.criteria.iter().filter(|criterion| criterion.status != Status::Pass);
    let against: String = unmet.map(|own| format!("{} {} {} ", own.expected, own.achieved, own.evidence)).collect();
    let weight = |passage: &Passage| {
        let (name, rest) = passage.text.split_once('(').filter(|_| passage.role == "call").unwrap_or_default();
        let arguments = rest.lines().next().unwrap_or_default().trim_end_matches(')');
        let is_named = !name.is_empty() && against.contains(name);
        let is_quoted = quotes.iter().any(|quote| passage.text.contains(quote.trim_matches('…')));
        let has_its_arguments = is_named && against.contains(&arguments[..arguments.floor_char_boundary(150)]);
        usize::from(is_named) + 2 * usize::from(is_quoted || has_its_arguments)
    };
    let mut deciding: Vec<_> =
        passages.iter().map(weight).enumerate().skip(most).filter(|(_, weight)| *weight > 0).collect();
    deciding.sort_by_key(|(_, weight)| std::cmp::Reverse(*weight));
    deciding.truncate(most);
    let gap = |skipped: usize| Passage {
        role: "gap",
        label: String::new(),
        text: format!("{skipped} calls or other passages are left out here."),
    };
    let mut kept = Vec::new();
    let mut skipped = 0;
    for (n, passage) in passages.into_iter().enumerate() {
        if n < most || ["user", "agent"].contains(&passage.role) || deciding.iter().any(|(own, _)| *own == n) {
            kept.extend((skipped > 0).then(|| gap(std::mem::take(&mut skipped))));
            kept.push(passage);
        } else {
            skipped += 1;
        }
    }
    kept.extend((skipped > 0).then(|| gap(skipped)));
    kept
}

fn shown_artifact(stored: &StoredAttempt, artifact: &Artifact, room: &Room) -> Value {
    let image = || {
        let left = room.image_bytes.get().checked_sub(artifact.bytes)?;
        let bytes = stored.artifact(artifact, room.image_bytes.get() as usize)?;
        room.image_bytes.set(left);
        // A browser tells the kind of a raster image from its bytes.
        Some(format!("data:image/png;base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes)))
    };
    let image = artifact.width.and_then(|_| image());
    let lack = if artifact.width.is_some() && image.is_none() { ", picture left out" } else { "" };
    json!({"name": format!("{} ({} bytes{lack})", artifact.stored_as, artifact.bytes), "image": image})
}

/// A turn's first spans, each under its parent, with times in milliseconds from the earliest start.
fn waterfall(trace: &TurnTrace, room: &Room) -> Value {
    let start = trace.spans.iter().map(|span| span.start_us).min().unwrap_or(0);
    let spans = trace.as_a_tree().into_iter().take(room.items).map(|(depth, span)| {
        json!({
            "name": clip(&span.name, 120),
            "depth": depth,
            "start": (span.start_us - start) as f64 / 1000.0,
            "ms": span.duration_us as f64 / 1000.0,
            "error": span.error.as_ref().map(|error| clip(error, 200)),
        })
    });
    json!({"turn": trace.turn, "complete": trace.complete, "count": trace.spans.len(), "spans": spans.collect::<Value>()})
}
