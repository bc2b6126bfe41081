//! Agents, tools and stores on other people's servers.

use super::{Service, beside};
use crate::network::certificates;
use crate::support::*;

#[test]
#[ignore = "needs nginx"]
fn nginx_with_tls_and_gzip() {
    let space = Space::empty();
    let port = free_port();
    let (authority, certificate, key) = certificates();
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path t; ")).concat();
    let tls = "ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem; gzip on; gzip_min_length 1; gzip_types text/plain";
    let server = format!(
        r#"server {{ listen 127.0.0.1:{port} {tls}; return 200 '{{"reply":"hello $arg_id over $server_protocol"}}'; }}"#
    );
    space.write(
        "nginx.conf",
        format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths}{server} }}"),
    );
    space.write("ca.pem", authority.pem()).write("cert.pem", certificate.pem()).write("key.pem", key.serialize_pem());
    let nginx = Service::on(port, &space, "nginx -e stderr -c nginx.conf -p \"$PWD\"");
    space.scenarios(300, |n| expecting("hi", &format!("hello S{n} over")));
    space
        .write("c.txt", format!("curl --cacert ca.pem '{}/?id={{{{scenario_id}}}}' -d message=hi", nginx.url("https")))
        .rook("profile add p --from c.txt")
        .ok();
    space.run("--concurrency 64").passes(300);
}

#[test]
#[ignore = "needs python with a2a-sdk and uvicorn"]
fn the_a2a_sdk() {
    let space = Space::empty();
    let server = Service::start(
        space.set("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false"),
        &format!("python {}", beside("a2a_agent.py")),
    );
    let scenarios = [
        expecting("message", "a plain message"),
        expecting("Oslo", "new task: Oslo"),
        format!("setup_messages: [book]\n{}", expecting("Oslo", "resumed task: Oslo")),
        format!("setup_messages: [book, Oslo]\n{}", expecting("Rome", "new task: Rome")),
        expecting("fail", "fail"),
        // The task's history holds the user's own text, which must not pass for an answer.
        expecting("silent", "silent"),
    ];
    space
        .scenarios(6, |n| scenarios[n - 1].clone())
        .rook(&format!("profile add p --preset a2a --url {}", server.url("http")))
        .ok();
    space
        .run("--concurrency 6")
        .gives(&[PASS, PASS, PASS, PASS, UNVERIFIED, UNVERIFIED])
        .errs("S5", &["TASK_STATE_FAILED"]);
}

#[test]
#[ignore = "needs python with langgraph and uvicorn"]
fn the_manual_s_suite_on_a_langgraph_agent() {
    let judge = Server::start(|_| completion(ruling(&[("C1", "of ada is cancelled", PASS)])));
    let space = Space::empty();
    let server =
        Service::start(space.set("LANGSMITH_TRACING", "false"), &format!("python {}", beside("support_agent.py")));
    let (_, suite) =
        crate::manual::blocks("yaml suite").into_iter().find(|(page, _)| page == "docs/suites.md").unwrap();
    let row = |order: usize| format!("{order},{}\n", ["packed", "shipped"][order % 2]);
    let orders = format!("order,status\n{}", (1001..=1200).map(row).collect::<String>());
    space.model(&judge).set("AGENT_URL", &server.url("http")).write("support.yaml", suite).write("orders.csv", &orders);
    space.run("support.yaml --concurrency 64 --strict").passes(201);

    space.write("orders.csv", orders + "1201,packed\n");
    assert_eq!(space.rook("run support.yaml --concurrency 64 --strict --json").exits(2).total("failed"), 1);
}

#[test]
#[ignore = "needs langgraph-cli[inmem]"]
fn langgraph_s_dev_server() {
    let space = Space::empty();
    space
        .write("graph.py", include_str!("graph.py"))
        .write("langgraph.json", json!({"dependencies": ["."], "graphs": {"agent": "./graph.py:graph"}}).to_string());
    space
        .set("LANGGRAPH_CLI_NO_ANALYTICS", "1")
        .set("LANGGRAPH_NO_VERSION_CHECK", "true")
        .set("LANGSMITH_TRACING", "false");
    let server = Service::start(&space, "langgraph dev --host 127.0.0.1 --port $PORT --no-browser --no-reload");
    let scenarios = [
        format!("setup_messages: [a]\ncalls: [{{tool: count, times: 2}}]\n{}", expecting("b", "turn 2")),
        expecting("fail", "fail"),
        expecting("silent", "silent"),
    ];
    space
        .scenarios(3, |n| scenarios[n - 1].clone())
        .rook(&format!("profile add p --preset langgraph --url {}", server.url("http")))
        .ok();
    let run = space.run("").gives(&[PASS, UNVERIFIED, UNVERIFIED]).errs("S2", &["ValueError"]);
    assert_eq!(run.response("S1")["usage"], json!({"input_tokens": 6, "output_tokens": 8, "at_least": true}));
}

