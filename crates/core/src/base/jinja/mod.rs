//! A suite's Jinja templates. What an expression gives is data: it is escaped for its place, and never rendered again.

mod text_cells;

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Expression, Output, State, UndefinedBehavior};
use serde_json::{Map, Value, json};

use crate::yaml::{Content, Node, Reading};
use crate::{Problem, Result, text};

pub(crate) use text_cells::flag_in;

/// Bounds the loops of one template.
const MOST_STEPS: u64 = 1_000_000;
const MOST_BYTES: usize = 16 << 20;
/// The compiler recurses once for each.
const MOST_OPERATORS: usize = 300;
/// No template can name this.
const SPELLINGS: &str = " spellings";

/// One templated value.
pub struct Template {
    pub source: String,
    pub(crate) place: Place,
    /// The names that it reads.
    pub(crate) names: HashSet<String>,
    unconverted: Vec<(String, text_cells::Use)>,
    added: Vec<[String; 2]>,
    form: Form,
}

enum Form {
    /// One whole expression, whose value keeps its type.
    Whole(Expression<'static, 'static>),
    /// An environment that holds the template under its place's name.
    Text(Box<Environment<'static>>),
}

/// What a rendered value is used as, which decides what in it could be taken for more than data.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Text,
    /// Text that a check looks for.
    Test,
    Regex,
    JsonPath,
    ToolName,
    Arguments,
}

/// The values that templates can name: each by itself, and all of them as `vars`.
pub struct Context {
    values: minijinja::Value,
}

/// Why a template gave no value.
pub enum Fault {
    /// A mistake in the suite, whatever the row.
    UnknownName(Problem),
    /// The values do not fit the template.
    Misfit(Problem),
}

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_keep_trailing_newline(true);
    environment.set_fuel(Some(MOST_STEPS));
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
    environment.set_formatter(write_value);
    environment.add_filter("bool", text_cells::to_flag);
    environment.add_filter("float", text_cells::to_number);
    environment.add_filter("int", text_cells::to_whole);
    environment
});

pub fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

impl Template {
    pub fn compile(source: &str, place: Place) -> Result<Self> {
        let invalid = |error: Error| {
            Problem::new(format!("`{}` is not a Jinja template: {}", text::clip(source.trim(), 80), reason(&error)))
                .remedy("Text that holds `{{`, `{%` or `{#` goes between {% raw %} and {% endraw %}.")
        };
        if text_cells::most_operators(source) > MOST_OPERATORS {
            let problem = Problem::new(format!("an expression has more than {MOST_OPERATORS} operators and filters"));
            return Err(problem.remedy("Work parts of it out under `vars`."));
        }
        let keeps_type = matches!(place, Place::Text | Place::Test | Place::Arguments);
        let whole = whole_expression(source).filter(|_| keeps_type);
        let (mut names, form) =
            match whole.and_then(|whole| ENVIRONMENT.compile_expression_owned(whole.to_owned()).ok()) {
                Some(expression) => (expression.undeclared_variables(false), Form::Whole(expression)),
                None => {
                    let mut environment = ENVIRONMENT.clone();
                    environment.add_template_owned(place.name(), source.to_owned()).map_err(invalid)?;
                    let names = environment.get_template(place.name()).map_err(invalid)?.undeclared_variables(false);
                    (names, Form::Text(Box::new(environment)))
                }
            };
        names.retain(|name| name == "range" || ENVIRONMENT.globals().all(|(global, _)| global != name));
        if source.contains("range(") {
            names.remove("range");
        }
        let unconverted = text_cells::unconverted_names(source);
        Ok(Self { source: source.to_owned(), place, names, unconverted, added: text_cells::added_names(source), form })
    }

    /// Refuses a name that is neither in `context` nor among `later`, unless the template provides for its absence.
    pub(crate) fn ensure_names(&self, context: &Context, later: &[String]) -> Result<(), Fault> {
        let is_unknown = |name: &&String| !context.has(name) && !later.contains(name);
        let Some(name) = self.names.iter().filter(is_unknown).min() else { return Ok(()) };
        if ["default", "defined", "d("].iter().any(|word| self.source.replace(name.as_str(), "").contains(word)) {
            return Ok(());
        }
        let known: Vec<_> = context.names().into_iter().chain(later.iter().cloned()).collect();
        // In `{{ order-id }}`, Jinja reads the column's name as a sum.
        let as_typed =
            known.iter().find(|own| !is_name(own) && own.contains(name.as_str()) && self.source.contains(*own));
        let nearest = || text::nearest(name, known.iter().map(String::as_str)).map(|(nearest, _)| nearest);
        let remedy = match as_typed.map(String::as_str).or_else(nearest) {
            Some(nearest) if !is_name(nearest) => format!("The nearest is written `{}`.", naming(nearest)),
            Some(nearest) => format!("The nearest is `{nearest}`."),
            None => "Give it under `vars`, as a column of `each`, or by a `capture` in an earlier turn.".to_owned(),
        };
        Err(Fault::UnknownName(Problem::new(format!("unknown name `{name}` in a template")).remedy(remedy)))
    }

