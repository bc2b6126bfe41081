//! The conditions that a run must meet. Its plan keeps them, so that a resume is held to the same.

use serde::{Deserialize, Serialize};

/// A kind of scenario that fails the gate.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailOn {
    Fail,
    Flaky,
    Regression,
    Unverified,
}

/// The conditions that a run must meet to exit 0.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    pub fail_on: Vec<FailOn>,
    pub min_pass_rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_increase: Option<f64>,
    pub tolerated_errors: usize,
    /// The folder of the run that it is compared with, if one was found.
    pub baseline: Option<String>,
}

impl Gate {
    pub fn strict() -> Self {
        Self { fail_on: vec![FailOn::Fail, FailOn::Unverified], ..Self::default() }
    }

    pub fn is_set(&self) -> bool {
        !self.fail_on.is_empty() || self.min_pass_rate.is_some() || self.max_cost_increase.is_some()
    }
}
