//! `rook bench`, against agents whose limits are known.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::*;

/// Each of its workers takes 250 ms over a request, and the rest queue.
fn with_workers(workers: usize) -> Server {
    let free_at = Mutex::new(vec![Instant::now(); workers]);
    Server::agent(move |request| {
        let mut free_at = free_at.lock().unwrap();
        let soonest = free_at.iter_mut().min().unwrap();
        *soonest = Instant::now().max(*soonest) + Duration::from_millis(250);
        let done = *soonest;
        drop(free_at);
        std::thread::sleep(done.saturating_duration_since(Instant::now()));
        request.message()
    })
}

#[test]
fn the_knee_of_sixteen_workers_is_found() {
    let agent = with_workers(16);
    let space = Space::calling(&agent, "");
    let bench = space
        .echoes(3)
        .scenario("S4", &expecting("a", "never"))
        .rook("bench --concurrency 4,20,64 --duration 4 --json --html b.html");
    let bench = bench.ok().says(&["up to 4, 20, 64 at once", "use --concurrency 20"]).json;
    assert_eq!(bench["knee"], 20);
    assert!(
        bench["levels"][2]["throughput_per_s"].as_f64().unwrap() < 70.0
            && (0.6..0.9).contains(&bench["levels"][2]["pass_rate"].as_f64().unwrap())
    );
    assert_holds(space.read("b.html"), &["<polyline", "The knee is at 20"]);
    assert!(!space.root.join(AGENT).join("runs").exists());
}

#[test]
fn the_page_holds_the_same_doubts_as_the_terminal() {
    let agent = with_workers(16);
    let space = Space::calling(&agent, "");
    let doubts = ["still rises at the highest level", "of 40 scenarios were measured at concurrency 1", "rough"];
    space.echoes(40).rook("bench --concurrency 1,8 --duration 1 --html b.html").ok().says(&doubts);
    assert_holds(space.read("b.html"), &doubts);
}

#[test]
fn open_loop_latency_counts_the_wait_for_a_slot() {
    let agent = with_workers(1);
    let space = Space::calling(&agent, "");
    let level = space
        .echoes(1)
        .rook("bench --rate 20 --concurrency 1 --duration 2 --warmup 0.01 --json")
        .ok()
        .says(&["does not keep up"])
        .json["levels"][0]
        .clone();
    assert!(level["latency_ms"]["p99"].as_f64().unwrap() > 1000.0, "{level}");
}

#[test]
fn arrivals_that_never_start_leave_a_gate_undecided() {
    let agent = with_workers(1);
    let space = Space::calling(&agent, "");
    let bench =
        |flags: &str| space.echoes(1).rook(&format!("bench --duration 1 --warmup 0 --max-error-rate 0 {flags}"));
    bench("--rate 20 --concurrency 1").exits(3).says(&["never got a slot"]);
    bench("--rate 2").exits(0).says(&["gate passed"]);
}

#[test]
fn errors_are_counted_by_kind_and_a_dead_agent_ends_the_sweep() {
    let agent = Server::start(|_| Reply::text("").status(500));
    let bench = Space::calling(&agent, "").echoes(1).rook("bench --concurrency 1,2 --duration 1 --json").ok().json;
    assert!(
        bench["levels"][0]["errors"]["server_error"].is_u64()
            && bench["levels"][1].is_null()
            && bench["knee"].is_null()
            && bench["halted"] == true,
        "{bench}"
    );
}

#[test]
fn isolation_finds_a_shared_memory_and_no_leak_in_a_sound_agent() {
    let down = Server::start(|_| Reply::text("").status(500));
    Space::calling(&down, "").rook("bench --isolation --concurrency 4").exits(3);
    type Key = fn(&Request) -> String;
    let memories: [(Key, _, _); 3] = [
        (|_| "all".into(), "leaked", 2),
        (|request| request.field("session"), "isolated", 0),
        (|request| request.number.to_string(), "untested", 3),
    ];
    for (key, status, exit) in memories {
        let memory = Mutex::new(HashMap::<String, String>::new());
        let agent = Server::agent(move |request| {
            let mut memory = memory.lock().unwrap();
            let heard = memory.entry(key(request)).or_default();
            if request.message().contains("remember") {
                (heard.push_str(&request.message()), "Noted.".into()).1
            } else {
                format!("I know: {heard}")
            }
        });
        let bench = Space::calling(&agent, "").rook("bench --isolation --concurrency 4 --json").exits(exit).json;
        assert_eq!(
            (
                &bench["isolation"]["status"],
                bench["leaks"][0]["owner"].is_array() && bench["leaks"][0]["receiver"].is_array()
            ),
            (&json!(status), exit == 2)
        );
    }
}

#[test]
fn a_level_that_errs_is_not_advised_and_fails_a_gate() {
    let open = std::sync::atomic::AtomicUsize::new(0);
    let agent = Server::start(move |request| {
        let others = open.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(30));
        open.fetch_sub(1, std::sync::atomic::Ordering::SeqCst);
        if others < 5 || request.number % 2 == 0 {
            Reply::says(&request.message())
        } else {
            Reply::text("busy").status(500)
        }
    });
    let space = Space::calling(&agent, "");
    let bench = |flags: &str| space.echoes(2).rook(&format!("bench --duration 0.6 --json --html b.html {flags}"));
    let swept = bench("--concurrency 1,4,16").ok().says(&["use --concurrency 4. At 16, ", "ended in an error"]);
    assert_eq!(swept.json["knee"], 4);
    assert_holds(space.read("b.html").replace("&#x2f;", "/"), &[&agent.url, "0.6 s a level"]);
    bench("--concurrency 16 --max-error-rate 0.01").exits(2).says(&["above --max-error-rate"]);
    bench("--concurrency 1 --max-p95-ms 10").exits(2).says(&["above --max-p95-ms"]);
    bench("--concurrency 1 --max-p95-ms 60000 --max-error-rate 0").exits(0).says(&["gate passed"]);
}

#[test]
fn conversations_that_outlast_the_level_count_against_its_gate() {
    let agent = Server::agent(|request| {
        std::thread::sleep(Duration::from_millis(if request.number % 5 == 4 { 2500 } else { 10 }));
        request.message()
    });
    let space = Space::calling(&agent, "");
    space.echoes(1).rook("bench --concurrency 8 --duration 1 --warmup 0.01 --max-p95-ms 2000").exits(2);
}

#[test]
fn a_latency_gate_does_not_pass_on_the_few_that_were_answered() {
    let agent = Server::start(|request| if request.number % 2 == 0 { Reply::stall() } else { Reply::says("goal 1.") });
    let space = Space::calling(&agent, "timeout_seconds: 0.5");
    for flags in ["", "--max-error-rate 1"] {
        let bench = space.echoes(1).rook(&format!("bench --concurrency 4 --duration 1 --max-p95-ms 60000 {flags}"));
        bench.exits(3).says(&["p95 leaves out"]);
    }
}
