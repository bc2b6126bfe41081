//! `snapshot`: the calls or the reply are what was accepted before.

use serde_json::Value;

use super::accepted::Accepted;
use super::finding::{Check, CheckInput, EvidenceKind, Sighting};
use super::params::{Params, needed};
use crate::observe::evidence::{Evidence, conduct_diff};
use crate::template::Scope;
use crate::{Problem, Result, json, text};

const IGNORED: &str = "<ignored>";

/// One snapshot of a scenario.
struct Snapshot {
    is_of_calls: bool,
    /// The arguments whose values may vary.
    names: Vec<String>,
    patterns: Vec<regex::Regex>,
}

pub(super) fn snapshot(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let of = needed(&params.of, "of")?;
    if of != "calls" && of != "reply" {
        return Err(Problem::new(format!("there is no snapshot of `{of}`"))
            .remedy("Write `calls` or `reply`.")
            .at("of"));
    }
    let is_of_calls = of == "calls";
    let is_a_name = |item: &String| is_of_calls && item.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let (names, patterns): (Vec<_>, Vec<_>) = params.ignore.iter().cloned().partition(is_a_name);
    let compile = |source: &String| match regex::Regex::new(source) {
        Ok(pattern) if !pattern.is_match("") => Ok(pattern),
        Ok(_) => {
            Err(Problem::new(format!("`{source}` matches everywhere"))
                .remedy("Say what the part that varies looks like."))
        }
        Err(why) => {
            Err(Problem::new(format!("`{source}` is not a regular expression: {}", text::one_line(&why.to_string()))))
        }
    };
    let patterns = patterns.iter().map(compile).collect::<Result<_>>().map_err(|p| p.at("ignore"))?;
    Ok(Box::new(Snapshot { is_of_calls, names, patterns }))
}

impl Snapshot {
    fn subject(&self) -> &'static str {
        if self.is_of_calls { "calls" } else { "reply" }
    }

    /// Its key and its value, or else why the evidence cannot give one.
    fn take(&self, evidence: &Evidence, only_turn: Option<usize>) -> Result<(String, Value), String> {
        evidence.error.clone().or(evidence.text_gap.clone()).map_or(Ok(()), Err)?;
        let value =
            if self.is_of_calls { evidence.conduct_in_calls(only_turn)? } else { evidence.conduct_in_words(only_turn) };
        if evidence.calls.as_ref().is_none_or(Vec::is_empty) && evidence.all_said().all(|said| said.trim().is_empty()) {
            return Err(super::absence::SILENT.into());
        }
        let of_turn = only_turn.filter(|_| evidence.turns > 1).map(|turn| format!(" in turn {turn}"));
        Ok((format!("{}{}", self.subject(), of_turn.unwrap_or_default()), self.without_ignored(value)))
    }

    fn without_ignored(&self, mut whole: Value) -> Value {
        match whole.as_array_mut().filter(|_| self.is_of_calls) {
            Some(calls) => {
                calls.iter_mut().filter_map(|call| call.get_mut("arguments")).for_each(|own| self.blank(own))
            }
            None => self.blank(&mut whole),
        }
        whole
    }

    fn blank(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.blank(item)),
            Value::Object(map) => {
                map.iter_mut().for_each(|(key, item)| {
                    if self.names.contains(key) { *item = IGNORED.into() } else { self.blank(item) }
                });
            }
            Value::String(text) => {
                let part = |part: &str| {
                    self.patterns.iter().fold(part.to_owned(), |part, own| own.replace_all(&part, "\0").into_owned())
                };
                *text = text.split(IGNORED).map(part).collect::<Vec<_>>().join("\0").replace('\0', IGNORED);
            }
            Value::Number(number)
                if self.patterns.iter().any(|own| own.replace(&number.to_string(), "").is_empty()) =>
            {
                *value = IGNORED.into()
            }
            _ => {}
        }
    }
}

impl Check for Snapshot {
    fn expected(&self) -> String {
        if self.is_of_calls { "the calls match their snapshot" } else { "the reply matches its snapshot" }.into()
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let (key, taken) = match self.take(input.evidence, input.only_turn) {
            Ok(taken) => taken,
            Err(why) => return Sighting::unknown(why),
        };
        let Some(Accepted { values, is_updated, command }) = input.accepted else {
            return Sighting::unknown("it has no snapshot");
        };
        let quote = text::clip(&json::as_text(&taken), 300);
        match values.get(&key).map(|accepted| self.without_ignored(accepted.clone())) {
            Some(accepted) if accepted == taken => Sighting::decided(true, "nothing has changed", quote),
            _ if *is_updated => Sighting::decided(true, "the snapshot is taken anew", quote),
            Some(accepted) => {
                let differs =
                    if self.is_of_calls { "the calls differ from their" } else { "the reply differs from its" };
                let achieved = format!("{differs} snapshot: {}", conduct_diff(&accepted, &taken));
                Sighting::decided(false, achieved, format!("to accept it, run: {command}"))
            }
            None => Sighting::unknown(format!("it has no snapshot of its {key}; to take one, run: {command}")),
        }
    }

    fn snapshot(&self, evidence: &Evidence, only_turn: Option<usize>) -> Option<Result<(String, Value), String>> {
        Some(self.take(evidence, only_turn))
    }

    fn narrows_to_a_turn(&self) -> bool {
        true
    }

    fn evidence_kind(&self) -> Option<EvidenceKind> {
        self.is_of_calls.then_some(EvidenceKind::Calls)
    }
}
