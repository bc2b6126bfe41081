//! Hostile sizes are refused by name, and memory does not follow what the agent says.

use crate::support::*;

/// `rook run --json`, with at most 1 GB of data and a minute of CPU time.
fn capped(space: &Space) -> Output {
    space.sh("ulimit -d 1000000; ulimit -t 60; rook run --json")
}

#[test]
fn an_endless_reply_a_gzip_bomb_and_deep_nesting_cost_one_scenario_each() {
    let bomb = crate::network::gzip(&vec![b' '; 4 << 20]);
    let agent = Server::start(move |request| match request.field("id").as_str() {
        "S1" => Reply::stream(std::iter::repeat(vec![b' '; 1 << 16])),
        "S2" => Reply::text(bomb.clone()).header("content-encoding", "gzip"),
        "S3" => Reply::text("[".repeat(100_000)),
        _ => Reply::says(&request.message()),
    });
    let space = Space::calling(&agent, "");
    capped(space.echoes(1)).errs("S1", &["32 MiB", "limits.reply_bytes"]);
    capped(space.settings(json!({"limits": {"reply_bytes": 1 << 20}})).echoes(4))
        .errs("S2", &["1 MiB"])
        .gives(&[UNVERIFIED, UNVERIFIED, UNVERIFIED, PASS]);
    let space = Space::shell("yes", "");
    capped(space.echoes(1)).errs("S1", &["limits.reply_bytes"]);
}

#[test]
fn a_hostile_yaml_file_is_refused() {
    let aliases: String = (1..30).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let files = [
        (format!("k0: &a0 [x]\n{aliases}exercises: *a29\n"), "alias"),
        (format!("exercises: {}{}", "[".repeat(50_000), "]".repeat(50_000)), "128"),
        (format!("goal: {}", "x".repeat(5 << 20)), "limits.yaml_bytes"),
    ];
    for (text, cause) in files {
        capped(Space::shell("true", "").scenario("S1", &text)).refuses(&["S1.yaml", cause]);
    }
}

#[test]
fn a_regex_that_backtracks_without_end_decides_nothing() {
    let space = Space::shell("echo $1", "");
    capped(space.scenario(
        "S1",
        &checking(&"a".repeat(60), r"{check: regex, negate: true, params: {pattern: '^(a|a|aa)*\1(?=b)'}}"),
    ))
    .gives(&[UNVERIFIED])
    .says(&["backtrack"]);
}

#[test]
fn too_many_files_or_too_large_an_artifact_is_said_and_not_passed() {
    let space = Space::shell(
        "cd $2; echo 123456789 > big.txt; if [ $1 = many ]; then touch a b c d; fi; echo ok",
        "observe: {filesystem: ['{{workdir}}']}",
    );
    space.settings(json!({"limits": {"observed_files": 3, "artifact_bytes": 5}}));
    let run = space
        .scenarios(2, |n| checking(["many", "big"][n - 1], "{check: file, params: {path: big.txt, contains: '123'}}"))
        .run("")
        .gives(&[UNVERIFIED; 2]);
    assert_holds(run.response("S1"), &["limits.observed_files"]);
    assert_holds(run.response("S2"), &["limits.artifact_bytes"]);
}

#[test]
fn memory_does_not_follow_the_volume_of_replies() {
    let body = json!({"reply": "words ".repeat(17_000)}).to_string();
    let agent = Server::start(move |_| Reply::text(body.clone()));
    let peaks = [40, 400].map(|count| {
        let space = Space::calling(&agent, "");
        space.scenarios(count, |_| expecting("x", "words"));
        ["run --json", "report --json --html r.html --junit j.xml"].map(|command| {
            let (output, peak) = space.spawn(command).finish_with_peak();
            (output.passes(count as u64), peak).1
        })
    });
    // The further 360 replies are 36 MB, and the evidence holds each three times.
    for n in 0..2 {
        assert!(peaks[1][n] < peaks[0][n] + 25_000, "{peaks:?} KiB");
    }
}

#[test]
fn a_check_that_takes_too_long_is_given_up() {
    let agent = Server::agent(|_| "a ".repeat(200_000));
    let matching = |pattern: &str| checking("go", &format!("{{check: regex, params: {{pattern: '{pattern}'}}}}"));
    let space = Space::calling(&agent, "");
    space.scenario("S1", &matching("(?=.*refund)(?=.*order)")).scenario("S2", &matching(r"(?=.*\brefund)a"));
    space.settings(json!({"limits": {"check_seconds": 3}})).run("").gives(&[FAIL, UNVERIFIED]).says(&["check_seconds"]);
    let halted = space.settings(json!({"limits": {"check_seconds": 1000}})).rook("run --json --only S2 --deadline 2");
    assert_eq!((&halted.json["halted"], halted.total("unjudged")), (&json!(true), 1), "{}", halted.err);
}

#[test]
fn a_reply_that_would_cost_far_more_than_its_size_costs_one_scenario_at_most() {
    let agent = Server::start(|request| match request.field("id").as_str() {
        "S1" => Reply::says(&json!({"k".repeat(100_000): vec![0; 30_000]}).to_string()),
        _ => Reply::text(format!(r#"{{"reply":"ok","x":[{}0]}}"#, "0,".repeat(15_000_000))),
    });
    let space = Space::calling(&agent, "");
    space.scenario("S1", &checking("go", "{check: json_path, params: {path: $..price, exists: false}}"));
    capped(space.scenario("S2", &expecting("go", "ok"))).gives(&[PASS, UNVERIFIED]);
}

#[test]
fn yaml_is_weighed_by_what_it_means() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let tagged = format!("goal: go\ntitle: !!str x\nwhy: &a {}\ntags: [{}]", "x".repeat(1 << 20), "*a,".repeat(3000));
    capped(space.scenario("S1", &tagged)).refuses(&["aliases"]);
    let deep = format!("goal: go\nexercises: {}{}", "[\"]\",".repeat(200_000), "]".repeat(200_000));
    capped(space.scenario("S1", &deep)).refuses(&["128"]);
    space.scenario("S1", &expecting(&"{".repeat(5000), "{")).run("").passes(1);
}

#[test]
fn an_import_stops_at_a_hundred_errors_and_writes_nothing_that_a_run_refuses() {
    let space = Space::shell("true", "");
    let import = |rows: String| space.write("t.csv", format!("goal,contains\n{rows}")).rook("scenarios import t.csv");
    import("g,\n".repeat(5000)).refuses(&["t.csv:102", "after 100 errors"]);
    import("g,\n".repeat(1_100_000)).refuses(&["1,000,000"]);
    import(format!("{},ok\n", "x".repeat(5 << 20))).refuses(&["yaml_bytes"]);
}
