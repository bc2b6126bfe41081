//! Cost, CSV, `rook compare`, and `rook run --watch`.

use rustix::process::Signal;

use crate::support::*;

fn suite(agent: &Server, scenarios: &str) -> String {
    let profile = |model: &str, pricing: &str| {
        let invoke = json!({"url": agent.url, "body": {"message": "{{goal}}", "model": model}});
        format!(
            "  {model}: {{invoke: {invoke}, result: {{path: $.reply}}, observe: {{usage: true}}, pricing: {pricing}}}\n"
        )
    };
    let big = profile("big", "{input: 10, output: 30, cached_input: 1}");
    format!("profiles:\n{big}{}scenarios:\n{scenarios}", profile("small", "{input: 1, output: 2}"))
}

/// The small model cannot say a number.
fn models() -> Server {
    Server::start(|request| {
        let message = request.message();
        let reply =
            if request.field("model") == "small" { message.replace(char::is_numeric, "?") } else { message.clone() };
        let usage =
            json!({"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}});
        Reply::json(if message == "uncounted" {
            json!({"reply": reply})
        } else {
            json!({"reply": reply, "usage": usage})
        })
    })
}

#[test]
fn cost_follows_the_pricing_and_is_unknown_without_usage() {
    let agent = models();
    let space = Space::empty();
    let scenarios = "- {id: S1, goal: a, expect: [cost: 0.0058]}\n- {id: S2, goal: b, expect: [cost: {max: 0.005}]}\n- {id: S3, goal: uncounted, expect: [cost: 9]}";
    space.write("s.yaml", suite(&agent, scenarios));
    let run = space
        .run("s.yaml --profile big --folders all --markdown m.md --junit j.xml --html r.html")
        .gives(&[PASS, FAIL, UNVERIFIED]);
    assert_eq!(run.json["report"]["metrics"]["cost"], 0.0116);
    assert_holds(space.read("m.md"), &["cost at least 0.0116 (1 attempt of unknown cost)"]);
    assert_holds(space.read("r.html"), &["≥ 0.0116", "unknown for 1 attempt"]);
    assert_holds(space.read("j.xml"), &["cost: 0.0058"]);
    space.rook("judge rerun latest --json").gives(&[PASS, FAIL, UNVERIFIED]);
    space.write("s.yaml", suite(&agent, scenarios).replace("usage: true", "usage: false"));
    space.rook("run s.yaml").refuses(&["no tokens to price"]);
}

#[test]
fn cached_tokens_that_are_counted_apart_still_count() {
    let usage = json!({"inputTokens": 10, "cachedInputTokens": 5000, "outputTokens": 20});
    let agent = Server::start(move |_| Reply::json(json!({"reply": "a", "usage": usage})));
    Space::calling(&agent, "observe: {usage: true}")
        .scenario("S1", "goal: a\nexpect: [tokens: 100]")
        .run("")
        .gives(&[FAIL]);
}

#[test]
fn several_profiles_end_in_a_comparison() {
    let agent = models();
    let space = Space::empty();
    let rows: Vec<_> = (1..=8).map(|n| json!({"n": n})).collect();
    let scenarios = format!(
        "- {{id: sum, each: {}, goal: 'say {{{{ n }}}}', expect: [contains: '{{{{ n }}}}']}}\n- {{id: word, goal: hi, expect: [contains: hi]}}",
        json!(rows)
    );
    space.write("s.yaml", suite(&agent, &scenarios));
    let both = space.rook("run s.yaml --json --strict --name v --markdown m.md --csv all.csv").exits(2);
    assert!(both.err.ends_with("gate failed (exit 2): the run through `small` fell short\n"));
    let compared = space
        .rook("compare v-big v-small --json")
        .ok()
        .says(&["-88.9 points, a change too large to be chance (p = 0.008)"])
        .json;
    assert_eq!(compared["runs"], both.json["comparison"]["runs"]);
    assert_eq!([&compared["runs"][0]["cost"], &compared["runs"][1]["cost"]], [0.0522, 0.0108]);
    assert!((compared["runs"][0]["pass_rate_interval"][0].as_f64().unwrap() - 0.7009).abs() < 0.001);
    assert_eq!(compared["differing"].as_array().unwrap().len(), 8);
    assert_holds(space.read("m.md"), &["2 runs differ on 8 of 9 scenarios.", "| Pass | Fail |"]);
    assert_eq!([space.read("all.csv"), space.read("all.big.csv")].map(|text| text.lines().count()), [19, 10]);
}

#[test]
fn no_cell_of_the_csv_can_become_a_formula() {
    const REPLIES: [&str; 6] = ["=1+1", " @SUM(A1)", "-2+3", "\t+cmd", "a;=B1", "＝1"];
    let agent = Server::agent(|request| REPLIES[request.number].into());
    let space = Space::calling(&agent, "");
    space.scenario("S1", "title: =HYPERLINK(1)\ngoal: '@go'\nexpect: [contains: x]").run("--repeat 6 --csv r.csv");
    let rows: Vec<_> =
        csv::Reader::from_path(space.root.join("r.csv")).unwrap().records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), REPLIES.len());
    for piece in rows.iter().flatten().flat_map(|cell| cell.split([';', '\t'])) {
        assert!(!piece.trim_start().starts_with(['=', '+', '-', '@', '＝']), "{piece}");
    }
    assert!(rows.iter().any(|row| &row[17] == "'=1+1"));
}

