//! The Recorder: the journal on one thread, attempts' files on two, and syncing on a fourth.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ractor::ActorRef;
use rook_core::machine::admission::Job;
use rook_core::record::JournalEvent;
use rook_io::lock;
use rook_io::run::{self, AttemptFiles, Durability, Journal};

use crate::engine::Shared;
use crate::helper::Helper;

/// Two measured faster than one or four.
const WRITERS: usize = 2;
const SYNC_INTERVAL: Duration = Duration::from_millis(250);
/// The attempts' files are synced on every so many syncs of the journal.
const SYNCS_PER_FULL_SYNC: u32 = 2;

/// Told whether the record was written.
pub(crate) type Receipt = Box<dyn FnOnce(bool) + Send>;
/// Told of a failing disk.
type Alarm = Arc<dyn Fn(io::Error) + Send + Sync>;

pub(crate) enum Record {
    Note {
        job: Option<Job>,
        note: JournalEvent,
        receipt: Option<Receipt>,
    },
    /// The note follows the files, since it says that they are whole.
    Files {
        job: Job,
        files: Box<AttemptFiles>,
        note: JournalEvent,
        receipt: Receipt,
    },
    /// A model call, which goes to the home transcript alone.
    Aside(serde_json::Value),
    Close(Receipt),
}

pub(crate) struct Recorder(Option<Threads>);

struct Threads {
    shared: Arc<Shared>,
    lines: Sender<Entry>,
    folders: Sender<Record>,
    stop_syncing: Sender<()>,
    journal: JoinHandle<Journal>,
    writers: Vec<JoinHandle<()>>,
    durability: Arc<Durability>,
    alarm: Alarm,
}

type Entry = (run::MaskedLine, Option<Receipt>);

impl Recorder {
    pub(crate) fn start(shared: &Arc<Shared>, journal: Option<Journal>, alarm: Alarm) -> rook_core::Result<Self> {
        let Some(journal) = journal else { return Ok(Self(None)) };
        let attempts = shared.setup.entries.iter().map(|entry| entry.attempts as usize).sum();
        let durability = Arc::new(journal.durability(&shared.setup.run, attempts)?);
        let (lines, to_append) = mpsc::channel();
        let (folders, to_write) = mpsc::channel();
        let (stop_syncing, stopped) = mpsc::channel();
        let to_write = Arc::new(Mutex::new(to_write));
        let writer = |_| {
            let shared = shared.clone();
            let queue = to_write.clone();
            let lines = lines.clone();
            let alarm = alarm.clone();
            thread::spawn(move || write_folders(&shared, &queue, &lines, &alarm))
        };
        let writers = (0..WRITERS).map(writer).collect();
        let for_journal = alarm.clone();
        let for_sync = alarm.clone();
        let syncing = durability.clone();
        let journal = thread::spawn(move || append_groups(journal, &to_append, &for_journal));
        thread::spawn(move || sync_often(&syncing, &stopped, &for_sync));
        Ok(Self(Some(Threads {
            shared: shared.clone(),
            lines,
            folders,
            stop_syncing,
            journal,
            writers,
            durability,
            alarm,
        })))
    }
}

impl Helper for Recorder {
    type Request = Record;

    fn take(&mut self, record: Record, _: &ActorRef<Record>) {
        // A send fails only if a thread has panicked, and then the dropped receipt tells its holder.
        match (&self.0, record) {
            (Some(threads), Record::Note { job, note, receipt }) => {
                drop(threads.lines.send((line(&threads.shared, job, note), receipt)))
            }
            (Some(threads), files @ Record::Files { .. }) => drop(threads.folders.send(files)),
            (Some(threads), Record::Aside(call)) => {
                drop(threads.lines.send((run::MaskedLine::model_call(&threads.shared.setup.masker, &call), None)))
            }
            (None, Record::Aside(_)) => {}
            (_, Record::Close(receipt)) => {
                let threads = self.0.take();
                thread::spawn(move || receipt(threads.is_none_or(Threads::close)));
            }
            (None, Record::Note { receipt, .. }) => receipt.into_iter().for_each(|receipt| receipt(true)),
            (None, Record::Files { receipt, .. }) => receipt(true),
        }
    }
}

impl Threads {
    fn close(self) -> bool {
        drop((self.folders, self.lines, self.stop_syncing));
        let written = self.writers.into_iter().all(|writer| writer.join().is_ok());
        let Ok(mut journal) = self.journal.join() else { return false };
        let ended =
            journal.append(&[line(&self.shared, None, JournalEvent::End)]).and_then(|()| self.durability.sync_all());
        ended.map_err(&*self.alarm).is_ok() && written
    }
}

fn line(shared: &Shared, job: Option<Job>, note: JournalEvent) -> run::MaskedLine {
    run::MaskedLine::event(&shared.setup.masker, job.map(|job| (&shared.entry(job).scenario_id, job.attempt)), note)
}

fn append_groups(mut journal: Journal, queue: &Receiver<Entry>, alarm: &Alarm) -> Journal {
    while let Ok(first) = queue.recv() {
        let (lines, receipts): (Vec<_>, Vec<_>) = [first].into_iter().chain(queue.try_iter().take(1024)).unzip();
        let written = journal.append(&lines).map_err(&**alarm).is_ok();
        for receipt in receipts.into_iter().flatten() {
            receipt(written);
        }
    }
    journal
}

fn write_folders(shared: &Shared, queue: &Mutex<Receiver<Record>>, lines: &Sender<Entry>, alarm: &Alarm) {
    let next = || lock(queue).recv();
    while let Ok(Record::Files { job, files, note, receipt }) = next() {
        match files.write(&shared.setup.masker).map_err(&**alarm) {
            Ok(()) => drop(lines.send((line(shared, Some(job), note), Some(receipt)))),
            Err(()) => receipt(false),
        }
    }
}

fn sync_often(durability: &Durability, stopped: &Receiver<()>, alarm: &Alarm) {
    for round in (1..).take_while(|_| stopped.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout)) {
        let synced = if round % SYNCS_PER_FULL_SYNC == 0 { durability.sync_all() } else { durability.sync_journal() };
        synced.unwrap_or_else(&**alarm);
    }
}
