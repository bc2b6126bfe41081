//! Several profiles in one command, with a run for each.

use crate::support::*;

/// `old` answers wrongly, and only `new` is sent the second scenario.
fn two_versions() -> (Space, Server) {
    let server = Server::agent(|request| request.field("version"));
    let profile = |version| json!({"invoke": {"url": server.url, "body": {"message": "{{goal}}", "version": version}}, "result": {"path": "$.reply"}});
    let suite = json!({
        "profiles": {"old": profile("one"), "new": profile("two")},
        "scenarios": [{"id": "S1", "goal": "a", "expect": [{"equals": "two"}]}, {"id": "S2", "goal": "b", "profiles": ["new"], "forbidden": ["one"]}],
    });
    let space = Space::empty();
    space.write("s.yaml", serde_yaml::to_string(&suite).unwrap());
    (space, server)
}

fn of_each(output: &Output, pointer: &str) -> Value {
    output.json["runs"].as_array().unwrap().iter().map(|run| run.pointer(pointer).cloned()).collect()
}

#[test]
fn each_profile_has_its_own_run_gate_and_reports() {
    let (space, server) = two_versions();
    let output = space.rook("run s.yaml --json --strict --name main --junit r.xml").exits(2);
    assert_eq!(of_each(&output, "/profile_id"), json!(["old", "new"]));
    assert_eq!(of_each(&output, "/name"), json!(["main-old", "main-new"]));
    assert_eq!(of_each(&output, "/report/totals/passed"), json!([0, 2]));
    assert_eq!(of_each(&output, "/gate/passed"), json!([false, true]));
    assert!(space.read("r.old.xml").contains("<failure") && !space.read("r.new.xml").contains("<failure"));
    assert_eq!(server.count(), 3);

    for baseline in ["main", "latest"] {
        let again = space.run(&format!("s.yaml --baseline {baseline} --fail-on regression"));
        assert_eq!(of_each(&again, "/diff/newly_failing"), json!([[], []]));
    }
    space.run("s.yaml --profile new").passes(2);
    assert_eq!(space.run("--failed main-old").total("failed"), 1);
    space.rook("judge rerun main-new --current --json").ok().passes(2);
    assert_eq!(of_each(&space.run("s.yaml --only S2"), "/profile_id"), json!(["new"]));
}

#[test]
fn what_is_wrong_with_any_profile_refuses_them_all() {
    let (space, server) = two_versions();
    let suite = space.read("s.yaml");
    space.rook("bench s.yaml").refuses(&["several profiles", "--profile"]);
    space.rook("run s.yaml --profile new --profile new").refuses(&["twice"]);
    space.write("s.yaml", suite.replace("- new", "- nwe")).rook("run s.yaml").refuses(&["old, new"]);
    space.write("s.yaml", suite.replace("version: two", "version: ${UNSET}")).rook("run s.yaml").refuses(&["UNSET"]);
    assert_eq!(server.count(), 0);
}
