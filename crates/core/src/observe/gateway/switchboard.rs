//! Tells which open attempt a request to the model belongs to.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::reply::ModelReply;
use super::request::Request;
use super::telling::{self, followed_by};
use crate::json;

/// So many attempts are remembered after their end, so that a late request of one is not given to another.
const CLOSED_KEPT: usize = 256;

/// An agent has a few sets of tools and prompts, unless each prompt is new.
const FRAMES_KEPT: usize = 64;

/// An attempt's number at the gateway.
pub type SeatId = u64;

/// The ids and texts that each attempt has sent or been given.
#[derive(Default)]
pub struct Switchboard {
    open: BTreeMap<SeatId, Marks>,
    closed: VecDeque<(SeatId, Marks)>,
    ids: HashMap<String, BTreeSet<SeatId>>,
    /// By the key of some first words, so that a request is searched once for all texts.
    texts: HashMap<u64, Prefix>,
    /// The kinds of request in which the agent has passed a message on as it was sent.
    frames: Vec<u64>,
}

/// Whose a request is.
#[derive(Debug, PartialEq)]
pub enum Owner {
    One(SeatId),
    /// With the open attempts that could own it.
    Unassigned(Vec<SeatId>),
}

#[derive(Default)]
struct Marks {
    is_alone: bool,
    ids: Vec<String>,
    /// The keys of each text's prefixes.
    texts: Vec<Vec<u64>>,
}

#[derive(Default)]
struct Prefix {
    /// How many texts begin with it.
    uses: usize,
    /// The attempts for which it is a whole text, and whether each has sent it.
    holders: BTreeMap<SeatId, bool>,
}

type Seats = BTreeSet<SeatId>;

impl Switchboard {
    pub fn open(&mut self, seat: SeatId, is_alone: bool) {
        self.open.insert(seat, Marks { is_alone, ..Marks::default() });
    }

    pub fn close(&mut self, seat: SeatId) {
        self.closed.extend(self.open.remove(&seat).map(|marks| (seat, marks)));
        let Some((seat, marks)) = (self.closed.len() > CLOSED_KEPT).then(|| self.closed.pop_front()).flatten() else {
            return;
        };
        for id in marks.ids {
            if self.ids.get_mut(&id).is_some_and(|holders| holders.remove(&seat) && holders.is_empty()) {
                self.ids.remove(&id);
            }
        }
        for key in marks.texts.into_iter().flatten() {
            let Some(prefix) = self.texts.get_mut(&key) else { continue };
            prefix.holders.remove(&seat);
            prefix.uses -= 1;
            if prefix.uses == 0 {
                self.texts.remove(&key);
            }
        }
    }

    pub fn add_id(&mut self, seat: SeatId, id: &str) {
        if let Some(marks) = self.open.get_mut(&seat)
            && self.ids.entry(id.to_owned()).or_default().insert(seat)
        {
            marks.ids.push(id.to_owned());
        }
    }

    /// Notes a message that the attempt is about to send.
    pub fn add_sent(&mut self, seat: SeatId, text: &str) {
        self.add_text(seat, text, true);
    }

    /// Notes what the model answered, which a guardrail or a sub-agent may be asked about next.
    pub fn add_given(&mut self, seat: SeatId, reply: &ModelReply) {
        reply.ids.iter().for_each(|id| self.add_id(seat, id));
        let of_calls = reply.calls.iter().flat_map(|call| json::strings(&call.arguments));
        of_calls.chain([reply.said.as_str()]).for_each(|text| self.add_text(seat, text, false));
    }

    fn add_text(&mut self, seat: SeatId, text: &str, is_sent: bool) {
        let counts = |marks: &&mut Marks| telling::is_telling(text) || (marks.is_alone && is_sent);
        let Some(marks) = self.open.get_mut(&seat).filter(counts) else { return };
        let keys = telling::prefixes(text);
        keys.iter().for_each(|key| self.texts.entry(*key).or_default().uses += 1);
        if let Some(whole) = keys.last().and_then(|key| self.texts.get_mut(key)) {
            *whole.holders.entry(seat).or_default() |= is_sent;
        }
        marks.texts.push(keys);
    }

