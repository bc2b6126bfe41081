//! The HTTP provider as a profile, and the templates in any provider's config as a profile's own.

use serde_json::{Map, Value, json};

use super::provider::{Derived, Provider, Requested};
use super::scripts::Code;
use super::session::Translator;
use super::tests::Test;
use crate::import::draft::Carried;
use crate::import::draft::Remarking;
use rook_core::spec::profile::literal_credentials;
use rook_core::spec::script::Language;
use rook_core::yaml::{Node, Place};
use rook_core::{jinja, json, secret, text};

#[rustfmt::skip]
const KEYS: [&str; 10] = [
    "url", "method", "headers", "body", "queryParams", "transformResponse", "responseParser", "validateStatus", "maxRetries",
    "tokenEstimation",
];
#[rustfmt::skip]
const NOT_CARRIED: [&str; 10] = [
    "request", "multipart", "tools", "tool_choice", "session", "sessionParser", "transformRequest", "auth", "signatureAuth", "tls",
];

pub(super) fn carry(
    translator: &mut Translator,
    id: &str,
    config: &Node,
    tests: &[Test],
    provider: &mut Provider,
) -> Carried<()> {
    if let Some((key, value)) = config.entries().iter().find(|(key, _)| NOT_CARRIED.contains(&key.as_str())) {
        return Err(value.place.loss(format!("`{key}` is not carried over; write it into the profile by hand")));
    }
    let _ = translator.point_out_ignored(config, &KEYS, |_| false);
    let place = &config.place;
    let body = config.get("body").map(|body| match body.text().and_then(|text| text.strip_prefix("file://")) {
        Some(path) => translator.content(path, &body.place),
        None => Ok(body.value()),
    });
    let body = body.transpose()?;
    let mut url = config.text_at("url").unwrap_or(id).to_owned();
    let query = config.get("queryParams").map(Node::value).unwrap_or_default();
    let headers = config.get("headers").map(Node::value).unwrap_or_default();
    let mut rewriter = Rewriter { translator, tests, place, requested: Requested::default() };
    rewriter.find_goal_var(&json!([body, query, url]));

    url = rewriter.text(&url, Target::Url)?;
    for (name, value) in query.as_object().into_iter().flatten() {
        let joint = if url.contains('?') { '&' } else { '?' };
        url += &format!("{joint}{}={}", text::escape_url(name), rewriter.text(&json::as_text(value), Target::Query)?);
    }
    let mut invoke = json!({"method": config.text_at("method").unwrap_or("GET").to_uppercase(), "url": url});
    for (name, value) in headers.as_object().into_iter().flatten() {
        invoke["headers"][name] = rewriter.text(&json::as_text(value), Target::Url)?.into();
    }
    match body.filter(|_| invoke["method"] != "GET") {
        Some(Value::String(source)) => invoke["body"] = rewriter.text(&source, Target::TextBody)?.into(),
        Some(map) => invoke["body"] = rewriter.json(&map)?,
        None => {}
    }
    provider.requested = rewriter.requested;
    if let Some(rule) = config.get("validateStatus") {
        invoke
            .as_object_mut()
            .into_iter()
            .zip(ok_statuses(rule)?)
            .for_each(|(keys, ok)| _ = keys.insert("ok_statuses".into(), json!([ok])));
    }
    provider.profile = json!({"invoke": invoke});
    let written = config.get("transformResponse").or(config.get("responseParser"));
    if let Some(result) = result(translator, written)?.or_else(|| respaced_body(translator, tests)) {
        provider.profile["result"] = result;
    }
    provider.profile["error_when"] = json!({"json_path": "$.error"});
    Ok(())
}

/// The one status that `rule` accepts, or `None` where it accepts at least all that rook does.
fn ok_statuses(rule: &Node) -> Carried<Option<u16>> {
    let code = rule.text().unwrap_or_default().replace([' ', '(', ')'], "");
    let code = code.trim().trim_start_matches("status=>").trim_start_matches("status>=200&&");
    let number = |start: &str| code.strip_prefix(start)?.parse::<u16>().ok();
    match number("status===").or(number("status==")) {
        Some(only) => Ok(Some(only)),
        None if code == "true" || number("status<") >= Some(300) || number("status<=") >= Some(299) => Ok(None),
        None => Err(rule.place.loss("this `validateStatus` is not carried over; list the profile's `ok_statuses`")),
    }
}

