//! Which words differ between two texts.

use std::hash::Hash;
use std::iter::zip;

use imara_diff::{Algorithm, Diff, InternedInput, Interner};
use serde::Serialize;

use super::cut::{clip, tail};

/// At worst the time grows with the square of the part that differs, so a longer one is shown as replaced whole.
const MOST_WORDS_COMPARED: usize = 10_000;
const CONTEXT_BYTES: usize = 40;

/// A run of words that one text has, or both.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
pub enum Words {
    Same(String),
    Removed(String),
    Added(String),
}

/// Which items of `old` are removed, and which of `new` are added.
pub(crate) fn list_diff<T: Eq + Hash>(old: &[T], new: &[T]) -> Diff {
    let mut input = InternedInput { before: Vec::new(), after: Vec::new(), interner: Interner::new(old.len()) };
    input.update_before(old.iter());
    input.update_after(new.iter());
    Diff::compute(Algorithm::Histogram, &input)
}

pub fn word_diff(old: &str, new: &str) -> Vec<Words> {
    let mut runs = Vec::new();
    let [mut same_from, mut old_done, mut new_done] = [0; 3];
    for (old_word, new_word) in shared_words(old, new).into_iter().chain([(&old[old.len()..], &new[new.len()..])]) {
        let [old_at, new_at] =
            [(old, old_word), (new, new_word)].map(|(text, word)| word.as_ptr().addr() - text.as_ptr().addr());
        let removed = &old[old_done..old_at];
        let added = &new[new_done..new_at];
        if removed != added {
            let before = shared_space(removed.chars(), added.chars());
            let after = shared_space(removed[before..].chars().rev(), added[before..].chars().rev());
            let [removed, added] = [removed, added].map(|text| text[before..text.len() - after].to_owned());
            let same = old[same_from..old_done + before].to_owned();
            runs.extend([Words::Same(same), Words::Removed(removed), Words::Added(added)]);
            same_from = old_at - after;
        }
        old_done = old_at + old_word.len();
        new_done = new_at + new_word.len();
    }
    runs.push(Words::Same(old[same_from..].into()));
    runs.retain(|(Words::Same(run) | Words::Removed(run) | Words::Added(run))| !run.is_empty());
    runs
}

/// Each word that both texts keep, as a slice of either. Spaces are left out, since they would match anywhere.
fn shared_words<'a>(old: &'a str, new: &'a str) -> Vec<(&'a str, &'a str)> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_whitespace()));
    let head = zip(&old, &new).take_while(|(one, other)| one == other).count();
    let end = zip(old[head..].iter().rev(), new[head..].iter().rev()).take_while(|(one, other)| one == other).count();
    let middles = [&old, &new].map(|words| &words[head..words.len() - end]);
    let diff = (middles[0].len() + middles[1].len() <= MOST_WORDS_COMPARED).then(|| list_diff(middles[0], middles[1]));
    let kept = |words: &[&'a str], is_changed: fn(&Diff, u32) -> bool| {
        let is_kept = |n: &usize| {
            !(head..words.len() - end).contains(n)
                || diff.as_ref().is_some_and(|own| !is_changed(own, (n - head) as u32))
        };
        (0..words.len()).filter(is_kept).map(|n| words[n]).collect::<Vec<_>>()
    };
    zip(kept(&old, Diff::is_removed), kept(&new, Diff::is_added)).collect()
}

/// How many bytes of white space both start with.
fn shared_space(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    zip(one, other).take_while(|(one, other)| one == other && one.is_whitespace()).map(|(own, _)| own.len_utf8()).sum()
}

/// The changes as Git writes them, `[-old-]{+new+}`, with a few words round each.
pub fn short_diff(old: &str, new: &str) -> String {
    let runs = word_diff(old, new);
    let shown = |(n, run): (usize, &Words)| match run {
        Words::Removed(words) => format!("[-{}-]", clip(words, 200)),
        Words::Added(words) => format!("{{+{}+}}", clip(words, 200)),
        Words::Same(words) if n == 0 => tail(words, CONTEXT_BYTES),
        Words::Same(words) if n + 1 == runs.len() => clip(words, CONTEXT_BYTES),
        Words::Same(words) if words.len() <= 2 * CONTEXT_BYTES => words.clone(),
        Words::Same(words) => clip(words, CONTEXT_BYTES) + tail(words, CONTEXT_BYTES).trim_start_matches('…'),
    };
    clip(&runs.iter().enumerate().map(shown).collect::<String>(), 600)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_changed_are_marked() {
        assert_eq!(short_diff("Be kind to all.", "Be curt to all."), "Be [-kind-]{+curt+} to all.");
        assert_eq!(short_diff("Done.", "Done. A fee applies."), "Done.{+ A fee applies.+}");
        assert_eq!(short_diff("I will go now", "I really will go later"), "I {+really +}will go [-now-]{+later+}");
        assert_eq!(short_diff("It ships on Monday.", "It is out now."), "It [-ships on Monday.-]{+is out now.+}");
        assert_eq!(short_diff("one two", "one\ntwo"), "one[- -]{+\n+}two");
    }

    #[test]
    fn a_change_past_the_limit_is_shown_as_replaced_whole() {
        let [old, new] = ["a b ", "a c "].map(|words| words.repeat(MOST_WORDS_COMPARED) + "end");
        assert!(matches!(
            word_diff(&old, &new)[..],
            [Words::Same(_), Words::Removed(_), Words::Added(_), Words::Same(_)]
        ));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn both_texts_can_be_read_back_from_their_diff(old in "[ab日  \n\u{a0}]{0,20}", new in "[ab日  \n\u{a0}]{0,20}") {
            let mut read = [String::new(), String::new()];
            for run in word_diff(&old, &new) {
                match run {
                    Words::Same(words) => read.iter_mut().for_each(|text| *text += &words),
                    Words::Removed(words) => read[0] += &words,
                    Words::Added(words) => read[1] += &words,
                }
            }
            proptest::prop_assert_eq!(read, [old, new]);
        }
    }
}
