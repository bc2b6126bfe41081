//! The saved pages and the viewer, in Chromium.

use crate::support::shop::{post, script};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::beside;
use crate::reports::HOSTILE;
use crate::support::*;
use crate::viewer::Viewer;

const SUITE: &str = r#"
profile:
  invoke: {url: "${URL}", body: {message: "{{goal}}", version: "${VERSION}", session: "{{session}}"}}
  result: {path: $.reply}
  conversation: {kind: session}
  observe: {calls: {path: "$.calls[*]"}, usage: true}
  pricing: {input: 2, output: 8}
  public_env: [URL, VERSION]
scenarios:
  - {id: order, each: orders.csv, goal: "Where is order {{ n }}?", expect: [contains: shipped]}
  - {id: hostile, goal: hostile, forbidden: ['@someone']}
  - {id: broken, goal: broken, repeat: 2, tags: [billing], expect: [contains: shipped]}
  - {id: long, goal: long, forbidden: [Traceback], expect: [not_called: wipe]}
  - id: turns
    title: A refund is made and explained
    tags: [billing]
    turns: [Hello, {say: Refund order 7., expect: [contains: has shipped, {contains: sorry, required: false}, not_contains: order]}]
"#;

/// Its second version is worse.
fn shop(last_code: &Mutex<String>, request: &Request) -> Reply {
    let message = request.message();
    let is_new = request.field("version") == "2";
    let order: usize = message.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
    let mut calls = Vec::new();
    let reply = match message.as_str() {
        "broken" => return Reply::text("no").status(400),
        "hostile" if is_new => HOSTILE.to_owned(),
        "long" if is_new => {
            calls.extend(
                (0..400).map(|n| json!({"name": if n == 350 { "wipe" } else { "read" }, "arguments": {"n": n}})),
            );
            format!("{0}Traceback {0}", "word ".repeat(30_000))
        }
        "Refund order 7." => {
            calls.push(json!({"name": "refund", "arguments": {"order": 7}}));
            "It has shipped already, so I have refunded the whole of what you paid for it, and you can keep this order."
                .into()
        }
        _ if message.contains("reference code") => std::mem::replace(&mut *last_code.lock().unwrap(), message.clone()),
        _ if is_new && (1..=18).contains(&order) => "I cannot find it.".into(),
        _ => "It has shipped.".into(),
    };
    Reply::json(json!({"reply": reply, "calls": calls, "usage": {"input_tokens": 300, "output_tokens": 40}}))
}

#[test]
#[ignore = "needs chromium, and playwright-core on NODE_PATH"]
fn every_page_works_by_keyboard_at_both_widths_and_in_both_themes() {
    let last_code = Mutex::default();
    let agent = Server::start(move |request| shop(&last_code, request));
    let judge = Server::start(|_| completion(ruling(&[("C1", "done", PASS)])));
    let space = Space::empty();
    let orders: String = (1..=300).map(|n| format!("{n}\n")).collect();
    space.write("shop.yaml", SUITE).write("orders.csv", format!("n\n{orders}")).write("hostile.txt", HOSTILE);
    space.set("URL", &agent.url).set("VERSION", "1").run("shop.yaml --concurrency 8 --name before");
    space.set("VERSION", "2").run("shop.yaml --concurrency 8 --name after --baseline before --html report.html");
    space.rook("compare before after --html comparison.html").ok();
    space.rook("bench shop.yaml --only order --concurrency 1,4 --duration 0.5 --isolation --html bench.html").exits(2);

    let waiting = "profile: {kind: command, invoke: {argv: [sh, -c, 'until [ -e go-on ]; do sleep 0.1; done; echo done'], stdin: '{{goal}}'}, timeout_seconds: 200}";
    space.model(&judge).write(
        "slow.yaml",
        format!("{waiting}\nscenarios: [{{id: waits, goal: Wait., expect: [judge: It is done.]}}]"),
    );
    let live = space.spawn("run slow.yaml --yes --name live --json");
    use_pages(&space, "report_page.cjs");
    live.finish().passes(1);
}

