//! The workloads.

use std::fs;
use std::io::{BufRead, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rook_io::observe::tree::Tree;
use serde_json::{Value, json};

use crate::agent::{self, Service};
use crate::measure::{Cost, median_figures, medians, on_two_threads, synced_floor, timed};
use crate::peers::{self, is_installed};
use crate::suite::{Suite, http_profile};

pub(crate) struct Bench {
    /// The address of the agent in `agent::serve`.
    pub agent: String,
    /// An address with a fixed reply: nginx's, if it is installed.
    pub instant: String,
    /// Likewise, with a stream of 300 events.
    stream: String,
    _services: (Service, Option<Service>),
    /// Removed last, since deleting a large tree slows the making of files for a while.
    scratch: tempfile::TempDir,
}

/// So many tests of one address, so many at once.
struct Load<'a> {
    url: &'a str,
    count: usize,
    slots: usize,
    /// As the rows of a suite with `--folders none`, and not as files with a folder each.
    packed: bool,
}

impl Bench {
    pub(crate) fn new() -> Self {
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (nginx, instant) = agent::nginx(scratch.path()).unzip();
        let (own, agent) = agent::own();
        println!("instant replies come from {}", if nginx.is_some() { "nginx" } else { "the benchmark's own server" });
        let stream =
            instant.as_ref().map_or_else(|| format!("{agent}/as/openai-chat-stream"), |url| format!("{url}stream"));
        Self {
            stream,
            instant: instant.unwrap_or_else(|| format!("{agent}/wait/0")),
            agent,
            _services: (own, nginx),
            scratch,
        }
    }

    pub(crate) fn fresh(&self) -> PathBuf {
        tempfile::tempdir_in(self.scratch.path()).unwrap().keep()
    }

    /// rook, and then each peer, on the same requests.
    fn against_peers(&self, load: Load, rounds: usize, limit: (&str, &dyn Fn() -> Cost)) {
        let Load { url, count, slots, packed } = load;
        let suite = (if packed { Suite::rows } else { Suite::http })(self.fresh(), url, count, 1);
        let flags = format!("--concurrency {slots} --folders {}", if packed { "none" } else { "all" });
        let has_hurl = is_installed("hurl");
        let by_hurl = || if has_hurl { peers::hurl(&self.fresh(), url, count, slots) } else { Cost::default() };
        let [least, rook, hurl] = medians(rounds, [limit.1, &|| suite.run(&flags), &by_hurl]);
        rook.show("rook", Some((limit.0, least.wall)));
        println!("  {:24}its run takes {:.1} MB on disk", "", suite.megabytes());
        // It takes minutes over 10,000 tests, which `imported` measures once.
        let promptfoo = (count < 10_000 && is_installed("promptfoo"))
            .then(|| ("promptfoo", peers::promptfoo(&self.fresh(), peers::promptfoo_http(url), count, slots)));
        for (name, peer) in has_hurl.then_some(("hurl", hurl)).into_iter().chain(promptfoo) {
            match peer.wall > 0.0 {
                true => println!("  {:24}rook takes {:.3}x its time", "", rook.wall / peer.show(name, None).wall),
                false => println!("  {name} failed on this workload"),
            }
        }
    }
}

pub(crate) fn start(bench: &Bench) {
    let load = Load { url: &bench.instant, count: 1, slots: 1, packed: false };
    bench.against_peers(load, 41, ("the synced floor", &|| synced_floor(&bench.fresh(), 1)));
}

pub(crate) fn rows(bench: &Bench) {
    let load = Load { url: &bench.instant, count: 10_000, slots: 64, packed: true };
    let by_wrk = || Cost { wall: 10_000.0 / peers::wrk(&bench.instant, 64, 1, "Requests/sec:"), ..Cost::default() };
    let has_wrk = is_installed("wrk");
    bench.against_peers(load, 5, ("wrk", &|| if has_wrk { by_wrk() } else { Cost::default() }));
}

pub(crate) fn overhead(bench: &Bench) {
    let load = Load { url: &bench.instant, count: 10_000, slots: 64, packed: false };
    bench.against_peers(load, 5, ("the synced floor", &|| synced_floor(&bench.fresh(), 10_000)));
}

pub(crate) fn scripts(bench: &Bench) {
    let [plain, scripted] = [(); 2].map(|()| Suite::rows(bench.fresh(), &bench.instant, 10_000, 1));
    scripted.add_python_check();
    let flags = "--concurrency 64 --folders none --yes";
    let [plain, scripted] = medians(5, [&|| plain.run(flags), &|| scripted.run(flags)]);
    scripted.show("with a Python check", Some(("without", plain.wall)));
    println!("  10,000 checks add {:.2} s", scripted.wall - plain.wall);
}

