//! A workspace in a temporary folder, the program run in it, and a server for it to call.

mod model;
mod server;
pub(crate) mod shop;
mod space;

use std::time::{Duration, Instant};

pub(crate) use model::{completion, prompt_of, ruling};
pub(crate) use serde_json::{Value, json};
pub(crate) use server::{Reply, Request, Server};
pub(crate) use space::{AGENT, Output, Running, Space, files_below};

pub(crate) const PASS: &str = "Pass";
pub(crate) const FAIL: &str = "Fail";
pub(crate) const UNVERIFIED: &str = "Unable to Verify";
/// A scenario that passes only where it is seen that no refund was made.
pub(crate) const NO_REFUND: &str = "goal: hi\ncalls: [{tool: refund, expect: not_called}]";

/// Waits for something that another process does. The limit only keeps a broken test from hanging.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(90), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// A scenario whose reply must hold `text`.
pub(crate) fn expecting(goal: &str, text: &str) -> String {
    checking(goal, &format!("{{check: contains, params: {{value: {}}}}}", json!(text)))
}

/// A scenario with these criteria, written as the inside of a YAML list.
pub(crate) fn checking(goal: &str, criteria: &str) -> String {
    format!("goal: {}\nacceptance_criteria: [{criteria}]\n", json!(goal))
}

#[track_caller]
pub(crate) fn assert_holds(text: impl std::fmt::Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// Whether a process is alive, and not merely waiting to be reaped.
pub(crate) fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}
