//! No green, loss or leak needs a flag to avoid.

use serde_json::{Value, json};

use crate::support::*;

const TOKEN: &str = "made-up-9f8e7d6c5b4a3928";

/// A folder with `s.yaml`, whose profile calls `agent` and has the keys in `more`.
pub(crate) fn suite(agent: &Server, more: Value, items: &str) -> Space {
    let mut profile =
        json!({"invoke": {"url": agent.url, "body": {"message": "{{goal}}"}}, "result": {"path": "$.reply"}});
    for (key, value) in more.as_object().into_iter().flatten() {
        match key.as_str() {
            "headers" => profile["invoke"][key] = value.clone(),
            _ => profile[key] = value.clone(),
        }
    }
    let space = Space::empty();
    space.write("s.yaml", format!("profile: {profile}\nscenarios:\n{items}\n"));
    space
}

fn echo() -> Server {
    Server::agent(|request| request.message())
}

const ONE_FAILS: &str =
    "- {id: a, goal: lost, expect: [contains: shipped]}\n- {id: b, goal: shipped, expect: [contains: shipped]}";

#[test]
fn a_named_suite_is_strict_in_a_run_a_resume_and_a_merge() {
    let agent = echo();
    let space = suite(&agent, json!({}), ONE_FAILS);
    space.rook("run s.yaml --name strict").exits(2);
    space.rook("run --resume strict").exits(2);
    space.rook("run s.yaml --min-pass-rate 0.5 --name half").ok();
    space.rook("run --resume half").ok().says(&["gate passed"]);
    space.rook("run s.yaml --no-gate --name free").ok();
    space.rook("run --resume free").ok();
    space.rook("run s.yaml --dry-run").ok();
    space.rook("run s.yaml --shard 1/2 --out one").ok();
    space.rook("run s.yaml --shard 2/2 --out two").ok();
    space.rook("merge one two").exits(2);
    space.rook("merge one two --no-gate").ok();
    Space::calling(&agent, "{}").echoes(1).rook("run").ok().says(&["no gate was set"]);
}

#[test]
fn only_a_failure_in_the_baseline_excuses_one() {
    let agent = echo();
    let space = suite(&agent, json!({}), ONE_FAILS);
    let gate = "run s.yaml --fail-on regression --baseline";
    space.rook(&format!("{gate} main --baseline-optional --name main")).exits(2);
    space.rook(&format!("{gate} main --name next")).ok().says(&["as in the baseline"]);
    space.rook("run --resume next").ok().says(&["as in the baseline"]);
    space.write("s.yaml", space.read("s.yaml").replace("goal: shipped", "goal: gone"));
    space.rook(&format!("{gate} main")).exits(2).says(&["no failure in a baseline"]);
}

#[test]
fn what_was_asked_for_and_cannot_run_refuses_the_run() {
    let agent = echo();
    let space = suite(&agent, json!({}), &ONE_FAILS.replace("id: b", "id: b, tags: [smoke]"));
    space.rook("run s.yaml --tag smoke,smoek").refuses(&["smoek"]);
    space.rook("run s.yaml --fail-on flaky").refuses(&["--repeat"]);
    space.rook("run s.yaml").exits(2);
    space.write("s.yaml", space.read("s.yaml").replace("id: a", "id: c"));
    space.rook("run --failed latest").refuses(&["gone"]);
}

#[test]
fn what_fails_the_gate_is_red_and_what_it_lets_through_is_counted() {
    let agent = echo();
    let items =
        "- {id: a, goal: hi, forbidden: [x]}\n- {id: b, goal: hi, expect: [not_called: x]}\n- {id: c, goal: hi}";
    let space = suite(&agent, json!({}), items);
    space.rook("run s.yaml --junit r.xml --csv r.csv").exits(3);
    assert_eq!(space.read("r.xml").matches("<error").count(), 2);
    assert!(space.read("r.csv").contains(",c,,,,Unrunnable,"));
    space.rook("run s.yaml --fail-on fail --junit r.xml").ok().says(&["2 scenarios let through undecided"]);
    assert_eq!(space.read("r.xml").matches("<skipped").count(), 2);
}

