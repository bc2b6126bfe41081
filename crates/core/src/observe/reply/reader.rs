//! Reads one response, whole or event by event, and gathers its text, calls and tokens.

use super::alike::{AlikeEvents, ReadEvent};
use crate::observe::evidence::Pause;
use std::time::Duration;

use serde_json::Value;

use super::conditions::Conditions;
use super::context::{ConversationContext, Step};
use super::cumulative::SeenItems;
use super::format::Framing;
use super::places::{Placed, UnreadLog};
use super::rules::ResponseRules;
use super::tool_calls::CallLog;
use super::turn_text::TurnText;
use super::usage::TokenLog;
use super::{data_stream, ending};
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::{json, text};

/// Takes one response as it arrives, so that what came before a failure is kept.
pub struct ResponseReader<'a> {
    pub(super) rules: &'a ResponseRules,
    pub(super) step: Step,
    pub(super) conversation: ConversationContext,
    /// The body, or a stream's last event.
    pub(super) raw: String,
    pub(super) body: Option<Value>,
    pub(super) text: TurnText,
    pub(super) first_token: Option<Duration>,
    pub(super) tokens: TokenLog,
    pub(super) calls: CallLog,
    pub(super) pauses: Vec<Pause>,
    pub(super) unread: UnreadLog,
    /// A whole body shows a plain sign of an error. A job that is still running may say so too, so it counts at the end.
    pub(super) shows_an_error: bool,
    /// The cumulative list as this response has it.
    pub(super) seen: Option<SeenItems>,
    /// Why the model stopped early, if the server said that it did.
    pub(super) cut_off: Option<String>,
    pub(super) streamed: bool,
    pub(super) done: bool,
    pub(super) alike: AlikeEvents,
    pub(super) cut_pair: json::CutPair,
}

impl<'a> ResponseReader<'a> {
    pub fn new(rules: &'a ResponseRules, step: Step, mut conversation: ConversationContext) -> Self {
        if step == Step::Invoke {
            rules.ids.begin_turn(&mut conversation);
        }
        let said_before = conversation.job.as_mut().map(|job| std::mem::take(&mut job.said));
        Self {
            rules,
            step,
            conversation,
            raw: String::new(),
            body: None,
            text: TurnText::after(said_before.unwrap_or_default()),
            first_token: None,
            tokens: TokenLog::default(),
            calls: CallLog::default(),
            pauses: Vec::new(),
            unread: UnreadLog::default(),
            shows_an_error: false,
            seen: None,
            cut_off: None,
            streamed: false,
            done: false,
            alike: AlikeEvents::default(),
            cut_pair: json::CutPair::default(),
        }
    }

    /// How this step's response arrives: only the one that holds the answer is a stream.
    pub fn framing(&self) -> Framing {
        let holds_answer = if self.rules.job.is_some() { Step::Fetch } else { Step::Invoke };
        if self.step == holds_answer { self.rules.framing } else { Framing::Json }
    }

