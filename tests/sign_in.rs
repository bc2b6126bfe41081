//! `auth` and `cookies`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::support::*;

const OAUTH: &str =
    "auth: {kind: oauth2, token_url: URL/token, client_id: ci, client_secret: '${SECRET}', scope: [a, b]}";

fn token(number: usize) -> String {
    format!("tok{number}-Zq81xW77pLm4{number}")
}

fn sent_to(server: &Server, path: &str) -> Vec<Request> {
    server.requests().into_iter().filter(|request| request.path.starts_with(path)).collect()
}

/// Gives out tokens while `issues`, takes each for `uses` requests, and repeats it in every reply.
fn guarded(uses: usize, issues: Arc<AtomicBool>) -> Server {
    let latest = std::sync::Mutex::new((0, 0));
    Server::start(move |request| {
        let (number, used) = &mut *latest.lock().unwrap();
        if request.path == "/token" {
            if !issues.load(SeqCst) {
                return Reply::json(json!({"error": "invalid_client"})).status(403);
            }
            *number += 1;
            *used = 0;
            return Reply::json(json!({"access_token": token(*number)}));
        }
        if request.header("authorization") != format!("Bearer {}", token(*number)) || *used == uses {
            return Reply::text("expired").status(401);
        }
        *used += 1;
        Reply::says(&format!("{} with {}", request.message(), token(*number)))
    })
}

fn with_secret(server: &Server, profile: &str) -> Space {
    let space = Space::calling(server, profile);
    space.set("SECRET", "the-client-secret");
    space
}

#[test]
fn one_token_serves_all_slots_and_a_refused_request_is_sent_again_with_the_next() {
    let server = guarded(20, Arc::new(true.into()));
    let space = with_secret(&server, OAUTH);
    let run = space.echoes(50).run("--concurrency 8 --html r.html --verbose").passes(50);
    let logins = sent_to(&server, "/token");
    assert_eq!(logins.len(), 3);
    assert_eq!(
        logins[0].text(),
        "grant_type=client_credentials&client_id=ci&client_secret=the-client-secret&scope=a+b"
    );
    assert_holds(&run.response("S1")["output"], &["[secret:SIGN_IN_TOKEN:"]);
    assert!(!(run.out + &run.err).contains("Zq81xW77"));
    space.sh("! grep -r -e Zq81xW77 -e the-client-secret . $ROOK_HOME").ok();
    // What the mask hides is unknown to a later process.
    assert_eq!(space.rook("judge rerun latest --json").total("passed"), 0);
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let issued = AtomicUsize::new(0);
    let server = Server::start(move |request| match request.path.as_str() {
        "/token" => Reply::json(json!({"access_token": token(issued.fetch_add(1, SeqCst)), "expires_in": 0.2})),
        _ => {
            std::thread::sleep(Duration::from_millis(200));
            Reply::says(&request.message())
        }
    });
    with_secret(&server, OAUTH).echoes(3).run("--concurrency 1").passes(3);
    let turns = server.requests().into_iter().filter(|request| request.path != "/token");
    let tokens: std::collections::HashSet<_> =
        turns.map(|request| request.header("authorization").to_owned()).collect();
    assert_eq!(tokens.len(), 3);
}

#[test]
fn a_failed_renewal_halts_the_run_and_a_plain_resume_finishes_it() {
    let issues = Arc::new(AtomicBool::new(true));
    let tokens = guarded(usize::MAX, issues.clone());
    let still_issues = issues.clone();
    let server = Server::start(move |request| match request.number {
        6.. if request.header("authorization").ends_with(&token(1)) => {
            still_issues.store(false, SeqCst);
            Reply::text("expired").status(401)
        }
        _ => Reply::says(&request.message()),
    });
    let space = with_secret(&server, &OAUTH.replace("URL", &tokens.url));
    let halted = space.echoes(20).rook("run --concurrency 4 --strict --json").exits(3);
    assert_holds(&halted.json["reason"], &["signing in again failed", "invalid_client"]);
    assert_eq!((halted.total("passed"), tokens.count()), (6, 2));
    space.rook("run --resume latest").refuses(&["signing in failed"]);
    issues.store(true, SeqCst);
    let before = server.count();
    space.run("--resume latest --strict").passes(20);
    assert_eq!(server.count() - before, 14);
}

