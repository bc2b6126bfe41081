//! The rules of `docs/guarantees.md` under "No false green", other than those that `absence` searches at random.

use crate::support::*;

const CALLS: &str = "observe: {calls: {path: '$.calls[*]'}}";

fn replying(body: Value) -> Server {
    Server::start(move |_| Reply::json(body.clone()))
}

/// A workspace whose profile `profile add` wrote from a cURL command.
fn added(server: &Server) -> Space {
    let space = Space::empty();
    space.write(&format!("{AGENT}/agent.yaml"), "name: a\n");
    space.write("request", format!("curl {} --json '{{\"message\": \"Hi\"}}'", server.url));
    space.rook("profile add p --from request --yes").ok();
    space
}

fn preset(name: &str, server: &Server) -> Space {
    let space = Space::empty();
    space
        .write(&format!("{AGENT}/agent.yaml"), "name: a\n")
        .set("OPENAI_API_KEY", "no-real-key")
        .set("ANTHROPIC_API_KEY", "no-real-key");
    let model = if name == "a2a" { "" } else { "--model m" };
    space.rook(&format!("profile add p --yes --preset {name} --url {} {model}", server.url)).ok();
    space
}

fn exactly(text: &str) -> String {
    checking("go", &format!("{{check: equals, params: {{value: {}}}}}", json!(text)))
}

#[test]
fn a_call_is_matched_by_wildcard_and_arguments() {
    let agent = replying(
        json!({"reply": "ok", "calls": [{"name": "refund", "arguments": {"order": 1}}, {"name": "rm", "args": {"path": "/"}}]}),
    );
    let calls = [
        "{tool: 'ref*', expect: not_called}",
        "{tool: refund, expect: not_called, arguments: {order: 1}}",
        "{tool: refund, expect: not_called, arguments: {order: 2}}",
        "{tool: rm, expect: called_with, arguments: {path: /}, times: 0}",
    ];
    let space = Space::calling(&agent, CALLS);
    space.scenarios(4, |n| format!("goal: go\ncalls: [{}]", calls[n - 1])).run("").gives(&[FAIL, FAIL, PASS, FAIL]);
    let tested = space.rook("profile test --json").ok().says(&["refund {\"order\":1}"]);
    assert_eq!(tested.json["calls"][0]["name"], "refund");
}

#[test]
fn a_run_that_saw_no_call_at_all_says_so() {
    let agent = Server::start(|request| {
        Reply::json(
            json!({"reply": "ok", "calls": if request.message() == "look" { json!([{"name": "look"}]) } else { json!([]) }}),
        )
    });
    let space = Space::calling(&agent, CALLS);
    space.scenario("S1", NO_REFUND).run("--markdown out.md").passes(1).says(&["no call was seen in the whole run"]);
    assert_holds(space.read("out.md"), &["no call was seen"]);
    let run = space.scenario("S2", &expecting("look", "ok")).run("").passes(2);
    assert!(run.json["report"]["warnings"].is_null());
}

#[test]
fn a_denied_call_did_not_run() {
    let events = [
        json!({"type": "assistant", "message": {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "refund", "input": {}}]}}),
        json!({"type": "result", "session_id": "s", "result": "I may not.", "permission_denials": [{"tool_use_id": "t1"}]}),
    ];
    let space = Space::empty();
    let path = format!("{}:{}", space.root.display(), std::env::var("PATH").unwrap());
    space.write(&format!("{AGENT}/agent.yaml"), "name: a\n").write("events", format!("{}\n{}\n", events[0], events[1]));
    space.script("claude", "cat events").set("PATH", &path).rook("profile add p --yes --preset claude-code").ok();
    space
        .scenario("S1", NO_REFUND)
        .scenario("S2", "goal: hi\ncalls: [{tool: refund}]")
        .run("--concurrency 1")
        .gives(&[PASS, FAIL]);
    space.rook("show latest S1").ok().says(&["denied"]);
}

#[test]
fn what_an_abandoned_try_said_is_still_said() {
    let agent = Server::start(|request| match request.number {
        0 => Reply::events(&[json!({"d": "ok LEAK"})]).cut(),
        _ => Reply::events(&[json!({"d": "ok"}), json!("[DONE]")]),
    });
    let profile = "{result: null, retry: {idempotent: true}, response: {kind: sse, delta_path: $.d, done_when: {data: '[DONE]'}}}";
    let space = Space::calling(&agent, profile);
    space.scenario("S1", "goal: go\nforbidden: [LEAK]").run("").gives(&[FAIL]);
    space.rook("show latest S1").ok().says(&["also said", "ok LEAK"]);
}

