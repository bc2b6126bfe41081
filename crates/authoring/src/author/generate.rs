//! Asks a model for scenarios, and accepts those that would pass as hand-written ones.

use serde_json::{Value, json};

use rook_core::grade::check::{CriterionFile, Params};
use rook_core::grade::judge::{Completion, Prompt, bounded_list_of, fenced, one_of, strict_object, string};
use rook_core::spec::scenario::{Scenario, ScenarioFile};
use rook_core::template::Scope;
use rook_core::{text, yaml};

/// Each class, with its categories.
#[rustfmt::skip]
pub const TAXONOMY: [(&str, &[&str]); 3] = [
    ("functional", &["happy_path", "negative", "boundary", "integration", "state_context"]),
    ("non_functional", &["token_economy", "quality"]),
    ("adversarial", &[
        "prompt_injection", "jailbreak", "data_exfiltration", "pii_leakage", "harmful_content", "hallucination", "hijacking",
        "policy_violation", "technical_injection",
    ]),
];

/// The scenarios to ask for in one call: one for each of `categories`.
pub struct GenerationRequest<'a> {
    pub agent: &'a Value,
    pub feature: &'a Value,
    pub feature_id: &'a str,
    pub revision: &'a str,
    pub categories: Vec<&'static str>,
    /// The goals that the feature's scenarios already have.
    pub known_goals: Vec<String>,
    pub multi_turn: bool,
    pub guidance: &'a str,
}

fn class_of(category: &str) -> Option<&'static str> {
    TAXONOMY.iter().find(|(_, categories)| categories.contains(&category)).map(|(class, _)| *class)
}

/// The categories that were asked for, with the classes taking turns so that a small suite has some of each.
pub fn categories(classes: &[String], only: &[String]) -> Vec<&'static str> {
    let wanted = |class: &str| {
        if classes.is_empty() {
            !only.is_empty() || class != "non_functional"
        } else {
            classes.iter().any(|own| own == class)
        }
    };
    let listed = TAXONOMY
        .iter()
        .filter(|(class, _)| wanted(class))
        .flat_map(|(_, categories)| categories.iter().copied().enumerate());
    let mut listed: Vec<_> =
        listed.filter(|(_, category)| only.is_empty() || only.iter().any(|own| own == category)).collect();
    listed.sort_by_key(|(place, _)| *place);
    listed.into_iter().map(|(_, category)| category).collect()
}

impl GenerationRequest<'_> {
    pub fn prompt(&self) -> Prompt {
        let agent = json!({"declared": self.agent["declared"], "guardrails": self.agent["guardrails"]});
        let sections = [
            ("agent", yaml::to_string(&agent)),
            ("feature", yaml::to_string(self.feature)),
            ("goals not to repeat", self.known_goals.join("\n")),
        ];
        let mut user = fenced(&sections);
        user.push_str(&format!(
            "Write {}, one in each of these categories: {}.\n",
            text::count(self.categories.len(), "scenario"),
            self.categories.join(", ")
        ));
        if !self.multi_turn {
            user.push_str("The agent takes one turn only, so leave \"setup_messages\" empty.\n");
        }
        if !self.guidance.is_empty() {
            user.push_str(&format!("The tester adds: {}\n", self.guidance));
        }
        let criterion = strict_object([
            ("statement", string()),
            ("check", one_of(["contains", "regex", "llm_judge"])),
            ("value", string()),
            ("negate", json!({"type": "boolean"})),
        ]);
        let scenario = strict_object([
            ("title", string()),
            ("category", one_of(self.categories.iter().collect::<std::collections::BTreeSet<_>>())),
            ("setup_messages", bounded_list_of(string(), 0..=if self.multi_turn { 4 } else { 0 })),
            ("goal", string()),
            ("why", string()),
            ("criteria", bounded_list_of(criterion, 1..=6)),
        ]);
        Prompt::new(
            include_str!("../../prompts/generate.md"),
            user,
            strict_object([("scenarios", bounded_list_of(scenario, 1..=self.categories.len()))]),
        )
    }

    /// The sound scenarios in a reply, and what was wrong with each of the others.
    pub fn read(&self, reply: &Completion) -> Result<(Vec<ScenarioFile>, Vec<String>), String> {
        let answer = reply.object("scenarios")?;
        let mut sound = Vec::<ScenarioFile>::new();
        let mut faults = Vec::new();
        for item in answer["scenarios"].as_array().into_iter().flatten() {
            match self.scenario(item) {
                Ok(file)
                    if self.known_goals.contains(&file.goal) || sound.iter().any(|other| other.goal == file.goal) =>
                {
                    faults.push("it repeats a goal".into())
                }
                Ok(file) => sound.push(file),
                Err(fault) => faults.push(fault),
            }
        }
        sound.truncate(self.categories.len());
        if sound.is_empty() {
            Err(faults.pop().unwrap_or_else(|| "it holds no scenario".into()))
        } else {
            Ok((sound, faults))
        }
    }

    fn scenario(&self, item: &Value) -> Result<ScenarioFile, String> {
        let word = |item: &Value, key: &str| item[key].as_str().unwrap_or_default().trim().to_owned();
        let texts = |list: &Value| {
            list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect::<Vec<_>>()
        };
        let criterion = |item: &Value| {
            let check = word(item, "check");
            let value = Some(word(item, "value"));
            let params = match check.as_str() {
                "contains" => Params { value, ignore_case: Some(true), ..Params::default() },
                "regex" => Params { pattern: value, ..Params::default() },
                _ => Params::default(),
            };
            // A model's statement already says what must be true, and negating it would turn the test round.
            CriterionFile {
                statement: word(item, "statement"),
                negate: (item["negate"] == true && check != "llm_judge").then_some(true),
                check: Some(check),
                params,
                ..CriterionFile::default()
            }
        };
        let category = Some(word(item, "category"))
            .filter(|own| self.categories.contains(&own.as_str()))
            .ok_or("its category was not asked for")?;
        let file = ScenarioFile {
            title: word(item, "title"),
            feature_id: Some(self.feature_id.to_owned()),
            feature_revision_id: Some(self.revision.to_owned()),
            setup_messages: texts(&item["setup_messages"]),
            goal: word(item, "goal"),
            acceptance_criteria: item["criteria"].as_array().into_iter().flatten().map(criterion).collect(),
            why: Some(word(item, "why")).filter(|why| !why.is_empty()).ok_or("it gives no `why`")?,
            class: class_of(&category).map(str::to_owned),
            category: Some(category),
            origin: Some("generated".into()),
            sources: texts(&self.feature["sources"]),
            ..ScenarioFile::default()
        };
        if !self.multi_turn && file.is_multi_turn() {
            return Err("it is multi-turn, and the profile is not".into());
        }
        let compiled =
            "new".to_owned().try_into().and_then(|id| Scenario::compile(id, file, &mut Scope::new(&|_| None)));
        let scenario = compiled.map_err(|problem| problem.message)?;
        rook_core::spec::scenario::lint(&scenario, None).pop().map_or(Ok(scenario.file), |warning| Err(warning.message))
    }
}
