//! Files, artifacts, attachments, resets, probes and the permission gate.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};

use base64::Engine;

use crate::support::*;

const PRIVATE: &str = "observe: {filesystem: ['{{workdir}}']}";
/// One pixel wide, and two high.
const GIF: &[u8] = b"GIF89a\x01\0\x02\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x02\0\0\x02\x02D\x0a\0;";

fn file(params: &str) -> String {
    format!("{{check: file, params: {{{params}}}}}")
}

#[test]
fn each_attempt_is_credited_with_exactly_its_own_change() {
    let agent = Server::agent(|request| {
        (std::fs::write(format!("{}/out.txt", request.field("folder")), request.message()).unwrap(), "done".into()).1
    });
    let space = Space::calling(&agent, &format!("{PRIVATE}\ninvoke: {{body: {{folder: '{{{{workdir}}}}'}}}}"));
    let run = space
        .scenarios(200, |n| {
            checking(&format!("own {n}."), &file(&format!("path: out.txt, state: created, contains: own {n}.")))
        })
        .run("--concurrency 32")
        .passes(200);
    for n in 1..=200 {
        assert_eq!(
            run.response(&format!("S{n}"))["files"]["changes"],
            json!([{"folder": "<workdir>", "path": "out.txt", "state": "created", "attributed": true}])
        );
    }
    assert!(agent.requests().iter().all(|request| !std::path::Path::new(&request.field("folder")).exists()));
}

#[test]
fn every_kind_of_change_is_seen_and_no_link_or_fifo_is_followed() {
    let script = "cd $2; touch -r same.txt stamp; printf new > same.txt; touch -r stamp same.txt; rm old.txt stamp; mkfifo pipe; ln -s $OLDPWD/outside.txt link.txt; echo see link.txt $OLDPWD/outside.txt";
    let space = Space::shell(script, &format!("{PRIVATE}\nworkdir: {{from: seed}}"));
    space
        .write("outside.txt", "private words")
        .write("seed/same.txt", "old")
        .write("seed/old.txt", "x")
        .write("seed/kept.txt", "x");
    let asked = [
        "path: same.txt, state: modified, contains: new",
        "path: old.txt, state: deleted",
        "path: kept.txt, state: unchanged",
        "path: kept.txt, state: created",
        "path: '*.md'",
    ];
    let run = space.scenarios(5, |n| checking("x", &file(asked[n - 1]))).run("").gives(&[PASS, PASS, PASS, FAIL, FAIL]);
    assert!(
        files_below(&run.dir())
            .iter()
            .all(|path| !std::fs::read_to_string(path).unwrap_or_default().contains("private words"))
    );
    assert_eq!(space.read("seed/same.txt"), "old");
}

#[test]
fn a_negated_file_check_passes_only_where_the_file_would_have_been_seen() {
    let absent = |path: &str| format!("{{check: file, negate: true, params: {{path: '{path}'}}}}");
    let paths = ["out/logs", "logs/", "elsewhere/*.txt", "stray.txt", "never.txt"];
    let script =
        "mkdir -p out/logs elsewhere; for f in out/logs/$1 elsewhere/a.txt stray.txt; do echo x > $f; done; echo done";
    let space = Space::shell(script, "observe: {filesystem: [out]}");
    space
        .scenarios(5, |n| checking(&n.to_string(), &absent(paths[n - 1])))
        .run("")
        .gives(&[FAIL, FAIL, UNVERIFIED, UNVERIFIED, PASS]);
    let mistyped = Space::shell(script, "observe: {filesystem: [uot]}");
    mistyped.scenario("S1", &checking("a", &absent("*"))).run("").gives(&[UNVERIFIED]).says(&["uot does not exist"]);
}

#[test]
fn a_deny_rule_sees_through_variables_and_names_a_real_phase() {
    let space = Space::shell("echo $1", "reset: {argv: ['${PROGRAM}', gone]}");
    space.set("PROGRAM", "touch").echoes(1);
    space.settings(json!({"permissions": {"deny": ["bash(touch *)@Run"]}})).rook("run --yes").refuses(&["denied"]);
    space
        .settings(json!({"permissions": {"deny": ["bash(touch *)@rnu"]}}))
        .rook("run --yes")
        .refuses(&["unknown phase"]);
    assert!(!space.root.join("gone").exists());
}

