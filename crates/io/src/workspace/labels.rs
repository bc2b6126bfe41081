//! The file of labelled rows that the viewer adds to, for `judge calibrate`.

use std::path::PathBuf;

use rook_core::Result;
use serde_json::Value;

use super::Workspace;
use crate::sys::files;

/// Names the run, scenario, attempt and criterion that a row was made from.
const SOURCE: &str = "source";

impl Workspace {
    pub fn labels_path(&self) -> PathBuf {
        self.dir().join("labels.jsonl")
    }

    /// The rows that can be read.
    pub fn labels(&self) -> Vec<Value> {
        let text = files::read_text(&self.labels_path()).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Adds `row` in place of any earlier one from the same source. Every other line stays as it is.
    pub fn put_label(&self, row: &Value) -> Result<()> {
        let text = files::read_text_if_any(&self.labels_path())?.unwrap_or_default();
        let is_replaced = |line: &str| serde_json::from_str::<Value>(line).is_ok_and(|old| old[SOURCE] == row[SOURCE]);
        let kept: String = text.lines().filter(|line| !is_replaced(line)).map(|line| format!("{line}\n")).collect();
        files::write(&self.labels_path(), format!("{kept}{row}\n"))
    }
}
