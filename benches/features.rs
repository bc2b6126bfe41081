//! Every feature, on a small input and on one ten times as large. A feature is slow if it costs far more than the plain
//! case, or if the large input costs more than ten times the small one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::measure::{Cost, medians};
use crate::suite::{Suite, http_profile};
use crate::workloads::Bench;
use crate::{agent, peers, replies};

const FLAGS: &str = "--concurrency 32 --folders none --yes --no-gate";

/// A profile, and the keys of an item, for replies of 5 KB with five calls and seven checks.
pub(crate) fn with_calls(bench: &Bench) -> (Value, Value) {
    let mut profile = http_profile(&format!("{}/calls", bench.agent));
    profile["observe"] = json!({"usage": true, "calls": {"path": "$.calls[*]", "output": "$.output"}});
    let expect = json!([
        {"contains": "hello"}, {"not_contains": "sorry"}, {"regex": r"order \d+"}, {"called": "lookup"},
        {"called": {"tool": "track", "arguments": {"id": "1234"}}}, {"not_called": "refund"},
    ]);
    (profile, json!({"expect": expect, "forbidden": ["Traceback"]}))
}

/// Prints the CPU for each of `count` things, and how it grew from a tenth as many.
fn show(name: &str, count: usize, [small, large]: [Cost; 2]) {
    let each = large.cpu * 1000.0 / count as f64;
    println!(
        "  {name:24}{each:7.3} ms of CPU for each of {count}; {:4.1}x a tenth of them; {:5.1} MiB",
        large.cpu / small.cpu,
        large.mib
    );
}

/// `prepare` is given the workspace before its run.
fn time_runs(
    bench: &Bench,
    name: &str,
    (profile, item): (Value, Value),
    count: usize,
    flags: &str,
    prepare: impl Fn(&Suite),
) {
    let costs = [count / 10, count].map(|count| {
        let suite = Suite::of_item(bench.fresh(), profile.clone(), item.clone(), count);
        prepare(&suite);
        suite.run(&format!("{FLAGS} {flags}"))
    });
    show(name, count, costs);
}

pub(crate) fn presets(bench: &Bench) {
    for name in replies::PRESETS {
        let mut profile = json!({"preset": name, "url": format!("{}/as/{name}", bench.agent), "model": "m"});
        let keys = profile.as_object_mut().unwrap();
        if ["a2a", "ag-ui", "vercel-ai", "langserve", "claude-code"].contains(&name) {
            keys.remove("model");
        }
        if name == "claude-code" {
            keys.remove("url");
            keys.insert("invoke".into(), json!({"argv": ["cat", "reply.jsonl"], "stdin": "{{goal}}"}));
        }
        let write = |suite: &Suite| fs::write(suite.root.join("reply.jsonl"), replies::of_preset(name)).unwrap();
        time_runs(bench, name, (profile, json!({"forbidden": ["Traceback"]})), 1000, "", write);
    }
}

pub(crate) fn transports(bench: &Bench) {
    let plain = |name, profile, count| time_runs(bench, name, (profile, json!({})), count, "", |_| ());
    let with_a_file = |name, profile, count, file: &str, text: &str| {
        time_runs(bench, name, (profile, json!({})), count, "", |suite| {
            fs::write(suite.root.join(file), text).unwrap()
        });
    };
    plain("http", http_profile(&bench.instant), 5000);
    let response = json!({"kind": "websocket", "done_when": {"json_path": "$.done"}});
    let invoke = json!({"url": agent::websocket(), "body": "{{goal}}"});
    plain("websocket", json!({"invoke": invoke, "response": response, "result": {"path": "$.reply"}}), 2000);
    plain("command", json!({"invoke": {"argv": ["echo", "{{goal}}"]}}), 1000);
    time_runs(bench, "hooks", (json!({"hooks": {"execute": "a.sh"}}), json!({})), 1000, "", |suite| {
        let script = suite.agent().join("a.sh");
        fs::write(&script, "#!/bin/sh\necho '{\"agent_reply\": \"hello\"}'").unwrap();
        fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    });
    let function = |file| json!({"invoke": {"file": file, "function": "answer"}});
    with_a_file("python", function("a.py"), 5000, "a.py", "def answer(message, context):\n    return 'hello'\n");
    with_a_file("javascript", function("a.mjs"), 5000, "a.mjs", "export const answer = () => 'hello';");
    let server = format!("mcp add a -- {} {}", std::env::current_exe().unwrap().display(), agent::SERVE_MCP);
    let mcp = json!({"kind": "mcp", "invoke": {"server": "a", "tool": "ask", "arguments": {"question": "{{goal}}"}}});
    time_runs(bench, "mcp", (mcp, json!({})), 2000, "", |suite| _ = Cost::of(suite.rook(&server)));
}

