//! The frozen scenarios of a plan, in one file, so that a waiting scenario costs no memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use super::checksum;
use rook_core::run::record::{PlanEntry, Snapshot};
use rook_core::secret::Masker;
use rook_core::spec::scenario::Scenario;
use rook_core::template::Scope;
use rook_core::{Context, Result};

/// Reads any one scenario by its offset, from any thread.
#[derive(Clone)]
pub struct Snapshots(std::sync::Arc<File>);

impl Snapshots {
    pub(super) fn new(file: File) -> Self {
        Self(file.into())
    }

    pub fn line(&self, entry: &PlanEntry) -> Result<String> {
        let bytes =
            crate::sys::os::read_at(&self.0, entry.snapshot.0, entry.snapshot.1).context(|| unreadable(entry))?;
        checksum::opened(String::from_utf8(bytes).context(|| unreadable(entry))?).context(|| unreadable(entry))
    }

    /// The scenario, compiled in `scope`, and its text, which is empty for one of a suite.
    pub fn scenario(&self, entry: &PlanEntry, masker: &Masker, scope: &mut Scope) -> Result<(Scenario, String)> {
        let snapshot: Snapshot = masker.restore_json(&self.line(entry)?).context(|| unreadable(entry))?;
        Ok((Scenario::compile(entry.scenario_id.clone(), snapshot.scenario, scope)?, snapshot.source))
    }

    /// The scenario's `snapshot.yaml`.
    pub fn file(&self, entry: &PlanEntry, masker: &Masker) -> Result<String> {
        Snapshot::file_of(&masker.json_text(self.line(entry)?)).context(|| unreadable(entry))
    }
}

fn unreadable(entry: &PlanEntry) -> String {
    format!("cannot read the snapshot of {}", entry.scenario_id)
}

/// Appends scenarios, and tells where each went.
pub struct SnapshotsWriter {
    file: BufWriter<File>,
    offset: u64,
    /// The first failure, kept for `finish`.
    written: io::Result<()>,
}

impl SnapshotsWriter {
    /// Writes to a file that has no name, since a plan that is refused must leave nothing behind.
    pub fn scratch() -> Result<Self> {
        tempfile::tempfile().map(Self::new).context(|| "cannot make a temporary file")
    }

    pub(super) fn new(file: File) -> Self {
        Self { file: BufWriter::with_capacity(1 << 16, file), offset: 0, written: Ok(()) }
    }

    /// Returns the line's offset and length.
    pub fn add(&mut self, line: String) -> (u64, usize) {
        let line = checksum::sealed(line);
        if self.written.is_ok() {
            self.written = writeln!(self.file, "{line}");
        }
        let offset = self.offset;
        self.offset += line.len() as u64 + 1;
        (offset, line.len())
    }

    pub fn finish(self) -> Result<Snapshots> {
        self.written
            .and_then(|()| Ok(Snapshots::new(self.file.into_inner()?)))
            .context(|| "cannot write the scenarios' snapshots")
    }
}
