//! The packed record: `--folders`, `rook export`, and the other commands on a run that has few folders or none.

use std::path::Path;

use crate::support::*;

const JUDGED: &str = "goal: the refund\nexpect: [judge: It names the refund.]";
const MODES: [&str; 3] = ["all", "failed", "none"];

fn folders_in(run: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(run.join("scenarios")).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// `S1` passes, `S2` fails, and `S3` is Unable to Verify unless a judge is set.
fn mixed(agent: &Server) -> Space {
    let space = Space::calling(agent, "invoke: {headers: {X-Key: '${TOKEN}'}}");
    space.set("TOKEN", "the-secret-token").echoes(1).scenario("S2", &expecting("a", "b")).scenario("S3", JUDGED);
    space
}

fn passing_judge() -> Server {
    Server::start(|_| completion(ruling(&[("C1", "the refund", PASS)])))
}

#[test]
fn the_flag_wins_over_the_settings_and_those_over_the_default_for_files_or_suites() {
    let agent = Server::echo();
    let space = mixed(&agent);
    let folders = |flags: &str| folders_in(&space.run(flags).dir());
    let named = format!("{AGENT}/scenarios");
    assert_eq!(folders(""), ["S1", "S2", "S3"]);
    assert_eq!(folders(&named), ["S2", "S3"]);
    assert!(folders("--folders none").is_empty());
    space.settings(json!({"folders": "none"}));
    assert!(folders("").is_empty() && folders(&named).is_empty());
    assert_eq!(folders("--folders failed"), ["S2", "S3"]);
    space.rook("run --resume latest --folders all").refuses(&["--folders"]);
    space.rook("run --folders some").refuses(&["all, failed, none"]);
    space.settings(json!({"folders": "some"})).rook("run").refuses(&["settings.json", "`failed`"]);
}

#[test]
fn an_export_is_byte_for_byte_what_the_run_wrote() {
    let agent = Server::start(|request| {
        let odd = json!({"n": 0.1 + 0.2, "empty": [{}, []], "text": "é\n\"{[,:\\", "big": u64::MAX});
        let reply = format!("{} {}", request.message(), request.header("x-key"));
        Reply::json(json!({"reply": reply, "calls": [{"name": "t", "arguments": odd}]}))
    });
    let judge = passing_judge();
    let space =
        Space::calling(&agent, "{invoke: {headers: {X-Key: '${TOKEN}'}}, observe: {calls: {path: '$.calls[*]'}}}");
    space.set("TOKEN", "the-secret-token").model(&judge).echoes(1).scenario("S3", JUDGED);
    space.scenario("S2", "# A comment\ngoal: a\nrepeat: 2\nforbidden: [the-secret-token]");
    space.write(&format!("{AGENT}/suites/s.yaml"), "scenarios: [{id: r, each: [{id: 1}], goal: a, forbidden: [b]}]");
    space.run("--out run");
    let exported = space.sh("mv run/scenarios as-run; rook export run --json").ok();
    assert_eq!(exported.json["exported"], 4);
    space.sh("diff -r as-run run/scenarios; ! grep -r the-secret-token run").ok();
    assert_eq!(files_below(&space.root.join("as-run")).len(), 23);
}

#[test]
fn export_takes_ids_and_items_and_brings_artifacts_and_hook_state() {
    let space = Space::with_profile("hooks: {execute: h.sh}");
    let script = r#"echo made > "$ROOK_STATE_DIR/note.txt"; echo '{"agent_reply": "ok", "file": "note.txt"}'"#;
    space.script(&format!("{AGENT}/h.sh"), script);
    space.write(
        "s.yaml",
        "defaults: {goal: a, forbidden: [b]}\nscenarios: [{id: r, each: [{id: 1}, {id: 2}]}, {id: s}, {id: t}]",
    );
    let run = space.run("s.yaml --folders none --out run").passes(4);
    assert!(folders_in(&run.dir()).is_empty());
    space.rook("show run s").ok().says(&["artifacts/01-note.txt", "rook export run --only s"]);
    space.rook("export run --only r,s").ok().says(&["3 folders"]);
    assert_eq!(folders_in(&run.dir()), ["r-1", "r-2", "s"]);
    assert_eq!(
        ["artifacts/01-note.txt", "hook-state/note.txt"].map(|path| space.read(&format!("run/scenarios/s/{path}"))),
        ["made\n"; 2]
    );
    assert_eq!(run.file("s", "hooks.json").to_string().matches("execute").count(), 1);
    space.rook("export run --only u").refuses(&["no scenario u"]);
    space.rook("export logs").refuses(&["TestMu's Rook"]);
}

#[test]
fn every_reader_works_on_each_kind_of_run() {
    let agent = Server::agent(|request| format!("{} {}", request.message(), request.header("x-key")));
    let judge = passing_judge();
    for mode in MODES {
        let space = mixed(&agent);
        space.run(&format!("--folders {mode} --name main --repeat 2"));
        space.rook("show main S2 --attempt 2").ok().says(&["does not contain", "[secret:TOKEN]"]);
        space.rook("report --junit j.xml --html r.html --strict").exits(2);
        assert_holds(space.read("j.xml"), &["achieved: the reply does not contain"]);
        assert_holds(space.read("r.html"), &["goal 1. [secret:TOKEN]"]);
        let rerun = space.model(&judge).rook("judge rerun main --json --baseline main").ok();
        assert_eq!((rerun.total("passed"), rerun.total("failed")), (2, 1), "{mode}");
        assert_eq!(folders_in(&rerun.dir()).len(), [3, 1, 0][MODES.iter().position(|own| *own == mode).unwrap()]);
        space.rook("export latest").ok();
        assert_eq!(rerun.file("S3", "attempts/2/evidence/judge-working.json")["role"], "judge");
        assert_holds(&rerun.verdict("S2")["summary"], &["0 of 2 attempts"]);
        space.sh("! grep -r the-secret-token .testmuai $ROOK_HOME").ok();

        let remote = format!("file://{}/store", space.root.display());
        space.rook(&format!("sync --remote {remote}")).ok();
        let other = Space::empty();
        other.rook(&format!("sync --pull --remote {remote}")).ok();
        other.rook("show main S1").ok().says(&["goal 1."]);
    }
}

#[test]
fn shards_merge_whatever_folders_each_has() {
    let agent = Server::echo();
    for (modes, folders) in [(["none", "none"], 0), (["none", "failed"], 2), (["all", "none"], 3)] {
        let space = mixed(&agent);
        for (n, mode) in (1..).zip(modes) {
            space.run(&format!("--shard {n}/2 --folders {mode} --out part{n} --concurrency 1 --max-failures 1"));
            space.run(&format!("--resume ./part{n}"));
        }
        let merged = space.rook("merge ./part1 ./part2 --json").ok();
        assert_eq!(folders_in(&merged.dir()).len(), folders);
        space.sh("rm -r part1 part2; rook export latest").ok();
        assert_eq!(merged.gives(&[PASS, FAIL, UNVERIFIED]).response("S2")["output"], "a");
    }
}

#[test]
fn a_folder_of_a_scenario_that_passes_after_a_resume_is_removed() {
    let agent =
        Server::start(|request| if request.number == 0 { Reply::hang_up() } else { Reply::says(&request.message()) });
    let space = Space::calling(&agent, "");
    assert_eq!(folders_in(&space.echoes(2).run("--folders failed --concurrency 1").dir()), ["S1"]);
    assert!(folders_in(&space.run("--resume latest --resend").passes(2).dir()).is_empty());
}

#[test]
fn a_torn_pack_is_found_and_a_resume_mends_it_without_sending() {
    let agent = Server::echo();
    for tear in ["truncate -s -5 run/attempts-1.pack", "rm run/attempts-1.pack"] {
        let space = Space::calling(&agent, "");
        space.echoes(5).run("--folders none --out run").passes(5);
        let sent = agent.count();
        space.sh(&format!("{tear}; rook report ./run --strict")).exits(3).says(&["the end of attempts-1.pack is lost"]);
        space.run("--resume ./run --strict").passes(5);
        assert_eq!((agent.count(), &space.rook("export ./run --json").ok().json["exported"]), (sent, &json!(5)));
    }
}

#[test]
fn a_torn_pack_excuses_no_failure_and_hides_no_regression() {
    let agent = Server::echo();
    let space = crate::suites::suite(&agent, "scenarios: [{id: a, goal: hi, expect: [{command: [test, -e, flag]}]}]");
    space.sh("touch flag; rook run s.yaml -y --out base; rm flag; rook run s.yaml -y --folders none --out run");
    space.sh("truncate -s 0 base/attempts-1.pack run/attempts-1.pack; touch flag").ok();
    space.rook("run -y --resume ./run --strict").exits(2).says(&["with it the evidence for 1 verdict"]);
    space.rook("report ./run --baseline ./base --fail-on regression --html r.html").exits(2);
    assert_holds(space.read("r.html"), &["is lost or damaged"]);
    space.rook("export ./run").ok().says(&["1 scenario had no record"]);
    space.rook("judge rerun ./base").refuses(&["the end of attempts-1.pack is lost", "Resume the run"]);
}

#[test]
fn a_run_that_is_resumed_after_a_push_is_pushed_again() {
    let agent =
        Server::start(|request| if request.number == 0 { Reply::hang_up() } else { Reply::says(&request.message()) });
    let space = Space::calling(&agent, "");
    let sync = format!("sync --remote file://{}/store", space.root.display());
    space.echoes(1).run("").gives(&[UNVERIFIED]);
    space.rook(&sync).ok();
    space.run("--resume latest --resend").passes(1);
    space.rook(&sync).ok().says(&["and 1 run"]);
    space.rook(&sync).ok().says(&["and 0 runs"]);
    let other = Space::empty();
    other.rook(&format!("{sync} --pull")).ok();
    other.rook("report --strict").ok();
}

#[test]
fn a_damaged_record_is_named_and_never_read_as_another() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let pack = space.echoes(1).run("--folders none").dir().join("attempts-1.pack");
    let mut bytes = std::fs::read(&pack).unwrap();
    bytes[40] ^= 1;
    std::fs::write(pack, bytes).unwrap();
    for command in ["show latest S1", "export latest", "judge rerun latest"] {
        space.rook(command).refuses(&["S1 from", "attempts-1.pack", "damaged"]);
    }
}