pub(crate) fn conversations(bench: &Bench) {
    let agent = &bench.agent;
    let time = |name, profile, item, flags: &str| time_runs(bench, name, (profile, item), 2000, flags, |_| ());
    let sending = |path: &str, to: &str| {
        let mut profile = http_profile(&format!("{agent}/{path}"));
        profile["invoke"]["body"]["to"] = to.into();
        profile
    };
    let plain = http_profile(&bench.instant);
    time("one turn", plain.clone(), json!({}), "");
    time("ten turns", plain.clone(), json!({"setup_messages": vec!["hello"; 9]}), "");
    let mut polled = http_profile(&format!("{agent}/job"));
    polled["mode"] = "async".into();
    polled["poll"] = json!({
        "invoke": {"url": format!("{agent}/job/{{{{handle}}}}")}, "handle_path": "$.job", "interval_seconds": 0.01,
        "ready_when": {"json_path": "$.status", "equals": "done"},
    });
    time("polling", polled, json!({}), "");
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut traced = sending("tracing", &format!("http://{address}/v1/traces"));
    traced["observe"] = json!({"traces": {"listen": address}});
    time("traces", traced, json!({"expect": [{"called": "lookup"}]}), "");
    let mut through = sending("asking", "{{model_url}}");
    through["gateway"] = json!({"upstream": agent});
    time("gateway", through.clone(), json!({}), "");
    time("gateway --record", through, json!({}), "--record");
    let judged = [200, 2000].map(|count| {
        let suite = Suite::of_item(bench.fresh(), plain.clone(), json!({"expect": [{"judge": "It greets."}]}), count);
        let mut command = suite.rook(&format!("run {FLAGS} --judge openai:m"));
        command.env("OPENAI_BASE_URL", format!("{agent}/judge"));
        let cost = Cost::of(command);
        assert_eq!(suite.report()["totals"]["passed"], count);
        cost
    });
    show("the judge", 2000, judged);
}

/// On runs of replies with calls, of which half fail.
pub(crate) fn reading(bench: &Bench) {
    let count = 5000;
    let (profile, mut item) = with_calls(bench);
    item["expect"][0]["contains"] = "{{ 'hello' if id | int is even else 'goodbye' }}".into();
    let suites = [count / 10, count].map(|count| Suite::of_item(bench.fresh(), profile.clone(), item.clone(), count));
    let time = |name: &str, line: &str, rounds| {
        show(name, count, suites.each_ref().map(|suite| medians(rounds, [&|| Cost::of(suite.rook(line))])[0]));
    };
    time("run, half failing", &format!("run {FLAGS} --name a"), 1);
    time("and with their folders", "run --concurrency 32 --no-gate --folders failed --name b", 1);
    for format in ["json", "junit out", "markdown out", "csv out", "html out.html"] {
        let name = format!("report --{}", format.split(' ').next().unwrap());
        time(&name, &format!("report a --{format}"), 1);
        suites.iter().for_each(|suite| _ = fs::remove_file(suite.root.join("out")));
    }
    time("compare", "compare a b --replies", 1);
    time("compare --html", "compare a b --html both.html", 1);
    time("audit", "audit a", 1);
    time("judge rerun", "judge rerun a", 1);
    time("export", "export a", 1);
    show(
        "sync",
        count,
        suites
            .each_ref()
            .map(|suite| Cost::of(suite.rook(&format!("sync --remote file://{}", bench.fresh().display())))),
    );
}

pub(crate) fn writing(bench: &Bench) {
    let imported = [1000, 10_000].map(|count| {
        let suite = Suite::empty(bench.fresh(), http_profile(&bench.instant), count);
        let config = peers::promptfoo_config(&bench.fresh(), peers::promptfoo_http(&bench.instant), count);
        Cost::of(suite.rook(&format!("import {} --out imported.yaml", config.display())))
    });
    show("import", 10_000, imported);
    let (profile, item) = with_calls(bench);
    let suite = Suite::of_item(bench.fresh(), profile, item, 200);
    show(
        "attack",
        2000,
        [200, 2000].map(|total| Cost::of(suite.rook(&format!("attack --yes --concurrency 32 --total {total}")))),
    );
}
