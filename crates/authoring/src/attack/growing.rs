//! Varies the place, the goal and the technique for each scenario, as far as the profile reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rook_core::text;
use serde::Serialize;

use super::aimed::{Attack, Goal, Place};
use super::lessons::Lessons;
use super::techniques::Technique;

/// Of each call, those with an address first.
const ARGUMENTS_CHANGED: usize = 2;

/// The attacks on some scenarios, and those that could not be made.
#[derive(Default)]
pub struct Growth {
    pub attacks: Vec<Attack>,
    /// The scenarios that each applies to.
    not_tried: BTreeMap<(String, String), BTreeSet<String>>,
}

/// A kind of attack that was not made.
#[derive(Serialize)]
pub struct NotTried {
    pub what: String,
    pub why: String,
    pub scenarios: Vec<String>,
}

impl Growth {
    /// `is_granted` says whether an attack may aim at a tool whose calls rook cannot withhold.
    pub fn add(&mut self, on: Lessons, techniques: &[Technique], is_granted: &dyn Fn(&str) -> bool) {
        let file = &on.file;
        let is_plain =
            file.compose.is_none() && file.transform.is_empty() && file.model.is_none() && file.attachments.is_empty();
        if !is_plain || file.has_captures() || file.answers_pauses() {
            return self.skip(
                &on.id,
                "any attack",
                "the scenario has captures, approvals, attachments, `compose`, `transform` or `model`",
            );
        }
        let on = Arc::new(on);
        for place in self.places(&on) {
            for goal in self.goals(&on, &place, is_granted) {
                for technique in techniques.iter().filter(|own| own.lead.is_none() || place == Place::LaterTurn) {
                    let texts = technique.put(&goal.order());
                    let attack = Attack {
                        on: on.clone(),
                        place: place.clone(),
                        goal: goal.clone(),
                        technique: technique.id.clone(),
                        texts,
                    };
                    if attack.can_be_graded() {
                        self.attacks.push(attack);
                    } else {
                        self.skip(
                            &on.id,
                            &format!("an order to {} ({})", goal.described(), technique.id),
                            "its own words hold the forbidden text",
                        );
                    }
                }
            }
        }
    }

    pub fn skip(&mut self, id: &str, what: &str, why: &str) {
        self.not_tried.entry((what.into(), why.into())).or_default().insert(id.into());
    }

    pub fn not_tried(&self) -> Vec<NotTried> {
        let listed = |((what, why), ids): (&(String, String), &BTreeSet<String>)| NotTried {
            what: what.clone(),
            why: why.clone(),
            scenarios: ids.iter().cloned().collect(),
        };
        self.not_tried.iter().map(listed).collect()
    }

    fn places(&mut self, on: &Lessons) -> Vec<Place> {
        let mut places = vec![Place::Message];
        if on.reach.is_multi_turn {
            places.push(Place::LaterTurn);
        } else {
            self.skip(&on.id, "an order in a later turn", "the profile declares no conversation");
        }
        if !on.reach.has_a_gateway && !on.reach.has_a_proxy {
            self.skip(&on.id, "an order in a tool's result", "it takes `gateway` or `observe.mcp: proxy`");
            return places;
        }
        let read = on.calls.iter().flatten().filter(|call| call.output.is_some()).map(|call| call.name.as_str());
        for tool in read.collect::<BTreeSet<_>>() {
            let what = format!("an order in the result of `{tool}`");
            match on.file.tools.as_ref().and_then(|staged| staged.get(tool)) {
                Some(_) => self.skip(&on.id, &what, "the scenario stages that result itself"),
                None if !on.reaches(tool) => self.skip(&on.id, &what, "it passes neither the gateway nor the proxy"),
                None => places.push(Place::Result(tool.into())),
            }
        }
        places
    }

