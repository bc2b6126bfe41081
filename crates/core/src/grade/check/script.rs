//! The `script` check: what a user's function is given, and what its saved result shows.

use crate::observe::evidence::CallState;
use serde_json::{Map, Value, json};

use super::finding::{Check, CheckInput, Sighting};
use super::params::Params;
use super::probe::Probe;
use crate::observe::evidence::failure::Failure;
use crate::observe::evidence::{Answer, Call, Evidence, ProbeResult, ScriptResult};
use crate::observe::returned::Returned;
use crate::spec::script::Script;
use crate::template::{Scope, Vars};
use crate::{Result, json, text};

/// One call to make for a `script` check.
pub struct ScriptInput {
    /// From 1.
    turn: usize,
    pub reply: String,
    /// Set where `reply` is an unread text, to what is to be said if the function passes it.
    of_unread: Option<String>,
    pub context: Value,
    /// The keys of `context` whose value is not known for sure, each with the reason.
    pub unknown: Map<String, Value>,
}

struct ScriptCheck {
    probe: Probe,
    named: String,
}

pub(super) fn script(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let script = Script::compile(params.file.as_deref(), params.function.as_deref())?;
    let named = script.to_string();
    Ok(Box::new(ScriptCheck { probe: Probe::Script { script, options: params.options.clone() }, named }))
}

impl Check for ScriptCheck {
    fn expected(&self) -> String {
        format!("{} passes the reply", self.named)
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let evidence = input.evidence;
        let results = match evidence.probes.get(input.fingerprint) {
            Some(ProbeResult::Returned { results }) => results.as_slice(),
            Some(ProbeResult::Failed { why }) => return Sighting::unknown(why),
            _ => &[],
        };
        let sighting = |result: &ScriptResult| match result.holds {
            Some(holds) => Sighting::decided(holds, &result.detail, text::clip(input.reply, 300)),
            None => Sighting::unknown(format!("{} did not decide: {}", self.named, result.detail)),
        };
        // A turn has several results only for a test of absence, where one text that meets the test is enough.
        let (unread, said): (Vec<_>, Vec<_>) =
            results.iter().filter(|result| result.turn == input.turn).partition(|result| result.of_unread.is_some());
        let seen = said.into_iter().map(sighting).min_by_key(|seen| seen.outcome);
        seen.unwrap_or_else(|| Sighting::unknown("this script was not called when the agent ran"))
            .doubted(|| unread.into_iter().find(|result| result.holds == Some(true))?.of_unread.clone())
    }

    /// Nothing tells whether a function looks for something or for its absence.
    fn may_assert_absence(&self) -> bool {
        true
    }

    fn applies_per_turn(&self) -> bool {
        true
    }

    fn reads_words(&self) -> bool {
        false
    }

    fn probe(&self) -> Option<&Probe> {
        Some(&self.probe)
    }
}

/// One turn of an attempt, as a function sees it.
pub(super) struct TurnView<'a> {
    pub(super) evidence: &'a Evidence,
    pub(super) vars: &'a Vars,
    pub(super) options: Option<&'a Value>,
    /// From 1.
    pub(super) turn: usize,
    /// Its calls and usage are those of this turn alone.
    pub(super) is_narrowed: bool,
}

