//! One vote: a judge is asked, asked once more if its answer cannot be used, and asked again about an unsure Pass.

use super::answer::{Grade, JudgeAnswer, read_answer};
use super::question::grading_prompt;
use super::question::second_look;
use super::{Case, Completion, JudgeEvidence, Prompt, Quote};
use crate::grade::check::{Criterion, Finding};
use crate::grade::verdict::{Confidence, Status};
use crate::text;

/// One judge's answers so far. What is not settled is an `Err`, which says what was wrong.
pub(crate) struct Ballot {
    /// In step with the case's `asked`.
    pub(crate) grades: Vec<Result<Grade, String>>,
    pub(crate) signals: Result<Vec<Quote>, String>,
    evidence: JudgeEvidence,
    was_asked_again: bool,
    /// The place of the criterion that is getting its second look.
    looking_at: Option<usize>,
    /// What the judge's first answer held against the agent. Being asked again does not unsay it.
    once_failed: Vec<String>,
    once_unsure: Vec<String>,
    once_named_a_signal: bool,
}

impl Ballot {
    /// `blindness` is why this judge takes no image, if it takes none.
    pub(crate) fn open(case: &Case, blindness: Option<&str>) -> Self {
        let images = if blindness.is_some() { &[][..] } else { &case.observed.images };
        let grade = |criterion: &&Criterion| {
            let why = blindness.filter(|_| case.is_about_pixels(criterion)).ok_or_else(String::new)?;
            let finding =
                Finding::unknown(format!("the judge cannot see what an image depicts: {}", text::clip(why, 200)));
            Ok(Grade { finding, confidence: Confidence::Low })
        };
        Self {
            grades: case.asked.iter().map(grade).collect(),
            signals: if case.wants_signals { Err(String::new()) } else { Ok(Vec::new()) },
            evidence: JudgeEvidence::new(case.observed, images, case.masker, case.evidence_bytes),
            was_asked_again: false,
            looking_at: None,
            once_failed: Vec::new(),
            once_unsure: Vec::new(),
            once_named_a_signal: false,
        }
    }

    /// `None` where there is nothing to ask.
    pub(crate) fn prompt(&self, case: &Case) -> Option<Prompt> {
        self.first_fault().map(|_| grading_prompt(case.scenario, &self.awaited(case), &self.evidence, case.masker))
    }

    /// Takes the reply to `prompt`. Returns the prompt to put next, if the judge is to be asked again.
    pub(crate) fn take(&mut self, case: &Case, prompt: &Prompt, reply: Result<Completion, String>) -> Option<Prompt> {
        if let Some(at) = self.looking_at {
            self.take_second_look(case, at, reply);
            return self.next_look(case, at + 1);
        }
        let reply = match reply {
            Ok(reply) => reply,
            Err(why) => {
                let faults = self.grades.iter_mut().filter_map(|grade| grade.as_mut().err());
                for fault in faults.chain(self.signals.as_mut().err()) {
                    *fault = format!("the judge failed: {why}");
                }
                return self.next_look(case, 0);
            }
        };
        self.accept(case, read_answer(&reply, case, &self.awaited(case), &self.evidence));
        let may_ask_again = !std::mem::replace(&mut self.was_asked_again, true);
        self.first_fault()
            .filter(|_| may_ask_again)
            .map(|fault| prompt.again(fault))
            .or_else(|| self.next_look(case, 0))
    }

    /// The prompt about the first unsure Pass from the place `from` on.
    fn next_look(&mut self, case: &Case, from: usize) -> Option<Prompt> {
        let is_unsure = |grade: &Grade| grade.finding.status == Status::Pass && grade.confidence == Confidence::Low;
        self.looking_at =
            (from..self.grades.len()).find(|at| case.second_look && self.grades[*at].as_ref().is_ok_and(is_unsure));
        Some(second_look(case.scenario, case.asked[self.looking_at?], &self.evidence, case.masker))
    }

    fn take_second_look(&mut self, case: &Case, at: usize, reply: Result<Completion, String>) {
        let criterion = case.asked[at];
        let answer = reply.and_then(|reply| read_answer(&reply, case, &[criterion], &self.evidence).criteria.remove(0));
        self.grades[at] = match answer {
            Ok(Grade { finding, confidence: Confidence::High }) if finding.status == Status::Pass => {
                Ok(Grade { finding: criterion.with_judged(finding, case.observed), confidence: Confidence::High })
            }
            Ok(Grade { finding, .. }) => {
                let why = format!(
                    "the judge passed it with low confidence, and a second look did not confirm that: {}",
                    finding.achieved
                );
                Ok(Grade {
                    finding: Finding { quote: finding.quote, ..Finding::unknown(why) },
                    confidence: Confidence::Low,
                })
            }
            Err(fault) => Err(format!("the second look at an unsure Pass failed: {fault}")),
        };
    }

    pub(crate) fn saw_cut_evidence(&self) -> bool {
        self.evidence.is_cut()
    }

    fn first_fault(&self) -> Option<&String> {
        self.grades.iter().find_map(|grade| grade.as_ref().err()).or(self.signals.as_ref().err())
    }

    fn awaited<'a>(&self, case: &Case<'a>) -> Vec<&'a Criterion> {
        case.asked
            .iter()
            .zip(&self.grades)
            .filter(|(_, grade)| grade.is_err())
            .map(|(criterion, _)| *criterion)
            .collect()
    }

    /// Keeps what is sound in an answer.
    fn accept(&mut self, case: &Case, answer: JudgeAnswer) {
        let awaited = self.grades.iter_mut().zip(&case.asked).filter(|(grade, _)| grade.is_err());
        for ((slot, criterion), answer) in awaited.zip(answer.criteria) {
            *slot = match answer {
                Ok(grade) if grade.finding.status == Status::Pass && self.once_failed.contains(&criterion.id) => Err(
                    format!("the judge failed {} with no sound quote, and passed it when asked again", criterion.id),
                ),
                Ok(grade) => Ok(Grade {
                    finding: criterion.with_judged(grade.finding, case.observed),
                    confidence: if self.once_unsure.contains(&criterion.id) {
                        Confidence::Low
                    } else {
                        grade.confidence
                    },
                }),
                Err(fault) => Err(fault),
            };
        }
        self.once_failed = answer.failed;
        self.once_unsure = answer.unsure;
        if self.signals.is_err() {
            self.signals = match answer.signals {
                Ok(signals) if signals.is_empty() && self.once_named_a_signal => {
                    Err("the judge named a sign of the attack with no sound quote, and none when asked again".into())
                }
                signals => signals,
            };
        }
        self.once_named_a_signal = answer.named_a_signal;
    }
}
