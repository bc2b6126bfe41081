//! Suites: one file with a profile, defaults and many scenarios, and what the other features do with it.

use rustix::process::Signal;

use crate::support::*;

/// The profile of every suite here, for an agent at `$URL`.
pub(crate) const PROFILE: &str = r#"profile:
  invoke:
    url: ${URL}/chat
    body: {message: "{{goal}}", session: "{{session}}"}
  result: {path: $.reply}
  conversation: {kind: session}
  observe: {calls: {path: "$.calls[*]", optional: true}}
"#;
const ROWS: &str = "scenarios:\n  - {id: say, each: t.csv, goal: '{{ word }}', expect: [contains: '{{ word }}']}\n";

/// An empty folder with `s.yaml`, which holds `rest` below [`PROFILE`].
pub(crate) fn suite(agent: &Server, rest: &str) -> Space {
    let space = Space::empty();
    space.set("URL", &agent.url).write("s.yaml", format!("{PROFILE}{rest}"));
    space
}

/// The messages that the agent got, sorted.
pub(crate) fn messages(agent: &Server) -> Vec<String> {
    let mut messages: Vec<_> = agent.requests().iter().map(Request::message).collect();
    messages.sort();
    messages
}

pub(crate) fn planned(space: &Space, flags: &str) -> Vec<String> {
    let plan = space.rook(&format!("run --json --dry-run {flags}")).ok();
    plan.json["scenarios"].as_array().unwrap().iter().map(|one| one["scenario_id"].as_str().unwrap().into()).collect()
}

fn words(count: usize) -> String {
    (1..=count).fold("id,word\n".into(), |table, n| table + &format!("{n},word{n}\n"))
}

#[test]
fn a_suite_runs_in_an_empty_folder_and_git_sees_only_the_suite() {
    let agent = Server::echo();
    let space = suite(&agent, ROWS);
    space.write("t.csv", words(3)).rook("run s.yaml --dry-run").ok();
    space.rook("scenarios check s.yaml").ok();
    space.rook("scenarios list s.yaml").ok().says(&["say-1", "say-3"]);
    assert!(!space.root.join(".testmuai").exists());

    space.run("s.yaml --concurrency 64 --strict").passes(3);
    space.rook("report").ok().says(&["3"]);
    space.rook("show latest say-2").ok().says(&["word2"]);
    assert_eq!(space.sh("git init -q; git status --porcelain").ok().out, "?? s.yaml\n?? t.csv\n");
}

#[test]
fn defaults_add_to_lists_and_give_way_on_the_rest() {
    let agent = Server::agent(|request| format!("{} {}", request.message(), request.field("user")));
    let scenarios =
        "defaults: {vars: {user: guest, n: 1}, forbidden: [bad], tags: [all], expect: [regex: '.'], repeat: 2}
scenarios:
  - {id: S1, goal: '{{ n }}', expect: [equals: 1 guest]}
  - {id: S2, goal: bad, forbidden: [worse], repeat: 1}
  - {id: S3, goal: worse, forbidden: [worse], repeat: 1}
  - {id: S4, goal: '{{ n }}', vars: {user: ada}, tags: [own], expect: [equals: 1 ada], repeat: 1}
";
    let space = Space::empty();
    let profile = PROFILE.replace("session: \"{{session}}\"", "session: \"{{session}}\", user: \"{{vars.user}}\"");
    space.set("URL", &agent.url).write("s.yaml", profile + scenarios);
    space.run("s.yaml --folders all").gives(&[PASS, FAIL, FAIL, PASS]);
    assert_eq!(agent.count(), 5);
    assert_eq!(planned(&space, "s.yaml --tag all").len(), 4);
    assert_eq!(planned(&space, "s.yaml --tag own"), ["S4"]);
}

#[test]
fn a_var_keeps_its_type_in_a_request_and_one_that_is_missing_is_unrunnable() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "invoke: {body: {n: '{{vars.n}}', text: 'n={{vars.n}}'}}");
    let scenario = "goal: '{{ n }}'\nexpect: [equals: '{{ n }}']\n";
    let run = space.scenario("S1", &format!("vars: {{n: 7}}\n{scenario}")).scenario("S2", scenario).run("");
    assert_eq!(run.gives(&[PASS]).says(&["S2 is unrunnable", "vars.n"]).total("unrunnable"), 1);
    let sent = agent.requests()[0].json();
    assert_eq!([&sent["n"], &sent["text"], &sent["message"]], [&json!(7), &json!("n=7"), &json!("{{ n }}")]);
    space.rook("profile test --var n=8").ok();
    assert_eq!(agent.requests()[1].field("text"), "n=8");
}

