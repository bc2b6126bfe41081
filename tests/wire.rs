//! `rook show`, and the exchanges that `--raw` prints.

use crate::support::*;

#[test]
fn each_exchange_is_shown_masked_with_a_curl_command() {
    let server = Server::start(|request| match request.number {
        0 => Reply::text("slow down").status(429),
        _ => Reply::says("it's here").header("x-trace", "t-1").header("x-session-token", "made-by-the-agent"),
    });
    let space = Space::calling(&server, "invoke: {headers: {Authorization: 'Bearer ${TOKEN}'}}");
    space.set("TOKEN", "the-secret-token").scenario("S1", &expecting("where's [secret:TOKEN]", "here"));
    for folders in ["all", "none"] {
        space.run(&format!("--folders {folders} --name {folders}")).passes(1);
    }
    space.rook("show all S1 --raw").ok().says(&["< HTTP 429", "< slow down", "< HTTP 200"]);
    space.rook("judge rerun none").ok();
    let shown = space.rook("show latest S1 --raw").ok().says(&[
        &format!("> POST {}/", server.url),
        "> Authorization: Bearer [secret:TOKEN]",
        "< x-trace: t-1",
        "< x-session-token: [hidden]",
        r#"< {"reply":"it's here"}"#,
    ]);
    assert!(!shown.out.contains("the-secret-token"));
    let exchanges = space.rook("show latest S1 --raw --json").json["exchanges"].take();
    let words = r#"-H 'Authorization: Bearer '"${TOKEN}"''"#;
    assert_holds(exchanges[0]["curl"].as_str().unwrap(), &[words, r#"'{"message":"where'\''s [secret:TOKEN]","#]);
}

#[test]
fn bodies_and_polls_are_bounded() {
    let server = Server::start(|request| {
        Reply::json(json!({"job": "j", "done": request.number == 60, "reply": "é".repeat(request.number * 1000)}))
    });
    let poll = "poll: {invoke: {url: /job}, handle_path: $.job, interval_seconds: 0, ready_when: {json_path: $.done}}";
    let space = Space::calling(&server, poll);
    space.scenario("S1", &expecting(&"a".repeat(70_000), "é")).run("").passes(1);
    let exchanges = space.rook("show latest S1 --raw --json").json["exchanges"].take();
    assert_eq!((exchanges.as_array().unwrap().len(), &exchanges[20]["omitted_before"]), (40, &json!(21)));
    assert_eq!((&exchanges[0]["body_cut"], &exchanges[0]["curl"]), (&json!(true), &Value::Null));
    assert!((65_000..66_000).contains(&exchanges[39]["response_body"].as_str().unwrap().len()));
}

#[test]
fn a_stream_that_spells_a_secret_out_is_not_kept() {
    let events = ["Zq8", "1xW", "77p", "Lm4"].map(|piece| format!("data: {}\n\n", json!({"thinking": piece})));
    let server = Server::start(move |_| Reply::text(events.concat() + "data: {\"delta\": \"hi\"}\n\n"));
    let profile = "invoke: {headers: {X-Key: '${KEY}'}}\nresponse: {kind: sse, delta_path: $.delta}";
    let space = Space::calling(&server, profile);
    space.set("KEY", "Zq81xW77pLm4").scenario("S1", &expecting("hi", "hi")).run("").passes(1);
    space.sh("! grep -r 1xW .testmuai; rook show latest S1 --raw").ok().says(&["holds a secret in pieces"]);
    space.set("KEY", "another-key-1").run("").passes(1);
    space.rook("show latest S1 --raw").ok().says(&["< data: {\"thinking\":\"1xW\"}"]);
}

#[test]
fn a_call_is_shown_in_its_turn() {
    let server = Server::start(|request| {
        let call = json!({"name": format!("tool{}", request.number), "arguments": {}});
        Reply::json(json!({"reply": format!("answer{}", request.number), "calls": [call]}))
    });
    let profile = "invoke: {body: {session: '{{session}}'}}\nconversation: {kind: session}\nobserve: {calls: {path: '$.calls[*]'}}";
    let space = Space::calling(&server, profile);
    space.scenario("S1", &format!("setup_messages: [first]\n{}", expecting("second", "answer1"))).run("").passes(1);
    let shown = space.rook("show latest S1").ok().out;
    let places = ["user  first", "call  tool0", "agent  answer0", "user  second", "call  tool1", "agent  answer1"];
    assert!(places.map(|line| shown.find(line).unwrap()).is_sorted(), "{shown}");
}

#[test]
fn no_order_or_escaping_of_a_stream_s_events_gets_a_secret_written() {
    let pieces = ["Zq8", "1xW", "77p", "Lm4"];
    let escaped: String = pieces.concat().chars().map(|c| format!("\\u{:04x}", u32::from(c))).collect();
    let streams = [
        pieces.map(|piece| format!(r#"{{"to":"a","note":"{piece}"}}|{{"to":"b","note":"hm"}}|"#)).concat(),
        pieces.map(|piece| format!(r#"{{"note":"{piece}","note":"-"}}|"#)).concat(),
        format!(r#"{{"note":"{escaped}"}}|"#),
    ];
    for stream in streams {
        let body = format!("{{\"delta\":\"hi\"}}\n{}", stream.replace('|', "\n"));
        let server = Server::start(move |_| Reply::text(body.clone()));
        let profile = "invoke: {headers: {X-Key: '${KEY}'}}\nresponse: {kind: ndjson, delta_path: $.delta}";
        let space = Space::calling(&server, profile);
        space.set("KEY", &pieces.concat()).scenario("S1", &expecting("hi", "hi")).run("--folders all").passes(1);
        space.sh("! grep -r -e 1xW -e u0078 .testmuai").ok();
    }
}