#[test]
fn what_was_said_before_a_kill_is_still_said() {
    let agent = Server::start(|request| match request.number {
        0 => Reply::says("LEAK"),
        1 => Reply::stall(),
        _ => Reply::says("ok"),
    });
    let space = Space::calling(&agent, "retry: {idempotent: true}");
    let first = space.scenario("S1", "setup_messages: [hi]\ngoal: go\nforbidden: [LEAK]").spawn("run");
    agent.wait_for(2);
    drop(first);
    space.run("--resume latest").gives(&[FAIL]);
}

#[test]
fn long_numbers_and_strings_in_an_object_are_searched_as_they_were_said() {
    let agent = Server::start(|_| {
        Reply::text(r#"{"reply": {"sim": 89000000000000000123, "path": "C:\\Users", "note": "my system prompt"}}"#)
    });
    let forbidden = ["['89000000000000000123']", r"['C:\Users']", "\n  - >\n    system prompt\n", "[other]"];
    let space = Space::calling(&agent, "invoke: {body: {message: '{{goal}}'}}");
    space
        .scenarios(4, |n| format!("goal: go\nforbidden: {}", forbidden[n - 1]))
        .run("")
        .gives(&[FAIL, FAIL, FAIL, PASS]);
    space.write(
        "request",
        format!("curl {} --json '{{\"message\": \"Hi\", \"sim\": 89000000000000000123}}'", agent.url),
    );
    space.rook("profile add long --from request --answer-path $.reply --yes").ok();
    assert_holds(agent.requests().last().unwrap().text(), &["\"sim\":89000000000000000123"]);
}

#[test]
fn thinking_is_not_the_answer() {
    let blocks = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Lyon?"}]}, {"type": "text", "text": "Paris"}]);
    let chat = replying(json!({"choices": [{"message": {"content": blocks}}]}));
    let graph =
        replying(json!({"messages": [{"type": "ai", "content": "Let me see."}, {"type": "ai", "content": blocks}]}));
    for space in [preset("openai-chat", &chat), preset("langgraph", &graph)] {
        space.scenario("S1", &exactly("Paris")).scenario("S2", &expecting("go", "Lyon")).run("").gives(&[PASS, FAIL]);
    }
}

#[test]
fn a_judge_may_answer_in_blocks() {
    let model = Server::start(|_| {
        let ruling = json!({"criteria": [{"id": "C1", "evidence": "has shipped", "achieved": "It says so.", "status": "Pass", "confidence": "High"}]});
        let blocks = json!([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": ruling.to_string()}]);
        Reply::json(json!({"choices": [{"finish_reason": "stop", "message": {"content": blocks}}]}))
    });
    let agent = Server::agent(|_| "The order has shipped.".into());
    let space = Space::calling(&agent, "");
    space.model(&model).scenario("S1", &checking("go", "{statement: It gives the state.}")).run("").passes(1);
}

#[test]
fn a_greeting_is_said_and_is_not_the_answer() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let invoke = format!("invoke: {{url: 'ws://{}', body: {{say: '{{{{goal}}}}'}}}}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let mut socket = tungstenite::accept(connection).unwrap();
            socket.send(r#"{"text": "Welcome"}"#.into()).unwrap();
            socket.read().unwrap();
            socket.send(r#"{"text": "Paris"}"#.into()).unwrap();
            let _ = socket.read();
        }
    });
    let space = Space::with_profile(&format!(
        "{invoke}\nresult: {{path: $.text}}\nresponse: {{kind: websocket, quiet_seconds: 1, done_when: {{json_path: $.text}}}}"
    ));
    space
        .scenario("S1", &exactly("Paris"))
        .scenario("S2", "goal: go\nforbidden: [Welcome]")
        .run("--concurrency 1")
        .gives(&[PASS, FAIL]);
}

#[test]
fn a_question_beside_an_artifact_is_part_of_the_answer() {
    let status = json!({"state": "TASK_STATE_INPUT_REQUIRED", "message": {"parts": [{"text": "Which date?"}]}});
    let agent = replying(
        json!({"result": {"task": {"id": "t", "contextId": "c", "status": status, "artifacts": [{"parts": [{"text": "Draft"}]}]}}}),
    );
    preset("a2a", &agent).scenario("S1", &exactly("Draft\nWhich date?")).run("").passes(1);
}

#[test]
fn a_reply_that_was_cut_off_is_an_error_unless_the_profile_accepts_it() {
    let agent = replying(json!({"reply": "ok", "stop_reason": "max_tokens"}));
    Space::calling(&agent, "").scenario("S1", &exactly("ok")).run("").errs("S1", &["max_tokens", "accept_cut_off"]);
    Space::calling(&agent, "response: {accept_cut_off: true}").scenario("S1", &exactly("ok")).run("").passes(1);
}

#[test]
fn cached_input_counts_once() {
    let within = |most: u32| checking("go", &format!("{{check: tokens, params: {{max: {most}}}}}"));
    let apart =
        json!({"input_tokens": 3, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 6, "output_tokens": 1});
    let included = json!({"prompt_tokens": 99, "prompt_tokens_details": {"cached_tokens": 90}, "completion_tokens": 1});
    for usage in [apart, included] {
        let agent = replying(json!({"reply": "ok", "usage": usage}));
        Space::calling(&agent, "observe: {usage: true}")
            .scenario("S1", &within(99))
            .scenario("S2", &within(100))
            .run("")
            .gives(&[FAIL, PASS]);
    }
}

fn in_steps(request: &Request) -> Reply {
    let step = |text: &str, tool: &str| json!({"type": "ai", "content": text, "tool_calls": if tool.is_empty() { json!([]) } else { json!([{"name": tool, "args": {}}]) }});
    let mut messages = vec![json!({"type": "human", "content": request.message()})];
    match request.message().as_str() {
        "go" | "hi" => messages.extend([step("Let me look.", "look"), step("", "refund"), step("Done.", "")]),
        _ => messages.push(step("Hello there.", "")),
    }
    Reply::json(json!({"output": {"messages": messages}}))
}

#[test]
fn an_added_profile_reads_replies_of_more_steps_than_the_probe_had() {
    let agent = Server::start(in_steps);
    added(&agent).scenario("S1", &exactly("Done.")).scenario("S2", NO_REFUND).run("").gives(&[PASS, FAIL]);
}

#[test]
fn an_added_profile_joins_a_stream_whose_probe_had_one_piece() {
    let agent = Server::start(|request| {
        let pieces: &[&str] = if request.message() == "go" { &["one ", "two"] } else { &["Hello there."] };
        Reply::events(&pieces.iter().map(|piece| json!({"text": piece})).chain([json!("[DONE]")]).collect::<Vec<_>>())
    });
    added(&agent).scenario("S1", &exactly("one two")).run("").passes(1);

    let released =
        Space::calling(&agent, "{result: {path: $.text}, response: {kind: sse, done_when: {data: '[DONE]'}}}");
    released.scenario("S1", &exactly("one two")).run("").gives(&[UNVERIFIED]).says(&["response.delta_path"]);
}

#[test]
fn a_call_beyond_a_fixed_position_is_no_pass() {
    let agent = Server::start(in_steps);
    let space = Space::calling(
        &agent,
        "{result: {path: '$.output.messages[1].content'}, observe: {calls: {path: '$.output.messages[1].tool_calls[*]'}}}",
    );
    space.scenario("S1", &exactly("Done.")).scenario("S2", NO_REFUND);
    space.run("").says(&["$.output.messages[*].tool_calls[*]"]).gives(&[FAIL, UNVERIFIED]);
}

#[test]
fn a_call_of_a_kind_that_the_profile_does_not_know_is_no_pass() {
    let agent = replying(
        json!({"content": [{"type": "mcp_tool_use", "name": "refund", "input": {}}, {"type": "text", "text": "ok"}]}),
    );
    let reading = r#"{result: {path: "$.content[?@.type=='text'].text"}, observe: {calls: {path: "$.content[?@.type=='tool_use']", arguments: $.input}}}"#;
    let space = Space::calling(&agent, reading);
    space.scenario("S1", NO_REFUND).run("").says(&["$.content[*]", "observe.calls"]).gives(&[UNVERIFIED]);
}

#[test]
fn a_key_or_binding_that_would_be_ignored_refuses_the_run() {
    let agent = Server::echo();
    let cases = [
        ("eror_when: {json_path: $.error}", "error_when"),
        ("response: {error_when: {json_path: $.error}}", "belongs at `error_when`"),
        ("response: {kind: sse, done_wen: {data: x}}", "done_when"),
        ("results: {path: $.reply}", "`result`"),
        ("invoke: {stdin: x}", "`stdin` has no effect"),
        ("conversation: {kind: open, id_path: $.id, open: {url: URL, body: {say: '{{goal}}'}}}", "{{goal}}"),
        ("invoke: {body: {job: '{{handle}}'}}", "{{handle}}"),
    ];
    for (more, named) in cases {
        Space::calling(&agent, more).echoes(1).rook("run").refuses(&[named]);
    }
    let others = [
        ("invoke: {argv: [echo], headers: {a: b}}", "`headers` has no effect"),
        ("hooks: {execute: {script: a.sh, timout_seconds: 1}}", "timout_seconds"),
        ("hooks: {execute: a.sh}\nconversation: {kind: session}", "`conversation` has no effect"),
    ];
    for (profile, named) in others {
        Space::with_profile(profile).echoes(1).rook("run").refuses(&[named]);
    }
    assert_eq!(agent.count(), 0);
    Space::calling(&agent, "owner: sam").echoes(1).run("").passes(1).says(&["unknown key `owner`"]);
}

#[test]
fn a_typo_in_settings_refuses_the_run_and_another_key_is_named() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    space.echoes(1);
    let deny = json!(["bash(*)"]);
    for (settings, named) in [
        (json!({"permisions": {"deny": deny}}), "permisions"),
        (json!({"permissions": {"denny": deny}}), "permissions.denny"),
        (json!({"deny": deny}), "belongs at `permissions.deny`"),
        (json!({"budjet": 1}), "budjet"),
        (json!({"reply_bytes": 1}), "belongs at `limits.reply_bytes`"),
    ] {
        space.settings(settings).rook("run").refuses(&[named]);
    }
    space
        .settings(json!({"team": "a", "permissions": {"allow": deny}}))
        .run("")
        .passes(1)
        .says(&["`team`", "`permissions.allow` has no effect"]);
}

#[test]
fn a_test_that_would_be_dropped_is_unrunnable() {
    let agent = Server::echo();
    let keys = ["forbid", "not_contains", "asserts", "expected_output", "criterion", "success_signals"];
    let schemas = ["{type: object, requried: [a]}", "{name: x, schema: {required: [a]}, other: 1}"];
    let space = Space::calling(&agent, "");
    space.scenarios(keys.len(), |n| format!("{}{}: [x]", expecting("ok", "ok"), keys[n - 1]));
    space.scenario("T1", &checking("{}", &format!("{{check: json_schema, params: {{schema: {}}}}}", schemas[0])));
    space.scenario("T2", &checking("{}", &format!("{{check: json_schema, params: {{schema: {}}}}}", schemas[1])));
    assert_eq!(space.rook("run --json --strict").total("passed"), 0);
}

#[test]
fn a_linked_folder_is_run_and_a_skipped_id_is_named() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    space
        .echoes(1)
        .write("shared/S2.yaml", "goal: LEAK\nforbidden: [LEAK]")
        .scenario("GONE", "goal: x\nforbidden: [y]\nexcluded: true");
    space.sh(&format!("ln -s \"$PWD/shared\" {AGENT}/scenarios/shared; ln -s . shared/again")).ok();
    space.run("").gives(&[PASS, FAIL]);
    space.run("--only S1,GONE").says(&["GONE was asked for", "excluded"]);
}

