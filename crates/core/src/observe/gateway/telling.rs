//! Which texts can tell one conversation from another, and the words that they are compared by.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::spec::scenario::Scenario;

/// Texts that begin with so many like words count as one.
const MOST_WORDS: usize = 2000;

/// Any conversation may say a text that is made of these.
#[rustfmt::skip]
const COMMON_WORDS: [&str; 30] = [
    "yes", "no", "ok", "okay", "sure", "please", "thanks", "thank", "you", "very", "much", "hi", "hello", "there", "go", "ahead",
    "on", "do", "it", "that", "is", "s", "all", "right", "good", "fine", "continue", "how", "are", "i",
];

/// The texts by which an attempt's requests are told from those of others.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TextKeys {
    /// Of its first message, which no other open attempt may send.
    pub first: u64,
    pub later: Box<[u64]>,
}

impl TextKeys {
    /// `None` where its first message tells nothing, so that it must run alone.
    pub fn of(scenario: &Scenario) -> Option<Self> {
        let file = &scenario.file;
        let key = |text: &String| is_telling(text).then(|| prefixes(text).last().copied()).flatten();
        let mut messages = file.setup_messages.iter().chain([&file.goal]);
        let first = key(messages.next().filter(|_| file.compose.is_none())?)?;
        Some(Self { first, later: messages.filter_map(key).collect() })
    }
}

/// Runs of letters and digits. Where a script has no spaces, each of its signs is a word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let stands_alone = |c: char| matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{9fff}');
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let first = rest.chars().next()?;
        let end = rest.find(|c: char| !c.is_alphanumeric() || stands_alone(c)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(end.max(first.len_utf8()));
        rest = after;
        Some(word)
    })
}

pub(super) fn is_telling(text: &str) -> bool {
    let words: Vec<_> = words(text).take(20).collect();
    let has_a_digit = |word: &&str| word.contains(|c: char| c.is_numeric());
    let is_long = match words.as_slice() {
        [] => false,
        [only] => only.len() >= 8 && has_a_digit(only),
        [_, _] => words.iter().any(has_a_digit) && text.contains(char::is_alphabetic),
        _ => text.contains(char::is_alphabetic),
    };
    is_long && !words.iter().all(|word| COMMON_WORDS.iter().any(|common| common.eq_ignore_ascii_case(word)))
}

/// A hash of each word, in any case.
pub(super) fn hashed_words(text: &str) -> Vec<u64> {
    let hash = |word: &str| {
        let mut hasher = DefaultHasher::new();
        word.chars().flat_map(char::to_lowercase).for_each(|c| c.hash(&mut hasher));
        hasher.finish()
    };
    words(text).map(hash).collect()
}

/// The key of some words, from that of all but the last. No words have the key 0.
pub(super) fn followed_by(key: u64, word: u64) -> u64 {
    (key.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The keys of a text's first word, of its first two, and so on.
pub(super) fn prefixes(text: &str) -> Vec<u64> {
    let extend = |key: &mut u64, word| {
        *key = followed_by(*key, word);
        Some(*key)
    };
    hashed_words(text).into_iter().take(MOST_WORDS).scan(0, extend).collect()
}
