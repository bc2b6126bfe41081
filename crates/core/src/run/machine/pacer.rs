//! When the next request may leave: the rate, and a `Retry-After` that holds every slot back.

use std::time::Duration;

/// Books moments to send at, on the run's clock.
#[derive(Debug, Default)]
pub struct Pacer {
    gap: Duration,
    next: Duration,
    paused_until: Duration,
}

impl Pacer {
    pub fn new(per_second: Option<f64>) -> Self {
        let gap = per_second.and_then(|rate| Duration::try_from_secs_f64(1.0 / rate).ok());
        Self { gap: gap.unwrap_or_default(), ..Self::default() }
    }

    /// Books the next moment to send at.
    pub fn reserve(&mut self, now: Duration) -> Duration {
        let at = now.max(self.next).max(self.paused_until);
        self.next = at + self.gap;
        at
    }

    pub fn pause_until(&mut self, moment: Duration) {
        self.paused_until = self.paused_until.max(moment);
    }

    /// A hold can begin while a booked request waits; that request then books again.
    pub fn is_paused(&self, now: Duration) -> bool {
        now < self.paused_until
    }
}
