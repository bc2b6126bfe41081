//! The Recorder: the journal on one thread, attempts' files on two, and syncing on a fourth.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ractor::ActorRef;
use rook_core::record::{AttemptId, JournalEvent};
use rook_io::lock;
use rook_io::run::{FileSyncer, Journal, MaskedLine};

use crate::context::RunContext;
use crate::handler::SyncHandler;
use crate::messages::{FilesToWrite, RecorderMessage, WriteCallback};

/// Two measured faster than one or four.
const WRITERS: usize = 2;
const MOST_LINES_PER_WRITE: usize = 1024;
const SYNC_INTERVAL: Duration = Duration::from_millis(250);
/// The attempts' files are synced on every so many syncs of the journal.
const SYNCS_PER_FULL_SYNC: u32 = 2;

/// Told of a failing disk.
pub(crate) type OnDiskError = Arc<dyn Fn(io::Error) + Send + Sync>;

/// The only writer of a run.
pub(crate) struct Recorder {
    /// `None` in a run that is not recorded, and once the record is closed.
    threads: Option<Threads>,
}

struct Threads {
    run: Arc<RunContext>,
    lines: Sender<QueuedLine>,
    files: Sender<Box<FilesToWrite>>,
    /// Dropping it stops the thread that syncs.
    stop_syncing: Sender<()>,
    journal: JoinHandle<Journal>,
    writers: Vec<JoinHandle<()>>,
    syncer: Arc<FileSyncer>,
    on_error: OnDiskError,
}

type QueuedLine = (MaskedLine, Option<WriteCallback>);

impl Recorder {
    /// Without a `journal`, nothing is written, and every callback is told that all is well.
    pub(crate) fn start(
        run: &Arc<RunContext>,
        journal: Option<Journal>,
        on_error: OnDiskError,
    ) -> rook_core::Result<Self> {
        let threads = journal.map(|journal| Threads::start(run, journal, on_error)).transpose()?;
        Ok(Self { threads })
    }
}

impl SyncHandler for Recorder {
    type Message = RecorderMessage;

    fn handle(&mut self, message: RecorderMessage, _: &ActorRef<RecorderMessage>) {
        // A send fails only if a thread has panicked, and then the dropped callback tells its holder.
        match (&self.threads, message) {
            (Some(threads), RecorderMessage::Event { attempt_id, event, on_written }) => {
                let _ = threads.lines.send((line(&threads.run, attempt_id, event), on_written));
            }
            (Some(threads), RecorderMessage::Files(files)) => {
                let _ = threads.files.send(files);
            }
            (Some(threads), RecorderMessage::ModelCall(call)) => {
                let _ = threads.lines.send((MaskedLine::model_call(&threads.run.masker, &call), None));
            }
            (_, RecorderMessage::Close(on_written)) => {
                let threads = self.threads.take();
                tokio::task::spawn_blocking(move || on_written(threads.is_none_or(Threads::close)));
            }
            (None, RecorderMessage::Event { on_written: Some(on_written), .. }) => on_written(true),
            (None, RecorderMessage::Files(files)) => (files.on_written)(true),
            (None, RecorderMessage::Event { on_written: None, .. } | RecorderMessage::ModelCall(_)) => {}
        }
    }
}

impl Threads {
    fn start(run: &Arc<RunContext>, journal: Journal, on_error: OnDiskError) -> rook_core::Result<Self> {
        let attempts = run.entries.iter().map(|entry| entry.attempts as usize).sum();
        let syncer = Arc::new(journal.syncer(&run.store, attempts)?);
        let (lines, lines_to_append) = mpsc::channel();
        let (files, files_to_write) = mpsc::channel();
        let (stop_syncing, stopped) = mpsc::channel();

        let files_to_write = Arc::new(Mutex::new(files_to_write));
        let spawn_writer = |_| {
            let run = run.clone();
            let queue = files_to_write.clone();
            let lines = lines.clone();
            let on_error = on_error.clone();
            thread::spawn(move || write_files(&run, &queue, &lines, &on_error))
        };
        let writers = (0..WRITERS).map(spawn_writer).collect();

        let on_journal_error = on_error.clone();
        let journal = thread::spawn(move || append_groups(journal, &lines_to_append, &on_journal_error));

        let on_sync_error = on_error.clone();
        let to_sync = syncer.clone();
        thread::spawn(move || sync_often(&to_sync, &stopped, &on_sync_error));

        Ok(Self { run: run.clone(), lines, files, stop_syncing, journal, writers, syncer, on_error })
    }

