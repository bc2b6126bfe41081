//! What a function gave back, read as an answer, a message or the result of a check.

use serde_json::{Value, json};

use crate::observe::evidence::failure::{Failure, FailureKind};
use crate::observe::evidence::{Answer, Call};
use crate::observe::reply::{Listing, ResponseRules, usage_in};
use crate::{json, text};

/// A function's return value.
#[derive(Debug, Clone)]
pub struct Returned {
    pub value: Value,
    /// The keys of its context that it read though their value was not known.
    pub read_unknown: Vec<String>,
}

/// What a `compose` function made.
#[derive(Debug, PartialEq)]
pub struct Composed {
    pub text: String,
    /// Each role with its content, if it made a whole chat.
    pub messages: Option<Vec<(String, String)>>,
}

impl Returned {
    /// Reads what an agent or a reader gave: text, or `{reply, calls, usage}`.
    pub fn answer(self, rules: &ResponseRules) -> Result<Answer, Failure> {
        let whole = if self.value.is_string() { json!({"reply": self.value}) } else { self.value };
        let raw = whole.to_string();
        let listed = whole.get("calls").filter(|calls| !calls.is_null());
        let (calls, are_all_read) = listed.map_or((Vec::new(), true), Call::all_in);
        let reply = &whole["reply"];
        let said = if reply.is_null() { String::new() } else { json::as_text(reply) };
        let Listing { unread, error } = Listing::of(&whole, &["reply", "usage"], rules);
        if let Some(error) = error {
            let message = format!("it reported an error: {}", text::clip(&error, 500));
            return Err(FailureKind::Agent.because(message).with_partial(said));
        }
        if reply.is_null() && calls.is_empty() {
            let message = format!("it returned {}, and not text or {{reply, calls, usage}}", text::clip(&raw, 200));
            return Err(FailureKind::Unreadable.because(message));
        }
        let answer = Answer {
            text: said,
            structured: !reply.is_string() && !reply.is_null(),
            calls: listed.map(|_| calls),
            calls_gap: (!are_all_read).then(|| "`calls` is not a list of items that each have a `name`".into()),
            usage: whole.get("usage").and_then(usage_in),
            raw,
            unread,
            ..Answer::default()
        };
        Ok(answer.without_inline_thinking())
    }

    /// Puts what a `transform` gave in the place of the answer's text.
    pub fn replace(self, answer: &mut Answer) -> Result<(), Failure> {
        if self.value.is_null() {
            return Err(FailureKind::Unreadable.because("it returned nothing"));
        }
        answer.structured = !self.value.is_string();
        answer.text = json::as_text(&self.value);
        Ok(())
    }

    /// Reads what a `compose` function gave: text, or a list of `{role, content}`.
    pub fn message(self) -> Result<Composed, Failure> {
        if json::is_blank(&self.value) {
            return Err(FailureKind::Setup.because("it returned no message"));
        }
        let pair = |item: &Value| Some((item["role"].as_str()?.to_owned(), item["content"].as_str()?.to_owned()));
        let messages = self.value.as_array().and_then(|items| items.iter().map(pair).collect());
        Ok(Composed { text: json::as_text(&self.value), messages })
    }

    /// Reads what a check gave: whether it holds, and what it said of that. Fails on any other value.
    pub(crate) fn ruling(&self) -> Result<(bool, String), String> {
        let value = &self.value;
        let score = &value["score"];
        let holds = value.as_bool().or(value["pass"].as_bool()).filter(|_| score.is_null() || score.is_number());
        let Some(holds) = holds else {
            let shown = text::clip(&value.to_string(), 200);
            return Err(format!("it returned {shown}, and not a boolean or {{pass, reason, score}}"));
        };
        let mut said = format!("it returned {holds}");
        if score.is_number() {
            said += &format!(", with the score {score}");
        }
        if !json::is_blank(&value["reason"]) {
            said += &format!(": {}", text::clip(&json::as_text(&value["reason"]), 1000));
        }
        Ok((holds, said))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn returned(value: Value) -> Returned {
        Returned { value, read_unknown: Vec::new() }
    }

    #[test]
    fn only_a_boolean_decides_a_check() {
        assert_eq!(returned(json!(false)).ruling().map(|(holds, _)| holds), Ok(false));
        let whole = returned(json!({"pass": true, "reason": "kind", "score": 0.5})).ruling();
        assert_eq!(whole, Ok((true, "it returned true, with the score 0.5: kind".into())));
        for other in [json!(1), json!("true"), json!(null), json!([true]), json!({"pass": 1}), json!({"score": 1})] {
            assert!(returned(other.clone()).ruling().is_err(), "{other}");
        }
    }

    #[test]
    fn a_call_without_a_name_leaves_the_calls_in_doubt() {
        let calls = json!([{"function": {"name": "find", "arguments": "{\"id\": 7}"}}, "refund"]);
        let (file, _) = crate::spec::profile::ProfileFile::parse("", "invoke: {file: a.py, function: f}").unwrap();
        let rules = crate::spec::profile::Profile::compile("", &file, &|_| None).unwrap().response;
        let answer = returned(json!({"reply": "ok", "calls": calls})).answer(&rules).unwrap();
        assert_eq!(answer.calls.unwrap()[0].arguments, json!({"id": 7}));
        assert!(answer.calls_gap.is_some());
    }
}