#[test]
#[ignore = "needs mcp-server-everything, and the MCP SDK on NODE_PATH"]
fn mcp_server_everything_as_a_target_a_probe_and_through_the_proxy() {
    let host = Space::empty();
    let http = Service::start(
        &host,
        &format!("node -r {} \"$(command -v mcp-server-everything)\" streamableHttp", beside("loopback.cjs")),
    );
    for server in ["-- mcp-server-everything stdio".to_owned(), format!("--url {}/mcp", http.url("http"))] {
        let target = Space::with_profile(
            "kind: mcp\ninvoke: {server: everything, tool: echo, arguments: {message: '{{goal}}'}}",
        );
        let probe = |tool: &str| {
            checking(
                "x",
                &format!(
                    "{{check: mcp_probe, params: {{server: everything, tool: {tool}, arguments: {{a: 2, b: 3}}, path: '$.content[0].text', pattern: is 5}}}}"
                ),
            )
        };
        target
            .echoes(20)
            .scenario("S1", &probe("get-sum"))
            .scenario("S2", &probe("no-such-tool"))
            .rook(&format!("mcp add everything {server}"))
            .ok();
        assert_eq!(target.run("--yes --concurrency 10").gives(&[PASS, UNVERIFIED]).total("passed"), 19);

        let proxied = Space::with_profile(&format!(
            "invoke: {{argv: [node, '{}', '{{{{mcp_config}}}}', '{{{{goal}}}}']}}\nobserve: {{mcp: proxy}}",
            beside("mcp_agent.cjs")
        ));
        proxied.scenarios(6, |n| format!("calls: [{{tool: echo, times: 1}}, {{tool: echo, expect: called_with, arguments: {{message: own {n}}}}}]\n{}", expecting(&format!("own {n}"), "Echo")));
        proxied
            .set("NODE_PATH", &std::env::var("NODE_PATH").unwrap())
            .rook(&format!("mcp add everything {server}"))
            .ok();
        proxied.run("--yes --concurrency 3").passes(6);
    }
}

#[test]
#[ignore = "needs curl"]
fn curl_sends_the_same_request_as_rook() {
    for body in [
        "body: {message: '{{goal}}', session: x, id: y}",
        "body: null, form: {q: '{{goal}}', k: '${KEY}'}",
        "method: PUT, body: '{{goal}}'",
    ] {
        let agent = Server::agent(|_| "hello".into());
        let space = Space::calling(
            &agent,
            &format!(
                "{{conversation: {{kind: none}}, invoke: {{url: 'URL/a b?q={{{{goal}}}}', headers: {{X-Key: 'k ${{KEY}}'}}, {body}}}}}"
            ),
        );
        space.set("KEY", "zq/8+k3&'9").set("GOAL", "@it's \"q\" $HOME é\n&x=[1]");
        assert!(
            !space
                .sh("rook profile test --goal \"$GOAL\"; rook profile curl --goal \"$GOAL\" | tee line.sh; sh line.sh")
                .ok()
                .out
                .contains("zq")
        );
        let essence = |request: &Request| {
            let form = request
                .header("content-type")
                .contains("urlencoded")
                .then(|| url::form_urlencoded::parse(&request.body).into_owned().collect::<Vec<_>>());
            format!(
                "{:?}",
                (
                    &request.method,
                    &request.path,
                    request.header("x-key"),
                    request.header("content-type"),
                    form.ok_or(request.text())
                )
            )
        };
        assert_eq!(essence(&agent.requests()[0]), essence(&agent.requests()[1]));
    }
}

#[test]
#[ignore = "needs weed, of SeaweedFS"]
fn two_checkouts_sync_through_s3() {
    let host = Space::empty();
    let keys = [("AWS_ACCESS_KEY_ID", "test-key"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];
    for (name, value) in &keys {
        let _ = host.set(name, value);
    }
    let ports = ["master", "volume", "filer"]
        .map(|part| format!("-{part}.port={} -{part}.port.grpc={}", free_port(), free_port()))
        .join(" ");
    let options = "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 -s3 -s3.port=$PORT -s3.port.iceberg=0";
    let store = Service::start(&host, &format!("weed server {options} -s3.port.grpc={} {ports}", free_port()));
    let url = store.url("http");
    wait_until("the bucket was made", || {
        host.sh(&format!("curl -fsS -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u test-key:test-secret {url}/tests")).code
            == 0
    });
    let space = crate::scale::sync_two_checkouts(
        "s3://tests/rook",
        &[keys[0], keys[1], ("AWS_ENDPOINT", &url), ("AWS_ALLOW_HTTP", "true")],
    );
    drop(store);
    let status = space.rook("status --json").ok().json;
    assert_eq!((&status["agents"][0]["tree"], &status["offline"]), (&json!("unknown"), &json!(true)));
}
