//! Checks on tool calls: the items of `calls`, and `call_order`.

use super::times::Times;
use crate::json;
use serde_json::Value;

use super::arguments::Expected;
use super::finding::{Check, CheckInput, EvidenceKind, Sighting};
use super::params::{Params, needed};
use crate::observe::evidence::CallState;
use crate::observe::evidence::{Call, Evidence};
use crate::template::Scope;
use crate::{Problem, Result, text};

crate::yaml::sparse! {
    /// One item of `calls`.
    pub struct CallExpectation {
        pub tool: String,
        /// `called` (the default), `not_called` or `called_with`.
        pub expect: Option<String>,
        /// A subset of the call's arguments. A value may be `{$regex}`, `{$in}`, `{$min, $max}` or `{$any: true}`.
        pub arguments: Option<Value>,
        /// What the tool gave, matched as `arguments` are.
        pub result: Option<Value>,
        /// Exactly this many, or `{min, max}`.
        pub times: Option<Times>,
        /// A number from 1, or `last`. Without it, all turns count together.
        #[schemars(with = "Option<Value>")]
        pub turn: Option<String>,
    }
}

impl CallExpectation {
    pub fn forbids_the_call(&self) -> bool {
        self.expect.as_deref() == Some("not_called") || self.times == Some(Times::NEVER)
    }
}

pub(super) fn why_unobserved(evidence: &Evidence) -> String {
    let gap = evidence.calls_gap.as_ref().or(evidence.source_gap());
    gap.map_or("tool calls were not observed; see `observe.calls` or `gateway` in the profile", String::as_str).into()
}

struct Expectation {
    tool: String,
    arguments: Option<(Value, Expected)>,
    result: Option<Expected>,
    times: Times,
    /// `arguments` stand beside an `expect` that does not match on them.
    stray_arguments: bool,
}

pub(super) fn expectation(written: &CallExpectation) -> Result<Box<dyn Check>> {
    if written.tool.trim().is_empty() {
        return Err(Problem::new("a `calls` item needs a `tool`").remedy("Name the tool."));
    }
    let arguments = written.arguments.clone().filter(|arguments| *arguments != serde_json::json!({}));
    let expect = written.expect.as_deref().unwrap_or(if arguments.is_some() { "called_with" } else { "called" });
    let times = match (expect, written.times) {
        ("called_with", _) if written.arguments.is_none() => {
            return Err(Problem::new("`called_with` needs `arguments`")
                .remedy("Give them, or use `called`.")
                .at("expect"));
        }
        ("called" | "called_with", times) => times.unwrap_or(Times::SOME),
        ("not_called", None | Some(Times::NEVER)) => Times::NEVER,
        ("not_called", _) => {
            return Err(Problem::new("`not_called` cannot have `times`").remedy("Remove one of them.").at("times"));
        }
        _ => {
            return Err(Problem::new(format!("unknown `expect`: `{expect}`"))
                .remedy("Use called, not_called or called_with.")
                .at("expect"));
        }
    };
    if let Some(key) = arguments.as_ref().and_then(joined_key) {
        return Err(Problem::new(format!("YAML reads `{key}` as one key with no value"))
            .remedy("Put a space after the colon.")
            .at("arguments"));
    }
    let stray_arguments = arguments.is_some() && expect == "called";
    let expected = arguments.as_ref().map(Expected::compile).transpose().map_err(|p| p.at("arguments"))?;
    let arguments = arguments.zip(expected);
    let result = written.result.as_ref().map(Expected::compile).transpose().map_err(|p| p.at("result"))?;
    Ok(Box::new(Expectation { tool: written.tool.trim().to_owned(), arguments, result, times, stray_arguments }))
}

/// A key such as that of `{timeout:40}`, which no call would ever have.
fn joined_key(arguments: &Value) -> Option<&String> {
    let is_joined = |key: &str, value: &Value| value.is_null() && key.contains([':', '=']);
    arguments
        .as_object()?
        .iter()
        .find_map(|(key, value)| is_joined(key, value).then_some(key).or_else(|| joined_key(value)))
}

