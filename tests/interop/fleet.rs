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
