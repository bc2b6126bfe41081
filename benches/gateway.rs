//! The gateway: the time that it adds to a request, and how many requests it replays beside aimock.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::agent::{self, Service};
use crate::measure::median_figures;
use crate::peers::is_installed;
use crate::suite::Suite;
use crate::workloads::Bench;

const GOAL: &str = "Where is order 7?";
const PATH: &str = "/v1/chat/completions";

/// About 3 KB, with a system prompt and five tools.
fn request(session: &str) -> Value {
    let parameters = json!({"type": "object", "properties": {"order_id": {"type": "integer"}}});
    let tool = |n| json!({"type": "function", "function": {"name": format!("tool_{n}"), "description": "Does one thing. ".repeat(6), "parameters": parameters}});
    let system = format!("{} Session {session}.", "Help the customer with their order. ".repeat(50));
    let messages = json!([{"role": "system", "content": system}, {"role": "user", "content": GOAL}]);
    json!({"model": "m", "messages": messages, "tools": (0..5).map(tool).collect::<Value>()})
}

/// rook with one conversation that stays open, and the port of its gateway.
fn gateway(bench: &Bench, arguments: &str, recorded: &Value) -> (Service, u16) {
    let root = bench.fresh();
    let suite = Suite::empty(root.clone(), json!({}), 1);
    let answer: Value = serde_json::from_str(agent::COMPLETION).unwrap();
    let exchange = json!({"at": "2026-01-01T00:00:00Z", "path": PATH, "request": recorded, "status": 200, "response": answer, "ms": 1});
    fs::create_dir(root.join("s.recordings")).unwrap();
    fs::write(root.join("s.recordings/a.json"), json!({"version": 1, "exchanges": [exchange]}).to_string()).unwrap();
    let started = agent::installed(|port| {
        let invoke = json!({"url": format!("{}/wait/100000", bench.agent), "body": {"message": "{{goal}}"}});
        let profile =
            json!({"invoke": invoke, "gateway": {"listen": format!("127.0.0.1:{port}"), "upstream": bench.agent}});
        fs::write(
            root.join("s.yaml"),
            format!("profile: {profile}\nscenarios: [{{id: a, goal: '{GOAL}', forbidden: [x]}}]"),
        )
        .unwrap();
        let mut command = suite.rook(arguments);
        command.stdout(Stdio::null());
        command
    });
    started.unwrap()
}

/// Of requests that are made one after another on one connection, in milliseconds.
fn median_latency(address: &str) -> f64 {
    let body = request("one").to_string();
    let sent = format!("POST {PATH} HTTP/1.1\r\nhost: m\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let mut socket = BufReader::new(TcpStream::connect(address).unwrap());
    socket.get_ref().set_nodelay(true).unwrap();
    let mut once = || {
        let started = Instant::now();
        socket.get_mut().write_all(sent.as_bytes()).unwrap();
        socket.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
        let mut answer = [0; agent::COMPLETION.len()];
        socket.read_exact(&mut answer).unwrap();
        assert_eq!(answer, agent::COMPLETION.as_bytes());
        started.elapsed().as_secs_f64() * 1000.0
    };
    let mut times: Vec<_> = (0..500).map(|_| once()).collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Requests a second, all of which must succeed.
fn throughput(dir: &Path, port: u16, body: &Value) -> f64 {
    let script =
        format!("wrk.method = 'POST'\nwrk.headers['content-type'] = 'application/json'\nwrk.body = [==[{body}]==]");
    fs::write(dir.join("post.lua"), script).unwrap();
    let flags = format!("-t1 -c64 -d3s -s post.lua http://127.0.0.1:{port}{PATH}");
    let report =
        String::from_utf8(Command::new("wrk").args(flags.split(' ')).current_dir(dir).output().unwrap().stdout)
            .unwrap();
    assert!(!report.contains("Non-2xx"), "{report}");
    report.lines().find_map(|line| line.strip_prefix("Requests/sec:")).unwrap().trim().parse().unwrap()
}

pub(crate) fn measure(bench: &Bench) {
    let (live, port) = gateway(bench, "run s.yaml", &request("one"));
    let by_rook = || median_latency(&format!("127.0.0.1:{port}"));
    let [direct, through] =
        median_figures(3, [&|| median_latency(bench.agent.trim_start_matches("http://")), &by_rook]);
    println!(
        "  a request takes {direct:.3} ms, and {through:.3} ms through the gateway, which adds {:.3} ms",
        through - direct
    );
    drop(live);
    if !is_installed("wrk") || !is_installed("llmock") {
        return;
    }
    let dir = bench.fresh();
    let fixture = json!({"match": {"userMessage": GOAL}, "response": {"content": "Order 7 has shipped."}});
    fs::write(dir.join("fixtures.json"), json!({"fixtures": [fixture]}).to_string()).unwrap();
    let aimock = agent::installed(|port| {
        let mut command = Command::new("llmock");
        command
            .args(["--port", &port.to_string(), "--fixtures", "fixtures.json", "--log-level", "silent"])
            .current_dir(&dir);
        command
    });
    let (_aimock, its_port) = aimock.unwrap();
    let uuid = |digit: &str| "00000000-0000-4000-8000-000000000000".replace('0', digit);
    for (name, recorded, sent) in
        [("the same bytes", "one".into(), "one".into()), ("another UUID", uuid("1"), uuid("2"))]
    {
        let (_rook, port) = gateway(bench, "bench s.yaml --replay --concurrency 1 --duration 60", &request(&recorded));
        let [own, peer] = median_figures(
            3,
            [&|| throughput(&dir, port, &request(&sent)), &|| throughput(&dir, its_port, &request(&sent))],
        );
        println!("  replays with {name}: {own:.0} a second, {:.1}x aimock ({peer:.0})", own / peer);
    }
}
