//! One interpreter that has imported one file. It talks over a socket, so that what the file prints does no harm.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::spec::profile::CommandLine;
use rook_core::spec::script::Language;
use rook_core::{json, text};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::lock;
use crate::sys::os::{LocalListener, LocalStream, ProcessGroup};
use crate::sys::process;

/// A file may import a whole framework.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(120);
/// How long after its socket closes to wait for a worker's last words and its status.
const LAST_WORDS: Duration = Duration::from_millis(200);
const TAIL_BYTES: usize = 1500;

/// All that starting a worker takes.
pub(super) struct Launch {
    pub(super) language: Language,
    pub(super) file: PathBuf,
    pub(super) folder: PathBuf,
    pub(super) env: Vec<(String, String)>,
    pub(super) most_bytes: usize,
}

/// A running worker, which is killed with its group when this is dropped.
pub(super) struct Worker {
    requests: mpsc::UnboundedSender<String>,
    calls: Arc<Mutex<Calls>>,
    next_id: AtomicU64,
    stop: CancellationToken,
    _stopping: DropGuard,
}

/// The requests in flight, and why no more can be made.
#[derive(Default)]
struct Calls {
    open: HashMap<u64, OpenCall>,
    death: Option<String>,
}

struct OpenCall {
    printed: Arc<Mutex<String>>,
    reply_to: oneshot::Sender<Result<Value, Failure>>,
    /// Held while a function that is not async is running.
    permit: Option<OwnedSemaphorePermit>,
}

/// A request that has been sent.
pub(super) struct Sent {
    pub(super) id: u64,
    reply: oneshot::Receiver<Result<Value, Failure>>,
    /// What the call has printed so far.
    pub(super) printed: Arc<Mutex<String>>,
}

impl Sent {
    pub(super) async fn reply(self) -> Result<Value, Failure> {
        self.reply.await.unwrap_or_else(|_| Err(Failure::cancelled()))
    }
}

impl Worker {
    /// Returns once the file has been imported.
    pub(super) async fn start(launch: &Launch) -> Result<Self, Failure> {
        let cannot = |error: std::io::Error| FailureKind::Setup.because(format!("cannot start a worker: {error}"));
        let scratch = tempfile::Builder::new().prefix("rook-").tempdir().map_err(cannot)?;
        let address = scratch.path().join("socket");
        let listener = LocalListener::bind(&address).map_err(cannot)?;
        let line = launch.command_line(scratch.path(), &address).map_err(cannot)?;
        let (child, group) = process::spawn(&line, &launch.folder, false)?;

        let (requests, unsent) = mpsc::unbounded_channel();
        let stop = CancellationToken::new();
        let calls = Arc::<Mutex<Calls>>::default();
        let worker = Self { requests, calls, next_id: AtomicU64::new(0), _stopping: stop.clone().drop_guard(), stop };
        let imported = worker.open(None);
        let keeper = Keeper { child, group, calls: worker.calls.clone(), stop: worker.stop.clone() };
        tokio::spawn(keeper.run(listener, unsent, launch.most_bytes));
        match timeout(IMPORT_TIMEOUT, imported.reply()).await {
            Ok(Ok(_)) => Ok(worker),
            Ok(Err(failure)) => Err(FailureKind::Setup.because(format!("it cannot be imported: {failure}"))),
            Err(_) => Err(FailureKind::Setup.because("its import did not end within 120 s")),
        }
    }

    pub(super) fn send(&self, mut request: Value, permit: Option<OwnedSemaphorePermit>) -> Sent {
        let sent = self.open(permit);
        request["id"] = sent.id.into();
        // The call of a worker that has ended is answered with the reason.
        let _ = self.requests.send(format!("{request}\n"));
        sent
    }

    fn open(&self, permit: Option<OwnedSemaphorePermit>) -> Sent {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (reply_to, reply) = oneshot::channel();
        let printed = Arc::<Mutex<String>>::default();
        let mut calls = lock(&self.calls);
        match &calls.death {
            Some(death) => _ = reply_to.send(Err(FailureKind::Exit.because(death))),
            None => _ = calls.open.insert(id, OpenCall { reply_to, permit, printed: printed.clone() }),
        }
        Sent { id, reply, printed }
    }

    /// Stops waiting for a request, which frees its permit.
    pub(super) fn forget(&self, id: u64) {
        lock(&self.calls).open.remove(&id);
    }

    /// Why it has ended, if it has.
    pub(super) fn death(&self) -> Option<String> {
        lock(&self.calls).death.clone()
    }

    pub(super) fn kill(&self, why: &str) {
        lock(&self.calls).end(why.to_owned());
        self.stop.cancel();
    }
}