#[test]
fn show_finds_a_scenario_by_the_index_until_the_journal_changes() {
    let agent = Server::start(|request| match (request.message().as_str(), request.number) {
        ("word 7", ..600) => Reply::hang_up(),
        (message, _) => Reply::says(message),
    });
    let table = (1..=600).fold("id\n".to_owned(), |table, n| table + &format!("{n}\n"));
    let space =
        crate::suites::suite(&agent, "scenarios: [{id: r, each: t.csv, goal: 'word {{ id }}', forbidden: [x]}]");
    space.write("t.csv", table).run("s.yaml --concurrency 8 --out run");
    let status = |id: &str| space.rook(&format!("show ./run {id} --json")).ok().json["status"].take();
    // With a line of another scenario's spoilt, only the index can lead to an answer.
    space.sh(r#"cp -r run whole; sed -i '/"r-300"/s/"event"/"spoil"/' run/journal.jsonl"#).ok();
    assert_eq!(["r-1", "r-7", "r-600"].map(status), [PASS, UNVERIFIED, PASS]);
    space.sh("rm -r run; cp -r whole run; rook run --resume ./run --resend; cp whole/lines.index run").ok();
    assert_eq!(status("r-7"), PASS);
    space.rook("show ./run r-601").refuses(&["no scenario r-601"]);
}

#[test]
fn only_a_run_that_an_earlier_rook_could_misread_has_format_2() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    for (mode, version) in MODES.into_iter().zip([2, 2, 2]) {
        space.echoes(1).run(&format!("--folders {mode} --out {mode}"));
        assert!(space.read(&format!("{mode}/plan.jsonl")).starts_with(&format!(r#"{{"version":{version},"#)));
    }
}
