//! MCP servers: their scopes and approvals, and as targets, probes and through the recording proxy.

use crate::support::*;

/// A stdio server whose tool repeats its `text`, and fails on "bad".
pub(crate) const SERVER: &str = r#"while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id": *\([0-9]*\).*/\1/p'); text=$(echo "$line" | sed -n 's/.*"text": *"\([^"]*\)".*/\1/p')
  case $line in
    *'"initialize"'*) result='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}' ;;
    *'"tools/call"'*) result="\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"$text\"}],\"isError\":$([ "$text" = bad ] && echo true || echo false)}" ;;
    *) result='"error":{"code":-32601,"message":"unknown"}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$result}"
done"#;

fn with_server(profile: &str) -> Space {
    let space = Space::with_profile(profile);
    space.write("server.sh", SERVER).rook("mcp add tools -- sh server.sh").ok();
    space
}

#[test]
fn a_tool_can_be_the_target_and_its_error_is_no_pass() {
    let space = with_server("kind: mcp\ninvoke: {server: tools, tool: say, arguments: {text: '{{goal}}'}}");
    space
        .echoes(8)
        .scenario("S2", &checking("bad", "{check: contains, negate: true, params: {value: secret}}"))
        .rook("run")
        .refuses(&["mcp_start(tools)"]);
    assert_eq!(space.run("--allow 'mcp_start(tools)' --concurrency 8").errs("S2", &["bad"]).total("passed"), 7);
}

#[test]
fn a_probe_reads_state_through_a_tool() {
    let space = with_server("invoke: {argv: [echo, '{{goal}}']}");
    let probe = |text: &str, wanted: u8| {
        format!(
            "{{check: mcp_probe, params: {{server: tools, tool: read, arguments: {{text: '{text}'}}, path: '$.structuredContent[0]', equals: {wanted}}}}}"
        )
    };
    let asked =
        [probe("[5]", 5), probe("[5]", 6), probe("bad", 5), "{check: mcp_probe, statement: It was stored.}".into()];
    space
        .scenarios(4, |n| checking("x", &asked[n - 1]))
        .rook("run --allow 'mcp_start(tools)'")
        .refuses(&["mcp_call(tools.read)"]);
    space.run("--yes").gives(&[PASS, FAIL, UNVERIFIED, UNVERIFIED]);
}

#[test]
fn the_proxy_gives_each_scenario_its_own_calls() {
    let agent = Server::agent(|request| {
        use std::io::{BufRead, Write};
        let config: Value = serde_json::from_slice(&std::fs::read(request.field("config")).unwrap()).unwrap();
        let server = &config["mcpServers"]["tools"];
        let piped = std::process::Stdio::piped;
        let mut command = std::process::Command::new(server["command"].as_str().unwrap());
        let mut child = command
            .args(server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()))
            .stdin(piped())
            .stdout(piped())
            .spawn()
            .unwrap();
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "say", "arguments": {"text": request.message()}}});
        writeln!(child.stdin.as_mut().unwrap(), "{call}").unwrap();
        let answer = std::io::BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        child.kill().and_then(|()| child.wait()).map(|_| answer).unwrap()
    });
    let space = Space::calling(&agent, "{observe: {mcp: proxy}, invoke: {body: {config: '{{mcp_config}}'}}}");
    space.write("server.sh", SERVER).rook("mcp add tools -- sh server.sh").ok();
    space.scenarios(12, |n| format!("goal: own {n}\ncalls: [{{tool: say, times: 1}}, {{tool: tools.say, expect: called_with, arguments: {{text: own {n}}}}}]"));
    space.run("--yes --concurrency 6").passes(12);

    // The agent may have started this one itself.
    space.rook("mcp add pay -- sh server.sh").ok();
    space.scenarios(3, |n| NO_REFUND.replace("refund", ["pay.refund", "refund", "tools.refund"][n - 1]));
    space.run("--yes --only S1,S2,S3,S4").gives(&[UNVERIFIED, UNVERIFIED, PASS, PASS]);
}

#[test]
fn a_workspace_s_server_needs_an_approval_that_an_edit_revokes() {
    let space = Space::with_profile("kind: mcp\ninvoke: {server: tools, tool: say, arguments: {text: '{{goal}}'}}");
    let declare = |word: &str| {
        space.write(
            ".mcp.json",
            json!({"mcpServers": {"tools": {"command": "sh", "args": ["server.sh", word]}}}).to_string(),
        )
    };
    let listed = |n: usize, key: &str| space.rook("mcp list --json").ok().json["servers"][n][key].clone();
    declare("one")
        .write("server.sh", SERVER)
        .echoes(1)
        .rook("run --yes")
        .refuses(&["pending-approval", "rook mcp approve tools"]);
    space.rook("mcp approve tools").ok();
    space.run("--yes").passes(1);
    declare("two");
    assert_eq!((listed(0, "state"), listed(0, "changed_since_approval")), (json!("pending-approval"), json!(true)));
    space.rook("mcp add tools --scope user -- sh server.sh").ok();
    assert_eq!(listed(1, "shadowed_by"), "user");
    space.sh("rook mcp disable tools; rook run --yes").refuses(&["disabled"]);
    space.sh("rook mcp enable tools; rook run --yes; rook mcp remove tools").ok();
    space.rook("mcp remove tools").refuses(&["never writes"]);
    space.write(".mcp.json", "{\"mcpServers\": {},}").rook("mcp get tools").refuses(&[".mcp.json", "trailing comma"]);
}

