//! Shards, and sync through a folder.

use crate::support::*;

#[test]
fn four_shards_merge_into_the_same_run_as_one() {
    let plans = ["p", "f", "u", "e", "pf", "-", "p", "p", "x", "p", "p"];
    let (_agent, space) = crate::gates::scripted(&plans);
    let whole = space.run("--repeat 2");
    let sizes = [1, 2, 3, 4]
        .map(|n| space.run(&format!("--repeat 2 --shard {n}/4 --out shards/{n}")))
        .map(|shard| shard.total("planned") + shard.total("unrunnable"));
    assert_eq!(sizes, [3, 3, 3, 2]);
    let merged = space.sh("rook merge shards/* --json --fail-on fail --name merged").exits(2);
    for key in ["totals", "reliability", "clusters", "headline"] {
        assert_eq!(merged.json["report"][key], whole.json["report"][key]);
    }
    for id in (1..=11).filter(|n| *n != 6).map(|n| format!("S{n}")) {
        assert_eq!(merged.verdict(&id)["attempts"], whole.verdict(&id)["attempts"]);
    }
    assert_eq!(space.rook("judge rerun merged --json").ok().json["report"]["totals"], whole.json["report"]["totals"]);
    Space::empty().sh(&format!("rook merge {}/shards/* --out all", space.root.display())).ok();
}

#[test]
fn merge_names_a_missing_repeated_or_foreign_shard() {
    let (_agent, space) = crate::gates::scripted(&["p", "p"]);
    for n in 1..=3 {
        let _ = space.run(&format!("--shard {n}/3 --out s/{n}"));
    }
    space.rook("merge s/1 s/2 s/3 --strict").ok();
    space.rook("merge s/1 s/3").refuses(&["missing shards: 2/3"]);
    space.rook("merge s/1 s/2 s/2 s/3").refuses(&["2/3 is repeated"]);
    space.scenario("S1", &expecting("other", "good")).run("--shard 2/3 --out s/other");
    assert!(!space.rook("merge s/1 s/other s/3").refuses(&["s/other is from another plan"]).err.contains("missing"));
}

#[test]
fn a_halted_shard_makes_an_incomplete_run_that_can_be_resumed() {
    let (agent, space) = crate::gates::scripted(&["f", "p", "p", "p"]);
    for n in 1..=2 {
        let _ = space.run(&format!("--shard {n}/2 --out s/{n} --concurrency 1 --max-failures 1"));
    }
    space.rook("merge s/1 s/2 --fail-on flaky").exits(3);
    assert_eq!((space.run("--resume latest").total("passed"), agent.count()), (3, 4));
}

/// Takes two checkouts through every `tree` state but `unknown`.
pub(crate) fn sync_two_checkouts(remote: &str, variables: &[(&str, &str)]) -> Space {
    let ours = Space::shell("echo $1", "");
    let theirs = Space::empty();
    for (name, value) in variables {
        let _ = (ours.set(name, value), theirs.set(name, value));
    }
    let status = |space: &Space, key: &str| space.rook("status --json").ok().json["agents"][0][key].clone();
    ours.echoes(2).run("--name main");
    ours.run("--test");
    assert_eq!((status(&ours, "tree"), status(&ours, "owed_runs")), (json!("unsynced"), json!(1)));
    ours.rook(&format!("sync --remote {remote}")).ok();
    ours.write(&format!("{AGENT}/suites/__pycache__/checks.pyc"), "bytecode");
    assert_eq!((status(&ours, "tree"), status(&ours, "owed_runs")), (json!("clean"), json!(0)));
    assert_eq!(theirs.rook(&format!("sync --pull --remote {remote} --json")).ok().json["agents"][0]["runs"], 1);
    theirs.run("--test --baseline main --fail-on regression").passes(2);

    assert_eq!(status(theirs.scenario("S3", &expecting("theirs", "theirs")), "tree"), "ahead");
    theirs.rook("sync").ok();
    assert_eq!(status(&ours, "tree"), "behind");
    assert_eq!(status(ours.scenario("S3", &expecting("ours", "ours")), "tree"), "diverged");
    ours.rook("sync").refuses(&["has not seen"]);
    ours.rook("sync --pull").refuses(&["scenarios/S3.yaml"]);
    ours.sh(&format!("mv {AGENT}/scenarios/S3.yaml {AGENT}/scenarios/S4.yaml; rook sync --pull; rook sync")).ok();
    theirs.rook("sync --pull").ok();
    theirs.run("--test").passes(4);
    ours
}

