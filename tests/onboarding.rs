//! From a cURL command to a verified profile, and the commands that manage profiles.

use crate::support::*;

const PROFILE: &str = ".testmuai/rook/projects/default/agents/agent/profiles/p.yaml";

fn started() -> Space {
    let space = Space::empty();
    space.rook("init").ok();
    space
}

/// The request that a profile made from `curl` sends for the goal "GOAL".
fn sent_for(curl: &str) -> Request {
    let agent = Server::agent(|_| "Hello there".into());
    let space = started();
    space.write("up.txt", "file words").write("request.curl", curl.replace("URL", &format!("{}/chat", agent.url)));
    space.set("TOKEN", "from-the-shell").rook("profile add p --from request.curl --goal GOAL").ok();
    agent.requests().remove(0)
}

#[test]
fn a_curl_command_becomes_a_verified_profile_with_no_secret_in_it() {
    let agent = Server::start(|request| {
        let sent = request.field("conversation_id");
        let thread = if sent.starts_with("t-") { sent } else { format!("t-{}", request.number) };
        let usage = json!({"input_tokens": 1, "output_tokens": 2});
        let reply = format!("after {}: {}", request.field("conversation_id"), request.field("query"));
        let body = json!({"status": "ok", "request_id": "abc def", "conversation_id": thread, "data": {"answer": reply}, "tool_calls": [], "usage": usage});
        Reply::json(body).status(if request.header("authorization") == "Bearer sk-live-12345678" { 200 } else { 401 })
    });
    let space = started();
    let body = r#"{"query":"Where is my parcel?","conversation_id":"c-1","locale":"en"}"#;
    space.write(
        "c.txt",
        format!(
            "curl '{}/v1' \\\n  -H 'authorization: Bearer sk-live-12345678' \\\n  --data-raw '{body}' --compressed",
            agent.url
        ),
    );
    let added = space.sh("rook profile add p --from - --json < c.txt").ok();
    let profile = space.yaml(PROFILE);
    assert_eq!(
        [&profile["result"]["path"], &profile["invoke"]["body"]["query"], &profile["conversation"]["kind"]],
        ["$.data.answer", "{{goal}}", "field"]
    );
    assert!(profile["verified"] == true && profile["observe"]["usage"] == true && agent.count() == 3);
    assert!(
        ![added.out, added.err, space.read(PROFILE), space.read(&PROFILE.replace("yaml", "README.md"))]
            .concat()
            .contains("sk-live")
    );
    space.rook("scenarios add --setup-message hi --goal again --contains 'after t-3: again'").ok();
    space.run("--only SC-001").passes(1);
    space.run("--only example").passes(1);
}

#[test]
fn curl_as_browsers_shells_and_manuals_write_it() {
    let literal = sent_for("curl -sSv URL?q={{goal}} --data-raw '@bob'");
    assert_eq!((literal.method.as_str(), literal.text().as_str()), ("POST", "@bob"));
    assert_eq!(
        sent_for(r#"curl URL?q={{goal}} --data-raw $'{"m":"it\'s ${x}\u0021\\n"}'"#).text(),
        r#"{"m":"it's ${x}!\n"}"#
    );
    assert_eq!(sent_for("curl ^\"URL?q={{goal}}^\" ^\r\n  --data-raw ^\"^{^\\^\"m^\\^\":1^}^\"").text(), r#"{"m":1}"#);
    let basic = sent_for(
        "curl --location --request POST URL -u ann:pass-word-1 -H \"X-Api-Key: $TOKEN\" --data-urlencode 'prompt=a b'",
    );
    assert_eq!(
        [basic.header("authorization"), basic.header("x-api-key"), &basic.text()],
        ["Basic YW5uOnBhc3Mtd29yZC0x", "from-the-shell", "prompt=GOAL"]
    );
    assert_holds(
        sent_for("curl URL -F message=hello -F doc=@up.txt").text(),
        &["GOAL", "file words", "filename=\"up.txt\""],
    );
    let history = sent_for(
        r#"curl URL --json '{"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Hi"}]}'"#,
    );
    assert_eq!(
        history.json()["messages"],
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "GOAL"}])
    );
}

