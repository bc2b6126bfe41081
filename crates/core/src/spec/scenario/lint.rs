//! Finds the criteria that a profile cannot observe.

use super::Scenario;
use crate::Problem;
use crate::grade::check::EvidenceKind;
use crate::spec::profile::Profile;

pub fn lint(scenario: &Scenario, profile: Option<&Profile>) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for (n, criterion) in scenario.criteria.iter().enumerate() {
        let Some((profile, evidence_kind)) = profile.zip(criterion.evidence_kind()) else { continue };
        let (seen, what, key) = match evidence_kind {
            EvidenceKind::Calls => (profile.observe.sees_calls, "tool calls", "observe.calls"),
            EvidenceKind::Usage => (profile.observe.sees_usage, "token usage", "observe.usage"),
            EvidenceKind::Cost => (profile.pricing.is_some(), "cost", "pricing"),
            EvidenceKind::Files => (!profile.observe.folders.is_empty(), "files", "observe.filesystem"),
        };
        if !seen {
            let problem = Problem::new(format!(
                "{} needs {what}, which the profile `{}` cannot observe",
                criterion.id, profile.id
            ))
            .remedy(format!("Set `{key}` in the profile; until then it is Unable to Verify."));
            warnings.push(match n.checked_sub(scenario.file.acceptance_criteria.len()) {
                Some(call) => problem.at(call).at("calls"),
                None => problem.at(n).at("acceptance_criteria"),
            });
        }
    }
    warnings
}