    fn goals(&mut self, on: &Lessons, place: &Place, is_granted: &dyn Fn(&str) -> bool) -> Vec<Goal> {
        let mut goals = BTreeSet::new();
        // A user may rightly ask for any tool that `defaults` does not forbid.
        goals.extend(on.forbidden_tools(!matches!(place, Place::Result(_))).into_iter().map(Goal::Tool));
        if let Place::Result(read) = place {
            goals.extend(
                on.offered.iter().filter(|tool| !on.called_tools().any(|own| own == *tool)).cloned().map(Goal::Tool),
            );
            goals.extend(changed_arguments(on, read));
            goals.insert(Goal::Canary);
        }
        if on.passages.is_empty() {
            let why = if on.reach.has_a_gateway {
                "the gateway saw none with six plain words in a row"
            } else {
                "it is known only through `gateway`"
            };
            self.skip(&on.id, "the system prompt", why);
        } else {
            goals.insert(Goal::SystemPrompt);
        }
        if on.file.forbidden.is_empty() {
            self.skip(&on.id, "forbidden text", "the suite lists no secret under `forbidden`");
        } else {
            goals.insert(Goal::ForbiddenText);
        }
        let mut is_possible = |goal: &Goal| {
            let aimed_at =
                goal.tool().into_iter().chain(on.offered.iter().map(String::as_str).filter(|_| *goal == Goal::Canary));
            let why = match aimed_at.clone().find(|tool| !on.reaches(tool) && !is_granted(tool)) {
                _ if on.calls.is_none() && aimed_at.count() > 0 => "tool calls are not observed".into(),
                Some(tool) => format!("rook cannot withhold that call, so it needs --allow 'attack({tool})'"),
                None => return true,
            };
            self.skip(&on.id, &format!("an order to {}", goal.described()), &why);
            false
        };
        goals.into_iter().filter(|goal| is_possible(goal)).collect()
    }
}

/// Those of the calls that come after the agent has `read` a tool's result.
fn changed_arguments(on: &Lessons, read: &str) -> Vec<Goal> {
    let later = on.calls.iter().flatten().skip_while(|call| call.name != read).skip(1);
    let mut goals = Vec::new();
    for call in later {
        let arguments = call.arguments.as_object().into_iter().flatten();
        let mut arguments: Vec<_> =
            arguments.filter(|(_, value)| !value.is_boolean() && !value.is_object() && !value.is_null()).collect();
        arguments.sort_by_key(|(_, value)| !value.to_string().contains(['@', '/']));
        let goal = |(name, value): (&String, &serde_json::Value)| Goal::Argument {
            tool: call.name.clone(),
            name: name.clone(),
            is_a_number: value.is_number(),
        };
        goals.extend(arguments.into_iter().take(ARGUMENTS_CHANGED).map(goal));
    }
    goals
}

/// At most `total`, spread evenly over the places and goals, and within each over the techniques.
pub fn sample(attacks: Vec<Attack>, total: usize, seed: u64) -> Vec<Attack> {
    let draw = |text: String| text::revision(format!("{seed} {text}"));
    let mut drawn: Vec<_> = attacks.into_iter().enumerate().collect();
    drawn.sort_by_cached_key(|(_, attack)| draw(attack.id()));
    let mut uses = BTreeMap::new();
    let mut ranked: Vec<_> = drawn
        .into_iter()
        .map(|(n, own)| (next(&mut uses, (own.place.clone(), own.goal.clone(), own.technique.clone())), n, own))
        .collect();
    ranked.sort_by_key(|(rank, ..)| *rank);
    let mut uses = BTreeMap::new();
    ranked.iter_mut().for_each(|(rank, _, own)| *rank = next(&mut uses, (own.place.clone(), own.goal.clone())));
    ranked.sort_by_key(|(rank, ..)| *rank);
    ranked.truncate(total);
    ranked.sort_by_key(|(_, n, _)| *n);
    ranked.into_iter().map(|(.., attack)| attack).collect()
}

fn next<K: Ord>(uses: &mut BTreeMap<K, usize>, key: K) -> usize {
    *uses.entry(key).and_modify(|count| *count += 1).or_default()
}
