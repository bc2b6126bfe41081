//! Checks on what a conversation cost: `latency` and `tokens`.

use super::finding::{Check, CheckInput, EvidenceKind, Finding};
use super::params::{Params, needed};
use crate::Result;
use crate::template::Scope;

struct Latency(f64);

pub(super) fn latency(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(Latency(needed(&params.max_ms, "max_ms")?)))
}

impl Check for Latency {
    fn expected(&self) -> String {
        format!("the agent takes at most {} ms", self.0)
    }

    fn examine(&self, input: &CheckInput) -> Finding {
        let took = input.evidence.latency_ms;
        Finding::decided(took as f64 <= self.0, format!("the agent took {took} ms"), format!("latency_ms: {took}"))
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

    fn examine(&self, input: &CheckInput) -> Finding {
        let Some(usage) = input.evidence.usage else {
            return Finding::unknown("token usage was not observed for every turn; see `observe.usage` in the profile");
        };
        let quote = format!("input_tokens: {}, output_tokens: {}", usage.input_tokens, usage.output_tokens);
        Finding::decided(usage.total() as f64 <= self.0, format!("the agent used {} tokens", usage.total()), quote)
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Usage)
    }
}
