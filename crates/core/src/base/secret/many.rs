//! Credentials of which there can be very many: the tokens in a table, and the cookies that an agent sets.
//!
//! One search for them all would have to be rebuilt for each new one. So this finds the few that a text holds.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Bound;

use super::encodings::MASK_START;
use crate::text;

/// How the name in each of their masks begins.
pub(super) const PREFIX: &str = "CREDENTIAL:";
const NAME_BYTES: usize = PREFIX.len() + 16;
/// A shorter value is likely a setting, such as a language.
const START_BYTES: usize = 8;
/// A cookie that so many have followed belongs to a conversation that is long over.
const MOST_COOKIES: usize = 100_000;

/// The values, by name and in order.
#[derive(Default)]
pub(super) struct Many {
    values: HashMap<String, String>,
    names: BTreeMap<Vec<u8>, String>,
    starts: HashSet<[u8; START_BYTES]>,
    cookies: VecDeque<String>,
}

/// The name in the mask of the credential that `place` identifies.
pub fn credential_name(place: &str) -> String {
    format!("{PREFIX}{}", &text::revision(place)[7..23])
}

/// The names of such masks in `text`.
fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(MASK_START).skip(1).filter(|mask| mask.starts_with(PREFIX)).filter_map(|mask| mask.get(..NAME_BYTES))
}

impl Many {
    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub(super) fn add(&mut self, name: String, value: String) {
        let Some(start) = value.as_bytes().first_chunk() else { return };
        self.starts.insert(*start);
        self.names.entry(value.clone().into_bytes()).or_insert_with(|| name.clone());
        self.values.insert(name, value);
    }

    pub(super) fn add_cookie(&mut self, value: &str) {
        if value.len() < START_BYTES || self.names.contains_key(value.as_bytes()) {
            return;
        }
        let name = credential_name(value);
        self.cookies.push_back(name.clone());
        self.add(name, value.to_owned());
        if self.cookies.len() > MOST_COOKIES
            && let Some(oldest) = self.cookies.pop_front().and_then(|name| self.values.remove(&name))
        {
            self.names.remove(oldest.as_bytes());
        }
    }

    /// Those that `text` holds, each with its name.
    pub(super) fn found_in(&self, text: &[u8]) -> BTreeMap<String, String> {
        let may_start = |at: &usize| text[*at..].first_chunk().is_some_and(|start| self.starts.contains(start));
        let names = (0..text.len()).filter(may_start).filter_map(|at| self.name_at_start(&text[at..]));
        names.filter_map(|name| self.named(name)).collect()
    }

    fn name_at_start(&self, mut text: &[u8]) -> Option<&String> {
        loop {
            let (value, name) = self.names.range::<[u8], _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            match value.iter().zip(text).take_while(|(one, other)| one == other).count() {
                shared if shared == value.len() => return Some(name),
                ..START_BYTES => return None,
                shared => text = &text[..shared],
            }
        }
    }

    fn named(&self, name: &str) -> Option<(String, String)> {
        Some((name.to_owned(), self.values.get(name)?.clone()))
    }

    /// Those whose masks `text` holds.
    pub(super) fn masked_in(&self, text: &str) -> BTreeMap<String, String> {
        names_in(text).filter_map(|name| self.named(name)).collect()
    }

    pub(super) fn lacks_one_of(&self, text: &str) -> bool {
        names_in(text).any(|name| !self.values.contains_key(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Masker;

    #[test]
    fn each_of_many_with_one_start_is_masked_and_turned_back() {
        let token = |n: usize| format!("eyJhbGciOi-{n}");
        let masker = Masker::new((0..5000).map(|n| (credential_name(&n.to_string()), token(n))));
        let text = format!("{} and {}x", token(12), token(4999));
        let masked = masker.text(&text);
        assert!(!masked.contains("eyJ") && masker.restore(&masked) == text, "{masked}");
        assert!(!masker.lacks_a_token_of(&masked) && Masker::default().lacks_a_token_of(&masked));
    }
}
