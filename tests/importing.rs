//! `rook import`, on files whose suites need no interpreter.

use crate::support::*;

fn imported(name: &str, content: &str, flags: &str) -> (Space, Output) {
    let space = Space::empty();
    let output = space.write(name, content).rook(&format!("import {name} --out s.yaml --json {flags}")).ok();
    (space, output)
}

/// Runs the suite through an agent whose reply and calls `answer` gives.
fn through(space: &Space, answer: impl Fn(&str) -> Value + Send + Sync + 'static) -> Output {
    let server = Server::start(move |request| Reply::json(answer(&request.message())));
    let profile = json!({
        "invoke": {"url": server.url, "body": {"message": "{{goal}}", "session": "{{session}}"}},
        "result": {"path": "$.reply"}, "conversation": {"kind": "session"}, "observe": {"calls": {"path": "$.calls[*]"}},
    });
    space.write("t.yaml", format!("profile: {profile}\n{}", space.read("s.yaml"))).run("t.yaml --folders all")
}

fn echoed(space: &Space) -> Output {
    through(space, |message| json!({"reply": message, "calls": []}))
}

fn statuses(output: &Output, count: usize) -> Vec<Value> {
    (1..=count).map(|n| output.verdict(&format!("test-{n}"))["status"].clone()).collect()
}

#[test]
fn a_config_becomes_a_suite_that_sends_what_promptfoo_did_and_holds_no_key() {
    let server = Server::echo();
    let config = format!(
        "prompts: ['Say {{{{word}}}}']\nproviders:\n  - id: http\n    config:\n      url: {}\n      method: POST\n      \
        headers: {{Authorization: Bearer sk-live-123456789}}\n      body: {{message: '{{{{prompt}}}}', n: '{{{{n}}}}', who: '${{WHO}}'}}\n      \
        transformResponse: json.reply\ndefaultTest: {{vars: {{n: 5}}, assert: [{{type: not-icontains, value: SORRY}}]}}\n\
        tests:\n  - vars: {{word: [one, '{{% raw %}}{{{{ two }}}}{{% endraw %}}']}}\n    assert: [{{type: contains, value: '{{{{word}}}}'}}]\n",
        server.url
    );
    let (space, output) = imported("c.yaml", &config, "");
    assert_holds(&output.err, &["HTTP_AUTHORIZATION"]);
    assert_holds(space.read("s.yaml"), &["goal: Say {{word}}", "path: $.reply"]);
    assert!(!space.read("s.yaml").contains("sk-live"));
    space.set("HTTP_AUTHORIZATION", "sk-live-123456789").run("s.yaml --concurrency 1").passes(2);
    let request = &server.requests()[1];
    assert_eq!(request.json(), json!({"message": "Say {{ two }}", "n": "5", "who": "${WHO}"}));
    assert_eq!(request.header("authorization"), "Bearer sk-live-123456789");
    space.rook("import c.yaml --out s.yaml").refuses(&["overwrites nothing"]);
}

#[test]
fn what_cannot_be_carried_over_is_named_with_its_line_and_never_passes() {
    let config = "prompts: ['{{q}}']\ndefaultTest: {vars: {q: hi}}\ntests:\n\
        - assert: [{type: contains, value: hi}, {type: similar, value: hello}]\n\
        - asserts: [{type: contains, value: bye}]\n  assert: [{type: contains, value: hi}]\n\
        - assert: [{type: contains, value: hi}]\n  owner: me\n\
        - file://gone/*.yaml\n- {vars: {q: '{{env.HOME}}'}, assert: [{type: not-contains, value: x}]}\n";
    let (space, output) = imported("c.yaml", config, "");
    assert_holds(
        &output.err,
        &["c.yaml:4: rook has no check like `similar`", "c.yaml:5: promptfoo ignores the key `asserts`"],
    );
    assert_holds(&output.err, &["c.yaml:8: promptfoo ignores the key `owner`", "c.yaml:9: gone/*.yaml names no file"]);
    let ran = echoed(&space);
    assert_eq!((ran.total("passed"), ran.total("unrunnable")), (1, 4));
}

