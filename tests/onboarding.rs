//! From a cURL command and a table to a first verdict, and the commands that manage profiles and scenarios.

use crate::support::*;

const PROFILE: &str = ".testmuai/rook/projects/default/agents/agent/profiles/p.yaml";

fn started() -> Space {
    let space = Space::empty();
    space.rook("init").ok();
    space
}

/// The request that a profile made from `curl` sends for the goal "GOAL".
fn sent_for(curl: &str) -> Request {
    let (agent, space) = (Server::agent(|_| "Hello there".into()), started());
    space.write("up.txt", "file words").write("request.curl", curl.replace("URL", &format!("{}/chat", agent.url)));
    space.set("TOKEN", "from-the-shell").rook("profile add p --from request.curl --goal GOAL").ok();
    agent.requests().remove(0)
}

#[test]
fn a_curl_command_becomes_a_verified_profile_with_no_secret_in_it() {
    let agent = Server::start(|request| {
        let (thread, usage) = (format!("t-{}", request.number), json!({"input_tokens": 1, "output_tokens": 2}));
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
    assert!(profile["verified"] == true && profile["observe"]["usage"] == true && agent.count() == 1);
    assert!(
        ![added.out, added.err, space.read(PROFILE), space.read(&PROFILE.replace("yaml", "README.md"))]
            .concat()
            .contains("sk-live")
    );
    space.rook("scenarios add --setup-message hi --goal again --contains 'after t-1: again'").ok();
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
    let (agent, space) = (Server::agent(|_| "Hello there".into()), started());
    space.write(
        "c.txt",
        format!("curl '{}?code=hidden-0123456789abcdef' -H 'X-CSRFToken: hidden-2' -d q=hi -d pwd=hidden-3", agent.url),
    );
    space.rook("profile add p --from c.txt").ok();
    space.rook("profile add q --command 'env API_TOKEN=hidden-4 echo {{goal}}'").ok();
    assert!(![PROFILE, &PROFILE.replace("p.yaml", "q.yaml")].map(|path| space.read(path)).concat().contains("hidden"));
}

#[test]
fn an_import_keeps_a_number_as_typed_and_tells_of_an_edited_row() {
    let space = Space::shell("true", "");
    space.write("t.jsonl", r#"{"goal": "a", "contains": 2.50}"#).rook("scenarios import t.jsonl").ok();
    assert_eq!(
        space.yaml(&format!("{AGENT}/scenarios/SC-001.yaml"))["acceptance_criteria"][0]["params"]["value"],
        "2.50"
    );
    space
        .write("t.jsonl", r#"{"goal": "a", "contains": 3}"#)
        .rook("scenarios import t.jsonl")
        .ok()
        .says(&["the same goal"]);
}

#[test]
fn help_is_one_document_and_a_command_of_testmus_says_where_to_look() {
    assert_holds(&Space::empty().rook("help run --json").ok().json["text"], &["--concurrency"]);
    Space::empty().rook("login").refuses(&["needs no account"]);
}

#[test]
fn an_option_that_cannot_be_honoured_is_named() {
    let (agent, space) = (Server::agent(|_| "Hello there".into()), started());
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
fn excluding_keeps_comments_and_key_order() {
    let (space, path) = (Space::shell("echo $1", ""), format!("{AGENT}/scenarios/S1.yaml"));
    let written = "# why\r\ngoal: a # inline\r\nexcluded: false # for now\r\nforbidden: [b]\r\n";
    let excluded = space.echoes(2).scenario("S1", written).rook("scenarios exclude S1 S9 --json").ok().json;
    assert_eq!(
        (&excluded["changed"], &excluded["unknown"], space.read(&path)),
        (&json!(["S1"]), &json!(["S9"]), written.replace("false", "true"))
    );
    space.run("").passes(1);
    space.sh("rook scenarios include S1; rook scenarios delete S2; rook scenarios show S1").says(&["# inline"]);
    assert_eq!((space.read(&path).as_str(), &space.rook("scenarios --json").json["total"]), (written, &json!(1)));
}

#[test]
fn check_warns_of_scenarios_that_do_not_test_what_they_say() {
    let space = Space::shell("echo $1", "");
    space
        .scenario("S1", &checking("a", "{statement: It must not say sorry., check: contains, params: {value: sorry}}"));
    space.scenario("S2", "goal: a\nforbidden: [Any mention of a competitor]\ncalls: [{tool: pay}]");
    space
        .write(&format!("{AGENT}/features/F-1.yaml"), "name: f")
        .scenario("S3", "goal: a\nforbidden: [b]\nfeature_id: F-1\nfeature_revision_id: sha256:0");
    space.rook("scenarios check").ok().says(&[
        "negate: true",
        "can never match",
        "cannot observe",
        "stale",
        "4 warnings",
    ]);
    space.scenario("S4", "goal: a").rook("scenarios check --json").refuses(&["S4.yaml", "nothing in it can fail"]);
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn tables_import_alike_however_they_were_saved() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    sheet
        .write(0, 0, "My tests")
        .unwrap()
        .write_row(2, 1, ["ID", "Goal", "Contains"])
        .unwrap()
        .write_row(3, 1, ["007", "two\nlines, é"])
        .unwrap()
        .write(3, 3, 42)
        .unwrap();
    let files = [
        ("a.csv", b"id,goal,contains\n007,\"two\nlines, \xc3\xa9\",42\n".to_vec()),
        ("b.csv", "\u{feff}id,goal,contains\r\n007,\"two\r\nlines, é\",42\r\n".into()),
        ("c.csv", "My tests;;\n\n ID ;Goal;CONTAINS\n007;\"two\nlines, é\";42\n;;\n".into()),
        ("d.txt", utf16("id\tgoal\tcontains\r\n007\t\"two\nlines, é\"\t42\r\n")),
        ("e.jsonl", "\u{feff}{\"id\": \"007\", \"Goal\": \"two\\nlines, é\", \"contains\": 42}\r\n\r\n".into()),
        ("f.xlsx", book.save_to_buffer().unwrap()),
    ];
    for (name, bytes) in files {
        let space = Space::shell("true", "");
        assert_eq!(
            space.write(name, bytes).rook(&format!("scenarios import {name} --json")).ok().json["changed"],
            json!(["007"]),
            "{name}"
        );
        let criteria = json!([{"check": "contains", "params": {"value": "42"}}]);
        assert_eq!(
            space.yaml(&format!("{AGENT}/scenarios/007.yaml")),
            json!({"local_id": "007", "goal": "two\nlines, é", "acceptance_criteria": criteria, "origin": "authored"})
        );
        assert_eq!(space.rook(&format!("scenarios import {name} --json")).json["unchanged"], 1);
    }
}

#[test]
fn a_doubtful_table_imports_nothing_and_says_why() {
    let tables: [(&[u8], _); 6] = [
        (b"goal,contains\nfine,a\nno check,\n", "t.csv:3"),
        (b"id,goal,contains\nA,x,x\nA,y,y\n", "used twice"),
        (b"goal,contains,forbiden\nx,x,y\n", "`forbidden`"),
        (b"goal,contains\n\"open,x\nb,b\n", "never closed"),
        (b"goal,contains\ncaf\xe9,x\n", "UTF-8"),
        (b"id,goal,contains\nS1,other,x\n", "--force"),
    ];
    for (table, cause) in tables {
        let space = Space::shell("true", "");
        space.echoes(1).write("t.csv", table).rook("scenarios import t.csv").refuses(&[cause]);
        assert_eq!(files_below(&space.root.join(AGENT).join("scenarios")).len(), 1);
    }
}

#[test]
fn yaml_files_read_alike_however_they_were_saved() {
    let savers: [fn(&str) -> Vec<u8>; 3] =
        [utf16, |text| format!("\u{feff}{text}").into(), |text| format!("---\n{text}").replace('\n', "\r\n").into()];
    for save in savers {
        let space = Space::empty();
        space.write(&format!("{AGENT}/profiles/p.yml"), save("invoke:\n  argv: [echo, '{{goal}}']\nverified: true\n"));
        space.write(&format!("{AGENT}/scenarios/S1.YML"), save("goal: |\n  café\n  two\nacceptance_criteria:\n  - check: equals\n    params: {value: \"café\\ntwo\"}\n"));
        space.run("").passes(1);
    }
    let doubtful = [
        ("goal: a\nforbidden:\n\t- b\n", "tabs", 1),
        ("```yaml\ngoal: a\n```\n", "Markdown", 1),
        ("goal:\u{a0}a\nforbidden: [b]\n", "no-break", 1),
        ("goal: a\ntimeout_seconds: '30'\n", "no quotes", 1),
        ("goal: Where is order #12?\nforbidden: [b]\n", "as a comment", 0),
    ];
    for (text, cause, status) in doubtful {
        Space::shell("true", "").scenario("S1", text).rook("run").exits(status).says(&["S1.yaml:", cause]);
    }
    assert_eq!(
        Space::shell("true", "")
            .scenario("S1", "goal: >-\n  Order #12\nforbidden: [b] #c\n")
            .rook("scenarios check")
            .err,
        ""
    );
}
