//! How one turn is tied to the next: what is read from a response, and where it is sent back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conditions::Conditions;
use super::cumulative::SeenItems;
use super::file::{ConversationKind, ProfileFile};
use super::http::{Field, Request};
use crate::evidence::{Call, Usage};
use crate::failure::Failure;
use crate::json::{self, JsonPath};
use crate::template::Binding;
use crate::{Problem, Result};

/// How the agent is told that a turn follows another.
#[derive(Debug, Default)]
pub struct ConversationRules {
    pub multi_turn: bool,
    /// A later turn cannot be sent unless the agent gave an id.
    pub needs_id: bool,
    id_path: Option<JsonPath>,
    id_header: Option<String>,
    /// Every request holds all the turns before it.
    pub(super) replays_history: bool,
    /// The id comes from an `open` step and holds for every turn.
    opened: bool,
    send_as: Option<Field>,
    carry: Vec<Carry>,
}

#[derive(Debug)]
struct Carry {
    path: JsonPath,
    send_as: Field,
    when: Option<Conditions>,
}

/// What one conversation has learned so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConversationContext {
    pub session: String,
    /// Kept as JSON, so that a number goes back as a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) carried: Vec<Value>,
    #[serde(flatten)]
    pub(super) seen: SeenItems,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) job: Option<Box<JobProgress>>,
}

/// What a job's earlier responses told of its work, which the one that holds the answer may not repeat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct JobProgress {
    pub(super) calls: Vec<Call>,
    /// They were listed once the job was done, so they are all of them.
    pub(super) all_calls: bool,
    /// Set only in a journal of an earlier release, which has no `calls_gap`.
    pub(super) unreadable_calls: bool,
    #[serde(skip_serializing_if = "crate::yaml::is_default")]
    pub(super) calls_unordered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) calls_gap: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) denied_calls: Vec<Call>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) said: Vec<String>,
    pub(super) usage: Option<Usage>,
}

impl ConversationContext {
    pub fn new(session: String) -> Self {
        Self { session, ..Self::default() }
    }

    /// What a job's responses have said so far, for a turn that ends without its answer.
    pub(crate) fn take_job_texts(&mut self) -> Vec<String> {
        self.job.take().map(|job| job.said).unwrap_or_default()
    }

    pub fn id_text(&self) -> Option<String> {
        self.id.as_ref().map(json::as_text)
    }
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
        let socket = file.response.kind == Some(super::Framing::Websocket);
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
        let carry = |(n, carry): (usize, &super::file::Carry)| {
            let compiled = || {
                Ok(Carry {
                    path: JsonPath::any_of(&carry.path)?,
                    send_as: Field::parse(&carry.send_as)?,
                    when: carry.when.as_deref().map(Conditions::compile).transpose()?,
                })
            };
            compiled().map_err(|p: Problem| p.at(n).at("carry"))
        };
        Ok(Self {
            multi_turn: written.kind != ConversationKind::None || opened || file.kind() == "script",
            needs_id: written.reads_id()
                && (opened || matches!(written.kind, ConversationKind::Field | ConversationKind::Flag)),
            id_path: written.id_path.as_deref().map(JsonPath::any_of).transpose().map_err(|p| p.at("id_path"))?,
            id_header: written.id_header.clone(),
            replays_history: written.kind == ConversationKind::History,
            opened,
            send_as: written.send_as.as_deref().map(Field::parse).transpose().map_err(|p| p.at("send_as"))?,
            carry: written.carry.iter().enumerate().map(carry).collect::<Result<_>>()?,
        })
    }

    /// Puts the id and the carried values into a turn's request.
    pub fn apply_to_request(&self, conversation: &ConversationContext, request: &mut Request) -> Result<(), Failure> {
        let carried = self.carry.iter().map(|carry| &carry.send_as).zip(&conversation.carried);
        let values = self.send_as.iter().zip(&conversation.id).chain(carried);
        values.filter(|(_, value)| !value.is_null()).try_for_each(|(field, value)| request.set(field, value.clone()))
    }

    /// Forgets what each turn must supply anew.
    pub(super) fn begin_turn(&self, conversation: &mut ConversationContext) {
        conversation.id = conversation.id.take().filter(|_| self.opened);
        conversation.carried.clear();
        conversation.job = None;
    }

    pub(super) fn read_response(&self, conversation: &mut ConversationContext, body: &Value, opening: bool) {
        if let Some(id) = self.id_path.as_ref().filter(|_| opening == self.opened).and_then(|path| path.first(body))
            && id != ""
        {
            conversation.id = Some(id.clone());
        }
        conversation.carried.resize(self.carry.len(), Value::Null);
        for (carry, kept) in self.carry.iter().zip(&mut conversation.carried) {
            if let Some(value) = carry.path.first(body) {
                *kept =
                    if carry.when.as_ref().is_none_or(|when| when.hold(body)) { value.clone() } else { Value::Null };
            }
        }
    }

    pub(super) fn id_header(&self, opening: bool) -> Option<&str> {
        self.id_header.as_deref().filter(|_| opening == self.opened)
    }

    pub(super) fn id_miss(&self, body: &Value) -> String {
        let of_header = || Some(format!("the response has no `{}` header", self.id_header.as_ref()?));
        self.id_path.as_ref().map(|path| path.miss(body)).or_else(of_header).unwrap_or_default()
    }

    pub(super) fn reads_json(&self) -> bool {
        self.id_path.is_some() || !self.carry.is_empty()
    }
}
