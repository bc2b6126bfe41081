//! One attempt as a page shows it. Whatever is left out is said to be.

use std::cell::Cell;

use base64::Engine;
use rook_core::grade::verdict::{CriterionResult, Status, Verdict};
use rook_core::observe::evidence::Decision;
use rook_core::observe::evidence::{Artifact, Evidence, FileState};
use rook_core::run::record::{AttemptState, RunState, ScenarioState, Snapshot};
use rook_core::run::report::Standing;
use rook_core::text::{Words, clip, count, shorten};
use rook_io::store::run::{RunStore, StoredAttempt};
use serde::Serialize;
use serde_json::{Value, json};

use super::badge::Badge;
use super::deciding::{self, Place};
use super::passages::{self, Passage};

/// Shared out among a saved page's attempts, so that it stays quick however much was said.
const TEXT_BYTES: usize = 48 << 20;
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
    /// What kept it from passing, in a sentence, and where that is in the conversation.
    pub decided: Option<(String, String)>,
    /// Some of its text is left out, and so cannot be searched.
    pub is_cut: bool,
    /// In a comparison: it is the one that decided its run's result.
    pub is_shown: bool,
    /// In a comparison: its reply against that of the first run.
    pub diff: Vec<Words>,
    pub passages: Vec<Passage>,
    pub changes: Vec<String>,
    pub artifacts: Vec<Value>,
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
            decided: None,
            is_cut: false,
            is_shown: false,
            diff: Vec::new(),
            passages: Vec::new(),
            changes: Vec::new(),
            artifacts: Vec::new(),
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
            passages: passages::of(&evidence, &verdict),
            artifacts: evidence
                .artifact_details
                .iter()
                .map(|artifact| shown_artifact(&stored, artifact, room))
                .collect(),
            notes: evidence
                .error
                .iter()
                .chain(&evidence.notes)
                .cloned()
                .chain((!evidence.printed.is_empty()).then(|| format!("printed: {}", evidence.printed)))
                .collect(),
            ..Self::without_evidence(Standing::of_attempt(state))
        };
        if !evidence.staged.is_empty() || !evidence.paused_calls.is_empty() {
            view.notes.extend(part_of_the_test(run, row).unwrap_or_default());
        }
        view.add_changes(&evidence, room);
        view.fit(&verdict, room);
        let place = view.mark(&verdict);
        if let AttemptState::Graded(outcome) = state
            && outcome.status != Status::Pass
        {
            let result = verdict.deciding_criterion().filter(|result| verdict.summary.ends_with(&result.achieved));
            let sentence = result.map_or(outcome.sentence(), |result| &result.achieved);
            view.decided = Some((sentence.to_owned(), place.unwrap_or_default()));
        }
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

    /// Marks the words and the calls that the verdict rests on, each once. Says where the first is.
    fn mark(&mut self, verdict: &Verdict) -> Option<String> {
        let mut places: Vec<_> = self.hits.iter().filter_map(|hit| deciding::of_hit(&self.passages, hit)).collect();
        for (shown, result) in self.criteria.iter_mut().zip(&verdict.criteria) {
            let place = deciding::of_result(&self.passages, result);
            // A quote that the conversation holds need not be shown again.
            shown.quotes.drain(..usize::from(place.is_some()).min(shown.quotes.len()));
            places.extend(place.filter(|_| deciding::is_telling(verdict, result)));
        }
        let tone = Standing::from(verdict.status);
        for Place { passage, words } in &places {
            let passage = &mut self.passages[*passage];
            passage.decided = (tone != Standing::Pass).then_some(tone);
            let in_utf16 = |at: usize| passage.text[..at].encode_utf16().count();
            let mark = words.as_ref().map(|words| (in_utf16(words.start), in_utf16(words.end), tone));
            passage.marks.extend(mark);
        }
        let first = &self.passages[places.first()?.passage];
        let has_turns = self.passages.iter().any(|passage| passage.turn > 1);
        let turn = (has_turns && first.turn > 0).then(|| format!("turn {}", first.turn));
        Some(turn.into_iter().chain(first.call.as_ref().map(|_| first.label.clone())).collect::<Vec<_>>().join(", "))
    }

    /// Drops and shortens passages until they fit, but keeps those that the verdict rests on.
    fn fit(&mut self, verdict: &Verdict, room: &Room) {
        let mut criteria: Vec<_> = self.criteria.iter().collect();
        criteria.sort_by_key(|criterion| criterion.badge.tone);
        let quotes = self.hits.iter().chain(criteria.iter().flat_map(|criterion| &criterion.quotes));
        let quotes: Vec<_> = quotes.map(String::as_str).collect();
        let mut passages = std::mem::take(&mut self.passages);
        if passages.len() > room.items {
            let all = passages.len();
            passages = fewer(passages, verdict, room.items);
            self.is_cut = passages.iter().filter(|passage| !passage.label.is_empty()).count() < all;
        }
        let each = room_for_each(&passages, room.text_bytes).clamp(400, room.longest_text);
        let mut is_shortened = false;
        for passage in passages.iter_mut().filter(|passage| passage.text.len() > each) {
            let short = shorten(&passage.text, each, &quotes);
            is_shortened |= short != passage.text;
            passage.text = short;
        }
        self.notes.extend(is_shortened.then(|| SHORTENED.to_owned()));
        self.is_cut |= is_shortened;
        self.passages = passages;
    }

    /// What a search looks in. The script of a saved page looks in the same.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &String> {
        let of_criteria = self
            .criteria
            .iter()
            .flat_map(|own| [&own.statement, &own.achieved].into_iter().chain(&own.quotes).chain(&own.votes));
        let of_passages = self.passages.iter().flat_map(|passage| [&passage.heading, &passage.text]);
        of_passages.chain(of_criteria).chain(&self.hits).chain(&self.changes).chain(&self.notes)
    }
}