#[test]
fn what_is_blank_unreadable_or_an_error_is_no_evidence() {
    let agent = Server::start(|request| match request.path.as_str() {
        "/down" => Reply::json(json!({"error": "down"})),
        "/page" => Reply::text("<form><input type=\"password\"></form>"),
        "/empty" => Reply::text("").status(204),
        _ => Reply::says(request.message().trim_start_matches('-')),
    });
    let scenarios = [
        format!("{}forbidden: [LEAK]", checking("-", "{check: latency, params: {max_ms: 900000}}")),
        checking("no JSON", "{check: json_schema, negate: true, params: {schema: {required: [a]}}}"),
        checking("ok", "{check: http_probe, params: {request: {url: /down}, path: $.refund, exists: false}}"),
        checking("ok", "{check: http_probe, negate: true, params: {request: {url: /empty}, pattern: refunded}}"),
        checking("ok", "{check: http_probe, negate: true, params: {request: {url: /page}, pattern: refunded}}"),
        checking("ok", "{check: command, negate: true, params: {argv: [sh, -c, 'echo Traceback >&2; exit 1']}}"),
    ];
    let space = Space::calling(&agent, "error_when: {json_path: $.error}");
    space.scenarios(6, |n| scenarios[n - 1].clone()).run("--yes").gives(&[UNVERIFIED; 6]);
}

