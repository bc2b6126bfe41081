//! Splits a pasted command into words, as bash, cmd or PowerShell would. Each word is a template, in which a shell
//! variable has become `${NAME}`.

use std::iter::Peekable;
use std::str::Chars;

use rook_core::template::literal;
use rook_core::{Problem, Result};

#[derive(Default)]
struct Words {
    done: Vec<String>,
    word: Option<String>,
    /// Text of the word that is not yet escaped.
    pending: String,
    /// The pipe, redirection or separator that the words ended at.
    operator: Option<char>,
}

impl Words {
    fn push(&mut self, c: char) {
        self.open();
        self.pending.push(c);
    }

    fn open(&mut self) {
        self.word.get_or_insert_default();
    }

    fn variable(&mut self, name: &str) {
        let text = literal(&std::mem::take(&mut self.pending));
        self.word.get_or_insert_default().push_str(&format!("{text}${{{name}}}"));
    }

    fn end(&mut self) {
        self.done.extend(self.word.take().map(|word| word + &literal(&std::mem::take(&mut self.pending))));
    }
}

/// The words of the first command, and the shell operator that follows them, if any.
pub(super) fn split(command: &str) -> Result<(Vec<String>, Option<char>)> {
    let command = command.replace("\r\n", "\n");
    let command = if command.contains('\n') { command } else { command.replace('\r', "\n") };
    let lines =
        command.lines().skip_while(|line| line.trim().is_empty() || line.starts_with('#') || line.starts_with("```"));
    let command = lines.take_while(|line| *line != "```").collect::<Vec<_>>().join("\n");
    let command = command.trim().trim_start_matches("$ ");
    let before_quotes = command.split('\'').next().unwrap_or_default();
    let mut words = Words::default();
    if before_quotes.contains(" ^\"") || before_quotes.contains(" ^\n") {
        cmd(command, &mut words)
    } else if is_powershell(command) {
        powershell(command, &mut words)?
    } else {
        posix(command, &mut words)?
    }
    words.end();
    Ok((words.done, words.operator))
}

fn unclosed(quote: char) -> Problem {
    Problem::new(format!("a {quote} quote in the command is never closed")).remedy("Paste the whole command.")
}

fn posix(command: &str, words: &mut Words) -> Result<()> {
    let mut chars = command.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.clone().find(|c| *c != ' ' && *c != '\t') == Some('\n') => drop(chars.find(|c| *c == '\n')),
            '\\' => chars.next().into_iter().for_each(|c| words.push(c)),
            '\'' => {
                words.open();
                while let c = chars.next().ok_or_else(|| unclosed('\''))?
                    && c != '\''
                {
                    words.push(c);
                }
            }
            '"' => {
                words.open();
                loop {
                    match chars.next().ok_or_else(|| unclosed('"'))? {
                        '"' => break,
                        '\\' if chars.next_if_eq(&'\n').is_some() => {}
                        '\\' => words.push(chars.next_if(|c| "$`\"\\".contains(*c)).unwrap_or('\\')),
                        '$' => dollar(&mut chars, words)?,
                        c => words.push(c),
                    }
                }
            }
            '$' if chars.next_if_eq(&'\'').is_some() => {
                words.open();
                for c in ansi_c(&mut chars).ok_or_else(|| unclosed('\''))?.chars() {
                    words.push(c);
                }
            }
            '$' => dollar(&mut chars, words)?,
            '#' if words.word.is_none() => drop(chars.find(|c| *c == '\n')),
            // Inside a word, `&` and `<` are more likely an unquoted query or a placeholder.
            '|' | ';' | '>' | '&' | '<'
                if !"&<".contains(c)
                    || (words.word.is_none() && chars.peek().is_none_or(|next| " &\n".contains(*next))) =>
            {
                if c == '>' && words.pending == "2" {
                    words.word = None;
                    words.pending.clear();
                }
                words.operator = Some(c);
                break;
            }
            '`' => {
                return Err(Problem::new("the command has a backtick outside quotes, and rook runs no shell")
                    .remedy("Put the value in a variable, and write $NAME."));
            }
            '‘' | '’' | '“' | '”' if words.word.is_none() => {
                return Err(
                    Problem::new("the command has typographic quotes").remedy("Replace them with plain ' or \".")
                );
            }
            c if c.is_whitespace() => words.end(),
            c => words.push(c),
        }
    }
    Ok(())
}

fn dollar(chars: &mut Peekable<Chars>, words: &mut Words) -> Result<()> {
    let braced = chars.next_if_eq(&'{').is_some();
    let starts_name = chars.peek().is_some_and(|c| c.is_ascii_alphabetic() || *c == '_');
    let name: String =
        std::iter::from_fn(|| chars.next_if(|c| starts_name && (c.is_ascii_alphanumeric() || *c == '_'))).collect();
    if (braced && (name.is_empty() || chars.next() != Some('}'))) || (name.is_empty() && chars.peek() == Some(&'(')) {
        return Err(Problem::new("the command uses `$(…)` or `${…:…}`, and rook runs no shell")
            .remedy("Put the value in a variable, and write $NAME."));
    }
    if name.is_empty() {
        words.push('$')
    } else {
        words.variable(&name)
    }
    Ok(())
}

