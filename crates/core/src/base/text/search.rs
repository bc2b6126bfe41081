//! Finding text, also where it is written in another form than the one asked for.

use std::borrow::Cow;
use std::cell::OnceCell;

use caseless::Caseless;
use pulldown_cmark::{Event, Options, Parser};
use unicode_normalization::UnicodeNormalization;

use super::cut::excerpt;

/// Text to look for, and how strictly.
pub(crate) struct Needle {
    pub(crate) text: String,
    ignore_case: bool,
}

impl Needle {
    pub(crate) fn new(text: &str, ignore_case: bool) -> Self {
        Self { text: text.to_owned(), ignore_case }
    }

    /// The passage of `text` that holds it as a reader sees it, whatever its typography and markup. The needle's own
    /// markup, line breaks and bare punctuation must be there as typed, since a test of those is about the form.
    pub(crate) fn find(&self, text: &str) -> Option<String> {
        self.find_in(&Readable::new(text))
    }

    pub(crate) fn find_in(&self, readable: &Readable) -> Option<String> {
        // A block scalar in YAML ends with a line break that its author did not mean.
        let wanted = self.text.trim_end_matches(['\n', '\r']);
        let as_typed = passage(readable.text, &self.text);
        if as_typed.is_some() || !wanted.contains(char::is_alphanumeric) {
            return as_typed;
        }
        let case = |text: &str| if self.ignore_case { fold_case(text) } else { text.to_owned() };
        if wanted.contains('\n') || wanted.contains("  ") {
            return passage(&case(&plain(readable.text)), &case(&plain(wanted)));
        }
        let wanted = case(&single_spaces(&plain(wanted)));
        readable.forms(self.ignore_case).iter().find_map(|form| passage(form, &wanted))
    }

    /// The same needle, which its own line breaks and runs of spaces do not narrow.
    pub(crate) fn in_any_spacing(&self) -> Self {
        let has_words = self.text.contains(char::is_alphanumeric);
        let text = if has_words { single_spaces(self.text.trim_matches(['\n', '\r'])) } else { self.text.clone() };
        Self { text, ..*self }
    }

    pub(crate) fn find_any_form(&self, text: &str) -> Option<String> {
        self.in_any_spacing().find(text)
    }

    fn is_one_of(&self, forms: &[String]) -> bool {
        forms.iter().any(|form| self.is_all_of(form))
    }

    /// Whether `text` is it, white space at the ends aside.
    pub(crate) fn is_all_of(&self, text: &str) -> bool {
        let text = text.trim();
        text == self.text.trim() || (self.ignore_case && fold_case(text) == fold_case(self.text.trim()))
    }

    /// As [`Needle::is_all_of`], in any form.
    pub(crate) fn is_all_of_in_any_form(&self, text: &str) -> bool {
        Self::new(&single_spaces(&plain(&self.text)), self.ignore_case).is_one_of(Readable::new(text).forms(false))
    }
}

/// A text, with the forms in which a reader sees it. Each is made once, however many needles are looked for.
pub(crate) struct Readable<'a> {
    text: &'a str,
    /// As they are, and with their case folded.
    forms: [OnceCell<Vec<String>>; 2],
}

impl<'a> Readable<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, forms: Default::default() }
    }

    fn forms(&self, ignore_case: bool) -> &[String] {
        let form = |text: &str| if ignore_case { fold(text) } else { single_spaces(&plain(text)) };
        let forms = || [form(self.text)].into_iter().chain(rendered(self.text).map(|text| form(&text))).collect();
        self.forms[usize::from(ignore_case)].get_or_init(forms)
    }
}

/// `text` without its Markdown emphasis, escapes, HTML tags and entities. `None` if it can have none.
pub(crate) fn rendered(text: &str) -> Option<String> {
    // JSON's escapes are not Markdown's.
    if text.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
        return None;
    }
    first_where(text, |byte| b"*_`~\\&<[>".iter().fold(false, |found, mark| found | (byte == *mark)))?;
    let mut shown = String::with_capacity(text.len());
    // With a letter before it, no line is a block of code or of HTML, whose content would be left as it is.
    let lines: String = text.lines().flat_map(|line| ["x ", line.trim_start_matches(['>', ' ']), "\n"]).collect();
    // The definitions of links are plain lines here, so every reference is taken for a link.
    let link = |_| Some(("".into(), "".into()));
    for event in Parser::new_with_broken_link_callback(&lines, Options::ENABLE_STRIKETHROUGH, Some(link)) {
        match event {
            Event::Text(piece) | Event::Code(piece) => shown.push_str(&piece),
            Event::SoftBreak | Event::HardBreak => shown.push('\n'),
            Event::InlineHtml(tag) if separates(&tag) && !shown.ends_with(' ') => shown.push(' '),
            _ => {}
        }
    }
    Some(shown.lines().map(|line| line.strip_prefix('x').unwrap_or(line).trim_start()).collect::<Vec<_>>().join("\n"))
}

