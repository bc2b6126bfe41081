//! Templates, parsed once into literal, `${VAR}` and `{{binding}}` parts, so that no value is scanned again.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::{Problem, Result, json, text};

/// A scenario's `vars`.
pub type Vars = Map<String, Value>;

/// A text with its variables already filled in, and places for bindings.
#[derive(Debug, Clone, Default)]
pub struct Template(Vec<Part>);

#[derive(Debug, Clone)]
enum Part {
    Literal(String),
    Variable(String),
    Binding(Binding),
    /// `{{goal | json}}`.
    GoalAsJson,
    /// `{{vars.NAME}}`.
    Var(String),
    /// `{{pause.NAME}}`.
    Pause(String),
    Role,
    Content,
    MessageId,
}

/// A value of the attempt that a template can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Goal,
    Session,
    Conversation,
    Handle,
    ScenarioId,
    RunId,
    Attempt,
    Turn,
    Slot,
    Workdir,
    Messages,
    McpConfig,
    ToolsUrl,
    ModelUrl,
    Traceparent,
}

const BINDINGS: [(&str, Binding); 15] = [
    ("goal", Binding::Goal),
    ("session", Binding::Session),
    ("conversation", Binding::Conversation),
    ("handle", Binding::Handle),
    ("scenario_id", Binding::ScenarioId),
    ("run_id", Binding::RunId),
    ("attempt", Binding::Attempt),
    ("turn", Binding::Turn),
    ("slot", Binding::Slot),
    ("workdir", Binding::Workdir),
    ("messages", Binding::Messages),
    ("mcp_config", Binding::McpConfig),
    ("tools_url", Binding::ToolsUrl),
    ("model_url", Binding::ModelUrl),
    ("traceparent", Binding::Traceparent),
];

#[rustfmt::skip]
const PAUSE_VALUES: [&str; 15] = [
    "id", "call_id", "tool", "item", "reason", "approved", "arguments", "arguments_text", "asked_text", "answer",
    "answers", "by_id", "each", "result", "result_text",
];

/// The values of the bindings for one request.
#[derive(Debug, Clone, Default)]
pub struct Bindings {
    pub goal: String,
    pub session: String,
    pub conversation: String,
    pub handle: String,
    pub scenario_id: String,
    pub run_id: String,
    pub attempt: u32,
    pub turn: usize,
    pub slot: usize,
    pub workdir: String,
    pub mcp_config: String,
    pub tools_url: String,
    pub model_url: String,
    pub traceparent: String,
    pub messages: Vec<Value>,
    pub vars: Arc<Vars>,
    pub message: Option<Box<MessageBindings>>,
    /// The values of `{{pause.NAME}}`.
    pub pause: Value,
    /// Where the turn answers a pause: by which of the profile's ways.
    pub answers_by: Option<usize>,
}

/// The values that only the template of one message has.
#[derive(Debug, Clone)]
pub struct MessageBindings {
    pub(crate) role: String,
    pub(crate) content: String,
    pub(crate) id: String,
}

impl Binding {
    pub(crate) fn all() -> [Self; 15] {
        BINDINGS.map(|(_, binding)| binding)
    }

    pub(crate) fn is_named(name: &str) -> bool {
        BINDINGS.iter().any(|(known, _)| *known == name)
    }

    /// The refusal of this binding in a place where it would be sent empty.
    pub(crate) fn has_no_value(self) -> Problem {
        let name = BINDINGS.iter().find(|(_, binding)| *binding == self).map_or("", |(name, _)| name);
        Problem::new(format!("`{{{{{name}}}}}` has no value here, so it would be sent empty"))
            .remedy("Remove it. docs/profiles.md says where each binding has a value.")
    }
}

/// Which of a scenario's `vars` a profile sends. The others can change without changing what the agent is asked.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct SentVars {
    /// Hooks and scripts are given them all.
    pub(crate) all: bool,
    pub(crate) names: Vec<String>,
}

