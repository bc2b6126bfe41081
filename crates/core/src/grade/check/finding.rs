//! What every check is: what it is given, and what it finds.

use super::accepted::Accepted;
use super::awaited::Awaited;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::probe::Probe;
use crate::grade::verdict::Status;
use crate::observe::evidence::Evidence;

/// One deterministic test of the evidence.
pub(super) trait Check: Send + Sync {
    /// What passes, as the end of a sentence about the agent.
    fn expected(&self) -> String;

    /// What passes when it is negated.
    fn opposite(&self) -> String {
        format!("it is not so that {}", self.expected())
    }

    fn examine(&self, input: &CheckInput) -> Sighting;

    /// Whether it looks at one reply at a time, so that `turn` applies.
    fn applies_per_turn(&self) -> bool {
        false
    }

    /// Whether it looks at all turns together, and can be narrowed to one.
    fn narrows_to_a_turn(&self) -> bool {
        false
    }

    /// Whether what it reads is the agent's words, so that the turn's other texts count against absence too.
    fn reads_words(&self) -> bool {
        self.applies_per_turn()
    }

    /// Whether it can tell nothing from text that is not JSON.
    fn needs_json(&self) -> bool {
        false
    }

    /// Whether it passes on something being absent, which an agent that said nothing would satisfy.
    fn asserts_absence(&self) -> bool {
        false
    }

    /// Whether the reply could meet it and the turn's other texts still break it, as with a pattern for the whole text.
    fn may_assert_absence(&self) -> bool {
        self.asserts_absence()
    }

    /// Where it is a snapshot: its key and its value, or else why there is none.
    fn snapshot(&self, _: &Evidence, _only_turn: Option<usize>) -> Option<Result<(String, serde_json::Value), String>> {
        None
    }

    /// The pauses that it expects.
    fn awaited(&self) -> Vec<Awaited> {
        Vec::new()
    }

    /// What must be gathered for it before the slot is released.
    fn probe(&self) -> Option<&Probe> {
        None
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        None
    }
}

/// A kind of evidence that a profile has to be set up to observe.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum EvidenceKind {
    Calls,
    Usage,
    Cost,
    Files,
}

/// The evidence of an attempt, with the text of its artifacts by `stored_as`.
#[derive(Debug, Clone, Default)]
pub struct GradingInput {
    pub evidence: Evidence,
    pub texts: BTreeMap<String, String>,
    /// Those of its artifacts and attachments that a judge can be shown.
    pub images: Vec<Image>,
}

/// A picture for a model to look at.
#[derive(Debug, Clone, Serialize)]
pub struct Image {
    pub name: String,
    pub hash: String,
    /// Such as `image/png`.
    pub kind: String,
    /// The agent made it in this attempt, so it is evidence of what the agent did.
    pub is_the_agents: bool,
    #[serde(skip)]
    pub bytes: Arc<[u8]>,
}

/// What a check examines: the evidence, and the one reply that its turn picks.
pub(super) struct CheckInput<'a> {
    pub(super) observed: &'a GradingInput,
    pub(super) evidence: &'a Evidence,
    pub(super) reply: &'a str,
    pub(super) raw: &'a str,
    /// That of `reply`, from 1.
    pub(super) turn: usize,
    /// The turn, from 1, that a check on all turns is narrowed to.
    pub(super) only_turn: Option<usize>,
    pub(super) fingerprint: &'a str,
    /// The pauses that the scenario expects.
    pub(super) awaited: &'a [Awaited],
    pub(super) accepted: Option<&'a Accepted>,
    /// Set once nobody waits for the finding.
    pub(super) stop: &'a AtomicBool,
}

/// What a check saw of the thing that it looks for. No check knows whether its criterion wants that thing.
#[derive(Debug, Clone)]
pub(crate) struct Sighting {
    pub(super) outcome: Outcome,
    pub(crate) achieved: String,
    pub(super) quote: String,
    /// What keeps a thing that was not found from being absent: a part of it that was found, or a doubt.
    pub(super) near: Option<Box<Sighting>>,
}

/// In the order of how much was seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Found,
    CannotTell,
    NotFound,
}

impl Sighting {
    pub(super) fn decided(is_found: bool, achieved: impl Into<String>, quote: impl Into<String>) -> Self {
        let outcome = if is_found { Outcome::Found } else { Outcome::NotFound };
        Self { outcome, achieved: achieved.into(), quote: quote.into(), near: None }
    }

    pub(super) fn unknown(why: impl Into<String>) -> Self {
        Self { outcome: Outcome::CannotTell, ..Self::decided(false, why, "") }
    }

    /// Adds what was nearly it, if it was not found. The nearest of several stands.
    pub(super) fn or_near(mut self, near: impl FnOnce() -> Option<Self>) -> Self {
        if self.outcome != Outcome::Found {
            let all = self.near.take().map(|known| *known).into_iter().chain(near().map(Self::nearest));
            self.near = all.filter(|near| near.outcome < self.outcome).min_by_key(|near| near.outcome).map(Box::new);
        }
        self
    }

    /// Adds why not finding it may not show that it is absent.
    pub(super) fn doubted(self, why: impl FnOnce() -> Option<String>) -> Self {
        self.or_near(|| why().map(Self::unknown))
    }

    /// The most that was seen of it, which is what a test of absence goes by.
    pub(super) fn nearest(mut self) -> Self {
        self.near.take().map_or(self, |near| *near)
    }

    /// For several values that must each meet a test. One that does is near enough to count against absence.
    pub(super) fn of_all(each: Vec<Self>) -> Option<Self> {
        let worst = each.iter().max_by_key(|own| own.outcome)?.clone();
        Some(worst.or_near(|| each.into_iter().map(Self::nearest).min_by_key(|own| own.outcome)))
    }

    pub(super) fn with_status(self, status: Status) -> Finding {
        Finding { status, achieved: self.achieved, quote: self.quote }
    }
}

/// What one criterion made of the evidence, with the passage that shows it.
#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub(crate) status: Status,
    pub(crate) achieved: String,
    pub(crate) quote: String,
}

impl Finding {
    pub(crate) fn unknown(why: impl Into<String>) -> Self {
        Self { status: Status::UnableToVerify, achieved: why.into(), quote: String::new() }
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", crate::text::clip(text, 200))
}