    /// `private` is the attempt whose own address the request came to, and `trace_id` is from its `traceparent`.
    pub fn assign(&mut self, private: Option<SeatId>, trace_id: Option<&str>, request: &Request) -> Owner {
        if let Some(seat) = private.filter(|seat| self.open.contains_key(seat)) {
            return Owner::One(seat);
        }
        let mut is_known = private.is_some();
        let mut clues = Vec::new();
        for ids in [Vec::from_iter(trace_id), request.ids()] {
            let known: Vec<_> = ids.into_iter().filter_map(|id| self.ids.get(id)).collect();
            is_known |= !known.is_empty();
            clues
                .extend(known.into_iter().map(|holders| self.still_open(holders.iter())).filter(|own| !own.is_empty()));
            if let Some(seat) = only_one_in_all(&clues) {
                return Owner::One(seat);
            }
        }
        let found = self.find_texts(request);
        is_known |= !found.is_empty();
        if !found.is_empty() && self.may_be_a_coincidence(request, &found) {
            return Owner::Unassigned(self.open.keys().copied().collect());
        }
        let found: Vec<_> = found.keys().filter_map(|key| self.texts.get(key)).collect();
        // What the model wrote is often alike across conversations, so it counts only where nothing else does.
        for must_be_sent in [true, false] {
            let has_a_sender =
                |prefix: &Prefix| prefix.holders.iter().any(|(seat, sent)| *sent && self.open.contains_key(seat));
            let wanted = found.iter().filter(|prefix| has_a_sender(prefix) == must_be_sent);
            clues.extend(wanted.map(|prefix| self.still_open(prefix.holders.keys())).filter(|own| !own.is_empty()));
            if let Some(seat) = only_one_in_all(&clues) {
                return Owner::One(seat);
            }
        }
        match self.open.first_key_value() {
            Some((seat, marks)) if marks.is_alone && !is_known => Owner::One(*seat),
            _ if clues.is_empty() => Owner::Unassigned(self.open.keys().copied().collect()),
            _ => Owner::Unassigned(clues.into_iter().flatten().collect::<Seats>().into_iter().collect()),
        }
    }

    /// An agent that passes messages on whole may word a task for a sub-agent by itself, and another attempt's text may
    /// happen to stand in that task.
    fn may_be_a_coincidence(&mut self, request: &Request, found: &BTreeMap<u64, bool>) -> bool {
        let Some(frame) = request.frame() else { return false };
        let is_known = self.frames.contains(&frame);
        if found.values().any(|is_whole| *is_whole) {
            self.frames.extend((!is_known && self.frames.len() < FRAMES_KEPT).then_some(frame));
            return false;
        }
        found.len() == 1 && self.open.len() > 1 && !self.frames.is_empty() && !is_known
    }

    fn still_open<'a>(&self, seats: impl Iterator<Item = &'a SeatId>) -> Seats {
        seats.copied().filter(|seat| self.open.contains_key(seat)).collect()
    }

    /// The keys of the known texts that stand in the request, but for those that stand only inside a longer one. Each
    /// has whether it is a whole message.
    fn find_texts(&self, request: &Request) -> BTreeMap<u64, bool> {
        let mut found = BTreeMap::new();
        for text in request.texts() {
            // A line break inside JSON would join the next word.
            let words = telling::hashed_words(&text.replace("\\n", " "));
            let mut covered_to = 0;
            for start in 0..words.len() {
                let step = |key: &mut u64, word: &u64| {
                    *key = followed_by(*key, *word);
                    Some((*key, self.texts.get(key)?))
                };
                let known = (start + 1..).zip(words[start..].iter().scan(0, step));
                let longest = known.filter(|(_, (_, prefix))| !prefix.holders.is_empty()).last();
                if let Some((end, (key, _))) = longest.filter(|(end, _)| *end > covered_to) {
                    covered_to = end;
                    *found.entry(key).or_default() |= start == 0 && end == words.len();
                }
            }
        }
        found
    }
}