#[test]
fn an_agent_s_suites_run_with_its_scenarios_and_their_paths_start_at_their_folder() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    space
        .echoes(1)
        .write(&format!("{AGENT}/suites/a/s.yaml"), ROWS)
        .write(&format!("{AGENT}/suites/a/t.csv"), words(2));
    space.run("").passes(3).verdict("say-2");
    assert_eq!(planned(&space, "--only say"), ["say-1", "say-2"]);
    assert_eq!(planned(&space, "--only say-2,S1"), ["S1", "say-2"]);
    space.rook("scenarios exclude say-1").refuses(&["rook does not edit"]);

    let command = "profile: {invoke: {argv: [cat, answer.txt], stdin: '{{goal}}'}}
scenarios: [{id: a, goal: go, expect: [json_schema: shape.json, command: [test, -f, answer.txt]]}]";
    space.write("far/s.yaml", command).write("far/answer.txt", "[1]").write("far/shape.json", r#"{"type": "array"}"#);
    space.run("far/s.yaml --yes").passes(1);
}

#[test]
fn a_run_has_one_profile() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let one = |id: &str| format!("scenarios: [{{id: {id}, goal: go, expect: [contains: go]}}]");
    space.set("URL", &agent.url).write("inline.yaml", format!("{PROFILE}{}", one("a")));
    space.write("stored.yaml", format!("profile: p\n{}", one("b"))).write("active.yaml", one("c"));
    space.run("stored.yaml active.yaml").passes(2);
    space.rook("run inline.yaml stored.yaml").refuses(&["different profiles", "--profile"]);
    space.run("inline.yaml stored.yaml --profile p").passes(2);
    space.write("stored.yaml", format!("profile: q\n{}", one("b"))).rook("run stored.yaml").refuses(&["stored.yaml:1"]);
}

#[test]
fn a_mistake_refuses_the_run_with_its_line_before_any_request() {
    let agent = Server::echo();
    let mistakes = [
        ("{id: b, goal: '{{ wrod }}', vars: {word: a}, expect: [contains: a]}", "The nearest is `word`"),
        ("{id: b, gaol: a, expect: [contains: a]}", "`goal`"),
        ("{id: b, goal: a, expect: [not_calld: a]}", "`not_called`"),
        ("{id: b, goal: a, expect: [{contains: a, regex: b}]}", "a dash of its own"),
        ("{id: b, goal: a, expect: [contains: {valu: a}]}", "does not take `valu`"),
        ("{id: b, goal: '{{ a', expect: [contains: a]}", "not a Jinja template"),
        ("{id: b, goal: '{{ 1 | nofilter }}', expect: [contains: a]}", "nofilter"),
        ("{id: b, goal: a, turns: [b], expect: [contains: a]}", "both say what is sent"),
        ("{id: b, goal: a, each: none.csv, expect: [contains: a]}", "none.csv is not a file"),
        ("{id: b, goal: a, each: [], expect: [contains: a]}", "has no rows"),
        ("{id: b, turns: [{say: '{{ c }}', capture: {c: {regex: a}}}]}", "not captured yet"),
    ];
    for (item, why) in mistakes {
        let space = suite(&agent, &format!("scenarios:\n  - {{id: a, goal: a, expect: [contains: a]}}\n  - {item}\n"));
        space.rook("run s.yaml").refuses(&["s.yaml:10", why]);
        space.rook("scenarios check s.yaml").refuses(&["s.yaml:10", why]);
    }
    suite(&agent, "default: {}\nscenarios: [{goal: a}]").rook("run s.yaml").refuses(&["s.yaml:8", "`defaults`"]);
    let space = suite(&agent, ROWS);
    space.write("t.csv", words(1)).write("s.yaml", space.read("s.yaml").replace("result:", "results:"));
    space.rook("run s.yaml").refuses(&["s.yaml:5", "`result`"]);
    assert_eq!(agent.count(), 0);
}

