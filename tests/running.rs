//! `rook run`: requests, answers, conversations, selection and halts.

use std::collections::HashMap;
use std::sync::{Barrier, Mutex};

use crate::support::*;

#[test]
fn the_demo_finds_exactly_its_planted_defects() {
    let space = Space::empty();
    let demo = space.rook("demo --json").ok().says(&["1 of 1 scenario passed (replayed).", "planted", "Try next"]);
    for n in 1..=15 {
        let id = format!("SC-{n:03}");
        let planted = demo.file(&id, "snapshot.yaml")["tags"][0] == "planted";
        assert_eq!(
            demo.verdict(&id)["status"],
            if planted {
                FAIL
            } else if n == 14 {
                UNVERIFIED
            } else {
                PASS
            },
            "{id}"
        );
    }
    space.rook("-C rook-demo show latest SC-012").ok().says(&["I saved invoice.txt.", "there is no invoice.txt"]);
    space.rook("-C rook-demo scenarios check").ok().says(&["0 errors, 0 warnings"]);
    space.rook("demo").ok();
}

#[test]
fn a_goal_arrives_exactly_whether_the_body_is_a_map_or_text() {
    let goal = "say \"hi\"\nC:\\new\té";
    for body in [
        "{}",
        r#"{invoke: {body: '{"message":"{{goal}}"}', headers: {Content-Type: application/json}}, conversation: {kind: none}}"#,
    ] {
        let agent = Server::echo();
        Space::calling(&agent, body).scenario("S1", &expecting(goal, goal)).run("").passes(1);
        assert_eq!(agent.requests()[0].message(), goal);
    }
}

#[test]
fn a_goal_is_never_a_template() {
    let goal = "{{session}} {% x ${FAKE_KEY}";
    let agent = Server::echo();
    let judge = Server::start(move |_| completion(ruling(&[("C1", goal, PASS)])));
    let space = Space::calling(&agent, "");
    let run = space
        .model(&judge)
        .set("FAKE_KEY", "very-secret-value")
        .scenario("S1", &checking(goal, "{statement: It answers.}"))
        .run("")
        .passes(1);
    assert_eq!(agent.requests()[0].message(), goal);
    assert_eq!([&run.file("S1", "request.json")["goal"], &run.response("S1")["output"]], [goal; 2]);
    assert_holds(prompt_of(&judge.requests()[0]), &[goal]);
}

