//! Drops what earlier turns said from a response that repeats the whole conversation.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;
use crate::yaml::is_default;

/// What is known of the list that `response.cumulative` names, as the last turn left it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SeenItems {
    /// How many items belong to earlier turns.
    #[serde(skip_serializing_if = "is_default")]
    seen: usize,
    /// A short hash of each. A run of an earlier release has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    seen_items: Vec<String>,
    /// How many of the user's messages rook sends again with the next.
    #[serde(skip_serializing_if = "is_default")]
    replayed: usize,
}

impl SeenItems {
    /// Examples that are sent before the conversation come back in the list too.
    pub(crate) fn expect_replayed(&mut self, user_messages: usize) {
        self.replayed = self.replayed.max(user_messages);
    }

    /// Removes the earlier turns' items, and gives what the next turn will have seen. Items of another `owner` are new.
    pub(super) fn drop_from(&self, items: &mut Vec<Value>, owner: &str) -> Self {
        let hashes: Vec<_> = items.iter().map(|item| hash(item, owner)).collect();
        let is_continued = hashes.starts_with(&self.seen_items);
        if is_continued || self.seen_items.is_empty() {
            items.drain(..self.seen.min(items.len()));
        } else {
            // The agent has trimmed its history, or keeps none, so a count would drop this turn's own items. One with
            // no id is known to be old only until something new has come.
            let mut is_leading = true;
            let mut hashes = hashes.iter();
            items.retain(|item| {
                let is_known = hashes.next().is_some_and(|hash| self.seen_items.contains(hash));
                is_leading &= is_known;
                !(is_leading || (is_known && item["id"].is_string()))
            });
        }
        Self { seen: hashes.len(), seen_items: hashes, replayed: 0 }
    }

    /// As [`SeenItems::drop_from`], where the list begins with the messages that rook sent, which may have new ids and
    /// have no calls between them. They are counted from the start, since an agent can add user messages of its own.
    pub(super) fn drop_replayed(&self, items: &mut Vec<Value>) -> Self {
        let is_users = |item: &Value| item["role"] == "user" || item["type"] == "human";
        let newest = (0..items.len()).filter(|at| is_users(&items[*at])).nth(self.replayed);
        let seen = self.drop_from(&mut items.clone(), "");
        match newest {
            Some(at) => drop(items.drain(..=at)),
            None => drop(self.drop_from(items, "")),
        }
        Self { replayed: self.replayed + 1, ..seen }
    }
}

/// An item that keeps its id and is rewritten says something new.
fn hash(item: &Value, owner: &str) -> String {
    let identity = item["id"].as_str().map_or_else(|| item.to_string(), |id| format!("{id}{}", item["content"]));
    text::revision(identity + owner)[7..19].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_an_earlier_turn_held_is_dropped() {
        for (first, second, new) in [
            (json!(["q1", "a1"]), json!(["q1", "a1", "q2", "a1"]), json!(["q2", "a1"])),
            (json!(["q1", "a1"]), json!(["q2", "call", "a1"]), json!(["q2", "call", "a1"])),
            (json!(["q1", "a1", "a2"]), json!(["a2", "q2", "call", "a3"]), json!(["q2", "call", "a3"])),
            (
                json!([{"id": "1"}, {"id": "2"}]),
                json!(["summary", {"id": "2"}, {"id": "3"}]),
                json!(["summary", {"id": "3"}]),
            ),
        ] {
            let seen = SeenItems::default().drop_from(&mut first.as_array().unwrap().clone(), "");
            let mut items = second.as_array().unwrap().clone();
            seen.drop_from(&mut items, "");
            assert_eq!(json!(items), new);
        }
    }
}
