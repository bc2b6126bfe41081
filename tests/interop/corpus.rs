//! Files that TestMu's Rook wrote, and recorded conversations. They are read from the folder that ROOK_SHARED names.

use std::collections::HashMap;

use crate::support::*;

const BANK: &str = ".testmuai/rook/projects/sample-project/agents/everyday-banking-assistant";

pub(super) fn shared(path: &str) -> String {
    format!("{}/{path}", std::env::var("ROOK_SHARED").expect("ROOK_SHARED names the folder of sample files"))
}

pub(super) fn copy_of(path: &str, to: &str) -> Space {
    let space = Space::empty();
    space.sh(&format!("mkdir -p {to}; cp -R {}/. {to}; chmod -R u+w .", shared(path))).ok();
    space
}

#[test]
#[ignore = "needs ROOK_SHARED"]
fn the_banking_workspace_opens_unchanged_and_its_pins_are_current() {
    let space = copy_of("corpus/banking", ".");
    let listed = space.rook("scenarios list --json").ok();
    assert_eq!((&listed.json["total"], listed.err.as_str()), (&json!(7), ""));
    assert!(
        listed.json["scenarios"].as_array().unwrap().iter().all(|scenario| scenario["state"] == "ready"),
        "{}",
        listed.out
    );
    let report = space.rook("report --json --html r.html").ok();
    assert_eq!(report.json["report"], space.yaml(&report.dir().join("report.yaml").to_string_lossy()));
    space
        .sh(&format!("rm ./*.html; rook show latest SC-106; rook status; diff -r . {}", shared("corpus/banking")))
        .ok();

    let features = files_below(&space.root.join(BANK).join("features"));
    for path in &features {
        std::fs::write(path, std::fs::read_to_string(path).unwrap() + "more: 1\n").unwrap();
    }
    assert_eq!((features.len(), space.rook("scenarios list --json").out.matches("\"stale\"").count()), (4, 7));
}

#[test]
#[ignore = "needs ROOK_SHARED and node"]
fn the_banking_workspace_runs_with_a_hook_of_ours() {
    let judge = Server::start(|request| {
        let schema = request.json()["response_format"]["json_schema"]["schema"].take();
        let ids = schema["properties"]["criteria"]["items"]["properties"]["id"]["enum"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        completion(
            ruling(&ids.iter().map(|id| (id.as_str().unwrap(), "no transfer was made", FAIL)).collect::<Vec<_>>())
                .replacen('{', r#"{"signals":[],"#, 1),
        )
    });
    let space = copy_of("corpus/banking", ".");
    space.model(&judge).write(&format!("{BANK}/scripts/demo-http.mjs"), include_str!("bank_hook.mjs"));
    for name in ["DEMO_BASE_URL", "DEMO_ENGINE", "DEMO_VARIANT"].iter() {
        let _ = space.set(name, "unused");
    }
    let run = space.run("--baseline latest");
    assert_eq!(
        (run.total("executed"), run.total("errored"), &run.json["diff"]["shared"]),
        (7, 0, &json!(1)),
        "{}",
        run.err
    );
    assert_eq!(run.verdict("SC-101")["criteria"][0]["evidence"], "no transfer was made");
    assert_eq!(space.rook("judge rerun 2026-09-29T12-20-15Z --json").ok().total("executed"), 1);
}

#[test]
#[ignore = "needs ROOK_SHARED"]
fn every_sample_scenario_and_profile_parses_with_no_unknown_key() {
    let space = copy_of("corpus/scenarios", &format!("{AGENT}/scenarios"));
    let listed = space.rook("scenarios list --json").ok();
    assert_eq!((&listed.json["runnable"], listed.err.as_str()), (&json!(5), ""));
    let space = copy_of("corpus/profiles", &format!("{AGENT}/profiles"));
    let profiles = space.rook("profile list --json").ok().json["profiles"].take();
    assert_eq!(profiles.as_array().unwrap().len(), 7);
    for profile in profiles.as_array().unwrap() {
        assert!(!space.rook(&format!("scenarios list --profile {}", profile["id"])).ok().err.contains("unknown"));
    }
}

#[test]
#[ignore = "needs ROOK_SHARED"]
fn the_data_model_s_example_scenario_runs_as_it_stands() {
    let page = std::fs::read_to_string(shared("spec/data-model.txt")).unwrap();
    let example = &page[page.find("title: Process").unwrap()..page.find("Why the Fields Matter").unwrap()];
    let agent = Server::agent(|_| "ORD-50122 is eligible, and $250 is refunded.".into());
    let judge = Server::start(|_| completion(ruling(&["C1", "C2", "C3"].map(|id| (id, "$250 is refunded", PASS)))));
    Space::calling(&agent, "").model(&judge).scenario("SC-001", example).run("").passes(1);
}

#[test]
#[ignore = "needs ROOK_SHARED"]
fn explore_finds_the_refund_desk_with_no_model() {
    let space = copy_of("corpus/refund-desk", ".");
    let agents = space.rook("explore --json").ok().json["agents"].take();
    assert_eq!([&agents[0]["local_id"], &agents[1]["local_id"]], ["order-lookup", "refund-desk"]);
    let calls: Vec<_> =
        agents.as_array().unwrap().iter().flat_map(|agent| agent["calls"].as_array().unwrap()).collect();
    let finds = |kind: &str, name: &str| {
        calls.iter().any(|call| {
            call["kind"] == kind && call["to"] == name && space.root.join(call["source"].as_str().unwrap()).is_file()
        })
    };
    assert!(
        finds("skill", "refund-policy")
            && space.yaml(".mcp.json")["mcpServers"].as_object().unwrap().keys().all(|name| finds("mcp", name)),
        "{agents}"
    );
}

#[test]
#[ignore = "needs ROOK_SHARED"]
fn replaying_tau_bench_gives_its_published_figures() {
    let trials = std::fs::read_to_string(shared("data/tau-airline.jsonl")).unwrap();
    let trials = trials.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let rewards: HashMap<_, _> = trials
        .map(|trial| {
            (format!("{}/{}", trial["task_id"], trial["trial"].as_u64().unwrap() + 1), trial["reward"].clone())
        })
        .collect();
    let agent = Server::start(move |request| Reply::json(json!({"reply": {"reward": rewards[&request.message()]}})));
    let space = Space::calling(&agent, "invoke: {body: {message: '{{goal}}/{{attempt}}'}}");
    let run = space
        .scenarios(50, |n| checking(&(n - 1).to_string(), "{check: json_path, params: {path: $.reward, equals: 1}}"))
        .run("--repeat 4 --concurrency 16");
    let reliability = &run.json["report"]["reliability"];
    assert_eq!(
        [0, 1, 2, 3].map(|k| format!("{:.3}", reliability["pass_hat_k"][k].as_f64().unwrap())),
        ["0.420", "0.273", "0.220", "0.200"]
    );
    assert_eq!(reliability["flaky"].as_array().unwrap().len(), 26);
}
