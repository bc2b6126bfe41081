//! Counts the changes that a suite catches, and keeps those that it does not.

use indexmap::IndexMap;
use rook_core::grade::verdict::{Status, Verdict};
use rook_core::run::report::share;
use rook_core::spec::scenario::Scenario;
use serde::Serialize;
use serde_json::Value;

use super::changes::Change;

/// The changes that have been graded so far.
#[derive(Default)]
pub struct Strength {
    pub changes: usize,
    pub caught: usize,
    /// By a scenario's id, or that of a table's item.
    scenarios: IndexMap<String, Weakness>,
}

/// One scenario, or all the rows of one table.
#[derive(Debug, Default, Serialize)]
pub struct Weakness {
    pub scenario_id: String,
    pub rows: usize,
    pub changes: usize,
    pub caught: usize,
    pub survivors: Vec<Survivor>,
    /// The checks that could not be graded again, and so caught nothing.
    pub ungraded: Vec<String>,
}

/// A change that still passes.
#[derive(Debug, Serialize)]
pub struct Survivor {
    pub kind: &'static str,
    #[serde(skip)]
    subject: String,
    /// Of a table, as it is in the first such row.
    pub change: String,
    /// An item of `expect` that catches it.
    pub check: Value,
    pub rows: usize,
    /// The first row that it survives in.
    pub row: String,
    /// How many rows `check` is for.
    #[serde(skip)]
    alike: usize,
}

/// A check that is undecided turns a strict gate red too, unless only a judge is lacking.
pub fn is_caught(scenario: &Scenario, verdict: &Verdict) -> bool {
    let is_by_code =
        |id: &str| id == "FORBIDDEN" || scenario.criteria.iter().any(|own| own.id == id && !own.needs_model());
    let is_in_doubt = verdict
        .criteria
        .iter()
        .any(|own| own.required && own.status == Status::UnableToVerify && is_by_code(&own.criterion_id));
    verdict.status == Status::Fail || is_in_doubt
}

/// The checks that a change to saved evidence does not reach.
pub fn ungraded(scenario: &Scenario, has_a_judge: bool) -> Vec<String> {
    let written = scenario.file.acceptance_criteria.iter().zip(&scenario.criteria);
    let named = written.filter_map(|(own, criterion)| {
        let mut checks = own.any_of.iter().chain([own]).filter_map(|part| part.check.as_deref());
        let probe = checks.find(|check| ["script", "command", "http_probe", "mcp_probe"].contains(check));
        let of_the_response =
            (own.params.within.as_deref() == Some("response")).then_some("no change to a call reaches the response");
        let kind = probe.or(of_the_response).or((criterion.needs_model() && !has_a_judge).then_some("judged"))?;
        Some(format!("{} ({kind})", criterion.id))
    });
    named.collect()
}

impl Strength {
    /// `graded` has each change with whether it was caught.
    pub fn add(&mut self, scenario: &Scenario, graded: Vec<(Change, bool)>, ungraded: Vec<String>) {
        let table = &scenario.file.expanded.table;
        let id = if table.is_empty() { scenario.id.as_str() } else { table };
        let own = self
            .scenarios
            .entry(id.to_owned())
            .or_insert_with(|| Weakness { scenario_id: id.to_owned(), ..Weakness::default() });
        own.rows += 1;
        own.ungraded.extend(Vec::from_iter(ungraded.into_iter().filter(|check| !own.ungraded.contains(check))));
        for (Change { kind, subject, what, check, .. }, is_caught) in graded {
            self.changes += 1;
            self.caught += usize::from(is_caught);
            own.changes += 1;
            own.caught += usize::from(is_caught);
            match own.survivors.iter_mut().find(|known| known.kind == kind && known.subject == subject) {
                _ if is_caught => {}
                Some(known) => {
                    known.rows += 1;
                    known.alike += usize::from(known.check == check);
                }
                None => own.survivors.push(Survivor {
                    kind,
                    subject,
                    change: what,
                    check,
                    rows: 1,
                    row: scenario.id.to_string(),
                    alike: 1,
                }),
            }
        }
    }

    /// The share of the changes that were caught.
    pub fn share(&self) -> Option<f64> {
        share(self.caught, self.changes)
    }

    pub fn weakest_first(self) -> Vec<Weakness> {
        let mut all: Vec<_> = self.scenarios.into_values().collect();
        let strength = |own: &Weakness| share(own.caught, own.changes).unwrap_or(1.0);
        all.sort_by(|one, other| strength(one).total_cmp(&strength(other)));
        all
    }
}

impl Survivor {
    pub fn sentence(&self, of: &Weakness) -> String {
        let rows = if of.rows > 1 { format!(", in {} of {} rows", self.rows, of.rows) } else { String::new() };
        let advice =
            if self.alike == of.rows { "add".into() } else { format!("the rows differ, and {} would need", self.row) };
        format!(
            "`{}` still passes if {}{rows}: {advice} `{}`",
            of.scenario_id,
            self.change,
            in_one_line(&self.check, true)
        )
    }
}

/// As YAML's flow style has it.
fn in_one_line(value: &Value, is_the_item: bool) -> String {
    let is_bare = |text: &str| {
        text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || c == '_')
            && !["true", "false", "null"].contains(&text.to_lowercase().as_str())
    };
    let scalar = |text: &str| if is_bare(text) { text.to_owned() } else { Value::from(text).to_string() };
    match value {
        Value::Object(map) => {
            let entries =
                Vec::from_iter(map.iter().map(|(key, item)| format!("{}: {}", scalar(key), in_one_line(item, false))))
                    .join(", ");
            if is_the_item { entries } else { format!("{{{entries}}}") }
        }
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|item| in_one_line(item, false))).join(", "))
        }
        Value::String(text) => scalar(text),
        other => other.to_string(),
    }
}