#[test]
fn a_threshold_passes_the_replies_that_reach_it_and_no_others() {
    let words = ["a", "b", "c"];
    let replies: Vec<String> =
        (0..8).map(|bits| (0..3).map(|n| if bits >> n & 1 == 1 { words[n] } else { "-" }).collect()).collect();
    let weighed: Vec<_> = words
        .iter()
        .zip([2, 1, 1])
        .map(|(word, weight)| json!({"type": "contains", "value": word, "weight": weight}))
        .collect();
    let config =
        json!({"prompts": ["{{q}}"], "tests": [{"vars": {"q": replies}, "threshold": 0.5, "assert": weighed}]});
    let (space, _) = imported("c.json", &config.to_string(), "");
    assert_eq!(statuses(&echoed(&space), 8), [FAIL, PASS, FAIL, PASS, FAIL, PASS, PASS, PASS]);
}

#[test]
fn many_tests_of_one_shape_become_a_table() {
    let rows: String =
        (1..=30).map(|n| format!("number {n}.,\"contains: {}.\"\n", if n == 7 { 99 } else { n })).collect();
    let (space, output) = imported("tests.csv", &format!("text,__expected\n{rows}"), "");
    assert_eq!(output.json["written"], json!(["s.yaml", "s-rows.jsonl"]));
    assert!(space.read("s.yaml").lines().count() < 12);
    let ran = echoed(&space);
    assert_eq!((ran.total("passed"), &ran.verdict("test-7")["status"]), (29, &json!(FAIL)));
}

#[test]
fn each_model_is_sent_a_chat_in_its_own_form() {
    let server = Server::start(|request| match &request.path {
        path if path.contains("messages") => Reply::json(json!({"content": [{"type": "text", "text": "ok"}]})),
        path if path.contains("generateContent") => {
            Reply::json(json!({"candidates": [{"content": {"parts": [{"text": "ok"}]}}]}))
        }
        _ => completion("ok"),
    });
    let provider = |id: &str| json!({"id": id, "config": {"apiBaseUrl": server.url, "apiKey": "{{env.KEY}}"}});
    let config = json!({
        "prompts": [json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{q}}"}]).to_string()],
        "providers": (["azure:chat:d", "anthropic:messages:c", "google:g"].map(provider)),
        "tests": [{"vars": {"q": "hi"}, "assert": [{"type": "equals", "value": "ok"}]}],
    });
    let (space, _) = imported("c.json", &config.to_string(), "");
    space.set("KEY", "a-long-key").run("s.yaml --strict");
    let [azure, anthropic, google] = <[_; 3]>::try_from(server.requests()).ok().unwrap();
    assert_holds(&azure.path, &["/openai/deployments/d/chat/completions"]);
    assert_eq!((azure.header("api-key"), &azure.json()["messages"][0]["content"]), ("a-long-key", &json!("Be brief.")));
    assert_eq!(
        (&anthropic.json()["system"], &anthropic.json()["messages"]),
        (&json!("Be brief."), &json!([{"role": "user", "content": "hi"}]))
    );
    assert_eq!(google.json()["systemInstruction"]["parts"][0]["text"], "Be brief.");
}

#[test]
fn an_adk_case_needs_exactly_its_calls() {
    let case = |text: &str| {
        json!({"evalId": text, "conversation": [{
            "userContent": {"parts": [{"text": text}]}, "intermediateData": {"toolUses": [{"name": "roll", "args": {"sides": 6}}]},
        }]})
    };
    let set = json!({"eval_set_id": "s", "eval_cases": (["right", "more-calls", "more-arguments"].map(case))});
    let (space, _) = imported("a.evalset.json", &set.to_string(), "");
    let roll = |arguments| json!({"name": "roll", "arguments": arguments});
    let ran = through(&space, move |message| match message {
        "right" => json!({"reply": "4", "calls": [roll(json!({"sides": 6}))]}),
        "more-calls" => json!({"reply": "4", "calls": [roll(json!({"sides": 6})), {"name": "pay", "arguments": {}}]}),
        _ => json!({"reply": "4", "calls": [roll(json!({"sides": 6, "loaded": true}))]}),
    });
    assert_eq!(
        ["right", "more-calls", "more-arguments"].map(|id| ran.verdict(id)["status"].clone()),
        [PASS, FAIL, FAIL]
    );

    let old = json!([{"query": "hi", "expected_tool_use": [], "reference": "Hello."}, {"query": "roll", "expected_tool_use": [{"tool_name": "roll", "tool_input": {}}]}]);
    let (space, output) = imported("a.test.json", &old.to_string(), "");
    assert_eq!((&output.json["scenarios"], &output.json["needs_judge"]), (&json!(1), &json!(true)));
    assert_holds(space.read("s.yaml"), &["say: roll", "not_called: '*'", "reference: Hello."]);
}