    pub fn render(&self, context: &Context) -> Result<Content, Fault> {
        self.ensure_names(context, &[])?;
        self.ensure_converted(context).map_err(Fault::Misfit)?;
        let rendered = match &self.form {
            Form::Whole(expression) => expression.eval(&context.values).and_then(|value| self.typed(&value, context)),
            Form::Text(environment) => environment.get_template(self.place.name()).and_then(|template| {
                let mut text = Bounded::default();
                template.render_captured_to(&context.values, &mut text)?;
                Ok(Content::Scalar(String::from_utf8_lossy(&text.0).into_owned(), Reading::Text))
            }),
        };
        rendered.map_err(|error| {
            let source = text::clip(self.source.trim(), 80);
            match error.kind() {
                ErrorKind::UndefinedError => Fault::UnknownName(
                    Problem::new(format!("`{source}` names something that has no value"))
                        .remedy("Check its spelling, or give it a `| default(…)`."),
                ),
                ErrorKind::WriteFailure => {
                    Fault::Misfit(Problem::new(format!("`{source}` renders more than the limit of 16 MiB")))
                }
                ErrorKind::UnknownFilter
                | ErrorKind::UnknownTest
                | ErrorKind::UnknownFunction
                | ErrorKind::UnknownMethod => {
                    Fault::UnknownName(Problem::new(format!("`{source}`: {}", reason(&error))))
                }
                _ => Fault::Misfit(Problem::new(format!("`{source}` cannot be rendered: {}", reason(&error)))),
            }
        })
    }

    fn ensure_converted(&self, context: &Context) -> Result<()> {
        for (name, used) in &self.unconverted {
            let value = context.values.get_attr(name).unwrap_or_default();
            if let Some(filter) = value.as_str().and_then(|text| used.filter_for(text)) {
                let problem =
                    Problem::new(format!("`{name}` is the text \"{value}\", which this template would misread"));
                return Err(problem.remedy(format!("Write `{name} | {filter}`.")));
            }
        }
        let holds_a_number = |name: &String| {
            context.values.get_attr(name).is_ok_and(|value| value.as_str().is_some_and(text_cells::is_a_number))
        };
        match self.added.iter().find(|pair| pair.iter().all(holds_a_number)) {
            Some([one, other]) => Err(Problem::new(format!("`{one}` and `{other}` are texts, which `+` would join"))
                .remedy(format!(
                    "Write `{one} | float + {other} | float` to add them, or `{one} ~ {other}` to join them."
                ))),
            None => Ok(()),
        }
    }

    fn typed(&self, value: &minijinja::Value, context: &Context) -> Result<Content, Error> {
        if let Some(text) = value.as_str() {
            return Ok(Content::Scalar(text.to_owned(), Reading::Text));
        }
        let data = to_json(value)?;
        let holds_a_matcher = self.place == Place::Arguments && data.to_string().contains("\"$");
        Ok(match data {
            // The items of `$in` are compared as they are.
            _ if holds_a_matcher => Node::of(&json!({"$in": [data]})).content,
            Value::Number(_) => {
                let spellings = context.values.get_attr(SPELLINGS).ok();
                Content::Scalar(as_text(value, spellings)?, Reading::Typed(data))
            }
            _ => Node::of(&data).content,
        })
    }
}

/// A var that holds a number as text, and that `source` compares or computes with as it is.
pub fn text_used_as_a_number(source: &str, vars: &Map<String, Value>) -> Option<String> {
    let is_misread = |(name, used): &(String, text_cells::Use)| {
        vars.get(name).and_then(Value::as_str).is_some_and(|text| used.filter_for(text) == Some("float"))
    };
    text_cells::unconverted_names(source).into_iter().find(is_misread).map(|(name, _)| name)
}

/// The expression of a template that is nothing else.
pub fn whole_expression(source: &str) -> Option<&str> {
    let inner = source.strip_prefix("{{")?.strip_suffix("}}")?;
    // An expression that closes early is followed by text, and the library panics on it as one.
    let depths = inner.chars().scan(0, |depth, c| {
        *depth += i32::from(c == '{') - i32::from(c == '}');
        Some(*depth)
    });
    let is_balanced = depths.min() >= Some(0) || !inner.contains("}}");
    (!inner.contains("{{") && is_balanced && !inner.starts_with(['-', '+']) && !inner.ends_with(['-', '+']))
        .then(|| inner.trim())
}

/// Whether a template can write `text` as it is.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The expression for the var or column `name`.
pub(crate) fn naming(name: &str) -> String {
    if is_name(name) { name.to_owned() } else { format!("vars[{}]", json!(name)) }
}

