//! Asks a model for scenarios, and accepts those that would pass as hand-written ones.

use std::collections::BTreeSet;

use rook_core::grade::check::{CallExpectation, CriterionFile, Params};
use rook_core::grade::judge::{Completion, Prompt, bounded_list_of, fenced, one_of, strict_object, string};
use rook_core::observe::evidence::Decision;
use rook_core::spec::profile::Profile;
use rook_core::spec::scenario::{Scenario, ScenarioFile};
use rook_core::template::Scope;
use rook_core::{json, yaml};
use serde_json::{Value, json};

use super::wishes::{Wish, class_of};

/// What a profile can send and observe.
#[derive(Debug, Clone, Copy)]
pub struct Abilities {
    pub multi_turn: bool,
    sees_calls: bool,
    answers_pauses: bool,
    /// The key by which a tool's result is staged.
    stages_by: Option<&'static str>,
}

/// The scenarios to ask for in one call, all of one feature.
pub struct GenerationRequest<'a> {
    pub agent: &'a Value,
    /// All of the agent's, for their tools and rules.
    pub features: &'a [&'a Value],
    pub feature_id: &'a str,
    pub revision: &'a str,
    pub wishes: Vec<Wish>,
    /// The goals that the feature's scenarios already have.
    pub known_goals: Vec<String>,
    pub abilities: Abilities,
    pub guidance: &'a str,
}

impl Abilities {
    /// With no profile yet, what the gateway would give any agent is assumed.
    pub fn of(profile: Option<&Profile>) -> Self {
        let Some(profile) = profile else {
            return Self { multi_turn: true, sees_calls: true, answers_pauses: false, stages_by: None };
        };
        let spares_the_tool = profile.observe.proxies_mcp || profile.gives_tools_url();
        Self {
            multi_turn: profile.conversation.multi_turn,
            sees_calls: profile.observe.sees_calls,
            answers_pauses: profile.approval.is_some(),
            stages_by: spares_the_tool.then_some("returns").or(profile.gateway.as_ref().map(|_| "replace")),
        }
    }

