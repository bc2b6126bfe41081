//! A workspace in a temporary folder, the program run in it, and a server for it to call.

mod model;
mod server;
pub(crate) mod shop;
mod space;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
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

/// A port for another process to listen on. It is below those that the system hands out, so that no other test's server
/// or connection takes it first. Each test process starts at a place of its own.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + ((std::process::id() * 211 + TAKEN.fetch_add(1, SeqCst)) % 12_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub(crate) fn free_address() -> String {
    format!("127.0.0.1:{}", free_port())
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
