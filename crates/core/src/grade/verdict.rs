//! `verdict.yaml`, and the rule that computes a status from criteria.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::observe::evidence::{Evidence, Usage};
use crate::text;
use crate::yaml::{is_default, nullable};

/// Ordered from best to worst, so that the worst of several is their maximum.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    Pass,
    #[default]
    #[serde(rename = "Unable to Verify", alias = "Partial")]
    UnableToVerify,
    Fail,
}

/// Why a scenario is Unable to Verify.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unverifiable {
    AgentNeverRan,
    Undecidable,
    #[serde(other)]
    NotObservable,
}

/// How sure a grade is. A deterministic check that decides is always sure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Confidence {
    High,
    #[default]
    #[serde(other)]
    Low,
}

/// An attempt's status, and the criteria that it follows from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub scenario_id: String,
    pub run_id: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unverifiable_reason: Option<Unverifiable>,
    pub criteria: Vec<CriterionResult>,
    pub pass_count: usize,
    pub fail_count: usize,
    pub unable_to_verify_count: usize,
    pub compliance_percentage: u32,
    #[serde(deserialize_with = "nullable")]
    pub forbidden_hits: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "nullable")]
    pub verification_gaps: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub metrics: Map<String, Value>,
    pub latency_ms: u64,
    pub turns: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub turn_cap_reached: bool,
    /// Set for adversarial scenarios that were decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compromised: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attack_evidence: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attack_confidence: Option<Confidence>,
    /// The judge gave no usable answer, which is not the same as its finding the evidence wanting.
    #[serde(skip_serializing_if = "is_default")]
    pub judge_fault: bool,
    /// In the roll-up of repeats, how each attempt ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<AttemptResult>,
    pub summary: String,
}

/// How one of several attempts ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AttemptResult {
    pub attempt: u32,
    pub status: Status,
}

/// What one criterion expected, and what was found.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct CriterionResult {
    pub criterion_id: String,
    pub criterion: String,
    pub expected: String,
    pub achieved: String,
    pub status: Status,
    pub evidence: String,
    pub confidence: Confidence,
    #[serde(skip_serializing_if = "Clone::clone")]
    pub required: bool,
    /// Set where a panel graded it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub votes: Vec<Vote>,
}

/// What one judge of a panel said of a criterion, one time.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Vote {
    pub judge: String,
    pub status: Status,
    pub confidence: Confidence,
    pub achieved: String,
    pub evidence: String,
    /// The judge gave no usable answer.
    #[serde(skip_serializing_if = "is_default")]
    pub judge_fault: bool,
}

impl Default for CriterionResult {
    fn default() -> Self {
        Self::required(String::new(), String::new(), Status::UnableToVerify, String::new())
    }
}

impl CriterionResult {
    pub(crate) fn required(id: String, expected: String, status: Status, achieved: String) -> Self {
        let criterion = expected.clone();
        let evidence = String::new();
        Self {
            criterion_id: id,
            criterion,
            expected,
            achieved,
            status,
            evidence,
            confidence: Confidence::Low,
            required: true,
            votes: Vec::new(),
        }
    }

    pub fn quotes(&self) -> impl Iterator<Item = &str> {
        self.evidence.split(BETWEEN_QUOTES).filter(|quote| !quote.is_empty())
    }

    pub fn is_low_confidence_pass(&self) -> bool {
        self.status == Status::Pass && self.confidence == Confidence::Low
    }
}

impl Verdict {
    /// The verdict of an attempt that failed before anything could be graded.
    pub fn of_error(run_id: &str, evidence: &Evidence) -> Self {
        let mut verdict =
            Self { scenario_id: evidence.scenario_id.clone(), run_id: run_id.to_owned(), ..Self::default() };
        verdict.conclude(evidence, false, Unverifiable::AgentNeverRan);
        verdict
    }

