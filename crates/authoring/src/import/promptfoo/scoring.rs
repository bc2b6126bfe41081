//! Weights, thresholds and `assert-set`, as checks that must all hold.
//!
//! Under a threshold, a test passes unless some group of its assertions all fail, and each such group is an `any_of`.

use serde_json::{Value, json};

use super::assertion::{Assertion, number};
use super::session::Translator;
use super::tests::Test;
use crate::import::draft::Remarking;
use crate::import::draft::{Carried, Item};
use rook_core::spec::scenario::parse::looks_like_a_test;
use rook_core::yaml::{Node, Place};

const SET_KEYS: [&str; 6] = ["type", "assert", "threshold", "weight", "metric", "config"];
const MOST_WEIGHED: usize = 12;
const MOST_GROUPS: usize = 40;

/// The test's `expect`. What cannot be carried over goes into the losses of `item`.
pub(super) fn checks(translator: &mut Translator, test: &Test, item: &mut Item) -> Vec<Value> {
    let mut scorer = Scorer { translator, test, item };
    scorer.point_out_ignored_in_sets(&test.assertions);
    let checks = scorer.all_of(&test.assertions, test.get("threshold"));
    if item.losses.is_empty() && checks.iter().all(|check| check["required"] == false) {
        item.losses.push(test.place.loss("the test has no assertion that can fail, so it verifies nothing"));
    }
    checks
}

struct Scorer<'a, 'b> {
    translator: &'a mut Translator<'b>,
    test: &'a Test,
    item: &'a mut Item,
}

impl Scorer<'_, '_> {
    fn point_out_ignored_in_sets(&mut self, assertions: &[Node]) {
        for set in assertions.iter().filter(|own| is_a_set(own)) {
            self.item.keep(self.translator.point_out_ignored(set, &SET_KEYS, looks_like_a_test));
            self.point_out_ignored_in_sets(set.items_at("assert"));
        }
    }

    fn all_of(&mut self, assertions: &[Node], threshold: Option<&Node>) -> Vec<Value> {
        if let Some(threshold) = threshold.filter(|_| !assertions.is_empty()) {
            let weighed = self.weighed(assertions, threshold);
            if let Some(checks) = self.item.keep(weighed) {
                return checks;
            }
        }
        let mut checks = Vec::new();
        for written in assertions {
            if is_a_set(written) {
                let members = self.item.keep(members(written)).unwrap_or_default();
                checks.extend(self.all_of(members, written.get("threshold")));
                continue;
            }
            let check = Assertion::new(written, self.test).translate(self.translator);
            let Some(check) = self.item.keep(check) else { continue };
            checks.push(if self.item.keep(weight(written)) == Some(0.0) { optional(check) } else { check });
        }
        checks
    }

    fn weighed(&mut self, assertions: &[Node], threshold: &Node) -> Carried<Vec<Value>> {
        let place = &threshold.place;
        let least = number(Some(threshold))?.unwrap_or_default();
        if least <= 0.0 {
            return Err(place.loss("a threshold of 0 passes whatever the reply is"));
        }
        let shares = shares(assertions, 1.0)?;
        let mut checks = Vec::new();
        for (written, _) in &shares {
            let mut assertion = Assertion::new(written, self.test);
            if assertion.has_a_score() && shares.len() > 1 {
                return Err(
                    place.loss("this threshold weighs the score of code or of a model against other assertions")
                );
            }
            assertion.least_score = assertion.has_a_score().then_some(least);
            checks.push(assertion.translate(self.translator)?);
        }
        let groups = failing_groups(&shares.iter().map(|(_, share)| *share).collect::<Vec<_>>(), least, place)?;
        let as_check = |group: &Vec<usize>| match group.as_slice() {
            [only] => checks[*only].clone(),
            several => json!({"any_of": several.iter().map(|n| &checks[*n]).collect::<Vec<_>>()}),
        };
        let idle = (0..checks.len()).filter(|n| !groups.iter().any(|group| group.contains(n)));
        Ok(groups.iter().map(as_check).chain(idle.map(|n| optional(checks[n].clone()))).collect())
    }
}

fn is_a_set(assertion: &Node) -> bool {
    assertion.text_at("type") == Some("assert-set")
}

fn members(set: &Node) -> Carried<&[Node]> {
    Some(set.items_at("assert")).filter(|own| !own.is_empty()).ok_or_else(|| set.place.loss("this set is empty"))
}

fn weight(assertion: &Node) -> Carried<f64> {
    let weight = number(assertion.get("weight"))?.unwrap_or(1.0);
    if weight < 0.0 { Err(assertion.place.loss("a weight below 0 is not carried over")) } else { Ok(weight) }
}

fn optional(mut check: Value) -> Value {
    check["required"] = false.into();
    check
}

/// Each assertion that is not a set, with its part of a score of `whole`.
fn shares(assertions: &[Node], whole: f64) -> Carried<Vec<(&Node, f64)>> {
    let total: f64 = assertions.iter().map(weight).sum::<Carried<_>>()?;
    let mut all = Vec::new();
    for written in assertions {
        let share = if total > 0.0 { whole * weight(written)? / total } else { 0.0 };
        if is_a_set(written) { all.extend(shares(members(written)?, share)?) } else { all.push((written, share)) }
    }
    Ok(all)
}

/// The smallest groups of assertions whose failing together leaves less than `least`.
fn failing_groups(shares: &[f64], least: f64, place: &Place) -> Carried<Vec<Vec<usize>>> {
    let total: f64 = shares.iter().sum();
    let is_fatal = |lost: f64| total - lost < least - 1e-9;
    if is_fatal(0.0) {
        return Err(place.loss("no reply can reach this threshold"));
    }
    if shares.iter().all(|share| *share == 0.0 || is_fatal(*share)) {
        return Ok((0..shares.len()).filter(|n| shares[*n] > 0.0).map(|n| vec![n]).collect());
    }
    let too_many = || place.loss("this threshold can be met in too many ways to write them out");
    if shares.len() > MOST_WEIGHED {
        return Err(too_many());
    }
    let members = |bits: usize| (0..shares.len()).filter(|n| bits >> n & 1 == 1).collect::<Vec<_>>();
    let is_smallest = |group: &Vec<usize>| {
        let lost: f64 = group.iter().map(|n| shares[*n]).sum();
        is_fatal(lost) && group.iter().all(|n| !is_fatal(lost - shares[*n]))
    };
    let groups: Vec<_> = (1..1 << shares.len()).map(members).filter(is_smallest).collect();
    if groups.len() > MOST_GROUPS { Err(too_many()) } else { Ok(groups) }
}
