//! The text of one response as it arrives: its answer, and all else that the agent said on the way.

use indexmap::IndexMap;
use serde_json::Value;

use super::messages;
use super::places::Placed;
use super::rules::ResponseRules;
use crate::json;
use crate::json::JsonPath;
use crate::json::Node;

/// The agent's texts so far.
#[derive(Debug, Default)]
pub(super) struct TurnText {
    /// What `result.path` last matched.
    answer: Option<String>,
    /// The pieces at `delta_path`, joined into messages, by how many restarts came before and by their `delta_key`.
    pieces: IndexMap<(usize, String), String>,
    /// The message that was last added to.
    latest: usize,
    restarts: usize,
    /// An event's answer replaced an earlier one that it does not repeat, so each may be only a piece.
    was_replaced: bool,
    /// Every message, the answer too, in the order of arrival.
    messages: Vec<String>,
    /// Texts that stand apart from those, such as another choice.
    asides: Vec<String>,
}

impl TurnText {
    /// Starts from what a job's earlier responses said.
    pub(super) fn after(earlier: Vec<String>) -> Self {
        Self { asides: earlier, ..Self::default() }
    }

    pub(super) fn has_answer(&self) -> bool {
        self.answer.is_some()
    }

    pub(super) fn may_be_in_pieces(&self) -> bool {
        self.was_replaced
    }

    pub(super) fn has_text(&self) -> bool {
        self.answer.is_some() || !self.pieces.is_empty()
    }

    pub(super) fn set_answer(&mut self, text: String) {
        self.answer = Some(text);
    }

    pub(super) fn add_piece(&mut self, piece: &str) {
        self.add_to_message(None, piece);
    }

    /// With no `key`, a piece goes on with the last message.
    pub(super) fn add_to_message(&mut self, key: Option<&str>, piece: &str) {
        if piece.is_empty() {
            return;
        }
        if let Some(((restarts, own), message)) = self.pieces.get_index_mut(self.latest)
            && *restarts == self.restarts
            && key.is_none_or(|key| key == own)
        {
            return message.push_str(piece);
        }
        let latest = self.pieces.get_index(self.latest).map(|(place, _)| place.clone());
        let place = (self.restarts, key.map(str::to_owned).or_else(|| Some(latest.clone()?.1)).unwrap_or_default());
        // White space is no new message, and must not replace the answer.
        let is_idle = piece.trim().is_empty() && !self.pieces.contains_key(&place);
        let message = self.pieces.entry(latest.filter(|_| is_idle).unwrap_or(place));
        self.latest = message.index();
        message.or_default().push_str(piece);
    }

    /// Takes back the U+FFFD that stood for it, now that the whole character is about to come.
    pub(super) fn drop_half_a_character(&mut self) {
        if let Some((_, message)) = self.pieces.get_index_mut(self.latest).filter(|(_, own)| own.ends_with('\u{fffd}'))
        {
            message.pop();
        }
    }

    pub(super) fn end_message(&mut self) {
        self.restarts += 1;
    }

    pub(super) fn add_aside(&mut self, text: String) {
        if !text.is_empty() && self.asides.last() != Some(&text) {
            self.asides.push(text);
        }
    }

    /// Reads the piece in one event, and gives it.
    pub(super) fn read_delta(
        &mut self,
        path: &JsonPath,
        key: Option<&JsonPath>,
        event: &Value,
        placed: &mut Placed,
    ) -> Option<String> {
        // A server may send an empty `content` beside its `refusal`.
        let mut of_each = path.each_choice(event).map(|found| texts(path, &found, placed).concat());
        let piece = of_each.find(|piece| !piece.is_empty())?;
        let key = key.and_then(|key| key.first(event)).inspect(|key| placed.add(key));
        self.add_to_message(key.map(crate::json::as_text).as_deref(), &piece);
        Some(piece)
    }