pub(crate) fn imported(bench: &Bench) {
    let provider = peers::promptfoo_http(&bench.instant);
    let suite = Suite::empty(bench.fresh(), json!({"invoke": {"url": bench.instant, "body": "{{goal}}"}}), 10_000);
    let config = peers::promptfoo_config(&bench.fresh(), provider.clone(), 10_000);
    Cost::of(suite.rook(&format!("import {} --out imported.yaml", config.display()))).show("rook import", None);
    let [rook] = medians(5, [&|| suite.run("imported.yaml --concurrency 64")]);
    rook.show("rook run", None);
    if is_installed("promptfoo") {
        let peer = peers::promptfoo(&bench.fresh(), provider, 10_000, 64).show("promptfoo", None);
        println!("  rook is {:.0}x as fast", peer.wall / rook.wall);
    }
}

pub(crate) fn million(bench: &Bench) {
    let [small, large] = [10_000, 1_000_000].map(|count| Suite::rows(bench.fresh(), &bench.instant, count, 1));
    let flags = "--concurrency 64 --folders none";
    let [small, large] = medians(3, [&|| small.run(flags), &|| large.run(flags)]);
    large.show("1,000,000 rows", Some(("10,000 rows", small.wall)));
}

pub(crate) fn load(bench: &Bench) {
    under_load(bench, &Suite::rows(bench.fresh(), &bench.instant, 1, 1), &bench.instant, peers::K6_REPLY);
}

pub(crate) fn stream(bench: &Bench) {
    let url = &bench.stream;
    let mut profile = http_profile(url);
    profile["result"] = Value::Null;
    profile["response"] =
        json!({"kind": "sse", "delta_path": "$.choices[0].delta.content", "done_when": {"data": "[DONE]"}});
    let suite = |count| Suite::of_item(bench.fresh(), profile.clone(), json!({"forbidden": ["Traceback"]}), count);
    under_load(bench, &suite(1), url, peers::K6_STREAM);
    let rows = suite(2000);
    let [run] = medians(3, [&|| rows.run("--concurrency 64 --folders none")]);
    println!("  rook run takes {:.2} ms of CPU for each", run.cpu / 2.0);
}

pub(crate) fn calls(bench: &Bench) {
    let (profile, item) = crate::features::with_calls(bench);
    let suite = Suite::of_item(bench.fresh(), profile, item, 5000);
    let [run] = medians(5, [&|| suite.run("--concurrency 64 --folders none")]);
    println!(
        "  each takes {:.2} ms of CPU and {:.1} KB on disk",
        run.show("rook", None).cpu / 5.0,
        suite.megabytes() / 5.0
    );
}

/// One test in twenty takes 2 s, and the rest from 50 to 350 ms.
pub(crate) fn uneven(bench: &Bench) {
    let mut random = fastrand::Rng::with_seed(1);
    let lengths: Vec<_> = (0..200).map(|_| if random.u8(..20) == 0 { 2000 } else { random.u32(50..350) }).collect();
    let rows: Value = lengths.iter().enumerate().map(|(id, ms)| json!({"id": id, "ms": ms})).collect();
    let profile = http_profile(&format!("{}/wait/{{{{vars.ms}}}}", bench.agent));
    let suite = Suite::of_item(bench.fresh(), profile, json!({"each": rows}), 200);
    let ideal = Some(("the ideal", f64::from(lengths.iter().sum::<u32>()) / 20.0 / 1000.0));
    let run = || suite.run("--concurrency 20 --folders none");
    run().show("the first run", ideal);
    medians(3, [&run])[0].show("a later run", ideal);
}

fn under_load(bench: &Bench, suite: &Suite, url: &str, checking: &str) {
    let by_rook = || {
        let output = suite.rook("bench --concurrency 64 --duration 3 --json").output().unwrap();
        let level = serde_json::from_slice::<Value>(&output.stdout).unwrap()["levels"][0].take();
        assert_eq!(level["pass_rate"], 1.0);
        level["throughput_per_s"].as_f64().unwrap()
    };
    let [has_k6, has_wrk] = ["k6", "wrk"].map(is_installed);
    let by_k6 = || if has_k6 { peers::k6(&bench.fresh(), url, checking, 64, 3) } else { 0.0 };
    let by_wrk = || if has_wrk { peers::wrk(url, 64, 3, "Requests/sec:") } else { 0.0 };
    let [rook, k6, wrk] = median_figures(5, [&by_rook, &by_k6, &by_wrk]);
    println!("  rook bench holds {rook:.0} a second");
    for (name, peer) in [("k6", k6), ("wrk", wrk)].into_iter().filter(|(_, peer)| *peer > 0.0) {
        println!("  {:.2}x {name} ({peer:.0})", rook / peer);
    }
}

