//! Reads one response, whole or event by event, into an answer, a job to poll, or a failure.

use std::time::Duration;

use serde_json::Value;

use super::conversation::JobProgress;
use super::tool_calls::CallLog;
use super::{ConversationContext, Framing, Profile, ResponseRules, Step};
use crate::evidence::{Answer, Call, Usage};
use crate::failure::{Failure, FailureKind};
use crate::{json, text};

/// Takes one response as it arrives, so that what came before a failure is kept.
pub struct ResponseReader<'a> {
    profile: &'a Profile,
    rules: &'a ResponseRules,
    step: Step,
    conversation: ConversationContext,
    /// The body, or a stream's last event.
    raw: String,
    body: Option<Value>,
    answer: Option<String>,
    pieces: String,
    first_token: Option<Duration>,
    tokens: [Option<u64>; 2],
    calls: CallLog,
    list_length: Option<usize>,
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
        Self {
            profile,
            rules: &profile.response,
            step,
            conversation,
            raw: String::new(),
            body: None,
            answer: None,
            pieces: String::new(),
            first_token: None,
            tokens: [None; 2],
            calls: CallLog::default(),
            list_length: None,
            streamed: false,
            done: false,
        }
    }

    /// How this step's response arrives: only the one that holds the answer is a stream.
    pub fn framing(&self) -> Framing {
        let holds_answer = if self.rules.job.is_some() { Step::Fetch } else { Step::Invoke };
        if self.step == holds_answer { self.rules.framing } else { Framing::Json }
    }

    pub fn body(&mut self, text: String) -> Result<(), Failure> {
        let rules = self.rules;
        let needs_json = rules.answer.is_some() || rules.job.is_some() || self.step == Step::Open;
        let can_use_json = rules.usage.is_some() || rules.calls.is_some() || rules.error_when.is_some();
        self.raw = text;
        if !(needs_json || can_use_json || self.profile.conversation.reads_json()) {
            return Ok(());
        }
        match serde_json::from_str(self.raw.trim_start_matches('\u{feff}')) {
            Ok(body) => self.read_json(body),
            Err(error) if needs_json => {
                let said = text::clip(self.raw.trim(), 300);
                let why = match error.to_string() {
                    why if why.starts_with("recursion limit") => "is nested past the limit of 128".to_owned(),
                    why => format!("is not JSON ({why})"),
                };
                Err(FailureKind::Unreadable
                    .because(format!("the response {why}: {said}"))
                    .with_partial(self.raw.clone()))
            }
            Err(_) => Ok(()),
        }
    }

    /// Reads a structured result that also has a plain text form, which is the answer unless a path picks another.
    pub fn body_with_text(&mut self, body: Value, text: String) -> Result<(), Failure> {
        self.raw = body.to_string();
        self.answer = self.rules.answer.is_none().then_some(text);
        self.read_json(body)
    }

    /// Reads one event of a stream, `elapsed` after the request left. Returns whether the turn is over.
    pub fn event(&mut self, name: Option<&str>, data: &str, elapsed: Duration) -> Result<bool, Failure> {
        let rules = self.rules;
        self.streamed = true;
        let parsed: Option<Value> = serde_json::from_str(data).ok();
        let holds = |conditions: &super::response::Conditions| {
            conditions.hold_for_event(name, Some(data), parsed.as_ref().unwrap_or(&Value::Null))
        };
        if name == Some("error") || rules.error_when.as_ref().is_some_and(holds) {
            return Err(agent_error(data));
        }
        self.done = rules.done_when.as_ref().is_some_and(holds);
        let takes_paths = rules.delta.is_some() || rules.answer.is_some();
        // One word is a keep-alive or a marker, and a command may log between its events.
        let is_prose = || {
            rules.framing == Framing::Sse
                && name.is_none_or(|name| name == "message")
                && (data.trim().contains(' ') || data.to_lowercase().contains("error"))
        };
        if takes_paths && parsed.is_none() && !self.done && (data.trim_start().starts_with('{') || is_prose()) {
            return Err(
                FailureKind::Unreadable.because(format!("a stream event is not JSON: {}", text::clip(data, 200)))
            );
        }
        if rules.delta_when.as_ref().is_none_or(holds) {
            let piece = match (&rules.delta, &parsed) {
                (Some(path), Some(event)) => path.text(event, ""),
                _ => (!takes_paths && !self.done).then(|| data.to_owned()),
            };
            self.pieces.push_str(&piece.unwrap_or_default());
        }
        if let Some(event) = parsed {
            data.clone_into(&mut self.raw);
            self.read_json(event)?;
        }
        let has_text = !self.pieces.is_empty() || self.answer.is_some();
        self.first_token = self.first_token.or(has_text.then_some(elapsed));
        self.done |= has_text && rules.framing == Framing::Websocket && rules.done_when.is_none();
        Ok(self.done)
    }

    fn read_json(&mut self, mut body: Value) -> Result<(), Failure> {
        let rules = self.rules;
        if let Some(list) = &rules.cumulative {
            self.list_length = list.drop_items(&mut body, self.conversation.seen).or(self.list_length);
        }
        if rules.error_when.as_ref().is_some_and(|when| when.hold(&body)) {
            return Err(agent_error(&self.raw));
        }
        self.profile.conversation.read_response(&mut self.conversation, &body, self.step == Step::Open);
        self.answer = rules.answer.as_ref().and_then(|path| path.text(&body, "\n")).or(self.answer.take());
        for (path, tokens) in rules.usage.iter().flatten().zip(&mut self.tokens) {
            *tokens =
                path.select(&body).iter().filter_map(|count| count.as_u64()).reduce(u64::saturating_add).or(*tokens);
        }
        if let Some(calls) = &rules.calls {
            calls.read(&body, &mut self.calls);
        }
        self.body = Some(body);
        Ok(())
    }

    /// Ends the reading. `outcome` is how the transport fared; on a failure the text so far is kept.
    pub fn finish(mut self, outcome: Result<(), Failure>) -> Result<Reply, Failure> {
        match outcome.and_then(|()| self.kind()) {
            Ok(kind) => Ok(Reply { conversation: self.conversation, kind }),
            Err(failure) => Err(failure.with_partial(self.answer.unwrap_or(self.pieces))),
        }
    }

    fn kind(&mut self) -> Result<ReplyKind, Failure> {
        let body = self.body.take().unwrap_or_default();
        if self.step == Step::Open {
            let miss = || FailureKind::Unreadable.because(self.profile.conversation.id_miss(&body));
            return self.conversation.id.as_ref().map(|_| ReplyKind::Opened).ok_or_else(miss);
        }
        if let Some(job) = self.rules.job.as_ref().filter(|_| self.step != Step::Fetch) {
            if job.failed_when.as_ref().is_some_and(|when| when.hold(&body)) {
                return Err(FailureKind::Agent.because(format!("the job failed: {}", text::clip(&self.raw, 500))));
            }
            let first = self.step == Step::Invoke;
            let handle =
                job.handle.first(&body).filter(|_| first).map(json::as_text).filter(|handle| !handle.is_empty());
            let ready = job.ready_when.hold(&body);
            if first && handle.is_none() {
                if self.answer.is_none() && !ready {
                    return Err(FailureKind::Unreadable.because(job.handle.miss(&body)));
                }
            } else if !ready {
                self.save_job_progress(false);
                return Ok(ReplyKind::Pending(handle));
            } else if job.fetches {
                self.save_job_progress(true);
                return Ok(ReplyKind::Ready(handle));
            }
        }
        self.take_answer(&body).map(ReplyKind::Answered)
    }

    fn save_job_progress(&mut self, done: bool) {
        let job = self.take_job_progress(done);
        self.conversation.job = (job != JobProgress::default()).then(|| Box::new(job));
    }

    /// The calls and usage of this response, with those of the job's earlier ones.
    fn take_job_progress(&mut self, done: bool) -> JobProgress {
        let earlier = self.conversation.job.take().unwrap_or_default();
        let log = std::mem::take(&mut self.calls);
        let listed = log.list_seen;
        let [input, output] = self.tokens;
        let calls = self.rules.calls.as_ref().and_then(|paths| paths.finish(log));
        let usage = input.zip(output).map(|(input_tokens, output_tokens)| Usage { input_tokens, output_tokens });
        JobProgress {
            all_calls: earlier.all_calls || (done && calls.is_some()),
            unreadable_calls: earlier.unreadable_calls || (listed && calls.is_none()),
            calls: Call::merged(calls.unwrap_or_default(), earlier.calls),
            usage: Usage::larger(earlier.usage, usage.filter(|_| done)),
        }
    }

    fn take_answer(&mut self, body: &Value) -> Result<Answer, Failure> {
        let rules = self.rules;
        let streams = !matches!(self.framing(), Framing::Json | Framing::Text);
        if streams && !self.done && (rules.done_when.is_some() || rules.framing == Framing::Websocket) {
            let why = if self.streamed {
                "the stream ended before its end marker"
            } else {
                "the response held no stream event"
            };
            return Err(FailureKind::Broken.because(why));
        }
        let JobProgress { calls, all_calls, unreadable_calls, usage } = self.take_job_progress(true);
        let calls = (all_calls && !unreadable_calls).then_some(calls);
        let acted = calls.as_ref().is_some_and(|calls| !calls.is_empty());
        let text = match (self.answer.take(), &rules.answer) {
            (Some(answer), _) if !streams || !answer.is_empty() => answer,
            _ if streams && (acted || !self.pieces.is_empty()) => std::mem::take(&mut self.pieces),
            _ if streams => return Err(FailureKind::Unreadable.because("the stream held no text and no tool call")),
            (_, None) => self.raw.trim_end_matches(['\r', '\n']).to_owned(),
            (_, Some(_)) if acted => String::new(),
            (_, Some(path)) => return Err(FailureKind::Unreadable.because(path.miss(body))),
        };
        self.conversation.seen = self.list_length.unwrap_or(self.conversation.seen);
        Ok(Answer {
            text,
            raw: std::mem::take(&mut self.raw),
            calls,
            usage,
            first_token_us: self.first_token.map(crate::micros),
        })
    }
}

fn agent_error(said: &str) -> Failure {
    FailureKind::Agent.because(format!("the agent reported an error: {}", text::clip(said.trim(), 500)))
}
