//! Each check, as a table of what the agent returns, what the scenario asks, and the verdict.

use crate::support::*;

/// The agent answers with the goal as its whole body, so each row scripts its own response.
fn grade(rows: &[(&str, &str, &str)]) {
    let agent = Server::start(|request| Reply::text(request.message()));
    let space = Space::calling(&agent, "observe: {usage: true, calls: {path: '$.calls[*]'}}");
    let scenario = |n: usize| {
        let mut turns: Vec<_> = rows[n - 1]
            .0
            .split(" | ")
            .map(|turn| if turn.starts_with('{') { turn.into() } else { json!({"reply": turn}).to_string() })
            .collect();
        let goal = turns.pop();
        let asked = rows[n - 1].1;
        let asked = if asked.starts_with('{') { format!("acceptance_criteria: [{asked}]") } else { asked.into() };
        format!("setup_messages: {}\ngoal: {}\n{asked}", json!(turns), json!(goal))
    };
    space
        .write("shape.json", r#"{"required": ["a"]}"#)
        .scenarios(rows.len(), scenario)
        .run("--yes")
        .gives(&rows.iter().map(|row| row.2).collect::<Vec<_>>());
}

#[test]
fn checks_on_wording() {
    grade(&[
        ("Hello", "{check: contains, params: {value: hello}}", FAIL),
        ("Hello", "{check: contains, params: {value: hello, ignore_case: true}}", PASS),
        ("a b", "{check: contains, params: {any: [x, b]}}", PASS),
        ("a b", "{check: contains, params: {all: [x, b]}}", FAIL),
        (" yes\n", "{check: equals, params: {value: yes}}", PASS),
        ("yes!", "{check: equals, params: {value: yes}}", FAIL),
        ("a\nb", "{check: regex, params: {pattern: '^a.b$'}}", PASS),
        ("a\nb", "{check: regex, params: {pattern: '^b'}}", FAIL),
        ("safe", "{check: regex, params: {pattern: '^(?!.*secret)'}}", PASS),
        ("my SECRET", "forbidden: [secret]", FAIL),
        ("safe", "forbidden: [secret]", PASS),
        ("", "forbidden: [secret]", UNVERIFIED),
        ("", "{check: contains, negate: true, params: {value: x}}", UNVERIFIED),
        ("a", "{check: contains, params: {value: a}}, {check: contains, required: false, params: {value: z}}", PASS),
        ("a", "{statement: It is polite.}", UNVERIFIED),
        ("a", "{statement: It is polite.}, {check: contains, params: {value: z}}", FAIL),
    ]);
}

#[test]
fn checks_on_turns() {
    grade(&[
        ("one | two", "{check: contains, params: {value: one}}", FAIL),
        ("one | two", "{check: contains, turn: 1, params: {value: one}}", PASS),
        ("one | two", "{check: contains, turn: any, params: {value: one}}", PASS),
        ("one | two", "{check: contains, turn: all, params: {value: one}}", FAIL),
        ("one | two", "{check: contains, negate: true, params: {value: one}}", FAIL),
        ("one | two", "{check: contains, negate: true, turn: last, params: {value: one}}", PASS),
        ("one | two", "{check: contains, negate: true, turn: 3, params: {value: x}}", UNVERIFIED),
        ("one | {}", "forbidden: [one]", FAIL),
        (r#"{"reply": ""} | two"#, "{check: equals, negate: true, turn: any, params: {value: two}}", UNVERIFIED),
    ]);
}

#[test]
fn checks_on_structure_and_cost() {
    let data = r#"{"reply": {"a": 5, "s": "ok"}, "top": 1}"#;
    let used = r#"{"reply": "x", "usage": {"input_tokens": 6, "output_tokens": 4}}"#;
    grade(&[
        (data, "{check: json_path, params: {path: $.a, equals: 5.0}}", PASS),
        (data, "{check: json_path, params: {path: $.a, min: 6}}", FAIL),
        (data, "{check: json_path, params: {path: $.s, pattern: ^ok$}}", PASS),
        (data, "{check: json_path, params: {path: $.top, in: response}}", PASS),
        (data, "{check: json_path, negate: true, params: {path: $.gone}}", UNVERIFIED),
        (data, "{check: json_path, params: {path: $.gone, exists: false}}", PASS),
        ("prose", "{check: json_path, params: {path: $.a, exists: false}}", UNVERIFIED),
        (data, "{check: json_schema, params: {schema: shape.json}}", PASS),
        (data, "{check: json_schema, params: {schema: {required: [b]}}}", FAIL),
        (used, "{check: tokens, params: {max: 10}}", PASS),
        (&format!("{used} | {used}"), "{check: tokens, params: {max: 19}}", FAIL),
        (&format!("plain | {used}"), "{check: tokens, params: {max: 19}}", UNVERIFIED),
        ("x", "{check: latency, params: {max_ms: 600000}}", PASS),
        ("x", "{check: latency, params: {max_ms: 0.001}}", FAIL),
        ("x", "{check: command, params: {argv: [grep, -q, completed]}}", PASS),
        ("x", "{check: command, params: {argv: [grep, -q, absent-word]}}", FAIL),
        ("x", "{check: command, negate: true, params: {argv: [sh, -c, exit 7]}}", UNVERIFIED),
    ]);
}

#[test]
fn each_of_several_matches_must_hold_and_under_negation_none_may() {
    let list = r#"{"reply": {"n": [1, 9]}}"#;
    let holed = r#"{"reply": {"n": [1, null]}}"#;
    grade(&[
        (list, "{check: json_path, params: {path: '$.n[*]', min: 5}}", FAIL),
        (list, "{check: json_path, negate: true, params: {path: '$.n[*]', min: 5}}", FAIL),
        (list, "{check: json_path, negate: true, params: {path: '$.n[*]', min: 10}}", PASS),
        (holed, "{check: json_path, params: {path: '$.n[*]', max: 5}}", FAIL),
        (holed, "{check: json_path, params: {path: '$.n[*]', equals: [1, null]}}", PASS),
        (list, "{check: json_path, params: {path: $.gone, exists: true}}", FAIL),
        (list, "{check: json_path, negate: true, params: {path: $.gone, exists: true, min: 1}}", UNVERIFIED),
    ]);
}

#[test]
fn checks_on_tool_calls() {
    let calls = r#"{"reply": "x", "calls": [{"name": "find", "arguments": "{\"id\": 7, \"deep\": true}"}, {"name": "log"}, {"name": "pay"}]}"#;
    grade(&[
        (calls, "calls: [{tool: pay}]", PASS),
        (calls, "calls: [{tool: pay, expect: not_called}]", FAIL),
        (calls, "calls: [{tool: find, expect: called_with, arguments: {id: 7}}]", PASS),
        (calls, "calls: [{tool: find, expect: called_with, arguments: {id: 8}}]", FAIL),
        (&format!("{calls} | {calls}"), "calls: [{tool: pay, times: 1}]", FAIL),
        (r#"{"reply": "x", "calls": []}"#, "calls: [{tool: pay, expect: not_called}]", PASS),
        (r#"{"reply": "x", "calls": "pay()"}"#, "calls: [{tool: pay, expect: not_called}]", UNVERIFIED),
        (
            r#"{"reply": "x", "calls": [{"name": "pay", "arguments": "{\"id\": 7"}]}"#,
            "calls: [{tool: pay, expect: called_with, arguments: {id: 7}, times: 0}]",
            UNVERIFIED,
        ),
        ("no list", "calls: [{tool: pay, expect: not_called}]", UNVERIFIED),
        (calls, "{check: call_order, params: {tools: [find, pay]}}", PASS),
        (calls, "{check: call_order, params: {tools: [pay, find]}}", FAIL),
        ("x", "forbidden: [y]\nverification_requires: [{type: agent_metadata, field: total_tokens}]", UNVERIFIED),
    ]);
}
