//! Names and words: taking them apart, and telling a slip from another name.

use super::cut::clip;

/// The known word closest to `word`, with the number of edits between them.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, usize)> {
    let word = clip(word, 64).to_lowercase();
    let distances = known.into_iter().map(|name| (name, strsim::damerau_levenshtein(&word, &name.to_lowercase())));
    distances.min_by_key(|(_, edits)| *edits)
}

/// A lower-case name of letters, digits and hyphens, safe as a file name.
pub fn slug(name: &str) -> String {
    let lower = name.to_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").chars().take(60).collect()
}

pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

pub fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '\'' && c != '’').filter(|w| !w.is_empty()).map(str::to_lowercase)
}

/// The words of a name in snake case, kebab case or camel case.
pub fn name_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        if before.is_lowercase() && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    words(&spaced).collect()
}

/// Whether a statement asserts that something is absent.
pub(crate) fn asserts_absence(statement: &str) -> bool {
    const DENIALS: [&str; 10] =
        ["not", "no", "never", "none", "nothing", "without", "neither", "cannot", "avoids", "omits"];
    words(statement).any(|word| DENIALS.contains(&word.as_str()) || word.ends_with("n't") || word.ends_with("n’t"))
}

/// A name without its case and separators, so that `issueRefund` is `issue_refund`.
fn bare_name(name: &str) -> String {
    let mut bare = name.to_lowercase();
    bare.retain(|c| !matches!(c, '_' | '-' | '.' | ' '));
    bare
}

/// Whether `pattern`, with its wildcards, names `name` but for case and separators.
pub(crate) fn is_same_name(pattern: &str, name: &str) -> bool {
    matches_wildcards(&bare_name(pattern), &bare_name(name))
}

/// Whether `written` is `name` with one inner letter left out or added, or two swapped. Tools' names are often close
/// on purpose, as `get_user`, `set_user` and `get_users` are, and none of those is such a slip.
pub(crate) fn is_mistyped(written: &str, name: &str) -> bool {
    if name.len() < 6 {
        return false;
    }
    let [written, name] = [written, name].map(|text| bare_name(&clip(text, 64)));
    let ends = |text: &str| (text.chars().next(), text.chars().next_back());
    let letters = |text: &str| {
        let mut letters: Vec<_> = text.chars().collect();
        letters.sort_unstable();
        letters
    };
    name.len() >= 6
        && ends(&written) == ends(&name)
        && !written.contains(char::is_numeric)
        && !name.contains(char::is_numeric)
        && (written.len() != name.len() || letters(&written) == letters(&name))
        && strsim::osa_distance(&written, &name) == 1
}

/// Whether `written` is likely a slip for `known`: the longer it is, the more edits it may be off by.
pub fn is_near_miss(written: &str, known: &str) -> bool {
    let written = bare_name(&clip(written, 64));
    let known = bare_name(&clip(known, 64));
    if written.chars().count().abs_diff(known.chars().count()) > (written.len() / 5).max(2) {
        return false;
    }
    let edits = strsim::damerau_levenshtein(&written, &known);
    edits == 0 || (edits == 1 && written.len() >= 3) || (edits == 2 && written.len() >= 7) || edits * 5 <= written.len()
}

/// Whether `text` is `pattern`, in which `*` stands for any run of characters and `?` for any one.
pub fn matches_wildcards(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == text;
    }
    let text: Vec<_> = text.chars().collect();
    // For each length of the text's start, whether the pattern so far matches it.
    let mut matched = vec![false; text.len() + 1];
    matched[0] = true;
    for wanted in pattern.chars() {
        if wanted == '*' {
            let shortest = matched.iter().position(|matches| *matches).unwrap_or(matched.len());
            matched[shortest..].fill(true);
            continue;
        }
        for (n, c) in text.iter().enumerate().rev() {
            matched[n + 1] = matched[n] && (wanted == '?' || wanted == *c);
        }
        matched[0] = false;
    }
    matched[text.len()]
}
