//! The workers of each file: started on first use, kept for the run, and replaced when one hangs or dies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rook_core::limits::Limits;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::returned::Returned;
use rook_core::spec::script::{Language, Script};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::worker::{Launch, Worker};
use crate::{Deadline, lock};

/// After a call has timed out, a worker that takes longer than this to answer is taken to hang.
const SIGN_OF_LIFE: Duration = Duration::from_secs(1);

/// Workers by their folder and file.
pub struct Scripts {
    pools: Mutex<HashMap<(PathBuf, String), Arc<Pool>>>,
    env: Mutex<Vec<(String, String)>>,
    limits: Limits,
}

/// One call of a function.
pub(crate) struct Invocation<'a> {
    pub(crate) script: &'a Script,
    /// Where the script's path starts, and its worker runs.
    pub(crate) folder: &'a Path,
    pub(crate) text: &'a str,
    pub(crate) context: &'a Value,
    /// The keys of `context` whose reading is to be reported.
    pub(crate) unknown: Vec<&'a str>,
    /// Its time starts once the function does.
    pub(crate) deadline: &'a Deadline,
}

/// The process that a session has been given, and stays with.
#[derive(Clone)]
pub(crate) struct Seat {
    lane: usize,
    worker: Arc<Worker>,
}

/// What came of a call.
pub(crate) struct Called {
    pub(crate) result: Result<Returned, Failure>,
    /// How long the function itself took.
    pub(crate) took: Duration,
    pub(crate) printed: String,
}

/// What is known of a call, however it ends.
#[derive(Default)]
struct Progress {
    took: Duration,
    printed: Arc<Mutex<String>>,
}

struct Pool {
    launch: Launch,
    /// Python runs plain functions on the threads of one process, and Node in a process each.
    lanes: Vec<Lane>,
    /// By the function's name.
    is_async: Mutex<HashMap<String, bool>>,
}

struct Lane {
    /// A failed import is kept, so that it is not tried again for each call.
    worker: tokio::sync::Mutex<Option<Result<Arc<Worker>, Failure>>>,
    permits: Arc<Semaphore>,
    /// The calls that are running here, or waiting to.
    load: AtomicUsize,
}

impl Scripts {
    pub fn new(limits: &Limits) -> Self {
        Self { pools: Mutex::default(), env: Mutex::default(), limits: *limits }
    }

    /// Sets the variables of the workers that are yet to start.
    pub(crate) fn set_env(&self, env: Vec<(String, String)>) {
        *lock(&self.env) = env;
    }

    /// Imports the file, and finds the function.
    pub(crate) async fn load(&self, script: &Script, folder: &Path) -> Result<(), Failure> {
        self.pool(script, folder).is_async(&script.function).await.map(drop)
    }

    /// A `seat` is taken if it is empty, and kept to if it is not.
    pub(crate) async fn call(&self, invocation: Invocation<'_>, seat: &mut Option<Seat>) -> Called {
        let pool = self.pool(invocation.script, invocation.folder);
        let mut progress = Progress::default();
        let called = invocation.deadline.unless_cancelled(pool.call(&invocation, seat, &mut progress)).await;
        let returned = |mut body: Value| Returned {
            value: body["value"].take(),
            read_unknown: serde_json::from_value(body["read"].take()).unwrap_or_default(),
        };
        let printed = std::mem::take(&mut *lock(&progress.printed));
        Called { result: called.map(returned), took: progress.took, printed }
    }

    fn pool(&self, script: &Script, folder: &Path) -> Arc<Pool> {
        let new = || {
            let (processes, threads) = match script.language {
                Language::Python => (1, self.limits.script_threads),
                Language::JavaScript => (self.limits.script_processes, 1),
            };
            let lane = |_| Lane {
                worker: Default::default(),
                permits: Arc::new(Semaphore::new(threads.clamp(1, 10_000))),
                load: AtomicUsize::new(0),
            };
            let launch = Launch {
                language: script.language,
                file: folder.join(&script.file),
                folder: folder.to_owned(),
                env: lock(&self.env).clone(),
                most_bytes: self.limits.reply_bytes,
            };
            let lanes = (0..processes.clamp(1, 1000)).map(lane).collect();
            Arc::new(Pool { launch, lanes, is_async: Mutex::default() })
        };
        lock(&self.pools).entry((folder.to_owned(), script.file.clone())).or_insert_with(new).clone()
    }
}

