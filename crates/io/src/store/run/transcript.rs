//! The copy of a command's journal lines and model calls that is kept in home.

use std::fs::{self, File};
use std::io::{self, Write};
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
