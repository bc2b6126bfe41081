//! The FilesystemObserver: snapshots and diffs, on a bounded pool of blocking threads.

use std::sync::Arc;

use ractor::ActorRef;
use rook_core::evidence::Evidence;
use rook_core::failure::Failure;
use rook_io::{Attempt, Target, observe};
use tokio::sync::{Semaphore, oneshot};

use crate::helper::{Helper, crash, task, tell};

const AT_ONCE: usize = 4;

pub(crate) struct FilesystemObserver {
    target: Arc<Target>,
    pool: Arc<Semaphore>,
}

/// With evidence, the look after the last turn; without, the one before the first.
pub(crate) struct Look {
    attempt: Arc<Attempt>,
    evidence: Option<Box<Evidence>>,
    reply: oneshot::Sender<Result<Option<Box<Evidence>>, Failure>>,
}

impl FilesystemObserver {
    pub(crate) fn new(target: Arc<Target>) -> Self {
        Self { target, pool: Arc::new(Semaphore::new(AT_ONCE)) }
    }
}

impl Helper for FilesystemObserver {
    type Request = Look;

    fn take(&mut self, Look { attempt, mut evidence, reply }: Look, _: &ActorRef<Look>) {
        let target = self.target.clone();
        let pool = self.pool.clone();
        let look = move || {
            match &mut evidence {
                Some(evidence) => observe::after(&target, &attempt, evidence),
                None => observe::before(&target, &attempt),
            }
            evidence
        };
        let work = async move {
            let _turn = pool.acquire().await;
            tokio::task::spawn_blocking(look).await.map_err(crash)
        };
        task(work, |seen| drop(reply.send(seen.flatten())));
    }
}

pub(crate) async fn look(
    observer: &ActorRef<Look>,
    attempt: &Arc<Attempt>,
    evidence: Option<Box<Evidence>>,
) -> Result<Option<Box<Evidence>>, Failure> {
    let (reply, seen) = oneshot::channel();
    tell(observer, Look { attempt: attempt.clone(), evidence, reply });
    seen.await.map_err(crash)?
}
