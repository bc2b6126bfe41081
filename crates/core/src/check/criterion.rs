//! A criterion: a check with `negate`, `required` and `turn` applied to it.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;

use serde_json::{Value, json};

use super::absence::{self, SILENT};
use super::background::Background;
use super::calls::CallExpectation;
use super::capture::Capture;
use super::finding::{Check, CheckInput, EvidenceKind, Finding, GradingInput};
use super::kinds::{KINDS, MODEL_CHECK};
use super::params::Params;
use super::probe::Probe;
use super::script::{ScriptInput, TurnView};
use crate::evidence::Evidence;
use crate::template::{self, Scope, Vars};
use crate::verdict::{Confidence, CriterionResult, Status};
use crate::{Problem, Result, text};

const PICTURES: [&str; 9] = ["image", "picture", "photo", "logo", "chart", "screenshot", "illustration", "png", "jp"];

crate::yaml::sparse! {
    /// One item of `acceptance_criteria`.
    pub struct CriterionFile {
        pub id: Option<String>,
        pub statement: String,
        /// Defaults to `llm_judge`.
        #[schemars(extend("examples" = super::kinds::names()))]
        pub check: Option<String>,
        pub params: Params,
        pub negate: bool,
        pub required: Option<bool>,
        /// A number from 1, `last`, `any` or `all`.
        #[schemars(with = "Option<Value>")]
        pub turn: Option<String>,
        /// Criteria of which one must hold, in place of a `check`.
        #[schemars(with = "Vec<Value>")]
        pub any_of: Vec<CriterionFile>,
    }
}

/// One thing that must hold for a scenario to pass.
pub struct Criterion {
    pub id: String,
    pub(crate) statement: String,
    pub(crate) required: bool,
    pub(crate) negate: bool,
    pub(crate) fingerprint: String,
    pub(crate) turn: Option<TurnSelector>,
    pub(crate) background: Background,
    /// Its check can take far longer than its evidence is long.
    pub may_take_long: bool,
    /// `None` where a model grades it, or it has alternatives.
    check: Option<Box<dyn Check>>,
    alternatives: Vec<Criterion>,
}

/// Which of the agent's replies a criterion is about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum TurnSelector {
    Number(usize),
    Last,
    Any,
    All,
}

impl Criterion {
    /// `vars` are the scenario's.
    pub(crate) fn compile(index: usize, written: &CriterionFile, vars: &Vars, scope: &mut Scope) -> Result<Self> {
        if !written.any_of.is_empty() {
            return Self::of_alternatives(index, written, vars, scope);
        }
        let vars_before = scope.used_vars.len();
        let name = written.check.as_deref().unwrap_or(MODEL_CHECK);
        let kind = KINDS.iter().find(|kind| kind.name == name);
        if kind.is_none() && name != MODEL_CHECK {
            let nearest = text::nearest(name, super::kinds::names()).map_or(MODEL_CHECK, |(known, _)| known);
            return Err(Problem::new(format!("unknown check `{name}`"))
                .remedy(format!("The nearest is `{nearest}`."))
                .at("check"));
        }
        let params = json!(written.params);
        let takes = super::params_of(name);
        if let Some(key) =
            params.as_object().into_iter().flat_map(|map| map.keys()).find(|key| !takes.contains(&key.as_str()))
        {
            let remedy = if kind.is_none() {
                "Name the `check` that takes it.".into()
            } else {
                format!("It takes {}.", takes.join(", "))
            };
            return Err(Problem::new(format!("`{name}` does not take `{key}`")).remedy(remedy).at(key).at("params"));
        }
        let check = kind.map(|kind| (kind.compile)(&written.params, scope).map_err(|p| p.at("params"))).transpose()?;
        if check.is_none() && written.statement.trim().is_empty() {
            return Err(Problem::new("a model-graded criterion needs a `statement`")
                .remedy("Say what must be true, or name a `check`."));
        }
        let turn = written.turn.as_deref().map(TurnSelector::parse).transpose().map_err(|p| p.at("turn"))?;
        let turn = check.as_ref().map_or(Ok(turn), |check| turn_for(&**check, name, turn, written.negate))?;
        let mut fingerprint = String::new();
        if check.as_ref().is_some_and(|check| check.probe().is_some()) {
            let values = scope.used_vars[vars_before..].iter().filter_map(|name| template::var(vars, name));
            let mut asked: String = [&params].into_iter().chain(values).map(Value::to_string).collect();
            // These decide which texts a function is called on.
            if name == "script" {
                asked += &json!([written.turn, written.negate]).to_string();
            }
            fingerprint = format!("{name}-{}", &text::revision(asked)[7..19]);
        }
        Ok(Self {
            statement: written.statement.trim().to_owned(),
            required: written.required != Some(false),
            negate: written.negate,
            fingerprint,
            background: Background::compile(&written.params).map_err(|p| p.at("params"))?,
            may_take_long: written.params.may_take_long(),
            ..Self::new(format!("C{}", index + 1), check, turn)
        })
    }

