//! Transcripts in the forms of OpenAI, Anthropic, LangChain and DeepEval.
//!
//! The user's turns are sent again, and the recorded calls are expected.

use serde_json::Value;

use super::draft::literal;
use super::draft::{Carried, Draft, Item};
use super::{answers, table};
use crate::import::draft::Remarking;
use rook_core::json;
use rook_core::observe::evidence::Call;
use rook_core::yaml::Node;
use serde_json::json;

const CALL_BLOCKS: [&str; 4] = ["tool_use", "tool_call", "mcp_tool_use", "server_tool_use"];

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
    let of_responses = transcript.get("input").filter(|_| transcript.get("model").is_some());
    let list = transcript.get("messages").or(transcript.get("turns")).or(of_responses).unwrap_or(transcript);
    Some(list.items()).filter(|items| list.is_list() && items.first().is_some_and(|first| role(first).is_some()))
}

/// LangChain saves a message's fields under `data` or `kwargs`.
fn fields(message: &Node) -> &Node {
    message.get("data").or(message.get("kwargs")).filter(|inner| inner.is_map()).unwrap_or(message)
}

/// Its role as OpenAI names it, or the type of a Responses item that is no message.
fn role(message: &Node) -> Option<&str> {
    let of_langchain = || match fields(message).text_at("type").or(message.text_at("type"))? {
        "human" => Some("user"),
        "ai" | "AIMessageChunk" => Some("assistant"),
        kind @ ("system" | "tool" | "function_call" | "mcp_call" | "function_call_output" | "reasoning") => Some(kind),
        _ => None,
    };
    message.text_at("role").or_else(of_langchain)
}

pub(super) fn read(doc: &Node, draft: &mut Draft) {
    for (number, transcript) in (1..).zip(transcripts(doc)) {
        let mut item = Item::new(transcript.text_at("id").map_or_else(|| format!("test-{number}"), str::to_owned));
        let mut turns = item.keep(turns(transcript)).unwrap_or_default();
        // Nothing says what the agent may do with a last message that the recording does not answer.
        let outcome = transcript.text_at("expected_outcome");
        if outcome.is_none()
            && turns.len() > 1
            && turns.pop_if(|last| last.calls.is_empty() && last.reply.trim().is_empty()).is_some()
        {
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
        let mut turns: Vec<_> = turns.into_iter().map(with_checks).collect();
        if outcome.is_some() {
            // A golden's own replies only show one way to its outcome.
            turns.iter_mut().for_each(|(_, checks)| checks.retain(|check| check.get("judge").is_none()));
        }
        if item.losses.is_empty()
            && turns.iter().all(|(_, checks)| checks.is_empty())
            && (outcome.is_none() || turns.is_empty())
        {
            item.losses
                .push(transcript.place.loss("the transcript has no user's turn with a call or a reply after it"));
        }
        item.keys = answers::conversation(turns);
        if let Some(outcome) = outcome {
            let judged = json!({"judge": literal(&format!("The conversation has this outcome: {outcome}"))});
            let earlier = item.keys.get("expect").and_then(Value::as_array).cloned().unwrap_or_default();
            item.set("expect", [earlier, vec![judged]].concat());
        }
        draft.items.push(item);
    }
    draft.note("each turn must make its recorded calls and no others; in a transcript with no calls, a judge compares the replies");
    draft.note("system messages and tools' results are the agent's own, and are not sent");
}

fn turns(transcript: &Node) -> Carried<Vec<Turn>> {
    let mut turns = Vec::<Turn>::new();
    for message in messages(transcript).ok_or_else(|| transcript.place.loss("this is not a list of messages"))? {
        let own = fields(message);
        let blocks = own.get("content").filter(|content| !content.value().is_null()).map_or(&[][..], Node::items);
        let is = |block: &Node, kinds: &[&str]| block.text_at("type").is_some_and(|kind| kinds.contains(&kind));
        let is_a_result = |block: &Node| block.text_at("type").is_some_and(|kind| kind.ends_with("tool_result"));
        let is_thinking = |block: &Node| is(block, &["thinking", "redacted_thinking", "reasoning"]);
        let said = blocks.iter().filter(|block| !is(block, &CALL_BLOCKS) && !is_a_result(block) && !is_thinking(block));
        let content: Option<String> = said.map(answers::text_of).collect();
        let not_text = || message.place.loss("this message is not all text");
        match (role(message).or(message.text_at("type")).unwrap_or_default(), turns.last_mut()) {
            // Anthropic's messages carry a tool's result in the user's role.
            ("user", _) if blocks.iter().any(|block| is(block, &["tool_result"])) && content.as_deref() == Some("") => {
            }
            ("user", _) => {
                let message = content.filter(|text| !text.trim().is_empty()).ok_or_else(not_text)?;
                turns.push(Turn { message, ..Turn::default() });
            }
            ("assistant", Some(turn)) => {
                let listed = ["tool_calls", "tools_called"]
                    .into_iter()
                    .flat_map(|key| own.items_at(key))
                    .chain(own.get("function_call"));
                // LangChain lists the calls in Anthropic's blocks a second time.
                let has_a_list = listed.clone().next().is_some();
                for recorded in listed.chain(blocks.iter().filter(|block| is(block, &CALL_BLOCKS) && !has_a_list)) {
                    turn.calls.push(call(recorded)?);
                }
                turn.reply = content.ok_or_else(not_text)?;
            }
            ("function_call" | "mcp_call", Some(turn)) => turn.calls.push(call(message)?),
            ("assistant" | "system" | "developer" | "tool" | "function" | "function_call_output" | "reasoning", _) => {}
            (other, _) => {
                return Err(message.place.loss(format!("`{other}` is not a role or an item that rook reads")));
            }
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
