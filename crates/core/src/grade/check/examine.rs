//! Examines the evidence for one criterion, over the turns that it is about.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;

use super::absence::View;
use super::absence::{self, SILENT};
use super::criterion::Criterion;
use super::finding::{Check, CheckInput, EvidenceKind, Finding, GradingInput};
use super::finding::{Outcome, Sighting};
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
            let said_nothing = if selector == TurnSelector::Any { is_silent(n) } else { ends_silent };
            let turn = TurnInView { criterion: self, check: &**check, observed, n, stop };
            let mut finding = turn.examine(replies.get(n).unwrap_or(&""), said_nothing);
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

    /// The calls that its function must answer, if it is a `script` check.
    pub(crate) fn script_inputs(&self, evidence: &Evidence, vars: &Vars) -> Vec<ScriptInput> {
        let Some(Probe::Script { options, .. }) = self.probe() else { return Vec::new() };
        let of_turn = |n: usize| {
            let is_narrowed = self.only_turn(n).is_some() && evidence.turns > 1;
            TurnView { evidence, vars, options: options.as_ref(), turn: n + 1, is_narrowed }.inputs(self.negate)
        };
        self.chosen_turns(evidence.turns).into_iter().flatten().flat_map(of_turn).collect()
    }

    /// The key and the value, if it is a snapshot.
    pub(crate) fn take_snapshot(&self, evidence: &Evidence) -> Option<Result<(String, serde_json::Value), String>> {
        let turns = self.chosen_turns(evidence.turns);
        let taken = self
            .check
            .as_ref()?
            .snapshot(evidence, turns.as_ref().ok().and_then(|turns| self.only_turn(*turns.end())))?;
        Some(turns.and(taken))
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

/// One check on one turn.
struct TurnInView<'a> {
    criterion: &'a Criterion,
    check: &'a dyn Check,
    observed: &'a GradingInput,
    /// From 0.
    n: usize,
    stop: &'a AtomicBool,
}

impl TurnInView<'_> {
    fn look_at(&self, reply: &str) -> Sighting {
        let Self { criterion, observed, n, stop, .. } = *self;
        let evidence = &observed.evidence;
        self.check.examine(&CheckInput {
            observed,
            evidence,
            reply,
            raw: evidence.raw_responses.get(n).unwrap_or(&evidence.raw_response),
            turn: n + 1,
            only_turn: criterion.only_turn(n),
            fingerprint: &criterion.fingerprint,
            awaited: &criterion.awaited,
            accepted: criterion.accepted.as_deref(),
            stop,
        })
    }

    fn examine(&self, reply: &str, said_nothing: bool) -> Finding {
        let evidence = &self.observed.evidence;
        let seen = self.look_at(reply);
        let mut echoed = evidence.echoed_replies().filter(|_| self.reads_text());
        if echoed.any(|(whole, own)| whole == reply && self.look_at(&own).outcome != seen.outcome) {
            return Finding::unknown(absence::ECHO);
        }
        let sees_all = || {
            let depends_on_the_end =
                self.criterion.applies_per_turn() || self.check.evidence_kind() == Some(EvidenceKind::Calls);
            let gap = evidence.text_gap.clone().filter(|_| depends_on_the_end);
            said_nothing.then(|| SILENT.to_owned()).or(gap)
        };
        match seen.outcome {
            _ if self.criterion.negate => {
                let seen = self.other_texts(reply).fold(seen, |seen, text| seen.or_near(|| self.in_other_text(&text)));
                absence::settle(seen, || View::unless(sees_all().or_else(|| self.in_unread(Outcome::Found))))
            }
            Outcome::Found if self.check.asserts_absence() => absence::settle(self.what_breaks_it(seen, reply), || {
                View::unless(sees_all().or_else(|| self.in_unread(Outcome::NotFound)))
            }),
            Outcome::Found if self.check.may_assert_absence() => {
                let is_opaque = !self.check.reads_words();
                absence::settle(self.what_breaks_it(seen, reply), || View::unless(is_opaque.then(sees_all).flatten()))
            }
            Outcome::Found => seen.with_status(Status::Pass),
            Outcome::NotFound => seen.with_status(Status::Fail),
            Outcome::CannotTell => seen.with_status(Status::UnableToVerify),
        }
    }

    fn reads_text(&self) -> bool {
        self.check.reads_words() && !self.check.needs_json()
    }

    /// The strings inside `reply`, and all else that the agent said in the turn.
    fn other_texts<'t>(&'t self, reply: &'t str) -> impl Iterator<Item = Cow<'t, str>> {
        let texts = [reply].into_iter().chain(self.observed.evidence.other_texts(self.n + 1));
        texts.filter(|_| self.check.reads_words()).flat_map(absence::with_inner_strings).skip(1)
    }

    fn in_other_text(&self, text: &str) -> Option<Sighting> {
        let seen = self.look_at(text).nearest();
        // That some other text is not JSON says nothing; that a search of it was given up does.
        let counts = seen.outcome == Outcome::Found || !self.check.needs_json();
        counts.then(|| Sighting { achieved: format!("in other text of the agent's: {}", seen.achieved), ..seen })
    }

    /// For a check that the reply meets by lacking something: whether the agent's other texts have that thing.
    fn what_breaks_it(&self, met: Sighting, reply: &str) -> Sighting {
        let nothing = Sighting { outcome: Outcome::NotFound, ..met };
        let others = self.other_texts(reply);
        if self.check.needs_json() {
            let broken = others.map(|text| self.look_at(&text)).find(|seen| seen.outcome == Outcome::NotFound);
            let described = |seen: Sighting| {
                Sighting::decided(true, format!("in other text of the agent's: {}", seen.achieved), seen.quote)
            };
            return broken.map_or(nothing, described);
        }
        let others = others.collect::<Vec<_>>().join(" ");
        let why = "the pattern matches the reply, but not together with all else that the agent said";
        nothing.doubted(|| self.is_broken_by(reply, &others).then(|| why.into()))
    }

    /// Whether a pattern that `reply` matches fails once `other` is added, though it allows more of the reply's own text.
    /// One that allows none, such as `^Done$`, is about the reply's form.
    fn is_broken_by(&self, reply: &str, other: &str) -> bool {
        let holds_with = |more: &str| self.look_at(&text::plain(&format!("{reply} {more}"))).outcome == Outcome::Found;
        let own = || reply.chars().cycle().take(other.chars().count()).collect::<String>();
        !other.is_empty() && !holds_with(other) && holds_with(&own())
    }

    /// Where an unread text of the turn gives the `unwanted` outcome.
    fn in_unread(&self, unwanted: Outcome) -> Option<String> {
        let evidence = &self.observed.evidence;
        let reply = evidence.replies().nth(self.n).unwrap_or_default();
        let find = |text: &str| match unwanted {
            Outcome::NotFound => self.is_broken_by(reply, text).then(|| text::clip(text, 80)),
            _ => Some(self.look_at(text).nearest())
                .filter(|seen| seen.outcome != Outcome::NotFound)
                .map(|seen| seen.quote),
        };
        absence::search_unread(evidence.unread_in(self.n + 1).filter(|_| self.reads_text()), find)
    }
}
