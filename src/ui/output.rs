//! How a command ended.

/// How a command ended: its JSON document, if one was asked for, and its exit status.
#[must_use]
pub(crate) struct CommandOutput {
    pub document: Option<String>,
    pub status: u8,
}

impl CommandOutput {
    pub(crate) fn exit(self, status: u8) -> Self {
        Self { status, ..self }
    }
}
