//! Reads one response, whole or event by event, into an answer, a job to poll, or a failure.

use std::time::Duration;

use serde_json::Value;

use super::compiled::Profile;
use super::conditions::Conditions;
use super::conversation::{ConversationContext, JobProgress};
use super::cumulative::SeenItems;
use super::file::Framing;
use super::invocation::Step;
use super::response::ResponseRules;
use super::tool_calls::CallLog;
use super::turn_text::TurnText;
use super::usage::TokenCounts;
use super::{data_stream, messages};
use crate::evidence::{Answer, Call, Usage};
use crate::failure::{Failure, FailureKind};
use crate::{json, text};

const UNMARKED_END: &str =
    "the socket does not say when a reply is over, so more may have followed; set `response.done_when` in the profile";

/// Takes one response as it arrives, so that what came before a failure is kept.
pub struct ResponseReader<'a> {
    profile: &'a Profile,
    rules: &'a ResponseRules,
    step: Step,
    conversation: ConversationContext,
    /// The body, or a stream's last event.
    raw: String,
    body: Option<Value>,
    text: TurnText,
    first_token: Option<Duration>,
    tokens: TokenCounts,
    calls: CallLog,
    /// The cumulative list as this response has it.
    seen: Option<SeenItems>,
    /// Why the model stopped early, if the server said that it did.
    cut_off: Option<String>,
    streamed: bool,
    done: bool,
}

/// A response that could be read, and the conversation as it stands after it.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub conversation: ConversationContext,
    pub kind: ReplyKind,
}

/// What a response means for the turn.
#[derive(Debug, Clone, PartialEq)]
pub enum ReplyKind {
    Opened,
    Answered(Answer),
    /// The job is still running. The first reply gives its handle.
    Pending(Option<String>),
    /// The job is done, and its result must be fetched.
    Ready(Option<String>),
}

impl<'a> ResponseReader<'a> {
    pub fn new(profile: &'a Profile, step: Step, mut conversation: ConversationContext) -> Self {
        if step == Step::Invoke {
            profile.conversation.begin_turn(&mut conversation);
        }
        let said_before = conversation.job.as_mut().map(|job| std::mem::take(&mut job.said));
        Self {
            profile,
            rules: &profile.response,
            step,
            conversation,
            raw: String::new(),
            body: None,
            text: TurnText::after(said_before.unwrap_or_default()),
            first_token: None,
            tokens: TokenCounts::default(),
            calls: CallLog::default(),
            seen: None,
            cut_off: None,
            streamed: false,
            done: false,
        }
    }

    /// How this step's response arrives: only the one that holds the answer is a stream.
    pub fn framing(&self) -> Framing {
        let holds_answer = if self.rules.job.is_some() { Step::Fetch } else { Step::Invoke };
        if self.step == holds_answer { self.rules.framing } else { Framing::Json }
    }

