//! Values that a suite gives and nothing reads. One that is a slip for another leaves a default in its place, unseen.

use super::Row;
use super::parse::looks_like_a_test;
use crate::template::{SentVars, Vars};
use crate::yaml::Node;
use crate::{Problem, Result, jinja, text};

/// Where a var gets its value. A later one wins.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Layer {
    Defaults,
    Item,
    Row,
}

/// The names that one item of a suite gives, and those that its templates read.
#[derive(Default)]
pub struct VarNames {
    of_defaults: Vec<String>,
    of_item: Vec<String>,
    read: Vec<String>,
    /// Each `{NAME}` or `${NAME}`, which other tools would fill in.
    in_single_braces: Vec<String>,
}

impl VarNames {
    /// `long` is the item over its `defaults`, and `read` the names in its templates.
    pub(crate) fn new(defaults: Option<&Node>, item: &Node, long: &Node, mut read: Vec<String>) -> Self {
        let given = |layer: Option<&Node>| {
            let vars = layer.and_then(|layer| layer.child("vars")).map_or(&[][..], Node::entries);
            vars.iter().map(|(name, _)| name.clone()).collect()
        };
        let tests_and_messages = ["goal", "setup_messages", "acceptance_criteria", "calls", "forbidden"];
        let values: serde_json::Value =
            tests_and_messages.iter().filter_map(|key| long.child(key)).map(Node::value).collect();
        let texts = crate::json::strings(&values);
        read.extend(texts.iter().flat_map(|text| names_below_vars(text)));
        let in_single_braces = texts.iter().flat_map(|text| in_single_braces(text)).collect();
        Self { of_defaults: given(defaults), of_item: given(Some(item)), read, in_single_braces }
    }

    /// Refuses a name that is given, is read by nothing, and is nearly one that falls back on an earlier layer.
    pub fn ensure_no_slip(&self, vars: &Vars, cells: &[String], sent: &SentVars) -> Result<()> {
        if let Some(name) = self.in_single_braces.iter().find(|name| vars.contains_key(*name)) {
            return Err(Problem::new(format!("`{{{name}}}` is plain text, and is not filled in"))
                .remedy(format!("Write `{{{{ {name} }}}}`, or put it between {{% raw %}} and {{% endraw %}}.")));
        }
        let layer = |name: &String| {
            let layers = [(cells, Layer::Row), (&self.of_item, Layer::Item), (&self.of_defaults, Layer::Defaults)];
            layers.into_iter().find(|(names, _)| names.contains(name)).map(|(_, layer)| layer)
        };
        let read = || self.read.iter().chain(&sent.names);
        for given in vars.keys().filter(|name| !sent.all && !read().any(|read| read == *name)) {
            let is_hidden_by = |meant: &&String| {
                let both_have_defaults = layer(meant).is_some() && self.of_defaults.contains(given);
                layer(meant) < layer(given) && !both_have_defaults && is_slip_for(given, meant)
            };
            if let Some(meant) = read().find(is_hidden_by) {
                return Err(Problem::new(format!("nothing reads `{given}`, and `{meant}` is read without it"))
                    .remedy(format!("Spell both alike, or rename `{given}` if it is something else."))
                    .at("vars"));
            }
        }
        Ok(())
    }

    /// Refuses a row that forbids something in a column that the suite, whose text is `suite`, never names.
    pub fn idle_prohibition(&self, row: &Row, suite: &str) -> Option<Problem> {
        let forbids = |name: &&String| {
            let name = name.to_lowercase().replace([' ', '-'], "_");
            ["forbid", "not_contain", "must_not"].iter().any(|start| name.starts_with(start))
        };
        let is_idle =
            |name: &&String| !self.read.contains(name) && !row.cell(name).is_empty() && !is_named(name, suite);
        let name = row.columns().filter(forbids).find(is_idle)?;
        let problem = Problem::new(format!("no template reads the column `{name}`, so it forbids nothing"));
        Some(problem.remedy(format!("Write `forbidden: ['{{{{ {} }}}}']`, or rename the column.", jinja::naming(name))))
    }

    /// A warning for the columns that look like tests, and that the suite, whose text is `suite`, never names.
    pub fn idle_columns<'a>(columns: impl Iterator<Item = &'a String>, suite: &str) -> Option<Problem> {
        let idle: Vec<_> = columns.filter(|name| looks_like_a_test(name) && !is_named(name, suite)).cloned().collect();
        let problem =
            Problem::new(format!("no template reads the column `{}`, so it tests nothing", idle.join("`, `")));
        let naming = jinja::naming(idle.first()?);
        let remedy = format!("A cell is only data. Name it in a check, as in `contains: '{{{{ {naming} }}}}'`.");
        Some(problem.remedy(remedy))
    }
}

/// `order1` is no slip for `order2`.
fn is_slip_for(given: &str, meant: &str) -> bool {
    let digits = |name: &str| name.matches(char::is_numeric).collect::<String>();
    text::is_near_miss(given, meant) && digits(given) == digits(meant)
}

/// Each `vars.NAME` and `vars["NAME"]`.
fn names_below_vars(text: &str) -> impl Iterator<Item = String> {
    text.split("vars")
        .skip(1)
        .filter_map(|rest| match rest.as_bytes() {
            [b'.', ..] => rest[1..].split(|c: char| !c.is_alphanumeric() && c != '_').next(),
            [b'[', b'"' | b'\'', ..] => rest[2..].split(['"', '\'']).next(),
            _ => None,
        })
        .map(str::to_owned)
}

fn in_single_braces(text: &str) -> Vec<String> {
    let outside_tags = text.split("{{").map(|piece| piece.rsplit("}}").next().unwrap_or(piece));
    let inner = outside_tags.flat_map(|piece| piece.split('{').skip(1)).filter_map(|rest| rest.split_once('}'));
    let names = inner.map(|(name, _)| name).filter(|name| jinja::is_name(name) && !text.contains("{% raw %}"));
    names.map(str::to_owned).collect()
}

fn is_named(name: &str, suite: &str) -> bool {
    let mut tags = suite.split('{').filter_map(|rest| rest.split_once('}'));
    tags.any(|(code, _)| code.contains(name) && !code.contains(": "))
}
