//! Reads a model's answer, by the rules of the preset for its API.

use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::api::Api;
use super::body::Body;
use super::in_text;
use super::request::{Request, ids_in};
use crate::json;
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::observe::evidence::{Answer, Call, CallState, Usage, calls_in_markup};
use crate::observe::reply::{ConversationContext, ReplyKind, ResponseReader, ResponseRules, Step, usage_in};
use crate::spec::presets;
use crate::spec::profile::{Profile, ProfileFile};

/// What a model answered to one request.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelReply {
    pub said: String,
    /// Each is only asked for, unless the provider ran it.
    pub calls: Vec<Call>,
    pub usage: Option<Usage>,
    /// Those that a later request may hold.
    pub ids: Vec<String>,
    /// Why it may hold calls that could not be read.
    pub gap: Option<String>,
    /// The tools that its text may be calling, in a form that rook does not read.
    pub named: Vec<Call>,
    /// An agent could read a call in `said`.
    pub has_calls_in_text: bool,
}

type Rules = LazyLock<Option<ResponseRules>>;

static CHAT: Rules = LazyLock::new(|| rules("openai-chat", None));
static CHAT_STREAM: Rules = LazyLock::new(|| rules("openai-chat-stream", None));
static RESPONSES: Rules = LazyLock::new(|| rules("openai-responses", Some("$.call_id")));
static MESSAGES: Rules = LazyLock::new(|| rules("anthropic", None));
static MESSAGES_STREAM: Rules = LazyLock::new(|| rules("anthropic-stream", Some("$.content_block.id")));
static GEMINI: Rules = LazyLock::new(|| rules("gemini", None));
static GEMINI_STREAM: Rules = LazyLock::new(|| rules("gemini-stream", None));

/// `id` is where a call has the id that its result will give, if that is not under `id`.
fn rules(preset: &str, id: Option<&str>) -> Option<ResponseRules> {
    let mut written = presets::parse(preset);
    // What becomes of an answer that was cut off is for the agent to decide.
    written["response"]["accept_cut_off"] = true.into();
    written["response"].as_object_mut()?.remove("done_when");
    if let Some(id) = id {
        written["observe"]["calls"]["id"] = id.into();
    }
    let file = ProfileFile::deserialize(written).ok()?;
    Profile::compile(preset, &file, &|_| Some("http://model".into())).ok().map(|profile| profile.response)
}

impl ModelReply {
    /// For an answer whose status is a success.
    pub fn read(api: Api, body: &Body) -> Self {
        let values = body.values();
        let ids = values.iter().flat_map(|value| ids_in(value)).map(str::to_owned).collect();
        let mut reply = match answer_in(api, body) {
            Ok(answer) => Self::of(answer),
            Err(failure) => {
                let envelopes = ["choices", "output", "content", "candidates", "promptFeedback", "message", "response"];
                let is_known = values.iter().any(|value| envelopes.iter().any(|key| value.get(key).is_some()));
                let has_nothing = is_known && matches!(failure.kind, FailureKind::Unreadable | FailureKind::Agent);
                let rest = failure.rest.unwrap_or_default();
                let has_nothing = has_nothing && rest.unread.iter().all(|unread| unread.calls.is_empty());
                Self {
                    said: failure.partial.unwrap_or_default(),
                    calls: rest.calls,
                    usage: values
                        .iter()
                        .rev()
                        .find_map(|value| usage_in(value.get("usage").or(value.get("usageMetadata"))?)),
                    gap: (!has_nothing)
                        .then(|| format!("an answer of the model could not be read: {}", failure.message)),
                    ..Self::default()
                }
            }
        };
        for call in &mut reply.calls {
            let is_hosted = match &call.id {
                Some(id) => id.starts_with("srvtoolu_") || id.starts_with("mcptoolu_"),
                None => api == Api::Responses,
            };
            call.state = if is_hosted { CallState::Ran } else { CallState::Asked };
            if call.arguments.is_null() && !is_hosted {
                call.arguments = Value::Object(Default::default());
            }
        }
        Self { ids, ..reply }
    }

    fn of(answer: Answer) -> Self {
        let calls = answer.calls.unwrap_or_default();
        let is_new = |call: &&Call| !calls.iter().any(|own| own.is_repeated_by(call));
        let stray = answer.unread.iter().flat_map(|unread| &unread.calls).find(is_new);
        let stray = stray.map(|call| format!("an answer of the model holds `{}` where rook reads no call", call.name));
        Self { said: answer.text, gap: answer.calls_gap.or(stray), calls, usage: answer.usage, ..Self::default() }
    }

