//! Writes profiles and tests from what users already have: a cURL command, another tool's tests, or a codebase.
//!
//! Internal to rook. Nothing here reads a clock, a file, the environment or a random source, and no run needs it.

pub mod attack;
pub mod audit;
pub mod author;
pub mod import;
pub mod onboard;
pub mod suite_item;