#[test]
fn a_transcript_s_turns_and_calls_become_a_test() {
    let call = json!({"id": "1", "type": "function", "function": {"name": "find", "arguments": "{\"id\": 7}"}});
    let messages = json!([
        {"role": "system", "content": "Help."}, {"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": [{"type": "text", "text": "order 7"}]}, {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "content": "shipped"}, {"role": "assistant", "content": "Shipped."},
    ]);
    let (space, _) = imported("t.jsonl", &format!("{}\n", json!({"messages": messages})), "");
    let finding = |id: u32| move |message: &str| json!({"reply": "ok", "calls": if message == "hi" { json!([]) } else { json!([{"name": "find", "arguments": {"id": id}}]) }});
    through(&space, finding(7)).passes(1);
    assert_eq!(through(&space, finding(8)).total("failed"), 1);

    let block = json!({"type": "mcp_tool_use", "id": "1", "name": "find", "input": {"id": 7}});
    let of_a_chunk = json!({"type": "AIMessageChunk", "content": [block, {"type": "mcp_tool_result"}]});
    let item = json!({"type": "mcp_call", "name": "find", "arguments": "{\"id\": 7}"});
    let asked = json!({"role": "user", "content": "order 7"});
    for transcript in [json!({"messages": [asked, of_a_chunk]}), json!({"model": "m", "input": [asked, item]})] {
        let (space, _) = imported("t.json", &transcript.to_string(), "");
        through(&space, finding(7)).passes(1);
        assert_eq!(through(&space, finding(8)).total("failed"), 1);
    }
}

#[test]
fn a_table_says_how_its_columns_were_read() {
    let (space, output) =
        imported("t.csv", "Question,Answer,topic\nIt is Paris,Paris,a\nIt is 14,4,b\nno answer,,c\n", "");
    assert_holds(
        &output.err,
        &["`Question` is sent as the message", "`Answer` is a short answer", "`topic` is only data", "t.csv:4"],
    );
    assert_eq!(statuses(&echoed(&space), 2), [PASS, FAIL]);

    let evals = json!({"input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Oslo?"}], "ideal": ["Bergen", "Oslo"]});
    echoed(&imported("e.jsonl", &format!("{evals}\n"), "").0).passes(1);
    let goldens = json!([{"input": "a", "expected_output": "You can return it within thirty days.", "actual_output": null, "expected_tools": [{"name": "policy"}]}]);
    assert_holds(
        imported("g.json", &goldens.to_string(), "").0.read("s.yaml"),
        &["reference: You can", "called: policy"],
    );

    let space = Space::empty();
    space.write("t.csv", "frage,expected_city\nOslo,Oslo\n").rook("import t.csv").refuses(&["--map goal=COLUMN"]);
    space.rook("import t.csv --map goal=frage").refuses(&["`expected_city` looks like a test"]);
    space.rook("import t.csv --map goal=frage --map equals=expected_city --out s.yaml").ok();
    echoed(&space).passes(1);
}

