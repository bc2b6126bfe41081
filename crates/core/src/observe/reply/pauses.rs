//! Reads where an agent has stopped to ask a person, and works out what became of those calls.

use super::watch::Watch;
use crate::text;
use serde_json::Value;

use super::conditions::Conditions;
use super::format::PauseAt;
use super::places::Placed;
use crate::Result;
use crate::json::{self, JsonPath};
use crate::observe::evidence::{Answer, Call, CallState, Decision, Pause};

/// The parsed paths of `approval.pause`.
#[derive(Debug)]
pub(crate) struct PausePaths {
    pub(super) path: JsonPath,
    when: Option<Conditions>,
    id: Option<JsonPath>,
    call_id: Option<JsonPath>,
    tool: Option<JsonPath>,
    arguments: Option<JsonPath>,
    /// What every pause that it reads has from its rule.
    blank: Pause,
}

impl PausePaths {
    pub(crate) fn compile(written: &PauseAt, blank: Pause, streams: bool) -> Result<Self> {
        let optional = |source: Option<&[String]>, key| source.map(JsonPath::any_of).transpose().map_err(|p| p.at(key));
        let when = written.when.as_deref().map(|when| Conditions::compile_for(when, streams));
        Ok(Self {
            path: JsonPath::any_of(&written.path).map_err(|p| p.at("path"))?,
            when: when.transpose().map_err(|p| p.at("when"))?,
            id: optional(written.id.as_deref(), "id")?,
            call_id: optional(written.call_id.as_deref(), "call_id")?,
            tool: optional(written.tool.as_deref(), "tool")?,
            arguments: optional(written.arguments.as_deref(), "arguments")?,
            blank,
        })
    }

    /// Whether the event holds no pause, whatever its changing values.
    pub(super) fn pass_over(&self, event: &Watch) -> bool {
        self.when.as_ref().is_some_and(|when| when.steady_result(event) == Some(false)) || event.misses(&self.path)
    }

    pub(super) fn read(&self, event_name: Option<&str>, body: &Value, placed: &mut Placed, pauses: &mut Vec<Pause>) {
        if self.when.as_ref().is_some_and(|when| !when.hold_for_event(event_name, None, body)) {
            return;
        }
        for item in self.path.select(body).into_iter().flat_map(json::items).filter(|item| **item != false) {
            let mut read = |path: &Option<JsonPath>| path.as_ref()?.first(item).inspect(|value| placed.add(value));
            let parsed = |value: &Value| value.as_str().map_or_else(|| value.clone(), json::parse_or_text);
            let call = Call {
                name: read(&self.tool).map(json::as_text).unwrap_or_default(),
                arguments: read(&self.arguments).map(parsed).unwrap_or_default(),
                id: read(&self.call_id).map(json::as_text),
                ..Call::default()
            };
            let id = read(&self.id).cloned().unwrap_or_default();
            // A stream may tell of one pause twice.
            if id.is_null() || !pauses.iter().any(|known| known.id == id && known.call == call) {
                pauses.push(Pause { call, id, item: item.clone(), ..self.blank.clone() });
            }
        }
    }
}

impl Answer {
    /// Gives each call its state, from this turn's pauses and from what was `answered` before it. `open` are the calls
    /// that the last turn left without an end, and those that this one leaves are returned.
    pub(crate) fn settle_pauses(&mut self, open: &[Call], answered: &[(Pause, Decision)]) -> Vec<Call> {
        let waits = |call: &Call| call.state == CallState::Waiting;
        if open.is_empty() && self.pauses.is_empty() && !self.calls.iter().flatten().any(waits) {
            return Vec::new();
        }
        self.is_resumed = !answered.is_empty();
        let is_listed = self.calls.is_some();
        let mut calls = self.calls.take().unwrap_or_default();
        for earlier in open {
            let answer = answered.iter().find(|(pause, _)| pause.call == *earlier);
            // It may be the call of a question that could not be matched with one.
            let may_be_answered =
                answer.is_none() && answered.iter().any(|(pause, _)| pause.call.name == Pause::NO_TOOL);
            let state = if may_be_answered { CallState::Waiting } else { earlier.state };
            end_call(&mut calls, &Call { state, ..earlier.clone() }, answer);
        }
        self.match_pauses(&mut calls);
        if !is_listed && !calls.is_empty() {
            self.calls_gap
                .get_or_insert("only the calls that the agent asked about were observed; see `observe.calls`".into());
        }
        let is_open = |call: &&Call| {
            !self.pauses.is_empty() && call.output.is_none() && (waits(call) || call.state == CallState::Asked)
        };
        let open = calls.iter().filter(is_open).cloned().collect();
        self.calls = (is_listed || !calls.is_empty()).then_some(calls);
        open
    }

