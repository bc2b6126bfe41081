//! Checks on tool calls: the items of `calls`, and `call_order`.

use serde_json::Value;

use super::finding::{Check, CheckInput, EvidenceKind, Finding};
use super::params::Params;
use crate::evidence::Call;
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
    let stray_arguments = arguments.is_some() && expect != "called_with";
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
        let Some(calls) = &input.evidence.calls else { return Finding::unknown(UNOBSERVED) };
        let named: Vec<_> = calls.iter().filter(|call| call.is(&self.tool)).collect();
        if self.stray_arguments {
            return Finding::unknown("only `called_with` matches on `arguments`");
        }
        if named.is_empty() && self.tool.contains(char::is_whitespace) {
            return Finding::unknown("`tool` is a description, not a tool's name");
        }
        let fits = |call: &&&Call| self.arguments.as_ref().is_none_or(|wanted| json::subset(wanted, &call.arguments));
        let count = named.iter().filter(fits).count();
        let settled = self.times.map_or(count > 0, |times| count > times);
        if let Some(why) = input.evidence.why_call_could_be_missed(&self.tool).filter(|_| !settled) {
            return Finding::unknown(why);
        }
        let unreadable = self.arguments.as_ref().is_some_and(Value::is_object)
            && named.iter().any(|call| !call.arguments.is_object());
        if unreadable && self.times == Some(count) {
            return Finding::unknown(format!("the arguments of a call to `{}` could not be read", self.tool));
        }
        let with = if self.arguments.is_some() { " with those arguments" } else { "" };
        let achieved = format!("`{}` was called {}{with}", self.tool, text::count(count, "time"));
        let quote = if named.is_empty() { listed(calls) } else { listed(named) };
        Finding::decided(self.times.map_or(count > 0, |times| count == times), achieved, quote)
    }

    fn asserts_absence(&self) -> bool {
        self.times == Some(0)
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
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
        let mut rest = calls.iter();
        match self.0.iter().find(|tool| !rest.any(|call| call.is(tool))) {
            None => Finding::decided(true, "they were called in that order", listed(calls)),
            Some(tool) => self.0.iter().find_map(|tool| input.evidence.why_call_could_be_missed(tool)).map_or_else(
                || Finding::decided(false, format!("`{tool}` was not called in its place"), listed(calls)),
                Finding::unknown,
            ),
        }
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        Some(EvidenceKind::Calls)
    }
}

fn listed<'a>(calls: impl IntoIterator<Item = &'a Call>) -> String {
    let calls: Vec<_> = calls.into_iter().take(20).map(|call| format!("{}({})", call.name, call.arguments)).collect();
    if calls.is_empty() { "no tool calls".into() } else { text::clip(&calls.join(", "), 400) }
}
