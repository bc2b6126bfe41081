//! Tool calls, and how the reports of several sources add up.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{json, text};

#[rustfmt::skip]
const BUILT_IN_TOOLS: [&str; 12] = [
    "web_search", "file_search", "computer", "code_interpreter", "image_generation", "local_shell", "shell",
    "apply_patch", "tool_search", "clock", "video_metadata", "video_read",
];

/// One use of a tool by the agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    #[serde(default)]
    pub arguments: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<usize>,
    /// Set where the source says that the tool failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The id that the response gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "crate::yaml::is_default")]
    pub state: CallState,
}

/// How far a call got. One that a response lists has run, unless it is marked otherwise.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    #[default]
    Ran,
    /// The agent asked for it, and waits for a person's approval.
    Waiting,
    Denied,
    /// The model asked for it, and rook kept that from the agent.
    Withheld,
    /// The model asked for it, and nothing shows whether it ran.
    Asked,
}

impl CallState {
    /// What to say beside a call that is not known to have run.
    pub fn note(self) -> Option<&'static str> {
        match self {
            Self::Ran => None,
            Self::Waiting => Some("waits for approval"),
            Self::Denied => Some("denied"),
            Self::Withheld => Some("withheld by rook"),
            Self::Asked => Some("asked for, with no sign that it ran"),
        }
    }
}

impl Call {
    /// `whole`, with those of `other` that it does not repeat. One source may record less of a call than another.
    pub(crate) fn merged(mut whole: Vec<Self>, mut other: Vec<Self>) -> Vec<Self> {
        let exactly: fn(&Value, &Value) -> bool = json::same;
        let in_part: fn(&Value, &Value) -> bool =
            |one, two| one.is_null() || two.is_null() || json::resembles(one, two) || json::resembles(two, one);
        let mut partners = vec![None; other.len()];
        let mut is_joined = vec![false; whole.len()];
        for agree in [exactly, in_part] {
            for (place, call) in whole.iter_mut().enumerate() {
                if is_joined[place] {
                    continue;
                }
                let is_it = |seen: &Self| {
                    seen.turn.zip(call.turn).is_none_or(|(one, two)| one == two)
                        && (seen.name == call.name || call.is_named_by(seen) || seen.is_named_by(call))
                        && agree(&seen.arguments, &call.arguments)
                };
                if let Some(at) = (0..other.len()).find(|at| partners[*at].is_none() && is_it(&other[*at])) {
                    call.fill_from(std::mem::take(&mut other[at]));
                    partners[at] = Some(place);
                    is_joined[place] = true;
                }
            }
        }
        let mut all = Self::interleaved(whole, other, partners);
        if all.iter().all(|call| call.turn.is_some()) {
            all.sort_by_key(|call| call.turn);
        }
        all
    }

    /// `partners` has the place in `whole` of each of `other`. One that has none goes behind the last that had one,
    /// so that a list which holds every call keeps its order.
    fn interleaved(whole: Vec<Self>, other: Vec<Self>, partners: Vec<Option<usize>>) -> Vec<Self> {
        let mut placed: Vec<_> = whole.into_iter().enumerate().map(|(place, call)| (Some(place), call)).collect();
        let mut behind = None;
        for (call, partner) in other.into_iter().zip(partners) {
            match partner {
                Some(_) => behind = partner,
                None => placed.push((behind, call)),
            }
        }
        placed.sort_by_key(|(place, _)| *place);
        placed.into_iter().map(|(_, call)| call).collect()
    }

    /// Pydantic AI and smolagents have the model give its answer by a call to such a `tool`.
    pub fn is_for_the_answer(tool: &str) -> bool {
        tool.starts_with("final_result") || tool == "final_answer"
    }

    /// Its name, and its arguments in brackets.
    pub fn written(&self) -> String {
        format!("{}({})", self.name, self.arguments)
    }

    /// Whether `other` is this call again: it has the same name, and the same arguments if it has any.
    pub(crate) fn is_repeated_by(&self, other: &Self) -> bool {
        (self.is_named_by(other) || other.is_named_by(self))
            && (json::is_blank(&other.arguments) || json::same(&other.arguments, &self.arguments))
    }

    fn is_named_by(&self, other: &Self) -> bool {
        self.names().contains(&other.name)
    }

    fn fill_from(&mut self, other: Self) {
        if self.arguments.is_null() || json::subset(&self.arguments, &other.arguments) {
            self.arguments = other.arguments;
        }
        if other.name.len() > self.name.len() {
            self.name = other.name;
        }
        self.output = self.output.take().or(other.output);
        self.server = self.server.take().or(other.server);
        self.id = self.id.take().or(other.id);
        // A source that saw it run outweighs one that saw it wait.
        self.state = self.state.min(other.state);
        self.turn = self.turn.or(other.turn);
        self.error = self.error.take().or(other.error);
    }

    /// Whether `tool`, which may hold wildcards, names this call.
    pub fn is(&self, tool: &str) -> bool {
        self.name == tool || self.names().iter().any(|name| text::matches_wildcards(tool, name))
    }