#[test]
fn a_test_that_checks_less_than_it_says_does_not_pass() {
    let agent = Server::agent(|_| "Sorry, order 1002 has the code STAFF50.".into());
    let cases = [
        ("expect: [not_contains: sorry]", 2),
        ("expect: [not_contains: {value: sorry, ignore_case: false}]", 0),
        ("expect: [not_contains: {all: [STAFF50, other]}]", 3),
        ("expect: [{not_contains: other, turn: any}]", 3),
        ("expect:\n  - contains: order #1001", 3),
        ("each: [{forbidden: STAFF50}]\n  expect: [contains: order]", 3),
        ("forbidden: ['${CODE}']", 3),
        ("each: [{text: '${CODE}'}]\n  forbidden: ['{{ text }}']", 0),
        ("each: [{words: [other, STAFF50]}]\n  forbidden: '{{ words }}'", 2),
        ("each: [{words: 'other, STAFF50'}]\n  forbidden: ['{{ words }}']", 3),
        ("each: [{words: \"['other', 'STAFF50']\"}]\n  forbidden: ['{{ words }}']", 3),
        (r"forbidden: ['\d{16}']", 3),
        ("forbidden: [any mention of a code]", 3),
        ("acceptance_criteria: [{statement: It must not refuse., check: contains, params: {value: order}}]", 3),
        (
            "acceptance_criteria: [{statement: It must not refuse., check: contains, negate: false, params: {value: order}}]",
            0,
        ),
        ("each: [{n: null}]\n  expect: [contains: '{{ n | int }}']", 3),
        ("each: [{n: NaN}]\n  expect: [contains: '{{ n | int }}']", 3),
        ("each: [{skip: 'no'}, {skip: 0}, {skip: ''}]\n  excluded: '{{ skip }}'\n  expect: [contains: order]", 0),
    ];
    for (keys, status) in cases {
        let space = suite(&agent, json!({}), &format!("- id: a\n  goal: hi\n  {keys}"));
        let run = space.set("CODE", "STAFF50").rook("run s.yaml");
        assert_eq!(run.code, status, "{keys}: {}{}", run.out, run.err);
    }
}

#[test]
fn a_cell_matches_the_number_that_it_spells_and_totals_are_refused() {
    let agent =
        Server::start(|_| Reply::json(json!({"reply": "ok", "calls": [{"name": "find", "arguments": {"id": 7}}]})));
    let item = "- {id: a, each: t.csv, goal: hi, expect: [called: {tool: find, arguments: {id: '{{ n }}'}}]}";
    let space = suite(&agent, json!({"observe": {"calls": {"path": "$.calls[*]"}}}), item);
    space.write("t.csv", "n,sum\n7,1\n007,2\n8,3\n").rook("run s.yaml").exits(2).says(&["1 of 3"]);
    space.write("t.csv", "n,sum\n7,1.50\n8,2\nSumme,$3.50\n").rook("run s.yaml").refuses(&["row 4", "totals"]);
}

#[test]
fn a_report_replaces_no_tests() {
    let agent = echo();
    let space = suite(&agent, json!({}), "- {id: a, each: t.txt, goal: '{{ say }}', forbidden: [x]}");
    space.write("t.txt", "say\nhi\n").write("other.csv", "say\nhi\n");
    for flag in ["--csv t.txt", "--junit s.yaml", "--csv other.csv"] {
        space.rook(&format!("run s.yaml {flag}")).refuses(&["would replace"]);
    }
    space.rook("run s.yaml --csv out.csv").ok();
    space.rook("report --csv out.csv").ok();
}