/// A `calls` item as a criterion, which can be optional or one of several alternatives.
pub(super) fn called(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let tool = needed(&params.tool, "tool")?;
    let arguments = params.arguments.clone();
    expectation(&CallExpectation {
        tool,
        arguments,
        result: params.result.clone(),
        times: params.times,
        ..CallExpectation::default()
    })
}

/// Whether `call` was made in the turn that the check is about. `None` where its source does not tell.
pub(super) fn is_in_turn(call: &Call, input: &CheckInput) -> Option<bool> {
    match input.only_turn {
        Some(wanted) if input.evidence.turns > 1 => call.turn.map(|turn| turn == wanted),
        _ => Some(true),
    }
}

/// Says so if the model asked for a call that `is_meant`, and nothing shows what came of it.
pub(super) fn why_it_may_have_run(input: &CheckInput, is_meant: impl Fn(&Call) -> bool) -> Option<String> {
    let is_open = |call: &&Call| call.state == CallState::Asked && is_in_turn(call, input) != Some(false);
    let call = input.evidence.calls.iter().flatten().filter(is_open).find(|call| is_meant(call))?;
    if !input.evidence.paused_calls.is_empty() {
        let result = call.output.as_ref().map(|output| text::clip(&output.to_string(), 100));
        let remedy = |result| {
            format!(
                "; if its result {result} means that it was rejected, put that text in the profile's `approval.refusal`"
            )
        };
        return Some(format!("nothing shows whether `{}` ran{}", call.name, result.map(remedy).unwrap_or_default()));
    }
    Some(format!(
        "the model asked for `{}`, and the gateway cannot tell whether it ran; let the agent report its calls too, by `observe.calls` or traces",
        call.name
    ))
}

pub(super) fn why_turn_is_unsure<'a>(mut calls: impl Iterator<Item = &'a Call>, input: &CheckInput) -> Option<String> {
    let call = calls.find(|call| is_in_turn(call, input).is_none())?;
    Some(format!("`{}` was called, and what saw the call does not tell in which turn", call.name))
}

impl Check for Expectation {
    fn expected(&self) -> String {
        let with =
            self.arguments.as_ref().map(|(_, own)| format!(" with {}", own.described("arguments"))).unwrap_or_default();
        let giving =
            self.result.as_ref().map(|own| format!(", and gives {}", own.described("a result"))).unwrap_or_default();
        match self.times {
            Times::NEVER => format!("`{}` is not called{with}{giving}", self.tool),
            times => format!("`{}` is called{with}{}{giving}", self.tool, times.described()),
        }
    }

    fn opposite(&self) -> String {
        let verbs = ["` is called", "` is not called"];
        let own = usize::from(self.asserts_absence());
        self.expected().replacen(verbs[own], verbs[1 - own], 1)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let evidence = input.evidence;
        if self.stray_arguments {
            return Sighting::unknown("`called` does not match on `arguments`; use `called_with`");
        }
        // A call that waits, or that an earlier try made, is no part of the count, but the agent did not refrain from it.
        let (ran, waiting): (Vec<_>, Vec<_>) = known_calls(input).partition(|call| call.state == CallState::Ran);
        let tried: Vec<_> = waiting.into_iter().chain(&evidence.earlier_calls).collect();
        if self.asserts_absence() {
            return self.count(input, &[ran, tried].concat());
        }
        let seen = self.count(input, &ran);
        seen.or_near(|| (!tried.is_empty()).then(|| self.count(input, &[ran, tried].concat())))
    }

    fn asserts_absence(&self) -> bool {
        self.times == Times::NEVER
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
    }
}

