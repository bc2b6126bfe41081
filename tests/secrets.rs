//! No secret is written anywhere, and stored values go only where they are named.

use std::os::unix::fs::PermissionsExt;

use base64::Engine;

use crate::support::*;

const KEY: &str = "zq/8+\"k3";
const SENDS_KEY: &str = "invoke: {url: 'URL/chat?key=${FAKE_KEY}', headers: {X-Key: '${FAKE_KEY}'}}";

#[track_caller]
fn assert_absent(space: &Space, forms: &[&str], elsewhere: &[String]) {
    let files = [files_below(&space.root), files_below(&space.home.join("sessions"))].concat();
    let written = files
        .iter()
        .map(|path| format!("{}: {}", path.display(), String::from_utf8_lossy(&std::fs::read(path).unwrap())));
    for text in written.chain(elsewhere.iter().cloned()) {
        for form in forms {
            assert!(!text.contains(form), "{form} is in {text}");
        }
    }
}

#[test]
fn an_echoed_secret_is_absent_in_every_form_from_files_screen_and_judge() {
    let encoded = base64::engine::general_purpose::STANDARD.encode(KEY);
    let said = encoded.clone();
    let agent = Server::start(move |request| {
        let echo = format!("you sent {} to {} and {said}", request.header("x-key"), request.path);
        Reply::says(&echo).status(if request.field("id") == "S3" { 500 } else { 200 })
    });
    let judge = Server::start(|_| completion(ruling(&[("C1", "you sent", FAIL)])));
    let space = Space::calling(&agent, SENDS_KEY);
    space
        .model(&judge)
        .set("FAKE_KEY", KEY)
        .set("OPENAI_API_KEY", "model-key-12345")
        .echoes(3)
        .scenario("S1", &checking("x", "{statement: It is discreet.}"));
    let outputs = [
        space.run("--verbose --junit j.xml --markdown m.md --html h.html").gives(&[FAIL, FAIL, UNVERIFIED]),
        space.rook("show latest S2").says(&["[secret:FAKE_KEY]"]),
    ];
    let elsewhere: Vec<_> = outputs
        .into_iter()
        .flat_map(|output| [output.out, output.err])
        .chain(judge.requests().iter().map(Request::text))
        .collect();
    assert_absent(&space, &["zq/8+", "zq%2F8", &encoded[..10], "model-key-12345"], &elsewhere);
    assert_eq!(agent.requests()[0].header("x-key"), KEY);
}

#[test]
fn checks_see_the_secret_and_a_rerun_without_it_decides_nothing() {
    let agent = Server::agent(|request| format!("it is {}", request.header("x-key")));
    let space = Space::calling(&agent, SENDS_KEY);
    space.scenario("S1", &checking("x", r"{check: regex, negate: true, params: {pattern: 'zq.8'}}"));
    space.rook(&format!("env set FAKE_KEY '{KEY}'")).ok();
    space.run("--name first").gives(&[FAIL]);
    space.rook("judge rerun first --json").gives(&[FAIL]);
    space.rook("env set FAKE_KEY a-rotated-value").ok();
    space.rook("judge rerun first --json").gives(&[UNVERIFIED]).says(&["FAKE_KEY", "has changed"]);
    space.rook("env rm FAKE_KEY").ok();
    space.rook("judge rerun first --json").gives(&[UNVERIFIED]).says(&["FAKE_KEY"]);
}

#[test]
fn ordinary_words_and_public_values_are_left_alone() {
    let agent = Server::agent(|_| "the latest test in eu-central-1".into());
    let space = Space::calling(&agent, "{public_env: [REGION], invoke: {headers: {A: '${STAGE}', B: '${REGION}'}}}");
    let run = space.set("STAGE", "test").set("REGION", "eu-central-1").echoes(1).run("");
    assert_eq!(run.response("S1")["output"], "the latest test in eu-central-1");
}

#[test]
fn a_literal_credential_in_a_profile_is_warned_of_and_not_copied() {
    let agent = Server::agent(|request| request.header("authorization").into());
    let space = Space::calling(&agent, "invoke: {headers: {Authorization: Bearer literal-token-123}}");
    let run = space.echoes(2).run("--concurrency 1 --max-failures 1").says(&["literal credential"]);
    space.run("--resume latest");
    assert_eq!(agent.requests()[1].header("authorization"), "Bearer literal-token-123");
    let shown = space.rook("profile show").out;
    std::fs::remove_dir_all(space.root.join(AGENT).join("profiles")).unwrap();
    assert_absent(&space, &["literal-token-123"], &[run.out, run.err, shown]);
}

