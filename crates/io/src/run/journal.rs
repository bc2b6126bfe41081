//! The append-only journal, its copy in home, and getting a run onto the disk itself.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;

use rook_core::record::{FORMAT, JournalEvent, JournalLine, transcript};
use rook_core::scenario::ScenarioId;
use rook_core::secret::Masker;
use rook_core::{Context, Problem, Result};

use super::store::{JOURNAL, RunStore};
use crate::clock::now_ms;
use crate::home::Home;
use crate::{files, os};

/// Holding one is the sole right to write to a run.
pub struct Journal {
    file: File,
    length: u64,
    transcript: Option<Transcript>,
}

/// A masked line of JSON, which knows where it belongs.
pub struct MaskedLine {
    json: String,
    destination: Destination,
}

#[derive(PartialEq)]
enum Destination {
    JournalAndTranscript,
    TranscriptOnly,
}

impl MaskedLine {
    /// An event of one attempt, or of the run.
    pub fn event(masker: &Masker, about: Option<(&ScenarioId, u32)>, event: JournalEvent) -> Self {
        let scenario_id = about.map(|(id, _)| id.clone());
        let attempt = about.map_or(0, |(_, attempt)| attempt);
        Self::of(masker, &JournalLine { v: FORMAT, at: now_ms(), scenario_id, attempt, event })
    }

    pub fn of(masker: &Masker, line: &JournalLine) -> Self {
        Self { json: masker.json(line), destination: Destination::JournalAndTranscript }
    }

    /// A call that rook made to a model. Prompts are large and no resume needs them, so the journal does not keep it.
    pub fn model_call(masker: &Masker, call: &serde_json::Value) -> Self {
        let json = transcript::model_call(now_ms(), &masker.json(call));
        Self { json, destination: Destination::TranscriptOnly }
    }
}

impl Journal {
    /// Locks the journal, and cuts off a last line that a kill left half written.
    pub fn open(run: &RunStore, transcript: Option<Transcript>) -> Result<Self> {
        let path = run.dir.join(JOURNAL);
        let cannot = || format!("cannot write to {}", path.display());
        let file = File::options().read(true).append(true).open(&path).context(cannot)?;
        let is_taken = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        // `status` holds the lock for an instant, to see whether the run is live.
        if is_taken() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        if is_taken() {
            return Err(Problem::new(format!("another rook is writing to the run {}", files::name(&run.dir)))
                .remedy("Wait for it to end, or stop it."));
        }
        let length = whole_length(&file).context(cannot)?;
        file.set_len(length).context(cannot)?;
        Ok(Self { file, length, transcript })
    }

    /// Appends lines with one write. Once this returns, `kill -9` cannot lose them.
    pub fn append(&mut self, lines: &[MaskedLine]) -> io::Result<()> {
        let kept = lines.iter().filter(|line| line.destination == Destination::JournalAndTranscript);
        let group: String = kept.flat_map(|line| [&line.json, "\n"]).collect();
        if let Err(error) = self.file.write_all(group.as_bytes()) {
            // Half a line must not come to stand before a later whole one.
            let _ = self.file.set_len(self.length);
            return Err(error);
        }
        self.length += group.len() as u64;
        self.transcript =
            self.transcript.take().and_then(|mut transcript| transcript.append(lines).ok().map(|()| transcript));
        Ok(())
    }

    pub fn syncer(&self, run: &RunStore, attempts: usize) -> Result<FileSyncer> {
        let journal = File::open(run.dir.join(JOURNAL)).context(|| "cannot open the journal")?;
        Ok(FileSyncer { journal, small_run: (attempts <= 20).then(|| run.dir.clone()) })
    }
}

/// The length up to the end of the last whole line.
fn whole_length(file: &File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    while end > 0 {
        let start = end.saturating_sub(1 << 16);
        match os::read_at(file, start, (end - start) as usize)?.iter().rposition(|byte| *byte == b'\n') {
            Some(at) => return Ok(start + at as u64 + 1),
            None => end = start,
        }
    }
    Ok(0)
}

/// Syncs a run in groups: a sync for each file costs about ten times as much.
pub struct FileSyncer {
    journal: File,
    /// Syncing the whole file system also waits for other programs' data, which a small run should not.
    small_run: Option<PathBuf>,
}

impl FileSyncer {
    pub fn sync_journal(&self) -> io::Result<()> {
        self.journal.sync_data()
    }

    pub fn sync_all(&self) -> io::Result<()> {
        let Some(dir) = &self.small_run else { return os::sync_file_system(&self.journal) };
        let files =
            files::below(dir)?.into_iter().filter_map(|path| os::open_regular(&path).ok()).map(|(file, _)| file);
        let files: Vec<_> = files.chain([File::open(dir)?]).collect();
        // Syncs that wait together share one flush of the disk.
        std::thread::scope(|scope| {
            let syncing = files
                .chunks(files.len().div_ceil(4))
                .map(|own| scope.spawn(|| own.iter().try_for_each(File::sync_data)));
            syncing.collect::<Vec<_>>().into_iter().try_for_each(|thread| thread.join().unwrap_or(Ok(())))
        })
    }
}

/// A session's `transcript.jsonl` in home. It is a convenience: if it cannot be written, the run goes on.
pub struct Transcript {
    file: File,
    dir: PathBuf,
}

impl Transcript {
    pub fn start(home: &Home) -> Result<Self> {
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S%.3fZ").to_string();
        let dir = home.sessions().join(format!("{now}-{}", &uuid::Uuid::new_v4().simple().to_string()[..6]));
        let created = os::create_private_folder(&dir).and_then(|()| File::create(dir.join("transcript.jsonl")));
        let file = created
            .and_then(|file| file.lock().map(|()| file))
            .context(|| format!("no transcript is kept: {}", dir.display()))?;
        Ok(Self { file, dir })
    }

    pub fn append(&mut self, lines: &[MaskedLine]) -> io::Result<()> {
        let mut group = String::new();
        let mut stored = Ok(());
        let blobs = self.dir.join("blobs");
        let mut store = |hash: &str, text: &str| {
            if stored.is_ok() && !blobs.join(hash).exists() {
                stored = fs::create_dir_all(&blobs).and_then(|()| fs::write(blobs.join(hash), text));
            }
        };
        for line in lines {
            group.push_str(&transcript::line(&line.json, &mut store));
            group.push('\n');
        }
        stored.and_then(|()| self.file.write_all(group.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_a_line_goes_does_not_depend_on_its_version() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(JOURNAL);
        let mut journal = Journal { file: File::create(&path).unwrap(), length: 0, transcript: None };
        let masker = Masker::default();
        let later_format = JournalLine { v: 2, at: 5, scenario_id: None, attempt: 0, event: JournalEvent::Start };
        let call = MaskedLine::model_call(&masker, &serde_json::json!({"role": "judge"}));
        journal.append(&[MaskedLine::of(&masker, &later_format), call]).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "{\"v\":2,\"at\":5,\"event\":\"start\"}\n");
    }
}
