//! The index of a large run: where each scenario's lines are in the plan and the journal. It is only a shortcut, and is
//! passed over when either file has changed.
//!
//! It has one number a line, in 16 hex digits: the two files' lengths, then one for each of their lines, in order. That
//! number is 24 bits of the CRC-32 of its scenario's id, a bit that is set for the journal, and 39 bits of offset.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

use memchr::memmem::Finder;
use rook_core::{Context, Result};

use super::store::{JOURNAL, PLAN, RunStore};
use crate::sys::{files, os};

pub(super) const INDEX: &str = "lines.index";
/// A shorter journal is read whole in a few milliseconds.
const LEAST_JOURNAL_BYTES: u64 = 256 << 10;
const LINE_BYTES: u64 = 17;
const OFFSET_BITS: u32 = 39;
const INDEXED: [&str; 2] = [PLAN, JOURNAL];

impl RunStore {
    pub fn write_index(&self) -> Result<()> {
        let lengths = self.indexed_lengths().context(|| self.damaged(JOURNAL))?;
        let is_too_long = lengths.iter().any(|length| length >> OFFSET_BITS > 0);
        if lengths[1] < LEAST_JOURNAL_BYTES || is_too_long || self.current_index().is_some() {
            return Ok(());
        }
        let mut numbers = Vec::new();
        for (file, name) in (0..).zip(INDEXED) {
            add_lines(self.lines(name)?, file, &mut numbers).context(|| self.damaged(name))?;
        }
        numbers.sort_unstable();
        let all = || lengths.iter().chain(&numbers);
        files::write_with(&self.dir.join(INDEX), &|file| all().try_for_each(|n| writeln!(file, "{n:016x}")))
    }

    /// The lines of the plan and of the journal that may be about `id`, in order, if there is a current index.
    pub(super) fn lines_about(&self, id: &str) -> Option<[Vec<String>; 2]> {
        let index = self.current_index()?;
        let wanted = key(id.as_bytes());
        let count = index.metadata().ok()?.len() / LINE_BYTES;
        let mut unsearched = 2..count;
        while !unsearched.is_empty() {
            let middle = unsearched.start.midpoint(unsearched.end);
            unsearched =
                if number_at(&index, middle)? < wanted { middle + 1..unsearched.end } else { unsearched.start..middle };
        }
        let mut files = [self.lines(PLAN).ok()?, self.lines(JOURNAL).ok()?];
        let mut lines = [Vec::new(), Vec::new()];
        let has_the_key = |number: &u64| (number ^ wanted) >> (OFFSET_BITS + 1) == 0;
        for number in (unsearched.start..count).map_while(|n| number_at(&index, n)).take_while(has_the_key) {
            let file = (number >> OFFSET_BITS & 1) as usize;
            let mut line = String::new();
            files[file].seek(SeekFrom::Start(number & ((1 << OFFSET_BITS) - 1))).ok()?;
            files[file].read_line(&mut line).ok()?;
            lines[file].push(line);
        }
        Some(lines)
    }

    /// The index, unless the plan or the journal has changed in length since it was written.
    fn current_index(&self) -> Option<File> {
        let index = File::open(self.dir.join(INDEX)).ok()?;
        ([number_at(&index, 0)?, number_at(&index, 1)?] == self.indexed_lengths().ok()?).then_some(index)
    }

    fn indexed_lengths(&self) -> io::Result<[u64; 2]> {
        Ok([fs::metadata(self.dir.join(PLAN))?.len(), fs::metadata(self.dir.join(JOURNAL))?.len()])
    }
}

fn number_at(index: &File, line: u64) -> Option<u64> {
    let digits = os::read_at(index, line * LINE_BYTES, LINE_BYTES as usize - 1).ok()?;
    u64::from_str_radix(str::from_utf8(&digits).ok()?, 16).ok()
}

/// An id needs no escapes, and is among a line's first keys, so no line is parsed.
fn add_lines(mut lines: BufReader<File>, file: u64, numbers: &mut Vec<u64>) -> io::Result<()> {
    const FIRST_KEYS_BYTES: usize = 64;
    let id_key = Finder::new(r#""scenario_id":""#);
    let mut line = Vec::new();
    let mut offset = 0;
    while lines.read_until(b'\n', &mut line)? > 0 {
        if let Some(at) = id_key.find(&line[..line.len().min(FIRST_KEYS_BYTES)]) {
            let id = line[at + id_key.needle().len()..].split(|byte| *byte == b'"').next().unwrap_or_default();
            numbers.push(key(id) | file << OFFSET_BITS | offset);
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(())
}

fn key(id: &[u8]) -> u64 {
    u64::from(crc32fast::hash(id)) << (OFFSET_BITS + 1)
}
