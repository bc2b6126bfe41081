//! The Recorder: the journal and its pack on one thread, attempts' folders on two, and syncing on a fourth.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ractor::ActorRef;
use rook_core::run::record::JournalEvent;
use rook_io::lock;
use rook_io::store::run::{FileSyncer, Journal, MaskedLine};

use crate::context::RunContext;
use crate::handler::SyncHandler;
use crate::messages::{ReadyRecord, RecorderMessage, WriteCallback, WriteFailed, tell};

/// Two measured faster than one or four.
const WRITERS: usize = 2;
/// Each holds the lines of one round of the runtime, or the line of one folder.
const MOST_BATCHES_PER_WRITE: usize = 256;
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
    /// Waking the journal's thread costs more than a line does, so lines go to it together.
    waiting: Vec<QueuedLine>,
    lines: Sender<Vec<QueuedLine>>,
    files: Sender<QueuedRecord>,
    files_to_write: Arc<Mutex<Receiver<QueuedRecord>>>,
    /// Dropping it stops the thread that syncs.
    stop_syncing: Sender<()>,
    journal: JoinHandle<Journal>,
    /// Started as they are needed.
    writers: Vec<JoinHandle<()>>,
    syncer: Arc<FileSyncer>,
    on_error: OnDiskError,
}

type QueuedLine = (MaskedLine, Option<WriteCallback>);
type QueuedRecord = (Box<ReadyRecord>, WriteCallback);

impl Recorder {
    /// Without a `journal`, nothing is written, and every callback is told that all is well.
    pub(crate) fn start(run: &Arc<RunContext>, journal: Option<Journal>, on_error: OnDiskError) -> Self {
        Self { threads: journal.map(|journal| Threads::start(run, journal, on_error)) }
    }
}

impl SyncHandler for Recorder {
    type Message = RecorderMessage;

    fn handle(&mut self, message: RecorderMessage, myself: &ActorRef<RecorderMessage>) {
        match (&mut self.threads, message) {
            (Some(threads), RecorderMessage::Event { attempt_id, event, on_written }) => {
                threads.add(threads.run.line(attempt_id, event), on_written, myself);
            }
            (Some(threads), RecorderMessage::Record(record, on_written)) if record.files.is_none() => {
                threads.add(record.line, Some(on_written), myself);
            }
            (Some(threads), RecorderMessage::Record(record, on_written)) => threads.write(record, on_written),
            (Some(threads), RecorderMessage::ModelCall(call)) => {
                threads.add(MaskedLine::model_call(&threads.run.masker, &call), None, myself);
            }
            (Some(threads), RecorderMessage::Flush) => threads.flush(),
            (_, RecorderMessage::Close(on_written)) => {
                let threads = self.threads.take();
                tokio::task::spawn_blocking(move || on_written(threads.map_or(Ok(()), Threads::close).map(|()| None)));
            }
            (
                None,
                RecorderMessage::Event { on_written: Some(on_written), .. } | RecorderMessage::Record(_, on_written),
            ) => {
                on_written(Ok(None));
            }
            (None, RecorderMessage::Event { .. } | RecorderMessage::ModelCall(_) | RecorderMessage::Flush) => {}
        }
    }
}

// A send fails only if a thread has panicked, and then the dropped callback tells its holder.
impl Threads {
    fn start(run: &Arc<RunContext>, journal: Journal, on_error: OnDiskError) -> Self {
        let attempts = run.entries.iter().map(|entry| entry.attempts as usize).sum();
        let syncer = Arc::new(FileSyncer::new(&run.store, run.folders, attempts));
        let (lines, lines_to_append) = mpsc::channel();
        let (files, files_to_write) = mpsc::channel();
        let (stop_syncing, stopped) = mpsc::channel();

        let on_journal_error = on_error.clone();
        let journal = thread::spawn(move || append_groups(journal, &lines_to_append, &on_journal_error));

        let on_sync_error = on_error.clone();
        let to_sync = syncer.clone();
        thread::spawn(move || sync_often(&to_sync, &stopped, &on_sync_error));

        Self {
            run: run.clone(),
            waiting: Vec::new(),
            lines,
            files,
            files_to_write: Arc::new(Mutex::new(files_to_write)),
            stop_syncing,
            journal,
            writers: Vec::new(),
            syncer,
            on_error,
        }
    }

