//! What one attempt has asked its model so far, and what is staged in the way.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::in_text;
use super::reply::ModelReply;
use super::request::{Request, ToolOutput};
use crate::json;
use crate::observe::evidence::{AnswerSource, Call, CallState, ModelRequest, PromptMessage, Unread};
use crate::spec::staging::{ModelAct, Stage, ToolResult};

/// An agent in a loop must not fill the memory. Past this, its requests are answered and not kept.
const MOST_REQUESTS: usize = 2000;

const NOT_ASSIGNED: &str = "a model request that could not be told from another conversation's";

/// The gateway's record of one open attempt.
#[derive(Default)]
pub struct ModelLog {
    pub(super) turn: usize,
    pub(super) requests: Vec<ModelRequest>,
    /// Each request's messages, hashed.
    prompts: Vec<Vec<u64>>,
    hasher: RandomState,
    /// Each with whether the scenario staged it.
    pub(super) calls: Vec<(Call, bool)>,
    /// What is staged for each result that the model has been shown, which later requests repeat.
    shown: HashMap<(String, usize), Option<ToolResult>>,
    /// Each result that the agent gave in words and that is staged, with what the model gets in its place.
    restaged: Vec<(String, String)>,
    pub(super) unread: Vec<Unread>,
    /// Why a call may have been asked for unseen.
    pub(super) gap: Option<String>,
    /// The turns that may have used more tokens than their requests show.
    pub(super) uncounted: Vec<usize>,
    /// The recorded time that each turn was spared, by turn.
    pub(super) spared_ms: HashMap<usize, u64>,
}

/// A request that has been taken in, and awaits its answer.
pub struct Ticket {
    pub turn: usize,
    /// What the scenario has the model do in place of answering.
    pub act: Option<ModelAct>,
    /// A staged result was put into the request's body.
    pub is_amended: bool,
    /// How long the staged results take.
    pub delay: Duration,
    /// The calls that the request shows to have run.
    pub ran: Vec<Call>,
}

/// How a request ended.
#[derive(Default)]
pub struct Answered {
    /// It is 0 where no answer came.
    pub status: u16,
    pub reply: ModelReply,
    pub source: AnswerSource,
    pub ms: u64,
    /// The recorded time that the agent did not have to wait.
    pub spared_ms: u64,
}

impl ModelLog {
    pub fn begin_turn(&mut self, turn: usize) {
        self.turn = turn;
    }

    /// A request before the first message counts for the first turn.
    pub fn turn(&self) -> usize {
        self.turn.max(1)
    }

    /// Takes the results that `request` holds, and puts the staged ones in their places. `listed` is `gateway.tools`.
    pub fn begin(&mut self, request: &mut Request, mut stage: Option<&mut Stage>, listed: &[String]) -> Ticket {
        let mut ticket =
            Ticket { turn: self.turn(), act: None, is_amended: false, delay: Duration::ZERO, ran: Vec::new() };
        let mut repeats = HashMap::<String, usize>::new();
        let prompt = request.prompt();
        self.take_results_in_words(&prompt.messages, stage.as_deref_mut(), &mut ticket);
        for (real, staged) in &self.restaged {
            ticket.is_amended |= request.replace_users_text(real, staged);
        }
        for result in prompt.results {
            let answered = self.take_result(&result);
            ticket.ran.extend(answered.clone().filter(|call| call.state == CallState::Ran));
            let Some(stage) = stage.as_deref_mut() else { continue };
            let key = serde_json::json!([result.call.id, result.call.name, result.call.output]).to_string();
            let number = *repeats.entry(key.clone()).and_modify(|count| *count += 1).or_default();
            let given = answered.and_then(|call| stage.take_for_the_model(&call));
            let staged = self.shown.entry((key, number)).or_default();
            if let Some(given) = &given {
                *staged = Some(given.result.clone());
            }
            let amended = staged.as_ref().and_then(|staged| staged.amend(request.body.pointer_mut(&result.pointer)?));
            ticket.is_amended |= amended.is_some();
            if let Some(given) = given.filter(|_| amended.is_some()) {
                stage.confirm(&given);
                ticket.delay = ticket.delay.max(given.delay);
            }
        }
        if let Some(stage) = stage.filter(|_| request.api.is_some()) {
            let offered = request.offered();
            ticket.act = stage.model_act(&offered, listed);
        }
        ticket
    }

    /// Only a message within the call's own turn is a result, since a later one may be the user's.
    fn take_results_in_words(&mut self, messages: &[PromptMessage], stage: Option<&mut Stage>, ticket: &mut Ticket) {
        let is_open =
            |call: &Call| call.state == CallState::Asked && call.output.is_none() && call.turn == Some(ticket.turn);
        let mut answered = Vec::new();
        let mut ids = HashSet::new();
        // Some models use an id again, and only the latest call is then meant.
        for (call, is_staged) in
            self.calls.iter_mut().rev().filter(|(call, _)| ids.insert(call.id.clone()) && is_open(call))
        {
            let Some(text) = in_text::result_of(call, messages) else { continue };
            call.state = if *is_staged { call.state } else { CallState::Ran };
            answered.push((call, text));
        }
        // Where one message answers several calls, nothing tells their results apart.
        if let [(call, text)] = answered.as_mut_slice() {
            call.output = Some(json::parse_or_text(text));
        }
        ticket
            .ran
            .extend(answered.iter().map(|(call, _)| Call::clone(call)).filter(|call| call.state == CallState::Ran));
        let (Some(stage), [(call, real)]) = (stage, answered.as_slice()) else { return };
        let Some(given) = stage.take_for_the_model(call).filter(|_| !real.is_empty()) else { return };
        let mut staged = serde_json::Value::from(*real);
        if given.result.amend(&mut staged).is_some() {
            self.restaged.push(((*real).to_owned(), json::as_text(&staged)));
            stage.confirm(&given);
            ticket.delay = ticket.delay.max(given.delay);
        }
    }

