//! Formats, templates, plans, state machines, checks and verdict rules.
//!
//! Internal to rook. Nothing here reads a clock, a file, the environment or a random source.

pub mod author;
pub mod check;
pub mod evidence;
pub mod failure;
pub mod fleet;
pub mod halt;
pub mod import;
mod jinja;
pub mod json;
pub mod judge;
pub mod limits;
pub mod machine;
pub mod mcp;
pub mod onboard;
pub mod permission;
pub mod plan;
mod problem;
pub mod profile;
pub mod record;
pub mod report;
pub mod resume;
pub mod scenario;
pub mod schemas;
pub mod script;
pub mod secret;
pub mod staging;
pub mod suite;
pub mod sync;
pub mod template;
pub mod text;
pub mod trace;
pub mod verdict;
pub mod yaml;

pub use problem::{Context, Problem, Result, SourceLocation, known_version};

pub fn micros(span: std::time::Duration) -> u64 {
    u64::try_from(span.as_micros()).unwrap_or(u64::MAX)
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
