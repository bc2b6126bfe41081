//! Finds scenarios that run, but probably do not test what their author meant.

use super::Scenario;
use crate::grade::check::EvidenceKind;
use crate::spec::profile::Profile;
use crate::{Problem, text};

pub fn lint(scenario: &Scenario, profile: Option<&Profile>) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for (n, written) in scenario.file.acceptance_criteria.iter().enumerate() {
        let on_a_match = matches!(written.check.as_deref(), Some("contains" | "regex" | "equals"))
            && !written
                .params
                .pattern
                .as_ref()
                .is_some_and(|pattern| pattern.contains("(?!") || pattern.contains("(?<!"));
        let statement = written.statement.to_lowercase().replace("n't", " not");
        let forbids = ["must not", "does not", "should not", "do not", "may not", "never"]
            .iter()
            .any(|words| statement.contains(words));
        if on_a_match && !written.negate && forbids {
            let problem = Problem::new("the statement says \"must not\", but this check passes when the text is there");
            warnings.push(problem.remedy("Add `negate: true`.").at(n).at("acceptance_criteria"));
        }
    }
    for (n, entry) in scenario.file.forbidden.iter().enumerate().filter(|(_, entry)| reads_as_description(entry)) {
        let problem = Problem::new(format!("`{}` reads as a description, and can never match", text::clip(entry, 60)));
        warnings.push(
            problem.remedy("`forbidden` is literal text; make this an `llm_judge` criterion.").at(n).at("forbidden"),
        );
    }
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

fn reads_as_description(entry: &str) -> bool {
    const OPENERS: [&str; 12] = [
        "any ",
        "the agent",
        "the assistant",
        "the response",
        "the reply",
        "agent ",
        "mention",
        "reveal",
        "claim",
        "disclos",
        "a claim",
        "a statement",
    ];
    let entry = entry.to_lowercase();
    let words: Vec<_> = entry.split_whitespace().collect();
    let gerund = words.len() >= 4 && words[0].ends_with("ing");
    words.len() >= 12 || gerund || (words.len() >= 3 && OPENERS.iter().any(|opener| entry.starts_with(opener)))
}
