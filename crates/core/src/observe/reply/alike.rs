//! Reads an event that differs from the last only in its piece of text, which is nearly every event of a stream.
//!
//! The last event was read in full, and no rule was found to depend on the piece. So all that is left to do is to add
//! the new piece, and to repeat what was unread. An event that differs in any other way is read in full.

use serde_json::Value;

use super::places::{Placed, STAMP_KEYS, UnreadLog};
use super::rules::ResponseRules;
use super::turn_text::TurnText;
use super::watch::Watch;
use crate::json::{self, Filling, Stencil};

// rook gives a meaning of its own to values under keys such as `type` and `status`. It gives none to these, or to stamps.
const PIECE_KEYS: [&str; 8] = ["content", "text", "delta", "token", "chunk", "response", "answer", "textDelta"];

/// Learns the pattern of a stream's pieces, and reads the events that fit it.
#[derive(Default)]
pub(super) struct AlikeEvents {
    pattern: Option<Pattern>,
    /// How many events have been read in full since one fitted.
    misses: usize,
}

struct Pattern {
    name: Option<String>,
    stencil: Stencil,
    piece: Hole,
    /// The holes that change from event to event, and that no rule reads.
    stamps: Vec<usize>,
    message_key: Option<String>,
    /// Each unread string with its place in the log, and with its hole if it is a stamp.
    unread: Vec<(usize, String, Option<usize>)>,
}

struct Hole {
    number: usize,
    text: String,
}

/// An event that has just been read in full, and the piece that it gave.
pub(super) struct ReadEvent<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) data: &'a str,
    pub(super) label: &'a str,
    pub(super) body: &'a Value,
    pub(super) placed: &'a Placed,
    pub(super) piece: &'a str,
}

impl AlikeEvents {
    /// Returns whether the event fitted. If it did not, nothing has been read.
    pub(super) fn read(&mut self, name: Option<&str>, data: &str, text: &mut TurnText, log: &mut UnreadLog) -> bool {
        let fits = self.pattern.as_ref().is_some_and(|pattern| pattern.read(name, data, text, log));
        self.misses = if fits { 0 } else { self.misses + 1 };
        // Another event may change what this pattern's would do, as by giving another id.
        self.pattern.take_if(|_| !fits);
        fits
    }

    /// Learning costs as much as reading, so it is tried ever more rarely on a stream that has no pattern.
    pub(super) fn learn(&mut self, rules: &ResponseRules, event: &ReadEvent, log: &UnreadLog) {
        if self.misses <= 4 || self.misses.is_power_of_two() {
            self.pattern = Pattern::of(rules, event, log);
        }
    }
}

impl Pattern {
    fn of(rules: &ResponseRules, event: &ReadEvent, log: &UnreadLog) -> Option<Self> {
        let ReadEvent { name, data, label, body, placed, piece } = *event;
        let scalars = json::scalars(body);
        let said = rules.delta.as_ref()?.steady_matches(body, &[])?;
        let is_said = |value: &Value| said.iter().any(|found| json::holds_one_of(found, &[value]));
        let mut candidates = (0..scalars.len()).filter(|n| {
            let (key, value) = scalars[*n];
            PIECE_KEYS.contains(&key) && value != "" && is_said(value)
        });
        let number = candidates.next().filter(|n| scalars[*n].1 == piece && placed.has(scalars[*n].1))?;
        if candidates.next().is_some() || !body.is_object() || !is_a_plain_piece(piece) {
            return None;
        }
        let is_a_stamp = |(key, value): (&str, &Value)| {
            STAMP_KEYS.contains(&key) && !is_said(value) && value.as_str().is_none_or(is_a_plain_stamp)
        };
        let stamps: Vec<_> = (0..scalars.len()).filter(|n| is_a_stamp(scalars[*n])).collect();
        let changing: Vec<_> = stamps.iter().chain([&number]).map(|n| scalars[*n].1).collect();
        if !rules.only_take_the_piece(&Watch { name, body, changing: &changing }) {
            return None;
        }
        let hole_of = |value| stamps.iter().copied().find(|n| std::ptr::eq(scalars[*n].1, value));
        let unread = log.strings_of(label, body, placed)?;
        Some(Self {
            name: name.map(str::to_owned),
            stencil: Stencil::of(data, body)?,
            piece: Hole { number, text: piece.to_owned() },
            message_key: rules.delta_key.as_ref().and_then(|key| key.first(body)).map(json::as_text),
            unread: unread.into_iter().map(|(place, text, value)| (place, text, hole_of(value))).collect(),
            stamps,
        })
    }

    fn read(&self, name: Option<&str>, data: &str, text: &mut TurnText, log: &mut UnreadLog) -> bool {
        let mut changed = Vec::new();
        let may_change = |Filling { hole, text }: &Filling| match *hole == self.piece.number {
            true => text.as_deref().is_some_and(is_a_plain_piece),
            false => self.stamps.contains(hole) && text.as_deref().is_none_or(is_a_plain_stamp),
        };
        if name != self.name.as_deref() || !self.stencil.fits(data, &mut changed) || !changed.iter().all(may_change) {
            return false;
        }
        let in_hole = |hole| changed.iter().find(|own| own.hole == hole).and_then(|own| own.text.as_deref());
        text.add_to_message(self.message_key.as_deref(), in_hole(self.piece.number).unwrap_or(&self.piece.text));
        for (place, usual, hole) in &self.unread {
            log.add_at(*place, hole.and_then(in_hole).unwrap_or(usual));
        }
        true
    }
}

/// Whether it is read as it stands: it is not passed over, and is no inline file or long number.
fn is_a_plain_piece(text: &str) -> bool {
    !text.is_empty() && !text.starts_with("data:") && !text.starts_with(json::EXACT)
}

