//! What every check is: what it is given, and what it finds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::probe::Probe;
use crate::grade::verdict::Status;
use crate::observe::evidence::Evidence;
use crate::text::Needle;

/// One deterministic test of the evidence.
pub(super) trait Check: Send + Sync {
    /// What passes, as the end of a sentence about the agent.
    fn expected(&self) -> String;

    fn examine(&self, input: &CheckInput) -> Finding;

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
    /// A Fail will be turned into a Pass, so it must rest on as much.
    pub(super) negated: bool,
    /// Set once nobody waits for the finding.
    pub(super) stop: &'a AtomicBool,
}

/// What one check made of the evidence, with the passage that shows it.
#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub(crate) status: Status,
    pub(crate) achieved: String,
    pub(crate) quote: String,
}

impl CheckInput<'_> {
    /// The passage of `text` that holds `needle`. Under negation any form of it counts, since none may be there.
    pub(super) fn find(&self, needle: &Needle, text: &str) -> Option<String> {
        if self.negated { needle.find_any_form(text) } else { needle.find(text) }
    }
}

impl Finding {
    pub(super) fn decided(met: bool, achieved: impl Into<String>, quote: impl Into<String>) -> Self {
        Self { status: if met { Status::Pass } else { Status::Fail }, achieved: achieved.into(), quote: quote.into() }
    }

    pub(crate) fn unknown(why: impl Into<String>) -> Self {
        Self { status: Status::UnableToVerify, achieved: why.into(), quote: String::new() }
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", crate::text::clip(text, 200))
}