    /// Reads the headers of an HTTP response, which `header` looks up by name.
    pub fn headers<'h>(&mut self, header: impl FnOnce(&str) -> Option<&'h str>) {
        let id = self.rules.ids.id_header(self.step == Step::Open).and_then(header);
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
            let (said, outcome) = data_stream::read(&self.raw, rules, &mut self.unread);
            self.text.set_answer(said);
            self.note_unread_calls();
            return outcome;
        }
        let has_paths = needs_json || rules.paths().next().is_some() || rules.ids.reads_json();
        let parsed = (has_paths || self.raw.trim_start().starts_with(['{', '['])).then(|| json::parse(&self.raw));
        // A function finds the answer in it, and may leave the rest out.
        if rules.reader.is_some() && !matches!(parsed, Some(Ok(_))) {
            self.unread.add_text("the response", &self.raw);
        }
        let Some(parsed) = parsed else { return Ok(()) };
        match parsed {
            Ok(body) => self.read_json(None, body, false),
            // Plain text can be the answer, but not JSON that was cut short or that an `error_when` went untried on.
            Err(_) if !needs_json && (rules.error_when.is_none() || !self.raw.trim_start().starts_with("{\"")) => {
                if self.raw.contains('{') {
                    self.note_unread_calls();
                }
                Ok(())
            }
            Err(why) => {
                let message = match self.raw.trim() {
                    "" => "the response is empty, and so is not JSON".into(),
                    said => format!("the response {why}: {}", text::clip(said, 300)),
                };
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
        self.read_json(None, body, false)
    }

    /// Reads a message that came before the turn was sent, such as a greeting. It is said, and answers nothing.
    pub fn unprompted(&mut self, data: &str) {
        let mut text = TurnText::default();
        match json::parse(data) {
            Ok(event)
                if (self.rules.delta.is_some() || self.rules.answer.is_some()) && !self.is_of_another_shape(&event) =>
            {
                let rules = self.rules;
                let mut placed = Placed::by_rule(&event, rules.ignore.as_ref(), true);
                if let Some(path) = &rules.delta {
                    text.read_delta(path, None, &event, &mut placed);
                }
                text.read(rules, &event, &mut placed);
                self.calls.read(&rules.calls, None, &event, &mut placed);
                rules.ids.read_response(&mut self.conversation, &event, false, &mut placed);
                self.unread.read(label(None, &event), &event, &placed);
            }
            _ => text.add_piece(data),
        }
        let (said, others) = text.finish(true);
        for said in said.into_iter().chain(others) {
            self.text.add_aside(said);
        }
    }

    /// Reads one event of a stream, which came `elapsed` after the request left. Returns whether the turn's end has been seen;
    /// what follows that is read like the rest.
    pub fn event(
        &mut self,
        name: Option<&str>,
        data: &str,
        elapsed: impl FnOnce() -> Duration,
    ) -> Result<bool, Failure> {
        if self.alike.read(name, data, &mut self.text, &mut self.unread) {
            data.clone_into(&mut self.raw);
            return Ok(self.done);
        }
        let mended = self.cut_pair.mend(data).inspect(|_| self.text.drop_half_a_character());
        self.read_event(name, mended.as_deref().unwrap_or(data), elapsed())
    }

    fn read_event(&mut self, name: Option<&str>, data: &str, elapsed: Duration) -> Result<bool, Failure> {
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
        let is_all_said = is_delta && !takes_paths && !is_marker && !is_error;
        if is_all_said {
            self.add_plain_event(data);
        } else if parsed.is_err() && !takes_paths && !is_marker {
            self.unread.add_text("an event that `delta_when` leaves out", data);
        }
        let unreadable = parsed.as_ref().err().filter(|_| takes_paths && !is_marker).cloned();
        if let Ok(event) = parsed {
            if takes_paths && !is_marker && self.is_of_another_shape(&event) {
                self.text.add_aside(data.to_owned());
            }
            data.clone_into(&mut self.raw);
            self.read_json(name, event, is_delta && (takes_paths || !is_marker))?;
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
        match self.rules.framing {
            Framing::Ndjson => self.unread.add_text("a line that is not JSON", data),
            _ => self.text.add_aside(data.to_owned()),
        }
        Ok(())
    }

    /// Whether `event` is a list or a text where the paths expect an object, so that nothing of it would be read.
    fn is_of_another_shape(&self, event: &Value) -> bool {
        let mut paths = self.rules.delta.iter().chain(&self.rules.answer);
        (event.is_array() || event.is_string()) && paths.all(|path| path.select(event).is_empty())
    }

    /// Whether the profile takes the whole of this body or event for the agent's text.
    fn is_all_said(&self, is_delta: bool) -> bool {
        let rules = self.rules;
        let has_a_rule = rules.answer.is_some() || rules.delta.is_some() || rules.reader.is_some();
        let is_the_reply = self.step == if rules.job.is_some() { Step::Fetch } else { Step::Invoke };
        !has_a_rule && is_the_reply && if self.streamed { is_delta } else { !self.text.has_answer() }
    }

    fn ensure_affordable(&self, body: &Value) -> Result<(), Failure> {
        let afforded = self.rules.paths().try_for_each(|path| path.ensure_affordable(body));
        afforded.map_err(|why| FailureKind::Limit.because(format!("the response cannot be read: {why}")))
    }

    /// Gives each string of a body or event its place. The text is read before an error is looked for,
    /// since what an agent says as it fails is still said.
    fn read_json(&mut self, event_name: Option<&str>, mut body: Value, is_delta: bool) -> Result<(), Failure> {
        let rules = self.rules;
        self.ensure_affordable(&body)?;
        for lost in json::overwritten(&self.raw, &body) {
            self.unread.add_text("a key that the response repeats", &lost);
        }
        if let Some(list) = &rules.cumulative {
            // Artifacts repeat only within one task.
            let task = list.nodes(&body).first().and_then(|node| node.parent).filter(|_| list.ends_in(&["artifacts"]));
            let task_id = task.map(|task| task["id"].to_string()).unwrap_or_default();
            if let Some(items) = list.list_mut(&mut body) {
                let seen = &self.conversation.seen;
                let is_replayed = self.rules.replays_history;
                self.seen = Some(if is_replayed { seen.drop_replayed(items) } else { seen.drop_from(items, &task_id) });
            }
        }
        let mut placed = Placed::by_rule(&body, rules.ignore.as_ref(), self.streamed);
        let delta = rules.delta.as_ref().filter(|_| is_delta);
        let piece = delta.and_then(|path| self.text.read_delta(path, rules.delta_key.as_ref(), &body, &mut placed));
        self.text.read(rules, &body, &mut placed);
        self.shows_an_error = !rules.expects_errors && ending::error_sign(&body, self.streamed, &placed).is_some();
        rules.ids.read_response(&mut self.conversation, &body, self.step == Step::Open, &mut placed);
        self.calls.read(&rules.calls, event_name, &body, &mut placed);
        rules.pauses.iter().for_each(|paths| paths.read(event_name, &body, &mut placed, &mut self.pauses));
        if !self.is_all_said(is_delta) {
            rules.labels(&body).for_each(|label| placed.add(label));
            self.unread.read(if self.streamed { label(event_name, &body) } else { "" }, &body, &placed);
        }
        if self.shows_an_error && self.streamed {
            return Err(agent_error(&self.raw));
        }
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
        if let Some(usage) = &rules.usage {
            usage.read(&body, &mut self.tokens);
        }
        if let Some(reason) = ending::cut_off_reason(&body) {
            self.cut_off = Some(reason.to_owned());
        }
        if let Some(piece) = &piece {
            let label = label(event_name, &body);
            let event = ReadEvent { name: event_name, data: &self.raw, label, body: &body, placed: &placed, piece };
            self.alike.learn(rules, &event, &self.unread);
        }
        self.body = Some(body);
        Ok(())
    }
}

/// What kind of event it is, so that the pieces of two kinds are not joined into one text.
fn label<'a>(name: Option<&'a str>, event: &'a Value) -> &'a str {
    event["type"].as_str().or(event["event"].as_str()).or(name).unwrap_or_default()
}

pub(super) fn agent_error(said: &str) -> Failure {
    FailureKind::Agent.because(format!("the agent reported an error: {}", text::clip(said.trim(), 500)))
}
