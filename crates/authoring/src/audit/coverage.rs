//! The tools that a run shows, beside those that its checks name.

use std::collections::{BTreeMap, BTreeSet};

use rook_core::json;
use rook_core::observe::evidence::{Call, CallState, Evidence};
use rook_core::spec::scenario::ScenarioFile;
use serde::Serialize;

/// What has been seen of a run's tools so far.
#[derive(Default)]
pub struct Coverage {
    offered: BTreeSet<String>,
    calls: BTreeMap<String, usize>,
    /// Each name or pattern in a check, with the first scenario that has it.
    named: BTreeMap<String, String>,
}

/// One tool.
#[derive(Debug, Serialize)]
pub struct ToolUse {
    pub name: String,
    /// `None` where the run does not show what was on offer.
    pub offered: Option<bool>,
    pub calls: usize,
    pub checked: bool,
}

impl Coverage {
    pub fn add(&mut self, id: &str, file: &ScenarioFile, evidence: &Evidence) {
        let at_the_gateway = evidence.gateway.iter().flat_map(|gateway| &gateway.offered);
        let offered =
            at_the_gateway.chain(evidence.proxied_tools.values().flatten()).cloned().chain(in_traces(evidence));
        self.offered.extend(offered.filter(|tool| !Call::is_for_the_answer(tool)));
        let calls = || evidence.calls.iter().flatten().chain(&evidence.denied_calls);
        calls().for_each(|call| {
            *self.calls.entry(call.name.clone()).or_default() += usize::from(call.state == CallState::Ran)
        });
        let mut named: Vec<_> = file.calls.iter().map(|call| &call.tool).collect();
        for own in file.acceptance_criteria.iter().flat_map(|own| own.any_of.iter().chain([own])) {
            match own.check.as_deref() {
                Some("called" | "awaits" | "call_order") => {
                    named.extend(own.params.tool.iter().chain(&own.params.tools))
                }
                Some("snapshot") if own.params.of.as_deref() == Some("calls") => {
                    named.extend(calls().map(|call| &call.name))
                }
                _ => {}
            }
        }
        for tool in named.into_iter().filter(|tool| *tool != "*") {
            self.named.entry(tool.clone()).or_insert_with(|| id.to_owned());
        }
    }

    pub fn tools(&self) -> Vec<ToolUse> {
        let names: BTreeSet<_> = self.offered.iter().chain(self.calls.keys()).collect();
        let of_one = |name: &String| ToolUse {
            offered: (!self.offered.is_empty()).then(|| self.offered.contains(name)),
            calls: self.calls.get(name).copied().unwrap_or(0),
            checked: self.named.keys().any(|tool| names_it(tool, name)),
            name: name.clone(),
        };
        names.into_iter().map(of_one).collect()
    }

    /// Each name in a check that is no tool's, with a scenario that has it. It takes knowing what was on offer.
    pub fn unknown(&self) -> BTreeMap<&str, &str> {
        let is_unknown = |tool: &str| {
            !self.offered.is_empty() && !self.offered.iter().chain(self.calls.keys()).any(|name| names_it(tool, name))
        };
        self.named.iter().filter(|(tool, _)| is_unknown(tool)).map(|(tool, id)| (tool.as_str(), id.as_str())).collect()
    }
}

/// A check may have the tool's server in its name.
fn names_it(tool: &str, name: &str) -> bool {
    let is = |name: &str, tool| Call { name: name.into(), ..Call::default() }.is(tool);
    is(name, tool) || is(tool, name)
}

/// As OpenTelemetry's conventions and OpenInference's list them.
fn in_traces(evidence: &Evidence) -> Vec<String> {
    let attributes = evidence.traces.iter().flat_map(|trace| &trace.spans).flat_map(|span| &span.attributes);
    let mut names = Vec::new();
    for (_, value) in
        attributes.filter(|(key, _)| *key == "gen_ai.tool.definitions" || key.ends_with(".tool.json_schema"))
    {
        let listed = json::parse_or_text(&json::as_text(value));
        names.extend(
            json::items(&listed)
                .iter()
                .filter_map(|tool| Some(tool["name"].as_str().or(tool["function"]["name"].as_str())?.to_owned())),
        );
    }
    names
}