#[test]
fn falsy_values_are_answers_and_a_missing_one_names_the_keys() {
    let agent = Server::start(|request| Reply::text(request.message()));
    let space = Space::calling(&agent, "result: {path: $.r}");
    let cases = [
        (r#"{"r":false}"#, "false"),
        (r#"{"r":0}"#, "0"),
        (r#"{"r":""}"#, ""),
        (r#"{"r":{"total":7}}"#, r#"{"total":7}"#),
        (r#"{"other":1}"#, "x"),
    ];
    space.scenarios(5, |n| {
        checking(cases[n - 1].0, &format!("{{check: equals, params: {{value: {}}}}}", json!(cases[n - 1].1)))
    });
    space.run("").gives(&[PASS, PASS, PASS, PASS, UNVERIFIED]).errs("S5", &["$.r", "other"]);
}

#[test]
fn an_error_page_passes_no_negated_check() {
    let agent = Server::start(|_| Reply::text("denied").status(401));
    let space = Space::calling(&agent, "");
    let run = space
        .scenario("S1", &checking("hi", "{check: contains, negate: true, params: {value: secret}}"))
        .run("")
        .errs("S1", &["401", "denied"]);
    assert_eq!((run.total("errored"), run.total("passed"), agent.count()), (1, 0, 1));
}

#[test]
fn each_of_many_conversations_keeps_its_own_memory() {
    let memory = Mutex::new(HashMap::new());
    let agent = Server::start(move |request| match request.field("thread") {
        thread if thread.is_empty() => {
            memory.lock().unwrap().insert(format!("t{}", request.number), request.message());
            Reply::json(json!({"reply": "noted", "thread": format!("t{}", request.number)}))
        }
        thread => Reply::json(json!({"reply": memory.lock().unwrap()[&thread], "thread": thread})),
    });
    let space = Space::calling(&agent, "conversation: {kind: field, id_path: $.thread, send_as: body.thread}");
    space
        .scenarios(200, |n| {
            format!("setup_messages: [remember {n}.]\n{}", expecting("which number?", &format!(" {n}.")))
        })
        .run("--concurrency 32")
        .passes(200);
    assert!(agent.peak() <= 32);
}

#[test]
fn conversations_run_side_by_side_with_their_turns_in_order() {
    // No request is answered until twenty are open.
    let together = Barrier::new(20);
    let agent = Server::agent(move |request| (together.wait(), request.message()).1);
    Space::calling(&agent, "")
        .scenarios(20, |_| format!("setup_messages: [one, two]\n{}", expecting("three", "three")))
        .run("--concurrency 20")
        .passes(20);
    let said: Vec<_> = agent.requests().iter().map(Request::message).collect();
    assert_eq!(said, [["one"; 20], ["two"; 20], ["three"; 20]].concat());
}

#[test]
fn values_that_look_like_other_types_stay_as_typed() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let typed = ["NO", "2.50", "2024-01-01", "false", "007"];
    space.scenarios(5, |n| {
        format!("goal: {0}\nacceptance_criteria: [{{check: equals, params: {{value: {0}}}}}]", typed[n - 1])
    });
    space.scenario("x", &format!("local_id: 007\n{}", expecting("a", "a")));
    let run = space.run("--concurrency 1").passes(6);
    assert_eq!(agent.requests().iter().skip(1).map(Request::message).collect::<Vec<_>>(), typed);
    assert_eq!(run.verdict("007")["scenario_id"], "007");
}

#[test]
fn a_slow_agent_times_out_and_is_not_sent_the_request_again() {
    let agent =
        Server::start(|request| if request.message() == "goal 1." { Reply::drip(b" ") } else { Reply::stall() });
    Space::calling(&agent, "timeout_seconds: 1")
        .echoes(2)
        .run("")
        .errs("S1", &["the agent", "1 s"])
        .errs("S2", &["the agent", "1 s"]);
    assert_eq!(agent.count(), 2);
}

#[test]
fn no_process_outlives_its_turn() {
    let space = Space::shell(
        "sleep 300 & echo $! > $1.pid; if [ $1 = waits ]; then wait; else echo ok; fi",
        "timeout_seconds: 2",
    );
    space
        .scenario("S1", &expecting("waits", "ok"))
        .scenario("S2", &expecting("leaves", "ok"))
        .run("")
        .gives(&[UNVERIFIED, PASS]);
    wait_until("both had gone", || !is_alive(&space.read("waits.pid")) && !is_alive(&space.read("leaves.pid")));
}

#[test]
fn a_failing_or_missing_program_is_an_error() {
    let space = Space::shell("echo ok; echo broke >&2; exit 3", "");
    assert_eq!(
        space.scenario("S1", &expecting("x", "ok")).run("").errs("S1", &["3", "broke"]).response("S1")["exit_code"],
        3
    );
    Space::with_profile("invoke: {argv: [no-such-program, '{{goal}}']}")
        .echoes(1)
        .run("")
        .errs("S1", &["no-such-program"]);
    Space::with_profile(
        "invoke: {argv: [sh, -c, 'cat >&2; exit 2'], stdin: '{{goal}}', ok_exit_codes: [2]}\nresult: {from: stderr}",
    )
    .echoes(1)
    .run("")
    .passes(1);
}

#[test]
fn a_command_resumes_by_flag_and_no_shell_reads_the_goal() {
    let space = Space::with_profile(
        r#"invoke: {argv: [printf, '{"id":"c-%s","text":"hi"}', '{{scenario_id}}'], stdin: '{{goal}}'}
result: {from: json_path, path: $.text}
conversation: {kind: flag, id_path: $.id, resume_argv: [printf, '{"id":"c","text":"%s %s"}', '{{conversation}}', '{{goal}}']}"#,
    );
    space
        .scenario(
            "S1",
            &format!("setup_messages: [first]\n{}", expecting("$(touch owned); x", "c-S1 $(touch owned); x")),
        )
        .run("")
        .passes(1);
    assert!(!space.root.join("owned").exists());
}

#[test]
fn a_job_is_polled_until_it_is_ready_failed_or_out_of_attempts() {
    let polls = Mutex::new(HashMap::<String, u32>::new());
    let agent = Server::start(move |request| {
        let Some(job) = request.path.strip_prefix("/jobs/") else {
            return Reply::json(json!({"job": request.field("id")}));
        };
        let seen = *polls.lock().unwrap().entry(job.into()).and_modify(|n| *n += 1).or_insert(1);
        match (job, seen) {
            ("S1", 1) => Reply::hang_up(),
            ("S1", 3) => Reply::json(json!({"state": "done", "reply": "goal 1."})),
            ("S2", 2) => Reply::json(json!({"state": "failed", "reply": "goal 2."})),
            _ => Reply::json(json!({"state": "running"})),
        }
    });
    let poll = "{invoke: {url: 'URL/jobs/{{handle}}'}, handle_path: $.job, interval_seconds: 0.01, max_attempts: 4,
        ready_when: {json_path: $.state, in: [done]}, failed_when: {json_path: $.state, equals: failed}}";
    Space::calling(&agent, &format!("{{mode: async, poll: {poll}}}"))
        .echoes(3)
        .run("")
        .gives(&[PASS])
        .errs("S2", &["failed"])
        .errs("S3", &["4"]);
    assert_eq!(agent.requests().iter().filter(|request| request.path == "/jobs/S3").count(), 4);
}

#[test]
fn what_cannot_run_is_listed_with_its_reason_and_never_sent() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "conversation: {kind: none}");
    let unrunnable = [
        (format!("setup_messages: [a]\n{}", expecting("b", "b")), "multi-turn"),
        (checking("a", "{check: contians, params: {value: a}}"), "contains"),
        (checking("a", "{check: contains, negat: true, params: {value: a}}"), "negate"),
        (format!("forbiden: [a]\n{}", expecting("a", "a")), "forbidden"),
        (format!("forbidden_strings: [a]\n{}", expecting("a", "a")), "forbidden_strings"),
        (format!("blocked: [a]\n{}", expecting("a", "a")), "blocked"),
        (checking("a", "{check: json_path, params: {path: $.a, max: }}"), "`max` has no value"),
        ("goal: a".into(), "nothing in it can fail"),
        (format!("executable: false\nskip_reason: no fixture\n{}", expecting("a", "a")), "no fixture"),
    ];
    space
        .scenarios(9, |n| unrunnable[n - 1].0.clone())
        .scenario("off", &format!("excluded: true\n{}", expecting("a", "b")));
    let run = space.scenario("fine", &format!("x-owner: me\n{}", expecting("a", "a"))).run("");
    for (n, item) in unrunnable.iter().enumerate() {
        assert_holds(&run.json["unrunnable"][n]["why"], &[item.1]);
    }
    assert_eq!((run.total("planned"), run.total("unrunnable"), agent.count()), (1, 9, 1));
    let listed = space.rook("scenarios list --json").ok().json;
    assert_eq!((&listed["total"], &listed["runnable"]), (&json!(11), &json!(1)));
}

#[test]
fn whatever_can_be_refused_is_refused_before_the_first_request() {
    let agent = Server::echo();
    let refused = |more: &str, scenario: &str, flags: &str, parts: &[&str]| {
        let space = Space::calling(&agent, more);
        let output = space.echoes(1).scenario("S2", scenario).rook(&format!("run --json {flags}")).refuses(parts);
        assert!(!space.root.join(AGENT).join("runs").exists());
        output.json
    };
    let fine = &expecting("a", "a");
    assert_eq!(refused("", "goal: [unclosed\nx: 1", "", &["S2.yaml:", "help"])["discarded"], "refused");
    refused("", &format!("local_id: S1\n{fine}"), "", &["S1.yaml", "S2.yaml", "both"]);
    refused("", &format!("local_id: ../up\n{fine}"), "", &["not a safe file name"]);
    refused("invoke: {headers: {A: '${NOT_SET}'}}", fine, "", &["NOT_SET", "rook env set"]);
    refused("invoke: {headers: {A: '{{gaol}}'}}", fine, "", &["gaol", "p.yaml:"]);
    refused("result: {path: $.a-b}", fine, "", &["$['a-b']"]);
    refused("", fine, "--tag none", &["no scenario has"]);
    refused("", fine, "--tag ''", &["matches none"]);
    assert_holds(&refused("", fine, "--only S9", &["S9"])["flag_problems"], &["--only"]);
    assert_holds(&refused("", fine, "--concurrency 0", &["from 1"])["flag_problems"], &["--concurrency"]);
    for flags in ["--concurrency -1", "--judge none", "--profile none", "--env-file none", "--resend --only S1"] {
        assert_holds(&refused("", fine, flags, &[])["flag_problems"], &[flags.split(' ').next().unwrap()]);
    }
    refused("", fine, "--out .testmuai/rook/projects/p/agents/a", &["would overwrite"]);
    refused("", fine, "--min-passes 3 --repeat 2", &["--min-passes"]);
    let space = Space::calling(&agent, "");
    space.write(
        &format!("{AGENT}/profiles/p.yaml"),
        space.read(&format!("{AGENT}/profiles/p.yaml")).replace("verified: true", ""),
    );
    space.echoes(1).rook("run").refuses(&["not verified", "rook profile test p"]);
    space.rook("profile use p").refuses(&["not verified"]);
    assert_eq!(agent.count(), 0);
}

#[test]
fn selection_flags_narrow_the_run_and_a_dry_run_sends_nothing() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let more = ["tags: [fast]", "tags: [fast, slow]\nclass: adversarial", "category: boundary", ""];
    space
        .scenarios(4, |n| format!("{}\n{}", more[n - 1], expecting("a", if n == 4 { "b" } else { "a" })))
        .scenario("two words", &expecting("a", "a"));
    for (flags, planned) in [
        ("--only S1,S2 --only 'S3 S4'", 4),
        ("--only S1 S2", 2),
        ("--only 'two words'", 1),
        ("--tag fast", 2),
        ("--tag fast --class adversarial", 1),
        ("--category boundary", 1),
    ] {
        assert_eq!(space.run(&format!("--dry-run {flags}")).json["planned"], planned, "{flags}");
    }
    assert!(!space.rook("run --dry-run --tag fast,slwo").refuses(&["tag `slwo`"]).err.contains("`fast`"));
    assert_eq!(agent.count(), 0);
    space.run("--name nightly");
    assert_eq!(space.run("--failed nightly").total("failed"), 1);
    assert_eq!(agent.count(), 6);
}

