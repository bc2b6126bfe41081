//! An attempt's messages, calls, model requests and spans, in the order of the conversation.

use rook_core::grade::verdict::Verdict;
use rook_core::observe::evidence::{Call, CallState, Evidence, ModelRequest, Role, TurnTrace};
use rook_core::run::report::Standing;
use rook_core::text::{clip, count, one_line};
use serde::Serialize;
use serde_json::{Value, json};

const HEADING_BYTES: usize = 200;

#[derive(Default, Serialize)]
pub(crate) struct Passage {
    pub role: &'static str,
    pub label: String,
    /// From 1. It is 0 where the turn is not known.
    pub turn: usize,
    /// Set for one that is folded: the line that shows until it is opened. Its text is then JSON.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub heading: String,
    pub text: String,
    /// What became of a call or a span, where that is not the usual.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// A span's depth, and its start and length as shares of its trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bar: Option<(usize, f64, f64)>,
    /// The words that decided a criterion: where they start and end in UTF-16, as a script counts, and its result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<(usize, usize, Standing)>,
    /// Set where it kept the attempt from passing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided: Option<Standing>,
    /// Of a call: its tool, and the start of the call as a verdict quotes it.
    #[serde(skip)]
    pub call: Option<(String, String)>,
}

impl Passage {
    fn of_text(role: &'static str, label: &str, turn: usize, text: &str) -> Self {
        Self { role, label: label.into(), turn, text: text.into(), ..Self::default() }
    }

    fn folded(role: &'static str, label: &str, turn: usize, heading: &str, mut content: Value) -> Self {
        content.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        Self {
            heading: clip(&one_line(heading), HEADING_BYTES),
            ..Self::of_text(role, label, turn, &format!("{content:#}"))
        }
    }

    fn of_call(label: &str, call: &Call, turns: usize) -> Self {
        let content = json!({"tool": call.name, "server": call.server, "arguments": call.arguments, "result": call.output, "error": call.error});
        let turn = call.turn.unwrap_or(usize::from(turns <= 1));
        let written = call.written();
        Self {
            state: call.state.note().or(call.error.as_ref().map(|_| "failed")).map(str::to_owned),
            call: Some((call.name.clone(), written[..written.floor_char_boundary(150)].to_owned())),
            ..Self::folded("call", label, turn, &written, content)
        }
    }

    fn of_request(number: usize, request: &ModelRequest) -> Self {
        let earlier = request
            .continues
            .map(|(n, messages)| format!("the first {} of request {}", count(messages, "message"), n + 1));
        let tools = (!request.tools.is_empty()).then_some(&request.tools);
        let content = json!({"model": request.model, "tools": tools, "starts_with": earlier, "messages": request.messages, "answer": request.answer});
        let heading = format!("{} → {}", request.heading(), request.answer);
        Self::folded("model", &format!("model request {number}"), request.turn, &heading, content)
    }
}

/// What was done in a turn stands between its message and its reply. What belongs to no turn follows them all.
pub(super) fn of(evidence: &Evidence, verdict: &Verdict) -> Vec<Passage> {
    let mut passages = Vec::new();
    let mut turn = 0;
    for message in &evidence.transcript {
        turn += usize::from(message.role == Role::User);
        let role = if message.role == Role::User { "user" } else { "agent" };
        passages.push(Passage::of_text(role, role, turn, &message.content));
    }
    for said in evidence.also_said.iter().filter(|said| !evidence.is_a_join(said)) {
        passages.push(Passage::of_text("aside", "agent, also said", said.turn, &said.text));
    }
    add_requests_and_calls(evidence, &mut passages);
    for (label, calls) in [("denied call", &evidence.denied_calls), ("call of an earlier try", &evidence.earlier_calls)]
    {
        passages.extend(calls.iter().map(|call| Passage::of_call(label, call, evidence.turns)));
    }
    let is_listed = |call: &&Call| {
        evidence
            .calls
            .iter()
            .flatten()
            .any(|own| own.state == CallState::Waiting && own.turn == call.turn && own.name == call.name)
    };
    passages.extend(
        evidence
            .paused_calls
            .iter()
            .filter(|call| !is_listed(call))
            .map(|call| Passage::of_call("asks a person about", call, evidence.turns)),
    );
    passages.extend(
        evidence.documents.iter().map(|own| Passage::of_text("document", "retrieved document", own.turn, &own.content)),
    );
    passages.extend(evidence.traces.iter().flat_map(spans));
    // Only where a verdict speaks of it, since every response has some.
    for unread in evidence
        .unread
        .iter()
        .filter(|own| verdict.criteria.iter().any(|result| result.achieved.contains(&format!("`{}`", own.path))))
    {
        let text = [unread.text.clone()]
            .into_iter()
            .chain(unread.calls.iter().map(Call::written))
            .collect::<Vec<_>>()
            .join("\n");
        passages.push(Passage::of_text(
            "unread",
            &format!("not read by the profile: {}", unread.path),
            unread.turn,
            text.trim(),
        ));
    }
    passages.sort_by_key(|passage| (passage.turn.wrapping_sub(1), passage.role == "agent"));
    passages
}

/// Each call follows the request whose answer asked for it.
fn add_requests_and_calls(evidence: &Evidence, passages: &mut Vec<Passage>) {
    let mut calls = (1..).zip(evidence.calls.iter().flatten()).peekable();
    let shown = |(n, call): (usize, &Call)| Passage::of_call(&format!("call {n}"), call, evidence.turns);
    for (n, request) in (1..).zip(evidence.gateway.iter().flat_map(|gateway| &gateway.requests)) {
        passages.push(Passage::of_request(n, request));
        let mut asked = request.answer.as_str();
        while let Some((_, rest)) = calls.peek().and_then(|(_, call)| asked.split_once(&format!("{}(", call.name))) {
            passages.extend(calls.next().map(shown));
            asked = rest;
        }
    }
    passages.extend(calls.map(shown));
}

/// Each under its parent, after a line about the trace.
fn spans(trace: &TurnTrace) -> Vec<Passage> {
    let start = trace.spans.iter().map(|span| span.start_us).min().unwrap_or(0);
    let whole = trace.spans.iter().map(|span| span.start_us - start + span.duration_us).max().unwrap_or(0).max(1);
    let share = |us: u64| (us as f64 / whole as f64 * 1000.0).round() / 1000.0;
    let about =
        format!("Trace: {}{}", count(trace.spans.len(), "span"), if trace.complete { "" } else { ", not complete" });
    let shown = trace.as_a_tree().into_iter().map(|(depth, span)| {
        let took = super::timings::duration(span.duration_us as f64 / 1000.0);
        let content = json!({"name": span.name, "error": span.error, "attributes": span.attributes});
        Passage {
            state: span.error.as_ref().map(|_| "failed".into()),
            bar: Some((depth, share(span.start_us - start), share(span.duration_us))),
            ..Passage::folded(
                "span",
                &took,
                trace.turn,
                if span.name.is_empty() { "span" } else { &span.name },
                content,
            )
        }
    });
    [Passage::of_text("gap", "", trace.turn, &about)].into_iter().chain(shown).collect()
}
