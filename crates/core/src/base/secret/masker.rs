//! The masker that a command shares: the secrets that it starts with, and the tokens that signing in gives it.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use serde::Serialize;
use serde_json::Value;

use super::encodings::MASK_START;
use super::known::KnownSecrets;
use super::many::Many;
use super::many::PREFIX;
use crate::text;

/// How the mask of every token from a sign-in begins. A short hash of the token follows.
pub const SIGN_IN_TOKEN: &str = "SIGN_IN_TOKEN";
/// Each makes every search slower, and a token that was replaced so often is long out of use.
const MOST_TOKENS: usize = 32;

/// Knows a command's secrets, and replaces them in whatever is about to leave.
#[derive(Default)]
pub struct Masker {
    variables: Vec<(String, String)>,
    names: Vec<String>,
    current: RwLock<Current>,
    many: RwLock<Many>,
}

#[derive(Default)]
struct Current {
    known: KnownSecrets,
    /// By the names in their masks, the newest first.
    tokens: VecDeque<(String, String)>,
}

impl Masker {
    /// Takes each variable with its value.
    pub fn new(values: impl IntoIterator<Item = (String, String)>) -> Self {
        let (of_scenarios, variables): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|(name, _)| name.starts_with(PREFIX));
        let mut many = Many::default();
        of_scenarios.into_iter().for_each(|(name, value)| many.add(name, value));
        let known = KnownSecrets::new(variables.iter().cloned());
        Self {
            variables,
            many: RwLock::new(many),
            names: known.names().to_vec(),
            current: RwLock::new(Current { known, tokens: VecDeque::new() }),
        }
    }

    /// Masks these too from now on.
    pub fn add_tokens<'a>(&self, new: impl IntoIterator<Item = &'a str>) {
        let mut current = self.current.write().unwrap_or_else(PoisonError::into_inner);
        let mut tokens = current.tokens.clone();
        for token in new {
            tokens.retain(|(_, known)| known != token);
            tokens.push_front((format!("{SIGN_IN_TOKEN}:{}", &text::revision(token)[7..13]), token.to_owned()));
        }
        tokens.truncate(MOST_TOKENS);
        let known = KnownSecrets::new(self.variables.iter().chain(&tokens).cloned());
        *current = Current { known, tokens };
    }

    /// Whether `text` holds the mask of a token that another process was given, which cannot be turned back.
    pub fn lacks_a_token_of(&self, text: &str) -> bool {
        let current = self.read();
        let mut masks = text.split(MASK_START).skip(1).filter(|mask| mask.starts_with(&format!("{SIGN_IN_TOKEN}:")));
        masks.any(|mask| !current.tokens.iter().any(|(name, _)| mask.starts_with(name)))
            || self.many().lacks_one_of(text)
    }

    /// Masks a cookie that the agent has set, from now on.
    pub fn add_cookie(&self, value: &str) {
        self.many.write().unwrap_or_else(PoisonError::into_inner).add_cookie(value);
    }

    fn many(&self) -> RwLockReadGuard<'_, Many> {
        self.many.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `apply` with the secrets that it knows, and with those of the many that `pick` gives.
    fn with<T>(
        &self,
        pick: impl FnOnce(&Many) -> BTreeMap<String, String>,
        apply: impl FnOnce(&KnownSecrets) -> T,
    ) -> T {
        let picked = Some(self.many()).filter(|many| !many.is_empty()).map(|many| pick(&many)).unwrap_or_default();
        let current = self.read();
        if picked.is_empty() {
            return apply(&current.known);
        }
        apply(&KnownSecrets::new(self.variables.iter().chain(&current.tokens).cloned().chain(picked)))
    }

    fn with_those_in<T>(&self, value: &impl Serialize, apply: impl FnOnce(&KnownSecrets) -> T) -> T {
        let pick = |many: &Many| {
            let tree = serde_json::to_value(value).unwrap_or_default();
            crate::json::strings(&tree).into_iter().flat_map(|text| many.found_in(text.as_bytes())).collect()
        };
        self.with(pick, apply)
    }

    fn read(&self) -> RwLockReadGuard<'_, Current> {
        self.current.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those of its variables.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn is_empty(&self) -> bool {
        self.read().known.is_empty() && self.many().is_empty()
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.with(|many| many.found_in(bytes), |known| known.bytes(bytes))
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.with(|many| many.found_in(text.as_bytes()), |known| known.text(text))
    }

    /// The positions of those of `pieces` that spell a secret out when the ones between them are left out.
    pub(crate) fn spelt_in<'a>(&self, pieces: impl Iterator<Item = &'a str> + Clone) -> Vec<usize> {
        self.read().known.spelt_in(pieces)
    }

    pub fn json(&self, value: &impl Serialize) -> String {
        self.with_those_in(value, |known| known.json(value))
    }

    pub fn json_text(&self, json: String) -> String {
        let picked = Some(self.many()).filter(|many| !many.is_empty()).map(|many| many.found_in(json.as_bytes()));
        self.with(|_| picked.unwrap_or_default(), |known| known.json_text(json))
    }

    pub fn pretty_json(&self, value: &impl Serialize) -> String {
        self.with_those_in(value, |known| known.pretty_json(value))
    }

    pub fn value(&self, value: &impl Serialize) -> Value {
        self.with_those_in(value, |known| known.value(value))
    }

    pub fn restore<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.with(|many| many.masked_in(text), |known| known.restore(text))
    }

    pub fn restore_json<T: serde::de::DeserializeOwned>(&self, json: &str) -> serde_json::Result<T> {
        self.with(|many| many.masked_in(json), |known| known.restore_json(json))
    }

    pub fn unset(&self, names: &[String]) -> Vec<String> {
        self.read().known.unset(names)
    }

    pub fn tags(&self, salt: &str) -> BTreeMap<String, String> {
        let mut tags = self.read().known.tags(salt);
        tags.retain(|name, _| self.names.contains(name));
        tags
    }

    pub fn changed(&self, tags: &BTreeMap<String, String>) -> Vec<String> {
        self.read().known.changed(tags)
    }
}