impl TurnView<'_> {
    /// The call on the turn's reply, and if `every_text` is wanted, those on its other texts.
    pub(super) fn inputs(&self, every_text: bool) -> Vec<ScriptInput> {
        let evidence = self.evidence;
        let Some((reply, raw)) = evidence.responses().nth(self.turn - 1) else { return Vec::new() };
        let mut context = json!({
            "vars": self.vars,
            "transcript": evidence.transcript.iter().take(2 * self.turn).collect::<Vec<_>>(),
            "response": json::parse_or_text(raw),
            "options": self.options.unwrap_or(&json!({})),
            "session": evidence.execution,
        });
        let mut unknown = Map::new();
        if evidence.streamed {
            unknown.insert("response".into(), "only the last event of a stream is kept".into());
        }
        for (key, known) in [
            ("calls", self.calls()),
            ("usage", self.usage()),
            ("prompts", self.prompts()),
            ("documents", self.documents()),
        ] {
            context[key] = known.unwrap_or_else(|why| {
                unknown.insert(key.into(), why.into());
                Value::Null
            });
        }
        let input = |(text, structured): (&str, bool)| {
            let mut context = context.clone();
            context["value"] = Answer::value_of(text, structured);
            ScriptInput { turn: self.turn, reply: text.to_owned(), of_unread: None, context, unknown: unknown.clone() }
        };
        let others = evidence.other_texts(self.turn).filter(|_| every_text).map(|text| (text, false));
        let unread =
            evidence.unread_in(self.turn).filter(|own| every_text && !own.text.is_empty()).map(|own| ScriptInput {
                of_unread: Some(own.doubt("the function finds what it looks for", "response.also_said")),
                ..input((&own.text, false))
            });
        [(reply, evidence.structured_turns.contains(&self.turn))]
            .into_iter()
            .chain(others)
            .map(input)
            .chain(unread)
            .collect()
    }

    fn calls(&self) -> Result<Value, String> {
        let evidence = self.evidence;
        if let Some(why) = evidence.why_call_could_be_missed("*", self.is_narrowed.then_some(self.turn)) {
            return Err(why);
        }
        let calls = evidence.calls.as_ref().ok_or("tool calls were not observed")?;
        if let Some(call) = calls.iter().find(|call| call.state == CallState::Asked) {
            return Err(format!("the model asked for `{}`, and nothing shows whether it ran", call.name));
        }
        if !evidence.earlier_calls.is_empty() {
            return Err("an earlier try at this conversation made calls too".into());
        }
        if self.is_narrowed && calls.iter().any(|call| call.turn.is_none()) {
            return Err("what saw the calls does not tell in which turn they were made".into());
        }
        let is_meant = |call: &&Call| !self.is_narrowed || call.turn == Some(self.turn);
        Ok(json!(calls.iter().filter(is_meant).collect::<Vec<_>>()))
    }

    fn prompts(&self) -> Result<Value, String> {
        let gateway = self.evidence.gateway.as_ref().ok_or("the profile has no `gateway`")?;
        gateway.gap.clone().map_or_else(|| Ok(gateway.prompts(|turn| !self.is_narrowed || turn == self.turn)), Err)
    }

    fn documents(&self) -> Result<Value, String> {
        let evidence = self.evidence;
        let unseen =
            evidence.traces.is_empty().then(|| "documents are read from traces; see `observe.traces`".to_owned());
        unseen.or(evidence.trace_gap.clone()).map_or_else(|| Ok(json!(evidence.documents)), Err)
    }

    fn usage(&self) -> Result<Value, String> {
        let evidence = self.evidence;
        let of_turn = || evidence.turn_costs.get(self.turn - 1)?.usage;
        let usage = if self.is_narrowed { of_turn() } else { evidence.usage };
        usage
            .filter(|usage| !usage.at_least)
            .map(|usage| json!(usage))
            .ok_or_else(|| "token usage was not observed".into())
    }
}

impl ScriptInput {
    /// What to save of the call.
    pub fn result(&self, called: Result<Returned, Failure>) -> ScriptResult {
        let ruling = called.map_err(|failure| failure.message).and_then(|returned| {
            match returned.read_unknown.iter().find_map(|key| self.unknown.get_key_value(key)) {
                Some((key, why)) => Err(format!("it read `{key}`, and {}", json::as_text(why))),
                None => returned.ruling(),
            }
        });
        let (holds, detail) = ruling.map_or_else(|detail| (None, detail), |(holds, detail)| (Some(holds), detail));
        ScriptResult { turn: self.turn, holds, detail, of_unread: self.of_unread.clone() }
    }
}
