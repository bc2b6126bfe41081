//! The copy of a command's journal lines and model calls that is kept in home.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::path::PathBuf;

use rook_core::run::record::transcript;
use rook_core::{Context, Result};

use super::line::MaskedLine;
use crate::sys::os;
use crate::workspace::home::Home;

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
        let mut group = String::with_capacity(lines.iter().map(|line| line.json.len().min(1024) + 1).sum());
        let mut stored = Ok(());
        let blobs = self.dir.join("blobs");
        let mut store = |hash: &str, text: &str| {
            if stored.is_ok() {
                stored = write_blob(&blobs, hash, text);
            }
        };
        for line in lines {
            transcript::add_line(&mut group, &line.json, &mut store);
        }
        stored.and_then(|()| self.file.write_all(group.as_bytes()))
    }
}

fn write_blob(blobs: &Path, hash: &str, text: &str) -> io::Result<()> {
    match File::create_new(blobs.join(hash)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir(blobs).and_then(|()| write_blob(blobs, hash, text))
        }
        created => created?.write_all(text.as_bytes()),
    }
}