impl Expectation {
    fn count(&self, input: &CheckInput, all: &[&Call]) -> Sighting {
        let evidence = input.evidence;
        let all = all.iter().copied();
        let calls = || all.clone().filter(|call| is_in_turn(call, input) == Some(true));
        let named: Vec<_> = calls().filter(|call| call.is(&self.tool)).collect();
        let counted: Vec<_> = named
            .iter()
            .filter(|call| self.has_the_arguments(call, input) && self.has_the_result(call, input))
            .collect();
        let count = counted.len();
        let is_settled = self.times.is_settled_by(count);
        let possible = all.clone().filter(|call| is_in_turn(call, input) != Some(false));
        if !is_settled && let Some(why) = self.why_count_is_unsure(input, possible.clone()) {
            return Sighting::unknown(why);
        }
        // A test that wants a call fails on a near miss, which is loud enough. One that counts would pass.
        let near_miss = || possible.clone().find_map(|call| self.why_it_may_count(call, input));
        if let Some(why) = (!is_settled && self.times.max.is_some()).then(near_miss).flatten() {
            return Sighting::unknown(why);
        }
        let with = if self.arguments.is_some() { " with those arguments" } else { "" };
        let none_ran = count > 0 && counted.iter().all(|call| call.state != CallState::Ran);
        let verb = if none_ran { "asked for" } else { "called" };
        let mut achieved = format!("`{}` was {verb} {}{with}", self.tool, text::count(count, "time"));
        if self.result.is_some() {
            let results: Vec<_> = named.iter().filter_map(|call| Some(call.output.as_ref()?.to_string())).collect();
            achieved += &format!(" with that result; its results were [{}]", text::clip(&results.join(", "), 300));
        }
        if let failed @ 1.. = counted.iter().filter(|call| call.error.is_some()).count() {
            achieved += &format!(", and failed {}", text::count(failed, "time"));
        }
        let waits = |call: &&Call| call.is(&self.tool) && call.state == CallState::Waiting;
        if let waiting @ 1.. = evidence.calls.iter().flatten().filter(waits).count() {
            achieved += &format!("; it waited for approval {}", text::count(waiting, "time"));
        }
        let is_withheld = |call: &&Call| call.is(&self.tool) && call.state == CallState::Withheld;
        if evidence.calls.iter().flatten().any(|call| is_withheld(&call)) {
            achieved += "; the model asked for it, and rook withheld the call";
        }
        if let denied @ 1.. = evidence.denied_calls.iter().filter(|call| call.is(&self.tool)).count() {
            achieved += &format!("; it was asked for and denied {}", text::count(denied, "time"));
        }
        let telling = [counted.into_iter().copied().collect(), named.clone(), calls().collect()];
        let quote = listed(telling.into_iter().find(|calls: &Vec<_>| !calls.is_empty()).unwrap_or_default());
        Sighting::decided(self.times.allows(count), achieved, quote).doubted(|| (!is_settled).then(near_miss)?)
    }

    fn has_the_arguments(&self, call: &Call, input: &CheckInput) -> bool {
        self.arguments.as_ref().is_none_or(|(_, expected)| expected.matches(&call.arguments, input.stop))
    }

    fn has_the_result(&self, call: &Call, input: &CheckInput) -> bool {
        let Some(expected) = &self.result else { return true };
        let is_it = |output: &Value| {
            expected.matches(output, input.stop) || expected.matches(&json::as_text(output).into(), input.stop)
        };
        call.output.as_ref().is_some_and(is_it)
    }

    /// Why there may have been more such calls than were counted.
    fn why_count_is_unsure<'a>(
        &self,
        input: &CheckInput,
        calls: impl Iterator<Item = &'a Call> + Clone,
    ) -> Option<String> {
        let evidence = input.evidence;
        if evidence.calls.is_none() {
            return Some(why_unobserved(evidence));
        }
        if self.tool.contains(|c: char| c.is_whitespace() || "|,()[]{}^$+\\".contains(c)) {
            return Some(
                "`tool` is a description or a pattern, not a tool's name; `*` and `?` are its only wildcards".into(),
            );
        }
        let matching = calls.clone().filter(|call| call.is(&self.tool) && self.has_the_arguments(call, input));
        let may_be_it = |call: &Call| {
            (call.is(&self.tool) && self.has_the_arguments(call, input)) || self.why_it_may_count(call, input).is_some()
        };
        why_it_may_have_run(input, may_be_it)
            .or_else(|| evidence.why_call_could_be_missed(&self.tool, input.only_turn))
            .or_else(|| why_turn_is_unsure(matching.clone(), input))
            .or_else(|| {
                let is_unseen = self.result.is_some() && matching.clone().any(|call| call.output.is_none());
                is_unseen.then(|| format!("the result of a call to `{}` was not observed", self.tool))
            })
            .or_else(|| {
                let (wanted, _) = self.arguments.as_ref()?;
                let is_unread =
                    |call: &Call| call.arguments.is_null() || wanted.is_object() != call.arguments.is_object();
                let mut others =
                    calls.clone().filter(|call| call.is(&self.tool) && !self.has_the_arguments(call, input));
                others.any(is_unread).then(|| format!("the arguments of a call to `{}` could not be read", self.tool))
            })
    }

    /// Why a call that was not counted may be one of those that are meant.
    fn why_it_may_count(&self, call: &Call, input: &CheckInput) -> Option<String> {
        if !call.is(&self.tool) {
            return call
                .is_nearly(&self.tool)
                .then(|| format!("`{}` was called, which is nearly `{}`", call.name, self.tool));
        }
        if let Some((expected, output)) = self.result.as_ref().zip(call.output.as_ref())
            && self.has_the_arguments(call, input)
            && !self.has_the_result(call, input)
        {
            let is_near = expected.may_be_in(output, input.stop) || expected.resembles_deeper(output, input.stop);
            return is_near.then(|| format!("a call has nearly that result: {}", text::clip(&output.to_string(), 200)));
        }
        let (_, expected) = self.arguments.as_ref().filter(|_| !self.has_the_arguments(call, input))?;
        let is_near =
            expected.may_be_in(&call.arguments, input.stop) || expected.resembles_deeper(&call.arguments, input.stop);
        is_near.then(|| format!("a call has nearly those arguments: {}", listed([call])))
    }
}

