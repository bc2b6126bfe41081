//! What each field of a request is for: the goal, a session, run metadata, a credential, or fixed.

use serde_json::Value;

use super::draft::{Draft, FieldMapping};
use super::names::{names_a_session, normalized};
use rook_core::secret::names_a_credential;
use rook_core::spec::profile::credentials::{is_query_credential, without_scheme};
use rook_core::template::unescape;
use rook_core::{Problem, Result, text};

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

impl Draft {
    pub(super) fn classify(&mut self, id: &str, fields: &mut Value, goal_field: Option<&str>) -> Result<()> {
        let mut leaves = Vec::new();
        let written = fields.clone();
        text_leaves(fields, String::new(), &mut leaves);
        let marked = leaves.iter().any(|(_, value)| value.contains("{{goal}}") || value.contains("{{messages}}"));
        let likelihood = |(path, value): &(String, &mut String)| {
            let named = GOAL_NAMES.iter().rev().position(|name| *name == normalized(last_key(path)));
            let open = !path.starts_with("header.")
                && role_of(last_key(path)) == "fixed"
                && !is_graphql(value)
                && !["model", "role", "type"].contains(&last_key(path))
                && !is_not_user_text(&written, path);
            let depth = std::cmp::Reverse(path.split('.').count());
            open.then_some((named.is_some(), named.map(|_| depth), value.contains(' '), named, value.len()))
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
                "run metadata" if normalized(name) == "runid" => "{{run_id}}".into(),
                "run metadata" => "{{session}}-{{turn}}".into(),
                _ => value.clone(),
            };
            self.mapping.push(FieldMapping { field: path, role, value: value.clone() });
        }
        Ok(())
    }

    /// `value` with its credential replaced by a variable.
    pub(super) fn hide(&mut self, id: &str, name: &str, value: &str) -> String {
        let secret = without_scheme(value);
        if secret.is_empty() || secret.replace("$${", "").contains("${") {
            return value.to_owned();
        }
        let name = if name.eq_ignore_ascii_case("authorization") { "token" } else { name };
        let variable = format!("{}_{}", text::slug(id), text::slug(name).trim_start_matches("x-"))
            .to_uppercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        // A short value is masked only under a name that says what it is.
        let mut variable =
            if rook_core::secret::names_a_credential(&variable) { variable } else { variable + "_SECRET" };
        while self.secrets.iter().any(|(taken, _)| *taken == variable) {
            variable.push_str("_2");
        }
        self.secrets.push((variable.clone(), unescape(secret)));
        format!("{}${{{variable}}}", value.trim().strip_suffix(secret).unwrap_or_default())
    }
}

fn role_of(name: &str) -> &'static str {
    match normalized(name).as_str() {
        _ if names_a_session(name) => "session",
        "requestid" | "traceid" | "correlationid" | "idempotencykey" | "messageid" | "runid" => "run metadata",
        _ if names_a_credential(name) => "credential",
        _ => "fixed",
    }
}

/// Whether `path` leads into a system prompt, a tool's description, or a message that is not the user's.
fn is_not_user_text(mut fields: &Value, path: &str) -> bool {
    path.split('.').any(|key| {
        fields = key.parse::<usize>().map_or(&fields[key], |n| &fields[n]);
        let name = normalized(key);
        let role = fields["role"].as_str().unwrap_or_default().to_lowercase();
        name.starts_with("system")
            || ["tools", "functions", "history", "chathistory"].contains(&name.as_str())
            || ["system", "developer", "assistant", "model", "tool"].contains(&role.as_str())
    })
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
        Value::Object(map)
            if map.contains_key("file")
                && map.keys().all(|key| ["file", "type", "filename"].contains(&key.as_str())) => {}
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| text_leaves(item, below(key), found)),
        Value::Array(items) => items.iter_mut().enumerate().for_each(|(n, item)| text_leaves(item, below(&n), found)),
        Value::String(text) if !rook_core::json::is_long_number(text) => found.push((path, text)),
        _ => {}
    }
}
