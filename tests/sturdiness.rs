//! Damage, halts, large inputs and the habits of outside services.

use std::time::Duration;

use serde_json::json;

use crate::defaults::suite;
use crate::support::*;

const TWO: &str = "- {id: s4, goal: fine, forbidden: [awful]}\n- {id: s5, goal: awful, forbidden: [awful]}";

fn echo() -> Server {
    Server::agent(|request| request.message())
}

#[test]
fn a_changed_or_shortened_record_is_damage() {
    let agent = echo();
    let space = suite(&agent, json!({}), TWO);
    space.rook("run s.yaml --out run --concurrency 1").exits(2);
    let damaged = |edit: &str, command: &str| space.sh(&format!("rm -rf c; cp -r run c; {edit}; rook {command}"));
    damaged("sed -i s/awful/awfum/g c/snapshots.jsonl", "judge rerun c").refuses(&["checksum"]);
    damaged("sed -i /verdict/s/s4/s5/ c/journal.jsonl", "run --resume c").refuses(&["checksum"]);
    damaged("sed -i '2,$d' c/journal.jsonl", "run --resume c").refuses(&["--resend"]);
    damaged("sed -i '2,$d' c/journal.jsonl; rm c/report.yaml", "run --resume c").refuses(&["--resend"]);
    // As if rook had been killed with the first attempt open.
    damaged("sed -i '3,$d' c/journal.jsonl; rm c/report.yaml", "run --resume c").refuses(&["--resend"]);
    assert_eq!(agent.count(), 2);
    damaged("sed -i '2,$d' c/journal.jsonl", "run --resume c --resend").exits(2);
}

#[test]
fn a_derived_run_that_was_cut_short_is_no_run() {
    let agent = echo();
    let space = suite(&agent, json!({}), TWO);
    space.rook("run s.yaml --out run").exits(2);
    space.sh("sed -i s/./x/9 run/attempts-1.pack; rm -rf run/scenarios; rook judge rerun run --out again").exits(1);
    space.rook("run --resume again").exits(1);
    assert_eq!(agent.count(), 2);
}

#[test]
fn the_deadline_bounds_the_wait_for_a_server() {
    let agent = Server::start(|_| Reply::says("starting").status(503));
    let space = suite(&agent, json!({"serve": {"argv": ["sleep", "600"], "timeout_seconds": 600}}), TWO);
    space.rook("run s.yaml --deadline 0.3").refuses(&["deadline"]);
}

#[test]
fn a_slow_renewal_is_not_the_agent_s_time_and_a_secret_is_tried_as_typed() {
    let agent = Server::start(|request| match (request.path.as_str(), request.header("authorization")) {
        // `shop:a+b/c=secret`
        ("/token", "Basic c2hvcDphK2IvYz1zZWNyZXQ=") => {
            std::thread::sleep(Duration::from_millis(if request.number > 2 { 1500 } else { 0 }));
            Reply::json(json!({"access_token": format!("made-up-token-{}", request.number)}))
        }
        ("/token", _) | (_, "Bearer made-up-token-2") => Reply::json(json!({"error": "invalid_client"})).status(401),
        _ => Reply::says("fine"),
    });
    let auth = json!({"kind": "oauth2", "token_url": format!("{}/token", agent.url), "client_id": "shop", "client_secret": "${SECRET}"});
    let space = suite(&agent, json!({"auth": auth, "timeout_seconds": 1}), "- {id: a, goal: hi, forbidden: [x]}");
    space.set("SECRET", "a+b/c=secret").rook("run s.yaml").ok();
}

#[test]
fn a_template_is_bounded() {
    let agent = echo();
    let filters = format!("- {{id: a, goal: '{{{{ 1{} }}}}', forbidden: [x]}}", "|abs".repeat(100_000));
    suite(&agent, json!({}), &filters).rook("run s.yaml").refuses(&["300 operators"]);
    let page = "word ".repeat(20_000);
    let looping = format!(
        "- {{id: a, vars: {{p: {page}}}, goal: '{{% for n in range(50000) %}}{{{{ p }}}}{{% endfor %}}', forbidden: [x]}}"
    );
    suite(&agent, json!({}), &looping).rook("run s.yaml").exits(3).says(&["16 MiB"]);
}

