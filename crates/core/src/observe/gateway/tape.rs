//! One attempt's way through its recording: what it has been given, and what is to be saved after it.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::recording::Exchange;
use super::shape::{Mapping, Shape, Volatile};
use super::times::Moment;
use crate::text;

const CHANGES_SHOWN: usize = 2;

/// Recorded exchanges, each of which answers one request that matches it.
#[derive(Default)]
pub struct Tape {
    volatile: Arc<Volatile>,
    /// The scenario's text.
    fixed: String,
    entries: Vec<Entry>,
    by_shape: HashMap<u64, Vec<usize>>,
    mapping: Mapping,
    /// The attempt's exchanges so far, with their live values.
    used: Vec<Exchange>,
    has_new: bool,
}

struct Entry {
    exchange: Exchange,
    shape: Shape,
    /// The turn in which it answered.
    used_in: Option<usize>,
}

/// A recorded answer, with the live values in it.
pub struct Played {
    pub exchange: Exchange,
    /// Its place in the recording.
    pub index: usize,
}

impl Tape {
    pub fn new(exchanges: Vec<Exchange>, volatile: Arc<Volatile>, fixed: String) -> Self {
        let mut tape = Self { volatile, fixed, ..Self::default() };
        exchanges.into_iter().for_each(|exchange| tape.insert(exchange));
        tape
    }

    fn insert(&mut self, exchange: Exchange) {
        let shape = self.volatile.shape(&exchange.path, &exchange.request);
        self.by_shape.entry(shape.hash).or_default().push(self.entries.len());
        self.entries.push(Entry { exchange, shape, used_in: None });
    }

    /// The first unused exchange that matches, which is then used.
    pub fn play(&mut self, shape: &Shape, now: Moment, turn: usize) -> Option<Played> {
        let (index, mapping) = self.find(shape, now, &self.mapping, |entry| entry.used_in.is_none())?;
        self.entries[index].used_in = Some(turn);
        self.mapping = mapping;
        Some(self.played(index, &self.mapping))
    }

    /// As `play`, for a request that belongs to no one attempt. It uses nothing up.
    pub fn peek(&self, shape: &Shape, now: Moment) -> Option<Played> {
        let (index, mapping) = self.find(shape, now, &Mapping::default(), |_| true)?;
        Some(self.played(index, &mapping))
    }

    fn find(
        &self,
        shape: &Shape,
        now: Moment,
        known: &Mapping,
        is_free: fn(&Entry) -> bool,
    ) -> Option<(usize, Mapping)> {
        let alike = self.by_shape.get(&shape.hash)?.iter().map(|index| (*index, &self.entries[*index]));
        let mapped = |(index, entry): (usize, &Entry)| {
            Some((index, known.with((&entry.shape, entry.exchange.at), (shape, now), &self.fixed).ok()?))
        };
        alike.filter(|(_, entry)| is_free(entry)).find_map(mapped)
    }

    fn played(&self, index: usize, mapping: &Mapping) -> Played {
        let recorded = &self.entries[index].exchange;
        let mut exchange = Exchange {
            request: Value::Null,
            path: recorded.path.clone(),
            content_type: recorded.content_type.clone(),
            body: recorded.body.clone(),
            ..*recorded
        };
        if let Some(put_back) = mapping.putting_back() {
            exchange.body.change_texts(&put_back);
        }
        Played { exchange, index }
    }

    /// Whether the answers that came before this one, while it was open, have all been given. Their order can decide
    /// what the agent does, as when a guardrail runs beside it.
    pub fn is_due(&self, index: usize) -> bool {
        let own = &self.entries[index].exchange;
        let is_awaited = |entry: &Entry| entry.used_in.is_none() && entry.exchange.turn == own.turn;
        own.overlap_ms == 0 || !self.entries[..index].iter().any(is_awaited)
    }

