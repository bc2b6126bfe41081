//! Rewrites `expect` and `turns` in the long form, and lays a suite's item over its defaults.

use serde_json::json;

use super::expectation::{Expectations, InTurn, LongForm};
use crate::yaml::{Content, Node, Source};
use crate::{Problem, Result, jinja, text};

/// The keys whose items add up, apart from those of the messages.
#[rustfmt::skip]
const LISTS: [&str; 9] = [
    "acceptance_criteria", "calls", "forbidden", "verification_requires", "attachments", "preconditions", "tags",
    "sources", "transform",
];
const TURN_KEYS: [&str; 5] = ["say", "approve", "reject", "capture", "expect"];

/// The long form of the scenario that `layers` make together. Lists add up, and for the rest the last layer wins.
pub(crate) fn lower(source: &Source, layers: &[&Node]) -> Result<Node> {
    let top = layers[layers.len() - 1];
    let mut long = top.holding(Content::Map(Default::default()));
    let mut turns = Vec::new();
    let mut goal = None;
    let mut expectations = Vec::new();
    for layer in layers {
        ensure_one_form(source, layer)?;
        for (key, value) in layer.entries() {
            match key.as_str() {
                "goal" => goal = Some(value).filter(|goal| !goal.is_null()),
                "setup_messages" => turns.extend(value.flat_items().map(said)),
                "turns" => {
                    turns.extend(value.flat_items().map(|turn| if turn.is_map() { turn.clone() } else { said(turn) }));
                    goal = None;
                }
                "expect" => expectations.push(value),
                "expanded" => return Err(source.on(value, Problem::new("unknown key `expanded`"))),
                "vars" => add_vars(source, &mut long, value)?,
                "tools" => add_tools(&mut long, value),
                key if LISTS.contains(&key) => long.append(key, value.flat_items().cloned().collect()),
                key => long.set(key, value.clone()),
            }
        }
    }
    let has_a_goal = goal.is_some() || layers.iter().any(|layer| layer.child("turns").is_some());
    turns.extend(goal.map(said));
    for (number, turn) in (1..).zip(&turns) {
        add_turn(source, &mut long, turn, InTurn { number, is_last: number == turns.len() && has_a_goal })?;
    }
    for expect in expectations {
        add_expectations(&Expectations { source, turn: None }, &mut long, expect)?;
    }
    for criterion in long.child("acceptance_criteria").map_or(&[][..], Node::items) {
        ensure_no_blank_param(source, criterion)?;
    }
    for (list, key) in [("acceptance_criteria", "negate"), ("calls", "expect")] {
        let mut switches = long.child(list).map_or(&[][..], Node::items).iter().filter_map(|item| item.child(key));
        if let Some(blank) = switches.find(|switch| switch.is_null()) {
            return Err(
                source.on(blank, Problem::new(format!("`{key}` has no value")).remedy("Give it one, or remove it."))
            );
        }
    }
    Ok(long)
}

fn ensure_one_form(source: &Source, layer: &Node) -> Result<()> {
    let is_set = |key: &&str| layer.child(key).is_some_and(|value| !value.items().is_empty());
    match (layer.child("turns"), ["goal", "setup_messages"].into_iter().find(is_set)) {
        (Some(turns), Some(other)) => {
            let problem = Problem::new(format!("`turns` and `{other}` both say what is sent"));
            Err(source.on(turns, problem.remedy("Keep `turns`, with a `say` for each message.")))
        }
        (Some(turns), None) if !turns.is_list() || turns.items().is_empty() => {
            Err(source.on(turns, Problem::new("`turns` is a list").remedy("Write one `- say: TEXT` for each message.")))
        }
        _ => Ok(()),
    }
}

fn said(message: &Node) -> Node {
    message.holding(Content::Map(vec![("say".into(), message.clone())].into()))
}

/// An item's tools stand beside those of the defaults, and replace any of the same name.
fn add_tools(long: &mut Node, tools: &Node) {
    let Some(mut all) = long.take("tools").filter(|all| all.is_map() && tools.is_map()) else {
        return long.set("tools", tools.clone());
    };
    for (name, results) in tools.entries() {
        all.set(name, results.clone());
    }
    long.set("tools", all);
}

fn add_vars(source: &Source, long: &mut Node, vars: &Node) -> Result<()> {
    if !vars.is_map() && !vars.is_null() {
        return Err(source.on(vars, Problem::new("`vars` is a map").remedy("Write `vars: {NAME: VALUE}`.")));
    }
    let mut all = long.take("vars").unwrap_or_else(|| vars.holding(Content::Map(Default::default())));
    for (name, value) in vars.entries() {
        all.set(name, value.clone());
    }
    long.set("vars", all);
    Ok(())
}

