//! The strings of a stream's events, joined by the path that they stand at.

use indexmap::IndexMap;
use serde_json::Value;

use crate::json::{self, Stencil};
use crate::observe::evidence::Unread;

/// A string that every event repeats is added only so often in a row, since further copies join into nothing new.
const MOST_COPIES: usize = 8;

/// The strings so far, and the form of the last event that was parsed.
#[derive(Default)]
pub(super) struct Columns {
    by_path: IndexMap<String, Column>,
    last: Option<(Stencil, Vec<Hole>)>,
}

/// Its column and its string, unless it holds a number.
type Hole = Option<(usize, String)>;

#[derive(Default)]
struct Column {
    strings: Unread,
    last_length: usize,
    copies: usize,
}

impl Columns {
    pub(super) fn of<'a>(events: impl Iterator<Item = &'a str>) -> Vec<Unread> {
        let mut columns = Self::default();
        let mut changed = Vec::new();
        for data in events {
            match &columns.last {
                Some((stencil, holes)) if stencil.fits(data, &mut changed) => {
                    for (hole, (column, usual)) in
                        holes.iter().enumerate().filter_map(|(n, own)| Some((n, own.as_ref()?)))
                    {
                        let own = changed.iter().find(|own| own.hole == hole).and_then(|own| own.text.as_deref());
                        columns.by_path[*column].add(own.unwrap_or(usual));
                    }
                }
                _ => columns.parse(data),
            }
        }
        columns.by_path.into_values().map(|column| column.strings).collect()
    }

    fn parse(&mut self, data: &str) {
        let whole = json::parse(data).ok().filter(|event| !event.is_number());
        let stencil = whole.as_ref().and_then(|event| Stencil::of(data, event));
        // Vercel's older stream puts one character and a colon before each value.
        let event = whole.or_else(|| json::parse(data.get(2..)?).ok().filter(|event| !event.is_number()));
        let event = event.unwrap_or_else(|| data.into());
        for lost in stencil.is_none().then(|| json::overwritten(data, &event)).into_iter().flatten() {
            self.by_path.entry(String::new()).or_default().add(&lost);
        }
        let leaves = json::leaves(&event);
        let mut holes = Vec::new();
        for (path, value) in leaves.into_iter().filter(|(_, value)| value.is_string() || value.is_number()) {
            holes.push(Value::as_str(value).map(|text| {
                let entry = self.by_path.entry(path);
                let column = entry.index();
                entry.or_default().add(text);
                (column, text.to_owned())
            }));
        }
        // `leaves` leaves out the end of a long list.
        self.last = stencil.filter(|_| holes.len() == json::scalars(&event).len()).map(|stencil| (stencil, holes));
    }
}

impl Column {
    fn add(&mut self, piece: &str) {
        let text = &self.strings.text;
        let is_a_copy = piece.len() == self.last_length && text.ends_with(piece);
        self.copies = if is_a_copy { self.copies + 1 } else { 1 };
        if self.copies <= MOST_COPIES || piece.len() < MOST_COPIES {
            self.strings.push(piece);
            self.last_length = piece.len();
        }
    }
}
