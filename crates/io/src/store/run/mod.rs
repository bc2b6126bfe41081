//! A run's folder: rook's own, finished or not, and those that TestMu's Rook wrote.

mod artifacts;
mod checksum;
mod comparing;
mod create;
mod documents;
mod export;
mod foreign;
mod index;
mod journal;
mod lengths;
mod line;
mod live;
mod manifest;
mod merge;
mod pack;
mod read;
mod record;
mod results;
mod snapshots;
mod store;
mod stored_attempt;
mod syncer;
mod transcript;

pub use create::FrozenFiles;
pub use journal::Journal;
pub use line::MaskedLine;
pub use live::{BusySlot, RunStamp};
pub use merge::Shards;
pub use record::{AttemptFiles, AttemptRecord};
pub use snapshots::{Snapshots, SnapshotsWriter};
pub(crate) use store::JOURNAL;
pub use store::RunStore;
pub use stored_attempt::StoredAttempt;
pub use syncer::FileSyncer;
pub use transcript::Transcript;
