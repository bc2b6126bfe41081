//! ADK's eval sets and `.test.json` files, in their present form and their first.

use serde_json::{Value, json};

use super::answers;
use super::document::Files;
use super::draft::{Carried, Draft, Item};
use crate::import::document::load;
use crate::import::draft::Remarking;
use rook_core::yaml::Node;
use rook_core::{Result, json};

pub(super) fn is_one(doc: &Node) -> bool {
    let first = doc.items().first().filter(|_| doc.is_list());
    doc.field("eval_cases").is_some() || first.is_some_and(|first| is_an_old_turn(first) || is_an_old_case(first))
}

fn is_an_old_turn(turn: &Node) -> bool {
    turn.get("query").is_some() && turn.get("expected_tool_use").is_some()
}

fn is_an_old_case(case: &Node) -> bool {
    case.items_at("data").first().is_some_and(|turn| turn.get("query").is_some())
}

/// ADK reads the criteria for every eval set of a folder from this file.
const CONFIG: &str = "test_config.json";
/// The criteria that the recorded calls and replies stand for.
const CARRIED: [&str; 3] = ["tool_trajectory_avg_score", "response_match_score", "final_response_match_v2"];

pub(super) fn read(doc: &Node, files: &dyn Files, draft: &mut Draft) -> Result<()> {
    let whole = [Node::map(vec![("data".into(), doc.clone())], &doc.place)];
    let cases = match doc.field("eval_cases") {
        Some(cases) => cases.items(),
        None if doc.items().iter().any(is_an_old_case) => doc.items(),
        None => &whole,
    };
    draft.description = doc.text_at("description").or(doc.text_at("name")).map(str::to_owned);
    let config = files.matching(CONFIG).first().map(|path| load(files, path)).transpose()?;
    let criteria = config.as_ref().and_then(|config| config.get("criteria")).map_or(&[][..], Node::entries);
    let wanted = Wanted::by(criteria, draft);
    draft.items.extend((1..).zip(cases).map(|(number, case)| item(number, case, &wanted)));
    for (name, criterion) in criteria.iter().filter(|(name, _)| !CARRIED.contains(&name.as_str())) {
        let loss =
            criterion.place.loss(format!("the criterion `{name}` is not carried over; write it as a `judge` check"));
        for item in &mut draft.items {
            item.losses.push(loss.clone());
        }
    }
    Ok(())
}

/// What the folder's config asks to compare. Without one, ADK compares both calls and replies.
struct Wanted {
    /// ADK's `match_type`.
    calls: Option<String>,
    replies: bool,
}

impl Wanted {
    fn by(criteria: &[(String, Node)], draft: &mut Draft) -> Self {
        let find = |name: &str| criteria.iter().find(|(own, _)| own == name).map(|(_, criterion)| criterion);
        let trajectory = find(CARRIED[0]);
        let matching = trajectory.and_then(|own| own.field("match_type")).and_then(Node::text).unwrap_or("EXACT");
        let calls = (criteria.is_empty() || trajectory.is_some()).then(|| matching.to_uppercase());
        let replies = criteria.is_empty() || CARRIED[1..].iter().any(|name| find(name).is_some());
        match calls.as_deref() {
            Some("IN_ORDER" | "1") => {
                draft.note("each turn must make its recorded calls, in order, and may make others")
            }
            Some("ANY_ORDER" | "2") => {
                draft.note("each turn must make its recorded calls, in any order, and may make others")
            }
            Some(_) => draft.note("each turn must make exactly its recorded calls, in order"),
            None => draft.note(format!("calls are not tested, since {CONFIG} does not ask for that")),
        }
        let threshold = trajectory.and_then(|own| own.get("threshold").unwrap_or(own).value().as_f64());
        if let Some(threshold) = threshold.filter(|threshold| *threshold < 1.0) {
            draft.note(format!(
                "this is stricter than ADK, which asks for the right calls in a share of {threshold} of the turns"
            ));
        }
        draft.note(match replies {
            true => "a judge compares each reply with the recorded one".to_owned(),
            false => format!("replies are not tested, since {CONFIG} does not ask for that"),
        });
        Self { calls, replies }
    }

