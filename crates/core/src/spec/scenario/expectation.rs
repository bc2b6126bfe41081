//! Rewrites one item of `expect` as the criteria and calls that it stands for.

use serde_json::json;

use crate::grade::check::{self, MODEL_CHECK};
use crate::yaml::{Content, Node, Source};
use crate::{Problem, Result, jinja, text};

/// Keys that say how a check counts. They stand beside its name, or among its params.
pub(crate) const OPTIONS: [&str; 4] = ["turn", "required", "statement", "id"];
/// These run once, after the last turn.
const AFTER_THE_TURNS: [&str; 5] = ["file", "image", "command", "http_probe", "mcp_probe"];

/// What an item adds to its scenario.
pub(super) enum LongForm {
    Criterion(Node),
    Call(Node),
}

/// The turn whose `expect` is being read.
#[derive(Clone, Copy)]
pub(super) struct InTurn {
    pub(super) number: usize,
    pub(super) is_last: bool,
}

/// Reads the items of one `expect`.
pub(super) struct Expectations<'a> {
    pub(super) source: &'a Source,
    pub(super) turn: Option<InTurn>,
}

/// One item, taken apart.
struct Item<'a> {
    /// Without `not_`.
    name: &'a str,
    negated: bool,
    value: &'a Node,
    options: Vec<(String, Node)>,
}

/// The names that an item can have, without `not_`.
pub(crate) fn names() -> Vec<&'static str> {
    [check::names(), vec!["judge", "any_of"]].concat()
}