#[test]
fn a_watch_runs_what_changed_or_did_not_pass() {
    let agent = Server::echo();
    let space = Space::empty();
    let suite = |more: &str| {
        let invoke = json!({"url": agent.url, "body": {"message": "{{goal}}", "more": more}});
        let row = "{id: row, each: rows.csv, goal: '{{ say }}', expect: [contains: '{{ want }}']}";
        let checked = "{id: checked, goal: checked, expect: [command: [sh, check.sh]]}";
        format!("profile: {{invoke: {invoke}, result: {{path: $.reply}}}}\nscenarios: [{row}, {checked}]")
    };
    space
        .write("s.yaml", suite(""))
        .write("check.sh", "exit 0")
        .write("rows.csv", "id,say,want\na,a,a\nb,b,x\nc,c,c\n");
    let watch = space.spawn("run s.yaml --watch --yes --markdown m.md");
    let mut rounds = 0;
    let mut asked = 0;
    let mut next_round = || {
        rounds += 1;
        wait_until("a round ends", || (watch.stdout() + &watch.stderr()).matches("Watching").count() >= rounds);
        let mut messages: Vec<_> = agent.requests()[asked..].iter().map(Request::message).collect();
        asked += messages.len();
        messages.sort();
        messages.join(" ")
    };
    assert_eq!(next_round(), "a b c checked");
    space.write("rows.csv", "id,say,want\na,a,a\nb,b,x\nc,c,zz\n");
    assert_eq!(next_round(), "b c");
    space.write("s.yaml", "scenarios: [");
    assert_eq!(next_round(), "");
    space.write("rows.csv", "id,say,want\na,a,a\nb,b,b\nc,c,c\n").write("s.yaml", suite(""));
    assert_eq!(next_round(), "b c");
    space.write("check.sh", "exit 1");
    assert_eq!(next_round(), "checked");
    space.write("s.yaml", suite("new"));
    assert_eq!(next_round(), "a b c checked");
    watch.signal(Signal::INT);
    watch.finish().exits(130).says(&[
        "1 broken: row-c",
        "2 fixed: row-b, row-c",
        "1 broken: checked",
        "4 of 4 scenarios passed",
    ]);
    space.rook("run s.yaml --watch --json").refuses(&["--json is one document"]);
}

#[test]
fn a_watch_misses_no_edit_to_a_prompt_even_during_a_run() {
    let space = Space::empty();
    let agent = "[sh, -c, 'cat prompt.*; touch started; until [ -e go-on ]; do sleep 0.05; done']";
    let profile = format!("{{kind: command, invoke: {{argv: {agent}, stdin: '{{{{goal}}}}'}}}}");
    space.write("s.yaml", format!("profile: {profile}\nscenarios: [{{id: a, goal: g, expect: [contains: good]}}]"));
    let watch = space.write("prompt.txt", "good").spawn("run s.yaml --watch");
    wait_until("the agent is called", || space.root.join("started").exists());
    space.write("prompt.txt", "worse").write("go-on", "");
    wait_until("the edit is noticed", || watch.stdout().contains("1 broken: a"));
}

#[test]
fn one_of_a_suite_s_profiles_is_compared_with_its_own_baseline() {
    let agent = models();
    let space = Space::empty();
    let written = suite(&agent, "- {id: S1, goal: say 1, expect: [contains: '1']}");
    space.write("s.yaml", &written).run("s.yaml --name main");
    space.write("s.yaml", written.replace(r#""model":"big""#, r#""model":"small""#));
    for baseline in ["latest", "main --baseline-optional"] {
        space.rook(&format!("run s.yaml --profile big --fail-on regression --baseline {baseline}")).exits(2);
    }
}

#[test]
fn the_runs_of_several_profiles_share_one_budget() {
    let agent = models();
    let judge = Server::start(|_| completion(ruling(&[("C1", "hello", PASS)])));
    let space = Space::empty();
    space.model(&judge).write("s.yaml", suite(&agent, "- {id: S1, goal: hello, expect: [judge: It greets.]}"));
    space.rook("run s.yaml --budget 1 --strict").exits(3).says(&["the budget of 1 credits was reached"]);
    assert_eq!(judge.count(), 1);
}

#[test]
fn a_signal_between_two_profiles_runs_stops_the_command() {
    let agent = Server::start(|request| match request.path.as_str() {
        "/token" => Reply::stall(),
        _ => Reply::says("a"),
    });
    let invoke = json!({"url": agent.url, "body": "{{goal}}"});
    let auth = json!({"kind": "request", "request": {"url": format!("{}/token", agent.url)}, "token_path": "$.token"});
    let scenarios = json!([{"id": "s", "goal": "a", "expect": [{"contains": "a"}]}]);
    let suite = json!({"profiles": {"one": {"invoke": invoke}, "two": {"invoke": invoke, "auth": auth}}, "scenarios": scenarios});
    let space = Space::empty();
    let running = space.write("s.yaml", suite.to_string()).spawn("run s.yaml --strict");
    agent.wait_for(2);
    running.signal(Signal::TERM);
    running.finish().exits(143).says(&["before the run began"]);
}

#[test]
fn a_watch_does_not_take_a_module_for_a_script_whose_name_holds_its_own() {
    let space = Space::empty();
    let suite = "profile: {invoke: {argv: [sh, main.sh, '{{goal}}']}}\nscenarios:\n\
        - {id: a, goal: g, expect: [contains: good]}\n- {id: b, goal: g, expect: [command: [sh, test_agent.sh]]}";
    space.write("main.sh", ". ./agent.sh").write("agent.sh", "echo good").write("test_agent.sh", "exit 0");
    let watch = space.write("s.yaml", suite).spawn("run s.yaml --watch --yes");
    wait_until("a round ends", || (watch.stdout() + &watch.stderr()).contains("Watching"));
    space.write("agent.sh", "echo worse");
    wait_until("the edit is noticed", || watch.stdout().contains("1 broken: a"));
}
