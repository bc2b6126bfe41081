//! An env file, as people write one for a shell or for Node. No error quotes a line, since it may hold a secret.

use std::collections::BTreeMap;

use crate::template::Lookup;
use crate::{Problem, Result, json};

/// Each variable with its value. An error's message starts with its line.
pub fn parse(text: &str, environment: Lookup) -> Result<BTreeMap<String, String>> {
    let mut values = BTreeMap::<String, String>::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let first_line = rest.lines().next().unwrap_or_default();
        if !first_line.starts_with('#') {
            let lookup = |name: &str| environment(name).or_else(|| values.get(name).cloned());
            let line = || text[..text.len() - rest.len()].matches('\n').count() + 1;
            let (name, value, after) =
                entry(rest, &lookup).map_err(|p| Problem { message: format!("{}: {}", line(), p.message), ..p })?;
            values.insert(name.to_owned(), value);
            rest = after;
        }
        rest = rest.split_once('\n').map_or("", |(_, below)| below.trim_start());
    }
    Ok(values)
}

/// The name and the value that `text` starts with, and what follows them.
fn entry<'a>(text: &'a str, lookup: Lookup) -> Result<(&'a str, String, &'a str)> {
    let misfit = || {
        Problem::new("this line is not NAME=value").remedy("Put single quotes round a value that holds quotes or `$`.")
    };
    let (name, written) = text.split_once('=').ok_or_else(misfit)?;
    let name = name.strip_prefix("export ").unwrap_or(name).trim_matches([' ', '\t']);
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c)) {
        return Err(misfit());
    }
    let line = written.lines().next().unwrap_or_default();
    let Some(quote) = line.trim_start().chars().next().filter(|c| "\"'`".contains(*c)) else {
        // Node would cut a value at any `#`, which in a password is more likely a character.
        let is_json = line.trim_start().starts_with(['{', '[']) && json::parse(line).is_ok();
        let bare = line.split(" #").next().unwrap_or_default().trim();
        return Ok((name, if is_json { line.trim().to_owned() } else { expanded(name, bare, lookup)? }, written));
    };
    let inside = &written.trim_start()[1..];
    let is_last_on_its_line = |(at, _): &(usize, &str)| {
        inside[at + 1..].trim_start_matches([' ', '\t']).chars().next().is_none_or(|next| "\n#".contains(next))
    };
    let ends = inside.match_indices(quote).filter(is_last_on_its_line).map(|(at, _)| at);
    let is_escaped = |at: &usize| quote == '"' && inside[..*at].ends_with('\\') && inside[..*at].contains("\\\"");
    let end = ends.into_iter().find(|at| !is_escaped(at)).ok_or_else(misfit)?;
    // Another quote inside shows that this one was never closed, and has taken in the entries below.
    let value = &inside[..end];
    if value.contains('\n') && value.replace(r"'\''", "").replace("\\\"", "").contains(quote) {
        return Err(misfit());
    }
    Ok((name, if quote == '"' { expanded(name, value, lookup)? } else { value.replace(r"'\''", "'") }, &inside[end..]))
}

/// `written` with its escapes and each `${NAME}` replaced. A backslash that escapes nothing, as in `C:\tools`, makes
/// every backslash stand for itself.
fn expanded(name: &str, written: &str, lookup: Lookup) -> Result<String> {
    let unpaired = written.replace(r"\\", "");
    let has_escapes = unpaired.split('\\').skip(1).all(|after| after.starts_with(['"', '\'', '$', ' ', 'n']));
    let mut value = String::new();
    let mut chars = written.chars();
    while let Some(c) = chars.next() {
        let reference = chars.as_str().strip_prefix('{').and_then(|rest| rest.split_once('}'));
        match (c, reference) {
            ('\\', _) if has_escapes => value.extend(chars.next().map(|own| if own == 'n' { '\n' } else { own })),
            ('$', Some((variable, after))) => {
                value += &lookup(variable).unwrap_or_default();
                chars = after.chars();
            }
            ('$', None) => {
                return Err(Problem::new(format!("the `$` in the value of {name} is ambiguous")).remedy(
                    "Put single quotes round the value to keep it, or write ${NAME} to use another variable.",
                ));
            }
            _ => value.push(c),
        }
    }
    Ok(value)
}
