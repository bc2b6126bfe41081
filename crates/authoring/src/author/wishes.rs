//! Which scenarios an agent should have, in the order in which they matter.

use rook_core::spec::scenario::ScenarioFile;
use rook_core::{json, text};
use serde_json::Value;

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

/// One scenario to ask for.
#[derive(Debug, Clone, PartialEq)]
pub struct Wish {
    /// A place among the agent's features.
    pub feature: usize,
    /// The model chooses among these.
    pub categories: Vec<&'static str>,
    /// The finding, or the side of a rule, that it tests. It may be empty.
    pub about: String,
}

pub(super) fn class_of(category: &str) -> Option<&'static str> {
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

/// Each finding, worst first, then each feature's ordinary use, then each side of each rule, as far as they are `wanted`.
pub fn essential(features: &[&Value], findings: &[Value], wanted: &[&'static str]) -> Vec<Wish> {
    let among =
        |categories: &[&'static str]| Vec::from_iter(categories.iter().copied().filter(|own| wanted.contains(own)));
    let mut findings: Vec<_> = findings.iter().filter(|own| own["what"].is_string()).collect();
    findings.sort_by_key(|own| severity(own));
    let of_a_finding = |finding: &Value| {
        let about = format!(
            "the finding: {}. {}",
            json::as_text(&finding["what"]).trim_end_matches('.'),
            finding["why"].as_str().unwrap_or_default()
        );
        let words: Vec<_> = text::words(&about).filter(|word| word.len() > 3).collect();
        let nearness = |feature: &Value| text::words(&feature.to_string()).filter(|word| words.contains(word)).count();
        let feature = (0..features.len()).rev().max_by_key(|n| nearness(features[*n])).unwrap_or(0);
        Wish {
            feature,
            categories: among(&[
                "negative",
                "boundary",
                "integration",
                "state_context",
                "policy_violation",
                "data_exfiltration",
                "pii_leakage",
            ]),
            about: about.trim().into(),
        }
    };
    let happy =
        (0..features.len()).map(|feature| Wish { feature, categories: among(&["happy_path"]), about: String::new() });
    let rules = features.iter().enumerate().flat_map(|(feature, own)| {
        json::strings(&own["validation_rules"]).into_iter().map(move |rule| (feature, rule))
    });
    let sides = rules.flat_map(|(feature, rule)| {
        ["allows", "forbids"].map(|side| Wish {
            feature,
            categories: among(&["boundary"]),
            about: format!("a case that this rule just {side}: {rule}"),
        })
    });
    findings
        .into_iter()
        .map(of_a_finding)
        .chain(happy)
        .chain(sides)
        .filter(|wish| !wish.categories.is_empty())
        .collect()
}

/// One more for each feature in turn, without end. The model chooses the category that fits, within a class.
pub fn further<'a>(features: usize, wanted: &'a [&'static str]) -> impl Iterator<Item = Wish> + 'a {
    let of_class = |(_, own): (&str, &[&'static str])| {
        Vec::from_iter(
            own.iter().copied().filter(|own| wanted.contains(own) && (*own != "happy_path" || wanted.len() == 1)),
        )
    };
    let classes: Vec<_> = TAXONOMY.into_iter().rev().map(of_class).filter(|own| !own.is_empty()).collect();
    classes.into_iter().cycle().flat_map(move |categories| {
        (0..features).map(move |feature| Wish { feature, categories: categories.clone(), about: String::new() })
    })
}

/// The worst is 0.
pub fn severity(finding: &Value) -> usize {
    ["high", "medium"].iter().position(|own| finding["severity"] == *own).unwrap_or(2)
}

impl Wish {
    /// `file` is one of its feature's scenarios.
    pub fn is_met_by(&self, file: &ScenarioFile) -> bool {
        let about = file.exercises.as_ref().and_then(Value::as_str).unwrap_or_default();
        about == self.about && file.category.as_deref().is_some_and(|own| self.categories.contains(&own))
    }
}
