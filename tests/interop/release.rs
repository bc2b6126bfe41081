//! What is shipped beside the program: its packages, the action, the workflows and the examples.

use crate::manual::{ROOT, blocks, run_block};
use crate::support::*;
use std::sync::Barrier;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn action() -> Value {
    serde_yaml::from_str(&std::fs::read_to_string(format!("{ROOT}/action.yml")).unwrap()).unwrap()
}

#[test]
#[ignore = "needs actionlint and git"]
fn the_workflows_and_the_action_pass_actionlint() {
    let space = Space::empty();
    // actionlint checks an action, and the inputs that it is given, only where a workflow uses it by its path.
    let copy = format!("git init -q .; cp -R {ROOT}/.github {ROOT}/action.yml .");
    space.sh(&copy).ok();
    assert_eq!(blocks("yaml github").len(), 3);
    for (n, (_, text)) in blocks("yaml github").into_iter().enumerate() {
        space.write(&format!(".github/workflows/{n}.yml"), text.replace(&format!("OWNER/rook@v{VERSION}"), "./"));
    }
    space.sh("actionlint").ok();
    assert_eq!(action()["inputs"]["version"]["default"], VERSION);
}

#[test]
#[ignore = "needs python3, npm and curl"]
fn each_package_installs_and_the_action_s_steps_run_a_suite() {
    let space = Space::empty();
    let pack = format!(
        "strip -o built \"$(command -v rook)\"; python3 {ROOT}/scripts/package.py built \"$(uname -m)-unknown-linux-gnu\" dist"
    );
    space.sh(&format!("{pack}; cd dist; sha256sum -c ./*.sha256")).ok();
    space
        .sh("python3 -m venv env; env/bin/pip install -q --no-index dist/*.whl; env/bin/rook update")
        .ok()
        .says(&["installed by pip"]);
    // npm's lock file needs every system's package, so a script stands for the programs of the others.
    space.write("package.json", "{}").write("other", format!("#!/bin/sh\necho rook {VERSION}\n"));
    for target in ["x86_64-unknown-linux", "aarch64-unknown-linux", "x86_64-apple-darwin", "aarch64-apple-darwin"] {
        space.sh(&format!("chmod +x other; python3 {ROOT}/scripts/package.py other {target} others")).ok();
    }
    space.sh("for file in others/*.tgz; do [ -e \"dist/${file#*/}\" ] || cp \"$file\" dist; done").ok();
    let install = format!("npm install --offline --no-audit ./dist/rook-agent-tests-{VERSION}.tgz");
    space.sh(&format!("{install}; node_modules/.bin/rook update")).ok().says(&["installed by npm"]);
    space.sh("node_modules/.bin/rook --no-such-flag").exits(1);
    // A colleague on another system installs from the same files.
    space.sh("rm -r node_modules; npm ci --offline --no-audit --os win32").ok();
    space.sh("node_modules/.bin/rook --version").exits(1).says(&["is not installed"]);

    let root = space.root.display().to_string();
    let runner = [
        ("GITHUB_ACTION_PATH", ROOT),
        ("RUNNER_TEMP", &root),
        ("GITHUB_PATH", "path"),
        ("GITHUB_STEP_SUMMARY", "summary.md"),
    ];
    let inputs = [
        ("VERSION", VERSION),
        ("RELEASE_URL", &format!("file://{root}/dist")),
        ("SUITE", "s.yaml"),
        ("FLAGS", "--repeat 2\n--strict"),
    ];
    for (name, value) in runner.into_iter().chain(inputs) {
        space.set(name, value);
    }
    for (n, step) in action()["runs"]["steps"].as_array().unwrap().iter().enumerate() {
        space.write(&format!("step-{n}.sh"), step["run"].as_str().unwrap());
    }
    space.write(
        "s.yaml",
        "profile: {kind: command, invoke: {argv: [echo, '{{goal}}']}}\nscenarios: [{goal: a, expect: [contains: b]}]",
    );
    space.sh("bash -eo pipefail step-0.sh; PATH=$(cat path):/usr/bin:/bin bash -eo pipefail step-1.sh").exits(2);
    assert_holds(space.read("summary.md"), &["0 of 1 scenario passed", "Gate failed"]);
    space.sh("echo damage | tee -a dist/*.tar.gz; bash -eo pipefail step-0.sh").exits(1).says(&["FAILED"]);
}

#[test]
#[ignore = "needs python3 and node"]
fn the_examples_do_what_their_page_says() {
    let space = Space::empty();
    space.sh(&format!("cp -R {ROOT}/examples/. .")).ok();
    space
        .sh("cd python; rook run suite.yaml --strict --allow 'script(checks.py)'")
        .ok()
        .says(&["1 of 1 scenario passed", "cost 0.0026"]);
    assert_holds(std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap(), &[&space.read("replay/suite.yaml")]);
    space.sh("cd replay; rook run suite.yaml --replay").ok().says(&["2 of 2 scenarios passed (replayed)"]);
    space
        .sh("cd javascript; rook run suite.yaml --html report.html")
        .exits(2)
        .says(&["sum-negative  current: Pass, candidate: Fail"]);
}

