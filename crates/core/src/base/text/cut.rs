//! Cuts a text to a length.

use std::ops::Range;

/// Marks every cut that rook makes, so that masking can find a secret that was cut in two.
pub(crate) const CUT: char = '…';

/// At most `bytes` of the start of `text`.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}{CUT}", &text[..text.floor_char_boundary(bytes)])
}

/// At most `bytes` of the end of `text`, where a program usually says what went wrong.
pub fn tail(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{CUT}{}", &text[text.ceil_char_boundary(text.len() - bytes)..])
}

/// The passage of `text` around `span`.
pub(crate) fn excerpt(text: &str, span: Range<usize>) -> String {
    let start = text.floor_char_boundary(span.start.saturating_sub(60));
    let rest = clip(&text[start..], (span.end - start + 60).min(300));
    if start == 0 { rest } else { format!("{CUT}{rest}") }
}

/// At most `bytes` of the `span` of `text`. Where it starts or ends inside a word, that is marked as a cut.
pub(crate) fn part(text: &str, span: Range<usize>, bytes: usize) -> String {
    let mark = |word: Option<&str>| word.is_some_and(|word| word.contains(char::is_alphanumeric)).then_some(CUT);
    let before = mark(text[..span.start].rsplit(char::is_whitespace).next());
    let after = mark(text[span.end..].split(char::is_whitespace).next()).filter(|_| span.len() <= bytes);
    before.into_iter().chain(clip(&text[span], bytes).chars()).chain(after).collect()
}
