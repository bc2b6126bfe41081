//! Profiles of hook scripts.

use crate::support::*;

const PROFILE: &str =
    "hooks: {prepare: h.sh, open: h.sh, execute: {script: h.sh, timeout_seconds: 2}, close: h.sh, collect: h.sh}
env: [{variable: SHOP_TOKEN, purpose: signs in}]
hook_env: {MODE: calm, ROOK_HOOK: ignored}
capabilities: {multi_turn: true, calls: true}";

fn with_script(body: &str) -> Space {
    let space = Space::empty();
    space.write(&format!("{AGENT}/profiles/p.yaml"), PROFILE).script(&format!("{AGENT}/h.sh"), body);
    space
}

#[test]
fn the_five_phases_run_in_order_and_what_collect_returns_is_evidence() {
    let space = with_script(
        r#"echo "$1 $ROOK_HOOK $MODE $ROOK_SCENARIO_ID $ROOK_TURN $ROOK_CONVERSATION" >> "$ROOK_WORKSPACE/log"
case $1 in
  open) echo '{"conversation": "c-1"}'; echo "$SHOP_TOKEN" > "$ROOK_STATE_DIR/kept" ;;
  execute) echo "{\"agent_reply\": \"$(cat) $SHOP_TOKEN\", \"usage\": {\"input\": 1, \"output\": 2}, \"calls\": []}" ;;
  collect) echo '{"ledger": "one transfer of 200", "calls": [{"name": "transfer", "arguments": {}}]}' ;;
esac"#,
    );
    space.scenario(
        "S1",
        &format!(
            "setup_messages: [a]\ncalls: [{{tool: transfer}}]\n{}",
            checking("b", "{statement: The money moved.}")
        ),
    );
    space.rook("run").refuses(&["SHOP_TOKEN (signs in)"]);
    let judge = Server::start(|_| completion(ruling(&[("C1", "one transfer of 200", PASS)])));
    let run = space
        .model(&judge)
        .set("SHOP_TOKEN", "token-of-the-shop")
        .run("--concurrency 4")
        .passes(1)
        .says(&["caps concurrency at 1"]);
    let phases = [
        "prepare prepare calm",
        "open open calm S1",
        "execute execute calm S1 1 c-1",
        "execute execute calm S1 2 c-1",
        "close close calm S1  c-1",
        "collect collect calm S1  c-1",
    ];
    assert_eq!(space.read("log").lines().map(str::trim).collect::<Vec<_>>(), phases);
    assert_eq!(
        (&run.file("S1", "hooks.json")["phases"]["collect"]["ok"], &run.response("S1")["usage"]["output_tokens"]),
        (&json!(true), &json!(4))
    );
    assert!(
        files_below(&run.dir())
            .iter()
            .all(|path| !std::fs::read_to_string(path).unwrap().contains("token-of-the-shop"))
    );
}

#[test]
fn a_failing_hook_is_an_error_unless_it_is_close() {
    let space = with_script(
        r#"case "$1 $ROOK_SCENARIO_ID" in
  "close S1" | "collect S2" | "execute S3") echo broke >&2; exit 1 ;;
  "execute S4") sleep 60 ;;
  "execute S5") echo '{"agent_reply": ""}' ;;
  execute*) echo '{"output": "fine"}' ;;
esac"#,
    );
    space.set("SHOP_TOKEN", "token-of-the-shop").scenarios(5, |_| expecting("x", "fine"));
    space
        .run("")
        .gives(&[PASS])
        .errs("S2", &["collect", "broke"])
        .errs("S3", &["execute", "broke"])
        .errs("S4", &["2 s"])
        .errs("S5", &["agent_reply"]);
}

#[test]
fn no_phase_s_calls_or_usage_are_lost() {
    let space = with_script(
        r#"case "$1 $ROOK_SCENARIO_ID" in
  "open S1" | "close S2") echo '{"calls": [{"name": "refund"}]}' ;;
  "collect S3") echo '{"calls": [{"tool": "refund"}, {"what": "lookup"}]}' ;;
  "collect S4") echo '{"calls": [{"what": "refund"}]}' ;;
  "collect S5") echo '{"usage": {"input": 1, "output": 1}}' ;;
  "open S6") echo '{"usage": {"input": 1, "output": 0}}' ;;
  execute*) echo '{"output": "fine", "calls": [], "usage": {"input": 50, "output": 50}}' ;;
esac"#,
    );
    space.set("SHOP_TOKEN", "token-of-the-shop").scenarios(7, |n| match n {
        5 => checking("x", "{check: tokens, params: {max: 99}}"),
        6 => checking("x", "{check: tokens, params: {max: 100}}"),
        _ => NO_REFUND.into(),
    });
    space.run("").gives(&[FAIL, FAIL, FAIL, UNVERIFIED, FAIL, FAIL, PASS]);
    space.write(&format!("{AGENT}/profiles/p.yaml"), PROFILE.replace("calls: true", "calls: false"));
    assert_eq!(space.run("--only S7").verdict("S7")["status"], UNVERIFIED);
}

#[test]
fn what_a_close_hook_would_have_reported_is_not_taken_for_nothing_after_a_kill() {
    let space = with_script(
        r#"case $1 in
  execute) echo '{"agent_reply": "ok", "calls": []}' ;;
  close) touch "$ROOK_WORKSPACE/closing"; sleep 20 ;;
esac"#,
    );
    space
        .write(&format!("{AGENT}/profiles/p.yaml"), "hooks: {execute: h.sh, close: h.sh}\ncapabilities: {calls: true}");
    space.scenario("S1", "goal: hi\nexpect: [{not_called: refund}]");
    let running = space.spawn("run -y");
    wait_until("the close hook", || {
        space.root.join("closing").exists() && space.sh("grep -rq '\"turn\"' --include=journal.jsonl .").code == 0
    });
    running.signal(rustix::process::Signal::KILL);
    running.finish();
    space.run("--resume latest").gives(&[UNVERIFIED]).errs("S1", &["the close hook's output"]);
}
