//! Adds what the gateway saw of an attempt to its evidence, after every other source has had its say.

use super::log::ModelLog;
use crate::observe::evidence::{Call, CallReport, CallState, Coverage, Evidence, GatewayView, Usage};

impl ModelLog {
    /// Adds the model time that a replay skipped to the latency.
    pub fn add_spared_time(&self, evidence: &mut Evidence) {
        for (turn, ms) in &self.spared_ms {
            evidence.latency_us += ms * 1000;
            evidence.latency_ms += ms;
            evidence.turn_costs.get_mut(turn - 1).into_iter().for_each(|cost| cost.latency_ms += ms);
        }
    }

    /// `listed` is `gateway.tools`.
    pub fn add_to(mut self, evidence: &mut Evidence, listed: &[String]) {
        let has_a_request = |turn: &usize| self.requests.iter().any(|request| request.turn == *turn);
        let unseen = (1..=evidence.turns).find(|turn| !has_a_request(turn)).map(|turn| {
            format!("the gateway saw no model request that it could tell was from turn {turn}, so the agent may have acted past it")
        });
        let gap = self.gap.take().or(unseen);
        self.add_usage(evidence);

        let is_covered = evidence.call_coverage() == Coverage::Complete;
        let sees_all = is_covered && evidence.proxied_tools.is_empty() && evidence.unseen_servers.is_empty();
        let mut offered: Vec<_> = self.requests.iter().flat_map(|request| request.tools.clone()).collect();
        offered.sort_unstable();
        offered.dedup();
        let calls = settled(self.calls, evidence, |call| sees_all || evidence.is_proxied(&call.name));
        let coverage = match &gap {
            None => Coverage::Complete,
            Some(_) if calls.is_empty() => Coverage::Unobserved,
            Some(_) => Coverage::Partial,
        };
        evidence.update_calls(|known| CallReport { calls, coverage, is_unordered: false }.merged_with(known));
        // What another conversation may have asked for is no doubt where this one has listed all its calls.
        evidence.unread.extend(self.unread.into_iter().filter(|_| !sees_all));
        let sees_only = (!sees_all && gap.is_none()).then(|| [&offered, listed].concat());
        evidence.notes.extend(gap.clone().filter(|_| !sees_all));
        evidence.gateway = Some(Box::new(GatewayView { requests: self.requests, offered, sees_only, gap }));
    }

    fn add_usage(&self, evidence: &mut Evidence) {
        let with = |turn: usize, reported: Option<Usage>| {
            let requests = self.requests.iter().filter(|request| request.turn == turn);
            let sum = requests.map(|request| request.usage.unwrap_or_default()).reduce(|sum, usage| sum + usage);
            let at_least = self.uncounted.contains(&turn);
            Usage::larger(reported, sum.map(|sum| Usage { at_least: sum.at_least || at_least, ..sum }))
        };
        if evidence.turns == 1 {
            evidence.usage = with(1, evidence.usage);
        } else {
            (1..).zip(&mut evidence.turn_costs).for_each(|(turn, cost)| cost.usage = with(turn, cost.usage));
            let of_turns = evidence.turn_costs.iter().map(|cost| cost.usage);
            evidence.usage = Usage::larger(evidence.usage, of_turns.reduce(|sum, usage| Some(sum? + usage?)).flatten());
        }
        // The turn that failed may have used tokens too.
        evidence.usage.iter_mut().for_each(|usage| usage.at_least |= evidence.error.is_some());
    }
}

/// The gateway's calls, as far as other sources let them stand. An agent tells its model of a refusal as it does of a
/// result, so a source that saw a call wait or be denied knows better.
fn settled(calls: Vec<(Call, bool)>, evidence: &Evidence, is_covered: impl Fn(&Call) -> bool) -> Vec<Call> {
    let mut others: Vec<_> = evidence.calls.iter().flatten().chain(&evidence.denied_calls).collect();
    let mut settled = Vec::new();
    for (mut call, is_staged) in calls {
        let is_it =
            |other: &&Call| other.is_repeated_by(&call) && other.turn.is_none_or(|turn| Some(turn) == call.turn);
        let by_id =
            others.iter().position(|other| other.id.is_some() && other.id == call.id && other.turn == call.turn);
        // A call that a pause held up has run in a later turn than the one that asked for it.
        let is_held_up = |other: &&Call| {
            other.turn > call.turn
                && other.is_repeated_by(&call)
                && other.id.as_ref().zip(call.id.as_ref()).is_none_or(|(one, two)| one == two)
                && evidence.paused_calls.iter().any(|paused| paused.turn == call.turn)
        };
        match by_id
            .or_else(|| others.iter().position(is_it))
            .or_else(|| others.iter().position(is_held_up))
            .map(|at| others.remove(at))
        {
            Some(other) if other.state == CallState::Denied => continue,
            Some(other) if other.state == CallState::Waiting => call = other.clone(),
            Some(other) => call.turn = other.turn.or(call.turn),
            None if is_staged && call.state == CallState::Asked && is_covered(&call) => call.state = CallState::Denied,
            None if call.state == CallState::Asked && Call::is_for_the_answer(&call.name) => continue,
            None => {}
        }
        settled.push(call);
    }
    settled
}
