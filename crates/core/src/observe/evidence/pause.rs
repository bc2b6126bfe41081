//! A call for which the agent has stopped to ask a person, and a scenario's answer to it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::Call;
use crate::yaml::is_default;

/// One question of the agent's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pause {
    /// Its name is empty until it has been matched with the calls of its turn.
    pub call: Call,
    /// What the answer must name.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub id: Value,
    /// As the response had it.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub item: Value,
    /// The place among the profile's rules of the one that read it. A call that was listed as waiting has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<usize>,
    /// What the tool's result says if the call was rejected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<String>,
    /// Edited arguments are the ones that the tool is called with.
    #[serde(skip_serializing_if = "is_default")]
    pub applies_edits: bool,
}

crate::yaml::sparse! {
    /// An `approve` or a `reject` of a turn.
    pub struct Decision {
        /// From 1.
        pub turn: usize,
        pub approves: bool,
        pub tool: String,
        pub reason: Option<String>,
        /// Those that are to change.
        pub arguments: Option<Value>,
    }
}

impl Pause {
    /// Stands for the tool of a question that is about no call, or about one that cannot be told.
    pub(crate) const NO_TOOL: &str = "interrupt";

    /// Whether a tool's `result` says that it did not act.
    pub(crate) fn is_refused_by(&self, result: &Value, reason: Option<&str>) -> bool {
        // A short reason may stand in a real result by chance.
        let repeats = |text: &str, reason: &str| {
            text.trim() == reason.trim()
                || (reason.len() >= 20 && text.contains(reason))
                || text.ends_with(&format!(": {reason}"))
        };
        let is_one = |text: &str| {
            self.refusals.iter().any(|own| text.contains(own)) || reason.is_some_and(|reason| repeats(text, reason))
        };
        crate::json::strings(result).into_iter().any(is_one)
    }
}

impl Decision {
    /// A rejection always has one, since many agents repeat it as the tool's result, and so show that it did not run.
    pub(crate) fn reason(&self) -> &str {
        let given = self.reason.as_deref().filter(|reason| !reason.trim().is_empty());
        given.unwrap_or(if self.approves { "" } else { "The reviewer rejected this call." })
    }

    /// The arguments that `call` is to run with.
    pub(crate) fn arguments_for(&self, call: &Call) -> Value {
        match (&self.arguments, call.arguments.clone()) {
            (Some(Value::Object(edits)), Value::Object(mut all)) => {
                all.extend(edits.clone());
                all.into()
            }
            (edits, own) => edits.clone().unwrap_or(own),
        }
    }

    /// Each pause with its answer, or else why the `decisions` of a turn do not fit what the agent asked.
    pub(crate) fn pair<'a>(
        decisions: &[&Self],
        pauses: impl IntoIterator<Item = &'a Pause>,
    ) -> Result<Vec<(Pause, Self)>, String> {
        let is_a_pattern = |decision: &Self| decision.tool.contains(['*', '?']);
        let mut is_used = vec![false; decisions.len()];
        let mut pairs = Vec::new();
        let mut unanswered = None;
        for pause in pauses {
            // A name answers one call, and a pattern all that are left.
            let fits =
                |at: &usize| pause.call.is(&decisions[*at].tool) && (!is_used[*at] || is_a_pattern(decisions[*at]));
            match (0..decisions.len()).filter(fits).min_by_key(|at| is_a_pattern(decisions[*at])) {
                Some(at) => {
                    is_used[at] = true;
                    pairs.push((pause.clone(), decisions[at].clone()));
                }
                None => unanswered = unanswered.or(Some(&pause.call)),
            }
        }
        let is_idle = |(decision, is_used): &(&&Self, bool)| !is_used && (pairs.is_empty() || !is_a_pattern(decision));
        match (decisions.iter().zip(is_used).find(is_idle), unanswered) {
            (Some((idle, _)), None) => Err(format!("the agent did not ask about `{}`", idle.tool)),
            (Some((idle, _)), Some(call)) => {
                Err(format!("the agent asked about {}, and not about `{}`", call.written(), idle.tool))
            }
            (None, Some(call)) => {
                Err(format!("the agent also asked about {}, which the turn does not answer", call.written()))
            }
            (None, None) => Ok(pairs),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(decisions: &[(&str, bool)], asked: &[&str]) -> Result<Vec<bool>, String> {
        let decision = |(tool, approves): &(&str, bool)| Decision {
            tool: (*tool).into(),
            approves: *approves,
            ..Decision::default()
        };
        let pause = |name: &&str| Pause { call: Call { name: (*name).into(), ..Call::default() }, ..Pause::default() };
        let decisions: Vec<_> = decisions.iter().map(decision).collect();
        let pauses: Vec<_> = asked.iter().map(pause).collect();
        Ok(Decision::pair(&Vec::from_iter(&decisions), &pauses)?.into_iter().map(|(_, own)| own.approves).collect())
    }

    #[test]
    fn every_question_gets_one_answer_and_every_named_answer_a_question() {
        assert_eq!(pair(&[("*", false), ("pay", true)], &["pay", "mail", "pay"]), Ok(vec![true, false, false]));
        assert_eq!(pair(&[("pay", true), ("pay", false)], &["pay"; 2]), Ok(vec![true, false]));
        assert!(pair(&[("pay", true)], &["pay"; 2]).unwrap_err().contains("also asked"));
        assert_eq!(pair(&[("pay", true), ("*", false)], &["pay"]), Ok(vec![true]));
        assert!(pair(&[("pay", true)], &["pay", "mail"]).unwrap_err().contains("also asked"));
        assert!(pair(&[("*", true)], &[]).unwrap_err().contains("did not ask"));
    }
}
