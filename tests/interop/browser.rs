//! The saved pages and the viewer, in Chromium.

use std::sync::Mutex;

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
    let viewer = Viewer::start(&space);
    for name in ["NODE_PATH", "SCREENSHOTS"] {
        space.set(name, &std::env::var(name).unwrap_or_default());
    }
    space
        .sh(&format!("node {} \"$(command -v chromium)\" \"$PWD\" {}", beside("report_page.cjs"), viewer.url))
        .exits(0);
    live.finish().passes(1);
}