    /// Some frameworks run a call that a model writes as text. `known` are the tools that `request` does not offer.
    pub fn read_its_text(&mut self, request: &Request, known: impl Iterator<Item = String>) {
        if self.said.is_empty() {
            return;
        }
        let mut tools = request.offered();
        let is_offered_none = tools.is_empty();
        tools.extend(known.filter(|tool| !tool.contains('*')));
        let mut written = in_text::calls(&self.said, &tools);
        let messages = if is_offered_none && !tools.is_empty() { request.prompt().messages } else { Vec::new() };
        let system: String =
            messages.into_iter().filter(|own| own.role == "system").map(|own| own.content + "\n").collect();
        let names = in_text::named(&self.said, &tools, &system);
        self.named = names.into_iter().map(|name| Call { name: name.clone(), ..Call::default() }).collect();
        self.named.extend(calls_in_markup(&self.said));
        self.has_calls_in_text = !written.is_empty() || !self.named.is_empty();
        self.named.retain(|named| {
            !Call::is_for_the_answer(&named.name) && written.iter().all(|call| call.name != named.name)
        });
        written.retain(|call| !self.calls.iter().any(|own| own.is_repeated_by(call)));
        self.calls.extend(written);
    }

    /// Its text, and then each call.
    pub(super) fn written(&self) -> String {
        let said = (!self.said.is_empty()).then(|| self.said.clone());
        said.into_iter().chain(self.calls.iter().map(Call::written)).collect::<Vec<_>>().join("\n")
    }
}

fn answer_in(api: Api, body: &Body) -> Result<Answer, Failure> {
    let unreadable = || FailureKind::Broken.because("it is neither JSON nor a stream of events");
    let whole = |rules, value: &Value| read(rules, |reader| reader.body(json::to_text(value)));
    let streamed = |rules, events: Vec<&Value>| {
        let mut objects = events.into_iter().filter(|event| event.is_object());
        read(rules, |reader| {
            objects.try_for_each(|event| reader.event(None, &json::to_text(event), || Duration::ZERO).map(drop))
        })
    };
    match (api, body) {
        (_, Body::Text(_) | Body::Base64(_)) => Err(unreadable()),
        (Api::Chat, Body::Json(value)) => whole(&CHAT, value),
        (Api::Responses, Body::Json(value)) => whole(&RESPONSES, value),
        (Api::Messages, Body::Json(value)) => whole(&MESSAGES, value),
        (Api::Gemini, Body::Json(Value::Array(events))) => streamed(&GEMINI_STREAM, events.iter().collect()),
        (Api::Gemini, Body::Json(value)) => whole(&GEMINI, value),
        (Api::Chat, Body::Events(_)) => streamed(&CHAT_STREAM, body.values()),
        (Api::Responses, Body::Events(_)) => whole(&RESPONSES, &last_response(&body.values())),
        (Api::Messages, Body::Events(_)) => streamed(&MESSAGES_STREAM, body.values()),
        (Api::Gemini, Body::Events(_)) => streamed(&GEMINI_STREAM, body.values()),
    }
}

/// A stream of Responses ends with the whole of it. Some servers leave out the items, which came before.
fn last_response(events: &[&Value]) -> Value {
    let mut response = events
        .iter()
        .rev()
        .find_map(|event| event.get("response").filter(|own| own.is_object()))
        .cloned()
        .unwrap_or_default();
    if json::is_blank(&response["output"]) {
        let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
        response["output"] = done.map(|event| event["item"].clone()).collect();
    }
    response
}

fn read(rules: &Rules, feed: impl FnOnce(&mut ResponseReader) -> Result<(), Failure>) -> Result<Answer, Failure> {
    let rules = rules.as_ref().ok_or_else(|| FailureKind::Crash.because("its preset is broken"))?;
    let mut reader = ResponseReader::new(rules, Step::Invoke, ConversationContext::default());
    let outcome = feed(&mut reader);
    match reader.finish(outcome)?.kind {
        ReplyKind::Answered(answer) => Ok(answer),
        _ => Err(FailureKind::Broken.because("it holds no answer")),
    }
}