    fn add(&mut self, line: MaskedLine, on_written: Option<WriteCallback>, myself: &ActorRef<RecorderMessage>) {
        if self.waiting.is_empty() {
            let myself = myself.clone();
            tokio::spawn(async move {
                // The tasks that are ready now run first.
                tokio::task::yield_now().await;
                tell(&myself, RecorderMessage::Flush);
            });
        }
        self.waiting.push((line, on_written));
    }

    fn flush(&mut self) {
        if !self.waiting.is_empty() {
            let _ = self.lines.send(std::mem::take(&mut self.waiting));
        }
    }

    fn write(&mut self, record: Box<ReadyRecord>, on_written: WriteCallback) {
        // The attempt's earlier lines must not come to follow this one.
        self.flush();
        if self.writers.len() < WRITERS {
            let run = self.run.clone();
            let queue = self.files_to_write.clone();
            let lines = self.lines.clone();
            let on_error = self.on_error.clone();
            self.writers.push(thread::spawn(move || write_files(&run, &queue, &lines, &on_error)));
        }
        let _ = self.files.send((record, on_written));
    }

    /// Waits until everything has reached the disk.
    fn close(mut self) -> Result<(), WriteFailed> {
        self.flush();
        drop((self.files, self.lines, self.stop_syncing));
        let written = self.writers.into_iter().all(|writer| writer.join().is_ok());
        let mut journal = self.journal.join().map_err(|_| WriteFailed)?;
        let ended = journal.append(&mut [self.run.line(None, JournalEvent::End)]).and_then(|()| self.syncer.sync_all());
        if ended.map_err(&*self.on_error).is_ok() && written { Ok(()) } else { Err(WriteFailed) }
    }
}

fn append_groups(mut journal: Journal, queue: &Receiver<Vec<QueuedLine>>, on_error: &OnDiskError) -> Journal {
    while let Ok(first) = queue.recv() {
        let group = first.into_iter().chain(queue.try_iter().take(MOST_BATCHES_PER_WRITE).flatten());
        let (mut lines, callbacks): (Vec<_>, Vec<_>) = group.unzip();
        let is_written = journal.append(&mut lines).map_err(&**on_error).is_ok();
        for (line, on_written) in lines.iter().zip(callbacks) {
            if let Some(on_written) = on_written {
                on_written(if is_written { Ok(line.packed) } else { Err(WriteFailed) });
            }
        }
    }
    journal
}

fn write_files(
    run: &RunContext,
    queue: &Mutex<Receiver<QueuedRecord>>,
    lines: &Sender<Vec<QueuedLine>>,
    on_error: &OnDiskError,
) {
    // In a closure, so that the lock is not held while the files are written.
    let next = || lock(queue).recv();
    while let Ok((record, on_written)) = next() {
        let ReadyRecord { line, files } = *record;
        let written = files.map_or(Ok(()), |(attempt_id, files)| {
            run.stored(attempt_id).write_files(&files, || run.snapshots.file(run.entry(attempt_id), &run.masker))
        });
        match written {
            Ok(()) => drop(lines.send(vec![(line, Some(on_written))])),
            Err(error) => {
                on_error(error);
                on_written(Err(WriteFailed));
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

    use rook_core::run::record::AttemptState;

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
        assert_eq!(fixture.store().attempt(&state, &state.rows[0], 1).evidence().unwrap().output, "ok");
    }

    #[tokio::test(start_paused = true)]
    async fn files_that_cannot_be_written_halt_the_run_and_give_no_verdict() {
        let fixture = Fixture::new("", 1);
        let engine = fixture.recorded(1);
        let state = fixture.state();
        std::fs::write(fixture.store().attempt(&state, &state.rows[0], 1).folder(), "not a folder").unwrap();
        let run = fixture.run_engine(engine).await;
        assert!(run.halts[0].starts_with("the run cannot be written to disk"), "{:?}", run.halts);
        assert!(run.finished.is_empty() && !fixture.state().is_complete());
    }
}