impl SentVars {
    pub fn of(&self, vars: &Vars) -> Vars {
        let named = self.names.iter().filter_map(|name| Some((name.clone(), var(vars, name)?.clone())));
        if self.all { vars.clone() } else { named.collect() }
    }
}

/// The value that `{{vars.NAME}}` stands for. A dot leads into a map or a list.
pub fn var<'a>(vars: &'a Vars, name: &str) -> Option<&'a Value> {
    vars.get(name).or_else(|| {
        let (outer, inner) = name.split_once('.')?;
        vars.get(outer)?.pointer(&format!("/{}", inner.replace('.', "/")))
    })
}

/// The refusal of a `{{vars.NAME}}` in `reader` that would be sent empty.
pub fn no_such_var(name: &str, reader: &str) -> Problem {
    Problem::new(format!("{reader} reads `{{{{vars.{name}}}}}`, which has no value"))
        .remedy(format!("Give `{name}` under `vars`, or as a column of `each`."))
}

impl Bindings {
    /// The text of a part that is a value of the attempt's.
    fn text_of(&self, part: &Part) -> Option<Cow<'_, str>> {
        match part {
            Part::Binding(binding) => Some(self.text(*binding)),
            Part::GoalAsJson => Some((&self.goal).into()),
            Part::Var(name) => Some(
                var(&self.vars, name).filter(|value| !value.is_null()).map(json::as_text).unwrap_or_default().into(),
            ),
            Part::Pause(name) => Some(json::as_text(self.of_the_pause(name)).into()),
            Part::Role => Some((&self.message.as_ref()?.role).into()),
            Part::Content => Some((&self.message.as_ref()?.content).into()),
            Part::MessageId => Some((&self.message.as_ref()?.id).into()),
            Part::Literal(_) | Part::Variable(_) => None,
        }
    }

    fn of_the_pause(&self, name: &str) -> &Value {
        name.split('.').fold(&self.pause, |value, key| key.parse::<usize>().map_or_else(|_| &value[key], |n| &value[n]))
    }

    fn text(&self, binding: Binding) -> Cow<'_, str> {
        match binding {
            Binding::Goal => (&self.goal).into(),
            Binding::Session => (&self.session).into(),
            Binding::Conversation => (&self.conversation).into(),
            Binding::Handle => (&self.handle).into(),
            Binding::ScenarioId => (&self.scenario_id).into(),
            Binding::RunId => (&self.run_id).into(),
            Binding::Workdir => (&self.workdir).into(),
            Binding::McpConfig => (&self.mcp_config).into(),
            Binding::ToolsUrl => (&self.tools_url).into(),
            Binding::ModelUrl => (&self.model_url).into(),
            Binding::Traceparent => (&self.traceparent).into(),
            Binding::Attempt => self.attempt.to_string().into(),
            Binding::Turn => self.turn.to_string().into(),
            Binding::Slot => self.slot.to_string().into(),
            Binding::Messages => Value::from(self.messages.clone()).to_string().into(),
        }
    }
}

/// Where a rendered template lands, which decides how values are escaped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Escaping {
    Plain,
    Json,
    Url,
    Form,
    Header,
    Markup,
    Glob,
}

/// Looks a variable up.
pub type Lookup<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// Parses templates, and remembers the variables and bindings that they use.
pub struct Scope<'a> {
    lookup: Lookup<'a>,
    pub variables: IndexMap<String, Option<String>>,
    pub(crate) used: Vec<Binding>,
    pub(crate) used_vars: Vec<String>,
    /// While the template of a message is parsed: whether it has named `{{content}}`.
    sends_content: Option<bool>,
    has_a_pause: bool,
}

impl<'a> Scope<'a> {
    pub fn new(lookup: Lookup<'a>) -> Self {
        Self {
            lookup,
            variables: IndexMap::new(),
            used: Vec::new(),
            used_vars: Vec::new(),
            sends_content: None,
            has_a_pause: false,
        }
    }

