//! A table's cells are text, and Jinja takes `"90" > 500` and `"FALSE"` for true without a word. This keeps it from that.

use std::sync::LazyLock;

use fancy_regex::Regex;
use minijinja::{Error, ErrorKind, Value};

/// How a template uses a name that it has not converted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    AsANumber,
    AsAFlag,
    /// Compared with another name, which suits a text that is no number.
    BesideAName,
}

static USES: LazyLock<Vec<(Regex, Use)>> = LazyLock::new(|| {
    let name = r"\b([A-Za-z_]\w*)\b";
    let literal = r"(?:-?\d[\d.]*|[Tt]rue\b|[Ff]alse\b)";
    let uses = [
        (format!(r"(?:^|[^|\s.])\s*{name}\s*(?:[=!<>]=|[<>*]|\s(?:not\s+)?in\s*[\[(])\s*{literal}"), Use::AsANumber),
        (format!(r"(?:^|[^\w.]){literal}\s*(?:[=!<>]=|[<>*])\s*{name}\s*(?:$|[^|\s.(\[])"), Use::AsANumber),
        (format!(r"(?:^|[^|\s.])\s*{name}\s*(?:[<>]=?|\*)\s*(?=[A-Za-z_(])"), Use::BesideAName),
        (format!(r"[\w)]\s*(?:[<>]=?|\*)\s*{name}\s*(?:$|[^|\s.(\[])"), Use::BesideAName),
        (format!(r"\b(?:if|elif|not|and|or)\s+{name}\s*(?:-?$|\)|else\b|and\b|or\b)"), Use::AsAFlag),
    ];
    uses.into_iter().filter_map(|(pattern, kind)| Some((Regex::new(&pattern).ok()?, kind))).collect()
});

/// The names that `source` compares with a number or a name, or tests for truth, as they are.
pub(super) fn unconverted_names(source: &str) -> Vec<(String, Use)> {
    let is_more_than_a_name = |code: &&str| code.trim().contains([' ', '=', '<', '>', '*']);
    let mut found = Vec::new();
    for code in code_in(source).filter(is_more_than_a_name) {
        for (pattern, kind) in USES.iter() {
            found.extend(pattern.captures_iter(code).flatten().map(|groups| (groups[1].to_owned(), *kind)));
        }
    }
    found
}

/// The pairs of names that `source` adds as they are.
pub(super) fn added_names(source: &str) -> Vec<[String; 2]> {
    static SUM: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?:^|[^|\s.])\s*\b([A-Za-z_]\w*)\s*\+\s*(?=([A-Za-z_]\w*)\b\s*(?:$|[^|\s.(\[]))").ok()
    });
    let sums = code_in(source).filter(|code| code.contains('+'));
    let found = sums.flat_map(|code| SUM.iter().flat_map(move |sum| sum.captures_iter(code).flatten()));
    found.map(|groups| [groups[1].to_owned(), groups[2].to_owned()]).collect()
}

/// Roughly how many operators its longest expression has.
pub(super) fn most_operators(source: &str) -> usize {
    let tags = source.split("{{").flat_map(|rest| rest.split("{%")).skip(1);
    let code = tags.filter_map(|rest| Some(&rest[..[rest.find("}}"), rest.find("%}")].into_iter().flatten().min()?]));
    let count = |code: &str| {
        let outside_texts = code.split(['"', '\'']).step_by(2);
        let words =
            |part: &str| part.split_whitespace().filter(|word| ["and", "or", "if", "is", "not"].contains(word)).count();
        outside_texts.map(|part| part.matches(|c| "|+-*/%~.([<>=".contains(c)).count() + words(part)).sum()
    };
    code.map(count).max().unwrap_or(0)
}

fn code_in(source: &str) -> impl Iterator<Item = &str> {
    let tags = source.split('{').filter_map(|rest| rest.split_once("}}").or_else(|| rest.split_once("%}")));
    tags.map(|(code, _)| code)
}

pub(super) fn is_a_number(text: &str) -> bool {
    text.trim().parse().is_ok_and(f64::is_finite)
}

impl Use {
    /// The filter that `text` needs first, if this use would misread it.
    pub(super) fn filter_for(self, text: &str) -> Option<&'static str> {
        match (self, flag_in(text)) {
            (Self::AsANumber | Self::BesideAName, _) if is_a_number(text) => Some("float"),
            (Self::AsANumber, Some(_)) => Some("bool"),
            (Self::AsAFlag, Some(false)) if !text.trim().is_empty() => Some("bool"),
            _ => None,
        }
    }
}

pub(crate) fn flag_in(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" | "" => Some(false),
        _ => None,
    }
}

/// The `bool` filter.
pub(super) fn to_flag(value: &Value) -> Result<bool, Error> {
    match value.as_str() {
        Some(text) => flag_in(text).ok_or_else(|| misfit(format!("`{text}` is neither true nor false"))),
        None if value.is_undefined() => Err(ErrorKind::UndefinedError.into()),
        None => Ok(value.is_true()),
    }
}

/// The `float` filter, for which a null or a NaN is no number.
pub(super) fn to_number(state: &minijinja::State, value: &Value) -> Result<Value, Error> {
    let number = minijinja::filters::float(state, value)?;
    let is_one = !value.is_none() && f64::try_from(number.clone()).is_ok_and(f64::is_finite);
    if is_one { Ok(number) } else { Err(misfit(format!("`{value}` is not a number"))) }
}

/// The `int` filter, which does not drop a cell's cents.
pub(super) fn to_whole(state: &minijinja::State, value: &Value) -> Result<Value, Error> {
    to_number(state, value)?;
    match value.as_str().filter(|text| text.parse::<f64>().is_ok_and(|number| number.fract() != 0.0)) {
        Some(text) => Err(misfit(format!("`{text}` is not a whole number; use `| float`"))),
        None => minijinja::filters::int(state, value),
    }
}

fn misfit(why: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, why)
}
