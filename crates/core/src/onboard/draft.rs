//! A profile in the making: each field of a request classified, and each credential turned into a variable.

use base64::Engine;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::curl::{Curl, ReadFile};
use crate::profile::credentials::{carries_credential, is_query_credential, without_scheme};
use crate::template::{Bindings, Lookup, Scope, unescape};
use crate::{Problem, Result, text, yaml};

macro_rules! presets {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../presets/", $name, ".yaml")))),*] };
}

pub const PRESETS: [(&str, &str); 9] = presets!(
    "openai-chat",
    "openai-chat-stream",
    "openai-responses",
    "anthropic",
    "anthropic-stream",
    "ollama",
    "a2a",
    "langgraph",
    "claude-code"
);

/// In order of likelihood.
const GOAL_NAMES: [&str; 15] = [
    "message",
    "prompt",
    "input",
    "query",
    "question",
    "goal",
    "text",
    "content",
    "usermessage",
    "userinput",
    "chatinput",
    "task",
    "q",
    "msg",
    "m",
];

#[derive(Debug, Default)]
pub struct Draft {
    pub profile: Value,
    pub mapping: Vec<Mapped>,
    /// Values for home, by variable.
    pub secrets: Vec<(String, String)>,
    pub dropped: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Mapped {
    pub field: String,
    pub role: &'static str,
    pub value: String,
}

pub(super) fn squeezed(name: &str) -> String {
    name.to_lowercase().trim_start_matches("x-").replace(['_', '-', ' '], "")
}

pub(super) fn names_a_session(name: &str) -> bool {
    let name = squeezed(name);
    ["session", "conversation", "thread", "chat", "context"].iter().any(|word| name == format!("{word}id"))
        || name == "session"
}

impl Draft {
    /// `goal_field` is the dotted field that takes the goal, where the user says.
    pub fn from_curl(
        id: &str,
        command: &str,
        goal_field: Option<&str>,
        read: ReadFile,
        lookup: Lookup,
    ) -> Result<Self> {
        let mut curl = Curl::parse(command, read)?;
        let (address, query) = curl
            .url
            .split('#')
            .next()
            .unwrap_or_default()
            .split_once('?')
            .map_or((curl.url.clone(), String::new()), |(a, q)| (a.into(), q.into()));
        let address = move_user_out(address, &mut curl.user);
        if let Some(user) = curl.user.take() {
            curl.headers.push(("Authorization".into(), basic(&user, lookup)?));
        }
        // The client sets these itself, and a stale length would cut the body short.
        curl.headers.retain(|(name, _)| {
            !["content-length", "accept-encoding", "connection"].contains(&name.to_lowercase().as_str())
        });
        let (body_key, body) = body_of(&mut curl);
        let sends_body = !body.is_null();
        let headers: Value = curl.headers.iter().cloned().collect();
        let mut fields = json!({"query": pairs(&query), "header": headers, "body": body});
        let (mut draft, before) = (Self { dropped: curl.dropped, ..Self::default() }, fields["query"].clone());
        let is_huge = |value: &Value| value.is_f64() && value.as_f64().is_some_and(|number| number.abs() > 9e18);
        let rounded = crate::json::leaves(&fields["body"]).into_iter().filter(|(_, value)| is_huge(value));
        draft
            .dropped
            .extend(rounded.map(|(path, _)| format!("the last digits of {path}, which is too large a number")));
        let history = goal_field.is_none() && replay_history(&mut fields["body"]);
        draft.classify(id, &mut fields, goal_field)?;

        let query = if fields["query"] == before { query } else { query_text(&fields["query"]) };
        let url = if query.is_empty() { address } else { format!("{address}?{query}") };
        let method = curl.method.unwrap_or_else(|| if sends_body { "POST" } else { "GET" }.into());
        let mut invoke = json!({"method": method, "url": url, "headers": fields["header"], body_key: fields["body"], "tls": curl.tls});
        prune(&mut invoke["tls"]);
        prune(&mut invoke);
        draft.profile = json!({"id": id, "kind": "http", "mode": "sync", "timeout_seconds": curl.timeout_seconds.map_or(json!(120), Value::from), "invoke": invoke});
        if history || draft.mapping.iter().any(|mapped| mapped.role == "session") {
            draft.profile["conversation"] = json!({"kind": if history { "history" } else { "session" }});
        }
        Ok(draft)
    }

