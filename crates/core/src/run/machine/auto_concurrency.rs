//! `--concurrency auto`: finds how many conversations at once the agent serves best.

use std::time::Duration;

use serde::Serialize;

/// Where the profile sets no `concurrency`.
pub const HIGHEST: usize = 1024;
const FIRST: usize = 4;
/// Up to here a level is doubled, and from here raised by half.
const DOUBLED_BELOW: usize = 16;
/// The share of a rise in concurrency that must come back as throughput.
const WORTH_IT: f64 = 0.3;
/// A slowdown counts once it is so many standard errors clear of chance, since agents' latencies vary widely.
const SURE: f64 = 2.5;
/// Below this level, one that may or may not have been worth it is passed; from here it is kept.
const HOPEFUL_BELOW: usize = 64;
/// A settled level is judged on at least so many turns.
const FEWEST_TURNS: usize = 16;
/// How long a level is kept before a higher one is tried. A refusal costs a request, and often a wait for all slots.
const REST: Duration = Duration::from_secs(5);
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// Measures each level for one round of turns, and moves to the next.
#[derive(Debug)]
pub struct AutoConcurrency {
    level: usize,
    highest: usize,
    phase: Phase,
    changed_at: Duration,
    /// Those of the turns that began at this level.
    latencies: Vec<Duration>,
    /// When the last wave of refusals began, and the lowest level that it may lead to.
    refusals: Option<(Duration, usize)>,
    has_settled: bool,
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    /// With the level before this one, and its latency.
    Rising(Option<(usize, Round)>),
    /// `usual` is the latency that the level had at first.
    Settled { usual: Option<Round>, until: Duration },
}

/// The latencies of one round of turns, as their logarithms.
#[derive(Debug, Clone, Copy)]
struct Round {
    turns: f64,
    mean: f64,
    variance: f64,
}

impl Round {
    fn of(latencies: &[Duration]) -> Self {
        let logarithms = || latencies.iter().map(|latency| latency.as_secs_f64().max(1e-6).ln());
        let turns = latencies.len() as f64;
        let mean = logarithms().sum::<f64>() / turns;
        let variance = logarithms().map(|own| (own - mean).powi(2)).sum::<f64>() / (turns - 1.0).max(1.0);
        Self { turns, mean, variance }
    }

    fn seems_slower_than(self, usual: Self, factor: f64) -> bool {
        self.mean - usual.mean > factor.ln()
    }

    fn is_surely_slower_than(self, usual: Self, factor: f64) -> bool {
        let error = (self.variance.max(usual.variance) * (1.0 / self.turns + 1.0 / usual.turns)).sqrt();
        self.mean - usual.mean - SURE * error > factor.ln()
    }
}

/// Where the search ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct FoundConcurrency {
    pub level: usize,
    /// Without it, the work ran out while the level was still rising.
    pub settled: bool,
}

impl AutoConcurrency {
    pub fn new(highest: usize) -> Self {
        Self {
            level: FIRST.min(highest),
            highest,
            phase: Phase::Rising(None),
            changed_at: Duration::ZERO,
            latencies: Vec::new(),
            refusals: None,
            has_settled: false,
        }
    }

    pub fn level(&self) -> usize {
        self.level
    }

    pub fn found(&self) -> FoundConcurrency {
        match self.phase {
            Phase::Rising(Some((before, _))) if self.has_settled => FoundConcurrency { level: before, settled: true },
            _ => FoundConcurrency { level: self.level, settled: self.has_settled || self.level == self.highest },
        }
    }

    /// A turn was answered at `now`.
    pub fn answered(&mut self, now: Duration, latency: Duration) {
        if now.saturating_sub(latency) < self.changed_at {
            return;
        }
        self.latencies.push(latency);
        let fewest = if matches!(self.phase, Phase::Rising(_)) { FIRST } else { FEWEST_TURNS };
        if self.latencies.len() < self.level.max(fewest) {
            return;
        }
        let latency = Round::of(&std::mem::take(&mut self.latencies));
        match self.phase {
            Phase::Rising(Some((before, usual)))
                if latency.is_surely_slower_than(usual, self.allowed_slowdown(before)) =>
            {
                self.settle(now, before, Some(usual), REST);
            }
            Phase::Rising(Some((before, usual)))
                if self.level >= HOPEFUL_BELOW && latency.seems_slower_than(usual, self.allowed_slowdown(before)) =>
            {
                self.settle(now, self.level, Some(latency), REST);
            }
            Phase::Rising(_) => self.rise(now, latency),
            Phase::Settled { usual: Some(usual), .. } if latency.is_surely_slower_than(usual, 2.0) => {
                self.settle(now, (self.level * 3 / 4).max(1), None, REST);
            }
            Phase::Settled { until, .. } if now >= until => self.rise(now, latency),
            Phase::Settled { usual, until } => self.phase = Phase::Settled { usual: usual.or(Some(latency)), until },
        }
    }