#[test]
fn a_second_refusal_or_one_after_a_redirect_is_an_error_and_is_not_sent_again() {
    let server = Server::start(|request| match (request.path.as_str(), request.message().as_str()) {
        ("/token", _) => Reply::json(json!({"access_token": token(request.number)})),
        ("/chat", "moved") => Reply::text("").status(303).header("location", "/result"),
        _ => Reply::text("no").status(401),
    });
    let space = with_secret(&server, OAUTH);
    space.scenario("S1", &expecting("hi", "x")).scenario("S2", &expecting("moved", "x"));
    space.run("--concurrency 1").errs("S1", &["HTTP 401"]).errs("S2", &["HTTP 401"]);
    let messages: Vec<_> = server.requests().iter().map(Request::message).filter(|said| !said.is_empty()).collect();
    assert_eq!(messages, ["hi", "hi", "moved"]);
}

#[test]
fn a_server_that_wants_the_client_in_a_header_gets_it() {
    let server = Server::start(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/token", "Basic Y2k6dGhlLWNsaWVudC1zZWNyZXQ=") => Reply::json(json!({"access_token": token(1)})),
        ("/token", _) => Reply::text("invalid_client").status(401),
        _ => Reply::says(&request.message()),
    });
    let space = with_secret(&server, OAUTH);
    space.echoes(1).run("").passes(1);
    space.set("SECRET", "another-secret").rook("run").refuses(&["signing in failed: HTTP 401", "`auth`"]);
}

#[test]
fn polls_probes_and_resets_carry_the_token_and_other_origins_do_not() {
    let other = Server::start(|_| Reply::json(json!({"ok": true})));
    let server = Server::start(|request| match request.path.as_str() {
        "/login" => Reply::json(json!({"data": {"jwt": token(1)}})),
        _ => Reply::json(json!({"job": "j", "done": request.path == "/job/j", "reply": "hi", "ok": true})),
    });
    let profile = "auth: {kind: request, request: {url: /login, body: {user: u}}, token_path: $.data.jwt, send_as: header.X-Token}
mode: async
poll: {invoke: {url: 'URL/job/{{handle}}'}, handle_path: $.job, interval_seconds: 0, ready_when: {json_path: $.done}}
reset: {request: {url: /reset, method: POST}}";
    let space = Space::calling(&server, profile);
    let probe =
        |url: &str| format!("{{check: http_probe, params: {{request: {{url: '{url}'}}, path: $.ok, equals: true}}}}");
    space.scenario("S1", &checking("hi", &format!("{}, {}", probe("/state"), probe(&other.url)))).run("").passes(1);
    let signed = server.requests().into_iter().filter(|request| request.header("x-token") == token(1));
    assert_eq!(signed.map(|request| request.path).collect::<Vec<_>>(), ["/reset", "/chat", "/job/j", "/state"]);
    assert_eq!(other.requests()[0].header("x-token"), "");
}

#[test]
fn a_command_prints_the_token() {
    let server = Server::echo();
    let space = Space::calling(&server, "auth: {kind: command, argv: [./token], send_as: query.key}");
    space.script("token", &format!("echo {}", token(1))).echoes(3).run("").passes(3);
    space.rook("bench --concurrency 2 --duration 0.2").ok();
    space.rook("profile test").ok();
    assert!(server.requests().iter().all(|request| request.path == format!("/chat?key={}", token(1))));
    space
        .script("token", "echo Please log in >&2; exit 1")
        .rook("run")
        .refuses(&["signing in failed", "Please log in"]);
    space.script("token", "echo Not logged in").rook("run").refuses(&["more than one word"]);
}