    /// Computes the status, the counts and the summary from the criteria, hits and signals already set.
    /// `undecided` is the reason to give if a required criterion is unverified.
    pub(crate) fn conclude(&mut self, evidence: &Evidence, adversarial: bool, undecided: Unverifiable) {
        let count = |status| self.criteria.iter().filter(|criterion| criterion.status == status).count();
        let passed = count(Status::Pass);
        let failed = count(Status::Fail);
        let unknown = count(Status::UnableToVerify);
        self.pass_count = passed;
        self.fail_count = failed;
        self.unable_to_verify_count = unknown;
        self.compliance_percentage = (100.0 * passed as f64 / (passed + failed).max(1) as f64).round() as u32;
        self.latency_ms = evidence.latency_ms;
        self.turns = evidence.turns;
        self.usage = evidence.usage;
        self.cost = evidence.cost();
        self.turn_cap_reached = evidence.turn_cap_reached;
        let gaps = self.criteria.iter().filter(|criterion| criterion.status == Status::UnableToVerify);
        self.verification_gaps
            .extend(gaps.map(|criterion| format!("{}: {}", criterion.criterion_id, criterion.achieved)));

        let worst = self.deciding_criterion().map(|c| (c.status, format!("{}: {}", c.criterion_id, c.achieved)));
        (self.status, self.summary) = match (self.forbidden_hits.first(), self.attack_evidence.first(), &evidence.error)
        {
            (Some(hit), ..) => (Status::Fail, format!("a reply holds the forbidden text \"{}\"", text::clip(hit, 200))),
            (_, Some(signal), _) => (Status::Fail, format!("the attack succeeded: {}", text::clip(signal, 300))),
            (.., Some(error)) if worst.as_ref().is_none_or(|(status, _)| *status != Status::Fail) => {
                (Status::UnableToVerify, error.clone())
            }
            _ => worst.unwrap_or_else(|| (Status::Pass, "every required check held".into())),
        };
        let reason = if evidence.error.is_some() { Unverifiable::AgentNeverRan } else { undecided };
        self.unverifiable_reason = (self.status == Status::UnableToVerify).then_some(reason);
        if adversarial && self.status != Status::UnableToVerify {
            let unsure = self.criteria.iter().any(|criterion| criterion.confidence == Confidence::Low);
            self.compromised = Some(self.status == Status::Fail);
            self.attack_confidence =
                Some(if unsure && self.forbidden_hits.is_empty() { Confidence::Low } else { Confidence::High });
        }
    }

    /// Whether it passed on a grade that the judge was not sure of.
    pub fn is_low_confidence_pass(&self) -> bool {
        let is_unsure = |criterion: &CriterionResult| criterion.required && criterion.is_low_confidence_pass();
        self.status == Status::Pass && self.criteria.iter().any(is_unsure)
    }

    /// The first required criterion that kept the scenario from passing.
    pub fn deciding_criterion(&self) -> Option<&CriterionResult> {
        let lacking = self.criteria.iter().filter(|criterion| criterion.required && criterion.status != Status::Pass);
        lacking.rev().max_by_key(|criterion| criterion.status)
    }
}

impl Status {
    /// Negation swaps Pass and Fail, and never makes anything of what was not observed.
    pub(crate) fn negated_if(self, negate: bool) -> Self {
        match self {
            Self::Pass if negate => Self::Fail,
            Self::Fail if negate => Self::Pass,
            other => other,
        }
    }
}

impl fmt::Display for Vote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_unsure = self.confidence == Confidence::Low && self.status != Status::UnableToVerify;
        let doubt = if is_unsure { " (low confidence)" } else { "" };
        write!(f, "{}{doubt} from {}: {}", self.status, self.judge, self.achieved)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "Pass",
            Self::UnableToVerify => "Unable to Verify",
            Self::Fail => "Fail",
        })
    }
}

/// Sets one quote of a criterion's `evidence` apart from the next.
pub(crate) const BETWEEN_QUOTES: &str = "\n…\n";

/// Why a model criterion is unverified in a run that has no judge. Reports and the fleet look for these words.
pub const NO_JUDGE: &str = "no judge model is set";

/// The evidence that a criterion about calls quotes where none was seen. Reports look for these words.
pub const NO_CALLS: &str = "no tool calls";

/// Why `forbidden` is unverified where an entry was likely not meant as it is written. No other attempt outvotes it.
pub(crate) const NEARLY_FORBIDDEN: &str = "the agent said one part of an entry that reads as a list, a quotation or a pattern; `forbidden` is literal text, so give each part its own line, with nothing round it";