    /// A request that left at `sent_at` was answered with 429 or 503. Each refusal of a wave takes one slot away, which
    /// leaves those that were served. A limit by the minute refuses all, so one wave takes half at most.
    pub fn refused(&mut self, now: Duration, sent_at: Duration) {
        let wave = self.refusals.filter(|(began, _)| sent_at < *began + Duration::from_millis(100));
        let (_, lowest) = *self.refusals.insert(wave.unwrap_or((now, self.level.div_ceil(2))));
        self.settle(now, (self.level - 1).max(lowest.min(self.level)), None, REST_AFTER_REFUSAL);
    }

    /// With every slot busy, throughput is the level over the latency.
    fn allowed_slowdown(&self, before: usize) -> f64 {
        let rise = self.level as f64 / before as f64;
        rise / (1.0 + WORTH_IT * (rise - 1.0))
    }

    fn rise(&mut self, now: Duration, latency: Round) {
        let step = match self.refusals {
            Some(_) => self.level.div_ceil(8),
            None if self.level < DOUBLED_BELOW => self.level,
            None => self.level / 2,
        };
        if self.level == self.highest {
            return self.settle(now, self.level, Some(latency), REST);
        }
        self.phase = Phase::Rising(Some((self.level, latency)));
        self.change(now, (self.level + step).min(self.highest));
    }

    fn settle(&mut self, now: Duration, level: usize, usual: Option<Round>, rest: Duration) {
        self.phase = Phase::Settled { usual, until: now + rest };
        self.has_settled = true;
        self.change(now, level);
    }

    fn change(&mut self, now: Duration, level: usize) {
        self.level = level;
        self.changed_at = now;
        self.latencies.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURN: Duration = Duration::from_millis(200);

    /// Runs `rounds` against an agent that takes `latency` at a level and refuses what is above `room`. Returns the
    /// turns served and refused.
    fn drive(
        auto: &mut AutoConcurrency,
        now: &mut Duration,
        rounds: usize,
        room: usize,
        latency: impl Fn(usize) -> Duration,
    ) -> (usize, usize) {
        let mut served = 0;
        let mut refused = 0;
        for _ in 0..rounds {
            let level = auto.level();
            let sent_at = *now;
            for _ in room..level {
                auto.refused(sent_at + Duration::from_millis(1), sent_at);
                refused += 1;
            }
            *now += latency(level);
            for _ in 0..level.min(room) {
                auto.answered(*now, latency(level));
                served += 1;
            }
        }
        (served, refused)
    }

    #[test]
    fn it_finds_the_room_of_an_agent_that_refuses_the_rest() {
        for room in [1, 2, 3, 5, 10, 17, 32, 50, 200] {
            let mut auto = AutoConcurrency::new(HIGHEST);
            let (served, refused) = drive(&mut auto, &mut Duration::default(), 100, room, |_| TURN);
            assert_eq!(auto.found(), FoundConcurrency { level: room, settled: true });
            assert!(served * 100 >= 85 * room * 100 && refused * 20 < served, "{room}: {served}, {refused}");
        }
    }

    #[test]
    fn it_stops_where_an_agent_queues_falls_when_it_slows_and_rises_when_it_recovers() {
        let queueing = |room: usize| move |level: usize| TURN.mul_f64((level as f64 / room as f64).max(1.0));
        let mut auto = AutoConcurrency::new(HIGHEST);
        let mut now = Duration::ZERO;
        drive(&mut auto, &mut now, 50, usize::MAX, queueing(32));
        assert_eq!(auto.found(), FoundConcurrency { level: 36, settled: true });
        drive(&mut auto, &mut now, 5, usize::MAX, queueing(8));
        assert!(auto.found().level < 36);
        drive(&mut auto, &mut now, 100, usize::MAX, queueing(100));
        assert!((80..=140).contains(&auto.found().level), "{auto:?}");
    }

    #[test]
    fn latency_that_varies_by_chance_does_not_hold_it_back() {
        for seed in 0..20_u64 {
            let mut state = seed;
            let mut uniform = || {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (state >> 11) as f64 / (1_u64 << 53) as f64
            };
            let mut auto = AutoConcurrency::new(32);
            let mut open = std::collections::BinaryHeap::new();
            let mut now = Duration::ZERO;
            let mut work = Duration::ZERO;
            for _ in 0..2000 {
                while open.len() < auto.level() {
                    let normal = (0..12).map(|_| uniform()).sum::<f64>() - 6.0;
                    let latency = TURN.mul_f64(normal.exp());
                    open.push(std::cmp::Reverse((now + latency, latency)));
                }
                let std::cmp::Reverse((at, latency)) = open.pop().unwrap();
                now = at;
                work += latency;
                auto.answered(now, latency);
            }
            assert!(work.div_duration_f64(now) > 0.85 * 32.0, "seed {seed}: {}", work.div_duration_f64(now));
        }
    }

    #[test]
    fn it_never_passes_the_highest_level() {
        for highest in [1, 4, 20] {
            let mut auto = AutoConcurrency::new(highest);
            assert!(drive(&mut auto, &mut Duration::default(), 100, highest, |_| TURN).1 == 0);
            assert_eq!(auto.found(), FoundConcurrency { level: highest, settled: true });
        }
    }
}
