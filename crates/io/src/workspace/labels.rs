//! The file of labelled rows that the viewer adds to, for `judge calibrate`.

use std::collections::HashSet;
use std::path::PathBuf;

use rook_core::Result;
use rook_core::grade::judge::marks::{MARK_COLUMN, question_of};
use serde_json::Value;

use super::root::Workspace;
use crate::sys::files;

impl Workspace {
    pub fn labels_path(&self) -> PathBuf {
        self.dir().join("labels.jsonl")
    }

    /// The rows that were marked in the viewer, by their questions. Of two for one question, the later stands, and the newest
    /// come first.
    pub fn marks(&self) -> Vec<(String, Value)> {
        let text = files::read_text(&self.labels_path()).unwrap_or_default();
        let mut marks: Vec<_> = text.lines().rev().filter_map(mark_in).collect();
        let mut seen = HashSet::new();
        marks.retain(|(question, _)| seen.insert(question.clone()));
        marks
    }

    /// Removes the mark on this question, and adds `row` if there is one. Every other line stays as it is.
    pub fn put_mark(&self, question: &str, row: Option<&Value>) -> Result<()> {
        let text = files::read_text_if_any(&self.labels_path())?.unwrap_or_default();
        let kept = text.lines().filter(|line| mark_in(line).is_none_or(|(own, _)| own != question)).map(str::to_owned);
        files::write(
            &self.labels_path(),
            kept.chain(row.map(Value::to_string)).map(|line| line + "\n").collect::<String>(),
        )
    }
}

/// What the row asks the judge.
pub fn question_in(row: &Value) -> String {
    question_of(|column| row[column].as_str().unwrap_or_default().to_owned())
}

fn mark_in(line: &str) -> Option<(String, Value)> {
    let row: Value = serde_json::from_str(line).ok()?;
    row.get(MARK_COLUMN)?;
    Some((question_in(&row), row))
}
