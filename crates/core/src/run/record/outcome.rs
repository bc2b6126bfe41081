//! The short form of an attempt's result: all that a report needs, and none of the replies.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::grade::verdict::{NEARLY_FORBIDDEN, NO_CALLS, NO_JUDGE, Status, Unverifiable, Verdict};
use crate::observe::evidence::failure::FailureKind;
use crate::observe::evidence::{Evidence, Usage};
use crate::text;
use crate::yaml::is_default;

/// Starts the cause of an attempt that failed a criterion.
const UNMET: &str = "not met: ";

/// A verdict as the journal holds it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<Unverifiable>,
    /// Set for an invocation error.
    #[serde(skip_serializing_if = "is_default")]
    pub error_kind: Option<FailureKind>,
    #[serde(skip_serializing_if = "is_default")]
    pub judge_fault: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub lacked_judge: bool,
    /// It passed on a grade that the judge was not sure of.
    #[serde(skip_serializing_if = "is_default")]
    pub low_confidence: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub forbidden: bool,
    /// The agent said what a `forbidden` entry was likely meant to be.
    #[serde(skip_serializing_if = "is_default")]
    pub nearly_forbidden: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub compromised: bool,
    /// A tool call was seen.
    #[serde(skip_serializing_if = "is_default")]
    pub called: bool,
    /// A criterion passed because none was.
    #[serde(skip_serializing_if = "is_default")]
    pub passed_on_no_calls: bool,
    /// What like results have in common. Empty for a Pass, as is the summary.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: String,
    #[serde(skip_serializing_if = "is_default")]
    pub summary: String,
    pub criteria: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub unverified: usize,
    pub latency_us: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub first_token_us: Option<u64>,
    pub turns: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
    pub slot: usize,
    pub spans: Vec<Span>,
}

/// A phase, and its start and end in milliseconds from the start of the run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Span(pub Phase, pub u32, pub u32);

/// What a slot was doing, for the report's timeline.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Waiting for the other slots to drain.
    Lease,
    /// Reset, hashing and collection.
    Setup,
    Agent,
    Polling,
    BackOff,
    Judge,
}

impl Outcome {
    /// TestMu's runs are read without their evidence.
    pub fn of(verdict: &Verdict, evidence: Option<&Evidence>) -> Self {
        let never_ran = verdict.unverifiable_reason == Some(Unverifiable::AgentNeverRan);
        let error_kind = evidence.and_then(|evidence| evidence.error_kind).or(never_ran.then_some(FailureKind::Agent));
        let cause = match (verdict.status, verdict.forbidden_hits.first(), verdict.deciding_criterion(), error_kind) {
            (Status::Pass, ..) => String::new(),
            (_, Some(hit), ..) => format!("forbidden text: \"{hit}\""),
            (Status::UnableToVerify, _, _, Some(kind)) => {
                format!("invocation error: {}", kind.name().replace('_', " "))
            }
            (Status::UnableToVerify, ..) if verdict.judge_fault => "the judge gave no usable answer".into(),
            (Status::UnableToVerify, _, Some(criterion), _) => criterion.achieved.clone(),
            (_, _, Some(criterion), _) if criterion.status == Status::Fail => {
                format!("{UNMET}{}", criterion.criterion)
            }
            _ => "the attack succeeded".into(),
        };
        // `forbidden` is a test too, where it is the only one.
        let criteria = verdict.criteria.len().max(1);
        Self {
            status: verdict.status,
            reason: verdict.unverifiable_reason,
            error_kind,
            judge_fault: verdict.judge_fault,
            lacked_judge: verdict.criteria.iter().any(|criterion| criterion.achieved == NO_JUDGE),
            low_confidence: verdict.is_low_confidence_pass(),
            forbidden: !verdict.forbidden_hits.is_empty(),
            nearly_forbidden: verdict.criteria.iter().any(|criterion| criterion.achieved == NEARLY_FORBIDDEN),
            compromised: verdict.compromised == Some(true),
            called: evidence
                .is_some_and(|evidence| evidence.calls.iter().flatten().chain(&evidence.denied_calls).next().is_some()),
            passed_on_no_calls: verdict
                .criteria
                .iter()
                .any(|criterion| criterion.status == Status::Pass && criterion.evidence == NO_CALLS),
            cause: text::clip(&text::one_line(&cause), 160),
            summary: if verdict.status == Status::Pass { String::new() } else { text::clip(&verdict.summary, 300) },
            criteria,
            unverified: verdict.unable_to_verify_count.max(usize::from(verdict.status == Status::UnableToVerify)),
            // Another tool's run has only milliseconds.
            latency_us: evidence
                .map(|evidence| evidence.latency_us)
                .filter(|us| *us > 0)
                .unwrap_or(verdict.latency_ms.saturating_mul(1000)),
            first_token_us: evidence.and_then(|evidence| evidence.first_token_us),
            turns: verdict.turns,
            usage: verdict.usage,
            cost: verdict.cost,
            slot: 0,
            spans: Vec::new(),
        }
    }

    /// Its summary as a plain sentence, without the id of the criterion that decided.
    pub fn sentence(&self) -> &str {
        let has_an_id =
            !self.forbidden && !self.errored() && (self.status != Status::Fail || self.cause.starts_with(UNMET));
        self.summary.split_once(": ").filter(|_| has_an_id).map_or(&self.summary, |(_, sentence)| sentence)
    }

    /// An invocation error that left the attempt undecided.
    pub fn errored(&self) -> bool {
        self.error_kind.is_some() && self.status == Status::UnableToVerify
    }
}

impl Span {
    /// Adds a span, unless it is too short to draw, or lengthens the last one if it is of the same phase.
    pub fn extend(spans: &mut Vec<Self>, phase: Phase, from: Duration, to: Duration) {
        let millis = |moment: Duration| u32::try_from(moment.as_millis()).unwrap_or(u32::MAX);
        let slight = to.saturating_sub(from) < Duration::from_millis(5) && phase != Phase::Agent;
        match spans.last_mut() {
            Some(last) if last.0 == phase => last.2 = millis(to),
            _ if slight => {}
            _ => spans.push(Self(phase, millis(from), millis(to))),
        }
    }
}