impl Expectations<'_> {
    pub(super) fn lower(&self, written: &Node) -> Result<Vec<LongForm>> {
        let item = self.item(written)?;
        match item.name {
            // None of them may hold, so each is a test of its own.
            "any_of" if item.negated => {
                let denied = |inner: &Node| {
                    let inner = self.item(inner)?;
                    let options = [inner.options.as_slice(), &item.options].concat();
                    self.criterion(Item { negated: !inner.negated, options, ..inner }).map(LongForm::Criterion)
                };
                self.alternatives(&item)?.into_iter().map(denied).collect()
            }
            "called" => item.value.items().iter().map(|value| self.call(&item, value)).collect(),
            _ => Ok(vec![LongForm::Criterion(self.criterion(item)?)]),
        }
    }

    fn refuse<T>(&self, node: &Node, message: impl Into<String>, remedy: impl Into<String>) -> Result<T> {
        Err(self.source.on(node, Problem::new(message).remedy(remedy)))
    }

    fn item<'n>(&self, written: &'n Node) -> Result<Item<'n>> {
        let (options, checks): (Vec<_>, Vec<_>) =
            written.entries().iter().partition(|(key, _)| OPTIONS.contains(&key.as_str()));
        let (key, value) = match checks.as_slice() {
            [only] => *only,
            [] => {
                let remedy = "Write `- contains: TEXT`, or `- judge: STATEMENT` for a model to grade.";
                return self.refuse(written, "an item of `expect` is a check's name with its value", remedy);
            }
            [(first, _), (second, node), ..] => {
                let remedy = format!("Give each check a dash of its own. Params go inside it: `{first}: {{…}}`.");
                return self.refuse(node, format!("`{second}` stands beside `{first}` in one item"), remedy);
            }
        };
        let name = key.strip_prefix("not_").unwrap_or(key);
        if !names().contains(&name) {
            let known: Vec<_> = names().into_iter().flat_map(|name| [name.to_owned(), format!("not_{name}")]).collect();
            let nearest = text::nearest(key, known.iter().map(String::as_str)).map_or("contains", |(known, _)| known);
            return self.refuse(value, format!("unknown check `{key}`"), format!("The nearest is `{nearest}`."));
        }
        if value.items().is_empty() {
            return self.refuse(value, format!("`{key}` has no value"), "Give it one, or remove it.");
        }
        Ok(Item { name, negated: name != key, value, options: options.into_iter().cloned().collect() })
    }

    fn alternatives<'n>(&self, item: &Item<'n>) -> Result<Vec<&'n Node>> {
        if !item.value.is_list() {
            return self.refuse(item.value, "`any_of` holds a list of checks", "Write one `- check: value` a line.");
        }
        Ok(item.value.flat_items().collect())
    }

    fn call(&self, item: &Item, value: &Node) -> Result<LongForm> {
        let criterion = self.criterion(Item { value, options: item.options.clone(), ..*item })?;
        let is_plain = criterion.entries().iter().all(|(key, _)| ["check", "params", "turn"].contains(&key.as_str()));
        let Some(mut call) = criterion.child("params").filter(|_| is_plain).cloned() else {
            return Ok(LongForm::Criterion(criterion));
        };
        if item.negated {
            call.set("expect", value.holding_text("not_called"));
        }
        if let Some(turn) = criterion.child("turn") {
            call.set("turn", turn.clone());
        }
        Ok(LongForm::Call(call))
    }

    fn criterion(&self, item: Item) -> Result<Node> {
        let value = item.value;
        let mut criterion = value.holding(Content::Map(item.options.clone().into()));
        match item.name {
            "any_of" if item.negated => {
                return self.refuse(value, "`not_any_of` cannot stand inside `any_of`", "Give it an item of its own.");
            }
            "any_of" => {
                let alternative = |inner| self.criterion(self.item(inner)?);
                criterion
                    .append("any_of", self.alternatives(&item)?.into_iter().map(alternative).collect::<Result<_>>()?);
            }
            "judge" | MODEL_CHECK if !value.is_map() => criterion.set("statement", value.clone()),
            _ => {
                let name = if item.name == "judge" { MODEL_CHECK } else { item.name };
                let mut params = self.params(&item)?;
                for option in OPTIONS {
                    if let Some(own) = params.take(option) {
                        criterion.set(option, own);
                    }
                }
                self.ensure_taken(&item, &params)?;
                if name == "called" && item.negated {
                    params.set("times", value.holding(Node::of(&json!(0)).content));
                }
                criterion.set("check", value.holding_text(name));
                criterion.set("params", params);
            }
        }
        if item.negated && item.name != "called" {
            criterion.set("negate", value.holding(Node::of(&json!(true)).content));
        }
        if let Some(turn) = self.turn {
            if let Some(own) = criterion.child("turn") {
                return self.refuse(own, "what a turn expects applies to that turn", "Remove `turn`.");
            }
            let follows_the_turns = AFTER_THE_TURNS.contains(&item.name) && turn.is_last;
            let has_one_that_does = criterion.child("any_of").is_some_and(|alternatives| {
                alternatives.items().iter().any(|alternative| alternative.child("turn").is_none())
            });
            if !follows_the_turns && !has_one_that_does {
                criterion.set("turn", value.holding_text(turn.number.to_string()));
            }
        }
        Ok(criterion)
    }

    /// The params that an item's value gives, or its main param.
    fn params(&self, item: &Item) -> Result<Node> {
        let value = item.value;
        let takes = check::params_of(item.name);
        let is_param = |(key, _): &(String, Node)| takes.contains(&key.as_str()) || OPTIONS.contains(&key.as_str());
        let is_a_schema =
            item.name == "json_schema" && !(value.child("schema").is_some() && value.entries().iter().all(is_param));
        if value.is_map() && !is_a_schema {
            return Ok(value.clone());
        }
        let main = match item.name {
            "contains" if value.is_list() && item.negated => "any",
            "contains" if value.is_list() => "all",
            "only_called" if !value.is_list() => {
                let list = Node::list(vec![value.clone()], &value.place);
                return Ok(value.holding(Content::Map(vec![("tools".into(), list)].into())));
            }
            "http_probe" | "mcp_probe" => {
                return self.refuse(
                    value,
                    format!("`{}` takes a map", item.name),
                    format!("It takes {}.", takes.join(", ")),
                );
            }
            "command" if !value.is_list() => {
                return self.refuse(
                    value,
                    "`command` takes a list",
                    "List the program and its arguments: `[python3, check.py]`.",
                );
            }
            _ => takes.first().unwrap_or(&"value"),
        };
        Ok(value.holding(Content::Map(vec![(main.to_owned(), value.clone())].into())))
    }

    fn ensure_taken(&self, item: &Item, params: &Node) -> Result<()> {
        let takes = check::params_of(item.name);
        for (key, value) in params.entries() {
            if !takes.contains(&key.as_str()) {
                let remedy = format!("It takes {}.", [takes, &OPTIONS[..3]].concat().join(", "));
                return self.refuse(value, format!("`{}` does not take `{key}`", item.name), remedy);
            }
            if key == "times" && item.negated {
                return self.refuse(value, "`not_called` cannot have `times`", "Remove it, or use `called`.");
            }
            let is_data = |whole: &str| !whole.ends_with("safe");
            if key == "pattern" && item.negated && value.text().and_then(jinja::whole_expression).is_some_and(is_data) {
                let remedy = "Add `| safe` if the value is a pattern. If it is text, use `not_contains`.";
                return self.refuse(
                    value,
                    "a value is searched as plain text, so as a pattern it would never be found",
                    remedy,
                );
            }
        }
        Ok(())
    }
}