    fn new(id: String, check: Option<Box<dyn Check>>, turn: Option<TurnSelector>) -> Self {
        Self {
            id,
            statement: String::new(),
            required: true,
            negate: false,
            fingerprint: String::new(),
            turn,
            background: Background::default(),
            may_take_long: false,
            check,
            alternatives: Vec::new(),
        }
    }

    fn of_alternatives(index: usize, written: &CriterionFile, vars: &Vars, scope: &mut Scope) -> Result<Self> {
        if written.check.is_some() || written.params != Params::default() || written.negate {
            return Err(Problem::new("`any_of` takes no `check`, `params` or `negate` of its own")
                .remedy("Give them to each of its items.")
                .at("any_of"));
        }
        let turn = written.turn.as_deref().map(TurnSelector::parse).transpose().map_err(|p| p.at("turn"))?;
        let mut whole = Self::new(format!("C{}", index + 1), None, turn);
        whole.statement = written.statement.trim().to_owned();
        whole.required = written.required != Some(false);
        for (n, own) in written.any_of.iter().enumerate() {
            let own = CriterionFile { turn: own.turn.clone().or(written.turn.clone()), ..own.clone() };
            let mut alternative = Self::compile(index, &own, vars, scope).map_err(|p| p.at(n).at("any_of"))?;
            if !alternative.required {
                let problem =
                    Problem::new("`required` has no effect inside `any_of`").remedy("Put it beside `any_of`.");
                return Err(problem.at(n).at("any_of"));
            }
            whole.may_take_long |= alternative.may_take_long;
            match std::mem::take(&mut alternative.alternatives) {
                inner if inner.is_empty() => whole.alternatives.push(alternative),
                inner => whole.alternatives.extend(inner),
            }
        }
        Ok(whole)
    }

    pub(crate) fn of_call(index: usize, written: &CallExpectation) -> Result<Self> {
        let check = super::calls::expectation(written)?;
        let turn = written.turn.as_deref().map(TurnSelector::parse).transpose().map_err(|p| p.at("turn"))?;
        let turn = turn_for(&*check, "a call", turn, false)?;
        let params = Params { arguments: written.arguments.clone(), ..Params::default() };
        let id = format!("CALL-{:02}", index + 1);
        Ok(Self { may_take_long: params.may_take_long(), ..Self::new(id, Some(check), turn) })
    }

    pub(crate) fn of_capture(index: usize, capture: Capture) -> Self {
        let turn = Some(TurnSelector::Number(capture.turn));
        Self::new(format!("CAPTURE-{:02}", index + 1), Some(Box::new(capture)), turn)
    }

    /// Its alternatives, or else itself.
    pub(crate) fn parts(&self) -> &[Self] {
        if self.alternatives.is_empty() { std::slice::from_ref(self) } else { &self.alternatives }
    }

