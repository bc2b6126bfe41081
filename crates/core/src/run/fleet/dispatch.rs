//! The coordinator's machine: which jobs still need a result, which of them workers hold, and when the run is over.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::messages::{FleetEvent, LEASE};
use crate::run::halt::{Halt, HaltLevel};
use crate::run::record::{AttemptId, Outcome};

/// The coordinator's view of a run. Events can be repeated, and come from before this process.
#[derive(Debug)]
pub struct Dispatch {
    pending: HashSet<AttemptId>,
    /// Each with the slot that the timeline draws it in.
    claimed: HashMap<AttemptId, usize>,
    free_slots: Vec<usize>,
    /// Events up to this number are from before this process.
    last_old_event: u64,
    /// After a halt, when to stop waiting for the jobs that workers hold.
    give_up_at: Option<Duration>,
}

/// What the coordinator is to do about an event.
#[derive(Debug, PartialEq)]
pub enum DispatchEffect {
    /// Note that the job may reach the agent from now on.
    Started(AttemptId),
    Released(AttemptId),
    NotSent(AttemptId),
    /// Count the tokens of a worker's model calls.
    Spent(AttemptId, u64),
    /// Take the attempt's files into the run.
    Import(AttemptId, Box<Outcome>),
    Notice(String),
    Halt(Halt),
}

impl Dispatch {
    pub fn new(slots: usize, last_old_event: u64) -> Self {
        let free_slots = (0..slots).rev().collect();
        Self { pending: HashSet::new(), claimed: HashMap::new(), free_slots, last_old_event, give_up_at: None }
    }

    /// Notes a job that is being offered to the workers.
    pub fn offer(&mut self, attempt_id: AttemptId) {
        self.pending.insert(attempt_id);
    }

    /// Takes event `number` at `now`, on the run's clock.
    pub fn step(&mut self, now: Duration, number: u64, event: FleetEvent) -> Vec<DispatchEffect> {
        let is_new = number > self.last_old_event;
        match event {
            FleetEvent::Claimed { ticket, .. } => self.claim(ticket.attempt_id()),
            FleetEvent::Returned { ticket, sent } => self.take_back(ticket.attempt_id(), sent),
            FleetEvent::Completed { ticket, outcome, tokens, .. } => {
                self.complete(now, ticket.attempt_id(), outcome, tokens)
            }
            FleetEvent::Refused { worker, why } if is_new => {
                vec![DispatchEffect::Notice(format!("the worker {worker} refused this run: {why}"))]
            }
            FleetEvent::WorkerHalted { halt } if is_new => vec![DispatchEffect::Halt(halt)],
            FleetEvent::Refused { .. }
            | FleetEvent::WorkerHalted { .. }
            | FleetEvent::HaltOrder { .. }
            | FleetEvent::Polling { .. } => Vec::new(),
        }
    }

    fn claim(&mut self, attempt_id: AttemptId) -> Vec<DispatchEffect> {
        if !self.pending.contains(&attempt_id) || self.claimed.contains_key(&attempt_id) {
            return Vec::new();
        }
        self.claimed.insert(attempt_id, self.free_slots.pop().unwrap_or_default());
        vec![DispatchEffect::Started(attempt_id)]
    }

    fn take_back(&mut self, attempt_id: AttemptId, sent: bool) -> Vec<DispatchEffect> {
        match self.release(attempt_id) {
            None => Vec::new(),
            Some(_) if sent => vec![DispatchEffect::Released(attempt_id)],
            Some(_) => vec![DispatchEffect::Released(attempt_id), DispatchEffect::NotSent(attempt_id)],
        }
    }

    fn complete(
        &mut self,
        now: Duration,
        attempt_id: AttemptId,
        mut outcome: Box<Outcome>,
        tokens: u64,
    ) -> Vec<DispatchEffect> {
        if !self.pending.remove(&attempt_id) {
            return Vec::new();
        }
        let slot = self.release(attempt_id);
        outcome.slot = slot.unwrap_or_default();
        // A worker's clock is its own, so its spans are moved to end now.
        let now = now.as_millis() as u32;
        let end = outcome.spans.last().map_or(0, |span| span.2);
        for span in &mut outcome.spans {
            span.1 = span.1.saturating_add(now).saturating_sub(end);
            span.2 = span.2.saturating_add(now).saturating_sub(end);
        }
        let released = slot.map(|_| DispatchEffect::Released(attempt_id));
        let spent = (tokens > 0).then_some(DispatchEffect::Spent(attempt_id, tokens));
        released.into_iter().chain(spent).chain([DispatchEffect::Import(attempt_id, outcome)]).collect()
    }

    fn release(&mut self, attempt_id: AttemptId) -> Option<usize> {
        let slot = self.claimed.remove(&attempt_id)?;
        self.free_slots.push(slot);
        Some(slot)
    }

