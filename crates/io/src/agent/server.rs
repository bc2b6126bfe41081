//! Starts the agent's server, watches it, and stops it.

use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rook_core::secret::Masker;
use rook_core::spec::profile::{Request, ServerRules, over_http};
use rook_core::template::Bindings;
use rook_core::{Context, Problem, Result};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::server_log::ServerLog;
use crate::http::client::HttpClient;
use crate::lock;
use crate::sys::os::ProcessGroup;
use crate::sys::process;
use rook_core::spec::profile::Profile;

const ASK_EVERY: Duration = Duration::from_millis(50);
const ANSWER_TIME: Duration = Duration::from_secs(2);
/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);
/// How long after an exit its last output is waited for.
const LAST_OUTPUT: Duration = Duration::from_millis(100);
const LINE_BYTES: u64 = 64 << 10;

/// A server that rook started. It is stopped when this is dropped, and killed when rook dies.
pub struct Server {
    log: Arc<Mutex<ServerLog>>,
    address: Arc<ReadyAddress>,
    /// How it ended, if it did so by itself.
    death: watch::Receiver<Option<String>>,
    keeper: Mutex<Option<(DropGuard, JoinHandle<()>)>>,
}

struct ReadyAddress {
    client: HttpClient,
    request: Request,
}

/// Holds the process, and writes its log.
struct Keeper {
    child: Child,
    group: ProcessGroup,
    log: Arc<Mutex<ServerLog>>,
    address: Arc<ReadyAddress>,
    is_up: CancellationToken,
    death: watch::Sender<Option<String>>,
}

impl Server {
    /// Returns once the server answers, or with `None` if one already does and may be reused.
    pub(crate) async fn start(
        profile: &Profile,
        rules: &ServerRules,
        root: &Path,
        environment: impl Fn(Vec<(String, String)>) -> Vec<(String, String)>,
        masker: &Arc<Masker>,
    ) -> Result<Option<Self>> {
        let address = Arc::new(ReadyAddress::of(profile, rules, root)?);
        if address.answers().await {
            let problem = Problem::new(format!("a server already answers at {}", address.request.url));
            let remedy = "Stop it, or set `serve.reuse: true` to test it in place of one that rook starts.";
            return if rules.reuse { Ok(None) } else { Err(problem.remedy(remedy)) };
        }
        let mut line = rules.command.render(&Bindings::default());
        line.env = environment(line.env);
        // Python holds back what it prints to a pipe, and would take its last words with it.
        line.env.insert(0, ("PYTHONUNBUFFERED".into(), "1".into()));
        let spawned = process::spawn(&line, root, false);
        let (mut child, group) =
            spawned.map_err(|failure| Problem::new(failure.message).remedy("Check `serve.argv`."))?;
        let log = Arc::new(Mutex::new(ServerLog::new(masker.clone())));
        tokio::spawn(read_lines(child.stdout.take(), log.clone()));
        tokio::spawn(read_lines(child.stderr.take(), log.clone()));
        let (sender, death) = watch::channel(None);
        let is_up = CancellationToken::new();
        let stop = CancellationToken::new();
        let keeper =
            Keeper { child, group, log: log.clone(), address: address.clone(), is_up: is_up.clone(), death: sender };
        let keeper = (stop.clone().drop_guard(), tokio::spawn(keeper.keep(stop)));
        let server = Self { log, address, death, keeper: Mutex::new(Some(keeper)) };
        if let Err(problem) = server.wait_until_up(rules.timeout).await {
            server.end().await;
            return Err(problem);
        }
        is_up.cancel();
        Ok(Some(server))
    }