    fn checks_of(&self, calls: &[(String, Value)]) -> Vec<Value> {
        match self.calls.as_deref() {
            Some("IN_ORDER" | "1") => answers::calling_in_order(calls),
            Some("ANY_ORDER" | "2") => answers::calling(calls),
            Some(_) => answers::calling_only(calls),
            None => Vec::new(),
        }
    }
}

fn item(number: usize, case: &Node, wanted: &Wanted) -> Item {
    let name = case.field("eval_id").or(case.get("name")).and_then(Node::text);
    let mut item = Item::new(name.map_or_else(|| format!("test-{number}"), str::to_owned));
    let recorded = case.get("conversation").or(case.get("data")).map_or(&[][..], Node::items);
    let turns: Vec<_> = recorded.iter().filter_map(|own| item.keep(turn(own, wanted))).collect();
    if recorded.is_empty() {
        item.losses.push(case.place.loss("the case has no recorded turns, and a simulated user is not carried over"));
    } else if item.losses.is_empty() && turns.iter().all(|(_, checks)| checks.is_empty()) {
        item.losses.push(case.place.loss("the case records no call and no reply to compare with"));
    }
    item.keys = answers::conversation(turns);
    let session = ["session_input", "initial_session"].into_iter().find_map(|key| case.field(key));
    let state = session.and_then(|session| session.get("state")).or(case.field("initial_state"));
    if let Some(state) = state.filter(|state| holds_a_value(state)) {
        item.vars.insert("state".into(), state.value());
        item.losses
            .push(state.place.loss("the session starts from a state; send {{vars.state}} from the profile first"));
    }
    let of_turns = recorded.iter().filter_map(|turn| turn.get("rubrics"));
    for unread in of_turns.chain(case.get("rubrics")).chain(case.field("final_session_state")) {
        if !json::is_blank(&unread.value()) {
            item.losses.push(unread.place.loss("rubrics and a final state are not carried over; write them as checks"));
        }
    }
    item
}

fn turn(turn: &Node, wanted: &Wanted) -> Carried<(String, Vec<Value>)> {
    let said = |key: &str, old: &str| turn.field(key).and_then(|content| content.get("parts")).or(turn.get(old));
    let message = said("user_content", "query").and_then(answers::text_of).filter(|text| !text.trim().is_empty());
    let message = message.ok_or_else(|| turn.place.loss("the user's turn is not all text"))?;
    let mut checks = calls(turn)?.map(|calls| wanted.checks_of(&calls)).unwrap_or_default();
    let parts = said("final_response", "reference").map_or(&[][..], Node::items);
    let reference: String = parts.iter().filter_map(|part| part.text().or(part.text_at("text"))).collect();
    checks.extend((wanted.replies && !reference.trim().is_empty()).then(|| answers::agreeing_with(reference.trim())));
    Ok((message, checks))
}

/// `None` where the turn does not say which calls it expects.
fn calls(turn: &Node) -> Carried<Option<Vec<(String, Value)>>> {
    let data = turn.field("intermediate_data");
    let listed = data.and_then(|data| data.field("tool_uses")).or(turn.get("expected_tool_use"));
    let events = data.and_then(|data| data.field("invocation_events")).map_or(&[][..], Node::items);
    let parts = events.iter().filter_map(|event| event.get("content")).flat_map(|content| content.items_at("parts"));
    let call = |call: &Node| {
        let name = call.text_at("name").or(call.text_at("tool_name"));
        let name = name.ok_or_else(|| call.place.loss("this call has no name"))?;
        let arguments = call.get("args").or(call.get("tool_input")).map_or(json!({}), Node::value);
        // ADK compares the arguments whole.
        Ok((name.to_owned(), json!({"$equals": arguments})))
    };
    let all = listed.into_iter().flat_map(Node::items).chain(parts.filter_map(|part| part.field("function_call")));
    data.or(listed).map(|_| all.map(call).collect()).transpose()
}

/// `{"session": {}}` is no state.
fn holds_a_value(state: &Node) -> bool {
    if state.is_map() {
        state.entries().iter().any(|(_, inner)| holds_a_value(inner))
    } else {
        !state.value().is_null()
    }
}