#[test]
fn two_checkouts_sync_through_a_folder_and_no_credential_goes_there() {
    let store = tempfile::tempdir().unwrap();
    let space = sync_two_checkouts(&format!("file://{}", store.path().display()), &[]);
    space.write(
        &format!("{AGENT}/profiles/q.yaml"),
        "invoke: {url: 'http://127.0.0.1:9/{{goal}}', headers: {X-Api-Key: abcdef123456}}",
    );
    assert!(!space.rook("sync").refuses(&["literal credential"]).err.contains("abcdef123456"));
}

#[test]
fn an_interrupted_sync_goes_on_from_what_arrived() {
    let store = tempfile::tempdir().unwrap();
    let space = Space::shell("echo $1", "");
    let blocked = store.path().join("projects/p/a/runs");
    space.echoes(2).run("");
    space
        .sh(&format!(
            "mkdir -p {0}; rmdir {0}; touch {0}; rook sync --remote file://{1}",
            blocked.display(),
            store.path().display()
        ))
        .exits(1);
    std::fs::remove_file(blocked).unwrap();
    let moved =
        space.rook(&format!("sync --json --remote file://{}", store.path().display())).ok().json["agents"][0].clone();
    assert_eq!(moved, json!({"agent_id": "a", "files": 0, "runs": 1, "tree": "clean"}));
}

#[test]
fn a_pull_from_a_store_that_was_emptied_removes_nothing() {
    let store = tempfile::tempdir().unwrap();
    let ours = Space::shell("echo $1", "");
    let theirs = Space::shell("echo $1", "");
    let push = format!("sync --remote file://{}", store.path().display());
    ours.echoes(3).rook(&format!("{push} --pull")).refuses(&["holds no agent"]);
    ours.rook(&push).ok();
    std::fs::remove_dir_all(store.path().join("projects/p/a/trees")).unwrap();
    ours.rook("sync --pull").ok();
    ours.rook("sync").ok();
    std::fs::remove_dir_all(store.path().join("projects")).unwrap();
    theirs.echoes(1).rook(&push).ok();
    assert_eq!(ours.rook("sync --pull --json").ok().json["agents"][0]["tree"], "ahead");
    ours.run("").passes(3);
}

#[test]
fn a_cloud_s_usual_credentials_are_used_or_named_as_unread() {
    let store = Server::start(|_| Reply::text("").status(403));
    let by_names = Space::shell("true", "");
    by_names
        .set("AZURE_STORAGE_ACCOUNT", "one")
        .set("AZURE_STORAGE_KEY", "a2V5")
        .set("AZURE_STORAGE_ENDPOINT", &store.url)
        .set("AZURE_ALLOW_HTTP", "true");
    let by_string = Space::shell("true", "");
    by_string.set(
        "AZURE_STORAGE_CONNECTION_STRING",
        &format!("AccountName=two;AccountKey=a2V5cw==;BlobEndpoint={};", store.url),
    );
    for (space, account) in [(by_names, "one"), (by_string, "two")] {
        // Were the key not read, the library would ask this address for a token, and no other.
        space.set("AZURE_MSI_ENDPOINT", &store.url).rook("sync --remote az://runs/rook").exits(1);
        assert_holds(store.requests().pop().unwrap().header("authorization"), &[&format!("SharedKey {account}:")]);
    }
    let space = Space::shell("true", "");
    space
        .set("AWS_PROFILE", "dev")
        .set("AWS_SKIP_SIGNATURE", "true")
        .set("AWS_ENDPOINT", &store.url)
        .set("AWS_ALLOW_HTTP", "true");
    space.rook("sync --remote s3://runs/rook").refuses(&["does not read the files in ~/.aws"]);
}
