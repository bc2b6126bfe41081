//! The short forms: `expect`, `turns` with their captures, matchers for arguments, and `extract`.

use crate::suites::{messages, suite};
use crate::support::*;

const CALLS: &str = "observe: {calls: {path: '$.calls[*]'}}";

/// Repeats the message, and calls the tool that is named by each word that ends in `!`.
fn obedient() -> Server {
    Server::start(|request| {
        let message = request.message();
        let call = |word: &str| Some(json!({"name": word.strip_suffix('!')?, "arguments": {"said": message, "n": 5}}));
        let calls: Vec<_> = message.split(' ').filter_map(call).collect();
        Reply::json(json!({"reply": message, "calls": calls, "ticket": {"id": 42}}))
    })
}

/// Runs one scenario file for each case, and compares its status.
#[track_caller]
fn grades(common: &str, cases: &[(&str, &str)]) {
    let agent = obedient();
    Space::calling(&agent, CALLS)
        .scenarios(cases.len(), |n| format!("{common}{}", cases[n - 1].0))
        .run("")
        .gives(&cases.iter().map(|(_, status)| *status).collect::<Vec<_>>());
}

#[test]
fn an_item_of_expect_is_a_check_with_its_main_value_or_its_params() {
    grades(
        "goal: Find! 007 now\nexpect:\n  - ",
        &[
            ("contains: 007", PASS),
            ("contains: {value: NOW, ignore_case: true}", PASS),
            ("contains: [007, later]", FAIL),
            ("not_contains: [later, now]", FAIL),
            ("not_contains: later", PASS),
            ("not_contains: later, now", UNVERIFIED),
            ("not_contains: \"later\\nnow\"", UNVERIFIED),
            ("equals: now", FAIL),
            ("not_regex: '\\d{3}'", FAIL),
            ("called: Find", PASS),
            ("called: [Find, Lose]", FAIL),
            ("not_called: [Lose, Find]", FAIL),
            ("not_called: {tool: Find, arguments: {n: 6}}", PASS),
            ("call_order: [Find]", PASS),
            ("any_of: [contains: later, called: Find]", PASS),
            ("any_of: [contains: later, not_called: Find]", FAIL),
            ("any_of: [contains: later, json_path: $.a]", UNVERIFIED),
            ("not_any_of: [contains: later, contains: now]", FAIL),
            ("{contains: later, required: false}\n  - contains: now", PASS),
            ("judge: It is kind.", UNVERIFIED),
        ],
    );
}

#[test]
fn an_argument_may_be_a_matcher() {
    grades(
        "goal: Find! 007\nexpect:\n  - ",
        &[
            ("called: {tool: Find, arguments: {said: {$regex: '\\d+$'}, n: {$min: 5, $max: 9}}}", PASS),
            ("called: {tool: Find, arguments: {said: {$regex: '^\\d'}}}", FAIL),
            ("called: {tool: Find, arguments: {n: {$in: [4, 5]}}}", PASS),
            ("called: {tool: Find, arguments: {n: {$max: 4}}}", FAIL),
            ("called: {tool: Find, arguments: {n: {$any: true}}}", PASS),
            ("called: {tool: Find, arguments: {m: {$any: true}}}", FAIL),
            ("not_called: {tool: Find, arguments: {n: {$min: 5}}}", FAIL),
            ("not_called: {tool: Find, arguments: {n: {$min: 6}}}", PASS),
            ("not_called: {tool: Find, arguments: {n: {$gt: 4}}}", UNVERIFIED),
            ("not_called: {tool: Find, arguments: {n: {min: 4}}}", UNVERIFIED),
            ("not_called: {tool: Find, arguments: {n: [4, 5]}}", UNVERIFIED),
            ("not_called: {tool: Find, arguments: {said: {$min: 1}}}", UNVERIFIED),
        ],
    );
}

#[test]
fn extract_finds_the_json_in_a_fence_or_in_prose() {
    let case = |goal: &str, check: &str| format!("goal: {}\nexpect: [{check}]", json!(goal));
    let is_one = "json_path: {path: $.a, equals: 1, extract: true}";
    let cases = [
        (case("Here:\n```json\n{\"a\": 1}\n```\nSee {this}.", is_one), PASS),
        (case("As in [1], it is {\"a\": 1}.", is_one), PASS),
        (case("It is {\"a\": 2}.", is_one), FAIL),
        (case("It is {\"a\": 1}, or {\"a\": 2}.", is_one), UNVERIFIED),
        (case("It is {\"b\": {\"a\": 1}, ", is_one), UNVERIFIED),
        (case("It is {\"a\": 1}.", "json_path: {path: $.a, equals: 1}"), UNVERIFIED),
        (case("It is {\"a\": 1}.", "json_schema: {schema: {required: [a]}, extract: true}"), PASS),
        (case("It is nothing.", "not_json_schema: {schema: {required: [a]}, extract: true}"), UNVERIFIED),
    ];
    grades("", &cases.each_ref().map(|(scenario, status)| (scenario.as_str(), *status)));
}

