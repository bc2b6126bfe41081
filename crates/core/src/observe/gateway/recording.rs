//! The file that holds one scenario's recorded requests and answers.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body::Body;
use super::times::Moment;
use crate::json;
use crate::yaml::is_default;

const VERSION: u64 = 1;

/// All that was recorded for one scenario, masked.
#[derive(Debug, Default, Deserialize)]
pub struct Recording {
    /// Each caller's are in the order of their answers.
    pub exchanges: Vec<Exchange>,
}

/// Who asked the model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    #[default]
    Agent,
    /// The simulated user.
    User,
    Judge,
}

/// One request, and the model's answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Caller,
    #[serde(default, skip_serializing_if = "is_default")]
    pub turn: usize,
    pub at: Moment,
    pub path: String,
    pub request: Value,
    pub status: u16,
    /// Set where it is not the usual one for the body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub content_type: Option<String>,
    #[serde(flatten)]
    pub body: Body,
    /// How long the model took.
    pub ms: u64,
    /// The part of that in which an earlier request was still open too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlap_ms: u64,
    /// The agent hung up before the answer began, as when a guardrail trips.
    #[serde(default, skip_serializing_if = "is_default")]
    pub abandoned: bool,
}

impl Recording {
    /// Fails with the end of a sentence about the file.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut document: Value = serde_json::from_str(text).map_err(|why| format!("is not JSON ({why})"))?;
        if document["version"] != VERSION {
            return Err(format!("has the version {}, and this rook reads {VERSION}", document["version"]));
        }
        json::unfold_repeats(&mut document)?;
        serde_json::from_value(document).map_err(|why| format!("is not a recording ({why})"))
    }

    pub fn to_text(&self) -> String {
        let mut document = json!({"version": VERSION, "exchanges": self.exchanges});
        json::fold_repeats(&mut document);
        format!("{document:#}\n")
    }
}

impl Exchange {
    /// Whether an answer with this status would come again. A refused key or a busy server says nothing of the request.
    pub fn is_worth_recording(status: u16) -> bool {
        matches!(status, 200..300 | 400 | 404 | 413 | 422)
    }
}