impl Context {
    /// `spellings` are the numbers that were not typed in their shortest form, such as `2.50`.
    pub fn new(vars: &Map<String, Value>, spellings: &BTreeMap<String, String>) -> Self {
        let mut values: BTreeMap<_, _> =
            vars.iter().map(|(name, value)| (name.clone(), minijinja::Value::from_serialize(value))).collect();
        let all = minijinja::Value::from(values.clone());
        values.entry("vars".into()).or_insert(all);
        if !spellings.is_empty() {
            values.insert(SPELLINGS.into(), spellings.clone().into());
        }
        Self { values: values.into() }
    }

    fn has(&self, name: &str) -> bool {
        self.values.get_attr(name).is_ok_and(|value| !value.is_undefined())
    }

    fn names(&self) -> Vec<String> {
        let names = self.values.try_iter().into_iter().flatten().map(|name| name.to_string());
        names.filter(|name| name != "vars" && name != SPELLINGS).collect()
    }
}

impl Fault {
    pub(crate) fn into_problem(self) -> Problem {
        let (Self::UnknownName(problem) | Self::Misfit(problem)) = self;
        problem
    }

    pub(crate) fn map(self, change: impl FnOnce(Problem) -> Problem) -> Self {
        match self {
            Self::UnknownName(problem) => Self::UnknownName(change(problem)),
            Self::Misfit(problem) => Self::Misfit(change(problem)),
        }
    }
}

impl Place {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Test | Self::Arguments => "check",
            Self::Regex => "pattern",
            Self::JsonPath => "path",
            Self::ToolName => "tool's name",
        }
    }
}

/// Takes what a template renders, up to the limit.
#[derive(Default)]
struct Bounded(Vec<u8>);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MOST_BYTES {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn write_value(out: &mut Output, state: &State, value: &minijinja::Value) -> Result<(), Error> {
    let data = as_text(value, value.is_number().then(|| state.lookup(SPELLINGS)).flatten())?;
    let place = state.name();
    let refuse = |why: String| Err(Error::new(ErrorKind::InvalidOperation, why));
    let steers = (place == Place::ToolName.name() && data.contains(['*', '?']))
        || (place == Place::JsonPath.name()
            && (data.contains(['*', '\'', '"', '\\', '[', ']', '$']) || data.contains("..")));
    let is_left_out = value.is_undefined() && place == Place::Test.name();
    let written = match data {
        // Without it, the rest may match anything.
        _ if place != Place::Text.name() && data.trim().is_empty() && !is_left_out => {
            return refuse(format!("a value in the {place} is empty; where one may be, write `{{{{ x if x }}}}`"));
        }
        _ if place != Place::Text.name() && value.kind() == ValueKind::Seq => {
            return refuse("a list would be searched for as its JSON; add `| join` or `| tojson`".into());
        }
        _ if value.is_safe() => data,
        _ if steers => return refuse(format!("`{data}` would act as a pattern; add `| safe` if it is meant as one")),
        _ if place == Place::Regex.name() => fancy_regex::escape(&data).replace('-', "\\-"),
        _ => data,
    };
    out.write_str(&written).map_err(Error::from)
}

fn as_text(value: &minijinja::Value, spellings: Option<minijinja::Value>) -> Result<String, Error> {
    if let Some(text) = value.as_str() {
        return Ok(text.to_owned());
    }
    // `a if b`, with no `else`, gives an undefined value on purpose. Any other has been refused by now.
    if value.is_none() || value.is_undefined() {
        return Ok(String::new());
    }
    let shortest = to_json(value)?.to_string();
    let as_typed = spellings.and_then(|spellings| Some(spellings.get_attr(&shortest).ok()?.as_str()?.to_owned()));
    Ok(as_typed.unwrap_or(shortest))
}

fn to_json(value: &minijinja::Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Seq | ValueKind::Iterable => value.try_iter()?.map(|item| to_json(&item)).collect(),
        ValueKind::Map => {
            value.try_iter()?.map(|key| Ok((key.to_string(), to_json(&value.get_item(&key)?)?))).collect()
        }
        // A number that 64 bits cannot hold is kept as its digits, as it is in evidence.
        _ => Ok(serde_json::to_value(value).unwrap_or_else(|_| value.to_string().into())),
    }
}

fn reason(error: &Error) -> String {
    text::clip(&error.detail().map_or_else(|| error.kind().to_string(), str::to_owned), 200)
}

/// `source` for a reader, with each `{{ name }}` that has no value yet as `<name>`.
pub(crate) fn in_words(source: &str) -> String {
    let mut pieces = source.split("{{");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |shown, piece| match piece.split_once("}}") {
        Some((expression, rest)) => format!("{shown}<{}>{rest}", expression.trim()),
        None => format!("{shown}{{{{{piece}"),
    })
}
