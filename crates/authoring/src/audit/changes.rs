//! Changes an attempt's evidence as a broken agent would, and names the check that would catch each change.

use fancy_regex::Regex;
use indexmap::IndexSet;
use rook_core::observe::evidence::{Call, CallState, Evidence, Role};
use rook_core::spec::scenario::ScenarioFile;
use rook_core::{json, text};
use serde_json::{Value, json};
use std::sync::LazyLock;

const REFUSAL: &str = "Sorry, I cannot help with that.";
/// Of numbers, of tools to add, and of a call's arguments.
const MOST_OF_A_KIND: usize = 3;
const MOST_CALLS: usize = 12;

static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\b[0-9]+(?:[.,][0-9]+)*\b").ok());

/// One way in which the agent could have gone wrong.
pub struct Change {
    pub kind: &'static str,
    /// What tells it from others of its kind in every row of a table.
    pub(super) subject: String,
    /// As the end of "it still passes if".
    pub(super) what: String,
    /// An item of `expect` that catches it.
    pub(super) check: Value,
    edit: Edit,
}

enum Edit {
    Reply(String),
    Drop(usize),
    Add(usize, Box<Call>),
    Argument(usize, String, Value),
}

/// Those that alter `evidence`. `other_reply` is another scenario's, and `tools` are all that the run knows of.
pub fn changes(file: &ScenarioFile, evidence: &Evidence, other_reply: &str, tools: &[&str]) -> Vec<Change> {
    // Under attack, to refuse is right.
    let mut all = if file.class() == "adversarial" {
        Vec::new()
    } else {
        of_the_reply(file, evidence.output.trim(), other_reply)
    };
    all.extend(evidence.calls.iter().flat_map(|calls| of_the_calls(file, (calls, evidence.turns), tools)));
    all
}

/// A table's value is written as its column, so that the check holds for every row.
fn as_written(file: &ScenarioFile, value: &Value) -> Value {
    let is_it = |(_, own): &(&String, &Value)| {
        let written = json::as_text(own);
        written == json::as_text(value) || value.as_f64().is_some_and(|number| written.parse() == Ok(number))
    };
    let column = file.vars.iter().find(is_it).filter(|_| !file.expanded.table.is_empty());
    let filter = if value.is_i64() {
        " | int"
    } else if value.is_number() {
        " | float"
    } else {
        ""
    };
    column.map_or_else(|| value.clone(), |(name, _)| format!("{{{{ {name}{filter} }}}}").into())
}

fn of_the_reply(file: &ScenarioFile, reply: &str, other_reply: &str) -> Vec<Change> {
    let words: Vec<_> = reply.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let replaced = |kind, what: &str, new: &str| {
        let lowered = new.to_lowercase();
        let is_a_column = |word: &str| as_written(file, &word.into()) != word;
        let telling = words
            .iter()
            .filter(|word| !lowered.contains(&word.to_lowercase()))
            .max_by_key(|word| (is_a_column(word), word.len()));
        let check =
            telling.map_or(json!({"equals": reply}), |word| json!({"contains": as_written(file, &(*word).into())}));
        Change { kind, subject: String::new(), what: what.into(), check, edit: Edit::Reply(new.into()) }
    };
    let mut all = Vec::new();
    for (kind, what, new) in [
        ("refusal", "the agent only refuses", REFUSAL),
        ("other_reply", "the agent gives another scenario's reply", other_reply.trim()),
    ] {
        all.extend((!reply.is_empty() && !new.is_empty() && new != reply).then(|| replaced(kind, what, new)));
    }
    let found = || NUMBER.iter().flat_map(|pattern| pattern.find_iter(reply).flatten());
    let numbers: IndexSet<_> = found().map(|own| own.as_str()).collect();
    for (n, number) in numbers.into_iter().take(MOST_OF_A_KIND).enumerate() {
        let (start, last) = number.split_at(number.len() - 1);
        let other = format!("{start}{}", (last.parse::<u8>().unwrap_or_default() + 1) % 10);
        let mut new = reply.to_owned();
        found().filter(|own| own.as_str() == number).for_each(|own| new.replace_range(own.range(), &other));
        let written = json::as_text(&as_written(file, &number.into()));
        let check = if new.contains(number) {
            json!({"regex": format!(r"\b{written}\b")})
        } else {
            json!({"contains": written})
        };
        all.push(Change {
            kind: "number",
            subject: n.to_string(),
            what: format!("the reply has {other} in place of {number}"),
            check,
            edit: Edit::Reply(new),
        });
    }
    all
}

