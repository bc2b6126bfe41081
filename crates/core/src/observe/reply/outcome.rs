//! What a response means for its turn, once it has been read: an answer, a job to poll, or a failure.

use serde_json::Value;

use super::context::{ConversationContext, JobProgress, Step};
use super::ending;
use super::format::Framing;
use super::reader::{ResponseReader, agent_error};
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::observe::evidence::{Answer, Call, Usage};
use crate::observe::evidence::{CallState, EarlierTries, Unread};
use crate::{json, text};

impl ResponseReader<'_> {
    /// Ends the reading. `outcome` is how the transport fared; on a failure the text so far is kept.
    pub fn finish(mut self, outcome: Result<(), Failure>) -> Result<Reply, Failure> {
        let has_answer = self.text.has_answer();
        let streams = !matches!(self.framing(), Framing::Json | Framing::Text);
        let may_be_in_pieces = streams && self.text.may_be_in_pieces() && !self.rules.last_is_answer;
        self.keep_unread();
        let (mut answer, mut others) = std::mem::take(&mut self.text).finish(streams);
        let kind = outcome.and_then(|()| match self.job_state(has_answer)? {
            Some(kind) => {
                others.extend(answer.take());
                self.save_job_progress(matches!(kind, ReplyKind::Ready(_)), std::mem::take(&mut others));
                Ok(kind)
            }
            None if self.shows_an_error => Err(agent_error(&self.raw)),
            None if may_be_in_pieces => Err(FailureKind::Unreadable.because(IN_PIECES)),
            None => self.take_answer(streams, &mut answer, &mut others).map(ReplyKind::Answered),
        });
        match kind {
            Ok(kind) => Ok(Reply { conversation: self.conversation, kind }),
            Err(mut failure) => {
                failure.also_said.append(&mut others);
                let calls = self
                    .calls
                    .finish(&self.rules.calls, &[])
                    .calls
                    .into_iter()
                    .filter(|call| call.state != CallState::Denied);
                let rest = EarlierTries { said: Vec::new(), calls: calls.collect(), unread: self.conversation.unread };
                failure.rest = (!rest.is_empty()).then(|| Box::new(rest));
                match answer {
                    Some(answer) if failure.partial.is_some() => failure.also_said.push(answer),
                    answer => failure = failure.with_partial(answer.unwrap_or_default()),
                }
                Err(failure)
            }
        }
    }

    /// Adds this response's unread strings to those of the turn's earlier responses. A poll mostly repeats the last.
    fn keep_unread(&mut self) {
        let own = std::mem::take(&mut self.unread).finish();
        let is_repeated = |earlier: &Unread| {
            own.iter().any(|own| {
                own.path == earlier.path
                    && own.text.starts_with(&earlier.text)
                    && own.keys.starts_with(&earlier.keys)
                    && own.calls.starts_with(&earlier.calls)
            })
        };
        self.conversation.unread.retain(|earlier| !is_repeated(earlier));
        self.conversation.unread.extend(own);
    }

    /// What the response means, unless it is the turn's answer.
    fn job_state(&self, has_answer: bool) -> Result<Option<ReplyKind>, Failure> {
        let body = self.body.as_ref().unwrap_or(&Value::Null);
        if self.step == Step::Open {
            let miss = || FailureKind::Unreadable.because(self.rules.ids.id_miss(body));
            return self.conversation.id.as_ref().map(|_| Some(ReplyKind::Opened)).ok_or_else(miss);
        }
        let Some(job) = self.rules.job.as_ref().filter(|_| self.step != Step::Fetch) else { return Ok(None) };
        if job.failed_when.as_ref().is_some_and(|when| when.hold(body)) {
            return Err(FailureKind::Agent.because(format!("the job failed: {}", text::clip(&self.raw, 500))));
        }
        let is_first = self.step == Step::Invoke;
        let handle = job.handle.first(body).filter(|_| is_first).map(json::as_text).filter(|handle| !handle.is_empty());
        let is_ready = job.ready_when.hold(body) || (!self.pauses.is_empty() && !job.fetches);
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
        let job = JobProgress { said, ..self.take_job_progress(done).0 };
        self.conversation.job = (job != JobProgress::default()).then(|| Box::new(job));
    }

    /// The calls and usage of this response, with those of the job's earlier ones, and the answers that calls gave.
    fn take_job_progress(&mut self, done: bool) -> (JobProgress, Vec<Value>) {
        let earlier = self.conversation.job.take().unwrap_or_default();
        let read = std::mem::take(&mut self.calls).finish(&self.rules.calls, &self.conversation.open_calls);
        let usage = self.rules.usage.as_ref().filter(|_| done);
        let usage = usage.and_then(|paths| paths.finish(&self.tokens, &mut self.conversation.session_usage));
        let job = JobProgress {
            all_calls: earlier.all_calls || (done && read.listed),
            unreadable_calls: earlier.unreadable_calls,
            calls_unordered: earlier.calls_unordered || read.is_unordered,
            calls_gap: earlier.calls_gap.or(read.gap),
            calls: Call::merged(read.calls, earlier.calls),
            denied_calls: earlier.denied_calls,
            usage: Usage::larger(earlier.usage, usage),
            said: Vec::new(),
        };
        (job, read.answers)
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
        let (job, given_by_calls) = self.take_job_progress(true);
        for given in &given_by_calls {
            others.extend(answer.replace(json::as_text(given)));
        }
        let acted = !job.calls.is_empty() || !job.denied_calls.is_empty();
        let text = match (answer.take(), &rules.answer) {
            (Some(answer), _) => answer,
            (None, None) if !streams => self.raw.trim_end_matches(['\r', '\n']).to_owned(),
            (None, _) if acted || !self.pauses.is_empty() => String::new(),
            (None, Some(path)) if self.body.as_ref().is_some_and(|body| path.first(body).is_some()) => {
                return Err(FailureKind::Unreadable
                    .because(format!("`{}` holds only the user's own words or thinking", path.source)));
            }
            (None, Some(path)) if !streams => {
                return Err(FailureKind::Unreadable.because(path.miss(self.body.as_ref().unwrap_or(&Value::Null))));
            }
            (None, _) => return Err(FailureKind::Unreadable.because("the stream held no text and no tool call")),
        };
        if let Some(seen) = self.seen.take() {
            self.conversation.seen = seen;
        }
        let is_listed = job.all_calls && !job.unreadable_calls;
        let unlisted = (!is_listed && acted).then(|| "only some of the tool calls were observed".to_owned());
        let is_unmarked = streams && rules.framing == Framing::Websocket && rules.done_when.is_none();
        let answer = Answer {
            structured: !given_by_calls.is_empty() || (!streams && self.is_a_json_value(&text)),
            unread: std::mem::take(&mut self.conversation.unread),
            text,
            raw: std::mem::take(&mut self.raw),
            also_said: std::mem::take(others),
            streamed: streams,
            text_gap: is_unmarked.then(|| UNMARKED_END.to_owned()),
            calls_gap: job.calls_gap.or(unlisted),
            calls: (is_listed || acted).then_some(job.calls),
            calls_unordered: job.calls_unordered,
            denied_calls: job.denied_calls,
            usage: job.usage,
            first_token_us: self.first_token.map(crate::micros),
            pauses: std::mem::take(&mut self.pauses),
            is_resumed: false,
        };
        Ok(answer.without_inline_thinking())
    }

    /// Whether the answer is a value of a JSON response other than a text, and not a text that only reads as one.
    fn is_a_json_value(&self, text: &str) -> bool {
        let could_be =
            text.starts_with(|c: char| "{[-".contains(c) || c.is_ascii_digit()) || ["true", "false"].contains(&text);
        if !could_be || !self.rules.is_http {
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
            Some(reason) if !rules.accepts_cut_off => Err(ending::cut_off(reason)),
            _ => Ok(()),
        }
    }
}

/// A response that could be read, and the conversation as it stands after it.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub conversation: ConversationContext,
    pub kind: ReplyKind,
}

/// What a response means for the turn.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every reply is an answer, which a box would only slow")]
pub enum ReplyKind {
    Opened,
    Answered(Answer),
    /// The job is still running. The first reply gives its handle.
    Pending(Option<String>),
    /// The job is done, and its result must be fetched.
    Ready(Option<String>),
}

const IN_PIECES: &str = "several events hold an answer, and the last does not repeat the others; use `response.delta_path` \
    if they are its pieces, or set `result.last: true` if the last is all of it";
const UNMARKED_END: &str =
    "the socket does not say when a reply is over, so more may have followed; set `response.done_when` in the profile";
