//! What a check needs gathered from outside the conversation.

use crate::spec::permission::Action;
use crate::spec::profile::{CommandTemplate, HttpTemplate, McpCall};
use crate::spec::script::Script;
use crate::template::Template;

/// Something to gather while the attempt still holds its slot.
pub enum Probe {
    Files(Template),
    Command(CommandTemplate),
    Script { script: Script, options: Option<serde_json::Value> },
    Http { request: HttpTemplate, shared: bool },
    Mcp { call: McpCall, shared: bool },
}

impl Probe {
    /// Whether it reads state that other attempts could be changing.
    pub(crate) fn reads_shared_state(&self) -> bool {
        matches!(self, Self::Http { shared: true, .. } | Self::Mcp { shared: true, .. })
    }

    pub(crate) fn actions(&self) -> Vec<Action> {
        match self {
            Self::Command(command) => vec![command.action()],
            Self::Script { script, .. } => vec![script.action()],
            Self::Mcp { call, .. } => vec![Action::mcp_start(&call.server), Action::mcp_call(&call.server, &call.tool)],
            Self::Files(_) | Self::Http { .. } => Vec::new(),
        }
    }
}
