//! What one conversation has learned from its responses, and the rules that read its id.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::conditions::Conditions;
use super::cumulative::SeenItems;
use super::places::Placed;
use crate::json::{self, JsonPath};
use crate::observe::evidence::{Call, Unread, Usage};

/// What one conversation has learned so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConversationContext {
    pub session: String,
    /// Kept as JSON, so that a number goes back as a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) carried: Vec<Value>,
    #[serde(flatten)]
    pub(crate) seen: SeenItems,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) job: Option<Box<JobProgress>>,
    /// The tokens that the agent has counted for the whole conversation, where it gives such a total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) session_usage: Option<Usage>,
    /// What was unread in responses that held no answer. It goes with the next answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unread: Vec<Unread>,
    /// The calls that a pause has held up. The next response may give only their results.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) open_calls: Vec<Call>,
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
    /// Set only in a journal of an earlier release, whose calls have no state.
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

/// Where a response gives the conversation's id, and the values that the next request must carry.
#[derive(Debug, Default)]
pub(crate) struct IdRules {
    pub(crate) id_path: Option<JsonPath>,
    pub(crate) id_header: Option<String>,
    /// The id comes from an `open` step and holds for every turn.
    pub(crate) opened: bool,
    /// Each is carried only from a response for which its conditions hold.
    pub(crate) carry: Vec<(JsonPath, Option<Conditions>)>,
}

impl IdRules {
    /// Forgets what each turn must supply anew.
    pub(super) fn begin_turn(&self, conversation: &mut ConversationContext) {
        conversation.id = conversation.id.take().filter(|_| self.opened);
        conversation.carried.clear();
        conversation.job = None;
    }

    pub(super) fn read_response(
        &self,
        conversation: &mut ConversationContext,
        body: &Value,
        opening: bool,
        placed: &mut Placed,
    ) {
        if let Some(id) = self.id_path.as_ref().filter(|_| opening == self.opened).and_then(|path| path.first(body))
            && id != ""
        {
            placed.add(id);
            conversation.id = Some(id.clone());
        }
        conversation.carried.resize(self.carry.len(), Value::Null);
        for ((path, when), kept) in self.carry.iter().zip(&mut conversation.carried) {
            if let Some(value) = path.first(body) {
                *kept = if when.as_ref().is_none_or(|when| when.hold(body)) { value.clone() } else { Value::Null };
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

/// The exchanges that a conversation is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Open,
    Invoke,
    Poll,
    Fetch,
}

impl Step {
    /// What rook is doing in this step, for the start of an error.
    pub(crate) fn activity(self) -> &'static str {
        match self {
            Self::Open => "opening the conversation",
            Self::Invoke => "sending a turn",
            Self::Poll => "polling",
            Self::Fetch => "fetching the result",
        }
    }
}
