//! The append-only journal, the pack that it points into, and its copy in home.

use std::fmt::Write as _;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;

use rook_core::record::{JournalEvent, JournalLine, PackedAt, transcript};
use rook_core::scenario::ScenarioId;
use rook_core::secret::Masker;
use rook_core::{Context, Problem, Result};

use super::pack::{self, Frame, PackWriter};
use super::record::AttemptRecord;
use super::store::{JOURNAL, RunStore};
use crate::clock::now_ms;
use crate::home::Home;
use crate::{files, os};

/// Holding one is the sole right to write to a run.
pub struct Journal {
    file: File,
    length: u64,
    pack: PackWriter,
    transcript: Option<Transcript>,
}

/// A masked line of JSON, which knows where it belongs.
pub struct MaskedLine {
    json: String,
    destination: Destination,
    /// The documents that it vouches for.
    frame: Option<Frame>,
    /// Where they went, once it has been appended.
    pub packed: Option<PackedAt>,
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
        Self::of(masker, &JournalLine { scenario_id, attempt, ..JournalLine::about_the_run(now_ms(), event) })
    }

    pub fn of(masker: &Masker, line: &JournalLine) -> Self {
        Self { json: masker.json(line), destination: Destination::JournalAndTranscript, frame: None, packed: None }
    }

    /// The same line, which now also says where `record` is packed.
    pub fn with_record(self, record: &AttemptRecord) -> Self {
        Self { frame: Some(record.frame()), ..self }
    }

    /// A call that rook made to a model. Prompts are large and no resume needs them, so the journal does not keep it.
    pub fn model_call(masker: &Masker, call: &serde_json::Value) -> Self {
        let json = transcript::model_call(now_ms(), &masker.json(call));
        Self { json, destination: Destination::TranscriptOnly, frame: None, packed: None }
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
        let number = last_pack(run)?.saturating_add(1);
        Ok(Self { file, length, pack: PackWriter::new(&run.dir, number), transcript })
    }

    /// Appends lines with one write, after one for their records. Once this returns, `kill -9` cannot lose them.
    pub fn append(&mut self, lines: &mut [MaskedLine]) -> io::Result<()> {
        let mut group = String::with_capacity(lines.iter().map(|line| line.json.len() + 40).sum());
        for line in lines.iter_mut().filter(|line| line.destination == Destination::JournalAndTranscript) {
            line.packed = line.frame.take().map(|frame| self.pack.add(&frame));
            group.push_str(&line.json);
            if let Some(PackedAt(number, offset, length)) = line.packed {
                group.pop();
                let _ = write!(group, r#","packed":[{number},{offset},{length}]}}"#);
            }
            group.push('\n');
        }
        self.pack.flush()?;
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
}

/// The highest number that a pack has had. One that was lost whole has no file, and its number must not be used again.
pub(super) fn last_pack(run: &RunStore) -> Result<u32> {
    let mut last = pack::numbers(&run.dir).into_iter().max().unwrap_or(0);
    run.each_line_as(JournalLine::parse_for_results, |line| last = last.max(line.packed.map_or(0, |at| at.0)))?;
    Ok(last)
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
        let mut journal = Journal {
            file: File::create(&path).unwrap(),
            length: 0,
            pack: PackWriter::new("".as_ref(), 1),
            transcript: None,
        };
        let masker = Masker::default();
        let later_format = JournalLine { v: 2, ..JournalLine::about_the_run(5, JournalEvent::Start) };
        let call = MaskedLine::model_call(&masker, &serde_json::json!({"role": "judge"}));
        journal.append(&mut [MaskedLine::of(&masker, &later_format), call]).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "{\"v\":2,\"at\":5,\"event\":\"start\"}\n");
    }
}
