//! Where a `${VAR}` gets its value: the process environment, then `--env-file`, then the values stored in home.

use std::collections::BTreeMap;
use std::path::Path;

use rook_core::{Problem, Result};

/// Values beyond the environment stay here, so that they reach only the processes that name them.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn get(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().or_else(|| self.0.get(name).cloned()).filter(|value| !value.is_empty())
    }

    /// These, and beneath them `stored`.
    pub fn over(&self, mut stored: BTreeMap<String, String>) -> Self {
        stored.extend(self.0.clone());
        Self(stored)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = crate::sys::files::read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
        let text = quote_plain_values(&text);
        let mut values = BTreeMap::new();
        for entry in dotenvy::from_read_iter(text.as_bytes()) {
            // The parser's own message quotes the line, which may hold a secret.
            let (name, value) = entry.map_err(|error| {
                let bad = if let dotenvy::Error::LineParse(bad, _) = &error {
                    bad.lines().next().unwrap_or_default()
                } else {
                    ""
                };
                let line = text.lines().position(|line| line.contains(bad.trim())).map_or(1, |n| n + 1);
                Problem::new(format!("{}:{line}: this line is not NAME=value", path.display()))
                    .remedy("Put single quotes round a value that holds spaces, quotes or `$`.")
            })?;
            let expands = |line: &str| {
                let written =
                    line.split_once('=').filter(|(own, _)| own.trim().trim_start_matches("export ").trim() == name);
                written.is_some_and(|(_, written)| {
                    written.split(" #").next().is_some_and(|written| {
                        written.matches('$').count() > value.matches('$').count() && !written.contains("${")
                    })
                })
            };
            if let Some(line) = text.lines().position(expands) {
                return Err(Problem::new(format!(
                    "{}:{}: the `$` in the value of {name} is ambiguous",
                    path.display(),
                    line + 1
                ))
                .remedy("Put single quotes round the value to keep it, or write ${NAME} to use another variable."));
            }
            values.insert(name, value);
        }
        Ok(Self(values))
    }

    /// Every variable, for a library that picks its own.
    pub fn all(&self) -> BTreeMap<String, String> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        self.0.clone().into_iter().chain(std::env::vars_os().filter_map(text)).collect()
    }

    pub fn into_values(self) -> BTreeMap<String, String> {
        self.0
    }
}

/// `text` with quotes round each value that Node's `--env-file` reads and the shell's rules cannot, such as `My App`
/// and `"C:\tools"`, or would strip, such as JSON. Every line keeps its number.
fn quote_plain_values(text: &str) -> String {
    let is_readable = |text: &str| dotenvy::from_read_iter(text.as_bytes()).all(|entry| entry.is_ok());
    let all_readable = is_readable(text);
    let mut quoted = String::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (entry, name_and_value) = next_entry(rest);
        rest = &rest[entry.len()..];
        let is_json = |value: &str| value.starts_with(['{', '[']) && value.contains('"');
        // The apostrophes of two unquoted values would pass for one pair of quotes.
        let is_unquoted = |(name, value): &(&str, &str)| entry[name.len() + 1..].trim_start().starts_with(value);
        let is_misread = |found: &(&str, &str)| (!all_readable || is_unquoted(found)) && !is_readable(entry);
        match name_and_value.filter(|found| (is_unquoted(found) && is_json(found.1)) || is_misread(found)) {
            Some((name, value)) if value.contains("${") && !value.contains(['"', '\\']) => {
                quoted += &format!("{name}=\"{value}\"\n")
            }
            Some((name, value)) => quoted += &format!("{name}='{}'\n", value.replace('\'', r"'\''")),
            None => quoted += entry,
        }
    }
    quoted
}

/// The lines of the entry that `text` starts with, and its name and value as Node takes them.
fn next_entry(text: &str) -> (&str, Option<(&str, &str)>) {
    let line_end = |from: usize| text[from..].find('\n').map_or(text.len(), |at| from + at + 1);
    let line = &text[..line_end(0)];
    let Some((name, written)) = line.split_once('=').filter(|(name, _)| !name.contains('#')) else {
        return (line, None);
    };
    let start = line.len() - written.trim_start_matches([' ', '\t']).len();
    let Some(quote) = text[start..].chars().next().filter(|c| "\"'`".contains(*c)) else {
        // Node would cut a value at any `#`, which in a password is more likely a character.
        let is_all_json = rook_core::json::parse(written).is_ok();
        let value = if is_all_json { written } else { written.split(" #").next().unwrap_or_default() };
        return (line, Some((name, value.trim())));
    };
    let inside = &text[start + 1..];
    let ends_value = |(at, _): &(usize, &str)| {
        let after = inside[at + 1..].trim_start_matches([' ', '\t']);
        after.is_empty() || after.starts_with(['\n', '#'])
    };
    match inside.match_indices(quote).find(ends_value) {
        Some((at, _)) if !inside[..at].replace("\\\"", "").contains(quote) => {
            (&text[..line_end(start + 1 + at)], Some((name, &inside[..at])))
        }
        _ => (line, None),
    }
}