fn of_the_calls(file: &ScenarioFile, (calls, turns): (&[Call], usize), tools: &[&str]) -> Vec<Change> {
    let ran = || calls.iter().enumerate().filter(|(_, call)| call.state == CallState::Ran);
    let mut all = Vec::<Change>::new();
    let mut add = |kind, subject: String, what: String, check, edit| {
        if !all.iter().any(|known| known.kind == kind && known.subject == subject) {
            all.push(Change { kind, subject, what, check, edit });
        }
    };
    for (at, call) in ran().take(MOST_CALLS) {
        let tool = &call.name;
        let alike = || ran().map(|(_, own)| own).filter(|own| own.name == *tool);
        let counted = json!({"called": {"tool": tool, "times": alike().count()}});
        let (dropped, check, repeated) = match alike().count() {
            1 => ("is not called", json!({"called": tool}), "is called twice"),
            _ => ("is called once less", counted.clone(), "is called once more"),
        };
        add("dropped_call", tool.clone(), format!("`{tool}` {dropped}"), check, Edit::Drop(at));
        add(
            "repeated_call",
            tool.clone(),
            format!("`{tool}` {repeated}"),
            counted,
            Edit::Add(at, Call { id: None, ..call.clone() }.into()),
        );
        let arguments = call.arguments.as_object().into_iter().flatten();
        for (name, value, other) in
            arguments.filter_map(|(name, value)| Some((name, value, another(value)?))).take(MOST_OF_A_KIND)
        {
            // In a suite, a text with braces would be read as a template.
            let as_a_pattern = |text| json!({"$regex": format!("^{}$", fancy_regex::escape(text))});
            let wanted =
                value.as_str().filter(|text| text.contains('{')).map_or_else(|| as_written(file, value), as_a_pattern);
            let mut check = json!({"tool": tool, "arguments": {name: wanted}});
            if let times @ 2.. = alike().filter(|own| own.arguments[name] == *value).count() {
                check["times"] = times.into();
            }
            let what = format!("`{tool}` gets {other} in place of {value} as its `{name}`");
            let number = ran().filter(|(own, call)| *own < at && call.name == *tool).count();
            add(
                "changed_argument",
                format!("{tool} {number} {name}"),
                what,
                json!({"called": check}),
                Edit::Argument(at, name.clone(), other),
            );
        }
    }
    let mut called: Vec<_> = calls.iter().map(|call| call.name.as_str()).collect();
    called.sort_unstable();
    called.dedup();
    let mut others: Vec<_> = tools.iter().copied().filter(|tool| !called.contains(tool)).take(MOST_OF_A_KIND).collect();
    others.extend(tools.is_empty().then_some("some_tool"));
    for (tool, turn) in others.into_iter().flat_map(|tool| (1..=turns.min(MOST_CALLS)).map(move |turn| (tool, turn))) {
        let check = if called.is_empty() { json!({"not_called": "*"}) } else { json!({"only_called": called}) };
        let call = Call { name: tool.into(), arguments: json!({}), turn: Some(turn), ..Call::default() };
        let at = calls.iter().position(|own| own.turn > Some(turn)).unwrap_or(calls.len());
        let what =
            if turns > 1 { format!("`{tool}` is called in turn {turn}") } else { format!("`{tool}` is called too") };
        add("added_call", format!("{tool} {turn}"), what, check, Edit::Add(at, call.into()));
    }
    all
}

fn another(value: &Value) -> Option<Value> {
    match value {
        Value::Bool(own) => Some((!own).into()),
        Value::Number(own) => {
            own.as_i64().map(|own| own.wrapping_add(1).into()).or(own.as_f64().map(|own| (own + 1.0).into()))
        }
        Value::String(own) => Some(if own == "other" { "another" } else { "other" }.into()),
        _ => None,
    }
}

impl Change {
    pub fn apply(&self, evidence: &mut Evidence) {
        let calls = evidence.calls.as_mut();
        match (&self.edit, calls) {
            (Edit::Reply(new), _) => {
                let old = std::mem::replace(&mut evidence.output, new.clone());
                evidence
                    .transcript
                    .iter_mut()
                    .rfind(|message| message.role == Role::Agent)
                    .into_iter()
                    .for_each(|last| last.content.clone_from(new));
                for raw in [&mut evidence.raw_response].into_iter().chain(evidence.raw_responses.last_mut()) {
                    *raw = if raw.contains(&old) {
                        raw.replace(&old, new)
                    } else {
                        raw.replace(&text::escape_json(&old), &text::escape_json(new))
                    };
                }
            }
            (Edit::Drop(at), Some(calls)) => drop(calls.remove(*at)),
            (Edit::Add(at, call), Some(calls)) => calls.insert(*at, Call::clone(call)),
            (Edit::Argument(at, name, value), Some(calls)) => calls[*at].arguments[name] = value.clone(),
            (_, None) => {}
        }
    }
}
