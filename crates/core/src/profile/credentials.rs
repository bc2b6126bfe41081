//! Finds credentials that stand in a profile as literal values, where `${VAR}` should.

use serde_json::Value;

/// Whether a header, query parameter, field or variable of this name carries a credential.
pub(crate) fn carries_credential(name: &str) -> bool {
    const WORDS: [&str; 9] = ["authorization", "auth", "cookie", "signature", "sig", "jwt", "key", "pass", "pwd"];
    // These are often run together with what precedes them, as in `csrftoken`.
    const ENDINGS: [&str; 8] =
        ["token", "secret", "password", "passwd", "passphrase", "apikey", "credential", "credentials"];
    let words = crate::text::name_words(name);
    let has = |word: &str| words.iter().any(|own| own == word);
    let describes = ["file", "path", "url", "type", "max", "limit", "idempotency", "cache"].into_iter().any(has);
    let ends_so = words.iter().any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)));
    !describes && (WORDS.into_iter().any(has) || ends_so || (has("api") && has("keys")))
}

/// Azure Functions take their key as `?code=`, a name that a short value has for other reasons.
pub(crate) fn is_query_credential(name: &str, value: &str) -> bool {
    carries_credential(name) || (name == "code" && value.len() >= 20 && !value.contains(' '))
}

/// The credential in a header's value, without the scheme that precedes it.
pub(crate) fn without_scheme(value: &str) -> &str {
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
    each_text(profile, &mut Vec::new(), &mut |path, text| {
        let mut replaced = String::new();
        let mut copied = 0;
        let mut own = credentials_in(path, text);
        own.sort_by_key(|(_, value)| value.as_ptr());
        for (key, value) in own {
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
    const SENT: [&str; 8] = ["auth", "headers", "body", "form", "multipart", "env", "hook_env", "arguments"];
    let key = path.join(".");
    let name = path.last().map_or("", String::as_str);
    let mut found = Vec::new();
    let sent = name.starts_with("--") || path.iter().any(|step| SENT.contains(&step.as_str()));
    if name == "url" || name == "token_url" {
        let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
        found.extend(authority.and_then(|(user, _)| user.split_once(':')).map(|(_, word)| (key.clone(), word)));
        let query = text.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        let secret =
            query.filter_map(|pair| pair.split_once('=')).filter(|(name, value)| is_query_credential(name, value));
        found.extend(secret.map(|(name, value)| (format!("{key}.{name}"), value)));
    } else if let Some((flag, value)) = text.split_once('=').filter(|(flag, _)| flag.starts_with("--")) {
        if carries_credential(flag) {
            found.push((key, value));
        }
    } else if sent && carries_credential(name) && !text.starts_with('-') {
        found.push((key, without_scheme(text)));
    }
    found.retain(|(_, value)| !value.is_empty() && !value.contains("${") && !value.contains("{{"));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_carry_a_credential_are_told_from_those_that_do_not() {
        for name in ["X-CSRFToken", "xapikey", "accesstoken", "pwd", "pass", "api_keys", "clientSecret", "X-Api-Key"] {
            assert!(carries_credential(name), "{name}");
        }
        for name in ["max_tokens", "token_type", "Idempotency-Key", "passenger", "author", "keyword", "code"] {
            assert!(!carries_credential(name), "{name}");
        }
    }
}