    /// Reads the headers of an HTTP response, which `header` looks up by name.
    pub fn headers<'h>(&mut self, header: impl FnOnce(&str) -> Option<&'h str>) {
        let id = self.profile.conversation.id_header(self.step == Step::Open).and_then(header);
        if let Some(id) = id.filter(|id| !id.is_empty()) {
            self.conversation.id = Some(id.into());
        }
    }

    /// Reads a response that came whole.
    pub fn body(&mut self, text: String) -> Result<(), Failure> {
        let rules = self.rules;
        let tells_of_a_job = rules.job.is_some() && (self.step != Step::Fetch || rules.error_when.is_some());
        let needs_json = rules.answer.is_some() || tells_of_a_job || self.step == Step::Open;
        self.raw = text;
        // A header gave the id, and the body may well be empty.
        if self.step == Step::Open && self.conversation.id.is_some() && json::parse(&self.raw).is_err() {
            return Ok(());
        }
        if !needs_json && rules.reader.is_none() && data_stream::is_one(&self.raw) {
            let (said, outcome) = data_stream::read(&self.raw, rules.accepts_cut_off);
            self.text.set_answer(said);
            self.note_unread_calls();
            return outcome;
        }
        // A reader finds the answer, but whether the model was cut off is still for rook to see.
        let looks_at_json = rules.paths().next().is_some() || rules.reader.is_some();
        if !(needs_json || looks_at_json || self.profile.conversation.reads_json()) {
            return Ok(());
        }
        match json::parse(&self.raw) {
            Ok(body) => self.read_json(None, body),
            // Plain text can be the answer, but not JSON that was cut short or that an `error_when` went untried on.
            Err(_) if !needs_json && (rules.error_when.is_none() || !self.raw.trim_start().starts_with("{\"")) => {
                if self.raw.contains('{') {
                    self.note_unread_calls();
                }
                Ok(())
            }
            Err(why) => {
                let message = format!("the response {why}: {}", text::clip(self.raw.trim(), 300));
                Err(FailureKind::Unreadable.because(message).with_partial(std::mem::take(&mut self.raw)))
            }
        }
    }

    /// An `optional` list is known to be absent only from a body that could be read.
    fn note_unread_calls(&mut self) {
        if !self.rules.calls.is_empty() {
            self.calls.note_gap("the response is not one JSON value, so `observe.calls` could not be followed".into());
        }
    }

    /// Reads a structured result that also has a plain text form, which is the answer unless a path picks another.
    pub fn body_with_text(&mut self, body: Value, text: String, other_texts: Vec<String>) -> Result<(), Failure> {
        self.raw = json::to_text(&body);
        for other in other_texts {
            self.text.add_aside(other);
        }
        if self.rules.answer.is_none() {
            self.text.set_answer(text);
        }
        self.read_json(None, body)
    }

    /// Reads a message that came before the turn was sent, such as a greeting. It is said, and answers nothing.
    pub fn unprompted(&mut self, data: &str) {
        let mut text = TurnText::default();
        match json::parse(data) {
            Ok(event)
                if (self.rules.delta.is_some() || self.rules.answer.is_some()) && !self.is_of_another_shape(&event) =>
            {
                if let Some(path) = &self.rules.delta {
                    text.read_delta(path, None, &event);
                }
                text.read(self.rules, &event);
                self.calls.read(&self.rules.calls, None, &event, &[]);
                self.profile.conversation.read_response(&mut self.conversation, &event, false);
            }
            _ => text.add_piece(data),
        }
        let (said, others) = text.finish(true);
        for said in said.into_iter().chain(others) {
            self.text.add_aside(said);
        }
    }

    /// Reads one event of a stream, `elapsed` after the request left. Returns whether the turn's end has been seen;
    /// what follows that is read like the rest.
    pub fn event(&mut self, name: Option<&str>, data: &str, elapsed: Duration) -> Result<bool, Failure> {
        let rules = self.rules;
        self.streamed = true;
        let parsed = json::parse(data);
        let holds = |conditions: &Conditions| {
            conditions.hold_for_event(name, Some(data), parsed.as_ref().unwrap_or(&Value::Null))
        };
        let is_error = name == Some("error") || rules.error_when.as_ref().is_some_and(holds);
        let is_marker = rules.done_when.as_ref().is_some_and(holds);
        let is_delta = rules.delta_when.as_ref().is_none_or(holds);
        let takes_paths = rules.delta.is_some() || rules.answer.is_some();
        if rules.restart_when.as_ref().is_some_and(holds) {
            self.text.end_message();
        }
        if let Ok(event) = &parsed {
            self.ensure_affordable(event)?;
        }
        match (&rules.delta, &parsed) {
            (Some(path), Ok(event)) if is_delta => self.text.read_delta(path, rules.delta_key.as_ref(), event),
            (Some(path), Ok(event)) if !messages::is_unspoken(name, event) => self.text.read_other_delta(path, event),
            _ if is_delta && !takes_paths && !is_marker && !is_error => self.add_plain_event(data),
            _ => {}
        }
        let unreadable = parsed.as_ref().err().filter(|_| takes_paths && !is_marker).cloned();
        if let Ok(event) = parsed {
            if takes_paths && !is_marker && self.is_of_another_shape(&event) {
                self.text.add_aside(data.to_owned());
            }
            data.clone_into(&mut self.raw);
            self.read_json(name, event)?;
        }
        if is_error {
            return Err(agent_error(data));
        }
        if let Some(why) = unreadable {
            self.read_unparsed_event(name, data, &why)?;
        }
        if self.text.has_text() {
            self.first_token.get_or_insert(elapsed);
        }
        let ends_unmarked = rules.framing == Framing::Websocket && rules.done_when.is_none() && self.text.has_text();
        self.done |= is_marker || ends_unmarked;
        Ok(self.done)
    }

    /// With no path, an event is a piece of the answer; but on a socket with no end marker, it is a whole message.
    fn add_plain_event(&mut self, data: &str) {
        if self.rules.framing == Framing::Websocket && self.rules.done_when.is_none() {
            self.text.add_aside(data.to_owned());
            self.text.set_answer(data.to_owned());
        } else {
            self.text.add_piece(data);
        }
    }

    /// One word is a keep-alive or a marker, and a command may log between its events. Anything else has gone wrong.
    fn read_unparsed_event(&mut self, name: Option<&str>, data: &str, why: &str) -> Result<(), Failure> {
        let is_message = self.rules.framing == Framing::Sse && name.is_none_or(|name| name == "message");
        let is_prose = data.trim().contains(' ') || data.to_lowercase().contains("error");
        if data.trim_start().starts_with('{') || data.starts_with("[{") || (is_message && is_prose && !self.done) {
            self.text.add_aside(data.to_owned());
            return Err(FailureKind::Unreadable.because(format!("a stream event {why}: {}", text::clip(data, 200))));
        }
        if self.rules.framing != Framing::Ndjson {
            self.text.add_aside(data.to_owned());
        }
        Ok(())
    }

    /// Whether `event` is a list or a text where the paths expect an object, so that nothing of it would be read.
    fn is_of_another_shape(&self, event: &Value) -> bool {
        let mut paths = self.rules.delta.iter().chain(&self.rules.answer);
        (event.is_array() || event.is_string()) && paths.all(|path| path.select(event).is_empty())
    }

    fn ensure_affordable(&self, body: &Value) -> Result<(), Failure> {
        let afforded = self.rules.paths().try_for_each(|path| path.ensure_affordable(body));
        afforded.map_err(|why| FailureKind::Limit.because(format!("the response cannot be read: {why}")))
    }

    /// The text is read before an error is looked for, since what an agent says as it fails is still said.
    fn read_json(&mut self, event_name: Option<&str>, mut body: Value) -> Result<(), Failure> {
        let rules = self.rules;
        if !self.streamed {
            self.ensure_affordable(&body)?;
        }
        if let Some(list) = &rules.cumulative {
            // Artifacts repeat only within one task.
            let task = list.nodes(&body).first().and_then(|node| node.parent).filter(|_| list.ends_in(&["artifacts"]));
            let task_id = task.map(|task| task["id"].to_string()).unwrap_or_default();
            if let Some(items) = list.list_mut(&mut body) {
                let seen = &self.conversation.seen;
                let is_replayed = self.profile.conversation.replays_history;
                self.seen = Some(if is_replayed { seen.drop_replayed(items) } else { seen.drop_from(items, &task_id) });
            }
        }
        self.text.read(rules, &body);
        if let Some(sign) = rules.error_when.as_ref().and_then(|when| when.witness(&body)) {
            // In a long response the sign may be past the part that is quoted.
            let sign = json::as_text(sign);
            let is_far = self.raw.len() > 500 && !text::clip(&self.raw, 500).contains(&sign);
            return Err(agent_error(&if is_far {
                format!("{}, in {}", text::clip(&sign, 200), self.raw)
            } else {
                self.raw.clone()
            }));
        }
        self.profile.conversation.read_response(&mut self.conversation, &body, self.step == Step::Open);
        if let Some(usage) = &rules.usage {
            usage.read(&body, &mut self.tokens);
        }
        if !rules.calls.is_empty() {
            // An answer that is a JSON object may speak of calls; one that is a list of blocks may hold real ones.
            let answers = rules.answer.iter().flat_map(|path| path.select(&body)).filter(|answer| answer.is_object());
            self.calls.read(&rules.calls, event_name, &body, &answers.collect::<Vec<_>>());
        }
        if let Some(reason) = messages::cut_off_reason(&body) {
            self.cut_off = Some(reason.to_owned());
        }
        self.body = Some(body);
        Ok(())
    }

    /// Ends the reading. `outcome` is how the transport fared; on a failure the text so far is kept.
    pub fn finish(mut self, outcome: Result<(), Failure>) -> Result<Reply, Failure> {
        let has_answer = self.text.has_answer();
        let streams = !matches!(self.framing(), Framing::Json | Framing::Text);
        let (mut answer, mut others) = std::mem::take(&mut self.text).finish(streams);
        let kind = outcome.and_then(|()| match self.job_state(has_answer)? {
            Some(kind) => {
                others.extend(answer.take());
                self.save_job_progress(matches!(kind, ReplyKind::Ready(_)), std::mem::take(&mut others));
                Ok(kind)
            }
            None => self.take_answer(streams, &mut answer, &mut others).map(ReplyKind::Answered),
        });
        match kind {
            Ok(kind) => Ok(Reply { conversation: self.conversation, kind }),
            Err(mut failure) => {
                failure.also_said.append(&mut others);
                match answer {
                    Some(answer) if failure.partial.is_some() => failure.also_said.push(answer),
                    answer => failure = failure.with_partial(answer.unwrap_or_default()),
                }
                Err(failure)
            }
        }
    }

    /// What the response means, unless it is the turn's answer.
    fn job_state(&self, has_answer: bool) -> Result<Option<ReplyKind>, Failure> {
        let body = self.body.as_ref().unwrap_or(&Value::Null);
        if self.step == Step::Open {
            let miss = || FailureKind::Unreadable.because(self.profile.conversation.id_miss(body));
            return self.conversation.id.as_ref().map(|_| Some(ReplyKind::Opened)).ok_or_else(miss);
        }
        let Some(job) = self.rules.job.as_ref().filter(|_| self.step != Step::Fetch) else { return Ok(None) };
        if job.failed_when.as_ref().is_some_and(|when| when.hold(body)) {
            return Err(FailureKind::Agent.because(format!("the job failed: {}", text::clip(&self.raw, 500))));
        }
        let is_first = self.step == Step::Invoke;
        let handle = job.handle.first(body).filter(|_| is_first).map(json::as_text).filter(|handle| !handle.is_empty());
        let is_ready = job.ready_when.hold(body);
        if is_first && handle.is_none() {
            return if has_answer || is_ready {
                Ok(None)
            } else {
                Err(FailureKind::Unreadable.because(job.handle.miss(body)))
            };
        }
        if !is_ready {
            return Ok(Some(ReplyKind::Pending(handle)));
        }
        Ok(job.fetches.then_some(ReplyKind::Ready(handle)))
    }

    fn save_job_progress(&mut self, done: bool, mut said: Vec<String>) {
        if self.step == Step::Open {
            return;
        }
        // Each poll may repeat what the last one said.
        said.sort_unstable();
        said.dedup();
        let job = JobProgress { said, ..self.take_job_progress(done) };
        self.conversation.job = (job != JobProgress::default()).then(|| Box::new(job));
    }

    /// The calls and usage of this response, with those of the job's earlier ones.
    fn take_job_progress(&mut self, done: bool) -> JobProgress {
        let earlier = self.conversation.job.take().unwrap_or_default();
        let read = std::mem::take(&mut self.calls).finish(&self.rules.calls);
        JobProgress {
            all_calls: earlier.all_calls || (done && read.listed),
            unreadable_calls: earlier.unreadable_calls,
            calls_unordered: earlier.calls_unordered || read.is_unordered,
            calls_gap: earlier.calls_gap.or(read.gap),
            calls: Call::merged(read.calls, earlier.calls),
            denied_calls: Call::merged(read.denied, earlier.denied_calls),
            usage: Usage::larger(earlier.usage, self.tokens.usage().filter(|_| done)),
            said: Vec::new(),
        }
    }

    /// The texts are taken only if it succeeds.
    fn take_answer(
        &mut self,
        streams: bool,
        answer: &mut Option<String>,
        others: &mut Vec<String>,
    ) -> Result<Answer, Failure> {
        let rules = self.rules;
        self.ensure_whole(streams)?;
        let job = self.take_job_progress(true);
        let acted = !job.calls.is_empty() || !job.denied_calls.is_empty();
        let text = match (answer.take(), &rules.answer) {
            (Some(answer), _) => answer,
            (None, None) if !streams => self.raw.trim_end_matches(['\r', '\n']).to_owned(),
            (None, _) if acted => String::new(),
            (None, Some(path)) if !streams => {
                return Err(FailureKind::Unreadable.because(path.miss(self.body.as_ref().unwrap_or(&Value::Null))));
            }
            (None, _) => return Err(FailureKind::Unreadable.because("the stream held no text and no tool call")),
        };
        if let Some(seen) = self.seen.take() {
            self.conversation.seen = seen;
        }
        let is_untaken = text.contains("<tool_call>") && !acted;
        let untaken = is_untaken.then(|| "the reply holds a `<tool_call>` that the server did not read".to_owned());
        let is_listed = job.all_calls && !job.unreadable_calls;
        let unlisted = (!is_listed && acted).then(|| "only some of the tool calls were observed".to_owned());
        let is_unmarked = streams && rules.framing == Framing::Websocket && rules.done_when.is_none();
        let answer = Answer {
            structured: !streams && self.is_a_json_value(&text),
            text,
            raw: std::mem::take(&mut self.raw),
            also_said: std::mem::take(others),
            streamed: streams,
            text_gap: is_unmarked.then(|| UNMARKED_END.to_owned()),
            calls_gap: job.calls_gap.or(unlisted).or(untaken),
            calls: (is_listed || acted).then_some(job.calls),
            calls_unordered: job.calls_unordered,
            denied_calls: job.denied_calls,
            usage: job.usage,
            first_token_us: self.first_token.map(crate::micros),
        };
        Ok(answer.without_inline_thinking())
    }

    /// Whether the answer is a value of a JSON response other than a text, and not a text that only reads as one.
    fn is_a_json_value(&self, text: &str) -> bool {
        let could_be =
            text.starts_with(|c: char| "{[-".contains(c) || c.is_ascii_digit()) || ["true", "false"].contains(&text);
        if !could_be || self.profile.main_request().is_none() {
            return false;
        }
        let Some(path) = &self.rules.answer else { return text.starts_with(['{', '[']) && json::parse(text).is_ok() };
        let picked = self.body.as_ref().and_then(|body| path.first(body));
        picked.is_some_and(|value| !value.is_string() && json::as_text(value) == text)
    }

    fn ensure_whole(&self, streams: bool) -> Result<(), Failure> {
        let rules = self.rules;
        if streams && !self.done && (rules.done_when.is_some() || rules.framing == Framing::Websocket) {
            let why = if self.streamed {
                "the stream ended before its end marker"
            } else {
                "the response held no stream event"
            };
            return Err(FailureKind::Broken.because(why));
        }
        match &self.cut_off {
            Some(reason) if !rules.accepts_cut_off => Err(messages::cut_off(reason)),
            _ => Ok(()),
        }
    }
}

fn agent_error(said: &str) -> Failure {
    FailureKind::Agent.because(format!("the agent reported an error: {}", text::clip(said.trim(), 500)))
}