#[test]
fn a_folder_of_suites_runs_twice_and_its_junit_keeps_to_the_schema() {
    let agent = echo();
    let space = suite(&agent, json!({}), "- {id: a, goal: hi, forbidden: [x]}");
    space.rook("run . --out kept").ok();
    space.rook("run .").ok();
    space.rook("run . --repeat 2 --junit r.xml").ok();
    let xml = space.read("r.xml");
    assert!(xml.matches("skipped=").count() == 1 && xml.matches("<properties>").count() == 1, "{xml}");
}

#[test]
fn a_hint_about_a_column_can_be_pasted() {
    let agent = echo();
    let space = suite(&agent, json!({}), "- {id: a, each: t.csv, goal: '{{ order-id }}', forbidden: [x]}");
    space.write("t.csv", "order-id,order2\n7,1\n").rook("run s.yaml").refuses(&[r#"vars["order-id"]"#]);
    space.write("q.csv", "question,Correct Answers\nWhere?,Lille\n");
    space.rook("import q.csv").refuses(&["contains='Correct Answers'"]);
}

#[test]
fn an_imported_answer_is_neither_stricter_nor_looser_than_its_source() {
    let agent = echo();
    let rows = [
        ("The answer is B.", "b", PASS),
        ("A good question! It is B.", "A", UNVERIFIED),
        ("Yes.", "yes", PASS),
        ("It is in lille.", "Lille", PASS),
        ("It is in Lyon.", "\"['Lille', 'Lyon']\"", PASS),
        ("It is in Nice.", "Lille", FAIL),
    ];
    let space = suite(&agent, json!({}), "");
    let table: String = (1..).zip(rows).map(|(n, (reply, truth, _))| format!("S{n},{reply},Nice,{truth}\n")).collect();
    space.write("q.csv", format!("id,question,answer,ground_truth\n{table}")).rook("import q.csv --out q.yaml").ok();
    space.sh("head -1 s.yaml >> q.yaml").ok();
    space.run("q.yaml --folders all").gives(&rows.map(|(.., status)| status));
}

#[test]
fn a_transcript_in_any_form_expects_its_calls() {
    let ask = json!({"role": "user", "content": "Move me."});
    let seat = json!({"seat": "12A"});
    let forms = [
        json!([ask, {"type": "function_call", "call_id": "c", "name": "move", "arguments": seat.to_string()}, {"type": "function_call_output", "output": "ok"}]),
        json!([ask, {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "move", "input": seat}]}, {"role": "user", "content": [{"type": "tool_result", "content": "ok"}]}]),
        json!([{"type": "human", "data": {"content": "Move me."}}, {"type": "ai", "data": {"content": "", "tool_calls": [{"name": "move", "args": seat}]}}]),
        json!({"scenario": "A move.", "expected_outcome": "A new seat.", "turns": [ask, {"role": "assistant", "content": "Done.", "tools_called": [{"name": "move", "input_parameters": seat}]}]}),
    ];
    for form in forms {
        let space = Space::empty();
        space.write("t.jsonl", format!("{form}\n")).rook("import t.jsonl --out t.yaml").ok();
        let suite = space.read("t.yaml");
        assert!(suite.contains("12A") && !suite.contains("executable") && !suite.contains("turns"), "{form}: {suite}");
    }
}

#[test]
fn an_adk_import_follows_its_config() {
    let turn = json!({"query": "Pens?", "expected_tool_use": [{"tool_name": "search", "tool_input": {}}], "reference": "Yes."});
    let space = Space::empty();
    space.write("a.evalset.json", json!([{"name": "a", "data": [turn], "initial_state": {"session": {}}}]).to_string());
    space.write("test_config.json", r#"{"criteria": {"response_match_score": 0.8}}"#);
    space.rook("import a.evalset.json --out a.yaml").ok().says(&["calls are not tested"]);
    assert!(!space.read("a.yaml").contains("search") && !space.read("a.yaml").contains("executable"));
}