    /// How many recorded exchanges no request has matched.
    pub fn unused(&self) -> usize {
        self.entries.iter().filter(|entry| entry.used_in.is_none()).count()
    }

    /// For a turn that rook sends again.
    pub fn rewind(&mut self, turn: usize) {
        self.entries.iter_mut().for_each(|entry| entry.used_in = entry.used_in.filter(|own| *own != turn));
        self.used.retain(|exchange| exchange.turn != turn);
    }

    /// Notes an exchange as it went. `is_new` if the model answered it.
    pub fn note(&mut self, exchange: Exchange, is_new: bool) {
        self.used.push(exchange);
        self.has_new |= is_new;
    }

    /// Adds an exchange that any later request may use. It replaces those that match it.
    pub fn share(&mut self, exchange: Exchange) {
        let shape = self.volatile.shape(&exchange.path, &exchange.request);
        match self.find(&shape, exchange.at, &Mapping::default(), |_| true) {
            Some((index, _)) => self.entries[index] = Entry { exchange, shape, used_in: None },
            None => self.insert(exchange),
        }
        self.has_new = true;
    }

    /// All that it holds, in an order that no timing decides, if any has been shared since it was last taken.
    pub fn take_shared(&mut self) -> Option<Vec<Exchange>> {
        let mut all: Vec<_> = std::mem::take(&mut self.has_new)
            .then_some(&self.entries)?
            .iter()
            .map(|own| own.exchange.clone())
            .collect();
        all.sort_by_cached_key(|exchange| (exchange.path.clone(), exchange.request.to_string()));
        Some(all)
    }

    /// What the recording should hold now, or `None` if it is to stay as it is. What was not used is dropped only if
    /// the attempt `is_whole`. The rest is saved with this run's values, so that those of one file belong together.
    pub fn take_changes(&mut self, is_whole: bool) -> Option<Vec<Exchange>> {
        let unused: Vec<_> = self.entries.iter().filter(|entry| entry.used_in.is_none()).collect();
        if !self.has_new && (unused.is_empty() || !is_whole) {
            return None;
        }
        let kept = unused.into_iter().filter(|_| !is_whole).map(|entry| entry.exchange.clone());
        Some(std::mem::take(&mut self.used).into_iter().chain(kept).collect())
    }

    /// How a request that nothing matched differs from the nearest that was recorded.
    pub fn why_missed(&self, path: &str, body: &Value, now: Moment) -> String {
        let shape = self.volatile.shape(path, body);
        let is_free = |entry: &&Entry| entry.used_in.is_none();
        let alike: Vec<_> = self.entries.iter().filter(|entry| entry.shape.hash == shape.hash).collect();
        let refusal = |entry: &Entry| {
            let (old, new) = self.mapping.with((&entry.shape, entry.exchange.at), (&shape, now), &self.fixed).err()?;
            Some(format!("it has {new} where the recording has {old}, and `gateway.volatile` does not allow that"))
        };
        if !alike.is_empty() {
            let again = || "it was recorded, and the agent now makes it once more".to_owned();
            return alike.into_iter().filter(is_free).find_map(refusal).unwrap_or_else(again);
        }
        let live = self.volatile.leaves(body);
        let differences = |entry: &Entry| {
            let of_path = (entry.exchange.path != path)
                .then(|| format!("the path is {}", text::short_diff(&entry.exchange.path, path)));
            let of_body = changes(&self.volatile.leaves(&entry.exchange.request), &live);
            (
                (of_path.is_some(), !is_free(&entry), of_body.len()),
                of_path.into_iter().chain(of_body).collect::<Vec<_>>(),
            )
        };
        let Some((_, changes)) = self.entries.iter().map(differences).min_by_key(|(distance, _)| *distance) else {
            return "nothing is recorded for it".into();
        };
        let more = changes.len().saturating_sub(CHANGES_SHOWN);
        let more = (more > 0).then(|| format!("and {}", text::count(more, "more change")));
        let shown: Vec<_> = changes.into_iter().take(CHANGES_SHOWN).chain(more).collect();
        format!("against the nearest recording, {}", text::one_line(&shown.join("; ")))
    }
}

