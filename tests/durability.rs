//! Signals, kills, resumes, crashes and a failing disk: nothing is lost, and nothing is sent twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

const POLL: &str = "{mode: async, poll: {invoke: {url: 'URL/jobs/{{handle}}'}, handle_path: $.job, interval_seconds: 0.01, ready_when: {json_path: $.reply}}}";

fn two_turns(n: usize) -> String {
    format!("setup_messages: [first {n}]\n{}", expecting(&format!("second {n}"), "second"))
}

/// An echo that never answers the first request with this message.
fn stalling_once_on(message: &'static str) -> Server {
    let stalled = AtomicBool::new(false);
    Server::start(move |request| {
        if request.message() == message && !stalled.swap(true, SeqCst) {
            Reply::stall()
        } else {
            Reply::says(&request.message())
        }
    })
}

fn verdicts_in_journal(space: &Space) -> usize {
    let runs = files_below(&space.root.join(AGENT).join("runs"));
    runs.iter()
        .filter(|path| path.ends_with("journal.jsonl"))
        .map(|path| std::fs::read_to_string(path).unwrap().matches(r#""event":"verdict""#).count())
        .sum()
}

#[test]
fn a_signal_in_mid_conversation_loses_no_finished_turn() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::KILL, -1)] {
        let agent = stalling_once_on("second 6");
        let space = Space::calling(&agent, "");
        let running = space.scenarios(10, two_turns).spawn("run --json --concurrency 1");
        wait_until("five verdicts were recorded", || agent.count() == 12 && verdicts_in_journal(&space) == 5);
        running.signal(signal);
        running.finish().exits(status);
        let report = space.rook("report --json").ok().gives(&[PASS; 5]).says(&["Incomplete"]);
        assert_eq!((report.total("not_run"), report.dir().join("report.yaml").exists()), (5, status != -1));
        space.rook("show latest S6").ok().says(&["agent  first 6", "no verdict"]);
        assert_eq!(space.rook("status --json").json["agents"][0]["unfinished_runs"], 1);

        // The frozen plan is finished, whatever the workspace holds by then.
        space.scenario("A0", &expecting("new", "new")).scenario("S9", &expecting("edited", "never"));
        let resumed = space.run("--resume latest").says(&["5 kept", "1 cut off"]).errs("S6", &["--resend"]);
        assert_eq!((resumed.total("planned"), resumed.total("passed"), agent.count()), (10, 9, 20));
        space.run("--resume latest --resend").passes(10);
        assert_eq!(agent.count(), 22);
    }
}

#[test]
fn random_kills_give_one_verdict_each_and_send_nothing_twice() {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..12 {
        let agent = Server::start(|request| {
            std::thread::sleep(Duration::from_millis(request.number as u64 % 7));
            match (request.path.strip_prefix("/jobs/"), request.message().as_str()) {
                (Some(_), _) => Reply::json(if request.number % 3 == 0 { json!({"reply": "slow"}) } else { json!({}) }),
                (None, "slow") => Reply::json(json!({"job": request.field("session")})),
                (None, message) => Reply::says(message),
            }
        });
        let space = Space::calling(&agent, POLL);
        let resend = if round % 2 == 0 { "" } else { "--resend" };
        space.scenarios(30, |n| [two_turns(n), expecting("slow", "slow"), expecting("plain", "plain")][n % 3].clone());
        let mut finished_at = HashMap::new();
        let mut polled = Vec::new();
        for command in [
            format!("run --concurrency 5 --folders {}", ["all", "failed", "none"][round % 3]),
            format!("run --resume latest {resend}"),
            format!("run --resume latest {resend}"),
        ] {
            let enough = agent.count() + random.usize(1..25);
            let mut running = space.spawn(&command);
            wait_until("the moment to kill had come", || agent.count() >= enough || running.has_ended());
            std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            drop(running);
            let journal =
                std::fs::read_to_string(space.rook("report --json").ok().dir().join("journal.jsonl")).unwrap();
            for line in journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
                let id = line["scenario_id"].as_str().unwrap_or_default().to_owned();
                match line["event"].as_str().unwrap() {
                    "verdict" if line["outcome"]["status"] == PASS => {
                        _ = finished_at.entry(id).or_insert(agent.count())
                    }
                    "handle" => polled.push(id),
                    _ => {}
                }
            }
        }
        let run = space.run(&format!("--resume latest {resend}"));
        assert_eq!(
            (run.total("executed"), run.total("failed"), run.total("passed") + run.total("errored")),
            (30, 0, 30),
            "round {round}"
        );
        space.rook("export latest").ok();
        for id in &polled {
            assert_eq!(run.verdict(id)["status"], PASS, "round {round}: {id} had a handle");
        }
        let mut sent = HashMap::<_, usize>::new();
        for request in agent.requests().iter().filter(|request| request.path == "/chat") {
            *sent.entry((request.field("id"), request.message())).or_default() += 1;
            assert!(
                finished_at.get(&request.field("id")).is_none_or(|at| request.number < *at),
                "round {round}: a finished scenario was sent"
            );
        }
        if resend.is_empty() {
            assert!(sent.values().all(|times| *times == 1), "round {round}: {sent:?}");
            assert_eq!(verdicts_in_journal(&space), 30);
        } else {
            run.passes(30);
        }
    }
}