    async fn wait_until_up(&self, patience: Duration) -> Result<()> {
        let started = Instant::now();
        while !self.address.answers().await {
            if let Some(death) = self.death.borrow().clone() {
                return Err(Problem::new(death).remedy("Run the command in `serve.argv` yourself, and mend it."));
            }
            if started.elapsed() > patience {
                let what =
                    format!("did not answer at {} within {} s", self.address.request.url, patience.as_secs_f64());
                let remedy = "Check `serve.ready`, or raise `serve.timeout_seconds`.";
                return Err(Problem::new(lock(&self.log).after(&what)).remedy(remedy));
            }
            sleep(ASK_EVERY).await;
        }
        Ok(())
    }

    /// Adds what it has printed, and will, to the file at `path`.
    pub fn keep_log(&self, path: &Path) -> Result<()> {
        let file = std::fs::File::options().append(true).create(true).open(path);
        lock(&self.log).keep_in(file.context(|| format!("cannot write {}", path.display()))?);
        Ok(())
    }

    /// Waits for it to end by itself, and tells how. Gives `None` once it has been stopped.
    pub fn death(&self) -> impl Future<Output = Option<String>> + Send + use<> {
        let mut death = self.death.clone();
        async move { death.wait_for(Option::is_some).await.ok()?.clone() }
    }

    /// Stops it, and tells if it was already gone, as it can be behind a launcher that lives on.
    pub async fn stop(&self) -> Option<String> {
        let is_gone = self.address.is_closed().await;
        if is_gone {
            sleep(2 * LAST_OUTPUT).await;
        }
        let death = self.death.borrow().clone();
        let death = death.or_else(|| is_gone.then(|| lock(&self.log).after("stopped answering")));
        self.end().await;
        death
    }

    async fn end(&self) {
        let keeper = lock(&self.keeper).take();
        if let Some((stop, task)) = keeper {
            drop(stop);
            let _ = task.await;
        }
    }
}

impl ReadyAddress {
    fn of(profile: &Profile, rules: &ServerRules, root: &Path) -> Result<Self> {
        let request = rules.ready.render(&Bindings::default(), profile.main_request());
        let mut request = request.map_err(|failure| Problem::new(failure.message).remedy("Check `serve.ready`."))?;
        request.url = over_http(&request.url);
        Ok(Self { client: HttpClient::new(profile.tls.clone(), root, false), request })
    }

    async fn answers(&self) -> bool {
        let received = timeout(ANSWER_TIME, self.client.receive(&self.request, 0)).await;
        matches!(received, Ok(Ok(received)) if received.status < 500)
    }

    async fn is_closed(&self) -> bool {
        matches!(timeout(ANSWER_TIME, self.client.receive(&self.request, 0)).await, Ok(Err(_)))
    }
}

impl Keeper {
    async fn keep(mut self, stop: CancellationToken) {
        let mut has_exited = false;
        let mut ticks = tokio::time::interval(Duration::from_millis(250));
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                _ = ticks.tick() => lock(&self.log).write(false),
                Ok(status) = self.child.wait(), if !has_exited => {
                    has_exited = true;
                    self.note_exit(status).await;
                }
            }
        }
        self.group.terminate();
        let _ = timeout(GRACE, self.child.wait()).await;
        // What it started has this long to end too.
        sleep(LAST_OUTPUT).await;
        self.group.kill();
        lock(&self.log).write(true);
    }

    /// A launcher that leaves the server running and exits with 0 is no death.
    async fn note_exit(&self, status: ExitStatus) {
        if status.success() && (!self.is_up.is_cancelled() || self.address.answers().await) {
            return;
        }
        sleep(LAST_OUTPUT).await;
        let how =
            status.code().map_or_else(|| "was ended by a signal".into(), |code| format!("exited with status {code}"));
        self.death.send_replace(Some(lock(&self.log).after(&how)));
    }
}

async fn read_lines(pipe: Option<impl AsyncRead + Unpin>, log: Arc<Mutex<ServerLog>>) {
    let Some(mut pipe) = pipe.map(BufReader::new) else { return };
    let mut line = Vec::new();
    while let Ok(1..) = (&mut pipe).take(LINE_BYTES).read_until(b'\n', &mut line).await {
        lock(&log).add(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned());
    }
}
