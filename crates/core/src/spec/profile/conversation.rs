//! How one turn is tied to the next: what is read from a response, and where it is sent back.

use super::file::{Carry, ConversationKind, ProfileFile};
use super::http::{Field, Request};
use crate::observe::evidence::failure::Failure;
use crate::observe::reply::ConversationContext;
use crate::template::Binding;
use crate::{Problem, Result};

/// How the agent is told that a turn follows another.
#[derive(Debug, Default)]
pub struct ConversationRules {
    pub multi_turn: bool,
    /// A later turn cannot be sent unless the agent gave an id.
    pub needs_id: bool,
    send_as: Option<Field>,
    /// Where each carried value goes.
    carry: Vec<Field>,
}

impl ConversationRules {
    pub(super) fn compile(file: &ProfileFile, used: &[Binding]) -> Result<Self> {
        if file.hooks.is_some() {
            return Ok(Self {
                multi_turn: file.capabilities.multi_turn != Some(false),
                needs_id: true,
                ..Self::default()
            });
        }
        let written = &file.conversation;
        let opened = written.open.is_some();
        let sends_id = written.send_as.is_some() || used.contains(&Binding::Conversation);
        let resumes = written.resume_argv.iter().flatten().any(|word| word.contains("{{"));
        let socket = file.response.kind == Some(crate::observe::reply::Framing::Websocket);
        let lacking = match written.kind {
            _ if file.kind() != "http" && (written.send_as.is_some() || !written.carry.is_empty()) => {
                Some("an HTTP request for `send_as`; use {{conversation}} elsewhere")
            }
            _ if written.id_header.is_some() && (file.kind() != "http" || (socket && !opened)) => {
                Some("an HTTP response for `id_header`")
            }
            _ if opened && !written.reads_id() => Some("`id_path` or `id_header`, to read the id that `open` returns"),
            ConversationKind::Open if !opened => Some("an `open` request"),
            ConversationKind::Field if !written.reads_id() => Some("`id_path` or `id_header`"),
            ConversationKind::Field | ConversationKind::Open if !sends_id => {
                Some("`send_as`, or {{conversation}} in the request")
            }
            ConversationKind::Flag if file.kind() != "command" => Some("a command profile"),
            ConversationKind::Flag if !resumes => Some("`resume_argv` with {{conversation}}"),
            ConversationKind::Session if !used.contains(&Binding::Session) && !socket && !file.cookies => {
                Some("{{session}} in the request, or `cookies: true`")
            }
            ConversationKind::History if !used.contains(&Binding::Messages) => Some("{{messages}} in the request"),
            ConversationKind::None if !opened && (written.reads_id() || sends_id || resumes) => Some("a `kind`"),
            _ => None,
        };
        if let Some(lacking) = lacking {
            return Err(Problem::new(format!("this conversation needs {lacking}"))
                .remedy("Without it the turns would reach the agent as unrelated messages."));
        }
        let carry = |(n, carry): (usize, &Carry)| Field::parse(&carry.send_as).map_err(|p| p.at(n).at("carry"));
        Ok(Self {
            multi_turn: written.kind != ConversationKind::None || opened || file.kind() == "script",
            needs_id: written.reads_id()
                && (opened || matches!(written.kind, ConversationKind::Field | ConversationKind::Flag)),
            send_as: written.send_as.as_deref().map(Field::parse).transpose().map_err(|p| p.at("send_as"))?,
            carry: written.carry.iter().enumerate().map(carry).collect::<Result<_>>()?,
        })
    }

    /// Puts the id and the carried values into a turn's request.
    pub fn apply_to_request(&self, conversation: &ConversationContext, request: &mut Request) -> Result<(), Failure> {
        let carried = self.carry.iter().zip(&conversation.carried);
        let values = self.send_as.iter().zip(&conversation.id).chain(carried);
        values.filter(|(_, value)| !value.is_null()).try_for_each(|(field, value)| request.set(field, value.clone()))
    }
}
