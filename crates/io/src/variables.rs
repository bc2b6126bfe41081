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
        let text = crate::files::read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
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
