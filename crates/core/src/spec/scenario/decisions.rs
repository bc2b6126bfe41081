//! Rewrites a turn's `approve` and `reject` in the long form.

use serde_json::json;

use crate::yaml::{Content, Node, Source};
use crate::{Problem, Result};

/// Adds them to `long`, and gives the line that stands for the turn in a transcript, if it has any.
pub(super) fn add(source: &Source, long: &mut Node, turn: &Node, number: usize) -> Result<Option<Node>> {
    let refuse = |node, message: &str, remedy: &str| Err(source.on(node, Problem::new(message).remedy(remedy)));
    let mut decisions = Vec::new();
    let mut said = Vec::new();
    for (verb, value) in turn.entries().iter().filter(|(key, _)| key == "approve" || key == "reject") {
        let takes: &[&str] = if verb == "approve" { &["tool", "reason", "arguments"] } else { &["tool", "reason"] };
        let remedy = format!("Write `{verb}: TOOL`, or a map with {}.", takes.join(", "));
        if value.items().is_empty() {
            return refuse(value, "it names no tool", &remedy);
        }
        for item in value.flat_items() {
            let named = || item.holding(Content::Map(vec![("tool".into(), item.clone())].into()));
            let mut decision = if item.is_map() { item.clone() } else { named() };
            let Some(tool) = decision.text_at("tool").filter(|tool| !["", "true", "false"].contains(&tool.trim()))
            else {
                return refuse(item, "it names no tool", &remedy);
            };
            if let Some((key, value)) =
                item.entries().iter().find(|(key, own)| !takes.contains(&key.as_str()) || own.is_null())
            {
                return refuse(value, &format!("`{verb}` does not take this `{key}`"), &remedy);
            }
            said.push(format!("{} {tool}", if item.get("arguments").is_some() { "edit and approve" } else { verb }));
            decision.set("turn", Node::of(&json!(number)));
            decision.set("approves", Node::of(&json!(verb == "approve")));
            decisions.push(decision);
        }
    }
    if decisions.is_empty() {
        return Ok(None);
    }
    if number == 1 || turn.child("say").is_some() {
        return refuse(
            turn,
            "an answer is a turn of its own, after the one that makes the agent ask",
            "Put a `- say: TEXT` before it.",
        );
    }
    let mut expanded = long.take("expanded").unwrap_or_else(|| turn.holding(Content::Map(Default::default())));
    expanded.append("decisions", decisions);
    long.set("expanded", expanded);
    Ok(Some(turn.holding_text(format!("[{}]", said.join(", ")))))
}
