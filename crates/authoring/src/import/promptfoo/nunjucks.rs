//! Renders promptfoo's templates as it would, and keeps one as a suite's template only where both give the same text.

use std::collections::HashMap;

use minijinja::value::ValueKind;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

use crate::import::draft::Remarking;
use crate::import::draft::{Carried, literal};
use rook_core::jinja::{self, Context, Template};
use rook_core::template::Vars;
use rook_core::text;
use rook_core::yaml::{Content, Place};

/// Each template that has been compiled so far, for either engine.
pub(super) struct Nunjucks {
    environment: Environment<'static>,
    in_a_suite: HashMap<(String, bool), Option<Template>>,
}

impl Default for Nunjucks {
    fn default() -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_keep_trailing_newline(true);
        environment.set_fuel(Some(1_000_000));
        environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
        environment.set_formatter(|out, _, value| Ok(out.write_str(&as_javascript_prints(value))?));
        let dump = |value: &minijinja::Value, indent: Option<usize>| match indent {
            _ if value.is_undefined() => String::new(),
            Some(1..) => format!("{:#}", serde_json::json!(value)),
            _ => serde_json::json!(value).to_string(),
        };
        environment.add_filter("dump", dump);
        environment.add_filter("length", |value: &minijinja::Value| value.len().unwrap_or(0));
        Self { environment, in_a_suite: HashMap::new() }
    }
}

impl Nunjucks {
    pub(super) fn render(&mut self, source: &str, vars: &Vars, place: &Place) -> Carried<String> {
        if !jinja::is_template(source) {
            return Ok(source.to_owned());
        }
        let names = self.names(source, place)?;
        for name in &names {
            let is_empty =
                vars.get(name).is_some_and(|own| (own.is_array() || own.is_object()) && rook_core::json::is_blank(own));
            let why = match name.as_str() {
                _ if is_empty && source.contains("if ") => "which is empty, and so true in Nunjucks and false in Jinja",
                _ if vars.contains_key(name) => continue,
                "env" => "and a scenario holds no environment variable; name it in the profile, as ${NAME}",
                "_conversation" => "which ties tests together; write them as the `turns` of one scenario",
                _ => continue,
            };
            return Err(place.loss(format!("the template reads `{name}`, {why}")));
        }
        if reads_length(source, vars) {
            return Err(place.loss("the template reads `.length`, which Jinja does not have; write `| length`"));
        }
        if let Some(name) = jinja::text_used_as_a_number(source, vars) {
            return Err(place.loss(format!("the template uses the text `{name}` as a number; write `{name} | float`")));
        }
        let mut context: HashMap<_, _> = vars.iter().map(|(name, own)| (name.as_str(), own.clone())).collect();
        // This is how a name with a space in it is written.
        if source.contains("vars[\"") {
            context.entry("vars").or_insert_with(|| vars.clone().into());
        }
        let rendered = self.environment.get_template(source).and_then(|template| template.render(context));
        rendered.map_err(|error| unrendered(source, &error, place))
    }