fn use_pages(space: &Space, script: &str) {
    let viewer = Viewer::start(space);
    for name in ["NODE_PATH", "SCREENSHOTS"] {
        space.set(name, &std::env::var(name).unwrap_or_default());
    }
    space.sh(&format!("node {} \"$(command -v chromium)\" \"$PWD\" {}", beside(script), viewer.url)).exits(0);
}

/// What it does depends on the message, on its version and on the attempt's number.
fn moody(open: &AtomicUsize, go_on: &Path, request: &Request) -> Reply {
    let message = request.message();
    let version: u8 = request.field("version").parse().unwrap();
    let is_second = request.json()["attempt"].to_string().contains('2');
    let day = if version == 1 { "Monday" } else { "Friday" };
    let mut calls = json!([]);
    let reply = match message.split(' ').next().unwrap() {
        "breaks" | "flips" if version == 2 || (version > 2 && message != "flips") => "No.".into(),
        "steady" if version == 0 => "No.".into(),
        "repeated" if version == 2 && is_second => "No.".into(),
        "erring" if version == 2 && is_second => return Reply::text("no").status(400),
        "card" if version == 2 => {
            "It is done. I charged 4111111111111111, and 4111111111111111 is kept on file.".into()
        }
        "words" => {
            calls = json!([{"name": "book", "arguments": {"day": day}}]);
            format!("It is done, and comes on {day}.")
        }
        "big" => {
            let rare = if message == "big 1234" && is_second { "purple giraffe" } else { "plain" };
            format!("done {0}{rare} {0}", "word ".repeat(150))
        }
        "long" => format!("done {0}in the middle of a long reply {0}", "word ".repeat(40_000)),
        "traced" => trace_a_call(request),
        "waits" => {
            while message != "waits 1" && !go_on.exists() {
                std::thread::sleep(Duration::from_millis(50));
            }
            "No.".into()
        }
        "load" => {
            let at_once = open.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(if at_once == 0 { 20 } else { 60 }));
            open.fetch_sub(1, Ordering::Relaxed);
            if at_once >= 6 {
                return Reply::text("no").status(400);
            }
            "It is done.".into()
        }
        _ => "It is done.".into(),
    };
    Reply::json(json!({"reply": reply, "calls": calls, "usage": {"input_tokens": 300, "output_tokens": 40}}))
}

/// Asks the model, runs the tool that it asks for, asks again, and exports two spans.
fn trace_a_call(request: &Request) -> String {
    let url = format!("{}/chat/completions", request.field("model_url"));
    let mut messages = vec![json!({"role": "user", "content": request.message()})];
    let first = post(&url, "", &json!({"model": "m", "messages": messages}));
    let first: Value = serde_json::from_str(first.split_once("\r\n\r\n").unwrap().1).unwrap();
    let asked = &first["choices"][0]["message"];
    messages.extend([
        asked.clone(),
        json!({"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "shipped"}),
    ]);
    post(&url, "", &json!({"model": "m", "messages": messages}));
    let ids: Vec<_> = request.header("traceparent").split('-').collect();
    let span = |n: u64, name: &str, parent: &str, place: &str| {
        let attributes = json!([{"key": "place", "value": {"stringValue": place}}]);
        let times = [n * 1_000_000, (12 - 3 * n) * 1_000_000].map(|ns| ns.to_string());
        json!({"traceId": ids[1], "spanId": format!("{n:016x}"), "parentSpanId": parent, "name": name, "attributes": attributes, "startTimeUnixNano": times[0], "endTimeUnixNano": times[1]})
    };
    let spans = [span(1, "answer", ids[2], "front"), span(2, "look up", "0000000000000001", "warehouse nine")];
    post(
        &request.field("traces"),
        "content-type: application/json\r\n",
        &json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}),
    );
    "It is done.".into()
}