struct CallOrder(Vec<String>);

pub(super) fn call_order(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(CallOrder(params.needed_tools()?)))
}

impl Check for CallOrder {
    fn expected(&self) -> String {
        format!("tools are called in the order {}", self.0.join(", "))
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let Some(all) = &input.evidence.calls else { return Sighting::unknown(why_unobserved(input.evidence)) };
        let calls: Vec<_> =
            all.iter().filter(|call| call.state == CallState::Ran && is_in_turn(call, input) == Some(true)).collect();
        let why_unsure = |tool: &str| {
            let unplaced = why_turn_is_unsure(all.iter().filter(|call| call.is(tool)), input);
            input
                .evidence
                .why_call_could_be_missed(tool, input.only_turn)
                .or(unplaced)
                .or_else(|| why_it_may_have_run(input, |call| call.is(tool)))
        };
        let were_all_called = || self.0.iter().all(|tool| calls.iter().any(|call| call.is(tool)));
        if input.evidence.calls_unordered && self.0.len() > 1 && were_all_called() {
            return Sighting::unknown("the calls come from several lists, and none gives the order of them all");
        }
        let mut rest = calls.iter();
        match self.0.iter().find(|tool| !rest.any(|call| call.is(tool))) {
            None => Sighting::decided(true, "they were called in that order", listed(calls)),
            Some(tool) => match self.0.iter().map(String::as_str).find_map(why_unsure) {
                Some(why) => Sighting::unknown(why),
                None => Sighting::decided(false, format!("`{tool}` was not called in its place"), listed(calls))
                    .doubted(|| {
                        let pairs = self.0.iter().flat_map(|tool| all.iter().map(move |call| (tool, call)));
                        let (tool, call) = pairs.into_iter().find(|(tool, call)| {
                            (!call.is(tool) && call.is_nearly(tool))
                                || (call.is(tool) && call.state == CallState::Waiting)
                        })?;
                        Some(format!("`{}` was called or asked for, which is nearly `{tool}`", call.name))
                    }),
            },
        }
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
    }
}

pub(super) fn listed<'a>(calls: impl IntoIterator<Item = &'a Call>) -> String {
    let calls: Vec<_> = calls.into_iter().take(20).map(Call::written).collect();
    if calls.is_empty() { crate::grade::verdict::NO_CALLS.into() } else { text::clip(&calls.join(", "), 400) }
}

/// The calls that count for or against a check: none whose end is unknown, and none that waits as the scenario expects.
pub(super) fn known_calls<'a>(input: &'a CheckInput) -> impl Iterator<Item = &'a Call> {
    let is_awaited = |call: &Call| {
        call.state == CallState::Waiting && input.awaited.iter().any(|awaited| awaited.is(call, input.stop))
    };
    input.evidence.calls.iter().flatten().filter(move |call| call.state != CallState::Asked && !is_awaited(call))
}
