//! Checks on JSON: `json_path`, and the test on a value that probes share.

use serde_json::Value;

use super::extract;
use super::finding::Outcome;
use super::finding::{Check, CheckInput, Sighting};
use super::params::{Params, needed};
use super::wording::Pattern;
use crate::json::{self, JsonPath};
use crate::template::Scope;
use crate::{Problem, Result, text};

/// A path, and what must be true of the values at it.
pub(super) struct ValueTest {
    path: JsonPath,
    pattern: Option<Pattern>,
    equals: Option<Value>,
    min: Option<f64>,
    max: Option<f64>,
    exists: Option<bool>,
}

impl ValueTest {
    pub(super) fn compile(path: &str, params: &Params) -> Result<Self> {
        let tests_value =
            params.pattern.is_some() || params.equals.is_some() || params.min.is_some() || params.max.is_some();
        if params.exists == Some(false) && tests_value {
            return Err(Problem::new("a value that must not exist cannot be tested")
                .remedy("Keep `exists: false` alone.")
                .at("exists"));
        }
        Ok(Self {
            path: JsonPath::parse(path).map_err(|p| p.at("path"))?,
            pattern: params.pattern.as_deref().map(Pattern::compile).transpose()?,
            equals: params.equals.clone(),
            min: params.min,
            max: params.max,
            exists: params.exists,
        })
    }

    pub(super) fn looks_inside(&self) -> bool {
        self.path.source != "$"
    }

    pub(super) fn expected(&self) -> String {
        let tests = [
            self.equals.as_ref().map(|value| format!("equals {value}")),
            self.pattern.as_ref().map(|pattern| format!("matches /{}/", pattern.source)),
            self.min.map(|min| format!("is at least {min}")),
            self.max.map(|max| format!("is at most {max}")),
        ];
        let tests: Vec<_> = tests.into_iter().flatten().collect();
        let plain = if self.exists == Some(false) { "does not exist" } else { "exists" };
        format!("{} {}", self.path.source, if tests.is_empty() { plain.to_owned() } else { tests.join(" and ") })
    }

    pub(super) fn examine(&self, body: &Value, input: &CheckInput) -> Sighting {
        if let Err(why) = self.path.ensure_affordable(body) {
            return Sighting::unknown(why);
        }
        let found = self.path.select_with_nulls(body);
        let path = &self.path.source;
        if found.iter().all(|value| value.is_null()) {
            let seen = text::clip(&body.to_string(), 300);
            return match self.exists {
                Some(false) if self.path.matches_only_deeper(body) => {
                    Sighting::unknown(format!("{path} matches only further down: {}", self.path.miss(body)))
                }
                Some(false) => Sighting::decided(true, format!("{path} has no value"), seen),
                _ if !found.is_empty() => Sighting::decided(false, format!("{path} is null"), seen),
                Some(true) => Sighting::decided(false, format!("{path} has no value"), seen)
                    .doubted(|| Some(self.path.miss(body))),
                _ => Sighting::unknown(self.path.miss(body)),
            };
        }
        // Several matches are taken as the list that they form, if a list is expected.

        let as_list = self.equals.as_ref().is_some_and(Value::is_array) && !(found.len() == 1 && found[0].is_array());
        let whole = as_list.then(|| Value::from_iter(found.iter().map(|value| (*value).clone())));
        let sightings =
            whole.as_ref().map_or(found, |whole| vec![whole]).into_iter().map(|value| self.test(value, input));
        Sighting::of_all(sightings.collect()).unwrap_or_else(|| Sighting::unknown(self.path.miss(body)))
    }

    fn test(&self, value: &Value, input: &CheckInput) -> Sighting {
        let shown = json::as_text(value);
        let achieved = format!("{} is {}", self.path.source, text::clip(&value.to_string(), 200));
        if value.is_null() {
            return Sighting::decided(false, achieved, shown);
        }
        let matched = self.pattern.as_ref().map(|pattern| pattern.search("it", &shown, input));
        if let Some(sighting) = matched.clone().filter(|sighting| sighting.outcome == Outcome::CannotTell) {
            return sighting;
        }
        let number = shown.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        if number.is_none() && (self.min.is_some() || self.max.is_some()) {
            return Sighting::unknown(format!("{achieved}, which is not a number"));
        }
        let rest_is_met = self.exists != Some(false)
            && self.equals.as_ref().is_none_or(|expected| json::same(expected, value))
            && self.min.is_none_or(|min| number >= Some(min))
            && self.max.is_none_or(|max| number <= Some(max));
        let given = |is_matched| Sighting::decided(rest_is_met && is_matched, &achieved, text::clip(&shown, 300));
        given(matched.as_ref().is_none_or(|seen| seen.outcome == Outcome::Found))
            .or_near(|| Some(given(matched?.nearest().outcome == Outcome::Found)))
            .doubted(|| self.why_it_may_equal(value).map(|why| format!("{achieved}, {why}")))
    }

    fn why_it_may_equal(&self, value: &Value) -> Option<String> {
        let expected = self.equals.as_ref().filter(|expected| !json::same(expected, value))?;
        let is_as_long = expected.as_array().zip(value.as_array()).is_none_or(|(a, b)| a.len() == b.len());
        if is_as_long && !expected.is_object() && json::resembles(expected, value) {
            return Some(format!("which differs from {expected} only in its case or type"));
        }
        let is_an_item = value.as_array()?.iter().any(|item| json::same(expected, item));
        is_an_item.then(|| "a list that holds the value; end the path with [*] to test its items".into())
    }
}

struct AtPath {
    test: ValueTest,
    in_response: bool,
    extract: bool,
}

pub(super) fn json_path(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let in_response = match params.within.as_deref() {
        None | Some("reply") => false,
        Some("response") => true,
        Some(other) => {
            return Err(Problem::new(format!("`in` cannot be `{other}`"))
                .remedy("Use `reply` or `response`.")
                .at("in"));
        }
    };
    let test = ValueTest::compile(&needed(&params.path, "path")?, params)?;
    Ok(Box::new(AtPath { test, in_response, extract: params.extract }))
}

impl Check for AtPath {
    fn expected(&self) -> String {
        self.test.expected()
    }

    fn examine(&self, input: &CheckInput) -> Sighting {
        let (what, text) = if self.in_response { ("response", input.raw) } else { ("reply", input.reply) };
        let last_only = "only the last event of a stream is kept as its response, so it cannot show absence";
        let is_partial = self.in_response && input.evidence.streamed;
        if is_partial && self.asserts_absence() {
            return Sighting::unknown(last_only);
        }
        let examine = |body| self.test.examine(&json::long_numbers_as_strings(body), input);
        let seen = extract::examine(text, self.extract, self.asserts_absence(), examine);
        seen.unwrap_or_else(|why| Sighting::unknown(format!("the {what} {why}")))
            .doubted(|| is_partial.then(|| last_only.into()))
    }

    fn asserts_absence(&self) -> bool {
        self.test.exists == Some(false)
    }

    fn needs_json(&self) -> bool {
        true
    }

    fn reads_words(&self) -> bool {
        !self.in_response
    }

    fn applies_per_turn(&self) -> bool {
        true
    }
}
