//! The value of `{{messages}}`: the conversation so far, in the form that the agent takes.

use serde_json::{Value, json};

use super::file::{Conversation, Roles};
use crate::evidence::Turn;
use crate::template::{Binding, Bindings, JsonTemplate, MessageBindings, Scope};
use crate::{Problem, Result};

/// How earlier turns are sent again.
#[derive(Debug, Default)]
pub struct History {
    message: Option<JsonTemplate>,
    roles: Roles,
    earlier_only: bool,
}

impl History {
    /// `used` are the bindings of the requests.
    pub(super) fn compile(written: &Conversation, used: &[Binding], scope: &mut Scope) -> Result<Self> {
        if written.shapes_messages() && !used.contains(&Binding::Messages) {
            return Err(Problem::new("`message`, `roles` and `earlier_only` shape {{messages}}, which is never sent")
                .remedy("Put \"{{messages}}\" in the request, or remove them."));
        }
        if written.earlier_only && !used.contains(&Binding::Goal) {
            return Err(Problem::new("with `earlier_only`, the new message is never sent")
                .remedy("Put \"{{goal}}\" in the request.")
                .at("earlier_only"));
        }
        let message = written.message.as_ref().map(|message| scope.parse_message(message));
        Ok(Self {
            message: message.transpose().map_err(|p| p.at("message"))?,
            roles: written.roles.clone().unwrap_or_default(),
            earlier_only: written.earlier_only,
        })
    }

    /// The messages of `turns`, and then the goal of `bindings`.
    pub fn messages(&self, turns: &[Turn], bindings: &Bindings) -> Vec<Value> {
        let mut said = Vec::new();
        for turn in turns {
            said.push((&self.roles.user, &turn.user));
            // A turn that only called a tool has no text, and some APIs refuse an empty message.
            if !turn.answer.text.trim().is_empty() {
                said.push((&self.roles.assistant, &turn.answer.text));
            }
        }
        if !self.earlier_only {
            said.push((&self.roles.user, &bindings.goal));
        }
        let render = |(n, (role, content)): (usize, (&String, &String))| {
            let Some(template) = &self.message else { return json!({"role": role, "content": content}) };
            // A message keeps its id from turn to turn, so that a server which stores them can tell the new one.
            let id = format!("{}-m{}", bindings.session, n + 1);
            let message = Some(Box::new(MessageBindings { role: role.clone(), content: content.clone(), id }));
            template.render(&Bindings { message, ..bindings.clone() })
        };
        said.into_iter().enumerate().map(render).collect()
    }
}
