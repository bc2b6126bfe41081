//! `only_called`: no tool but those listed.

use super::calls::{is_in_turn, known_calls, listed, why_it_may_have_run, why_turn_is_unsure, why_unobserved};
use super::finding::{Check, CheckInput, EvidenceKind, Sighting};
use super::params::Params;
use crate::Result;
use crate::observe::evidence::Call;
use crate::template::Scope;

struct OnlyCalled(Vec<String>);

pub(super) fn only_called(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(OnlyCalled(params.needed_tools()?)))
}

impl Check for OnlyCalled {
    fn expected(&self) -> String {
        format!("no tool is called but {}", self.0.join(", "))
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let evidence = input.evidence;
        let is_other = |call: &Call| !self.0.iter().any(|tool| call.is(tool));
        let tried = || known_calls(input).chain(&evidence.earlier_calls);
        let others: Vec<_> = tried().filter(|call| is_other(call) && is_in_turn(call, input) == Some(true)).collect();
        if let Some(first) = others.first() {
            return Sighting::decided(false, format!("`{}` was called", first.name), listed(others));
        }
        let doubt = (evidence.calls.is_none().then(|| why_unobserved(evidence)))
            .or_else(|| why_it_may_have_run(input, is_other))
            .or_else(|| why_turn_is_unsure(tried().filter(|call| is_other(call)), input))
            .or_else(|| evidence.why_call_could_be_missed("*", input.only_turn))
            .or_else(|| {
                (!evidence.proxied_tools.is_empty()).then(|| "only calls through the MCP proxy were observed".into())
            });
        let made = tried().filter(|call| is_in_turn(call, input) == Some(true));
        doubt.map_or_else(|| Sighting::decided(true, "no other tool was called", listed(made)), Sighting::unknown)
    }

    fn asserts_absence(&self) -> bool {
        true
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
    }
}
