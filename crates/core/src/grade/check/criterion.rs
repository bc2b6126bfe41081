//! A criterion: a check with `negate`, `required` and `turn` applied to it.

use super::accepted::Accepted;
use super::approvals::Answers;
use super::awaited::Awaited;
use crate::observe::evidence::Decision;
use serde_json::{Value, json};
use std::sync::Arc;

use super::background::Background;
use super::calls::CallExpectation;
use super::capture::Capture;
use super::finding::{Check, EvidenceKind, Finding};
use super::kinds::{KINDS, MODEL_CHECK};
use super::params::Params;
use super::probe::Probe;
use super::turns::{TurnSelector, turn_for};
use crate::grade::verdict::{Confidence, CriterionResult};
use crate::template::{self, Scope, Vars};
use crate::{Problem, Result, text};

crate::yaml::sparse! {
    /// One item of `acceptance_criteria`.
    pub struct CriterionFile {
        pub id: Option<String>,
        pub statement: String,
        /// Defaults to `llm_judge`.
        #[schemars(extend("examples" = super::kinds::names()))]
        pub check: Option<String>,
        pub params: Params,
        pub negate: Option<bool>,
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
    pub(super) check: Option<Box<dyn Check>>,
    pub(super) alternatives: Vec<Criterion>,
    /// The pauses that its scenario expects.
    pub(super) awaited: Vec<Awaited>,
    pub(crate) accepted: Option<Arc<Accepted>>,
}

impl CriterionFile {
    pub fn is_negated(&self) -> bool {
        self.negate == Some(true)
    }
}

impl Criterion {
    /// `vars` are the scenario's.
    pub fn compile(index: usize, written: &CriterionFile, vars: &Vars, scope: &mut Scope) -> Result<Self> {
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
        // Absence ignores case unless it is told not to, as `forbidden` does.
        let is_caseless = name == "contains" && written.is_negated() && written.params.ignore_case.is_none();
        let caseless = is_caseless.then(|| Params { ignore_case: Some(true), ..written.params.clone() });
        let given = caseless.as_ref().unwrap_or(&written.params);
        let check = kind.map(|kind| (kind.compile)(given, scope).map_err(|p| p.at("params"))).transpose()?;
        if check.is_none() && written.statement.trim().is_empty() {
            return Err(Problem::new("a model-graded criterion needs a `statement`")
                .remedy("Say what must be true, or name a `check`."));
        }
        let turn = written.turn.as_deref().map(TurnSelector::parse).transpose().map_err(|p| p.at("turn"))?;
        let turn = check.as_ref().map_or(Ok(turn), |check| turn_for(&**check, name, turn, written.is_negated()))?;
        let mut fingerprint = String::new();
        if check.as_ref().is_some_and(|check| check.probe().is_some()) {
            let values = scope.used_vars[vars_before..].iter().filter_map(|name| template::var(vars, name));
            let mut asked: String = [&params].into_iter().chain(values).map(Value::to_string).collect();
            // These decide which texts a function is called on.
            if name == "script" {
                asked += &json!([written.turn, written.is_negated()]).to_string();
            }
            fingerprint = format!("{name}-{}", &text::revision(asked)[7..19]);
        }
        Ok(Self {
            statement: written.statement.trim().to_owned(),
            required: written.required != Some(false),
            negate: written.is_negated(),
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
            awaited: Vec::new(),
            accepted: None,
        }
    }

    fn of_alternatives(index: usize, written: &CriterionFile, vars: &Vars, scope: &mut Scope) -> Result<Self> {
        if written.check.is_some() || written.params != Params::default() || written.is_negated() {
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
            if own.check.as_deref() == Some("snapshot") {
                return Err(Problem::new("a snapshot cannot stand inside `any_of`")
                    .remedy("Give it an item of its own.")
                    .at(n)
                    .at("any_of"));
            }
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
        let params =
            Params { arguments: written.arguments.clone(), result: written.result.clone(), ..Params::default() };
        let id = format!("CALL-{:02}", index + 1);
        Ok(Self { may_take_long: params.may_take_long(), ..Self::new(id, Some(check), turn) })
    }

    pub(crate) fn of_capture(index: usize, capture: Capture) -> Self {
        let turn = Some(TurnSelector::Number(capture.turn));
        Self::new(format!("CAPTURE-{:02}", index + 1), Some(Box::new(capture)), turn)
    }

    /// That the agent asked about what `turn` answers.
    pub(crate) fn of_answer(turn: usize, decisions: &[Decision]) -> Self {
        let check = Answers(decisions.iter().filter(|own| own.turn == turn).cloned().collect());
        Self::new(format!("ANSWER-{turn:02}"), Some(Box::new(check)), Some(TurnSelector::Number(turn.max(2) - 1)))
    }

    /// Tells each of a scenario's `criteria` of the pauses that any of them expects.
    pub(crate) fn share_awaited(criteria: &mut [Self]) {
        let of_one = |part: &Self| {
            let turn = if let Some(TurnSelector::Number(turn)) = part.turn { Some(turn) } else { None };
            let expected = part.check.iter().filter(|_| !part.negate).flat_map(|check| check.awaited());
            expected.map(|own| Awaited { turn, ..own }).collect::<Vec<_>>()
        };
        let all: Vec<_> = criteria.iter().flat_map(Self::parts).flat_map(of_one).collect();
        for criterion in criteria.iter_mut().filter(|_| !all.is_empty()) {
            criterion.alternatives.iter_mut().for_each(|part| part.awaited.clone_from(&all));
            criterion.awaited.clone_from(&all);
        }
    }

    pub(crate) fn is_about_a_pause(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.awaited().is_empty())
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

    pub(crate) fn is_about_one_turn(&self) -> bool {
        self.parts().iter().all(|part| matches!(part.turn, Some(TurnSelector::Number(_))))
    }

    pub(crate) fn probe(&self) -> Option<&Probe> {
        self.check.as_ref()?.probe()
    }

    pub(crate) fn evidence_kind(&self) -> Option<EvidenceKind> {
        self.parts().iter().find_map(|part| part.check.as_ref()?.evidence_kind())
    }

    /// Gives its `script` checks keys under which no earlier result is saved.
    pub(crate) fn renew_scripts(&mut self, mark: &str) {
        if matches!(self.probe(), Some(Probe::Script { .. })) {
            self.fingerprint += mark;
        }
        self.alternatives.iter_mut().for_each(|alternative| alternative.renew_scripts(mark));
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

    fn expected(&self) -> String {
        if !self.alternatives.is_empty() {
            return self.alternatives.iter().map(Self::expected).collect::<Vec<_>>().join(", or ");
        }
        match &self.check {
            Some(check) if self.negate => check.opposite(),
            Some(check) => check.expected(),
            None if self.negate => format!("this is not so: {}", self.statement),
            None => self.statement.clone(),
        }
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
