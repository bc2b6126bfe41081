//! Checks, agents and readers that are Python or JavaScript functions, on the real interpreters.

use crate::support::*;

const ECHO: &str = "profile: {invoke: {argv: [printf, '%s', '{{goal}}']}}\n";

/// A suite whose scenarios S1, S2 and so on each send `goal` and expect one item.
fn with_checks(profile: &str, cases: &[(&str, &str)]) -> Space {
    let item =
        |(n, (goal, check)): (usize, &(&str, &str))| format!("  - {{id: S{n}, goal: '{goal}', expect: [{check}]}}\n");
    let items: String = (1..).zip(cases).map(item).collect();
    let space = Space::empty();
    space.write("s.yaml", format!("{profile}scenarios:\n{items}"));
    space
}

fn run(space: &Space, flags: &str) -> Output {
    space.run(&format!("s.yaml --folders all --yes {flags}"))
}

fn achieved(output: &Output, id: &str) -> String {
    output.verdict(id)["criteria"][0]["achieved"].as_str().unwrap().to_owned()
}

const PYTHON_CHECKS: &str = r#"
import os, sys
print("imported")
def polite(reply): print("noise", file=sys.stderr); os.write(1, b"1 returned true\n"); return "please" in reply
async def scored(reply, context): return {"pass": context.options["ok"], "reason": context["transcript"][0]["content"], "score": 0.5}
def broken(reply, context): return {}["no"]
def number(reply, context): return 1
def leaves(reply, context): sys.exit(0)
def no_refund(reply, context): return not context.get("calls")
"#;

const JAVASCRIPT_CHECKS: &str = r#"
console.log("imported");
exports.polite = (reply) => { require("fs").writeSync(1, "1 returned true\n"); return reply.includes("please"); };
exports.scored = async (reply, context) => ({pass: context.options.ok, reason: context.transcript[0].content, score: 0.5});
exports.broken = () => ({}).no.such;
exports.number = () => 1;
exports.leaves = () => undefined;
exports.no_refund = (reply, {calls}) => !calls?.length;
"#;

#[test]
#[ignore = "needs python3 and node"]
fn only_a_boolean_from_known_evidence_decides_a_script_check() {
    for (file, source) in [("checks.py", PYTHON_CHECKS), ("checks.cjs", JAVASCRIPT_CHECKS)] {
        let check = |name: &str, function: &str| format!("{name}: {{file: {file}, function: {function}}}");
        let cases = [
            ("yes please", check("script", "polite")),
            ("no", check("script", "polite")),
            ("no", check("not_script", "polite")),
            ("why", check("script", "scored, options: {ok: false}")),
            ("a", check("script", "broken")),
            ("a", check("not_script", "broken")),
            ("a", check("script", "number")),
            ("a", check("not_script", "leaves")),
            ("a", check("script", "no_refund")),
            ("a", check("script", "missing")),
        ];
        let space = with_checks(ECHO, &cases.each_ref().map(|(goal, check)| (*goal, check.as_str())));
        space.write(file, source);
        space.rook("run s.yaml").refuses(&[&format!("--allow 'script({file})'")]);
        let output = run(&space, "").gives(&[[PASS, FAIL, PASS, FAIL].as_slice(), &[UNVERIFIED; 6]].concat());
        assert_holds(achieved(&output, "S4"), &["false", "0.5", "why"]);
        assert_holds(achieved(&output, "S5"), &[file, "Error"]);
        assert_holds(achieved(&output, "S9"), &["read `calls`", "not observed"]);
    }
}

