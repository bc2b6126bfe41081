//! A profile in the making, from a cURL command, a command line or a preset.

use std::collections::HashMap;

use base64::Engine;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::curl::{Curl, ReadFile};
use super::fields::{body_of, ensure_plain, pairs, query_text};
use super::{chat, protocols};
use rook_core::secret::names_a_credential;
use rook_core::spec::presets;
use rook_core::spec::profile::ProfileFile;
use rook_core::spec::profile::credentials::{literal_credentials, replace_credentials};
use rook_core::template::{Bindings, Lookup, Scope};
use rook_core::{Problem, Result};

/// A profile before its first call, which has yet to show how the response is read.
#[derive(Debug, Default)]
pub struct Draft {
    pub profile: Value,
    pub mapping: Vec<FieldMapping>,
    /// Values for home, by variable.
    pub secrets: Vec<(String, String)>,
    pub dropped: Vec<String>,
    /// The preset whose rules it has, so that no response need show them.
    pub preset: Option<String>,
}

/// What one field of the request was taken for, shown so that the user can object.
#[derive(Debug, Serialize)]
pub struct FieldMapping {
    pub field: String,
    pub role: &'static str,
    pub value: String,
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
        let mut address = move_user_out(address, &mut curl.user);
        if let Some(user) = curl.user.take() {
            curl.headers.push(("Authorization".into(), basic(&user, lookup)?));
        }
        // The client sets these itself, and a stale length would cut the body short.
        curl.headers.retain(|(name, _)| {
            !["content-length", "accept-encoding", "connection"].contains(&name.to_lowercase().as_str())
        });
        let (mut body_key, body) = body_of(&mut curl);
        if goal_field.is_none() && !curl.url.contains("{{goal}}") {
            ensure_plain(&body)?;
        }
        let is_typed = curl.header_value("content-type").is_some();
        let sends_body = !body.is_null();
        let headers: Value = curl.headers.iter().cloned().collect();
        let mut fields = json!({"query": pairs(&query), "header": headers, "body": body});
        let mut draft = Self { dropped: curl.dropped, ..Self::default() };
        let before = fields["query"].clone();

        let protocol = protocols::bind_request(&mut address, &mut fields["body"], goal_field.is_none());
        let has_thread = address.contains("{{session}}");
        let history = goal_field.is_none().then(|| chat::replay_history(&mut fields["body"], has_thread)).flatten();
        draft.classify(id, &mut fields, goal_field)?;

