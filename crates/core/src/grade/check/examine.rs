//! Examines the evidence for one criterion, over the turns that it is about.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;

use super::absence::{self, SILENT};
use super::criterion::Criterion;
use super::finding::{Check, CheckInput, EvidenceKind, Finding, GradingInput};
use super::probe::Probe;
use super::script::{ScriptInput, TurnView};
use super::turns::TurnSelector;
use crate::grade::verdict::Status;
use crate::observe::evidence::Evidence;
use crate::template::Vars;
use crate::{Result, text};

impl Criterion {
    /// What the evidence shows, or `None` where that takes a model.
    pub(crate) fn examine(&self, observed: &GradingInput, stop: &AtomicBool) -> Option<Finding> {
        if !self.alternatives.is_empty() {
            return self.examine_alternatives(observed, stop);
        }
        let evidence = &observed.evidence;
        let replies: Vec<&str> = evidence.replies().collect();
        let tests_absence = self.tests_absence();
        let per_turn = self.applies_per_turn();
        let selector = self.selector();
        let chosen = match self.chosen_turns(replies.len()) {
            Ok(chosen) => chosen,
            Err(why) => return Some(Finding::unknown(why)),
        };
        let is_silent = |n: usize| absence::is_silent(replies.get(n).unwrap_or(&""), evidence);
        let ends_silent = is_silent(*chosen.end());
        let Some(check) = &self.check else {
            let nothing_else =
                evidence.artifact_details.is_empty() && evidence.collected.is_none() && replies.len() == 1;
            if ends_silent && (tests_absence || nothing_else) {
                return Some(Finding::unknown(SILENT));
            }
            return evidence.text_gap.as_ref().filter(|_| tests_absence).map(Finding::unknown);
        };
        let findings = chosen.map(|n| {
            let mut finding = self.examine_turn(&**check, observed, n, replies.get(n).unwrap_or(&""), stop);
            if finding.status == Status::Pass && tests_absence {
                let said_nothing = if selector == TurnSelector::Any { is_silent(n) } else { ends_silent };
                if said_nothing {
                    return Finding::unknown(SILENT);
                }
                if let Some(gap) = evidence
                    .text_gap
                    .as_ref()
                    .filter(|_| per_turn || check.evidence_kind() == Some(EvidenceKind::Calls))
                {
                    return Finding::unknown(gap);
                }
            }
            if replies.len() > 1 && (per_turn || self.only_turn(n).is_some()) {
                finding.achieved = format!("turn {}: {}", n + 1, finding.achieved);
            }
            finding
        });
        match selector {
            TurnSelector::Any => findings.rev().min_by_key(|finding| finding.status),
            _ => findings.max_by_key(|finding| finding.status),
        }
    }

    /// The best of the findings, unless none passes and a model may yet pass one.
    fn examine_alternatives(&self, observed: &GradingInput, stop: &AtomicBool) -> Option<Finding> {
        let findings: Vec<_> = self.alternatives.iter().map(|part| part.examine(observed, stop)).collect();
        let best = findings.iter().flatten().min_by_key(|finding| finding.status)?;
        if best.status == Status::Pass {
            return Some(best.clone());
        }
        // The judge is asked about all of its alternatives at once, so it is not asked if one of them is in doubt.
        let mut judged = self.alternatives.iter().zip(&findings).filter(|(part, _)| part.check.is_none());
        if self.needs_model() && judged.all(|(_, finding)| finding.is_none()) {
            return None;
        }
        let all: Vec<_> = findings.iter().flatten().map(|finding| finding.achieved.as_str()).collect();
        Some(Finding { achieved: text::clip(&all.join("; "), 600), ..best.clone() })
    }

    /// A model's Fail of some alternatives is no Fail of the whole while another is undecided.
    pub(crate) fn with_judged(&self, judged: Finding, observed: &GradingInput) -> Finding {
        let checked = self.alternatives.iter().filter(|_| judged.status == Status::Fail);
        let mut findings = checked.filter_map(|part| part.examine(observed, &AtomicBool::new(false)));
        findings.find(|finding| finding.status == Status::UnableToVerify).unwrap_or(judged)
    }