/// promptfoo searches a JSON body as JavaScript writes it again. That matters to a text with JSON's own marks in it, or
/// with letters that a server may escape.
fn respaced_body(translator: &mut Translator, tests: &[Test]) -> Option<Value> {
    let depends_on_spacing = |test: &Test, assertion: &Node| {
        let is_code = ["javascript", "python", "llm-rubric"]
            .iter()
            .any(|kind| assertion.text_at("type").unwrap_or_default().ends_with(kind));
        let whole = assertion.value();
        let is_a_template = whole.to_string().contains("{{");
        let values = [&whole].into_iter().chain(test.vars.values().filter(|_| is_a_template));
        !is_code && values.flat_map(rook_core::json::strings).any(|text| text.contains(['"', '[']) || !text.is_ascii())
    };
    let matters = tests.iter().any(|test| test.assertions.iter().any(|assertion| depends_on_spacing(test, assertion)));
    matters.then(|| {
        let code = Code::Inline("({ output: json ?? text, error: json?.error })".into(), Language::JavaScript);
        let script = translator.modules.define("reader", &code, &[]);
        json!({"from": "script", "file": script["file"], "function": script["function"]})
    })
}

fn result(translator: &mut Translator, written: Option<&Node>) -> Carried<Option<Value>> {
    let Some(written) = written else { return Ok(None) };
    let steps = written
        .text()
        .and_then(|code| code.trim().strip_prefix("json"))
        .map(|steps| steps.replace("?.[", "[").replace("?.", "."));
    let is_a_step =
        |step: &str| jinja::is_name(step) || step.strip_suffix(']').is_some_and(|n| n.parse::<usize>().is_ok());
    let is_a_path = |steps: &String| {
        steps.starts_with(['.', '[']) && steps.split(['.', '[']).skip(1).all(is_a_step) && !steps.ends_with(".length")
    };
    if steps.as_deref() == Some("") {
        return Ok(None);
    }
    if let Some(steps) = steps.filter(is_a_path) {
        return Ok(Some(json!({"path": format!("${steps}")})));
    }
    let code = Code::of(translator.files, written, Language::JavaScript)?;
    if code.is_python() {
        return Err(written.place.loss("promptfoo reads a response only with JavaScript"));
    }
    let script = translator.modules.define("reader", &code, &[]);
    Ok(Some(json!({"from": "script", "file": script["file"], "function": script["function"]})))
}

/// A config's value, which may name environment variables and files, as a profile holds it.
pub(super) fn with_variables(translator: &mut Translator, written: &Node) -> Carried<Value> {
    if written.is_list() {
        return written.items().iter().map(|item| with_variables(translator, item)).collect();
    }
    if written.is_map() {
        return written
            .entries()
            .iter()
            .map(|(key, own)| Ok((key.clone(), with_variables(translator, own)?)))
            .collect();
    }
    let Value::String(source) = written.value() else { return Ok(written.value()) };
    if let Some(path) = source.strip_prefix("file://") {
        let content = Node::at(&translator.content(path, &written.place)?, &written.place);
        return Ok(as_it_stands(&content.value()));
    }
    let mut rewriter = Rewriter { translator, tests: &[], place: &written.place, requested: Requested::default() };
    rewriter.text(&source, Target::Setting).map(Value::from)
}

fn as_it_stands(value: &Value) -> Value {
    match value {
        Value::String(text) => escaped(text).into(),
        Value::Array(items) => items.iter().map(as_it_stands).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key.clone(), as_it_stands(item))).collect(),
        other => other.clone(),
    }
}

fn escaped(text: &str) -> String {
    text.replace("${", "$${").replace("{{", "{{{{")
}

/// What stands for an environment variable: the config's own value, unless that is a credential.
pub(super) fn variable(translator: &mut Translator, name: &str, place: &Place) -> Carried<String> {
    let own = translator.env.as_object_mut().and_then(|env| env.shift_remove(name));
    let Some(own) = own else { return Ok(format!("${{{name}}}")) };
    // It is taken out meanwhile, since it may name itself.
    let is_secret = secret::names_a_credential(name) || !literal_credentials(&json!({"env": {name: own}})).is_empty();
    let value = match is_secret {
        true => Ok(format!("${{{name}}}").into()),
        false => with_variables(translator, &Node::at(&own, place)),
    };
    translator.env[name] = own;
    value.map(|value| json::as_text(&value))
}

/// Where a template's text goes.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Url,
    Query,
    TextBody,
    JsonValue,
    /// Outside a request, where only the environment is filled in.
    Setting,
}

/// Rewrites Nunjucks as a profile's bindings.
struct Rewriter<'a, 'b> {
    translator: &'a mut Translator<'b>,
    tests: &'a [Test],
    place: &'a Place,
    requested: Requested,
}