        // A profile's `form` has one value for each name.
        if body_key == "form" && fields["body"].as_object().into_iter().flatten().any(|(_, value)| value.is_array()) {
            body_key = "body";
            fields["body"] = query_text(&fields["body"]).into();
            if !is_typed {
                fields["header"]["Content-Type"] = "application/x-www-form-urlencoded".into();
            }
        }
        let query = if fields["query"] == before { query } else { query_text(&fields["query"]) };
        let url = if query.is_empty() { address } else { format!("{address}?{query}") };
        let method = curl.method.unwrap_or_else(|| if sends_body { "POST" } else { "GET" }.into());
        let mut invoke = json!({"method": method, "url": url, "headers": fields["header"], body_key: fields["body"], "tls": curl.tls});
        prune(&mut invoke["tls"]);
        prune(&mut invoke);
        draft.profile = json!({"id": id, "kind": "http", "mode": "sync", "timeout_seconds": curl.timeout_seconds.map_or(json!(120), Value::from), "invoke": invoke});
        if let Some(history) = history {
            draft.profile["conversation"] = history;
        } else if has_thread || draft.mapping.iter().any(|mapped| mapped.role == "session") {
            draft.profile["conversation"] = json!({"kind": "session"});
        }
        if let Some(protocol) = protocol {
            protocols::adopt(protocol, &mut draft.profile);
            draft.preset = Some(protocol.into());
        }
        Ok(draft)
    }

    /// Without `{{goal}}` in it, the command gets the goal on stdin.
    pub fn from_command(id: &str, line: &str) -> Result<Self> {
        let mut draft = Self::default();
        let (mut argv, operator) = super::words::split(line)?;
        let mut env = Map::new();
        if let Some(operator) = operator {
            return Err(Problem::new(format!("the command uses `{operator}`, and rook runs no shell"))
                .remedy("Put it in a script, or write sh -c '…'; the goal then comes on stdin."));
        }
        if matches!(argv.as_slice(), [program, first, ..] if program == "env" && first.contains('=') && !first.starts_with('-'))
        {
            argv.remove(0);
        }
        while let Some((name, value)) =
            argv.first().and_then(|word| word.split_once('=')).filter(|(name, _)| !name.contains(['/', '-', '.']))
        {
            env.insert(
                name.to_owned(),
                if names_a_credential(name) { draft.hide(id, name, value) } else { value.to_owned() }.into(),
            );
            argv.remove(0);
        }
        for n in 0..argv.len() {
            argv[n] = match (argv[n].split_once('='), n.checked_sub(1).map(|before| &argv[before])) {
                (Some((flag, value)), _) if flag.starts_with("--") && names_a_credential(flag) => {
                    format!("{flag}={}", draft.hide(id, flag, value))
                }
                (_, Some(flag))
                    if flag.starts_with("--")
                        && !flag.contains('=')
                        && names_a_credential(flag)
                        && !argv[n].starts_with('-') =>
                {
                    draft.hide(id, flag, &argv[n])
                }
                _ => continue,
            };
        }
        let in_argv = argv.iter().any(|word| word.contains("{{goal}}"));
        draft.mapping.push(FieldMapping {
            field: if in_argv { "argv" } else { "stdin" }.into(),
            role: "goal",
            value: "{{goal}}".into(),
        });
        let mut invoke = json!({"argv": argv, "env": env, "stdin": (!in_argv).then_some("{{goal}}")});
        prune(&mut invoke);
        // Others stand inside a word, as in a header's line or an address.
        let mut variables = HashMap::new();
        for (key, value) in literal_credentials(&invoke) {
            let variable = draft.hide(id, key.rsplit('.').next().unwrap_or_default(), &value);
            variables.insert(key, variable);
        }
        replace_credentials(&mut invoke, &|key| variables.get(key).cloned().unwrap_or_default());
        draft.profile = json!({"id": id, "kind": "command", "mode": "sync", "timeout_seconds": 300, "invoke": invoke});
        if line.contains("{{session}}") {
            draft.profile["conversation"] = json!({"kind": "session"});
        }
        Ok(draft)
    }

    /// A profile that names `preset`.
    pub fn from_preset(id: &str, preset: &str, url: Option<&str>, model: Option<&str>, lookup: Lookup) -> Result<Self> {
        let profile = json!({"id": id, "preset": preset, "url": url, "model": model});
        let mut draft = Self { profile, preset: Some(preset.into()), ..Self::default() };
        prune(&mut draft.profile);
        if let Err(problem) = ProfileFile::parse("", &draft.profile.to_string()) {
            let key = problem.key.unwrap_or_default();
            let verb = if draft.profile[&key].is_null() { "Add" } else { "Remove" };
            let message = problem.message.replace(&format!("`{key}`"), &format!("--{key}"));
            return Err(Problem::new(message).remedy(format!("{verb} --{key}.")).at(format!("--{key}")));
        }
        // A local server needs no key.
        let headers = presets::parse(preset)["invoke"]["headers"].take();
        for (name, value) in
            headers.as_object().filter(|_| url.is_some_and(|url| url.starts_with("http://"))).into_iter().flatten()
        {
            let mut scope = Scope::new(lookup);
            scope.parse(value.as_str().unwrap_or_default())?;
            if let Some((variable, _)) = scope.variables.iter().find(|(_, value)| value.is_none()) {
                draft.dropped.push(format!("the {name} header, since {variable} is not set"));
                draft.profile["invoke"]["headers"][name] = Value::Null;
            }
        }
        draft.mapping.push(FieldMapping { field: format!("preset {preset}"), role: "goal", value: "{{goal}}".into() });
        Ok(draft)
    }

    /// The paths of the files that the request sends or trusts.
    pub fn files(&mut self) -> Vec<&mut String> {
        fn below(value: &mut Value, named: bool) -> Vec<&mut String> {
            match value {
                Value::Object(map) => map
                    .iter_mut()
                    .flat_map(|(key, item)| below(item, key == "file" || key.ends_with("_file")))
                    .collect(),
                Value::Array(items) => items.iter_mut().flat_map(|item| below(item, false)).collect(),
                Value::String(path) if named => vec![path],
                _ => Vec::new(),
            }
        }
        let invoke = self.profile.get_mut("invoke").and_then(Value::as_object_mut).into_iter().flatten();
        let holders = invoke.flat_map(|(key, value)| match (key.as_str(), value) {
            ("multipart", Value::Object(parts)) => parts.values_mut().collect(),
            ("tls", tls) => vec![tls],
            _ => Vec::new(),
        });
        holders.flat_map(|holder| below(holder, false)).collect()
    }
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
        return Err(rook_core::spec::profile::unset_variable(name, None));
    }
    let pair = if user.contains(':') { user } else { user + ":" };
    Ok(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)))
}

fn prune(map: &mut Value) {
    if let Some(map) = map.as_object_mut() {
        map.retain(|_, value| !(value.is_null() || *value == false || *value == json!({})));
    }
}