    /// Whether `tool` would name it but for case, separators, a slip or a toolset's prefix, or names only its server.
    pub(crate) fn is_nearly(&self, tool: &str) -> bool {
        let server = format!("mcp__{}__", tool.trim_start_matches("mcp__").trim_end_matches(['_', '.']));
        // Where calls are shown to people, the name is a title such as "Used tool refund".
        let is_in_title = self.name.contains(' ') && text::is_same_name(&format!("*{tool}*"), &self.name);
        let is_near = |name: &String| {
            text::is_same_name(tool, name) || text::is_mistyped(tool, name) || name.starts_with(&server)
        };
        let mut unprefixed = self.name.match_indices(['_', '-']).map(|(at, _)| &self.name[at + 1..]);
        is_in_title || unprefixed.any(|name| text::is_same_name(tool, name)) || self.names().iter().any(is_near)
    }

    /// Every way to write its name: alone, and with its MCP server or namespace.
    fn names(&self) -> Vec<String> {
        let prefixed = self.name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        let qualified = prefixed.or_else(|| self.name.rsplit_once(['.', '/', ':']));
        let mut names = vec![self.name.clone()];
        for (server, tool) in
            qualified.into_iter().chain(self.server.as_deref().map(|server| (server, self.name.as_str())))
        {
            names.extend([tool.to_owned(), format!("{server}.{tool}"), format!("mcp__{server}__{tool}")]);
        }
        // OpenAI's built-in tools have no name, and go by their item's type: `web_search_call`.
        names.extend(self.name.strip_suffix("_call").filter(|tool| BUILT_IN_TOOLS.contains(tool)).map(str::to_owned));
        names
    }
}

/// How much of a stretch of conversation a source could see. Only a complete one shows that a call was not made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    #[default]
    Unobserved,
    /// The calls listed were made, and others may have been.
    Partial,
    Complete,
}

/// What one source (a response, a hook, a trace, the MCP proxy) saw of the calls.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CallReport {
    pub calls: Vec<Call>,
    pub coverage: Coverage,
    /// They come from several lists, none of which has them all.
    pub is_unordered: bool,
}

impl CallReport {
    pub fn complete(calls: Vec<Call>) -> Self {
        Self { calls, coverage: Coverage::Complete, is_unordered: false }
    }

    pub fn partial(calls: Vec<Call>) -> Self {
        Self { calls, coverage: Coverage::Partial, is_unordered: false }
    }

    /// A source that lists every call if it lists any.
    pub fn listed(calls: Option<Vec<Call>>) -> Self {
        calls.map(Self::complete).unwrap_or_default()
    }

    /// This stretch of the conversation and the next, together: complete only if both are.
    pub fn followed_by(mut self, next: Self) -> Self {
        self.calls.extend(next.calls);
        self.is_unordered |= next.is_unordered;
        if self.coverage != next.coverage {
            self.coverage = Coverage::Partial;
        }
        self
    }

    /// Two views of the same stretch. A call that both saw counts once, and the order is that of the better view.
    pub fn merged_with(self, other: Self) -> Self {
        let [lesser, better] = if self.coverage > other.coverage { [other, self] } else { [self, other] };
        let listed = better.calls.len();
        let ordered = better.ordered_calls(&lesser);
        let calls = Call::merged(better.calls, lesser.calls);
        // A list that lacks a call which was glimpsed elsewhere may lack others.
        let is_belied = calls.len() > listed && lesser.coverage != Coverage::Complete;
        let coverage = if is_belied { Coverage::Partial } else { better.coverage };
        Self { is_unordered: calls.len() > ordered, calls, coverage }
    }

    /// The most calls that one of two views can put in order.
    fn ordered_calls(&self, other: &Self) -> usize {
        if self.is_unordered || other.is_unordered { 0 } else { self.calls.len().max(other.calls.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::Coverage::{Complete, Partial, Unobserved};
    use super::*;

    fn report(coverage: Coverage, names: &[&str]) -> CallReport {
        let call = |name: &&str| Call { name: (*name).into(), ..Call::default() };
        CallReport { calls: names.iter().map(call).collect(), coverage, is_unordered: false }
    }

    #[test]
    fn coverage_adds_up_by_one_rule() {
        for (one, other, in_sequence, side_by_side) in [
            (Complete, Complete, Complete, Complete),
            (Complete, Partial, Partial, Complete),
            (Complete, Unobserved, Partial, Complete),
            (Partial, Partial, Partial, Partial),
            (Partial, Unobserved, Partial, Partial),
            (Unobserved, Unobserved, Unobserved, Unobserved),
        ] {
            for (first, second) in [(one, other), (other, one)] {
                assert_eq!(report(first, &[]).followed_by(report(second, &[])).coverage, in_sequence);
                assert_eq!(report(first, &[]).merged_with(report(second, &[])).coverage, side_by_side);
            }
        }
    }

    #[test]
    fn a_call_that_two_sources_saw_counts_once() {
        let merged = report(Partial, &["find", "refund"]).merged_with(report(Partial, &["find", "find"]));
        assert_eq!(merged, CallReport { is_unordered: true, ..report(Partial, &["find", "refund", "find"]) });
    }

    #[test]
    fn the_source_that_saw_every_call_gives_their_order() {
        let all = || report(Complete, &["refund", "verify", "mail", "log", "close"]);
        let some = || report(Complete, &["verify", "log"]);
        let add = CallReport::merged_with;
        assert_eq!(add(all(), some()), all());
        assert_eq!(add(some(), all()), all());
        assert!(add(some(), report(Complete, &["refund"])).is_unordered);
    }
}
