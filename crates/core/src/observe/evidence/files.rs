//! Evidence about files: what changed, and the artifacts that were kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::yaml::is_default;

/// The name of the private folder in evidence, where its real path would differ for every attempt.
pub const WORKDIR: &str = "<workdir>";

/// What the observed folders showed after an attempt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub changes: Vec<FileChange>,
    /// The glob of each file check as it was rendered, by fingerprint. Unchanged files are listed only for these.
    pub watched: BTreeMap<String, String>,
    /// Why finding no file would not show that there is none, by fingerprint.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub blind_spots: BTreeMap<String, String>,
    /// Other scenarios were running beside this one in a shared folder.
    pub overlapped: bool,
}

/// What became of one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// The observed folder as the profile names it, with `<workdir>` for the private one.
    pub folder: String,
    pub path: String,
    pub state: FileState,
    /// Only this attempt can have made the change.
    pub attributed: bool,
}

/// How a file compares with what was there before the attempt.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Created,
    Modified,
    Deleted,
    Unchanged,
    /// Asked for by checks; never recorded.
    Exists,
}

/// A file or a fetched link that was copied into the run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// The file's path with its observed folder, or the link.
    pub source: String,
    /// Below the attempt's folder.
    pub stored_as: String,
    pub kind: String,
    pub bytes: u64,
    pub hash: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub height: Option<u32>,
    /// It was there before the attempt began, so it is no proof of what the agent did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unchanged: bool,
}

impl FileChange {
    pub fn full_path(&self) -> String {
        match (self.folder.as_str(), self.path.as_str()) {
            ("" | ".", only) | (only, "") => only.to_owned(),
            (folder, path) => format!("{folder}/{path}"),
        }
    }
}

impl FileState {
    pub fn name(self) -> String {
        crate::json::as_text(&serde_json::json!(self))
    }
}