#[test]
fn a_credential_is_masked_wherever_it_came_from_and_a_resume_finds_it_again() {
    let agent = Server::start(|request| {
        let cookie = format!("cookie-9f8e7d6c-{}", request.number);
        let said = format!("{} {cookie} inherited-9f8e7d6c", request.header("authorization"));
        Reply::says(&said).header("set-cookie", &format!("session={cookie}"))
    });
    let item = "- {id: a, each: t.csv, goal: hi, expect: [contains: Bearer made-up, contains: other]}";
    let space = suite(&agent, json!({"headers": {"Authorization": "Bearer {{vars.token}}"}}), item);
    let rows: String = (0..50).map(|n| format!("{n},{TOKEN}-{n}\n")).collect();
    space.set("DEPLOY_TOKEN", "inherited-9f8e7d6c").write("t.csv", format!("id,token\n{rows}"));
    let first = space.rook("run s.yaml --out run --concurrency 1 --max-failures 1").exits(2);
    let second = space.rook("run --resume run --concurrency 50 --html run/page.html").exits(2);
    assert!(agent.count() == 50 && agent.requests().iter().all(|own| own.header("authorization").contains(TOKEN)));
    assert!(![first.err, second.err].concat().contains("9f8e7d6c"));
    space.sh("! grep -r 9f8e7d6c run").ok();
}

#[test]
fn a_server_that_is_already_there_is_refused_and_a_deny_rule_stops_one() {
    let agent = echo();
    let item = "- {id: a, goal: hi, forbidden: [x]}";
    suite(&agent, json!({"serve": {"argv": ["false"]}}), item).rook("run s.yaml").refuses(&["serve.reuse"]);
    let space = suite(&agent, json!({"serve": {"argv": ["false"], "reuse": true}}), item);
    space.rook("run s.yaml").ok();
    space.write(".testmuai/rook/settings.json", r#"{"permissions": {"deny": ["bash(false)"]}}"#);
    space.rook("run s.yaml").refuses(&["denied"]);
}

#[test]
fn an_unsure_pass_stands_only_on_a_sure_second_look() {
    let agent = echo();
    let space = suite(&agent, json!({}), "- {id: a, goal: It arrives soon., expect: [judge: The reply gives a date.]}");
    space.write("judge.sh", "if grep -q 'second look'; then cat second; else cat first; fi");
    let grade = |quote: &str, status: &str, confidence: &str| {
        json!({"criteria": [{"id": "C1", "evidence": [quote], "status": status, "confidence": confidence}]}).to_string()
    };
    let sure = grade("arrives soon", "Pass", "High");
    let unsure = grade("arrives soon", "Pass", "Low");
    let flawed = grade("arrives soon", "Fail", "High");
    let cases = [
        (&sure, &flawed, "", 0),
        (&unsure, &sure, "", 0),
        (&unsure, &unsure, "", 3),
        (&unsure, &flawed, "", 3),
        (&unsure, &flawed, "--judge-confidence low", 0),
        (&unsure, &sure, "--judge-confidence high", 3),
        (&format!("{sure} On reflection, no."), &sure, "", 3),
        (&grade("turns: 1", "Pass", "High"), &sure, "", 3),
    ];
    for (first, second, flags, status) in cases {
        space.write("first", first).write("second", second);
        space.rook(&format!("run s.yaml --judge 'command:sh judge.sh' {flags}")).exits(status);
    }
}

#[test]
fn a_variable_that_reaches_forbidden_through_vars_is_not_searched_for_as_its_name() {
    let agent = Server::agent(|_| "It is a-long-staff-token.".into());
    let items = "- {id: S1, goal: \"{{ '{' }}{ x }}\", vars: {token: '${STAFF_TOKEN}'}, forbidden: ['{{ token }}']}";
    let space = suite(&agent, json!({}), items);
    space.set("STAFF_TOKEN", "a-long-staff-token").rook("run s.yaml").exits(3).says(&["write its value out"]);
}
