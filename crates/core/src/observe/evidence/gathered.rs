//! What was observed of one attempt: the contents of `response.json`.

use super::model_requests::GatewayView;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::{Call, CallReport, CallState, Coverage};
use super::failure::{Failure, FailureKind};
use super::files::{Artifact, Files};
use super::probe::ProbeResult;
use super::trace::{Document, TraceSpan, TurnTrace};
use super::turn::Answer;
use super::turn::{EarlierTries, Message, OtherText, Role, Turn, TurnCost};
use super::unread::Unread;
use super::usage::{Pricing, Usage};
use crate::yaml::is_default;
use crate::{json, text};

const REUSED_ID: &str = "a later turn, under an id that an earlier call had";

/// All that grading may rest on. It is saved, so that an attempt can be graded again without the agent.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub scenario_id: String,
    pub attempt: u32,
    pub status: InvocationStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<FailureKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(deserialize_with = "crate::yaml::nullable")]
    pub output: String,
    #[serde(deserialize_with = "crate::yaml::nullable")]
    pub raw_response: String,
    /// One for each turn, where there were several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub raw_responses: Vec<String>,
    pub transcript: Vec<Message>,
    /// What else the agent said: text before a tool call, an earlier message of a stream, a try that was made again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_said: Vec<OtherText>,
    /// What its responses held that no rule read or set aside.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Unread>,
    /// Why the agent may have said more than rook received.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_gap: Option<String>,
    /// A response was a stream, so `raw_response` is only its last event.
    #[serde(skip_serializing_if = "is_default")]
    pub streamed: bool,
    /// The turns, from 1, whose reply is the JSON of a value that was not text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub structured_turns: Vec<usize>,
    pub artifacts: Vec<String>,
    /// Rounded up, so that no limit is met by rounding.
    pub latency_ms: u64,
    pub latency_us: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token_us: Option<u64>,
    pub turns: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// One for each turn, where there were several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turn_costs: Vec<TurnCost>,
    /// The profile's, when the attempt was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pricing: Option<Pricing>,
    /// `None` where calls could not be observed, which is not the same as none made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<Vec<Call>>,
    /// Calls may have been made beyond those listed.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_partial: bool,
    /// The order of `calls` is not known to be that in which they were made.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_unordered: bool,
    /// A sign of a call that could not be read. No other source makes up for it, since that may not see the same tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls_gap: Option<String>,
    /// Calls that the agent asked for and was refused, so that they did not run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_calls: Vec<Call>,
    /// Those of an earlier conversation for this attempt, which was started again. They count only against absence.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_calls: Vec<Call>,
    /// The calls that the agent asked a person about, each with the turn in which it did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paused_calls: Vec<Call>,
    pub clarifications: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub turn_cap_reached: bool,
    /// The value of `{{session}}`.
    pub execution: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fs_note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Files>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifact_details: Vec<Artifact>,
    /// The images among the attachments, as they were when a scenario with judged criteria sent them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attached_images: Vec<Artifact>,
    /// By the fingerprint of the check that asked, so that an edited check finds nothing stale.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub probes: BTreeMap<String, ProbeResult>,
    /// What hook scripts returned beyond the keys that rook reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collected: Option<Value>,
    /// The MCP servers that rook could see into.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_servers: Vec<String>,
    /// The MCP servers that the agent was offered through the proxy, and may have reached in another way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen_servers: Vec<String>,
    /// Each server's tools, where the proxy alone saw the calls. It cannot have seen a call to any other tool.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub proxied_tools: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traces: Vec<TurnTrace>,
    /// Why the traces may not show every call and token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_gap: Option<String>,
    /// The tools that a traced model asked for, and that no span shows being run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub untraced_tools: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Document>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub staged: Vec<StagedUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gateway: Option<Box<GatewayView>>,
    /// The tags of the values behind its masks, where they may differ from the run's: on a worker, or after a change.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secret_tags: BTreeMap<String, String>,
    /// What its functions printed. It is never graded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub printed: String,
    /// What could not be gathered, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// How many of a tool's staged results the agent asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StagedUse {
    pub tool: String,
    pub results: usize,
    pub given: usize,
}

/// Whether the agent answered every turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InvocationStatus {
    Completed,
    #[default]
    #[serde(other)]
    Error,
}

impl Evidence {
    /// Cached tokens are told apart only where they have a price of their own.
    pub fn set_pricing(&mut self, pricing: Option<Pricing>) {
        self.pricing = pricing;
        if pricing.is_none_or(|pricing| pricing.cached_input.is_none()) {
            let of_turns = self.turn_costs.iter_mut().map(|turn| &mut turn.usage);
            for usage in of_turns.chain([&mut self.usage]).flatten() {
                usage.cached_input_tokens = 0;
            }
        }
    }