/// The inside of `$'…'`.
fn ansi_c(chars: &mut Peekable<Chars>) -> Option<String> {
    let mut units = Vec::new();
    let number = |chars: &mut Peekable<Chars>, radix, most| {
        std::iter::from_fn(|| chars.next_if(|c| c.is_digit(radix))?.to_digit(radix))
            .take(most)
            .fold(0, |n: u32, digit| n * radix + digit)
    };
    let mut high_surrogate = None;
    loop {
        let c = match chars.next()? {
            '\'' => return Some(String::from_utf8_lossy(&units).into_owned()),
            '\\' if chars.peek().is_some_and(|c| c.is_digit(8)) => {
                units.push(number(chars, 8, 3) as u8);
                continue;
            }
            '\\' => match chars.next()? {
                'x' => {
                    units.push(number(chars, 16, 2) as u8);
                    continue;
                }
                wide @ ('u' | 'U') => match (high_surrogate.take(), number(chars, 16, if wide == 'u' { 4 } else { 8 }))
                {
                    (_, high @ 0xd800..0xdc00) => {
                        high_surrogate = Some(high);
                        continue;
                    }
                    (Some(high), low @ 0xdc00..0xe000) => {
                        char::from_u32(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))?
                    }
                    (_, code) => char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER),
                },
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                same @ ('\\' | '\'' | '"' | '?') => same,
                other => {
                    units.push(b'\\');
                    other
                }
            },
            c => c,
        };
        units.extend(c.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// Whether a backtick outside single quotes ends a line or escapes a quote.
fn is_powershell(command: &str) -> bool {
    let mut unquoted = command.split('\'').step_by(2);
    let first_line = command.lines().next().unwrap_or_default();
    first_line.trim_end().ends_with(" `") || unquoted.any(|text| text.contains("{`\"") || text.contains("$env:"))
}

fn powershell(command: &str, words: &mut Words) -> Result<()> {
    let mut chars = command.chars().peekable();
    let escapes_json = command.contains("'{\\\"");
    let mut quote = None;
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), c) if c == open && chars.next_if_eq(&open).is_some() => words.push(c),
            (Some(open), c) if c == open => quote = None,
            // Before version 7.3, a quote reached a program only with a backslash before it.
            (Some('\''), '\\')
                if words.pending.starts_with(['{', '[']) && escapes_json && chars.next_if_eq(&'"').is_some() =>
            {
                words.push('"')
            }
            (Some('\''), c) => words.push(c),
            (None, '`') if chars.clone().find(|c| *c != ' ') == Some('\n') => drop(chars.find(|c| *c == '\n')),
            (_, '`') => match chars.next() {
                Some('n') => words.push('\n'),
                Some('r') => words.push('\r'),
                Some('t') => words.push('\t'),
                other => other.into_iter().for_each(|c| words.push(c)),
            },
            (_, '$') => {
                if chars.clone().take(4).eq("env:".chars()) {
                    chars.nth(3);
                }
                dollar(&mut chars, words)?;
            }
            (None, '\'' | '"') => {
                words.open();
                quote = Some(c);
            }
            (None, '|' | ';' | '>') => {
                words.operator = Some(c);
                break;
            }
            (None, c) if c.is_whitespace() => words.end(),
            (_, c) => words.push(c),
        }
    }
    quote.map_or(Ok(()), |quote| Err(unclosed(quote)))
}

/// First cmd takes the carets out, and then the program's runtime reads quotes and backslashes.
fn cmd(command: &str, words: &mut Words) {
    let mut plain = Vec::new();
    let mut quoted = false;
    let mut chars = command.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '^' if !quoted && chars.next_if_eq(&'\n').is_some() => plain.extend(chars.next().map(|c| (c, true))),
            '^' if !quoted => plain.extend(chars.next().map(|c| (c, true))),
            c => {
                quoted ^= c == '"';
                plain.push((c, false));
            }
        }
    }
    let mut rest = plain.as_slice();
    let mut quoted = false;
    while let [(c, escaped), after @ ..] = rest {
        let run = |of: fn(&(char, bool)) -> bool| after.iter().take_while(|item| of(item)).count();
        let name = run(|(c, escaped)| !escaped && (c.is_ascii_uppercase() || *c == '_' || c.is_ascii_digit()));
        rest = after;
        match c {
            '\\' => {
                let slashes = 1 + run(|(c, _)| *c == '\\');
                let before_quote = after.get(slashes - 1).is_some_and(|(c, _)| *c == '"');
                for _ in 0..if before_quote { slashes / 2 } else { slashes } {
                    words.push('\\');
                }
                rest = &after[slashes - 1..];
                if before_quote && slashes % 2 == 1 {
                    words.push('"');
                    rest = &rest[1..];
                }
            }
            '"' => {
                words.open();
                quoted = !quoted;
            }
            // Two characters between percent signs are more likely percent-encoding.
            '%' if !escaped
                && name > 2
                && !after[0].0.is_ascii_digit()
                && after.get(name).is_some_and(|(c, _)| *c == '%') =>
            {
                words.variable(&after[..name].iter().map(|(c, _)| c).collect::<String>());
                rest = &after[name + 1..];
            }
            c if c.is_whitespace() && !quoted => words.end(),
            c => words.push(*c),
        }
    }
}
