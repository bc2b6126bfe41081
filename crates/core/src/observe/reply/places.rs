//! Gives every string of a response its place. What no rule places is unread, and is kept with its path.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::messages;
use crate::json::{self, JsonPath};
use crate::observe::evidence::call_shape::CallShape;
use crate::observe::evidence::{Call, Unread};
use crate::text;

/// Further paths share one entry, so that memory does not grow with the length of their keys.
const MOST_PATHS: usize = 2000;
const PATH_BYTES: usize = 300;
const DEEPEST: usize = 256;
/// A label that every event repeats is kept only until its copies are this long.
const RUN_BYTES: usize = 32;
/// What a server stamps each event with.
pub(super) const STAMP_KEYS: [&str; 5] = ["obfuscation", "sequence_number", "created", "created_at", "timestamp"];

/// The values of one body or event that are said, are part of a call, or are set aside.
#[derive(Default)]
pub(super) struct Placed {
    values: HashSet<*const Value>,
    /// All that is in the user's messages. No path reads it as the agent's.
    users: HashSet<*const Value>,
}

/// What has been unread so far, by its events' type and its path.
#[derive(Debug, Default)]
pub(super) struct UnreadLog(IndexMap<String, Entry>);

#[derive(Debug, Default)]
struct Entry {
    unread: Unread,
    keys: HashSet<String>,
    numbers: HashSet<String>,
    /// Where the last string starts, and the bytes of the run of equal strings that it ends.
    last_start: usize,
    run_bytes: usize,
}

/// One pass over one body or event.
struct Walk<'a> {
    log: &'a mut UnreadLog,
    placed: &'a Placed,
    /// The events' type, a line break, and the path so far.
    place: String,
    /// Each string that was kept, with its place in the log and the value that it came from, if these are wanted.
    kept: Option<&'a mut Vec<(usize, String, *const Value)>>,
}

impl Placed {
    /// Starts with what `ignore` names and with the user's messages. A whole body is itself no message.
    pub(super) fn by_rule(body: &Value, ignore: Option<&JsonPath>, is_an_event: bool) -> Self {
        let mut placed = Self::default();
        placed.find_users(body, is_an_event);
        for found in ignore.iter().flat_map(|path| path.each_choice(body)) {
            placed.values.extend(found.iter().map(|node| std::ptr::from_ref(node.value)));
        }
        placed
    }

    fn find_users(&mut self, value: &Value, may_be_a_message: bool) {
        if may_be_a_message && messages::is_the_users(value) {
            let mut pending: Vec<_> = messages::contents(value).collect();
            while let Some(inner) = pending.pop() {
                self.users.insert(inner);
                pending.extend(json::children(inner));
            }
        }
        for inner in json::children(value).filter(|inner| inner.is_object() || inner.is_array()) {
            self.find_users(inner, true);
        }
    }

    pub(super) fn add(&mut self, value: &Value) {
        self.values.insert(value);
    }

    pub(super) fn remove(&mut self, value: &Value) {
        self.values.remove(&std::ptr::from_ref(value));
    }

    pub(super) fn has(&self, value: &Value) -> bool {
        self.values.contains(&std::ptr::from_ref(value)) || self.is_the_users(value)
    }

    pub(super) fn is_the_users(&self, value: &Value) -> bool {
        self.users.contains(&std::ptr::from_ref(value))
    }
}

impl UnreadLog {
    /// Keeps all of `body` that is not `placed`. `event` is its type or name, if it is one of a stream's.
    pub(super) fn read(&mut self, event: &str, body: &Value, placed: &Placed) {
        Walk { log: self, placed, place: root_place(event), kept: None }.value(body, 0);
    }

    /// The strings that reading `body` once more would add, each with its place and the value that it came from.
    /// Gives `None` if that would add anything else.
    pub(super) fn strings_of(
        &self,
        event: &str,
        body: &Value,
        placed: &Placed,
    ) -> Option<Vec<(usize, String, *const Value)>> {
        let mut own = Self::default();
        let mut kept = Vec::new();
        Walk { log: &mut own, placed, place: root_place(event), kept: Some(&mut kept) }.value(body, 0);
        if own.0.values().any(|entry| !entry.unread.calls.is_empty()) {
            return None;
        }
        let here = |(at, text, value)| Some((self.0.get_index_of(own.0.get_index(at)?.0)?, text, value));
        kept.into_iter().map(here).collect()
    }

    /// Keeps a string at a place that [`UnreadLog::strings_of`] gave.
    pub(super) fn add_at(&mut self, place: usize, text: &str) {
        self.0[place].push(text);
    }

    /// Keeps a text that is no part of a JSON value.
    pub(super) fn add_text(&mut self, place: &str, text: &str) {
        self.entry(&format!("\n{place}")).push(text);
    }

    fn entry(&mut self, place: &str) -> &mut Entry {
        let at = self.position(place);
        &mut self.0[at]
    }

    fn position(&mut self, place: &str) -> usize {
        self.0.get_index_of(place).unwrap_or_else(|| {
            let is_past_a_limit = place.len() > PATH_BYTES || self.0.len() >= MOST_PATHS;
            let entry = self.0.entry(if is_past_a_limit { "\n$..*" } else { place }.to_owned());
            let at = entry.index();
            entry.or_default();
            at
        })
    }

    pub(super) fn finish(self) -> Vec<Unread> {
        let named = |(place, entry): (String, Entry)| {
            let (event, path) = place.split_once('\n').unwrap_or_default();
            Unread { event: event.to_owned(), path: path.to_owned(), ..entry.unread }
        };
        self.0.into_iter().map(named).collect()
    }
}

fn root_place(event: &str) -> String {
    text::clip(event, 60).replace('\n', " ") + "\n$"
}