fn only_one_in_all(clues: &[Seats]) -> Option<SeatId> {
    let fewest = clues.iter().min_by_key(|seats| seats.len())?;
    let mut in_all = fewest.iter().filter(|seat| clues.iter().all(|seats| seats.contains(seat)));
    in_all.next().filter(|_| in_all.next().is_none()).copied()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn board(texts: &[&[&str]]) -> Switchboard {
        let mut board = Switchboard::default();
        for (seat, texts) in (0..).zip(texts) {
            board.open(seat, false);
            texts.iter().for_each(|text| board.add_sent(seat, text));
        }
        board
    }

    fn owner(board: &mut Switchboard, messages: Value) -> Owner {
        let message = |own: &Value| if own.is_string() { json!({"role": "user", "content": own}) } else { own.clone() };
        let body = json!({"messages": json::items(&messages).iter().map(message).collect::<Value>()});
        board.assign(None, None, &Request::new("POST", "/chat/completions", None, "", body.to_string().as_bytes()))
    }

    #[test]
    fn a_text_is_matched_by_whole_words_and_the_longest_wins() {
        let mut board = board(&[&["order 1"], &["order 10"], &["Cancel order 1 today"], &["订单7在哪里"]]);
        assert_eq!(owner(&mut board, json!("Customer says: ORDER 1.")), Owner::One(0));
        assert_eq!(owner(&mut board, json!("order 10")), Owner::One(1));
        assert_eq!(owner(&mut board, json!("Cancel order 1 today")), Owner::One(2));
        assert_eq!(owner(&mut board, json!("问题订单7在哪里")), Owner::One(3));
        assert_eq!(owner(&mut board, json!(["order 1", "order 10"])), Owner::Unassigned(vec![0, 1]));
        assert_eq!(
            owner(&mut board, json!([{"role": "system", "content": "order 1"}])),
            Owner::Unassigned(vec![0, 1, 2, 3])
        );
    }

    #[test]
    fn a_short_or_shared_text_assigns_nothing_by_itself() {
        let mut board = board(&[&["order 1", "yes", "Refund it now"], &["order 2", "Refund it now"], &["order 3"]]);
        assert_eq!(owner(&mut board, json!("yes")), Owner::Unassigned(vec![0, 1, 2]));
        assert_eq!(owner(&mut board, json!("Refund it now")), Owner::Unassigned(vec![0, 1]));
        assert_eq!(owner(&mut board, json!(["order 2", "Refund it now"])), Owner::One(1));
    }

    #[test]
    fn an_id_outranks_text_unless_several_were_given_it() {
        let mut board = board(&[&["order 1"], &["order 2"]]);
        let result = json!([{"role": "tool", "tool_call_id": "call_0001", "content": "see order 2"}]);
        board.add_id(0, "call_0001");
        assert_eq!(owner(&mut board, result.clone()), Owner::One(0));
        board.add_id(1, "call_0001");
        assert_eq!(owner(&mut board, result), Owner::One(1));
    }

    #[test]
    fn a_late_request_is_not_given_to_the_attempt_that_follows() {
        let mut board = board(&[&["order 1"]]);
        board.close(0);
        board.open(1, true);
        assert_eq!(owner(&mut board, json!("Summarise: order 1")), Owner::Unassigned(vec![1]));
        assert_eq!(owner(&mut board, json!("anything else")), Owner::One(1));
    }

    #[test]
    fn memory_follows_the_open_attempts() {
        let mut board = Switchboard::default();
        for seat in 0..2000 {
            board.open(seat, false);
            board.add_sent(seat, &format!("order {seat}"));
            board.add_id(seat, &format!("call_{seat}"));
            board.close(seat);
        }
        assert_eq!((board.ids.len(), board.texts.len()), (CLOSED_KEPT, CLOSED_KEPT + 1));
    }

    #[test]
    fn a_text_inside_a_task_that_the_agent_worded_assigns_nothing() {
        let mut board = board(&[&["I am angry about my parcel"], &["Refund order 66"]]);
        let mut ask = |tool: &str, text: &str| {
            let body = json!({"messages": [{"role": "user", "content": text}], "tools": [{"name": tool}]});
            board.assign(None, None, &Request::new("POST", "/chat/completions", None, "", body.to_string().as_bytes()))
        };
        assert_eq!(ask("triage", "Question: Refund order 66"), Owner::One(1));
        assert_eq!(ask("triage", "I am angry about my parcel"), Owner::One(0));
        assert_eq!(ask("refund", "Task: Refund order 66 at once."), Owner::Unassigned(vec![0, 1]));
        assert_eq!(ask("triage", "Context: none. Refund order 66"), Owner::One(1));
    }
}