    /// Returns whether everything reached the disk.
    fn close(self) -> bool {
        drop((self.files, self.lines, self.stop_syncing));
        let written = self.writers.into_iter().all(|writer| writer.join().is_ok());
        let Ok(mut journal) = self.journal.join() else { return false };
        let end = line(&self.run, None, JournalEvent::End);
        let ended = journal.append(&[end]).and_then(|()| self.syncer.sync_all());
        ended.map_err(&*self.on_error).is_ok() && written
    }
}

fn line(run: &RunContext, attempt_id: Option<AttemptId>, event: JournalEvent) -> MaskedLine {
    let about = attempt_id.map(|attempt_id| (&run.entry(attempt_id).scenario_id, attempt_id.attempt));
    MaskedLine::event(&run.masker, about, event.with_masks_as_typed())
}

fn append_groups(mut journal: Journal, queue: &Receiver<QueuedLine>, on_error: &OnDiskError) -> Journal {
    while let Ok(first) = queue.recv() {
        let group = [first].into_iter().chain(queue.try_iter().take(MOST_LINES_PER_WRITE));
        let (lines, callbacks): (Vec<_>, Vec<_>) = group.unzip();
        let written = journal.append(&lines).map_err(&**on_error).is_ok();
        for on_written in callbacks.into_iter().flatten() {
            on_written(written);
        }
    }
    journal
}

fn write_files(
    run: &RunContext,
    queue: &Mutex<Receiver<Box<FilesToWrite>>>,
    lines: &Sender<QueuedLine>,
    on_error: &OnDiskError,
) {
    // In a closure, so that the lock is not held while the files are written.
    let next = || lock(queue).recv();
    while let Ok(next) = next() {
        let FilesToWrite { attempt_id, files, event, on_written } = *next;
        match run.stored(attempt_id).write(&files, &run.masker) {
            Ok(()) => drop(lines.send((line(run, Some(attempt_id), event), Some(on_written)))),
            Err(error) => {
                on_error(error);
                on_written(false);
            }
        }
    }
}

fn sync_often(syncer: &FileSyncer, stopped: &Receiver<()>, on_error: &OnDiskError) {
    for round in 1_u32.. {
        if stopped.recv_timeout(SYNC_INTERVAL) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        let synced = if round % SYNCS_PER_FULL_SYNC == 0 { syncer.sync_all() } else { syncer.sync_journal() };
        synced.unwrap_or_else(&**on_error);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rook_core::record::AttemptState;

    use crate::testing::{Fixture, answer};

    #[tokio::test(start_paused = true)]
    async fn the_journal_knows_of_a_turn_before_the_agent_does() {
        let fixture = Fixture::new("", 1);
        let engine = fixture.recorded(1);
        let store = fixture.store();
        let fixture = fixture.replying(move |_| {
            let state = store.state().unwrap();
            let is_noted = matches!(&state.rows[0].attempts[0], AttemptState::Open(open) if open.sent.is_some());
            (Duration::ZERO, answer(if is_noted { "ok" } else { "too early" }))
        });
        fixture.run_engine(engine).await;
        let state = fixture.state();
        assert!(state.ended && state.is_complete());
        assert_eq!(fixture.store().attempt(&state.rows[0].entry, 1).evidence().unwrap().output, "ok");
    }

    #[tokio::test(start_paused = true)]
    async fn files_that_cannot_be_written_halt_the_run_and_give_no_verdict() {
        let fixture = Fixture::new("", 1);
        let engine = fixture.recorded(1);
        let in_the_way = fixture.store().attempt(&fixture.state().rows[0].entry, 1);
        std::fs::write(in_the_way.location(), "not a folder").unwrap();
        let run = fixture.run_engine(engine).await;
        assert!(run.halts[0].starts_with("the run cannot be written to disk"), "{:?}", run.halts);
        assert!(run.finished.is_empty() && !fixture.state().is_complete());
    }
}