    pub fn cost(&self) -> Option<f64> {
        Some(self.pricing?.cost(self.usage?))
    }

    /// The pictures among its artifacts and attachments.
    pub fn images(&self) -> impl Iterator<Item = &Artifact> {
        self.artifact_details.iter().filter(|artifact| artifact.width.is_some()).chain(&self.attached_images)
    }

    /// The evidence of a conversation. `asked` is the message that `failure` came in answer to.
    pub fn of_turns(turns: Vec<Turn>, asked: Option<String>, failure: Option<Failure>) -> Self {
        let answers = || turns.iter().map(|turn| &turn.answer);
        let latency_us: u64 = turns.iter().map(|turn| turn.latency_us).sum();
        let mut evidence = Self {
            status: InvocationStatus::Completed,
            turns: turns.len(),
            latency_us,
            latency_ms: latency_us.div_ceil(1000),
            first_token_us: answers().next().and_then(|answer| answer.first_token_us),
            // A sum with a turn missing would pass a budget that the agent broke.
            usage: answers().map(|answer| answer.usage).reduce(|sum, usage| Some(sum? + usage?)).flatten(),
            output: answers().next_back().map(|answer| answer.text.clone()).unwrap_or_default(),
            raw_response: answers().next_back().map(|answer| answer.raw.clone()).unwrap_or_default(),

            ..Self::default()
        };
        let mut reports = Vec::new();
        for (n, Turn { user, mut answer, latency_us }) in turns.into_iter().enumerate() {
            evidence.say(Role::User, user);
            evidence.structured_turns.extend(answer.structured.then_some(n + 1));
            evidence.say(Role::Agent, std::mem::take(&mut answer.text));
            evidence.paused_calls.extend(answer.pauses.drain(..).map(|pause| Call { turn: Some(n + 1), ..pause.call }));
            // A call that was held up beside a pause has come to its end in this turn.
            let comes_again =
                |call: &Call| call.id.is_some() && answer.calls.iter().flatten().any(|own| own.id == call.id);
            for report in reports.iter_mut().filter(|_| answer.is_resumed) {
                let CallReport { calls, .. } = report;
                calls.retain(|call| call.state != CallState::Asked || !comes_again(call));
            }
            evidence.drop_repeated_calls(&mut answer, reports.iter().flat_map(|report: &CallReport| &report.calls));
            evidence.add_other_texts(n + 1, answer.also_said);
            evidence.add_unread(n + 1, answer.unread);
            evidence.streamed |= answer.streamed;
            evidence.text_gap = evidence.text_gap.take().or(answer.text_gap);
            evidence.calls_gap = evidence.calls_gap.take().or(answer.calls_gap);
            evidence
                .denied_calls
                .extend(answer.denied_calls.into_iter().map(|call| Call { turn: Some(n + 1), ..call }));
            if evidence.turns > 1 {
                evidence.raw_responses.push(answer.raw);
                evidence.turn_costs.push(TurnCost { latency_ms: latency_us.div_ceil(1000), usage: answer.usage });
            }
            let mut report = CallReport { is_unordered: answer.calls_unordered, ..CallReport::listed(answer.calls) };
            for call in &mut report.calls {
                call.turn = Some(n + 1);
            }
            reports.push(report);
        }
        evidence.merge_calls(reports.into_iter().reduce(CallReport::followed_by).unwrap_or_default());
        if let Some(failure) = failure {
            // The turn that failed may have used tokens too.
            evidence.usage.iter_mut().for_each(|usage| usage.at_least = true);
            evidence.transcript.extend(asked.map(|content| Message { role: Role::User, content }));
            evidence.fail(failure);
        }
        evidence
    }