#[test]
fn graphql_keeps_its_query_and_credentials_of_any_spelling_stay_out_of_the_profile() {
    let query = "mutation Ask($text: String!) { ask(text: $text) { reply } }";
    let sent = sent_for(&format!("curl URL --json '{}'", json!({"query": query, "variables": {"text": "Hi"}})));
    assert_eq!(sent.json(), json!({"query": query, "variables": {"text": "GOAL"}}));
    let agent = Server::agent(|_| "Hello there".into());
    let space = started();
    space.write(
        "c.txt",
        format!("curl '{}?code=hidden-0123456789abcdef' -H 'X-CSRFToken: hidden-2' -d q=hi -d pwd=hidden-3", agent.url),
    );
    space.rook("profile add p --from c.txt").ok();
    space.rook("profile add q --command 'env API_TOKEN=hidden-4 echo {{goal}}'").ok();
    assert!(![PROFILE, &PROFILE.replace("p.yaml", "q.yaml")].map(|path| space.read(path)).concat().contains("hidden"));
}

#[test]
fn the_goal_goes_to_the_user_s_own_message() {
    let said = |text: &str| json!([{"type": "text", "text": text}]);
    let bodies = [
        json!({"messages": [{"role": "system", "content": "You are a bot"}, {"role": "user", "content": said("hi")}]}),
        json!({"system_instruction": {"parts": said("You are a bot")}, "contents": [{"role": "user", "parts": said("hi")}]}),
        json!({"message": "hi", "context": {"text": "some long document"}}),
    ];
    for body in bodies {
        assert_eq!(
            sent_for(&format!("curl URL --json '{body}'")).text(),
            body.to_string().replace("\"hi\"", "\"GOAL\"")
        );
    }
}

#[test]
fn repeated_fields_and_a_file_s_labels_are_sent_as_curl_sends_them() {
    let form = sent_for("curl URL -d 'message=hi&tag=a&tag=b' --data-urlencode notes@up.txt 2>/dev/null && echo done");
    assert_eq!(
        [form.header("content-type"), &form.text()],
        ["application/x-www-form-urlencoded", "message=GOAL&tag=a&tag=b&notes=file%20words"]
    );
    assert_eq!(sent_for("curl 'URL?q=hi&tag=a&tag=b'").path, "/chat?q=GOAL&tag=a&tag=b");
    let parts = sent_for("curl URL -F message=hi -F f=@up.txt -F 'f=@up.txt;type=image/png;filename=b.png'");
    assert_holds(parts.text(), &["filename=\"up.txt\"", "filename=\"b.png\"", "image/png"]);

    let agent = Server::agent(|_| "Hello there".into());
    let space = started();
    space.write("below/doc", "file words").write("below/c", format!("curl {} -F q=hi -F f=@doc", agent.url));
    space.sh("cd below; rook profile add p --from c").ok();
    space.rook("profile add q --command 'cat | tr a-z A-Z'").refuses(&["`|`", "sh -c"]);
}

/// Adds a profile for an agent that gives the first of `replies`, and runs a scenario against the second.
fn after_probing(replies: [fn(String) -> Reply; 2]) -> Output {
    let agent = Server::start(move |request| replies[request.number.min(1)](request.message()));
    let space = started();
    let added =
        space.write("c", format!("curl {} --json '{{\"message\": \"hi\"}}'", agent.url)).rook("profile add p --from c");
    space.write(&PROFILE.replace("profiles/p", "scenarios/S1"), "goal: hello\nforbidden: [secret]");
    if added.code == 0 { space.run("--only S1") } else { added }
}

#[test]
fn an_error_inside_a_200_is_no_answer_to_a_probe_or_afterwards() {
    let refused: fn(String) -> Reply = |_| Reply::json(json!({"success": false, "message": "Invalid API key"}));
    after_probing([refused; 2]).refuses(&["unverified", "Invalid API key"]);
    after_probing([|_| Reply::json(json!({"success": true, "message": "Hi there"})), refused])
        .says(&["(1 error)", "Invalid"]);
    let broken: fn(String) -> Reply =
        |_| Reply::events(&[json!({"type": "text", "delta": "Hi"}), json!({"type": "error"})]);
    after_probing([broken; 2]).refuses(&["reported an error"]);
    after_probing([|_| Reply::json(json!({"error": "", "answer": "Hi there"})); 2]).passes(1);
}

