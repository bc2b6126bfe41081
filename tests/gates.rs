//! Gates, repeats and baselines.

use crate::support::*;

/// Its goal names what it does on each attempt: p passes, f fails, e is an error.
pub(crate) fn scripted(plans: &[&str]) -> (Server, Space) {
    let agent = Server::start(|request| {
        let plan = Some(request.field("override")).filter(|plans| plans != "none").map_or(request.message(), |plans| {
            plans.split(',').nth(request.field("id")[1..].parse::<usize>().unwrap() - 1).unwrap().into()
        });
        match plan.chars().cycle().nth(request.field("attempt")[1..].parse::<usize>().unwrap() - 1) {
            Some('e') => Reply::text("down").status(500),
            Some('f') => Reply::says("bad"),
            Some('x') => Reply::says("good but LEAK"),
            _ => Reply::says("good"),
        }
    });
    let space = Space::calling(
        &agent,
        "{public_env: [PLANS], invoke: {body: {attempt: '#{{attempt}}', override: '${PLANS}'}}}",
    );
    space.set("PLANS", "none");
    space.scenarios(plans.len(), |n| match plans[n - 1] {
        "u" => checking("u", "{statement: It is kind.}"),
        "-" => "goal: nothing can fail".into(),
        plan => format!("forbidden: [LEAK]\n{}", expecting(plan, "good")),
    });
    (agent, space)
}

#[test]
fn each_gate_gives_its_exit_status_and_one_line_that_says_why() {
    let nine_and_one = [vec!["p"; 9], vec!["f"]].concat();
    let one_and_nine = [vec!["p"], vec!["u"; 9]].concat();
    let rows: [(&[&str], &str, &str, i32, &str); 17] = [
        (&["p", "f", "e"], "", "", 0, "rook show"),
        (&["p", "u"], "", "--fail-on fail", 0, "gate passed"),
        (&["p", "f"], "", "--fail-on fail", 2, "1 scenario failed"),
        (&["pf"], "--repeat 2 --min-passes 1", "--fail-on fail", 0, "gate passed"),
        (&["pf"], "--repeat 2 --min-passes 1", "--fail-on flaky", 2, "flaky"),
        (&nine_and_one, "", "--min-pass-rate 0.9", 0, "gate passed"),
        (&one_and_nine, "", "--min-pass-rate 0.9", 2, "1 of 10 passed"),
        (&["p", "-"], "", "--min-pass-rate 0.9", 2, "1 of 2 passed"),
        (&["p", "u"], "", "--fail-on unverified", 3, "could not be verified"),
        (&["p", "-"], "", "--strict", 3, "could not be run"),
        (&["f", "u"], "", "--strict", 2, "failed"),
        (&["u"], "", "--fail-on fail", 3, "nothing was decided"),
        (&["p", "e"], "", "--fail-on fail", 3, "--tolerate-errors 0"),
        (&["p", "e"], "", "--fail-on fail --tolerate-errors 1", 0, "gate passed"),
        (&["p", "f", "p"], "--concurrency 1 --max-failures 1", "--min-pass-rate 0.1", 3, "halted"),
        (&["p"], "--shard 2/2", "--strict", 0, "gate passed"),
        (&["p", "p"], "", "--strict", 0, "gate passed"),
    ];
    for (plans, flags, gate, status, why) in rows {
        let (_agent, space) = scripted(plans);
        let run = space.rook(&format!("run {flags} {gate}")).exits(status);
        assert_holds(run.out.lines().last().unwrap(), &[why]);
        let report = space.rook(&format!("report --json {gate}")).exits(status);
        assert_eq!(report.json["gate"]["passed"].as_bool(), (!gate.is_empty()).then_some(status == 0));
    }
    let (_agent, space) = scripted(&["p"]);
    space.rook("run --strict --dry-run").exits(3);
    space.rook("run --min-pass-rate 90").refuses(&["0.9"]);
    space.rook("run --fail-on regression").refuses(&["--baseline"]);
}