    /// Without `{{goal}}` in it, the command gets the goal on stdin.
    pub fn from_command(id: &str, line: &str) -> Result<Self> {
        let (mut draft, mut argv, mut env) = (Self::default(), super::words::split(line)?, Map::new());
        if matches!(argv.as_slice(), [program, first, ..] if program == "env" && first.contains('=') && !first.starts_with('-'))
        {
            argv.remove(0);
        }
        while let Some((name, value)) =
            argv.first().and_then(|word| word.split_once('=')).filter(|(name, _)| !name.contains(['/', '-', '.']))
        {
            env.insert(
                name.to_owned(),
                if carries_credential(name) { draft.hide(id, name, value) } else { value.to_owned() }.into(),
            );
            argv.remove(0);
        }
        for n in 0..argv.len() {
            argv[n] = match (argv[n].split_once('='), n.checked_sub(1).map(|before| &argv[before])) {
                (Some((flag, value)), _) if flag.starts_with("--") && carries_credential(flag) => {
                    format!("{flag}={}", draft.hide(id, flag, value))
                }
                (_, Some(flag))
                    if flag.starts_with("--")
                        && !flag.contains('=')
                        && carries_credential(flag)
                        && !argv[n].starts_with('-') =>
                {
                    draft.hide(id, flag, &argv[n])
                }
                _ => continue,
            };
        }
        let in_argv = argv.iter().any(|word| word.contains("{{goal}}"));
        draft.mapping.push(Mapped {
            field: if in_argv { "argv" } else { "stdin" }.into(),
            role: "goal",
            value: "{{goal}}".into(),
        });
        let mut invoke = json!({"argv": argv, "env": env, "stdin": (!in_argv).then_some("{{goal}}")});
        prune(&mut invoke);
        draft.profile = json!({"id": id, "kind": "command", "mode": "sync", "timeout_seconds": 300, "invoke": invoke});
        if line.contains("{{session}}") {
            draft.profile["conversation"] = json!({"kind": "session"});
        }
        Ok(draft)
    }

    /// A preset names its address `${URL}` and its model `${MODEL}`; both are filled in here.
    pub fn from_preset(id: &str, preset: &str, url: Option<&str>, model: Option<&str>, lookup: Lookup) -> Result<Self> {
        let source = PRESETS.iter().find(|(name, _)| *name == preset).map(|(_, text)| *text).unwrap_or_default();
        let mut profile = json!({"id": id});
        yaml::parse::<Map<String, Value>>(preset, source)?.into_iter().for_each(|(key, value)| profile[key] = value);
        let route =
            profile["invoke"]["url"].as_str().and_then(|url| url.strip_prefix("${URL}")).unwrap_or_default().to_owned();
        // The user may give the origin, the base of the API, or the whole endpoint.
        let base = url.map(|url| {
            let url = url.trim_end_matches('/');
            let repeated = (1..=route.len())
                .rev()
                .filter(|end| route[*end..].is_empty() || route[*end..].starts_with('/'))
                .find_map(|end| url.strip_suffix(&route[..end]));
            repeated.unwrap_or(url).to_owned()
        });
        let mut text = profile.to_string();
        for (variable, flag, value) in [
            ("${URL}", "--url", base),
            ("${MODEL}", "--model", model.map(str::to_owned).or_else(|| Some(usual_model(preset)?.into()))),
        ] {
            text = match (text.contains(variable), value) {
                (true, Some(value)) => text.replace(variable, &text::escape_json(&value)),
                (true, None) => {
                    return Err(Problem::new(format!("the preset `{preset}` needs {flag}"))
                        .remedy(format!("Add {flag}."))
                        .at(flag));
                }
                (false, Some(_)) => {
                    return Err(Problem::new(format!("the preset `{preset}` takes no {flag}"))
                        .remedy(format!("Remove {flag}."))
                        .at(flag));
                }
                (false, None) => text,
            };
        }
        let mut draft = Self { profile: serde_json::from_str(&text).unwrap_or_default(), ..Self::default() };
        // A local server needs no key.
        if let Some(headers) = draft.profile["invoke"].get_mut("headers").and_then(Value::as_object_mut) {
            headers.retain(|name, value| {
                let mut scope = Scope::new(lookup);
                let _ = scope.parse(value.as_str().unwrap_or_default());
                let unset = scope
                    .variables
                    .iter()
                    .find(|(_, value)| value.is_none())
                    .filter(|_| url.is_some_and(|url| url.starts_with("http://")));
                draft
                    .dropped
                    .extend(unset.map(|(variable, _)| format!("the {name} header, since {variable} is not set")));
                unset.is_none()
            });
        }
        draft.mapping.push(Mapped { field: format!("preset {preset}"), role: "goal", value: "{{goal}}".into() });
        Ok(draft)
    }