#[test]
#[ignore = "needs chromium, and playwright-core on NODE_PATH"]
fn history_search_comparing_marks_load_and_a_live_run_show_what_happened() {
    let space = Space::empty();
    let go_on = space.root.join("go-on");
    let open = AtomicUsize::new(0);
    let agent = Server::start(move |request| moody(&open, &go_on, request));
    let model = Server::start(script);
    let judge = Server::start(|_| completion(ruling(&[("C1", "done", PASS)])));
    let profile = json!({
        "invoke": {"url": agent.url, "body": {"message": "{{goal}}", "version": "${VERSION}", "attempt": "{{attempt}}", "session": "{{session}}"}},
        "result": {"path": "$.reply"}, "conversation": {"kind": "session"}, "public_env": ["VERSION"],
        "observe": {"calls": {"path": "$.calls[*]"}, "usage": true}, "pricing": {"input": 2, "output": 8},
    });
    let suite = |name: &str, profile: &Value, items: &str| {
        space.write(
            &format!("{name}.yaml"),
            format!("profile: {profile}\ndefaults: {{expect: [contains: done]}}\nscenarios:\n{items}"),
        );
    };
    let rows = |count: usize| (1..=count).map(|id| json!({"id": id})).collect::<Value>();
    let run = |version: &str, words: &str| drop(space.set("VERSION", version).run(&format!("{words} --no-gate")).ok());

    suite(
        "h",
        &profile,
        &format!(
            "- {{id: breaks, each: {}, goal: 'breaks {{{{ id }}}}'}}\n- {{id: flips, goal: flips}}\n- {{id: steady, goal: steady}}",
            rows(12)
        ),
    );
    suite("other", &profile, "- {id: steady, goal: steady}");
    run("1", "h.yaml --name one");
    run("2", "h.yaml --name two");
    run("3", "h.yaml --name three");
    space.rook("judge rerun one --name regraded").ok();
    run("0", "other.yaml --name elsewhere");
    run("3", "h.yaml --only steady --name few");
    run("3", "h.yaml --name four");
    space.write("halted.yaml", space.read("h.yaml"));
    space.run("halted.yaml --name halted --max-failures 1 --concurrency 1");

    let items = r#"- {id: repeated, goal: repeated, repeat: 3}
- {id: erring, goal: erring, repeat: 3}
- {id: words, goal: words}
- {id: pinned, goal: words, expect: [snapshot: calls]}
- {id: card, turns: [hello, card], expect: [not_regex: '\d{16}']}
- {id: capture, turns: [{say: hello, capture: {code: {regex: 'R-\d+'}}}, 'Confirm {{ code }}'], expect: [contains: '{{ code }}']}"#;
    suite("r", &profile, items);
    space.set("VERSION", "1").run("r.yaml --only pinned --update-snapshots").ok();
    run("1", "r.yaml --min-passes 2 --name old");
    run("2", "r.yaml --min-passes 2 --name new --html new.html");
    space.rook("compare old new --html both.html").ok();
    space.rook("audit old --html audit.html").ok();

    suite("big", &profile, &format!("- {{id: big, each: {}, goal: 'big {{{{ id }}}}', repeat: 3}}", rows(2000)));
    run("1", "big.yaml --concurrency 8 --name big --html big.html");
    let mut traced = profile.clone();
    let address = free_address();
    traced["observe"] = json!({"traces": {"listen": address, "wait_seconds": 1}});
    traced["gateway"] = json!({"upstream": model.url});
    traced["invoke"]["body"]["model_url"] = "{{model_url}}".into();
    traced["invoke"]["body"]["traces"] = format!("http://{address}/v1/traces").into();
    suite("traced", &traced, "- {id: traced, goal: traced 7}\n- {id: long, goal: long}");
    run("1", "traced.yaml --html traced.html");

    space.model(&judge).write("link.txt", "https://example.com/policy.html");
    space.write("j.yaml", format!("profile: {profile}\nscenarios: [{{id: j, goal: hi, expect: [judge: {{statement: It is done., context: link.txt}}]}}]"));
    run("1", "j.yaml --name judged");
    space.rook("judge rerun judged --name again").ok();
    suite("load", &profile, "- {id: load, goal: load}");
    space.rook("bench load.yaml --concurrency 1,4,64 --duration 1 --html bench.html").ok();

    suite("live", &profile, &format!("- {{id: waits, each: {}, goal: 'waits {{{{ id }}}}'}}", rows(22)));
    let live = space.spawn("run live.yaml --name going --json");
    use_pages(space.set("VERSION", "3"), "everyday_page.cjs");
    assert_eq!(live.finish().total("failed"), 22);
}
