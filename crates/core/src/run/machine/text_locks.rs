//! Keeps attempts whose model requests could not be told apart from being open together.

use std::collections::{HashMap, VecDeque};

use crate::observe::gateway::TextKeys;
use crate::run::record::AttemptId;

/// An attempt's first message is its alone while it is open. Later messages may be shared.
#[derive(Debug, Default)]
pub(super) struct TextLocks {
    /// Of the attempts that wait.
    keys: HashMap<AttemptId, TextKeys>,
    by_slot: HashMap<usize, TextKeys>,
    held: HashMap<u64, Holders>,
    /// By the text that each waits for.
    blocked: HashMap<u64, VecDeque<AttemptId>>,
    /// The texts that have been let go of since those who wait for them were last tried.
    freed: VecDeque<u64>,
}

#[derive(Debug, Default)]
struct Holders {
    count: usize,
    is_first: bool,
}

impl TextLocks {
    pub(super) fn add(&mut self, attempt_id: AttemptId, keys: TextKeys) {
        self.keys.insert(attempt_id, keys);
    }

    /// The next attempt that may open: one that had to wait, or else the first such of `queue`.
    pub(super) fn next(&mut self, queue: &mut VecDeque<AttemptId>) -> Option<AttemptId> {
        while let Some(&text) = self.freed.front() {
            let first = self.blocked.get(&text).and_then(|waiting| waiting.front().copied());
            let Some(attempt_id) = first.filter(|attempt_id| self.obstacle(*attempt_id) != Some(text)) else {
                self.freed.pop_front();
                continue;
            };
            if self.blocked.get_mut(&text).is_some_and(|waiting| waiting.pop_front().is_some() && waiting.is_empty()) {
                self.blocked.remove(&text);
            }
            if self.may_open_or_wait(attempt_id) {
                return Some(attempt_id);
            }
        }
        std::iter::from_fn(|| queue.pop_front()).find(|attempt_id| self.may_open_or_wait(*attempt_id))
    }

    fn may_open_or_wait(&mut self, attempt_id: AttemptId) -> bool {
        let obstacle = self.obstacle(attempt_id);
        obstacle.into_iter().for_each(|text| self.blocked.entry(text).or_default().push_back(attempt_id));
        obstacle.is_none()
    }

    fn obstacle(&self, attempt_id: AttemptId) -> Option<u64> {
        let keys = self.keys.get(&attempt_id)?;
        let is_a_first = |text: &u64| self.held.get(text).is_some_and(|holders| holders.is_first);
        Some(keys.first).filter(|text| self.held.contains_key(text)).or(keys.later.iter().copied().find(is_a_first))
    }

    pub(super) fn take(&mut self, attempt_id: AttemptId, slot: usize) {
        let Some(keys) = self.keys.remove(&attempt_id) else { return };
        keys.later.iter().chain([&keys.first]).for_each(|text| self.held.entry(*text).or_default().count += 1);
        self.held.entry(keys.first).or_default().is_first = true;
        self.by_slot.insert(slot, keys);
    }

    pub(super) fn release(&mut self, slot: usize) {
        let Some(keys) = self.by_slot.remove(&slot) else { return };
        for text in keys.later.iter().chain([&keys.first]) {
            let holders = self.held.entry(*text).or_default();
            holders.count -= 1;
            if holders.count == 0 {
                self.held.remove(text);
                self.freed.extend(self.blocked.contains_key(text).then_some(*text));
            }
        }
    }

    pub(super) fn has_blocked(&self) -> bool {
        !self.blocked.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn all_open_once_and_none_beside_one_that_sends_its_first_message(
            texts in prop::collection::vec((0..5_u64, prop::collection::vec(0..5_u64, 0..3)), 1..20),
            picks in prop::collection::vec(0..20_usize, 20),
        ) {
            let mut locks = TextLocks::default();
            let mut queue: VecDeque<_> = (0..texts.len()).map(|scenario| AttemptId { scenario, attempt: 1 }).collect();
            for (id, (first, later)) in queue.iter().zip(&texts) {
                locks.add(*id, TextKeys { first: *first, later: later.as_slice().into() });
            }
            let sends = |n: usize, text: u64| texts[n].0 == text || texts[n].1.contains(&text);
            let mut open = Vec::new();
            for pick in &picks[..texts.len()] {
                while let Some(id) = locks.next(&mut queue) {
                    let new = id.scenario;
                    prop_assert!(open.iter().all(|other| !sends(*other, texts[new].0) && !sends(new, texts[*other].0)));
                    locks.take(id, new);
                    open.push(new);
                }
                locks.release(open.remove(pick % open.len()));
            }
            prop_assert!(open.is_empty() && queue.is_empty() && !locks.has_blocked() && locks.held.is_empty());
        }
    }
}
