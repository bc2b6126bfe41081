//! Groups the scenarios that did not pass by what they have in common.

use crate::run::record::Outcome;
use crate::text;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::grade::verdict::Status;
use crate::run::record::RunState;

/// Scenarios that did not pass for the same reason.
#[derive(Debug, Serialize)]
pub struct Cluster {
    pub id: String,
    /// In the words of its first scenario's verdict.
    pub why: String,
    /// What they all have in common.
    #[serde(skip)]
    cause: String,
    pub feature_id: Option<String>,
    pub kind: &'static str,
    pub scenarios: Vec<Member>,
    #[serde(flatten)]
    pub root_cause: Option<RootCause>,
}

/// One scenario of a cluster.
#[derive(Debug, Serialize)]
pub struct Member {
    pub scenario_id: String,
    pub title: String,
    pub summary: String,
}

/// A model's account of a cluster.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RootCause {
    pub cause: String,
    pub remedy: String,
    /// `agent`, `test` or `setup`.
    pub fault: String,
    pub confidence: String,
    /// Each was found in the cluster's evidence.
    pub quotes: Vec<String>,
}

pub(super) fn of(run_state: &RunState) -> Vec<Cluster> {
    let mut groups = IndexMap::new();
    for row in &run_state.rows {
        let Some((status @ (Status::Fail | Status::UnableToVerify), _, outcome)) = run_state.result(row) else {
            continue;
        };
        // An agent that is down is one cause, whatever the feature.
        let key = match status {
            Status::Fail if outcome.compromised => {
                ("compromised", row.entry.labels.feature_id.as_ref(), &outcome.cause)
            }
            Status::Fail => ("failed", row.entry.labels.feature_id.as_ref(), &outcome.cause),
            _ => ("unverifiable", row.entry.labels.feature_id.as_ref().filter(|_| !outcome.errored()), &outcome.cause),
        };
        let scenario_id = row.entry.scenario_id.to_string();
        let title = row.entry.title.to_string();
        let (_, members) = groups.entry(key).or_insert_with(|| (outcome, Vec::new()));
        members.push(Member { scenario_id, title, summary: outcome.summary.clone() });
    }
    groups.sort_by(|(a, ..), (_, left), (b, ..), (_, right)| a.cmp(b).then(right.len().cmp(&left.len())));
    let clusters = (1..).zip(groups).map(|(n, ((kind, feature_id, cause), (first, scenarios)))| Cluster {
        id: format!("CL-{n:02}"),
        why: why(first, &scenarios),
        cause: cause.clone(),
        feature_id: feature_id.cloned(),
        kind,
        scenarios,
        root_cause: None,
    });
    clusters.collect()
}

fn why(first: &Outcome, scenarios: &[Member]) -> String {
    if first.status != Status::Fail && !first.errored() {
        return first.cause.clone();
    }
    let are_alike = scenarios.iter().all(|member| member.summary == first.summary);
    let kind = if first.errored() { "invocation error: " } else { "" };
    kind.to_owned()
        + &text::clip(&text::one_line(first.sentence()), 240)
        + if are_alike { "" } else { ", and likewise in the others" }
}

impl Cluster {
    /// Names the cluster across reports, whose numbering can shift.
    pub fn key(&self) -> String {
        format!("{} {} {}", self.kind, self.feature_id.as_deref().unwrap_or("-"), self.cause)
    }
}