impl Rewriter<'_, '_> {
    fn find_goal_var(&mut self, request: &Value) {
        let texts = json::strings(request);
        let tags = texts.iter().flat_map(|text| text.split("{{").skip(1)).filter_map(|rest| rest.split_once("}}"));
        let names: Vec<_> = tags.map(|(tag, _)| tag.split('|').next().unwrap_or(tag).trim()).collect();
        let is_a_var = |name: &&&str| self.tests.iter().any(|test| test.vars.contains_key(**name));
        let usual = ["message", "query", "question", "input", "text", "user_message", "user_input"];
        let likeliest = usual.iter().find(|name| names.contains(name)).or(names.iter().find(is_a_var));
        self.requested.goal_var = likeliest.filter(|_| !names.contains(&"prompt")).map(|name| (*name).to_owned());
    }

    fn json(&mut self, value: &Value) -> Carried<Value> {
        match value {
            Value::String(source) => self.text(source, Target::JsonValue).map(Value::from),
            Value::Array(items) => items.iter().map(|item| self.json(item)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, item)| Ok((key.clone(), self.json(item)?)))
                .collect::<Carried<Map<_, _>>>()
                .map(Value::from),
            other => Ok(other.clone()),
        }
    }

    fn text(&mut self, source: &str, target: Target) -> Carried<String> {
        if source.contains("{%") && target != Target::Setting {
            return self.derived("text", source, target == Target::JsonValue);
        }
        let plain = |text: &str| if target == Target::Query { text::escape_url(text) } else { escaped(text) };
        let is_whole = target == Target::JsonValue && jinja::whole_expression(source).is_some();
        let mut rewritten = String::new();
        let mut rest = source;
        while let Some((before, inside)) = rest.split_once("{{")
            && let Some((expression, after)) = inside.split_once("}}")
        {
            rewritten += &plain(before);
            rewritten += &self.expression(expression.trim(), target, is_whole)?;
            rest = after;
        }
        Ok(rewritten + &plain(rest))
    }

    fn expression(&mut self, expression: &str, target: Target, is_whole: bool) -> Carried<String> {
        let (subject, filters) = expression.split_once('|').unwrap_or((expression, ""));
        let subject = subject.split(" or ").next().unwrap_or(subject).trim();
        let filters = filters.trim().trim_end_matches("safe").trim_end_matches([' ', '|']);
        if let Some(name) = subject.strip_prefix("env").filter(|rest| rest.starts_with(['.', '['])) {
            let name = name.trim_matches(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            if subject != expression {
                self.translator
                    .note(self.place, format!("only the variable is carried over of `{name}`'s template; set it"));
            }
            return variable(self.translator, name, self.place);
        }
        if target == Target::Setting {
            return Ok(escaped(&format!("{{{{{expression}}}}}")));
        }
        let is_the_goal = subject == self.requested.goal_var.as_deref().unwrap_or("prompt");
        let has_it = |test: &Test| test.vars.contains_key(subject);
        let is_sent_as_it_is = |test: &Test| match test.vars.get(subject) {
            Some(Value::String(text)) => !(is_whole && text.trim_start().starts_with(['{', '['])),
            Some(Value::Number(_) | Value::Bool(_)) => !is_whole,
            _ => false,
        };
        match (filters, target) {
            ("", _) | ("urlencode", Target::Url) if is_the_goal && !expression.contains(" or ") => {
                Ok("{{goal}}".into())
            }
            ("dump", Target::TextBody) if is_the_goal => Ok("\"{{goal}}\"".into()),
            _ if subject == "prompt" || (filters.contains("dump") && target == Target::TextBody) => {
                Err(self.place.loss(format!("`{{{{ {expression} }}}}` cannot be written in a profile")))
            }
            _ if expression == "sessionId" && !self.tests.iter().any(has_it) => Ok("{{session}}".into()),
            _ if jinja::is_name(expression) && self.tests.iter().all(is_sent_as_it_is) => {
                Ok(format!("{{{{vars.{expression}}}}}"))
            }
            _ => self.derived(subject, &format!("{{{{ {expression} }}}}"), is_whole),
        }
    }

    fn derived(&mut self, subject: &str, source: &str, may_be_json: bool) -> Carried<String> {
        let tags = source.split('{').filter_map(|rest| rest.split_once('}'));
        if tags.into_iter().any(|(tag, _)| text::words(tag).any(|word| word == "prompt")) {
            return Err(self.place.loss("a template that works on the prompt cannot be written in a profile"));
        }
        let mark = &text::revision(format!("{source}{may_be_json}"))[7..11];
        let name = format!("{}_{mark}", text::slug(subject).replace('-', "_"));
        let binding = format!("{{{{vars.{name}}}}}");
        self.requested.derived.push(Derived {
            name,
            source: source.to_owned(),
            place: self.place.clone(),
            may_be_json,
        });
        Ok(binding)
    }
}