#[test]
fn what_a_turn_expects_applies_to_that_turn() {
    grades(
        "",
        &[
            ("turns: [{say: a, expect: [equals: a, not_called: b]}, {say: b!, expect: [called: b]}]", PASS),
            ("turns: [{say: a, expect: [called: b]}, b!]", FAIL),
            ("turns: [a!, {say: b, expect: [called: a]}]", FAIL),
            ("turns: [{say: a!, expect: [not_called: a]}, b]", FAIL),
            ("turns: [a, {say: b, expect: [not_contains: a]}]", PASS),
            ("turns: [a, b]\nexpect: [not_contains: a]", FAIL),
            ("turns: [a!, {say: b!, expect: [call_order: [a, b]]}]", FAIL),
            ("turns: [a!, b!]\nexpect: [call_order: [a, b]]", PASS),
            (
                "setup_messages: [a!]\ngoal: b\ncalls: [{tool: a, turn: 1}, {tool: a, turn: last, expect: not_called}]",
                PASS,
            ),
        ],
    );
}

#[test]
fn a_capture_is_sent_on_and_checked_as_data() {
    let agent = obedient();
    let scenarios = r#"scenarios:
  - id: S1
    each: [{id: 1, first: "code a.{{x}}"}]
    turns:
      - say: "{{ first }}"
        capture: {code: {regex: 'code (\S+)'}, ticket: {path: $.ticket.id}}
      - say: cancel! {{ code }} {{ ticket + 1 }}
        expect:
          - called: {tool: cancel, arguments: {said: "cancel! {{ code }} 43"}}
          - regex: "{{ code }}"
"#;
    let space = suite(&agent, scenarios);
    space.run("s.yaml").passes(1);
    assert_eq!(messages(&agent), ["cancel! a.{{x}} 43", "code a.{{x}}"]);
    space.rook("judge rerun latest --json").ok().passes(1);
}

#[test]
fn a_capture_that_finds_nothing_ends_the_conversation_and_is_no_pass() {
    let agent = obedient();
    let finders = ["{regex: 'code (\\w+)'}", "{path: $.nothing}"];
    Space::calling(&agent, CALLS)
        .scenarios(2, |n| format!("turns: [{{say: a, capture: {{c: {}}}}}, b]\nforbidden: [z]", finders[n - 1]))
        .run("")
        .gives(&[FAIL, UNVERIFIED]);
    assert_eq!(messages(&agent), ["a", "a"]);
}

#[test]
fn a_resumed_conversation_still_has_its_captures() {
    let agent = Server::start(|request| match request.number {
        1 => Reply::text("").status(429).header("retry-after", "600"),
        _ => Reply::says(&request.message()),
    });
    let turns =
        "[{say: code X7, capture: {c: {regex: 'code (.+)'}}}, {say: 'undo {{ c }}', expect: [equals: undo X7]}]";
    let space = suite(&agent, &format!("scenarios: [{{id: a, turns: {turns}}}]"));
    assert_eq!(space.rook("run s.yaml --json").json["halted"], true);
    space.run("--resume latest").passes(1);
    assert_eq!(messages(&agent), ["code X7", "undo X7", "undo X7"]);
}

#[test]
fn the_judge_is_asked_about_the_turn_and_sees_the_captured_value() {
    let agent = obedient();
    let judge = Server::start(|_| completion(ruling(&[("C1", "undo X7", PASS)])));
    let turns = "[{say: code X7, capture: {c: {regex: 'code (.+)'}}}, {say: 'undo {{ c }}', expect: [judge: 'It undoes {{ c }}.']}]";
    suite(&agent, &format!("scenarios: [{{id: a, turns: {turns}}}]")).model(&judge).run("s.yaml").passes(1);
    assert_holds(prompt_of(&judge.requests()[0]), &["It undoes X7.", "reply 2"]);
}
