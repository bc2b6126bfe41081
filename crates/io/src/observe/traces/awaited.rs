//! The traces of one attempt's turns.

use std::sync::Arc;
use std::time::Duration;

use rook_core::observe::evidence::Evidence;
use rook_core::observe::trace::{self, Trace};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::inbox::OpenTrace;
use super::receiver::Receiver;
use crate::lock;
use crate::observe::witness::Witness;

/// A complete trace is given this long for a batch that is right behind its last.
const SETTLING: Duration = Duration::from_millis(150);
/// A failed attempt holds its slot while it waits, so it is given only a few batch delays.
const WAIT_AFTER_A_FAILURE: Duration = Duration::from_millis(500);

/// They are closed when this is dropped.
pub(crate) struct AttemptTraces {
    receiver: Arc<Receiver>,
    witness: Witness,
    turns: Vec<TracedTurn>,
    /// The ids of the tries that were made again. What the agent called in them was still called.
    replaced: Vec<u128>,
}

struct TracedTurn {
    number: usize,
    id: u128,
    open: Arc<OpenTrace>,
    sent_at: Instant,
    answered_at: Option<Instant>,
}

impl AttemptTraces {
    pub(crate) fn new(receiver: Arc<Receiver>, witness: Witness) -> Self {
        Self { receiver, witness, turns: Vec::new(), replaced: Vec::new() }
    }

    /// Gives the `traceparent` of a new trace. A turn that is tried again gets another, since the spans of a refusal
    /// would make its trace look complete.
    pub(crate) fn begin_turn(&mut self, number: usize) -> String {
        if let Some(earlier) = self.turns.pop_if(|turn| turn.number == number) {
            self.replaced.push(earlier.id);
        }
        let id = self.receiver.inbox.new_id();
        let trace = Trace::new(number, format!("{id:032x}"), format!("{:016x}", Uuid::new_v4().as_u64_pair().1));
        let traceparent = trace.traceparent();
        let open = self.receiver.inbox.open(id, trace, self.witness.clone());
        self.turns.push(TracedTurn { number, id, open, sent_at: Instant::now(), answered_at: None });
        traceparent
    }

    pub(crate) fn end_turn(&mut self) {
        if let Some(turn) = self.turns.last_mut() {
            turn.answered_at = Some(Instant::now());
        }
    }

    /// Waits until no more spans are expected, or the profile's time is over. `has_exited` says that the process of each
    /// turn is gone.
    pub(crate) async fn wait(&self, has_exited: bool, has_failed: bool) {
        let longest = if has_failed { self.receiver.wait.min(WAIT_AFTER_A_FAILURE) } else { self.receiver.wait };
        let deadline = Instant::now() + longest;
        // An earlier turn's trace can grow while a later one is waited for.
        while let Some((turn, ends_at)) = self.first_unsettled(has_exited, deadline) {
            tokio::select! {
                () = turn.open.changed.notified() => {}
                () = sleep_until(ends_at) => {}
            }
        }
    }

    fn first_unsettled(&self, has_exited: bool, deadline: Instant) -> Option<(&TracedTurn, Instant)> {
        let mut ends =
            self.turns.iter().map(|turn| (turn, turn.settles_at(has_exited).map_or(deadline, |at| at.min(deadline))));
        ends.find(|(_, ends_at)| *ends_at > Instant::now())
    }

    /// Gives what to set, if a turn had no span at all or a call came outside every trace.
    pub(crate) fn add_to(self, evidence: &mut Evidence) -> Option<String> {
        let traces = self.turns.iter().filter_map(|turn| self.receiver.inbox.close(turn.id)).collect();
        let replaced = self.replaced.iter().filter_map(|id| self.receiver.inbox.close(*id));
        evidence.earlier_calls.extend(replaced.flat_map(|trace| trace.calls()));
        let advice = self.receiver.advice();
        trace::add_to_evidence(evidence, traces, &advice);
        if evidence.trace_gap.as_ref() == Some(&advice) {
            return evidence.error.is_none().then_some(advice);
        }
        self.receiver.late_call_warning()
    }
}

impl TracedTurn {
    /// An agent may put several spans directly below rook's, so a trace can look complete in the middle of a turn. A batch
    /// that came after the answer has all that ended before it.
    fn settles_at(&self, has_exited: bool) -> Option<Instant> {
        let arrived = lock(&self.open.arrived);
        let answered_at = self
            .answered_at
            .filter(|_| arrived.trace.why_incomplete().is_none() && !arrived.trace.awaits_a_service())?;
        let is_final =
            has_exited || arrived.last_at > answered_at || arrived.trace.spans_the_turn(answered_at - self.sent_at);
        is_final.then_some(arrived.last_at.max(answered_at) + SETTLING)
    }
}

impl Drop for AttemptTraces {
    fn drop(&mut self) {
        for id in self.turns.iter().map(|turn| &turn.id).chain(&self.replaced) {
            self.receiver.inbox.close(*id);
        }
    }
}
