//! The packs: append-only files that hold every attempt's documents. Each process that writes to a run starts its own,
//! so no offset is ever used twice, and a line of the journal that outlived its bytes can always be told.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rook_core::run::record::{Documents, PackedAt};

use crate::sys::os;
use std::io::BufRead;
use std::io::BufReader;
use std::io::Seek;
use std::io::SeekFrom;

/// What every record repeats, which the compression refers to. It is part of the format, and never changes.
const DICTIONARY: &[u8] = include_bytes!("pack.dictionary");
/// A checksum of the rest, and the length of the documents.
const HEAD_BYTES: usize = 8;

/// One attempt's documents, as they are stored: a head and an LZ4 block, in base64, on a line of its own. So a run's own
/// files are all text, as programs that go through them expect.
pub struct Frame(Vec<u8>);

impl Frame {
    pub(super) fn of(documents: &str) -> Self {
        let block = lz4_flex::block::compress_with_dict(documents.as_bytes(), DICTIONARY);
        let mut bytes = [&[0; 4], &(documents.len() as u32).to_le_bytes(), block.as_slice()].concat();
        let checksum = crc32fast::hash(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        let mut line = String::with_capacity(bytes.len() / 3 * 4 + 5);
        STANDARD.encode_string(bytes, &mut line);
        Self((line + "\n").into())
    }

    fn documents(&self) -> Option<Documents> {
        let bytes = STANDARD.decode(self.0.strip_suffix(b"\n")?).ok()?;
        let (&[a, b, c, d, length @ ..], block) = bytes.split_first_chunk::<HEAD_BYTES>()?;
        if u32::from_le_bytes([a, b, c, d]) != crc32fast::hash(&bytes[4..]) {
            return None;
        }
        // A block grows at most 255 times, and a run may come from anywhere.
        let length = (u32::from_le_bytes(length) as usize).min(block.len() * 255);
        let text = lz4_flex::block::decompress_with_dict(block, length, DICTIONARY).ok()?;
        String::from_utf8(text).ok().map(Documents::from)
    }
}

pub(super) fn path(run: &Path, number: u32) -> PathBuf {
    run.join(format!("attempts-{number}.pack"))
}

/// The numbers of a run's packs, in no set order.
pub(super) fn numbers(run: &Path) -> Vec<u32> {
    let names = fs::read_dir(run).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.strip_prefix("attempts-")?.strip_suffix(".pack")?.parse().ok()).collect()
}

/// The documents of the whole records that a pack has from `offset` on.
pub(super) fn records_after(run: &Path, number: u32, offset: u64) -> impl Iterator<Item = Documents> {
    let file = File::open(path(run, number)).and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| file));
    let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| Frame([line, b"\n".into()].concat()).documents())
}

pub(super) fn read(run: &Path, PackedAt(number, offset, length): PackedAt) -> io::Result<Documents> {
    let bytes = os::read_at(&File::open(path(run, number))?, offset, length as usize);
    let frame = Frame(bytes.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("the file ends before its record does"),
        _ => error,
    })?);
    frame.documents().ok_or_else(|| io::Error::other("its record there is damaged"))
}

/// Appends to one new pack, which is made when the first frames come.
pub(super) struct PackWriter {
    path: PathBuf,
    number: u32,
    file: Option<File>,
    length: u64,
    waiting: Vec<u8>,
}

impl PackWriter {
    pub(super) fn new(run: &Path, number: u32) -> Self {
        Self { path: path(run, number), number, file: None, length: 0, waiting: Vec::new() }
    }

    /// Where the frame will be, once it is flushed.
    pub(super) fn add(&mut self, frame: &Frame) -> PackedAt {
        let offset = self.length + self.waiting.len() as u64;
        self.waiting.extend_from_slice(&frame.0);
        PackedAt(self.number, offset, frame.0.len() as u32)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.waiting);
        if bytes.is_empty() {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::options().append(true).create_new(true).open(&self.path)?),
        };
        if let Err(error) = file.write_all(&bytes) {
            // No line of the journal will point into what did arrive.
            self.length = file.metadata()?.len();
            return Err(error);
        }
        self.length += bytes.len() as u64;
        Ok(())
    }
}

/// Tells whether what the journal points to is there.
pub(super) struct PackLengths<'a> {
    run: &'a Path,
    known: std::collections::HashMap<u32, u64>,
}

impl<'a> PackLengths<'a> {
    pub(super) fn of(run: &'a Path) -> Self {
        Self { run, known: Default::default() }
    }

    pub(super) fn holds(&mut self, PackedAt(number, offset, length): PackedAt) -> bool {
        let end = offset.saturating_add(length.into());
        let known = self.known.entry(number).or_default();
        // A live run's pack grows while its journal is read.
        if *known < end {
            *known = fs::metadata(path(self.run, number)).map_or(0, |pack| pack.len());
        }
        *known >= end
    }
}
