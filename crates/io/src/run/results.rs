//! Writes an attempt's files, and the run's roll-ups and report. Every byte goes through the masker.

use std::fs;
use std::io;
use std::path::PathBuf;

use rook_core::Result;
use rook_core::evidence::Evidence;
use rook_core::record::RunState;
use rook_core::report::Report;
use rook_core::secret::Masker;
use rook_core::verdict::{AttemptResult, Verdict};
use serde_json::Value;

use super::RunStore;
use crate::files;

/// Some of an attempt's files. They count only once the journal says so, so they are written in place.
#[derive(Default)]
pub struct AttemptFiles {
    pub dir: PathBuf,
    pub snapshot: Option<String>,
    pub evidence: Option<Evidence>,
    pub verdict: Option<Verdict>,
    /// By path from `dir`.
    pub documents: Vec<(&'static str, Value)>,
    /// Files that a worker wrote and masked, by path from `dir`.
    pub imported: Vec<(String, Vec<u8>)>,
}

impl AttemptFiles {
    pub fn write(&self, masker: &Masker) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        for (path, bytes) in &self.imported {
            let path = files::inside(&self.dir, path)
                .ok_or_else(|| io::Error::other("a worker sent a path outside its folder"))?;
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, masker.bytes(bytes))?;
        }
        if let Some(source) = &self.snapshot {
            fs::write(self.dir.join("snapshot.yaml"), masked_yaml(source, masker))?;
        }
        if let Some(evidence) = &self.evidence {
            fs::write(self.dir.join("response.json"), masker.pretty_json(evidence))?;
        }
        for (path, document) in &self.documents {
            if let Some((folder, _)) = path.split_once('/') {
                fs::create_dir_all(self.dir.join(folder))?;
            }
            fs::write(self.dir.join(path), masker.pretty_json(document))?;
        }
        self.verdict.iter().try_for_each(|verdict| fs::write(self.dir.join("verdict.yaml"), masker.yaml(verdict)))
    }
}

/// A mask in place of a bare value would read as a list, so a file that holds a secret is written anew.
fn masked_yaml(source: &str, masker: &Masker) -> String {
    let masked = masker.text(source);
    let parsed = (masked != source).then(|| rook_core::yaml::parse::<Value>("", source).ok()).flatten();
    parsed.map_or_else(|| masked.into_owned(), |document| masker.yaml(&document))
}

impl RunStore {
    /// Writes `report.yaml`, and the `verdict.yaml` of each scenario that had several attempts.
    pub fn conclude(&self, run_state: &RunState, report: &Report) -> Result<()> {
        for row in run_state.rows.iter().filter(|row| row.attempts.len() > 1) {
            let Some((_, shown, _)) = run_state.result(row) else { continue };
            let mut verdict = self.verdict(&row.entry, shown)?;
            verdict.attempts =
                row.outcomes().map(|(attempt, outcome)| AttemptResult { attempt, status: outcome.status }).collect();
            verdict.summary = format!(
                "{} of {} attempts passed. Attempt {shown}: {}",
                row.score().0,
                row.attempts.len(),
                verdict.summary
            );
            let dir = self.dir.join("scenarios").join(row.entry.scenario_id.as_str());
            files::write(&dir.join("verdict.yaml"), rook_core::yaml::to_string(&verdict))?;
            files::write(
                &dir.join("snapshot.yaml"),
                files::read_text(&self.attempt_dir(&row.entry, shown).join("snapshot.yaml"))?,
            )?;
        }
        files::write(&self.dir.join("report.yaml"), rook_core::yaml::to_string(report))
    }
}