#[test]
fn a_credential_given_to_add_stays_out_of_the_workspace() {
    let space = Space::shell("true", "");
    space
        .rook("mcp add remote --scope project --url http://127.0.0.1:9/mcp -H 'Authorization: Bearer plain-token-99'")
        .ok();
    assert_holds(space.read(".testmuai/rook/mcp.json"), &["Bearer ${MCP_REMOTE_AUTHORIZATION_SECRET}"]);
    assert_holds(&space.rook("mcp get remote --json").json["lines"], &["127.0.0.1:9"]);
    assert_eq!(space.rook("env show MCP_REMOTE_AUTHORIZATION_SECRET").out, "plain-token-99\n");
    space.rook("mcp add t -s project -e API_KEY=test -- node test.js --mode test --token test").ok();
    let added = space.yaml(".testmuai/rook/mcp.json")["mcpServers"]["t"].take();
    assert_eq!(added["args"], json!(["test.js", "--mode", "test", "--token", "${MCP_T_TOKEN_SECRET}"]));
    assert_eq!(added["env"]["API_KEY"], "${MCP_T_API_KEY_SECRET}");
    space.rook("mcp add u -s project -e 'url=http://h?key=hidden-1' -- node --verbose --token=hidden-2 --auth 'Bearer hidden-3'").ok();
    space.rook("mcp add v -s project --url 'http://ann:hidden-4@127.0.0.1:9/mcp?key=hidden-5&page=2'").ok();
    space.rook("mcp add w -s project --url 'http://ann:hidden-6?key=hidden-7@127.0.0.1:9'").ok();
    let written = space.read(".testmuai/rook/mcp.json");
    assert!(!written.contains("hidden"), "{written}");
    assert_holds(
        written,
        &[
            "--token=${",
            "Bearer ${MCP_U_AUTH_SECRET}",
            "ann:${MCP_V_URL_SECRET}@127.0.0.1:9/mcp?key=${MCP_V_KEY_SECRET}&page=2",
        ],
    );
}

#[test]
fn a_server_starts_in_its_own_folder_and_a_variable_can_have_a_default() {
    let space = Space::with_profile("kind: mcp\ninvoke: {server: tools, tool: say, arguments: {text: '{{goal}}'}}");
    let server = json!({"command": "sh", "args": ["${NAME:-other}${ENDING:-.sh}"], "cwd": "below"});
    space.write(".mcp.json", json!({"mcpServers": {"tools": server}}).to_string()).write("below/server.sh", SERVER);
    space.set("NAME", "server").echoes(1).rook("mcp approve tools").ok();
    space.run("--yes").passes(1);
}

/// A server over HTTP whose first session expires after one call, and which fails on the text "down".
fn forgetful_server() -> Server {
    let sessions = std::sync::atomic::AtomicUsize::new(0);
    Server::start(move |request| {
        let message = request.json();
        let text = &message["params"]["arguments"]["text"];
        let answer = |result: Value| Reply::json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
        match message["method"].as_str().unwrap_or_default() {
            "initialize" => {
                let session = sessions.fetch_add(1, std::sync::atomic::Ordering::SeqCst).to_string();
                let about = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}});
                answer(about).header("mcp-session-id", &session)
            }
            "tools/call" if text == "down" => Reply::text("down").status(500),
            "tools/call" if text != "goal 1." && request.header("mcp-session-id") == "0" => Reply::text("").status(404),
            "tools/call" => answer(json!({"content": [{"type": "text", "text": text}]})),
            _ => Reply::text("").status(if request.method == "POST" { 202 } else { 405 }),
        }
    })
}

#[test]
fn an_expired_session_is_started_anew() {
    let server = forgetful_server();
    let space = Space::with_profile("kind: mcp\ninvoke: {server: tools, tool: say, arguments: {text: '{{goal}}'}}");
    space.rook(&format!("mcp add tools --url {}", server.url)).ok();
    space.echoes(4).run("--yes --concurrency 1").passes(4);
    assert_eq!(server.requests().iter().filter(|request| request.field("method") == "tools/call").count(), 5);
}

#[test]
fn the_proxy_tells_the_agent_of_an_http_error() {
    let server = forgetful_server();
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "say", "arguments": {"text": "down"}}}),
    ];
    let agent = Server::agent(move |request| {
        use std::io::{BufRead, Write};
        let socket = std::path::Path::new(&request.field("config")).with_extension("sock");
        let mut socket = std::os::unix::net::UnixStream::connect(socket).unwrap();
        writeln!(socket, "tools\n{}\n{}\n{}", messages[0], messages[1], messages[2]).unwrap();
        std::io::BufReader::new(socket).lines().nth(1).unwrap().unwrap()
    });
    let space = Space::calling(
        &agent,
        "{timeout_seconds: 30, observe: {mcp: proxy}, invoke: {body: {config: '{{mcp_config}}'}}}",
    );
    space.rook(&format!("mcp add tools --url {}", server.url)).ok();
    space.scenario("S1", &expecting("go", "the MCP server failed")).run("--yes").passes(1);
}