    fn classify(&mut self, id: &str, fields: &mut Value, goal_field: Option<&str>) -> Result<()> {
        let mut leaves = Vec::new();
        text_leaves(fields, String::new(), &mut leaves);
        let marked = leaves.iter().any(|(_, value)| value.contains("{{goal}}") || value.contains("{{messages}}"));
        let likelihood = |(path, value): &(String, &mut String)| {
            let named = GOAL_NAMES.iter().rev().position(|name| *name == squeezed(last_key(path)));
            let open = !path.starts_with("header.")
                && role_of(last_key(path)) == "fixed"
                && !is_graphql(value)
                && !["model", "role", "type", "system"].contains(&last_key(path));
            open.then_some((named.is_some(), value.contains(' '), named, value.len()))
        };
        let goal = match goal_field {
            Some(field) => leaves.iter().position(|(path, _)| path == field || *path == format!("body.{field}")),
            None => (0..leaves.len())
                .filter(|n| !marked && likelihood(&leaves[*n]).is_some())
                .max_by_key(|n| likelihood(&leaves[*n])),
        };
        if goal.is_none() && (!marked || goal_field.is_some()) {
            let names: Vec<_> =
                leaves.iter().map(|(path, _)| path.as_str()).filter(|path| !path.starts_with("header.")).collect();
            return Err(Problem::new(format!(
                "no field of the request takes the user's message; its text fields are: {}",
                if names.is_empty() { "none".into() } else { names.join(", ") }
            ))
            .remedy("Write {{goal}} where the message goes, or name the field with --goal-field."));
        }
        for (n, (path, value)) in leaves.into_iter().enumerate() {
            let name = last_key(&path);
            let role = match role_of(name) {
                _ if Some(n) == goal || value.contains("{{goal}}") || value == "{{messages}}" => "goal",
                _ if value.contains("{{session}}") => "session",
                "fixed"
                    if value.starts_with("Bearer ")
                        || (path.starts_with("query.") && is_query_credential(name, value))
                        || ["sk-", "ghp_", "xoxb-", "eyJ"].iter().any(|start| value.starts_with(start)) =>
                {
                    "credential"
                }
                role => role,
            };
            *value = match role {
                _ if Some(n) == goal => "{{goal}}".into(),
                "credential" => self.hide(id, name, value),
                "session" if !value.contains("{{") => "{{session}}".into(),
                "run metadata" if squeezed(name) == "runid" => "{{run_id}}".into(),
                "run metadata" => "{{session}}-{{turn}}".into(),
                _ => value.clone(),
            };
            self.mapping.push(Mapped { field: path, role, value: value.clone() });
        }
        Ok(())
    }

    /// `value` with its credential replaced by a variable.
    fn hide(&mut self, id: &str, name: &str, value: &str) -> String {
        let secret = without_scheme(value);
        if secret.is_empty() || secret.replace("$${", "").contains("${") {
            return value.to_owned();
        }
        let name = if name.eq_ignore_ascii_case("authorization") { "token" } else { name };
        let variable = format!("{}_{}", text::slug(id), text::slug(name).trim_start_matches("x-"))
            .to_uppercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        // A short value is masked only under a name that says what it is.
        let mut variable = if crate::secret::names_a_credential(&variable) { variable } else { variable + "_SECRET" };
        while self.secrets.iter().any(|(taken, _)| *taken == variable) {
            variable.push_str("_2");
        }
        self.secrets.push((variable.clone(), unescape(secret)));
        format!("{}${{{variable}}}", value.trim().strip_suffix(secret).unwrap_or_default())
    }
}

/// Many compatible servers serve one model, whatever name is asked for.
fn usual_model(preset: &str) -> Option<&'static str> {
    match preset {
        "langgraph" => Some("agent"),
        "a2a" | "claude-code" => None,
        _ => Some("default"),
    }
}