impl Launch {
    fn command_line(&self, scratch: &Path, address: &Path) -> std::io::Result<CommandLine> {
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        let (mut argv, name, source) = match self.language {
            Language::Python => {
                let active = std::env::var_os("VIRTUAL_ENV").map(|root| Path::new(&root).join("bin/python"));
                let python = active.filter(|python| python.is_file()).map_or("python3".into(), |own| shown(&own));
                (vec![python, "-u".into()], "rook_worker.py", include_str!("worker.py"))
            }
            Language::JavaScript => (vec!["node".into()], "rook_worker.mjs", include_str!("worker.mjs")),
        };
        let program = scratch.join(name);
        std::fs::write(&program, source)?;
        argv.extend([shown(&program), shown(address), shown(&self.file), self.most_bytes.to_string()]);
        Ok(CommandLine { argv, env: self.env.clone(), ..CommandLine::default() })
    }
}

impl Calls {
    /// Takes one line of the worker's.
    fn read(&mut self, line: &str) -> Option<()> {
        let (id, rest) = line.split_once(' ')?;
        let (kind, body) = rest.split_once(' ')?;
        let id = id.parse().ok()?;
        if kind == "pending" {
            self.open.get_mut(&id)?.permit = None;
            return Some(());
        }
        if kind == "printed" {
            lock(&self.open.get(&id)?.printed).push_str(json::parse(body).ok()?.as_str()?);
            return Some(());
        }
        let result = match json::parse(body) {
            Ok(body) if kind == "returned" => Ok(json::long_numbers_as_strings(body)),
            Ok(traceback) => Err(FailureKind::Agent.because(json::as_text(&traceback).trim_end())),
            Err(why) => Err(FailureKind::Unreadable.because(format!("its result {why}"))),
        };
        self.open.remove(&id)?.reply_to.send(result).ok()
    }

    /// The first cause stands.
    fn end(&mut self, why: String) {
        let death = self.death.get_or_insert(why);
        for (_, call) in self.open.drain() {
            let _ = call.reply_to.send(Err(FailureKind::Exit.because(&*death)));
        }
    }
}

/// The task that holds a worker's process, from its start to its end.
struct Keeper {
    child: Child,
    group: ProcessGroup,
    calls: Arc<Mutex<Calls>>,
    stop: CancellationToken,
}

impl Keeper {
    async fn run(mut self, listener: LocalListener, unsent: mpsc::UnboundedReceiver<String>, most_bytes: usize) {
        let tail = Arc::<Mutex<String>>::default();
        let stdout = tokio::spawn(drain(self.child.stdout.take(), tail.clone()));
        let stderr = tokio::spawn(drain(self.child.stderr.take(), tail.clone()));
        let talking = async {
            let (socket, _) = listener.accept().await.ok()?;
            talk(socket, unsent, &self.calls, most_bytes).await;
            Some(())
        };
        // A process that it started may hold the socket open, so the exit is watched too.
        let exited = async {
            let _ = self.child.wait().await;
            tokio::time::sleep(LAST_WORDS).await;
        };
        tokio::select! {
            _ = talking => {}
            () = exited => {}
            () = self.stop.cancelled() => return self.group.kill(),
        }
        let status = timeout(LAST_WORDS, self.child.wait()).await.ok().and_then(Result::ok);
        self.group.kill();
        let _ = timeout(LAST_WORDS, async { tokio::join!(stdout, stderr) }).await;
        let how = status.map(|status| format!(" ({status})")).unwrap_or_default();
        let said = format!("the script's process ended{how}: {}", lock(&tail).trim());
        lock(&self.calls).end(said.trim_end_matches([':', ' ']).to_owned());
    }
}

/// Returns when the worker's end of the socket closes.
async fn talk(socket: LocalStream, unsent: mpsc::UnboundedReceiver<String>, calls: &Mutex<Calls>, most_bytes: usize) {
    let (reader, writer) = socket.into_split();
    let reading = async {
        let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(most_bytes.saturating_add(64 << 10)));
        while let Some(Ok(line)) = lines.next().await {
            lock(calls).read(&line);
        }
    };
    let writing = async {
        write_all(writer, unsent).await;
        std::future::pending().await
    };
    tokio::select! { () = reading => {}, () = writing => {} }
}

async fn write_all(mut socket: impl AsyncWrite + Unpin, mut unsent: mpsc::UnboundedReceiver<String>) {
    let mut batch = Vec::new();
    while unsent.recv_many(&mut batch, 256).await > 0 && socket.write_all(batch.concat().as_bytes()).await.is_ok() {
        batch.clear();
    }
}

/// Logs what a worker prints, and keeps the end of it for the message about its death.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, tail: Arc<Mutex<String>>) {
    let Some(mut pipe) = pipe else { return };
    let mut chunk = vec![0; 8192];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let printed = String::from_utf8_lossy(&chunk[..length]);
        tracing::debug!(printed = %printed.trim_end(), "a script printed");
        let mut tail = lock(&tail);
        *tail = text::tail(&format!("{tail}{printed}"), TAIL_BYTES);
    }
}
