//! What the gateway saw of an attempt, as it is saved.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::usage::Usage;
use crate::yaml::is_default;

/// An attempt's requests to its model, and how much they show.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GatewayView {
    /// In the order of their answers.
    pub requests: Vec<ModelRequest>,
    /// The tools that any of them offered.
    pub offered: Vec<String>,
    /// Set where no other source saw every call: the tools whose calls all pass the gateway.
    #[serde(skip_serializing_if = "is_default")]
    pub sees_only: Option<Vec<String>>,
    /// Why the model may have been asked for more than the gateway saw.
    #[serde(skip_serializing_if = "is_default")]
    pub gap: Option<String>,
}

/// One request to the model, and its answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelRequest {
    pub turn: usize,
    pub path: String,
    pub model: String,
    /// An earlier request, from 0, and how many of its messages stand before `messages`.
    #[serde(skip_serializing_if = "is_default")]
    pub continues: Option<(usize, usize)>,
    pub messages: Vec<PromptMessage>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<String>,
    /// Those of `tools` that the provider runs itself.
    #[serde(skip_serializing_if = "is_default")]
    pub hosted: Vec<String>,
    /// It is 0 where no answer came.
    pub status: u16,
    /// The model's text, and then each call that it asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub answer: String,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    pub ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub source: AnswerSource,
}

/// Who answered a request to the model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerSource {
    #[default]
    Model,
    Recording,
    Staged,
}

/// One message of a prompt, in the same form for every provider.
#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct PromptMessage {
    /// `system`, `user`, `assistant` or `tool`.
    pub role: String,
    pub content: String,
}

impl GatewayView {
    /// Every message of each request.
    pub fn whole_prompts(&self) -> Vec<Vec<&PromptMessage>> {
        let mut prompts = Vec::<Vec<_>>::new();
        for request in &self.requests {
            let earlier = request.continues.and_then(|(n, count)| prompts.get(n)?.get(..count)).unwrap_or_default();
            prompts.push(earlier.iter().copied().chain(&request.messages).collect());
        }
        prompts
    }

    /// Those of the turns that are wanted, as a script or `rook show --prompts --json` is given them.
    pub fn prompts(&self, is_wanted: impl Fn(usize) -> bool) -> Value {
        let wanted = self.requests.iter().zip(self.whole_prompts()).filter(|(request, _)| is_wanted(request.turn));
        let described = |(own, messages): (&ModelRequest, _)| json!({"turn": own.turn, "model": own.model, "messages": messages, "tools": own.tools, "answer": own.answer});
        wanted.map(described).collect()
    }
}

impl ModelRequest {
    /// The model, how it answered, and what that took.
    pub fn heading(&self) -> String {
        let name = if self.model.is_empty() { &self.path } else { &self.model };
        let status = (self.status != 200)
            .then(|| if self.status == 0 { "no answer".into() } else { format!("HTTP {}", self.status) });
        let tokens = self.usage.map(|usage| crate::text::count(usage.total() as usize, "token"));
        let source = match self.source {
            AnswerSource::Model => None,
            AnswerSource::Recording => Some("replayed".to_owned()),
            AnswerSource::Staged => Some("staged".to_owned()),
        };
        let facts = [Some(name.clone()), status, tokens, Some(format!("{} ms", self.ms)), source];
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