fn role_of(name: &str) -> &'static str {
    match squeezed(name).as_str() {
        _ if names_a_session(name) => "session",
        "requestid" | "traceid" | "correlationid" | "idempotencykey" | "messageid" | "runid" => "run metadata",
        _ if carries_credential(name) => "credential",
        _ => "fixed",
    }
}

fn is_graphql(text: &str) -> bool {
    let first = text.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty());
    matches!(first, Some("query" | "mutation" | "subscription")) && text.trim_end().ends_with('}')
}

fn last_key(path: &str) -> &str {
    path.rsplit('.').find(|key| key.parse::<usize>().is_err()).unwrap_or_default()
}

fn text_leaves<'a>(value: &'a mut Value, path: String, found: &mut Vec<(String, &'a mut String)>) {
    let below = |key: &dyn std::fmt::Display| if path.is_empty() { key.to_string() } else { format!("{path}.{key}") };
    match value {
        Value::Object(map) if map.len() == 1 && map.contains_key("file") => {}
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| text_leaves(item, below(key), found)),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(n, item)| text_leaves(item, below(&n), found)),
        Value::String(text) => found.push((path, text)),
        _ => {}
    }
}

/// The profile's key for the body, and its fields.
fn body_of(curl: &mut Curl) -> (&'static str, Value) {
    let Some(data) = curl.data.take() else {
        return ("multipart", if curl.multipart.is_empty() { Value::Null } else { curl.multipart.drain(..).collect() });
    };
    let is_form = curl.header_value("content-type").is_none_or(|kind| kind.contains("urlencoded"));
    match serde_json::from_str(&data) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => ("body", json),
        _ if is_form && data.split('&').all(|pair| pair.contains('=')) && !data.starts_with('{') => {
            ("form", pairs(&data))
        }
        _ => ("body", data.into()),
    }
}

fn pairs(encoded: &str) -> Value {
    url::form_urlencoded::parse(encoded.as_bytes())
        .map(|(name, value)| (name.into_owned(), value.into_owned()))
        .collect()
}

fn query_text(pairs: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| {
        let value = crate::json::as_text(value);
        format!(
            "{}={}",
            text::escape_url(name),
            if value.contains("{{") || value.contains("${") { value } else { text::escape_url(&value) }
        )
    };
    pairs.as_object().into_iter().flatten().map(pair).collect::<Vec<_>>().join("&")
}

/// Turns a list of chat messages into its system messages and then the conversation. Returns whether there was one.
fn replay_history(body: &mut Value) -> bool {
    let is_chat =
        |list: &&mut Vec<Value>| list.iter().any(|item| item["role"] == "user" && item["content"].is_string());
    let Some(list) =
        body.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Value::as_array_mut).find(is_chat)
    else {
        return false;
    };
    list.retain(|item| item["role"] == "system" || item["role"] == "developer");
    list.push("{{messages}}".into());
    true
}

fn move_user_out(address: String, user: &mut Option<String>) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address };
    let Some((name, _)) = rest.split('/').next().and_then(|authority| authority.rsplit_once('@')) else {
        return address;
    };
    *user = Some(percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned());
    format!("{scheme}://{}", &rest[name.len() + 1..])
}

fn basic(user: &str, lookup: Lookup) -> Result<String> {
    let mut scope = Scope::new(lookup);
    let user = scope.parse(user)?.plain(&Bindings::default());
    if let Some((name, _)) = scope.variables.iter().find(|(_, value)| value.is_none()) {
        return Err(crate::profile::unset_variable(name, None));
    }
    let pair = if user.contains(':') { user } else { user + ":" };
    Ok(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)))
}

fn prune(map: &mut Value) {
    if let Some(map) = map.as_object_mut() {
        map.retain(|_, value| !(value.is_null() || *value == false || *value == json!({})));
    }
}