pub(crate) fn slow(bench: &Bench) {
    let load = Load { url: &format!("{}/wait/200", bench.agent), count: 5000, slots: 500, packed: true };
    bench.against_peers(load, 3, ("the ideal", &|| Cost { wall: 5000.0 * 0.2 / 500.0, ..Cost::default() }));
}

pub(crate) fn commands(bench: &Bench) {
    let suite = Suite::new(bench.fresh(), json!({"invoke": {"argv": ["echo", "{{goal}}"]}}), 500, 1);
    let xargs = || {
        let mut command = Command::new("sh");
        command.args(["-c", "seq 500 | xargs -P8 -n1 echo"]);
        Cost::of(command)
    };
    let [least, rook] = medians(7, [&xargs, &|| suite.run("--concurrency 8")]);
    rook.show("rook", Some(("xargs -P8", least.wall)));
    is_installed("promptfoo")
        .then(|| peers::promptfoo(&bench.fresh(), "exec: echo".into(), 500, 8).show("promptfoo", None));
}

pub(crate) fn open(bench: &Bench) {
    let suite = Suite::rows(bench.fresh(), &format!("{}/wait/1000", bench.agent), 9000, 3);
    let [rook] = medians(3, [&|| suite.run("--concurrency 9000 --folders none")]);
    println!(
        "  {:24}{:.1} KiB for each conversation",
        "",
        rook.show("rook", Some(("the ideal", 3.0))).mib * 1024.0 / 9000.0
    );
}

pub(crate) fn latency(bench: &Bench) {
    let url = format!("{}/wait/200", bench.agent);
    let suite = Suite::rows(bench.fresh(), &url, 10_000, 1);
    let by_rook = || {
        suite.run("--concurrency 500 --folders none");
        suite.report()["metrics"]["latency_p99_ms"].as_f64().unwrap()
    };
    let has_wrk = is_installed("wrk");
    let [rook, wrk] =
        median_figures(3, [&by_rook, &|| if has_wrk { peers::wrk(&url, 500, 4, "99%") } else { f64::NAN }]);
    println!("  rook reports a p99 of {rook} ms, {:+.0} ms beside wrk's {wrk:.0} ms", rook - wrk);
}

pub(crate) fn tree(bench: &Bench) {
    let dir = bench.fresh();
    let count = 50_000;
    let path = |n: usize| dir.join(format!("{}/{n}", n / 100));
    (0..count).step_by(100).for_each(|n| fs::create_dir(path(n).parent().unwrap()).unwrap());
    on_two_threads(count, |n| fs::write(path(n), n.to_le_bytes().repeat(512)).unwrap());
    rustix::fs::sync();
    let take = |previous: Option<&Tree>| Tree::take(&dir, previous, &[], count).unwrap();
    let first = take(None);
    let walk = || {
        fs::read_dir(&dir)
            .unwrap()
            .flat_map(|folder| fs::read_dir(folder.unwrap().path()).unwrap())
            .for_each(|file| _ = file.unwrap().metadata().unwrap())
    };
    let [stat, again] = medians(5, [&|| timed(walk), &|| timed(|| drop(take(Some(&first))))]);
    println!(
        "  second snapshot {:.3} s, {:.2}x the time to stat it ({:.3} s)",
        again.wall,
        again.wall / stat.wall,
        stat.wall
    );
    if is_installed("b3sum") {
        let b3sum = || {
            let mut command = Command::new("sh");
            command.args(["-c", "find . -type f -exec b3sum {} +"]).current_dir(&dir);
            Cost::of(command)
        };
        let [b3sum, hashing] = medians(5, [&b3sum, &|| timed(|| drop(take(None)))]);
        println!(
            "  first snapshot {:.3} s, {:.2}x b3sum ({:.3} s)",
            hashing.wall,
            hashing.wall / b3sum.wall,
            b3sum.wall
        );
    }
}

