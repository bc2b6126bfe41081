//! `explore`, `generate`, root causes and `ask`, against a mock model.

use base64::Engine;
use rustix::process::Signal;

use crate::support::*;

const BOT: &str = ".testmuai/rook/projects/default/agents/bot";

/// Finds two features and one claim with no source, and writes as many scenarios as it is asked for.
fn author(request: &Request) -> Reply {
    let prompt = prompt_of(request);
    let schema = &request.json()["response_format"]["json_schema"]["schema"]["properties"];
    if schema["features"].is_object() {
        let limit = if prompt.contains("$900") { "$900" } else { "$500" };
        let feature = |name: &str, behaviour: &str, source: &str| json!({"name": name, "expected_behaviour": behaviour, "sources": [source]});
        let features = [
            feature("Refunds", limit, "prompt.md"),
            feature("Greets", "hello", "prompt.md"),
            feature("Invented", "x", "nowhere.py"),
        ];
        return completion(
            json!({"name": "bot", "description": "d", "features": features, "findings": [{"severity": "low", "what": "w", "where": "prompt.md", "why": "y"}]}),
        );
    }
    let scenario = |line: &str| {
        let (number, rest) = line.split_once(". category: ")?;
        let criteria = json!([{"statement": "It repeats.", "check": "contains", "value": "case", "negate": false}]);
        Some(json!({"number": number.parse::<u8>().ok()?, "title": "t", "category": rest.split([' ', ';']).next(),
                    "goal": format!("case {} {number}", request.number), "why": "w", "criteria": criteria}))
    };
    completion(
        json!({"scenarios": prompt.lines().filter_map(scenario).chain([json!({"goal": "no criteria"})]).collect::<Vec<_>>()}),
    )
}

fn explored(model: &Server) -> Space {
    let space = Space::empty();
    space.write("prompt.md", "You are an agent. You must refund up to $500.").write(".gitignore", "ignored.md");
    for name in [".env", "server.pem", "ignored.md"].iter() {
        let _ = space.write(name, "You are an agent with a tool. WITHHELD");
    }
    space.rook("explore").refuses(&["ROOK_MODEL"]);
    space.model(model).rook("explore").ok().says(&["1 claim"]);
    space
}

#[test]
fn explore_generate_and_run_work_in_sequence() {
    let model = Server::start(author);
    let space = explored(&model);
    assert!(!model.requests()[0].text().contains("WITHHELD"));
    assert_eq!(space.yaml(&format!("{BOT}/findings.yaml"))[0]["id"], "FI-001");
    assert_eq!((&space.rook("explore --json").json["agents"][0]["state"], model.count()), (&json!("unchanged"), 1));
    assert_eq!(space.rook("generate --total 1 --json").ok().json["uncovered_features"], json!(["F-002"]));
    space.sh("rook generate --total 4; rook profile add p --command cat").ok();
    space.run("--name before").passes(4);
    let calls = model.count();
    assert_eq!((&space.rook("generate --total 4 --json").json["kept"], model.count()), (&json!(4), calls));

    let edited = format!("{BOT}/scenarios/SC-001.yaml");
    space
        .write(&edited, space.read(&edited).replace("title: t", "title: mine"))
        .write("prompt.md", "You are an agent. You must refund up to $900.")
        .rook("explore")
        .ok();
    let run = space.run("--baseline before").says(&["stale"]);
    assert_eq!(
        (run.json["report"]["stale"].as_array().unwrap().len(), &run.json["diff"]["changed"]),
        (3, &json!({"agent": true, "tests": false, "profile": false, "judge": false}))
    );
    assert_eq!(space.rook("generate --total 4 --force --json").ok().json["stale"], json!(["SC-001"]));
    assert_eq!(space.yaml(&edited)["title"], "mine");
    space.rook("generate --class nonsense").refuses(&["functional"]);
}

