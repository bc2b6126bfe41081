//! Admission: who runs next, in which slot, and when a run stops starting things.

use super::text_locks::TextLocks;
use crate::observe::gateway::TextKeys;
use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::auto_concurrency::{AutoConcurrency, FoundConcurrency};
use crate::run::halt::{Halt, HaltLevel};
use crate::run::record::AttemptId;

/// Results may wait for the disk up to this many bytes before new attempts wait for them.
const BACKLOG_BYTES: usize = 6 << 20;
/// Likewise for the attempts that wait for their spans.
const MOST_AWAITING: usize = 10_000;
const AWAITING_BYTES: usize = 64 << 20;

/// How many attempts run at once, and how much may go wrong before no more start.
#[derive(Debug, Clone, Copy, Default)]
pub struct AdmissionLimits {
    pub slots: usize,
    /// Only as many of the slots are used as the agent serves well.
    pub is_auto: bool,
    pub max_failures: Option<usize>,
    /// In a row.
    pub max_errors: Option<usize>,
}

/// What the Supervisor tells admission.
#[derive(Debug, Clone)]
pub enum Event {
    Queued {
        attempt_id: AttemptId,
        exclusive: bool,
    },
    /// The attempt that is about to be queued must not be open beside one that sends its first message.
    Sends(AttemptId, TextKeys),
    /// No more jobs will be queued.
    Closed,
    /// The attempt has given up its slot, and `bytes` of its results are on their way to disk.
    Released {
        slot: usize,
        errored: Option<bool>,
        bytes: usize,
    },
    /// The attempt has given up its slot, and waits for its spans with `bytes` of evidence.
    Vacated {
        slot: usize,
        bytes: usize,
    },
    /// One that had vacated its slot has ended.
    Traced {
        errored: Option<bool>,
        bytes: usize,
    },
    /// An attempt that ran on another machine has ended.
    Imported {
        errored: bool,
        bytes: usize,
    },
    Written {
        bytes: usize,
    },
    Failed {
        scenario: usize,
    },
    /// A turn was answered, on the run's clock.
    Answered {
        now: Duration,
        latency: Duration,
    },
    /// A request was turned away as one too many.
    Refused {
        now: Duration,
        sent_at: Duration,
    },
    Halt(Halt),
}

/// What admission tells the Supervisor to do.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Start { attempt_id: AttemptId, slot: usize, alone: bool },
    Halt(Halt),
}

/// The machine that hands out slots.
#[derive(Debug, Default)]
pub struct Admission {
    limits: AdmissionLimits,
    shared: VecDeque<AttemptId>,
    /// Kept for last, so that the pool drains once.
    exclusive: VecDeque<AttemptId>,
    texts: TextLocks,
    free: Vec<usize>,
    taken: Vec<bool>,
    leased: bool,
    closed: bool,
    backlog: usize,
    awaiting_spans: usize,
    awaiting_bytes: usize,
    failed: HashSet<usize>,
    errors_in_a_row: usize,
    halt: Option<HaltLevel>,
    auto: Option<AutoConcurrency>,
}

impl Admission {
    pub fn new(limits: AdmissionLimits) -> Self {
        let auto = limits.is_auto.then(|| AutoConcurrency::new(limits.slots));
        Self {
            limits,
            auto,
            free: (0..limits.slots).rev().collect(),
            taken: vec![false; limits.slots],
            ..Self::default()
        }
    }

    /// Takes an event, and starts all that can then start.
    pub fn step(&mut self, event: Event) -> Vec<Effect> {
        let mut effects = Vec::new();
        if let Some(halt) = self.apply(event).filter(|halt| Some(halt.level) > self.halt) {
            self.halt = Some(halt.level);
            effects.push(Effect::Halt(halt));
        }
        effects.extend(std::iter::from_fn(|| self.admit()));
        effects
    }

    /// Once closed: whether nothing is running, being written, or ever going to start.
    pub fn is_finished(&self) -> bool {
        self.closed
            && self.is_idle()
            && self.backlog == 0
            && self.awaiting_spans == 0
            && (self.halt.is_some() || !self.has_waiting())
    }

