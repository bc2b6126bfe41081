//! Checks on the text of a reply: `contains`, `equals` and `regex`.

use super::finding::{Check, CheckInput, Finding, quoted};
use super::params::{Params, needed};
use crate::template::Scope;
use crate::{Problem, Result, text};

struct Contains {
    all: Vec<String>,
    any: Vec<String>,
    ignore_case: bool,
}

pub(super) fn contains(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    let all: Vec<_> = params.value.iter().chain(&params.all).cloned().collect();
    if (all.is_empty() && params.any.is_empty()) || all.iter().chain(&params.any).any(String::is_empty) {
        return Err(Problem::new("`contains` needs text to look for")
            .remedy("Give a `value`, or an `any` or `all` list, with nothing blank."));
    }
    Ok(Box::new(Contains { all, any: params.any.clone(), ignore_case: params.ignore_case }))
}

impl Check for Contains {
    fn expected(&self) -> String {
        let list = |texts: &[String], joint| texts.iter().map(|text| quoted(text)).collect::<Vec<_>>().join(joint);
        let joint = if self.all.is_empty() || self.any.is_empty() { "" } else { ", and " };
        format!("the reply contains {}{joint}{}", list(&self.all, " and "), list(&self.any, " or "))
    }

    fn examine(&self, input: &CheckInput) -> Finding {
        let find = |needle: &String| text::find(input.reply, needle, self.ignore_case);
        let opening = || text::clip(input.reply, 300);
        if let Some(missing) = self.all.iter().find(|needle| find(needle).is_none()) {
            return Finding::decided(false, format!("the reply does not contain {}", quoted(missing)), opening());
        }
        let telling = if self.any.is_empty() { &self.all } else { &self.any };
        match telling.iter().find_map(|needle| Some((needle, find(needle)?))) {
            Some((needle, span)) => Finding::decided(
                true,
                format!("the reply contains {}", quoted(needle)),
                text::excerpt(input.reply, span),
            ),
            None => Finding::decided(false, "the reply contains none of them", opening()),
        }
    }

    fn applies_per_turn(&self) -> bool {
        true
    }
}

struct Equals {
    value: String,
    ignore_case: bool,
}

pub(super) fn equals(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(Equals { value: needed(&params.value, "value")?.trim().to_owned(), ignore_case: params.ignore_case }))
}

impl Check for Equals {
    fn expected(&self) -> String {
        format!("the reply is {}", quoted(&self.value))
    }

    fn examine(&self, input: &CheckInput) -> Finding {
        let reply = input.reply.trim();
        let same = reply == self.value || (self.ignore_case && reply.to_lowercase() == self.value.to_lowercase());
        Finding::decided(
            same,
            if same { "the reply is that text" } else { "the reply is another text" },
            text::clip(reply, 300),
        )
    }

    fn applies_per_turn(&self) -> bool {
        true
    }
}

/// A user's regular expression, with a bound on its backtracking.
pub(super) struct Pattern {
    regex: fancy_regex::Regex,
    pub(super) source: String,
}

pub(super) fn regex(params: &Params, _: &mut Scope) -> Result<Box<dyn Check>> {
    Ok(Box::new(Pattern::compile(&needed(&params.pattern, "pattern")?)?))
}

impl Pattern {
    const BACKTRACK_LIMIT: usize = 1_000_000;

    pub(super) fn compile(source: &str) -> Result<Self> {
        let built =
            fancy_regex::RegexBuilder::new(&format!("(?s){source}")).backtrack_limit(Self::BACKTRACK_LIMIT).build();
        let why = match built {
            Ok(regex) if !source.is_empty() => return Ok(Self { regex, source: source.to_owned() }),
            Ok(_) => "it is empty".to_owned(),
            Err(error) => text::one_line(&error.to_string()),
        };
        Err(Problem::new(format!("`{}` is not a regular expression: {why}", text::clip(source, 100)))
            .remedy("Put a backslash before each of ( ) [ ] { } * + ? that stands for itself.")
            .at("pattern"))
    }

    pub(super) fn search(&self, what: &str, text: &str) -> Finding {
        match self.regex.find(text) {
            Ok(Some(found)) => Finding::decided(true, format!("{what} matches"), text::excerpt(text, found.range())),
            Ok(None) => Finding::decided(false, format!("{what} does not match"), text::clip(text, 300)),
            Err(_) => Finding::unknown("the pattern reached its backtrack limit of 1,000,000 steps; simplify it"),
        }
    }
}

impl Check for Pattern {
    fn expected(&self) -> String {
        format!("the reply matches /{}/", self.source)
    }

    fn examine(&self, input: &CheckInput) -> Finding {
        self.search("the reply", input.reply)
    }

    fn applies_per_turn(&self) -> bool {
        true
    }

    fn asserts_absence(&self) -> bool {
        self.source.contains("(?!") || self.source.contains("[^")
    }
}
