//! The value of `{{messages}}`: the conversation so far, in the form that the agent takes.

use serde_json::{Value, json};

use super::file::{Conversation, Roles};
use crate::observe::evidence::Turn;
use crate::observe::reply::context::ConversationContext;
use crate::template::{Binding, Bindings, JsonTemplate, MessageBindings, Scope};
use crate::{Problem, Result, json};

/// How earlier turns are sent again.
#[derive(Debug, Default)]
pub struct History {
    message: Option<JsonTemplate>,
    roles: Roles,
    earlier_only: bool,
    before: Option<JsonTemplate>,
}

impl History {
    /// `used` are the bindings of the requests.
    pub(super) fn compile(written: &Conversation, used: &[Binding], scope: &mut Scope) -> Result<Self> {
        if written.shapes_messages() && !used.contains(&Binding::Messages) {
            return Err(Problem::new(
                "`message`, `roles`, `before` and `earlier_only` shape {{messages}}, which is never sent",
            )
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
            before: written.before.as_ref().map(|own| scope.parse_json(own).map_err(|p| p.at("before"))).transpose()?,
        })
    }

    /// The messages of `turns`, and then the goal of `bindings`.
    pub fn messages(&self, turns: &[Turn], bindings: &Bindings) -> Vec<Value> {
        let mut said = Vec::new();
        for turn in turns {
            said.extend((!turn.answer.is_resumed).then_some(("user", turn.user.as_str())));
            // A turn that only called a tool has no text, and some APIs refuse an empty message.
            if !turn.answer.text.trim().is_empty() {
                said.push(("assistant", &turn.answer.text));
            }
        }
        if !self.earlier_only && bindings.answers_by.is_none() {
            said.push(("user", &bindings.goal));
        }
        self.render(&said, bindings)
    }

    /// Renders the last of `{{messages}}` again, for a goal that has changed.
    pub fn renew_goal(&self, bindings: &mut Bindings) {
        if !self.earlier_only && bindings.messages.pop().is_some() {
            let message = self.message(bindings.messages.len(), "user", &bindings.goal, bindings);
            bindings.messages.push(message);
        }
    }

    /// Notes how many user messages are sent before the new one, so that a response which repeats them can be read.
    pub fn note_replayed(&self, messages: &[Value], conversation: &mut ConversationContext) {
        let is_a_role = |field: &Value| [self.roles.user.as_str(), "user", "human"].iter().any(|role| field == role);
        let is_users = |message: &&Value| [&message["role"], &message["type"], &message[0]].into_iter().any(is_a_role);
        let sent = messages.iter().filter(is_users).count();
        conversation.seen.expect_replayed(sent.saturating_sub(usize::from(!self.earlier_only)));
    }

    /// `said` has each role with its content.
    pub fn render(&self, said: &[(&str, &str)], bindings: &Bindings) -> Vec<Value> {
        let before = self.before.as_ref().map(|before| before.render(bindings)).unwrap_or_default();
        let before = if before.is_null() { &[] } else { json::items(&before) };
        let is_plain = |item: &Value| item.as_object().is_some_and(|keys| keys.len() == 2);
        let mut messages = Vec::new();
        for item in before {
            messages.push(match item["role"].as_str().zip(item["content"].as_str()).filter(|_| is_plain(item)) {
                Some((role, content)) => self.message(messages.len(), role, content, bindings),
                // Any other is in the agent's own form already.
                None => item.clone(),
            });
        }
        for (role, content) in said {
            messages.push(self.message(messages.len(), role, content, bindings));
        }
        messages
    }

    fn message(&self, index: usize, role: &str, content: &str, bindings: &Bindings) -> Value {
        let role = match role {
            "user" => &self.roles.user,
            "assistant" => &self.roles.assistant,
            other => other,
        };
        let Some(template) = &self.message else { return json!({"role": role, "content": content}) };
        // A message keeps its id from turn to turn, so that a server which stores them can tell the new one.
        let id = format!("{}-m{}", bindings.session, index + 1);
        let message = Some(Box::new(MessageBindings { role: role.into(), content: content.into(), id }));
        template.render(&Bindings { message, ..bindings.clone() })
    }
}