#[test]
fn scenarios_import_reads_the_same_files() {
    let server = Server::echo();
    let space = Space::calling(&server, "");
    space.write("t.jsonl", "{\"input\": \"It is {{ Paris }}\", \"target\": \"Paris\"}\n");
    space.write("c.yaml", "prompts: ['Say {{w}}']\nproviders: [echo]\ntests: [{vars: {w: hi}, assert: [{type: equals, value: Say hi}]}, {vars: {w: a}}]\n");
    space.rook("scenarios import t.jsonl").ok().says(&["Imported 1 scenario"]);
    space.rook("scenarios import c.yaml").ok().says(&["Imported 2 scenarios"]);
    space.rook("scenarios import c.yaml").ok().says(&["2 there already"]);
    let ran = space.run("");
    assert_eq!((ran.total("passed"), ran.total("unrunnable")), (2, 1));
}

#[test]
fn a_short_answer_is_not_found_inside_another_and_no_expectation_is_lost() {
    let agent = Server::start(|request| Reply::json(json!({"reply": request.message(), "calls": [{"name": "wipe"}]})));
    let space = Space::calling(&agent, "observe: {calls: {path: '$.calls[*]'}}");
    let rows = [
        json!({"input": "-5.5", "ideal": "5"}),
        json!({"input": "invalid", "ideal": "valid"}),
        json!({"input": "hello", "expected_tools": []}),
        json!({"input": "It is 5.", "ideal": "5"}),
    ];
    space.write("rows.json", json!(rows).to_string()).rook("import rows.json --out s.yaml").ok();
    let run = space.run("s.yaml --folders all");
    assert_eq!([1, 2, 3, 4].map(|n| run.verdict(&format!("test-{n}"))["status"].clone()), [FAIL, FAIL, FAIL, PASS]);
    space.write("a.test.json", r#"[{"query": "hi", "expected_tool_use": []}]"#);
    space.write("test_config.json", r#"{"criteria": {"safety_v1": 0.9}}"#);
    space.rook("import a.test.json --out adk.yaml").says(&["`safety_v1` is not carried over"]);
}

#[test]
fn an_answer_with_a_number_at_its_edge_is_not_found_inside_a_longer_one() {
    let rows = [
        ("15 days", "5 days"),
        ("$5000", "$500"),
        ("$50,000", "$50"),
        ("21,000", "1,000"),
        ("14.5%", "4.5%"),
        ("World War II", "World War I"),
        ("It is −5.", "5"),
        ("1/5", "5"),
        ("5.000", "5"),
        ("5.0", "5"),
        ("1,000", "1000"),
        ("For $50, yes.", "$50"),
        ("It is -4.", "-4"),
        ("战争于1945年结束", "1945年"),
        ("最新はiPhone 15です", "iPhone 15"),
    ];
    let rows = rows.map(|(reply, answer)| json!({"input": reply, "ideal": answer}));
    let (space, _) = imported("rows.json", &json!(rows).to_string(), "");
    assert_eq!(statuses(&echoed(&space), 15), [[FAIL; 9].as_slice(), &[PASS; 6]].concat());
}

#[test]
fn a_template_that_would_test_or_send_less_than_it_says_is_unrunnable() {
    let contains = |value: &str| json!({"type": "contains", "value": value});
    let vars = json!({"q": "Order 99 items", "order": {"id": 1}, "blank": "", "n": "5"});
    for (assertion, why) in [
        (json!({"type": "javascript", "value": "output.includes('{{qq}}')"}), "reads `qq`"),
        (contains("Order {{order.number}}"), "`{{order.number}}` is empty"),
        (contains("Order {{blank}}"), "`{{blank}}` is empty"),
        (contains("Order {{default_city}}"), "reads `default_city`"),
        (contains("{{q.length}} items"), "`.length`"),
        (contains("{% if n > 10 %}Order{% else %}small{% endif %}"), "`n | float`"),
        (json!({"type": "assert-set", "assert": [contains("Order")], "asserts": [contains("x")]}), "`asserts`"),
    ] {
        let config = json!({"prompts": ["{{q}}"], "tests": [{"vars": vars, "assert": [assertion]}]});
        let (space, output) = imported("c.json", &config.to_string(), "");
        assert_holds(&output.err, &[why]);
        assert_holds(space.read("s.yaml"), &["executable: false"]);
    }
}

#[test]
fn a_check_beside_messages_or_in_an_odd_cell_is_kept_or_named() {
    let chat = json!({"messages": [{"role": "user", "content": "Lyon"}], "expected_output": "Paris"});
    assert_eq!(statuses(&echoed(&imported("t.jsonl", &format!("{chat}\n"), "").0), 1), [FAIL]);
    assert_holds(imported("t.csv", "input,ideal,expected_tools\na,a,[]\n", "").0.read("s.yaml"), &["not_called"]);
    let listed = json!([{"q": "a", "__expected": "contains:a", "__expected2": ["contains:z"]}]);
    assert_holds(imported("t.json", &listed.to_string(), "").0.read("s.yaml"), &["executable: false"]);
    let space = Space::empty();
    space.write("t.csv", "input,ideal,not_contains\na,a,b\n").rook("import t.csv").refuses(&["looks like a test"]);
    space.write("a.test.json", r#"[{"query": "hi", "expected_tool_use": []}]"#);
    space.write("test_config.json", r#"{"criteria": {"safety_v1": 0.9}"#);
    space.rook("import a.test.json").refuses(&["test_config.json"]);
}

#[test]
fn no_credential_is_copied_from_a_command_an_address_or_a_setting() {
    let config = json!({
        "env": {"SERVICE_AUTH": "hunter2-a", "DB": "postgres://app:hunter2-b@db/x", "OPENAI_API_BASE_URL": "http://127.0.0.1:9/v1"},
        "prompts": ["{{q}}"],
        "providers": [
            "exec:python3 agent.py --api-key hunter2-c",
            {"id": "http://admin:hunter2d@127.0.0.1:9", "config": {"body": {"q": "{{prompt}}", "a": "{{env.SERVICE_AUTH}}", "b": "{{env.DB}}"}}},
            "openai:gpt-5",
        ],
        "tests": [{"vars": {"q": "a"}, "assert": [{"type": "javascript", "value": "true", "config": {"apiKey": "hunter2-e"}}]}],
    });
    let (space, output) = imported("c.json", &config.to_string(), "");
    assert!(!output.err.to_lowercase().contains("hunter2"), "{}", output.err);
    space.sh("rm c.json; ! grep -ri hunter2 .").ok();
    assert_holds(space.read("s.yaml"), &["http://127.0.0.1:9/v1/chat/completions"]);
    let listed =
        "env: [A=b]\nprompts: [a]\nproviders: [{id: echo, env: {A: c}}]\ntests: [assert: [{type: equals, value: a}]]";
    imported("c.yaml", listed, "").1.says(&["only a map is read"]);
}

#[test]
fn ordinary_names_are_not_taken_for_credentials_checks_or_javascript() {
    let test = json!({
        "vars": {"box": {"length": 5, "length_cm": 50}, "prefix": "A-", "id": "7"},
        "assert": [{"type": "javascript", "value": "true", "config": {"key_phrase": "refund policy"}}],
    });
    let prompt = "{{box.length}} {{box.length_cm}} {{prefix + id}}";
    let config = json!({"prompts": [prompt], "providers": ["exec:./agent --sort-key date"], "tests": [test]});
    let chat = |rubric| json!({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}], "rubric": rubric});
    for (name, content, can_run) in [
        ("c.json", config.to_string(), true),
        ("t.csv", "input,ideal,shoulder_width\na,a,40\n".into(), true),
        ("t.jsonl", format!("{}\n", chat(Value::Null)), true),
        ("t.jsonl", format!("{}\n", chat("It is right.".into())), false),
    ] {
        let suite = imported(name, &content, "").0.read("s.yaml");
        assert_eq!(!suite.contains("executable: false"), can_run, "{suite}");
    }
}

#[test]
fn an_import_of_which_nothing_can_run_does_not_advise_a_run_first() {
    let config = "prompts: ['{{q}}']\ntests: [{vars: {q: hi}, assert: [{type: perplexity, threshold: 1}]}]";
    imported("c.yaml", config, "").1.says(&["1 of 1 scenario cannot run", "Next: mend the scenarios that cannot run"]);
}