    /// Reads the answer, and the texts beside it, from one body or event.
    pub(super) fn read(&mut self, rules: &ResponseRules, body: &Value, placed: &mut Placed) {
        if let Some(path) = &rules.also_said {
            for mut found in path.each_choice(body) {
                found.retain(|node| !placed.has(node.value));
                self.add_messages(texts(path, &found, placed));
                // A map is said as its JSON, and may also be a call.
                found.iter().filter(|node| node.value.is_object()).for_each(|node| placed.remove(node.value));
            }
        }
        let Some(path) = &rules.answer else { return };
        let mut of_each =
            path.each_choice(body).map(|found| texts(path, &found, placed)).filter(|texts| !texts.is_empty());
        if let Some(mut texts) = of_each.next() {
            // A message that only calls a tool has no text, and is no line of the answer.
            if texts.len() > 1 && (rules.last_is_answer || path.ends_in(&["content", "parts"])) {
                texts.retain(|text| !text.is_empty());
            }
            let answer =
                if rules.last_is_answer { texts.last().cloned().unwrap_or_default() } else { texts.join("\n") };
            // A stream's closing event may repeat the key with nothing in it.
            if !answer.is_empty() || self.answer.is_none() {
                self.was_replaced |= self.answer.as_ref().is_some_and(|earlier| !answer.contains(earlier.as_str()));
                self.answer = Some(answer);
            }
            self.add_messages(texts);
        }
        // The later paths of a list hold the agent's text too.
        for texts in of_each {
            if texts.len() > 1 {
                self.add_aside(texts.concat());
            }
            for text in texts {
                self.add_aside(text);
            }
        }
    }

    fn add_messages(&mut self, texts: Vec<String>) {
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            // Some streams send all the text so far, each time. A short text is more likely a piece that recurs.
            match self.messages.last_mut() {
                Some(last) if last.len() > 32 && text.starts_with(last.as_str()) => *last = text,
                _ => self.messages.push(text),
            }
        }
    }

    /// The answer if there is one, and the other texts. A stream's answer is its pieces, unless an event held it whole.
    pub(super) fn finish(self, streams: bool) -> (Option<String>, Vec<String>) {
        let Self { answer, pieces, latest, messages, mut asides, .. } = self;
        let mut others = Vec::new();
        let mut earlier: Vec<_> = pieces.into_values().collect();
        let joined = (earlier.len() > 1).then(|| earlier.concat());
        let pieces = earlier.get_mut(latest).map(std::mem::take).unwrap_or_default();
        others.extend(earlier.into_iter().chain(joined));
        let answer = match answer {
            Some(answer) if !streams || !answer.is_empty() => {
                others.push(pieces);
                Some(answer)
            }
            _ => Some(pieces).filter(|pieces| !pieces.is_empty()),
        };
        // What reads as several messages may be one text in parts.
        if messages.len() > 1 && messages.iter().any(|text| Some(text) != answer.as_ref()) {
            others.push(messages.concat());
        }
        others.extend(messages);
        others.append(&mut asides);
        others.retain(|text| !text.is_empty() && Some(text) != answer.as_ref());
        (answer, others)
    }
}

/// The text of each of a path's matches, which is then placed. Thinking and the user's messages are left out.
fn texts(path: &JsonPath, matches: &[Node], placed: &mut Placed) -> Vec<String> {
    let may_be_blocks = path.ends_in(&["content", "parts"]);
    let mut said = Vec::new();
    for Node { value, parent } in matches {
        if placed.is_the_users(value) || (parent.is_some() && messages::is_the_users(value)) {
            continue;
        }
        let Some(blocks) = messages::blocks_in(value).filter(|_| may_be_blocks) else {
            placed.add(value);
            let text = || {
                parent.and_then(|parent| messages::inline_file(parent, value)).unwrap_or_else(|| json::as_text(value))
            };
            said.extend((!parent.is_some_and(messages::is_thinking)).then(text));
            continue;
        };
        // A block of any other kind stays unread.
        blocks
            .iter()
            .filter_map(|block| messages::is_thinking(block).then_some(block).or(messages::text_of(block)))
            .for_each(|own| placed.add(own));
        said.push(messages::content_text(value));
    }
    said
}
