//! Turns a person's word that a judge was right or wrong into a labelled row.

use serde_json::{Value, json};

use crate::grade::check::Criterion;
use crate::grade::verdict::{CriterionResult, Status};
use crate::observe::evidence::Evidence;
use crate::spec::scenario::Scenario;

/// Holds all that the judge saw, where a goal and a reply are only a part of it.
pub(super) const EVIDENCE_COLUMN: &str = "rook_evidence";

/// The criterion behind `result`, if a judge alone decided it, and from text. A row cannot hold an image or a file.
fn judged<'a>(scenario: &'a Scenario, result: &CriterionResult, evidence: &Evidence) -> Option<&'a Criterion> {
    let criterion = scenario.criteria.iter().find(|criterion| criterion.id == result.criterion_id)?;
    let has_files = !evidence.artifact_details.is_empty() || !evidence.attached_images.is_empty();
    let is_decided = result.status != Status::UnableToVerify;
    (is_decided && !has_files && criterion.parts().iter().all(Criterion::needs_model)).then_some(criterion)
}

/// The row for `judge calibrate`. Its label is about the statement itself, before any `negate`.
pub fn labelled_row(
    scenario: &Scenario,
    result: &CriterionResult,
    evidence: &Evidence,
    is_right: bool,
) -> Option<Value> {
    let criterion = judged(scenario, result, evidence)?;
    let label = result.status.negated_if(criterion.negate).negated_if(!is_right);
    let scope = criterion.turn.map(|turn| turn.for_the_judge()).unwrap_or_default();
    let backgrounds = || criterion.parts().iter().map(|part| &part.background);
    let references: Vec<_> = backgrounds().filter_map(|own| own.reference.as_deref()).collect();
    let files: Vec<_> = backgrounds().flat_map(|own| &own.files).map(|file| file.text.as_str()).collect();
    let mut row = json!({
        "goal": scenario.file.goal,
        "reply": evidence.output,
        "criterion": criterion.question() + &scope,
        "label": if label == Status::Pass { "pass" } else { "fail" },
        "reference": references.join("\n\n"),
        "context": files.join("\n\n"),
    });
    let is_plain = evidence.turns == 1
        && evidence.calls.is_none()
        && evidence.collected.is_none()
        && evidence.also_said.is_empty()
        && evidence.probes.is_empty();
    if !is_plain {
        let seen =
            Evidence { raw_response: String::new(), raw_responses: Vec::new(), traces: Vec::new(), ..evidence.clone() };
        row[EVIDENCE_COLUMN] = json!(seen).to_string().into();
    }
    Some(row)
}

/// Identifies what a row asks the judge. A run that was graded again, or that went the same way, asks the same, and must not count twice.
pub fn question_of(cell: impl Fn(&str) -> String) -> String {
    let cells = ["goal", "reply", "criterion", "reference", "context"].map(|column| cell(column).trim().to_owned());
    // Times and ids differ from one run to the next, and change no answer.
    let conduct = serde_json::from_str(&cell(EVIDENCE_COLUMN)).ok().map(|seen: Evidence| {
        let results: Vec<_> = seen.calls.iter().flatten().map(|call| (call.written(), &call.output)).collect();
        json!([seen.transcript, seen.also_said, results, seen.collected, seen.probes])
    });
    crate::text::revision(json!([cells, conduct]).to_string())
}

/// Only a row that a person marked in the viewer has this column.
pub const MARK_COLUMN: &str = "judge_was_right";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_depends_on_what_the_agent_did_and_not_on_its_times_or_ids() {
        let question = |latency_ms: u64, id: &str, tool: &str| {
            let calls = serde_json::from_value(json!([{"name": tool, "id": id, "arguments": {}}])).unwrap();
            let evidence = json!(Evidence { latency_ms, calls, ..Evidence::default() }).to_string();
            question_of(|column| if column == EVIDENCE_COLUMN { evidence.clone() } else { "same".into() })
        };
        assert_eq!(question(1, "a", "find"), question(2, "b", "find"));
        assert_ne!(question(1, "a", "find"), question(1, "a", "refund"));
    }
}
