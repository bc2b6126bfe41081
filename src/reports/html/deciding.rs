//! Finds the turn, the call and the words that a verdict rests on.

use std::ops::Range;

use rook_core::grade::verdict::{CriterionResult, Status, Verdict};

use super::passages::Passage;

/// Where one thing was seen: a passage by its position, and the words in it if they are only a part of it.
pub(super) struct Place {
    pub passage: usize,
    pub words: Option<Range<usize>>,
}

/// The results that a reader is shown the place of: those that kept it from passing, or all where it passed.
pub(super) fn is_telling(verdict: &Verdict, result: &CriterionResult) -> bool {
    result.status == verdict.status && (result.required || result.status == Status::Pass)
}

pub(super) fn of_hit(passages: &[Passage], hit: &str) -> Option<Place> {
    said(passages).find_map(|(passage, own)| Some(Place { passage, words: Some(find(&own.text, hit)?) }))
}

pub(super) fn of_result(passages: &[Passage], result: &CriterionResult) -> Option<Place> {
    let turn = result.achieved.strip_prefix("turn ").and_then(|rest| rest.split_once(':')?.0.parse::<usize>().ok());
    let is_in_turn = |(_, own): &(usize, &Passage)| turn.is_none_or(|turn| own.turn == turn);
    let is_the_call = |(_, own): &(usize, &Passage)| {
        own.call.as_ref().is_some_and(|(tool, written)| {
            let is_named =
                result.achieved.split('`').skip(1).step_by(2).any(|name| tool.ends_with(name) || name.contains('*'));
            is_named && result.evidence.contains(written)
        })
    };
    if let Some((passage, _)) = passages.iter().enumerate().filter(is_in_turn).find(is_the_call) {
        return Some(Place { passage, words: None });
    }
    // A check's sentence quotes what it found, and its evidence is the words round that.
    let named = result.achieved.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"')).map(|(named, _)| named);
    let in_passage = |quote: &str, (passage, own): (usize, &Passage)| {
        let round = find(&own.text, quote)?;
        let inside = named.and_then(|named| find(&own.text[round.clone()], named));
        let is_the_opening = own.text[..round.start].trim().is_empty()
            && (quote.ends_with('…') || own.text[round.end..].trim().is_empty());
        let words = inside.map(|inside| round.start + inside.start..round.start + inside.end);
        Some(Place {
            passage,
            words: words.or((!is_the_opening && named.is_none_or(|_| !quote.starts_with('…'))).then_some(round)),
        })
    };
    let quoted = result
        .quotes()
        .find_map(|quote| said(passages).filter(is_in_turn).rev().find_map(|own| in_passage(quote, own)));
    quoted.or_else(|| {
        let is_unread = |own: &Passage| {
            own.label.rsplit_once(' ').is_some_and(|(_, path)| own.role == "unread" && result.achieved.contains(path))
        };
        let passage = passages.iter().position(is_unread)?;
        Some(Place { passage, words: named.and_then(|named| find(&passages[passage].text, named)) })
    })
}

fn said(passages: &[Passage]) -> impl DoubleEndedIterator<Item = (usize, &Passage)> {
    passages.iter().enumerate().filter(|(_, own)| ["agent", "aside", "document"].contains(&own.role))
}

/// Where `text` first holds `wanted`, apart from case, the length of white space, and the marks of a cut.
fn find(text: &str, wanted: &str) -> Option<Range<usize>> {
    let text = lower(text);
    let wanted = lower(wanted.trim_matches('…'));
    let mut words = wanted.split_whitespace();
    let first = words.next()?;
    text.match_indices(first).take(1000).find_map(|(start, _)| {
        let rest =
            words.clone().try_fold(&text[start + first.len()..], |rest, word| rest.trim_start().strip_prefix(word))?;
        Some(start..text.len() - rest.len())
    })
}

/// Each character keeps its length, so that a place in the result is one in `text`.
fn lower(text: &str) -> String {
    text.chars()
        .map(|c| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c))
        .collect()
}
