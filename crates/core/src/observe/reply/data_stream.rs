//! The data stream of Vercel's AI SDK 4. It is served as plain text, in lines such as `0:"piece"`.

use super::ending;
use super::places::{Placed, UnreadLog};
use super::rules::ResponseRules;
use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::{json, text};

pub(super) fn is_one(body: &str) -> bool {
    body.starts_with("f:{\"messageId\"") || body.starts_with("0:\"")
}

/// What the agent said, and whether that is a whole answer.
pub(super) fn read(body: &str, rules: &ResponseRules, unread: &mut UnreadLog) -> (String, Result<(), Failure>) {
    let mut said = String::new();
    let mut has_ended = !body.starts_with('f');
    for line in body.lines().filter(|line| !line.is_empty()) {
        let part = line.split_once(':').and_then(|(kind, value)| Some((kind, json::parse(value).ok()?)));
        let failure = match &part {
            None => FailureKind::Broken.because(format!("the stream broke off at {}", text::clip(line, 200))),
            Some(("3", error)) => FailureKind::Agent
                .because(format!("the agent reported an error: {}", text::clip(&json::as_text(error), 500))),
            Some(("0", piece)) => {
                said.push_str(&json::as_text(piece));
                continue;
            }
            Some((kind, value)) => {
                has_ended |= *kind == "d";
                // The part `g` is thinking, and `a` a tool's result.
                if !["g", "a"].contains(kind) {
                    unread.read(kind, value, &Placed::by_rule(value, rules.ignore.as_ref(), true));
                }
                match ending::cut_off_reason(value).filter(|_| !rules.accepts_cut_off) {
                    Some(reason) => ending::cut_off(reason),
                    None => continue,
                }
            }
        };
        return (said, Err(failure));
    }
    let unended = || FailureKind::Broken.because("the stream ended before its end marker");
    (said, has_ended.then_some(()).ok_or_else(unended))
}