impl Pool {
    async fn call(
        &self,
        invocation: &Invocation<'_>,
        seat: &mut Option<Seat>,
        progress: &mut Progress,
    ) -> Result<Value, Failure> {
        let is_async = self.is_async(&invocation.script.function).await?;
        let least_loaded = || (0..self.lanes.len()).min_by_key(|n| self.lanes[*n].load.load(Ordering::Relaxed));
        let index = match seat {
            Some(seat) => seat.lane,
            None if is_async => 0,
            None => least_loaded().unwrap_or(0),
        };
        let lane = &self.lanes[index];
        lane.load.fetch_add(1, Ordering::Relaxed);
        let result = self.call_in(index, is_async, invocation, seat, progress).await;
        lane.load.fetch_sub(1, Ordering::Relaxed);
        result
    }

    async fn call_in(
        &self,
        index: usize,
        is_async: bool,
        invocation: &Invocation<'_>,
        seat: &mut Option<Seat>,
        progress: &mut Progress,
    ) -> Result<Value, Failure> {
        let Invocation { script, text, context, unknown, deadline, .. } = invocation;
        let lane = &self.lanes[index];
        let permit = if is_async { None } else { lane.permits.clone().acquire_owned().await.ok() };
        let worker = match seat {
            Some(Seat { worker, .. }) => worker.death().map_or(Ok(worker.clone()), |death| {
                Err(FailureKind::Exit.because(format!("the process that held this session is gone: {death}")))
            })?,
            None => lane.worker(&self.launch).await?,
        };
        *seat = Some(Seat { lane: index, worker: worker.clone() });
        let request = json!({"function": script.function, "text": text, "context": context, "unknown": unknown});
        let started = Instant::now();
        let sent = worker.send(request, permit);
        let id = sent.id;
        progress.printed = sent.printed.clone();
        let result = deadline.restarted().run(sent.reply()).await;
        progress.took = started.elapsed();
        if result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Timeout) {
            lane.give_up(&worker, id).await;
        }
        result
    }

    async fn is_async(&self, function: &str) -> Result<bool, Failure> {
        if let Some(known) = lock(&self.is_async).get(function) {
            return Ok(*known);
        }
        let ask = async || {
            let worker = self.lanes[0].worker(&self.launch).await?;
            worker.send(json!({"function": function}), None).reply().await
        };
        // Asking calls nothing, so it is safe to ask the successor of a worker that died meanwhile.
        let answer = match ask().await {
            Err(failure) if failure.kind == FailureKind::Exit => ask().await,
            answer => answer,
        };
        let is_async = answer.map_err(|failure| FailureKind::Setup.because(failure.message))?["value"] == true;
        lock(&self.is_async).insert(function.to_owned(), is_async);
        Ok(is_async)
    }
}

impl Lane {
    async fn worker(&self, launch: &Launch) -> Result<Arc<Worker>, Failure> {
        let mut current = self.worker.lock().await;
        match &*current {
            Some(Ok(worker)) if worker.death().is_none() => Ok(worker.clone()),
            Some(Err(failure)) => Err(failure.clone()),
            _ => current.insert(Worker::start(launch).await.map(Arc::new)).clone(),
        }
    }

    /// Cancels a call that has timed out, and kills its worker if that hangs. No new session joins it meanwhile.
    async fn give_up(&self, worker: &Worker, id: u64) {
        let _held = self.worker.lock().await;
        if timeout(SIGN_OF_LIFE, worker.send(json!({"cancel": id}), None).reply()).await.is_err() {
            worker.kill("the script's process hung in another call, and was ended");
        }
        worker.forget(id);
    }
}