    /// Takes the keys that `other`, the same criterion before its captures were filled in, had its probes saved under.
    pub(crate) fn take_fingerprints(&mut self, other: &Self) {
        self.fingerprint.clone_from(&other.fingerprint);
        for (own, other) in self.alternatives.iter_mut().zip(&other.alternatives) {
            own.take_fingerprints(other);
        }
    }

    pub fn needs_model(&self) -> bool {
        self.parts().iter().any(|part| part.check.is_none())
    }

    /// What a model is asked to grade: its statement, or those of its alternatives that have no check.
    pub(crate) fn question(&self) -> String {
        let of_part = |part: &Self| {
            let denial = if part.negate { "It is false that: " } else { "" };
            let turn = part.turn.filter(|_| part.turn != self.turn).map(TurnSelector::for_the_judge);
            format!("({denial}{}{})", part.statement, turn.unwrap_or_default())
        };
        let judged: Vec<_> = self.alternatives.iter().filter(|part| part.check.is_none()).map(of_part).collect();
        if judged.is_empty() {
            self.statement.clone()
        } else {
            format!("At least one of these holds: {}", judged.join(" or "))
        }
    }

    /// Whether a model is asked what a picture looks like.
    pub(crate) fn speaks_of_a_picture(&self) -> bool {
        let words: Vec<_> = if self.needs_model() { text::words(&self.question()).collect() } else { Vec::new() };
        let says = |stems: &[&str]| words.iter().any(|word| stems.iter().any(|stem| word.starts_with(stem)));
        let of_a_picture = says(&PICTURES);
        let of_its_look =
            says(&["show", "look", "contain", "colo", "featur", "display", "portray", "legible", "visibl"]);
        says(&["depict"]) || (of_a_picture && of_its_look)
    }

    /// Whether its statement opens on a picture, as in "The chart shows…", so that it cannot hold without one.
    pub(crate) fn has_a_picture_for_subject(&self) -> bool {
        let subject = text::words(&self.statement).nth(1).unwrap_or_default();
        self.speaks_of_a_picture() && PICTURES.iter().any(|stem| subject.starts_with(stem))
    }

    /// Whether it is plainly about what the agent wrote.
    pub(crate) fn speaks_of_the_reply(&self) -> bool {
        let of_speech =
            ["reply", "replies", "response", "answer", "answers", "says", "tells", "mentions", "explains", "asks"];
        text::words(&self.question()).any(|word| of_speech.contains(&word.as_str()))
    }

    pub(crate) fn is_about_one_turn(&self) -> bool {
        self.parts().iter().all(|part| matches!(part.turn, Some(TurnSelector::Number(_))))
    }

    /// The one reply, from 1, that a model's quote must come from.
    pub(crate) fn only_reply(&self, replies: usize) -> Option<usize> {
        match self.turn? {
            TurnSelector::Number(n) => Some(n),
            TurnSelector::Last => Some(replies),
            TurnSelector::Any | TurnSelector::All => None,
        }
    }

    pub(crate) fn probe(&self) -> Option<&Probe> {
        self.check.as_ref()?.probe()
    }