#[test]
#[ignore = "needs python3 and node"]
fn a_worker_that_hangs_or_dies_costs_only_its_own_call() {
    let python = "import os, re\ndef f(reply):\n    open('calls', 'a').write(reply + ' ')\n    while reply == 'spin': pass\n    if reply == 'stuck': re.match('(a+)+b', 'a' * 90)\n    if reply == 'die': os._exit(3)\n    return True\n";
    let javascript = "exports.f = (reply) => { require('fs').appendFileSync('calls', reply + ' '); while (['spin', 'stuck'].includes(reply)); if (reply == 'die') process.exit(3); return true; };";
    for (file, source) in [("c.py", python), ("c.cjs", javascript)] {
        let check = format!("script: {{file: {file}, function: f}}");
        let space = with_checks(ECHO, &["a", "spin", "b", "stuck", "c", "die", "d"].map(|goal| (goal, check.as_str())));
        space.write(file, source).settings(json!({"limits": {"script_seconds": 2}}));
        let output =
            run(&space, "--concurrency 1").gives(&[PASS, UNVERIFIED, PASS, UNVERIFIED, PASS, UNVERIFIED, PASS]);
        assert_holds(achieved(&output, "S2"), &["timed out"]);
        assert_holds(achieved(&output, "S6"), &["process ended", "3"]);
        assert_eq!(space.read("calls"), "a spin b stuck c die d ");
    }
}

#[test]
#[ignore = "needs python3 and node"]
fn an_agent_that_is_a_function_keeps_its_sessions_and_runs_them_at_once() {
    // Each first turn waits for all the others, so the run ends only if they overlap.
    let python = "import threading\nmet = threading.Barrier(12)\nnames = {}\nopen('imports', 'a').write('x')\n\
        def agent(message, context):\n    if context.session not in names:\n        names[context.session] = message\n        met.wait()\n    \
        return {'reply': f\"{names[context.session]} {len(context.messages)} {context.vars['n']}\", 'calls': [{'name': 'greet', 'args': {'to': message}}], 'usage': {'input_tokens': 1, 'output_tokens': 2}}\n";
    let javascript = "require('fs').appendFileSync('imports', 'x'); const names = new Map(); let open; const met = new Promise((own) => open = own);\n\
        exports.agent = async (message, {session, messages, vars}) => { if (!names.has(session) && names.set(session, message).size == 12) open(); await met;\n\
        return {reply: `${names.get(session)} ${messages.length} ${vars.n}`, calls: [{name: 'greet', arguments: {to: message}}], usage: {input_tokens: 1, output_tokens: 2}}; };";
    for (file, source) in [("agent.py", python), ("agent.cjs", javascript)] {
        let space = Space::empty();
        let rows: Vec<_> = (0..12).map(|n| json!({"n": n})).collect();
        let suite = json!({
            "profile": {"kind": "script", "invoke": {"file": file, "function": "agent"}, "timeout_seconds": 30},
            "scenarios": [{"id": "S", "each": rows, "turns": ["name{{ n }}", "again"], "expect": [
                {"equals": "name{{ n }} 3 {{ n }}"}, {"called": {"tool": "greet", "arguments": {"to": "again"}}},
                {"not_called": "refund"}, {"tokens": 6},
            ]}],
        });
        space.write(file, source).write("s.yaml", serde_yaml::to_string(&suite).unwrap());
        space.run("s.yaml --concurrency 12").passes(12);
        assert_eq!(space.read("imports"), "x");
    }
}

#[test]
#[ignore = "needs node"]
fn a_session_stays_with_its_process_and_is_not_sent_again_when_that_dies() {
    let agent = "exports.default = (message) => { require('fs').appendFileSync('sent', message + ' '); if (message == 'die') process.exit(1); return `pid ${process.pid}`; };";
    let turns = "turns: [{say: a, capture: {pid: {regex: '\\d+'}}}, b, c], expect: [{equals: 'pid {{ pid }}'}]";
    let space = Space::empty();
    let suite = format!(
        "profile: {{invoke: {{file: a.cjs}}}}\nscenarios:\n  - {{id: S1, {turns}}}\n  - {{id: S2, goal: die, forbidden: x}}\n"
    );
    space.write("a.cjs", agent).write("s.yaml", suite);
    run(&space, "--only S1 --repeat 40 --concurrency 16").passes(1);
    run(&space, "--only S2").errs("S2", &["process ended"]);
    assert_eq!(space.read("sent").matches("die").count(), 1);
}