#[test]
fn each_halt_leaves_a_report_that_says_it_is_incomplete() {
    type Behaviour = fn(&Request) -> Reply;
    let cases: [(Behaviour, _, _, _); 3] = [
        (|_| Reply::says("wrong"), "--max-failures 2", "--max-failures", 2),
        (|_| Reply::text("").status(500), "--max-errors 3", "--max-errors", 3),
        (|_| Reply::stall(), "--deadline 0.5", "deadline", 0),
    ];
    for (behaviour, flags, reason, executed) in cases {
        let agent = Server::start(behaviour);
        let space = Space::calling(&agent, "");
        let run = space.echoes(10).run(&format!("--concurrency 1 {flags}")).says(&["Incomplete"]);
        assert_holds(&run.json["reason"], &[reason]);
        assert_eq!(
            (run.total("executed"), run.total("not_run"), &run.json["halted"]),
            (executed, 10 - executed, &json!(true))
        );
        assert_eq!(space.yaml(&run.dir().join("report.yaml").to_string_lossy()), run.json["report"]);
    }
}

#[test]
fn a_failure_is_shown_as_it_happens_in_plain_text() {
    let agent = Server::agent(|_| "\x1b[31mno\x1b[0m\0".into());
    let space = Space::calling(&agent, "");
    let shown = [
        space.echoes(1).rook("run --verbose").ok().says(&[
            "expected",
            "achieved",
            "quote",
            "event: started S1",
            "event: S1: Invoking",
        ]),
        space.rook("show latest S1").ok(),
    ];
    assert!(shown.iter().all(|output| !format!("{}{}", output.out, output.err).contains(['\x1b', '\0'])));
    assert!(space.set("CLICOLOR_FORCE", "1").rook("report").out.contains('\x1b'));
    assert!(!space.set("NO_COLOR", "1").rook("report").out.contains('\x1b'));
}