#[test]
fn repeats_are_all_kept_and_rolled_up() {
    let (agent, space) = scripted(&["pf", "p", "ppe", "pppx", "f"]);
    let run = space.run("--repeat 4").gives(&[FAIL, PASS, UNVERIFIED, FAIL, FAIL]).says(&["flaky: S1, S4"]);
    assert_eq!((agent.count(), &run.json["report"]["reliability"]["flaky"]), (20, &json!(["S1", "S4"])));
    assert_eq!([1, 2].map(|n| run.verdict(&format!("S1/attempts/{n}"))["status"].clone()), [PASS, FAIL]);
    // An error counts neither way, so the rates are 1/2, 1, 1, 3/4 and 0.
    assert_eq!(run.json["report"]["reliability"]["pass_hat_k"][0], 0.65);
    space.run("--repeat 4 --min-passes 2").gives(&[PASS, PASS, PASS, FAIL, FAIL]);
    assert_eq!(space.rook("show latest S1 --attempt 2 --json").json["verdict"]["status"], FAIL);
    space.scenario("S2", &format!("repeat: 3\n{}", expecting("p", "good"))).run("--only S2");
    assert_eq!(agent.count(), 43);
}

#[test]
fn a_baseline_tells_regressions_from_other_changes() {
    let (_agent, space) = scripted(&["p"; 5]);
    space
        .set("PLANS", "p,f,p,p,p")
        .run("--out cache/main --strict --baseline cache/main --baseline-optional --only S1")
        .says(&["no baseline"]);
    space.rook("run --out cache/main").refuses(&["already holds a run"]);
    space.run("--out cache/full");
    space
        .scenario("S3", &expecting("changed", "good"))
        .scenario("S6", &expecting("p", "good"))
        .rook("scenarios delete S4")
        .ok();
    space
        .set("PLANS", "f,p,f,p,p,p")
        .rook("run --baseline cache/full --fail-on regression")
        .exits(2)
        .says(&["1 scenario regressed", "%, no change;"]);
    let diff = space.rook("diff cache/full latest --json").ok().json;
    assert_eq!(
        ["newly_failing", "fixed", "redefined", "removed", "added"].map(|list| diff[list].to_string()),
        [1, 2, 3, 4, 6].map(|n| format!("[\"S{n}\"]"))
    );
    // `PLANS` is one of the profile's public variables.
    assert_eq!(diff["changed"], json!({"agent": false, "tests": true, "profile": true, "judge": false}));
    space.set("PLANS", "p,f,p,p,p,p").rook("run --baseline cache/full --fail-on regression").ok();
    space.set("PLANS", "p,f,f,p,p,f").rook("run --baseline cache/full --fail-on regression").exits(2);
    space
        .set("PLANS", "e,p,p,p,p,p")
        .rook("run --baseline cache/full --fail-on regression --tolerate-errors 5")
        .exits(3)
        .says(&["went undecided"]);
    space.rook("run --only S6 --baseline cache/full --fail-on regression").exits(3).says(&["shares no scenario"]);
    space.rook("run --baseline cache/none").refuses(&["cache/none"]);
}

#[test]
fn a_regression_gate_says_what_its_baseline_could_not_show() {
    let (_agent, space) = scripted(&["p"; 2]);
    space.set("PLANS", "e,e").run("--name down");
    space.set("PLANS", "p,e").run("--name half");
    let gated =
        |flags: &str| space.set("PLANS", "p,f").rook(&format!("run --fail-on regression --markdown m.md {flags}"));
    gated("--baseline down").exits(2).says(&["decided none"]);
    gated("--baseline half").exits(2).says(&["no failure in a baseline"]);
    gated("--baseline none --baseline-optional").exits(2);
    assert_holds(space.read("m.md"), &["no failure in a baseline"]);
}

#[test]
fn a_broad_drop_is_larger_than_chance() {
    let (_agent, space) = scripted(&["p"; 8]);
    space.run("--name before");
    assert_eq!(
        space.set("PLANS", &["f"; 8].join(",")).run("--baseline latest").says(&["too large to be chance"]).json["diff"]
            ["p_value"]
            .as_f64()
            .map(|p| (p * 256.0).round()),
        Some(2.0)
    );
}
