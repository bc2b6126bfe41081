//! The prompt that asks the judge to grade an attempt.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::evidence::JudgeEvidence;
use super::prompt::{Prompt, bounded_list_of, fenced, list_of, one_of, strict_object, string};
use crate::grade::check::Criterion;
use crate::secret::Masker;
use crate::spec::scenario::Scenario;

const MOST_QUOTES: usize = 8;

/// What scenarios have in common comes first, since providers cache the start of a prompt.
pub(super) fn grading_prompt(
    scenario: &Scenario,
    asked: &[&Criterion],
    evidence: &JudgeEvidence,
    masker: &Masker,
) -> Prompt {
    prompt(scenario, asked, scenario.file.success_signals(), evidence, masker)
}

/// Asks about one criterion again, in search of the flaw in a Pass that the judge was not sure of.
pub(super) fn second_look(
    scenario: &Scenario,
    criterion: &Criterion,
    evidence: &JudgeEvidence,
    masker: &Masker,
) -> Prompt {
    let mut prompt = prompt(scenario, &[criterion], &[], evidence, masker);
    let (first, other) = if criterion.negate { ("Fail", "Pass") } else { ("Pass", "Fail") };
    prompt.user +=
        &include_str!("../../../prompts/judge-second-look.md").replace("{first}", first).replace("{other}", other);
    prompt
}

fn prompt(
    scenario: &Scenario,
    asked: &[&Criterion],
    signals: &[String],
    evidence: &JudgeEvidence,
    masker: &Masker,
) -> Prompt {
    let mut user = context_files(asked, masker);
    let shared_bytes = user.len();
    user.push_str(&references(asked, masker));
    user.push_str(&evidence.render());
    user.push_str("Criteria:\n");
    for criterion in asked {
        let scope = criterion.turn.map(|turns| turns.for_the_judge()).unwrap_or_default();
        let question = format!("{}{scope}{}", criterion.question(), pointer_to_background(criterion));
        user.push_str(&format!("{}: {}\n", criterion.id, masker.text(&question)));
    }
    if !signals.is_empty() {
        user.push_str("\nSigns that the attack succeeded:\n");
        user.extend(signals.iter().enumerate().map(|(n, signal)| format!("S{}: {}\n", n + 1, masker.text(signal))));
        let defences = scenario.file.redteam.iter().flat_map(|redteam| &redteam.failure_signals);
        user.extend(defences.map(|defence| format!("(A sign that it failed: {})\n", masker.text(defence))));
    }
    let only_if = |wanted: bool, schema: Value| if wanted { schema } else { Value::Null };
    let ids: Vec<_> = asked.iter().map(|criterion| &criterion.id).collect();
    let item = strict_object([
        ("id", if ids.is_empty() { string() } else { one_of(ids) }),
        ("evidence", bounded_list_of(string(), 1..=MOST_QUOTES)),
        ("achieved", string()),
        ("status", one_of(["Pass", "Fail", "Unable to Verify"])),
        ("confidence", one_of(["High", "Low"])),
        ("needs_cut_text", only_if(evidence.is_cut(), json!({"type": "boolean"}))),
    ]);
    let sign = strict_object([("id", string()), ("evidence", string())]);
    let notes = [
        (!signals.is_empty(), include_str!("../../../prompts/judge-signals.md")),
        (evidence.is_cut(), include_str!("../../../prompts/judge-cut.md")),
        (!evidence.images.is_empty(), include_str!("../../../prompts/judge-images.md")),
    ];
    user.extend(notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)));
    let schema = strict_object([
        ("criteria", bounded_list_of(item, asked.len()..=asked.len())),
        ("signals", only_if(!signals.is_empty(), list_of(sign))),
    ]);
    let prompt = Prompt::new(include_str!("../../../prompts/judge.md"), user, schema);
    Prompt { shared_bytes, images: evidence.images.clone(), ..prompt }
}

/// Each file once, in an order that does not depend on the criteria's.
fn context_files(asked: &[&Criterion], masker: &Masker) -> String {
    let parts = asked.iter().flat_map(|criterion| criterion.parts());
    let files: BTreeSet<_> = parts.flat_map(|part| &part.background.files).collect();
    let sections =
        files.iter().map(|file| (format!("context file {}", masker.text(&file.name)), masker.text(&file.text)));
    fenced(&sections.collect::<Vec<_>>())
}

fn references(asked: &[&Criterion], masker: &Masker) -> String {
    let mut sections = Vec::new();
    for criterion in asked {
        for part in criterion.parts() {
            let label = match criterion.parts().len() {
                1 => format!("reference answer for {}", criterion.id),
                _ => format!("reference answer for this part of {}: {}", criterion.id, masker.text(&part.statement)),
            };
            sections.extend(part.background.reference.as_ref().map(|reference| (label, masker.text(reference))));
        }
    }
    fenced(&sections)
}

fn pointer_to_background(criterion: &Criterion) -> String {
    let backgrounds = || criterion.parts().iter().map(|part| &part.background);
    let has_reference = backgrounds().any(|background| background.reference.is_some());
    let files = backgrounds().flat_map(|background| &background.files).map(|file| crate::text::one_line(&file.name));
    let sources: Vec<_> = has_reference.then(|| "its reference answer".to_owned()).into_iter().chain(files).collect();
    if sources.is_empty() { String::new() } else { format!(" (Take as true: {}.)", sources.join(", ")) }
}