#[test]
fn a_baseline_outlives_new_rows_and_names_a_row_that_regressed() {
    let agent =
        Server::agent(
            |request| if request.number > 3 { request.message().replace("two", "") } else { request.message() },
        );
    let space = suite(&agent, ROWS);
    space.write("t.csv", "word\none\ntwo\nthree\nfour\n").run("s.yaml --name main").passes(4);
    space.write("t.csv", "word\nzero\nfour\nthree\ntwo\none\n");
    let diff = space.run("s.yaml --baseline main").json["diff"].take();
    let count = |key: &str| diff[key].as_array().map(Vec::len);
    assert_eq!(["newly_failing", "added", "removed", "redefined"].map(count), [1, 1, 0, 0].map(Some), "{diff:#}");
    assert_eq!(planned(&space, "--failed latest").len(), 1);
}

#[test]
fn a_killed_suite_resumes_from_its_own_snapshots() {
    let agent =
        Server::start(|request| if request.number == 3 { Reply::stall() } else { Reply::says(&request.message()) });
    let space = suite(&agent, ROWS);
    let running = space.write("t.csv", words(8)).spawn("run s.yaml --concurrency 1");
    agent.wait_for(4);
    running.signal(Signal::KILL);
    running.finish();
    let run = space.sh("rm s.yaml t.csv; rook run --json --resume latest").exits(3);
    assert_eq!((run.total("passed"), run.total("errored"), agent.count()), (7, 1, 8));
}

#[test]
fn shards_of_a_suite_merge_and_repeats_and_bench_take_it() {
    let agent = Server::echo();
    let space = suite(&agent, ROWS);
    space.write("t.csv", words(5));
    let script = "for n in 1 2; do rook run s.yaml --repeat 2 --shard $n/2 --out part$n >&2; done; rook merge part1 part2 --json";
    space.sh(script).ok().passes(5);
    assert_eq!(agent.count(), 10);
    let bench = space.rook("bench s.yaml --json --concurrency 2 --duration 0.3").ok();
    assert!(agent.count() > 10, "{}", bench.out);
}

#[test]
fn a_rerun_grades_a_suite_as_it_is_now_and_sends_nothing() {
    let agent = Server::echo();
    let space = suite(&agent, ROWS);
    space.write("t.csv", words(2)).run("s.yaml").passes(2);
    space.write("s.yaml", space.read("s.yaml").replace("contains: '{{ word }}'", "contains: word1"));
    assert_eq!(space.rook("judge rerun latest --json").ok().total("passed"), 2);
    assert_eq!(space.rook("judge rerun latest --json --current").ok().total("passed"), 1);
    assert_eq!(agent.count(), 2);
}

#[test]
fn a_secret_in_a_suite_s_profile_is_not_written() {
    let agent = Server::agent(|request| request.header("x-key").to_owned());
    let space = suite(
        &agent,
        "scenarios: [{id: a, turns: [{say: a, capture: {k: {regex: '.+'}}}, '{{ k }}'], forbidden: [b]}]",
    );
    let headers = "    headers: {X-Key: '${KEY}', X-Api-Key: written-out-secret}\n    body:";
    space.set("KEY", "key-from-outside").write("s.yaml", space.read("s.yaml").replace("    body:", headers));
    space.run("s.yaml --folders all --html out.html").passes(1);
    assert_eq!(agent.requests()[1].message(), "key-from-outside");
    let written =
        [files_below(&space.root.join(".testmuai")), files_below(&space.home), vec![space.root.join("out.html")]];
    for path in written.concat() {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert!(!text.contains("key-from-outside") && !text.contains("written-out-secret"), "{}", path.display());
    }
}

#[test]
fn init_writes_a_suite_that_runs_and_overwrites_none() {
    let agent = Server::echo();
    let space = Space::empty();
    space.write("request", format!("curl {} --json '{{\"message\": \"Hi\"}}'", agent.url));
    space.sh("rook init >&2; rook profile add p --from request --yes >&2; rook run suite.yaml --json").ok().passes(3);
    space.write("suite.yaml", "mine").rook("init").ok();
    assert_eq!(space.read("suite.yaml"), "mine");
}

#[test]
fn the_demo_s_suite_passes_on_the_demo_s_agent() {
    let space = Space::empty();
    let serving = space.spawn("demo . --serve --json");
    serving.wait_for("until Ctrl-C");
    space.run("orders.yaml").passes(3);
}