    /// Compiles something for a place where the `unbound` bindings have no value, and refuses them.
    pub(crate) fn without<T>(
        &mut self,
        unbound: &[Binding],
        compile: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.used.len();
        let compiled = compile(self)?;
        match self.used[before..].iter().find(|binding| unbound.contains(binding)) {
            Some(binding) => Err(binding.has_no_value()),
            None => Ok(compiled),
        }
    }

    /// Compiles something that serves the whole run, and so has variables alone.
    pub(crate) fn before_any_attempt<T>(&mut self, compile: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.used_vars.len();
        let compiled = self.without(&Binding::all(), compile)?;
        match self.used_vars.get(before) {
            Some(name) => Err(Problem::new(format!("`{{{{vars.{name}}}}}` has no value here, before any scenario"))
                .remedy("Use a variable, as in ${NAME}.")),
            None => Ok(compiled),
        }
    }

    /// Compiles a part of the answer to a pause.
    pub(crate) fn with_a_pause<T>(&mut self, compile: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.has_a_pause = true;
        let compiled = compile(self);
        self.has_a_pause = false;
        compiled
    }

    pub(crate) fn is_set(&self, name: &str) -> bool {
        (self.lookup)(name).is_some_and(|value| !value.is_empty())
    }

    pub(crate) fn variable(&mut self, name: &str) -> Option<String> {
        self.variables.entry(name.to_owned()).or_insert_with(|| (self.lookup)(name)).clone()
    }

