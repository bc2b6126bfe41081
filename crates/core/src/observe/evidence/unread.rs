//! What a response held that is neither said, nor a call, nor set aside by a rule.

use serde::{Deserialize, Serialize};

use super::calls::Call;
use crate::yaml::is_default;

/// All that was unread at one path of one turn. A test of absence searches it for the thing that it tests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unread {
    /// From 1, once its turn is over.
    #[serde(skip_serializing_if = "is_default")]
    pub turn: usize,
    /// With `[*]` in place of each index.
    pub path: String,
    /// The type or name of the events that held it.
    #[serde(skip_serializing_if = "is_default")]
    pub event: String,
    /// Its strings, joined, so that a text which was sent in pieces is found and masked whole.
    #[serde(skip_serializing_if = "is_default")]
    pub text: String,
    /// The bytes of each string, if there are several.
    #[serde(skip_serializing_if = "is_default")]
    pub lengths: Vec<u32>,
    /// The keys of the maps here. Only a tool's name is looked for among them.
    #[serde(skip_serializing_if = "is_default")]
    pub keys: Vec<String>,
    /// The numbers here from 1,000 up. Counts and times are among them, so one counts only if it is the very thing sought.
    #[serde(skip_serializing_if = "is_default")]
    pub numbers: Vec<String>,
    /// The maps here that name a tool beside its arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<Call>,
}

impl Unread {
    /// For a text that is no part of a JSON value. `place` says where it was.
    pub fn of_text(place: &str, text: String) -> Self {
        Self { path: place.to_owned(), text, ..Self::default() }
    }

    /// Its strings. Where a mask has changed their lengths, it gives fewer.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = &str> + Clone {
        let whole = (self.lengths.is_empty() && !self.text.is_empty()).then_some(self.text.as_str());
        let pieces = self.lengths.iter().scan(self.text.as_str(), |rest, length| {
            let (piece, after) = rest.split_at_checked(*length as usize)?;
            *rest = after;
            Some(piece)
        });
        whole.into_iter().chain(pieces)
    }

    pub(crate) fn push(&mut self, piece: &str) {
        if !self.text.is_empty() {
            self.lengths.extend(self.lengths.is_empty().then_some(self.text.len() as u32));
            self.lengths.push(piece.len() as u32);
        }
        self.text.push_str(piece);
    }

    /// Moves the pieces of a secret together where other strings fell between them, so that it can be masked.
    pub fn join_secrets(all: &mut [Self], masker: &crate::secret::Masker) {
        for unread in all.iter_mut().filter(|unread| unread.lengths.len() > 2) {
            let spelling = masker.spelt_in(unread.pieces());
            if spelling.array_windows().all(|[one, next]| one + 1 == *next) {
                continue;
            }
            let mut pieces: Vec<_> = unread.pieces().map(Some).collect();
            let moved: Vec<_> = spelling.iter().map(|at| pieces[*at].take()).collect();
            let mut joined = Self::default();
            pieces.into_iter().chain(moved).flatten().for_each(|piece| joined.push(piece));
            (unread.text, unread.lengths) = (joined.text, joined.lengths);
        }
    }

    /// Sets aside each whole string that is `known`, and drops the paths that then hold nothing.
    pub fn set_aside(all: &mut Vec<Self>, is_known: impl Fn(&str) -> bool) {
        for unread in all.iter_mut().filter(|unread| unread.pieces().any(&is_known)) {
            let mut kept = Self::default();
            unread.pieces().filter(|piece| !is_known(piece)).for_each(|piece| kept.push(piece));
            unread.text = kept.text;
            unread.lengths = kept.lengths;
        }
        all.iter_mut().for_each(|unread| unread.numbers.retain(|number| !is_known(number)));
        all.retain(|own| {
            !(own.text.is_empty() && own.keys.is_empty() && own.numbers.is_empty() && own.calls.is_empty())
        });
    }

    /// Says that `what` was found here, and gives the line of the profile, `reads_it`, that would settle it.
    pub(crate) fn doubt(&self, what: &str, reads_it: &str) -> String {
        let Self { path, event, .. } = self;
        if !path.starts_with('$') {
            return format!("{what} in {path}, which rook does not read");
        }
        let within = if event.is_empty() { String::new() } else { format!(" of the `{event}` events") };
        format!(
            "{what} at `{path}`{within}, which the profile does not read; add that path to `{reads_it}` if it is the \
             agent's own, or to `response.ignore` if it is not"
        )
    }

    pub(crate) fn weight(&self) -> usize {
        200 + self.text.len()
            + 4 * self.lengths.len()
            + 40 * (self.keys.len() + self.numbers.len())
            + 400 * self.calls.len()
    }
}
