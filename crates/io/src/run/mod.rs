//! A run's folder: rook's own, finished or not, and those that TestMu's Rook wrote.

mod attempt;
mod create;
mod foreign;
mod journal;
mod merge;
mod read;
mod results;
mod snapshots;
mod store;

pub use attempt::{AttemptFiles, PackedFiles, StoredAttempt};
pub use create::FrozenFiles;
pub use journal::{FileSyncer, Journal, MaskedLine, Transcript};
pub use merge::Shards;
pub use snapshots::{Snapshots, SnapshotsWriter};
pub use store::RunStore;