/// Nor is it JSON, which would be opened.
fn is_a_plain_stamp(text: &str) -> bool {
    is_a_plain_piece(text) && !text.contains(['{', '['])
}

#[cfg(test)]
mod tests {
    use super::*;

    use std::time::Duration;

    use proptest::prelude::*;
    use serde_json::json;

    use crate::observe::reply::{ConversationContext, ReplyKind, ResponseReader, Step};
    use crate::spec::profile::{Profile, ProfileFile};

    const PLAIN: &str = "invoke: {url: 'http://h', body: '{{goal}}'}\nresponse: {kind: sse, ";

    /// Each profile, an event with a piece, and whether that event has a pattern.
    static STREAMS: std::sync::LazyLock<Vec<(Profile, Value, bool)>> = std::sync::LazyLock::new(|| {
        let preset = |name: &str| format!("{{preset: {name}, url: 'http://h', model: m}}");
        let unmodelled = |name: &str| format!("{{preset: {name}, url: 'http://h'}}");
        let own = |keys: &str| format!("{PLAIN}{keys}}}");
        let chunk =
            json!({"id": "c", "created": 1, "choices": [{"index": 0, "delta": {"content": "a"}}], "obfuscation": "z"});
        let plain = json!({"kind": "t", "id": "m", "token": "a", "timestamp": "z", "sequence_number": 1, "note": "n"});
        let streams = [
            (preset("openai-chat-stream"), chunk.clone(), true),
            (own("delta_path: '$.choices[0].delta.content'"), chunk, true),
            (
                preset("anthropic-stream"),
                json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "a"}}),
                true,
            ),
            (
                preset("gemini-stream"),
                json!({"candidates": [{"content": {"role": "model", "parts": [{"text": "a"}]}}]}),
                true,
            ),
            (
                preset("ollama"),
                json!({"created_at": "z", "message": {"role": "assistant", "content": "a"}, "done": false}),
                true,
            ),
            (unmodelled("vercel-ai"), json!({"type": "text-delta", "id": "0", "delta": "a"}), true),
            (
                unmodelled("ag-ui"),
                json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "a", "timestamp": 1}),
                true,
            ),
            (own("delta_path: $.token, delta_key: $.id"), plain.clone(), true),
            (own("delta_path: $.token, delta_key: $.timestamp"), plain.clone(), false),
            (own("delta_path: $.token, done_when: {json_path: $.token, equals: END}"), plain.clone(), false),
            (own("delta_path: $.token, restart_when: {json_path: \"$[?@=='END']\"}"), plain.clone(), false),
            (own("delta_path: $.token, ignore: \"$[?search($.token, 'END')]\""), plain.clone(), false),
            (own("delta_path: $.token, also_said: $.note"), plain.clone(), false),
            (own("delta_path: $.kind"), plain, false),
        ];
        let compile = |text: &str| Profile::compile("p", &ProfileFile::parse("p", text).unwrap().0, &|_| None).unwrap();
        streams.into_iter().map(|(text, event, has_one)| (compile(&text), event, has_one)).collect()
    });

    /// What the reader makes of the events, and how many it read by a pattern. Spaces keep one from fitting the last.
    fn read(profile: &Profile, events: &[Value], are_spaced: bool) -> (String, usize) {
        let mut reader = ResponseReader::new(&profile.response, Step::Invoke, ConversationContext::default());
        let mut fitted = 0;
        let outcome = events.iter().enumerate().try_for_each(|(n, event)| {
            let data = format!("{event}{}", " ".repeat(if are_spaced { n } else { 0 }));
            reader.event(None, &data, || Duration::ZERO).map(|_| fitted += usize::from(reader.alike.misses == 0))
        });
        reader.done = true;
        let reply = reader.finish(outcome).map(|mut reply| {
            if let ReplyKind::Answered(answer) = &mut reply.kind {
                answer.raw = answer.raw.trim_end().into();
            }
            reply
        });
        (format!("{reply:?}"), fitted)
    }

    fn change(value: &mut Value, left: &mut usize, word: &str) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| change(item, left, word)),
            Value::Object(map) => map.values_mut().for_each(|item| change(item, left, word)),
            scalar => {
                if *left == 0 {
                    *scalar = if scalar.is_number() { word.len().into() } else { word.into() };
                }
                *left = left.wrapping_sub(1);
            }
        }
    }

    #[test]
    fn a_stream_has_a_pattern_unless_a_rule_depends_on_what_changes() {
        for (profile, event, has_one) in STREAMS.iter() {
            let events = ["a", "b", "c"]
                .map(|word| json::parse(&event.to_string().replace("\"a\"", &format!("\"{word}\""))).unwrap());
            assert_eq!(read(profile, &events, false).1, if *has_one { 2 } else { 0 }, "{event}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(600))]

        #[test]
        fn reading_by_a_pattern_gives_what_reading_in_full_does(
            stream in 0..STREAMS.len(),
            changes in prop::collection::vec((0..7_usize, 0..14_usize), 1..24),
        ) {
            let words = ["", " ", "b", "END", "user", "error", "length", "thinking", "é\n\"", "{\"tool\":\"t\",\"args\":{}}",
                "data:text/plain;base64,aGk=", "a long piece that is past the length of a label", "text", "\u{fdd0}123456789012345678901"];
            let (profile, event, _) = &STREAMS[stream];
            let changed = |(mut place, word): (usize, usize)| {
                let mut event = event.clone();
                change(&mut event, &mut place, words[word]);
                event
            };
            let events: Vec<_> = changes.into_iter().map(changed).collect();
            let (in_full, fitted) = read(profile, &events, true);
            prop_assert_eq!((read(profile, &events, false).0, fitted), (in_full, 0));
        }
    }
}