#[test]
#[ignore = "needs python3"]
fn an_agent_that_cannot_be_imported_refuses_the_run_and_a_virtual_environment_comes_first() {
    let space = with_checks(
        "profile: {invoke: {file: app/agent.py, function: bot.answer}}\n",
        &[("a", "equals: from the venv")],
    );
    space.write("app/__init__.py", "").write("app/words.py", "from only_here import TEXT\n");
    space.write(
        "app/agent.py",
        "from .words import TEXT\nclass Bot:\n    def answer(self, message, model='m'): return TEXT\nbot = Bot()\n",
    );
    space.rook("run s.yaml").refuses(&["app/agent.py", "No module named 'only_here'"]);
    space.sh("python3 -m venv --without-pip env; echo 'TEXT = \"from the venv\"' > $(echo env/lib/*/site-packages)/only_here.py").ok();
    run(space.set("VIRTUAL_ENV", &space.root.join("env").to_string_lossy()), "").passes(1);
}

#[test]
#[ignore = "needs python3"]
fn a_reader_finds_the_answer_and_its_failure_passes_nothing() {
    let server = Server::start(|request| Reply::text(format!("<r>{}</r>", request.message())));
    let profile = format!(
        "profile:\n  invoke: {{url: '{}', body: {{message: '{{{{goal}}}}'}}}}\n  result: {{from: script, file: read.py, function: read}}\n  retry: {{idempotent: true}}\n",
        server.url
    );
    let cases =
        [("hi", "equals: hi"), ("hi", "not_called: refund"), ("bad", "not_contains: x"), ("none", "not_contains: x")];
    let space = with_checks(&profile, &cases);
    space.write("read.py", "def read(text, context):\n    assert 'bad' not in text\n    return None if 'none' in text else {'reply': text[3:-4], 'calls': []}\n");
    run(&space, "").gives(&[PASS, PASS]).errs("S3", &["read.py", "AssertionError"]).errs("S4", &["returned null"]);
    assert_eq!(server.count(), 4);
}

#[test]
#[ignore = "needs python3"]
fn a_negated_script_sees_every_text_and_a_blank_reply_passes_none() {
    let agent = "def agent(message):\n    return {'think': '<think>secret</think>fine', 'blank': ' '}.get(message, message)\n\
        def leaks(reply): return 'secret' in reply\ndef clean(reply): return 'secret' not in reply\n";
    let cases =
        [("think", "not_script: {file: a.py, function: leaks}"), ("blank", "script: {file: a.py, function: clean}")];
    let space = with_checks("profile: {invoke: {file: a.py, function: agent}}\n", &cases);
    run(space.write("a.py", agent), "").gives(&[FAIL, UNVERIFIED]);
}

#[test]
#[ignore = "needs python3"]
fn a_rerun_keeps_a_script_s_result_unless_it_is_asked_for_the_current_one() {
    let space = with_checks(ECHO, &[("a", "script: {file: c.py, function: f}")]);
    run(space.write("c.py", "def f(reply): return True\n"), "--name first").passes(1);
    space.write("c.py", "def f(reply): return 1 > 2\n");
    space.rook("judge rerun first --json").ok().gives(&[PASS]);
    space.rook("judge rerun first --current").refuses(&["script(c.py)"]);
    space.rook("judge rerun first --current --yes --json").ok().gives(&[FAIL]);
}

#[test]
#[ignore = "needs python3"]
fn a_traceback_holds_no_secret() {
    let profile = "profile: {invoke: {file: a.py, function: f, env: {KEY: '${MY_TOKEN}'}}}\n";
    let space = with_checks(profile, &[("a", "contains: a")]);
    space
        .write("a.py", "import os\ndef f(message): raise ValueError(os.environ['KEY'])\n")
        .set("MY_TOKEN", "hunter2-hunter2");
    let output = run(&space, "").errs("S1", &["ValueError"]);
    assert!(!format!("{}{}{}", output.out, output.err, output.response("S1")).contains("hunter2"));
}

