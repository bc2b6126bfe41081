//! The agents that are measured against, each in a process of its own.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderMap, Method};
use axum::routing::any;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::replies;

pub(crate) const SERVE: &str = "serve-agent";
pub(crate) const SERVE_MCP: &str = "serve-mcp";
const REPLY: &str = r#"{"reply":"hello"}"#;

pub(crate) const COMPLETION: &str = r#"{"id":"chatcmpl-1","object":"chat.completion","model":"m","choices":[{"index":0,"message":{"role":"assistant","content":"Order 7 has shipped."},"finish_reason":"stop"}],"usage":{"prompt_tokens":600,"completion_tokens":6}}"#;

/// A process that ends with this value.
pub(crate) struct Service(pub Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Answers `/wait/MS` after that long, `/say/BYTES` with that much, as each preset, as a model, and as an agent that
/// polls, traces or asks a model.
pub(crate) fn serve() {
    use axum::extract::Path;
    rook_io::sys::os::allow_open_files(30_000);
    let wait = async |Path(ms): Path<u64>, _: String| {
        if ms > 0 {
            tokio::time::sleep(Duration::from_millis(ms)).await;
        }
        REPLY
    };
    let say = async |Path(bytes): Path<usize>, _: String| REPLY.replace("hello", &"hello".repeat(bytes / 5));
    let of_presets: &HashMap<_, _> =
        Box::leak(Box::new(replies::PRESETS.map(|name| (name, replies::of_preset(name))).into()));
    let as_a_preset = async |Path(path): Path<String>, method: Method, _: String| {
        let name = path.split('/').next().unwrap();
        let opens = path.ends_with("/sessions") || (name == "gradio" && method == Method::POST);
        let id = next_number();
        if opens {
            json!({"id": id, "event_id": id}).to_string()
        } else {
            of_presets[name].replace("RESPONSE_ID", &id.to_string())
        }
    };
    let router = axum::Router::new()
        .route("/wait/{ms}", any(wait))
        .route("/say/{bytes}", any(say))
        .route("/calls", any(async |_: String| replies::with_calls(next_number())))
        .route("/as/{*path}", any(as_a_preset))
        .route("/job", any(async |_: String| json!({"job": next_number()}).to_string()))
        .route("/job/{id}", any(async || r#"{"status":"done","reply":"hello"}"#))
        .route("/asking", any(ask_the_model))
        .route("/tracing", any(export_spans))
        .route("/judge/chat/completions", any(async |_: String| ruling()))
        .route("/v1/chat/completions", any(async |_: String| COMPLETION));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        let listener = socket.bind(([127, 0, 0, 1], 0).into()).and_then(|()| socket.listen(16_384)).unwrap();
        println!("http://{}", listener.local_addr().unwrap());
        axum::serve(listener, router).await.unwrap();
    });
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn ruling() -> String {
    let ruling = json!({"criteria": [{"id": "C1", "evidence": "hello", "achieved": "it greets", "status": "Pass", "confidence": "High"}]});
    json!({"choices": [{"message": {"content": ruling.to_string()}, "finish_reason": "stop"}]}).to_string()
}

async fn ask_the_model(Json(asked): Json<Value>) -> &'static str {
    let messages = json!([{"role": "system", "content": replies::words(400, 1).concat()}, {"role": "user", "content": asked["message"]}]);
    post(&format!("{}/chat/completions", asked["to"].as_str().unwrap()), json!({"model": "m", "messages": messages}))
        .await;
    REPLY
}

/// A root span with five tool calls below it.
async fn export_spans(headers: HeaderMap, Json(asked): Json<Value>) -> &'static str {
    let ids: Vec<_> = headers["traceparent"].to_str().unwrap().split('-').collect();
    let attribute = |key, text| json!({"key": key, "value": {"stringValue": text}});
    let span = |n: u64| {
        let of_a_tool = [attribute("gen_ai.operation.name", "execute_tool"), attribute("gen_ai.tool.name", "lookup")];
        json!({
            "traceId": ids[1], "spanId": format!("{n:016x}"), "name": "step", "startTimeUnixNano": "1", "endTimeUnixNano": "2",
            "parentSpanId": if n == 1 { ids[2].to_owned() } else { format!("{:016x}", 1) },
            "attributes": if n == 1 { &[] } else { &of_a_tool[..] },
        })
    };
    let spans = json!({"resourceSpans": [{"scopeSpans": [{"spans": (1..=6).map(span).collect::<Value>()}]}]});
    post(asked["to"].as_str().unwrap(), spans).await;
    REPLY
}

async fn post(url: &str, body: Value) {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let body = body.to_string();
    let head =
        format!("POST /{path} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-type: application/json\r\n");
    let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
    socket.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await.unwrap();
    socket.read_to_end(&mut Vec::new()).await.unwrap();
}

/// Answers each message on a WebSocket, and gives its address.
pub(crate) fn websocket() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    let converse = |stream| {
        let mut socket = tungstenite::accept(stream).unwrap();
        while socket.read().is_ok_and(|message| message.is_text()) {
            let _ = socket.send(r#"{"reply":"hello","done":true}"#.into());
        }
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(move || converse(stream))))
    });
    url
}

/// An MCP server on stdin and stdout, whose one tool greets.
pub(crate) fn serve_mcp() {
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let result = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => {
                let version = &request["params"]["protocolVersion"];
                json!({"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}})
            }
            Some("tools/list") => json!({"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]}),
            _ => json!({"content": [{"type": "text", "text": "hello"}]}),
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
}

pub(crate) fn own() -> (Service, String) {
    let mut service =
        Service(Command::new(std::env::current_exe().unwrap()).arg(SERVE).stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(service.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (service, url)
}

/// Starts a server on a free port, if its program is installed, and waits until it listens.
pub(crate) fn installed(command: impl Fn(u16) -> Command) -> Option<(Service, u16)> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let service = Service(command(port).stderr(Stdio::null()).spawn().ok()?);
    (0..500).find(|_| {
        TcpStream::connect(("127.0.0.1", port)).inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).is_ok()
    })?;
    Some((service, port))
}

pub(crate) fn nginx(dir: &Path) -> Option<(Service, String)> {
    let started = installed(|port| {
        let paths: String =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path t; ")).concat();
        let server = format!(
            "server {{ listen 127.0.0.1:{port}; keepalive_requests 1000000; location / {{ return 200 '{REPLY}'; }} \
             location /stream {{ root .; open_file_cache max=1; error_page 405 =200 $uri; }} }}"
        );
        std::fs::write(dir.join("stream"), replies::of_preset("openai-chat-stream")).unwrap();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 4096; }} http {{ access_log off; {paths}{server} }}"
        );
        std::fs::write(dir.join("nginx.conf"), config).unwrap();
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir);
        command
    });
    started.map(|(service, port)| (service, format!("http://127.0.0.1:{port}/")))
}
