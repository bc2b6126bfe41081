//! What a release offered and stored keeps working. The folders in `fixtures` were written by releases, and never change.

use std::collections::BTreeSet;

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

fn version_1() -> Space {
    let space = Space::empty();
    space.sh(&format!("cp -R {FIXTURES}/v1/workspace/. .; cp -R {FIXTURES}/v1/home $ROOK_HOME; sed -i \"s|/workspace|$PWD|\" $ROOK_HOME/*.json")).ok();
    space
}

#[test]
fn runs_of_version_1_open_resume_and_serve_as_baselines() {
    let space = version_1();
    for name in ["finished", "halted"] {
        let report = space.rook(&format!("report {name} --json --html r.html")).ok();
        assert_eq!(
            report.json["report"]["totals"],
            space.yaml(&report.dir().join("report.yaml").to_string_lossy())["totals"]
        );
    }
    let totals = |output: Output| ["passed", "failed", "unverifiable", "not_run"].map(|name| output.total(name));
    assert_eq!(totals(space.rook("report killed --json")), [1, 1, 0, 2]);
    assert_eq!(totals(space.run("--resume halted")), [2, 1, 1, 0]);
    assert_eq!(totals(space.run("--resume killed")), [1, 1, 2, 0]);
    assert_eq!(totals(space.run("--resume killed --resend")), [2, 1, 1, 0]);
    assert_eq!(totals(space.rook("judge rerun finished --json")), [2, 1, 1, 0]);
    assert_eq!(space.run("--baseline finished --fail-on regression").json["diff"]["shared"], 4);
    assert_eq!(space.rook("mcp list --json").json["servers"][0]["state"], "enabled");
    assert_eq!(
        Space::empty().rook(&format!("sync --pull --json --remote file://{FIXTURES}/v1/remote")).ok().json["agents"][0]
            ["runs"],
        1
    );
}

/// A workspace whose runs have repeats, probes and a judge, and the server that its probe reads.
fn version_1_judged() -> (Space, Server) {
    let space = Space::empty();
    let state = Server::start(|_| Reply::json(json!({"order": "open"})));
    space.set("STATE_URL", &state.url).set("ROOK_JUDGE", "command:sh judge.sh");
    space.sh(&format!("cp -R {FIXTURES}/v1-judged/workspace/. .")).ok();
    (space, state)
}

#[test]
fn released_runs_with_repeats_probes_and_a_judge_open_resume_and_are_graded_again() {
    let (space, state) = version_1_judged();
    let totals = |output: Output| ["passed", "failed", "unverifiable", "not_run"].map(|name| output.total(name));
    assert_eq!(totals(space.rook("report finished --json --html r.html").ok()), [3, 1, 0, 0]);
    // Saved probes are found by their fingerprints, so nothing is read or run again, and no grant is needed.
    assert_eq!(totals(space.rook("judge rerun finished --json").ok()), [3, 1, 0, 0]);
    assert_eq!(state.count(), 0);
    assert_eq!(totals(space.rook("report killed --json").ok()), [2, 0, 0, 2]);
    assert_eq!(totals(space.run("--resume killed --resend --yes")), [3, 1, 0, 0]);
    let diff = &space.run("--baseline finished --fail-on regression --yes").json["diff"];
    assert_eq!((&diff["shared"], &diff["redefined"]), (&json!(4), &json!([])));
    assert_eq!(diff["changed"], json!({"agent": false, "tests": false, "profile": false, "judge": false}));
}

#[test]
fn packed_runs_of_a_suite_open_resume_and_are_graded_again() {
    let space = Space::empty();
    space.sh(&format!("cp -R {FIXTURES}/v2/workspace/. .")).ok();
    let totals = |output: Output| ["passed", "failed", "unverifiable", "not_run"].map(|name| output.total(name));
    let report = space.rook("report finished --json --html r.html --csv r.csv").ok();
    let saved = space.yaml(&report.dir().join("report.yaml").to_string_lossy());
    assert_eq!(
        [&report.json["report"]["totals"], &report.json["report"]["metrics"]],
        [&saved["totals"], &saved["metrics"]]
    );
    assert_eq!(totals(report), [4, 1, 0, 0]);
    space.rook("show finished judged").says(&["Pass from command:sh judge.sh", "cost 0.0014"]);
    space.rook("export finished").ok();
    assert_eq!(totals(space.rook("judge rerun finished --json --yes").ok()), [4, 1, 0, 0]);
    assert_eq!(totals(space.run("--resume halted --yes")), [4, 1, 0, 0]);
    let judges = "--judge 'command:sh judge.sh' --judge-votes 2 --judge-confidence high";
    let diff = &space.run(&format!("suite.yaml --baseline finished --fail-on regression --yes {judges}")).json["diff"];
    assert_eq!(diff["shared"], 5);
    assert_eq!(diff["changed"], json!({"agent": false, "tests": false, "profile": false, "judge": false}));
    assert_eq!(
        space.rook("judge calibrate .testmuai/rook/labels.jsonl --json --judge 'command:sh judge.sh'").ok().json["rows"],
        1
    );
}