    /// `value` with each of its texts rendered.
    pub(super) fn render_all(&mut self, value: &Value, vars: &Vars, place: &Place) -> Carried<Value> {
        match value {
            Value::String(source) => self.render(source, vars, place).map(Value::from),
            Value::Array(items) => items.iter().map(|item| self.render_all(item, vars, place)).collect(),
            Value::Object(map) => {
                map.iter().map(|(key, item)| Ok((key.clone(), self.render_all(item, vars, place)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }

    fn names(&mut self, source: &str, place: &Place) -> Carried<Vec<String>> {
        if self.environment.get_template(source).is_err() {
            let added = self.environment.add_template_owned(source.to_owned(), source.to_owned());
            added.map_err(|error| unrendered(source, &error, place))?;
        }
        let names = self.environment.get_template(source).map(|template| template.undeclared_variables(false));
        let mut names = Vec::from_iter(names.unwrap_or_default());
        names.sort();
        Ok(names)
    }

    /// The names that `source` prints, with no provision for their absence, and that `vars` lacks.
    pub(super) fn missing(&mut self, source: &str, vars: &Vars, place: &Place) -> Vec<String> {
        let mut names =
            if jinja::is_template(source) { self.names(source, place).unwrap_or_default() } else { Vec::new() };
        let guards: Vec<_> = tags(source).filter(|tag| is_a_guard(tag)).collect();
        names.retain(|name| !vars.contains_key(name) && name != "vars" && !guards.iter().any(|tag| tag.contains(name)));
        names
    }

    /// An expression that prints nothing beside other text, with no provision for that.
    pub(super) fn blank_part(&mut self, source: &str, vars: &Vars, place: &Place) -> Option<String> {
        if source.contains("{%") || jinja::whole_expression(source.trim()).is_some() {
            return None;
        }
        let mut parts = tags(source).filter(|tag| !is_a_guard(tag)).map(|tag| format!("{{{tag}}}}}"));
        parts.find(|part| self.render(part, vars, place).is_ok_and(|text| text.trim().is_empty()))
    }

    /// What a suite holds for `source`, which promptfoo renders to `rendered`: the template itself, if it can.
    pub(super) fn for_a_suite(&mut self, source: &str, rendered: &str, vars: &Vars, is_a_test: bool) -> String {
        if !jinja::is_template(source) {
            return literal(rendered);
        }
        let place = if is_a_test { jinja::Place::Test } else { jinja::Place::Text };
        let compile = || Template::compile(&source.replace("| dump", "| tojson"), place).ok();
        let template = self.in_a_suite.entry((source.to_owned(), is_a_test)).or_insert_with(compile).as_ref();
        let is_faithful = |template: &&Template| {
            let own = template.render(&Context::new(vars, &Default::default()));
            matches!(own, Ok(Content::Scalar(text, _)) if text == rendered)
        };
        template.filter(is_faithful).map_or_else(|| literal(rendered), |template| template.source.clone())
    }
}

/// The inside of each expression and statement, which begins with the second character of its opening mark.
fn tags(source: &str) -> impl Iterator<Item = &str> {
    let after_a_brace = source.match_indices('{').map(|(at, _)| &source[at + 1..]);
    after_a_brace.filter_map(|rest| match rest.as_bytes() {
        [b'{', b'{', ..] => None,
        [b'{', ..] => Some(rest.split_once("}}")?.0),
        [b'%', ..] => Some(rest.split_once("%}")?.0),
        _ => None,
    })
}

fn is_a_guard(tag: &str) -> bool {
    let mut filters = tag.split('|').skip(1).filter_map(|filter| filter.split('(').next());
    let has_a_default = filters.any(|filter| ["default", "d"].contains(&filter.trim()));
    tag.starts_with('%') || has_a_default || tag.contains(" if ") || tag.contains(" or ")
}

/// Whether a tag reads JavaScript's `length`, and not a key of that name.
fn reads_length(source: &str, vars: &Vars) -> bool {
    let mut rests = tags(source).flat_map(|tag| tag.split(".length").skip(1));
    let is_named = rests.any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'));
    is_named && !vars.values().any(|value| value.get("length").is_some())
}

/// The template that gives one var.
pub(super) fn naming(var: &str) -> String {
    if jinja::is_name(var) { format!("{{{{ {var} }}}}") } else { format!("{{{{ vars[{}] }}}}", Value::from(var)) }
}

fn unrendered(source: &str, error: &minijinja::Error, place: &Place) -> crate::import::draft::Remark {
    let why = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
    place.loss(format!("the template `{}` cannot be read as Jinja: {why}", text::clip(&text::one_line(source), 60)))
}

fn as_javascript_prints(value: &minijinja::Value) -> String {
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => String::new(),
        ValueKind::Map => "[object Object]".into(),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter().into_iter().flatten().map(|item| as_javascript_prints(&item)).collect::<Vec<_>>().join(",")
        }
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number => value.to_string().trim_end_matches(".0").to_owned(),
        _ => value.to_string(),
    }
}