type Leaf = (String, String, u64);

fn changes(recorded: &[Leaf], live: &[Leaf]) -> Vec<String> {
    let mut old: HashMap<_, _> = recorded.iter().map(|(path, text, hash)| (path, (text, hash))).collect();
    let mut changed = Vec::new();
    let mut added = Vec::new();
    for (path, new, hash) in live {
        match old.remove(path) {
            Some((_, own)) if own == hash => {}
            Some((old, _)) => changed.push(format!("{path} is {}", text::short_diff(old, new))),
            None => added.push(format!("{path} is new: {}", text::clip(new, 80))),
        }
    }
    let gone = recorded.iter().filter(|(path, ..)| old.contains_key(path)).map(|(path, ..)| format!("{path} is gone"));
    changed.into_iter().chain(added).chain(gone).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::observe::gateway::{Body, Caller};

    const A: &str = "aaaaaaaa-1111-4111-8111-111111111111";
    const B: &str = "bbbbbbbb-2222-4222-8222-222222222222";
    const C: &str = "cccccccc-3333-4333-8333-333333333333";

    fn tape(pairs: &[(Value, &str)], fixed: &str) -> Tape {
        let exchange = |(request, answer): &(Value, &str)| Exchange {
            by: Caller::Agent,
            turn: 1,
            at: Moment::default(),
            path: "/m".into(),
            request: request.clone(),
            status: 200,
            content_type: None,
            body: Body::Text((*answer).into()),
            ms: 1,
            overlap_ms: 0,
            abandoned: false,
        };
        let volatile = Volatile(vec![fancy_regex::Regex::new(r"(?<=ticket )\d+").unwrap()]);
        Tape::new(pairs.iter().map(exchange).collect(), volatile.into(), fixed.into())
    }

    fn play(tape: &mut Tape, request: Value) -> Result<String, String> {
        let shape = tape.volatile.shape("/m", &request);
        let played = tape
            .play(&shape, Moment::default(), 1)
            .ok_or_else(|| tape.why_missed("/m", &request, Moment::default()))?;
        Ok(String::from_utf8(played.exchange.body.to_bytes()).unwrap())
    }

    #[test]
    fn a_request_matches_once_in_any_order_of_requests_and_keys() {
        let mut tape = tape(&[(json!({"a": "be kind", "b": 1}), "one"), (json!("other"), "two")], "");
        assert_eq!(play(&mut tape, json!("other")).unwrap(), "two");
        assert!(play(&mut tape, json!({"a": "be curt", "b": 1})).unwrap_err().ends_with("$.a is be [-kind-]{+curt+}"));
        assert!(play(&mut tape, json!({"a": "be kind", "b": "1"})).is_err());
        assert!(tape.take_changes(false).is_none());
        assert_eq!(play(&mut tape, json!({"b": 1, "a": "be kind"})).unwrap(), "one");
        assert!(play(&mut tape, json!("other")).unwrap_err().contains("once more"));
        assert!(tape.take_changes(true).is_none());
    }

    #[test]
    fn ids_map_one_to_one_and_are_put_back() {
        let answer = format!("{A} has 7, not 70");
        let recorded = [(json!([A, "ticket 7"]), answer.as_str()), (json!([A, B]), "")];
        let mut own = tape(&recorded, "");
        assert_eq!(play(&mut own, json!([C, "ticket 8"])).unwrap(), format!("{C} has 8, not 70"));
        assert!(play(&mut own, json!([C, C])).is_err() && play(&mut own, json!([B, A])).is_err());
        assert!(play(&mut own, json!([C, A])).is_ok());
        assert!(play(&mut tape(&recorded, C), json!([C, "ticket 7"])).unwrap_err().contains(A));
    }
}