#[test]
fn released_recordings_snapshots_marks_and_runs_through_the_gateway_still_serve() {
    let shop = shop::Shop::start();
    let space = Space::empty();
    space.sh(&format!("cp -R {FIXTURES}/v2-recorded/workspace/. .")).ok();
    space.set("AGENT_URL", &shop.agent.url).set("ROOK_JUDGE", "command:sh judge.sh");
    let replayed = space.run("suite.yaml --replay --baseline replayed --yes").passes(3);
    assert_eq!(
        replayed.json["diff"]["changed"],
        json!({"agent": false, "tests": false, "profile": false, "judge": false})
    );
    space.rook("show recorded turns --prompts").ok().says(&["Model request 4, in turn 2", "paid back"]);
    space.rook("judge rerun recorded --json --yes").passes(3);
    space.rook("audit replayed --html a.html").ok();
    assert_eq!(space.rook("judge calibrate .testmuai/rook/labels.jsonl --json").ok().json["rows"], 1);
    space.sh("sed -i s/shipped/lost/ suite.snapshots/where.yaml").ok();
    assert_eq!(space.run("suite.yaml --replay --yes").total("failed"), 1);
}

/// Baselines, shards and workers compare these, so a hash that moved would set every release apart from the last.
#[test]
fn the_hashes_of_scenarios_and_profiles_are_the_released_ones() {
    let (space, _state) = version_1_judged();
    let plan = std::fs::read_to_string(space.run("--repeat 2 --yes").dir().join("plan.jsonl")).unwrap();
    let lines: Vec<Value> = plan.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let definitions: Vec<_> = lines[1..].iter().map(|entry| entry["definition"].as_str().unwrap()).collect();
    assert_eq!(
        definitions,
        [
            "3ff6677a0aa0ae5a46ede02d",
            "f97517f1aaff5cd327799007",
            "ced9b02c4b606abf8ca69c6d",
            "d2e72c8ae3eeead0e108fb05"
        ]
    );
    assert_eq!(
        lines[0]["pins"]["profile_revision"],
        "sha256:9ed1f98bd7a015b07e6ff89aa620db345ef76c9e76ee414b46594b997c16cb06"
    );
    assert_eq!(
        lines[0]["pins"]["tree_hash"],
        "sha256:029a6d47bb701f3d63cb87161fd174045b97732ba1961a6a7a5f94931d251f38"
    );
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let changes = [
        ("sed -i '1s/\"version\":1/\"version\":3/' .testmuai/rook/projects/*/agents/*/runs/*/plan.jsonl", "report"),
        ("sed -i 's/\"v\":1/\"v\":3/' .testmuai/rook/projects/*/agents/*/runs/*/journal.jsonl", "run --resume latest"),
        ("echo '{\"version\": 3}' > .testmuai/rook/settings.json", "scenarios list"),
        ("echo '{\"version\": 3}' > $ROOK_HOME/env.json", "env list"),
    ];
    for (change, command) in changes {
        version_1().sh(&format!("{change}; rook {command}")).refuses(&["format version 3", "Update rook"]);
    }
}

