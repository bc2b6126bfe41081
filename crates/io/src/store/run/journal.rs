//! The append-only journal, and the pack that it points into.

use std::fmt::Write as _;
use std::fs::{File, TryLockError};
use std::io::{self, Write};

use rook_core::run::record::{JournalLine, PackedAt};
use rook_core::{Context, Problem, Result};

use super::checksum;
use super::line::{Destination, MaskedLine};
use super::pack::{self, PackWriter};
use super::store::{JOURNAL, RunStore};
use super::transcript::Transcript;
use crate::sys::{files, os};

/// Holding one is the sole right to write to a run.
pub struct Journal {
    file: File,
    length: u64,
    pack: PackWriter,
    transcript: Option<Transcript>,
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
        let mut group = String::with_capacity(lines.iter().map(|line| line.json.len() + 60).sum());
        for line in lines.iter_mut().filter(|line| line.destination == Destination::JournalAndTranscript) {
            line.packed = line.frame.take().map(|frame| self.pack.add(&frame));
            let start = group.len();
            group.push_str(&line.json);
            if let Some(PackedAt(number, offset, length)) = line.packed {
                group.pop();
                let _ = write!(group, r#","packed":[{number},{offset},{length}]}}"#);
            }
            checksum::seal(&mut group, start);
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

#[cfg(test)]
mod tests {
    use std::fs;

    use rook_core::run::record::JournalEvent;
    use rook_core::secret::Masker;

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
        let written = checksum::opened(fs::read_to_string(path).unwrap()).unwrap();
        assert_eq!(written, r#"{"v":2,"at":5,"event":"start"}"#);
    }
}
