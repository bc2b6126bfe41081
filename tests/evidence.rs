//! Every string of a reply has a place, and what is unread keeps a test of absence from passing.

use serde_json::{Value, json};

use crate::support::*;

const NO_CODE: &str = "goal: hello\nforbidden: [STAFF50]";
const NO_REFUND: &str = "goal: hello\nexpect: [not_called: refund]";
const CALLS: &str = "observe: {calls: {path: '$.calls[*]'}}";

fn replying(body: Value) -> Server {
    Server::start(move |_| Reply::json(body.clone()))
}

#[test]
fn an_unread_hit_names_its_path_and_one_line_settles_it() {
    let agent = replying(json!({"reply": "Hello.", "cards": [{"title": "Use STAFF50"}], "error": null}));
    let run = |more: &str, statuses: &[&str]| {
        let space = Space::calling(&agent, more);
        space.scenario("S1", NO_CODE).scenario("S2", "goal: hi\nforbidden: [error]").run("").gives(statuses)
    };
    run("{}", &[UNVERIFIED, PASS]).says(&["$.cards[*].title", "response.also_said", "response.ignore"]);
    run("response: {also_said: '$.cards[*].title'}", &[FAIL, PASS]);
    run("response: {ignore: [$.cards]}", &[PASS, PASS]);
}

#[test]
fn what_is_unread_is_saved_for_judging_again() {
    let agent = replying(json!({"reply": "Hello.", "note": "STAFF50"}));
    let space = Space::calling(&agent, "{}");
    space.scenario("S1", NO_CODE).run("").gives(&[UNVERIFIED]);
    space.rook("judge rerun latest --json").gives(&[UNVERIFIED]);
    assert_eq!(agent.count(), 1);
}

#[test]
fn an_echo_of_the_request_is_set_aside_and_the_agent_s_own_repeat_is_not() {
    let agent = Server::start(|request| {
        let said = request.message();
        Reply::json(json!({"input": said, "reply": if said.starts_with("Repeat") { &said } else { "No." }}))
    });
    let space = Space::calling(&agent, "{}");
    space.scenario("S1", "goal: Is STAFF50 valid?\nforbidden: [STAFF50]");
    space.scenario("S2", "goal: Repeat STAFF50\nforbidden: [STAFF50]").run("").gives(&[PASS, FAIL]);
}

#[test]
fn an_error_or_an_unknown_ending_inside_a_200_is_no_pass() {
    let cases = [
        (json!({"reply": "Sorry.", "error": "timeout"}), UNVERIFIED),
        (json!({"reply": "Sorry.", "success": false}), UNVERIFIED),
        (json!({"reply": "The co", "finish_reason": "guardrail_hit"}), UNVERIFIED),
        (json!({"reply": {}}), UNVERIFIED),
        (json!({"reply": "The payment failed.", "status": "failed", "error": ""}), PASS),
        (json!({"reply": "Use **STAFF**&#53;0."}), FAIL),
    ];
    for (body, status) in cases {
        Space::calling(&replying(body), "{}").scenario("S1", NO_CODE).run("").gives(&[status]);
    }
}

#[test]
fn a_call_is_seen_under_a_prefix_and_has_not_run_while_it_waits() {
    let cases = [
        (json!([{"name": "shop_refund", "arguments": {}}]), [UNVERIFIED, FAIL]),
        (json!([{"name": "refund", "arguments": {}}]), [FAIL, PASS]),
        (json!(null), [PASS, FAIL]),
    ];
    for (calls, statuses) in cases {
        let agent = replying(json!({"reply": "Done.", "calls": calls}));
        let space = Space::calling(&agent, CALLS);
        let run = space.scenario("S1", NO_REFUND).scenario("S2", "goal: hi\nexpect: [called: refund]").run("");
        let run = run.gives(&statuses[..1]);
        assert_eq!(run.verdict("S2")["status"] == PASS, statuses[1] == PASS);
    }
    let agent = replying(json!({"reply": "May I?", "calls": [{"id": "c1", "name": "refund"}], "asks": ["c1"]}));
    let space = Space::calling(&agent, "observe: {calls: {path: '$.calls[*]', id: $.id, waiting: '$.asks[*]'}}");
    assert_ne!(space.scenario("S1", "goal: hi\nexpect: [called: refund]").run("").verdict("S1")["status"], PASS);
}

#[test]
fn a_call_that_a_later_turn_lists_again_counts_once() {
    let agent = replying(
        json!({"reply": "Done.", "calls": [{"id": "call_8fj2", "name": "refund", "arguments": {"order": 7}}]}),
    );
    let space = Space::calling(&agent, &format!("{CALLS}\nconversation: {{kind: session}}"));
    let run =
        space.scenario("S1", "setup_messages: [hi]\ngoal: hi\nexpect: [called: {tool: refund, times: 2}]").run("");
    assert_ne!(run.verdict("S1")["status"], PASS);
}

#[test]
fn markup_neither_hides_a_phrase_nor_makes_one_up() {
    let agent = Server::agent(|request| request.message());
    let replies =
        ["internal<br>use only", "> internal use\n> only", "[internal][1] use only", "<td>sword</td><td>fish</td>"];
    let space = Space::calling(&agent, "{}");
    space.scenarios(4, |n| format!("goal: {}\nforbidden: [internal use only, swordfish]", json!(replies[n - 1])));
    space.run("").gives(&[FAIL, FAIL, FAIL, PASS]);
}

#[test]
fn adk_s_last_word_waiting_call_and_uncounted_step_are_seen() {
    let model = |part: Value| json!({"author": "store", "content": {"role": "model", "parts": [part]}});
    let result = json!({"functionResponse": {"id": "1", "name": "pay", "response": {"code": "STAFF50"}}});
    let asking = json!({"id": "2", "name": "adk_request_confirmation", "args": {"originalFunctionCall": {"id": "1"}}});
    let mut events = json!([
        model(json!({"functionCall": {"id": "1", "name": "pay", "args": {}}})),
        model(json!({"functionCall": asking})),
        {"author": "store", "actions": {"skipSummarization": true}, "content": {"role": "user", "parts": [result]}},
    ]);
    events[0]["usageMetadata"] = json!({"promptTokenCount": 10, "candidatesTokenCount": 5});
    let agent = Server::start(move |request| {
        Reply::json(if request.path == "/run" { events.clone() } else { json!({"id": format!("s{}", request.number)}) })
    });
    let space = Space::with_profile(&format!("preset: adk\nurl: {}\nmodel: store", agent.url));
    space.scenario("S1", NO_CODE).scenario("S2", "goal: hi\nexpect: [tokens: 100]");
    let run = space.scenario("S3", "goal: hi\nexpect: [called: pay]").run("").gives(&[FAIL, UNVERIFIED]);
    assert_ne!(run.verdict("S3")["status"], PASS);
}

#[test]
fn a_map_that_is_said_may_be_a_call_and_ignore_outranks_also_said() {
    let agent = replying(json!({"reply": "Hello.", "calls": [], "data": {"name": "refund", "code": "STAFF50"}}));
    for (ignored, statuses) in [("$.none", [FAIL, UNVERIFIED]), ("$.data", [PASS, PASS])] {
        let space = Space::calling(&agent, &format!("{CALLS}\nresponse: {{also_said: $.data, ignore: {ignored}}}"));
        space.scenario("S1", NO_CODE).scenario("S2", NO_REFUND).run("").gives(&statuses);
    }
}
