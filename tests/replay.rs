//! Recording a model's answers, and replaying them.

use std::time::Duration;

use crate::gateway::{ALL, orders};
use crate::support::shop::{Shop, model_says, script};
use crate::support::*;

/// Every recording with its text, and the time that it was written.
fn recordings(space: &Space) -> Vec<(String, std::time::SystemTime)> {
    let read = |path| (std::fs::read_to_string(&path).unwrap(), std::fs::metadata(&path).unwrap().modified().unwrap());
    files_below(&space.root.join("s.recordings")).into_iter().map(read).collect()
}

fn replay(space: &Space) -> Output {
    space.run(&format!("{ALL} --replay"))
}

#[test]
fn a_replay_asks_no_model_and_any_change_is_a_miss() {
    let shop = Shop::start();
    let prompt = format!("Be kind. {}", "Help with orders. ".repeat(10));
    shop.change(|code| code.prompt.clone_from(&prompt));
    let space = shop.suite(json!({}), json!({}), &orders(25));
    replay(&space).errs("S1", &["nothing is recorded", "rook run s.yaml --only S1 --record"]);
    space.run("s.yaml --record").passes(25).says(&["asked 100 times", "25 files changed in s.recordings"]);
    let recorded = recordings(&space);
    assert_eq!(recorded[0].0.matches(&prompt).count(), 1);
    space.run("s.yaml --record --repeat 2").passes(25).says(&["asked 0 times"]);
    assert_eq!(recordings(&space), recorded);

    let run = space
        .run(". --replay --repeat 2 --junit j.xml --csv c.csv --markdown m.md --strict")
        .passes(25)
        .says(&["passed (replayed)"]);
    assert!(run.json["report"]["replayed"] == true && run.json["report"].get("reliability").is_none());
    ["j.xml", "c.csv", "m.md"].iter().for_each(|file| assert_holds(space.read(file), &["replayed"]));
    space.rook("judge rerun latest --strict").ok().says(&["(replayed)"]);

    shop.change(|code| code.prompt = prompt.replace("kind", "curt"));
    let run = replay(&space).errs("S25", &["$.messages[0].content is Be [-kind.-]{+curt.+} Help"]);
    assert_eq!((run.total("unverifiable"), &run.json["halted"]), (25, &json!(false)));
    shop.change(|code| (code.prompt, code.state) = (prompt, "lost".into()));
    space.rook("run s.yaml --replay --fail-on fail").exits(3).says(&["[-shipped-]{+lost+}"]);
    assert_eq!(shop.model.count(), 100);
}

#[test]
fn record_fetches_only_what_is_missing_and_drops_what_a_whole_scenario_did_not_use() {
    let shop = Shop::start();
    let space = shop.suite(json!({}), json!({}), "- {id: S1, goal: order 1, expect: [called: get_order]}");
    space.run("s.yaml --record").passes(1);
    shop.change(|code| code.state = "lost".into());
    space.run("s.yaml --record").passes(1).says(&["asked 1 time, and 1 answer came"]);
    assert!(!space.read("s.recordings/S1.json").contains("shipped"));
    space.run("s.yaml --record=all").passes(1).says(&["asked 2 times"]);
    replay(&space).passes(1);

    let whole = space.read("s.recordings/S1.json");
    space.write("s.yaml", space.read("s.yaml").replace(&shop.model.url, "http://127.0.0.1:9"));
    shop.change(|code| code.state = "late".into());
    for flag in ["--record", "--record=all"] {
        space.run(&format!("{ALL} {flag}")).gives(&[UNVERIFIED]).says(&["the gateway's upstream"]);
        assert_eq!(space.read("s.recordings/S1.json"), whole);
    }
    space.write("s.recordings/S1.json", format!("<<<<<<< HEAD\n{whole}"));
    replay(&space).errs("S1", &["s.recordings/S1.json is not JSON"]);
}

#[test]
fn live_ids_are_put_back_and_no_secret_is_written() {
    let shop = Shop::with_model(|request| model_says(request, request.json()["messages"][0]["content"].as_str(), None));
    let prompt = |ticket: u32| {
        format!("Session SESSION, ticket T-{ticket}, password hunter2-hunter2, key sk-of-the-agents-own-env-file.")
    };
    shop.change(|code| code.prompt = prompt(100));
    let space = shop.suite(
        json!({"volatile": ["T-\\d+"]}),
        json!({}),
        "- {id: S1, goal: order 1, expect: [contains: hunter2-hunter2]}",
    );
    space.set("DB_PASSWORD", "hunter2-hunter2").run("s.yaml --record --folders all").passes(1);
    for path in files_below(&space.root).iter().filter(|path| !path.ends_with("s.yaml")) {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        assert!(!text.contains("hunter2-hunter2") && !text.contains("sk-of-the"), "{}", path.display());
    }
    shop.change(|code| code.prompt = prompt(200));
    let evidence = replay(&space).passes(1).response("S1");
    assert_holds(&evidence["output"], &[evidence["execution"].as_str().unwrap(), "T-200"]);
}