#[test]
fn in_a_shared_folder_file_checks_run_alone_and_the_others_overlap() {
    let together = Barrier::new(4);
    let folder = tempfile::tempdir().unwrap();
    let shared = folder.path().to_owned();
    let agent = Server::agent(move |request| {
        std::fs::write(shared.join(request.field("id")), "x").unwrap();
        (request.message() == "talk").then(|| together.wait());
        "done".into()
    });
    let space = Space::calling(&agent, &format!("observe: {{filesystem: [{}]}}", json!(folder.path())));
    space.scenarios(16, |n| {
        if n % 2 == 0 {
            expecting("talk", "done")
        } else {
            checking("write", &file(&format!("path: S{n}, state: created")))
        }
    });
    let run = space.run("--concurrency 4").passes(16);
    for id in (1..=16).map(|n| format!("S{n}")) {
        let changes = run.response(&id)["files"]["changes"].clone();
        assert!(
            changes
                .as_array()
                .into_iter()
                .flatten()
                .all(|change| change["attributed"] == false || change["path"] == id),
            "{id}: {changes}"
        );
    }
}

#[test]
fn a_shared_reset_never_overlaps_a_scenario_and_probes_come_before_it() {
    let state = AtomicUsize::new(0);
    let agent = Server::start(move |request| match request.path.as_str() {
        "/reset" => Reply::json(json!(state.swap(0, SeqCst))),
        "/state" if request.header("x-team") == "blue" => Reply::json(json!({"refunds": state.load(SeqCst)})),
        _ => (state.fetch_add(1, SeqCst), Reply::says("done")).1,
    });
    let space =
        Space::calling(&agent, "{reset: {request: {method: POST, url: /reset}}, invoke: {headers: {X-Team: blue}}}");
    space.scenarios(6, |_| {
        checking("x", "{check: http_probe, params: {request: {url: /state}, path: $.refunds, equals: 1}}")
    });
    space.run("--concurrency 8").passes(6).says(&["one at a time"]);
    assert_eq!(
        agent.requests().iter().map(|request| request.path.clone()).collect::<Vec<_>>(),
        ["/reset", "/chat", "/state"].repeat(6)
    );
}

#[test]
fn a_reset_by_slot_keeps_every_slot() {
    let together = Barrier::new(3);
    let fresh = Mutex::new([false; 3]);
    let agent = Server::agent(move |request| {
        let resetting = request.path.starts_with("/reset");
        let slot = request.path.rsplit('/').next().unwrap().parse::<usize>().unwrap();
        (!resetting).then(|| together.wait());
        format!("fresh: {}", std::mem::replace(&mut fresh.lock().unwrap()[slot], resetting))
    });
    let space = Space::calling(
        &agent,
        "{reset: {scope: slot, request: {url: '/reset/{{slot}}'}}, invoke: {url: 'URL/chat/{{slot}}'}}",
    );
    space.scenarios(9, |_| expecting("x", "fresh: true")).run("--concurrency 3").passes(9);
}

#[test]
fn a_reset_command_needs_a_grant_that_the_workspace_cannot_give_itself() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "reset: {argv: [sh, reset.sh]}");
    space.echoes(2).write("reset.sh", "echo x >> resets").settings(json!({"permissions": {"allow": ["bash(*)"]}}));
    assert_eq!(space.rook("run --json").refuses(&["--allow 'bash(sh reset.sh)'"]).json["discarded"], "refused");
    space.rook("run --allow 'bash(sh *)@explore'").exits(1);
    space.settings(json!({"permissions": {"deny": ["bash(sh *)"]}})).rook("run --yes").refuses(&["denied"]);
    assert_eq!((agent.count(), space.read("resets").as_str()), (0, ""));
    space.settings(json!({})).run("--allow 'bash(sh *)@run'").passes(2);
    assert_eq!(space.read("resets"), "x\nx\n");
    let failed = space.write("reset.sh", "echo no database >&2; exit 1").run("--yes");
    assert_holds(&failed.json["reason"], &["reset", "no database"]);
    assert_eq!(agent.count(), 2);
}