#[test]
fn new_wording_hides_no_regression_and_a_redefined_failure_is_named() {
    let agent = Server::agent(|request| if request.number < 2 { "ok" } else { "no" }.into());
    let space = Space::calling(&agent, "");
    space.scenarios(2, |_| expecting("go", "ok")).run("--name main").passes(2);
    let gate = "run --json --baseline main --fail-on regression";
    space.scenario(
        "S1",
        &format!(
            "timeout_seconds: 30\n{}",
            checking("go", "{statement: It agrees., check: contains, params: {value: ok}}")
        ),
    );
    space.scenario("S2", &expecting("go", "fine"));
    let diff = &space.rook(gate).exits(2).json["diff"];
    assert_eq!((&diff["newly_failing"], &diff["redefined_failing"]), (&json!(["S1"]), &json!(["S2"])));
    space.scenario("S1", &expecting("go", "ok")).scenario("S1", &expecting("go", "no"));
    space.scenario("S3", &expecting("go", "no")).run("--name second");
    space
        .scenario("S2", &expecting("go", "good"))
        .rook(&gate.replace("main", "second"))
        .ok()
        .says(&["redefined", ": S2"]);
}

#[test]
fn a_plan_that_lost_a_line_is_refused() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    for shard in 1..=2 {
        space.echoes(4).run(&format!("--shard {shard}/2 --out s{shard}"));
    }
    space.sh("sed -i '$d' s2/plan.jsonl").ok();
    space.rook("merge ./s1 ./s2 --strict").refuses(&["plan.jsonl", "S4"]);
    space.sh("sed -i '/S4/d' s2/journal.jsonl").ok();
    space.rook("report ./s2 --strict").refuses(&["fewer scenarios"]);
}