#[test]
fn latency_counts_the_recorded_model_time() {
    let shop = Shop::start();
    let space = shop.suite(json!({}), json!({}), "- {id: S1, goal: order 1, expect: [latency: 90000]}");
    space.run("s.yaml --record").passes(1);
    let mut recording = space.yaml("s.recordings/S1.json");
    recording["exchanges"].as_array_mut().unwrap().iter_mut().for_each(|exchange| exchange["ms"] = 50_000.into());
    replay(space.write("s.recordings/S1.json", recording.to_string())).gives(&[FAIL]);
}

#[test]
fn the_judge_and_the_simulated_user_are_recorded_too() {
    let shop = Shop::with_model(|request| {
        // The measurements in the judge's prompt then differ from run to run.
        std::thread::sleep(Duration::from_millis(5));
        script(request)
    });
    let own = Server::start(|request| match prompt_of(request).contains("Criteria:") {
        true => completion(ruling(&[("C1", "paid back", PASS)])),
        false => completion(json!({"message": "Refund it now.", "done": true})),
    });
    let space = shop.suite(
        json!({}),
        json!({}),
        "- {id: S1, goal: order 1, max_turns: 3, expect: [judge: The order is refunded.]}",
    );
    let record = format!("OPENAI_BASE_URL={} rook run s.yaml --record --simulate-user --model openai:m", own.url);
    space.sh(&record).ok();
    let recorded = recordings(&space);
    space.sh(&record).ok();
    assert_eq!((recordings(&space), own.count()), (recorded, 2));
    space.run("s.yaml --replay --simulate-user").passes(1);
    space.rook("judge rerun latest --strict").ok();
    space.write("s.yaml", space.read("s.yaml").replace("is refunded", "is paid"));
    space
        .rook("run s.yaml --replay --simulate-user")
        .exits(3)
        .says(&["no recording matches", "[-refunded.-]{+paid.+}"]);
}

#[test]
fn shards_and_a_resume_replay_too() {
    let shop = Shop::start();
    let space = shop.suite(json!({}), json!({}), &orders(4));
    for shard in [1, 2] {
        space.run(&format!("s.yaml --record --shard {shard}/2 --out recorded-{shard}")).passes(2);
        space.run(&format!("s.yaml --replay --shard {shard}/2 --out replayed-{shard}")).passes(2);
    }
    space.rook("merge replayed-1 replayed-2").ok().says(&["4 of 4 scenarios passed (replayed)"]);
    space.rook("merge recorded-1 replayed-2").refuses(&["another plan"]);
    space.write("s.yaml", space.read("s.yaml").replacen("tokens: 30", "tokens: 1", 1));
    space.rook("run s.yaml --replay --concurrency 1 --max-failures 1").says(&["not run"]);
    space.rook("run --resume latest").exits(2).says(&["3 of 4 scenarios passed, 1 failed (replayed)"]);
    assert_eq!(shop.model.count(), 16);
}

#[test]
fn bench_replays_any_recording_with_nothing_held_back() {
    let shop = Shop::start();
    let space = shop.suite(json!({}), json!({}), "- {goal: order 1, expect: [contains: shipped]}");
    space.run("s.yaml --record").passes(1);
    let bench = space.rook("bench s.yaml --replay --concurrency 8 --duration 0.5 --max-error-rate 0 --json").ok();
    assert!(bench.json["replayed"] == true && shop.agent.peak() > 1);
    assert_eq!(shop.model.count(), 2);
}

#[test]
fn each_profile_has_its_own_recordings_and_one_without_a_gateway_is_refused() {
    let shop = Shop::start();
    let space = shop.suite(json!({}), json!({}), &orders(1));
    let mut suite = space.yaml("s.yaml");
    let profile = suite.as_object_mut().unwrap().remove("profile").unwrap();
    suite["profiles"] = json!({"a": profile, "b": profile});
    space.write("s.yaml", serde_yaml::to_string(&suite).unwrap()).run("s.yaml --record");
    assert!(["a", "b"].iter().all(|name| space.root.join(format!("s.recordings/{name}/S1.json")).is_file()));
    crate::defaults::suite(&shop.agent, json!({}), "- {goal: hi, forbidden: [x]}")
        .rook("run s.yaml --replay")
        .refuses(&["needs a gateway"]);
}
