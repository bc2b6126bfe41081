//! Finds credentials that stand in a profile as literal values, where `${VAR}` should.

use serde_json::Value;

/// Whether a header, query parameter, field or variable of this name carries a credential.
pub(crate) fn carries_credential(name: &str) -> bool {
    const WORDS: [&str; 9] = ["authorization", "auth", "cookie", "signature", "sig", "jwt", "key", "pass", "pwd"];
    // These are often run together with what precedes them, as in `csrftoken`.
    const ENDINGS: [&str; 8] =
        ["token", "secret", "password", "passwd", "passphrase", "apikey", "credential", "credentials"];
    let mut spaced = String::new();
    for (before, c) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' '));
        spaced.push(c);
    }
    let words: Vec<_> = crate::text::words(&spaced).collect();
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
    let mut found = Vec::new();
    walk(profile, &mut Vec::new(), &mut found);
    found.retain(|(_, value)| !value.is_empty() && !value.contains("${") && !value.contains("{{"));
    found
}

fn walk(value: &Value, path: &mut Vec<String>, found: &mut Vec<(String, String)>) {
    const SENT: [&str; 7] = ["headers", "body", "form", "multipart", "env", "hook_env", "arguments"];
    let mut descend = |key: String, item: &Value, found: &mut Vec<_>| {
        path.push(key);
        walk(item, path, found);
        path.pop();
    };
    match value {
        Value::Object(map) => map.iter().for_each(|(key, item)| descend(key.clone(), item, found)),
        Value::Array(items) => {
            for (n, item) in items.iter().enumerate() {
                let flag =
                    n.checked_sub(1).and_then(|before| items[before].as_str()).filter(|word| word.starts_with("--"));
                descend(
                    flag.filter(|flag| !flag.contains('=')).map_or_else(|| n.to_string(), str::to_owned),
                    item,
                    found,
                );
            }
        }
        Value::String(text) => {
            let (key, name) = (path.join("."), path.last().map_or("", String::as_str));
            let sent = name.starts_with("--") || path.iter().any(|step| SENT.contains(&step.as_str()));
            if name == "url" {
                let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
                found.extend(
                    authority.and_then(|(user, _)| user.split_once(':')).map(|(_, word)| (key.clone(), word.into())),
                );
                let query = text.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
                let secret = query
                    .filter_map(|pair| pair.split_once('='))
                    .filter(|(name, value)| is_query_credential(name, value));
                found.extend(secret.map(|(name, value)| (format!("{key}.{name}"), value.to_owned())));
            } else if let Some((flag, value)) = text.split_once('=').filter(|(flag, _)| flag.starts_with("--")) {
                found.extend(carries_credential(flag).then(|| (key, value.to_owned())));
            } else if sent && carries_credential(name) && !text.starts_with('-') {
                found.push((key, without_scheme(text).to_owned()));
            }
        }
        _ => {}
    }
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