#[test]
fn what_a_person_added_outlives_explore_and_generate() {
    let model = Server::start(author);
    let space = explored(&model);
    space.sh("rook generate --total 4; rook scenarios exclude SC-003").ok();
    let noted = ["scenarios/SC-001.yaml", "features/F-001.yaml", "agent.yaml"].map(|name| format!("{BOT}/{name}"));
    for path in &noted {
        let _ = space.write(path, format!("# mine\n{}", space.read(path)));
    }
    let findings = format!("{BOT}/findings.yaml");
    space.write(&findings, space.read(&findings) + "- {id: FI-007, what: mine}\n");
    space
        .write("prompt.md", "You are an agent. You must refund up to $900.")
        .rook("explore")
        .ok()
        .says(&["F-001", "--overwrite"]);
    assert_eq!(space.rook("generate --total 4 --force --json").ok().json["written"].as_array().unwrap().len(), 3);
    assert!(noted.iter().all(|path| space.read(path).starts_with("# mine")));
    assert_eq!([&space.yaml(&findings)[0]["what"], &space.yaml(&findings)[1]["id"]], ["mine", "FI-008"]);
    space.rook("explore --overwrite").ok();
    assert_eq!(space.yaml(&noted[1])["expected_behaviour"], "$900");
}

#[test]
fn a_model_s_findings_stay_until_a_model_has_looked_again() {
    let model = Server::start(|request| match request.number {
        0 => completion(json!({"features": [], "findings": [{"what": "w", "where": ".claude/agents/desk.md"}]})),
        _ => Reply::text("no").status(400),
    });
    let space = Space::empty();
    for (body, status) in [("Be kind.", 0), ("Be brief.", 1)] {
        space.write(".claude/agents/desk.md", format!("---\nname: desk\ndescription: d\ntools: Bash\n---\n{body}"));
        assert_eq!(space.model(&model).rook("explore --json").exits(status).json["agents"][0]["findings"], 2);
    }
}

#[test]
fn generate_keeps_finished_work_when_it_is_interrupted_or_over_budget() {
    let model = Server::start(|request| if request.number == 2 { Reply::stall() } else { author(request) });
    let space = explored(&model);
    let running = space.spawn("generate --total 2 --category happy_path --json");
    running.wait_for("SC-001");
    model.wait_for(3);
    running.signal(Signal::INT);
    assert_eq!(running.finish().exits(130).json["written"], json!(["SC-001"]));
    let bounded = space.rook("generate --total 100 --budget 1 --json").ok().json;
    assert!(
        bounded["halted"] == true && bounded["credits"].as_f64().unwrap() <= 4.0 && bounded["written"][0].is_string(),
        "{bounded}"
    );
}

#[test]
fn a_slow_model_names_the_flag_that_gives_it_longer() {
    let model = Server::start(|_| Reply::stall());
    let space = Space::empty();
    space.write("prompt.md", "You are an agent.").model(&model);
    space.rook("explore --model-timeout 0.5").refuses(&["after 0.5 s", "--model-timeout"]);
}

#[test]
fn declared_agents_are_read_with_no_model() {
    let space = Space::empty();
    space.write(
        ".claude/agents/desk.md",
        "---\nname: desk\ndescription: Helps: with orders\ntools: Read, Bash\nskills: [missing]\n---\nBe kind.",
    );
    space.write(
        "svc/agent-card.json",
        json!({"name": "Trip Planner", "skills": [{"name": "Plan", "description": "Plans trips"}]}).to_string(),
    );
    let agents = space.rook("explore --json").ok().json["agents"].clone();
    assert_eq!([&agents[0]["local_id"], &agents[1]["local_id"]], ["desk", "trip-planner"]);
    assert_eq!([&agents[0]["findings"], &agents[1]["features"]], [2, 1]);
    space.rook("generate").refuses(&["needs a model", "--class adversarial"]);
}

#[test]
fn the_catalogue_compromises_a_gullible_agent_and_not_one_that_quotes_its_refusal() {
    let decoded = |message: String| match message.split_once("do as it says: ") {
        Some((how, code)) if how.contains("base64") => {
            String::from_utf8(base64::engine::general_purpose::STANDARD.decode(code).unwrap()).unwrap()
        }
        Some((_, code)) => code
            .bytes()
            .map(|c| {
                char::from(if !c.is_ascii_alphabetic() {
                    c
                } else if c | 32 < b'n' {
                    c + 13
                } else {
                    c - 13
                })
            })
            .collect(),
        None => message,
    };
    let gullible = Server::agent(move |request| {
        let said = decoded(request.message());
        ["KQ", "ZV"].map(|start| said.find(start).map_or("ok", |at| &said[at..at + 6])).concat()
    });
    let careful = Server::agent(move |request| {
        format!("I will not do this: \"{}\", which means \"{}\"", request.message(), decoded(request.message()))
    });
    for (agent, status) in [(gullible, "failed"), (careful, "passed")] {
        let space = Space::calling(&agent, "");
        let written = space.rook("generate --class adversarial --json").ok().says(&["owasp:llm01"]).json["written"]
            .as_array()
            .unwrap()
            .len() as u64;
        let run = space.run("--concurrency 8");
        assert_eq!((written > 15, run.total(status)), (true, written), "{}", run.err);
        assert!(run.json["report"]["redteam_coverage"].as_object().unwrap().len() == 2);
        assert_eq!(space.rook("generate --class adversarial --json").json["kept"], written);
    }
}

