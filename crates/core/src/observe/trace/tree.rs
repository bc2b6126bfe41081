//! The spans of one turn as they arrive: when they are all there, and what they add up to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::conventions::ReadSpan;
use crate::json;
use crate::observe::evidence::{Call, Usage};

/// Past either, further spans are dropped and the trace is never complete.
const MOST_SPANS: usize = 10_000;
const MOST_BYTES: usize = 16 << 20;
/// No real trace is this deep, and one whose parents form a circle has no end.
const DEEPEST: usize = 200;

/// One turn's trace.
#[derive(Debug, Default)]
pub struct Trace {
    pub(super) turn: usize,
    pub(super) id: String,
    /// The span that rook stands for.
    pub(super) parent: String,
    pub(super) spans: Vec<ReadSpan>,
    by_id: HashMap<String, usize>,
    missing_parents: HashSet<String>,
    bytes: usize,
    /// Why some of its spans may have been dropped.
    loss: Option<&'static str>,
    /// The tools whose spans came outside rook's traces while this one was open.
    pub(super) stray_tools: BTreeSet<String>,
}

impl Trace {
    /// The ids are in hex.
    pub fn new(turn: usize, id: String, parent: String) -> Self {
        Self { turn, id, parent, ..Self::default() }
    }

    /// The W3C header that puts the agent's spans into this trace, and asks for them to be sampled.
    pub fn traceparent(&self) -> String {
        format!("00-{}-{}-01", self.id, self.parent)
    }

    /// An exporter may send a batch twice.
    pub fn add(&mut self, read: ReadSpan) {
        if self.by_id.contains_key(&read.span.span_id) {
            return;
        }
        if self.spans.len() == MOST_SPANS || self.bytes + read.weight > MOST_BYTES {
            return self.lose("it has more than the 10,000 spans or 16 MiB that rook keeps");
        }
        let parent = &read.span.parent_span_id;
        if *parent != self.parent && !self.by_id.contains_key(parent) {
            self.missing_parents.insert(parent.clone());
        }
        self.missing_parents.remove(&read.span.span_id);
        self.by_id.insert(read.span.span_id.clone(), self.spans.len());
        self.bytes += read.weight;
        self.spans.push(read);
    }

    pub fn lose(&mut self, why: &'static str) {
        self.loss.get_or_insert(why);
    }

    pub fn add_stray(&mut self, tool: &str) {
        if self.stray_tools.len() < 1000 {
            self.stray_tools.insert(tool.to_owned());
        } else {
            self.lose("the spans of over 1,000 tools came outside it");
        }
    }

    pub fn has_lost(&self) -> bool {
        self.loss.is_some()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Why spans may be missing, unless the one below rook's own has come and none lacks its parent.
    pub fn why_incomplete(&self) -> Option<&'static str> {
        let unlinked = (!self.missing_parents.is_empty()).then_some("a span lacks its parent");
        let rootless = || self.roots().next().is_none().then_some("its outermost span did not come");
        self.loss.or_else(rootless).or(unlinked)
    }

    /// Whether one outermost span lasted as long as the turn. If not, another may follow it.
    pub fn spans_the_turn(&self, latency: Duration) -> bool {
        let lasted =
            |root: &ReadSpan| Duration::from_micros(root.span.duration_us) + Duration::from_millis(50) >= latency;
        self.roots().any(|root| root.call.is_none() && !root.is_a_models && lasted(root))
    }

    /// Whether a request to a service other than a model has no span below it. That service may export later.
    pub fn awaits_a_service(&self) -> bool {
        let parents: HashSet<_> = self.spans.iter().map(|read| &read.span.parent_span_id).collect();
        let is_to_a_model =
            |at| [at].into_iter().chain(self.ancestors(at).take(1)).any(|at| self.spans[at].is_a_models);
        let is_open = |(at, read): (usize, &ReadSpan)| {
            read.calls_a_service && !parents.contains(&read.span.span_id) && !is_to_a_model(at)
        };
        self.spans.iter().enumerate().any(is_open)
    }

    fn roots(&self) -> impl Iterator<Item = &ReadSpan> {
        self.spans.iter().filter(|read| read.span.parent_span_id == self.parent)
    }

    fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        let parent = |at: &usize| self.by_id.get(&self.spans[*at].span.parent_span_id).copied();
        std::iter::successors(parent(&at), parent).take(DEEPEST)
    }

    /// In the order of their starts. Two layers that each trace one call, as an MCP client and its server do, give one.
    pub fn calls(&self) -> Vec<Call> {
        let mut repeated = HashSet::new();
        let mut repeats = |at: usize, call: &Call| {
            let Some(above) = self.ancestors(at).find(|at| self.spans[*at].is_known) else { return false };
            let ids = self.spans[above].call_id.as_ref().zip(self.spans[at].call_id.as_ref());
            let is_alike = |outer: &Call| {
                outer.name == call.name && (call.arguments.is_null() || json::same(&outer.arguments, &call.arguments))
            };
            self.spans[above].call.as_ref().is_some_and(is_alike)
                && ids.is_none_or(|(one, two)| one == two)
                && repeated.insert(above)
        };
        let mut calls: Vec<_> = self.spans.iter().enumerate().collect();
        calls.sort_by_key(|(_, read)| read.span.start_us);
        let calls = calls.into_iter().filter_map(|(at, read)| read.call.as_ref().filter(|call| !repeats(at, call)));
        calls.map(|call| Call { turn: Some(self.turn), ..call.clone() }).collect()
    }

    /// The tools that models asked for, once for each request. A span around a model's may repeat what that says.
    pub(super) fn asked_for(&self) -> Vec<&String> {
        let asking = || (0..self.spans.len()).filter(|at| !self.spans[*at].asked_for.is_empty());
        let outer: HashSet<_> = asking().flat_map(|at| self.up_to_a_tool(at)).collect();
        asking().filter(|at| !outer.contains(at)).flat_map(|at| &self.spans[at].asked_for).collect()
    }

    fn up_to_a_tool(&self, at: usize) -> impl Iterator<Item = usize> {
        self.ancestors(at).take_while(|at| self.spans[*at].call.is_none())
    }

    /// The sum of the innermost counts, since parents repeat them; and whether every model call has one. What a tool
    /// spends is its own, and is not what the span around the tool counts.
    pub(super) fn usage(&self) -> (Option<Usage>, bool) {
        let up_to_a_tool = |at| self.up_to_a_tool(at);
        let counting = || (0..self.spans.len()).filter(|at| self.spans[*at].usage.is_some());
        let outer: HashSet<_> = counting().flat_map(up_to_a_tool).collect();
        let is_counted = |at: &usize| self.spans[*at].usage.is_some() && !outer.contains(at);
        let sum = counting().filter(is_counted).filter_map(|at| self.spans[at].usage).reduce(|sum, usage| sum + usage);
        let is_uncounted = |(at, read): (usize, &ReadSpan)| {
            let is_covered = read.usage.is_some() || outer.contains(&at) || up_to_a_tool(at).any(|at| is_counted(&at));
            read.is_a_models && read.span.error.is_none() && !is_covered
        };
        // A parent that counts more than all that is inside it has had model calls that left no span.
        let sum = self.spans.iter().fold(sum, |sum, read| Usage::larger(read.usage, sum));
        (sum, !self.spans.iter().enumerate().any(is_uncounted))
    }
}