    pub(crate) fn evidence_kind(&self) -> Option<EvidenceKind> {
        self.parts().iter().find_map(|part| part.check.as_ref()?.evidence_kind())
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

    /// The calls that its function must answer, if it is a `script` check.
    pub(crate) fn script_inputs(&self, evidence: &Evidence, vars: &Vars) -> Vec<ScriptInput> {
        let Some(Probe::Script { options, .. }) = self.probe() else { return Vec::new() };
        let of_turn = |n: usize| {
            let is_narrowed = self.only_turn(n).is_some() && evidence.turns > 1;
            TurnView { evidence, vars, options: options.as_ref(), turn: n + 1, is_narrowed }.inputs(self.negate)
        };
        self.chosen_turns(evidence.turns).into_iter().flatten().flat_map(of_turn).collect()
    }

    /// Gives its `script` checks keys under which no earlier result is saved.
    pub(crate) fn renew_scripts(&mut self, mark: &str) {
        if matches!(self.probe(), Some(Probe::Script { .. })) {
            self.fingerprint += mark;
        }
        self.alternatives.iter_mut().for_each(|alternative| alternative.renew_scripts(mark));
    }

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

    /// The turn, from 1, that a check on all turns is narrowed to. `n` is the one chosen, from 0.
    fn only_turn(&self, n: usize) -> Option<usize> {
        matches!(self.turn, Some(TurnSelector::Number(_) | TurnSelector::Last)).then_some(n + 1)
    }

    /// Whether it passes on something not being there.
    pub(crate) fn tests_absence(&self) -> bool {
        if !self.alternatives.is_empty() {
            return self.alternatives.iter().all(Self::tests_absence);
        }
        self.negate
            || self
                .check
                .as_ref()
                .map_or_else(|| text::asserts_absence(&self.statement), |check| check.asserts_absence())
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

    fn expected(&self) -> String {
        if !self.alternatives.is_empty() {
            return self.alternatives.iter().map(Self::expected).collect::<Vec<_>>().join(", or ");
        }
        let passes = self.check.as_ref().map_or_else(|| self.statement.clone(), |check| check.expected());
        if self.negate { format!("not: {passes}") } else { passes }
    }

    pub(crate) fn result(&self, finding: Finding, confidence: Confidence) -> CriterionResult {
        let expected = self.expected();
        CriterionResult {
            criterion_id: self.id.clone(),
            criterion: if self.statement.is_empty() { expected.clone() } else { self.statement.clone() },
            expected,
            achieved: finding.achieved,
            status: finding.status,
            evidence: finding.quote,
            confidence,
            required: self.required,
            votes: Vec::new(),
        }
    }
}

/// The `turn` that applies to `check`, whose name is `name`.
fn turn_for(check: &dyn Check, name: &str, turn: Option<TurnSelector>, negated: bool) -> Result<Option<TurnSelector>> {
    let refuse = |remedy| Err(Problem::new(format!("`{name}` looks at all turns together")).remedy(remedy).at("turn"));
    let is_about_calls = check.evidence_kind() == Some(EvidenceKind::Calls);
    match turn {
        _ if check.applies_per_turn() => Ok(turn),
        Some(TurnSelector::Any) => refuse("Remove `turn`."),
        // It would pass on a call in one turn.
        Some(TurnSelector::All) if is_about_calls && check.asserts_absence() == negated => {
            refuse("Remove `turn`, or write the check once for each turn.")
        }
        Some(TurnSelector::Number(_)) if !check.narrows_to_a_turn() => {
            refuse("It runs after the last turn: remove `turn`, or move it out of that turn's `expect`.")
        }
        // A budget with `turn: last` is one for the whole conversation, which is the stricter reading.
        Some(TurnSelector::Last) if !is_about_calls => Ok(None),
        _ => Ok(turn),
    }
}

impl TurnSelector {
    pub(crate) fn for_the_judge(self) -> String {
        match self {
            Self::Number(n) => format!(" (Judge agent reply {n} only.)"),
            Self::Last => " (Judge the last agent reply only.)".into(),
            Self::Any => " (One agent reply that meets this is enough.)".into(),
            Self::All => " (Judge every agent reply.)".into(),
        }
    }

    fn parse(source: &str) -> Result<Self> {
        match (source, source.parse()) {
            (_, Ok(n @ 1..)) => Ok(Self::Number(n)),
            ("last", _) => Ok(Self::Last),
            ("any", _) => Ok(Self::Any),
            ("all", _) => Ok(Self::All),
            _ => Err(Problem::new(format!("`{source}` is not a turn"))
                .remedy("Use a number from 1, `last`, `any` or `all`.")),
        }
    }
}