    /// A call whose id was seen in an earlier turn counts once. Some servers reuse their ids, so unless the response
    /// repeats the conversation too, the call stays in doubt.
    fn drop_repeated_calls<'a>(&self, answer: &mut Answer, earlier: impl Iterator<Item = &'a Call>) {
        let seen: HashMap<_, _> = earlier.filter_map(|call| Some((call.id.as_deref()?, call))).collect();
        let is_repeated = |call: &mut Call| {
            let first = call.id.as_deref().and_then(|id| seen.get(id));
            first.is_some_and(|first| first.state == call.state && first.is_repeated_by(call))
        };
        let calls: Vec<_> = answer.calls.iter_mut().flat_map(|calls| calls.extract_if(.., is_repeated)).collect();
        let holds = |message: &Message| answer.raw.contains(&text::escape_json(&message.content));
        if !calls.is_empty() && !self.transcript.iter().take(2).all(holds) {
            answer.unread.push(Unread { path: REUSED_ID.into(), calls, ..Unread::default() });
        }
    }

    /// Leaves out what is known to be the user's words, or to have been said.
    pub(crate) fn add_unread(&mut self, turn: usize, mut unread: Vec<Unread>) {
        if unread.is_empty() {
            return;
        }
        let asked =
            self.transcript.iter().filter(|message| message.role == Role::User).map(|message| message.content.as_str());
        let known: HashSet<_> = asked.chain(self.replies().nth(turn - 1)).chain(self.other_texts(turn)).collect();
        // A response that repeats the last reply repeats the whole conversation.
        let last_reply = turn.checked_sub(2).and_then(|n| self.replies().nth(n));
        let repeats = unread.iter().flat_map(Unread::pieces).any(|piece| Some(piece) == last_reply);
        let known = if repeats { known.into_iter().chain(self.all_said()).collect() } else { known };
        Unread::set_aside(&mut unread, |text| known.contains(text));
        self.unread.extend(unread.into_iter().map(|own| Unread { turn, ..own }));
    }

    /// What was unread in one turn, from 1. The last turn also has that of later turns of an earlier try.
    pub(crate) fn unread_in(&self, turn: usize) -> impl Iterator<Item = &Unread> {
        let last = self.replies().count();
        self.unread.iter().filter(move |unread| unread.turn.min(last) == turn)
    }

    fn say(&mut self, role: Role, content: String) {
        self.transcript.push(Message { role, content });
    }

    /// Makes this an invocation error. The first cause stands.
    pub fn fail(&mut self, failure: Failure) {
        if self.error.is_some() {
            return;
        }
        self.status = InvocationStatus::Error;
        self.error = Some(failure.message);
        self.error_kind = Some(failure.kind);
        self.exit_code = failure.exit_code;
        if let Some(partial) = failure.partial {
            self.output.clone_from(&partial);
            self.say(Role::Agent, partial);
        }
        self.add_other_texts(self.turns + 1, failure.also_said);
        if let Some(rest) = failure.rest {
            self.earlier_calls.extend(rest.calls);
            self.add_unread(self.turns + 1, rest.unread);
        }
    }

    /// Leaves out what this turn already has, and the user's words, since responses echo them. One that repeats the last
    /// reply repeats the whole conversation; any other has said an earlier text again, in this turn.
    fn add_other_texts(&mut self, turn: usize, texts: Vec<String>) {
        if texts.is_empty() {
            return;
        }
        let last_reply = turn.checked_sub(2).and_then(|n| self.replies().nth(n));
        let first_known = if last_reply.is_some_and(|reply| texts.iter().any(|text| text == reply)) { 1 } else { turn };
        let asked =
            self.transcript.iter().filter(|message| message.role == Role::User).map(|message| message.content.as_str());
        let others = self.also_said.iter().filter(|other| other.turn >= first_known).map(|other| other.text.as_str());
        let mut known: HashSet<_> = asked.chain(self.replies().skip(first_known - 1)).chain(others).collect();
        let is_new: Vec<_> = texts.iter().map(|text| !text.is_empty() && known.insert(text)).collect();
        let new = texts.into_iter().zip(is_new).filter(|(_, is_new)| *is_new);
        self.also_said.extend(new.map(|(text, _)| OtherText { turn, text }));
    }

    pub fn add_earlier_tries(&mut self, earlier: EarlierTries) {
        self.also_said.extend(earlier.said);
        self.earlier_calls.extend(earlier.calls);
        self.unread.extend(earlier.unread);
    }

    /// All that the agent said and called here, for an attempt that is about to start again.
    pub fn into_earlier_tries(self) -> EarlierTries {
        let replies = (1..).zip(self.replies()).map(|(turn, text)| OtherText { turn, text: text.to_owned() });
        let said = replies.chain(self.also_said.iter().cloned()).filter(|other| !other.text.is_empty()).collect();
        EarlierTries { said, calls: [self.calls.unwrap_or_default(), self.earlier_calls].concat(), unread: self.unread }
    }

    /// The other texts of one turn, from 1. The last turn also has those of later turns of an earlier try.
    pub(crate) fn other_texts(&self, turn: usize) -> impl Iterator<Item = &str> {
        let last = self.replies().count();
        self.also_said.iter().filter(move |other| other.turn.min(last) == turn).map(|other| other.text.as_str())
    }

    /// Whether `said` is only a turn's reply joined with its other texts, which is kept for searches to see across them.
    pub fn is_a_join(&self, said: &OtherText) -> bool {
        let reply = self.replies().nth(said.turn.saturating_sub(1)).filter(|reply| said.text.contains(reply));
        let others = self.other_texts(said.turn).take(50).filter(|other| other.len() < said.text.len());
        reply.is_some_and(|reply| {
            others.fold(said.text.replace(reply, ""), |rest, other| rest.replace(other, "")).is_empty()
        })
    }

    /// Each reply that is a whole JSON body in which the user's message comes back, with the body less that message.
    pub(crate) fn echoed_replies(&self) -> impl Iterator<Item = (&str, String)> {
        fn blank_out(value: &mut Value, is_echo: &dyn Fn(&Value) -> bool) {
            match value {
                Value::String(_) if is_echo(value) => *value = Value::Null,
                Value::Array(items) => items.iter_mut().for_each(|item| blank_out(item, is_echo)),
                Value::Object(map) => map.values_mut().for_each(|item| blank_out(item, is_echo)),
                _ => {}
            }
        }
        let whole = self.responses().filter(|(reply, raw)| reply.starts_with(['{', '[']) && reply.trim() == raw.trim());
        whole.filter_map(|(reply, _)| {
            let body = json::parse(reply).ok()?;
            let mut own = body.clone();
            blank_out(&mut own, &|value| {
                self.transcript.iter().any(|sent| sent.role == Role::User && *value == sent.content)
            });
            // A body with no other text in it is the reply of an agent that repeats what it is told.
            (own != body && !json::strings(&own).is_empty()).then(|| (reply, json::as_text(&own)))
        })
    }

    /// Every text of the agent's.
    pub fn all_said(&self) -> impl Iterator<Item = &str> {
        self.replies().chain(self.also_said.iter().map(|other| other.text.as_str()))
    }

    /// Takes in another source's view of the whole conversation's calls.
    pub fn merge_calls(&mut self, source: CallReport) {
        self.update_calls(|known| known.merged_with(source));
    }

    /// The one place where `calls`, `calls_partial` and `calls_unordered` are set.
    pub fn update_calls(&mut self, change: impl FnOnce(CallReport) -> CallReport) {
        let coverage = self.call_coverage();
        let calls = self.calls.take().unwrap_or_default();
        let mut report = change(CallReport { calls, coverage, is_unordered: self.calls_unordered });
        self.denied_calls.extend(report.calls.extract_if(.., |call| call.state == CallState::Denied));
        self.calls_unordered = report.is_unordered;
        self.calls_partial = report.coverage == Coverage::Partial;
        self.calls = (report.coverage != Coverage::Unobserved).then_some(report.calls);
    }

    /// Why a source that would have seen every call and token did not.
    pub(crate) fn source_gap(&self) -> Option<&String> {
        self.trace_gap.as_ref().or(self.gateway.as_ref().and_then(|gateway| gateway.gap.as_ref()))
    }

    pub fn call_coverage(&self) -> Coverage {
        match self.calls {
            None => Coverage::Unobserved,
            Some(_) if self.calls_partial => Coverage::Partial,
            Some(_) => Coverage::Complete,
        }
    }

    pub fn replies(&self) -> impl Iterator<Item = &str> {
        self.transcript.iter().filter(|message| message.role == Role::Agent).map(|message| message.content.as_str())
    }

    /// Each turn's reply, with the whole response that it came in.
    pub(crate) fn responses(&self) -> impl Iterator<Item = (&str, &str)> {
        let raw = |n: usize| self.raw_responses.get(n).unwrap_or(&self.raw_response).as_str();
        self.replies().take(self.turns).enumerate().map(move |(n, reply)| (reply, raw(n)))
    }

    /// Roughly what this holds in memory.
    pub fn weight(&self) -> usize {
        let others = self.also_said.iter().map(|other| other.text.len());
        let said: usize = self.transcript.iter().map(|message| message.content.len()).chain(others).sum();
        let traced: usize = self.traces.iter().flat_map(|trace| &trace.spans).map(TraceSpan::weight).sum();
        let prompts = self.gateway.iter().flat_map(|gateway| &gateway.requests).flat_map(|request| &request.messages);
        said + traced
            + prompts.map(|message| message.content.len()).sum::<usize>()
            + self.unread.iter().map(Unread::weight).sum::<usize>()
            + self.output.len()
            + self.raw_response.len()
            + self.raw_responses.iter().map(String::len).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_just_over_a_limit_is_not_rounded_down_to_it() {
        let turn = |latency_us| Turn { user: "hi".into(), answer: Default::default(), latency_us };
        let evidence = Evidence::of_turns(vec![turn(200_001), turn(100_000)], None, None);
        let of_turns: Vec<_> = evidence.turn_costs.iter().map(|cost| cost.latency_ms).collect();
        assert_eq!((evidence.latency_ms, of_turns), (301, vec![201, 100]));
    }
}