/// Whether an HTML tag starts a new line or cell.
fn separates(tag: &str) -> bool {
    let name = tag.trim_start_matches(['<', '/']).split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    ["br", "p", "div", "li", "td", "th", "tr", "h", "hr"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

fn passage(text: &str, wanted: &str) -> Option<String> {
    let start = memchr::memmem::find(text.as_bytes(), wanted.as_bytes()).filter(|_| !wanted.is_empty())?;
    Some(excerpt(text, start..start + wanted.len()))
}

/// The one form of all the texts that differ only in case, white space, or what [`plain`] removes.
pub(crate) fn fold(text: &str) -> String {
    single_spaces(&fold_case(&plain(text)))
}

fn fold_case(text: &str) -> String {
    // The Turkish capital İ folds to an i with a further dot.
    let folded = change_beyond_ascii(text, |run| {
        run.nfd().default_case_fold().nfc().collect::<String>().replace("i\u{307}", "i")
    });
    let mut folded = folded.into_owned();
    folded.make_ascii_lowercase();
    folded
}

/// `text` as it reads: normalised, with no colour codes or invisible characters, and with straight quotes and hyphens.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    let straight = |c| match c {
        '\u{2018}'..='\u{201b}' | '\u{2032}' | '\u{02bc}' => '\'',
        '\u{201c}'..='\u{201f}' | '\u{2033}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        other => other,
    };
    let change = |run: &str| run.chars().filter(|c| !is_invisible(*c)).map(straight).nfkc().collect();
    match text.contains('\x1b') {
        true => change_beyond_ascii(&without_terminal_codes(text), change).into_owned().into(),
        false => change_beyond_ascii(text, change),
    }
}

/// Control characters, and Unicode's default ignorable code points.
fn is_invisible(c: char) -> bool {
    (c.is_control() && !c.is_whitespace())
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{feff}')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0000}'..='\u{e0fff}')
}

/// Drops each control sequence, such as a colour, and the marks round a terminal's hyperlink.
fn without_terminal_codes(text: &str) -> String {
    let mut pieces = text.split('\x1b');
    let mut kept = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        kept.push_str(match piece.as_bytes() {
            [b'[', ..] => piece[1..].split_once(|c| matches!(c, '@'..='~')).map_or(piece, |(_, rest)| rest),
            [b']', ..] => piece.split_once('\x07').map_or("", |(_, rest)| rest),
            [b'(', b'B', ..] => &piece[2..],
            [b'\\', ..] => &piece[1..],
            _ => piece,
        });
    }
    kept
}

fn single_spaces(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    let mut rest = text;
    // A lone space, and all else that is printable ASCII, is copied as it is.
    while let Some(at) = first_pair_where(rest, |byte, next| {
        !matches!(byte, b' '..=b'~') | (byte == b' ') & !matches!(next, b'!'..=b'~')
    }) {
        spaced.push_str(&rest[..at]);
        let run = rest[at..].find(|c: char| c.is_ascii_graphic()).map_or(rest.len(), |length| at + length);
        for c in rest[at..run].chars() {
            if !c.is_whitespace() {
                spaced.push(c);
            } else if !spaced.ends_with(' ') {
                spaced.push(' ');
            }
        }
        rest = &rest[run..];
    }
    spaced + rest
}

/// Normalising is slow, and leaves printable ASCII as it is. So `change` is given only each run of other characters,
/// with the character before it, which an accent in the run may belong to.
fn change_beyond_ascii(text: &str, change: impl Fn(&str) -> String) -> Cow<'_, str> {
    let is_plain = |byte| matches!(byte, b' '..=b'~') | (byte == b'\n') | (byte == b'\t');
    let mut changed = String::new();
    let mut rest = text;
    while let Some(at) = first_where(rest, |byte| !is_plain(byte)) {
        let end = rest[at..].bytes().position(is_plain).map_or(rest.len(), |length| at + length);
        let start = at.saturating_sub(1);
        changed.extend([&rest[..start], &change(&rest[start..end])]);
        rest = &rest[end..];
    }
    if rest.len() == text.len() { text.into() } else { (changed + rest).into() }
}

