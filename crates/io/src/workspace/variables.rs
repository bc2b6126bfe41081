//! Where a `${VAR}` gets its value: the process environment, then `--env-file`, then the values stored in home.

use rook_core::spec::profile::PLACEHOLDER_KEY;
use std::collections::BTreeMap;
use std::path::Path;

use rook_core::spec::env_file;
use rook_core::{Problem, Result};

/// Values beyond the environment stay here, so that they reach only the processes that name them.
#[derive(Clone, Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    /// A provider's key that is unset has a placeholder.
    is_for_a_replay: bool,
}

impl Variables {
    pub fn get(&self, name: &str) -> Option<String> {
        let value =
            std::env::var(name).ok().or_else(|| self.values.get(name).cloned()).filter(|value| !value.is_empty());
        value.or_else(|| (self.is_for_a_replay && name.ends_with("_API_KEY")).then(|| PLACEHOLDER_KEY.into()))
    }

    /// A replay needs no key, though a profile may name one.
    pub fn allow_unset_keys(&mut self) {
        self.is_for_a_replay = true;
    }

    /// These, and beneath them `stored`.
    pub fn over(&self, mut stored: BTreeMap<String, String>) -> Self {
        stored.extend(self.values.clone());
        Self { values: stored, ..*self }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = crate::sys::files::read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
        let values = env_file::parse(&text, &|name| std::env::var(name).ok());
        values
            .map(|values| Self { values, ..Self::default() })
            .map_err(|p| Problem { message: format!("{}:{}", path.display(), p.message), ..p })
    }

    /// Every variable, for a library that picks its own.
    pub fn all(&self) -> BTreeMap<String, String> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        self.values.clone().into_iter().chain(std::env::vars_os().filter_map(text)).collect()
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
        self.values
    }
}
