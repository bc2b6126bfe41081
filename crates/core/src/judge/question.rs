//! The prompt that asks the judge to grade an attempt.

use serde_json::{Value, json};

use super::evidence::JudgeEvidence;
use super::prompt::{Prompt, bounded_list_of, list_of, one_of, strict_object, string};
use crate::check::Criterion;
use crate::scenario::Scenario;
use crate::secret::Masker;

pub(crate) fn grading_prompt(
    scenario: &Scenario,
    asked: &[&Criterion],
    evidence: &JudgeEvidence,
    masker: &Masker,
) -> Prompt {
    let signals = scenario.file.success_signals();
    let mut user = evidence.render();
    user.push_str("Criteria:\n");
    for criterion in asked {
        let scope = criterion.turn.map(|turns| turns.for_the_judge()).unwrap_or_default();
        user.push_str(&format!("{}: {}{scope}\n", criterion.id, masker.text(&criterion.question())));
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
        ("evidence", string()),
        ("achieved", string()),
        ("status", one_of(["Pass", "Fail", "Unable to Verify"])),
        ("confidence", one_of(["High", "Low"])),
        ("needs_cut_text", only_if(evidence.is_cut(), json!({"type": "boolean"}))),
    ]);
    let sign = strict_object([("id", string()), ("evidence", string())]);
    let system = [
        include_str!("../../prompts/judge.md"),
        if signals.is_empty() { "" } else { include_str!("../../prompts/judge-signals.md") },
        if evidence.is_cut() { include_str!("../../prompts/judge-cut.md") } else { "" },
    ];
    let schema = strict_object([
        ("criteria", bounded_list_of(item, asked.len()..=asked.len())),
        ("signals", only_if(!signals.is_empty(), list_of(sign))),
    ]);
    Prompt { system: system.concat(), user, schema }
}
