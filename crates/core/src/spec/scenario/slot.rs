//! One templated value of a scenario in the long form: what it is used as, and how its result is put in its place.

use serde_json::Value;

use crate::jinja;
use crate::jinja::{Context, Fault, Place, Template};
use crate::yaml::{Content, Node, Reading};
use crate::{Problem, Result, json, text};

/// A template, and the keys that lead to its place.
pub(super) struct Slot {
    pub(super) at: Vec<String>,
    pub(super) template: Template,
}

/// How the text at a place is read.
#[derive(PartialEq)]
pub(super) enum Use {
    Value(Place),
    /// As a profile's template, with `${VAR}` and bindings, for a probe.
    Probe,
}

impl Use {
    pub(super) fn at(tree: &Node, at: &[String]) -> Self {
        let steps: Vec<_> = at.iter().map(String::as_str).collect();
        let (check, inside) = match steps.as_slice() {
            ["expanded", .., "regex"] => return Self::Value(Place::Regex),
            ["expanded", .., "path"] => return Self::Value(Place::JsonPath),
            ["calls", _, inside @ ..] => ("called", inside),
            ["acceptance_criteria", ..] => {
                let params = steps.iter().position(|step| *step == "params").unwrap_or(steps.len() - 1);
                let criterion = steps[..params].iter().try_fold(tree, |node, step| node.child(step));
                let check = criterion.and_then(|criterion| criterion.child("check")?.text());
                (check.unwrap_or_default(), &steps[params + 1..])
            }
            ["forbidden", ..] => return Self::Value(Place::Test),
            _ => return Self::Value(Place::Text),
        };
        Self::Value(match (check, inside) {
            (_, ["request", "method"]) | ("script", ["options", ..]) => Place::Text,
            ("file" | "image", ["path"]) | ("mcp_probe", ["arguments", ..]) | (_, ["request" | "argv", ..]) => {
                return Self::Probe;
            }
            (_, ["pattern"] | ["schema", .., "pattern"] | ["arguments", .., "$regex"]) => Place::Regex,
            (_, ["path"]) => Place::JsonPath,
            ("called", ["tool"]) | (_, ["tools", ..]) => Place::ToolName,
            (_, ["arguments", rest @ ..]) if !rest.contains(&"$in") => Place::Arguments,
            _ => Place::Test,
        })
    }
}

impl Slot {
    pub(super) fn compile(tree: &Node, at: Vec<String>, source: &str) -> Result<Self> {
        let place = if let Use::Value(place) = Use::at(tree, &at) { place } else { Place::Text };
        Ok(Self { template: Template::compile(source, place)?, at })
    }

    pub(super) fn is_in_a_test(&self) -> bool {
        ["acceptance_criteria", "calls", "forbidden", "expanded", "vars"].contains(&self.at[0].as_str())
    }

    pub(super) fn is_a_message(&self) -> bool {
        ["goal", "setup_messages"].contains(&self.at[0].as_str())
    }

    /// What has its place until it is rendered: a value that the check there accepts.
    pub(super) fn stand_in(&self) -> Content {
        let source = &self.template.source;
        let text = match (self.template.place, self.at[self.at.len() - 1].as_str()) {
            (Place::Regex, _) => fancy_regex::escape(source).into_owned(),
            (Place::JsonPath, _) => "$".to_owned(),
            (_, "$min") => f64::MIN.to_string(),
            (_, "$max") => f64::MAX.to_string(),
            _ => source.clone(),
        };
        Content::Scalar(text, Reading::Pending)
    }

    pub(super) fn render(&self, context: &Context) -> Result<Node, Fault> {
        let rendered = Node { place: Default::default(), content: self.template.render(context)? };
        let is_text = rendered.text().is_some();
        let is_blank = rendered.text().map_or_else(|| has_nothing(&rendered.value()), |text| text.trim().is_empty());
        if is_blank && (self.is_in_a_test() || self.is_a_message()) {
            let problem = Problem::new(format!("`{}` renders empty", text::clip(self.template.source.trim(), 80)));
            return Err(Fault::Misfit(
                problem.remedy("Give the value, or a `| default(…, true)` for where it is blank."),
            ));
        }
        if let Some(typed) = self.typed(&rendered).map_err(Fault::Misfit)? {
            return Ok(rendered.holding(Content::Scalar(json::as_text(&rendered.value()), Reading::Typed(typed))));
        }
        Ok(if self.is_a_message() && !is_text { rendered.holding_text(rendered.value().to_string()) } else { rendered })
    }

    /// A cell has no type. This gives it the one that its place needs, where that is not text.
    fn typed(&self, rendered: &Node) -> Result<Option<Value>> {
        let value = rendered.value();
        if self.at == ["excluded"] {
            let written = if value.is_null() { String::new() } else { json::as_text(&value) };
            let unclear = || Problem::new(format!("`{}` is neither true nor false", text::clip(&written, 60)));
            return jinja::flag_in(&written).map(|flag| Some(flag.into())).ok_or_else(unclear);
        }
        // A number also matches its text. A longer one could lose digits.
        let is_compared =
            self.template.place == Place::Arguments || self.at.iter().any(|key| key == "equals" || key == "$in");
        let digits = value.as_str().filter(|text| is_compared && text.len() <= 15 && !text.contains(['e', 'E']));
        Ok(digits.and_then(|text| serde_json::from_str(text).ok()).filter(Value::is_number))
    }

    pub(super) fn put(&self, tree: &mut Node, content: Content) {
        let is_list = matches!(content, Content::List(_));
        if let Some(node) = tree.get_mut(&self.at) {
            node.content = content;
        }
        // `contains` takes a list from a template as it does one that is typed.
        if let [criterion @ .., params, value] = self.at.as_slice()
            && is_list
            && (params.as_str(), value.as_str()) == ("params", "value")
            && let Some(criterion) = tree.get_mut(criterion)
            && criterion.child("check").and_then(Node::text) == Some("contains")
        {
            let key =
                if criterion.child("negate").is_some_and(|negate| negate.value() == true) { "any" } else { "all" };
            let Some(params) = criterion.get_mut(std::slice::from_ref(params)) else { return };
            let values = params.take("value");
            params.append(key, values.into_iter().collect());
        }
    }
}

fn has_nothing(value: &Value) -> bool {
    json::is_blank(value) || value.as_array().is_some_and(|items| items.iter().any(|item| item == ""))
}
