//! Checks on what a conversation cost: `latency`, `tokens` and `cost`.

use super::finding::{Check, CheckInput, EvidenceKind, Sighting};
use super::params::{Params, needed};
use crate::Result;
use crate::observe::evidence::{TurnCost, Usage};
use crate::template::Scope;

/// Of the turn that the check is about, or of them all.
fn spent(input: &CheckInput) -> Option<TurnCost> {
    let evidence = input.evidence;
    match input.only_turn {
        Some(turn) if evidence.turns > 1 => evidence.turn_costs.get(turn - 1).copied(),
        _ => Some(TurnCost { latency_ms: evidence.latency_ms, usage: evidence.usage }),
    }
}

fn without_usage(input: &CheckInput) -> Sighting {
    let why = input.evidence.source_gap().map_or("see `observe.usage` in the profile", String::as_str);
    Sighting::unknown(format!("token usage was not observed for every turn; {why}"))
}

/// A count that may leave something out can break a budget, and cannot keep one.
fn budget(input: &CheckInput, is_kept: bool, usage: Usage, achieved: String) -> Sighting {
    if is_kept && usage.at_least && input.evidence.gateway.is_some() {
        return Sighting::unknown(format!(
            "{achieved} at least; an answer of the model gave no count, as a stream does unless the agent asks for one, \
             or a request could not be told from another conversation's"
        ));
    }
    if is_kept && usage.at_least {
        return Sighting::unknown(format!(
            "{achieved} at least, and may have used more; `observe.traces` counts every model call, and \
             `observe.usage` can say that the counts are whole (`at_least: false`) or how they add up (`sum`)"
        ));
    }
    let quote = format!("input_tokens: {}, output_tokens: {}", usage.input_tokens, usage.output_tokens);
    Sighting::decided(is_kept, achieved, quote)
}

struct Latency(f64);

pub(super) fn latency(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(Latency(needed(&params.max_ms, "max_ms")?)))
}

impl Check for Latency {
    fn expected(&self) -> String {
        format!("the agent takes at most {} ms", self.0)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let Some(TurnCost { latency_ms: took, .. }) = spent(input) else {
            return Sighting::unknown("the time of each turn was not recorded");
        };
        Sighting::decided(took as f64 <= self.0, format!("the agent took {took} ms"), format!("latency_ms: {took}"))
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }
}

struct Tokens(f64);

pub(super) fn tokens(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(Tokens(needed(&params.max, "max")?)))
}

impl Check for Tokens {
    fn expected(&self) -> String {
        format!("the agent uses at most {} tokens", self.0)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let Some(usage) = spent(input).and_then(|cost| cost.usage) else {
            return without_usage(input);
        };
        budget(input, usage.total() as f64 <= self.0, usage, format!("the agent used {} tokens", usage.total()))
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Usage)
    }
}

struct Cost(f64);

pub(super) fn cost(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(Cost(needed(&params.max, "max")?)))
}

impl Check for Cost {
    fn expected(&self) -> String {
        format!("the agent's tokens cost at most {}", self.0)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let Some(pricing) = input.evidence.pricing else {
            return Sighting::unknown("the profile had no `pricing` when the agent was called");
        };
        let Some(usage) = spent(input).and_then(|spent| spent.usage) else { return without_usage(input) };
        let cost = pricing.cost(usage);
        budget(input, cost <= self.0, usage, format!("the agent's tokens cost {cost}"))
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Cost)
    }
}