    /// `$${` stands for a literal `${`, and `{{{{` for a literal `{{`.
    pub fn parse(&mut self, source: &str) -> Result<Template> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        let mut rest = source;
        while let Some(next) = rest.chars().next() {
            if let Some((written, after)) = [("$${", "${"), ("{{{{", "{{")]
                .into_iter()
                .find_map(|(escape, written)| Some((written, rest.strip_prefix(escape)?)))
            {
                literal.push_str(written);
                rest = after;
            } else if let Some((part, after)) = self.placeholder(rest)? {
                if !literal.is_empty() {
                    parts.push(Part::Literal(std::mem::take(&mut literal)));
                }
                parts.push(part);
                rest = after;
            } else {
                literal.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        if !literal.is_empty() {
            parts.push(Part::Literal(literal));
        }
        Ok(Template(parts))
    }

    fn placeholder<'s>(&mut self, text: &'s str) -> Result<Option<(Part, &'s str)>> {
        let enclosed = |open: &str, close: &str, also: &[char]| {
            let inner = text.strip_prefix(open)?;
            let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && !also.contains(&c))?;
            let name = inner[..end].trim();
            (!name.is_empty()).then_some((name, inner[end..].strip_prefix(close)?))
        };
        if let Some((name, after)) = enclosed("${", "}", &[]) {
            let value = self.variable(name).unwrap_or_else(|| format!("${{{name}}}"));
            return Ok(Some((Part::Variable(value), after)));
        }
        let of_vars = text.strip_prefix("{{").and_then(|inner| inner.trim_start().strip_prefix("vars."));
        if let Some((name, after)) = of_vars.and_then(|inner| inner.split_once("}}")) {
            self.used_vars.push(name.trim().to_owned());
            return Ok(Some((Part::Var(name.trim().to_owned()), after)));
        }
        if let Some((name, after)) = enclosed("{{", "}}", &[' ', '|'])
            && name.replace(' ', "") == "goal|json"
        {
            self.used.push(Binding::Goal);
            return Ok(Some((Part::GoalAsJson, after)));
        }
        let Some((name, after)) = enclosed("{{", "}}", &[' ', '.', '-']) else { return Ok(None) };
        if let Some(path) = name.strip_prefix("pause.").filter(|_| self.has_a_pause) {
            if !PAUSE_VALUES.contains(&path.split('.').next().unwrap_or_default()) {
                return Err(Problem::new(format!("a pause has no `{path}`"))
                    .remedy(format!("It has {}.", PAUSE_VALUES.join(", "))));
            }
            return Ok(Some((Part::Pause(path.to_owned()), after)));
        }
        match (name, &mut self.sends_content) {
            ("role", Some(_)) => return Ok(Some((Part::Role, after))),
            ("message_id", Some(_)) => return Ok(Some((Part::MessageId, after))),
            ("content", Some(sends_content)) => {
                *sends_content = true;
                return Ok(Some((Part::Content, after)));
            }
            _ => {}
        }
        let Some((_, binding)) = BINDINGS.into_iter().find(|(known, _)| *known == name) else {
            let nearest = text::nearest(name, BINDINGS.map(|(known, _)| known)).map_or("goal", |(known, _)| known);
            return Err(Problem::new(format!("unknown binding `{{{{{name}}}}}`"))
                .remedy(format!("The nearest is `{{{{{nearest}}}}}`. A scenario's own value is `{{{{vars.{name}}}}}`. Write `{{{{{{{{` for a literal `{{{{`.")));
        };
        self.used.push(binding);
        Ok(Some((Part::Binding(binding), after)))
    }

    pub(crate) fn parse_each(&mut self, sources: &[String]) -> Result<Vec<Template>> {
        sources.iter().enumerate().map(|(n, source)| self.parse(source).map_err(|p| p.at(n))).collect()
    }

    pub(crate) fn parse_map(&mut self, sources: &IndexMap<String, String>) -> Result<Vec<(String, Template)>> {
        sources.iter().map(|(name, source)| Ok((name.clone(), self.parse(source).map_err(|p| p.at(name))?))).collect()
    }

    /// Parses the template of one item of `{{messages}}`.
    pub(crate) fn parse_message(&mut self, source: &Value) -> Result<JsonTemplate> {
        self.sends_content = Some(false);
        let unbound = [Binding::Goal, Binding::Messages, Binding::Handle, Binding::Traceparent];
        let parsed = self.without(&unbound, |scope| scope.parse_json(source));
        let sends_content = self.sends_content.take();
        if parsed.is_ok() && sends_content == Some(false) {
            return Err(Problem::new("the message never holds what was said").remedy("Put \"{{content}}\" in it."));
        }
        parsed
    }

    pub(crate) fn parse_json(&mut self, source: &Value) -> Result<JsonTemplate> {
        Ok(match source {
            Value::String(text) => JsonTemplate::Text(self.parse(text)?),
            Value::Array(items) => {
                let items = items.iter().enumerate().map(|(n, item)| self.parse_json(item).map_err(|p| p.at(n)));
                JsonTemplate::List(items.collect::<Result<_>>()?)
            }
            Value::Object(map) => {
                let entry =
                    |(key, item): (&String, _)| Ok((key.clone(), self.parse_json(item).map_err(|p| p.at(key))?));
                JsonTemplate::Map(map.iter().map(entry).collect::<Result<_>>()?)
            }
            other => JsonTemplate::Fixed(other.clone()),
        })
    }
}

/// `text` as a template that renders to exactly that text, but for the known bindings in it.
pub fn literal(text: &str) -> String {
    let escaped = text.replace("{{", "{{{{");
    let bound = BINDINGS
        .iter()
        .fold(escaped, |text, (name, _)| text.replace(&format!("{{{{{{{{{name}}}}}"), &format!("{{{{{name}}}}}")));
    let mut pieces = bound.split("${");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + if piece.starts_with('{') { "${" } else { "$${" } + piece)
}

/// The text that a template with no variables or bindings stands for.
pub fn unescape(source: &str) -> String {
    source.replace("$${", "${").replace("{{{{", "{{")
}