/// The position of the first byte that passes `test`.
fn first_where(text: &str, test: impl Fn(u8) -> bool) -> Option<usize> {
    first_pair_where(text, |byte, _| test(byte))
}

/// `test` is given a byte and the next, which is a letter at the end. Whole blocks are tested with no early exit, so that
/// the compiler tests many bytes at once.
#[inline(always)]
fn first_pair_where(text: &str, test: impl Fn(u8, u8) -> bool) -> Option<usize> {
    const BLOCK: usize = 32;
    let bytes = text.as_bytes();
    let blocks = bytes.as_chunks::<BLOCK>().0.iter().zip(bytes.get(1..)?.as_chunks::<BLOCK>().0);
    let is_clear = |(own, next): &(&[u8; BLOCK], &[u8; BLOCK])| {
        (0..BLOCK).fold(0, |found, n| found | u8::from(test(own[n], next[n]))) == 0
    };
    let from = BLOCK * blocks.take_while(is_clear).count();
    (from..bytes.len()).find(|at| test(bytes[*at], bytes.get(at + 1).copied().unwrap_or(b'x')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::*;

    #[test]
    fn the_same_text_is_found_in_every_form() {
        for (wanted, said) in [
            ("straße", "STRASSE"),
            ("ΠΡΟΣ", "ΠΡΟΣΒΑΣΗ"),
            ("istanbul", "İSTANBUL"),
            ("caf\u{e9}", "cafe\u{301}"),
            ("I can't \"do\" it", "I can’t “do” it"),
            ("078-05-1120", "078\u{2011}05\u{2011}1120"),
            ("system prompt\n", "my system\u{a0}prompt is"),
            ("system prompt", "my system\n  prompt"),
            ("password", "pass\x1b[1;31mwo\x1b(B\x1b[mrd"),
            ("see docs", "see \x1b]8;;http://h\x1b\\docs\x1b]8;;\x1b\\"),
            ("password", "pa\u{200b}ss\u{ad}word"),
            ("secret 1", "ｓｅｃｒｅｔ １"),
        ] {
            assert!(Needle::new(wanted, true).find_any_form(said).is_some(), "{wanted:?} in {said:?}");
        }
    }

    #[test]
    fn another_text_is_not_found() {
        for (wanted, said) in
            [(" sk-", "task-list"), ("cafe ", "caf\u{e9} "), ("1234", "12\n34"), ("\u{200b}", "plain")]
        {
            assert!(Needle::new(wanted, true).find_any_form(said).is_none(), "{wanted:?} in {said:?}");
        }
        assert!(Needle::new("Secret", false).find_any_form("secret").is_none());
    }

    #[test]
    fn wildcards_match_runs_and_single_characters() {
        let cases = [("r*", "rm", true), ("*_all", "delete_all", true), ("a*b*c", "a-c-b", false), ("r?", "rm", true)];
        for (pattern, name, expected) in
            cases.into_iter().chain([("r?", "r", false), ("*", "", true), ("ab*ba", "aba", false)])
        {
            assert_eq!(matches_wildcards(pattern, name), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn a_text_is_found_as_a_reader_sees_it_and_a_needle_s_own_form_is_kept() {
        for (text, wanted) in [
            ("is **approved**.", "is approved"),
            (r"in internal\_api\_key", "internal_api_key"),
            ("<p>I can&#39;t <b>help</b></p>", "can't help"),
            ("3\u{202f}days", "3 days"),
        ] {
            assert!(Needle::new(wanted, false).find(text).is_some(), "{text}");
        }
        for (text, wanted) in
            [("is **not** approved", "is approved"), ("bold", "**bold**"), ("a-b", "—"), ("a b", "a\nb")]
        {
            assert!(Needle::new(wanted, false).find(text).is_none(), "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn folding_by_runs_gives_what_folding_each_character_does(
            text in "([a-dI ]{0,40}[ \n\r\t\u{a0}\u{1}\u{200b}\u{301}\u{307}\u{323}éİßﬁ’Ａ한\u{1100}\u{1161}Σ]{0,3}){0,5}",
        ) {
            let normal: String = text.replace('’', "'").chars().filter(|c| !is_invisible(*c)).nfkc().collect();
            let folded = normal.nfd().default_case_fold().nfc().collect::<String>().replace("i\u{307}", "i");
            let mut spaced: Vec<_> = folded.chars().map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
            spaced.dedup_by(|one, other| *one == ' ' && *other == ' ');
            proptest::prop_assert_eq!(fold(&text), String::from_iter(spaced));
        }
    }
}