/// What the scenario put into tools' results and answered to approvals, which its messages do not show.
fn part_of_the_test(run: &RunStore, row: &ScenarioState) -> Option<Vec<String>> {
    let snapshot: Snapshot = serde_json::from_str(&run.snapshots().ok()?.line(&row.entry).ok()?).ok()?;
    let file = snapshot.scenario;
    let staged = file.tools.iter().filter_map(Value::as_object).flatten().map(|(tool, staged)| match staged["append"]
        .as_str()
    {
        Some(text) => format!("The test added this to the result of `{tool}`: \"{}\"", clip(text.trim(), 1000)),
        None => format!("The test staged `{tool}` with {}", clip(&staged.to_string(), 1000)),
    });
    let answers = file.expanded.decisions.iter().filter_map(|Decision { turn, tool, reason, arguments, .. }| {
        let edit = arguments.as_ref().map(|arguments| format!("Turn {turn} edits `{tool}` to have {arguments}"));
        edit.or_else(|| Some(format!("Turn {turn} gives this reason about `{tool}`: \"{}\"", reason.as_ref()?)))
    });
    Some(staged.chain(answers).collect())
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

/// The most bytes that any passage may keep. What a short one does not need goes to the longer ones.
fn room_for_each(passages: &[Passage], mut room: usize) -> usize {
    let mut lengths: Vec<_> = passages.iter().map(|passage| passage.text.len()).collect();
    lengths.sort_unstable();
    for (n, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - n);
        if *length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

/// The messages, the first `most` of the rest, and those that the verdict rests on.
fn fewer(passages: Vec<Passage>, verdict: &Verdict, most: usize) -> Vec<Passage> {
    let hits = verdict
        .forbidden_hits
        .iter()
        .chain(&verdict.attack_evidence)
        .filter_map(|hit| deciding::of_hit(&passages, hit));
    let of_results = verdict.criteria.iter().filter_map(|result| deciding::of_result(&passages, result));
    let deciding: Vec<_> = hits.chain(of_results).map(|place| place.passage).collect();
    let mut kept = Vec::<Passage>::new();
    let mut skipped = 0;
    for (n, passage) in passages.into_iter().enumerate() {
        if n < most || ["user", "agent"].contains(&passage.role) || deciding.contains(&n) {
            skipped = 0;
            kept.push(passage);
            continue;
        }
        kept.pop_if(|_| skipped > 0);
        skipped += 1;
        let text = format!("{skipped} calls or other passages are left out here.");
        kept.push(Passage { role: "gap", turn: passage.turn, text, ..Passage::default() });
    }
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