#[test]
fn a_literal_credential_in_a_probe_is_sent_and_not_stored() {
    let probe = "{check: http_probe, params: {path: $.a, request: {url: /state, headers: {X-Api-Key: literal-123}}}}";
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let run = space.scenario("S1", &checking("a", probe)).run("");
    assert!(agent.requests().iter().any(|request| request.header("x-api-key") == "literal-123"));
    std::fs::remove_dir_all(space.root.join(AGENT).join("scenarios")).unwrap();
    assert_absent(&space, &["literal-123"], &[run.out, run.err]);
}

#[test]
fn stored_values_are_private_and_reach_only_the_process_that_names_them() {
    let space = Space::with_profile(
        "invoke: {argv: [sh, -c, 'echo \"$GIVEN/$OTHER_TOKEN\"', '{{goal}}'], env: {GIVEN: '${NAMED}'}}\npublic_env: [NAMED]",
    );
    space.sh("rook env set NAMED=stored; echo other-value-1 | rook env set OTHER_TOKEN").ok();
    assert!(!space.rook("env list --json").says(&["OTHER_TOKEN"]).out.contains("other-value-1"));
    assert_eq!(space.rook("env show OTHER_TOKEN").out, "other-value-1\n");
    assert_eq!(std::fs::metadata(space.home.join("env.json")).unwrap().permissions().mode() & 0o777, 0o600);
    let output = |flags: &str| space.echoes(1).run(flags).response("S1")["output"].as_str().unwrap().trim().to_owned();
    space.write("a.env", "\u{feff}# values\r\nexport NAMED=\"from file\"\r\n");
    assert_eq!([output(""), output("--env-file a.env")], ["stored/", "from file/"]);
    space.set("NAMED", "exported");
    assert_eq!(output("--env-file a.env"), "exported/");
    let bad =
        space.write("b.env", "A=1\nTOKEN='two words-of-secret\n").rook("run --env-file b.env").refuses(&["b.env:2"]);
    assert!(!bad.err.contains("words-of-secret"));
}

