//! Runs on disk: planning, writing, resuming, regrading and copying them.

pub mod accepting;
mod blobs;
mod cloud;
pub mod planner;
pub mod regrade;
pub mod resume;
pub mod run;
pub mod sync;
