//! Chat transcripts in OpenAI's message format. The user's turns are sent again, and the recorded calls are expected.

use serde_json::Value;

use super::draft::{Carried, Draft, Item};
use super::{answers, table};
use crate::import::draft::Remarking;
use rook_core::json;
use rook_core::observe::evidence::Call;
use rook_core::yaml::Node;

/// One message of the user's, and all that came before the next.
#[derive(Default)]
struct Turn {
    message: String,
    calls: Vec<(String, Value)>,
    reply: String,
}

pub(super) fn is_one(doc: &Node) -> bool {
    // A table may have `messages` beside its expected answer.
    let has_a_check = |row: &Node| {
        row.entries().iter().any(|(name, cell)| table::names_a_check(name) && !json::is_blank(&cell.value()))
    };
    let all = transcripts(doc);
    all.first().is_some_and(|first| messages(first).is_some()) && !all.iter().any(has_a_check)
}

fn transcripts(doc: &Node) -> &[Node] {
    if messages(doc).is_some() { std::slice::from_ref(doc) } else { doc.items() }
}

fn messages(transcript: &Node) -> Option<&[Node]> {
    let list = transcript.get("messages").unwrap_or(transcript);
    Some(list.items()).filter(|items| list.is_list() && items.first().is_some_and(|first| first.get("role").is_some()))
}

pub(super) fn read(doc: &Node, draft: &mut Draft) {
    for (number, transcript) in (1..).zip(transcripts(doc)) {
        let mut item = Item::new(transcript.text_at("id").map_or_else(|| format!("test-{number}"), str::to_owned));
        let mut turns = item.keep(turns(transcript)).unwrap_or_default();
        // Nothing says what the agent may do with a last message that the recording does not answer.
        if turns.len() > 1 && turns.pop_if(|last| last.calls.is_empty() && last.reply.trim().is_empty()).is_some() {
            draft.note(format!("the last message of {} has no recorded answer, and is not sent", item.id));
        }
        let has_calls = turns.iter().any(|turn| !turn.calls.is_empty());
        let with_checks = |turn: Turn| match turn.reply.trim() {
            _ if has_calls && (!turn.calls.is_empty() || !turn.reply.is_empty()) => {
                (turn.message, answers::calling_only(&turn.calls))
            }
            "" => (turn.message, Vec::new()),
            reply => (turn.message.clone(), vec![answers::agreeing_with(reply)]),
        };
        let turns: Vec<_> = turns.into_iter().map(with_checks).collect();
        if item.losses.is_empty() && turns.iter().all(|(_, checks)| checks.is_empty()) {
            item.losses
                .push(transcript.place.loss("the transcript has no user's turn with a call or a reply after it"));
        }
        item.keys = answers::conversation(turns);
        draft.items.push(item);
    }
    draft.note("each turn must make its recorded calls and no others; in a transcript with no calls, a judge compares the replies");
    draft.note("system messages and tools' results are the agent's own, and are not sent");
}

fn turns(transcript: &Node) -> Carried<Vec<Turn>> {
    let mut turns = Vec::<Turn>::new();
    for message in messages(transcript).ok_or_else(|| transcript.place.loss("this is not a list of messages"))? {
        let content = message.get("content").map_or(Some(String::new()), answers::text_of);
        let not_text = || message.place.loss("this message is not all text");
        match (message.text_at("role").unwrap_or_default(), turns.last_mut()) {
            ("user", _) => {
                let message = content.filter(|text| !text.trim().is_empty()).ok_or_else(not_text)?;
                turns.push(Turn { message, ..Turn::default() });
            }
            ("assistant", Some(turn)) => {
                for recorded in message.items_at("tool_calls").iter().chain(message.get("function_call")) {
                    turn.calls.push(call(recorded)?);
                }
                turn.reply = content.ok_or_else(not_text)?;
            }
            ("assistant" | "system" | "developer" | "tool" | "function", _) => {}
            (other, _) => return Err(message.place.loss(format!("`{other}` is not one of OpenAI's roles"))),
        }
    }
    Ok(turns)
}

fn call(recorded: &Node) -> Carried<(String, Value)> {
    let call = Call::of(&recorded.value()).ok_or_else(|| recorded.place.loss("this call has no name"))?;
    match call.arguments.as_str().filter(|text| !text.trim().is_empty()).map(json::parse) {
        Some(Err(why)) => Err(recorded.place.loss(format!("this call's `arguments` {why}"))),
        _ => Ok((call.name, call.arguments)),
    }
}
