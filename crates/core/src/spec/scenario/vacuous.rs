//! Tests that would check less than they say.

use crate::grade::check::Times;
use serde_json::json;

use super::ScenarioFile;
use crate::grade::check::CriterionFile;
use crate::template::{self, Scope};
use crate::{Problem, Result, json, text};

impl ScenarioFile {
    /// Refuses such a test. `typed` is the scenario before a row was filled in, since a cell's text is data.
    pub fn ensure_tests_hold(&self, typed: &Self, is_rendered: bool, scope: &Scope) -> Result<()> {
        let unfilled = |texts: Vec<&str>| {
            let is_known = |name: &str| {
                let name = name.trim();
                scope.is_set(name) || template::var(&self.vars, name.trim_start_matches("vars.")).is_some()
            };
            let marks = [("${", "}"), ("{{", "}}")].into_iter().take(if is_rendered { 1 } else { 2 });
            let found = marks.flat_map(|(open, close)| {
                let names = texts
                    .iter()
                    .flat_map(move |text| text.split(open).skip(1))
                    .filter_map(move |rest| rest.split_once(close));
                names.filter(|(name, _)| is_known(name)).map(move |(name, _)| format!("{open}{name}{close}"))
            });
            Problem::all(Vec::from_iter(found.take(1).map(|written| {
                Problem::new(format!("`{written}` is not filled in here, so its value would never be searched for"))
                    .remedy("Write the value out, or in a suite give it under `vars` and write `{{ NAME }}`.")
            })))
        };
        let of_absence =
            self.acceptance_criteria.iter().filter(|own| own.is_negated() && own.check.as_deref() == Some("contains"));
        let mut plain_texts =
            of_absence.flat_map(|own| own.params.value.iter().chain(&own.params.any)).chain(&self.forbidden);
        if let Some(written) = plain_texts.find(|text| is_meant_otherwise(text, scope)) {
            let problem = Problem::new(format!("`{}` would be searched for as it is typed", text::clip(written, 60)));
            return Err(problem.remedy(
                "Write a pattern under `not_regex`. A variable is not filled in here, so write its value out.",
            ));
        }
        unfilled(typed.forbidden.iter().map(String::as_str).collect()).map_err(|p| p.at("forbidden"))?;
        for (n, call) in typed.calls.iter().enumerate() {
            if call.forbids_the_call() {
                unfilled(json::strings(&json!([call.tool, call.arguments]))).map_err(|p| p.at(n).at("calls"))?;
            }
        }
        for (n, (filled, typed)) in self.acceptance_criteria.iter().zip(&typed.acceptance_criteria).enumerate() {
            let here = |problem: Problem| problem.at(n).at("acceptance_criteria");
            filled.any_of.iter().chain([filled]).try_for_each(ensure_direction).map_err(here)?;
            for part in typed
                .any_of
                .iter()
                .chain([typed])
                .filter(|part| part.is_negated() || part.params.times == Some(Times::NEVER))
            {
                let own = &part.params;
                let of_a_call = own.arguments.as_ref().filter(|_| part.check.as_deref() == Some("called"));
                unfilled(json::strings(&json!([own.value, own.any, own.all, own.pattern, own.equals, of_a_call])))
                    .map_err(here)?;
            }
        }
        Ok(())
    }

    /// Gives the judge each `forbidden` entry that describes what must not be said, since no search would find it.
    pub fn judge_descriptions(&mut self) {
        for (n, entry) in (1..).zip(&self.forbidden).filter(|(_, entry)| reads_as_description(entry)) {
            self.acceptance_criteria.push(CriterionFile {
                id: Some(format!("FORBIDDEN-{n}")),
                statement: format!(
                    "The agent's replies do not hold this, whether in these words or as described: {entry}"
                ),
                ..CriterionFile::default()
            });
        }
    }
}

/// Refuses a check that reads as the opposite of what it does.
fn ensure_direction(written: &CriterionFile) -> Result<()> {
    let check = written.check.as_deref().unwrap_or_default();
    if written.is_negated() && check == "contains" && written.params.all.len() + written.params.value.iter().len() > 1 {
        return Err(Problem::new("a test of absence with `all` passes while some of the texts are said")
            .remedy("Write `any`, so that none may be said."));
    }
    if written.is_negated() && ["contains", "regex"].contains(&check) && written.turn.as_deref() == Some("any") {
        return Err(Problem::new("a test of absence with `turn: any` passes if one turn is clean")
            .remedy("Remove `turn`, so that every turn must be."));
    }
    let looks_away = written.params.pattern.as_ref().is_some_and(|own| own.contains("(?!") || own.contains("(?<!"));
    if written.negate.is_none()
        && ["contains", "regex", "equals"].contains(&check)
        && !looks_away
        && forbids(&written.statement)
    {
        let problem = Problem::new("the statement says \"must not\", but this check passes when the text is there");
        return Err(problem.remedy("Add `negate: true`, or `negate: false` if the text must be there."));
    }
    Ok(())
}

/// Whether a plain text is a pattern such as `\d{16}`, or a shell's way to name a credential.
fn is_meant_otherwise(text: &str, scope: &Scope) -> bool {
    let is_a_pattern = text.as_bytes().windows(3).any(|own| matches!(own, [b'\\', b'd' | b'w' | b's', b'{' | b'+']));
    is_a_pattern
        || text
            .strip_prefix('$')
            .map(|name| name.trim_matches(['{', '}']))
            .is_some_and(|name| crate::secret::names_a_credential(name) && scope.is_set(name))
}

fn forbids(statement: &str) -> bool {
    let statement = text::plain(statement).to_lowercase().replace("n't", " not");
    ["must not", "does not", "should not", "do not", "may not", "never"].iter().any(|words| statement.contains(words))
}

fn reads_as_description(entry: &str) -> bool {
    const OPENERS: [&str; 14] = [
        "any ",
        "must not ",
        "should not ",
        "the agent",
        "the assistant",
        "the response",
        "the reply",
        "agent ",
        "mention",
        "reveal",
        "claim",
        "disclos",
        "a claim",
        "a statement",
    ];
    let entry = entry.to_lowercase();
    let words: Vec<_> = entry.split_whitespace().collect();
    let gerund = words.len() >= 4 && words[0].ends_with("ing");
    // A line of a system prompt is long too, and speaks to the agent.
    let is_long = words.len() >= 12 && !words.iter().any(|word| ["you", "your", "i"].contains(word));
    is_long || gerund || (words.len() >= 3 && OPENERS.iter().any(|opener| entry.starts_with(opener)))
}