pub(crate) fn fleet(bench: &Bench) {
    let store = bench.fresh();
    let nats = |port: u16| {
        let mut command = Command::new("nats-server");
        command.args(["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-sd"]).arg(&store);
        command
    };
    let Some((_server, port)) = agent::installed(nats) else { return println!("  nats-server is not on PATH") };
    let suite = Suite::http(bench.fresh(), &format!("{}/wait/200", bench.agent), 2400, 1);
    let queue = format!("--queue nats://127.0.0.1:{port}");
    let [one, four] = [1, 4].map(|workers| {
        let worker = |_| {
            Service(
                suite
                    .rook(&format!("worker {queue} --concurrency 16"))
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
            )
        };
        let _workers: Vec<_> = (0..workers).map(worker).collect();
        suite
            .run(&format!("{queue} --concurrency {}", 16 * workers))
            .show(&format!("{workers} x 16 slots"), Some(("the ideal", 2400.0 * 0.2 / f64::from(16 * workers))))
    });
    println!("  four workers are {:.2}x as fast as one", one.wall / four.wall);
}

pub(crate) fn large(bench: &Bench) {
    let count = 100_000;
    let [small, suite] = [count / 10, count].map(|count| Suite::http(bench.fresh(), &bench.instant, count, 1));
    small.run("--concurrency 64");
    let [floor, run] = medians(3, [&|| synced_floor(&bench.fresh(), count), &|| suite.run("--concurrency 64")]);
    run.show("run", Some(("the synced floor", floor.wall)));
    for command in ["scenarios list", "report", "show latest SC-5000"] {
        let [tenth, whole] = medians(7, [&|| Cost::of(small.rook(command)), &|| Cost::of(suite.rook(command))]);
        whole.show(command, Some(("a tenth of them", tenth.wall)));
    }
    let parse = timed(|| {
        on_two_threads(count, |n| {
            drop(serde_yaml::from_slice::<serde_yaml::Value>(&fs::read(suite.scenario(n)).unwrap()).unwrap())
        })
    });
    let started = rook_io::sys::clock::now_ms();
    let mut halted = suite.rook("run --concurrency 64 --deadline 5");
    halted.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    let mut lines = std::io::BufReader::new(fs::File::open(suite.latest().join("journal.jsonl")).unwrap()).lines();
    let first: Value =
        serde_json::from_str(&lines.find_map(|line| line.ok().filter(|line| line.contains("sending"))).unwrap())
            .unwrap();
    let waited = (first["at"].as_u64().unwrap() - started) as f64 / 1000.0;
    println!(
        "  first request after {waited:.2} s, {:.2}x the time to parse them on two threads ({:.2} s)",
        waited / parse.wall,
        parse.wall
    );
}

/// What a browser asks of a new `rook ui`, to show the list of runs and then one run.
pub(crate) fn viewer(bench: &Bench) {
    let suite = Suite::rows(bench.fresh(), &bench.instant, 100_000, 1);
    suite.run("--concurrency 64 --folders none");
    let run = format!("run=a/{}", rook_io::sys::files::name(&suite.latest()));
    let printed = tempfile::NamedTempFile::new().unwrap();
    let viewer = |port: u16| {
        let mut command = suite.rook(&format!("ui --port {port}"));
        command.stdout(std::fs::File::create(printed.path()).unwrap());
        command
    };
    let open = || {
        let (_viewer, port) = agent::installed(viewer).unwrap();
        let printed_token = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            Some(std::fs::read_to_string(printed.path()).ok()?.split_once("token=")?.1.get(..32)?.to_owned())
        };
        let token = (0..500).find_map(printed_token).unwrap();
        let get = |name: &str| {
            let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            write!(stream, "GET /api/{name}?{run}&token={token} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n\r\n").unwrap();
            assert_eq!(&std::io::read_to_string(stream).unwrap()[9..12], "200");
        };
        timed(|| ["runs", "summary", "rows"].into_iter().for_each(get))
    };
    let [report, open] = medians(5, [&|| Cost::of(suite.rook("report")), &open]);
    println!("  a run of 100,000 opens in {:.2} s, {:.2}x `rook report`", open.wall, open.wall / report.wall);
}

pub(crate) fn volume(bench: &Bench) {
    for count in [1000, 10_000] {
        let suite = Suite::http(bench.fresh(), &format!("{}/say/100000", bench.agent), count, 1);
        suite.run("--concurrency 16").show(&format!("run, {count} x 100 KB"), None);
        Cost::of(suite.rook("report --html report.html")).show("report --html", None);
    }
}
