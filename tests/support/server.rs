//! An HTTP server on loopback, plain enough that a test can make it misbehave at any byte.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::{Value, json, wait_until};

pub(crate) struct Server {
    pub url: String,
    state: Arc<State>,
}

struct State {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    tls: Option<Arc<rustls::ServerConfig>>,
    log: Mutex<Vec<Request>>,
    connections: AtomicUsize,
    open: AtomicUsize,
    peak: AtomicUsize,
    stopped: AtomicBool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// From 0, in the order of arrival.
    pub number: usize,
    /// The connection that carried it, from 0.
    pub connection: usize,
}

pub(crate) struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    chunks: Box<dyn Iterator<Item = Vec<u8>>>,
    ending: Ending,
}

#[derive(PartialEq)]
enum Ending {
    Whole,
    /// The connection closes before the last chunk.
    Cut,
    /// It closes with no response.
    HangUp,
    /// Nothing is sent until the client gives up.
    Stall,
}

impl Server {
    pub(crate) fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_tls(None, handler)
    }

    /// An agent that answers `{"reply": …}`.
    pub(crate) fn agent(answer: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        Self::start(move |request| Reply::says(&answer(request)))
    }

    pub(crate) fn echo() -> Self {
        Self::agent(Request::message)
    }

    pub(crate) fn with_tls(
        tls: Option<rustls::ServerConfig>,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let (log, connections, open, peak, stopped) = Default::default();
        let state = Arc::new(State {
            handler: Box::new(handler),
            tls: tls.map(Arc::new),
            log,
            connections,
            open,
            peak,
            stopped,
        });
        let serving = state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !serving.stopped.load(SeqCst)) {
                let state = serving.clone();
                let connection = state.connections.fetch_add(1, SeqCst);
                socket.set_nodelay(true).unwrap();
                std::thread::spawn(move || match state.tls.clone() {
                    Some(tls) => state.serve(
                        connection,
                        rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), socket),
                    ),
                    None => state.serve(connection, socket),
                });
            }
        });
        Self { url, state }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.state.log.lock().unwrap().clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.state.log.lock().unwrap().len()
    }

    pub(crate) fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }

    /// The most requests that were being handled at once.
    pub(crate) fn peak(&self) -> usize {
        self.state.peak.load(SeqCst)
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, count: usize) {
        wait_until(&format!("{count} requests had come"), || self.count() >= count);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.url.split_once("://").unwrap().1);
    }
}

impl State {
    fn serve(&self, connection: usize, socket: impl Read + Write) -> io::Result<()> {
        let mut socket = BufReader::new(socket);
        while let Some(mut request) = Request::read(&mut socket)? {
            let mut log = self.log.lock().unwrap();
            request.number = log.len();
            request.connection = connection;
            log.push(request.clone());
            drop(log);
            self.peak.fetch_max(self.open.fetch_add(1, SeqCst) + 1, SeqCst);
            let reply = (self.handler)(&request);
            self.open.fetch_sub(1, SeqCst);
            match reply.ending {
                Ending::HangUp => break,
                Ending::Stall => return io::copy(&mut socket, &mut io::sink()).map(drop),
                Ending::Whole | Ending::Cut => {}
            }
            let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let out = socket.get_mut();
            out.write_all(
                format!("HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n", reply.status).as_bytes(),
            )?;
            for chunk in reply.chunks.filter(|chunk| !chunk.is_empty()) {
                out.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat())
                    .and_then(|()| out.flush())?;
            }
            if reply.ending == Ending::Cut {
                break;
            }
            out.write_all(b"0\r\n\r\n").and_then(|()| out.flush())?;
        }
        Ok(())
    }
}

impl Request {
    fn read(socket: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if socket.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let header = |header: &httparse::Header| {
            (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        };
        let method = parsed.method.unwrap().into();
        let path = parsed.path.unwrap().into();
        let mut request =
            Self { method, path, headers: parsed.headers.iter().map(header).collect(), ..Self::default() };
        assert_eq!(request.header("transfer-encoding"), "", "some servers take no chunked request");
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        socket.read_exact(&mut request.body).map(|()| Some(request))
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub(crate) fn field(&self, key: &str) -> String {
        self.json()[key].as_str().unwrap_or_default().to_owned()
    }

    pub(crate) fn message(&self) -> String {
        self.field("message")
    }
}

impl Reply {
    pub(crate) fn stream(chunks: impl Iterator<Item = Vec<u8>> + 'static) -> Self {
        Self { status: 200, headers: Vec::new(), chunks: Box::new(chunks), ending: Ending::Whole }
    }

    pub(crate) fn text(body: impl Into<Vec<u8>>) -> Self {
        Self::stream([body.into()].into_iter())
    }

    pub(crate) fn json(body: Value) -> Self {
        Self::text(body.to_string()).header("content-type", "application/json")
    }

    pub(crate) fn says(reply: &str) -> Self {
        Self::json(json!({"reply": reply}))
    }

    /// Server-sent events, each with this data.
    pub(crate) fn events(data: &[Value]) -> Self {
        let event = |data: &Value| {
            format!("data: {}\n\n", data.as_str().map_or_else(|| data.to_string(), str::to_owned)).into_bytes()
        };
        Self::stream(data.iter().map(event).collect::<Vec<_>>().into_iter()).header("content-type", "text/event-stream")
    }

    /// The same bytes, over and over, for as long as the client listens.
    pub(crate) fn drip(bytes: &'static [u8]) -> Self {
        Self::stream(
            std::iter::repeat(bytes.to_vec()).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(50))),
        )
    }

    pub(crate) fn hang_up() -> Self {
        Self { ending: Ending::HangUp, ..Self::text("") }
    }

    pub(crate) fn stall() -> Self {
        Self { ending: Ending::Stall, ..Self::text("") }
    }

    pub(crate) fn cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    pub(crate) fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}