    /// Gives the call that `result` is the first to answer.
    fn take_result(&mut self, result: &ToolOutput) -> Option<Call> {
        let is_open = |call: &Call| call.state == CallState::Asked && call.output.is_none();
        let is_it = |call: &Call| {
            call.is_answered_by(&result.call)
                && (call.id.is_some() || result.call.arguments.is_null() || call.arguments == result.call.arguments)
        };
        // An older result can only be told by an id that no other call has had.
        let has_its_id = |(call, _): &&(Call, bool)| call.id.is_some() && call.id == result.call.id;
        if !result.is_new && self.calls.iter().filter(has_its_id).count() != 1 {
            return None;
        }
        let (call, is_staged) = self.calls.iter_mut().find(|(call, _)| is_open(call) && is_it(call))?;
        call.output.clone_from(&result.call.output);
        call.error.clone_from(&result.call.error);
        // A guard that refuses a staged call gives the model a result too.
        if !*is_staged {
            call.state = CallState::Ran;
        }
        Some(call.clone())
    }

    pub fn finish(&mut self, turn: usize, request: &Request, answered: &Answered) {
        let Answered { status, reply, source, ms, spared_ms } = answered;
        *self.spared_ms.entry(turn).or_default() += spared_ms;
        if self.requests.len() >= MOST_REQUESTS {
            return self.note_gap(turn, format!("only the first {MOST_REQUESTS} requests to the model were kept"));
        }
        if request.is_an_unread_prompt() {
            self.note_gap(
                turn,
                format!("the agent asked a model at {}, whose form the gateway does not read", request.path),
            );
        }
        if request.api.is_none() {
            return;
        }
        if let Some(gap) = &reply.gap {
            self.note_gap(turn, gap.clone());
        }
        let is_staged = *source == AnswerSource::Staged;
        if (200..300).contains(status) && reply.usage.is_none() && !is_staged {
            self.uncounted.push(turn);
        }
        self.calls.extend(reply.calls.iter().map(|call| (Call { turn: Some(turn), ..call.clone() }, is_staged)));
        self.add_unread(turn, "the model's text", reply.named.clone());
        let (continues, messages) = self.new_messages(request.prompt().messages);
        self.requests.push(ModelRequest {
            turn,
            path: request.path.clone(),
            model: request.model(),
            continues,
            messages,
            tools: request.offered(),
            hosted: request.hosted(),
            status: *status,
            answer: reply.written(),
            usage: reply.usage,
            ms: *ms,
            source: *source,
        });
    }

    /// Notes a request that this attempt could own, and so could another.
    pub fn finish_unassigned(&mut self, turn: usize, request: &Request, reply: &ModelReply) {
        if request.api.is_some() {
            self.uncounted.push(turn);
        }
        if request.is_an_unread_prompt() || reply.gap.is_some() {
            self.note_gap(turn, format!("{NOT_ASSIGNED} could not be read"));
        }
        self.add_unread(turn, NOT_ASSIGNED, [reply.calls.as_slice(), &reply.named].concat());
    }

    pub fn note_gap(&mut self, turn: usize, gap: String) {
        self.gap.get_or_insert(gap);
        self.uncounted.push(turn);
    }

    /// One call of each name is enough for a doubt.
    fn add_unread(&mut self, turn: usize, path: &str, calls: Vec<Call>) {
        for call in calls {
            let is_known = |own: &Unread| own.turn == turn && own.calls.iter().any(|known| known.name == call.name);
            if !self.unread.iter().any(is_known) {
                let calls = vec![Call { name: call.name, ..Call::default() }];
                self.unread.push(Unread { turn, path: path.into(), calls, ..Unread::default() });
            }
        }
    }

    /// Each request repeats the conversation, so only what follows the longest known start is kept.
    fn new_messages(&mut self, mut messages: Vec<PromptMessage>) -> (Option<(usize, usize)>, Vec<PromptMessage>) {
        let hashes: Vec<_> = messages.iter().map(|message| self.hasher.hash_one(message)).collect();
        let shared = |earlier: &Vec<u64>| earlier.iter().zip(&hashes).take_while(|(one, other)| one == other).count();
        let latest = self.prompts.iter().map(shared).enumerate().rev().take(16);
        let continues = latest.max_by_key(|(_, count)| *count).filter(|(_, count)| *count > 0);
        self.prompts.push(hashes);
        (continues, messages.split_off(continues.map_or(0, |(_, count)| count)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_in_words_is_for_the_latest_call_with_its_id() {
        let call = Call {
            name: "find".into(),
            id: Some("c".into()),
            turn: Some(1),
            state: CallState::Asked,
            ..Call::default()
        };
        let mut log = ModelLog { calls: vec![(call, false); 2], ..ModelLog::default() };
        let messages = json!([{"role": "assistant", "content": "'c' is find"}, {"role": "user", "content": "found"}]);
        let body = json!({"messages": messages}).to_string();
        log.begin(&mut Request::new("POST", "/v1/chat/completions", None, "", body.as_bytes()), None, &[]);
        assert_eq!(Vec::from_iter(log.calls.iter().map(|(call, _)| call.state)), [CallState::Asked, CallState::Ran]);
    }
}
