//! What is shipped beside the program: its packages, the action, the workflows and the examples.

use crate::manual::{ROOT, blocks};
use crate::support::*;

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
    space.write("package.json", "{}");
    space
        .sh("npm install --offline --no-audit ./dist/*.tgz; node_modules/.bin/rook update")
        .ok()
        .says(&["installed by npm"]);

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
    space.sh("cd replay; rook run suite.yaml --replay").ok().says(&["2 of 2 scenarios passed (replayed)"]);
    space
        .sh("cd javascript; rook run suite.yaml --html report.html")
        .exits(2)
        .says(&["sum-negative  current: Pass, candidate: Fail"]);
}
