//! What a release offered and stored keeps working. `fixtures/v1` was written by format version 1, and never changes.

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

#[test]
fn a_newer_format_is_refused_by_name() {
    let changes = [
        ("sed -i '1s/\"version\":1/\"version\":2/' .testmuai/rook/projects/*/agents/*/runs/*/plan.jsonl", "report"),
        ("sed -i 's/\"v\":1/\"v\":2/' .testmuai/rook/projects/*/agents/*/runs/*/journal.jsonl", "run --resume latest"),
        ("echo '{\"version\": 2}' > .testmuai/rook/settings.json", "scenarios list"),
        ("echo '{\"version\": 2}' > $ROOK_HOME/env.json", "env list"),
    ];
    for (change, command) in changes {
        version_1().sh(&format!("{change}; rook {command}")).refuses(&["format version 2", "Update rook"]);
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
    let (space, agent) = (version_1(), Server::agent(|_| "Hello there".into()));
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
        "diff finished one",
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
        let (output, mut found) = (space.sh(&format!("{}rook --json {}", line.1, line.0)), BTreeSet::new());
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
