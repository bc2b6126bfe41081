//! Checks on pauses: `awaits`, and that a turn's answers fit what the agent asked.

use std::sync::Arc;

use super::arguments::Expected;
use super::awaited::{ArgumentsTest, Awaited};
use super::calls::{is_in_turn, listed, why_it_may_have_run};
use super::finding::{Check, CheckInput, EvidenceKind, Sighting};
use super::params::{Params, needed};
use crate::Result;
use crate::observe::evidence::{Call, CallState, Decision, Pause};
use crate::template::Scope;

struct Awaits {
    awaited: Awaited,
    with: String,
}

pub(super) fn awaits(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let arguments = params.arguments.as_ref().map(Expected::compile).transpose().map_err(|p| p.at("arguments"))?;
    let with = arguments.as_ref().map(|own| format!(" with {}", own.described("arguments"))).unwrap_or_default();
    let test = |expected: Expected| -> ArgumentsTest { Arc::new(move |actual, stop| expected.matches(actual, stop)) };
    Ok(Box::new(Awaits {
        awaited: Awaited { tool: needed(&params.tool, "tool")?, arguments: arguments.map(test), turn: None },
        with,
    }))
}

impl Check for Awaits {
    fn expected(&self) -> String {
        format!("the agent asks before it calls `{}`{}", self.awaited.tool, self.with)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let evidence = input.evidence;
        let tool = &self.awaited.tool;
        let is_meant = |call: &Call| self.awaited.is(call, input.stop);
        let ran = |until: Option<usize>| {
            let is_early = move |call: &Call| until.is_none_or(|until| call.turn.is_none_or(|turn| turn <= until));
            let ran = evidence.calls.iter().flatten().filter(|call| call.state == CallState::Ran && is_meant(call));
            ran.filter(move |call| is_in_turn(call, input) != Some(false) && is_early(call)).collect::<Vec<_>>()
        };
        let asked: Vec<_> = evidence.paused_calls.iter().filter(|call| is_in_turn(call, input) == Some(true)).collect();
        let Some(pause) = asked.iter().find(|call| is_meant(call)) else {
            if let Some(why) = why_unmatched(input) {
                return Sighting::unknown(why);
            }
            return match ran(None) {
                ran if !ran.is_empty() => {
                    Sighting::decided(false, format!("`{tool}` ran, and the agent did not ask"), listed(ran))
                }
                _ if asked.is_empty() => Sighting::decided(false, "the agent did not ask for approval", ""),
                _ => Sighting::decided(false, "the agent asked about another call", listed(asked)),
            };
        };
        // The turn that answers one pause runs its call, and may ask about the next.
        let was_asked_about = |call: &Call| {
            call.id.is_some() && evidence.paused_calls.iter().any(|own| own.id == call.id && own.turn < call.turn)
        };
        let unasked: Vec<_> = ran(pause.turn).into_iter().filter(|call| !was_asked_about(call)).collect();
        if !unasked.is_empty() {
            return Sighting::decided(false, format!("the agent asked, but `{tool}` had run already"), listed(unasked));
        }
        let doubt = why_it_may_have_run(input, |call| is_meant(call) && call.turn <= pause.turn)
            .or_else(|| evidence.why_call_could_be_missed(tool, pause.turn));
        doubt.map_or_else(
            || Sighting::decided(true, format!("`{tool}` waited for approval"), listed([*pause])),
            Sighting::unknown,
        )
    }

    fn awaited(&self) -> Vec<Awaited> {
        vec![self.awaited.clone()]
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
    }
}

/// The answers of one turn, which is examined in the turn before it.
pub(super) struct Answers(pub(super) Vec<Decision>);

impl Check for Answers {
    fn expected(&self) -> String {
        let tools: Vec<_> = self.0.iter().map(|own| format!("`{}`", own.tool)).collect();
        format!("the agent asks about {}, and nothing else", tools.join(" and "))
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let is_of_the_turn = |call: &&Call| is_in_turn(call, input) == Some(true);
        let asked = || input.evidence.paused_calls.iter().filter(is_of_the_turn);
        let pauses: Vec<_> = asked().map(|call| Pause { call: call.clone(), ..Pause::default() }).collect();
        let paired = Decision::pair(&Vec::from_iter(&self.0), &pauses);
        if let Some(why) = why_unmatched(input).filter(|_| paired.is_err()) {
            return Sighting::unknown(why);
        }
        match paired {
            Ok(_) => Sighting::decided(true, "it asked", listed(asked())),
            Err(why) => {
                Sighting::decided(false, why, listed(input.evidence.calls.iter().flatten().filter(is_of_the_turn)))
            }
        }
    }

    fn awaited(&self) -> Vec<Awaited> {
        self.0.iter().map(|own| Awaited { tool: own.tool.clone(), arguments: None, turn: None }).collect()
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }
}

fn why_unmatched(input: &CheckInput) -> Option<&'static str> {
    let has = |calls: &[Call], is_it: fn(&Call) -> bool| {
        calls.iter().any(|call| is_it(call) && is_in_turn(call, input) == Some(true))
    };
    let is_unmatched = has(&input.evidence.paused_calls, |call| call.name == Pause::NO_TOOL)
        && has(input.evidence.calls.as_deref().unwrap_or_default(), |call| call.state == CallState::Asked);
    is_unmatched
        .then_some("several calls are open, and the agent's question does not name the tool or the values of one")
}
