//! The agents that are measured against, each in a process of its own.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use axum::routing::any;

pub(crate) const SERVE: &str = "serve-agent";
const REPLY: &str = r#"{"reply":"hello"}"#;

pub(crate) const COMPLETION: &str = r#"{"id":"chatcmpl-1","object":"chat.completion","model":"m","choices":[{"index":0,"message":{"role":"assistant","content":"Order 7 has shipped."},"finish_reason":"stop"}],"usage":{"prompt_tokens":600,"completion_tokens":6}}"#;

/// A process that ends with this value.
pub(crate) struct Service(pub Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Answers `/wait/MS` after that long, `/say/BYTES` with that much, and as a model.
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
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        let listener = socket.bind(([127, 0, 0, 1], 0).into()).and_then(|()| socket.listen(16_384)).unwrap();
        println!("http://{}", listener.local_addr().unwrap());
        axum::serve(
            listener,
            axum::Router::new()
                .route("/wait/{ms}", any(wait))
                .route("/say/{bytes}", any(say))
                .route("/v1/chat/completions", any(async |_: String| COMPLETION)),
        )
        .await
        .unwrap();
    });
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
        let server = format!("server {{ listen 127.0.0.1:{port}; keepalive_requests 1000000; return 200 '{REPLY}'; }}");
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