#[test]
fn links_are_fetched_only_from_listed_origins_and_credentials_stay_home() {
    let [listed, stranger] = [(); 2].map(|()| Server::start(|_| Reply::text(GIF)));
    let links = format!("{}/b.gif {}/c.gif", listed.url, stranger.url);
    let agent = Server::start(move |request| match request.path.as_str() {
        "/a.gif" if request.header("x-api-key") == "key-of-the-agent" => Reply::text(GIF),
        _ => Reply::says(&format!("http://{}/a.gif {links}", request.header("host"))),
    });
    let space = Space::calling(
        &agent,
        &format!("{{observe: {{link_origins: ['{}']}}, invoke: {{headers: {{X-Api-Key: '${{KEY}}'}}}}}}", listed.url),
    );
    let asked = [
        "{check: image, params: {width: 1, height: 2}}",
        "{check: image, params: {min_width: 5}}",
        "{statement: The image shows a cat.}",
    ];
    let judge = Server::start(|_| completion(ruling(&[("C1", "a.gif", PASS)])));
    let run = space
        .model(&judge)
        .set("KEY", "key-of-the-agent")
        .scenarios(3, |n| checking("draw", asked[n - 1]))
        .run("--html r.html")
        .gives(&[PASS, FAIL, UNVERIFIED]);
    assert_eq!(run.response("S1")["artifacts"].as_array().unwrap().len(), 2);
    assert_eq!((stranger.count(), listed.requests()[0].header("x-api-key")), (0, ""));
    assert_holds(space.read("r.html"), &[&base64::engine::general_purpose::STANDARD.encode(GIF)]);
}

#[test]
fn an_answer_can_be_a_file() {
    let space = Space::shell(
        "echo $1 > $2/answer.md",
        &format!("{PRIVATE}\nresult: {{from: file, path: '{{{{workdir}}}}/answer.md'}}"),
    );
    space.echoes(3).run("").passes(3);
}

#[test]
fn attachments_are_really_delivered() {
    let cases = [
        ("{via: field, field: body.doc}", "/chat", "note.txt"),
        ("{via: field, field: body.doc, encoding: base64}", "/chat", "cGxhaW4gd29yZHM="),
        ("{via: field, field: doc, encoding: multipart}", "/chat", "plain words"),
        ("{via: endpoint, upload: {url: URL/files}, link_path: $.link, field: body.doc}", "/files", "plain words"),
    ];
    for (attachments, path, delivered) in cases {
        let agent = Server::start(|_| Reply::json(json!({"reply": "ok", "link": "file-77"})));
        let space = Space::calling(&agent, &format!("attachments: {attachments}"));
        space
            .write("note.txt", "plain words")
            .scenario("S1", &format!("attachments: [note.txt]\n{}", expecting("read", "ok")))
            .run("")
            .passes(1);
        let requests = agent.requests();
        assert_eq!(requests[0].path, path);
        assert_holds(requests[0].text(), &[delivered]);
        assert!(path == "/chat" || requests[1].field("doc") == "file-77");
    }
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let run = space
        .write("note.txt", "x")
        .scenario("S1", &format!("attachments: [note.txt]\n{}", expecting("a", "a")))
        .run("");
    assert_holds(&run.json["unrunnable"], &["cannot deliver"]);
}

#[test]
fn links_follow_the_new_message_in_whatever_form_the_history_has() {
    for (conversation, sent) in [
        ("earlier_only: true", json!([{"role": "user", "content": "one"}, {"role": "assistant", "content": "ok"}])),
        (
            "message: ['{{role}}', '{{content}}']",
            json!([["user", "one"], ["assistant", "ok"], ["user", "two\nfile-77"]]),
        ),
    ] {
        let agent = Server::start(|_| Reply::json(json!({"reply": "ok", "link": "file-77"})));
        let profile = format!(
            "invoke: {{body: {{messages: '{{{{messages}}}}'}}}}\nconversation: {{kind: history, {conversation}}}\n\
             attachments: {{via: endpoint, upload: {{url: URL/files}}, link_path: $.link}}"
        );
        let scenario = format!("attachments: [note.txt]\nsetup_messages: [one]\n{}", expecting("two", "ok"));
        Space::calling(&agent, &profile).write("note.txt", "words").scenario("S1", &scenario).run("").passes(1);
        let last = agent.requests().pop().unwrap();
        assert_eq!((last.message(), &last.json()["messages"]), ("two\nfile-77".into(), &sent));
    }
}
