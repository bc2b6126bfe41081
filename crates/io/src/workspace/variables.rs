//! Where a `${VAR}` gets its value: the process environment, then `--env-file`, then the values stored in home.

use std::collections::BTreeMap;
use std::path::Path;

use rook_core::spec::env_file;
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
        let values = env_file::parse(&text, &|name| std::env::var(name).ok());
        values.map(Self).map_err(|p| Problem { message: format!("{}:{}", path.display(), p.message), ..p })
    }

    /// Every variable, for a library that picks its own.
    pub fn all(&self) -> BTreeMap<String, String> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        self.0.clone().into_iter().chain(std::env::vars_os().filter_map(text)).collect()
    }

    /// Those whose names say that they are credentials, and the passwords in addresses. The agent may inherit any of
    /// them, and repeat it.
    pub fn credentials(&self) -> impl Iterator<Item = (String, String)> {
        let credential = |(name, value): (String, String)| {
            // `PWD` and `SSH_AUTH_SOCK` are places.
            let is_a_place = || name == "PWD" || (value.starts_with('/') && Path::new(&value).exists());
            if rook_core::secret::names_a_credential(&name) {
                return (!is_a_place()).then_some((name, value));
            }
            Some((format!("{name}_PASSWORD"), url::Url::parse(&value).ok()?.password()?.to_owned()))
        };
        // A short value is likely a setting.
        self.all().into_iter().filter_map(credential).filter(|(_, value)| value.chars().count() >= 8)
    }

    pub fn into_values(self) -> BTreeMap<String, String> {
        self.0
    }
}
