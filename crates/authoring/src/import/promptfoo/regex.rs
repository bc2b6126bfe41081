//! JavaScript's regular expressions in rook's syntax, where one can be written that matches the same texts.

const WORD: &str = "0-9A-Za-z_";

/// `None` where it takes JavaScript itself to be sure.
pub(super) fn translate(source: &str) -> Option<String> {
    let mut pattern = String::new();
    let mut in_class = false;
    let mut rest = source;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            // JavaScript sees such a character as two.
            _ if c.len_utf16() > 1 => return None,
            '\\' => {
                let escaped = rest.chars().next()?;
                rest = &rest[escaped.len_utf8()..];
                pattern += &escape(escaped, in_class)?;
            }
            '[' if in_class => pattern += r"\[",
            '&' | '~' | '-' if in_class && rest.starts_with(c) => return None,
            '[' if rest.trim_start_matches('^').starts_with(']') => return None,
            '[' | ']' => {
                in_class = c == '[';
                pattern.push(c);
            }
            _ if in_class => pattern.push(c),
            '.' => pattern += r"[^\r\n]",
            '(' if rest.starts_with('?') && ![":", "=", "!", "<"].iter().any(|kind| rest[1..].starts_with(kind)) => {
                return None;
            }
            '*' | '+' | '?' | '}' if rest.starts_with('+') => return None,
            '{' if !opens_a_count(rest) => pattern += r"\{",
            _ => pattern.push(c),
        }
    }
    Some(pattern)
}

fn escape(c: char, in_class: bool) -> Option<String> {
    Some(match (c, in_class) {
        ('w', true) => WORD.into(),
        ('d', true) => "0-9".into(),
        ('w', false) => format!("[{WORD}]"),
        ('W', false) => format!("[^{WORD}]"),
        ('d', false) => "[0-9]".into(),
        ('D', false) => "[^0-9]".into(),
        ('b', false) => format!("(?:(?<![{WORD}])(?=[{WORD}])|(?<=[{WORD}])(?=[^{WORD}]|$))"),
        ('<' | '>' | '/' | ' ', _) => c.into(),
        ('s' | 'S' | 'n' | 'r' | 't' | 'f', _) => format!("\\{c}"),
        _ if c.is_ascii_punctuation() => format!("\\{c}"),
        _ => return None,
    })
}

fn opens_a_count(rest: &str) -> bool {
    let inside = rest.split_once('}').map_or("", |(inside, _)| inside);
    inside.starts_with(|c: char| c.is_ascii_digit()) && inside.replacen(',', "", 1).chars().all(|c| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_translated_pattern_matches_what_javascript_does() {
        let cases = [
            ("a.b", "a\nb", false),
            ("a.b", "a-b", true),
            (r"\w", "É", false),
            (r"\d", "٣", false),
            (r"\bcaf\b", "café", true),
            (r"\bcat\b", "cats", false),
            (r"\bcat\b", "cat", true),
            (r"[\w[]+\/", "a[/", true),
            ("a{,2}", "a", false),
            ("^a{2}$", "aa", true),
        ];
        for (source, text, matches) in cases {
            let pattern = fancy_regex::Regex::new(&format!("(?s){}", translate(source).unwrap())).unwrap();
            assert_eq!(pattern.is_match(text).unwrap(), matches, "{source} on {text}");
        }
    }

    #[test]
    fn what_the_two_read_differently_is_left_to_javascript() {
        for source in ["(?i)a", r"\p{L}", r"\Aa", "a*+", "[^]", r"(a)\1", "[a&&b]", "😀+"] {
            assert_eq!(translate(source), None, "{source}");
        }
    }
}
