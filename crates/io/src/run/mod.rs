//! A run's folder: rook's own, finished or not, and those that TestMu's Rook wrote.

mod attempt;
mod create;
mod export;
mod foreign;
mod index;
mod journal;
mod live;
mod manifest;
mod merge;
mod pack;
mod read;
mod record;
mod results;
mod snapshots;
mod store;
mod syncer;

pub use attempt::StoredAttempt;
pub use create::FrozenFiles;
pub use journal::{Journal, MaskedLine, Transcript};
pub use live::{BusySlot, RunStamp};
pub use merge::Shards;
pub use record::{AttemptFiles, AttemptRecord};
pub use snapshots::{Snapshots, SnapshotsWriter};
pub(crate) use store::JOURNAL;
pub use store::RunStore;
pub use syncer::FileSyncer;
