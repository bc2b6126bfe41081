//! Finds pieces of a secret, which remain when it is wrapped, folded, split over events, cut short or escaped in some
//! new way. A piece's mask says which bytes it stands for, so that it can be turned back.

use std::collections::HashMap;
use std::ops::Range;

use super::encodings::{Form, MASK_START};

/// The shortest piece that is found. One that reads as words must be twice as long, and so must an encoded one.
const SHORTEST: usize = 8;

/// Where in which forms each run of [`SHORTEST`] bytes stands.
#[derive(Default)]
pub(super) struct Fragments(HashMap<[u8; SHORTEST], Vec<(usize, usize)>>);

/// A piece of a form, in a text.
pub(super) struct Found {
    pub(super) in_text: Range<usize>,
    pub(super) mask: String,
}

impl Fragments {
    /// Notes the form with this index.
    pub(super) fn add(&mut self, index: usize, form: &Form, is_encoded: bool) {
        let runs = form.text.as_bytes().array_windows().enumerate();
        for (at, run) in runs.step_by(if is_encoded { SHORTEST } else { 1 }) {
            let places = self.0.entry(*run).or_default();
            // A value that repeats itself would make each search as long as it is.
            if places.len() < 4 {
                places.push((index, at));
            }
        }
    }

    /// The runs, for a search that tells whether a text is worth a closer look.
    pub(super) fn runs(&self) -> impl Iterator<Item = &[u8]> {
        self.0.keys().map(|run| &run[..])
    }

    /// The pieces in `text`, in order and apart.
    pub(super) fn find(&self, forms: &[Form], text: &[u8]) -> Vec<Found> {
        let mut found: Vec<Found> = Vec::new();
        let mut at = 0;
        while let Some(run) = text.get(at..).and_then(<[u8]>::first_chunk) {
            if text[at..].starts_with(MASK_START.as_bytes()) {
                at += text[at..].iter().take(200).position(|byte| *byte == b']').unwrap_or(0) + 1;
                continue;
            }
            let from = found.last().map_or(0, |last| last.in_text.end);
            let pieces = self
                .0
                .get(run)
                .into_iter()
                .flatten()
                .filter_map(|(form, own)| piece(&forms[*form], *own, text, at, from));
            match pieces.max_by_key(|piece| piece.in_text.len()) {
                Some(piece) => {
                    at = piece.in_text.end.max(at + 1);
                    found.push(piece);
                }
                None => at += 1,
            }
        }
        found
    }
}

/// The longest piece, no earlier than `from`, in which byte `own` of the form is byte `at` of the text.
fn piece(form: &Form, own: usize, text: &[u8], at: usize, from: usize) -> Option<Found> {
    let whole = form.text.as_bytes();
    let before = whole[..own].iter().rev().zip(text[from..at].iter().rev()).take_while(|(a, b)| a == b).count();
    let after = whole[own..].iter().zip(&text[at..]).take_while(|(a, b)| a == b).count();
    let range = form.text.ceil_char_boundary(own - before)..form.text.floor_char_boundary(own + after);
    let piece = form.text.get(range.clone())?;
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let looks_random = piece.chars().skip(1).any(|c| c.is_ascii_digit() || c.is_ascii_uppercase())
        && !piece.contains(' ')
        && is_number(piece) == is_number(&form.text);
    let is_plain = form.mask[MASK_START.len() + form.name.len()..] == *"]";
    let start = at + range.start - own;
    (piece.len() >= if looks_random && is_plain { SHORTEST } else { 2 * SHORTEST })
        .then(|| Found { in_text: start..start + piece.len(), mask: mask(form, range) })
}

/// Masks what `text` has of `form` at its start or its end, from `least` bytes, where it is known to be cut there.
pub(super) fn mask_ends(form: &Form, text: &mut String, [cut_before, cut_after]: [bool; 2], least: usize) {
    let is_a_middle = cut_before && cut_after && text.len() + 1 >= least && !text.is_empty();
    if let Some(at) = is_a_middle.then(|| form.text.find(text.as_str())).flatten() {
        *text = mask(form, at..at + text.len());
        return;
    }
    let splits = || form.text.char_indices().map(|(at, _)| at);
    let bytes = form.text.as_bytes();
    if let Some(at) = splits().rfind(|at| {
        cut_after && *at >= least && text.as_bytes().last() == Some(&bytes[at - 1]) && text.ends_with(&form.text[..*at])
    }) {
        text.replace_range(text.len() - at.., &mask(form, 0..at));
    }
    let is_a_tail = |at: &usize| cut_before && form.text.len() - at >= least && text.starts_with(&form.text[*at..]);
    if let Some(at) = splits().find(is_a_tail) {
        text.replace_range(..form.text.len() - at, &mask(form, at..form.text.len()));
    }
}

fn mask(form: &Form, range: Range<usize>) -> String {
    format!("{}{}-{}]", mask_start(form), range.start, range.end)
}

fn mask_start(form: &Form) -> String {
    format!("{}:bytes-", form.mask.trim_end_matches(']'))
}

/// `text` with the masks of pieces of `form` turned back.
pub(super) fn restore(form: &Form, text: String) -> String {
    let start = mask_start(form);
    let Some((before, rest)) = text.split_once(&start) else { return text };
    let restored = |after: &str| {
        let (range, rest) = after.split_once(']')?;
        let (from, to) = range.split_once('-')?;
        Some(format!("{}{rest}", form.text.get(from.parse().ok()?..to.parse().ok()?)?))
    };
    let pieces = rest.split(&start).map(|after| restored(after).unwrap_or_else(|| format!("{start}{after}")));
    before.to_owned() + &pieces.collect::<String>()
}

/// The positions of the pieces that make up `form` each time that two or more of them do, in their order.
pub(super) fn spelling<'a>(form: &Form, pieces: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let secret = form.text.as_bytes();
    let mut found = Vec::new();
    // A choice of the pieces so far, for each length of the secret's start that one spells.
    let mut starts = std::collections::BTreeMap::<usize, Vec<usize>>::new();
    for (at, piece) in pieces.map(str::as_bytes).enumerate().filter(|(_, piece)| !piece.is_empty()) {
        if let Some((_, chosen)) = starts.iter().find(|(length, _)| piece.starts_with(&secret[**length..])) {
            found.extend(chosen.iter().chain([&at]));
            starts.clear();
            continue;
        }
        let continued = starts.iter().map(|(length, chosen)| (*length, piece, chosen.as_slice()));
        let begun = memchr::memchr_iter(secret[0], piece).map(|from| (0, &piece[from..], &[][..]));
        let fitting = continued
            .chain(begun)
            .filter(|(length, piece, _)| length + piece.len() < secret.len() && secret[*length..].starts_with(piece));
        let longer: Vec<_> =
            fitting.map(|(length, piece, chosen)| (length + piece.len(), [chosen, &[at]].concat())).collect();
        starts.extend(longer);
    }
    found
}