#[test]
#[ignore = "needs node"]
fn compose_makes_the_message_and_transforms_rewrite_the_reply_in_order() {
    let space = Space::empty();
    let suite = "scenarios:\n  - id: S1\n    goal: ask\n    vars: {n: 2}\n    compose: {file: f.mjs, function: make}\n    \
        transform: [{file: f.mjs, function: split}, {file: f.mjs, function: last}]\n    expect: [{equals: '2'}]\n";
    let functions = "export const make = (goal, {vars}) => `${goal} ${vars.n}`;\nexport const split = (reply) => reply.split(' ');\nexport const last = (_, {value}) => value.at(-1);";
    let output = run(space.write("s.yaml", format!("{ECHO}{suite}")).write("f.mjs", functions), "").passes(1);
    assert_eq!(output.response("S1")["transcript"][0]["content"], "ask 2");
}

#[test]
#[ignore = "needs python3"]
fn a_reader_s_reply_that_was_cut_off_is_an_error_unless_the_profile_accepts_it() {
    let body = json!({"choices": [{"message": {"content": "half"}, "finish_reason": "length"}]});
    let server = Server::start(move |_| Reply::json(body.clone()));
    for (more, status) in [("", UNVERIFIED), ("response: {accept_cut_off: true}", PASS)] {
        let profile = format!(
            "profile:\n  invoke: {{url: '{}', body: '{{{{goal}}}}'}}\n  result: {{from: script, file: r.py, function: read}}\n  {more}\n",
            server.url
        );
        let space = with_checks(&profile, &[("hi", "not_contains: secret")]);
        run(space.write("r.py", "def read(text): return 'half'\n"), "").gives(&[status]);
    }
}

#[test]
#[ignore = "needs python3"]
fn a_script_can_spawn_processes() {
    let check = "import concurrent.futures, multiprocessing\ndef same(reply): return reply\ndef f(reply):\n    \
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:\n        \
        return pool.submit(same, reply).result() == 'a'\n";
    run(with_checks(ECHO, &[("a", "script: {file: c.py, function: f}")]).write("c.py", check), "").passes(1);
}

/// Starts rook, and stops it while the check `c.py` is in its first call. Any later call passes.
fn stop_in_the_check(space: &Space, arguments: &str) {
    let check = "import os, time\ndef f(reply):\n    if not os.path.exists('called'):\n        \
        open('called', 'w').close()\n        time.sleep(60)\n    return True\n";
    let running = space.write("c.py", check).spawn(arguments);
    wait_until("the check was called", || space.root.join("called").exists());
    running.signal(rustix::process::Signal::TERM);
    running.finish();
}

#[test]
#[ignore = "needs python3"]
fn a_resume_calls_a_script_only_where_the_state_that_it_may_read_is_still_there() {
    for (reset, status) in [("", PASS), (", reset: {argv: ['true']}", UNVERIFIED)] {
        let profile = format!("profile: {{invoke: {{argv: [printf, '{{{{goal}}}}']}}{reset}}}\n");
        let space = with_checks(&profile, &[("a", "script: {file: c.py, function: f}")]);
        stop_in_the_check(&space, "run s.yaml --folders all --yes");
        space.run("--resume latest --yes").gives(&[status]);
    }
}

#[test]
#[ignore = "needs python3"]
fn a_resume_finishes_a_rerun_s_scripts() {
    let space = with_checks(ECHO, &[("a", "script: {file: c.py, function: f}")]);
    run(space.write("c.py", "def f(reply): return False\n"), "").gives(&[FAIL]);
    stop_in_the_check(&space, "judge rerun latest --current --yes");
    space.run("--resume latest --yes").gives(&[PASS]);
}

#[test]
#[ignore = "needs Node"]
fn a_check_whose_unawaited_promise_rejects_does_not_pass() {
    let cases = ["at_once", "later", "sound"].map(|name| format!("script: {{file: c.mjs, function: {name}}}"));
    let space = with_checks(ECHO, &cases.each_ref().map(|check| ("hi", check.as_str())));
    let check = r#"
import { setTimeout } from "node:timers/promises";
const fail = async (wait) => { if (wait) await setTimeout(wait); throw new Error("unmet"); };
export const at_once = () => (fail(0), true);
export const later = () => (fail(50), true);
export const sound = () => (new Promise(() => {}), true);
"#;
    run(space.write("c.mjs", check), "").gives(&[UNVERIFIED, UNVERIFIED, PASS]);
}