#[test]
fn a_server_full_of_faults_gives_no_false_pass_and_totals_that_add_up() {
    let fault = |id: &str| fastrand::Rng::with_seed(id[1..].parse().unwrap()).u8(..40);
    let throttled = std::sync::Mutex::new(std::collections::HashSet::new());
    let agent = Server::start(move |request| match fault(&request.field("id")) {
        0 => Reply::hang_up(),
        1 if request.field("id").ends_with('0') => Reply::stall(),
        1 | 2 => Reply::says("right").status(500),
        3 => Reply::says("right").cut(),
        4 => Reply::text(b"{\"reply\": \"right \xff\xfe\"}"),
        5 => Reply::says("wrong"),
        6 if throttled.lock().unwrap().insert(request.field("id")) => Reply::says("right").status(429),
        _ => Reply::says("right"),
    });
    let space = Space::calling(&agent, "timeout_seconds: 15");
    let run = space.scenarios(5000, |_| expecting("x", "right")).run("--concurrency 200 --max-errors 0");
    let with = |faults: std::ops::RangeInclusive<u8>| {
        (1..=5000).filter(|n| faults.contains(&fault(&format!("S{n}")))).count() as u64
    };
    assert_eq!(
        [run.total("executed"), run.total("errored"), run.total("failed"), run.total("passed")],
        [5000, with(0..=4), with(5..=5), with(6..=40)]
    );
    assert_eq!(agent.count() as u64, 5000 + with(6..=6));
    assert!(!run.err.contains("panicked"));
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_in_one_scenario_costs_that_scenario_only() {
    let agent = Server::echo();
    Space::calling(&agent, "")
        .set("ROOK_TEST_PANIC", "S2")
        .echoes(4)
        .run("--concurrency 1")
        .gives(&[PASS, UNVERIFIED, PASS, PASS])
        .errs("S2", &["rook itself"]);
}

#[test]
fn a_live_run_has_one_writer_and_other_runs_go_on_beside_it() {
    let agent = stalling_once_on("goal 1.");
    let space = Space::calling(&agent, "");
    let _first = space.echoes(1).spawn("run --name first");
    agent.wait_for(1);
    space.rook("run --resume first").refuses(&["another rook"]);
    let others: Vec<_> = (0..3).map(|_| space.spawn("run --json")).collect();
    let ids: std::collections::HashSet<_> =
        others.into_iter().map(|other| other.finish().passes(1).json["run_id"].to_string()).collect();
    assert_eq!((ids.len(), &space.rook("status --json").json["runs"][0]["state"]), (3, &json!("running")));
}

#[test]
fn a_failing_disk_halts_the_run_and_leaves_it_resumable() {
    let agent = Server::agent(|request| format!("{} {}", request.message(), "x".repeat(5000)));
    for folders in ["all", "none"] {
        let space = Space::calling(&agent, "");
        let before = agent.count();
        // The file-size limit, of 100 blocks, stands in for a full disk.
        let halted = space.echoes(40).sh(&format!("ulimit -f 100; rook run --json --folders {folders}"));
        assert!(halted.says(&["cannot be written to disk", "too large"]).json["halted"] == true);
        assert!(agent.count() < before + 40);
        space.run("--resume latest --resend").passes(40);
        space.rook("export latest").ok().says(&["40 folders"]);
    }
}

#[test]
fn a_closed_stdout_does_not_stop_a_run() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let output =
        space.echoes(20).sh("rook run | true; rook scenarios list --json | true; rook report --json").passes(20);
    assert!(!output.err.contains("panicked"));
}

