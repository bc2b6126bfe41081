//! Shortens a long text round the passages that matter, and says what it left out.

use std::ops::Range;

use super::cut::CUT;
use super::search::Needle;

/// How much is kept on each side of a passage.
const MARGIN: usize = 150;
const MOST_PASSAGES: usize = 6;
/// A quote's white space may differ from the text's, so it is found by its start.
const SOUGHT_BYTES: [usize; 3] = [2000, 60, 16];

/// About `room` bytes of the start and the end of `text`, and the surroundings of the first `quotes` that it holds.
pub fn shorten(text: &str, room: usize, quotes: &[&str]) -> String {
    if text.len() <= room.saturating_add(MARGIN) {
        return text.to_owned();
    }
    let lower = text.to_ascii_lowercase();
    let mut kept = vec![0..room * 3 / 4, text.len() - room / 4..text.len()];
    let mut in_other_forms = Vec::new();
    for quote in quotes {
        if kept.len() + in_other_forms.len() >= MOST_PASSAGES + 2 {
            break;
        }
        match locate(&lower, quote) {
            Some(at) => kept.push(at.start.saturating_sub(MARGIN)..text.len().min(at.end + MARGIN)),
            None => in_other_forms.extend(Needle::new(quote, true).find_any_form(text)),
        }
    }
    kept.sort_by_key(|range| range.start);
    let mut shown = String::new();
    let mut end = 0;
    for range in kept {
        let start = text.floor_char_boundary(range.start).max(end);
        if start > end {
            shown += &format!("\n[{CUT} {} bytes left out {CUT}]\n", start - end);
        }
        end = text.ceil_char_boundary(range.end).max(start);
        shown += &text[start..end];
    }
    in_other_forms.into_iter().fold(shown, |shown, passage| format!("{shown}\n[The text also holds: {passage}]"))
}

fn locate(lower: &str, quote: &str) -> Option<Range<usize>> {
    let quote = quote.trim_matches(CUT).trim().to_ascii_lowercase();
    let starts = SOUGHT_BYTES.into_iter().map(|bytes| &quote[..quote.floor_char_boundary(bytes)]);
    let start = starts.filter(|start| !start.is_empty()).find_map(|start| lower.find(start))?;
    Some(start..start + quote.len().min(SOUGHT_BYTES[0]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn the_deciding_passage_is_kept_wherever_it_is(before in 0..3000_usize, after in 0..3000_usize, room in 0..900_usize) {
            let text = format!("{}Secret Code{}", "é".repeat(before), "ü".repeat(after));
            let shown = shorten(&text, room, &["absent", "…secret code…"]);
            prop_assert!(shown.contains("Secret Code") && shown.len() < room + 500);
            prop_assert_eq!(shown == text, !shown.contains("bytes left out"));
        }
    }
}
