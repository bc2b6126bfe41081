//! A fleet of workers on a real nats-server.

use std::collections::HashSet;
use std::time::Duration;

use rustix::process::Signal;

use super::Service;
use crate::support::*;

const NATS: &str = "nats-server -js -a 127.0.0.1 -p $PORT -sd store";
const SENDS_TOKEN: &str = "invoke: {headers: {X-Key: '${TOKEN}'}}";

fn slow_echo() -> Server {
    Server::agent(|request| {
        (std::thread::sleep(Duration::from_millis(150)), format!("{} {}", request.message(), request.header("x-key"))).1
    })
}

fn workers(space: &Space, queue: &str, count: usize) -> Vec<Running> {
    (0..count).map(|_| space.spawn(&format!("worker {queue} --concurrency 3"))).collect()
}

#[test]
#[ignore = "needs nats-server"]
fn a_fleet_outlives_a_worker_the_coordinator_and_the_server() {
    let agent = slow_echo();
    let host = Space::empty();
    let space = Space::calling(&agent, SENDS_TOKEN);
    let nats = Service::start(&host, NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    let port = nats.port;
    let first =
        space.set("TOKEN", "token-of-the-workers").echoes(240).spawn(&format!("run --json --concurrency 7 {queue}"));
    first.wait_for("waiting for a worker");
    let mut fleet = workers(&space, &queue, 3);
    agent.wait_for(30);
    drop(fleet.remove(0));
    agent.wait_for(70);
    drop(first);
    let second = space.spawn(&format!("run --json --resume latest {queue}"));
    agent.wait_for(140);
    nats.running.signal(Signal::TERM);
    let stored =
        |path: &std::path::PathBuf| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    drop(nats);
    assert!(files_below(&host.root).iter().all(|path| !stored(path).contains("token-of-the-workers")));
    let _nats = Service::on(port, &host, NATS);

    let run = second.finish().ok();
    assert_eq!((run.total("executed"), run.total("passed") + run.total("errored")), (240, 240), "{}", run.err);
    assert!(run.total("errored") <= 7, "{}", run.err);
    assert_eq!(stored(&run.dir().join("journal.jsonl")).matches(r#""event":"verdict""#).count(), 240);
    assert_eq!(agent.requests().iter().map(|request| request.field("id")).collect::<HashSet<_>>().len(), agent.count());
    assert!((4..=7).contains(&agent.peak()), "{}", agent.peak());
    assert!(files_below(&run.dir()).iter().all(|path| !stored(path).contains("token-of-the-workers")));
}

#[test]
#[ignore = "needs nats-server"]
fn a_dead_worker_s_job_is_an_error_unless_the_profile_is_idempotent() {
    std::thread::scope(|both| {
        for (more, status, sent) in [("", UNVERIFIED, 1), ("retry: {idempotent: true}", PASS, 2)] {
            both.spawn(move || {
                let agent =
                    Server::start(
                        |request| if request.number == 0 { Reply::stall() } else { Reply::says(&request.message()) },
                    );
                let space = Space::calling(&agent, more);
                let nats = Service::start(space.echoes(1), NATS);
                let queue = format!("--queue {}", nats.url("nats"));
                let run = space.spawn(&format!("run --json {queue}"));
                let doomed = workers(&space, &queue, 1);
                agent.wait_for(1);
                drop(doomed);
                space.rook(&format!("worker {queue} --once")).ok();
                run.finish().gives(&[status]);
                assert_eq!(agent.count(), sent);
            });
        }
    });
}

#[test]
#[ignore = "needs nats-server"]
fn halts_gates_and_the_judge_work_as_on_one_machine_over_tls_with_a_password() {
    let agent = slow_echo();
    let judge = Server::start(|_| completion(ruling(&[("C1", "goal", PASS)])));
    let space = Space::calling(&agent, "");
    let (authority, certificate, key) = crate::network::certificates();
    space.write("ca.pem", authority.pem()).write("cert.pem", certificate.pem()).write("key.pem", key.serialize_pem());
    let nats = Service::start(
        &space,
        &format!("{NATS} --user ann --pass queue-password --tls --tlscert cert.pem --tlskey key.pem"),
    );
    let queue = format!("--queue {}", nats.url("tls"));
    space
        .model(&judge)
        .set("NATS_CA", "ca.pem")
        .echoes(40)
        .scenario("S1", &expecting("a", "b"))
        .scenario("S2", &checking("goal", "{statement: It answers.}"));
    space.rook(&format!("run {queue}")).refuses(&["authorization"]);
    let _fleet = workers(space.set("NATS_USER", "ann").set("NATS_PASSWORD", "queue-password"), &queue, 2);
    assert!(space.rook(&format!("run --json {queue} --max-failures 1 --strict")).exits(2).total("not_run") > 10);
    space.rook("run --resume latest").refuses(&["--queue"]);
    assert_eq!(
        (
            space.run(&format!("--resume latest {queue} --concurrency 6")).gives(&[FAIL, PASS]).total("passed"),
            agent.count()
        ),
        (39, 40)
    );
}

#[test]
#[ignore = "needs nats-server"]
fn another_checkout_and_a_shared_reset_are_refused() {
    let agent = Server::echo();
    let ours = Space::calling(&agent, "");
    let theirs = Space::calling(&agent, "");
    let nats = Service::start(&ours, NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    let run = ours.echoes(2).spawn(&format!("run {queue}"));
    theirs
        .echoes(2)
        .scenario("S2", &expecting("other", "other"))
        .rook(&format!("worker {queue} --once"))
        .refuses(&["S2 differs"]);
    run.wait_for("refused this run");
    Space::calling(&agent, "reset: {request: {url: /reset}}")
        .echoes(1)
        .rook(&format!("run {queue}"))
        .refuses(&["--target-per-worker"]);
    assert_eq!(agent.count(), 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_queue_that_was_lost_is_not_sent_again_unless_that_is_asked_for() {
    let agent =
        Server::start(|request| if request.number == 0 { Reply::stall() } else { Reply::says(&request.message()) });
    let space = Space::calling(&agent, "");
    let hosts = [Space::empty(), Space::empty()];
    let nats = Service::start(&hosts[0], NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    let port = nats.port;
    let first = space.echoes(3).spawn(&format!("run --concurrency 1 {queue}"));
    let doomed = workers(&space, &queue, 1);
    agent.wait_for(1);
    drop((first, doomed, nats));
    let _emptied = Service::on(port, &hosts[1], NATS);
    let _fleet = workers(&space, &queue, 1);
    space.rook(&format!("run --resume latest {queue}")).refuses(&["--resend"]);
    assert_eq!(agent.count(), 1);
    space.run(&format!("--resume latest --resend {queue}")).passes(3);
}

#[test]
#[ignore = "needs nats-server"]
fn another_worker_polls_a_dead_worker_s_job() {
    let agent = Server::start(|request| match request.number {
        0 => Reply::json(json!({"job": "j1"})),
        1..5 => Reply::json(json!({})),
        5 => Reply::stall(),
        _ => Reply::says("goal 1."),
    });
    let poll = "{mode: async, poll: {invoke: {url: 'URL/{{handle}}'}, handle_path: $.job, interval_seconds: 0.2, ready_when: {json_path: $.reply}}}";
    let space = Space::calling(&agent, poll);
    let nats = Service::start(space.echoes(1), NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    let run = space.spawn(&format!("run --json {queue}"));
    let doomed = workers(&space, &queue, 1);
    agent.wait_for(6);
    drop(doomed);
    space.rook(&format!("worker {queue} --once")).ok();
    run.finish().passes(1);
    assert!(agent.requests()[1..].iter().all(|request| request.path == "/j1"));
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_plays_the_user_and_its_tokens_are_counted() {
    let agent = Server::echo();
    let user = Server::start(|_| completion(json!({"message": "Order 1001.", "done": true})));
    let space = Space::calling(&agent, "");
    let nats = Service::start(space.scenario("S1", &format!("max_turns: 3\n{}", expecting("go", "1001"))), NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    let run = space.spawn(&format!("run --json --simulate-user {queue}"));
    space.rook(&format!("worker {queue} --once")).refuses(&["--simulate-user"]);
    space.model(&user).rook(&format!("worker {queue} --once")).ok();
    assert_eq!(run.finish().passes(1).json["credits"], 1.0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_fleet_runs_a_suite_with_its_rows_and_captures() {
    let agent = Server::echo();
    let turns = "[{say: 'code {{ n }}', capture: {c: {regex: 'code (.+)'}}}, {say: 'undo {{ c }}', expect: [equals: 'undo {{ n }}']}]";
    let space = crate::suites::suite(
        &agent,
        &format!("scenarios: [{{id: a, each: [{{id: 1, n: 1}}, {{id: 2, n: 2}}], turns: {turns}}}]"),
    );
    let nats = Service::start(&space, NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    let checkout = Space::empty();
    let _fleet = workers(checkout.set("URL", &agent.url).write("s.yaml", space.read("s.yaml")), &queue, 1);
    let run = space.run(&format!("s.yaml {queue}")).passes(2);
    space.rook("export latest").ok();
    assert_eq!(run.response("a-2")["output"], "undo 2");
    assert_eq!(run.file("a-2", "snapshot.yaml")["vars"]["n"], 2);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_s_mask_is_not_turned_back_into_the_coordinator_s_value() {
    let agent = slow_echo();
    let judge = Server::start(|_| completion(ruling(&[("C1", "goal", PASS)])));
    let space = Space::calling(&agent, SENDS_TOKEN);
    let nats = Service::start(&space, NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    space.model(&judge).scenario("S1", "goal: goal\nforbidden: [sk-live]\nexpect: [judge: It answers.]");
    let _fleet = workers(space.set("TOKEN", "sk-live-0123456789"), &queue, 1);
    space.set("TOKEN", "a-placeholder").run(&queue).gives(&[UNVERIFIED]);
    space.rook("judge rerun latest --json").gives(&[UNVERIFIED]);
    space.set("TOKEN", "sk-live-0123456789").run(&queue).gives(&[FAIL]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_copy_of_a_killed_coordinator_s_run_sends_nothing_that_its_workers_may_have() {
    let agent = slow_echo();
    let space = Space::calling(&agent, "");
    let nats = Service::start(space.echoes(3), NATS);
    let queue = format!("--queue {}", nats.url("nats"));
    let coordinator = space.spawn(&format!("run --name fleet --shard 1/1 {queue}"));
    coordinator.wait_for("waiting for a worker");
    drop(coordinator);
    let _fleet = workers(&space, &queue, 1);
    agent.wait_for(3);
    for copy in ["judge rerun fleet", "merge fleet"] {
        space.rook(copy);
        assert_eq!((space.run("--resume latest").total("errored"), agent.count()), (3, 3));
    }
}