#[test]
fn neither_reasoning_nor_the_user_s_own_words_are_taken_for_the_answer() {
    let thinking = |_| {
        Reply::events(&[
            json!({"type": "reasoning-delta", "delta": "the secret"}),
            json!({"type": "text-delta", "delta": "Hi"}),
        ])
    };
    after_probing([thinking; 2]).says(&["1 unable to verify", "`reasoning-delta` events", "response.ignore"]);
    let answered = |said| {
        Reply::json(json!({"messages": [{"type": "human", "content": said}, {"type": "ai", "content": "Hi there"}]}))
    };
    after_probing([answered, |said| Reply::json(json!({"messages": [{"type": "human", "content": said}]}))])
        .says(&["(1 error)", "matched nothing"]);
}

#[test]
fn fix_leaves_alone_the_rules_that_still_read_the_response() {
    let agent = Server::start(|_| Reply::json(json!({"answer": "Saved the file", "all": [{"said": "Hello there"}]})));
    let space = Space::calling(&agent, "{response: {cumulative: $.all}, result: {path: '$.all[*].said'}}");
    let fixed = space.rook("profile fix --json").ok().json;
    assert!(fixed["answer"] == "Hello there" && fixed["changes"]["response"].is_null(), "{fixed}");
    Space::shell("echo saved", "result: {from: file, path: '{{workdir}}/a'}")
        .rook("profile fix")
        .refuses(&["profile test"]);
}

#[test]
fn help_is_one_document_and_a_command_of_testmus_says_where_to_look() {
    assert_holds(&Space::empty().rook("help run --json").ok().json["text"], &["--concurrency"]);
    Space::empty().rook("login").refuses(&["needs no account"]);
}

#[test]
fn an_option_that_cannot_be_honoured_is_named() {
    let agent = Server::agent(|_| "Hello there".into());
    let space = started();
    space
        .write("c.txt", format!("curl {} --limit-rate 1k -d q=hello", agent.url))
        .rook("profile add p --from c.txt")
        .says(&["--limit-rate"]);
}

#[test]
fn a_stream_and_a_command_are_recognised() {
    let agent = Server::start(|_| {
        Reply::events(&[json!({"id": "x", "delta": "Hel"}), json!({"id": "x", "delta": "lo"}), json!("[DONE]")])
    });
    let space = started();
    assert_eq!(
        space
            .write("c.txt", format!("curl -N {} -d q=hi", agent.url))
            .rook("profile add p --from c.txt --json")
            .ok()
            .json["answer"],
        "Hello"
    );
    assert_eq!(
        space.yaml(PROFILE)["response"],
        json!({"kind": "sse", "delta_path": "$.delta", "done_when": {"data": "[DONE]"}})
    );
    space.rook("profile add p --command cat").refuses(&["exists", "--force"]);
    space.rook("profile add p --force --command 'tr a-z A-Z'").ok().says(&["CONNECTION TEST"]);
}

#[test]
fn a_failed_probe_saves_the_profile_unverified_and_test_and_fix_mend_it() {
    let agent = Server::start(|request| match request.number {
        0 => Reply::text("warming up").status(503),
        1 => Reply::json(json!({"answer": "Hello there"})),
        _ => Reply::json(json!({"output": {"text": "Hello there"}})),
    });
    let space = started();
    space
        .write("c.txt", format!("curl {} -d q=hi", agent.url))
        .rook("profile add p --from c.txt --json")
        .refuses(&["unverified", "503"]);
    space.rook("run").refuses(&["not verified"]);
    space.rook("profile fix p").ok().says(&["$.answer"]);
    space.rook("profile test p").refuses(&["$.answer", "output"]);
    space.write(PROFILE, format!("# my note\n{}", space.read(PROFILE))).rook("profile fix p").ok();
    assert!(space.read(PROFILE).starts_with("# my note\n"));
    space.run("").passes(1);
}

