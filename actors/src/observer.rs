//! The FilesystemObserver: snapshots and diffs, on a bounded pool of blocking threads.

use std::sync::Arc;

use ractor::ActorRef;
use rook_core::observe::evidence::failure::Failure;
use rook_io::{Target, observe};
use tokio::sync::{Semaphore, oneshot};

use crate::handler::{SyncHandler, crash, spawn_task};
use crate::messages::ObserverMessage;

const AT_ONCE: usize = 4;

/// Keeps hashing off the threads that serve conversations.
pub(crate) struct FilesystemObserver {
    target: Arc<Target>,
    pool: Arc<Semaphore>,
}

impl SyncHandler for FilesystemObserver {
    type Message = ObserverMessage;

    fn handle(&mut self, message: ObserverMessage, _: &ActorRef<ObserverMessage>) {
        let target = self.target.clone();
        match message {
            ObserverMessage::Baseline { attempt, reply } => {
                self.run(reply, move || observe::folders::before(&target, &attempt))
            }
            ObserverMessage::Compare { attempt, mut evidence, reply } => self.run(reply, move || {
                observe::folders::after(&target, &attempt, &mut evidence);
                evidence
            }),
        }
    }
}

impl FilesystemObserver {
    pub(crate) fn new(target: Arc<Target>) -> Self {
        Self { target, pool: Arc::new(Semaphore::new(AT_ONCE)) }
    }

    fn run<T: Send + 'static>(
        &self,
        reply: oneshot::Sender<Result<T, Failure>>,
        hashing: impl FnOnce() -> T + Send + 'static,
    ) {
        let pool = self.pool.clone();
        let work = async move {
            let _permit = pool.acquire().await;
            tokio::task::spawn_blocking(hashing).await.map_err(crash)
        };
        spawn_task(work, |result| drop(reply.send(result.flatten())));
    }
}

#[cfg(test)]
mod tests {
    use rook_core::observe::evidence::FileState;

    use crate::testing::{Fixture, answer, seconds};

    /// Each scenario's changes, where the agent deletes `out/<scenario>` during its turn.
    async fn changes(slots: usize) -> Vec<Vec<(String, bool)>> {
        let fixture = Fixture::new("observe: {filesystem: [out]}", 2);
        let out = fixture.root().join("out");
        for name in ["S0", "S1", "untouched"] {
            rook_io::sys::files::write(&out.join(name), "x").unwrap();
        }
        let fixture = fixture.replying(move |seen| {
            std::fs::remove_file(out.join(&seen.scenario)).unwrap();
            (seconds(1.0), answer("ok"))
        });
        let mut all = Vec::new();
        for finished in fixture.run(slots).await.finished {
            let changes = finished.evidence.unwrap().files.unwrap().changes;
            assert!(changes.iter().all(|change| change.state == FileState::Deleted));
            all.push(changes.into_iter().map(|change| (change.path, change.attributed)).collect());
        }
        all
    }

    #[tokio::test(start_paused = true)]
    async fn an_attempt_that_runs_alone_owns_its_changes() {
        assert_eq!(changes(1).await, [[("S0".to_owned(), true)], [("S1".to_owned(), true)]]);
    }

    #[tokio::test(start_paused = true)]
    async fn changes_seen_during_an_overlap_belong_to_nobody() {
        let changes = changes(2).await.concat();
        assert!(changes.len() >= 2 && changes.iter().all(|(_, attributed)| !attributed), "{changes:?}");
    }
}
