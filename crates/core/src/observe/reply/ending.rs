//! Why a model stopped. The good endings are listed, so a reason that is not known counts as a cut-off.

use serde_json::Value;

use super::places::Placed;
use crate::json;
use crate::observe::evidence::failure::{Failure, FailureKind};

/// The keys under which a server says why its model stopped.
const STOP_KEYS: [&str; 5] = ["finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason"];

/// What a stop reason means.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Finished,
    ForACall,
    CutOff,
}

impl Ending {
    pub fn of(reason: &str) -> Self {
        match reason.to_lowercase().replace(['_', '-', ' '], "").as_str() {
            "stop" | "endturn" | "stopsequence" | "eos" | "eostoken" | "complete" | "completed" | "finished"
            | "end" | "done" | "success" => Self::Finished,
            // These stand in an event that is not yet the last.
            "" | "null" | "none" | "finishreasonunspecified" => Self::Finished,
            "toolcalls" | "toolcall" | "functioncall" | "tooluse" => Self::ForACall,
            _ => Self::CutOff,
        }
    }
}

/// Why the model stopped before it had finished, if this body or event says that it did.
pub(super) fn cut_off_reason(body: &Value) -> Option<&str> {
    let last_of = |list: &'_ Value| list.as_array().and_then(|items| items.len().checked_sub(1));
    let mut holders = vec![body, &body["delta"]];
    for list in [&body["choices"], &body["candidates"]] {
        holders.extend(list.as_array().into_iter().flatten());
    }
    // Of a list of messages or events, only the last is the reply.
    for list in [body, &body["messages"], &body["output"]["messages"]] {
        holders.extend(last_of(list).into_iter().flat_map(|last| [&list[last], &list[last]["response_metadata"]]));
    }
    // But ADK's list has the reply of each of its agents, and LangGraph's updates that of each node.
    holders.extend(body.as_array().into_iter().flatten().filter(|event| event["author"].is_string()));
    let of_nodes = body.as_object().into_iter().flat_map(|nodes| nodes.values());
    holders.extend(of_nodes.filter_map(|update| Some(&update["messages"].as_array()?.last()?["response_metadata"])));
    holders.extend([&body["response_metadata"], &body["output"]["response_metadata"], &body["response"]]);
    let stated = holders.iter().flat_map(|holder| stop_reasons(holder));
    let mut stated = stated.filter(|reason| Ending::of(reason) == Ending::CutOff);
    let is_a_models = |holder: &Value| holder["output"].is_array() || holder["incomplete_details"].is_object();
    let incomplete = holders.iter().find(|holder| holder["status"] == "incomplete" && is_a_models(holder));
    stated.next().or_else(|| Some(incomplete?["incomplete_details"]["reason"].as_str().unwrap_or("incomplete")))
}

pub(super) fn cut_off(reason: &str) -> Failure {
    FailureKind::Agent.because(format!(
        "the reply was cut off ({reason}); `response.accept_cut_off: true` in the profile grades it all the same"
    ))
}

/// Whether the server says that its model stopped in order to call a tool.
pub(super) fn stopped_for_a_call(body: &Value) -> bool {
    let holders = [body, &body["delta"], &body["choices"][0]];
    let mut reasons = holders.into_iter().flat_map(stop_reasons);
    reasons.any(|reason| Ending::of(reason) == Ending::ForACall)
}

fn stop_reasons(holder: &Value) -> impl Iterator<Item = &str> {
    // Beside its `finish_reason`, vLLM gives the stop sequence that matched as a `stop_reason`.
    STOP_KEYS.into_iter().find_map(|key| holder[key].as_str()).into_iter()
}

/// The plain sign of an error at the top of a body or event. One that a rule has placed means something else there.
pub(super) fn error_sign<'a>(body: &'a Value, is_an_event: bool, placed: &Placed) -> Option<&'a Value> {
    let error = body.get("error").filter(|error| !json::is_blank(error) && **error != false && **error != 0);
    let label =
        ["type", "event"].into_iter().filter_map(|key| body.get(key)).find(|label| is_an_event && *label == "error");
    let signs = [error, body.get("success").filter(|success| **success == false), label];
    let is_read = |sign: &Value| placed.has(sign) || json::children(sign).any(|inner| placed.has(inner));
    signs.into_iter().flatten().find(|sign| !is_read(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_reason_is_a_good_ending() {
        for reason in ["stop", "STOP", "end_turn", "stop_sequence", "eos_token"] {
            assert_eq!(Ending::of(reason), Ending::Finished, "{reason}");
        }
        for reason in ["length", "timeout", "blocklist", "a reason of next year"] {
            assert_eq!(Ending::of(reason), Ending::CutOff, "{reason}");
        }
        assert_eq!(Ending::of("tool-calls"), Ending::ForACall);
    }

    #[test]
    fn an_empty_error_and_a_business_status_are_no_errors() {
        let is_one =
            |text: &str| error_sign(&json::parse(text).expect("it is JSON"), true, &Placed::default()).is_some();
        assert!([r#"{"error": "x"}"#, r#"{"success": false}"#, r#"{"type": "error"}"#].into_iter().all(is_one));
        assert!(![r#"{"error": null}"#, r#"{"error": ""}"#, r#"{"status": "failed"}"#].into_iter().any(is_one));
    }
}
