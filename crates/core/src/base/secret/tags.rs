//! Tells whether a secret has another value than when a run masked it.

use std::collections::BTreeMap;

use super::known::KnownSecrets;
use crate::text::{self};

impl KnownSecrets {
    /// Those of `names` whose masks cannot be turned back, since they are not set.
    pub(super) fn unset(&self, names: &[String]) -> Vec<String> {
        names.iter().filter(|name| !self.names.contains(name)).cloned().collect()
    }

    /// For each value, a tag that shows when it has changed. A short value has none, since its tag would give it away.
    pub(super) fn tags(&self, salt: &str) -> BTreeMap<String, String> {
        self.names.iter().filter_map(|name| Some((name.clone(), self.tag(name, salt)?))).collect()
    }

    /// The variables that are set to another value than one that was tagged. A merged run has each shard's tag.
    pub(super) fn changed(&self, tags: &BTreeMap<String, String>) -> Vec<String> {
        let differs = |name: &String, tag: &str| {
            self.tag(name, tag.rsplit_once('-').map_or("", |(salt, _)| salt)).as_deref() != Some(tag)
        };
        tags.iter()
            .filter(|(name, own)| self.names.contains(name) && own.split(' ').any(|tag| differs(name, tag)))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Sixteen bits tell two values apart, and are too few to confirm a guess.
    fn tag(&self, name: &str, salt: &str) -> Option<String> {
        let plain = self.forms.iter().find(|form| form.name == name && !form.short)?;
        Some(format!("{salt}-{}", &text::revision(format!("{salt}{}", plain.text))[7..11]))
    }
}