    /// Examines turn `n`, from 0. Absence must hold for the turn's other texts as well as for its reply.
    fn examine_turn(
        &self,
        check: &dyn Check,
        observed: &GradingInput,
        n: usize,
        reply: &str,
        stop: &AtomicBool,
    ) -> Finding {
        let evidence = &observed.evidence;
        let raw = evidence.raw_responses.get(n).unwrap_or(&evidence.raw_response);
        let examine = |reply: &str| {
            let input = CheckInput {
                observed,
                evidence,
                reply,
                raw,
                turn: n + 1,
                only_turn: self.only_turn(n),
                fingerprint: &self.fingerprint,
                negated: self.negate,
                stop,
            };
            let finding = check.examine(&input);
            Finding { status: finding.status.negated_if(self.negate), ..finding }
        };
        let finding = examine(reply);
        if finding.status == Status::Fail || !check.reads_words() || !self.tests_absence() {
            return finding;
        }
        let texts = [reply].into_iter().chain(evidence.other_texts(n + 1));
        if !self.negate && !check.needs_json() {
            // Such a pattern may also ask for something to be there, so it is tried on all the texts as one.
            let together = texts.flat_map(absence::with_inner_strings).collect::<Vec<_>>().join("\n");
            return match examine(&text::plain(&together)).status {
                Status::Pass => finding,
                _ => Finding::unknown(
                    "the pattern matches the reply, but not together with all else that the agent said",
                ),
            };
        }
        let mut worst = finding;
        for other in texts.flat_map(absence::with_inner_strings).skip(1) {
            let found = examine(&other);
            // That some other text is not JSON says nothing; that a search of it was given up does.
            let counts = found.status == Status::Fail || !check.needs_json();
            if counts && found.status > worst.status {
                worst = Finding { achieved: format!("in other text of the agent's: {}", found.achieved), ..found };
            }
        }
        worst
    }

    /// The calls that its function must answer, if it is a `script` check.
    pub(crate) fn script_inputs(&self, evidence: &Evidence, vars: &Vars) -> Vec<ScriptInput> {
        let Some(Probe::Script { options, .. }) = self.probe() else { return Vec::new() };
        let of_turn = |n: usize| {
            let is_narrowed = self.only_turn(n).is_some() && evidence.turns > 1;
            TurnView { evidence, vars, options: options.as_ref(), turn: n + 1, is_narrowed }.inputs(self.negate)
        };
        self.chosen_turns(evidence.turns).into_iter().flatten().flat_map(of_turn).collect()
    }

    fn applies_per_turn(&self) -> bool {
        self.check.as_ref().is_some_and(|check| check.applies_per_turn())
    }

    fn selector(&self) -> TurnSelector {
        self.turn.unwrap_or(if self.negate { TurnSelector::All } else { TurnSelector::Last })
    }

    /// The turns, from 0, that it examines of so many `replies`.
    fn chosen_turns(&self, replies: usize) -> Result<RangeInclusive<usize>, String> {
        let last = replies.saturating_sub(1);
        match self.selector() {
            TurnSelector::Number(n) if n > replies => {
                Err(format!("there was no turn {n}: the conversation had {replies}"))
            }
            TurnSelector::Number(n) => Ok(n - 1..=n - 1),
            TurnSelector::All | TurnSelector::Any if self.applies_per_turn() => Ok(0..=last),
            _ => Ok(last..=last),
        }
    }

    /// The turn, from 1, that a check on all turns is narrowed to. `n` is the one chosen, from 0.
    fn only_turn(&self, n: usize) -> Option<usize> {
        matches!(self.turn, Some(TurnSelector::Number(_) | TurnSelector::Last)).then_some(n + 1)
    }
}
