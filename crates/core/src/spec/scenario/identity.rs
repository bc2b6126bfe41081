//! When two scenarios are the same test, and when they send the same messages.

use crate::grade::check::Times;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::file::ScenarioFile;
use crate::template::{SentVars, Vars};

impl ScenarioFile {
    /// Identifies all that can change a verdict, so that a new title or tag is not a new test.
    pub fn definition(&self) -> String {
        let decisive = (
            (&self.goal, &self.setup_messages, &self.attachments, &self.preconditions),
            (&self.acceptance_criteria, &self.calls, &self.forbidden, &self.verification_requires),
            (self.success_signals(), self.max_turns, self.timeout_seconds),
        );
        let mut bytes = Vec::with_capacity(512);
        let _ = serde_json::to_writer(&mut bytes, &decisive);
        // Baselines hold the definitions of scenarios that have neither.
        if !self.vars.is_empty() || !self.expanded.captures.is_empty() {
            let rest = (&self.vars, &self.expanded.captures, &self.expanded.templates);
            let _ = serde_json::to_writer(&mut bytes, &rest);
        }
        bytes.extend(self.tools.iter().chain(&self.model).flat_map(|staged| staged.to_string().into_bytes()));
        bytes.extend(self.expanded.decisions.iter().flat_map(|own| json!(own).to_string().into_bytes()));
        bytes.extend(self.rewriting().iter().flat_map(|scripts| scripts.to_string().into_bytes()));
        crate::text::revision(bytes)
    }

    /// The functions that rewrite its message or its replies, with the `vars` that they are given.
    fn rewriting(&self) -> Option<Value> {
        let has_some = self.compose.is_some() || !self.transform.is_empty();
        has_some.then(|| json!([self.compose, self.transform, self.vars]))
    }

    /// All that decides what the agent is asked.
    pub fn what_is_sent(&self, sent: &SentVars) -> Value {
        let of_messages = self.expanded.templates.iter().filter(|template| template.message_index(self).is_some());
        let named = self.vars_named_in(&json!(of_messages.collect::<Vec<_>>()));
        let messages = json!([self.goal, self.setup_messages, self.attachments, self.expanded.captures]);
        json!([messages, sent.of(&self.vars), named, self.tools, self.model, self.rewriting(), self.expanded.decisions])
    }

    fn vars_named_in(&self, templates: &Value) -> Vars {
        let texts = crate::json::strings(templates);
        let is_named = |name: &str| texts.iter().any(|text| text.contains("{{") && text.contains(name));
        self.vars.iter().filter(|(name, _)| is_named(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// What is sent and what must hold, without the labels, the order and the limits on time that `definition` counts.
    pub fn what_is_tested(&self, sent: &SentVars) -> Value {
        fn in_any_order(items: impl Iterator<Item = Value>) -> BTreeSet<String> {
            items.map(|item| crate::json::revision_of(&item)).collect()
        }
        let criteria = self.acceptance_criteria.iter().map(|criterion| {
            let check = criterion.check.as_deref().filter(|check| *check != "llm_judge");
            let statement = check.is_none().then(|| criterion.statement.split_whitespace().collect::<Vec<_>>());
            json!([
                check,
                statement,
                criterion.params,
                criterion.is_negated(),
                criterion.required != Some(false),
                criterion.turn,
                criterion.any_of
            ])
        });
        let calls = self.calls.iter().map(|call| {
            let times = if call.expect.as_deref() == Some("not_called") { Some(Times::NEVER) } else { call.times };
            json!([call.tool, call.arguments, times, call.turn, call.result])
        });
        json!({
            "sent": [self.goal.trim(), self.setup_messages, self.attachments, self.preconditions, self.max_turns],
            "tools": self.tools,
            "model": self.model,
        "decisions": self.expanded.decisions,
            "rewriting": self.rewriting(),
            "criteria": in_any_order(criteria),
            "calls": in_any_order(calls),
            "forbidden": in_any_order(self.forbidden.iter().map(|text| json!(text))),
            "signals": self.success_signals(),
            "requires": self.verification_requires,
            "vars": [sent.of(&self.vars), self.vars_named_in(&json!([self.acceptance_criteria, self.expanded.templates]))],
            "captures": self.expanded.captures,
            "templates": in_any_order(self.expanded.templates.iter().map(|template| json!(template.source))),
        })
    }

    /// Identifies the whole content but for the keys that commands set.
    pub fn content_revision(&self) -> String {
        crate::json::revision_of(&json!(Self { generated_revision: None, excluded: false, ..self.clone() }))
    }
}
