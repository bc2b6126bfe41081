//! How a command ended.

use serde_json::Value;

/// How a command ended: its JSON document, if one was asked for, and its exit status.
#[must_use]
pub(crate) struct CommandOutput {
    pub document: Option<String>,
    pub list: Option<LongList>,
    pub status: u8,
}

/// The document's last key, whose items are too many to hold as text. They are written one a line.
pub(crate) struct LongList {
    pub key: &'static str,
    pub items: Box<dyn Iterator<Item = Value>>,
}

impl CommandOutput {
    pub(crate) fn exit(self, status: u8) -> Self {
        Self { status, ..self }
    }
}