fn add_turn(source: &Source, long: &mut Node, turn: &Node, place: InTurn) -> Result<()> {
    if let Some((key, value)) = turn.entries().iter().find(|(key, _)| !TURN_KEYS.contains(&key.as_str())) {
        let problem = Problem::new(format!("unknown key `{key}` in a turn"));
        return Err(
            source.on(value, problem.remedy("A turn has `say`, `approve` or `reject`, and `capture` and `expect`."))
        );
    }
    let answer = super::decisions::add(source, long, turn, place.number)?;
    let Some(message) = answer.as_ref().or(turn.child("say")).filter(|message| !message.is_null()) else {
        return Err(source.on(turn, Problem::new("this turn has no `say`").remedy("Add the message to send.")));
    };
    if message.is_list() {
        return Err(source.on(message, Problem::new("a message is one text").remedy("Put quotes round it.")));
    }
    if place.is_last {
        long.set("goal", message.clone());
    } else {
        long.append("setup_messages", vec![message.clone()]);
    }
    if let Some(captures) = turn.child("capture") {
        add_captures(source, long, captures, place.number)?;
    }
    let expectations = Expectations { source, turn: Some(place) };
    turn.child("expect").map_or(Ok(()), |expect| add_expectations(&expectations, long, expect))
}

fn add_expectations(expectations: &Expectations, long: &mut Node, expect: &Node) -> Result<()> {
    // Its items are likely there, with an indentation that makes them another key's.
    if expect.is_null() {
        let problem = Problem::new("`expect` has no value").remedy("List the checks below it, or remove it.");
        return Err(expectations.source.on(expect, problem));
    }
    let mut criteria = Vec::new();
    let mut calls = Vec::new();
    for item in expect.flat_items() {
        for form in expectations.lower(item)? {
            match form {
                LongForm::Criterion(criterion) => criteria.push(criterion),
                LongForm::Call(call) => {
                    ensure_no_blank(expectations.source, &call)?;
                    calls.push(call);
                }
            }
        }
    }
    long.append("acceptance_criteria", criteria);
    long.append("calls", calls);
    Ok(())
}

fn add_captures(source: &Source, long: &mut Node, captures: &Node, turn: usize) -> Result<()> {
    let refuse = |node, message: String| {
        Err(source
            .on(node, Problem::new(message).remedy("Write `capture: {NAME: {regex: PATTERN}}`, or `{path: PATH}`.")))
    };
    if captures.entries().is_empty() {
        return refuse(captures, "`capture` is a map of names".into());
    }
    let mut expanded = long.take("expanded").unwrap_or_else(|| captures.holding(Content::Map(Default::default())));
    for (name, finder) in captures.entries() {
        let is_sound = matches!(finder.entries(), [(key, value)] if ["regex", "path"].contains(&key.as_str()) && value.text().is_some());
        if !is_sound || !jinja::is_name(name) {
            return refuse(finder, format!("`{}` is not a capture", text::clip(name, 60)));
        }
        let known = expanded.child("captures").map_or(&[][..], Node::items);
        if known.iter().any(|other| other.child("name").and_then(Node::text) == Some(name)) {
            return Err(source
                .on(finder, Problem::new(format!("`{name}` is captured twice")).remedy("Give each its own name.")));
        }
        let mut capture = finder.clone();
        capture.set("name", finder.holding_text(name));
        capture.set("turn", Node::of(&json!(turn)));
        expanded.append("captures", vec![capture]);
    }
    long.set("expanded", expanded);
    Ok(())
}

fn ensure_no_blank_param(source: &Source, criterion: &Node) -> Result<()> {
    for alternative in criterion.child("any_of").map_or(&[][..], Node::items) {
        ensure_no_blank_param(source, alternative)?;
    }
    criterion.child("params").map_or(Ok(()), |params| ensure_no_blank(source, params))
}

/// A test that is left blank reads as none, and the check would pass on less than was meant.
fn ensure_no_blank(source: &Source, map: &Node) -> Result<()> {
    let Some((key, value)) = map.entries().iter().find(|(_, value)| value.is_null()) else {
        return Ok(());
    };
    Err(source.on(value, Problem::new(format!("`{key}` has no value")).remedy("Give it one, or remove it.")))
}

/// Which of a scenario's checks are those of its suite's `defaults`.
#[derive(Debug, Clone, Default)]
pub struct FromDefaults {
    pub criteria: Vec<usize>,
    pub calls: Vec<usize>,
    /// How many of the first entries.
    pub forbidden: usize,
}

impl FromDefaults {
    /// [`lower`] made `alone` of the defaults, and `long` of them and an item.
    pub(crate) fn of(alone: Option<&Node>, long: &Node) -> Self {
        let Some(alone) = alone else { return Self::default() };
        let places = |key: &str| {
            let own: Vec<_> = alone.items_at(key).iter().map(Node::value).collect();
            (0..).zip(long.items_at(key)).filter(|(_, item)| own.contains(&item.value())).map(|(n, _)| n).collect()
        };
        Self {
            criteria: places("acceptance_criteria"),
            calls: places("calls"),
            forbidden: alone.items_at("forbidden").len(),
        }
    }
}
