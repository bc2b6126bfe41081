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

fn chat_server() -> Server {
    Server::start(|_| Reply::json(json!({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]})))
}

#[test]
fn a_named_preset_takes_the_keys_beside_it_and_a_run_freezes_the_whole() {
    let agent = chat_server();
    let own = "invoke: {headers: {Authorization: null}, body: {temperature: 0}}";
    let suite = format!(
        "profile: {{preset: openai-chat, url: '${{AT}}', model: m, {own}}}\nscenarios: [{{goal: go, expect: [equals: hi]}}]"
    );
    for base in ["", "/v1/", "/v1/chat/completions"] {
        let space = Space::empty();
        space.write("s.yaml", &suite).write("e", format!("AT={}{base}", agent.url));
        space.run("s.yaml --env-file e --out run").passes(1);
        let frozen = space.yaml("run/profile.yaml");
        assert!(frozen["preset"].is_null() && frozen["observe"]["calls"].is_array(), "{frozen}");
        let sent = agent.requests().pop().unwrap();
        assert_eq!((sent.path.as_str(), sent.header("authorization")), ("/v1/chat/completions", ""));
        assert_eq!((&sent.json()["model"], &sent.json()["temperature"]), (&json!("m"), &json!(0)));
    }
}

#[test]
fn profile_add_names_the_preset_and_profile_show_prints_the_whole() {
    let agent = chat_server();
    let space = Space::shell("true", "");
    space.rook(&format!("profile add p --force --preset openai-chat --url {}", agent.url)).ok();
    let written = space.yaml(&format!("{AGENT}/profiles/p.yaml"));
    assert!(written["preset"] == "openai-chat" && written["result"].is_null(), "{written}");
    space.rook("profile show p").ok().says(&["/v1/chat/completions", "tool_calls"]);
}

#[test]
fn a_mistake_beside_a_preset_is_shown_on_its_line() {
    for (keys, why) in [
        ("preset: langraph", "`langgraph`"),
        ("preset: langgraph", "needs `url`"),
        ("preset: claude-code, model: m", "takes no `model`"),
        ("preset: ollama, url: 'http://127.0.0.1:9', response: {done_wen: a}", "`done_when`"),
    ] {
        let suite = format!("scenarios: [{{goal: go, expect: [equals: hi]}}]\nprofile: {{{keys}}}");
        Space::empty().write("s.yaml", suite).rook("run s.yaml").refuses(&["s.yaml:2", why]);
    }
}

#[test]
fn a_suite_reads_a_long_number_and_a_scenario_s_file_a_merge_key_as_the_other_does() {
    let agent = Server::echo();
    let invoke = format!("{{url: '{}', body: {{message: '{{{{goal}}}}', card: 41111111111111111111111}}}}", agent.url);
    let space = Space::calling(&agent, "");
    space.write("s.yaml", format!("profile: {{invoke: {invoke}}}\nscenarios: [{{goal: go, expect: [regex: .]}}]"));
    space.run("s.yaml").passes(1);
    assert_holds(agent.requests()[0].text(), &[r#""card":41111111111111111111111"#]);
    space.scenario("S1", "x-base: &base {forbidden: [go]}\n<<: *base\ngoal: go").run("").gives(&[FAIL]);
}