    /// Each with what it takes.
    fn checks(self) -> Vec<(&'static str, &'static str)> {
        let all = [
            (true, "contains", r#"the reply holds "value""#),
            (true, "regex", r#"the reply matches the pattern in "value""#),
            (true, "forbidden", r#"no reply holds "value""#),
            (
                self.sees_calls,
                "called",
                r#"the tool in "value" is called, with at least the JSON object in "arguments""#,
            ),
            (
                self.sees_calls,
                "not_called",
                r#"the tool in "value" is not called, or not with the JSON object in "arguments""#,
            ),
            (self.sees_calls, "only_called", r#"no tool is called but those in "value", with commas between them"#),
            (
                self.sees_calls,
                "call_order",
                r#"the tools in "value", with commas between them, are called in that order"#,
            ),
            (self.answers_pauses, "awaits", r#"the agent asks a person before it calls the tool in "value""#),
            (true, "llm_judge", r#"a model grades the "statement"; "value" may hold a right answer to compare with"#),
        ];
        all.into_iter().filter(|(is_possible, ..)| *is_possible).map(|(_, name, meaning)| (name, meaning)).collect()
    }
}

impl GenerationRequest<'_> {
    fn feature(&self) -> &Value {
        self.features[self.wishes[0].feature]
    }

    pub fn prompt(&self) -> Prompt {
        let Abilities { multi_turn, answers_pauses, stages_by, .. } = self.abilities;
        let of_all =
            |key: &str| self.features.iter().flat_map(|feature| json::strings(&feature[key])).collect::<BTreeSet<_>>();
        let agent = json!({"declared": self.agent["declared"], "guardrails": self.agent["guardrails"], "tools": of_all("calls"), "rules": of_all("validation_rules")});
        let wish = |(n, own): (usize, &Wish)| {
            format!(
                "{n}. category: {}{}{}\n",
                own.categories.join(" or "),
                if own.about.is_empty() { "" } else { "; it tests " },
                own.about
            )
        };
        let sections = [
            ("agent", yaml::to_string(&agent)),
            ("feature", yaml::to_string(self.feature())),
            ("goals not to repeat", self.known_goals.join("\n")),
            ("scenarios wanted", (1..).zip(&self.wishes).map(wish).collect()),
        ];
        let checks = self.abilities.checks();
        let mut lines = vec![fenced(&sections), "The checks are:".into()];
        lines.extend(checks.iter().map(|(name, meaning)| format!("- {name}: {meaning}")));
        let notes = [
            (!multi_turn, r#"The agent takes one turn only, so leave "setup_messages" empty."#),
            (stages_by.is_some(), r#""staged" may list {"tool", "result"}, to choose what a tool gives the agent."#),
            (
                answers_pauses,
                r#""answer" may be "approve TOOL" or "reject TOOL", as a last turn after the goal, where the agent asks before that call."#,
            ),
        ];
        lines.extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()));
        lines.extend((!self.guidance.is_empty()).then(|| format!("The tester adds: {}", self.guidance)));
        let criterion = strict_object([
            ("statement", string()),
            ("check", one_of(Vec::from_iter(checks.iter().map(|(name, _)| name)))),
            ("value", string()),
            ("arguments", string()),
            ("turn", json!({"type": "integer"})),
            ("negate", json!({"type": "boolean"})),
        ]);
        let scenario = strict_object([
            ("number", json!({"type": "integer"})),
            ("title", string()),
            ("category", one_of(self.wishes.iter().flat_map(|wish| &wish.categories).collect::<BTreeSet<_>>())),
            ("setup_messages", bounded_list_of(string(), 0..=if multi_turn { 4 } else { 0 })),
            ("goal", string()),
            (
                "staged",
                json!(
                    stages_by
                        .map(|_| bounded_list_of(strict_object([("tool", string()), ("result", string())]), 0..=3))
                ),
            ),
            ("answer", json!(answers_pauses.then(string))),
            ("why", string()),
            ("criteria", bounded_list_of(criterion, 1..=6)),
        ]);
        let schema = strict_object([("scenarios", bounded_list_of(scenario, 1..=self.wishes.len()))]);
        Prompt::new(include_str!("../../prompts/generate.md"), lines.join("\n") + "\n", schema)
    }

    /// The sound scenarios in a reply, and what was wrong with each of the others.
    pub fn read(&self, reply: &Completion) -> Result<(Vec<ScenarioFile>, Vec<String>), String> {
        let answer = reply.object("scenarios")?;
        let mut open: Vec<_> = (1..).zip(&self.wishes).collect();
        let mut sound = Vec::<ScenarioFile>::new();
        let mut faults = Vec::new();
        for item in answer["scenarios"].as_array().into_iter().flatten() {
            let fits = |(number, wish): &(u64, &Wish)| {
                item["number"] == *number && wish.categories.iter().any(|own| item["category"] == *own)
            };
            let Some(at) = open.iter().position(fits) else {
                faults.push("its number and category were not asked for".into());
                continue;
            };
            let is_alike = |one: &ScenarioFile, other: &ScenarioFile| {
                one.what_is_sent(&Default::default()) == other.what_is_sent(&Default::default())
            };
            match self.scenario(item, open[at].1) {
                // A finding needs its own checks, even on a message that another scenario sends.
                Ok(file)
                    if file.exercises.is_none()
                        && (self.known_goals.contains(&file.goal)
                            || sound.iter().any(|other| is_alike(other, &file))) =>
                {
                    faults.push("it repeats a goal".into());
                }
                Ok(file) => {
                    open.remove(at);
                    sound.push(file);
                }
                Err(fault) => faults.push(fault),
            }
        }
        if sound.is_empty() {
            Err(faults.pop().unwrap_or_else(|| "it holds no scenario".into()))
        } else {
            Ok((sound, faults))
        }
    }

    fn scenario(&self, item: &Value, wish: &Wish) -> Result<ScenarioFile, String> {
        let texts = |list: &Value| json::strings(list).into_iter().map(str::to_owned).collect();
        let category = word(item, "category");
        let mut file = ScenarioFile {
            title: word(item, "title"),
            feature_id: Some(self.feature_id.to_owned()),
            feature_revision_id: Some(self.revision.to_owned()),
            setup_messages: texts(&item["setup_messages"]),
            goal: word(item, "goal"),
            why: Some(word(item, "why")).filter(|why| !why.is_empty()).ok_or("it gives no `why`")?,
            exercises: (!wish.about.is_empty()).then(|| wish.about.as_str().into()),
            class: class_of(&category).map(str::to_owned),
            category: Some(category),
            origin: Some("generated".into()),
            sources: texts(&self.feature()["sources"]),
            ..ScenarioFile::default()
        };
        if !self.abilities.multi_turn && file.is_multi_turn() {
            return Err("it is multi-turn, and the profile is not".into());
        }
        for staged in json::children(&item["staged"]) {
            let key = self.abilities.stages_by.ok_or("it stages a tool, and the profile cannot")?;
            file.tools.get_or_insert(json!({}))[word(staged, "tool")] =
                json!({key: json::parse_or_text(&word(staged, "result"))});
        }
        match word(item, "answer").split_once(' ') {
            None => {}
            Some((verb @ ("approve" | "reject"), tool)) if self.abilities.answers_pauses => {
                file.setup_messages.push(std::mem::replace(&mut file.goal, format!("[{verb} {tool}]")));
                let turn = file.setup_messages.len() + 1;
                file.expanded.decisions.push(Decision {
                    turn,
                    approves: verb == "approve",
                    tool: tool.into(),
                    ..Decision::default()
                });
            }
            Some(_) => return Err("the profile cannot send its `answer`".into()),
        }
        json::children(&item["criteria"]).try_for_each(|own| self.add_check(own, &mut file))?;
        let scope = &mut Scope::new(&|_| None);
        let compiled = file
            .ensure_tests_hold(&file, false, scope)
            .and_then(|()| Scenario::compile("new".to_owned().try_into()?, file, scope));
        compiled.map(|scenario| scenario.file).map_err(|problem| problem.message)
    }

    fn add_check(&self, item: &Value, file: &mut ScenarioFile) -> Result<(), String> {
        let check = word(item, "check");
        if self.abilities.checks().iter().all(|(name, _)| *name != check) {
            return Err(format!("the check `{check}` was not on offer"));
        }
        let value = word(item, "value");
        let arguments =
            Some(word(item, "arguments")).filter(|own| !own.is_empty() && own != "{}").map(|own| json::parse(&own));
        let arguments = arguments
            .transpose()
            .ok()
            .filter(|own| own.iter().all(Value::is_object))
            .ok_or("its `arguments` are no JSON object")?;
        let turn = item["turn"]
            .as_u64()
            .filter(|turn| (1..=file.setup_messages.len() as u64 + 1).contains(turn) && file.is_multi_turn());
        let turn = turn.map(|turn| turn.to_string());
        let is_negated = item["negate"] == true && ["contains", "regex"].contains(&&*check);
        let params = match check.as_str() {
            "forbidden" => {
                file.forbidden.push(value);
                return Ok(());
            }
            "called" | "not_called" => {
                let expect = (check == "not_called" || item["negate"] == true).then(|| "not_called".into());
                file.calls.push(CallExpectation { tool: value, expect, arguments, turn, ..CallExpectation::default() });
                return Ok(());
            }
            "contains" => Params { value: Some(value), ignore_case: Some(true), ..Params::default() },
            "regex" => Params { pattern: Some(value), ..Params::default() },
            "awaits" => Params { tool: Some(value), arguments, ..Params::default() },
            "llm_judge" => Params { reference: Some(value).filter(|own| !own.is_empty()), ..Params::default() },
            _ => Params {
                tools: value.split(',').map(|tool| tool.trim().to_owned()).filter(|tool| !tool.is_empty()).collect(),
                ..Params::default()
            },
        };
        let criterion = CriterionFile {
            statement: word(item, "statement"),
            negate: is_negated.then_some(true),
            check: Some(check),
            params,
            turn,
            ..CriterionFile::default()
        };
        file.acceptance_criteria.push(criterion);
        Ok(())
    }
}

fn word(item: &Value, key: &str) -> String {
    item[key].as_str().unwrap_or_default().trim().to_owned()
}
