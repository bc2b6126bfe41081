//! Adds an attempt's traces to its evidence.

use super::conventions::ReadSpan;
use super::tree::Trace;
use crate::observe::evidence::{Call, CallReport, Coverage, Document, Evidence, TurnTrace, Unread, Usage};

/// `traces` are those of the turns that this process sent. `silence` says why a turn may have had no span at all.
pub fn add_to_evidence(evidence: &mut Evidence, traces: Vec<Trace>, silence: &str) {
    let mut calls = Vec::new();
    let is_traced = |turn| traces.iter().any(|trace| trace.turn == turn);
    let untraced = (1..=evidence.turns).find(|turn| !is_traced(*turn));
    let mut gap = untraced.map(|turn| format!("the trace of turn {turn} was lost when rook was stopped"));
    for trace in traces {
        let own_calls = trace.calls();
        let own_gap = why_calls_may_be_missing(&trace, !own_calls.is_empty(), silence);
        gap = gap.or(own_gap);
        let mut unmatched: Vec<_> = own_calls.iter().collect();
        for name in trace.asked_for() {
            match unmatched.iter().position(|call| call.is(name)) {
                Some(at) => _ = unmatched.remove(at),
                None => evidence.untraced_tools.push(name.clone()),
            }
        }
        calls.extend(own_calls);
        let strays = trace.stray_tools.iter().map(|name| Call { name: name.clone(), ..Call::default() }).collect();
        let path = "a span outside the turn's trace (a thread or background task needs the trace's context)".into();
        evidence.add_unread(trace.turn, vec![Unread { path, calls: strays, ..Unread::default() }]);
        add_usage(evidence, &trace);
        add_spans(evidence, trace);
    }
    evidence.untraced_tools.sort_unstable();
    evidence.untraced_tools.dedup();
    // The response has listed every call that ran.
    if evidence.call_coverage() == Coverage::Complete && evidence.proxied_tools.is_empty() {
        evidence.untraced_tools.clear();
    }
    let coverage = match &gap {
        None => Coverage::Complete,
        Some(_) if calls.is_empty() => Coverage::Unobserved,
        Some(_) => Coverage::Partial,
    };
    if coverage == Coverage::Complete {
        evidence.unseen_servers.clear();
        evidence.proxied_tools.clear();
    }
    evidence.update_calls(|known| known.merged_with(CallReport { calls, coverage, is_unordered: false }));
    evidence.notes.extend(gap.clone());
    evidence.trace_gap = gap;
}

fn why_calls_may_be_missing(trace: &Trace, has_calls: bool, silence: &str) -> Option<String> {
    let any = |test: fn(&ReadSpan) -> bool| trace.spans.iter().any(test);
    let is_unnamed = !has_calls && any(|read| read.stopped_for_a_call) && !any(|read| !read.asked_for.is_empty());
    let turn = trace.turn;
    Some(match trace.why_incomplete() {
        Some(_) if trace.spans.is_empty() && !trace.has_lost() => silence.to_owned(),
        Some(why) => format!("the trace of turn {turn} is not complete: {why}; see `observe.traces.wait_seconds`"),
        None if !any(|read| read.is_known) => {
            format!(
                "the trace of turn {turn} has no span of an agent, a model or a tool; instrument the agent's framework"
            )
        }
        None if is_unnamed => {
            format!("in the trace of turn {turn} the model stopped to call a tool, and no span shows which")
        }
        None => return None,
    })
}

/// Half a trace gives no count of its own, but can show that the response's is too low.
fn add_usage(evidence: &mut Evidence, trace: &Trace) {
    let (traced, counts_all) = trace.usage();
    let is_whole = counts_all && trace.why_incomplete().is_none();
    let with = |reported: Option<Usage>| Usage::larger(reported, traced.filter(|_| is_whole || reported.is_some()));
    if evidence.turns == 1 && trace.turn == 1 {
        evidence.usage = with(evidence.usage);
    } else if let Some(cost) = evidence.turn_costs.get_mut(trace.turn - 1) {
        cost.usage = with(cost.usage);
        let of_turns = evidence.turn_costs.iter().map(|cost| cost.usage);
        evidence.usage = Usage::larger(evidence.usage, of_turns.reduce(|sum, usage| Some(sum? + usage?)).flatten());
    }
}

fn add_spans(evidence: &mut Evidence, mut trace: Trace) {
    let complete = trace.why_incomplete().is_none();
    let turn = trace.turn;
    trace.spans.sort_by_key(|read| read.span.start_us);
    let mut spans = Vec::new();
    for read in trace.spans {
        evidence.documents.extend(read.documents.into_iter().map(|document| Document { turn, ..document }));
        spans.push(read.span);
    }
    evidence.traces.push(TurnTrace { turn, trace_id: trace.id, parent_span_id: trace.parent, complete, spans });
}