    /// Cancelled workers hand their jobs back at once; draining ones finish them first.
    pub fn halt(&mut self, now: Duration, level: HaltLevel) {
        let patience = if level >= HaltLevel::Cancel { LEASE / 2 } else { 60 * LEASE };
        self.give_up_at = Some(now + patience);
    }

    /// Whether there is nothing more to wait for.
    pub fn is_over(&self, now: Duration) -> bool {
        let has_given_up = self.give_up_at.is_some_and(|moment| self.claimed.is_empty() || moment < now);
        self.pending.is_empty() || has_given_up
    }

    /// Whether every job has its result, so that no resume will need the queue.
    pub fn is_complete(&self) -> bool {
        self.pending.is_empty() && self.give_up_at.is_none()
    }

    pub fn lacks_workers(&self) -> bool {
        !self.pending.is_empty() && self.claimed.is_empty() && self.give_up_at.is_none()
    }

    /// The jobs that still need a result.
    pub fn pending(&self) -> &HashSet<AttemptId> {
        &self.pending
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::run::fleet::QueuedAttempt;

    const NOW: Duration = Duration::ZERO;

    fn attempt_id(scenario: usize) -> AttemptId {
        AttemptId { scenario, attempt: 1 }
    }

    fn claimed(scenario: usize) -> FleetEvent {
        FleetEvent::Claimed { ticket: QueuedAttempt::new(attempt_id(scenario), false), holder: "w".into() }
    }

    fn returned(scenario: usize, sent: bool) -> FleetEvent {
        FleetEvent::Returned { ticket: QueuedAttempt::new(attempt_id(scenario), false), sent }
    }

    fn completed(scenario: usize) -> FleetEvent {
        let ticket = QueuedAttempt::new(attempt_id(scenario), false);
        FleetEvent::Completed { ticket, object: "o".into(), outcome: Box::default(), tokens: 0 }
    }

    fn offering(attempt_ids: usize, last_old_event: u64) -> Dispatch {
        let mut dispatch = Dispatch::new(2, last_old_event);
        for scenario in 0..attempt_ids {
            dispatch.offer(attempt_id(scenario));
        }
        dispatch
    }

    #[test]
    fn a_job_is_marked_unsent_only_when_its_holder_says_so() {
        let mut dispatch = offering(2, 0);
        dispatch.step(NOW, 1, claimed(0));
        dispatch.step(NOW, 2, claimed(1));
        assert_eq!(dispatch.step(NOW, 3, returned(0, true)), [DispatchEffect::Released(attempt_id(0))]);
        assert!(dispatch.step(NOW, 4, returned(1, false)).contains(&DispatchEffect::NotSent(attempt_id(1))));
        assert!(dispatch.lacks_workers());
    }

    #[test]
    fn a_halt_from_before_a_resume_does_not_stop_it() {
        let mut dispatch = offering(1, 5);
        let halt = HaltLevel::Hold.because("no quota");
        assert_eq!(dispatch.step(NOW, 5, FleetEvent::WorkerHalted { halt: halt.clone() }), []);
        assert_eq!(
            dispatch.step(NOW, 6, FleetEvent::WorkerHalted { halt: halt.clone() }),
            [DispatchEffect::Halt(halt)]
        );
    }

    #[test]
    fn a_cancelled_run_waits_for_a_silent_worker_only_so_long_and_keeps_its_queue() {
        let mut dispatch = offering(2, 0);
        dispatch.step(NOW, 1, claimed(0));
        dispatch.halt(NOW, HaltLevel::Cancel);
        assert!(!dispatch.is_over(LEASE / 4));
        assert!(dispatch.is_over(LEASE) && !dispatch.is_complete());
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn each_job_is_imported_once_whatever_is_repeated(noise in prop::collection::vec((0..3_u8, 0..6_usize), 0..60)) {
            let mut dispatch = offering(4, 0);
            let noise = noise.into_iter().map(|(kind, scenario)| match kind {
                0 => claimed(scenario),
                1 => returned(scenario, true),
                _ => completed(scenario),
            });
            let mut imported = Vec::new();
            let mut running = HashSet::new();
            for (number, event) in (1..).zip(noise.chain((0..4).map(completed))) {
                for effect in dispatch.step(NOW, number, event) {
                    match effect {
                        DispatchEffect::Started(attempt_id) => prop_assert!(running.insert(attempt_id) && !imported.contains(&attempt_id.scenario)),
                        DispatchEffect::Released(attempt_id) => prop_assert!(running.remove(&attempt_id)),
                        DispatchEffect::Import(attempt_id, _) => imported.push(attempt_id.scenario),
                        _ => {}
                    }
                }
            }
            imported.sort_unstable();
            prop_assert_eq!(imported, [0, 1, 2, 3]);
            prop_assert!(running.is_empty() && dispatch.is_over(NOW) && dispatch.is_complete());
        }
    }
}