impl Entry {
    fn push(&mut self, piece: &str) {
        let last = &self.unread.text[self.last_start..];
        let is_a_repeat = piece == last;
        if is_a_repeat && self.run_bytes >= RUN_BYTES.max(2 * piece.len()) {
            return;
        }
        // Some streams send all the text so far, each time.
        if !is_a_repeat && last.len() > RUN_BYTES && piece.starts_with(last) {
            self.unread.text.truncate(self.last_start);
            self.unread.lengths.pop();
        }
        self.run_bytes = piece.len() + if is_a_repeat { self.run_bytes } else { 0 };
        self.last_start = self.unread.text.len();
        self.unread.push(piece);
    }
}

impl Walk<'_> {
    fn value(&mut self, value: &Value, depth: usize) {
        match value {
            _ if self.placed.has(value) => {}
            Value::String(_) => self.string(&json::as_text(value), value, depth),
            Value::Number(number) if number.as_f64().is_some_and(|size| size.abs() >= 1000.0) => {
                let entry = self.log.entry(&self.place);
                let digits = number.to_string();
                entry.unread.numbers.extend(entry.numbers.insert(digits.clone()).then_some(digits));
            }
            Value::Array(items) => self.below("[*]", |walk| items.iter().for_each(|item| walk.value(item, depth + 1))),
            Value::Object(map) => {
                self.note_call(value);
                for (key, item) in map.iter().filter(|(_, item)| !item.is_null() && **item != false) {
                    // In `{type: text, text: …}`, the type only names the key that holds the content.
                    let is_a_tag = key == "type" && item.as_str().is_some_and(|kind| map.get(kind).is_some());
                    if is_a_tag || self.placed.has(item) {
                        continue;
                    }
                    let entry = self.log.entry(&self.place);
                    if !entry.keys.contains(key) {
                        entry.keys.insert(key.clone());
                        entry.unread.keys.push(key.clone());
                    }
                    if item.is_number() && STAMP_KEYS.contains(&key.as_str()) {
                        continue;
                    }
                    self.below(&json::child_path("", key), |walk| match messages::inline_file(value, item) {
                        Some(content) => walk.string(&content, item, depth),
                        None => walk.value(item, depth + 1),
                    });
                }
            }
            _ => {}
        }
    }

    /// JSON inside a string is opened.
    fn string(&mut self, text: &str, source: &Value, depth: usize) {
        let may_be_json = depth < DEEPEST && text.trim_start().starts_with(['{', '[']);
        match may_be_json.then(|| json::parse(text).ok()).flatten() {
            Some(inner) if !json::is_blank(&inner) && text.contains('"') => {
                self.value(&inner, depth + 1);
                json::overwritten(text, &inner).iter().for_each(|lost| self.string(lost, source, depth + 1));
            }
            _ if text.is_empty() => {}
            _ => {
                let at = self.log.position(&self.place);
                self.log.add_at(at, text);
                self.kept.iter_mut().for_each(|kept| kept.push((at, text.to_owned(), source)));
            }
        }
    }

    fn note_call(&mut self, item: &Value) {
        if CallShape::of(item).is_some_and(|shape| shape.is_a_use(item) && !self.placed.has(shape.written_name())) {
            let call = Call::of(item).map(|call| Call { output: None, ..call });
            let calls = &mut self.log.entry(&self.place).unread.calls;
            calls.extend(call.filter(|call| calls.last() != Some(call)));
        }
    }

    fn below(&mut self, step: &str, visit: impl FnOnce(&mut Self)) {
        let length = self.place.len();
        self.place.push_str(&step[..step.floor_char_boundary(PATH_BYTES)]);
        visit(self);
        self.place.truncate(length);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unread_in(events: &[Value], ignore: &str) -> Vec<(String, String)> {
        let ignore = JsonPath::parse(ignore).expect("it is a path");
        let mut log = UnreadLog::default();
        for event in events {
            log.read("", event, &Placed::by_rule(event, Some(&ignore), true));
        }
        let texts = log.finish().into_iter().filter(|unread| !unread.text.is_empty());
        texts.map(|unread| (unread.path, unread.text)).collect()
    }

    fn owned(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
        pairs.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect()
    }

    #[test]
    fn pieces_at_one_path_are_joined_and_a_repeated_label_is_kept_short() {
        let events: Vec<_> =
            "4111111111111111".chars().map(|c| json!({"id": "a-long-constant-id", "d": [c]})).collect();
        let expected = owned(&[("$.id", "a-long-constant-ida-long-constant-id"), ("$.d[*]", "4111111111111111")]);
        assert_eq!(unread_in(&events, "$.none"), expected);
    }

    #[test]
    fn json_in_a_string_and_a_text_file_are_opened() {
        let body = json!({"a": "{\"b\": \"caf\\u00e9\"}", "file": {"mimeType": "text/plain", "data": "aGVsbG8="}});
        assert_eq!(unread_in(&[body], "$..mimeType"), owned(&[("$.a.b", "café"), ("$.file.data", "hello")]));
    }

    #[test]
    fn the_user_s_words_are_set_aside_and_what_stands_beside_them_is_not() {
        let body = json!({"all": [{"role": "user", "content": [{"text": "mine"}], "note": "other"}]});
        assert_eq!(unread_in(&[body], "$..role"), owned(&[("$.all[*].note", "other")]));
    }

    #[test]
    fn past_the_limit_of_paths_nothing_is_dropped() {
        let body: Value = (0..3 * MOST_PATHS).map(|n| (format!("key{n}"), format!("text {n}."))).collect();
        let unread = unread_in(&[body], "$.none");
        assert!(unread.len() <= MOST_PATHS + 1 && unread.iter().any(|(_, text)| text.contains("text 5999.")));
    }
}