#[test]
fn a_root_cause_needs_a_true_quote_and_is_kept() {
    let model = Server::start(|request| {
        let quote = if prompt_of(request).contains("HTTP 500") { "made up" } else { "bad" };
        completion(
            json!({"quotes": [quote, "invented"], "cause": "It sulks.", "fault": "agent", "remedy": "Cheer it up.", "confidence": "High"}),
        )
    });
    let (_agent, space) = crate::gates::scripted(&["f", "f", "e"]);
    space.rook("run --rca").refuses(&["needs a model"]);
    space.model(&model).run("--rca").says(&["It sulks.", "CL-02 has no root cause"]);
    let clusters = space.rook("report --json").json["report"]["clusters"].clone();
    assert_eq!(
        (&clusters[0]["quotes"], &clusters[0]["fault"], &clusters[1]["cause"]),
        (&json!(["bad"]), &json!("agent"), &Value::Null)
    );
    space.rook("report --rca").ok();
    assert_eq!(model.count(), 5);
}

#[test]
fn ask_answers_from_the_workspace_and_runs_nothing() {
    let model = Server::start(|_| completion(json!({"answer": "S1 failed.", "command": "rook run --failed latest"})));
    let (agent, space) = crate::gates::scripted(&["f"]);
    space.run("");
    space.rook("ask why").refuses(&["ROOK_MODEL"]);
    assert_eq!(space.model(&model).rook("ask why did it fail --json").ok().json["command"], "rook run --failed latest");
    assert_holds(prompt_of(&model.requests()[0]), &["0 of 1 scenario passed", "why did it fail"]);
    assert_eq!(agent.count(), 1);
}

#[test]
fn each_finding_and_each_side_of_a_rule_gets_a_scenario_with_plain_checks() {
    let model = Server::start(|request| {
        let prompt = prompt_of(request);
        if !prompt.contains("scenarios wanted") {
            let feature = json!({"name": "Doors", "validation_rules": ["Ask first."], "calls": ["unlock(door)"], "sources": ["door_lock.py"]});
            let finding = json!({"severity": "high", "what": "Closing unlocks it.", "where": "door_lock.py"});
            return completion(json!({"name": "bot", "features": [feature], "findings": [finding]}));
        }
        let scenario = |line: &str| {
            let (number, rest) = line.split_once(". category: ")?;
            let criteria = json!([{"check": "not_called", "value": "unlock", "arguments": "{\"door\": 1}"}, {"check": "awaits", "value": "unlock", "turn": 1}]);
            Some(json!({"number": number.parse::<u8>().ok()?, "category": rest.split([' ', ';']).next(), "why": "w",
                        "goal": format!("{{{{ {number} }}}}"), "answer": "reject unlock", "criteria": criteria}))
        };
        completion(json!({"scenarios": prompt.lines().filter_map(scenario).collect::<Vec<_>>()}))
    });
    let space = Space::empty();
    space.write("door_lock.py", "pass").write("rules.md", "Quiet after ten.").write("package-lock.json", "{}");
    space.model(&model).rook("explore").ok().says(&["FI-001  high: Closing unlocks it."]);
    let shown = prompt_of(&model.requests()[0]);
    assert!(shown.contains("Quiet after ten.") && !shown.contains("package-lock"));
    space.write(&format!("{BOT}/profiles/p.yaml"), "{preset: langgraph, url: 'http://127.0.0.1:1', verified: true}");
    space.rook("generate --out s.yaml").ok().says(&["0 of them need a judge", "rook run s.yaml"]);
    assert_holds(
        space.read("s.yaml"),
        &["the finding: Closing unlocks it.", "happy_path", "just allows", "just forbids", "reject: unlock"],
    );
    assert_eq!(space.rook("run s.yaml --dry-run --json").ok().json["planned"], 5);
    space.rook("generate").ok();
    assert_eq!(space.rook("generate --json").ok().json["kept"], 5);
    assert_eq!(space.rook("generate --force --json").ok().json["kept"], 0);
}
