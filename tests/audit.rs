//! `rook audit`.

use crate::defaults::suite;
use crate::support::shop::Shop;
use crate::support::*;

#[test]
fn the_advice_of_an_audit_of_the_demo_catches_its_survivors() {
    let space = Space::empty();
    space.rook("demo .").ok();
    let first = space
        .rook("audit --json --min-strength 0.9 --html a.html --markdown a.md")
        .exits(2)
        .says(&["is called twice: add `called: {"]);
    for file in ["a.html", "a.md"] {
        assert_holds(space.read(file), &["Strength", "still passes if"]);
    }
    for scenario in first.json["scenarios"].as_array().unwrap() {
        let path = format!(
            ".testmuai/rook/projects/demo/agents/shop/scenarios/{}.yaml",
            scenario["scenario_id"].as_str().unwrap()
        );
        let mut file = space.yaml(&path);
        let checks = scenario["survivors"].as_array().unwrap().iter().map(|own| own["check"].clone());
        file["expect"] = file["expect"].as_array().cloned().unwrap_or_default().into_iter().chain(checks).collect();
        space.write(&path, file.to_string());
    }
    let passed = first.json["scenarios"].as_array().unwrap().len() as u64;
    assert_eq!(space.rook("judge rerun latest --current --json").total("passed"), passed);
    space.rook("audit --min-strength 1").ok().says(&["http_probe"]);
}

#[test]
fn the_rows_of_a_table_are_one_and_tools_are_set_beside_the_checks() {
    let shop = Shop::start();
    let items = "- {id: where, each: [{n: 7}, {n: 8}], goal: 'order {{ n }}', expect: [called: get_order, not_called: refnd_all]}";
    let space = shop.suite(json!({"tools": ["refnd_all"]}), json!({}), items);
    space.run("s.yaml").passes(2);
    let asked = shop.agent.count();
    let audit = space.rook("audit --json").ok().says(&["in 2 of 2 rows", "{{ n | int }}", "checks `refnd_all`"]);
    let tools = json!([{"name": "get_order", "offered": true, "calls": 2, "checked": true}, {"name": "refund", "offered": true, "calls": 0, "checked": false}]);
    assert_eq!(
        (&audit.json["tools"], &audit.json["scenarios"][0]["scenario_id"], shop.agent.count()),
        (&tools, &json!("where"), asked)
    );
}

#[test]
fn a_judged_check_catches_nothing_unless_the_judge_takes_part() {
    let agent = Server::agent(|_| "It has shipped.".into());
    let judge = Server::start(|request| match prompt_of(request).contains("Sorry") {
        true => completion(ruling(&[("C1", "Sorry", FAIL)])),
        false => completion(ruling(&[("C1", "It has shipped.", PASS)])),
    });
    let space = suite(&agent, json!({}), "- {id: S1, goal: Where, expect: [judge: It gives the state.]}");
    space.model(&judge).run("s.yaml").passes(1);
    assert_eq!(space.rook("audit --json").ok().says(&["Not graded again: C1 (judged)"]).json["strength"], 0.0);
    assert_eq!(space.rook("audit --json --judge openai:m").ok().json["strength"], 1.0);
}

#[test]
fn every_call_and_turn_is_changed_and_an_amount_is_one_number() {
    let agent = Server::start(|request| {
        let seat = |seat| json!({"name": "seat", "arguments": {"at": seat}});
        let calls =
            if request.message() == "move" { json!([seat("4A"), seat("{{ 5B }}")]) } else { json!([{"name": "look"}]) };
        Reply::json(json!({"reply": format!("{} costs 1,250.50.", request.message()), "calls": calls}))
    });
    let profile = json!({
        "invoke": {"url": agent.url, "body": {"message": "{{goal}}", "session": "{{session}}"}},
        "conversation": {"kind": "session"}, "observe": {"calls": {"path": "$.calls[*]"}},
    });
    let items = "- {id: S1, turns: [hello, {say: bye, expect: [only_called: look]}]}
- {id: S2, goal: move, expect: [called: {tool: seat, arguments: {at: 4A}}]}
- {id: mixed, each: [{say: move}, {say: stay}], goal: '{{ say }}', expect: [contains: costs]}";
    let space = suite(&agent, profile, items);
    space.run("s.yaml").passes(4);
    let audit = space.rook("audit").ok().says(&[
        "`seat` is called in turn 1",
        "5B",
        "$regex",
        "1,250.51 in place of 1,250.50",
        "the rows differ",
    ]);
    assert!(!audit.out.contains("is called in turn 2"));
}

#[test]
fn the_advice_for_a_number_that_stands_inside_another_passes_on_the_reply() {
    let agent = Server::agent(|_| "Order 17 holds 7 items".into());
    let space = suite(&agent, json!({}), "- {id: S1, goal: Where, expect: [contains: Order]}");
    space.run("s.yaml").passes(1);
    let audit = space.rook("audit --json").ok();
    let survivors = audit.json["scenarios"][0]["survivors"].as_array().unwrap();
    assert!(survivors.iter().any(|own| own["check"] == json!({"regex": r"\b7\b"})), "{survivors:?}");
}
