//! What a run in progress tells a viewer. It is no part of the record, and goes when the run ends.

use std::fs;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::store::{JOURNAL, RunStore};

const SLOTS: &str = "slots.json";

/// What a busy slot is doing.
#[derive(Debug, Serialize, Deserialize)]
pub struct BusySlot {
    pub slot: usize,
    pub scenario_id: String,
    pub state: String,
}

/// Differs whenever what is read from a run could.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RunStamp(Option<(u64, SystemTime)>, bool);

impl RunStore {
    /// A failure costs only the view, so it is not reported. The rename keeps a reader from seeing half.
    pub fn publish_slots(&self, slots: &[BusySlot]) {
        let draft = self.dir.join(format!("{SLOTS}.new"));
        if fs::write(&draft, serde_json::to_vec(slots).unwrap_or_default()).is_err()
            || fs::rename(&draft, self.dir.join(SLOTS)).is_err()
        {
            let _ = fs::remove_file(draft);
        }
    }

    pub fn withdraw_slots(&self) {
        let _ = fs::remove_file(self.dir.join(SLOTS));
    }

    /// Meaningful only while the run is live.
    pub fn busy_slots(&self) -> Vec<BusySlot> {
        serde_json::from_slice(&fs::read(self.dir.join(SLOTS)).unwrap_or_default()).unwrap_or_default()
    }

    pub fn stamp(&self) -> RunStamp {
        let journal = fs::metadata(self.dir.join(JOURNAL)).or_else(|_| fs::metadata(&self.dir));
        RunStamp(journal.and_then(|file| Ok((file.len(), file.modified()?))).ok(), self.is_live())
    }
}
