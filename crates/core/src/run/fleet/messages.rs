//! What a coordinator and its workers tell each other.

use serde::{Deserialize, Serialize};

use crate::run::halt::Halt;
use crate::run::record::{AttemptId, Definition, Outcome, PlanEntry, RunHeader};
use crate::spec::scenario::ScenarioId;

/// What a worker needs to rebuild the plan from its own checkout, and to see that it is the same.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u64,
    pub run_id: String,
    pub agent_id: String,
    pub profile_id: String,
    pub profile_revision: String,
    pub rate: Option<f64>,
    #[serde(default)]
    pub simulate_user: bool,
    /// Each scenario's id, definition and attempts, in the plan's order.
    pub scenarios: Vec<(ScenarioId, Definition, u32)>,
    /// The suites that were named, from the workspace's root.
    #[serde(default)]
    pub suites: Vec<String>,
    /// The suite that the profile is written in, if it is.
    #[serde(default)]
    pub profile_suite: Option<String>,
}

/// A job as it travels on the work queue.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct QueuedAttempt {
    pub scenario: usize,
    pub attempt: u32,
    /// The coordinator knows that an earlier holder may have sent it.
    pub cut_off: bool,
}

/// A message on a run's stream of events.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum FleetEvent {
    Claimed {
        ticket: QueuedAttempt,
        holder: String,
    },
    /// Its holder was halted, and `sent` says whether anything had left.
    Returned {
        ticket: QueuedAttempt,
        sent: bool,
    },
    /// The attempt's folder is in the object store under `object`.
    #[serde(rename = "done")]
    Completed {
        ticket: QueuedAttempt,
        object: String,
        outcome: Box<Outcome>,
        /// What the worker's model calls have used since its last result.
        #[serde(default)]
        tokens: u64,
    },
    /// The last turn is a job that is running, and `checkpoint` is the masked JSON that lets another worker poll it.
    Polling {
        ticket: QueuedAttempt,
        checkpoint: String,
    },
    Refused {
        worker: String,
        why: String,
    },
    /// From a worker whose target can take no more.
    WorkerHalted {
        halt: Halt,
    },
    /// From the coordinator: stop at this level, or with `None` go on.
    #[serde(rename = "order")]
    HaltOrder {
        halt: Option<Halt>,
    },
}

impl Manifest {
    /// Version 1 has no simulated user, and 2 no suites.
    pub const VERSION: u64 = 3;

    pub fn of(header: &RunHeader, entries: &[PlanEntry], rate: Option<f64>) -> Self {
        let planned = |entry: &PlanEntry| (entry.scenario_id.clone(), entry.definition, entry.attempts);
        Self {
            version: Self::VERSION,
            suites: header.suites.clone(),
            profile_suite: header.profile_suite.clone(),
            simulate_user: header.simulate_user,
            run_id: header.id.clone(),
            agent_id: header.agent_id.clone(),
            profile_id: header.pins.profile_id.clone(),
            profile_revision: header.pins.profile_revision.clone(),
            rate,
            scenarios: entries.iter().map(planned).collect(),
        }
    }
}

impl QueuedAttempt {
    pub fn new(attempt_id: AttemptId, cut_off: bool) -> Self {
        Self { scenario: attempt_id.scenario, attempt: attempt_id.attempt, cut_off }
    }

    pub fn attempt_id(self) -> AttemptId {
        AttemptId { scenario: self.scenario, attempt: self.attempt }
    }
}

/// A job goes to another worker when its holder has been silent this long.
pub const LEASE: std::time::Duration = std::time::Duration::from_secs(10);

impl FleetEvent {
    /// Whether this is the result of one of `attempts`.
    pub fn completes_any_of(&self, attempts: &std::collections::HashSet<AttemptId>) -> bool {
        matches!(self, Self::Completed { ticket, .. } if attempts.contains(&ticket.attempt_id()))
    }
}