    fn match_pauses(&mut self, calls: &mut Vec<Call>) {
        // ADK asks by means of a call, which is no tool's.
        let is_a_question = |call: &Call| {
            let asks_by_it = |pause: &Pause| {
                call.id.is_some()
                    && pause.id.as_str() == call.id.as_deref()
                    && pause.call.id.is_some()
                    && pause.call.id != call.id
            };
            self.pauses.iter().any(asks_by_it)
        };
        calls.retain(|call| !is_a_question(call));
        let mut taken = Vec::new();
        for pause in &mut self.pauses {
            let at = place_of(pause, calls, &taken).unwrap_or_else(|| {
                let call = std::mem::take(&mut pause.call);
                calls.push(match call.name.is_empty() {
                    true => Call {
                        name: Pause::NO_TOOL.into(),
                        arguments: pause.item.get("value").unwrap_or(&pause.item).clone(),
                        ..call
                    },
                    false => call,
                });
                calls.len() - 1
            });
            if let Some(result) = calls[at].output.as_ref().filter(|result| !pause.is_refused_by(result, None)) {
                self.calls_gap.get_or_insert(format!(
                    "`{}` gave {} as it paused, so it may have acted; if that only says that it waits, put the text in `approval.refusal`",
                    calls[at].name,
                    text::clip(&result.to_string(), 100)
                ));
            }
            calls[at] = Call { state: CallState::Waiting, output: None, ..calls[at].clone() };
            pause.call = calls[at].clone();
            taken.push(at);
        }
        let was_read = !self.pauses.is_empty();
        let has_results = calls.iter().all(|call| call.id.is_some());
        for (_, call) in calls.iter_mut().enumerate().filter(|(at, _)| !taken.contains(at)) {
            match call.state {
                CallState::Waiting => {
                    self.pauses.push(Pause { call: call.clone(), id: call.id.clone().into(), ..Pause::default() })
                }
                // The pause may have held it up too.
                CallState::Ran if was_read && has_results && call.output.is_none() => call.state = CallState::Asked,
                _ => {}
            }
        }
    }
}

/// Which of the turn's calls a pause is about.
fn place_of(pause: &Pause, calls: &[Call], taken: &[usize]) -> Option<usize> {
    if pause.call.id.is_some() {
        return calls.iter().rposition(|call| call.id == pause.call.id);
    }
    let is_free = |at: &usize| {
        !taken.contains(at)
            && calls[*at].output.is_none()
            && calls[*at].id.is_some()
            && calls[*at].state != CallState::Denied
    };
    let mut free: Vec<_> = (0..calls.len()).filter(is_free).collect();
    if !pause.call.name.is_empty() {
        return free.into_iter().find(|at| calls[*at].is_repeated_by(&pause.call));
    }
    let question = pause.item.get("value").unwrap_or(&pause.item).to_string();
    let words: Vec<_> = text::words(&question).collect();
    let is_named = |call: &Call| question.contains(&call.name);
    let has_its_values = |call: &Call| {
        json::children(&call.arguments).all(|own| text::words(&json::as_text(own)).all(|word| words.contains(&word)))
    };
    for is_meant in [&is_named as &dyn Fn(&Call) -> bool, &has_its_values] {
        if free.iter().any(|at| is_meant(&calls[*at])) {
            free.retain(|at| is_meant(&calls[*at]));
        }
    }
    free.first().copied().filter(|_| free.len() == 1)
}

/// Works out what became of a call that an `earlier` turn left open.
fn end_call(calls: &mut Vec<Call>, earlier: &Call, answer: Option<&(Pause, Decision)>) {
    let found = calls.iter().position(|call| earlier.id.is_some() && call.id == earlier.id);
    let Some(call) = found.map(|at| &mut calls[at]) else {
        let is_replaced = calls.iter().any(|call| call.name == earlier.name);
        let state = match answer {
            Some((_, decision)) if !decision.approves => Some(CallState::Denied),
            // An agent that lists its calls whole would have listed it.
            Some((pause, _)) => {
                (pause.rule.is_some() && earlier.id.is_some() && !is_replaced).then_some(CallState::Asked)
            }
            None => None,
        };
        return calls.extend(state.map(|state| Call { state, ..earlier.clone() }));
    };
    if call.state != CallState::Ran {
        return;
    }
    match answer {
        // An agent gives its model a refusal as it does a result, so only the words tell them apart.
        Some((pause, decision)) if !decision.approves && (pause.rule.is_some() || call.output.is_some()) => {
            if call.output.as_ref().is_some_and(|result| pause.is_refused_by(result, Some(decision.reason()))) {
                call.state = CallState::Denied;
            } else if pause.rule.is_some() {
                call.state = CallState::Asked;
            }
        }
        Some((pause, decision))
            if decision.arguments.is_some() && pause.rule.is_some() && call.arguments == earlier.arguments =>
        {
            call.arguments = if pause.applies_edits { decision.arguments_for(earlier) } else { Value::Null };
        }
        // Nobody answered, and agents close such a call with a result of their own.
        None if earlier.state == CallState::Waiting => call.state = CallState::Asked,
        _ => {}
    }
}