    /// Whether a slot stands empty only because those who wait send the same text as an open attempt.
    pub fn is_keeping_attempts_apart(&self) -> bool {
        self.texts.has_blocked() && self.shared.is_empty() && !self.free.is_empty() && self.halt.is_none()
    }

    pub fn found_concurrency(&self) -> Option<FoundConcurrency> {
        self.auto.as_ref().map(AutoConcurrency::found)
    }

    fn apply(&mut self, event: Event) -> Option<Halt> {
        match event {
            Event::Queued { attempt_id, exclusive: true } => self.exclusive.push_back(attempt_id),
            Event::Queued { attempt_id, exclusive: false } => self.shared.push_back(attempt_id),
            Event::Sends(attempt_id, keys) => self.texts.add(attempt_id, keys),
            Event::Closed => self.closed = true,
            Event::Written { bytes } => self.backlog = self.backlog.saturating_sub(bytes),
            Event::Halt(halt) => return Some(halt),
            // Once nothing waits, slots stand empty, and latency says nothing of the level.
            Event::Answered { .. } if self.shared.is_empty() => {}
            Event::Answered { now, latency } => self.auto.as_mut()?.answered(now, latency),
            Event::Refused { now, sent_at } => self.auto.as_mut()?.refused(now, sent_at),
            Event::Failed { scenario } => {
                self.failed.insert(scenario);
                let most = self.limits.max_failures.filter(|most| self.failed.len() >= *most)?;
                return self.drain(format!("--max-failures {most} was reached"));
            }
            Event::Released { slot, errored, bytes } => {
                self.release(slot)?;
                return self.count(errored, bytes);
            }
            Event::Vacated { slot, bytes } => {
                self.release(slot)?;
                self.awaiting_spans += 1;
                self.awaiting_bytes += bytes;
            }
            Event::Traced { errored, bytes } => {
                // Each is taken to hold an even share, which comes out right once none is left.
                self.awaiting_bytes -= self.awaiting_bytes.checked_div(self.awaiting_spans)?;
                self.awaiting_spans -= 1;
                return self.count(errored, bytes);
            }
            Event::Imported { errored, bytes } => return self.count(Some(errored), bytes),
        }
        None
    }

    /// `None` if the slot was not taken.
    fn release(&mut self, slot: usize) -> Option<()> {
        std::mem::take(self.taken.get_mut(slot)?).then_some(())?;
        self.free.push(slot);
        self.texts.release(slot);
        self.leased = false;
        Some(())
    }

    fn count(&mut self, errored: Option<bool>, bytes: usize) -> Option<Halt> {
        self.backlog += bytes;
        self.errors_in_a_row = if errored? { self.errors_in_a_row + 1 } else { 0 };
        let most = self.limits.max_errors.filter(|most| self.errors_in_a_row >= *most)?;
        self.drain(format!("{most} invocation errors came in a row (--max-errors)"))
    }

    /// A limit that is reached when nothing is left to start cuts nothing short.
    fn drain(&self, reason: String) -> Option<Halt> {
        (self.has_waiting() || !self.closed).then(|| HaltLevel::Drain.because(reason))
    }

    fn admit(&mut self) -> Option<Effect> {
        let is_full =
            self.limits.slots - self.free.len() >= self.auto.as_ref().map_or(self.limits.slots, AutoConcurrency::level);
        if self.halt.is_some()
            || self.leased
            || is_full
            || self.backlog > BACKLOG_BYTES
            || self.awaiting_spans >= MOST_AWAITING
            || self.awaiting_bytes > AWAITING_BYTES
        {
            return None;
        }
        let attempt_id = match self.texts.next(&mut self.shared) {
            Some(attempt_id) => attempt_id,
            None if self.is_idle() => self.exclusive.pop_front().inspect(|_| self.leased = true)?,
            None => return None,
        };
        let slot = self.free.pop()?;
        self.taken[slot] = true;
        self.texts.take(attempt_id, slot);
        Some(Effect::Start { attempt_id, slot, alone: self.leased || self.limits.slots == 1 })
    }

    fn is_idle(&self) -> bool {
        self.free.len() == self.limits.slots
    }

    fn has_waiting(&self) -> bool {
        !self.shared.is_empty() || !self.exclusive.is_empty() || self.texts.has_blocked()
    }
}