#[test]
fn children_die_on_a_halt_and_with_rook_itself() {
    for signal in [Signal::TERM, Signal::KILL] {
        // Its input comes once the watchdog has been told of it.
        let script = "cat; trap '' TERM; sleep 300 & echo $! > pid; wait";
        let space =
            Space::with_profile(&format!("invoke: {{argv: [sh, -c, {}], stdin: '{{{{goal}}}}'}}", json!(script)));
        let running = space.echoes(1).spawn("run");
        wait_until("the agent had started", || space.read("pid").ends_with('\n'));
        running.signal(signal);
        running.finish();
        wait_until("the grandchild had gone", || !is_alive(&space.read("pid")));
    }
}

#[test]
fn a_low_open_file_limit_is_raised_or_said_to_fit_fewer() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    assert!(
        !space.echoes(150).sh("ulimit -Sn 64; rook run --json --concurrency 150").passes(150).err.contains("open-file")
    );
    space.sh("ulimit -n 100; rook run --json --concurrency 150").passes(150).says(&["fits --concurrency 50"]);
}

#[test]
fn a_quota_halts_the_run_at_once_and_it_can_be_resumed() {
    for (body, wait, reason) in
        [("", "86400", "86400"), (r#"{"error": {"code": "insufficient_quota"}}"#, "1", "insufficient_quota")]
    {
        let spent = Arc::new(AtomicBool::new(true));
        let seen = spent.clone();
        let agent = Server::start(move |request| {
            if seen.load(SeqCst) {
                Reply::text(body).status(429).header("retry-after", wait)
            } else {
                Reply::says(&request.message())
            }
        });
        let space = Space::calling(&agent, "");
        assert_holds(&space.echoes(20).run("").json["reason"], &[reason]);
        assert!(agent.count() <= 3);
        spent.store(false, SeqCst);
        space.run("--resume latest").passes(20);
    }
}

#[test]
fn the_home_transcript_has_blobs_and_is_pruned() {
    let agent = Server::start(|_| {
        Reply::json(json!({"reply": "y".repeat(5000), "calls": [{"name": "t", "arguments": {"$ref": 1}}]}))
    });
    let space = Space::calling(&agent, "observe: {calls: {path: '$.calls[*]'}}");
    space.echoes(1).run("");
    let written = files_below(&space.home.join("sessions"));
    let transcript = std::fs::read_to_string(written.last().unwrap()).unwrap();
    assert!(transcript.lines().all(|line| line.starts_with(r#"{"v":2,"#)));
    assert_holds(&transcript, &[r#""$blob":"sha256:"#, r#""$$ref""#, "goal 1.", "verdict"]);
    assert!(written.iter().any(|path| std::fs::read_to_string(path).unwrap() == "y".repeat(5000)));
    space.settings(json!({"limits": {"transcript_bytes": 15_000}})).run("");
    assert!(!written[0].exists() && !files_below(&space.home.join("sessions")).is_empty());
}

#[test]
fn a_resume_ends_an_open_job_before_it_resets_for_another() {
    let ready = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let seen = ready.clone();
    let agent =
        Server::start(move |request| match (request.path.as_str(), seen.load(std::sync::atomic::Ordering::SeqCst)) {
            ("/chat", false) if request.field("id") == "S1" => Reply::text("down").status(500),
            ("/chat", _) => Reply::json(json!({"job": request.field("id")})),
            (_, done) => Reply::json(json!({"done": done, "reply": "goal 1. goal 2."})),
        });
    let poll = "{invoke: {url: 'URL/jobs/{{handle}}'}, handle_path: $.job, interval_seconds: 0.05, max_attempts: 2000, ready_when: {json_path: $.done}}";
    let space =
        Space::calling(&agent, &format!("{{mode: async, poll: {poll}, reset: {{request: {{url: URL/reset}}}}}}"));
    let running = space.echoes(2).spawn("run");
    agent.wait_for(6);
    drop(running);
    ready.store(true, std::sync::atomic::Ordering::SeqCst);
    let before = agent.count();
    space.run("--resume latest --resend").passes(2);
    let paths: Vec<_> = agent.requests().into_iter().skip(before).map(|request| request.path).collect();
    assert!(paths.ends_with(&["/jobs/S2", "/reset", "/chat", "/jobs/S1"].map(String::from)), "{paths:?}");
}
