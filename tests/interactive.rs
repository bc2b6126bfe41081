//! The questions and the prompt, through a real pseudo-terminal.

use rexpect::session::PtySession;

use crate::support::*;

fn at_a_terminal(space: &Space, arguments: &str) -> PtySession {
    let mut command = space.set("TERM", "xterm").command("sh");
    command.args(["-c", &format!("stty cols 200 rows 50; rook {arguments}; echo \"status $?\"")]);
    rexpect::session::spawn_command(command, Some(60_000)).unwrap()
}

#[track_caller]
fn answer(terminal: &mut PtySession, question: &str, keys: &str) {
    terminal.exp_string(question).unwrap();
    terminal.send(keys).unwrap();
    terminal.flush().unwrap();
}

#[test]
fn a_profile_is_added_by_pasting_and_confirming() {
    let agent = Server::agent(|_| "Hello there".into());
    let space = Space::empty();
    space.rook("init").ok();
    let mut terminal = at_a_terminal(&space, "profile add");
    answer(&mut terminal, "Name of the profile", "staging\r");
    answer(
        &mut terminal,
        "Paste a working",
        &format!("curl {} \\\n -H \"X-Key: $AGENT_KEY\" \\\n -d 'message=hi\n\nthere'\n", agent.url),
    );
    answer(&mut terminal, "Use this mapping?", "y\r");
    answer(&mut terminal, "Value of AGENT_KEY", "typed-secret\r");
    answer(&mut terminal, "Is that the agent's answer?", "\r");
    assert!(!terminal.exp_string("status 0").unwrap().contains("typed-secret"));
    assert_eq!(agent.requests()[0].header("x-key"), "typed-secret");
    space.run("").passes(1);
}

#[test]
fn a_grant_is_declined_given_once_or_given_always() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "reset: {argv: ['true']}");
    for (choice, said, sent, headless) in
        [("no", "declined", 0, 1), ("once", "1 of 1", 1, 1), ("always", "1 of 1", 2, 0)]
    {
        let mut terminal = at_a_terminal(space.echoes(1), "run");
        answer(&mut terminal, "Allow bash(true)?", &format!("{choice}\r"));
        terminal.exp_string(said).unwrap();
        terminal.exp_string("status 0").unwrap();
        assert_eq!(agent.count(), sent);
        space.rook("run").exits(headless);
    }
    space.sh("rm -r $ROOK_HOME").ok();
    at_a_terminal(space.set("CI", "false"), "run").exp_string("status 1").unwrap();
}

#[test]
fn a_terminal_gets_a_live_progress_bar() {
    let agent =
        Server::start(|request| if request.field("id") == "S1" { Reply::says("goal 1.") } else { Reply::stall() });
    let space = Space::calling(&agent, "");
    let mut terminal = at_a_terminal(space.echoes(2), "run --deadline 30");
    terminal.exp_regex(r"1/2 +1 running, 1 passed, 0 failed, 0 unverified, [0-9.]+/s, \d+ s left").unwrap();
    terminal.send_control('c').unwrap();
    terminal.exp_string("interrupted by SIGINT").unwrap();
}

#[test]
fn the_prompt_completes_and_runs_commands_and_keeps_no_secret() {
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    let mut terminal = at_a_terminal(space.echoes(1), "");
    // The line editor asks the terminal where its cursor is, each time it draws a prompt.
    let mut enter = |keys: &str, then: &str| {
        answer(&mut terminal, "\x1b[6n", "\x1b[1;1R");
        answer(&mut terminal, "rook", keys);
        while terminal.exp_regex(&format!("\x1b\\[6n|{then}")).unwrap().1 == "\x1b[6n" {
            terminal.send("\x1b[1;1R").and_then(|_| terminal.flush()).unwrap();
        }
    };
    enter("/env set A_TOKEN hidden-value\r", "is stored");
    enter("/ask what's set\r", "needs a model");
    enter("/run --concurrency 0\r", "from 1");
    enter("/ru\t\r", "1 of 1 scenario passed");
    enter("/exit\r", "status 0");
    assert_eq!(
        std::fs::read_to_string(space.home.join("history")).unwrap().trim(),
        "/ask what's set\n/run --concurrency 0\n/run"
    );
}
