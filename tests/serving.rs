//! `serve`, and `--concurrency auto`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

const STAYS: &str = "echo \"listening with $KEY\"; sleep 60 & echo $! > child; touch up; wait";

/// A workspace whose server is `script`, and a stand-in for its socket, which answers while the file `up` exists.
fn serving(script: &str, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> (Space, Server) {
    let up = Arc::new(OnceLock::<std::path::PathBuf>::new());
    let watched = up.clone();
    let server = Server::start(move |request| match request.path.as_str() {
        "/health" => Reply::text("").status(if watched.get().unwrap().exists() { 404 } else { 503 }),
        _ => answer(request),
    });
    let serve = "serve: {argv: [./server], env: {KEY: '${API_KEY}'}, ready: URL/health, timeout_seconds: 5}";
    let space = Space::calling(&server, serve);
    space.script("server", script).set("API_KEY", "the-servers-key");
    up.set(space.root.join("up")).unwrap();
    (space, server)
}

fn echo(request: &Request) -> Reply {
    Reply::says(&request.message())
}

#[test]
fn the_server_is_started_its_log_kept_and_its_group_stopped() {
    let (space, _server) = serving(STAYS, echo);
    space.echoes(3);
    for command in ["run --out run", "bench --concurrency 2 --duration 0.2", "profile test"] {
        space.sh(&format!("rm -f up; rook {command}")).ok().says(&["started the agent's server"]);
        wait_until("the group was gone", || !is_alive(space.read("child").trim()));
    }
    assert_eq!(space.read("run/serve.log"), "listening with [secret:API_KEY]\n");
    space.sh("rm child; ! rook run; test ! -e child").ok().says(&["a server already answers"]);
    space.sh("rm up; rook run --dry-run; rook run --resume ./run; test ! -e child").ok();
}

#[test]
fn the_server_does_not_outlive_a_killed_rook() {
    let (space, server) = serving(STAYS, |_| Reply::stall());
    let running = space.echoes(1).spawn("run");
    wait_until("a turn came", || server.requests().iter().any(|request| request.method == "POST"));
    running.signal(Signal::KILL);
    wait_until("the group was gone", || !is_alive(space.read("child").trim()));
}

#[test]
fn a_server_that_does_not_come_up_refuses_the_run_with_its_log() {
    let (space, _server) = serving("echo No module named shop, $KEY >&2; exit 3", echo);
    space.echoes(1).rook("run").refuses(&["exited with status 3", "| No module named shop, [secret:API_KEY]"]);
    let profile =
        space.read(&format!("{AGENT}/profiles/p.yaml")).replace("timeout_seconds\":5", "timeout_seconds\":0.3");
    space.write(&format!("{AGENT}/profiles/p.yaml"), profile).script("server", "echo loading; sleep 60");
    space.rook("run").refuses(&["did not answer at", "| loading", "`serve.ready`"]);
}

#[test]
fn a_server_that_dies_halts_the_run_and_a_resume_starts_it_again() {
    let script = "touch up; while [ ! -e die ]; do sleep 0.05; done; rm up die; echo out of memory; exit 9";
    let (space, server) = serving(script, |request| {
        std::thread::sleep(Duration::from_millis(100));
        echo(request)
    });
    let running = space.echoes(40).spawn("run --concurrency 1 --strict --json");
    wait_until("a turn came", || server.requests().iter().any(|request| request.method == "POST"));
    space.write("die", "");
    assert_holds(&running.finish().exits(3).json["reason"], &["exited with status 9", "| out of memory"]);
    space.run("--resume latest --concurrency 20 --strict").passes(40);
    assert_eq!(server.requests().iter().filter(|request| request.method == "POST").count(), 40);
}

#[test]
fn auto_concurrency_settles_where_the_agent_begins_to_refuse_and_keeps_to_the_profile() {
    let serving = AtomicUsize::new(0);
    let server = Server::start(move |request| {
        let has_room = serving.try_update(SeqCst, SeqCst, |open| (open < 6).then_some(open + 1)).is_ok();
        if !has_room {
            return Reply::text("busy").status(429);
        }
        std::thread::sleep(Duration::from_millis(100));
        serving.fetch_sub(1, SeqCst);
        echo(request)
    });
    let run = Space::calling(&server, "").echoes(120).run("--concurrency auto").passes(120);
    let found = &run.json["auto_concurrency"];
    assert!(found["settled"] == true && (4..=6).contains(&found["level"].as_u64().unwrap()), "{found}");
    assert!(server.count() < 126, "{} requests", server.count());

    let server = Server::echo();
    let space = Space::calling(&server, "concurrency: 2");
    space.echoes(30).rook("run --concurrency auto").ok().says(&["up to 2 at a time", "Concurrency settled at 2."]);
    assert!(server.peak() <= 2);
    space.rook("run --resume latest").ok().says(&["up to 2 at a time"]);
    space.rook("run --concurrency auto --queue nats://127.0.0.1:1").refuses(&["cannot steer a fleet"]);
}

#[test]
fn a_probe_does_not_read_a_server_that_a_resume_started_anew() {
    let probes = AtomicUsize::new(0);
    let (space, server) = serving(STAYS, move |request| match request.path.as_str() {
        "/ledger" if probes.fetch_add(1, SeqCst) == 0 => Reply::stall(),
        "/ledger" => Reply::json(json!({"refunds": 0})),
        _ => echo(request),
    });
    space.scenario(
        "S1",
        "goal: hi\nexpect: [{http_probe: {request: {url: '/ledger#{{session}}'}, path: $.refunds, equals: 0}}]",
    );
    let running = space.spawn("run");
    wait_until("the probe came", || server.requests().iter().any(|request| request.path == "/ledger"));
    running.signal(Signal::INT);
    running.finish();
    assert_holds(
        space.sh("rm up; rook run --resume latest --json").gives(&[UNVERIFIED]).verdict("S1"),
        &["may have changed"],
    );
}