fn shape(path: String, value: &Value, found: &mut BTreeSet<String>) {
    let kind = match value {
        // These hold the user's own files, or a standard's format.
        Value::Object(_) if [".schema", ".profile", ".scenario"].contains(&path.as_str()) => "object",
        Value::Object(map) if !map.is_empty() => {
            return map.iter().for_each(|(key, item)| shape(format!("{path}.{key}"), item, found));
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().for_each(|item| shape(format!("{path}[]"), item, found));
        }
        Value::Object(_) => "object",
        Value::Array(_) => "list",
        Value::String(_) => "text",
        Value::Number(_) => "number",
        Value::Bool(_) => "flag",
        Value::Null => "null",
    };
    // Whether node is installed, and whether the limit is bounded, depend on the machine.
    found.insert(if [".node", ".open_files", ".method"].contains(&path.as_str()) {
        path
    } else {
        format!("{path}: {kind}")
    });
}

/// A line may be added to the snapshot. One that goes, or changes, breaks a promise.
#[test]
fn json_keeps_its_shape() {
    let space = version_1();
    let agent = Server::agent(|_| "Hello there".into());
    let model = Server::start(|_| {
        completion(ruling(&[("C1", "reply", PASS)]).replacen('{', r#"{"answer":"a","command":"rook run","#, 1))
    });
    space
        .model(&model)
        .write("t.csv", "goal,contains,reply,criterion,label\ng,c,reply,Kind.,fail\n")
        .write("c.txt", format!("curl {} -d q=hi -H 'X-Session-Id: 1'", agent.url));
    space
        .write(".claude/agents/desk.md", "---\nname: desk\ntools: Bash\n---\n")
        .set("EDITOR", "true")
        .set("STORE", &format!("file://{}/store", space.root.display()));
    let lines = [
        "run --only SC-001 --name one",
        "run --repeat 2 --baseline finished --strict",
        "run --dry-run",
        "run --concurrency 0",
        "run --only none",
        "run --resume halted",
        "report finished",
        "show finished SC-002",
        "export one",
        "diff finished one",
        "compare finished one",
        "run --shard 1/1 --only SC-001 --out shard",
        "merge shard",
        "judge rerun one",
        "judge calibrate t.csv",
        "status",
        "sync --remote $STORE",
        "plan",
        "doctor",
        "update",
        "update auto",
        "project",
        "project use default",
        "agent",
        "agent use shop",
        "init",
        "env set A b",
        "env list",
        "env show A",
        "env rm A",
        "mcp list",
        "mcp get notes",
        "scenarios list",
        "scenarios check",
        "scenarios show SC-001",
        "scenarios add --goal a --contains a",
        "scenarios import t.csv",
        "scenarios exclude SC-001 none",
        "scenarios delete SC-005",
        "profile add web --from c.txt",
        "profile list",
        "profile show",
        "profile test",
        "profile fix",
        "profile curl",
        "profile edit",
        "bench --concurrency 2 --duration 2 --only SC-002 --isolation",
        "profile use local",
        "profile rm web",
        "generate --class adversarial --total 1",
        "ask why",
        "schema scenario",
        "completions bash",
        "man",
        "help",
        "demo",
    ];
    let mut snapshot = String::new();
    for line in lines.into_iter().map(|line| (line, "")).chain([("explore", "ROOK_MODEL= ")]) {
        let output = space.sh(&format!("{}rook --json {}", line.1, line.0));
        let mut found = BTreeSet::new();
        assert!(output.json.is_object(), "{line:?}: {output:?}");
        shape(String::new(), &output.json, &mut found);
        snapshot += &format!(
            "rook {} (exit {})\n{}",
            line.0,
            output.code,
            found.iter().map(|line| format!("  {line}\n")).collect::<String>()
        );
    }
    expect_test::expect_file![format!("{FIXTURES}/json-shapes.txt")].assert_eq(&snapshot);
}

#[test]
fn every_command_gives_one_json_document_when_it_fails() {
    for (words, _) in crate::manual::commands() {
        for flags in ["--no-such-flag", "--env-file missing.env"] {
            let failed = Space::empty().rook(&format!("{words} --json {flags}")).exits(1);
            assert!(failed.json["error"].is_string(), "{words} {flags}: {failed:?}");
        }
    }
}

#[test]
fn the_schemas_describe_the_files_and_the_man_page_every_command() {
    let space = Space::empty();
    assert!(
        space.rook("schema scenario").json["properties"]["acceptance_criteria"].is_object()
            && space.rook("schema profile").json["properties"]["invoke"].is_object()
    );
    space.rook("man").ok().says(&[".SH \"ROOK BENCH\"", "isolation"]);
    space.rook("completions zsh").ok().says(&["--judge-concurrency"]);
}
