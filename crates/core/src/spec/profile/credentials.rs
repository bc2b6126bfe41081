//! Finds credentials that stand in a profile as literal values, where `${VAR}` should.

use std::collections::HashMap;

use crate::secret::names_a_credential;
use serde_json::Value;

/// Azure Functions take their key as `?code=`, a name that a short value has for other reasons.
pub fn is_query_credential(name: &str, value: &str) -> bool {
    names_a_credential(name) || (name == "code" && value.len() >= 20 && !value.contains(' '))
}

/// The credential in a header's value, without the scheme that precedes it.
pub fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    value.trim().split_once(' ').filter(|(scheme, _)| is_scheme(scheme)).map_or(value.trim(), |(_, rest)| rest.trim())
}

/// Each literal credential in a parsed profile: the dotted key that holds it, and its value.
pub fn literal_credentials(profile: &Value) -> Vec<(String, String)> {
    replace_credentials(&mut profile.clone(), &|_| String::new())
}

/// As [`literal_credentials`], and puts what `with` gives for its key in the place of each.
pub fn replace_credentials(profile: &mut Value, with: &dyn Fn(&str) -> String) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut uses = HashMap::new();
    each_text(profile, &mut Vec::new(), &mut |path, text| {
        let mut replaced = String::new();
        let mut copied = 0;
        let mut own = credentials_in(path, text);
        own.sort_by_key(|(_, value)| value.as_ptr());
        for (mut key, value) in own {
            // A mask or a variable stands for one value, so no two may have one key.
            if let number @ 2.. = *uses.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1) {
                key.push_str(&format!("-{number}"));
            }
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            // In a URL with no path, the password and the query can overlap.
            replaced.extend([&text[copied..start.max(copied)], &with(&key)]);
            copied = copied.max(start + value.len());
            found.push((key, value.to_owned()));
        }
        text.replace_range(..copied, &replaced);
    });
    found
}

/// In the path, an item that follows a `--flag` goes by that flag.
fn each_text(value: &mut Value, path: &mut Vec<String>, visit: &mut dyn FnMut(&[String], &mut String)) {
    let mut descend = |key: String, item: &mut Value| {
        path.push(key);
        each_text(item, path, visit);
        path.pop();
    };
    match value {
        Value::Object(map) => map.iter_mut().for_each(|(key, item)| descend(key.clone(), item)),
        Value::Array(items) => {
            for n in 0..items.len() {
                let before = n.checked_sub(1).and_then(|before| items[before].as_str());
                let flag = before.filter(|word| word.starts_with("--") && !word.contains('='));
                descend(flag.map_or_else(|| n.to_string(), str::to_owned), &mut items[n]);
            }
        }
        Value::String(text) => visit(path, text),
        _ => {}
    }
}

/// Each value is a slice of `text`.
fn credentials_in<'a>(path: &[String], text: &'a str) -> Vec<(String, &'a str)> {
    const SENT: [&str; 9] = ["auth", "headers", "body", "form", "multipart", "env", "hook_env", "arguments", "options"];
    const FREE_TEXT: [&str; 5] = ["argv", "args", "resume_argv", "body", "stdin"];
    let key = path.join(".");
    let name = path.last().map_or("", String::as_str);
    let mut found = Vec::new();
    let sent = name.starts_with("--") || path.iter().any(|step| SENT.contains(&step.as_str()));
    let is_free_text = path.iter().any(|step| FREE_TEXT.contains(&step.as_str()));
    if name == "url" || name == "token_url" {
        found.extend(logins(text).take(1).map(|(_, password)| (key.clone(), password)));
        let query = text.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        let secret =
            query.filter_map(|pair| pair.split_once('=')).filter(|(name, value)| is_query_credential(name, value));
        found.extend(secret.map(|(name, value)| (format!("{key}.{name}"), value)));
    } else if let Some((_, value)) =
        text.split_once('=').filter(|(flag, _)| flag.starts_with("--") && names_a_credential(flag))
    {
        found.push((key, value));
    } else if sent && names_a_credential(name) && !text.starts_with('-') && !is_an_ordinary_option(path) {
        found.push((key, without_scheme(text)));
    } else if sent || is_free_text {
        // One such as `postgres:postgres` is no secret, and its mask would hide an ordinary word.
        let all = text.split([' ', '\n']).flat_map(logins);
        let passwords = all.filter(|(user, password)| user != password && !password.starts_with('$'));
        found.extend(passwords.map(|(_, password)| (format!("{key}.password"), password)));
        let tokens = named_tokens(text).filter(|_| is_free_text);
        found.extend(tokens.map(|(name, value)| (format!("{key}.{name}"), value)));
    }
    found.retain(|(_, value)| !value.is_empty() && !value.contains("${") && !value.contains("{{"));
    found
}

