//! What each slot is doing now. Conversations write it in place, so that nobody pays for a message to keep it.

use std::sync::Mutex;

use rook_core::run::machine::conversation::State;
use rook_core::run::record::AttemptId;
use rook_io::lock;

/// More than a person can take in.
const SLOTS_KEPT: usize = 1024;

/// The first slots, each with its attempt and that attempt's state.
pub(crate) struct SlotBoard(Vec<Mutex<Option<(AttemptId, State)>>>);

impl SlotBoard {
    pub(crate) fn new() -> Self {
        Self((0..SLOTS_KEPT).map(|_| Mutex::default()).collect())
    }

    pub(crate) fn set(&self, slot: usize, holder: Option<(AttemptId, State)>) {
        if let Some(place) = self.0.get(slot) {
            *lock(place) = holder;
        }
    }

    pub(crate) fn busy(&self) -> impl Iterator<Item = (usize, AttemptId, State)> {
        self.0
            .iter()
            .enumerate()
            .filter_map(|(slot, place)| lock(place).map(|(attempt_id, state)| (slot, attempt_id, state)))
    }
}