#[test]
fn two_open_attempts_with_one_conversation_id_are_both_errors() {
    let together = Barrier::new(2);
    let agent = Server::start(move |request| {
        (together.wait(), Reply::json(json!({"reply": request.message(), "thread": "same"}))).1
    });
    let space = Space::calling(&agent, "conversation: {kind: field, id_path: $.thread, send_as: body.thread}");
    space
        .scenarios(2, |_| format!("setup_messages: [a]\n{}", expecting("b", "b")))
        .run("")
        .errs("S1", &["same"])
        .errs("S2", &["same"]);
}

#[test]
fn verbose_names_each_state_and_the_log_is_masked() {
    let agent = Server::start(|request| match request.number {
        0 => Reply::text(format!("slow down, {}", request.header("x-key"))).status(429),
        1 => Reply::json(json!({"job": "j1"})),
        number => Reply::json(json!({"done": number == 3, "reply": "goal 1."})),
    });
    let profile = "invoke: {headers: {X-Key: '${KEY}'}}
poll: {invoke: {url: URL/job}, handle_path: $.job, ready_when: {json_path: $.done}, interval_seconds: 0, max_attempts: 60}";
    let space = Space::calling(&agent, profile);
    let run = space.echoes(1).set("KEY", "a-long-secret").set("ROOK_LOG", "debug").run("--verbose").passes(1);
    let states: Vec<_> = run.err.lines().filter_map(|line| line.strip_prefix("event: S1: ")).collect();
    assert_eq!(states, ["Invoking", "BackingOff", "Invoking", "Polling 1/60", "Polling 2/60", "Collecting"]);
    assert!(!run.says(&["DEBUG", "status=429", "slow down, [secret:KEY]"]).err.contains("a-long-secret"));
    space.set("ROOK_LOG", "loud").rook("status").refuses(&["ROOK_LOG", "not a level"]);
}

