//! Which words differ between two texts.

use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::cut::{clip, tail};

/// The time grows with the square of the part that differs, so a longer one is shown as replaced whole.
const MOST_BYTES_COMPARED: usize = 20_000;
const CONTEXT_BYTES: usize = 40;

/// A run of words that one text has, or both.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
pub enum Words {
    Same(String),
    Removed(String),
    Added(String),
}

pub fn word_diff(old: &str, new: &str) -> Vec<Words> {
    let is_same = |(one, other): &(&str, &str)| one == other;
    let words = |text| str::split_inclusive(text, char::is_whitespace);
    let head: usize = words(old).zip(words(new)).take_while(is_same).map(|(word, _)| word.len()).sum();
    let from_the_end = words(&old[head..]).rev().zip(words(&new[head..]).rev());
    let end: usize = from_the_end.take_while(is_same).map(|(word, _)| word.len()).sum();
    let removed = &old[head..old.len() - end];
    let added = &new[head..new.len() - end];

    let mut runs = vec![Words::Same(old[..head].into())];
    if removed.len() + added.len() > MOST_BYTES_COMPARED {
        runs.extend([Words::Removed(removed.into()), Words::Added(added.into())]);
    } else {
        for change in TextDiff::from_words(removed, added).iter_all_changes() {
            let word = change.value();
            match (change.tag(), runs.last_mut()) {
                (ChangeTag::Equal, Some(Words::Same(run)))
                | (ChangeTag::Delete, Some(Words::Removed(run)))
                | (ChangeTag::Insert, Some(Words::Added(run))) => run.push_str(word),
                (ChangeTag::Equal, _) => runs.push(Words::Same(word.into())),
                (ChangeTag::Delete, _) => runs.push(Words::Removed(word.into())),
                (ChangeTag::Insert, _) => runs.push(Words::Added(word.into())),
            }
        }
    }
    runs.push(Words::Same(old[old.len() - end..].into()));
    runs.retain(|(Words::Same(run) | Words::Removed(run) | Words::Added(run))| !run.is_empty());
    runs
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
    }
}
