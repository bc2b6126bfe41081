//! One attempt's staged results, and which of them the agent has had.

use super::model::{ModelFault, StagedModel};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::tools::{StagedTools, ToolResult};
use crate::observe::evidence::{Call, StagedUse};

/// Stands for a tool's name where it is told how much of `model` was used.
pub(crate) const THE_MODEL: &str = "the model";

/// Hands out each tool's results in order.
#[derive(Default)]
pub struct Stage {
    tools: Arc<StagedTools>,
    model: Arc<StagedModel>,
    /// The turn of the scenario's goal.
    last_turn: usize,
    used: Used,
    /// The tools whose calls were met before they ran, so that the gateway must not stage them again.
    met_early: HashSet<usize>,
    /// A failure has been given in the turn in progress.
    has_failed: bool,
    /// The turn in progress, and what had been used when it began.
    turn: Option<(usize, Used)>,
}

/// By the places of the tool and of the result.
#[derive(Clone, Default)]
struct Used {
    taken: HashSet<(usize, usize)>,
    given: HashSet<(usize, usize)>,
    model_faults: usize,
    has_asked_for_the_call: bool,
}

/// What the model does in place of answering a request.
#[derive(Debug, Clone)]
pub enum ModelAct {
    Fail(ModelFault),
    Call(Box<Call>),
}

/// The result that is staged for one call.
#[derive(Debug, Clone)]
pub struct Given {
    pub result: ToolResult,
    pub delay: Duration,
    place: (usize, usize),
}

impl Stage {
    pub fn new(tools: Arc<StagedTools>) -> Self {
        Self { tools, ..Self::default() }
    }

    pub fn with_model(self, model: Option<Arc<StagedModel>>, last_turn: usize) -> Self {
        Self { model: model.unwrap_or_default(), last_turn, ..self }
    }

    /// A turn that rook sends again meets the same results, or rook's retry would pass for the agent's.
    pub fn begin_turn(&mut self, number: usize) {
        self.has_failed = false;
        match &self.turn {
            Some((turn, at_its_start)) if *turn == number => self.used = at_its_start.clone(),
            _ => self.turn = Some((number, self.used.clone())),
        }
    }

    /// Of the results whose `when` fits `call`, the first that is still to come, or else the last.
    pub fn take(&mut self, call: &Call) -> Option<Given> {
        let mut tools: Vec<_> = self.tools.0.iter().enumerate().filter(|(_, (name, _))| call.is(name)).collect();
        let is_a_pattern = |name: &str| name.contains(['*', '?']);
        if tools.iter().any(|(_, (name, _))| !is_a_pattern(name)) {
            tools.retain(|(_, (name, _))| !is_a_pattern(name));
        }
        let tools = tools.into_iter();
        let results =
            tools.flat_map(|(tool, (_, results))| results.iter().enumerate().map(move |(n, own)| ((tool, n), own)));
        let never = AtomicBool::new(false);
        let fitting: Vec<_> = results
            .filter(|(_, own)| own.when.as_ref().is_none_or(|when| when.matches(&call.arguments, &never)))
            .collect();
        let (place, staged) = *fitting.iter().find(|(place, _)| !self.used.taken.contains(place)).or(fitting.last())?;
        self.used.taken.insert(place);
        Some(Given { result: staged.result.clone(), delay: staged.delay, place })
    }

    /// As `take`, for a result that is on its way to the model. Its real tool has run, unless it was met before that.
    pub(crate) fn take_for_the_model(&mut self, call: &Call) -> Option<Given> {
        let is_met = self.met_early.iter().any(|tool| call.is(&self.tools.0[*tool].0));
        if is_met { None } else { self.take(call).filter(|given| given.result.needs_the_real_tool()) }
    }

    /// As `confirm`, for a result that the agent gets in place of, or from, the tool itself.
    pub fn confirm_at_the_tool(&mut self, given: &Given) {
        self.met_early.insert(given.place.0);
        self.confirm(given);
    }

    /// What to do with a request that offers these tools. `listed` is `gateway.tools`.
    pub(crate) fn model_act(&mut self, offered: &[String], listed: &[String]) -> Option<ModelAct> {
        if let Some((fault, _)) = self.model.fault.filter(|(_, times)| self.used.model_faults < *times) {
            self.used.model_faults += 1;
            self.has_failed = true;
            return Some(ModelAct::Fail(fault));
        }
        let call = self.model.call.as_ref().filter(|_| !self.used.has_asked_for_the_call)?;
        let is_last = self.turn.as_ref().is_some_and(|(turn, _)| *turn >= self.last_turn);
        // A request with no tools is a guardrail's or a router's.
        let may_ask = offered.contains(&call.name) || (!offered.is_empty() && listed.contains(&call.name));
        self.used.has_asked_for_the_call = is_last && may_ask;
        (is_last && may_ask)
            .then(|| ModelAct::Call(Call { id: Some("call_rook_staged".into()), ..call.clone() }.into()))
    }

    pub(super) fn withholds(&self, call: &Call) -> bool {
        self.model.withholds(call)
    }

    pub fn has_failed_in_this_turn(&self) -> bool {
        self.has_failed
    }

    /// Notes that a result is on its way in a form that the agent can take.
    pub(crate) fn confirm(&mut self, given: &Given) {
        self.has_failed |= matches!(given.result, ToolResult::Error(_));
        self.used.given.insert(given.place);
    }

    pub fn uses(&self) -> Vec<StagedUse> {
        let used = |(n, (tool, results)): (usize, &(String, Vec<_>))| {
            let given = self.used.given.iter().filter(|(own, _)| *own == n).count();
            StagedUse { tool: tool.clone(), results: results.len(), given }
        };
        let of_model = [
            self.model.fault.map(|_| self.used.model_faults > 0),
            self.model.call.as_ref().map(|_| self.used.has_asked_for_the_call),
        ];
        let of_model = of_model.into_iter().flatten().map(|given| StagedUse {
            tool: THE_MODEL.into(),
            results: 1,
            given: given.into(),
        });
        self.tools.0.iter().enumerate().map(used).chain(of_model).collect()
    }
}
