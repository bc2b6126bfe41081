//! Formats, templates, plans, state machines, checks and verdict rules.
//!
//! Internal to rook. Nothing here reads a clock, a file, the environment or a random source.

mod base;
pub mod grade;
pub mod observe;
pub mod run;
pub mod spec;

// Nearly every file uses these, so they go by short names.
pub use base::problem::{Context, Problem, Result, SourceLocation, known_version};
pub use base::{jinja, json, limits, secret, template, text, yaml};

pub fn micros(span: std::time::Duration) -> u64 {
    u64::try_from(span.as_micros()).unwrap_or(u64::MAX)
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