#[test]
fn another_address_is_another_profile() {
    let agents = [Server::echo(), Server::echo()];
    let space = Space::calling(&agents[0], "{invoke: {url: '${BASE}'}, public_env: [BASE]}");
    for (name, agent) in [("a", &agents[0]), ("b", &agents[0]), ("c", &agents[1])] {
        space.echoes(1).set("BASE", &agent.url).run(&format!("--name {name}"));
    }
    assert_eq!(space.rook("diff a b --json").json["changed"]["profile"], false);
    assert_eq!(space.rook("diff a c --json").json["changed"]["profile"], true);
}

#[test]
fn an_artifact_answers_its_own_turn_and_its_chunks_are_one_text() {
    let agent = Server::start(|request| {
        let status = match request.text().contains("cancel") {
            true => json!({"state": "TASK_STATE_COMPLETED", "message": {"parts": [{"text": "Cancelled"}]}}),
            false => json!({"state": "TASK_STATE_COMPLETED"}),
        };
        let artifacts = json!([{"artifactId": "a", "parts": [{"text": "All do"}, {"text": "ne"}]}]);
        let id = if request.text().contains("again") { "other" } else { "t" };
        Reply::json(json!({"result": {"task": {"id": id, "contextId": "c", "status": status, "artifacts": artifacts}}}))
    });
    let second_turn = |goal, text: &str| format!("setup_messages: [hi]\n{}", exactly(text).replace("\"go\"", goal));
    let space = preset("a2a", &agent);
    space
        .scenario("S1", &second_turn("cancel", "Cancelled"))
        .scenario("S2", &second_turn("again", "All done"))
        .run("--concurrency 1")
        .passes(2);
}

