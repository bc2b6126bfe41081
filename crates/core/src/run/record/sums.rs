//! What a report needs of many attempts, without the attempts.

use std::collections::HashMap;
use std::sync::Arc;

use super::outcome::Outcome;
use super::plan::Labels;
use crate::observe::evidence::{CostSum, Usage};

/// Time, tokens and calls, over some graded attempts.
#[derive(Debug, Clone, Default)]
pub struct AttemptSums {
    /// Of those that were no invocation error.
    pub latencies_us: Vec<u64>,
    pub first_tokens_us: Vec<u64>,
    pub attempts: usize,
    pub usage: Usage,
    /// The attempts whose tokens are unknown, in whole or in part.
    pub uncounted: usize,
    pub cost: CostSum,
    pub turns: usize,
    pub called: bool,
    pub passed_on_no_calls: bool,
    pub lacked_judge: bool,
}

/// Scenarios that passed at their one attempt, and that no report names.
#[derive(Debug, Default)]
pub struct PlainPasses {
    pub count: usize,
    pub by_labels: HashMap<Arc<Labels>, usize>,
    pub criteria: usize,
    pub unverified: usize,
    pub attempts: AttemptSums,
}

impl AttemptSums {
    pub fn add(&mut self, outcome: &Outcome) {
        self.latencies_us.extend(outcome.error_kind.is_none().then_some(outcome.latency_us));
        self.first_tokens_us.extend(outcome.first_token_us);
        self.usage = self.usage + outcome.usage.unwrap_or_default();
        self.attempts += 1;
        self.uncounted += usize::from(outcome.usage.is_none_or(|usage| usage.at_least));
        if let Some(cost) = outcome.cost {
            self.cost.add(cost);
        }
        self.turns += outcome.turns;
        self.called |= outcome.called;
        self.passed_on_no_calls |= outcome.passed_on_no_calls;
        self.lacked_judge |= outcome.lacked_judge;
    }
}

impl PlainPasses {
    pub(super) fn add(&mut self, labels: Arc<Labels>, outcome: &Outcome) {
        self.count += 1;
        *self.by_labels.entry(labels).or_default() += 1;
        self.criteria += outcome.criteria;
        self.unverified += outcome.unverified;
        self.attempts.add(outcome);
    }
}