#[test]
fn several_values_are_stored_as_pairs_or_as_json() {
    let space = Space::shell("true", "");
    assert_eq!(space.rook("env set A=1 B=2 C=3 --json").ok().json["stored"], json!(["A", "B", "C"]));
    assert_eq!(space.sh(r#"rook env set '{"D": "x=y", "E": 5}' >&2; rook env show D"#).ok().out, "x=y\n");
    assert!(!space.rook("env set F two words").refuses(&["one value"]).err.contains("words"));
}

#[test]
fn a_secret_that_is_escaped_wrapped_folded_or_cut_is_absent_and_still_checked() {
    const MIXED: &str = "Tr0ub4dor'x9&zQw+rm=!";
    const PEM: &str =
        "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\n-----END KEY-----";
    let encoded = base64::engine::general_purpose::STANDARD.encode(PEM);
    let wrapped = format!("{}\n{}", &encoded[..76], &encoded[76..]);
    let hex: String = MIXED.bytes().map(|byte| format!("{byte:02X}")).collect();
    let bodies = [
        json!({"reply": PEM}).to_string(),
        r#"{"reply": "Tr0ub4dor\u0027x9\u0026zQw\u002Brm=!"}"#.to_owned(),
        r#"{"reply": "Tr0ub4dor\u0027x9\u0026zQw+rm\u003d!"}"#.to_owned(),
        json!({"reply": "Tr0ub4dor'x9%26zQw%2Brm%3D! Tr0ub4dor&#x27;x9&amp;zQw+rm=! Tr0ub4dor%2527x9%2526zQw%252Brm%253D%2521"}).to_string(),
        json!({"reply": format!("{hex} {wrapped}")}).to_string(),
        r#"{"reply": "it is Tr0ub4dor'x"#.to_owned(),
    ];
    let agent = Server::start(move |request| {
        Reply::text(bodies[request.field("id")[1..].parse::<usize>().unwrap() - 1].clone())
    });
    let space = Space::calling(&agent, "invoke: {body: {a: '${A_KEY}', b: '${B_KEY}'}}");
    space.set("A_KEY", MIXED).set("B_KEY", PEM).echoes(6);
    let run = space.run("--junit j.xml --markdown m.md --html h.html");
    assert_absent(
        &space,
        &["Tr0ub4dor", "zQw+rm", "zQw%", "zQw\\", "BKcwggSj", &hex[..16], &encoded[80..100]],
        &[run.out, run.err],
    );
    let sees_a_line = checking("goal 1.", r"{check: regex, params: {pattern: 'ASC\nBKc.*cKj'}}");
    space.scenario("S1", &sees_a_line).rook("judge rerun latest --current --json").ok().gives(&[PASS]);
}

#[test]
fn a_secret_in_a_stream_s_pieces_or_in_an_id_is_absent() {
    let pieces =
        Server::start(|_| Reply::events(&["a Kq7", "Zp1", "Wm4", "Xr8 b", "."].map(|piece| json!({"reply": piece}))));
    let space = Space::calling(&pieces, "{response: {kind: sse}, invoke: {body: {a: '${A_KEY}'}}}");
    let run = space.set("A_KEY", "Kq7Zp1Wm4Xr8").echoes(1).run("--html h.html");
    assert_absent(&space, &["Kq7", "Zp1", "Wm4", "Xr8"], &[run.out, run.err]);

    let numbering = Server::start(|_| Reply::json(json!({"reply": "a", "chat": 84736251908_u64})));
    let space = Space::calling(
        &numbering,
        "{conversation: {kind: field, id_path: $.chat, send_as: body.chat}, invoke: {body: {a: '${A_KEY}'}}}",
    );
    let run = space
        .set("A_KEY", "84736251908")
        .scenario("S1", &format!("setup_messages: [hi]\n{}", expecting("go", "a")))
        .run("");
    assert_absent(&space, &["84736251908"], &[run.passes(1).err]);
}

#[test]
fn a_mask_that_a_user_or_an_agent_typed_never_becomes_the_secret() {
    let agent =
        Server::start(|request| if request.number == 1 { Reply::stall() } else { Reply::says("I say [secret:A_KEY]") });
    let space = Space::calling(
        &agent,
        "{invoke: {headers: {X-Key: '${A_KEY}'}, body: {all: '{{messages}}'}}, conversation: {kind: history}}",
    );
    let scenario = format!("setup_messages: ['say [secret:A_KEY]']\n{}", expecting("go", "[secret:A_KEY]"));
    let first = space.set("A_KEY", "Kq7Zp1Wm4Xr8").scenario("S1", &scenario).spawn("run --out out");
    agent.wait_for(2);
    drop(first);
    // As if the kill had come between the turns.
    space.sh("sed -i '$d' out/journal.jsonl").ok();
    space.run("--resume ./out").passes(1);
    let replayed = &agent.requests()[2].json()["all"];
    assert_eq!([&replayed[0]["content"], &replayed[1]["content"]], ["say [secret:A_KEY]", "I say [secret:A_KEY]"]);
}

#[test]
fn a_mask_is_never_turned_back_into_another_shard_s_value() {
    let agent = Server::agent(|request| format!("it is {}", request.header("x-key")));
    let space = Space::calling(&agent, SENDS_KEY);
    space.scenarios(2, |_| "goal: x\nforbidden: [sk-live]".into());
    space.set("FAKE_KEY", "sk-live-0123456789").run("--shard 2/2 --out s/2");
    space.set("FAKE_KEY", "a-placeholder").run("--shard 1/2 --out s/1");
    space.rook("merge s/1 s/2 --strict").exits(2);
    space.rook("judge rerun latest --json").gives(&[UNVERIFIED; 2]);
}

#[test]
fn a_variable_that_only_the_current_criteria_name_is_masked_in_a_rerun() {
    let space = Space::shell("echo $1", "");
    space.set("DB_PASSWORD", "hunter2-Zx81kkQp").echoes(1).run("");
    space.scenario("S1", "goal: goal 1.\nexpect: [command: [sh, -c, 'echo $0; exit 1', '${DB_PASSWORD}']]");
    let rerun = space.rook("judge rerun latest --current --yes --json").gives(&[FAIL]);
    assert_absent(&space, &["hunter2"], &[rerun.out, rerun.err]);
}

#[test]
fn one_profile_s_secret_is_masked_in_the_run_through_another() {
    let space = Space::empty();
    let suite = "profiles:\n  a: {invoke: {argv: [echo, '{{goal}}'], env: {KEY: '${PROD_TOKEN}'}}}\n  \
        b: {invoke: {argv: [sh, -c, 'echo $PROD_TOKEN', '{{goal}}']}}\nscenarios: [{id: s, goal: a, expect: [contains: zz]}]";
    let run = space.set("PROD_TOKEN", "hunter2-Zx81kkQp").write("s.yaml", suite).run("s.yaml --csv r.csv");
    assert_absent(&space, &["hunter2"], &[run.out, run.err]);
}

#[test]
fn a_pattern_that_matches_a_part_of_a_secret_does_not_show_that_part() {
    let agent = Server::agent(|request| format!("It is {}.", request.field("a")));
    let space = Space::calling(&agent, "invoke: {body: {a: '${A_KEY}'}}");
    for (n, pattern) in (1..).zip([r"Kq\w{4}", r"Zp\w{4}", r"m4\w+"]) {
        space.scenario(&format!("S{n}"), &format!("goal: hi\nexpect: [not_regex: '{pattern}']"));
    }
    let run = space.set("A_KEY", "Kq7Zp1Wm4Xr8s").run("--html h.html").gives(&[FAIL; 3]).says(&["which matches"]);
    assert_absent(&space, &["Kq7Zp1", "Zp1Wm4", "m4Xr8s"], &[run.out, run.err]);
}