#[test]
#[ignore = "needs python3"]
fn pip_takes_the_wheel_of_a_pre_release() {
    let space = Space::empty();
    space.write("built", "#!/bin/sh\necho rook 0.2.0-rc.1\n");
    space
        .sh(&format!("chmod +x built; python3 {ROOT}/scripts/package.py built \"$(uname -m)-unknown-linux-gnu\" dist"))
        .ok();
    space.sh("python3 -m venv env; env/bin/pip install --no-index dist/*.whl").ok().says(&["0.2.0rc1"]);
}

#[test]
#[ignore = "needs pytest"]
fn pytest_runs_the_selected_scenarios_together_and_passes_only_a_pass() {
    let both_are_open = Barrier::new(2);
    let agent = Server::agent(move |request| {
        request.message().starts_with("together").then(|| both_are_open.wait());
        request.message()
    });
    let space = Space::empty();
    let profile = json!({"invoke": {"url": agent.url, "body": {"message": "{{goal}}"}}, "result": {"path": "$.reply"}});
    let suite = |name: &str, profile: &Value, items: &str| {
        space.write(&format!("tests/{name}.rook.yaml"), format!("profile: {profile}\nscenarios:\n{items}"));
    };
    let items = "- {id: meets, goal: together, expect: [contains: together]}
- {id: wrong, goal: hi, expect: [contains: bye]}
- {id: unseen, goal: hi, expect: [not_called: refund]}
- {id: empty, goal: hi}
- {id: off, excluded: true, goal: hi, expect: [contains: hi]}";
    suite("a", &profile, items);
    suite("b", &profile, "- {id: meets-too, goal: together, expect: [contains: together]}");
    let pytest =
        |flags: &str| space.sh(&format!("PYTHONPATH={ROOT}/packages python3 -B -m pytest -p pytest_rook {flags}"));

    pytest("--junitxml j.xml").exits(1).says(&[
        "1 failed, 2 passed, 2 errors",
        "does not contain \"bye\"",
        "Unable to Verify: ",
    ]);
    assert_holds(space.read("j.xml"), &[r#"errors="2" failures="1" skipped="0" tests="5""#]);
    assert_eq!(agent.count(), 4);
    pytest("-k meets --rook-args='--name chosen'").ok().says(&["2 passed, 3 deselected"]);
    assert_eq!((agent.count(), space.rook("report chosen --json").total("passed")), (6, 2));
    pytest("-k meets --rook-args=--max-cost-increase=0 --rook-args='--baseline chosen'")
        .exits(1)
        .says(&["2 errors", "rook exited 3"]);
    pytest("-k wrong --rook-args=--no-such-flag").exits(1).says(&["1 error", "--no-such-flag"]);
    pytest("--rook-args='--tag x'").exits(4).says(&["cannot hold --tag"]);

    suite("c", &json!({"invoke": {"argv": ["echo", "{{goal}}"]}}), "- {id: wrong, goal: bye, expect: [contains: bye]}");
    pytest("-k wrong").exits(1).says(&["1 failed, 1 passed"]);
    let sent = agent.count();
    pytest("-k wrong --rook-args='--junit r.xml'").exits(1).says(&["2 errors", "--junit is for one run"]);
    pytest("--setup-plan").ok();
    assert_eq!(agent.count(), sent);
    let two = "profiles: {a: {invoke: {argv: [echo, '{{goal}}']}}, b: {invoke: {argv: [echo, '{{goal}}']}}}
scenarios: [{id: of-a, profiles: [a], goal: hi, expect: [contains: hi]}, {id: of-b, profiles: [b], goal: hi, expect: [contains: hi]}]";
    space.write("tests/c.rook.yaml", two);
    pytest("tests/c.rook.yaml --rook-args='--profile a'").ok().says(&["1 passed"]);
    suite("c", &profile, "- {id: x, gaol: hi}");
    pytest("").exits(2).says(&["gaol"]);
}

#[test]
#[ignore = "needs python3"]
fn the_tutorial_goes_on_to_tool_calls_replay_an_audit_and_an_attack() {
    struct StopsTheModel(Space);
    impl Drop for StopsTheModel {
        fn drop(&mut self) {
            self.0.sh("grep -q model.py \"/proc/$(cat model.pid)/cmdline\" && kill \"$(cat model.pid)\"");
        }
    }
    let tutorial = StopsTheModel(Space::empty());
    let port = free_port().to_string();
    assert!(blocks("sh tutorial with Python").len() > 6);
    for (page, script) in blocks("sh tutorial with Python") {
        run_block(&tutorial.0, &page, &script, ("8081", &port));
    }
    tutorial.0.rook("run shop.rook.yaml --replay").ok();
}