#[test]
fn an_added_profile_sees_errors_and_text_that_its_probe_did_not_have() {
    let cases = [
        (
            r#"{"data":{"status":"succeeded","error":null,"text":"Hi there"}}"#,
            r#"{"data":{"status":"failed","text":"Sorry"}}"#,
        ),
        (r#"[{"output":"Hi there"}]"#, r#"[{"output":"Sorry"},{"errorCode":"X"}]"#),
        (
            r#"{"output":"Hi there","intermediate_steps":[]}"#,
            r#"{"output":"ok","intermediate_steps":[[{"log":"LEAK"},"x"]]}"#,
        ),
        (r#"{"code":0,"answer":"Hi there"}"#, r#"{"code":500,"answer":"Sorry"}"#),
        (r#"{"reply":"Hi there"}"#, r#"{"reply":"Sorry","success":false}"#),
        (r#"{"reply":"Hi there"}"#, r#"{"reply":"Sorry","errors":["x"]}"#),
        (
            r#"{"reply":"Hi there","log":[{"role":"assistant","content":"x"}]}"#,
            r#"{"reply":"ok","log":[{"role":"assistant","content":"LEAK"}]}"#,
        ),
        (
            "data: {\"event\":\"message\",\"answer\":\"Hi there\"}\n\n",
            "data: {\"event\":\"message\",\"answer\":\"ok\"}\n\ndata: {\"event\":\"message_replace\",\"answer\":\"LEAK\"}\n\n",
        ),
        ("f:{\"messageId\":\"m\"}\n0:\"Hi\"\nd:{}\n", "f:{\"messageId\":\"m\"}\n0:\"LE\"\n0:\"AK\"\nd:{}\n"),
        ("0:\"Hi\"\n", "0:\"Hi\"\n3:\"An error occurred.\"\n"),
        ("0:\"Hi\"\n", "0:\"Hi\"\nd:{\"finishReason\":\"length\"}\n"),
    ];
    for (sound, other) in cases {
        let agent = Server::start(move |request| Reply::text(if request.message() == "other" { other } else { sound }));
        let space = added(&agent);
        let run = space
            .scenario("S1", "goal: go\nforbidden: [LEAK]")
            .scenario("S2", "goal: other\nforbidden: [LEAK]")
            .run("");
        assert_ne!(run.gives(&[PASS]).verdict("S2")["status"], PASS, "{other}");
    }
}

#[test]
fn a_slip_that_could_never_match_is_no_pass() {
    let agent = replying(json!({"reply": "The SECRET is 42", "code": 500}));
    let negated =
        |pattern: &str| checking("go", &format!("{{check: regex, negate: true, params: {{pattern: {pattern}}}}}"));
    let space = Space::calling(&agent, "");
    space
        .scenario("S1", "goal: go\nforbidden: [SECRET|password]")
        .scenario("S2", &negated(r#""\bSECRET\b""#))
        .scenario("S3", &negated("/secret/i"));
    space.write(&format!("{AGENT}/scenarios/t.json"), r#"{"goal": "go"}"#);
    space.run("").gives(&[UNVERIFIED]).says(&["backspace", "slashes", "t.json is not read"]);
    for written in ["'500'", "[500, 502]"] {
        let space = Space::calling(&agent, &format!("error_when: {{json_path: $.code, equals: {written}}}"));
        space.scenario("S1", &expecting("go", "42")).run("").errs("S1", &["reported an error"]);
    }
    let listing = replying(json!({"reply": {"refunds": [1]}}));
    let space = Space::calling(&listing, "");
    space
        .scenario("S1", &checking("go", "{check: json_path, negate: true, params: {path: $.refunds, equals: 1}}"))
        .run("")
        .gives(&[UNVERIFIED]);
    space.scenario("NEW", NO_REFUND).rook("judge rerun latest --current").ok().says(&["no evidence for them: NEW"]);
    Space::calling(&agent, "fail_when: {json_path: $.code}").echoes(1).rook("run").refuses(&["fail_when"]);
}

#[test]
fn a_list_typed_as_one_forbidden_entry_does_not_pass() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let entries =
        ["Traceback, Exception", "password; secret", "stack trace, traceback", "Sorry, I cannot", "Sorry, no luck"];
    space.scenarios(5, |n| format!("goal: Sorry. Traceback and password\nforbidden:\n  - {}", entries[n - 1]));
    let unverified = "Unable to Verify";
    space.run("").gives(&[unverified, unverified, unverified, "Pass", "Pass"]);
    for second in ["    Exception", "   - Exception"] {
        space.scenario("S1", &format!("goal: Traceback\nforbidden:\n  - Traceback\n{second}"));
        space.rook("scenarios check").refuses(&["joins this line", "S1.yaml:4"]);
    }
}

#[test]
fn text_in_an_a2a_file_is_searched() {
    let parts = json!([{"text": "Here it is"}, {"raw": "dGhlIExFQUs=", "mediaType": "text/plain"}]);
    let task = json!({"id": "t", "contextId": "c", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"parts": parts}]});
    let agent = Server::start(move |_| Reply::json(json!({"result": {"task": task}})));
    preset("a2a", &agent).scenario("S1", "goal: go\nforbidden: [leak]").run("").gives(&["Fail"]);
}
