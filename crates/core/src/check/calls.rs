//! Checks on tool calls: the items of `calls`, and `call_order`.

use serde_json::Value;

use super::finding::{Check, CheckInput, EvidenceKind, Finding};
use super::params::Params;
use crate::evidence::{Call, Evidence};
use crate::template::Scope;
use crate::{Problem, Result, json, text};

crate::yaml::sparse! {
    /// One item of `calls`.
    pub struct CallExpectation {
        pub tool: String,
        /// `called` (the default), `not_called` or `called_with`.
        pub expect: Option<String>,
        /// A subset of the call's arguments.
        pub arguments: Option<Value>,
        /// Exactly this many, over all turns.
        pub times: Option<usize>,
    }
}

const UNOBSERVED: &str = "tool calls were not observed; see `observe.calls` in the profile";

struct Expectation {
    tool: String,
    arguments: Option<Value>,
    /// `None` is once or more.
    times: Option<usize>,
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
        ("called" | "called_with", times) => times,
        ("not_called", None | Some(0)) => Some(0),
        ("not_called", _) => {
            return Err(Problem::new("`not_called` cannot have `times`").remedy("Remove one of them.").at("times"));
        }
        _ => {
            return Err(Problem::new(format!("unknown `expect`: `{expect}`"))
                .remedy("Use called, not_called or called_with.")
                .at("expect"));
        }
    };
    let stray_arguments = arguments.is_some() && expect == "called";
    Ok(Box::new(Expectation { tool: written.tool.trim().to_owned(), arguments, times, stray_arguments }))
}

impl Check for Expectation {
    fn expected(&self) -> String {
        let with = self.arguments.as_ref().map(|arguments| format!(" with {arguments}")).unwrap_or_default();
        match self.times {
            None => format!("`{}` is called{with}", self.tool),
            Some(0) => format!("`{}` is not called{with}", self.tool),
            Some(times) => format!("`{}` is called{with} exactly {}", self.tool, text::count(times, "time")),
        }
    }

    fn examine(&self, input: &CheckInput) -> Finding {
        let evidence = input.evidence;
        if self.stray_arguments {
            return Finding::unknown("`called` does not match on `arguments`; use `called_with`");
        }
        // What an earlier try did is not undone by starting again, but it is no part of this conversation's count.
        let earlier = evidence.earlier_calls.iter().filter(|_| self.asserts_absence());
        let calls = || evidence.calls.iter().flatten().chain(earlier.clone());
        let named: Vec<_> = calls().filter(|call| call.is(&self.tool)).collect();
        let count = named.iter().filter(|call| self.has_the_arguments(call)).count();
        let is_settled = self.times.map_or(count > 0, |times| count > times);
        if !is_settled && let Some(why) = self.why_count_is_unsure(evidence, calls()) {
            return Finding::unknown(why);
        }
        let with = if self.arguments.is_some() { " with those arguments" } else { "" };
        let mut achieved = format!("`{}` was called {}{with}", self.tool, text::count(count, "time"));
        if let denied @ 1.. = evidence.denied_calls.iter().filter(|call| call.is(&self.tool)).count() {
            achieved += &format!("; it was asked for and denied {}", text::count(denied, "time"));
        }
        let quote = if named.is_empty() { listed(calls()) } else { listed(named) };
        Finding::decided(self.times.map_or(count > 0, |times| count == times), achieved, quote)
    }

    fn asserts_absence(&self) -> bool {
        self.times == Some(0)
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
    }
}

impl Expectation {
    fn has_the_arguments(&self, call: &Call) -> bool {
        self.arguments.as_ref().is_none_or(|wanted| json::subset(wanted, &call.arguments))
    }

    /// Why there may have been more such calls than were counted.
    fn why_count_is_unsure<'a>(
        &self,
        evidence: &Evidence,
        mut calls: impl Iterator<Item = &'a Call>,
    ) -> Option<String> {
        if evidence.calls.is_none() {
            return Some(evidence.calls_gap.clone().unwrap_or(UNOBSERVED.into()));
        }
        if self.tool.contains(|c: char| c.is_whitespace() || "|,()[]{}^$+\\".contains(c)) {
            return Some(
                "`tool` is a description or a pattern, not a tool's name; `*` and `?` are its only wildcards".into(),
            );
        }
        evidence.why_call_could_be_missed(&self.tool).or_else(|| calls.find_map(|call| self.why_it_may_count(call)))
    }

    /// Why a call that was not counted may be one of those that are meant.
    fn why_it_may_count(&self, call: &Call) -> Option<String> {
        // A test that wants a call fails on a near miss, which is loud enough. One that counts would pass.
        let counts = self.times.is_some();
        if !call.is(&self.tool) {
            let is_near = counts && call.is_nearly(&self.tool);
            return is_near.then(|| format!("`{}` was called, which is nearly `{}`", call.name, self.tool));
        }
        let wanted = self.arguments.as_ref().filter(|_| !self.has_the_arguments(call))?;
        if call.arguments.is_null() || wanted.is_object() != call.arguments.is_object() {
            return Some(format!("the arguments of a call to `{}` could not be read", self.tool));
        }
        let is_near = counts && json::resembles(wanted, &call.arguments);
        is_near.then(|| format!("a call has nearly those arguments: {}", listed([call])))
    }
}

struct CallOrder(Vec<String>);

pub(super) fn call_order(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(CallOrder(super::params::needed(
        &Some(params.tools.clone()).filter(|tools| !tools.is_empty()),
        "tools",
    )?)))
}

impl Check for CallOrder {
    fn expected(&self) -> String {
        format!("tools are called in the order {}", self.0.join(", "))
    }

    fn examine(&self, input: &CheckInput) -> Finding {
        let Some(calls) = &input.evidence.calls else { return Finding::unknown(UNOBSERVED) };
        let why_unsure = |tool: &str| {
            let near = calls.iter().find(|call| input.negated && !call.is(tool) && call.is_nearly(tool));
            let near = near.map(|call| format!("`{}` was called, which is nearly `{tool}`", call.name));
            input.evidence.why_call_could_be_missed(tool).or(near)
        };
        let mut rest = calls.iter();
        match self.0.iter().find(|tool| !rest.any(|call| call.is(tool))) {
            None => Finding::decided(true, "they were called in that order", listed(calls)),
            Some(tool) => match self.0.iter().map(String::as_str).find_map(why_unsure) {
                Some(why) => Finding::unknown(why),
                None => Finding::decided(false, format!("`{tool}` was not called in its place"), listed(calls)),
            },
        }
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
    }
}

fn listed<'a>(calls: impl IntoIterator<Item = &'a Call>) -> String {
    let calls: Vec<_> = calls.into_iter().take(20).map(|call| format!("{}({})", call.name, call.arguments)).collect();
    if calls.is_empty() { crate::verdict::NO_CALLS.into() } else { text::clip(&calls.join(", "), 400) }
}