impl Template {
    /// Whether it renders alike for every attempt.
    pub(crate) fn is_fixed(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Literal(_) | Part::Variable(_)))
    }

    /// Renders with no escaping, for an argument or a field that is encoded later.
    pub fn plain(&self, bindings: &Bindings) -> String {
        self.render(bindings, Escaping::Plain)
    }

    /// The `.` or `..` that a binding put into the path of `address`. No escaping keeps one from being resolved.
    pub(crate) fn dot_segment<'a>(&self, bindings: &Bindings, address: &'a str) -> Option<&'a str> {
        let path = address.split(['?', '#']).next().unwrap_or_default();
        let dots = path.split('/').find(|segment| [".", ".."].contains(segment))?;
        let is_dots = |part: &Part| bindings.text_of(part).is_some_and(|text| [".", ".."].contains(&&*text));
        self.0.iter().any(is_dots).then_some(dots)
    }

    pub(crate) fn render(&self, bindings: &Bindings, escaping: Escaping) -> String {
        let mut out = String::new();
        for part in &self.0 {
            match (part, escaping) {
                (Part::Literal(text), _) | (Part::Variable(text), Escaping::Header) => out.push_str(text),
                // Ahead of the query, a variable may be a whole base URL.
                (Part::Variable(text), Escaping::Url) if !out.contains('?') => out.push_str(text),
                (Part::Variable(text), _) => out.push_str(&escape(text, escaping)),
                (Part::Binding(Binding::Messages), Escaping::Json) => out.push_str(&bindings.text(Binding::Messages)),
                _ => out.push_str(&escape(&bindings.text_of(part).unwrap_or_default(), escaping)),
            }
        }
        out
    }

    pub fn uses(&self, binding: Binding) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Binding(used) if *used == binding))
    }

    pub(crate) fn uses_vars(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Var(_)))
    }

    pub(crate) fn starts_with(&self, binding: Binding) -> bool {
        matches!(self.0.first(), Some(Part::Binding(first)) if *first == binding)
    }
}

fn escape(value: &str, escaping: Escaping) -> Cow<'_, str> {
    match escaping {
        Escaping::Plain => value.into(),
        Escaping::Json => text::escape_json(value).into(),
        Escaping::Url | Escaping::Form => text::escape_url(value).into(),
        Escaping::Header => percent_encoding::utf8_percent_encode(value, percent_encoding::CONTROLS).into(),
        Escaping::Markup => text::escape_markup(value).into(),
        Escaping::Glob => globset::escape(value).into(),
    }
}

/// A JSON value whose strings are templates, so that no value needs escaping.
#[derive(Debug, Clone)]
pub(crate) enum JsonTemplate {
    Fixed(Value),
    Text(Template),
    List(Vec<JsonTemplate>),
    Map(Vec<(String, JsonTemplate)>),
}

impl JsonTemplate {
    pub(crate) fn render(&self, bindings: &Bindings) -> Value {
        match self {
            Self::Fixed(value) => value.clone(),
            _ if self.is_messages() => bindings.messages.clone().into(),
            Self::Text(template) => match template.0.as_slice() {
                [Part::Var(name)] => var(&bindings.vars, name).cloned().unwrap_or_default(),
                [Part::Pause(name)] => bindings.of_the_pause(name).clone(),
                [Part::GoalAsJson] => {
                    let parsed = json::parse(&bindings.goal).ok().filter(|goal| goal.is_object() || goal.is_array());
                    parsed.unwrap_or_else(|| bindings.goal.as_str().into())
                }
                _ => template.plain(bindings).into(),
            },
            Self::Map(entries) => entries.iter().map(|(key, item)| (key.clone(), item.render(bindings))).collect(),
            Self::List(items) => items
                .iter()
                .flat_map(
                    |item| if item.is_messages() { bindings.messages.clone() } else { vec![item.render(bindings)] },
                )
                .collect(),
        }
    }

    fn is_messages(&self) -> bool {
        matches!(self, Self::Text(template) if template.0.len() == 1 && template.uses(Binding::Messages))
    }
}