#[test]
fn each_attempt_has_its_own_jar_which_the_login_seeds() {
    let server = Server::start(|request| match (request.path.as_str(), request.header("cookie")) {
        ("/login", _) => Reply::text("").status(302).header("location", "/").header("set-cookie", "user=Zq81xW77pLm4"),
        (_, "user=Zq81xW77pLm4") => Reply::says("new").header("set-cookie", &format!("chat={}", request.message())),
        (_, cookies) => Reply::says(cookies),
    });
    let profile =
        "auth: {kind: request, request: {url: /login, form: {user: u}}}\ncookies: true\nconversation: {kind: session}";
    let space = Space::calling(&server, profile);
    space.scenarios(8, |n| format!("setup_messages: [c{n}x]\n{}", expecting("again", &format!("chat=c{n}x"))));
    let run = space.run("--concurrency 4").passes(8);
    assert_eq!((&run.response("S8")["transcript"][1]["content"], sent_to(&server, "/login").len()), (&json!("new"), 1));
    space.sh("! grep -r Zq81xW77 .testmuai").ok();
    space.rook("show latest S1 --raw").ok().says(&["< set-cookie: [hidden]", "> Cookie: [hidden]"]);
}

#[test]
fn what_could_not_sign_in_is_refused() {
    let server = Server::echo();
    for (profile, why) in [
        ("auth: {kind: oauth2, token_url: URL, client_id: a}", "needs `client_secret`"),
        ("auth: {kind: command, argv: [x], scope: a}", "`scope` has no effect"),
        ("auth: {kind: command, argv: [x, '{{session}}']}", "has no value here"),
        ("auth: {kind: command, argv: [x], sendas: query.a}", "send_as"),
        ("auth: {kind: request, request: {url: /login}}", "`token_path`"),
        ("auth: {kind: request, request: {url: /login}}\ncookies: true", "set no cookie"),
        ("auth: {kind: request, request: {url: /login}, token_path: $.token}", "the response has: reply"),
    ] {
        Space::calling(&server, profile).echoes(1).rook("run").refuses(&[why]);
    }
    Space::shell("cat", "cookies: true").echoes(1).rook("run").refuses(&["outside an HTTP profile"]);
}

#[test]
fn a_conversation_that_lives_in_the_logins_cookie_is_never_moved_to_another() {
    let server = Server::start(|request| match (request.path.as_str(), request.message().as_str()) {
        ("/login", _) if request.method == "GET" => Reply::text("<html>Sign in</html>"),
        ("/login", _) => Reply::text("").header("set-cookie", &format!("user=login-number-{}", request.number)),
        (_, "expired") => Reply::text("").status(401),
        (_, "moved") => Reply::text("").status(302).header("location", "/login"),
        _ => Reply::text(request.header("cookie").replace("login-number-", "")),
    });
    let profile = "invoke: {url: URL/chat, body: {message: '{{goal}}'}}
auth: {kind: request, request: {url: /login, method: POST}, lifetime_seconds: 0.001}
cookies: true
conversation: {kind: session}";
    let space = Space::with_profile(&profile.replace("URL", &server.url));
    space.scenarios(3, |n| {
        format!("setup_messages: [hi]\ngoal: {}\nforbidden: [x]", ["again", "expired", "moved"][n - 1])
    });
    let run = space.run("--concurrency 1").errs("S2", &["middle of the conversation"]).errs("S3", &["login page"]);
    let transcript = run.gives(&[PASS]).response("S1")["transcript"].take();
    assert_eq!(transcript[1], transcript[3]);
}

#[test]
fn only_a_redirect_to_a_page_named_like_a_login_is_taken_for_one() {
    let server = Server::start(|request| match request.path.as_str() {
        "/token" => Reply::json(json!({"access_token": token(request.number)})),
        "/auth/chat" => Reply::text("").status(307).header("location", &request.message()),
        _ => Reply::says("ok"),
    });
    let space = with_secret(&server, &format!("{OAUTH}\ninvoke: {{url: URL/auth/chat}}"));
    space.scenarios(4, |n| expecting(["/auth/chat/", "/lessons/authors", "/users/sign_in", "/sso"][n - 1], "ok"));
    space.run("--concurrency 1").gives(&[PASS, PASS]).errs("S3", &["login page"]).errs("S4", &["login page"]);
}
