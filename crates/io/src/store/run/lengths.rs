//! How long a run's scenarios took, for the next run to order its own by. It is only a hint, so no failure is reported.

use rook_core::run::order::Lengths;

use super::store::RunStore;
use crate::sys::files;

const LENGTHS: &str = "lengths.json";
/// Each run carries on the lengths of the one before, so only so many runs of other profiles can stand between.
const MOST_RUNS_SEARCHED: usize = 16;

impl RunStore {
    pub fn save_lengths(&self, lengths: &Lengths) {
        let _ = files::write(&self.dir.join(LENGTHS), serde_json::json!(lengths).to_string());
    }

    /// The newest lengths for `profile` among `runs`, which come newest first.
    pub fn lengths_among(runs: impl Iterator<Item = Self>, profile: &str) -> Lengths {
        let read = |run: Self| serde_json::from_slice::<Lengths>(&std::fs::read(run.dir.join(LENGTHS)).ok()?).ok();
        runs.take(MOST_RUNS_SEARCHED).filter_map(read).find(|lengths| lengths.profile == profile).unwrap_or_default()
    }
}