/// The user and the password of each address in `text` that has them.
fn logins(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let authorities = text.split("://").skip(1).filter_map(|rest| rest.split('/').next());
    authorities.filter_map(|authority| authority.rsplit_once('@')?.0.split_once(':'))
}

/// A function's options have keys and tokens that open nothing.
fn is_an_ordinary_option(path: &[String]) -> bool {
    #[rustfmt::skip]
    const ORDINARY: [&str; 18] = [
        "sort_key", "input_key", "output_key", "result_key", "answer_key", "memory_key", "group_key", "partition_key",
        "key_phrase", "key_phrases", "key_points", "key_facts", "key_terms", "pass_message", "pass_rate", "pass_threshold",
        "stop_token", "eos_token",
    ];
    let is_ordinary = |name: &String| ORDINARY.contains(&crate::text::name_words(name).join("_").as_str());
    path.iter().any(|step| step == "options") && path.last().is_some_and(is_ordinary)
}

fn looks_like_a_token(value: &str) -> bool {
    const LEAST_LENGTH: usize = 12;
    value.len() >= LEAST_LENGTH && value.contains(|c: char| c.is_ascii_digit()) && !value.starts_with(['/', '.', '~'])
}

/// Those in a header line, an assignment, a form or JSON that is written as text. Code has such pairs too, so the value
/// must look like a token.
fn named_tokens(text: &str) -> impl Iterator<Item = (&str, &str)> {
    const QUOTES: [char; 4] = ['"', '\'', '\\', ' '];
    let is_of_a_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let is_of_a_token = move |c: char| is_of_a_name(c) || ".+/=~".contains(c);
    let mut taken_to = 0;
    text.match_indices([':', '=']).filter_map(move |(at, _)| {
        let name = text[..at].trim_end_matches(QUOTES).rsplit(|c| !is_of_a_name(c)).next()?;
        if at < taken_to || !names_a_credential(name) {
            return None;
        }
        let rest = text[at + 1..].trim_start_matches(QUOTES);
        let rest = ["Bearer ", "Basic ", "Token "].iter().find_map(|scheme| rest.strip_prefix(scheme)).unwrap_or(rest);
        let value = rest.split(|c| !is_of_a_token(c)).next()?;
        taken_to = text.len() - rest.len() + value.len();
        looks_like_a_token(value).then_some((name, value))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_found_inside_a_text_and_code_is_left_alone() {
        let found = |invoke: Value| literal_credentials(&json!({"invoke": invoke})).pop().map(|(_, value)| value);
        for invoke in [
            json!({"options": {"api_key": "sk-0123456789ab"}}),
            json!({"body": r#"{"q": "{{goal}}", "api_key": "sk-0123456789ab"}"#}),
            json!({"body": "q={{goal}}&token=sk-0123456789ab&n=1"}),
            json!({"argv": ["curl", "-H", "Authorization: Bearer sk-0123456789ab"]}),
            json!({"argv": ["curl", "--header=X-Api-Key: sk-0123456789ab"]}),
            json!({"args": ["-e", "GITHUB_TOKEN=sk-0123456789ab"]}),
            json!({"argv": ["--db", "postgres://app:sk-0123456789ab@db/x"]}),
            json!({"env": {"DATABASE_URL": "postgres://app:sk-0123456789ab@db/x"}}),
            json!({"argv": ["sh", "-c", "API_KEY='sk-0123456789ab' ./agent"]}),
        ] {
            assert_eq!(found(invoke.clone()).as_deref(), Some("sk-0123456789ab"), "{invoke}");
        }
        for code in [
            "token=$(cat t0123456789ab)",
            "sorted(x, key=operator.itemgetter)",
            "pass=1",
            "pg://pg:pg@db",
            "pg://app:$PASS@db",
            "KEY=/etc/keys/2024.pem",
        ] {
            assert_eq!(found(json!({"argv": ["sh", "-c", code]})), None, "{code}");
        }
    }

    #[test]
    fn an_option_that_names_a_field_is_no_credential_and_two_tokens_have_two_keys() {
        assert_eq!(literal_credentials(&json!({"options": {"sort_key": "date", "outputKey": "order"}})), []);
        assert_eq!(literal_credentials(&json!({"options": {"api_key": "abc", "private_key": "def"}})).len(), 2);
        let flags = literal_credentials(&json!({"args": ["--token", "a", "--token", "b"]}));
        assert_ne!(flags[0].0, flags[1].0);
        let twice = literal_credentials(&json!({"argv": ["a?token=aaaa1111aaaa b?token=bbbb2222bbbb"]}));
        assert_ne!(twice[0].0, twice[1].0);
    }

    #[test]
    fn the_password_of_a_url_may_hold_a_space() {
        let found = literal_credentials(&json!({"url": "http://ann:open sesame@localhost/chat"}));
        assert_eq!(found, [("url".to_owned(), "open sesame".to_owned())]);
    }
}