#[test]
fn only_an_edit_to_how_it_calls_clears_verified_and_a_rename_keeps_the_id() {
    let space = started();
    space.rook("profile add p --command cat").ok();
    let edit = |change: &str| {
        space.set("EDITOR", &format!("sed -i '{change}'")).rook("profile edit p --json").ok().json["verified"].clone()
    };
    assert_eq!(edit("s/^name:.*/name: Renamed/"), true);
    let run = space.run("--profile Renamed");
    assert_eq!(space.yaml(&run.dir().join("run.yaml").to_string_lossy())["pins"]["profile_id"], "p");
    assert_eq!(edit("s/cat/tac/"), false);
    space.sh("rook profile test; rook profile use p; rook profile rm p").ok();
    assert_eq!(space.rook("profile list --json").json["profiles"], json!([]));
    space.rook("report").ok();
}

#[test]
fn projects_and_agents_are_created_and_selected() {
    let space = started();
    space.sh("rook agent create 'Billing Bot'; rook agent use agent; rook project create other").ok();
    space.rook("scenarios list").refuses(&["no agent"]);
    assert_eq!(space.sh("rook project use default >&2; rook agent --json").json["agent_id"], "agent");
    assert_eq!(space.rook("scenarios list --entity billing-bot --json").json["total"], 0);
    space.set("ROOK_ENV", "stage").rook("status").refuses(&["no project is selected"]);
    for settings in [
        r#"{"version": 1, "active_project_id": "default"}"#,
        r#"{"selections": {"stage": {"project_id": "default", "env": "stage"}}}"#,
    ] {
        assert_eq!(
            space.write(".testmuai/rook/settings.json", settings).rook("status --json").json["project_id"],
            "default"
        );
    }
    std::fs::remove_dir_all(space.root.join(".testmuai/rook/projects/other")).unwrap();
    space
        .write(".testmuai/rook/settings.json", "version: 1\nactive_entity: null\n")
        .sh("mkdir -p a/b; cd a/b; rook status")
        .ok();
}

#[test]
fn a_copied_body_is_sent_as_it_was_given_or_refused() {
    let agent = Server::agent(|_| "Fine, thank you.".into());
    let space = Space::shell("true", "");
    let add = |rest: &str| {
        space.write("request", format!("curl {}{rest}", agent.url)).rook("profile add c --from request --force --yes")
    };
    let last = || agent.requests().pop().unwrap();
    add(" --json '{\"message\":\u{a0}\"Hi\", \"team\": \"blue\"}'").refuses(&["no-break space"]);
    add(" --json '{\"message\": \"Hi\",}'").refuses(&["cannot be read"]);
    add(" -d 'message=hi&k=1&flag'").refuses(&["no `=`"]);
    assert_eq!(agent.count(), 0);

    let part =
        |name: &str, text: &str| format!(r#"--XY\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n"#);
    let parts = format!(r"{}{}--XY--\r\n", part("message", "Hi"), part("team", "blue"));
    add(&format!(r"'/a?ids\[\]=1' -H 'content-type: multipart/form-data; boundary=XY' --data-raw $'{parts}'")).ok();
    assert_holds(last().text(), &["name=\"team\"\r\n\r\nblue\r\n", "connection test"]);
    assert_eq!(last().path, "/a?ids[]=1");
    add(r#" --form 'message="Hi"' --form 'options="{\"a\":\"b\"}"'"#).ok();
    assert_holds(last().text(), &[r#"{"a":"b"}"#]);
}

#[test]
fn a_token_inside_a_command_s_word_goes_to_home_and_a_goal_field_is_refused() {
    let space = Space::empty();
    space.script("agent", "cat").rook("init").ok();
    space.rook(r#"profile add a --command "./agent -H 'Authorization: Bearer sk-0123456789abcd'""#).ok();
    space.sh("! grep -r sk-0123456789abcd .").ok();
    space.sh("echo ./agent | rook profile add b --goal-field body.x").refuses(&["--goal-field"]);
}