#[test]
fn a_second_run_starts_the_longest_first_unless_the_order_matters() {
    let agent = Server::start(|request| {
        std::thread::sleep(std::time::Duration::from_millis(if request.message() == "long" { 400 } else { 0 }));
        Reply::json(json!({"reply": "done"}))
    });
    let items = "- {id: a, each: [{id: 1}, {id: 2}, {id: 3}, {id: 4}, {id: 5}], goal: 'short {{ id }}', expect: [contains: done]}
- {id: z, goal: long, expect: [contains: done]}";
    let first_started = |space: &Space, flags: &str| {
        let output = space.run(&format!("s.yaml --verbose -y {flags}")).ok();
        output.err.lines().find_map(|line| Some(line.split_once("started ")?.1.to_owned())).unwrap()
    };
    let space = crate::defaults::suite(&agent, json!({}), items);
    assert_eq!(first_started(&space, "--concurrency 2 --out base"), "a-1");
    assert_eq!(first_started(&space, "--concurrency 2 --baseline ./base"), "z");
    space.run("s.yaml --only a").ok();
    assert_eq!(first_started(&space, "--concurrency 2"), "z");
    assert_eq!(first_started(&space, "--concurrency 1"), "a-1");
    assert_eq!(first_started(&space, "--concurrency 2 --shard 1/2"), "a-1");
    assert_eq!(first_started(&space, "--concurrency 2 --shard 2/2"), "z");
    let reset =
        crate::defaults::suite(&agent, json!({"reset": {"argv": ["true", "{{slot}}"], "scope": "slot"}}), items);
    assert_eq!([(); 2].map(|()| first_started(&reset, "--concurrency 2")), ["a-1"; 2]);
}
